//! Java's strings: lengths count UTF-16 units, and each unit is encoded alone in 1 to 3 bytes.
//!
//! Text within the Basic Multilingual Plane is therefore plain UTF-8, and is copied as it is.

use std::borrow::Cow;

use super::{Error, ErrorKind, Result, Token};

const CHUNK_UNITS: usize = 0x8000;

/// How many bytes the first `units` units of `input` take.
pub(super) fn span(input: &[u8], units: usize) -> Result<usize> {
    if input.get(..units).is_some_and(<[u8]>::is_ascii) {
        return Ok(units);
    }
    let mut end = 0;
    for _ in 0..units {
        end += match input.get(end).ok_or(ErrorKind::Truncated)? {
            0x00..=0x7F => 1,
            0xC0..=0xDF => 2,
            0xE0..=0xEF => 3,
            lead => return Err(Error::malformed(format!("byte {lead:#04x} in a string"))),
        };
    }
    Ok(end)
}

pub(super) fn decode(bytes: Cow<'_, [u8]>) -> Result<Token<'_>> {
    let surrogates = |bytes: &[u8]| {
        let units = decode_units(bytes).ok_or_else(|| Error::malformed("a broken character"))?;
        Ok(String::from_utf16(&units)
            .map_or(Token::Utf16(units), |text| Token::String(text.into())))
    };
    match bytes {
        Cow::Borrowed(bytes) => str::from_utf8(bytes)
            .map_or_else(|_| surrogates(bytes), |text| Ok(Token::String(text.into()))),
        Cow::Owned(bytes) => String::from_utf8(bytes).map_or_else(
            |error| surrogates(error.as_bytes()),
            |text| Ok(Token::String(text.into())),
        ),
    }
}

fn decode_units(mut bytes: &[u8]) -> Option<Vec<u16>> {
    let low = |byte: u8| u16::from(byte & 0x3F);
    let mut units = Vec::with_capacity(bytes.len());
    while !bytes.is_empty() {
        let (unit, width) = match *bytes {
            [a @ 0x00..=0x7F, ..] => (a.into(), 1),
            [a @ 0xC0..=0xDF, b @ 0x80..=0xBF, ..] => (low(a) << 6 | low(b), 2),
            [a @ 0xE0..=0xEF, b @ 0x80..=0xBF, c @ 0x80..=0xBF, ..] => {
                (low(a & 0x0F) << 12 | low(b) << 6 | low(c), 3)
            }
            _ => return None,
        };
        units.push(unit);
        bytes = &bytes[width..];
    }
    Some(units)
}

pub(super) fn encode(mut text: &str, out: &mut Vec<u8>) {
    let ascii = text.is_ascii();
    if !ascii && text.bytes().any(|byte| byte >= 0xF0) {
        return encode_units(&text.encode_utf16().collect::<Vec<_>>(), out);
    }
    let mut units = if ascii { text.len() } else { text.chars().count() };
    while units > CHUNK_UNITS {
        let end = if ascii {
            CHUNK_UNITS
        } else {
            text.chars().take(CHUNK_UNITS).map(char::len_utf8).sum()
        };
        header(CHUNK_UNITS, false, out);
        out.extend_from_slice(&text.as_bytes()[..end]);
        (text, units) = (&text[end..], units - CHUNK_UNITS);
    }
    header(units, true, out);
    out.extend_from_slice(text.as_bytes());
}

pub(super) fn encode_units(mut units: &[u16], out: &mut Vec<u8>) {
    loop {
        let last = units.len() <= CHUNK_UNITS;
        let cuts_a_pair = !last && (0xD800..0xDC00).contains(&units[CHUNK_UNITS - 1]);
        let (chunk, rest) = units.split_at(units.len().min(CHUNK_UNITS) - usize::from(cuts_a_pair));
        header(chunk.len(), last, out);
        for &unit in chunk {
            let trailing = |shift: u16| 0x80 | (unit >> shift) as u8 & 0x3F;
            match unit {
                0..0x80 => out.push(unit as u8),
                0x80..0x800 => out.extend([0xC0 | (unit >> 6) as u8, trailing(0)]),
                _ => out.extend([0xE0 | (unit >> 12) as u8, trailing(6), trailing(0)]),
            }
        }
        if last {
            return;
        }
        units = rest;
    }
}

fn header(units: usize, last: bool, out: &mut Vec<u8>) {
    let [high, low] = (units as u16).to_be_bytes();
    match units {
        _ if !last => out.extend([b'R', high, low]),
        0..=31 => out.push(low),
        32..=1023 => out.extend([0x30 + high, low]),
        _ => out.extend([b'S', high, low]),
    }
}
