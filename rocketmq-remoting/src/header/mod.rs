//! Typed headers. Each borrows its text from the [`Frame`](crate::Frame) that it was read from.
//!
//! Times are milliseconds, since the Unix epoch where they are instants. Numbers are signed where
//! some client sends -1 for "none". A request that has no fields is sent as its
//! [`RequestCode`](crate::RequestCode).

mod admin;
mod clients;
mod failover;
mod namesrv;
mod pop;
mod pull;
mod send;

pub use admin::*;
pub use clients::*;
pub use failover::*;
pub use namesrv::*;
pub use pop::*;
pub use pull::*;
pub use send::*;
