//! The gRPC port: a listener that takes TLS and plain text, and the tonic service behind it.

mod account;
mod channel;
pub(crate) mod codec;
mod http2;
mod listener;
mod request;
mod service;
mod telemetry;

pub use self::channel::{Channel, Stubs};
pub(crate) use self::listener::GrpcListener;
