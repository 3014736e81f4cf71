//! Peers that speak the protocol byte by byte, well or badly.

use std::future::IntoFuture;
use std::time::Duration;

use rocketmq_dubbo::config::Plane;
use rocketmq_dubbo::consumer::Metric;
use rocketmq_dubbo::*;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::support::*;

const CALL: u8 = 0xC2;
const REPLY: u8 = 0x02;
const HEARTBEAT: u8 = 0xE2;
const HEARTBEAT_REPLY: u8 = 0x22;
const READ_ONLY: u8 = 0xA2;

#[derive(Debug, PartialEq)]
struct Frame {
    flags: u8,
    status: u8,
    id: u64,
    body: Vec<u8>,
}

fn frame(flags: u8, status: u8, id: u64, body: &[u8]) -> Frame {
    Frame { flags, status, id, body: body.into() }
}

struct Peer(TcpStream);

impl Peer {
    async fn of(provider: &Provider) -> Self {
        Self(TcpStream::connect(provider.address()).await.unwrap())
    }

    /// A stand-in for a provider, with a consumer that has connected to it.
    async fn for_consumer(
        config: impl FnOnce(ConsumerConfig) -> ConsumerConfig,
        plane: Plane,
    ) -> (Self, Consumer, ShopClient) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (consumer, shop) =
            connect_with(config(consumer_config(plane, &[listener.local_addr().unwrap()]))).await;
        (Self(listener.accept().await.unwrap().0), consumer, shop)
    }

    async fn send_claiming(&mut self, length: u32, Frame { flags, status, id, body }: Frame) {
        let bytes =
            [&[0xDA, 0xBB, flags, status][..], &id.to_be_bytes(), &length.to_be_bytes(), &body]
                .concat();
        self.0.write_all(&bytes).await.unwrap();
    }

    async fn send(&mut self, frame: Frame) {
        self.send_claiming(frame.body.len() as u32, frame).await;
    }

    async fn receive(&mut self) -> Frame {
        let [_, _, flags, status] = self.0.read_u32().await.unwrap().to_be_bytes();
        let id = self.0.read_u64().await.unwrap();
        let mut body = vec![0; self.0.read_u32().await.unwrap() as usize];
        self.0.read_exact(&mut body).await.unwrap();
        Frame { flags, status, id, body }
    }

    async fn is_hung_up_on(&mut self) -> bool {
        !matches!(self.0.read(&mut [0]).await, Ok(1))
    }

    async fn answer(
        &mut self,
        shop: &ShopClient,
        flags: u8,
        status: u8,
        body: &[u8],
    ) -> Result<String, CallError> {
        let call = tokio::spawn(shop.name().into_future());
        let id = self.receive().await.id;
        self.send(frame(flags, status, id, body)).await;
        call.await.unwrap()
    }
}

fn echo_call(protocol: &str, argument: &[u8]) -> Vec<u8> {
    let texts = [protocol, "test.Shop", "1.0.0", "$echo", "Ljava/lang/Object;"];
    let head = texts.map(|text| hessian::to_vec(&text.to_owned()).unwrap()).concat();
    [&head, argument, b"H\x05group\x06retailZ"].concat()
}

#[tokio::test]
async fn a_bad_request_fails_one_call_and_not_the_connection() {
    let (provider, _) = start("first").await;
    let mut peer = Peer::of(&provider).await;
    let bad = [
        (CALL, b"\xFF\xFF\xFF".to_vec(), "expected a string"),
        (CALL, Vec::new(), "ends in the middle"),
        (CALL, echo_call("2.0.2", b"\x58I\x7F\xFF\xFF\xFF"), "ends in the middle"),
        (CALL, echo_call("2.0.2", &[0x79; 100_000]), "nested more than 256 deep"),
        (0xC0 | 23, echo_call("2.0.2", b"N"), "set serialization=hessian2"),
    ];

    for (flags, body, reason) in bad {
        peer.send(frame(flags, 0, 1, &body)).await;
        let reply = peer.receive().await;
        let message: String = hessian::from_slice(&reply.body).unwrap();
        assert!(reply.status == 40 && message.contains(reason), "{message}");
    }

    peer.send(frame(CALL, 0, 2, &echo_call("2.0.2", b"\x79\x51\x90"))).await;
    assert_eq!(
        peer.receive().await,
        frame(REPLY, 20, 2, b"\x94\x79\x51\x90H\x05dubbo\x052.0.2Z"),
        "a cycle is echoed"
    );
}

#[tokio::test]
async fn an_old_consumer_gets_no_attachments_and_null_gets_no_value() {
    let (provider, _) = start("first").await;
    let mut peer = Peer::of(&provider).await;

    peer.send(frame(CALL, 0, 1, &echo_call("2.5.3", b"N"))).await;

    assert_eq!(peer.receive().await, frame(REPLY, 20, 1, b"\x92"));
}

#[tokio::test]
async fn a_false_length_or_another_protocol_ends_the_connection() {
    let (provider, _) = start("first").await;
    let (mut liar, mut browser) = (Peer::of(&provider).await, Peer::of(&provider).await);

    liar.send_claiming(u32::MAX, frame(CALL, 0, 1, b"")).await;
    browser.0.write_all(b"GET").await.unwrap();

    assert_eq!(liar.receive().await.status, 40);
    assert!(liar.is_hung_up_on().await && browser.is_hung_up_on().await);
}

#[tokio::test]
async fn a_provider_answers_heartbeats_and_announces_its_shutdown() {
    let (provider, _) = start("first").await;
    let mut peer = Peer::of(&provider).await;

    peer.send(frame(HEARTBEAT, 0, 9, b"N")).await;
    assert_eq!(peer.receive().await, frame(HEARTBEAT_REPLY, 20, 9, b"N"));

    provider.shutdown().await;
    assert_eq!(peer.receive().await, frame(READ_ONLY, 0, 0, b"\x01R"));
    assert!(peer.is_hung_up_on().await);
}

#[tokio::test]
async fn a_provider_hangs_up_on_a_silent_consumer() {
    let (provider, _) = start_with(
        "first",
        ProviderConfig { heartbeat: Duration::from_millis(10), ..provider_config() },
    )
    .await;

    assert!(Peer::of(&provider).await.is_hung_up_on().await);
}

on_both_planes! {
    async fn a_bad_reply_fails_one_call_and_not_the_connection(plane) {
        let (mut peer, consumer, shop) = Peer::for_consumer(|config| ConsumerConfig { heartbeat: FOREVER, ..config }, plane).await;

        for body in [&b""[..], b"\x99", b"\x91S\xFF\xFFshort", b"\x91T", b"\x90N"] {
            assert!(matches!(peer.answer(&shop, REPLY, 20, body).await, Err(CallError::Decode(_))), "{body:?}");
        }

        assert_eq!(peer.answer(&shop, REPLY, 20, b"\x91\x02ok").await.unwrap(), "ok");
        assert_eq!(consumer.metrics().get(Metric::ConnectionsOpened), 1);
    }

    async fn a_refusal_in_fastjson2_is_understood(plane) {
        let (mut peer, _, shop) = Peer::for_consumer(|config| ConsumerConfig { heartbeat: FOREVER, ..config }, plane).await;

        let error = peer.answer(&shop, 23, 100, b"\0\0\0\x05\x4Dbusy").await.unwrap_err();

        assert!(error.is_overload() && error.to_string().ends_with("status 100: busy"), "{error}");
    }

    async fn a_consumer_answers_heartbeats_and_finishes_its_call_after_read_only(plane) {
        let (mut peer, _, shop) = Peer::for_consumer(|config| ConsumerConfig { heartbeat: FOREVER, ..config }, plane).await;
        let call = tokio::spawn(shop.name().into_future());
        let id = peer.receive().await.id;

        peer.send(frame(0xA0 | 23, 0, 0, b"\0\0\0\x02\x4AR")).await;
        peer.send(frame(HEARTBEAT, 0, 9, b"N")).await;
        assert_eq!(peer.receive().await, frame(HEARTBEAT_REPLY, 20, 9, b"N"));
        peer.send(frame(REPLY, 20, id, b"\x91\x02ok")).await;

        assert_eq!(call.await.unwrap().unwrap(), "ok");
        assert!(peer.is_hung_up_on().await);
    }

    async fn an_idle_consumer_sends_heartbeats(plane) {
        let heartbeat = Duration::from_millis(500);
        let (mut peer, _consumer, _) = Peer::for_consumer(|config| ConsumerConfig { heartbeat, ..config }, plane).await;

        let Frame { flags, body, .. } = peer.receive().await;

        assert_eq!((flags, &body[..]), (HEARTBEAT, &b"N"[..]));
    }
}
