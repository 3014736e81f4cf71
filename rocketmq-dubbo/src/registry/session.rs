//! What the loops need of a registry's server.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs, UdpSocket};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::BoxFuture;

use super::records::{Instance, Urls};
use super::watched::Reader;
use crate::config::{RegistryConfig, RegistryKind};
use crate::consumer::Endpoint;
use crate::{BoxError, ServiceKey};

pub(super) type Result<T, E = BoxError> = std::result::Result<T, E>;

/// Entries, or for each why it cannot be understood. One bad entry must not hide the others.
pub(super) type Found<T> = Vec<Result<T, String>>;

/// Stands for every interface, group or version.
pub(super) const ANY: &str = "*";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Presence {
    Present,
    Absent,
}

/// One session. What it has published, except a mapping, is gone when it ends.
///
/// A read wakes its `reader` when the answer may have changed. Every write can be repeated.
#[async_trait]
pub(super) trait Session: Send + Sync {
    /// The interface-level providers: those that match `wanted`, and perhaps others.
    async fn providers(&self, wanted: &ServiceKey, reader: &Reader) -> Result<Found<Endpoint>>;

    /// The applications that have exported `interface`, with commas between them.
    async fn mapping(&self, interface: &str, reader: &Reader) -> Result<String>;

    /// Every application.
    async fn applications(&self, reader: &Reader) -> Result<Vec<String>>;

    async fn instances(&self, application: &str, reader: &Reader) -> Result<Found<Instance>>;

    /// The JSON that an application with the storage type `remote` has left here.
    async fn stored_metadata(&self, application: &str, revision: &str) -> Result<Option<String>>;

    /// For people: the keys that `providers` and `mapping` read.
    fn keys(&self, wanted: &ServiceKey) -> [String; 2];

    async fn set_urls(&self, urls: &Urls, presence: Presence) -> Result<()>;

    async fn set_instance(&self, instance: &Instance, presence: Presence) -> Result<()>;

    /// Fails if another process changes the mapping at the same moment.
    async fn extend_mapping(&self, interface: &str, application: &str) -> Result<()>;
}

pub(super) struct Opened {
    pub session: Arc<dyn Session>,
    /// Must be polled for the session to work. It ends with the session, and says why.
    pub life: BoxFuture<'static, BoxError>,
}

/// Tries each server once.
pub(super) async fn open(config: &RegistryConfig) -> Result<Opened> {
    match config.kind {
        #[cfg(feature = "zookeeper")]
        RegistryKind::ZooKeeper => super::zookeeper::open(config).await,
        #[cfg(feature = "nacos")]
        RegistryKind::Nacos => super::nacos::open(config).await,
        #[cfg(not(all(feature = "zookeeper", feature = "nacos")))]
        _ => Err("this build lacks its feature".into()),
    }
}

pub(super) async fn within<T>(limit: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(limit, work).await.map_err(|_| format!("no answer within {limit:?}"))?
}

/// This machine's address on the way to the registry, which is loopback only if every server is.
/// It blocks while names are resolved, and sends nothing.
pub(super) fn local_address(config: &RegistryConfig) -> io::Result<IpAddr> {
    let towards = |server: SocketAddr| {
        let any: IpAddr = if server.is_ipv4() {
            Ipv4Addr::UNSPECIFIED.into()
        } else {
            Ipv6Addr::UNSPECIFIED.into()
        };
        let socket = UdpSocket::bind((any, 0))?;
        socket.connect(server)?;
        socket.local_addr()
    };
    (config.servers.iter().filter_map(|server| server.to_socket_addrs().ok()).flatten())
        .filter_map(|server| Some(towards(server).ok()?.ip()))
        .min_by_key(|address| (address.is_loopback(), address.is_ipv6()))
        .ok_or_else(|| io::Error::other("no server's name leads to an address with a route"))
}

/// The pauses between attempts. They are uneven, so that a fleet does not come back in step.
#[derive(Default)]
pub(super) struct Backoff(Duration);

impl Backoff {
    pub fn next_pause(&mut self) -> Duration {
        self.0 = (2 * self.0).clamp(Duration::from_millis(100), Duration::from_secs(4));
        self.0.mul_f32(0.5 + fastrand::f32())
    }
}
