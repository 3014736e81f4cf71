//! What may change while the broker runs: a few settings on request, and the log filter.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rocketmq_remoting::{Refusal, ResponseCode};
use rocketmq_runtime::config::UpdateError;
use rocketmq_runtime::{LogFilter, TelemetryRuntimeGuard};

use super::{BrokerConfig, ConfigError, Format, RemoteChanges, SCHEMA, Source};
use crate::{Broker, Pending};

const RELOAD_PERIOD: Duration = Duration::from_secs(1);

/// The settings of a running broker, as `mqadmin` reads and changes them. Clones share them.
#[derive(Clone, Debug)]
pub struct LiveConfig {
    broker: Broker,
    config: Arc<Mutex<BrokerConfig>>,
    /// Locked while its file is written.
    changes: Option<Arc<Mutex<RemoteChanges>>>,
}

impl LiveConfig {
    /// The keys that a remote request may change. None names a path or an address.
    pub const REMOTELY_SETTABLE: [&str; 16] = [
        "brokerPermission",
        "autoCreateTopicEnable",
        "autoCreateSubscriptionGroup",
        "defaultTopicQueueNums",
        "traceTopicEnable",
        "enablePropertyFilter",
        "recallMessageEnable",
        "waitTimeMillsInSendQueue",
        "transactionTimeOut",
        "transactionCheckInterval",
        "transactionCheckMax",
        "maxLiteSubscriptionCount",
        "fileReservedTime",
        "maxMessageSize",
        "timerMaxDelaySec",
        "maxLmqConsumeQueueNum",
    ];

    /// The settings of `broker`, which was opened with those of `config`.
    pub fn new(broker: Broker, config: BrokerConfig) -> Self {
        Self { broker, config: Arc::new(config.into()), changes: None }
    }

    /// Keeps each update for the next start.
    pub(crate) fn keeping(self, changes: Option<RemoteChanges>) -> Self {
        Self { changes: changes.map(|changes| Arc::new(changes.into())), ..self }
    }

    /// The same settings, for the broker that a change of role has opened.
    pub(crate) fn of(&self, broker: Broker) -> Self {
        Self { broker, ..self.clone() }
    }

    /// The settings in force, under Apache's names and in the syntax of a properties file.
    pub fn properties(&self) -> String {
        SCHEMA.to_properties(&self.config.lock())
    }

    /// Applies all of `properties` or none of them.
    pub async fn update(&self, properties: &[u8]) -> Result<Pending<()>, Refusal> {
        // In force first, since a shorter retention is how a full disk gets room again.
        let pending = self.apply(properties)?;
        self.keep().await.map_err(|cause| {
            let remark = format!("it is in force, but will not outlive a restart: {cause}");
            Refusal::new(ResponseCode::SYSTEM_ERROR, remark)
        })?;
        Ok(pending)
    }

    async fn keep(&self) -> io::Result<()> {
        let Some(changes) = self.changes.clone() else { return Ok(()) };
        let config = self.config.clone();
        let store = move || {
            let changes = changes.lock();
            let latest = config.lock().clone();
            changes.store(&latest)
        };
        tokio::task::spawn_blocking(store).await?
    }

    fn apply(&self, properties: &[u8]) -> Result<Pending<()>, Refusal> {
        let mut config = self.config.lock();
        let updated = SCHEMA.update(config.clone(), properties, &Self::REMOTELY_SETTABLE).map_err(
            |error| {
                let is_forbidden = matches!(error, UpdateError::NotAllowed { .. });
                Refusal::new(
                    if is_forbidden {
                        ResponseCode::NO_PERMISSION
                    } else {
                        ResponseCode::INVALID_PARAMETER
                    },
                    error,
                )
            },
        )?;
        let pending = self.broker.reconfigure(updated.settings());
        let pending = pending.map_err(|error| Refusal::new(ResponseCode::SYSTEM_ERROR, error))?;
        *config = updated;
        tracing::info!("settings changed remotely: {}", String::from_utf8_lossy(properties).trim());
        Ok(pending)
    }
}

/// Applies the filter in `file` whenever it comes to differ from the one last found there.
pub(crate) async fn follow_log_filter(
    file: (PathBuf, Format),
    found: LogFilter,
    telemetry: TelemetryRuntimeGuard,
) {
    let mut last = Ok(found);
    loop {
        tokio::time::sleep(RELOAD_PERIOD).await;
        let (path, format) = file.clone();
        let read = move || read_log_filter(&path, format);
        let Ok(found) = tokio::task::spawn_blocking(read).await else { return };
        match &found {
            _ if found == last => {}
            Ok(filter) if telemetry.set_filter(filter.clone()) => {
                tracing::warn!("the log filter is now `{filter}`")
            }
            Ok(_) => {
                tracing::warn!("the log filter stays as it is: logging belongs to the host program")
            }
            Err(error) => tracing::warn!("the log filter stays as it is: {error}"),
        }
        last = found;
    }
}

/// Reads only the keys of logging, since the file may also hold keys of the broker's host.
fn read_log_filter(path: &Path, format: Format) -> Result<LogFilter, ConfigError> {
    let is_for_logging = |name: &str| {
        let mut keys = SCHEMA.keys.iter().filter(|key| key.path.starts_with("logging."));
        name.starts_with("logging.") || keys.any(|key| key.name(format) == name)
    };
    let mut source = Source::read(path, Some(format))?;
    source.assignments.retain(|assignment| is_for_logging(&assignment.key));
    Ok(BrokerConfig::from_source(source)?.logging.filter)
}
