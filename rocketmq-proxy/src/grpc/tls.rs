//! The certificate of the gRPC port.

use std::error::Error;
use std::path::Path;
use std::sync::Arc;

use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, PrivatePkcs8KeyDer};

use crate::config::GrpcConfig;
use crate::{ProxyError, ProxyResult};

type Identity = (Vec<CertificateDer<'static>>, PrivateKeyDer<'static>);

#[allow(
    deprecated,
    reason = "the other provider needs a C++ toolchain; this one lacks only post-quantum key exchange"
)]
pub(super) fn acceptor(config: &GrpcConfig) -> ProxyResult<TlsAcceptor> {
    let build = || -> Result<_, Box<dyn Error>> {
        let (chain, key) = match (&config.tls_cert_path, &config.tls_key_path) {
            (Some(chain), Some(key)) => read(chain, key)?,
            _ => self_signed()?,
        };
        Ok(ServerConfig::builder_with_provider(Arc::new(ring::default_provider()))
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, key)?)
    };
    let mut tls =
        build().map_err(|cause| ProxyError::Config(format!("cannot set up TLS: {cause}")))?;
    tls.alpn_protocols = vec![b"h2".to_vec()];
    Ok(Arc::new(tls).into())
}

fn read(chain_path: &Path, key_path: &Path) -> Result<Identity, String> {
    let chain = CertificateDer::pem_file_iter(chain_path).and_then(Iterator::collect);
    let chain = chain.map_err(|cause| format!("{}: {cause}", chain_path.display()))?;
    let key = PrivateKeyDer::from_pem_file(key_path);
    Ok((chain, key.map_err(|cause| format!("{}: {cause}", key_path.display()))?))
}

/// The clients that default to TLS check no certificate, so any will do for a first try.
fn self_signed() -> Result<Identity, rcgen::Error> {
    let made = rcgen::generate_simple_self_signed(["localhost".to_owned()])?;
    Ok((
        vec![made.cert.der().clone()],
        PrivatePkcs8KeyDer::from(made.signing_key.serialize_der()).into(),
    ))
}
