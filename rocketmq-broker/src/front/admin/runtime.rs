//! The broker as a whole: its settings, its figures and its upkeep.

use std::collections::BTreeMap;

use rocketmq_remoting::body::{self, BrokerStats, KvTable, PeriodStats};
use rocketmq_remoting::{Frame, Reply, VERSION, header};

use super::logging::is_about_logging;
use super::statistics::{Counter, DAY, Gain, HOUR, MINUTE, SAMPLE_PERIOD, TEN_MINUTES};
use crate::front::{Outcome, Session, codes, confirm};

/// Queues, threads, buffers and delays that Apache's broker has and this one lacks. The exporter
/// drops a broker's whole report if one is missing.
const ABSENT_GAUGES: [&str; 17] = [
    "sendThreadPoolQueueSize",
    "sendThreadPoolQueueCapacity",
    "sendThreadPoolQueueHeadWaitTimeMills",
    "pullThreadPoolQueueSize",
    "pullThreadPoolQueueCapacity",
    "pullThreadPoolQueueHeadWaitTimeMills",
    "queryThreadPoolQueueSize",
    "queryThreadPoolQueueCapacity",
    "queryThreadPoolQueueHeadWaitTimeMills",
    "ackThreadPoolQueueSize",
    "ackThreadPoolQueueHeadWaitTimeMills",
    "dispatchMaxBuffer",
    "dispatchBehindBytes",
    "pageCacheLockTimeMills",
    "remainTransientStoreBufferNumbs",
    "startAcceptSendRequestTimeStamp",
    "timerOffsetBehind",
];

impl Session {
    pub(in crate::front) fn broker_config(&self, _: &Frame) -> Outcome {
        let version = body::encode(&self.data_version());
        let header = header::ConfigReply { version: &String::from_utf8_lossy(&version) };
        Ok(Reply::ok().header(&header).body(self.config.properties()))
    }

    pub(in crate::front) async fn update_broker_config(&self, request: &Frame) -> Outcome {
        if is_about_logging(request) {
            return self.change_log_filter(request);
        }
        let reply = confirm(self.config.update(&request.body).await?);
        self.announcer.caught_up().await;
        Ok(reply)
    }

    pub(in crate::front) async fn apply_retention(&self, _: &Frame) -> Outcome {
        self.broker.catch_up().await?;
        self.peers.prune(&self.broker).await?;
        Ok(Reply::ok())
    }

    pub(in crate::front) async fn runtime_info(&self, _: &Frame) -> Outcome {
        let oldest_message = self.statistics.oldest_message().await?;
        self.statistics.refresh(None);
        let (status, statistics) = (self.broker.status(), &self.statistics);
        let mut table: BTreeMap<_, _> =
            ABSENT_GAUGES.map(|key| (key.to_owned(), "0".to_owned())).into();
        let mut put =
            |key: &str, value: &dyn ToString| table.insert(key.to_owned(), value.to_string());

        put("brokerActive", &self.broker.progress().ended().is_none());
        put("brokerVersion", &VERSION);
        put("brokerVersionDesc", &"V5_5_1");
        put("bootTimestamp", &statistics.started_at);
        put("commitLogMinOffset", &status.positions.start);
        put("commitLogMaxOffset", &status.positions.end);
        put("earliestMessageTimeStamp", &oldest_message.unwrap_or(self.broker.now()));
        put("remainHowManyDataToFlush", &format!("{} B", status.unstored_bytes));
        put("timerCongestNum", &status.pending_timers);
        put("halfMessages", &status.open_transactions);
        put("timerReadBehind", &status.timers_overdue.as_secs());
        for (key, counter) in
            [("timerEnqueueTps", Counter::TimersSet), ("timerDequeueTps", Counter::TimersFired)]
        {
            put(key, &format!("{:.2}", statistics.over(&counter, [SAMPLE_PERIOD])[0].per_second()));
        }
        for (key, figure) in statistics.latency.figures() {
            put(key, &figure);
        }

        let (total, free) = status.disk.map_or((0, 0), |disk| (disk.capacity, disk.free));
        let used = total.saturating_sub(free) as f64 / total.max(1) as f64;
        let [total, free] = [total, free].map(|bytes| bytes as f64 / f64::from(1 << 30));
        put("commitLogDiskRatio", &format!("{used:.2}"));
        put("consumeQueueDiskRatio", &format!("{used:.2}"));
        put("commitLogDirCapacity", &format!("Total : {total:.1} GiB, Free : {free:.1} GiB."));

        let [sent, delivered] =
            [Counter::AllSent, Counter::AllDelivered].map(|counter| statistics.totals(&counter));
        for (name, totals) in [("msgPutTotal", sent), ("msgGetTotal", delivered)] {
            put(&format!("{name}YesterdayMorning"), &totals.yesterday_morning);
            put(&format!("{name}TodayMorning"), &totals.today_morning);
            put(&format!("{name}TodayNow"), &totals.now.messages);
        }
        put("putMessageTimesTotal", &sent.now.messages);
        put("putMessageSizeTotal", &sent.now.bytes);
        put(
            "putMessageAverageSize",
            &format!("{:.1}", sent.now.bytes as f64 / sent.now.messages.max(1) as f64),
        );

        let [sends, deliveries, found, missed] =
            [Counter::AllSent, Counter::AllDelivered, Counter::Found, Counter::Missed].map(
                |counter| {
                    statistics
                        .over(&counter, [SAMPLE_PERIOD, MINUTE, TEN_MINUTES])
                        .map(Gain::per_second)
                },
            );
        for (key, [short, middle, long]) in [
            ("putTps", sends),
            ("getTransferredTps", deliveries),
            ("getFoundTps", found),
            ("getMissTps", missed),
            ("getTotalTps", std::array::from_fn(|period| found[period] + missed[period])),
        ] {
            put(key, &format!("{short:.2} {middle:.2} {long:.2}"));
        }
        Ok(Reply::ok().json(&KvTable { table }))
    }

    pub(in crate::front) fn broker_stats(&self, request: &Frame) -> Outcome {
        let header::ViewBrokerStats { name, key } = request.header()?;
        let (topic, group) = key.split_once('@').unwrap_or((key, ""));
        let (topic, group) = (topic.to_owned(), group.to_owned());
        let counter = match name {
            "BROKER_PUT_NUMS" | "BROKER_PUT_SIZE" => Counter::AllSent,
            "BROKER_GET_NUMS" | "BROKER_GET_SIZE" => Counter::AllDelivered,
            "TOPIC_PUT_NUMS" | "TOPIC_PUT_SIZE" => Counter::Sent(topic),
            "GROUP_GET_NUMS" | "GROUP_GET_SIZE" => Counter::Delivered { topic, group },
            "SNDBCK_PUT_NUMS" => Counter::SentBack { topic, group },
            _ => return Err(codes::failed(format!("no counter is called {name:?}"))),
        };
        self.statistics.refresh(counter.topic());
        let [minute, hour, day] =
            self.statistics.over(&counter, [MINUTE, HOUR, DAY]).map(|Gain { traffic, seconds }| {
                let sum = if name.ends_with("SIZE") { traffic.bytes } else { traffic.messages };
                PeriodStats {
                    sum,
                    per_second: sum as f64 / seconds,
                    per_message: sum as f64 / traffic.messages.max(1) as f64,
                }
            });
        Ok(Reply::ok().json(&BrokerStats { minute, hour, day }))
    }
}
