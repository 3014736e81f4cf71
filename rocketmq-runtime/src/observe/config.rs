//! The `[observability]` section, which every server shares, and the variables that outrank it.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use hyper::Uri;

use super::values::{Exporter, Pairs};
use crate::config::{Bounded, Foreign, Key, Schema, Treatment, Value};
use crate::process::{Environment, EnvironmentError};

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
    /// Where metrics go.
    "observability.metrics.exporter" | "metricsExporterType" => metrics: Exporter = "disable",
    /// The most series of one metric. Further ones are merged into one.
    "observability.metrics.cardinalityLimit" | "metricsOtelCardinalityLimit"
        => cardinality_limit: Bounded<1, 1_000_000> = "10000",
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
}

impl Eq for ObservabilityConfig {}

/// A setting that cannot be honoured.
#[derive(Debug, thiserror::Error)]
#[error("`{key}`: {problem}")]
pub struct ObservabilityError {
    /// Its canonical name.
    pub key: &'static str,
    /// What is wrong with it.
    pub problem: &'static str,
}

const NO_OTLP: &str = "this version exports only metrics, and only to Prometheus";

impl ObservabilityConfig {
    /// The rest of the section. Whoever sets it expects data that would never come.
    pub const REFUSED_KEYS: Foreign = Foreign {
        treatment: Treatment::Refused,
        reason: NO_OTLP,
        names: "observability.traces.exporter=disable observability.logs.exporter=disable
                observability.metrics.sampleRatio=1 observability.*",
    };

    /// The keys that TOML may also give as tables.
    pub(crate) const TABLES: [&str; 1] = ["observability.metrics.labels"];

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
        const ENDPOINT: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";
        if environment.text(ENDPOINT).is_some() {
            return Err(EnvironmentError::new(ENDPOINT, format!("{NO_OTLP}; unset it")));
        }
        read(environment, "ROCKETMQ_METRICS_EXPORTER", &mut self.metrics)?;
        read(environment, "ROCKETMQ_METRICS_PATH", &mut self.path)?;
        if let Some(address) = environment.parse::<SocketAddr>("ROCKETMQ_METRICS_BIND_ADDR")? {
            (self.host, self.port) = (Some(address.ip()), address.port());
        }
        let mut enabled = self.metrics == Exporter::Prometheus;
        read(environment, "ROCKETMQ_METRICS_ENABLED", &mut enabled)?;
        self.metrics = if enabled { Exporter::Prometheus } else { Exporter::Disable };
        Ok(())
    }

    /// Checks what the types do not, and that this build has the chosen exporter.
    pub fn validate(&self) -> Result<(), ObservabilityError> {
        let is_path = self.path.starts_with('/')
            && self.path.parse().is_ok_and(|it: Uri| it.path() == self.path);
        let (key, problem) = if !is_path {
            ("observability.prometheus.path", "expected a path such as `/metrics`")
        } else if !self.labels.0.keys().all(|name| is_label_name(name)) {
            ("observability.metrics.labels", "a name is a letter, and then letters, digits or `_`")
        } else if self.metrics == Exporter::Prometheus && !cfg!(feature = "prometheus") {
            (
                "observability.metrics.exporter",
                "it needs a build with the Cargo feature `prometheus`",
            )
        } else {
            return Ok(());
        };
        Err(ObservabilityError { key, problem })
    }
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
mod tests {
    use super::*;
    use crate::config::{Format, Source};

    #[derive(Default)]
    struct Server {
        observability: ObservabilityConfig,
    }
    holds_observability!(Server);
    const SCHEMA: Schema<Server> = Schema {
        keys: &ObservabilityConfig::keys(),
        foreign: &[ObservabilityConfig::REFUSED_KEYS],
    };

    fn load(format: Format, text: &str) -> Result<ObservabilityConfig, String> {
        let loaded = Source::parse("file", format, text.as_bytes())
            .and_then(|source| SCHEMA.load(&source, Server::default()));
        Ok(loaded.map_err(|error| error.to_string())?.config.observability)
    }

    fn under(variables: &[(&str, &str)]) -> Result<ObservabilityConfig, EnvironmentError> {
        let mut config = ObservabilityConfig::default();
        config.apply_environment(&variables.iter().copied().collect()).map(|()| config)
    }

    #[test]
    fn a_table_and_apaches_list_give_the_same_labels() {
        let table = "[observability.metrics.labels]\nzone = 'a'\nteam = 'x,y:100%'";
        let list = "metricsLabel = zone:a, team:x%2Cy:100%25,";
        let labels = load(Format::Toml, table).unwrap().labels;
        assert_eq!(labels.0["team"], "x,y:100%");
        assert_eq!(labels, load(Format::Properties, list).unwrap().labels);
    }

    #[test]
    fn a_bad_setting_is_refused_by_name_and_shows_no_secret() {
        for (key, value) in [
            ("metrics.exporter", "otlp_grpc"),
            ("metrics.cardinalityLimit", "0"),
            ("metrics.labels", "a-b=c"),
            ("prometheus.path", "metrics"),
            ("prometheus.path", "/a?b"),
            ("prometheus.host", "a b"),
            ("traces.exporter", "log"),
            ("otlp.headers", "key=hunter2"),
        ] {
            let checked = load(Format::Toml, &format!("observability.{key} = '{value}'"))
                .and_then(|config| config.validate().map_err(|error| error.to_string()));
            let error = checked.expect_err(value);
            assert!(error.contains(key) && !error.contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn the_exporter_is_accepted_or_its_feature_is_named() {
        let config = ObservabilityConfig { metrics: Exporter::Prometheus, ..Default::default() };
        let is_named =
            config.validate().is_err_and(|it| it.problem.contains("feature `prometheus`"));
        assert_eq!(is_named, !cfg!(feature = "prometheus"));
    }

    #[test]
    fn variables_outrank_the_file() {
        let exporter = ("ROCKETMQ_METRICS_EXPORTER", "prometheus");
        let config = under(&[
            exporter,
            ("ROCKETMQ_METRICS_BIND_ADDR", "[::1]:9"),
            ("ROCKETMQ_METRICS_PATH", "/m"),
        ])
        .unwrap();
        assert_eq!((config.prometheus_address(), &*config.path), ("[::1]:9".parse().ok(), "/m"));

        let switch = "ROCKETMQ_METRICS_ENABLED";
        assert_eq!(under(&[(switch, "true")]).unwrap().metrics, Exporter::Prometheus);
        assert_eq!(under(&[exporter, (switch, "false")]).unwrap().metrics, Exporter::Disable);
        for variable in [(switch, "maybe"), ("OTEL_EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:1")] {
            assert!(under(&[variable]).unwrap_err().to_string().starts_with(variable.0));
        }
    }
}
