//! What a benchmark found, for people and for scripts.

use std::fmt;
use std::io::{Write, stdout};
use std::time::Duration;

use hdrhistogram::Histogram;
use serde::Serialize;

use super::ledger::Check;
use super::usage::Spent;
use super::{Load, Result};

#[derive(Serialize)]
pub struct Report {
    workload: &'static str,
    /// The run with the median rate.
    #[serde(flatten)]
    median: Run,
    /// The rate of each run, in the order they were made.
    rates: Vec<u64>,
    /// How long after they were due messages reached their consumer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lateness_ms: Option<Percentiles>,
    /// How many reached it before they were due.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub early: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub check: Option<Check>,
}

#[derive(Serialize)]
pub struct Run {
    messages: u64,
    requests: u64,
    seconds: f64,
    rate: u64,
    /// Requests that the server was too busy for.
    refused: u64,
    latency_ms: Percentiles,
    #[serde(skip_serializing_if = "Option::is_none")]
    server: Option<ServerCost>,
    #[serde(skip_serializing_if = "Option::is_none")]
    generator_cores: Option<f64>,
}

#[derive(Serialize)]
struct ServerCost {
    cpu_us_per_message: f64,
    cores: f64,
    anonymous_mib: f64,
}

/// Durations, kept to three digits.
pub struct Spread(Histogram<u64>);

#[derive(Serialize)]
pub struct Percentiles {
    p50: f64,
    p99: f64,
    p999: f64,
    max: f64,
}

impl Default for Spread {
    fn default() -> Self {
        let hour_in_micros = 3_600_000_000;
        Self(Histogram::new_with_max(hour_in_micros, 3).expect("these bounds are valid"))
    }
}

impl Spread {
    pub fn record(&mut self, duration: Duration) {
        self.0.saturating_record(duration.as_micros() as u64);
    }

    pub fn percentiles(&self) -> Percentiles {
        let [p50, p99, p999, max] =
            [0.5, 0.99, 0.999, 1.0].map(|q| self.0.value_at_quantile(q) as f64 / 1e3);
        Percentiles { p50, p99, p999, max }
    }
}

impl Run {
    pub fn new(
        messages: u64,
        refused: u64,
        elapsed: Duration,
        latencies: &Spread,
        spent: Spent,
    ) -> Self {
        let rounded = |value: f64| (value * 1e3).round() / 1e3;
        let cores = |cpu: Duration| rounded(cpu.div_duration_f64(elapsed));
        Self {
            messages,
            requests: latencies.0.len(),
            seconds: rounded(elapsed.as_secs_f64()),
            rate: (messages as f64 / elapsed.as_secs_f64()) as u64,
            refused,
            latency_ms: latencies.percentiles(),
            server: spent.servers.map(|(cpu, kib)| ServerCost {
                cpu_us_per_message: rounded(cpu.as_micros() as f64 / messages.max(1) as f64),
                cores: cores(cpu),
                anonymous_mib: rounded(kib as f64 / 1024.0),
            }),
            generator_cores: spent.own_cpu.map(cores),
        }
    }
}

impl Report {
    /// `runs` must not be empty.
    pub fn new(workload: &'static str, mut runs: Vec<Run>) -> Self {
        let rates = runs.iter().map(|run| run.rate).collect();
        runs.sort_by_key(|run| run.rate);
        let median = runs.swap_remove((runs.len() - 1) / 2);
        Self { workload, median, rates, lateness_ms: None, early: None, check: None }
    }

    /// Prints the report, and then fails if the check did.
    pub fn conclude(&self, load: &Load) -> Result<()> {
        match load.json {
            true => writeln!(stdout(), "{}", serde_json::to_string(self)?)?,
            false => write!(stdout(), "{self}")?,
        }
        match &self.check {
            Some(check) if !check.is_clean() => Err(format!("the check failed: {check}").into()),
            _ => Ok(()),
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Run { messages, seconds, rate, refused, latency_ms, server, generator_cores, .. } =
            &self.median;
        let (rate, messages) = (grouped(*rate), grouped(*messages));
        writeln!(f, "{:<11} {rate} a second ({messages} in {seconds:.2} s)", self.workload)?;
        if self.rates.len() > 1 {
            let rates: Vec<String> = self.rates.iter().copied().map(grouped).collect();
            writeln!(f, "runs        {}", rates.join("  "))?;
        }
        writeln!(f, "latency     {latency_ms}")?;
        if let (Some(lateness), Some(early)) = (&self.lateness_ms, self.early) {
            writeln!(f, "lateness    {lateness}; {} came early", grouped(early))?;
        }
        if *refused > 0 {
            writeln!(f, "refused     {} requests, as too busy", grouped(*refused))?;
        }
        if let Some(ServerCost { cpu_us_per_message: cpu, cores, anonymous_mib: mib }) = server {
            writeln!(f, "server      {cpu:.2} µs of CPU each, {cores:.2} cores, {mib:.1} MiB")?;
        }
        if let Some(cores) = generator_cores {
            writeln!(f, "generator   {cores:.2} cores")?;
        }
        self.check.iter().try_for_each(|check| writeln!(f, "check       {check}"))
    }
}

impl fmt::Display for Percentiles {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { p50, p99, p999, max } = self;
        write!(f, "p50 {p50:.2} ms, p99 {p99:.2} ms, p99.9 {p999:.2} ms, max {max:.2} ms")
    }
}

/// A number with commas between its thousands.
pub fn grouped(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_run_with_the_median_rate_is_reported() {
        let run = |messages| {
            let mut latencies = Spread::default();
            (1..=1000).for_each(|micros| latencies.record(Duration::from_micros(micros)));
            let spent = Spent { servers: Some((Duration::from_secs(1), 10_240)), own_cpu: None };
            Run::new(messages, 0, Duration::from_secs(2), &latencies, spent)
        };
        assert_eq!(
            Report::new("send", vec![run(4_000_100), run(10), run(500_000)]).to_string(),
            "send        250,000 a second (500,000 in 2.00 s)\n\
             runs        2,000,050  5  250,000\n\
             latency     p50 0.50 ms, p99 0.99 ms, p99.9 1.00 ms, max 1.00 ms\n\
             server      2.00 µs of CPU each, 0.50 cores, 10.0 MiB\n"
        );
    }
}
