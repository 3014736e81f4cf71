//! Opening a port, with an error that an operator can act on.

use std::{io, net::SocketAddr};

use tokio::net::{TcpListener, TcpSocket};

/// Room for every client of a busy server to reconnect at once. The kernel may cap it.
const BACKLOG: u32 = 4096;

/// A port could not be opened.
#[derive(Debug, thiserror::Error)]
#[error("the {role} cannot listen on {address}: {source}")]
pub struct ListenError {
    /// What the port was for, such as `name server`.
    pub role: &'static str,
    /// The address that was asked for.
    pub address: SocketAddr,
    /// The operating system's reason.
    pub source: io::Error,
}

/// Listens on `address` for `role`. Returns the listener and its address, in which port 0 has
/// become a free port. Must be called within a Tokio runtime.
pub fn listen(
    role: &'static str,
    address: SocketAddr,
) -> Result<(TcpListener, SocketAddr), ListenError> {
    let open = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        // A restart must not wait for old connections to leave TIME_WAIT. On Windows it does not,
        // and this option would let a second process take over the port.
        socket.set_reuseaddr(cfg!(unix))?;
        socket.bind(address)?;
        let bound = socket.local_addr()?;
        Ok((socket.listen(BACKLOG)?, bound))
    };
    open().map_err(|source| ListenError { role, address, source })
}
