//! The broker's configuration: as written, and validated.
//!
//! A [`BrokerConfig`] comes from a file, in TOML or in Apache's properties, or from code.
//! [`validate`](BrokerConfig::validate) checks its settings against each other and works out those
//! that follow from them.
//!
//! ```
//! use rocketmq_broker::config::{BrokerConfig, Format, Source};
//!
//! let file = Source::parse("broker.conf", Format::Properties, b"brokerIP1 = mq.example.com")?;
//! let mut config = BrokerConfig::from_source(file)?;
//! config.broker.port = 20911;
//!
//! let config = config.validate()?;
//! assert_eq!(config.listeners()[0].bind.to_string(), "0.0.0.0:20911");
//! # Ok::<(), rocketmq_broker::config::ConfigError>(())
//! ```

mod address;
mod foreign;
mod live;
mod reference;
mod remote_changes;
mod replication;
mod sections;
mod security;
mod storage;
mod validated;
mod values;

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

pub use address::{AddressError, Advertised, NameServers};
pub use live::LiveConfig;
pub(crate) use live::follow_log_filter;
pub(crate) use remote_changes::RemoteChanges;
pub use replication::ValidatedReplication;
use rocketmq_auth::{SecurityConfig, security_keys};
use rocketmq_runtime::config::{Assignment, Key, Loaded, Schema};
pub use rocketmq_runtime::config::{Bounded, ConfigError, ConversionReport, Format, Source};
use rocketmq_runtime::observe::ObservabilityConfig;
use rocketmq_runtime::{holds_observability, observability_keys};
pub use sections::{
    BrokerSection, ListenerSection, LoggingSection, MaintenanceSection, StoreSection, TierSection,
};
pub(crate) use security::AUTH_DIRECTORY;
pub use validated::{Listener, MAIN_LISTENER, ValidatedBrokerConfig};
pub use values::{
    BrokerRole, DelayLevels, FlushDiskType, Name, StorageLevel, StorePlugIn, StoreType,
    TierProvider,
};

holds_observability!(BrokerConfig);
const KEYS: &[Key<BrokerConfig>] = observability_keys!(sections::KEYS);
const SCHEMA: Schema<BrokerConfig> = Schema {
    keys: &security_keys!(BrokerConfig: KEYS, "broker.", "broker.brokerServerConfig.tlsConfig."),
    foreign: foreign::KEYS,
};
const LISTENER_SCHEMA: Schema<ListenerSection> =
    Schema { keys: sections::LISTENER_KEYS, foreign: &[] };
const LISTENER_PREFIX: &str = "broker.listeners.";

/// A broker's settings, each valid in itself.
#[derive(Clone, Debug, Default)]
pub struct BrokerConfig {
    /// Identity, network and messaging rules.
    pub broker: BrokerSection,
    /// Further listeners by name, for clients on other networks.
    pub listeners: BTreeMap<String, ListenerSection>,
    /// The log of messages.
    pub store: StoreSection,
    /// A second home for its older part.
    pub tier: TierSection,
    /// The log for operators.
    pub logging: LoggingSection,
    /// Metrics.
    pub observability: ObservabilityConfig,
    /// Authentication, authorization and TLS.
    pub security: SecurityConfig,
    /// Checkpoints on request.
    pub maintenance: MaintenanceSection,
    origin: Origin,
}

/// Where the settings came from.
#[derive(Clone, Debug, Default)]
struct Origin {
    file: Option<(PathBuf, Format)>,
    lines: HashMap<String, usize>,
    report: ConversionReport,
}

impl BrokerConfig {
    /// Reads a file, in `format` or else in the one that its extension stands for.
    pub fn load(path: impl AsRef<Path>, format: Option<Format>) -> Result<Self, ConfigError> {
        Self::from_source(Source::read(path.as_ref(), format)?)
    }

    /// The defaults, with the assignments of `source` over them.
    pub fn from_source(mut source: Source) -> Result<Self, ConfigError> {
        let listeners = take_listeners(&mut source);
        let Loaded { mut config, mut report, lines } = SCHEMA.load(&source, Self::default())?;
        let mut lines: HashMap<_, _> =
            lines.into_iter().map(|(key, line)| (key.to_owned(), line)).collect();

        for (name, assignments) in listeners {
            let prefix = format!("{LISTENER_PREFIX}{name}");
            lines.extend(assignments.first().map(|first| (prefix.clone(), first.line)));
            let listener = Source { assignments, ..source.clone() };
            let loaded = LISTENER_SCHEMA.load(&listener, ListenerSection::default())?;
            report
                .entries
                .extend(loaded.report.entries.into_iter().map(|entry| entry.within(&prefix)));
            config.listeners.insert(name, loaded.config);
        }
        // The older spelling yields to the newer one.
        if let Some(filter) =
            config.logging.older_filter.take().filter(|_| !lines.contains_key("logging.filter"))
        {
            config.logging.filter = filter;
        }

        config.security.conf_directory = source.path.parent().map(Into::into);
        config.origin = Origin { file: Some((source.path, source.format)), lines, report };
        Ok(config)
    }

    /// What became of each key of the file.
    pub fn report(&self) -> &ConversionReport {
        &self.origin.report
    }

    /// The file that was read, and its format.
    pub fn file(&self) -> Option<(&Path, Format)> {
        self.origin.file.as_ref().map(|(path, format)| (path.as_path(), *format))
    }

    /// Whether the file sets the key with this canonical name.
    pub fn is_set(&self, key: &str) -> bool {
        self.origin.lines.contains_key(key)
    }

    /// Keeps messages and log files under `directory`, whatever the file says.
    pub fn set_data_directory(&mut self, directory: impl Into<PathBuf>) {
        (self.broker.root, self.store.root, self.store.commit_log) =
            (None, Some(directory.into()), None);
    }

    /// Every canonical key with its value.
    pub fn values(&self) -> Vec<(String, String)> {
        let listeners = self.listeners.iter().flat_map(|(name, listener)| {
            LISTENER_SCHEMA.keys.iter().map(move |key| {
                (format!("{LISTENER_PREFIX}{name}.{}", key.path), key.value(listener))
            })
        });
        SCHEMA
            .keys
            .iter()
            .map(|key| (key.path.to_owned(), key.value(self)))
            .chain(listeners)
            .collect()
    }

    /// An error about `key`, at its line if the file sets it.
    pub fn error(&self, key: &str, problem: impl std::fmt::Display) -> ConfigError {
        let line = self.origin.lines.get(key).copied();
        let file = line.and(self.file()).map(|(path, _)| path.to_owned());
        ConfigError { file, line, problem: format!("`{key}`: {problem}") }
    }
}

/// Takes the assignments to `broker.listeners.NAME.KEY` out of `source`, as `KEY` by `NAME`.
fn take_listeners(source: &mut Source) -> BTreeMap<String, Vec<Assignment>> {
    let mut listeners = BTreeMap::<_, Vec<_>>::new();
    source.assignments.retain(|assignment| {
        let parts =
            assignment.key.strip_prefix(LISTENER_PREFIX).and_then(|rest| rest.split_once('.'));
        if let Some((name, key)) = parts {
            listeners
                .entry(name.to_owned())
                .or_default()
                .push(Assignment { key: key.into(), ..assignment.clone() });
        }
        parts.is_none()
    });
    listeners
}
