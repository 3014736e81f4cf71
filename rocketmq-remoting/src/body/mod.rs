//! Bodies: JSON as fastjson writes it, and the layout of a batch.
//!
//! A missing or null member takes its default, and an unknown one is ignored.

mod admin;
mod batch;
mod clients;
mod failover;
mod fastjson;
mod lite;
mod namesrv;

pub use admin::*;
pub use batch::{Batch, BatchEntry};
pub use clients::*;
pub use failover::*;
pub use fastjson::{QueueMap, decode, encode};
pub use lite::*;
pub use namesrv::*;
use serde::{Deserialize, Deserializer};

/// Why a body cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum BodyError {
    /// It is not JSON, or not of the expected shape.
    #[error("the body is not the JSON that was expected: {0}")]
    Json(#[from] serde_json::Error),
    /// A length in a batch is wrong, or its properties are not UTF-8.
    #[error("message {0} of the batch is malformed")]
    Batch(usize),
}

/// Declares JSON objects: `Name { field: Type = "member", … }`.
macro_rules! bodies {
    ($(
        $(#[$meta:meta])*
        $name:ident { $($(#[$field_meta:meta])* $field:ident: $type:ty = $key:literal,)* }
    )*) => {$(
        $(#[$meta])*
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
        #[serde(default)]
        pub struct $name {
            $(
                $(#[$field_meta])*
                #[doc = concat!("On the wire: `", $key, "`.")]
                #[serde(rename = $key, deserialize_with = "crate::body::or_default")]
                pub $field: $type,
            )*
        }
    )*};
}
use bodies;

/// Declares a Java enum, which is written by name and read by name or, as C++ sends it, by ordinal.
/// An unknown value is read as the default.
macro_rules! java_enum {
    ($(
        $(#[$meta:meta])*
        $name:ident { $($(#[$each_meta:meta])* $variant:ident = $ordinal:literal $text:literal,)* }
    )*) => {$(
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        pub enum $name {
            $(
                $(#[$each_meta])*
                #[doc = concat!("On the wire: `", $text, "`.")]
                $variant = $ordinal,
            )*
        }

        impl $name {
            /// The name that Java gives this value.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)*
                }
            }

            /// The value with this name or ordinal.
            pub fn parse(text: &str) -> Option<Self> {
                match text {
                    $($text => Some(Self::$variant),)*
                    _ => Self::from_ordinal(text.parse().ok()?),
                }
            }

            pub(crate) fn from_ordinal(ordinal: i64) -> Option<Self> {
                match ordinal {
                    $($ordinal => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(self.name())
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                use $crate::body::Scalar;
                let known = match Scalar::deserialize(input)? {
                    Scalar::Number(ordinal) => Self::from_ordinal(ordinal),
                    Scalar::Text(name) => Self::parse(&name),
                };
                Ok(known.unwrap_or_default())
            }
        }
    )*};
}
pub(crate) use java_enum;

/// A value that some clients write as a number and others as a string.
#[derive(Deserialize)]
#[serde(untagged)]
pub(crate) enum Scalar {
    Number(i64),
    Text(String),
}

/// Go writes an empty list or map as null.
fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    input: D,
) -> Result<T, D::Error> {
    Option::deserialize(input).map(Option::unwrap_or_default)
}

#[cfg(test)]
mod tests;
