//! Opening a listener's pair of ports.

use std::net::SocketAddr;
use std::time::Duration;

use rocketmq_runtime::{ListenError, listen};
use tokio::net::{TcpListener, lookup_host};

use crate::config::Listener;

/// The system picks one free port; the one two below it is nearly always free as well.
const ATTEMPTS_AT_A_FREE_PAIR: usize = 64;
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);

/// Where a listener is open.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ListenerAddresses {
    /// The listener's name.
    pub name: String,
    /// The port for clients.
    pub address: SocketAddr,
    /// The fast port, which serves the same requests.
    pub fast_address: SocketAddr,
    /// What clients are told, if the operator has named it.
    pub advertised: Option<String>,
}

pub(super) struct OpenListener {
    pub addresses: ListenerAddresses,
    pub sockets: [TcpListener; 2],
    /// The address in message ids and records. An unspecified IP stands for the one a client reached.
    pub store_host: SocketAddr,
}

impl OpenListener {
    pub async fn open(listener: &Listener) -> Result<Self, ListenError> {
        let open_pair = || {
            let (socket, address) = listen("broker", listener.bind)?;
            let fast = SocketAddr::new(address.ip(), address.port() - Listener::FAST_PORT_OFFSET);
            listen("broker's fast port", fast)
                .map(|(fast_socket, _)| ([socket, fast_socket], address, fast))
        };
        let retries = if listener.bind.port() == 0 { ATTEMPTS_AT_A_FREE_PAIR } else { 0 };
        let (sockets, address, fast_address) =
            (0..retries).find_map(|_| open_pair().ok()).map_or_else(open_pair, Ok)?;

        let advertised =
            listener.advertise.as_ref().map(|advertised| advertised.with_port(address.port()));
        let store_host = match &advertised {
            Some(advertised) => resolve(advertised).await.unwrap_or(address),
            None => address,
        };
        let addresses =
            ListenerAddresses { name: listener.name.clone(), address, fast_address, advertised };
        Ok(Self { addresses, sockets, store_host })
    }
}

/// Ids have room for an IP address only, and the C++ client reads them only in IPv4.
async fn resolve(advertised: &str) -> Option<SocketAddr> {
    let found = tokio::time::timeout(LOOKUP_TIMEOUT, lookup_host(advertised)).await;
    let address = found.into_iter().flatten().flatten().min_by_key(SocketAddr::is_ipv6);
    if address.is_none() {
        tracing::warn!(
            "{advertised} does not resolve here, so message ids will hold the address that a producer reached"
        );
    }
    address
}
