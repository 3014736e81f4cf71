//! Why a value could not be read or written.

use std::fmt;

use super::MAX_DEPTH;

/// The result of reading or writing Hessian.
pub type Result<T> = std::result::Result<T, Error>;

/// What went wrong, and in which field.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Error(Box<Located>);

#[derive(Debug, Clone, PartialEq, Eq)]
struct Located {
    kind: ErrorKind,
    /// Field names, innermost first.
    path: Vec<String>,
}

/// The cause of an [`Error`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The input is shorter than a length inside it claims.
    #[error("the data ends in the middle of a value")]
    Truncated,
    /// The input is not Hessian2.
    #[error("malformed Hessian2: {0}")]
    Malformed(String),
    /// Containers are nested deeper than [`MAX_DEPTH`].
    #[error("values are nested more than {MAX_DEPTH} deep")]
    TooDeep,
    /// A value contains itself. Only [`Value`](super::Value) can hold that.
    #[error("the value contains itself, which only `Value` can represent")]
    Cycle,
    /// Copying each reference into a tree would take far more memory than the input does.
    #[error("the value's references expand to far more than its size")]
    BlowUp,
    /// Valid Hessian2 that does not fit the Rust type, or a Rust value that does not fit Java's.
    #[error("{0}")]
    Mismatch(String),
}

impl Error {
    /// A value that does not fit the type it is mapped to.
    pub fn mismatch(message: impl fmt::Display) -> Self {
        ErrorKind::Mismatch(message.to_string()).into()
    }

    pub(crate) fn malformed(message: impl fmt::Display) -> Self {
        ErrorKind::Malformed(message.to_string()).into()
    }

    /// The cause.
    pub fn kind(&self) -> &ErrorKind {
        &self.0.kind
    }

    /// Notes that the error arose inside `field`.
    pub(crate) fn within(mut self, field: &str) -> Self {
        self.0.path.push(excerpt(field).to_owned());
        self
    }
}

/// The start of a text from the peer, short enough for a message.
pub(crate) fn excerpt(text: &str) -> &str {
    &text[..text.floor_char_boundary(120)]
}

impl From<ErrorKind> for Error {
    #[cold]
    fn from(kind: ErrorKind) -> Self {
        Self(Box::new(Located { kind, path: Vec::new() }))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (depth, field) in self.0.path.iter().enumerate().rev() {
            write!(f, "{field}{}", if depth == 0 { ": " } else { "." })?;
        }
        self.0.kind.fmt(f)
    }
}

impl std::error::Error for Error {}
