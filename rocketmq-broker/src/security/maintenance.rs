//! The four maintenance requests: capabilities, checkpoint, verify and restore-verify.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use rocketmq_auth::{Guard, MaintenancePolicy};
use rocketmq_common::Timestamp;
use rocketmq_remoting::{Frame, Reply, RequestCode, ResponseCode};
use rocketmq_runtime::BoxError;
use serde::Deserialize;
use serde_json::json;

use super::checkpoint::{Artifact, Checkpoint, GoOn, Manifest, Names, Offsets, StorageIdentity};
use crate::Broker;

const BACKEND: &str = "local_file";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Order {
    #[serde(flatten)]
    names: Names,
    member_id: String,
    storage_identity: StorageIdentity,
    /// The least that the checkpoint must hold.
    offsets: Offsets,
}

#[derive(Debug)]
pub(crate) struct Maintenance {
    guard: Guard,
    policy: MaintenancePolicy,
    root: PathBuf,
    /// The ids of the checkpoints that are being made or verified.
    busy: Mutex<BTreeSet<String>>,
}

fn invalid(problem: impl Display) -> Reply {
    Reply::new(ResponseCode::INVALID_PARAMETER, problem)
}

fn failed(problem: impl Display) -> Reply {
    Reply::new(ResponseCode::SYSTEM_ERROR, problem)
}

impl Maintenance {
    pub fn new(guard: Guard, policy: MaintenancePolicy, root: PathBuf) -> Self {
        Self { guard, policy, root, busy: Mutex::default() }
    }

    pub fn serves(code: RequestCode) -> bool {
        use RequestCode::*;
        matches!(
            code,
            GetMaintenanceCapabilities
                | CreateCheckpoint
                | VerifyCheckpoint
                | VerifyCheckpointRestore
        )
    }

    pub async fn answer(
        self: Arc<Self>,
        broker: Broker,
        code: RequestCode,
        request: Frame,
        peer: SocketAddr,
    ) -> Result<Reply, Reply> {
        let deadline = self.policy.authorize(&self.guard, &request, peer)?;
        match code {
            RequestCode::GetMaintenanceCapabilities => return Ok(self.capabilities(&broker)),
            RequestCode::CreateCheckpoint => {
                return self.create(broker, request.json()?, deadline).await;
            }
            _ => {}
        }
        let manifest: Manifest = request.json()?;
        manifest.check().map_err(invalid)?;
        if code == RequestCode::VerifyCheckpoint {
            return Ok(Reply::ok().json(&manifest));
        }
        let id = manifest.artifact.names.checkpoint_id.clone();
        self.work_on(broker, id.clone(), deadline, move |checkpoint, go_on| {
            checkpoint.verify(&manifest, go_on)
        })
        .await?;
        Ok(Reply::ok().json(&json!({
            "checkpointId": id,
            "checksumVerified": true,
            "offsetsVerified": true,
            "storageIdentityVerified": true,
        })))
    }

    fn capabilities(&self, broker: &Broker) -> Reply {
        let (budget, identity) =
            (self.policy.resource_budget, StorageIdentity::of(broker.store().extent()));
        Reply::ok().json(&json!({
            "schemaVersion": 1,
            "policyId": self.policy.policy_id,
            "policyVersion": self.policy.policy_version,
            "operations": ["capabilities", "create_store_checkpoint", "verify_checkpoint", "restore_verify"],
            "maxCheckpointBytes": budget.max_checkpoint_bytes,
            "maxStoreMembers": budget.max_store_members,
            "maxConcurrentOperations": budget.max_concurrent_operations,
            "store": { "memberId": broker.settings().broker_name, "backend": BACKEND, "storageIdentity": identity },
        }))
    }

    /// Repeating an order returns the manifest that it got the first time.
    async fn create(
        self: Arc<Self>,
        broker: Broker,
        order: Order,
        deadline: Timestamp,
    ) -> Result<Reply, Reply> {
        let Order { names, member_id, storage_identity, offsets } = order;
        names.check().and(offsets.check()).map_err(invalid)?;
        let backup = broker.store().plan_backup().await.map_err(failed)?;
        let (end, budget) = (backup.extent.end, self.policy.resource_budget.max_checkpoint_bytes);
        if member_id != broker.settings().broker_name
            || storage_identity != StorageIdentity::of(backup.extent)
        {
            return Err(invalid("`memberId` and `storageIdentity` are not those of this store"));
        }
        if offsets.durable_offset > end {
            return Err(invalid(format!("`durableOffset` lies past the end of the log, {end}")));
        }
        if backup.bytes() > budget.get() {
            return Err(failed(format!(
                "the log has {} bytes, and the policy allows {budget}",
                backup.bytes()
            )));
        }

        let (guard, now) = (self.guard.clone(), broker.clock().now());
        let made = self.work_on(
            broker,
            names.checkpoint_id.clone(),
            deadline,
            move |checkpoint, go_on| {
                match checkpoint.manifest()? {
                    Some(known)
                        if known.artifact.names == names
                            && known.storage_identity == storage_identity =>
                    {
                        return Ok(known);
                    }
                    Some(_) => return Err("another checkpoint has this id".into()),
                    None => {}
                }
                let uri = format!("file://{}", checkpoint.0.display());
                checkpoint.create((&backup, &guard.roster()), go_on, |length_bytes, sha256| {
                    Manifest {
                        artifact: Artifact {
                            names,
                            created_at_unix_millis: now.0,
                            length_bytes,
                            sha256,
                            uri,
                        },
                        member_id,
                        backend: BACKEND.into(),
                        offsets: Offsets::at(end),
                        storage_identity,
                        wal_retained: true,
                        persistent_volume_retained: true,
                    }
                })
            },
        );
        Ok(Reply::ok().json(&made.await?))
    }

    /// Runs `work` on a thread, within the policy's budget and until `deadline`.
    async fn work_on<T: Send + 'static>(
        self: Arc<Self>,
        broker: Broker,
        id: String,
        deadline: Timestamp,
        work: impl FnOnce(&Checkpoint, GoOn) -> Result<T, BoxError> + Send + 'static,
    ) -> Result<T, Reply> {
        let run = move || {
            let mut busy = self.busy.lock();
            if busy.len() >= self.policy.resource_budget.max_concurrent_operations.get() as usize
                || !busy.insert(id.clone())
            {
                return Err(Reply::new(
                    ResponseCode::SYSTEM_BUSY,
                    "other maintenance is in progress",
                ));
            }
            drop(busy);
            let go_on = || match broker.progress().ended() {
                Some(why) => Err(why.clone().into()),
                None if broker.clock().now() >= deadline => {
                    Err("the request's deadline has passed".into())
                }
                None => Ok(()),
            };
            let done = work(&Checkpoint(self.root.join(&id)), &go_on);
            self.busy.lock().remove(&id);
            done.inspect_err(
                |error| tracing::warn!(%error, "maintenance of the checkpoint {id} failed"),
            )
            .map_err(failed)
        };
        tokio::task::spawn_blocking(run).await.map_err(failed)?
    }
}
