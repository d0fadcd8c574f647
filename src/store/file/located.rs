//! A file that has been found, on this machine or on another.

use std::fs::File;
use std::io::{BufReader, Read, Seek};
use std::path::PathBuf;
use std::time::SystemTime;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use super::options::{FileOptions, is_gzip};
use super::remote::{RemoteFile, RemoteInput, server};
use crate::error::{Error, Result};

/// A file, with the name that messages give it.
#[derive(Clone, PartialEq)]
pub struct Located {
    /// The URL takes its place for a remote file.
    pub path: PathBuf,
    pub shown: String,
    pub version: FileVersion,
    /// The column that `shown` is the value of, if the table has a `file_column`.
    pub file_column: Option<String>,
    /// Whether it is to move to an archive once it is loaded.
    pub(super) is_archived: bool,
    pub(super) remote: Option<RemoteFile>,
}

/// The facts that tell a file from an earlier one of the same name, without reading it.
#[derive(Clone, Default, PartialEq, Hash)]
pub struct FileVersion {
    pub bytes: u64,
    pub modified: Option<SystemTime>,
    pub created: Option<SystemTime>,
    /// An object's ETag, which changes whenever its bytes do.
    pub tag: Option<String>,
    /// What GCS wants in the place of the ETag, in the condition of a write.
    pub generation: Option<String>,
}

impl FileVersion {
    /// An object's time is not compared, since a listing gives it more exactly than other requests do.
    pub fn is_same_as(&self, other: &FileVersion) -> bool {
        match self.tag {
            Some(_) => self.tag == other.tag && self.bytes == other.bytes,
            None => self == other,
        }
    }
}

pub trait OpenFile: Read + Seek + Send {}

impl<T: Read + Seek + Send> OpenFile for T {}

/// Fails if a file has changed, or its server has failed to give it. Either explains whatever went wrong with its rows.
pub fn check_unchanged(files: &[Located]) -> Result<()> {
    match files.iter().find(|file| file.remote.is_none() && file.has_changed_locally()) {
        Some(file) => Err(server::changed().context(&file.shown)),
        None => RemoteFile::check_unchanged(files),
    }
}

impl Located {
    /// Finds a file on this machine.
    pub fn new(path: PathBuf, shown: String) -> Result<Located> {
        let facts = path.metadata().map_err(|error| Error::from(error).context(&shown))?;
        let version = FileVersion {
            bytes: facts.len(),
            modified: facts.modified().ok(),
            created: facts.created().ok(),
            ..FileVersion::default()
        };
        Ok(Located { path, shown, version, file_column: None, is_archived: false, remote: None })
    }

    pub(super) fn has_changed_locally(&self) -> bool {
        !Located::new(self.path.clone(), String::new()).is_ok_and(|now| now.version == self.version)
    }

    /// Returns the one spelling that all the file's names have.
    pub fn real_path(&self) -> PathBuf {
        if self.remote.is_some() { self.path.clone() } else { crate::store::real_path(&self.path) }
    }

    pub(super) fn open_locally(&self) -> Result<File> {
        File::open(&self.path).map_err(|error| self.blame(error))
    }

    pub fn open(&self) -> Result<Box<dyn OpenFile>> {
        Ok(match &self.remote {
            Some(remote) => Box::new(RemoteInput::new(remote.clone())),
            None => Box::new(self.open_locally()?),
        })
    }

    /// Returns the server's own error in the place of a reader's, which has kept only its text.
    pub(super) fn explain(&self, error: Error) -> Error {
        self.remote.as_ref().and_then(RemoteFile::failure).map_or(error, |failure| failure.context(&self.shown))
    }

    pub fn blame(&self, error: impl std::fmt::Display) -> Error {
        Error::run(format!("{}: {error}", self.shown))
    }

    pub fn at_line(&self, line: u64, error: Error) -> Error {
        error.context(format!("{}:{line}", self.shown))
    }

    pub fn unpacked(&self) -> Result<Box<dyn Read>> {
        Ok(if is_gzip(&self.path) { Box::new(MultiGzDecoder::new(self.open()?)) } else { Box::new(self.open()?) })
    }

    /// Opens the file as UTF-8 text, past `skip_rows`. Also returns the number of the next line.
    pub fn text(&self, options: &FileOptions) -> Result<(BufReader<impl Read + use<>>, u64)> {
        use std::io::BufRead;
        let mut bytes = BufReader::new(self.unpacked()?);
        let marked = encoding_rs::Encoding::for_bom(bytes.fill_buf().map_err(|error| self.blame(error))?);
        let decoded = DecodeReaderBytesBuilder::new()
            .encoding(options.encoding.filter(|_| marked.is_none()))
            .utf8_passthru(true)
            .strip_bom(true)
            .bom_override(true)
            .build(bytes);
        let mut input = BufReader::with_capacity(1 << 16, decoded);
        let mut line = 1;
        while line <= options.skip_rows.unwrap_or(0) && input.skip_until(b'\n').map_err(|error| self.blame(error))? > 0
        {
            line += 1;
        }
        Ok((input, line))
    }
}
