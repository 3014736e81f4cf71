//! What lies under the frames: TLS at both ends, and the PROXY header of a load balancer.
//!
//! An [`Acceptor`] serves every port, gRPC's too. [`Tls`] is the client's side. Both read their
//! PEM files again at each handshake, so a renewed certificate needs no restart.

mod acceptor;
mod connector;
mod material;
mod proxy_header;

pub use acceptor::{Accepted, Acceptor, ClientAuth, ServerTls, TlsMode};
pub use connector::{ClientTls, Tls, Trust};
pub use material::{Identity, TlsError};

#[cfg(test)]
mod tests;
