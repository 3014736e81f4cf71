//! A provider's own failures, worded alike for every protocol.

use std::fmt::Display;

use crate::wire::frame::TooLarge;
use crate::{Status, hessian};

/// Why a request was not run.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    /// The kind of failure.
    pub status: Status,
    /// The explanation for the caller.
    pub message: String,
}

impl From<hessian::Error> for Refusal {
    fn from(error: hessian::Error) -> Self {
        Self { status: Status::BAD_REQUEST, message: format!("cannot decode the request: {error}") }
    }
}

impl Refusal {
    pub(super) fn serialization(name: impl Display) -> Self {
        let message = format!("serialization {name} is not supported: set serialization=hessian2");
        Self { status: Status::BAD_REQUEST, message }
    }

    pub(super) fn request_too_large(size: TooLarge) -> Self {
        Self::too_large(Status::BAD_REQUEST, "request", size)
    }

    pub(super) fn reply_too_large(size: TooLarge) -> Self {
        Self::too_large(Status::BAD_RESPONSE, "reply", size)
    }

    pub(super) fn unfit_reply(cause: &hessian::Error) -> Self {
        Self { status: Status::BAD_RESPONSE, message: format!("cannot encode the reply: {cause}") }
    }

    fn too_large(status: Status, what: &str, TooLarge { bytes, limit }: TooLarge) -> Self {
        let message =
            format!("a {what} of {bytes} bytes is over `dubbo.protocol.payload`, {limit}");
        Self { status, message }
    }
}
