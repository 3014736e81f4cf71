//! The shape of a load, which every workload shares.

use std::num::{NonZeroU32, NonZeroU64, NonZeroUsize};
use std::sync::Arc;
use std::time::Duration;

use super::Result;
use super::meter::Meter;
use super::report::Report;

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Load")]
pub struct Load {
    /// Connections to each server
    #[arg(short, long, default_value = "4")]
    pub connections: NonZeroUsize,
    /// Requests in flight on each connection
    #[arg(short, long, default_value = "64")]
    pub in_flight: NonZeroUsize,
    /// Bytes in a body, which does not compress
    #[arg(short, long, default_value_t = 1024, value_parser = clap::value_parser!(u32).range(16..=8 << 20))]
    pub size: u32,
    /// How long a run lasts, such as 500ms or 2m
    #[arg(short, long, default_value = "3s", value_parser = humantime::parse_duration)]
    pub duration: Duration,
    /// End a run after this many requests, however long they take
    #[arg(long, conflicts_with = "duration")]
    pub count: Option<NonZeroU64>,
    /// Offer this many requests a second, and count latency from when each was due
    #[arg(long)]
    pub rate: Option<NonZeroU32>,
    /// Runs to measure; the one with the median rate is reported
    #[arg(long, default_value = "1")]
    pub runs: NonZeroU32,
    /// Runs to make first and discard
    #[arg(long, default_value_t = 0)]
    pub warm_ups: u32,
    /// Rest between runs, in which a JVM can compile
    #[arg(long, default_value = "0s", value_parser = humantime::parse_duration)]
    pub pause: Duration,
    /// Also report the CPU time and memory of this local process (Linux; may be repeated)
    #[arg(long, value_name = "PID")]
    pub server_pid: Vec<u32>,
    /// Print the result as one line of JSON
    #[arg(long)]
    pub json: bool,
}

impl Load {
    /// Makes every warm-up and run, giving each a new meter.
    pub async fn measure(
        &self,
        workload: &'static str,
        mut run: impl AsyncFnMut(Arc<Meter>) -> Result<()>,
    ) -> Result<Report> {
        let mut runs = Vec::new();
        for round in 0..self.rounds() {
            if round > 0 {
                tokio::time::sleep(self.pause).await;
            }
            let label = if round < self.warm_ups { "warming up" } else { workload };
            let measured = Meter::watch(self, label, &mut run).await?;
            if round >= self.warm_ups {
                runs.push(measured);
            }
        }
        Ok(Report::new(workload, runs))
    }

    /// How many runs there are, warm-ups included.
    pub fn rounds(&self) -> u32 {
        self.warm_ups.saturating_add(self.runs.get())
    }

    /// The same connections, making `requests` as fast as they can: for setting a workload up.
    pub fn flat_out(&self, requests: NonZeroU64) -> Self {
        Self { count: Some(requests), rate: None, server_pid: Vec::new(), ..self.clone() }
    }

    /// A body of the chosen size.
    pub fn random_body(&self) -> Vec<u8> {
        let mut body = vec![0; self.size as usize];
        fastrand::fill(&mut body);
        body
    }
}
