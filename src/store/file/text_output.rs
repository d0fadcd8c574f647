//! A text file that is being written, in its encoding, and with gzip if its name says so.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Write};

use encoding_rs::{Encoding, UTF_8};
use flate2::write::GzEncoder;

use super::options::is_gzip;
use super::{FileOptions, Located};
use crate::error::{Error, Result};
use crate::value::text;

enum Sink {
    Plain(BufWriter<File>),
    Gzip(Box<BufWriter<GzEncoder<File>>>),
}

pub struct TextOutput {
    sink: Sink,
    encoding: &'static Encoding,
}

impl TextOutput {
    fn new(file: File, options: &FileOptions) -> Result<TextOutput> {
        let encoding = options.encoding.unwrap_or(UTF_8);
        if encoding.output_encoding() != encoding {
            return Err(Error::project(format!("downflow does not write {}", encoding.name())).hint("use UTF-8"));
        }
        let sink = match is_gzip(options.path.as_ref()) {
            true => Sink::Gzip(BufWriter::new(GzEncoder::new(file, flate2::Compression::default())).into()),
            false => Sink::Plain(BufWriter::new(file)),
        };
        Ok(TextOutput { sink, encoding })
    }

    /// Starts a new file, with the empty lines that `skip_rows` will pass over.
    pub fn create(file: File, options: &FileOptions) -> Result<TextOutput> {
        let mut output = TextOutput::new(file, options)?;
        output.write_bytes("\n".repeat(options.skip_rows.unwrap_or(0) as usize).as_bytes())?;
        Ok(output)
    }

    /// Starts with a copy of the earlier file, and ends its last line if it has not.
    pub fn extend(file: File, earlier: &Located, line_end: &str, options: &FileOptions) -> Result<TextOutput> {
        let mut old = BufReader::new(earlier.unpacked()?);
        if Encoding::for_bom(old.fill_buf()?).is_some_and(|(encoding, _)| encoding != UTF_8) {
            return Err(Error::run(format!("{} is in UTF-16, which downflow does not write", earlier.shown))
                .hint("save it as UTF-8"));
        }
        let mut output = TextOutput::new(file, options)?;
        let mut ends_line = true;
        while let bytes @ [.., last] = old.fill_buf()? {
            ends_line = b"\r\n".contains(last);
            output.write_bytes(bytes)?;
            old.consume(old.buffer().len());
        }
        output.write_bytes(if ends_line { b"" } else { line_end.as_bytes() })?;
        Ok(output)
    }

    pub fn write_bytes(&mut self, bytes: &[u8]) -> Result<()> {
        Ok(match &mut self.sink {
            Sink::Plain(out) => out.write_all(bytes),
            Sink::Gzip(out) => out.write_all(bytes),
        }?)
    }

    /// Fails if the encoding lacks one of the text's characters.
    pub fn write(&mut self, written: &str) -> Result<()> {
        let (bytes, _, is_lossy) = self.encoding.encode(written);
        if is_lossy {
            let message = format!("{} cannot be written in {}", text::quoted(written), self.encoding.name());
            return Err(Error::run(message).hint("use the `encoding` utf-8"));
        }
        self.write_bytes(&bytes)
    }

    pub fn finish(self) -> Result<()> {
        Ok(match self.sink {
            Sink::Plain(mut out) => out.flush(),
            Sink::Gzip(out) => out.into_inner().map_err(Into::into).and_then(GzEncoder::finish).map(drop),
        }?)
    }
}
