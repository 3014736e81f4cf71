//! What a process's environment adds to its security settings.

use std::fs;
use std::path::{Path, PathBuf};

use rocketmq_remoting::transport::{ClientTls, Identity, Tls, TlsError, Trust};
use rocketmq_runtime::config::decode_exact_text;
use rocketmq_runtime::process::{Environment, EnvironmentError};
use rocketmq_runtime::security::{ENFORCED_MATERIAL, PROFILE, is_enforced};

use super::{SecurityConfig, credentials};
use crate::Credentials;
use crate::guard::check_acl_file;

/// What `secure-enforced` has mounted for the guard.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Mounted {
    pub administrator: Credentials,
    pub policy: PathBuf,
}

impl SecurityConfig {
    /// For a binary: finds RocketMQ 4's ACL files under `ROCKETMQ_HOME`, and under the profile
    /// `secure-enforced` reads all that its variables name. Errors quote no value.
    pub fn apply_environment(&mut self, environment: &Environment) -> Result<(), EnvironmentError> {
        if let Some(home) = environment.text("ROCKETMQ_HOME") {
            self.conf_directory = Some(Path::new(home).join("conf"));
        }
        if !is_enforced(environment) {
            return Ok(());
        }
        if !(self.authenticates() && self.authorizes()) {
            let problem =
                "secure-enforced needs `authenticationEnabled` and `authorizationEnabled`";
            return Err(EnvironmentError::new(PROFILE, problem));
        }
        let [anchor, certificate, key, provider, identity, policy] = ENFORCED_MATERIAL;
        if environment.text(provider) != Some("mounted-files") {
            return Err(EnvironmentError::new(
                provider,
                "secure-enforced needs it to be `mounted-files`",
            ));
        }
        let path = |name| {
            let path = environment.text(name).map(PathBuf::from).filter(|path| path.is_file());
            path.ok_or_else(|| {
                EnvironmentError::new(name, "secure-enforced needs it to name a file")
            })
        };

        let files = [(anchor, path(anchor)?), (certificate, path(certificate)?), (key, path(key)?)];
        let [authorities, chain, private] = files.clone().map(|(_, path)| path);
        let tls = ClientTls {
            trust: Trust::Authorities(authorities),
            identity: Some(Identity { chain, key: private }),
        };
        Tls::new(tls).map_err(|error| match error {
            TlsError::File { path, problem } => {
                let at_fault = files.iter().find(|(_, file)| *file == path);
                EnvironmentError::new(at_fault.map_or(PROFILE, |(name, _)| name), problem)
            }
            error => EnvironmentError::new(key, error),
        })?;

        let json = fs::read(path(identity)?).and_then(|bytes| decode_exact_text(&bytes));
        let json = json.map_err(|cause| EnvironmentError::new(identity, cause))?;
        let administrator = credentials(&json).map_err(|it| EnvironmentError::new(identity, it))?;
        let policy_file = path(policy)?;
        check_acl_file(&policy_file).map_err(|error| {
            let line = error.line.map(|line| format!("line {line}: ")).unwrap_or_default();
            EnvironmentError::new(policy, line + &error.problem)
        })?;
        self.mounted = Some(Mounted { administrator, policy: policy_file });
        Ok(())
    }
}
