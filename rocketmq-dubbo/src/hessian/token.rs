//! Hessian's grammar: bytes in, the start of one value out.

use std::borrow::Cow;
use std::sync::Arc;

use smallvec::SmallVec;

use super::{Class, Error, ErrorKind, Result, definitions, excerpt, text};

/// The start of a value: all of a scalar, or the head of a container whose contents come next.
#[derive(Debug)]
pub enum Token<'a> {
    /// `null`.
    Null,
    /// A `boolean`.
    Bool(bool),
    /// An `int`, `short` or `byte`.
    Int(i32),
    /// A `long`.
    Long(i64),
    /// A `double` or `float`.
    Double(f64),
    /// A `java.util.Date`, in milliseconds since 1970.
    Date(i64),
    /// A string.
    String(Cow<'a, str>),
    /// A string with an unpaired surrogate.
    Utf16(Vec<u16>),
    /// A `byte[]`, in the pieces that it was sent in.
    Binary(SmallVec<[&'a [u8]; 1]>),
    /// A collection or an array.
    List {
        /// Its class, if the writer named one.
        class: Option<Arc<str>>,
        /// How many items it claims to hold, if the writer said.
        length: Option<usize>,
    },
    /// A map.
    Map {
        /// Its class, if the writer named one.
        class: Option<Arc<str>>,
    },
    /// An instance of a class.
    Object(Arc<Class>),
}

impl Token<'_> {
    /// The error for finding this token where `expected` should be.
    #[cold]
    pub fn unexpected(&self, expected: impl std::fmt::Display) -> Error {
        let found = match self {
            Self::Null => "null (which needs an `Option`)",
            Self::Bool(_) => "a boolean",
            Self::Int(_) => "an int",
            Self::Long(_) => "a long",
            Self::Double(_) => "a double",
            Self::Date(_) => "a date",
            Self::String(_) | Self::Utf16(_) => "a string",
            Self::Binary(_) => "a byte[]",
            Self::List { .. } => "a list",
            Self::Map { .. } => "a map",
            Self::Object(class) => excerpt(class.name()),
        };
        Error::mismatch(format!("expected {expected}, found {found}"))
    }

    #[inline]
    pub(super) fn is_container(&self) -> bool {
        matches!(self, Self::List { .. } | Self::Map { .. } | Self::Object(_))
    }
}

/// What the stream holds where a value is due.
pub(super) enum Item<'a> {
    Token(Token<'a>),
    /// The container with this number, again.
    Reference(usize),
}

/// Splits a stream into items, and keeps its tables of class definitions and list types.
///
/// `position` may be moved back to where an item began: entries are not added twice.
pub(super) struct Lexer<'a> {
    input: &'a [u8],
    pub position: usize,
    classes: Vec<Arc<Class>>,
    types: Vec<Arc<str>>,
    /// Where the newest entry of either table ends.
    tables_end: usize,
}

impl<'a> Lexer<'a> {
    pub fn new(input: &'a [u8]) -> Self {
        Self { input, position: 0, classes: Vec::new(), types: Vec::new(), tables_end: 0 }
    }

    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        &self.input[self.position..]
    }

    /// Consumes the class definitions that precede a value.
    #[inline]
    pub fn definitions(&mut self) -> Result<()> {
        while self.eat(b'C') {
            self.definition()?;
        }
        Ok(())
    }

    fn definition(&mut self) -> Result<()> {
        let input = self.rest();
        let class = if let Some((length, class)) = definitions::recall(input) {
            self.position += length;
            class
        } else {
            let name = self.name()?;
            let fields = (0..self.count()?).map(|_| self.name()).collect::<Result<Vec<_>>>()?;
            let class = Class::new(name, fields);
            definitions::remember(&input[..input.len() - self.rest().len()], &class);
            class
        };
        if self.position > self.tables_end {
            self.tables_end = self.position;
            self.classes.push(class);
        }
        Ok(())
    }

    #[inline]
    pub fn eat(&mut self, tag: u8) -> bool {
        let found = self.input.get(self.position) == Some(&tag);
        self.position += usize::from(found);
        found
    }

    /// Takes a string of under 1,024 ASCII letters, if one is next. Every call has a dozen of them.
    #[inline(always)]
    pub fn short_ascii(&mut self) -> Option<&'a str> {
        let (start, length) = match *self.rest() {
            [length @ 0x00..=0x1F, ..] => (1, length.into()),
            [high @ 0x30..=0x33, low, ..] => (2, usize::from(high - 0x30) << 8 | usize::from(low)),
            _ => return None,
        };
        let bytes = self.rest().get(start..start + length).filter(|bytes| bytes.is_ascii())?;
        self.position += start + length;
        str::from_utf8(bytes).ok()
    }

    /// Takes the start of an object of one of the first 16 classes, if that is next.
    #[inline(always)]
    pub fn short_instance(&mut self) -> Option<Arc<Class>> {
        let [tag @ 0x60..=0x6F, ..] = *self.rest() else { return None };
        let class = self.classes.get(usize::from(tag - 0x60))?.clone();
        self.position += 1;
        Some(class)
    }

    /// Takes a null, a boolean, a number or a date, if one is next. It is inlined so that the
    /// caller's match on the token folds into this one.
    #[inline(always)]
    pub fn scalar(&mut self) -> Result<Option<Token<'a>>> {
        let [tag] = self.array()?;
        Ok(Some(match tag {
            b'N' => Token::Null,
            b'T' => Token::Bool(true),
            b'F' => Token::Bool(false),
            0x80..=0xD7 | b'I' => Token::Int(self.int(tag)?),
            0xD8..=0xEF => Token::Long(i64::from(tag) - 0xE0),
            0xF0..=0xFF => Token::Long(self.compact(tag, 0xF8, 1)?.into()),
            0x38..=0x3F => Token::Long(self.compact(tag, 0x3C, 2)?.into()),
            0x59 => Token::Long(i32::from_be_bytes(self.array()?).into()),
            b'L' => Token::Long(i64::from_be_bytes(self.array()?)),
            0x5B => Token::Double(0.0),
            0x5C => Token::Double(1.0),
            0x5D => Token::Double(i8::from_be_bytes(self.array()?).into()),
            0x5E => Token::Double(i16::from_be_bytes(self.array()?).into()),
            // The published grammar says "float". Java means thousandths, and multiplies.
            0x5F => Token::Double(0.001 * f64::from(i32::from_be_bytes(self.array()?))),
            b'D' => Token::Double(f64::from_be_bytes(self.array()?)),
            0x4A => Token::Date(i64::from_be_bytes(self.array()?)),
            0x4B => Token::Date(i64::from(i32::from_be_bytes(self.array()?)) * 60_000),
            _ => {
                self.position -= 1;
                return Ok(None);
            }
        }))
    }

    #[inline]
    pub fn item(&mut self) -> Result<Item<'a>> {
        if let Some(text) = self.short_ascii() {
            return Ok(Item::Token(Token::String(text.into())));
        } else if let Some(token) = self.scalar()? {
            return Ok(Item::Token(token));
        }
        let [tag] = self.array()?;
        Ok(Item::Token(match tag {
            b'Q' => return self.count().map(Item::Reference),
            0x00..=0x1F | 0x30..=0x33 | b'R' | b'S' => self.string(tag)?,
            0x20..=0x2F | 0x34..=0x37 | b'A' | b'B' => self.binary(tag)?,
            0x55 => Token::List { class: self.type_name()?, length: None },
            0x56 => Token::List { class: self.type_name()?, length: Some(self.count()?) },
            0x57 => Token::List { class: None, length: None },
            0x58 => Token::List { class: None, length: Some(self.count()?) },
            0x70..=0x77 => {
                Token::List { class: self.type_name()?, length: Some((tag - 0x70).into()) }
            }
            0x78..=0x7F => Token::List { class: None, length: Some((tag - 0x78).into()) },
            b'H' => Token::Map { class: None },
            b'M' => Token::Map { class: self.type_name()? },
            0x60..=0x6F | b'O' => {
                let index = if tag == b'O' { self.count()? } else { (tag - 0x60).into() };
                Token::Object(entry(&self.classes, index, "class")?.clone())
            }
            _ => return Err(self.stray(tag, "a value")),
        }))
    }

    #[inline]
    fn int(&mut self, tag: u8) -> Result<i32> {
        match tag {
            0x80..=0xBF => Ok(i32::from(tag) - 0x90),
            0xC0..=0xCF => self.compact(tag, 0xC8, 1),
            0xD0..=0xD7 => self.compact(tag, 0xD4, 2),
            b'I' => self.array().map(i32::from_be_bytes),
            _ => Err(self.stray(tag, "an int")),
        }
    }

    /// A number whose high bits are the distance of its tag from `zero`.
    #[inline]
    fn compact(&mut self, tag: u8, zero: u8, more_bytes: usize) -> Result<i32> {
        let high = i32::from(tag) - i32::from(zero);
        Ok(self.take(more_bytes)?.iter().fold(high, |number, &byte| number << 8 | i32::from(byte)))
    }

    fn count(&mut self) -> Result<usize> {
        let [tag] = self.array()?;
        let count = self.int(tag)?;
        count.try_into().map_err(|_| Error::malformed(format!("a length or index of {count}")))
    }

    fn string(&mut self, mut tag: u8) -> Result<Token<'a>> {
        let mut bytes = Cow::Borrowed(&[][..]);
        loop {
            let units = match tag {
                0x00..=0x1F => tag.into(),
                0x30..=0x33 => self.compact(tag, 0x30, 1)?,
                b'R' | b'S' => self.compact(0, 0, 2)?,
                _ => return Err(self.stray(tag, "a string")),
            };
            let chunk = self.take(text::span(self.rest(), units as usize)?)?;
            if bytes.is_empty() {
                bytes = chunk.into();
            } else {
                bytes.to_mut().extend_from_slice(chunk);
            }
            if tag != b'R' {
                return text::decode(bytes);
            }
            [tag] = self.array()?;
        }
    }

    fn binary(&mut self, mut tag: u8) -> Result<Token<'a>> {
        let mut chunks = SmallVec::new();
        loop {
            let length = match tag {
                0x20..=0x2F => (tag - 0x20).into(),
                0x34..=0x37 => self.compact(tag, 0x34, 1)?,
                b'A' | b'B' => self.compact(0, 0, 2)?,
                _ => return Err(self.stray(tag, "the rest of a byte[]")),
            };
            chunks.push(self.take(length as usize)?);
            if tag != b'A' {
                return Ok(Token::Binary(chunks));
            }
            [tag] = self.array()?;
        }
    }

    fn name(&mut self) -> Result<Cow<'a, str>> {
        let [tag] = self.array()?;
        self.string(tag)?.into_text()
    }

    fn type_name(&mut self) -> Result<Option<Arc<str>>> {
        if matches!(self.rest().first(), Some(0x80..=0xD7 | b'I')) {
            let index = self.count()?;
            return entry(&self.types, index, "type").cloned().map(Some);
        }
        let name: Arc<str> = self.name()?.into();
        if self.position > self.tables_end {
            self.tables_end = self.position;
            self.types.push(name.clone());
        }
        Ok(Some(name))
    }

    #[inline]
    fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        let taken = self.rest().get(..length).ok_or(ErrorKind::Truncated)?;
        self.position += length;
        Ok(taken)
    }

    #[inline]
    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let taken = *self.rest().first_chunk().ok_or(ErrorKind::Truncated)?;
        self.position += N;
        Ok(taken)
    }

    #[cold]
    fn stray(&self, tag: u8, expected: &str) -> Error {
        Error::malformed(format!(
            "byte {} is {tag:#04x}, where {expected} is due",
            self.position - 1
        ))
    }
}

impl<'a> Token<'a> {
    /// The text of a string, with U+FFFD for each unpaired surrogate.
    #[inline(always)]
    pub fn into_text(self) -> Result<Cow<'a, str>> {
        match self {
            Self::String(text) => Ok(text),
            Self::Utf16(units) => Ok(String::from_utf16_lossy(&units).into()),
            other => Err(other.unexpected("a string")),
        }
    }
}

/// Looks up an index that the stream gave.
pub(super) fn entry<'t, T>(table: &'t [T], index: usize, what: &str) -> Result<&'t T> {
    table.get(index).ok_or_else(|| Error::malformed(format!("{what} {index} is not defined")))
}
