//! Reaching S3.

use std::fmt;

use object_store::aws::AmazonS3Builder;
use object_store::client::{HttpClient, HttpConnector};
use object_store::{ClientConfigKey, ClientOptions, ObjectStore, RetryConfig};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio_rustls::rustls;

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
    pub(super) fn connect(&self) -> object_store::Result<impl ObjectStore + use<>> {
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
