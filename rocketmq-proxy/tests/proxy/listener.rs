//! TLS beside plain text, and the addresses that routes name.

use std::sync::Arc;

use rocketmq_auth::TlsMode;
use rocketmq_proxy::proto::*;
use rocketmq_proxy::{Channel, Proxy, ProxyConfig};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

use crate::world::*;

/// Writes a new certificate and its key for `config`, and returns a client that trusts it.
#[allow(deprecated, reason = "there is only one provider")]
fn certify(config: &mut ProxyConfig, folder: &std::path::Path) -> TlsConnector {
    let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    let (chain, key) = (folder.join("chain.pem"), folder.join("key.pem"));
    std::fs::write(&chain, made.cert.pem()).unwrap();
    std::fs::write(&key, made.signing_key.serialize_pem()).unwrap();
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(&chain).unwrap()).unwrap();
    (config.security.tls.certificate, config.security.tls.key) = (Some(chain), Some(key));
    Arc::new(ClientConfig::builder().with_root_certificates(roots).with_no_client_auth()).into()
}

async fn over_tls(proxy: &Proxy, tls: &TlsConnector) -> std::io::Result<Client> {
    let socket = TcpStream::connect(proxy.grpc_addr()).await?;
    let stream = tls.connect("localhost".try_into().unwrap(), socket).await?;
    Ok(Client(Channel::over(stream, "localhost", "c").await?))
}

async fn takes_plain_text(proxy: &Proxy) -> bool {
    let Ok(mut stubs) = Channel::connect(&proxy.grpc_addr().to_string(), "c").await else {
        return false;
    };
    stubs.heartbeat(HeartbeatRequest::default()).await.is_ok()
}

#[tokio::test]
async fn one_port_takes_tls_and_plain_text_unless_told_otherwise() {
    let (world, folder, mut config) =
        (World::local().await, tempfile::tempdir().unwrap(), config());
    let tls = certify(&mut config, folder.path());

    for (mode, plain) in [(TlsMode::Permissive, true), (TlsMode::Enforcing, false)] {
        config.security.tls.mode = mode;
        let proxy = world.builder(config.clone()).build().start().await.unwrap();
        assert_eq!(over_tls(&proxy, &tls).await.unwrap().heartbeat().await, Code::Ok);
        assert_eq!(takes_plain_text(&proxy).await, plain);
    }
}

#[tokio::test]
async fn without_a_certificate_one_is_made_unless_tls_is_disabled() {
    let (world, folder, mut config) =
        (World::local().await, tempfile::tempdir().unwrap(), config());
    let tls = certify(&mut config.clone(), folder.path());
    let offered = async |proxy| {
        over_tls(proxy, &tls).await.err().unwrap().to_string().contains("peer certificate")
    };
    assert!(offered(&world.proxy).await);

    config.security.tls.mode = TlsMode::Disabled;
    let proxy = world.builder(config).build().start().await.unwrap();
    assert!(!offered(&proxy).await && takes_plain_text(&proxy).await);
}

#[tokio::test]
async fn a_certificate_that_cannot_be_read_stops_the_start() {
    let (world, folder, mut config) =
        (World::local().await, tempfile::tempdir().unwrap(), config());
    certify(&mut config, folder.path());
    config.security.tls.key = config.security.tls.certificate.clone();

    let error = world.builder(config).build().start().await.err().unwrap().to_string();
    assert!(error.contains("chain.pem"), "{error}");
}

#[tokio::test]
async fn a_route_names_the_host_and_port_that_were_dialled_unless_told_to_name_its_own() {
    let (world, mut config) = (World::local().await, config());
    config.grpc.use_endpoint_port_from_request = false;
    let other = world.builder(config).build().start().await.unwrap();
    let at = |port: u16| {
        let addresses = vec![Address { host: "mq.example".into(), port: port.into() }];
        Some(Endpoints { scheme: AddressScheme::DomainName.into(), addresses })
    };

    for (proxy, port) in [(&world.proxy, 443), (&other, other.grpc_addr().port())] {
        let request = QueryRouteRequest { topic: named(TOPIC), endpoints: at(443) };
        let route =
            Client::connect(proxy, "c").await.0.query_route(request).await.unwrap().into_inner();
        assert_eq!(route.message_queues[0].broker.as_ref().unwrap().endpoints, at(port));
    }
}

#[tokio::test]
async fn a_connection_outlives_a_burst_of_calls_that_are_cancelled_at_once() {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    const HEADERS: u8 = 1;
    const RESET: u8 = 3;
    const SETTINGS: u8 = 4;
    const PING: u8 = 6;
    const GO_AWAY: u8 = 7;
    let frame = |kind, flags, stream: u32, payload: &[u8]| {
        [&[0, 0, payload.len() as u8, kind, flags][..], &stream.to_be_bytes(), payload].concat()
    };

    let mut burst =
        [b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".to_vec(), frame(SETTINGS, 0, 0, &[])].concat();
    for stream in (1..100).step_by(2) {
        // POST http://a/, and then CANCEL.
        burst.extend(frame(HEADERS, 4, stream, &[0x83, 0x86, 0x84, 1, 1, b'a']));
        burst.extend(frame(RESET, 0, stream, &[0, 0, 0, 8]));
    }
    burst.extend(frame(PING, 0, 0, &[0; 8]));
    let world = World::local().await;
    let mut socket = TcpStream::connect(world.proxy.grpc_addr()).await.unwrap();
    socket.write_all(&burst).await.unwrap();

    let mut head = [0; 9];
    while head[3] != PING {
        socket.read_exact(&mut head).await.unwrap();
        assert_ne!(head[3], GO_AWAY);
        socket.read_exact(&mut vec![0; head[2].into()]).await.unwrap();
    }
}
