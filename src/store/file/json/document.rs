//! Finds the elements of one array in a JSON document, and holds only one of them at a time.
//!
//! serde_json would do that only by calling back, while rows are asked for one by one. So this finds where each value
//! ends, and leaves the parsing of a row to that crate.

use std::io::BufRead;

use crate::error::{Error, Result};
use crate::store::file::record::{LONGEST_RECORD, Record, RecordSource, not_utf8, too_long};

/// A message suggests one of at most this many keys.
const KEYS_SHOWN: usize = 100;

/// Passes over white space, and returns the next byte without taking it.
pub fn skip_blanks(input: &mut impl BufRead, line: &mut u64) -> Result<Option<u8>> {
    while let Some(byte) = input.fill_buf()?.first().copied() {
        if !byte.is_ascii_whitespace() {
            return Ok(Some(byte));
        }
        *line += u64::from(byte == b'\n');
        input.consume(1);
    }
    Ok(None)
}

fn cut_short() -> Error {
    Error::run("the file ends before its JSON document does").hint("it may still be being written")
}

/// Follows a value byte by byte, to see where it ends.
#[derive(Default)]
struct ValueEnd {
    depth: u64,
    is_in_string: bool,
    is_escaped: bool,
}

impl ValueEnd {
    /// Returns how many of the bytes are the value's, if it ends among them.
    fn find(&mut self, bytes: &[u8]) -> Option<usize> {
        for (at, byte) in bytes.iter().enumerate() {
            let is_outside = self.depth == 0 && !self.is_in_string;
            match byte {
                _ if self.is_escaped => self.is_escaped = false,
                b'\\' if self.is_in_string => self.is_escaped = true,
                b'"' => self.is_in_string = !self.is_in_string,
                _ if self.is_in_string => {}
                b',' | b':' | b'}' | b']' | b' ' | b'\t' | b'\r' | b'\n' if is_outside => return Some(at),
                b'{' | b'[' => self.depth += 1,
                b'}' | b']' => self.depth -= 1,
                _ => {}
            }
            if !is_outside && self.depth == 0 && !self.is_in_string {
                return Some(at + 1);
            }
        }
        None
    }
}

pub struct Elements<R> {
    input: R,
    line: u64,
    /// The keys that lead to the array.
    path: Vec<String>,
    is_in_array: bool,
    value: Vec<u8>,
}

impl<R: BufRead> Elements<R> {
    pub fn new(input: R, line: u64, path: Vec<String>) -> Self {
        Elements { input, line, path, is_in_array: false, value: vec![] }
    }

    fn peek(&mut self) -> Result<Option<u8>> {
        skip_blanks(&mut self.input, &mut self.line)
    }

    /// Takes the next byte if it is this one.
    fn take(&mut self, wanted: u8) -> Result<bool> {
        let is_there = self.peek()?.ok_or_else(cut_short)? == wanted;
        self.input.consume(is_there.into());
        Ok(is_there)
    }

    fn expect(&mut self, wanted: u8) -> Result<()> {
        let missing = || Error::run(format!("the JSON is not valid: `{}` is missing here", char::from(wanted)));
        self.take(wanted)?.then_some(()).ok_or_else(missing)
    }

    /// Passes over the next value. With `keeps`, it is left in `self.value`.
    fn pass_value(&mut self, keeps: bool) -> Result<()> {
        if b",:}]".contains(&self.peek()?.ok_or_else(cut_short)?) {
            return Err(Error::run("the JSON is not valid: a value is missing here"));
        }
        self.value.clear();
        let mut end = ValueEnd::default();
        loop {
            let bytes = Some(self.input.fill_buf()?).filter(|bytes| !bytes.is_empty()).ok_or_else(cut_short)?;
            let found = end.find(bytes);
            let length = found.unwrap_or(bytes.len());
            self.line += memchr::memchr_iter(b'\n', &bytes[..length]).count() as u64;
            self.value.extend_from_slice(&bytes[..if keeps { length } else { 0 }]);
            self.input.consume(length);
            if self.value.len() > LONGEST_RECORD {
                return Err(too_long());
            } else if found.is_some() {
                return Ok(());
            }
        }
    }

    fn key(&mut self) -> Result<String> {
        self.pass_value(true)?;
        let key = serde_json::from_slice(&self.value)
            .map_err(|_| Error::run("the JSON is not valid: a key is missing here"))?;
        self.expect(b':').map(|()| key)
    }

    /// Goes into an object, up to the value of the path's key at `depth`.
    fn enter_object(&mut self, depth: usize) -> Result<()> {
        let mut others = Vec::new();
        let mut has_more = self.take(b'{')? && !self.take(b'}')?;
        while has_more {
            let key = self.key()?;
            if key == self.path[depth] {
                return Ok(());
            }
            others.extend((others.len() < KEYS_SHOWN).then_some(key));
            self.pass_value(false)?;
            has_more = self.take(b',')?;
        }
        let error =
            Error::run(format!("the document has no `{}`, which `records` names", self.path[..=depth].join(".")));
        Err(error.suggest(&self.path[depth], others))
    }

    /// Reads to the end of the objects around the array, since a file that is cut short must not pass for whole.
    fn leave_objects(&mut self) -> Result<()> {
        for depth in (0..self.path.len()).rev() {
            while self.take(b',')? {
                if self.key()? == self.path[depth] {
                    return Err(Error::run(format!("the document has the key `{}` twice", self.path[depth])));
                }
                self.pass_value(false)?;
            }
            self.expect(b'}')?;
        }
        Ok(())
    }

    /// Goes to the array of the next document, and says whether that has an element. `null` stands for an empty one.
    fn enter_array(&mut self) -> Result<bool> {
        (0..self.path.len()).try_for_each(|depth| self.enter_object(depth))?;
        if self.take(b'[')? {
            return Ok(!self.take(b']')?);
        }
        let may_be_null = self.peek()? == Some(b'n');
        self.pass_value(may_be_null)?;
        match &self.path[..] {
            [] => Err(Error::run("something follows the array that is not another one")),
            _ if self.value == b"null" => Ok(false),
            path => {
                Err(Error::run(format!("`{}` is not an array", path.join(".")))
                    .hint("`records` names an array of objects"))
            }
        }
    }

    /// Goes to the next element. A file may hold several documents, as it does when a service's pages are saved in it.
    fn find_element(&mut self) -> Result<bool> {
        if self.is_in_array && !self.take(b',')? {
            self.expect(b']')?;
            self.leave_objects()?;
            self.is_in_array = false;
        }
        while !self.is_in_array && self.peek()?.is_some() {
            self.is_in_array = self.enter_array()?;
            if !self.is_in_array {
                self.leave_objects()?;
            }
        }
        self.peek().map(|_| self.is_in_array)
    }
}

impl<R: BufRead> RecordSource for Elements<R> {
    fn advance(&mut self, record: &mut Record) -> Result<bool> {
        record.clear();
        let found = self.find_element();
        record.line = self.line;
        if !found? {
            return Ok(false);
        }
        self.pass_value(true)?;
        record.written.push_str(&String::from_utf8_lossy(&self.value));
        record.fault = std::str::from_utf8(&self.value).err().map(|_| not_utf8());
        Ok(true)
    }
}
