//! Keeps a session open, and makes each session hold the entries that are wanted.

use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Instant;

use foldhash::HashMap;
use futures_util::future::join_all;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::records::{Entry, extended};
use super::session::{self, Backoff, Opened, Presence, Result, Session, within};
use super::watched::Reader;
use crate::config::RegistryConfig;
use crate::runtime::Runtime;

#[derive(Clone)]
pub(super) struct Connected {
    pub session: Arc<dyn Session>,
    pub local_address: IpAddr,
}

/// The session, or why there is none. It is `None` during the first attempt.
pub(super) type State = Option<Result<Connected, String>>;

pub(crate) struct Link {
    pub(super) config: RegistryConfig,
    pub(super) state: watch::Sender<State>,
    ledger: watch::Sender<Ledger>,
    publisher: Reader,
    leaving: CancellationToken,
    ended: CancellationToken,
}

#[derive(Default)]
struct Ledger {
    /// With the number of those who want each.
    wanted: HashMap<Entry, usize>,
    /// What the session may hold, and whether it surely does: a write that timed out may have worked.
    written: HashMap<Entry, bool>,
    failure: Option<String>,
}

impl Ledger {
    fn holds(&self, entry: &Entry) -> bool {
        self.written.get(entry) == Some(&true)
    }

    fn is_settled(&self) -> bool {
        self.written.len() == self.wanted.len() && self.wanted.keys().all(|it| self.holds(it))
    }

    /// A mapping is checked every time, since another application's write may have replaced ours.
    fn changes(&self) -> Vec<(Entry, Presence)> {
        let is_due = |entry: &&Entry| matches!(entry, Entry::Mapping { .. }) || !self.holds(entry);
        let surplus = self.written.keys().filter(|entry| !self.wanted.contains_key(entry));
        (surplus.map(|entry| (entry.clone(), Presence::Absent)))
            .chain(self.wanted.keys().filter(is_due).map(|it| (it.clone(), Presence::Present)))
            .collect()
    }
}

/// Keeps an entry wanted.
pub(super) struct Claim(Arc<Link>, Entry);

impl Drop for Claim {
    fn drop(&mut self) {
        let Self(link, entry) = self;
        link.change_wanted(|wanted| match wanted.get_mut(entry) {
            Some(count @ 2..) => *count -= 1,
            _ => _ = wanted.remove(entry),
        });
    }
}

impl Link {
    /// Begins to connect, and to publish `entries` until it [leaves](Self::leave).
    pub fn start(config: RegistryConfig, entries: Vec<Entry>, runtime: &Runtime) -> Arc<Self> {
        let wanted = entries.into_iter().map(|entry| (entry, 1)).collect();
        let link = Arc::new(Self {
            config,
            state: watch::Sender::new(None),
            ledger: watch::Sender::new(Ledger { wanted, ..Ledger::default() }),
            publisher: Reader::default(),
            leaving: CancellationToken::new(),
            ended: CancellationToken::new(),
        });
        let (this, ended) = (link.clone(), link.ended.clone().drop_guard());
        runtime.spawn(Box::pin(async move {
            tokio::select! {
                never = this.stay_connected() => match never {},
                () = this.withdraw_on_leaving() => {}
            }
            this.state.send_replace(Some(Err("the session was closed".into())));
            drop(ended);
        }));
        link
    }

    pub(super) fn claim(self: &Arc<Self>, entry: Entry) -> Claim {
        self.change_wanted(|wanted| *wanted.entry(entry.clone()).or_default() += 1);
        Claim(self.clone(), entry)
    }

    /// Waits for the first attempt to connect, and gives the state as it is then.
    pub(super) async fn connected(&self) -> Result<Connected, String> {
        let mut state = self.state.subscribe();
        self.ended.run_until_cancelled(async { drop(state.wait_for(Option::is_some).await) }).await;
        self.state.borrow().clone().unwrap_or_else(|| Err("the runtime has stopped".into()))
    }

    /// Waits, for a limited time, until the registry holds what is wanted.
    pub async fn published(&self, runtime: &Runtime) -> Result<(), String> {
        self.connected().await?;
        let limit = self.config.timeout;
        runtime.until(Instant::now() + limit, self.settled()).await.map_err(|_| {
            let failure = self.ledger.borrow().failure.clone();
            failure.unwrap_or_else(|| format!("no answer within {limit:?}"))
        })
    }

    /// Takes every entry out, as far as the registry answers, and ends the session.
    pub async fn leave(&self) {
        self.leaving.cancel();
        self.ended.cancelled().await;
    }

    fn change_wanted(&self, change: impl FnOnce(&mut HashMap<Entry, usize>)) {
        self.ledger.send_modify(|ledger| change(&mut ledger.wanted));
        self.publisher.notify_one();
    }

    async fn settled(&self) {
        drop(self.ledger.subscribe().wait_for(Ledger::is_settled).await);
    }

    async fn withdraw_on_leaving(&self) {
        self.leaving.cancelled().await;
        self.change_wanted(HashMap::clear);
        _ = timeout(self.config.timeout, self.settled()).await;
    }

    async fn stay_connected(&self) -> Infallible {
        let mut backoff = Backoff::default();
        loop {
            let began = Instant::now();
            let Err(cause) = self.hold_session().await.map_err(|cause| cause.to_string());
            self.ledger.send_modify(|ledger| ledger.written.clear());
            let before = self.state.send_replace(Some(Err(cause.clone())));
            if !matches!(before, Some(Err(_))) {
                tracing::warn!(registry = %self.config, ?cause, "no session with the registry");
            }
            if matches!(before, Some(Ok(_))) && began.elapsed() > self.config.timeout {
                backoff = Backoff::default();
            }
            sleep(backoff.next_pause()).await;
        }
    }

    async fn hold_session(&self) -> Result<Infallible> {
        let config = self.config.clone();
        let local_address =
            tokio::task::spawn_blocking(move || session::local_address(&config)).await??;
        let Opened { session, life } = Box::pin(session::open(&self.config)).await?;
        tracing::info!(registry = %self.config, "opened a session with the registry");
        self.state.send_replace(Some(Ok(Connected { session: session.clone(), local_address })));
        tokio::select! {
            cause = life => Err(cause),
            never = self.keep_published(&*session) => match never {},
        }
    }

    async fn keep_published(&self, session: &dyn Session) -> Infallible {
        let mut backoff = Backoff::default();
        loop {
            let changes = self.ledger.borrow().changes();
            let writes = changes.into_iter().map(|(entry, to)| self.write(session, entry, to));
            let failure = join_all(writes).await.into_iter().find_map(Result::err);
            let failure = failure.map(|cause| cause.to_string());
            if let Some(cause) = failure.as_ref().filter(|_| self.ledger.borrow().failure.is_none())
            {
                tracing::warn!(registry = %self.config, ?cause, "cannot register yet");
            }
            let has_failed = failure.is_some();
            self.ledger.send_modify(|ledger| ledger.failure = failure);
            if has_failed {
                _ = timeout(backoff.next_pause(), self.publisher.notified()).await;
            } else {
                backoff = Backoff::default();
                self.publisher.notified().await;
            }
        }
    }

    async fn write(&self, session: &dyn Session, entry: Entry, presence: Presence) -> Result<()> {
        self.ledger.send_modify(|ledger| _ = ledger.written.insert(entry.clone(), false));
        let request = async {
            match &entry {
                Entry::Urls(urls) => session.set_urls(urls, presence).await,
                Entry::Instance(instance) => session.set_instance(instance, presence).await,
                // It belongs to every instance of the application, and stays.
                Entry::Mapping { .. } if presence == Presence::Absent => Ok(()),
                Entry::Mapping { interface, application } => {
                    let mapping = session.mapping(interface, &self.publisher).await?;
                    if extended(&mapping, application).is_none() {
                        return Ok(());
                    }
                    session.extend_mapping(interface, application).await
                }
            }
        };
        within(self.config.timeout, request).await?;
        self.ledger.send_modify(|ledger| match presence {
            Presence::Present => _ = ledger.written.insert(entry, true),
            Presence::Absent => _ = ledger.written.remove(&entry),
        });
        Ok(())
    }
}
