//! The metrics that the front adds to the broker's own.

use rocketmq_runtime::observe::Report;
use tokio::time::timeout;

use super::Front;
use crate::metrics::{AGE_BUDGET, STORAGE, report_replication};
use crate::replication::NodeStatus;

rocketmq_runtime::instruments! {
    /// The age of the oldest message.
    RESERVE_TIME: Peak = "storage_message_reserve_time" in "milliseconds";
}

impl Front {
    /// Adds all the broker's metrics to `report`, as the source of an observer. `node` is for a
    /// member of a replica group.
    pub async fn report(self, report: Report, node: Option<NodeStatus>) -> Report {
        let mut report = self.broker.report(report).await;
        report_replication(&mut report, node);
        self.statistics.latency.report(&mut report);
        if let Ok(Ok(oldest)) = timeout(AGE_BUDGET, self.statistics.oldest_message()).await {
            report.add(RESERVE_TIME, &STORAGE, self.broker.age_millis(oldest));
        }
        report
    }
}
