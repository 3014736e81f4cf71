//! Reading: as a workload, and to check what other workloads sent.

use std::num::{NonZeroU16, NonZeroU64};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use rocketmq_stack::client::{Claim, Error, Lease, leases};
use rocketmq_stack::common::{Properties, Record, Records};
use rocketmq_stack::remoting::header::{Pop, Pull, PullReply};
use rocketmq_stack::remoting::{Frame, ResponseCode};
use tokio::sync::Mutex as AsyncMutex;

use super::send::Filter;
use super::site::{Queue, Site};
use super::{Backlog, Result, now};
use crate::bench::ledger::Check;
use crate::bench::meter::{Meter, all, show};
use crate::bench::report::{Report, Spread, grouped};

/// How long nothing may arrive before what is still missing counts as lost.
const PATIENCE: Duration = Duration::from_secs(20);

/// How long a broker is asked to hold a pull at the end of a queue.
const HOLD: Duration = Duration::from_secs(15);

/// Longer than any run, so that a message that comes twice is the server's fault.
const LEASE: Duration = Duration::from_secs(600);

/// Pulls from one queue.
struct Cursor {
    queue: Queue,
    group: Arc<str>,
    filter: Option<Filter>,
    offset: u64,
    end: u64,
}

impl Cursor {
    fn new(queue: &Queue, group: &Arc<str>) -> Self {
        Self {
            queue: queue.clone(),
            group: group.clone(),
            filter: None,
            offset: queue.start,
            end: queue.start,
        }
    }

    async fn pull(&mut self, batch: u16) -> Result<Frame> {
        let Queue { name, connection, .. } = &self.queue;
        let (expression_type, expression) = Filter::subscription(self.filter);
        let request = Pull {
            consumer_group: &self.group,
            topic: &name.topic,
            queue_id: name.queue_id,
            queue_offset: self.offset as i64,
            max_messages: batch.into(),
            sys_flag: Pull::HAS_SUBSCRIPTION
                | if self.filter.is_none() { Pull::SUSPEND } else { 0 },
            suspend_timeout_millis: HOLD.as_millis() as i64,
            subscription: Some(expression),
            expression_type: Some(expression_type),
            ..Pull::default()
        };
        let reply = connection.start(&request, &[])?.await?;
        let is_empty = matches!(
            reply.status(),
            ResponseCode::PULL_NOT_FOUND | ResponseCode::PULL_RETRY_IMMEDIATELY
        );
        let reply = if is_empty { reply } else { reply.success().map_err(Error::from)? };
        let PullReply { next_begin_offset, max_offset, .. } = reply.header()?;
        (self.offset, self.end) = (next_begin_offset as u64, max_offset as u64);
        Ok(reply)
    }
}

/// Pulls every queue until dropped, and shows `inspect` each message of this benchmark.
async fn follow(
    site: &Arc<Site>,
    group: Arc<str>,
    inspect: impl Fn(&Record<'_>) -> Result<()> + Clone + Send + 'static,
) -> Result<()> {
    all(site.queues.iter().map(|queue| {
        let (site, inspect, mut cursor) =
            (site.clone(), inspect.clone(), Cursor::new(queue, &group));
        async move {
            loop {
                for record in Records(&cursor.pull(32).await?.body) {
                    let record = record?;
                    if site.ledger.read(record.body()) {
                        inspect(&record)?;
                    }
                }
            }
        }
    }))
    .await
}

/// Waits until everything is read or nothing more comes, and a moment longer for repeats.
async fn settle(site: &Site, patience: Duration) -> Check {
    let (mut before, mut changed) = (site.ledger.check(), Instant::now());
    loop {
        tokio::time::sleep(Duration::from_millis(100)).await;
        let check = site.ledger.check();
        if check != before {
            (before, changed) = (check, Instant::now());
        } else if check.lost == 0 || changed.elapsed() > patience {
            show("");
            return site.ledger.close_reading();
        }
        show(&format!("reading back: {} to go", grouped(check.lost)));
    }
}

/// Runs `work` while `following`, which ends only by failing.
async fn beside<T>(
    following: impl Future<Output = Result<()>>,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    tokio::select! {
        Err(error) = following => Err(error),
        outcome = work => outcome,
    }
}

pub async fn read_back(site: &Arc<Site>) -> Result<Check> {
    beside(follow(site, site.new_group().await?, |_| Ok(())), async {
        Ok(settle(site, PATIENCE).await)
    })
    .await
}

/// Consumes during `sends` and after, and adds how late the messages came to its report. `due`
/// reads from a message when it should have come.
pub async fn await_arrivals(
    site: &Arc<Site>,
    longest_delay: Duration,
    due: fn(Properties<'_>) -> Option<SystemTime>,
    sends: impl Future<Output = Result<Report>>,
) -> Result<Report> {
    let arrivals = Arc::new(Mutex::new((Spread::default(), 0)));
    let noted = arrivals.clone();
    let note = move |record: &Record<'_>| {
        let due = due(record.properties()).ok_or("a message came back without its time")?;
        let (lateness, early) = &mut *noted.lock();
        match due.elapsed() {
            Ok(late) => lateness.record(late),
            Err(_) => *early += 1,
        }
        Ok(())
    };
    beside(follow(site, site.new_group().await?, note), async {
        let mut report = sends.await?;
        report.check = Some(settle(site, longest_delay.saturating_add(PATIENCE)).await);
        let (lateness, early) = &*arrivals.lock();
        (report.lateness_ms, report.early) = (Some(lateness.percentiles()), Some(*early));
        Ok(report)
    })
    .await
}

pub async fn pull(
    site: &Arc<Site>,
    backlog: &Backlog,
    filter: Option<Filter>,
    groups: NonZeroU16,
) -> Result<Report> {
    let check = if backlog.setup.no_verify { None } else { Some(read_back(site).await?) };
    let (filled, mut cursors) = (site.filled_queues().await?, Vec::new());
    for _ in 0..groups.get() {
        let group = site.new_group().await?;
        let cursor = |&(queue, _): &(&Queue, u64)| Cursor { filter, ..Cursor::new(queue, &group) };
        cursors.extend(filled.iter().map(cursor).map(|it| Arc::new(AsyncMutex::new(it))));
    }
    // A run goes on where the last one ended, so that a long backlog is read all through.
    let batch = backlog.batch.get();
    let run = async |meter: Arc<Meter>| {
        all(cursors.iter().map(|it| pull_in_circles(it.clone(), batch, meter.clone()))).await
    };
    let mut report = backlog.setup.load.measure("pull", run).await?;
    report.check = check;
    Ok(report)
}

async fn pull_in_circles(
    cursor: Arc<AsyncMutex<Cursor>>,
    batch: u16,
    meter: Arc<Meter>,
) -> Result<()> {
    let mut cursor = cursor.lock().await;
    while let Some((_, due)) = meter.turn().await {
        let reply = cursor.pull(batch).await?;
        let messages =
            Records(&reply.body).try_fold(0, |count, record| record.map(|_| count + 1))?;
        if messages > 0 {
            meter.record(messages, due);
        }
        if cursor.offset >= cursor.end {
            cursor.offset = cursor.queue.start;
        }
    }
    Ok(())
}

/// Each run pops as a new group. The last one's is checked, after popping what it left.
pub async fn pop(site: &Arc<Site>, backlog: &Backlog, order: bool) -> Result<Report> {
    let (load, batch) = (&backlog.setup.load, backlog.batch.get());
    let pop_as = async |group: &Arc<str>, meter: Arc<Meter>| {
        let drain = |queue: &Queue| {
            drain(site.clone(), queue.clone(), group.clone(), batch, order, meter.clone())
        };
        all(site.queues.iter().map(drain)).await
    };
    let mut groups = Vec::new();
    for _ in 0..load.rounds() {
        groups.push(site.new_group().await?);
    }
    let mut unused = groups.iter();
    let run = async |meter| {
        site.ledger.close_reading();
        pop_as(unused.next().ok_or("there are more runs than groups")?, meter).await
    };
    let mut report = load.measure("pop", run).await?;
    if let Some(last) = groups.last().filter(|_| !backlog.setup.no_verify) {
        Meter::watch(&load.flat_out(NonZeroU64::MAX), "checking", async |meter| {
            pop_as(last, meter).await
        })
        .await?;
        report.check = Some(site.ledger.close_reading());
    }
    Ok(report)
}

/// Pops one queue until it is empty. Each pop's acks are answered before the next pop.
async fn drain(
    site: Arc<Site>,
    queue: Queue,
    group: Arc<str>,
    batch: u16,
    order: bool,
    meter: Arc<Meter>,
) -> Result<()> {
    let Queue { name, connection, .. } = &queue;
    let mut acks = Vec::new();
    while let Some((_, due)) = meter.turn().await {
        let request = Pop {
            consumer_group: &group,
            topic: &name.topic,
            queue_id: name.queue_id,
            max_messages: batch.into(),
            invisible_time: LEASE.as_millis() as i64,
            // Apache's broker finds nothing for a pop that has waited too long to start.
            poll_time: 0,
            order,
            born_time: (now() + PATIENCE).0 as i64,
            ..Pop::default()
        };
        let reply = connection.start(&request, &[])?.await?;
        if matches!(reply.status(), ResponseCode::POLLING_TIMEOUT | ResponseCode::PULL_NOT_FOUND) {
            break;
        }
        let reply = reply.success().map_err(Error::from)?;
        for Lease { record, receipt, .. } in leases(&reply, &name.topic, &name.broker_name, false)?
        {
            site.ledger.read(record.body());
            let claim = Claim::new(&group, &name.topic, None, &receipt);
            acks.push(connection.start(&claim.ack(), &[])?);
        }
        let messages = acks.len() as u64;
        for ack in acks.drain(..) {
            ack.await?.success().map_err(Error::from)?;
        }
        meter.record(messages, due);
    }
    Ok(())
}
