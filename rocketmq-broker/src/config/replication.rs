//! The keys of replication, checked against each other.

use std::net::{IpAddr, SocketAddr};

use rocketmq_runtime::config::ConfigError;

use super::{BrokerConfig, BrokerRole, Listener};
use crate::replication::{Controlled, Mode, Replication};

/// How a broker takes part in a replica group.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ValidatedReplication {
    /// The node's settings.
    pub node: Replication,
    /// Where the HA port listens.
    pub bind: SocketAddr,
}

impl BrokerConfig {
    /// None for a master that waits for nobody and has no HA port.
    pub(super) fn resolve_replication(
        &self,
        main: &Listener,
    ) -> Result<Option<ValidatedReplication>, ConfigError> {
        let (broker, store) = (&self.broker, &self.store);
        let id_key = "broker.brokerIdentity.brokerId";
        let controllers = broker.controllers.addresses().to_vec();
        let mode = match (broker.controlled, store.role, u64::try_from(broker.id)) {
            (true, ..) if controllers.is_empty() => {
                return Err(self.error("broker.enableControllerMode", "it needs `controllerAddr`"));
            }
            (true, ..) if broker.heartbeat_timeout.get() < 2 * broker.heartbeat_interval.get() => {
                let problem = "it must be at least twice `brokerHeartbeatInterval`";
                return Err(self.error("broker.controllerHeartBeatTimeoutMills", problem));
            }
            (true, ..) => Mode::Controlled(Controlled {
                controllers,
                interval: broker.heartbeat_interval.millis(),
                timeout: broker.heartbeat_timeout.millis(),
                priority: broker.election_priority.get() as u32,
            }),
            (false, BrokerRole::Slave, Ok(id @ 1..)) => Mode::Replica { id },
            (false, BrokerRole::Slave, _) => {
                return Err(self.error(id_key, "a replica's id is 1 or more"));
            }
            (false, _, Ok(0)) => Mode::Master,
            (false, ..) => return Err(self.error(id_key, "a master's id is 0")),
        };
        if matches!(mode, Mode::Replica { .. })
            && store.ha_master.is_none()
            && main.name_servers.is_empty()
        {
            return Err(self
                .error("store.brokerRole", "a replica needs `namesrvAddr` or `haMasterAddress`"));
        }

        let (wanted, least) =
            (store.in_sync_replicas.get() as usize, store.min_in_sync_replicas.get() as usize);
        let (waits, min_copies) = match (&mode, store.role) {
            (Mode::Controlled(_), _) => (store.all_ack || wanted.max(least) > 1, wanted.max(least)),
            (_, BrokerRole::SyncMaster) if store.degrades => (true, least),
            (_, BrokerRole::SyncMaster) => (true, wanted.max(least).max(2)),
            (Mode::Master, _) if wanted.max(least) > 1 => {
                return Err(
                    self.error("store.brokerRole", "only a SYNC_MASTER waits for `inSyncReplicas`")
                );
            }
            _ => (false, 1),
        };
        if mode == Mode::Master && !waits && store.ha_port.is_none() && store.ha_address.is_none() {
            return Ok(None);
        }
        let ip: IpAddr = store.ha_address.unwrap_or(main.bind.ip());
        let bind = SocketAddr::new(ip, store.ha_port.unwrap_or(self.default_ha_port()));
        let (patience, forwarding) = (store.replica_patience.millis(), broker.forwarding.millis());
        Ok(Some(ValidatedReplication {
            node: Replication { mode, waits, min_copies, patience, forwarding },
            bind,
        }))
    }

    /// One above the port for clients, or a free one if that is.
    pub fn default_ha_port(&self) -> u16 {
        if self.broker.port == 0 { 0 } else { self.broker.port.saturating_add(1) }
    }
}
