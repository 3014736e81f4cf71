//! The client's side of TLS.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::client::danger::{
    HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier,
};
use tokio_rustls::rustls::crypto::{self, WebPkiSupportedAlgorithms};
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use tokio_rustls::rustls::{ClientConfig, DigitallySignedStruct, Error, SignatureScheme};

use super::material::{Reloading, authorities, provider};
use super::{Identity, TlsError};
use crate::{Connection, Connector, Endpoints, Handler, Options};

/// Which servers a client accepts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Trust {
    /// Those whose certificate names the host that was dialled, and is signed by an authority in
    /// this PEM file.
    Authorities(PathBuf),
    /// Any, so that whoever can divert the connection can read it. For tests.
    Anyone,
}

/// A client's TLS settings.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClientTls {
    /// Which servers to accept.
    pub trust: Trust,
    /// For mutual TLS.
    pub identity: Option<Identity>,
}

impl ClientTls {
    fn build(&self) -> Result<ClientConfig, TlsError> {
        let builder = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?;
        let builder = match &self.trust {
            Trust::Authorities(path) => builder.with_root_certificates(authorities(path)?),
            Trust::Anyone => builder.dangerous().with_custom_certificate_verifier(Arc::new(
                AnyServer(provider().signature_verification_algorithms),
            )),
        };
        Ok(match self.identity.as_ref().map(Identity::read).transpose()? {
            Some((chain, key)) => builder.with_client_auth_cert(chain, key)?,
            None => builder.with_no_client_auth(),
        })
    }
}

/// Connects to `host:port` over TLS.
#[derive(Clone)]
pub struct Tls(Arc<Reloading<ClientConfig>>);

impl Tls {
    /// Reads and checks the files that `settings` names.
    pub fn new(settings: ClientTls) -> Result<Self, TlsError> {
        let mut files: Vec<_> = settings.identity.iter().flat_map(Identity::files).collect();
        if let Trust::Authorities(path) = &settings.trust {
            files.push(path.clone());
        }
        Reloading::new(files, move || settings.build()).map(Self)
    }
}

#[async_trait]
impl Connector for Tls {
    async fn connect(
        &self,
        address: &str,
        options: Options,
        handler: Box<dyn Handler>,
    ) -> io::Result<Connection> {
        let host = address.rsplit_once(':').map_or(address, |(host, _)| host);
        let name = ServerName::try_from(host.trim_matches(['[', ']']).to_owned())
            .map_err(|cause| io::Error::new(io::ErrorKind::InvalidInput, cause))?;
        let socket = TcpStream::connect(address).await?;
        let endpoints = Endpoints::prepare(&socket)?;
        let stream = TlsConnector::from(self.0.current().await?).connect(name, socket).await?;
        Ok(Connection::open(Box::new(stream), endpoints, options, handler))
    }
}

#[derive(Debug)]
struct AnyServer(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for AnyServer {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
