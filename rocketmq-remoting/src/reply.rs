//! A reply under construction.

use bytes::Bytes;
use serde::Serialize;

use crate::body::{self, BodyError};
use crate::{FieldError, Fields, Frame, Refusal, ResponseCode, WriteFields};

/// What a [`Handler`](crate::Handler) answers.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Reply {
    pub(crate) code: ResponseCode,
    pub(crate) remark: String,
    pub(crate) fields: Fields,
    pub(crate) body: Vec<Bytes>,
    pub(crate) mark: u64,
}

impl Reply {
    /// Success, with no fields and no body yet.
    pub fn ok() -> Self {
        Self::default()
    }

    /// Any outcome, with a remark that explains it.
    pub fn new(code: ResponseCode, remark: impl ToString) -> Self {
        Refusal::new(code, remark).into()
    }

    /// The answer to a request that this end does not serve.
    pub fn not_supported(request: &Frame) -> Self {
        let remark = format!("request code {} is not supported", request.code);
        Self::new(ResponseCode::NOT_SUPPORTED, remark)
    }

    /// Adds the fields of `header`.
    pub fn header(mut self, header: &impl WriteFields) -> Self {
        // Enough for most headers, so that neither buffer grows field by field.
        self.fields.text.reserve(192);
        self.fields.entries.reserve(8);
        header.write_fields(&mut self.fields);
        self
    }

    /// Appends to the body.
    pub fn body(self, part: impl Into<Bytes>) -> Self {
        self.parts([part.into()])
    }

    /// Appends each of `parts` to the body.
    pub fn parts(mut self, parts: impl IntoIterator<Item = Bytes>) -> Self {
        self.body.extend(parts);
        self
    }

    /// Appends `value` to the body as JSON.
    pub fn json(self, value: &impl Serialize) -> Self {
        self.body(body::encode(value))
    }

    /// Holds the reply back until [`Handler::gate`](crate::Handler::gate) reaches `mark`.
    pub fn after(mut self, mark: u64) -> Self {
        self.mark = mark;
        self
    }

    /// The outcome that this reply reports.
    pub fn status(&self) -> ResponseCode {
        self.code
    }

    /// This reply if it reports success, or else its code and remark.
    pub fn success(self) -> Result<Self, Refusal> {
        match self.code {
            ResponseCode::SUCCESS => Ok(self),
            code => Err(Refusal { code, remark: self.remark }),
        }
    }

    /// The fields of its header.
    pub fn fields(&self) -> &Fields {
        &self.fields
    }

    /// The same body, with another outcome and header.
    pub fn restated(self, code: ResponseCode, header: &impl WriteFields) -> Self {
        Self { code, fields: Fields::default(), ..self }.header(header)
    }
}

/// Passes on another server's reply.
impl From<Frame> for Reply {
    fn from(frame: Frame) -> Self {
        let code = frame.status();
        Self { code, remark: frame.remark, fields: frame.fields, body: vec![frame.body], mark: 0 }
    }
}

impl From<Refusal> for Reply {
    fn from(Refusal { code, remark }: Refusal) -> Self {
        Self { code, remark, ..Self::default() }
    }
}

impl From<FieldError> for Reply {
    fn from(error: FieldError) -> Self {
        Refusal::from(error).into()
    }
}

impl From<BodyError> for Reply {
    fn from(error: BodyError) -> Self {
        Refusal::from(error).into()
    }
}

impl<E: Into<Reply>> From<Result<Reply, E>> for Reply {
    fn from(result: Result<Reply, E>) -> Self {
        result.unwrap_or_else(Into::into)
    }
}
