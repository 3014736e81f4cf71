//! Why a request was refused, or why the proxy could not start.

use std::fmt::Display;

use rocketmq_runtime::{BoxError, ListenError, ShutdownReport};

use crate::proto::{Code, Status};

/// The result of anything that the proxy does.
pub type ProxyResult<T> = Result<T, ProxyError>;

/// A failure of one request, or of the proxy as a whole.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ProxyError {
    /// A request failed. The client is told both parts.
    #[error("{message}")]
    Request {
        /// What clients act on.
        code: Code,
        /// What people read.
        message: String,
    },
    /// The configuration cannot be used as it is.
    #[error("{0}")]
    Config(String),
    /// A port could not be opened.
    #[error(transparent)]
    Listen(#[from] ListenError),
    /// The embedded broker could not start, or has failed.
    #[error("the embedded broker: {0}")]
    Broker(BoxError),
    /// A part failed to stop, or was still running at the deadline.
    #[error("{0}")]
    Shutdown(ShutdownReport),
}

impl ProxyError {
    /// A failed request.
    pub fn new(code: Code, message: impl Display) -> Self {
        Self::Request { code, message: message.to_string() }
    }

    pub(crate) fn config(problem: impl Display) -> Self {
        Self::Config(problem.to_string())
    }

    /// A request whose `field` is at fault.
    pub(crate) fn field(code: Code, field: &str, problem: impl Display) -> Self {
        Self::new(code, format_args!("{field}: {problem}"))
    }

    /// The status code that a gRPC client sees.
    pub fn code(&self) -> Code {
        match self {
            Self::Request { code, .. } => *code,
            _ => Code::InternalServerError,
        }
    }

    /// Whether the fault is a server's, so that the same request may succeed later or elsewhere.
    pub(crate) fn is_transient(&self) -> bool {
        self.code() == Code::TooManyRequests || self.code() >= Code::InternalError
    }
}

impl From<ProxyError> for Status {
    fn from(error: ProxyError) -> Self {
        Self { code: error.code().into(), message: error.to_string() }
    }
}
