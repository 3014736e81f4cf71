//! Rates and daily totals, computed from samples of the broker's counters.
//!
//! Nothing is counted per message here. A figure is a counter's value now less its value in the
//! newest sample that is old enough, so a period may be longer than asked by one gap of samples.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use rocketmq_common::Timestamp;
use rocketmq_runtime::SideThreads;

use super::latency::Latency;
use crate::{Broker, Error, QueueRef, Traffic};

pub(super) const SAMPLE_PERIOD: Duration = Duration::from_secs(10);
pub(super) const MINUTE: Duration = Duration::from_mins(1);
pub(super) const TEN_MINUTES: Duration = Duration::from_mins(10);
pub(super) const HOUR: Duration = Duration::from_hours(1);
pub(super) const DAY: Duration = Duration::from_hours(24);
/// Fewer topics and counters than this are sampled within a millisecond.
const MANY: usize = 500;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Counter {
    Sent(String),
    Delivered {
        topic: String,
        group: String,
    },
    SentBack {
        topic: String,
        group: String,
    },
    AllSent,
    AllDelivered,
    /// Pulls and pops that returned messages, and those that did not.
    Found,
    Missed,
    TimersSet,
    TimersFired,
}

impl Counter {
    /// The topic that it counts, unless it is one of the whole broker.
    pub fn topic(&self) -> Option<&str> {
        match self {
            Self::Sent(topic) | Self::Delivered { topic, .. } | Self::SentBack { topic, .. } => {
                Some(topic)
            }
            _ => None,
        }
    }
}

/// What a counter gained over some time.
#[derive(Clone, Copy, Debug)]
pub(super) struct Gain {
    pub traffic: Traffic,
    pub seconds: f64,
}

impl Gain {
    pub fn per_second(self) -> f64 {
        self.traffic.messages as f64 / self.seconds
    }
}

/// A count of messages since the broker started, as it stood now and at the last two midnights UTC.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Totals {
    pub now: Traffic,
    pub today_morning: u64,
    pub yesterday_morning: u64,
}

#[derive(Default)]
struct Series {
    /// The last reading, which starts again from zero when a topic is deleted and made anew.
    reading: Traffic,
    totals: Totals,
    /// Of `totals.now`, oldest first.
    samples: Vec<(Timestamp, Traffic)>,
}

struct History {
    series: HashMap<Counter, Series>,
    sampled_at: Timestamp,
}

pub(in crate::front) struct Statistics {
    pub latency: Latency,
    broker: Broker,
    pub(super) started_at: Timestamp,
    found: AtomicU64,
    missed: AtomicU64,
    history: Mutex<History>,
    /// Where the log started when its oldest message was looked for, and that message's time.
    oldest: Mutex<Option<(u64, Timestamp)>>,
}

impl Statistics {
    pub fn new(broker: Broker) -> Self {
        let started_at = broker.now();
        let history = Mutex::new(History { series: HashMap::default(), sampled_at: started_at });
        Self {
            latency: Latency::default(),
            broker,
            started_at,
            found: 0.into(),
            missed: 0.into(),
            history,
            oldest: None.into(),
        }
    }

    pub fn count_read(&self, is_found: bool) {
        if is_found { &self.found } else { &self.missed }.fetch_add(1, Ordering::Relaxed);
    }

    pub async fn keep_sampling(self: &Arc<Self>) {
        let (side, mut counters) = (SideThreads::new(1), 0);
        loop {
            self.broker.clock().sleep_until(self.broker.now() + SAMPLE_PERIOD).await;
            let (this, is_long) = (self.clone(), self.broker.status().topics + counters > MANY);
            counters = side.run_if(is_long, async move { this.sample() }).await;
        }
    }

    /// Returns how many counters there are.
    fn sample(&self) -> usize {
        let mut history = self.history.lock();
        history.observe_all(&self.readings(None));
        history.sample(self.broker.now());
        self.latency.sample();
        history.series.len()
    }

    /// Reads the counters of `topic`, or all counters, so that the next figures are up to date.
    pub(super) fn refresh(&self, topic: Option<&str>) {
        self.history.lock().observe(&self.readings(topic));
    }

    /// What `counter` gained in each of `periods`, which end now.
    pub(super) fn over<const N: usize>(
        &self,
        counter: &Counter,
        periods: [Duration; N],
    ) -> [Gain; N] {
        let now = self.broker.now();
        self.read(counter, |Series { totals, samples, .. }| {
            periods.map(|period| {
                let old_enough = samples.iter().rfind(|(at, _)| *at + period <= now);
                let (since, then) = old_enough.or(samples.first()).copied().unwrap_or_default();
                Gain {
                    traffic: minus(totals.now, then),
                    seconds: now.since(since).as_secs_f64().max(1.0),
                }
            })
        })
    }

    /// The messages a second that `counter` gained in the last minute.
    pub(super) fn rate(&self, counter: &Counter) -> f64 {
        self.refresh(counter.topic());
        self.over(counter, [MINUTE])[0].per_second()
    }

    pub(super) fn totals(&self, counter: &Counter) -> Totals {
        self.read(counter, |series| series.totals)
    }

    /// When the oldest message was stored. The search is repeated only after retention has run.
    pub async fn oldest_message(&self) -> Result<Option<Timestamp>, Error> {
        let log_start = self.broker.status().positions.start;
        if let Some((_, known)) = self.oldest.lock().filter(|(start, _)| *start == log_start) {
            return Ok(Some(known));
        }
        let mut oldest = None;
        for topic in self.broker.topics() {
            for queue in
                (0..topic.read_queues).map(|queue_id| QueueRef { topic: &topic.name, queue_id })
            {
                if let Some(first) =
                    self.broker.offsets(queue).ok().and_then(|mut offsets| offsets.next())
                {
                    oldest =
                        oldest.into_iter().chain(self.broker.stored_at(queue, first).await?).min();
                }
            }
            tokio::task::coop::consume_budget().await;
        }
        *self.oldest.lock() = oldest.map(|time| (log_start, time));
        Ok(oldest)
    }

    fn read<T>(&self, counter: &Counter, view: impl FnOnce(&Series) -> T) -> T {
        view(self.history.lock().series.get(counter).unwrap_or(&Series::default()))
    }

    fn readings(&self, topic: Option<&str>) -> Vec<(Counter, Traffic)> {
        let own = [(Counter::Found, &self.found), (Counter::Missed, &self.missed)];
        let mut readings = Vec::from(
            own.map(|(counter, count)| (counter, messages(count.load(Ordering::Relaxed)))),
        );
        if topic.is_none() {
            let timers = self.broker.status().timers;
            readings.push((Counter::TimersSet, messages(timers.set)));
            readings.push((Counter::TimersFired, messages(timers.fired)));
        }
        for traffic in self.broker.traffic(topic) {
            let topic = &traffic.topic.name;
            readings.push((Counter::Sent(topic.clone()), traffic.published));
            for (group, delivered, sent_back) in traffic.groups {
                let (topic, group) = (|| topic.clone(), || group.name.clone());
                readings.push((Counter::Delivered { topic: topic(), group: group() }, delivered));
                readings.extend((sent_back > 0).then(|| {
                    (Counter::SentBack { topic: topic(), group: group() }, messages(sent_back))
                }));
            }
        }
        readings
    }
}

impl History {
    fn observe(&mut self, readings: &[(Counter, Traffic)]) {
        for (counter, reading) in readings {
            let series = self.series_of(counter);
            let has_restarted = reading.messages < series.reading.messages;
            let gain = if has_restarted { *reading } else { minus(*reading, series.reading) };
            series.reading = *reading;
            series.gain(gain);
            match counter {
                Counter::Sent(_) => self.series_of(&Counter::AllSent).gain(gain),
                Counter::Delivered { .. } => self.series_of(&Counter::AllDelivered).gain(gain),
                _ => {}
            }
        }
    }

    fn series_of(&mut self, counter: &Counter) -> &mut Series {
        // It was at zero when last sampled, or it would have a series.
        let new =
            || Series { samples: vec![(self.sampled_at, Traffic::default())], ..Series::default() };
        self.series.entry(counter.clone()).or_insert_with(new)
    }

    /// Observes every counter that there is, and drops the series of deleted topics and groups.
    fn observe_all(&mut self, readings: &[(Counter, Traffic)]) {
        self.observe(readings);
        let live: foldhash::HashSet<_> = readings.iter().map(|(counter, _)| counter).collect();
        self.series.retain(|counter, _| {
            matches!(counter, Counter::AllSent | Counter::AllDelivered) || live.contains(counter)
        });
    }

    fn sample(&mut self, now: Timestamp) {
        let days = slot(now, DAY).saturating_sub(slot(self.sampled_at, DAY));
        for Series { totals, samples, .. } in self.series.values_mut() {
            for _ in 0..days.min(2) {
                (totals.yesterday_morning, totals.today_morning) =
                    (totals.today_morning, totals.now.messages);
            }
            samples.push((now, totals.now));
            // Keeps the first sample of each slot, and slots widen with age.
            samples.dedup_by(|later, earlier| {
                let width = match now.since(later.0) {
                    age if age <= MINUTE + SAMPLE_PERIOD => return false,
                    age if age <= TEN_MINUTES + MINUTE => MINUTE,
                    age if age <= HOUR + TEN_MINUTES => TEN_MINUTES,
                    _ => HOUR,
                };
                slot(later.0, width) == slot(earlier.0, width)
            });
            let expired = samples.iter().rposition(|(at, _)| *at + DAY <= now);
            samples.drain(..expired.unwrap_or(0));
        }
        self.sampled_at = now;
    }
}

impl Series {
    fn gain(&mut self, gain: Traffic) {
        self.totals.now.messages += gain.messages;
        self.totals.now.bytes += gain.bytes;
    }
}

fn slot(time: Timestamp, width: Duration) -> u64 {
    time.0 / width.as_millis() as u64
}

fn messages(count: u64) -> Traffic {
    Traffic { messages: count, bytes: 0 }
}

fn minus(later: Traffic, earlier: Traffic) -> Traffic {
    Traffic {
        messages: later.messages.saturating_sub(earlier.messages),
        bytes: later.bytes.saturating_sub(earlier.bytes),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_days_of_samples_stay_few_and_keep_the_totals_of_both_midnights() {
        let mut history = History { series: HashMap::default(), sampled_at: Timestamp(0) };
        let ticks = 2 * 8640 + 100;
        for tick in 1..=ticks {
            // The topic is deleted and made anew half way, so its own count starts again.
            history.observe_all(&[(Counter::Sent("t".into()), messages((tick - 1) % 9000 + 1))]);
            history.sample(Timestamp(tick * 10_000));
        }
        let Series { totals, samples, .. } = &history.series[&Counter::AllSent];
        assert_eq!(
            (totals.yesterday_morning, totals.today_morning, totals.now.messages),
            (8640, 17_280, ticks)
        );
        assert!(samples.len() < 50, "{}", samples.len());
        assert!((DAY..DAY + HOUR).contains(&history.sampled_at.since(samples[0].0)));
    }
}
