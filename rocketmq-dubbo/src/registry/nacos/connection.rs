//! Nacos's client protocol: JSON requests in gRPC messages, and a stream of the server's own.
//!
//! The server ties registrations and subscriptions to the connection, and drops them with it.

use std::collections::HashMap;
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use h2::client::{ResponseFuture, SendRequest};
use h2::{RecvStream, SendStream};
use parking_lot::RwLock;
use prost::Message;
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use crate::registry::records::host_and_port;
use crate::registry::session::Result;

/// How far above its HTTP port a server listens for gRPC.
const PORT_OFFSET: u16 = 1000;
/// The server's own limit is 10 MiB unless it is raised.
const LARGEST_MESSAGE: usize = 64 << 20;
const WINDOW_BYTES: u32 = 1 << 20;
const UNREGISTERED: u64 = 301;
const NO_RIGHT: u64 = 403;

#[derive(Message)]
struct Payload {
    #[prost(message, optional, tag = "2")]
    metadata: Option<Metadata>,
    #[prost(message, optional, tag = "3")]
    body: Option<Body>,
}

#[derive(Message)]
struct Metadata {
    #[prost(string, tag = "3")]
    kind: String,
    #[prost(map = "string, string", tag = "7")]
    headers: HashMap<String, String>,
    #[prost(string, tag = "8")]
    client_ip: String,
}

#[derive(Message)]
struct Body {
    #[prost(bytes = "vec", tag = "2")]
    json: Vec<u8>,
}

/// The server's "no".
#[derive(Debug, thiserror::Error)]
#[error("{request} was refused with code {code}: {message}")]
pub(super) struct Refused {
    request: &'static str,
    pub code: u64,
    message: String,
}

pub(super) fn is_refusal<T>(outcome: &Result<T>, code: u64) -> bool {
    let refusal = outcome.as_ref().err().and_then(|cause| cause.downcast_ref::<Refused>());
    refusal.is_some_and(|refusal| refusal.code == code)
}

pub(super) struct Connection {
    streams: SendRequest<Bytes>,
    address: String,
    client_ip: String,
    pub access_token: RwLock<Option<String>>,
    /// Rung when the server has not accepted the token.
    pub denied: Notify,
    _driver: AbortOnDropHandle<Result<(), h2::Error>>,
}

/// The stream on which the server makes requests.
pub(super) struct Pushes(ResponseFuture, SendStream<Bytes>);

impl Connection {
    /// `module` is `naming` or `config`.
    pub async fn open(server: &str, module: &str, tenant: &str) -> Result<(Self, Pushes)> {
        let (host, port) = host_and_port(server);
        let port = port.checked_add(PORT_OFFSET).ok_or("its port leaves no room for gRPC's")?;
        let address = format!("{host}:{port}");
        let socket = (TcpStream::connect(&address).await)
            .map_err(|cause| format!("cannot reach its gRPC port, {address}: {cause}"))?;
        socket.set_nodelay(true)?;
        let client_ip = socket.local_addr()?.ip().to_string();
        let (streams, driver) = h2::client::Builder::new()
            .initial_window_size(WINDOW_BYTES)
            .initial_connection_window_size(WINDOW_BYTES)
            .handshake(socket)
            .await?;
        let _driver = AbortOnDropHandle::new(tokio::spawn(driver));
        let (access_token, denied) = (None.into(), Notify::new());
        let this = Self { streams, address, client_ip, access_token, denied, _driver };

        this.request("ServerCheckRequest", json!({})).await?;
        let (response, mut stream) = this.begin("BiRequestStream/requestBiStream").await?;
        let setup = json!({
            "clientVersion": concat!("Nacos-Rust-Client:rocketmq-dubbo-", env!("CARGO_PKG_VERSION")),
            "tenant": tenant,
            "labels": {"source": "sdk", "module": module},
        });
        stream.send_data(this.frame("ConnectionSetupRequest", &setup), false)?;
        // The setup has no reply. It is done when requests are no longer refused.
        while is_refusal(&this.check_health().await, UNREGISTERED) {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        Ok((this, Pushes(response, stream)))
    }

    pub async fn check_health(&self) -> Result<Value> {
        self.request("HealthCheckRequest", json!({})).await
    }

    pub async fn request(&self, kind: &'static str, body: Value) -> Result<Value> {
        let (response, mut stream) = self.begin("Request/request").await?;
        stream.send_data(self.frame(kind, &body), true)?;
        let (_, reply) = Messages::new(response.await?.into_body()).next().await?;
        if reply["resultCode"] == 200 {
            return Ok(reply);
        }
        let code = reply["errorCode"].as_u64().unwrap_or(0);
        if code == NO_RIGHT {
            self.denied.notify_one();
        }
        let message = reply["message"].as_str().unwrap_or_default().into();
        Err(Refused { request: kind, code, message }.into())
    }

    /// Acknowledges each of the server's requests after `handle` has seen it, until the stream ends.
    pub async fn serve(
        &self,
        Pushes(response, mut replies): Pushes,
        handle: impl Fn(&str, Value),
    ) -> Result<std::convert::Infallible> {
        let mut messages = Messages::new(response.await?.into_body());
        loop {
            let (kind, body) = messages.next().await?;
            let Some(name) = kind.strip_suffix("Request") else { continue };
            let reply = json!({"requestId": body["requestId"], "resultCode": 200, "errorCode": 0});
            handle(name, body);
            replies.send_data(self.frame(&format!("{name}Response"), &reply), false)?;
            if name == "ConnectReset" {
                return Err("the server asked for a new connection".into());
            }
        }
    }

    async fn begin(&self, method: &str) -> Result<(ResponseFuture, SendStream<Bytes>)> {
        let head = hyper::Request::post(format!("http://{}/{method}", self.address))
            .header("content-type", "application/grpc")
            .header("te", "trailers")
            .body(())?;
        Ok(self.streams.clone().ready().await?.send_request(head, false)?)
    }

    fn frame(&self, kind: &str, body: &Value) -> Bytes {
        frame(kind, body, self.access_token.read().clone(), &self.client_ip)
    }
}

pub(super) fn frame(kind: &str, body: &Value, token: Option<String>, client_ip: &str) -> Bytes {
    let payload = Payload {
        metadata: Some(Metadata {
            kind: kind.into(),
            headers: token.map(|token| ("accessToken".into(), token)).into_iter().collect(),
            client_ip: client_ip.into(),
        }),
        body: Some(Body { json: body.to_string().into() }),
    };
    let mut frame = vec![0];
    frame.put_u32(payload.encoded_len() as u32);
    frame.extend(payload.encode_to_vec());
    frame.into()
}

pub(super) struct Messages {
    stream: RecvStream,
    buffer: BytesMut,
}

impl Messages {
    pub fn new(stream: RecvStream) -> Self {
        Self { stream, buffer: BytesMut::new() }
    }

    /// The kind and the body of the next message.
    pub async fn next(&mut self) -> Result<(String, Value)> {
        let length = self.take(5).await?.split_off(1).get_u32() as usize;
        if length > LARGEST_MESSAGE {
            return Err(format!("a message of {length} bytes is too large").into());
        }
        let Payload { metadata, body } = Payload::decode(self.take(length).await?)?;
        let body = serde_json::from_slice(&body.unwrap_or_default().json)?;
        Ok((metadata.unwrap_or_default().kind, body))
    }

    async fn take(&mut self, length: usize) -> Result<BytesMut> {
        while self.buffer.len() < length {
            let chunk = self.stream.data().await.ok_or("the server ended the stream")??;
            self.stream.flow_control().release_capacity(chunk.len())?;
            self.buffer.extend_from_slice(&chunk);
        }
        Ok(self.buffer.split_to(length))
    }
}
