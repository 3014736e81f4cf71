//! Segments as objects, named `<folder>/<base>/<version>-<part>`. Each part is an object of its
//! own, so an upload needs little memory, and one that is cut short leaves nothing that cannot be
//! listed.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, io};

use bytes::Bytes;
use futures_util::TryStreamExt;
use object_store::aws::AmazonS3Builder;
use object_store::client::{HttpClient, HttpConnector};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{
    ClientConfigKey, ClientOptions, ObjectMeta, ObjectStore, ObjectStoreExt, RetryConfig,
};
use parking_lot::Mutex;
use rustls_platform_verifier::BuilderVerifierExt;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio_rustls::rustls;
use tokio_util::sync::CancellationToken;

use super::receipt::{self, Receipt};
use crate::disk::{Disk, File};

const PART_BYTES: u64 = 4 << 20;
/// A consumer is waiting for a read, and nobody for the other calls.
const READ_TIME: Duration = Duration::from_secs(5);
const OTHER_TIME: Duration = Duration::from_secs(60);
/// Each read holds a thread, of which the log's writer needs one too. So their number is bounded,
/// and after a failure they fail at once for a while.
const MOST_READS: usize = 128;
const REST: Duration = Duration::from_secs(1);

/// Where a tier lies.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Home {
    /// In a directory, such as one on a network file system.
    Directory(PathBuf),
    /// On S3, or a server that speaks its protocol.
    S3(Bucket),
}

/// A bucket, and how to reach it.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Bucket {
    /// Its name.
    pub name: String,
    /// The URL of a server other than Amazon's.
    pub endpoint: Option<String>,
    /// Its region.
    pub region: Option<String>,
    /// The access key and the secret key. Without them, credentials and all that is unset here are
    /// found as Amazon's tools find them, beginning with the `AWS_*` variables.
    pub keys: Option<(String, String)>,
}

impl fmt::Debug for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Bucket").field("name", &self.name).finish_non_exhaustive()
    }
}

impl Bucket {
    fn connect(&self) -> object_store::Result<impl ObjectStore> {
        let mut s3 = match &self.keys {
            Some((id, secret)) => {
                AmazonS3Builder::new().with_access_key_id(id).with_secret_access_key(secret)
            }
            None => AmazonS3Builder::from_env(),
        };
        if let Some(endpoint) = &self.endpoint {
            s3 = s3.with_endpoint(endpoint).with_allow_http(endpoint.starts_with("http://"));
        }
        if let Some(region) = &self.region {
            s3 = s3.with_region(region);
        }
        let retry = RetryConfig { max_retries: 2, ..RetryConfig::default() };
        s3.with_bucket_name(&self.name).with_retry(retry).with_http_connector(RingConnector).build()
    }
}

/// The library's own connector needs a cryptography provider installed for the whole process.
#[derive(Debug)]
struct RingConnector;

impl HttpConnector for RingConnector {
    #[allow(deprecated, reason = "the other provider needs a C++ toolchain")]
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let allows_http =
            options.get_config_value(&ClientConfigKey::AllowHttp).is_some_and(|it| it == "true");
        let build = || -> Result<_, Box<dyn std::error::Error + Send + Sync>> {
            let tls = rustls::ClientConfig::builder_with_provider(
                rustls::crypto::ring::default_provider().into(),
            );
            let tls = tls
                .with_safe_default_protocol_versions()?
                .with_platform_verifier()?
                .with_no_client_auth();
            Ok(reqwest::Client::builder()
                .tls_backend_preconfigured(tls)
                .https_only(!allows_http)
                .build()?)
        };
        build()
            .map(HttpClient::new)
            .map_err(|source| object_store::Error::Generic { store: "S3", source })
    }
}

pub(super) struct Objects {
    store: Box<dyn ObjectStore>,
    /// Keeps the number of the folder.
    local: Arc<dyn Disk>,
    parent: Path,
    folder: Mutex<Option<Path>>,
    runtime: Handle,
    interruption: Mutex<CancellationToken>,
    reads: Semaphore,
    last_failure: Mutex<Option<(Instant, String)>>,
}

impl fmt::Debug for Objects {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} in {}", self.parent, self.store)
    }
}

fn part_name(receipt: &Receipt, part: u64) -> String {
    format!("{:016x}-{part:04}", receipt.version())
}

/// Each part's number, offset and size.
fn parts(receipt: &Receipt) -> impl Iterator<Item = (u64, u64, u64)> {
    let offsets = (0..receipt.length).step_by(PART_BYTES as usize);
    offsets.map(|offset| (offset / PART_BYTES, offset, PART_BYTES.min(receipt.length - offset)))
}

impl Objects {
    pub fn new(local: Arc<dyn Disk>, home: &Home, name: &str) -> io::Result<Self> {
        let (store, root): (Box<dyn ObjectStore>, _) = match home {
            Home::Directory(path) => {
                let root = Path::from_absolute_path(std::path::absolute(path)?)
                    .map_err(io::Error::other)?;
                (
                    Box::new(LocalFileSystem::new().with_fsync(true).with_automatic_cleanup(true)),
                    root,
                )
            }
            Home::S3(bucket) => (Box::new(bucket.connect()?), Path::default()),
        };
        Ok(Self {
            store,
            local,
            parent: root.parts().chain(Path::from(name).parts()).collect(),
            folder: Mutex::default(),
            runtime: Handle::current(),
            interruption: Mutex::default(),
            reads: Semaphore::new(MOST_READS),
            last_failure: Mutex::default(),
        })
    }

    fn folder(&self) -> io::Result<Path> {
        let folder = &mut *self.folder.lock();
        if folder.is_none() {
            *folder = Some(
                self.parent.clone().join(format!("{:016x}", receipt::folder_number(&*self.local)?)),
            );
        }
        Ok(folder.clone().expect("it was just set"))
    }

    fn segment(&self, base: u64) -> io::Result<Path> {
        Ok(self.folder()?.join(format!("{base:020}")))
    }

    /// Runs `calls` to their end, unless they are interrupted.
    fn run<T>(&self, calls: impl Future<Output = io::Result<T>>) -> io::Result<T> {
        let interruption = self.interruption.lock().clone();
        let ended = self.runtime.block_on(interruption.run_until_cancelled(calls));
        ended.unwrap_or_else(|| Err(io::Error::other("the store is closing")))
    }

    pub fn interrupt(&self) {
        std::mem::take(&mut *self.interruption.lock()).cancel();
    }

    pub fn read(
        &self,
        receipt: &Receipt,
        mut buffer: &mut [u8],
        mut offset: u64,
    ) -> io::Result<()> {
        if let Some((_, why)) = self.last_failure.lock().as_ref().filter(|it| it.0.elapsed() < REST)
        {
            return Err(io::Error::other(why.clone()));
        }
        let busy =
            |_| io::Error::other(format!("{MOST_READS} reads are waiting for the tier already"));
        let (_permit, segment) =
            (self.reads.try_acquire().map_err(busy)?, self.segment(receipt.base)?);
        let read = self.run(async {
            while !buffer.is_empty() {
                let (part, start) = (offset / PART_BYTES, offset % PART_BYTES);
                let range = start..PART_BYTES.min(start + buffer.len() as u64);
                let path = segment.clone().join(part_name(receipt, part));
                let bytes = call(READ_TIME, self.store.get_range(&path, range.clone())).await?;
                if bytes.len() as u64 != range.end - range.start {
                    return Err(io::Error::other(format!("the tier has too little of {path}")));
                }
                offset += io::Write::write(&mut buffer, &bytes)? as u64;
            }
            Ok(())
        });
        read.inspect_err(|error| {
            *self.last_failure.lock() = Some((Instant::now(), error.to_string()))
        })
    }

    /// Copies `file` to the tier, and reads it back.
    pub fn upload(&self, receipt: &Receipt, file: &dyn File) -> io::Result<()> {
        let segment = self.segment(receipt.base)?;
        self.run(async {
            for (part, offset, size) in parts(receipt) {
                let mut bytes = vec![0; size as usize];
                file.read_at(&mut bytes, offset)?;
                let (path, bytes) =
                    (segment.clone().join(part_name(receipt, part)), Bytes::from(bytes));
                call(OTHER_TIME, self.store.put(&path, bytes.clone().into())).await?;
                if call(OTHER_TIME, async { self.store.get(&path).await?.bytes().await }).await?
                    != bytes
                {
                    return Err(io::Error::other(format!(
                        "the tier returns other bytes for {path}"
                    )));
                }
            }
            Ok(())
        })
    }

    fn list(&self, base: u64) -> io::Result<Vec<ObjectMeta>> {
        let segment = self.segment(base)?;
        self.run(call(OTHER_TIME, self.store.list(Some(&segment)).try_collect()))
    }

    pub fn has_all(&self, receipt: &Receipt) -> io::Result<bool> {
        let found = self.list(receipt.base)?;
        let has = |name: &str, size| {
            found.iter().any(|it| it.location.filename() == Some(name) && it.size == size)
        };
        Ok(parts(receipt).all(|(part, _, size)| has(&part_name(receipt, part), size)))
    }

    /// The segments of which the tier has anything.
    pub fn segments(&self) -> io::Result<BTreeSet<u64>> {
        let folder = self.folder()?;
        let found = self.run(call(OTHER_TIME, self.store.list_with_delimiter(Some(&folder))))?;
        Ok(found.common_prefixes.iter().filter_map(|it| it.filename()?.parse().ok()).collect())
    }

    /// Removes what the tier has of a segment, except for the copy that `kept` is the receipt of.
    pub fn remove_others(&self, base: u64, kept: Option<&Receipt>) -> io::Result<()> {
        let names = kept.into_iter().flat_map(|it| parts(it).map(|(part, ..)| part_name(it, part)));
        let (kept, found): (Vec<_>, _) = (names.collect(), self.list(base)?);
        let mut others =
            found.iter().filter(|it| !kept.iter().any(|name| it.location.filename() == Some(name)));
        others.try_for_each(|it| self.run(call(OTHER_TIME, self.store.delete(&it.location))))
    }
}

async fn call<T>(
    time: Duration,
    call: impl Future<Output = object_store::Result<T>>,
) -> io::Result<T> {
    match tokio::time::timeout(time, call).await {
        Ok(answer) => answer.map_err(|error| io::Error::other(format!("the tier failed: {error}"))),
        Err(_) => Err(io::Error::other(format!("the tier gave no answer in {} s", time.as_secs()))),
    }
}
