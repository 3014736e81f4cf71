//! How long requests take, for metrics and for the runtime figures of `mqadmin` and the exporter.

use std::collections::VecDeque;
use std::fmt::Write;
use std::time::Duration;

use parking_lot::Mutex;
use rocketmq_remoting::{RequestCode, ResponseCode, Served};
use rocketmq_runtime::observe::{Histogram, Report, RequestTimes};

/// The upper bounds in milliseconds of [`RANGES`], but for the last.
const BOUNDS: [f64; 12] = [1.0, 10.0, 50.0, 100.0, 200.0, 500.0, 1e3, 2e3, 3e3, 4e3, 5e3, 1e4];
/// The exporter reads these by name. Apache rounds down, so its first is anything below 1 ms.
const RANGES: &str =
    "<=0ms 0~10ms 10~50ms 50~100ms 100~200ms 200~500ms 500ms~1s 1~2s 2~3s 3~4s 4~5s 5~10s 10s~";
/// With the one in progress they make up about a minute.
const SAMPLES: usize = 6;
const CREATION_BOUNDS: &[f64] = &[10.0, 100.0, 1e3, 3e3, 5e3];

rocketmq_runtime::instruments! {
    /// How long requests to create or change topics took.
    TOPIC_CREATION: Histogram(CREATION_BOUNDS) = "topic_create_execution_time" in "milliseconds";
    /// How long requests to create or change consumer groups took.
    GROUP_CREATION: Histogram(CREATION_BOUNDS) = "consumer_group_create_execution_time" in "milliseconds";
}

#[derive(Default)]
pub(in crate::front) struct Latency {
    requests: RequestTimes,
    messages: Mutex<Messages>,
    topic_creations: Creations,
    group_creations: Creations,
}

/// Those that succeeded, and those that failed.
#[derive(Default)]
struct Creations(Mutex<[Histogram; 2]>);

impl Creations {
    fn record(&self, served: &Served) {
        let histogram = &mut self.0.lock()[usize::from(served.response != ResponseCode::SUCCESS)];
        histogram.record(CREATION_BOUNDS, served.took.as_secs_f64() * 1e3, served.count);
    }

    fn by_status(&self) -> impl Iterator<Item = ((&'static str, &'static str), Histogram)> {
        let labels = ["success", "failure"].map(|status| ("invocation_status", status));
        labels.into_iter().zip(self.0.lock().clone())
    }
}

#[derive(Default)]
struct Messages {
    sends: Histogram,
    earlier_sends: VecDeque<Histogram>,
    longest_send: Duration,
    longest_read: Duration,
}

impl Latency {
    pub fn record(&self, served: &Served) {
        use RequestCode::*;
        self.requests.record(served.labels(), served.took, served.count);
        match served.request {
            Some(Send | SendV2 | SendBatch) => {
                let mut messages = self.messages.lock();
                messages.sends.record(&BOUNDS, served.took.as_secs_f64() * 1e3, served.count);
                messages.longest_send = messages.longest_send.max(served.took);
            }
            Some(Pull | LitePull | Pop | PopLite) if !served.is_long_poll => {
                let mut messages = self.messages.lock();
                messages.longest_read = messages.longest_read.max(served.took);
            }
            Some(UpdateTopic | UpdateTopicList) => self.topic_creations.record(served),
            Some(UpdateGroup | UpdateGroupList) => self.group_creations.record(served),
            _ => {}
        }
    }

    pub fn report(&self, report: &mut Report) {
        self.requests.report(report);
        for (status, histogram) in self.topic_creations.by_status() {
            report.add_histogram(TOPIC_CREATION, &[status, ("is_system", "false")], &histogram);
        }
        for (status, histogram) in self.group_creations.by_status() {
            report.add_histogram(GROUP_CREATION, &[status], &histogram);
        }
    }

    /// Ends a period of samples.
    pub(super) fn sample(&self) {
        let Messages { sends, earlier_sends, .. } = &mut *self.messages.lock();
        earlier_sends.push_front(std::mem::take(sends));
        earlier_sends.truncate(SAMPLES);
    }

    /// Under their keys in the runtime information.
    pub(super) fn figures(&self) -> [(&'static str, String); 5] {
        let messages = self.messages.lock();
        let mut counts = [0; BOUNDS.len() + 1];
        for period in messages.earlier_sends.iter().chain([&messages.sends]) {
            counts.iter_mut().zip(&period.buckets).for_each(|(all, own)| *all += own);
        }
        let mut distribution = String::new();
        for (range, count) in RANGES.split(' ').zip(counts) {
            let _ = write!(distribution, "[{range}]:{count} ");
        }
        [
            ("putMessageDistributeTime", distribution),
            ("putLatency99", format!("{:.2}", quantile(&counts, 0.99))),
            ("putLatency999", format!("{:.2}", quantile(&counts, 0.999))),
            ("putMessageEntireTimeMax", messages.longest_send.as_millis().to_string()),
            ("getMessageEntireTimeMax", messages.longest_read.as_millis().to_string()),
        ]
    }
}

/// Takes the values in a bucket to be evenly spread, and those in the last to lie at its start.
fn quantile(counts: &[u64], share: f64) -> f64 {
    let (mut rank, mut lower) = (counts.iter().sum::<u64>() as f64 * share, 0.0);
    for (&count, upper) in counts.iter().zip(BOUNDS) {
        if rank <= count as f64 {
            return lower + (upper - lower) * rank / count.max(1) as f64;
        }
        (rank, lower) = (rank - count as f64, upper);
    }
    lower
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_send_shows_for_a_minute_and_stays_the_longest() {
        let latency = Latency::default();
        for (millis, count) in [(0, 98), (70, 2)] {
            let (request, took) = (Some(RequestCode::SendV2), Duration::from_millis(millis));
            let response = ResponseCode::SUCCESS;
            latency.record(&Served {
                request,
                response,
                is_one_way: false,
                is_long_poll: false,
                took,
                count,
            });
        }
        let [distribution, p99, ..] = latency.figures().map(|figure| figure.1);
        assert!(distribution.starts_with("[<=0ms]:98 [0~10ms]:0 [10~50ms]:0 [50~100ms]:2 "));
        assert_eq!(p99, "75.00");

        (0..=SAMPLES).for_each(|_| latency.sample());
        let [_, p99, _, longest, _] = latency.figures().map(|figure| figure.1);
        assert_eq!([p99, longest], ["0.00", "70"]);
    }
}
