//! Input that can be given back, so that the lines after a quote that is never closed are read as rows.

use std::io::{BufRead, Read, Result};

pub struct Rewindable<R> {
    input: R,
    returned: Vec<u8>,
    /// How much of `returned` has been read again.
    taken: usize,
}

impl<R> Rewindable<R> {
    pub fn new(input: R) -> Self {
        Rewindable { input, returned: vec![], taken: 0 }
    }

    pub fn give_back(&mut self, bytes: &[u8]) {
        self.returned.splice(..std::mem::take(&mut self.taken), bytes.iter().copied());
    }
}

impl<R: BufRead> Read for Rewindable<R> {
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize> {
        let length = self.fill_buf()?.read(buffer)?;
        self.consume(length);
        Ok(length)
    }
}

impl<R: BufRead> BufRead for Rewindable<R> {
    fn fill_buf(&mut self) -> Result<&[u8]> {
        if self.taken < self.returned.len() { Ok(&self.returned[self.taken..]) } else { self.input.fill_buf() }
    }

    fn consume(&mut self, length: usize) {
        if self.taken < self.returned.len() { self.taken += length } else { self.input.consume(length) }
    }
}
