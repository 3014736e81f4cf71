//! What operators ask of the controller, mostly through `mqadmin`.

use std::collections::BTreeSet;
use std::time::Duration;

use openraft::ChangeMembers;
use openraft::async_runtime::WatchReceiver;
use rocketmq_remoting::header::{
    ControllerMetadata, ElectMaster, ElectMasterReply, ForgetBrokers, SetControllers,
};
use rocketmq_remoting::{Refusal, Reply, ResponseCode};
use serde_json::json;
use tokio::time::{Instant, timeout};

use super::groups::{Command, Group};
use super::{Controller, Id, Peers};

/// `mqadmin` waits three seconds.
const HANDOVER_TIMEOUT: Duration = Duration::from_millis(2800);
const CHANGE_TIMEOUT: Duration = Duration::from_secs(20);

fn invalid(remark: impl ToString) -> Refusal {
    Refusal::new(ResponseCode::INVALID_PARAMETER, remark)
}

impl Controller {
    fn peers(&self) -> Peers {
        let membership = self.0.raft.server_metrics().borrow_watched().membership_config.clone();
        let membership = membership.membership();
        let address = |id: Id| Some((id.0.clone(), membership.get_node(&id)?.addr.clone()));
        Peers(membership.voter_ids().filter_map(address).collect())
    }

    async fn group(&self, name: &str) -> Result<Group, Refusal> {
        self.confirm_lead().await?;
        let group = self.0.groups.borrow().0.get(name).cloned();
        group.ok_or_else(|| invalid(format!("no replica group is called {name:?}")))
    }

    fn is_alive(&self, name: &str, group: &Group, id: u64) -> bool {
        self.presence().is_alive(name, group, id, Instant::now())
    }

    pub(super) fn metadata(&self) -> Reply {
        let (leader_id, leader_address) = self.leader().unzip();
        Reply::ok().header(&ControllerMetadata {
            group: &self.0.settings.group,
            leader_id: leader_id.as_deref(),
            leader_address: leader_address.as_deref(),
            is_leader: self.is_leader(),
            peers: &self.peers().to_string(),
        })
    }

    pub(super) async fn sync_state_sets(&self, names: Vec<String>) -> Result<Reply, Refusal> {
        self.confirm_lead().await?;
        let (groups, mut table) = (self.0.groups.borrow().clone(), serde_json::Map::new());
        for (name, group) in names.iter().filter_map(|name| groups.0.get_key_value(name)) {
            let mut replicas = [Vec::new(), Vec::new()];
            for (&id, member) in &group.members {
                let alive = self.is_alive(name, group, id);
                let replica = json!({"brokerName": name, "brokerId": id, "brokerAddress": member.address, "alive": alive});
                replicas[usize::from(group.sync_set.contains(&id))].push(replica);
            }
            let (id, address) = group.view(0).master.map(|m| (m.id, m.member.address)).unzip();
            let info = json!({
                "masterBrokerId": id, "masterAddress": address,
                "masterEpoch": group.epoch, "syncStateSetEpoch": group.sync_set_epoch,
                "inSyncReplicas": replicas[1], "notInSyncReplicas": replicas[0],
            });
            table.insert(name.clone(), info);
        }
        Ok(Reply::ok().json(&json!({ "replicasInfoTable": table })))
    }

    /// Asks the master to finish what it has begun and step down, and waits for the election.
    pub(super) async fn hand_over(&self, request: ElectMaster<'_>) -> Result<Reply, Refusal> {
        let (name, id) = (request.broker_name, request.broker_id as u64);
        let before = self.group(name).await?;
        if before.master.is_some_and(|(master, _)| master == id) {
            return Err(invalid(format!("broker {id} is the master already")));
        }
        if !before.sync_set.contains(&id) || !self.is_alive(name, &before, id) {
            return Err(invalid(format!(
                "broker {} is not a live member of the sync-state set",
                request.broker_id
            )));
        }
        self.presence().handovers.insert(name.to_owned(), (before.epoch, id));
        self.0.groups.send_modify(|_| ());
        let mut changes = self.0.groups.subscribe();
        let elected = changes.wait_for(|groups| groups.0[name].epoch > before.epoch);
        drop(timeout(HANDOVER_TIMEOUT, elected).await);
        self.presence().handovers.remove(name);

        let after = self.group(name).await?;
        let Some(master) = after.view(0).master.filter(|master| master.id == id) else {
            return Err(Refusal::new(
                ResponseCode::SYSTEM_ERROR,
                format!("broker {id} has not become the master"),
            ));
        };
        let addresses =
            after.members.iter().map(|(id, member)| (id.to_string(), json!(member.address)));
        let members = json!({"cluster": after.cluster, "brokerName": name, "brokerAddrs": serde_json::Map::from_iter(addresses)});
        let Group { epoch, sync_set_epoch, .. } = after;
        let header = ElectMasterReply {
            master_id: id,
            master_address: &master.member.address,
            epoch,
            sync_set_epoch,
        };
        Ok(Reply::ok()
            .header(&header)
            .json(&json!({"brokerMemberGroup": members, "syncStateSet": after.sync_set})))
    }

    pub(super) async fn forget(&self, request: ForgetBrokers<'_>) -> Result<Reply, Refusal> {
        let (name, group) = (request.broker_name, self.group(request.broker_name).await?);
        let listed = request.ids.split(';').filter(|id| !id.is_empty());
        let parse =
            |id: &str| id.trim().parse().map_err(|_| invalid(format!("{id:?} is not a broker id")));
        let mut ids = listed.map(parse).collect::<Result<BTreeSet<u64>, _>>()?;
        if ids.is_empty() {
            ids.extend(group.members.keys());
        }
        for &id in ids.iter().filter(|_| !request.even_if_alive) {
            if self.is_alive(name, &group, id) {
                return Err(invalid(format!("broker {id} is alive")));
            }
        }
        self.propose(Command::Forget { group: name.to_owned(), ids }).await.map(|_| Reply::ok())
    }

    /// New controllers catch up first, and then all changes take effect at once.
    pub(super) async fn set_controllers(
        &self,
        request: SetControllers<'_>,
    ) -> Result<Reply, Refusal> {
        let wanted: Peers = request.peers.parse().map_err(invalid)?;
        self.confirm_lead().await?;
        let current = self.peers();
        if let Some((id, _)) =
            wanted.0.iter().find(|(id, at)| current.0.get(*id).is_some_and(|old| old != *at))
        {
            return Err(invalid(format!(
                "the controller {id:?} cannot move: add it under a new id"
            )));
        }
        let members = self.0.raft.server_metrics().borrow_watched().membership_config.clone();
        let leftovers: BTreeSet<_> = members.membership().non_write_voter_ids().collect();
        let change = async {
            // Raft would keep those of an attempt that failed, and their addresses with them.
            if !leftovers.is_empty() {
                let removal = ChangeMembers::RemoveNodes(leftovers);
                self.0.raft.change_membership(removal, false).await.map_err(invalid)?;
            }
            for (id, node) in
                wanted.nodes().into_iter().filter(|(id, _)| !current.0.contains_key(&id.0))
            {
                self.0.raft.add_learner(id.clone(), node, false).await.map_err(invalid)?;
                let has_answered = |metrics: &openraft::RaftMetrics<super::Types>| {
                    metrics
                        .replication
                        .as_ref()
                        .is_some_and(|matched| matched.get(&id).is_some_and(Option::is_some))
                };
                self.0
                    .raft
                    .wait(Some(CHANGE_TIMEOUT))
                    .metrics(has_answered, "a new controller")
                    .await
                    .map_err(invalid)?;
            }
            let voters = ChangeMembers::ReplaceAllVoters(wanted.nodes().into_keys().collect());
            self.0.raft.change_membership(voters, false).await.map_err(invalid)
        };
        let late = |_| Refusal::new(ResponseCode::SYSTEM_BUSY, "a new controller does not answer");
        timeout(CHANGE_TIMEOUT, change).await.map_err(late)?.map(|_| Reply::ok())
    }
}
