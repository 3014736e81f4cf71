//! What processes spend during a run, as Linux's `/proc` tells it.

use std::fmt::Display;
use std::fs;
use std::time::Duration;

use super::Result;

/// The unit of CPU times in `/proc`, whatever the kernel's own tick is.
const CLOCK_TICK: Duration = Duration::from_millis(10);

pub struct Usage {
    servers: Vec<u32>,
    servers_cpu: Duration,
    own_cpu: Option<Duration>,
    peak_kib: u64,
}

/// What was spent since [`Usage::start`].
pub struct Spent {
    /// The servers' CPU time, and the peak of their anonymous resident memory in KiB.
    pub servers: Option<(Duration, u64)>,
    /// Our own CPU time, which shows whether the generator was the limit.
    pub own_cpu: Option<Duration>,
}

impl Usage {
    pub fn start(servers: &[u32]) -> Result<Self> {
        let servers_cpu = servers.iter().map(cpu_time).sum::<Result<_>>()?;
        Ok(Self {
            servers: servers.to_vec(),
            servers_cpu,
            own_cpu: cpu_time("self").ok(),
            peak_kib: 0,
        })
    }

    pub fn sample_memory(&mut self) -> Result<()> {
        let kib: u64 = self.servers.iter().map(anonymous_kib).sum::<Result<_>>()?;
        self.peak_kib = self.peak_kib.max(kib);
        Ok(())
    }

    pub fn finish(mut self) -> Result<Spent> {
        self.sample_memory()?;
        let now = Self::start(&self.servers)?;
        let cpu = now.servers_cpu.saturating_sub(self.servers_cpu);
        Ok(Spent {
            servers: (!self.servers.is_empty()).then_some((cpu, self.peak_kib)),
            own_cpu: now.own_cpu.zip(self.own_cpu).map(|(now, before)| now - before),
        })
    }
}

fn cpu_time(process: impl Display) -> Result<Duration> {
    read(process, "stat", |stat| {
        // The process's name comes in brackets and may hold anything.
        let mut times = stat.rsplit_once(')')?.1.split_whitespace().skip(11).map(str::parse::<u32>);
        let (user, system) = (times.next()?.ok()?, times.next()?.ok()?);
        Some(CLOCK_TICK * user + CLOCK_TICK * system)
    })
}

fn anonymous_kib(process: impl Display) -> Result<u64> {
    read(process, "status", |status| {
        status.split_once("\nRssAnon:")?.1.split_whitespace().next()?.parse().ok()
    })
}

fn read<T>(process: impl Display, file: &str, parse: impl Fn(&str) -> Option<T>) -> Result<T> {
    let path = format!("/proc/{process}/{file}");
    let text = fs::read_to_string(&path).map_err(|cause| format!("cannot read {path}: {cause}"))?;
    parse(&text).ok_or_else(|| format!("{path} does not describe a running process").into())
}
