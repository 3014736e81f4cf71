//! Certificates and keys in PEM files, and what is built from them.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use parking_lot::Mutex;
use tokio_rustls::rustls::crypto::{CryptoProvider, ring};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{self, RootCertStore};

/// A certificate with its key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    /// The certificate, followed by any intermediate ones.
    pub chain: PathBuf,
    /// Its private key, not encrypted.
    pub key: PathBuf,
}

/// Why TLS cannot be set up.
#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    /// A file is missing, or holds something else. The message quotes nothing of it.
    #[error("{}: {problem}", path.display())]
    File {
        /// That file.
        path: PathBuf,
        /// What is wrong with it.
        problem: String,
    },
    /// Most often, the key is not that of the certificate.
    #[error("the certificate and key cannot be used: {0}")]
    Unusable(#[from] rustls::Error),
}

impl TlsError {
    pub(super) fn file(path: &Path, problem: impl Display) -> Self {
        Self::File { path: path.into(), problem: problem.to_string() }
    }
}

#[allow(deprecated, reason = "the other provider needs a C++ toolchain")]
pub(super) fn provider() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}

pub(super) type KeyPair = (Vec<CertificateDer<'static>>, PrivateKeyDer<'static>);

impl Identity {
    pub(super) fn read(&self) -> Result<KeyPair, TlsError> {
        let key = PrivateKeyDer::from_pem_slice(&read(&self.key)?).map_err(|_| {
            TlsError::file(&self.key, "expected a private key in PEM, without a password")
        })?;
        Ok((certificates(&self.chain)?, key))
    }

    pub(super) fn files(&self) -> [PathBuf; 2] {
        [self.chain.clone(), self.key.clone()]
    }
}

pub(super) fn authorities(path: &Path) -> Result<Arc<RootCertStore>, TlsError> {
    let mut roots = RootCertStore::empty();
    for certificate in certificates(path)? {
        roots.add(certificate).map_err(|cause| TlsError::file(path, cause))?;
    }
    Ok(Arc::new(roots))
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, TlsError> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&read(path)?).collect();
    let found = found.ok().filter(|found| !found.is_empty());
    found.ok_or_else(|| TlsError::file(path, "expected certificates in PEM"))
}

fn read(path: &Path) -> Result<Vec<u8>, TlsError> {
    let bytes = fs::read(path).map_err(|cause| TlsError::file(path, cause))?;
    if bytes.contains(&0) {
        return Err(TlsError::file(path, "it is DER or UTF-16; save it as PEM, in ASCII"));
    }
    // The parser passes over a block whose first line does not start with its dashes, in silence.
    let text = String::from_utf8_lossy(&bytes).replace("-----BEGIN", "\n-----BEGIN");
    let lines = text.split(['\r', '\n']).map(|line| line.trim_end_matches('\u{feff}').trim());
    Ok(lines.flat_map(|line| [line, "\n"]).collect::<String>().into())
}

/// A value that is built from files, and built again when they have changed.
pub(super) struct Reloading<T> {
    files: Vec<PathBuf>,
    build: Box<dyn Fn() -> Result<T, TlsError> + Send + Sync>,
    /// What the files held when they were last tried, and the last value that could be built.
    latest: Mutex<(Contents, Arc<T>)>,
}

type Contents = Vec<Option<Vec<u8>>>;

impl<T: Send + Sync + 'static> Reloading<T> {
    pub fn new(
        files: Vec<PathBuf>,
        build: impl Fn() -> Result<T, TlsError> + Send + Sync + 'static,
    ) -> Result<Arc<Self>, TlsError> {
        let latest = Mutex::new((contents(&files), Arc::new(build()?)));
        Ok(Arc::new(Self { files, build: Box::new(build), latest }))
    }

    /// Reading the files costs less than the handshake that follows.
    pub async fn current(self: &Arc<Self>) -> io::Result<Arc<T>> {
        if self.files.is_empty() {
            return Ok(self.latest.lock().1.clone());
        }
        let this = self.clone();
        Ok(tokio::task::spawn_blocking(move || this.refresh()).await?)
    }

    fn refresh(&self) -> Arc<T> {
        let mut latest = self.latest.lock();
        let now = contents(&self.files);
        if now != latest.0 {
            latest.0 = now;
            match (self.build)() {
                Ok(value) => {
                    tracing::info!(files = ?self.files, "reloaded the certificates");
                    latest.1 = Arc::new(value);
                }
                Err(error) => tracing::warn!(%error, "keeping the previous certificates"),
            }
        }
        latest.1.clone()
    }
}

fn contents(files: &[PathBuf]) -> Contents {
    files.iter().map(|file| fs::read(file).ok()).collect()
}
