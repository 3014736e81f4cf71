//! One run: it hands out turns, counts what is done and shows progress.

use std::io::{IsTerminal, Write, stderr};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use futures_util::TryStreamExt;
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;
use tokio::task::JoinSet;

use super::report::{Run, Spread, grouped};
use super::usage::Usage;
use super::{Load, Result};

/// How often progress and memory are looked at.
const TICK: Duration = Duration::from_millis(100);

/// How long a run may get nothing done before it fails.
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Meter {
    load: Load,
    began: Instant,
    turns: AtomicU64,
    tally: Mutex<Tally>,
}

#[derive(Default)]
struct Tally {
    messages: u64,
    refused: u64,
    latencies: Spread,
}

impl Meter {
    /// Times `run`, and watches it meanwhile.
    pub async fn watch(
        load: &Load,
        label: &str,
        run: impl AsyncFnOnce(Arc<Self>) -> Result<()>,
    ) -> Result<Run> {
        let mut usage = Usage::start(&load.server_pid)?;
        let (load, began) = (load.clone(), Instant::now());
        let meter = Arc::new(Self { load, began, turns: 0.into(), tally: Mutex::default() });
        let mut run = pin!(run(meter.clone()));
        let mut last_advance = (0, began);
        let outcome = loop {
            if let Ok(outcome) = tokio::time::timeout(TICK, &mut run).await {
                break outcome;
            }
            usage.sample_memory()?;
            let messages = meter.tally.lock().messages;
            if messages > last_advance.0 {
                last_advance = (messages, Instant::now());
            } else if last_advance.1.elapsed() > PATIENCE {
                break Err(format!("{label}: the server got nothing done for {PATIENCE:?}").into());
            }
            let (seconds, count) = (began.elapsed().as_secs_f64(), grouped(messages));
            let rate = grouped((messages as f64 / seconds) as u64);
            show(&format!("{label}: {count} in {seconds:.1} s, {rate} a second"));
        };
        let elapsed = began.elapsed();
        show("");
        outcome?;
        let tally = meter.tally.lock();
        Ok(Run::new(tally.messages, tally.refused, elapsed, &tally.latencies, usage.finish()?))
    }

    /// Keeps the chosen number of requests in flight on each connection until the run is over.
    ///
    /// `request` is given a connection and the request's number in this run. It returns how many
    /// messages it dealt with, or 0 if the server was too busy to.
    pub async fn drive<C, F>(
        self: Arc<Self>,
        connections: impl IntoIterator<Item = C>,
        request: impl Fn(C, u64) -> F + Clone + Send + Sync + 'static,
    ) -> Result<()>
    where
        C: Clone + Send + Sync + 'static,
        F: Future<Output = Result<u64>> + Send,
    {
        // The requests of a connection share a task, so that they are written together.
        all(connections.into_iter().map(|connection| {
            let (meter, request) = (self.clone(), request.clone());
            async move {
                let lane = async |_| {
                    while let Some((number, due)) = meter.turn().await {
                        meter.record(request(connection.clone(), number).await?, due);
                    }
                    Ok(())
                };
                let lanes: FuturesUnordered<_> =
                    (0..meter.load.in_flight.get()).map(lane).collect();
                lanes.try_collect().await
            }
        }))
        .await
    }

    /// Waits until another request is due, and returns its number and that moment, unless the run
    /// is over.
    pub async fn turn(&self) -> Option<(u64, Instant)> {
        let number = self.turns.fetch_add(1, Relaxed);
        let due = self.due(number);
        let is_wanted = match self.load.count {
            Some(count) => number < count.get(),
            None => due - self.began < self.load.duration,
        };
        if is_wanted && self.load.rate.is_some() && due > Instant::now() {
            tokio::time::sleep_until(due.into()).await;
        }
        is_wanted.then_some((number, due))
    }

    /// When a request is due: by the offered rate, or else at once.
    pub fn due(&self, number: u64) -> Instant {
        match self.load.rate {
            Some(rate) => self.began + Duration::from_secs(number) / rate.get(),
            None => Instant::now(),
        }
    }

    /// Counts a request that was due at `due`, has just ended and dealt with `messages`.
    pub fn record(&self, messages: u64, due: Instant) {
        let latency = due.elapsed();
        let mut tally = self.tally.lock();
        if messages == 0 {
            tally.refused += 1;
        } else {
            tally.messages += messages;
            tally.latencies.record(latency);
        }
    }
}

/// Runs each future in a task of its own, until all are done or one fails.
pub async fn all(
    futures: impl IntoIterator<Item = impl Future<Output = Result<()>> + Send + 'static>,
) -> Result<()> {
    let mut tasks: JoinSet<_> = futures.into_iter().collect();
    while let Some(outcome) = tasks.join_next().await {
        outcome??;
    }
    Ok(())
}

/// Replaces the line of progress, if a person is watching.
pub fn show(progress: &str) {
    if stderr().is_terminal() {
        let _ = write!(stderr(), "\r\x1b[K{progress}");
    }
}
