use std::fs;
use std::net::SocketAddr;
use std::time::Duration;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};

use super::*;
use crate::{
    Answered, Connection, Connector, Endpoints, Frame, Handler, NoRequests, Options, Reply,
    RequestCode, Responder, Server, Tcp,
};

/// A certificate authority, with a directory for its files.
struct Authority(CertifiedIssuer<'static, KeyPair>, TempDir);

impl Authority {
    fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let this = Self(issuer, TempDir::new().unwrap());
        fs::write(this.path(), this.0.pem()).unwrap();
        this
    }

    fn path(&self) -> std::path::PathBuf {
        self.1.path().join("ca.pem")
    }

    fn issue(&self, name: &str) -> Option<Identity> {
        let key = KeyPair::generate().unwrap();
        let certificate = CertificateParams::new([name.into()]).unwrap().signed_by(&key, &self.0);
        let [chain, key_path] =
            ["pem", "key"].map(|end| self.1.path().join(format!("{name}.{end}")));
        // As Notepad would save it.
        let pem = certificate.unwrap().pem().replace('\n', "\r\n");
        fs::write(&chain, format!("\u{feff}{pem}")).unwrap();
        fs::write(&key_path, key.serialize_pem()).unwrap();
        Some(Identity { chain, key: key_path })
    }

    fn client(&self, identity: Option<Identity>) -> Tls {
        Tls::new(ClientTls { trust: Trust::Authorities(self.path()), identity }).unwrap()
    }
}

/// Tells each client the address that it is taken to have.
struct Mirror(SocketAddr);

impl Handler for Mirror {
    fn handle(&mut self, _: &Frame, responder: Responder<'_>) -> Answered {
        responder.send(Reply::ok().body(self.0.to_string()))
    }
}

async fn serve(acceptor: Acceptor) -> (Server, String) {
    let server = Server::new(Options::default(), |connection| Mirror(connection.endpoints().peer));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = server.listen_with(listener, acceptor).unwrap();
    (server, address.to_string())
}

async fn ask(connection: Connection) -> Option<String> {
    let reply =
        connection.call(&RequestCode::Heartbeat, &[], Duration::from_secs(60)).await.ok()?;
    String::from_utf8(reply.body.into()).ok()
}

async fn reaches(connector: &impl Connector, address: &str) -> bool {
    match connector.connect(address, Options::default(), Box::new(NoRequests)).await {
        Ok(connection) => ask(connection).await.is_some(),
        Err(_) => false,
    }
}

#[tokio::test]
async fn each_mode_takes_its_kinds_of_connection() {
    let trusting = Tls::new(ClientTls { trust: Trust::Anyone, identity: None }).unwrap();
    for (mode, takes) in [
        (TlsMode::Disabled, (true, false)),
        (TlsMode::Permissive, (true, true)),
        (TlsMode::Enforcing, (false, true)),
    ] {
        let (_server, at) =
            serve(Acceptor::new(ServerTls { mode, ..<_>::default() }).unwrap()).await;
        assert_eq!((reaches(&Tcp, &at).await, reaches(&trusting, &at).await), takes, "{mode:?}");
    }
}

#[tokio::test]
async fn a_client_checks_the_authority_and_the_name() {
    let ours = Authority::new();
    let named = |name| Acceptor::new(ServerTls { identity: ours.issue(name), ..<_>::default() });
    let (_right, right) = serve(named("127.0.0.1").unwrap()).await;
    let (_misnamed, misnamed) = serve(named("elsewhere.test").unwrap()).await;

    assert!(reaches(&ours.client(None), &right).await);
    assert!(!reaches(&ours.client(None), &misnamed).await);
    assert!(!reaches(&Authority::new().client(None), &right).await);
}

#[tokio::test]
async fn mutual_tls_refuses_strangers_and_if_required_clients_without_a_certificate() {
    let (ours, theirs) = (Authority::new(), Authority::new());
    for is_required in [true, false] {
        let settings = ServerTls {
            mode: TlsMode::Enforcing,
            identity: ours.issue("127.0.0.1"),
            client_auth: Some(ClientAuth { authorities: ours.path(), is_required }),
        };
        let (_server, at) = serve(Acceptor::new(settings).unwrap()).await;

        assert!(reaches(&ours.client(ours.issue("app")), &at).await);
        assert!(!reaches(&ours.client(theirs.issue("app")), &at).await);
        assert_eq!(reaches(&ours.client(None), &at).await, !is_required);
    }
}

#[tokio::test]
async fn a_renewed_certificate_is_used_once_its_key_has_arrived_too() {
    let (old, new) = (Authority::new(), Authority::new());
    let (served, renewed) = (old.issue("127.0.0.1").unwrap(), new.issue("127.0.0.1").unwrap());
    let settings = ServerTls { identity: Some(served.clone()), ..<_>::default() };
    let (_server, at) = serve(Acceptor::new(settings.clone()).unwrap()).await;

    fs::copy(renewed.chain, served.chain).unwrap();
    assert!(matches!(Acceptor::new(settings), Err(TlsError::Unusable(_))));
    assert!(reaches(&old.client(None), &at).await);

    fs::copy(renewed.key, served.key).unwrap();
    assert!(reaches(&new.client(None), &at).await);
    assert!(!reaches(&old.client(None), &at).await);
}

async fn address_after(header: &[u8], server: &str) -> Option<String> {
    let mut socket = TcpStream::connect(server).await.unwrap();
    socket.write_all(header).await.unwrap();
    ask(Connection::open(socket, Endpoints::IN_PROCESS, Options::default(), NoRequests)).await
}

#[tokio::test]
async fn the_proxy_header_counts_from_listed_peers_alone() {
    let acceptor = Acceptor::new(ServerTls::default()).unwrap();
    let (_listed, listed) = serve(acceptor.clone().behind(|peer| peer.is_loopback())).await;
    let (_unlisted, unlisted) = serve(acceptor.behind(|peer| !peer.is_loopback())).await;
    let text = b"PROXY TCP4 192.0.2.7 192.0.2.1 4711 10911\r\n";
    let binary =
        b"\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x0f\xc0\0\x02\x07\xc0\0\x02\x01\x12\x67\x2a\x9f\x04\0\0";

    for header in [&text[..], binary] {
        assert_eq!(address_after(header, &listed).await.as_deref(), Some("192.0.2.7:4711"));
        assert_eq!(address_after(header, &unlisted).await, None);
    }
    let six = address_after(b"PROXY TCP6 2001:db8::7 2001:db8::1 4711 10911\r\n", &listed).await;
    assert_eq!(six.as_deref(), Some("[2001:db8::7]:4711"));
    assert!(address_after(b"PROXY UNKNOWN\r\n", &listed).await.unwrap().starts_with("127.0.0.1:"));
    for malformed in [&b""[..], b"PROXY TCP4 nowhere\r\n", b"\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x01\0"]
    {
        assert_eq!(address_after(malformed, &listed).await, None);
    }
}

#[test]
fn every_certificate_of_a_bundle_counts_however_it_was_joined_and_indented() {
    let authority = Authority::new();
    let pem = fs::read_to_string(authority.path()).unwrap();
    let count = |bundle: &[u8]| {
        fs::write(authority.path(), bundle).unwrap();
        material::authorities(&authority.path()).map(|roots| roots.len())
    };

    let spaced = pem.replace('\n', " \t\r\n  ");
    let parts = ["\u{feff}", pem.trim(), pem.trim(), "\u{feff}", &pem, "# 配置\n  ", &spaced];
    assert_eq!(count(parts.concat().as_bytes()).unwrap(), 4);
    let utf16 = Vec::from_iter(pem.encode_utf16().flat_map(u16::to_le_bytes));
    assert!(count(&utf16).unwrap_err().to_string().contains("UTF-16"));
}
