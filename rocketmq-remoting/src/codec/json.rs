//! The JSON header.
//!
//! Every send has one, so this reader and writer are made for its shape and allocate nothing. The
//! header is copied once; a field is a range of that copy, unless it has escapes to resolve.

use super::{Head, text};
use crate::fields::Span;
use crate::{FieldSink, Fields, Frame, Language, VERSION, WriteFields};

pub(super) fn encode(out: &mut Vec<u8>, head: Head<'_>, fields: &impl WriteFields) {
    let mut number = itoa::Buffer::new();
    let mut put_number = |out: &mut Vec<u8>, before: &str, value: i32| {
        out.extend_from_slice(before.as_bytes());
        out.extend_from_slice(number.format(value).as_bytes());
    };
    put_number(out, r#"{"code":"#, head.code);
    // Written even when empty: the C++ client reads it without looking whether it is there.
    out.extend_from_slice(br#","extFields":{"#);
    fields.write_fields(&mut Writer(out));
    out.pop_if(|last| *last == b',');
    put_number(out, r#"},"flag":"#, head.flag);
    put_number(out, r#","language":"RUST","opaque":"#, head.opaque);
    if !head.remark.is_empty() {
        out.extend_from_slice(br#","remark":""#);
        put_escaped(out, head.remark);
        out.push(b'"');
    }
    put_number(out, r#","version":"#, VERSION);
    out.push(b'}');
}

/// Writes every value as a string, since Go and C++ read no other kind.
struct Writer<'a>(&'a mut Vec<u8>);

impl Writer<'_> {
    #[inline(always)]
    fn member(&mut self, name: &str, value: &str, put: impl Fn(&mut Vec<u8>, &str)) {
        self.0.push(b'"');
        put(self.0, name);
        self.0.extend_from_slice(b"\":\"");
        put(self.0, value);
        self.0.extend_from_slice(b"\",");
    }
}

impl FieldSink for Writer<'_> {
    #[inline]
    fn put(&mut self, name: &str, value: &str) {
        self.member(name, value, put_escaped);
    }

    #[inline]
    fn put_plain(&mut self, name: &'static str, value: &str) {
        self.member(name, value, |out, text| out.extend_from_slice(text.as_bytes()));
    }
}

fn put_escaped(out: &mut Vec<u8>, text: &str) {
    let mut rest = text.as_bytes();
    while let Some(at) = find_special(rest) {
        out.extend_from_slice(&rest[..at]);
        let hex = |digit: u8| b"0123456789abcdef"[usize::from(digit)];
        match rest[at] {
            byte @ (b'"' | b'\\') => out.extend_from_slice(&[b'\\', byte]),
            byte => {
                out.extend_from_slice(&[b'\\', b'u', b'0', b'0', hex(byte >> 4), hex(byte & 15)])
            }
        }
        rest = &rest[at + 1..];
    }
    out.extend_from_slice(rest);
}

/// Finds the first quote, backslash or control character, eight bytes at a time. Most strings are
/// too short to repay a call to `memchr`.
#[inline(always)]
fn find_special(bytes: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::from_ne_bytes([1; 8]);
    // Sets the top bit of the first byte that is under `limit`, and of none before it.
    let under = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word;
    let equal = |word: u64, byte: u8| under(word ^ (ONES * u64::from(byte)), 1);

    let (words, tail) = bytes.as_chunks::<8>();
    for (index, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        let found = (equal(word, b'"') | equal(word, b'\\') | under(word, b' ')) & (ONES << 7);
        if found != 0 {
            return Some(index * 8 + found.trailing_zeros() as usize / 8);
        }
    }
    let in_tail = tail.iter().position(|&byte| matches!(byte, b'"' | b'\\' | ..b' '));
    in_tail.map(|at| words.len() * 8 + at)
}

pub(super) fn decode(header: &[u8], frame: &mut Frame) -> Option<()> {
    let source = text(header);
    frame.fields.text.push_str(&source);
    (frame.language, frame.version, frame.opaque, frame.flag) = Default::default();
    let mut code = None;

    let mut reader = Reader { source: &source, at: 0, fields: &mut frame.fields };
    reader.object(|reader, name| {
        match reader.fields.slice(name) {
            "code" => code = Some(reader.integer()?),
            "flag" => frame.flag = reader.integer()?,
            "opaque" => frame.opaque = reader.integer()?,
            "version" => frame.version = reader.integer()?,
            "language" => frame.language = Language::parse(reader.text()?).unwrap_or_default(),
            "remark" => reader.text()?.clone_into(&mut frame.remark),
            "extFields" => reader.ext_fields()?,
            _ => reader.skip_value()?,
        }
        Some(())
    })?;
    frame.code = code?;
    reader.peek().is_none().then_some(())
}

/// Each method returns `None` if the text is malformed.
struct Reader<'a> {
    source: &'a str,
    at: usize,
    /// Its text starts with a copy of `source`.
    fields: &'a mut Fields,
}

impl Reader<'_> {
    /// The next byte that is not white space.
    #[inline(always)]
    fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.source.as_bytes().get(self.at)? {
                ..=b' ' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    #[inline(always)]
    fn take(&mut self, wanted: u8) -> Option<()> {
        (self.peek()? == wanted).then(|| self.at += 1)
    }

    /// Calls `member` with each name, to read the value after it.
    #[inline(always)]
    fn object(&mut self, mut member: impl FnMut(&mut Self, Span) -> Option<()>) -> Option<()> {
        self.take(b'{')?;
        if self.peek()? != b'}' {
            loop {
                let name = self.string()?;
                self.take(b':')?;
                member(self, name)?;
                if self.take(b',').is_none() {
                    break;
                }
            }
        }
        self.take(b'}')
    }

    fn ext_fields(&mut self) -> Option<()> {
        // As with any member that is repeated, the last counts.
        self.fields.entries.clear();
        if self.peek()? != b'{' {
            return self.text()?.is_empty().then_some(());
        }
        self.object(|reader, name| {
            let value = reader.scalar()?;
            reader.fields.entries.push((name, value));
            Some(())
        })
    }

    fn integer(&mut self) -> Option<i32> {
        self.text()?.parse().ok()
    }

    #[inline(always)]
    fn text(&mut self) -> Option<&str> {
        self.scalar().map(|span| self.fields.slice(span))
    }

    /// The text of a string, number or boolean; the C++ client sends all three. Null is empty.
    #[inline(always)]
    fn scalar(&mut self) -> Option<Span> {
        if self.peek()? == b'"' {
            return self.string();
        }
        let start = self.at;
        let rest = &self.source.as_bytes()[start..];
        let is_bare =
            |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'+' | b'.');
        self.at += rest.iter().position(|byte| !is_bare(byte))?;
        match &rest[..self.at - start] {
            b"" => None,
            b"null" => Some(Span::default()),
            _ => Some(Span { start, end: self.at }),
        }
    }

    fn skip_value(&mut self) -> Option<()> {
        let mut depth = 0_usize;
        loop {
            match self.peek()? {
                b'{' | b'[' => (depth, self.at) = (depth + 1, self.at + 1),
                b'}' | b']' => (depth, self.at) = (depth.checked_sub(1)?, self.at + 1),
                b',' | b':' if depth > 0 => self.at += 1,
                _ => drop(self.scalar()?),
            }
            if depth == 0 {
                return Some(());
            }
        }
    }

    #[inline(always)]
    fn string(&mut self) -> Option<Span> {
        self.take(b'"')?;
        let (start, bytes) = (self.at, self.source.as_bytes());
        let end = start + find_special(&bytes[start..])?;
        if bytes[end] != b'"' {
            return self.escaped_string();
        }
        self.at = end + 1;
        Some(Span { start, end })
    }

    fn escaped_string(&mut self) -> Option<Span> {
        let start = self.fields.text.len();
        loop {
            let end = self.at + find_special(&self.source.as_bytes()[self.at..])?;
            self.fields.text.push_str(&self.source[self.at..end]);
            self.at = end + 1;
            let character = match self.source.as_bytes()[end] {
                b'"' => return Some(Span { start, end: self.fields.text.len() }),
                b'\\' => self.escape()?,
                control => control.into(),
            };
            self.fields.text.push(character);
        }
    }

    /// Reads what follows a backslash.
    fn escape(&mut self) -> Option<char> {
        let letter = *self.source.as_bytes().get(self.at)?;
        self.at += 1;
        Some(match letter {
            b'"' | b'\\' | b'/' => letter.into(),
            b'b' => '\u{8}',
            b'f' => '\u{c}',
            b'n' => '\n',
            b'r' => '\r',
            b't' => '\t',
            b'u' => {
                let unit = self.hex_unit(self.at)?;
                self.at += 4;
                char::from_u32(unit.into())
                    .or_else(|| self.surrogate_pair(unit))
                    .unwrap_or(char::REPLACEMENT_CHARACTER)
            }
            _ => return None,
        })
    }

    fn surrogate_pair(&mut self, high: u16) -> Option<char> {
        self.source[self.at..].strip_prefix("\\u")?;
        let character = char::decode_utf16([high, self.hex_unit(self.at + 2)?]).next()?.ok()?;
        self.at += 6;
        Some(character)
    }

    fn hex_unit(&self, at: usize) -> Option<u16> {
        let digits = self.source.as_bytes().get(at..at + 4)?;
        digits
            .iter()
            .try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)? as u16))
    }
}
