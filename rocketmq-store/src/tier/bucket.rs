//! Reaching S3.

use std::fmt;
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::client::{HttpClient, HttpConnector};
use object_store::{ClientConfigKey, ClientOptions, ObjectStore, RetryConfig};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio_rustls::rustls;

/// After these an attempt is given up for another. They are the library's own defaults.
const CONNECT_TIME: Duration = Duration::from_secs(5);
const REQUEST_TIME: Duration = Duration::from_secs(30);

/// A bucket, and how to reach it.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Bucket {
    /// Its name.
    pub name: String,
    /// The URL of a server other than Amazon's.
    pub endpoint: Option<String>,
    /// Its region.
    pub region: Option<String>,
    /// The access key and the secret key. Without them, credentials and all that is unset here
    /// come from the `AWS_*` variables. Amazon's own servers may also get the instance's role.
    pub keys: Option<(String, String)>,
}

impl fmt::Debug for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Bucket").field("name", &self.name).finish_non_exhaustive()
    }
}

impl Bucket {
    pub(super) fn connect(&self) -> object_store::Result<impl ObjectStore + use<>> {
        self.describe(AmazonS3Builder::from_env)?.build()
    }

    fn describe(
        &self,
        from_environment: impl FnOnce() -> AmazonS3Builder,
    ) -> object_store::Result<AmazonS3Builder> {
        let mut s3 = match &self.keys {
            Some((id, secret)) => {
                AmazonS3Builder::new().with_access_key_id(id).with_secret_access_key(secret)
            }
            None => from_environment(),
        };
        if let Some(endpoint) = &self.endpoint {
            // `with_endpoint` would lose to AWS_ENDPOINT_URL_S3.
            s3 = s3.with_config(AmazonS3ConfigKey::S3Endpoint, endpoint);
            s3 = s3.with_allow_http(endpoint.starts_with("http://"));
        }
        // The library would ask the instance for its role, and show that to whoever runs the server.
        let has = |key| s3.get_config_value(&key).is_some();
        let has_own_credentials = has(AmazonS3ConfigKey::AccessKeyId)
            || (has(AmazonS3ConfigKey::StsEndpoint)
                && has(AmazonS3ConfigKey::WebIdentityTokenFile));
        if !has_own_credentials && self.endpoint.as_deref().is_some_and(|it| !is_amazons(it)) {
            let source = "a server other than Amazon's needs an access key and a secret key".into();
            return Err(object_store::Error::Generic { store: "S3", source });
        }
        if let Some(region) = &self.region {
            s3 = s3.with_region(region);
        }
        let retry = RetryConfig { max_retries: 2, ..RetryConfig::default() };
        Ok(s3.with_bucket_name(&self.name).with_retry(retry).with_http_connector(RingConnector))
    }
}

fn is_amazons(endpoint: &str) -> bool {
    let domains = [".amazonaws.com", ".amazonaws.com.cn"];
    let is_within = |host: &str| domains.iter().any(|domain| host.ends_with(domain));
    reqwest::Url::parse(endpoint).is_ok_and(|url| url.host_str().is_some_and(is_within))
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
                .connect_timeout(CONNECT_TIME)
                .timeout(REQUEST_TIME)
                .build()?)
        };
        build()
            .map(HttpClient::new)
            .map_err(|source| object_store::Error::Generic { store: "S3", source })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(endpoint: &str) -> Bucket {
        Bucket { endpoint: Some(endpoint.into()), ..Bucket::default() }
    }

    #[test]
    fn the_configured_endpoint_outranks_that_of_the_environment() {
        let key = AmazonS3ConfigKey::S3Endpoint;
        let environment = || {
            AmazonS3Builder::new().with_access_key_id("id").with_config(key, "https://other.test")
        };
        let s3 = at("https://own.test").describe(environment).unwrap();
        assert_eq!(s3.get_config_value(&key).unwrap(), "https://own.test");
    }

    #[test]
    fn only_amazon_is_shown_the_role_of_the_instance() {
        assert!(Bucket::default().describe(AmazonS3Builder::new).is_ok());
        assert!(at("https://s3.eu-west-1.amazonaws.com").describe(AmazonS3Builder::new).is_ok());
        for endpoint in ["https://own.test", "https://own.test/.amazonaws.com"] {
            let refusal = at(endpoint).describe(AmazonS3Builder::new).unwrap_err().to_string();
            assert!(refusal.contains("needs an access key"), "{refusal}");
        }
    }
}
