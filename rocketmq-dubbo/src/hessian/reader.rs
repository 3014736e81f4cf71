//! Reads values straight into their Rust types.
//!
//! A reference is followed by going back and reading the container again, so no decoded copy is
//! kept in case someone refers to it. That rereading is paid from a budget, which stops a small
//! input from growing into a huge tree.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::token::{Item, Lexer, entry};
use super::{ErrorKind, Hessian, Result, Token};

/// How deep lists, maps and objects may be nested.
pub const MAX_DEPTH: usize = 256;

/// What rereading one value costs beyond its bytes: about its size in memory.
const VALUE_COST: usize = 16;

/// How many bytes an input of this length may expand to.
fn expansion_limit(input_length: usize) -> usize {
    input_length.saturating_mul(32).saturating_add(16 << 20)
}

/// A cursor over one Hessian stream. References may point into any earlier value of the stream.
pub struct Reader<'a> {
    lexer: Lexer<'a>,
    /// Where each container seen so far begins, by its number.
    starts: SmallVec<[usize; 16]>,
    next_number: usize,
    /// The numbers of the containers that enclose the cursor.
    open: SmallVec<[usize; 4]>,
    rereading: bool,
    budget: usize,
}

impl<'a> Reader<'a> {
    /// Starts at the beginning of a stream.
    pub fn new(input: &'a [u8]) -> Self {
        Self {
            lexer: Lexer::new(input),
            starts: SmallVec::new(),
            next_number: 0,
            open: SmallVec::new(),
            rereading: false,
            budget: expansion_limit(input.len()),
        }
    }

    /// The bytes that are still unread.
    pub fn rest(&self) -> &'a [u8] {
        self.lexer.rest()
    }

    /// Reads the next value.
    ///
    /// The commonest values each have a branch, in which the compiler knows the token's kind and
    /// so never builds it. Rereading must go the long way, and pay.
    #[inline]
    pub fn read<T: Hessian>(&mut self) -> Result<T> {
        if !self.rereading {
            let start = self.lexer.position;
            if let Some(text) = self.lexer.short_ascii() {
                return T::read(Token::String(text.into()), self);
            } else if let Some(class) = self.lexer.short_instance() {
                self.note_container(start);
                return self.enter(Token::Object(class), T::read);
            } else if let Some(token) = self.lexer.scalar()? {
                return T::read(token, self);
            }
        }
        self.read_with(T::read)
    }

    /// Reads a string, without copying it if possible.
    #[inline]
    pub fn text(&mut self) -> Result<Cow<'a, str>> {
        match self.short_ascii() {
            Some(text) => Ok(text.into()),
            None => self.read_with(|token, _| token.into_text()),
        }
    }

    /// A short cut past tokens for the commonest value. Rereading must go the long way, and pay.
    #[inline]
    pub(crate) fn short_ascii(&mut self) -> Option<&'a str> {
        if self.rereading { None } else { self.lexer.short_ascii() }
    }

    /// Passes the start of the next value to `finish`, which must consume the rest of it.
    pub fn read_with<T>(
        &mut self,
        finish: impl FnOnce(Token<'a>, &mut Self) -> Result<T>,
    ) -> Result<T> {
        match self.item()? {
            Item::Token(token) => self.enter(token, finish),
            Item::Reference(number) if self.open.contains(&number) => Err(ErrorKind::Cycle.into()),
            Item::Reference(number) => self.reread(number, finish),
        }
    }

    /// Passes over the next value, without following its references.
    pub fn skip(&mut self) -> Result<()> {
        match self.item()? {
            Item::Reference(_) => Ok(()),
            Item::Token(token) => self.enter(token, |token, reader| reader.skip_rest(token)),
        }
    }

    pub(super) fn skip_rest(&mut self, token: Token<'a>) -> Result<()> {
        match token {
            Token::List { length, .. } => self.each(length, Self::skip),
            Token::Map { .. } => {
                self.each(None, |reader| reader.skip().and_then(|()| reader.skip()))
            }
            Token::Object(class) => self.each(Some(class.fields().len()), Self::skip),
            _ => Ok(()),
        }
    }

    /// Calls `read` for each item of the list, or each entry of the map, that has just begun.
    /// A map's `length` is `None`.
    pub fn each(
        &mut self,
        length: Option<usize>,
        mut read: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        if let Some(length) = length {
            if length > self.rest().len() {
                return Err(ErrorKind::Truncated.into());
            }
            return (0..length).try_for_each(|_| read(self));
        }
        while !self.lexer.eat(b'Z') {
            read(self)?;
        }
        Ok(())
    }

    /// Collects what [`each`](Self::each) reads. Memory follows the data, not the claimed length.
    pub fn collect<T>(
        &mut self,
        length: Option<usize>,
        mut read: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = Vec::with_capacity(length.unwrap_or(0).min(4096 / size_of::<T>().max(1)));
        self.each(length, |reader| read(reader).map(|item| items.push(item)))?;
        Ok(items)
    }

    /// Calls `read` with the name of each field of the object that `token` begins. It must read
    /// or skip one value. A map with string keys passes for an object, as in generic calls.
    pub fn fields(
        &mut self,
        token: Token<'a>,
        expected_class: &str,
        mut read: impl FnMut(&str, &mut Self) -> Result<()>,
    ) -> Result<()> {
        let mut read =
            |name: &str, reader: &mut Self| read(name, reader).map_err(|error| error.within(name));
        match token {
            Token::Object(class) => {
                class.fields().iter().enumerate().try_for_each(|(index, name)| {
                    if class.is_shadowed(index) { self.skip() } else { read(name, self) }
                })
            }
            Token::Map { .. } => self.each(None, |reader| read(&reader.text()?, reader)),
            other => Err(other.unexpected(expected_class)),
        }
    }

    /// Reads a value that Java wraps in an object with one string field, such as an enum constant,
    /// or that a generic call sends as the bare string.
    pub fn wrapped_text(
        &mut self,
        token: Token<'a>,
        class: &str,
        field: &str,
    ) -> Result<Cow<'a, str>> {
        if let Token::String(text) = token {
            return Ok(text);
        }
        let mut text = None;
        self.fields(token, class, |name, reader| {
            if name == field {
                reader.text().map(|found| text = Some(found))
            } else {
                reader.skip()
            }
        })?;
        text.ok_or_else(|| {
            super::Error::mismatch(format!("expected {class}, found an object with no `{field}`"))
        })
    }

    /// Like [`read`](Self::read), but a reference to an enclosing container counts as null.
    pub(super) fn read_unless_enclosing<T: Hessian>(&mut self) -> Result<Option<T>> {
        match self.item()? {
            Item::Token(token) => self.enter(token, Option::read),
            Item::Reference(number) if self.open.contains(&number) => Ok(None),
            Item::Reference(number) => self.reread(number, Option::read),
        }
    }

    /// The number of the innermost container around the cursor.
    pub(super) fn innermost(&self) -> Option<usize> {
        self.open.last().copied()
    }

    /// Accounts for memory that the input does not spell out.
    pub(super) fn spend(&mut self, bytes: usize) -> Result<()> {
        self.budget = self.budget.checked_sub(bytes).ok_or(ErrorKind::BlowUp)?;
        Ok(())
    }

    pub(super) fn item(&mut self) -> Result<Item<'a>> {
        let before = self.lexer.position;
        self.lexer.definitions()?;
        let start = self.lexer.position;
        let item = self.lexer.item()?;
        if self.rereading {
            self.spend(VALUE_COST + self.lexer.position - before)?;
        }
        match &item {
            Item::Reference(number) => _ = entry(&self.starts, *number, "reference")?,
            Item::Token(token) if token.is_container() => self.note_container(start),
            Item::Token(_) => {}
        }
        Ok(item)
    }

    /// One that is being reread is known already.
    #[inline]
    fn note_container(&mut self, start: usize) {
        if self.next_number == self.starts.len() {
            self.starts.push(start);
        }
    }

    #[inline(always)]
    pub(super) fn enter<T>(
        &mut self,
        token: Token<'a>,
        finish: impl FnOnce(Token<'a>, &mut Self) -> Result<T>,
    ) -> Result<T> {
        let depth = self.open.len();
        if token.is_container() {
            if depth == MAX_DEPTH {
                return Err(ErrorKind::TooDeep.into());
            }
            self.open.push(self.next_number);
            self.next_number += 1;
        }
        let value = finish(token, self);
        self.open.truncate(depth);
        value
    }

    pub(super) fn reread<T>(
        &mut self,
        number: usize,
        finish: impl FnOnce(Token<'a>, &mut Self) -> Result<T>,
    ) -> Result<T> {
        let resume = (self.lexer.position, self.next_number, self.rereading);
        (self.lexer.position, self.next_number, self.rereading) =
            (self.starts[number], number, true);
        let Item::Token(token) = self.item()? else { unreachable!("a container begins here") };
        let value = self.enter(token, finish);
        (self.lexer.position, self.next_number, self.rereading) = resume;
        value
    }
}
