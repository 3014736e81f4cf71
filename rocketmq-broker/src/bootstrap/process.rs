//! What a binary does before it starts a broker.

use std::net::IpAddr;

use rocketmq_runtime::BoxError;
use rocketmq_runtime::process::{Environment, Process};

use super::Builder;
use crate::config::ValidatedBrokerConfig;

impl Builder {
    /// For a binary: installs logging, and starts the process if the security profile allows the
    /// broker's addresses and its `other_binds`. `log_filter` is the value of `--log-filter`.
    pub fn for_binary(
        config: ValidatedBrokerConfig,
        environment: &Environment,
        log_filter: Option<&str>,
        other_binds: &[IpAddr],
    ) -> Result<(Self, Process), BoxError> {
        let telemetry = config.install_logging(environment, log_filter)?;
        let binds = [&config.bind_addresses()[..], other_binds].concat();
        let process =
            Process::start_with(environment, &binds, config.sections().security.protection())?;
        let builder = Self::new(process.context.child("broker"), telemetry);
        Ok((builder.with_validated_config(config), process))
    }
}
