//! Any Hessian value, kept exactly: class names, field order, shared containers and cycles.

use std::sync::Arc;

use bytes::Bytes;
use foldhash::{HashMap, HashSet};

use super::token::Item;
use super::{Encode, Error, Hessian, JavaType, Reader, Result, Token, Writer};

/// A Java class as a stream defines it: a name and the names of its fields.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Class {
    name: String,
    fields: Vec<String>,
    /// Whether a later field has the same name, as when a subclass hides its parent's.
    shadowed: Vec<bool>,
}

impl Class {
    /// Defines a class.
    pub fn new(
        name: impl Into<String>,
        fields: impl IntoIterator<Item: Into<String>>,
    ) -> Arc<Self> {
        let fields: Vec<String> = fields.into_iter().map(Into::into).collect();
        let mut later = HashSet::default();
        let mut shadowed: Vec<_> = fields.iter().rev().map(|field| !later.insert(field)).collect();
        shadowed.reverse();
        Arc::new(Self { name: name.into(), fields, shadowed })
    }

    /// The full name, such as `com.acme.Order`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The field names, in the order of their values.
    #[inline]
    pub fn fields(&self) -> &[String] {
        &self.fields
    }

    #[inline]
    pub(super) fn is_shadowed(&self, field: usize) -> bool {
        self.shadowed[field]
    }
}

/// A value of any Java type. As a parameter it is a `java.lang.Object`.
#[derive(Debug, Clone, PartialEq, Default)]
pub enum Value {
    /// `null`.
    #[default]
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
    String(String),
    /// A string with an unpaired surrogate, which a Rust string cannot hold.
    Utf16(Vec<u16>),
    /// A `byte[]`.
    Binary(Bytes),
    /// A collection or an array, with its class if one was named: `java.util.HashSet`, `[int`.
    List(Option<Arc<str>>, Vec<Value>),
    /// A map, with its class if one was named.
    Map(Option<Arc<str>>, Vec<(Value, Value)>),
    /// An instance, with one value for each field of its class.
    Object(Arc<Class>, Vec<Value>),
    /// A list, map or object that began earlier in the outermost value. They are numbered from 0
    /// in the order in which they begin. Use [`Value::to_tree`] before taking such a value apart.
    Reference(usize),
}

impl Value {
    /// The value that `typed` is sent as.
    pub fn of(typed: &impl Encode) -> Result<Self> {
        super::from_slice(&super::to_vec(typed)?)
    }

    /// Maps this value to a Rust type.
    pub fn to<T: Hessian>(&self) -> Result<T> {
        super::from_slice(&super::to_vec(self)?)
    }

    /// This value with a copy in place of each reference. It fails on a cycle or a blow-up.
    pub fn to_tree(&self) -> Result<Self> {
        fn tree(reader: &mut Reader<'_>) -> Result<Value> {
            reader.read_with(|token, reader| Value::assemble(token, reader, &mut tree))
        }
        tree(&mut Reader::new(&super::to_vec(self)?))
    }

    /// An instance of `class` with these fields.
    pub fn object<'a>(class: &str, fields: impl IntoIterator<Item = (&'a str, Value)>) -> Self {
        let (names, values): (Vec<_>, _) = fields.into_iter().unzip();
        Self::Object(Class::new(class, names), values)
    }

    /// A field of an object, or the entry of a map under a string key.
    pub fn get(&self, name: &str) -> Option<&Value> {
        match self {
            Self::Object(class, values) => {
                values.get(class.fields.iter().rposition(|field| field == name)?)
            }
            Self::Map(_, entries) => {
                entries.iter().rfind(|(key, _)| key.as_str() == Some(name)).map(|entry| &entry.1)
            }
            _ => None,
        }
    }

    /// The text of a string.
    pub fn as_str(&self) -> Option<&str> {
        if let Self::String(text) = self { Some(text) } else { None }
    }

    fn assemble<'a>(
        token: Token<'a>,
        reader: &mut Reader<'a>,
        child: &mut impl FnMut(&mut Reader<'a>) -> Result<Self>,
    ) -> Result<Self> {
        Ok(match token {
            Token::Null => Self::Null,
            Token::Bool(value) => Self::Bool(value),
            Token::Int(value) => Self::Int(value),
            Token::Long(value) => Self::Long(value),
            Token::Double(value) => Self::Double(value),
            Token::Date(millis) => Self::Date(millis),
            Token::String(text) => Self::String(text.into_owned()),
            Token::Utf16(units) => Self::Utf16(units),
            Token::Binary(chunks) => Self::Binary(chunks.concat().into()),
            Token::List { class, length } => Self::List(class, reader.collect(length, child)?),
            Token::Map { class } => Self::Map(
                class,
                reader.collect(None, |reader| Ok((child(reader)?, child(reader)?)))?,
            ),
            Token::Object(class) => {
                let values = reader.collect(Some(class.fields.len()), child)?;
                Self::Object(class, values)
            }
        })
    }

    /// `first` is the stream's number for the outermost container.
    fn write_from(&self, first: usize, writer: &mut Writer<'_>) -> Result<()> {
        match self {
            Self::Null => writer.null(),
            Self::Bool(value) => writer.bool(*value),
            Self::Int(value) => writer.int(*value),
            Self::Long(value) => writer.long(*value),
            Self::Double(value) => writer.double(*value),
            Self::Date(millis) => writer.date(*millis),
            Self::String(text) => writer.string(text),
            Self::Utf16(units) => writer.utf16(units),
            Self::Binary(bytes) => writer.binary(bytes),
            Self::List(class, items) => {
                writer.begin_list(class.as_ref(), items.len())?;
                items.iter().try_for_each(|item| item.write_from(first, writer))?;
            }
            Self::Map(class, entries) => writer.map(class.as_ref(), |writer| {
                entries
                    .iter()
                    .flat_map(|(key, value)| [key, value])
                    .try_for_each(|item| item.write_from(first, writer))
            })?,
            Self::Object(class, values) => {
                if values.len() != class.fields.len() {
                    return Err(Error::mismatch(format!(
                        "a {} needs one value for each field",
                        class.name
                    )));
                }
                writer.begin_object(class)?;
                values.iter().try_for_each(|value| value.write_from(first, writer))?;
            }
            Self::Reference(number) => writer.reference(first.saturating_add(*number))?,
        }
        Ok(())
    }
}

/// Translates the stream's container numbers into those of one value, so that it stands alone.
/// A container from outside the value is copied in at its first mention.
#[derive(Default)]
struct Numbering {
    local: HashMap<usize, usize>,
    count: usize,
}

impl Numbering {
    fn finish<'a>(&mut self, token: Token<'a>, reader: &mut Reader<'a>) -> Result<Value> {
        if let Some(number) = reader.innermost().filter(|_| token.is_container()) {
            self.local.insert(number, self.count);
            self.count += 1;
        }
        Value::assemble(token, reader, &mut |reader| match reader.item()? {
            Item::Token(token) => reader.enter(token, |token, reader| self.finish(token, reader)),
            Item::Reference(number) => match self.local.get(&number) {
                Some(&local) => Ok(Value::Reference(local)),
                None => reader.reread(number, |token, reader| self.finish(token, reader)),
            },
        })
    }
}

impl Hessian for Value {
    const JAVA_TYPE: JavaType = JavaType::named("java.lang.Object");

    fn write(&self, writer: &mut Writer<'_>) -> Result<()> {
        self.write_from(writer.container_count(), writer)
    }

    fn read<'a>(token: Token<'a>, reader: &mut Reader<'a>) -> Result<Self> {
        match token {
            Token::String(text) => Ok(Self::String(text.into_owned())),
            token => Numbering::default().finish(token, reader),
        }
    }

    fn absent() -> Option<Self> {
        Some(Self::Null)
    }
}

macro_rules! value_from {
    ($($source:ty => $variant:ident),*) => {$(
        impl From<$source> for Value {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

value_from!(bool => Bool, i32 => Int, i64 => Long, f64 => Double, String => String, &str => String, Bytes => Binary);
