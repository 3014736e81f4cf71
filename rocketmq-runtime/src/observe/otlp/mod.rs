//! OTLP over gRPC.

#[cfg(feature = "otlp-logs")]
pub(super) mod logs;
#[cfg(feature = "otlp-metrics")]
pub(super) mod metrics;
#[cfg(feature = "otlp-traces")]
pub(super) mod traces;

use std::time::Duration;

use tonic::metadata::MetadataMap;
use tonic::transport::{Channel, ClientTlsConfig, Endpoint};

use super::ObservabilityConfig;
use crate::BoxError;

/// The instrumentation scope of all that is exported.
const SCOPE: &str = "rocketmq";
/// A connection that has been silent for this long is pinged, and replaced if it does not answer.
const SILENCE: Duration = Duration::from_secs(60);

/// A connection that is made when first used and again when lost, and the headers for its calls.
fn connect(config: &ObservabilityConfig) -> Result<(Channel, MetadataMap), BoxError> {
    let (uri, headers) = config.collector().zip(config.header_list()).ok_or("bad OTLP settings")?;
    let (is_secure, patience) = (uri.scheme_str() == Some("https"), config.otlp_timeout.millis());
    let mut endpoint = Endpoint::from(uri)
        .connect_timeout(patience)
        .timeout(patience)
        .http2_keep_alive_interval(SILENCE);
    if is_secure {
        endpoint = endpoint.tls_config(ClientTlsConfig::new().with_native_roots())?;
    }
    Ok((endpoint.connect_lazy(), MetadataMap::from_headers(headers.into_iter().collect())))
}

/// Builds one of the exporters of `opentelemetry-otlp`, which share no trait for that.
#[cfg(any(feature = "otlp-traces", feature = "otlp-logs"))]
macro_rules! build {
    ($exporter:ty, $config:expr) => {{
        use opentelemetry_otlp::{WithExportConfig, WithTonicConfig};
        let (channel, headers) = super::connect($config)?;
        let builder =
            <$exporter>::builder().with_tonic().with_channel(channel).with_metadata(headers);
        let mut exporter = builder.with_timeout($config.otlp_timeout.millis()).build()?;
        let attributes = $config.resource_attributes.0.clone().into_iter();
        let attributes = attributes.map(|(key, value)| opentelemetry::KeyValue::new(key, value));
        exporter.set_resource(
            &opentelemetry_sdk::Resource::builder_empty().with_attributes(attributes).build(),
        );
        std::sync::Arc::new(exporter)
    }};
}
#[cfg(any(feature = "otlp-traces", feature = "otlp-logs"))]
use build;
