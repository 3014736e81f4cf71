//! The broker's metrics, under the names and labels of Apache's where it has the like.

use std::time::Duration;

use rocketmq_common::{Timestamp, name};
use rocketmq_remoting::body::ConsumeType;
use rocketmq_runtime::instruments;
use rocketmq_runtime::observe::{Instrument, Report};
use tokio::time::{Instant, timeout_at};

use crate::clients::Client;
use crate::ledger::tally::{DELAY_BOUNDS, SIZE_BOUNDS, VERDICT_BOUNDS};
use crate::messaging::{Backlog, GroupFigures, TopicFigures};
use crate::replication::{NodeStatus, Role};
use crate::{Broker, Traffic};

/// Ages take reads, perhaps of a cold disk. Those not known after this long are left out.
pub(crate) const AGE_BUDGET: Duration = Duration::from_secs(2);
pub(crate) const STORAGE: [(&str, &str); 2] =
    [("storage_type", "local"), ("storage_medium", "disk")];

instruments! {
    /// Messages that producers have sent.
    MESSAGES_IN: Counter = "messages_in_total";
    /// The bytes of their records.
    THROUGHPUT_IN: Counter = "throughput_in_total";
    /// The sizes of their records, in bytes.
    MESSAGE_SIZE: Histogram(SIZE_BOUNDS) = "message_size";
    /// Messages that consumers have been given.
    MESSAGES_OUT: Counter = "messages_out_total";
    /// The bytes of their records.
    THROUGHPUT_OUT: Counter = "throughput_out_total";
    /// Popped messages that were delivered again because their invisible time ran out.
    REVIVED: Counter = "pop_revive_retry_messages_total";
    /// Messages that have become dead letters.
    DEAD_LETTERS: Counter = "send_to_dlq_messages_total";

    /// Messages that a group has yet to finish.
    LAG: Gauge = "consumer_lag_messages";
    /// Messages that a group has yet to fetch.
    READY: Gauge = "consumer_ready_messages";
    /// Messages that a group has fetched and not finished.
    IN_FLIGHT: Gauge = "consumer_inflight_messages";
    /// The age of the oldest message that a group has yet to finish.
    LAG_LATENCY: Peak = "consumer_lag_latency" in "milliseconds";
    /// The age of the oldest message that a group has yet to fetch.
    QUEUEING_LATENCY: Peak = "consumer_queueing_latency" in "milliseconds";

    /// Transactions that were committed, in the whole life of the topic.
    COMMITS: Counter = "commit_messages_total";
    /// Transactions that were rolled back or discarded, in the whole life of the topic.
    ROLLBACKS: Counter = "rollback_messages_total";
    /// Transactions without a verdict.
    HALVES: Gauge = "half_messages";
    /// How long transactions were open. In seconds despite the name, as in Apache RocketMQ.
    VERDICT_LATENCY: Histogram(VERDICT_BOUNDS) = "finish_message_latency" in "milliseconds";

    /// Timer messages and retries that were held back.
    TIMERS_SET: Counter = "timer_enqueue_total";
    /// Timer messages and retries that were published.
    TIMERS_FIRED: Counter = "timer_dequeue_total";
    /// For how long timer messages and retries were to be held back.
    DELAYS: Histogram(DELAY_BOUNDS) = "delay_message_latency" in "seconds";
    /// Timer messages, retries and recalls that are pending.
    TIMERS: Gauge = "timing_messages";
    /// How long the earliest pending timer is overdue.
    TIMER_LATENCY: Peak = "timer_dequeue_latency" in "milliseconds";

    /// Members of producer groups.
    PRODUCERS: Gauge = "producer_connections";
    /// Members of consumer groups.
    CONSUMERS: Gauge = "consumer_connections";
    /// 6 if the broker serves producers and consumers, 4 for consumers only, 2 for producers only.
    PERMISSION: Peak = "broker_permission";
    /// Topics.
    TOPICS: Gauge = "topic_number";
    /// Consumer groups.
    GROUPS: Gauge = "consumer_group_number";
    /// Lite topics.
    LITE_TOPICS: Gauge = "lmq_number";
    /// About how much the log takes, here or in a tier.
    LOG_SIZE: Gauge = "storage_size" in "bytes";
    /// What has been appended and cannot be acknowledged yet.
    UNSTORED: Gauge = "storage_flush_behind_bytes";
    /// 1 while the log is sound, and 0 once a write has failed.
    SOUND: Peak = "storage_up";
    /// The free bytes below which sends are refused.
    DISK_FLOOR: Peak = "storage_disk_floor" in "bytes";
    /// The size of the file system that holds the log.
    DISK_TOTAL: Peak = "storage_disk_total" in "bytes";
    /// How much of it is free.
    DISK_FREE: Peak = "storage_disk_free" in "bytes";
    /// 1 while segments reach the tier, and 0 while they do not.
    TIER_UP: Peak = "storage_tier_up";

    /// 1 for the broker's present role.
    ROLE: Peak = "broker_role";
    /// How much of its master's log a replica has yet to store.
    REPLICA_LAG: Peak = "replica_lag" in "bytes";
    /// 1 if a replica is in the sync-state set, else 0.
    REPLICA_IN_SYNC: Peak = "replica_in_sync";
}

/// A backlog whose ages are still to be read.
struct Lagging {
    topic: String,
    group: String,
    backlog: Backlog,
}

impl Broker {
    /// Adds the metrics of the topics, groups, clients and log to `report`.
    pub(crate) async fn report(&self, mut report: Report) -> Report {
        let mut lagging = Vec::new();
        self.report_whole(&mut report);
        self.report_clients(&mut report);
        self.figures().for_each(|topic| report_topic(&mut report, topic, &mut lagging));

        let deadline = Instant::now() + AGE_BUDGET;
        for Lagging { topic, group, backlog } in lagging {
            for (instrument, waiting) in
                [(LAG_LATENCY, backlog.unfinished), (QUEUEING_LATENCY, backlog.unfetched)]
            {
                let Ok(oldest) = timeout_at(deadline, self.oldest_of(&waiting)).await else {
                    return report;
                };
                let age = self.age_millis(oldest);
                report.add(instrument, &group_labels(&topic, &group, is_retry(&topic)), age);
            }
            tokio::task::coop::consume_budget().await;
        }
        report
    }

    pub(crate) fn age_millis(&self, stored_at: Option<Timestamp>) -> u64 {
        stored_at.map_or(0, |time| self.now().since(time).as_millis() as u64)
    }

    fn report_whole(&self, report: &mut Report) {
        let (status, settings) = (self.status(), self.settings().clone());
        report.describe(&settings.cluster_name, "broker", &settings.broker_name);
        report.add(PERMISSION, &[], settings.permission.0.into());
        report.add(TOPICS, &[], status.topics as u64);
        report.add(GROUPS, &[], self.groups().len() as u64);
        report.add(LITE_TOPICS, &[], status.lite_topics as u64);
        report.add(LOG_SIZE, &STORAGE, status.log_bytes);
        report.add(DISK_FLOOR, &STORAGE, status.disk_floor);
        if let Some(disk) = status.disk {
            report.add(DISK_TOTAL, &STORAGE, disk.capacity);
            report.add(DISK_FREE, &STORAGE, disk.free);
        }
        if self.store().has_tier() {
            report.add(TIER_UP, &STORAGE, status.tier_failure.is_none().into());
        }
        report.add(UNSTORED, &STORAGE, status.unstored_bytes);
        report.add(SOUND, &STORAGE, self.progress().ended().is_none().into());
        report.add(TIMERS, &STORAGE, status.pending_timers);
        report.add(TIMER_LATENCY, &STORAGE, status.timers_overdue.as_millis() as u64);
    }

    fn report_clients(&self, report: &mut Report) {
        let mut add = |instrument, client: &Client, further: &[(&'static str, &str)]| {
            let (language, version) =
                (client.language.name().to_lowercase(), version_name(client.version));
            let protocol = if client.link.connection().is_some() { "remoting" } else { "grpc" };
            let own =
                [("language", &*language), ("version", &version), ("protocol_type", protocol)];
            report.add(instrument, &[&own, further].concat(), 1);
        };
        let clients = self.clients();
        for (client, _) in
            clients.producer_groups().iter().flat_map(|group| clients.producers(group))
        {
            add(PRODUCERS, &client, &[]);
        }
        for (group, client, consume_type) in clients.consumers() {
            let mode = match consume_type {
                ConsumeType::Pull => "pull",
                ConsumeType::Push => "push",
                ConsumeType::Pop => "pop",
            };
            let labels =
                [("consumer_group", &*group), ("consume_mode", mode), is_system("", &group)];
            add(CONSUMERS, &client, &labels);
        }
    }
}

fn report_topic(report: &mut Report, figures: TopicFigures, lagging: &mut Vec<Lagging>) {
    let TopicFigures { config, tally, verdicts, open_transactions, groups } = figures;
    let topic = ("topic", config.name.as_str());
    for (kind, sizes) in &tally.received {
        let kind = kind.name().to_lowercase();
        let labels = [topic, ("message_type", &kind), is_system(&config.name, "")];
        report.add(MESSAGES_IN, &labels, sizes.count());
        report.add(THROUGHPUT_IN, &labels, sizes.sum as u64);
        report.add_histogram(MESSAGE_SIZE, &labels, sizes);
    }
    let transactions = [
        (COMMITS, verdicts.committed),
        (ROLLBACKS, verdicts.rolled_back),
        (HALVES, open_transactions),
    ];
    add_unless_all_zero(report, &[topic], &transactions);
    report.add_histogram(VERDICT_LATENCY, &[topic], &tally.verdict_waits);
    let timers = [(TIMERS_SET, tally.timers.set), (TIMERS_FIRED, tally.timers.fired)];
    add_unless_all_zero(report, &[STORAGE[0], STORAGE[1], topic], &timers);
    report.add_histogram(DELAYS, &[STORAGE[0], STORAGE[1], topic], &tally.delays);
    lagging
        .extend(groups.into_iter().filter_map(|group| report_group(report, &config.name, group)));
}

fn report_group(report: &mut Report, topic: &str, figures: GroupFigures) -> Option<Lagging> {
    let GroupFigures { config, delivered, redelivered, dead_letters, backlog } = figures;
    let first = Traffic {
        messages: delivered.messages - redelivered.messages,
        bytes: delivered.bytes - redelivered.bytes,
    };
    for (traffic, again) in [(first, is_retry(topic)), (redelivered, true)] {
        let out = [(MESSAGES_OUT, traffic.messages), (THROUGHPUT_OUT, traffic.bytes)];
        add_unless_all_zero(report, &group_labels(topic, &config.name, again), &out);
    }
    let revived = [("topic", topic), ("consumer_group", &*config.name), ("put_status", "PUT_OK")];
    add_unless_all_zero(report, &revived, &[(REVIVED, redelivered.messages)]);
    // Also at zero: a counter that starts at 1 shows no increase for the first dead letter.
    let labels = group_labels(topic, &config.name, is_retry(topic));
    report.add(DEAD_LETTERS, &labels[..3], dead_letters);

    let backlog = backlog?;
    report.add(LAG, &labels, backlog.unfinished.count);
    report.add(READY, &labels, backlog.unfetched.count);
    report.add(
        IN_FLIGHT,
        &labels,
        backlog.unfinished.count.saturating_sub(backlog.unfetched.count),
    );
    Some(Lagging { topic: topic.into(), group: config.name.clone(), backlog })
}

/// The role, and how the replicas stand if this is their master.
pub(crate) fn report_replication(report: &mut Report, node: Option<NodeStatus>) {
    let role = match node.as_ref().map(|node| &node.role) {
        None | Some(Role::Master) => "master",
        Some(Role::Replica | Role::Forwarding(_)) => "replica",
        Some(Role::Changing) => "changing",
    };
    for name in ["master", "replica", "changing"] {
        report.add(ROLE, &[("role", name)], (name == role).into());
    }
    let Some(node) = node else { return };
    for replica in node.replicas {
        let id = replica.id.to_string();
        report.add(REPLICA_LAG, &[("replica_id", &id)], node.end.saturating_sub(replica.stored));
        report.add(REPLICA_IN_SYNC, &[("replica_id", &id)], replica.in_sync.into());
    }
}

fn add_unless_all_zero(
    report: &mut Report,
    labels: &[(&'static str, &str)],
    values: &[(&'static Instrument, u64)],
) {
    if values.iter().any(|(_, value)| *value > 0) {
        values.iter().for_each(|&(instrument, value)| report.add(instrument, labels, value));
    }
}

fn group_labels<'a>(
    topic: &'a str,
    group: &'a str,
    is_retry: bool,
) -> [(&'static str, &'a str); 4] {
    [
        ("topic", topic),
        ("consumer_group", group),
        is_system(topic, group),
        ("is_retry", flag(is_retry)),
    ]
}

fn is_retry(topic: &str) -> bool {
    topic.starts_with(name::RETRY_PREFIX)
}

fn is_system(topic: &str, group: &str) -> (&'static str, &'static str) {
    ("is_system", flag(name::is_system_topic(topic) || group.starts_with("CID_RMQ_SYS_")))
}

fn flag(holds: bool) -> &'static str {
    if holds { "true" } else { "false" }
}

/// From 4.0.0 to 5.9.9 Apache numbers every `x.y.z` in turn, each after its snapshot.
fn version_name(version: i32) -> String {
    if !(212..612).contains(&version) {
        return "other".into();
    }
    let (digits, suffix) =
        (400 + (version - 212) / 2, if version % 2 == 0 { "_snapshot" } else { "" });
    format!("v{}_{}_{}{suffix}", digits / 100, digits / 10 % 10, digits % 10)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_have_apaches_names() {
        let names = [213, 409, 514, rocketmq_remoting::VERSION, -1].map(version_name);
        assert_eq!(names, ["v4_0_0", "v4_9_8", "v5_5_1_snapshot", "v5_5_1", "other"]);
    }
}
