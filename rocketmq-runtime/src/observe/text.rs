//! A [`Report`] in Prometheus' text format.

use std::fmt::{self, Display, Formatter, Write};

use super::{Family, Instrument, Kind, Labels, Report};

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for Family { instrument, series } in self.families() {
            let Instrument { name, unit, kind, help } = instrument;
            let name = if unit.is_empty() { (*name).to_owned() } else { format!("{name}_{unit}") };
            let type_name = match kind {
                Kind::Counter => "counter",
                Kind::Gauge | Kind::Peak => "gauge",
                Kind::Histogram(_) => "histogram",
            };
            writeln!(f, "# HELP {name} {help}\n# TYPE {name} {type_name}")?;
            for (labels, value) in series {
                let (labels, sum) = (self.label_list(labels)?, value.sum);
                let closed = labels.trim_end_matches(',');
                let Kind::Histogram(bounds) = kind else {
                    writeln!(f, "{name}{{{closed}}} {sum}")?;
                    continue;
                };
                let mut count = 0;
                for (bound, in_bucket) in bounds.iter().zip(&value.buckets) {
                    count += in_bucket;
                    // Queries match this label as text, and Apache writes `1.0`.
                    writeln!(f, "{name}_bucket{{{labels}le=\"{bound:.1}\"}} {count}")?;
                }
                let count = value.count();
                writeln!(f, "{name}_bucket{{{labels}le=\"+Inf\"}} {count}")?;
                writeln!(f, "{name}_sum{{{closed}}} {sum}\n{name}_count{{{closed}}} {count}")?;
            }
        }
        Ok(())
    }
}

impl Report {
    /// Each label is followed by a comma.
    fn label_list(&self, labels: &Labels) -> Result<String, fmt::Error> {
        let mut list = String::new();
        for (name, value) in self.all_labels(labels) {
            let value = value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
            write!(list, "{name}=\"{value}\",")?;
        }
        Ok(list)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Value;
    use crate::observe::{Histogram, ObservabilityConfig};

    crate::instruments! {
        /// How long.
        WAIT: Histogram(&[1.0]) = "wait" in "milliseconds";
    }

    #[test]
    fn buckets_are_cumulative_and_a_clients_text_stays_inside_its_label() {
        let labels = Value::parse("who=nobody,zone=a").unwrap();
        let mut report = Report::new(ObservabilityConfig { labels, ..Default::default() }.into());
        let histogram = Histogram { buckets: vec![2, 1], sum: 7.5 };
        report.add_histogram(WAIT, &[("who", "\"} 1\n\\")], &histogram);
        let expected = r#"# HELP rocketmq_wait_milliseconds How long.
# TYPE rocketmq_wait_milliseconds histogram
rocketmq_wait_milliseconds_bucket{who="\"} 1\n\\",zone="a",le="1.0"} 2
rocketmq_wait_milliseconds_bucket{who="\"} 1\n\\",zone="a",le="+Inf"} 3
rocketmq_wait_milliseconds_sum{who="\"} 1\n\\",zone="a"} 7.5
rocketmq_wait_milliseconds_count{who="\"} 1\n\\",zone="a"} 3
"#;
        assert_eq!(report.to_string(), expected);
    }
}
