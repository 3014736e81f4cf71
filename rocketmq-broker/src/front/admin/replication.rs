//! A node's place in its replica group.

use rocketmq_remoting::Reply;
use serde_json::json;

use crate::replication::{Node, NodeStatus, ReplicaStatus, Role};

/// For `mqadmin haStatus`. Rates and times of transfers are not kept, so they are left out.
pub(in crate::front) fn ha_status(status: &NodeStatus) -> Reply {
    let describe = |replica: &ReplicaStatus| {
        json!({
            "addr": replica.address, "inSync": replica.in_sync, "transferFromWhere": replica.fetched,
            "slaveAckOffset": replica.stored, "diff": status.end.saturating_sub(replica.stored),
        })
    };
    Reply::ok().json(&json!({
        "master": status.role == Role::Master,
        "masterCommitLogMaxOffset": status.end,
        "inSyncSlaveNums": status.replicas.iter().filter(|replica| replica.in_sync).count(),
        "haConnectionInfo": status.replicas.iter().map(describe).collect::<Vec<_>>(),
        "haClientRuntimeInfo": {
            "masterAddr": status.master, "maxOffset": status.end, "masterFlushOffset": status.confirmed,
        },
    }))
}

/// For `mqadmin getBrokerEpoch`.
pub(in crate::front) fn epochs(node: &Node) -> Reply {
    let (status, names) = (node.status(), node.broker().settings().clone());
    let epochs = status.epochs.iter().map(
        |(epoch, span)| json!({"epoch": epoch, "startOffset": span.start, "endOffset": span.end}),
    );
    Reply::ok().json(&json!({
        "clusterName": names.cluster_name, "brokerName": names.broker_name,
        "brokerId": if status.role == Role::Master { 0 } else { status.id },
        "epochList": epochs.collect::<Vec<_>>(), "maxOffset": status.end,
    }))
}
