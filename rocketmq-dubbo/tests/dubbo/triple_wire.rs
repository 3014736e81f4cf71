//! What a Triple provider makes of requests that our consumer never sends.

use std::io::Write;

use h2::SendStream;
use h2::client::{ResponseFuture, SendRequest};
use http::HeaderMap;
use rocketmq_dubbo::*;

use crate::support::*;

/// The wrapper of a call with no arguments.
const NO_ARGUMENTS: &[u8] = b"\x0a\x08hessian4";

async fn dial(provider: &Provider) -> SendRequest<Bytes> {
    let socket = tokio::net::TcpStream::connect(provider.address()).await.unwrap();
    let (sender, connection) = h2::client::handshake(socket).await.unwrap();
    tokio::spawn(connection);
    sender
}

fn open(
    sender: &SendRequest<Bytes>,
    method: &str,
    header: (&str, &str),
) -> (ResponseFuture, SendStream<Bytes>) {
    let request = http::Request::post(format!("http://test/test.Shop/{method}"))
        .header("content-type", "application/grpc")
        .header("tri-service-group", "retail")
        .header("tri-service-version", "1.0.0")
        .header(header.0, header.1);
    sender.clone().send_request(request.body(()).unwrap(), false).unwrap()
}

fn frame(compressed: bool, message: &[u8]) -> Vec<u8> {
    [&[u8::from(compressed)], &(message.len() as u32).to_be_bytes()[..], message].concat()
}

/// The gRPC status and message.
async fn verdict(response: ResponseFuture) -> String {
    let (head, mut body) = response.await.unwrap().into_parts();
    let mut trailers: HeaderMap = head.headers;
    if !trailers.contains_key("grpc-status") {
        while body.data().await.is_some() {}
        trailers = body.trailers().await.unwrap().unwrap();
    }
    let text = |name| trailers.get(name).map_or("", |value| value.to_str().unwrap());
    format!("{} {}", text("grpc-status"), text("grpc-message").replace("%20", " "))
}

async fn call(sender: &SendRequest<Bytes>, encoding: &str, data: Vec<u8>) -> String {
    let (response, mut stream) = open(sender, "name", ("grpc-encoding", encoding));
    stream.send_data(data.into(), true).unwrap();
    verdict(response).await
}

fn compress(encoding: &str, message: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    match encoding {
        "gzip" => flate2::write::GzEncoder::new(&mut out, Default::default()).write_all(message),
        "bzip2" => bzip2::write::BzEncoder::new(&mut out, Default::default()).write_all(message),
        _ => return snap::raw::Encoder::new().compress_vec(message).unwrap(),
    }
    .unwrap();
    out
}

#[tokio::test]
async fn a_compressed_request_is_expanded_up_to_the_payload_limit() {
    let config = ProviderConfig { payload_bytes: 1000, ..triple_config() };
    let (provider, _) = start_with("first", config).await;
    let sender = dial(&provider).await;

    for encoding in ["gzip", "bzip2", "snappy"] {
        let send = |message| call(&sender, encoding, frame(true, &compress(encoding, message)));
        assert_eq!(send(NO_ARGUMENTS).await, "0 ");
        assert_eq!(
            send(&[0; 1001]).await,
            format!("3 cannot expand `{encoding}`: it is over the limit of 1000 bytes")
        );
    }
}

#[tokio::test]
async fn a_malformed_request_is_refused_by_its_cause_and_the_connection_goes_on() {
    let (provider, _) = start_with("first", triple_config()).await;
    let sender = dial(&provider).await;
    let whole = frame(false, NO_ARGUMENTS);

    for (data, expected) in [
        (Vec::new(), "3 the stream ended before its message did"),
        (whole[..8].to_vec(), "3 the stream ended before its message did"),
        (whole.repeat(2), "3 only unary calls are supported"),
        (frame(true, NO_ARGUMENTS), "3 cannot expand `zstd`: use gzip, bzip2 or snappy"),
        (frame(false, b"\x08\x01"), "12 the message is not Triple's wrapper"),
        (frame(false, b"\x0a\x09fastjson2"), "3 serialization fastjson2 is not supported"),
        (vec![0, 255, 255, 255, 255], "3 a request of 4294967295 bytes is over"),
        (whole, "0 "),
    ] {
        let verdict = call(&sender, "zstd", data).await;
        assert!(verdict.starts_with(expected), "{verdict}");
    }
}

#[tokio::test]
async fn a_request_may_come_a_byte_at_a_time() {
    let (provider, _) = start_with("first", triple_config()).await;
    let (response, mut stream) = open(&dial(&provider).await, "name", ("te", "trailers"));

    for byte in frame(false, NO_ARGUMENTS) {
        stream.send_data(vec![byte].into(), false).unwrap();
    }
    stream.send_data(Bytes::new(), true).unwrap();

    assert_eq!(verdict(response).await, "0 ");
}

#[tokio::test]
async fn the_provider_keeps_the_deadline_of_a_caller_that_does_not() {
    let (provider, served) = start_with("first", triple_config()).await;
    let (response, mut stream) =
        open(&dial(&provider).await, "writeSlowly", ("grpc-timeout", "1m"));

    stream.send_data(frame(false, NO_ARGUMENTS).into(), true).unwrap();

    assert_eq!(verdict(response).await, "4 the call ran out of time");
    served.open_gate();
}

#[tokio::test]
async fn a_connection_cannot_hold_unfinished_requests_without_bound() {
    let (provider, _) = start_with("first", triple_config()).await;
    let sender = dial(&provider).await;
    let unfinished = Bytes::from(frame(false, &vec![0; 8 << 20])).slice(..8 << 20);

    let (responses, _streams): (Vec<_>, Vec<_>) = (0..9)
        .map(|_| {
            let (response, mut stream) = open(&sender, "echo", ("te", "trailers"));
            stream.send_data(unfinished.clone(), false).unwrap();
            (Box::pin(verdict(response)), stream)
        })
        .unzip();

    let (first, ..) = futures_util::future::select_all(responses).await;
    assert_eq!(first, "8 this connection has 67108864 bytes of unfinished calls");
}
