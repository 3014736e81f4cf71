//! A server that does on demand what Nacos does only now and then. `interop/run` has a real one.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use bytes::Bytes;
use h2::SendStream;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Mutex, SetOnce};

use super::connection::{Messages, frame};
use crate::registry::session::Session;

pub const SERVICES: usize = 2500;

#[derive(Default)]
pub struct Server {
    logins: AtomicU64,
    /// Until there have been this many, every token is refused.
    logins_needed: u64,
    pushes: SetOnce<Mutex<(SendStream<Bytes>, Messages)>>,
}

/// A server, and a session with it.
pub async fn start(logins_needed: u64) -> (Arc<Server>, Arc<dyn Session>) {
    let (http, grpc) = loop {
        let grpc = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = grpc.local_addr().unwrap().port() - 1000;
        if let Ok(http) = TcpListener::bind(("127.0.0.1", port)).await {
            break (http, grpc);
        }
    };
    let address = format!("nacos://user:password@{}?timeout=60000", http.local_addr().unwrap());
    let server = Arc::new(Server { logins_needed, ..Server::default() });
    let serving = server.clone();
    tokio::spawn(async move {
        loop {
            tokio::select! {
                Ok((socket, _)) = http.accept() => tokio::spawn(serving.clone().log_in(socket)),
                Ok((socket, _)) = grpc.accept() => tokio::spawn(serving.clone().serve(socket)),
            };
        }
    });
    let opened = super::open(&address.parse().unwrap()).await.unwrap();
    tokio::spawn(opened.life);
    (server, opened.session)
}

impl Server {
    /// Returns once the client has acknowledged `service`.
    pub async fn push(&self, service: Value) {
        let (requests, replies) = &mut *self.pushes.wait().await.lock().await;
        let push = frame("NotifySubscriberRequest", &json!({"serviceInfo": service}), None, "");
        requests.send_data(push, false).unwrap();
        replies.next().await.unwrap();
    }

    async fn log_in(self: Arc<Self>, mut socket: TcpStream) {
        self.logins.fetch_add(1, SeqCst);
        let grant = r#"{"accessToken": "t", "tokenTtl": 18000}"#;
        let answer = format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{grant}", grant.len());
        socket.read_u8().await.unwrap();
        socket.write_all(answer.as_bytes()).await.unwrap();
        _ = socket.read_to_end(&mut Vec::new()).await;
    }

    async fn serve(self: Arc<Self>, socket: TcpStream) {
        let mut connection = h2::server::handshake(socket).await.unwrap();
        while let Some(Ok((request, mut respond))) = connection.accept().await {
            let output = respond.send_response(hyper::Response::new(()), false).unwrap();
            tokio::spawn(self.clone().answer(Messages::new(request.into_body()), output));
        }
    }

    async fn answer(self: Arc<Self>, mut input: Messages, mut output: SendStream<Bytes>) {
        let (kind, request) = input.next().await.unwrap();
        let reply = match &*kind {
            "ConnectionSetupRequest" if request["labels"]["module"] == "naming" => {
                return drop(self.pushes.set(Mutex::new((output, input))));
            }
            "ConnectionSetupRequest" => std::future::pending().await,
            "ServiceListRequest" if self.logins.load(SeqCst) < self.logins_needed => {
                json!({"resultCode": 500, "errorCode": 403})
            }
            "ServiceListRequest" => {
                let [page, size] = ["pageNo", "pageSize"].map(|it| request[it].as_u64().unwrap());
                let mut names = Vec::from_iter((0..SERVICES).map(|number| number.to_string()));
                fastrand::shuffle(&mut names);
                let names = names.iter().skip(((page - 1) * size) as usize).take(size as usize);
                json!({"resultCode": 200, "serviceNames": Vec::from_iter(names)})
            }
            _ => json!({"resultCode": 200}),
        };
        output.send_data(frame("Response", &reply, None, ""), true).unwrap();
    }
}
