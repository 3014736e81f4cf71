//! Hessian2, as Apache Dubbo's hessian-lite writes it.
//!
//! A Rust type crosses the wire by implementing [`Hessian`], usually through its derive macro.
//! [`Value`] holds anything, for when the shape is not known in advance.
//!
//! ```
//! use rocketmq_dubbo::{Hessian, hessian};
//!
//! #[derive(Hessian, Debug, PartialEq)]
//! #[hessian(class = "com.example.Item")]
//! struct Item {
//!     unit_price: i64, // `unitPrice` in Java
//!     note: Option<String>,
//! }
//!
//! let item = Item { unit_price: 250, note: None };
//! let bytes = hessian::to_vec(&item)?;
//! assert_eq!(hessian::from_slice::<Item>(&bytes)?, item);
//! # Ok::<(), hessian::Error>(())
//! ```

mod collections;
mod definitions;
mod error;
mod exception;
mod java_type;
#[cfg(feature = "json")]
pub mod json;
mod numbers;
mod reader;
mod scalars;
mod text;
pub mod time;
mod token;
mod value;
mod writer;

pub use bigdecimal::BigDecimal;
pub use bigdecimal::num_bigint::BigInt;
pub(crate) use error::excerpt;
pub use error::{Error, ErrorKind, Result};
pub use exception::{JavaException, StackFrame};
pub use java_type::JavaType;
pub(crate) use java_type::{descriptor, parameter_count};
pub use reader::{MAX_DEPTH, Reader};
pub use token::Token;
pub use uuid::Uuid;
pub use value::{Class, Value};
pub use writer::Writer;

/// A Rust type with a Java counterpart.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no Java counterpart",
    label = "cannot be sent over Dubbo",
    note = "for a struct or enum, add `#[derive(Hessian)]` and `#[hessian(class = \"com.example.Name\")]`",
    note = "Java's integers are signed: use i8, i16, i32 or i64, and `Bytes` for `byte[]`"
)]
pub trait Hessian: Sized + Send + Sync + 'static {
    /// How a Java method declares a parameter of this type.
    const JAVA_TYPE: JavaType;

    /// Writes exactly one value.
    fn write(&self, writer: &mut Writer<'_>) -> Result<()>;

    /// Finishes reading the value that starts with `token`.
    fn read<'a>(token: Token<'a>, reader: &mut Reader<'a>) -> Result<Self>;

    /// What a field of this type holds when the peer's class lacks it, if that is allowed.
    fn absent() -> Option<Self> {
        None
    }
}

/// The writing half of [`Hessian`], usable as a trait object.
pub trait Encode: Send + Sync {
    /// Writes exactly one value.
    fn encode(&self, writer: &mut Writer<'_>) -> Result<()>;
}

impl<T: Hessian> Encode for T {
    fn encode(&self, writer: &mut Writer<'_>) -> Result<()> {
        self.write(writer)
    }
}

/// Encodes one value as a stream of its own.
pub fn to_vec(value: &(impl Encode + ?Sized)) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(512);
    value.encode(&mut Writer::new(&mut bytes))?;
    Ok(bytes)
}

/// Decodes the first value of a stream.
pub fn from_slice<T: Hessian>(bytes: &[u8]) -> Result<T> {
    Reader::new(bytes).read()
}
