//! Name servers and brokers for the tests of start-up and registration.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use rocketmq_broker::config::BrokerConfig;
use rocketmq_broker::{BrokerBootstrap, Builder, MemoryDisk, Running};
use rocketmq_namesrv::{NameServer, NamesrvConfig};
use rocketmq_remoting::body::Route;
use rocketmq_remoting::header::GetRoute;
use rocketmq_remoting::{Frame, Pool, Request};
use rocketmq_runtime::{ServiceContext, TelemetryRuntimeGuard};
use tokio::net::TcpSocket;

pub const PATIENCE: Duration = Duration::from_secs(60);

pub fn name_server_on(port: u16) -> NameServer {
    let config = NamesrvConfig { port, ..NamesrvConfig::default() };
    NameServer::start(config, ServiceContext::current().child("namesrv")).unwrap()
}

/// A broker on free ports that registers with `name_servers`.
pub fn config(name_servers: &[SocketAddr]) -> BrokerConfig {
    let mut config = BrokerConfig::default();
    let addresses: Vec<_> = name_servers.iter().map(SocketAddr::to_string).collect();
    config.broker.name_servers = addresses.join(";").parse().unwrap();
    config.broker.port = 0;
    config
}

pub fn builder(config: BrokerConfig) -> Builder {
    let builder =
        Builder::new(ServiceContext::current().child("broker"), TelemetryRuntimeGuard::inherited());
    builder.with_validated_config(config.validate().unwrap())
}

pub async fn start_in_memory(config: BrokerConfig) -> BrokerBootstrap<Running> {
    let configured = builder(config).with_disk(Arc::new(MemoryDisk::default())).build();
    configured.initialize().await.unwrap().start().await.unwrap()
}

/// Keeps the system from handing out `port`, though a server may still ask for it by number.
/// Fails if one has.
pub fn reserve(port: u16) -> io::Result<TcpSocket> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind(([127, 0, 0, 1], port).into())?;
    Ok(socket)
}

/// An address that refuses connections for as long as the socket lives.
pub fn dead_port() -> (TcpSocket, SocketAddr) {
    let socket = reserve(0).unwrap();
    let address = socket.local_addr().unwrap();
    (socket, address)
}

pub async fn call(server: SocketAddr, request: impl Request, body: &[u8]) -> Frame {
    Pool::default().call(&server.to_string(), &request, body, PATIENCE).await.unwrap()
}

/// The route of `topic`, which is empty if there is none.
pub async fn route(name_server: SocketAddr, topic: &str) -> Route {
    let reply = call(name_server, GetRoute { topic }, &[]).await;
    reply.success().map(|reply| reply.json().unwrap()).unwrap_or_default()
}

pub async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(PATIENCE, wait).await.expect("it never came to hold");
}
