//! Headers of the requests with which `mqadmin` operates the failover controller.

use crate::fields::headers;

headers! {
    /// Asks for a handover to one member of a replica group.
    ElectMaster<'a> for ElectMaster {
        broker_name: &'a str = "brokerName",
        broker_id: i64 = "brokerId",
    }

    /// The outcome of an election.
    ElectMasterReply<'a> {
        master_id: u64 = "masterBrokerId",
        master_address: &'a str = "masterAddress",
        epoch: u64 = "masterEpoch",
        sync_set_epoch: u64 = "syncStateSetEpoch",
    }

    /// Who the controllers are, and which of them leads.
    ControllerMetadata<'a> {
        group: &'a str = "group",
        leader_id: Option<&'a str> = "controllerLeaderId",
        leader_address: Option<&'a str> = "controllerLeaderAddress",
        is_leader: bool = "isLeader",
        peers: &'a str = "peers",
    }

    /// Makes the controller forget members of a replica group.
    ForgetBrokers<'a> for ForgetBrokers {
        broker_name: &'a str = "brokerName",
        /// Separated by `;`. None means all.
        ids: &'a str = "brokerControllerIdsToClean",
        even_if_alive: bool = "isCleanLivingBroker",
    }

    /// Ours alone: makes these the controllers.
    SetControllers<'a> for SetControllers {
        /// As in `controllerDLegerPeers`.
        peers: &'a str = "peers",
    }
}
