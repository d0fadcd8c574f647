//! The engine's temporary files. They have no names, so they are gone however the process ends.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use datafusion_common::Result as Spilled;
use datafusion_execution::{SpillFile, SpillWriter, TempFileFactory};
use futures::Stream;

const READ_BYTES: u64 = 128 << 10;

/// A file that is only added to. Its clones share it, and any number of them may read at once.
#[derive(Clone)]
pub struct TemporaryFile(Arc<Mutex<File>>);

impl TemporaryFile {
    pub fn create() -> io::Result<TemporaryFile> {
        Ok(TemporaryFile(Arc::new(Mutex::new(tempfile::tempfile()?))))
    }

    fn lock(&self) -> MutexGuard<'_, File> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns where the bytes now are.
    pub fn append(&self, bytes: &[u8]) -> io::Result<Range<u64>> {
        let mut file = self.lock();
        let start = file.seek(SeekFrom::End(0))?;
        file.write_all(bytes)?;
        Ok(start..start + bytes.len() as u64)
    }

    /// Gives fewer bytes where the file ends before the range does.
    pub fn read(&self, range: &Range<u64>) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity((range.end - range.start) as usize);
        let mut file = self.lock();
        file.seek(SeekFrom::Start(range.start))?;
        (&*file).take(range.end - range.start).read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}

/// Gives DataFusion such files, in place of its own named ones.
pub struct SpillFiles;

impl TempFileFactory for SpillFiles {
    fn create_temp_file(&self, _description: &str) -> Spilled<Arc<dyn SpillFile>> {
        Ok(Arc::new(TemporaryFile::create()?))
    }
}

impl SpillFile for TemporaryFile {
    fn size(&self) -> Option<u64> {
        self.lock().metadata().ok().map(|facts| facts.len())
    }

    fn read_stream(&self) -> Spilled<Pin<Box<dyn Stream<Item = Spilled<Bytes>> + Send>>> {
        let file = self.clone();
        let mut position = 0;
        let next = move || match file.read(&(position..position + READ_BYTES)) {
            Ok(bytes) => {
                position += bytes.len() as u64;
                (!bytes.is_empty()).then(|| Ok(bytes.into()))
            }
            Err(error) => Some(Err(error.into())),
        };
        Ok(Box::pin(futures::stream::iter(std::iter::from_fn(next))))
    }

    fn open_writer(&self) -> Spilled<Box<dyn SpillWriter>> {
        Ok(Box::new(self.clone()))
    }
}

impl Write for TemporaryFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.append(bytes).map(|_| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl SpillWriter for TemporaryFile {
    fn finish(&mut self) -> Spilled<()> {
        Ok(())
    }
}
