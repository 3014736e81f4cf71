//! The work that no request asks for: timers, check-backs, retention, tiering and upkeep.

use std::time::Duration;

use rocketmq_common::Timestamp;
use tokio::sync::Notify;

use crate::Broker;
use crate::error::{Error, Result};
use crate::messaging::PERIOD_WHEN_FULL;

/// How often silent clients and idle lite topics are looked for.
const UPKEEP_PERIOD: Duration = Duration::from_secs(10);
/// How long background work rests after an error.
const RETRY_PAUSE: Duration = Duration::from_secs(1);

impl Broker {
    /// Does the work that no request asks for. It returns when the broker is closed, or with an
    /// error when the log has failed and takes no more writes. It may be dropped at any time.
    pub async fn run(&self) -> Result<()> {
        let never = Notify::new();
        let upkeep = || async { self.keep_house().await.map(|()| self.now() + UPKEEP_PERIOD) };
        let ended = tokio::select! {
            biased;
            ended = self.repeat("firing timers", &self.0.timer_alarm, || self.fire_timers()) => ended,
            ended = self.repeat("checking back", &self.0.check_alarm, || self.check_transactions()) => ended,
            ended = self.repeat("upkeep", &never, upkeep) => ended,
            ended = self.keep_disk(|| true) => ended,
            ended = self.progress().end() => ended,
        };
        match ended {
            rocketmq_store::Error::Closed => Ok(()),
            failure => Err(failure.into()),
        }
    }

    /// Applies retention whenever `may_tidy`, and fills the tier, until the store is closed.
    pub(crate) async fn keep_disk(&self, may_tidy: impl Fn() -> bool) -> rocketmq_store::Error {
        let never = Notify::new();
        let tidy = || async {
            if may_tidy() { self.apply_retention().await } else { Ok(self.now() + RETRY_PAUSE) }
        };
        tokio::select! {
            biased;
            ended = self.repeat("retention", self.store().shortage(), tidy) => ended,
            ended = self.repeat("tiering", &never, || self.offload()) => ended,
        }
    }

    /// Runs `work` whenever the time that it last returned has come, or `alarm` rings.
    async fn repeat<F>(
        &self,
        task: &str,
        alarm: &Notify,
        work: impl Fn() -> F,
    ) -> rocketmq_store::Error
    where
        F: Future<Output = Result<Timestamp>>,
    {
        loop {
            let next = match work().await {
                Ok(next) => next,
                Err(Error::Store(closed @ rocketmq_store::Error::Closed)) => return closed,
                Err(Error::Store(rocketmq_store::Error::ReadOnly(_))) => {
                    self.now() + RETRY_PAUSE / 10
                }
                Err(Error::Store(rocketmq_store::Error::DiskFull { .. })) => {
                    self.now() + PERIOD_WHEN_FULL
                }
                Err(error) => {
                    tracing::error!(%error, "{task} failed, and will be tried again");
                    self.now() + RETRY_PAUSE
                }
            };
            tokio::select! {
                biased;
                () = self.0.clock.sleep_until(next) => tokio::task::yield_now().await,
                () = alarm.notified() => {}
            }
        }
    }

    /// Does at once all the background work that is due. A test that has moved the clock calls
    /// this to know that the broker has caught up.
    pub async fn catch_up(&self) -> Result<()> {
        let now = self.now();
        while self.fire_timers().await? <= now {}
        while self.check_transactions().await? <= now {}
        self.apply_retention().await?;
        self.keep_house().await?;
        self.offload().await?;
        let mark = self.lock().log.mark();
        Ok(self.progress().wait(mark).await.map(drop)?)
    }

    async fn keep_house(&self) -> Result<()> {
        self.0.clients.expire(self.now());
        self.expire_lite().await
    }
}
