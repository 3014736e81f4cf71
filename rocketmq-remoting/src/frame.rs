//! A request or a reply, as it arrived.

use std::fmt;

use bytes::Bytes;
use serde::de::DeserializeOwned;

use crate::body::{self, BodyError};
use crate::{Encoding, FieldError, Fields, Language, ReadFields, RequestCode, ResponseCode};

pub(crate) const REPLY_FLAG: i32 = 1;
pub(crate) const ONE_WAY_FLAG: i32 = 2;

/// A decoded request or reply.
#[derive(Clone, Default)]
pub struct Frame {
    /// The number of a [`RequestCode`] or a [`ResponseCode`].
    pub code: i32,
    /// What the sender is written in.
    pub language: Language,
    /// The sender's protocol version; see [`VERSION`](crate::VERSION).
    pub version: i32,
    /// Pairs a reply with its request.
    pub opaque: i32,
    /// Bit 0 marks a reply, bit 1 a request that wants none.
    pub flag: i32,
    /// How the header was written.
    pub encoding: Encoding,
    /// An explanation for people, most often of an error.
    pub remark: String,
    /// The header's fields, as text.
    pub fields: Fields,
    /// A slice of the connection's read buffer. Keeping it keeps the whole buffer.
    pub body: Bytes,
}

impl Frame {
    /// Whether this answers a request.
    pub fn is_reply(&self) -> bool {
        self.flag & REPLY_FLAG != 0
    }

    /// Whether this is a request that wants no reply.
    pub fn is_one_way(&self) -> bool {
        self.flag & ONE_WAY_FLAG != 0
    }

    /// What this request asks for, unless its code is unknown.
    pub fn request_code(&self) -> Option<RequestCode> {
        RequestCode::from_number(self.code)
    }

    /// The outcome that this reply reports.
    pub fn status(&self) -> ResponseCode {
        ResponseCode(self.code)
    }

    /// This reply if it reports success, or else its code and remark.
    pub fn success(self) -> Result<Self, Refusal> {
        match self.status() {
            ResponseCode::SUCCESS => Ok(self),
            code => Err(Refusal { code, remark: self.remark }),
        }
    }

    /// The fields as a typed header.
    pub fn header<'a, H: ReadFields<'a>>(&'a self) -> Result<H, FieldError> {
        H::read_fields(&self.fields)
    }

    /// The body as JSON.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, BodyError> {
        body::decode(&self.body)
    }
}

/// Without the body, which may hold a password.
impl fmt::Debug for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Frame")
            .field("code", &self.code)
            .field("opaque", &self.opaque)
            .field("remark", &self.remark)
            .field("fields", &self.fields)
            .field("body_bytes", &self.body.len())
            .finish_non_exhaustive()
    }
}

/// A reply that reports something other than success.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{remark} (code {code})")]
pub struct Refusal {
    /// What kind of failure it is.
    pub code: ResponseCode,
    /// What went wrong, for people.
    pub remark: String,
}

impl Refusal {
    /// A refusal with this code and remark.
    pub fn new(code: ResponseCode, remark: impl ToString) -> Self {
        Self { code, remark: remark.to_string() }
    }
}

impl From<FieldError> for Refusal {
    fn from(error: FieldError) -> Self {
        Self::new(ResponseCode::INVALID_PARAMETER, error)
    }
}

impl From<BodyError> for Refusal {
    fn from(error: BodyError) -> Self {
        Self::new(ResponseCode::INVALID_PARAMETER, error)
    }
}
