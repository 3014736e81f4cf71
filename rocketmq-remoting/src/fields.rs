//! A header's text fields, and the traits that map them to and from typed headers.

use std::fmt;

use crate::RequestCode;

/// A range of [`Fields::text`].
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Span {
    pub start: usize,
    pub end: usize,
}

/// The fields of a header, in the order of their arrival.
///
/// They share one buffer, which a connection reuses for every frame.
#[derive(Clone, Default)]
pub struct Fields {
    pub(crate) text: String,
    pub(crate) entries: Vec<(Span, Span)>,
}

impl Fields {
    pub(crate) fn with_room(bytes: usize, fields: usize) -> Self {
        Self { text: String::with_capacity(bytes), entries: Vec::with_capacity(fields) }
    }

    /// Every name with its value.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.entries.iter().map(|&(name, value)| (self.slice(name), self.slice(value)))
    }

    /// The value of `name`. As in a typed header, the last of several counts.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.iter().filter(|&(found, _)| found == name).last().map(|(_, value)| value)
    }

    /// Removes every field that has one of `names`.
    pub fn remove(&mut self, names: &[&str]) {
        self.entries.retain(|(name, _)| !names.contains(&&self.text[name.start..name.end]));
    }

    #[inline]
    pub(crate) fn slice(&self, span: Span) -> &str {
        &self.text[span.start..span.end]
    }

    pub(crate) fn clear(&mut self) {
        self.text.clear();
        self.entries.clear();
    }

    fn append(&mut self, text: &str) -> Span {
        let start = self.text.len();
        self.text.push_str(text);
        Span { start, end: self.text.len() }
    }
}

impl fmt::Debug for Fields {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A signature holds no secret, but whoever has it can repeat the request.
        let shown = self.iter().filter(|(name, _)| !matches!(*name, "Signature" | "SecurityToken"));
        f.debug_map().entries(shown).finish()
    }
}

/// Somewhere to write fields: a frame under construction, or [`Fields`].
pub trait FieldSink {
    /// Adds a field.
    fn put(&mut self, name: &str, value: &str);

    /// Adds a field whose name and value are known to need no escaping.
    fn put_plain(&mut self, name: &'static str, value: &str) {
        self.put(name, value);
    }
}

impl FieldSink for Fields {
    fn put(&mut self, name: &str, value: &str) {
        let entry = (self.append(name), self.append(value));
        self.entries.push(entry);
    }
}

/// A header that can be sent.
pub trait WriteFields {
    /// Puts every field that has a value into `sink`.
    fn write_fields(&self, sink: &mut impl FieldSink);
}

impl WriteFields for () {
    fn write_fields(&self, _: &mut impl FieldSink) {}
}

impl WriteFields for Fields {
    fn write_fields(&self, sink: &mut impl FieldSink) {
        self.iter().for_each(|(name, value)| sink.put(name, value));
    }
}

/// A header that can be read from the fields of a frame, whose text it borrows.
pub trait ReadFields<'a>: Sized {
    /// Ignores unknown fields and defaults missing ones, because clients omit some that Java
    /// declares as required.
    fn read_fields(fields: &'a Fields) -> Result<Self, FieldError>;
}

/// A header together with the code that it is sent under.
pub trait Request: WriteFields {
    /// The request's code.
    fn code(&self) -> RequestCode;

    /// The same fields under another code.
    fn with_code(&self, code: RequestCode) -> impl Request + Send + Sync
    where
        Self: Sized + Sync,
    {
        (code, self)
    }
}

/// A request without fields.
impl Request for RequestCode {
    fn code(&self) -> RequestCode {
        *self
    }
}

impl WriteFields for RequestCode {
    fn write_fields(&self, _: &mut impl FieldSink) {}
}

/// Any fields under any code, as a relay sends them.
impl<H: WriteFields> Request for (RequestCode, &H) {
    fn code(&self) -> RequestCode {
        self.0
    }
}

impl<H: WriteFields> WriteFields for (RequestCode, &H) {
    fn write_fields(&self, sink: &mut impl FieldSink) {
        self.1.write_fields(sink);
    }
}

/// A field's text is not of the field's type.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("header field `{name}` must be {expected}, not {found:?}")]
pub struct FieldError {
    name: &'static str,
    expected: &'static str,
    found: String,
}

impl FieldError {
    #[cold]
    fn new(name: &'static str, expected: &'static str, found: &str) -> Self {
        Self { name, expected, found: found.chars().take(40).collect() }
    }
}

/// The type of one field.
pub(crate) trait Value<'a>: Sized {
    fn parse(name: &'static str, text: &'a str) -> Result<Self, FieldError>;
    fn put(&self, name: &'static str, sink: &mut impl FieldSink);
}

impl<'a> Value<'a> for &'a str {
    #[inline]
    fn parse(_: &'static str, text: &'a str) -> Result<Self, FieldError> {
        Ok(text)
    }

    #[inline]
    fn put(&self, name: &'static str, sink: &mut impl FieldSink) {
        sink.put(name, self);
    }
}

impl Value<'_> for bool {
    #[inline]
    fn parse(name: &'static str, text: &str) -> Result<Self, FieldError> {
        match text {
            // The C++ client writes its flags as numbers.
            _ if text == "0" || text.eq_ignore_ascii_case("false") => Ok(false),
            _ if text == "1" || text.eq_ignore_ascii_case("true") => Ok(true),
            _ => Err(FieldError::new(name, "true or false", text)),
        }
    }

    #[inline]
    fn put(&self, name: &'static str, sink: &mut impl FieldSink) {
        sink.put_plain(name, if *self { "true" } else { "false" });
    }
}

macro_rules! integer_values {
    ($($integer:ty: $expected:literal),*) => {$(
        impl Value<'_> for $integer {
            #[inline]
            fn parse(name: &'static str, text: &str) -> Result<Self, FieldError> {
                text.parse().map_err(|_| FieldError::new(name, $expected, text))
            }

            #[inline]
            fn put(&self, name: &'static str, sink: &mut impl FieldSink) {
                sink.put_plain(name, itoa::Buffer::new().format(*self));
            }
        }
    )*};
}

integer_values!(
    i32: "a 32-bit integer",
    i64: "a 64-bit integer",
    u32: "a 32-bit integer that is not negative",
    u64: "a 64-bit integer that is not negative"
);

impl<'a, T: Value<'a>> Value<'a> for Option<T> {
    #[inline]
    fn parse(name: &'static str, text: &'a str) -> Result<Self, FieldError> {
        T::parse(name, text).map(Some)
    }

    #[inline]
    fn put(&self, name: &'static str, sink: &mut impl FieldSink) {
        if let Some(value) = self {
            value.put(name, sink);
        }
    }
}

/// Declares typed headers: `Name<'a> for Code { field: Type = "written" | "also read", … }`.
macro_rules! headers {
    ($(
        $(#[$meta:meta])*
        $name:ident $(<$life:lifetime>)? $(for $code:ident)? {
            $($(#[$field_meta:meta])* $field:ident: $type:ty = $key:literal $(| $alias:literal)*,)*
        }
    )*) => {$(
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub struct $name $(<$life>)? {
            $(
                $(#[$field_meta])*
                #[doc = concat!("On the wire: `", $key, $("` or `", $alias,)* "`.")]
                pub $field: $type,
            )*
        }

        impl $(<$life>)? $crate::WriteFields for $name $(<$life>)? {
            #[inline]
            fn write_fields(&self, sink: &mut impl $crate::FieldSink) {
                $($crate::fields::Value::put(&self.$field, $key, sink);)*
            }
        }

        impl<'f $(: $life, $life)?> $crate::ReadFields<'f> for $name $(<$life>)? {
            fn read_fields(fields: &'f $crate::Fields) -> Result<Self, $crate::FieldError> {
                let mut header = Self::default();
                for (name, text) in fields.iter() {
                    match name {
                        // Java's binary decoder reads an empty value as an absent one.
                        _ if text.is_empty() => {}
                        $($key $(| $alias)* => {
                            header.$field = $crate::fields::Value::parse($key, text)?;
                        })*
                        _ => {}
                    }
                }
                Ok(header)
            }
        }

        $crate::fields::headers!(@request [$name $(<$life>)?] [$($life)?] $($code)?);
    )*};
    (@request [$type:ty] [$($life:lifetime)?]) => {};
    (@request [$type:ty] [$($life:lifetime)?] $code:ident) => {
        impl $(<$life>)? $crate::Request for $type {
            fn code(&self) -> $crate::RequestCode {
                $crate::RequestCode::$code
            }
        }
    };
}
pub(crate) use headers;
