//! Remoting over turmoil's sockets.

use std::io;

use async_trait::async_trait;
use rocketmq_remoting::{Connection, Connector, Endpoints, Handler, Options, Server};
use turmoil::net::{TcpListener, TcpStream};

/// Every host has one port.
const PORT: u16 = 1;

pub fn address(host: &str) -> String {
    format!("{host}:{PORT}")
}

fn endpoints(stream: &TcpStream) -> io::Result<Endpoints> {
    Ok(Endpoints { local: stream.local_addr()?, peer: stream.peer_addr()? })
}

pub struct Simulated;

#[async_trait]
impl Connector for Simulated {
    async fn connect(
        &self,
        address: &str,
        options: Options,
        handler: Box<dyn Handler>,
    ) -> io::Result<Connection> {
        let stream = TcpStream::connect(address.to_owned()).await?;
        let endpoints = endpoints(&stream)?;
        Ok(Connection::open(stream, endpoints, options, handler))
    }
}

pub async fn serve(server: Server) -> turmoil::Result {
    let listener = TcpListener::bind(("0.0.0.0", PORT)).await?;
    loop {
        let (stream, _) = listener.accept().await?;
        let endpoints = endpoints(&stream)?;
        server.serve(stream, endpoints);
    }
}
