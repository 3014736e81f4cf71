//! Java's primitives, strings, `byte[]` and `null`.

use std::borrow::Cow;

use bytes::Bytes;

use super::numbers::number_text;
use super::{Error, Hessian, JavaType, Reader, Result, Token, Uuid, Writer, excerpt};

/// Parses the text form of a `T`, in which generic calls send it.
pub(super) fn parse<T: Hessian + std::str::FromStr>(text: &str) -> Result<T> {
    text.parse().map_err(|_| {
        Error::mismatch(format!("`{}` is not a valid {}", excerpt(text), T::JAVA_TYPE))
    })
}

impl Hessian for () {
    const JAVA_TYPE: JavaType = JavaType::named("void");

    fn write(&self, writer: &mut Writer<'_>) -> Result<()> {
        writer.null();
        Ok(())
    }

    fn read<'a>(token: Token<'a>, reader: &mut Reader<'a>) -> Result<Self> {
        reader.skip_rest(token)
    }
}

impl Hessian for bool {
    const JAVA_TYPE: JavaType = JavaType::named("boolean");

    fn write(&self, writer: &mut Writer<'_>) -> Result<()> {
        writer.bool(*self);
        Ok(())
    }

    fn read<'a>(token: Token<'a>, _: &mut Reader<'a>) -> Result<Self> {
        if let Token::Bool(value) = token { Ok(value) } else { Err(token.unexpected("boolean")) }
    }
}

macro_rules! integers {
    ($($integer:ty: $java:literal by $write:ident),*) => {$(
        impl Hessian for $integer {
            const JAVA_TYPE: JavaType = JavaType::named($java);

            fn write(&self, writer: &mut Writer<'_>) -> Result<()> {
                writer.$write((*self).into());
                Ok(())
            }

            #[inline]
            fn read<'a>(token: Token<'a>, reader: &mut Reader<'a>) -> Result<Self> {
                let wide = match token {
                    Token::Int(value) => value.into(),
                    Token::Long(value) => value,
                    other => return parse(&number_text(other, reader, $java)?),
                };
                Self::try_from(wide).map_err(|_| Error::mismatch(format!("{wide} does not fit {}", $java)))
            }
        }
    )*};
}

integers!(i8: "byte" by int, i16: "short" by int, i32: "int" by int, i64: "long" by long);

macro_rules! floats {
    ($($float:ty: $java:literal),*) => {$(
        impl Hessian for $float {
            const JAVA_TYPE: JavaType = JavaType::named($java);

            fn write(&self, writer: &mut Writer<'_>) -> Result<()> {
                writer.double((*self).into());
                Ok(())
            }

            #[inline]
            fn read<'a>(token: Token<'a>, reader: &mut Reader<'a>) -> Result<Self> {
                match token {
                    Token::Double(value) => Ok(value as Self),
                    other => parse(&number_text(other, reader, $java)?),
                }
            }
        }
    )*};
}

floats!(f32: "float", f64: "double");

impl Hessian for char {
    const JAVA_TYPE: JavaType = JavaType::named("char");

    fn write(&self, writer: &mut Writer<'_>) -> Result<()> {
        if self.len_utf16() > 1 {
            return Err(Error::mismatch(format!("{self:?} does not fit a Java char")));
        }
        writer.string(self.encode_utf8(&mut [0; 4]));
        Ok(())
    }

    fn read<'a>(token: Token<'a>, _: &mut Reader<'a>) -> Result<Self> {
        parse(&token.into_text()?)
    }
}

impl Hessian for String {
    const JAVA_TYPE: JavaType = JavaType::named("java.lang.String");

    fn write(&self, writer: &mut Writer<'_>) -> Result<()> {
        writer.string(self);
        Ok(())
    }

    #[inline(always)]
    fn read<'a>(token: Token<'a>, _: &mut Reader<'a>) -> Result<Self> {
        token.into_text().map(Cow::into_owned)
    }
}

macro_rules! byte_arrays {
    ($($bytes:ty),*) => {$(
        impl Hessian for $bytes {
            const JAVA_TYPE: JavaType = JavaType::named("byte").array();

            fn write(&self, writer: &mut Writer<'_>) -> Result<()> {
                writer.binary(self);
                Ok(())
            }

            fn read<'a>(token: Token<'a>, reader: &mut Reader<'a>) -> Result<Self> {
                read_bytes(token, reader).map(Into::into)
            }
        }
    )*};
}

byte_arrays!(Bytes, Vec<u8>);

fn read_bytes<'a>(token: Token<'a>, reader: &mut Reader<'a>) -> Result<Vec<u8>> {
    match token {
        Token::Binary(chunks) => Ok(chunks.concat()),
        Token::List { length, .. } => {
            reader.collect(length, |reader| reader.read().map(i8::cast_unsigned))
        }
        other => Err(other.unexpected("byte[]")),
    }
}

impl Hessian for Uuid {
    const JAVA_TYPE: JavaType = JavaType::named("java.util.UUID");

    fn write(&self, writer: &mut Writer<'_>) -> Result<()> {
        writer.object("java.util.UUID", &["value"], &[&self.to_string()])
    }

    fn read<'a>(token: Token<'a>, reader: &mut Reader<'a>) -> Result<Self> {
        parse(&reader.wrapped_text(token, "java.util.UUID", "value")?)
    }
}

impl<T: Hessian> Hessian for Option<T> {
    const JAVA_TYPE: JavaType = T::JAVA_TYPE.boxed();

    fn write(&self, writer: &mut Writer<'_>) -> Result<()> {
        match self {
            Some(value) => value.write(writer),
            None => ().write(writer),
        }
    }

    fn read<'a>(token: Token<'a>, reader: &mut Reader<'a>) -> Result<Self> {
        if let Token::Null = token { Ok(None) } else { T::read(token, reader).map(Some) }
    }

    fn absent() -> Option<Self> {
        Some(None)
    }
}

macro_rules! pointers {
    ($($pointer:ty),*) => {$(
        impl<T: Hessian> Hessian for $pointer {
            const JAVA_TYPE: JavaType = T::JAVA_TYPE;

            fn write(&self, writer: &mut Writer<'_>) -> Result<()> {
                T::write(self, writer)
            }

            fn read<'a>(token: Token<'a>, reader: &mut Reader<'a>) -> Result<Self> {
                T::read(token, reader).map(Self::new)
            }
        }
    )*};
}

pointers!(Box<T>, std::sync::Arc<T>);
