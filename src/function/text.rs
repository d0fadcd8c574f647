//! Functions on text. Positions and lengths count characters, from 1.

use md5::Md5;
use sha2::{Digest, Sha256};

use super::Library;
use crate::error::{Error, Result};
use crate::value::{Owned, Value};

/// PostgreSQL's limit on one value.
const LONGEST_TEXT: usize = 1 << 30;

pub fn define(library: &mut Library) {
    measuring(library);
    cutting(library);
    changing(library);
    library.kernel("_like(text, text) boolean", |args| Ok(like(args[0].text()?, args[1].text()?)?.into()));
    library.formula("_ilike(text, text) boolean", "lower(a) like lower(b)");
    library.kernel("md5(text) text", |args| Ok(hex::encode(Md5::digest(args[0].text()?)).into()));
    library.kernel("_sha256_hex(text) text", |args| Ok(hex::encode(Sha256::digest(args[0].text()?)).into()));
    library.kernel("_hex(bytea) text", |args| Ok(hex::encode(args[0].bytes()?).into()));
}

fn length(text: &str) -> i64 {
    text.chars().count() as i64
}

fn owned(text: &str) -> Result<Owned> {
    Ok(text.to_owned().into())
}

fn measuring(library: &mut Library) {
    library.kernel("length(text) integer", |args| Ok(length(args[0].text()?).into()));
    library.formula("char_length(text) integer", "length(a)");
    library.formula("character_length(text) integer", "length(a)");
    library.formula("length(bytea) integer", "octet_length(a)");
    library.kernel("octet_length(text) integer", |args| Ok((args[0].text()?.len() as i64).into()));
    library.kernel("octet_length(bytea) integer", |args| Ok((args[0].bytes()?.len() as i64).into()));
    library.formula("bit_length(text) integer", "octet_length(a) * 8");
    library.kernel("strpos(text, text) integer", |args| {
        let text = args[0].text()?;
        Ok(text.find(args[1].text()?).map_or(0, |at| length(&text[..at]) + 1).into())
    });
    library.formula("starts_with(text, text) boolean", "left(a, length(b)) = b");
    library.kernel("ascii(text) integer", |args| {
        Ok(args[0].text()?.chars().next().map_or(0, |first| first as i64).into())
    });
    library.kernel("chr(integer) text", |args| {
        let code = args[0].int()?;
        let character = u32::try_from(code).ok().and_then(char::from_u32).filter(|character| *character != '\0');
        Ok(character.ok_or_else(|| Error::run(format!("chr: {code} is not a character")))?.to_string().into())
    });
}

/// Returns the characters from `start` up to `end`, counted from 0.
fn slice(text: &str, start: i64, end: i64) -> Result<Owned> {
    let start = start.max(0) as usize;
    let end = end.max(0) as usize;
    Ok(text.chars().take(end).skip(start).collect::<String>().into())
}

fn cutting(library: &mut Library) {
    library.kernel("substr(text, integer) text", |args| slice(args[0].text()?, args[1].int()? - 1, i64::MAX));
    library.kernel("substr(text, integer, integer) text", |args| match (args[1].int()? - 1, args[2].int()?) {
        (_, ..0) => Err(Error::run("negative substring length not allowed")),
        (start, count) => slice(args[0].text()?, start, start.saturating_add(count)),
    });
    library.formula("substring(text, integer) text", "substr(a, b)");
    library.formula("substring(text, integer, integer) text", "substr(a, b, c)");
    library.formula("_overlay(text, text, integer, integer) text", "substr(a, 1, c - 1) || b || substr(a, c + d)");
    library.kernel("left(text, integer) text", |args| {
        let text = args[0].text()?;
        let count = args[1].int()?;
        slice(text, 0, if count < 0 { length(text) + count } else { count })
    });
    library.kernel("right(text, integer) text", |args| {
        let text = args[0].text()?;
        let count = args[1].int()?;
        slice(text, if count < 0 { -count } else { length(text) - count }, i64::MAX)
    });
    for (name, start, end) in [("ltrim", true, false), ("rtrim", false, true), ("btrim", true, true)] {
        let trim = move |args: &[Value]| {
            let text = args[0].text()?;
            let set = args.get(1).map_or(Ok(" "), Value::text)?;
            let text = if start { text.trim_start_matches(|character| set.contains(character)) } else { text };
            owned(if end { text.trim_end_matches(|character| set.contains(character)) } else { text })
        };
        library.kernel(&format!("{name}(text) text"), trim);
        library.kernel(&format!("{name}(text, text) text"), trim);
    }
    library.kernel("split_part(text, text, integer) text", |args| {
        let text = args[0].text()?;
        let separator = args[1].text()?;
        let position = args[2].int()?;
        let parts: Vec<&str> = if separator.is_empty() { vec![text] } else { text.split(separator).collect() };
        let index = match position {
            0 => return Err(Error::run("split_part: field position must not be zero")),
            ..0 => parts.len() as i64 + position,
            _ => position - 1,
        };
        owned(usize::try_from(index).ok().and_then(|index| parts.get(index)).unwrap_or(&""))
    });
}

/// A letter whose other case is several letters, such as ß, stays as it is.
fn recase(letter: char, upper: bool) -> char {
    let only = |letters: &mut dyn ExactSizeIterator<Item = char>| letters.next().filter(|_| letters.len() == 0);
    if upper { only(&mut letter.to_uppercase()) } else { only(&mut letter.to_lowercase()) }.unwrap_or(letter)
}

fn room_for(count: i64, size: usize) -> Result<usize> {
    let count = count.max(0) as usize;
    if count.saturating_mul(size) > LONGEST_TEXT { Err(Error::run("requested length too large")) } else { Ok(count) }
}

fn changing(library: &mut Library) {
    for (name, upper) in [("upper", true), ("lower", false)] {
        library.kernel(&format!("{name}(text) text"), move |args| {
            Ok(args[0].text()?.chars().map(|letter| recase(letter, upper)).collect::<String>().into())
        });
    }
    library.kernel("initcap(text) text", |args| {
        let letters = args[0]
            .text()?
            .chars()
            .scan(false, |in_word, letter| Some(recase(letter, !std::mem::replace(in_word, letter.is_alphanumeric()))));
        Ok(letters.collect::<String>().into())
    });
    library.kernel("replace(text, text, text) text", |args| match args[1].text()? {
        "" => owned(args[0].text()?),
        part => Ok(args[0].text()?.replace(part, args[2].text()?).into()),
    });
    library.kernel("translate(text, text, text) text", |args| {
        let from = args[1].text()?;
        let to = args[2].text()?;
        let swap = |character| {
            from.chars().position(|known| known == character).map_or(Some(character), |at| to.chars().nth(at))
        };
        Ok(args[0].text()?.chars().filter_map(swap).collect::<String>().into())
    });
    library.kernel("reverse(text) text", |args| Ok(args[0].text()?.chars().rev().collect::<String>().into()));
    library.kernel("repeat(text, integer) text", |args| {
        let text = args[0].text()?;
        Ok(text.repeat(room_for(args[1].int()?, text.len())?).into())
    });
    for (name, before) in [("lpad", true), ("rpad", false)] {
        library.formula(&format!("{name}(text, integer) text"), &format!("{name}(a, b, ' ')"));
        library.kernel(&format!("{name}(text, integer, text) text"), move |args| {
            let width = room_for(args[1].int()?, 4)?;
            let text: String = args[0].text()?.chars().take(width).collect();
            let padding: String = args[2].text()?.chars().cycle().take(width - text.chars().count()).collect();
            Ok((if before { padding + &text } else { text + &padding }).into())
        });
    }
}

/// `%` is any run of characters, `_` is one, and a backslash makes the next one plain.
fn like(mut text: &str, mut pattern: &str) -> Result<bool> {
    let mut retry: Option<(&str, &str)> = None;
    loop {
        let mut wanted = pattern.chars();
        let mut found = text.chars();
        let matched = match (wanted.next(), found.next()) {
            (None, None) => return Ok(true),
            (Some('%'), _) => {
                pattern = wanted.as_str();
                retry = Some((text, pattern));
                continue;
            }
            (_, None) => return Ok(false),
            (Some('_'), _) => true,
            (Some('\\'), next) => {
                next == Some(
                    wanted.next().ok_or_else(|| Error::run("LIKE pattern must not end with escape character"))?,
                )
            }
            (plain, next) => plain == next,
        };
        (text, pattern) = match retry {
            _ if matched => (found.as_str(), wanted.as_str()),
            Some((from, rest)) if !from.is_empty() => *retry.insert((&from[from.ceil_char_boundary(1)..], rest)),
            _ => return Ok(false),
        };
    }
}
