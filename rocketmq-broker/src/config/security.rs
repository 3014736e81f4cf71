//! The broker's security settings, beyond those that every server has.

use std::io;
use std::path::{Path, PathBuf};

use rocketmq_auth::MaintenancePolicy;
use rocketmq_runtime::BoxError;

use super::{BrokerConfig, ConfigError, ValidatedBrokerConfig};

/// Where users are kept, under the data directory, unless `authConfigPath` says otherwise.
pub(crate) const AUTH_DIRECTORY: &str = "auth";

impl BrokerConfig {
    /// Fills in the directory of users, and checks the rest.
    pub(super) fn resolve_security(&mut self, store_root: &Path) -> Result<(), ConfigError> {
        self.security.validate().map_err(|error| self.at_its_line(error))?;
        if self.security.authenticates() && self.security.access.directory.is_none() {
            if self.is_set("broker.authConfigPath") {
                return Err(self.error("broker.authConfigPath", "authentication needs a directory"));
            }
            self.security.access.directory = Some(store_root.join(AUTH_DIRECTORY));
        }
        let maintenance = &self.maintenance;
        let is_whole = maintenance.policy.is_some() && maintenance.root.is_some();
        let problem = match maintenance.enabled {
            true if !self.security.authorizes() => {
                "it needs `authenticationEnabled` and `authorizationEnabled`"
            }
            true if !is_whole => "it needs `maintenancePolicyPath` and `maintenanceCheckpointRoot`",
            _ => return Ok(()),
        };
        Err(self.error("broker.maintenanceEnabled", problem))
    }

    /// `error` begins with the last parts of a key, as every server's file has them.
    fn at_its_line(&self, error: ConfigError) -> ConfigError {
        let name = error.problem.split('`').nth(1).unwrap_or_default();
        match self.origin.lines.keys().find(|key| key.ends_with(name)) {
            Some(key) => ConfigError { problem: error.problem, ..self.error(key, "") },
            None => error,
        }
    }
}

impl ValidatedBrokerConfig {
    /// The maintenance policy and the directory of checkpoints, if maintenance is on. It blocks.
    pub(crate) fn open_maintenance(
        &self,
    ) -> Result<Option<(MaintenancePolicy, PathBuf)>, BoxError> {
        let section = &self.sections().maintenance;
        let (true, Some(policy), Some(root)) = (section.enabled, &section.policy, &section.root)
        else {
            return Ok(None);
        };
        let policy =
            MaintenancePolicy::load(policy, section.policy_version.get(), &section.policy_sha256)?;
        let root = resolved(root)?;
        for data in [self.store_root(), self.commit_log()] {
            let data = resolved(data)?;
            if root.starts_with(&data) || data.starts_with(&root) {
                let problem = "it may neither lie in the data directory nor hold it";
                return Err(self
                    .sections()
                    .error("broker.maintenanceCheckpointRoot", problem)
                    .into());
            }
        }
        Ok(Some((policy, root)))
    }
}

/// `path` without links or `..`, though its last parts need not exist.
fn resolved(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    match (path.canonicalize(), path.parent(), path.file_name()) {
        (Err(_), Some(parent), Some(name)) => Ok(resolved(parent)?.join(name)),
        (found, ..) => found,
    }
}
