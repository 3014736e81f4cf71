//! A connection for the generated stubs, as tests and load generators need one.

use std::io;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use hyper::body::Incoming;
use hyper::client::conn::http2::{self, SendRequest};
use hyper::header::HeaderValue;
use hyper::{Request, Response, Uri};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rocketmq_remoting::Stream;
use tokio::net::TcpStream;
use tonic::body::Body;
use tonic::codegen::Service;

use crate::proto::messaging_service_client::MessagingServiceClient;

/// The generated stubs on a [`Channel`].
pub type Stubs = MessagingServiceClient<Channel>;

/// One HTTP/2 connection whose calls all carry one client id. Clones share it. It does not
/// reconnect, renew or retry, so applications should use an official client.
#[derive(Clone, Debug)]
pub struct Channel {
    sender: SendRequest<Body>,
    client_id: HeaderValue,
}

impl Channel {
    /// Connects in plain text to `address`, which is `host:port`.
    pub async fn connect(address: &str, client_id: &str) -> io::Result<Stubs> {
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        Self::over(socket, address, client_id).await
    }

    /// Speaks to `address` on a stream that is already open.
    pub async fn over(stream: impl Stream, address: &str, client_id: &str) -> io::Result<Stubs> {
        let origin = Uri::try_from(format!("http://{address}")).map_err(io::Error::other)?;
        let client_id = client_id.try_into().map_err(io::Error::other)?;
        let handshake = http2::handshake(TokioExecutor::new(), TokioIo::new(stream));
        let (sender, connection) = handshake.await.map_err(io::Error::other)?;
        tokio::spawn(connection);
        Ok(Stubs::with_origin(Self { sender, client_id }, origin)
            .max_decoding_message_size(usize::MAX))
    }
}

impl Service<Request<Body>> for Channel {
    type Response = Response<Incoming>;
    type Error = hyper::Error;
    type Future = BoxFuture<'static, hyper::Result<Self::Response>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<hyper::Result<()>> {
        self.sender.poll_ready(context)
    }

    fn call(&mut self, mut request: Request<Body>) -> Self::Future {
        request.headers_mut().insert("x-mq-client-id", self.client_id.clone());
        Box::pin(self.sender.send_request(request))
    }
}
