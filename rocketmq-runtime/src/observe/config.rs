//! The `[observability]` section, which every server shares, and the variables that outrank it.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use hyper::Uri;
use hyper::header::{HeaderName, HeaderValue};

use super::values::{Exporter, Headers, Pairs, Ratio};
use crate::config::{Bounded, Foreign, Key, Schema, Treatment, Value};
use crate::process::{Environment, EnvironmentError};

type Millis = Bounded<1, 86_400_000>;

macro_rules! settings {
    ($($(#[doc = $about:literal])+ $path:literal $(| $java:literal)? => $field:ident: $type:ty = $default:literal,)+) => {
        crate::config_sections! {
            const OWN_KEYS for ObservabilityConfig;

            /// What is exported, and where to. By default, nothing.
            pub struct ObservabilityConfig {
                $($(#[doc = $about])+ $path $(| $java)? => $field: $type = $default,)+
            }
        }

        impl ObservabilityConfig {
            #[doc(hidden)]
            pub const KEY_COUNT: usize = OWN_KEYS.len();

            #[doc(hidden)]
            pub const fn keys<C: AsRef<Self> + AsMut<Self>>() -> [Key<C>; Self::KEY_COUNT] {
                [$(Key {
                    path: $path,
                    // The last parts of the paths repeat, so they cannot serve as names.
                    java: Some([$($java,)? $path][0]),
                    about: concat!($($about),+),
                    get: |config| Key::describe(&config.as_ref().$field),
                    set: |config, text| Value::parse(text).map(|value| config.as_mut().$field = value),
                },)+]
            }
        }
    };
}

/// The keys of `$base` and those of [`ObservabilityConfig`](crate::observe::ObservabilityConfig),
/// for a configuration that [holds one](crate::holds_observability).
#[macro_export]
macro_rules! observability_keys {
    ($base:expr) => {
        &$crate::config::Key::join::<
            { $base.len() + $crate::observe::ObservabilityConfig::KEY_COUNT },
        >($base, &$crate::observe::ObservabilityConfig::keys())
    };
}

/// Declares that a configuration has an [`ObservabilityConfig`](crate::observe::ObservabilityConfig)
/// in its field `observability`.
#[macro_export]
macro_rules! holds_observability {
    ($config:ty) => {
        impl AsRef<$crate::observe::ObservabilityConfig> for $config {
            fn as_ref(&self) -> &$crate::observe::ObservabilityConfig {
                &self.observability
            }
        }

        impl AsMut<$crate::observe::ObservabilityConfig> for $config {
            fn as_mut(&mut self) -> &mut $crate::observe::ObservabilityConfig {
                &mut self.observability
            }
        }
    };
}

settings! {
    /// The resource attribute `deployment.environment.name`.
    "observability.environment" => environment: String = "dev",
    /// The resource attribute `service.instance.id`. Unset, it is the server's name.
    "observability.serviceInstanceId" => instance_id: Option<String> = "",
    /// Further resource attributes, which outrank the usual ones.
    "observability.resourceAttributes" => resource_attributes: Pairs = "",

    /// Where metrics go.
    "observability.metrics.exporter" | "metricsExporterType" => metrics: Exporter = "disable",
    /// Milliseconds between exports to a collector or to the log.
    "observability.metrics.exportIntervalMillis" | "metricGrpcExporterIntervalInMills"
        => export_interval: Millis = "30000",
    /// Milliseconds that one such export may take.
    "observability.metrics.exportTimeoutMillis" | "metricGrpcExporterTimeOutInMills"
        => export_timeout: Millis = "3000",
    /// The most series of one metric. Further ones are merged into one.
    "observability.metrics.cardinalityLimit" | "metricsOtelCardinalityLimit"
        => cardinality_limit: Bounded<1, 1_000_000> = "10000",
    /// The least share of events that is counted. All are, so a value below 1 draws a warning.
    "observability.metrics.sampleRatio" => metrics_ratio: Ratio = "1",
    /// Whether series have the label `topic`. Without it, those of all topics are merged.
    "observability.metrics.topicLabelEnabled" => topic_label: bool = "true",
    /// The same for `consumer_group`.
    "observability.metrics.consumerGroupLabelEnabled" => group_label: bool = "true",
    /// Further labels, for every series.
    "observability.metrics.labels" | "metricsLabel" => labels: Pairs = "",

    /// The address at which Prometheus scrapes. Unset, it is 127.0.0.1.
    "observability.prometheus.host" | "metricsPromExporterHost" => host: Option<IpAddr> = "",
    /// Its port. 0 takes a free one.
    "observability.prometheus.port" | "metricsPromExporterPort" => port: u16 = "5557",
    /// Its path.
    "observability.prometheus.path" => path: String = "/metrics",

    /// Where spans go.
    "observability.traces.exporter" => traces: Exporter = "disable",
    /// The share that is traced of the messages and requests that bring no context.
    "observability.traces.sampleRatio" => traces_ratio: Ratio = "0.01",
    /// Whether contexts are read from messages, and written into sampled ones that have none.
    "observability.traces.propagateContext" => propagate_context: bool = "true",
    /// Whether spans carry the message's id.
    "observability.traces.recordMessageId" => record_message_id: bool = "false",
    /// Whether they carry its keys.
    "observability.traces.recordMessageKeys" => record_message_keys: bool = "false",
    /// Whether they carry the size of its body.
    "observability.traces.recordBodySize" => record_body_size: bool = "true",

    /// Where log events go besides standard error and files.
    "observability.logs.exporter" => logs: Exporter = "disable",

    /// The collector, over `http` or `https`; without either, `https`. Unset, it is
    /// `http://127.0.0.1:4317`.
    "observability.otlp.endpoint" | "metricsGrpcExporterTarget" => endpoint: Option<String> = "",
    /// Only `grpc`.
    "observability.otlp.protocol" => protocol: String = "grpc",
    /// Sent with every export. Their values are never shown.
    "observability.otlp.headers" | "metricsGrpcExporterHeader" => headers: Headers = "",
    /// Milliseconds that the collector may take to answer.
    "observability.otlp.timeoutMillis" => otlp_timeout: Millis = "3000",
}

impl Eq for ObservabilityConfig {}

/// A setting that cannot be honoured. It quotes neither the endpoint nor a header's value.
#[derive(Debug, thiserror::Error)]
#[error("`{key}`: {problem}")]
pub struct ObservabilityError {
    /// Its canonical name.
    pub key: &'static str,
    /// What is wrong with it.
    pub problem: String,
}

impl ObservabilityConfig {
    /// Apache's keys for its exporters that have no counterpart.
    pub const FOREIGN_KEYS: Foreign = Foreign {
        treatment: Treatment::Unsupported,
        reason: "totals are exported as they stand, and every exporter has the same interval",
        names: "metricsInDelta=false metricLoggingExporterIntervalInMills=10000",
    };

    /// The keys that TOML may also give as tables.
    pub(crate) const TABLES: [&str; 3] = [
        "observability.resourceAttributes",
        "observability.metrics.labels",
        "observability.otlp.headers",
    ];

    /// A Markdown table of the keys.
    pub fn reference() -> String {
        Schema::table(OWN_KEYS.iter(), &Self::default())
    }

    /// Where Prometheus is served, if it is.
    pub fn prometheus_address(&self) -> Option<SocketAddr> {
        let host = self.host.unwrap_or(Ipv4Addr::LOCALHOST.into());
        (self.metrics == Exporter::Prometheus).then_some(SocketAddr::new(host, self.port))
    }

    /// Lets the variables that are set outrank the file.
    pub fn apply_environment(&mut self, environment: &Environment) -> Result<(), EnvironmentError> {
        const PROTOCOL: &str = "OTEL_EXPORTER_OTLP_PROTOCOL";
        if let Some(endpoint) = environment.text("OTEL_EXPORTER_OTLP_ENDPOINT") {
            if environment.text(PROTOCOL) != Some("grpc") {
                let problem = "it must be `grpc` when OTEL_EXPORTER_OTLP_ENDPOINT is set";
                return Err(EnvironmentError::new(PROTOCOL, problem));
            }
            (self.endpoint, self.protocol) = (Some(endpoint.into()), "grpc".into());
            [self.metrics, self.traces, self.logs] = [Exporter::OtlpGrpc; 3];
        }
        read(environment, "OTEL_EXPORTER_OTLP_HEADERS", &mut self.headers)?;
        read(environment, "ROCKETMQ_METRICS_EXPORTER", &mut self.metrics)?;
        read(environment, "ROCKETMQ_METRICS_PATH", &mut self.path)?;
        read(environment, "ROCKETMQ_BROKER_TRACE_SAMPLE_RATIO", &mut self.traces_ratio)?;
        if let Some(address) = environment.parse::<SocketAddr>("ROCKETMQ_METRICS_BIND_ADDR")? {
            (self.host, self.port) = (Some(address.ip()), address.port());
        }
        let mut enabled = None;
        read(environment, "ROCKETMQ_METRICS_ENABLED", &mut enabled)?;
        self.metrics = match (enabled, self.metrics) {
            (Some(false), _) => Exporter::Disable,
            (Some(true), Exporter::Disable) => Exporter::Prometheus,
            (_, chosen) => chosen,
        };
        Ok(())
    }

    /// Checks what the types do not, and that this build has the chosen exporters.
    pub fn validate(&self) -> Result<(), ObservabilityError> {
        let is_path = self.path.starts_with('/')
            && self.path.parse().is_ok_and(|it: Uri| it.path() == self.path);
        let (key, problem) = if !is_path {
            ("observability.prometheus.path", "expected a path such as `/metrics`")
        } else if !self.labels.0.keys().all(|name| is_label_name(name)) {
            ("observability.metrics.labels", "a name is a letter, and then letters, digits or `_`")
        } else if self.protocol != "grpc" {
            ("observability.otlp.protocol", "only `grpc` is supported")
        } else if self.collector().is_none() {
            ("observability.otlp.endpoint", "expected `http://HOST:PORT` or `https://HOST:PORT`")
        } else if self.header_list().is_none() {
            ("observability.otlp.headers", "expected `name=value` pairs that are HTTP headers")
        } else {
            check_exporter("observability.metrics.exporter", "metrics", self.metrics)?;
            check_exporter("observability.traces.exporter", "traces", self.traces)?;
            return check_exporter("observability.logs.exporter", "logs", self.logs);
        };
        Err(ObservabilityError { key, problem: problem.into() })
    }

    /// Adds the usual resource attributes to those that are configured.
    pub(super) fn with_resource(mut self, service: &str, name: &str) -> Self {
        for (key, value) in [
            ("service.name", service),
            ("service.version", env!("CARGO_PKG_VERSION")),
            ("service.instance.id", self.instance_id.as_deref().unwrap_or(name)),
            ("deployment.environment.name", &self.environment),
        ] {
            self.resource_attributes.0.entry(key.into()).or_insert(value.into());
        }
        self
    }

    /// The endpoint, unless it is malformed or holds a password.
    pub(super) fn collector(&self) -> Option<Uri> {
        let text = self.endpoint.as_deref().unwrap_or("http://127.0.0.1:4317");
        let scheme = if text.contains("://") { "" } else { "https://" };
        format!("{scheme}{text}").parse().ok().filter(|uri: &Uri| {
            let is_bare = !text.contains(['@', '?', '#']) && uri.path() == "/";
            let names_a_port = uri.authority().map(|it| it.as_str()) != uri.host();
            is_bare
                && names_a_port == uri.port().is_some()
                && matches!(uri.scheme_str(), Some("http" | "https"))
        })
    }

    pub(super) fn header_list(&self) -> Option<Vec<(HeaderName, HeaderValue)>> {
        let header = |(name, value): (String, String)| {
            let mut value = HeaderValue::try_from(value).ok()?;
            value.set_sensitive(true);
            Some((name.try_into().ok()?, value))
        };
        self.headers.pairs()?.0.into_iter().map(header).collect()
    }
}

fn check_exporter(
    key: &'static str,
    signal: &str,
    exporter: Exporter,
) -> Result<(), ObservabilityError> {
    macro_rules! built {
        ($($feature:literal)+) => { [$(($feature, cfg!(feature = $feature))),+] };
    }
    let built = built! {
        "prometheus" "otel-logs" "otel-metrics" "otel-traces" "otlp-logs" "otlp-metrics" "otlp-traces"
    };
    let feature = match exporter {
        Exporter::Disable => return Ok(()),
        Exporter::Prometheus if signal != "metrics" => {
            return Err(ObservabilityError {
                key,
                problem: "Prometheus takes only metrics".into(),
            });
        }
        Exporter::Prometheus => "prometheus".into(),
        Exporter::OtlpGrpc => format!("otlp-{signal}"),
        Exporter::Log => format!("otel-{signal}"),
    };
    if built.contains(&(&feature, true)) {
        return Ok(());
    }
    let problem =
        format!("`{}` needs a build with the Cargo feature `{feature}`", exporter.print());
    Err(ObservabilityError { key, problem })
}

fn read<T: Value>(
    environment: &Environment,
    name: &'static str,
    setting: &mut T,
) -> Result<(), EnvironmentError> {
    if let Some(text) = environment.text(name) {
        let problem = || EnvironmentError::new(name, format!("expected {}", T::expected()));
        *setting = T::parse(text).ok_or_else(problem)?;
    }
    Ok(())
}

/// `le` is the bound of a histogram's bucket.
fn is_label_name(name: &str) -> bool {
    name != "le"
        && name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

#[cfg(test)]
mod tests;
