//! Settings that were changed on request, kept in the data directory for the next start.
//!
//! Without them a restart would shorten a retention that was raised, and delete messages. The
//! operator's own file is never written, and the later word counts: a change lapses once that file
//! gives its key another value than it had at the time.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use rocketmq_runtime::config::{Key, decode_exact_text};
use rocketmq_runtime::{BoxError, replace_file};
use serde::{Deserialize, Serialize};

use super::{BrokerConfig, Format, LiveConfig, SCHEMA};

const FILE: &str = "settings.json";

#[derive(Deserialize, Serialize)]
struct Change {
    configured: String,
    value: String,
}

/// Where the changes are kept, and what they are changes of.
#[derive(Clone, Debug)]
pub(crate) struct RemoteChanges {
    path: PathBuf,
    configured: BTreeMap<&'static str, String>,
}

impl RemoteChanges {
    /// Applies to `config` the changes in `directory` that have not lapsed. It blocks.
    pub(super) fn restore(directory: &Path, config: &mut BrokerConfig) -> Result<Self, BoxError> {
        let configured = settable().map(|(name, key)| (name, key.value(config))).collect();
        let changes = Self { path: directory.join(FILE), configured };
        changes.apply(config).map_err(|cause| format!("{}: {cause}", changes.path.display()))?;
        Ok(changes)
    }

    fn apply(&self, config: &mut BrokerConfig) -> Result<(), BoxError> {
        let stored: BTreeMap<String, Change> = match fs::read(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            bytes => serde_json::from_str(&decode_exact_text(&bytes?)?)?,
        };
        let mut has_lapsed = false;
        for (name, Change { configured, value }) in stored {
            match settable().find(|(known, _)| *known == name) {
                Some((_, key)) if key.value(config) == configured => {
                    key.assign(config, &value).map_err(|problem| format!("`{name}`: {problem}"))?;
                    tracing::info!("`{name}` is {value}, as was set remotely, not {configured}");
                }
                Some(_) => has_lapsed = true,
                None => return Err(format!("{name:?} cannot be set remotely").into()),
            }
        }
        // Or they would return if the operator's file went back to its old value.
        if has_lapsed { Ok(self.store(config)?) } else { Ok(()) }
    }

    /// Keeps all in which `config` differs from what was configured. It blocks.
    pub(super) fn store(&self, config: &BrokerConfig) -> io::Result<()> {
        let changes: BTreeMap<_, _> = settable()
            .map(|(name, key)| {
                (
                    name,
                    Change { configured: self.configured[name].clone(), value: key.value(config) },
                )
            })
            .filter(|(_, change)| change.value != change.configured)
            .collect();
        replace_file(&self.path, &serde_json::to_vec_pretty(&changes)?)
    }
}

fn settable() -> impl Iterator<Item = (&'static str, &'static Key<BrokerConfig>)> {
    let named = SCHEMA.keys.iter().map(|key| (key.name(Format::Properties), key));
    named.filter(|(name, _)| LiveConfig::REMOTELY_SETTABLE.contains(name))
}
