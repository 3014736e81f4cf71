//! Configuration files: canonical TOML and Java properties, read through one table of keys.
//!
//! A service describes its settings as a [`Schema`]. That one definition parses both formats,
//! prints the effective values and renders the reference page. Nothing in a file is passed over
//! in silence: each assignment is applied, listed in the [`ConversionReport`], or an error that
//! names its file and line.

mod conversion;
mod key;
mod properties;
mod schema;
mod source;
mod text;
mod toml;
mod value;

pub use conversion::{ConversionEntry, ConversionReport, ConversionStatus, ConversionWarning};
pub use key::Key;
pub use schema::{Foreign, Loaded, Schema, Treatment, UpdateError};
pub use source::{Assignment, ConfigError, Format, Source};
pub use text::{decode_exact_text, decode_text, untab_yaml};
pub use value::{Bounded, Value};
