//! A whole server for one test, with a clock to move and faults to inject.
//!
//! ```
//! use std::time::Duration;
//!
//! use rocketmq_stack::client::Message;
//! use rocketmq_stack::testing::TestBroker;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> rocketmq_stack::client::Result<()> {
//! let mq = TestBroker::start().await;
//! let month = Duration::from_secs(30 * 86_400);
//! mq.client().producer().send(&Message::new("reminders", "renew").delay(month)).await?;
//! assert!(mq.messages("reminders").await.is_empty());
//!
//! mq.crash().await;
//! mq.restart().await;
//! mq.advance(month).await;
//! assert_eq!(mq.messages("reminders").await[0].text()?, "renew");
//! # Ok(()) }
//! ```

mod inspect;
mod port;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use port::Port;
pub use rocketmq_broker::SendFault;
use rocketmq_broker::config::{Bounded, BrokerConfig, ValidatedBrokerConfig};
use rocketmq_broker::{Broker, Builder, MemoryDisk};
use rocketmq_client::{Client, ClientBuilder};
use rocketmq_common::{Clock, Timestamp};
use rocketmq_proxy::ProxyConfig;
use rocketmq_runtime::{BoxError, ServiceContext, TelemetryRuntimeGuard};
use tempfile::TempDir;

use crate::in_process::Passage;
use crate::{Ports, Standalone};

/// How long a test waits for something that must happen, on a machine that may be busy.
const PATIENCE: Duration = Duration::from_secs(60);

/// A name server, a broker and a gRPC proxy on free loopback ports, with their data in memory.
///
/// It runs on the test's runtime, shares nothing with any other, and stops when it is dropped.
/// Like an assertion, a method panics if it cannot do what it says.
#[must_use = "dropping it stops the server"]
pub struct TestBroker {
    config: Box<ValidatedBrokerConfig>,
    clock: Clock,
    disk: Mutex<MemoryDisk>,
    server: Mutex<Option<Box<Standalone>>>,
    /// Held through a crash or a restart.
    turn: tokio::sync::Mutex<()>,
    /// The name server's, the broker's and the proxy's.
    ports: [Port; 3],
    passage: Arc<Passage>,
    /// For the few files that lie outside the store, such as that of the users.
    _directory: TempDir,
}

impl TestBroker {
    /// Starts with the server's defaults, except that messages never expire.
    pub async fn start() -> Self {
        Self::start_with(|_| {}).await
    }

    /// The same with the settings that `configure` changes. Addresses are not for it to choose.
    pub async fn start_with(configure: impl FnOnce(&mut BrokerConfig)) -> Self {
        let mut config = Box::<BrokerConfig>::default();
        // Or a jump to a timer would take the test's other messages away.
        config.store.retention_hours = Bounded::new(1_000_000).expect("that is the limit");
        configure(&mut config);
        let stopped = Self::prepare(config).await;
        let this = stopped.unwrap_or_else(|error| panic!("cannot start a test broker: {error}"));
        this.restart().await;
        this
    }

    async fn prepare(mut config: Box<BrokerConfig>) -> Result<Self, BoxError> {
        let ports = [Port::open().await?, Port::open().await?, Port::open().await?];
        let directory = TempDir::new()?;
        config.set_data_directory(directory.path());
        (config.broker.bind, config.broker.port) = (Some(ports[1].address.ip()), 0);
        config.broker.advertise = Some(ports[1].address.to_string().parse()?);
        Ok(Self {
            config: config.validate()?.into(),
            clock: Clock::system(),
            disk: Mutex::default(),
            server: Mutex::default(),
            turn: Default::default(),
            ports,
            passage: Arc::default(),
            _directory: directory,
        })
    }

    /// A new client that reaches the server with no socket, also after a restart.
    pub fn client(&self) -> Client {
        self.client_builder().build().expect("these settings are valid")
    }

    /// The same, for a test that has settings of its own.
    pub fn client_builder(&self) -> ClientBuilder {
        self.passage.clone().client_builder().timeout(PATIENCE)
    }

    /// For any remoting client, in this process or another. A restart does not change it.
    pub fn namesrv_address(&self) -> SocketAddr {
        self.ports[0].address
    }

    /// For any gRPC client. A restart does not change it.
    pub fn grpc_address(&self) -> SocketAddr {
        self.ports[2].address
    }

    /// The typed API of the broker that is running now.
    pub fn broker(&self) -> Broker {
        self.running().expect("the test broker has crashed, and was not restarted")
    }

    /// The server's time: the system's, plus all that it has been [advanced](Self::advance) by.
    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    /// Moves the server's clock on. When this returns, the timers and retries that fell due are in
    /// their queues, leases have run out, and producers have been asked about open transactions.
    /// Clients stay in their groups.
    pub async fn advance(&self, time: Duration) {
        let _turn = self.turn.lock().await;
        match self.running() {
            Some(broker) => broker.skip(time).await.expect("the test broker cannot catch up"),
            None => self.clock.advance(time),
        }
    }

    /// Makes the next `count` sends to `topic` fail, from any client, until a restart. A producer's
    /// own retries count: ours makes three attempts. A `count` of 0 ends the failures.
    pub fn fail_sends(&self, topic: &str, count: usize, fault: SendFault) {
        self.broker().fail_sends(topic, count, fault);
    }

    /// Cuts the power: connections break, and writes that were not synced are lost or torn. The
    /// server is down until [`restart`](Self::restart).
    pub async fn crash(&self) {
        let _turn = self.turn.lock().await;
        let disk = self.disk.lock().clone();
        self.ports.iter().for_each(|port| port.lead_to(None));
        // From here on no write succeeds, so nothing more is acknowledged.
        disk.halt_at(disk.steps());
        self.stop().await;
        *self.disk.lock() = disk.after_power_cut(disk.steps());
    }

    /// Starts the server on the data that it left, after a clean stop if it is running.
    pub async fn restart(&self) {
        let _turn = self.turn.lock().await;
        self.stop().await;
        let context = ServiceContext::current();
        let broker = Builder::new(context.child("broker"), TelemetryRuntimeGuard::inherited())
            .with_validated_config((*self.config).clone())
            .with_clock(self.clock.clone())
            .with_disk(Arc::new(self.disk.lock().clone()));
        let mut proxy = ProxyConfig::default();
        // Time that is skipped would count as silence.
        proxy.session.client_ttl = Duration::MAX;
        let ports = Ports { namesrv: 0, grpc: 0 };
        let server = Box::pin(Standalone::assemble(broker.build(), ports, proxy, &context))
            .await
            .unwrap_or_else(|error| panic!("cannot start a test broker: {error}"));
        let behind = [server.namesrv_address(), server.broker_address(), server.grpc_address()];
        self.ports.iter().zip(behind).for_each(|(port, target)| port.lead_to(Some(target)));
        self.passage.lead_to(&server.entrances);
        *self.server.lock() = Some(server.into());
    }

    async fn stop(&self) {
        let server = self.server.lock().take();
        if let Some(server) = server {
            server.shutdown().await;
        }
        self.ports.iter().for_each(|port| port.lead_to(None));
    }

    fn running(&self) -> Option<Broker> {
        self.server.lock().as_ref().map(|server| server.broker().clone())
    }
}

impl std::fmt::Debug for TestBroker {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("TestBroker").field(&self.namesrv_address()).finish()
    }
}
