//! The server's side: from an accepted socket to a stream and the address of its client.

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::PrivatePkcs8KeyDer;
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{self, ServerConfig};
use tokio_rustls::server::TlsStream;

use super::material::{KeyPair, Reloading, authorities, provider};
use super::{Identity, TlsError, proxy_header};
use crate::Endpoints;

/// The first byte of a TLS handshake. As that of a frame it would announce over 300 MiB.
const HANDSHAKE_RECORD: u8 = 0x16;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// Which connections a port takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TlsMode {
    /// Plain text only.
    Disabled,
    /// Both, since the official clients differ in their defaults.
    #[default]
    Permissive,
    /// TLS only.
    Enforcing,
}

/// Which certificates clients must show.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClientAuth {
    /// The authorities that sign them, in PEM.
    pub authorities: PathBuf,
    /// Whether a client without one is refused. One that is shown must be valid either way.
    pub is_required: bool,
}

/// A server's TLS settings.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ServerTls {
    /// Which connections to take.
    pub mode: TlsMode,
    /// Without one, a self-signed certificate is made, which suits clients that check none.
    pub identity: Option<Identity>,
    /// For mutual TLS.
    pub client_auth: Option<ClientAuth>,
}

impl ServerTls {
    fn build(&self) -> Result<ServerConfig, TlsError> {
        let verifier = match &self.client_auth {
            None => WebPkiClientVerifier::no_client_auth(),
            Some(ClientAuth { authorities: path, is_required }) => {
                let verifier =
                    WebPkiClientVerifier::builder_with_provider(authorities(path)?, provider());
                let verifier =
                    if *is_required { verifier } else { verifier.allow_unauthenticated() };
                verifier.build().map_err(|cause| TlsError::file(path, cause))?
            }
        };
        let (chain, key) = self.identity.as_ref().map_or_else(self_signed, Identity::read)?;
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(verifier)
            .with_single_cert(chain, key)?;
        // gRPC clients insist on it, and remoting clients name no protocol.
        config.alpn_protocols = vec![b"h2".to_vec()];
        Ok(config)
    }
}

fn self_signed() -> Result<KeyPair, TlsError> {
    let make = || {
        // With the default curve, P-384, this took half of a test broker's start.
        let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
        let certificate = rcgen::CertificateParams::new(["localhost".into()])?.self_signed(&key)?;
        Ok((vec![certificate.der().clone()], PrivatePkcs8KeyDer::from(key.serialize_der()).into()))
    };
    make().map_err(|cause: rcgen::Error| rustls::Error::General(cause.to_string()).into())
}

/// A stream that is ready for its protocol. Each kind keeps its type, so that plain text pays
/// nothing for TLS.
#[derive(Debug)]
pub enum Accepted {
    /// Not encrypted.
    Plain(TcpStream),
    /// After a handshake.
    Tls(Box<TlsStream<TcpStream>>),
}

/// Opens accepted sockets. The default takes plain text only, and no PROXY header.
#[derive(Clone, Default)]
pub struct Acceptor {
    tls: Option<Arc<Reloading<ServerConfig>>>,
    refuses_plain_text: bool,
    is_balancer: Option<Arc<dyn Fn(IpAddr) -> bool + Send + Sync>>,
}

impl Acceptor {
    /// Reads and checks the files that `settings` names.
    pub fn new(settings: ServerTls) -> Result<Self, TlsError> {
        let mode = settings.mode;
        let own = settings.identity.iter().flat_map(Identity::files);
        let files = own.chain(settings.client_auth.clone().map(|auth| auth.authorities)).collect();
        let tls =
            (mode != TlsMode::Disabled).then(|| Reloading::new(files, move || settings.build()));
        let refuses_plain_text = mode == TlsMode::Enforcing;
        Ok(Self { tls: tls.transpose()?, refuses_plain_text, is_balancer: None })
    }

    /// Requires a PROXY header of the peers that `is_balancer` picks, and takes the client's
    /// address from it. From any other peer such a header is a malformed request.
    #[must_use]
    pub fn behind(self, is_balancer: impl Fn(IpAddr) -> bool + Send + Sync + 'static) -> Self {
        Self { is_balancer: Some(Arc::new(is_balancer)), ..self }
    }

    /// Opens `socket`, or logs why not. Its client may stay silent for `patience` at first.
    pub async fn accept(
        &self,
        socket: TcpStream,
        patience: Duration,
    ) -> Option<(Accepted, Endpoints)> {
        let mut endpoints = Endpoints::prepare(&socket).ok()?;
        match self.open(socket, &mut endpoints, patience).await {
            Ok(stream) => return Some((stream, endpoints)),
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                tracing::warn!(target: "audit", peer = %endpoints.peer, %error, "connection refused");
            }
            Err(error) => tracing::debug!(peer = %endpoints.peer, %error, "connection lost"),
        }
        None
    }

    async fn open(
        &self,
        mut socket: TcpStream,
        endpoints: &mut Endpoints,
        patience: Duration,
    ) -> io::Result<Accepted> {
        if self.is_balancer.as_ref().is_some_and(|is_balancer| is_balancer(endpoints.peer.ip())) {
            let client = timeout(HANDSHAKE_TIMEOUT, proxy_header::read(&mut socket)).await??;
            endpoints.peer = client.unwrap_or(endpoints.peer);
        }
        let Some(tls) = &self.tls else { return Ok(Accepted::Plain(socket)) };
        let mut first = [0];
        if timeout(patience, socket.peek(&mut first)).await?? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        if first == [HANDSHAKE_RECORD] {
            let handshake = Box::pin(TlsAcceptor::from(tls.current().await?).accept(socket));
            Ok(Accepted::Tls(Box::new(timeout(HANDSHAKE_TIMEOUT, handshake).await??)))
        } else if self.refuses_plain_text {
            Err(io::Error::new(io::ErrorKind::InvalidData, "this port takes TLS only"))
        } else {
            Ok(Accepted::Plain(socket))
        }
    }
}

impl fmt::Debug for Acceptor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Acceptor").field("tls", &self.tls.is_some()).finish_non_exhaustive()
    }
}
