//! The name server's metrics and spans. Apache's has none, so the names are our own.

use rocketmq_remoting::{ResponseCode, Served};
use rocketmq_runtime::observe::Report;

use crate::requests::State;
use crate::routes::Census;

rocketmq_runtime::instruments! {
    /// 1 while the name server runs.
    UP: Gauge = "namesrv_up";
    /// The brokers that are registered under a name.
    BROKERS: Gauge = "namesrv_brokers";
    /// 1 if one of them is the master, else 0.
    MASTERS: Gauge = "namesrv_masters";
    /// The topics that are routed to them.
    TOPICS: Gauge = "namesrv_topics";
}

impl State {
    pub fn record(&self, served: &Served) {
        let labels = served.labels();
        self.requests.record(labels, served.took, served.count);
        let Some(tracer) = self.tracer.get() else { return };
        // Clients keep asking for topics that do not exist yet.
        let is_fault =
            ![ResponseCode::SUCCESS, ResponseCode::TOPIC_NOT_EXIST].contains(&served.response);
        let sample = |_| tracer.request("nameserver", None, labels, served.took);
        for span in (0..served.count).filter_map(sample) {
            tracer.finish(span, is_fault.then(|| served.response.label()));
        }
    }

    pub fn report(&self, mut report: Report, node_id: &str) -> Report {
        // It may serve several clusters, so it belongs to none.
        report.describe("", "nameserver", node_id);
        report.add(UP, &[], 1);
        self.requests.report(&mut report);
        for Census { cluster, name, members, has_master, topics } in self.routes.read().census() {
            report.describe(cluster, "nameserver", node_id);
            for (instrument, value) in
                [(BROKERS, members), (MASTERS, has_master.into()), (TOPICS, topics)]
            {
                report.add(instrument, &[("broker_name", name)], value as u64);
            }
        }
        report
    }
}
