//! The metrics of one moment. Servers keep plain counters and copy them here when asked, so an
//! exporter costs a request nothing.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::ObservabilityConfig;

/// The label of the series that takes in all those past the limit, as in OpenTelemetry's SDKs.
const OVERFLOW: &str = "otel_metric_overflow";

/// What a metric's numbers mean, and so how two of its series are merged.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// A total that only grows. Series add up.
    Counter,
    /// An amount. Series add up.
    Gauge,
    /// An age or a distance. Of two series the greater counts.
    Peak,
    /// Counts of the values up to each of these bounds, and beyond.
    Histogram(&'static [f64]),
}

/// The definition of a metric.
#[derive(Debug)]
pub struct Instrument {
    /// Its name, to which the unit is appended.
    pub name: &'static str,
    /// `bytes`, `seconds`, `milliseconds` or nothing.
    pub unit: &'static str,
    /// What its numbers mean.
    pub kind: Kind,
    /// A sentence about it.
    pub help: &'static str,
}

/// Defines [`Instrument`](crate::observe::Instrument)s, each with its comment as its help:
/// `/// What it counts.` `NAME: Kind = "name" in "unit";`.
#[macro_export]
macro_rules! instruments {
    ($(#[doc = $help:literal] $constant:ident: $kind:ident $(($bounds:expr))? = $name:literal $(in $unit:literal)?;)+) => {$(
        #[doc = $help]
        const $constant: &$crate::observe::Instrument = &$crate::observe::Instrument {
            name: concat!("rocketmq_", $name),
            unit: concat!($($unit)?),
            kind: $crate::observe::Kind::$kind $(($bounds))?,
            help: $help.trim_ascii(),
        };
    )+};
}

/// Values, counted in buckets whose bounds its owner knows.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Histogram {
    /// One for each bound and one beyond them, or none before the first value.
    pub buckets: Vec<u64>,
    /// Of all the values.
    pub sum: f64,
}

impl Histogram {
    /// Counts `value`, `times` times.
    #[inline]
    pub fn record(&mut self, bounds: &[f64], value: f64, times: u64) {
        if self.buckets.is_empty() {
            self.buckets = vec![0; bounds.len() + 1];
        }
        self.buckets[bounds.iter().take_while(|&&bound| bound < value).count()] += times;
        self.sum += value * times as f64;
    }

    /// How many values it has counted.
    pub fn count(&self) -> u64 {
        self.buckets.iter().sum()
    }
}

/// The names and values that tell a metric's series apart.
pub type Labels = Vec<(&'static str, String)>;

/// A metric with its series.
#[derive(Debug)]
pub struct Family {
    /// Its definition.
    pub instrument: &'static Instrument,
    /// A counter or a gauge has only a `sum`.
    pub series: BTreeMap<Labels, Histogram>,
}

/// Metrics as they are gathered, within the configured limits.
#[derive(Debug)]
pub struct Report {
    config: Arc<ObservabilityConfig>,
    node: Labels,
    families: BTreeMap<&'static str, Family>,
}

impl Report {
    pub(super) fn new(config: Arc<ObservabilityConfig>) -> Self {
        Self { config, node: Labels::new(), families: BTreeMap::new() }
    }

    /// Says whose the following series are.
    pub fn describe(&mut self, cluster: &str, node_type: &str, node_id: &str) {
        let labels = [("cluster", cluster), ("node_type", node_type), ("node_id", node_id)];
        self.node = labels.map(|(name, value)| (name, value.to_owned())).into();
    }

    /// Adds a series of a counter or a gauge.
    pub fn add(
        &mut self,
        instrument: &'static Instrument,
        labels: &[(&'static str, &str)],
        value: u64,
    ) {
        let series = self.series(instrument, labels);
        series.sum = match instrument.kind {
            Kind::Peak => series.sum.max(value as f64),
            _ => series.sum + value as f64,
        };
    }

    /// Adds a series of a histogram, unless it has counted nothing.
    pub fn add_histogram(
        &mut self,
        instrument: &'static Instrument,
        labels: &[(&'static str, &str)],
        histogram: &Histogram,
    ) {
        if !histogram.buckets.is_empty() {
            let series = self.series(instrument, labels);
            series.buckets.resize(histogram.buckets.len(), 0);
            series.buckets.iter_mut().zip(&histogram.buckets).for_each(|(all, own)| *all += own);
            series.sum += histogram.sum;
        }
    }

    /// The metrics, by name.
    pub fn families(&self) -> impl Iterator<Item = &Family> {
        self.families.values()
    }

    /// `own`, and the configured labels whose names are not among them.
    pub fn all_labels<'a>(&'a self, own: &'a Labels) -> impl Iterator<Item = (&'a str, &'a str)> {
        let further = self.config.labels.0.iter().map(|(name, value)| (&**name, &**value));
        let further = further.filter(|(name, _)| own.iter().all(|(taken, _)| taken != name));
        own.iter().map(|(name, value)| (*name, &**value)).chain(further)
    }

    fn series(
        &mut self,
        instrument: &'static Instrument,
        own: &[(&'static str, &str)],
    ) -> &mut Histogram {
        let config = &self.config;
        let shown = own.iter().filter(|(name, _)| match *name {
            "topic" => config.topic_label,
            "consumer_group" => config.group_label,
            _ => true,
        });
        let mut labels = self.node.clone();
        labels.extend(shown.map(|&(name, value)| (name, value.to_owned())));

        let new = || Family { instrument, series: BTreeMap::new() };
        let series = &mut self.families.entry(instrument.name).or_insert_with(new).series;
        if series.len() as u64 >= config.cardinality_limit.get() && !series.contains_key(&labels) {
            labels.truncate(self.node.len());
            labels.push((OVERFLOW, "true".into()));
        }
        series.entry(labels).or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Bounded;

    instruments! {
        /// Messages.
        COUNT: Counter = "count_total";
        /// Their age.
        AGE: Peak = "age" in "milliseconds";
    }

    fn three_topics(
        config: ObservabilityConfig,
        instrument: &'static Instrument,
    ) -> Vec<(String, f64)> {
        let mut report = Report::new(config.into());
        for (topic, value) in [("a", 1), ("b", 4), ("c", 2)] {
            report.add(instrument, &[("topic", topic)], value);
        }
        let describe = |labels: &Labels| {
            labels.iter().map(|(name, value)| format!("{name}={value}")).collect()
        };
        let series = report.families().flat_map(|family| &family.series);
        series.map(|(labels, value)| (describe(labels), value.sum)).collect()
    }

    #[test]
    fn series_past_the_limit_are_merged_and_the_total_stays_right() {
        let config = ObservabilityConfig {
            cardinality_limit: Bounded::new(1).unwrap(),
            ..Default::default()
        };
        let expected = [("otel_metric_overflow=true".into(), 6.0), ("topic=a".into(), 1.0)];
        assert_eq!(three_topics(config, COUNT), expected);
    }

    #[test]
    fn without_their_label_counts_add_up_and_ages_do_not() {
        let config = ObservabilityConfig { topic_label: false, ..Default::default() };
        assert_eq!(three_topics(config.clone(), COUNT), [(String::new(), 7.0)]);
        assert_eq!(three_topics(config, AGE), [(String::new(), 4.0)]);
    }

    #[test]
    fn a_value_on_a_bound_belongs_to_that_bound() {
        let mut histogram = Histogram::default();
        [1.0, 1.5, 9.0].into_iter().for_each(|value| histogram.record(&[1.0, 3.0], value, 2));
        assert_eq!(histogram, Histogram { buckets: vec![2, 2, 2], sum: 23.0 });
    }
}
