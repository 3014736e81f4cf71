//! Accepts connections, and hands each to the front for its protocol.

use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::time::sleep;

use super::admission::Ticket;
use super::{Server, framed};
use crate::Protocol;

/// How long a draining connection must be quiet before it is closed. It covers a call that crossed
/// READONLY on the wire, and the 100 ms for which a pooled connection is reused unchecked.
pub(super) const DRAIN_QUIET: Duration = Duration::from_millis(300);

pub(super) fn bind(address: SocketAddr) -> io::Result<(TcpListener, SocketAddr)> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(cfg!(unix))?; // On Windows it would let two listeners share the port.
    socket.bind(address)?;
    let address = socket.local_addr()?;
    Ok((socket.listen(4096)?, address))
}

pub(super) async fn accept(server: Arc<Server>, protocol: Protocol, listener: TcpListener) {
    let mut closing = pin!(closing(&server));
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            () = &mut closing => return,
        };
        match accepted {
            Ok((socket, caller)) => match protocol {
                Protocol::Dubbo => spawn(&server, socket, caller, framed::serve),
                #[cfg(feature = "triple")]
                Protocol::Triple => spawn(&server, socket, caller, super::triple::serve),
            },
            Err(cause) => {
                tracing::warn!(%cause, "cannot accept a connection");
                sleep(Duration::from_millis(100)).await; // Most likely out of file descriptors.
            }
        }
    }
}

/// Ends when consumers have had time to act on the notice of a shutdown. Closing a listener sooner
/// would reset the connections that are being made, calls and all.
pub(super) async fn closing(server: &Server) {
    server.draining.cancelled().await;
    sleep(DRAIN_QUIET).await;
}

fn spawn<F: Future<Output = io::Result<()>> + Send + 'static>(
    server: &Arc<Server>,
    socket: TcpStream,
    caller: SocketAddr,
    serve: fn(Arc<Server>, TcpStream, SocketAddr, Ticket) -> F,
) {
    let Some(ticket) = server.admission.admit(caller) else { return };
    let (shared, evicted) = (server.clone(), ticket.evicted());
    server.runtime.spawn(async move {
        let served = evicted.run_until_cancelled(serve(shared, socket, caller, ticket)).await;
        if let Some(Err(cause)) = served {
            tracing::debug!(%caller, %cause, "a connection ended");
        }
    });
}
