//! The guard of a server: its users, and the judgement of every request against them.
//!
//! Users come from three places. Each outranks those before it: the guard's own roster, which is
//! durable; the roster that a proxy mirrors from its brokers; and ACL files. A change is in force,
//! also on open connections, before the call that makes it returns.

mod acl_file;
mod admin;
mod gatekeeper;
mod guesses;
mod judge;
mod maintenance;
mod owners;
mod rights;
mod roster;
mod rules;
#[cfg(test)]
mod tests;
mod yaml;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use acl_file::check as check_acl_file;
use acl_file::{Contents, Imported};
pub use gatekeeper::{Gatekeeper, Guarded};
pub(crate) use judge::Exceptions;
pub use judge::{Attempt, Denial, Envelope, GrpcCall};
use judge::{Member, View};
pub use maintenance::{Budget, MaintenancePolicy};
use owners::Owners;
use parking_lot::Mutex;
use rocketmq_common::Clock;
use rocketmq_runtime::config::ConfigError;
use roster::Account;
pub use roster::{ChangeError, Roster};
use rules::Need;
use tokio::sync::watch;

use crate::signature::Key;
use crate::{Action, Algorithm, Credentials, Secret, UserStatus, UserType};

/// What a guard is told once.
pub(crate) struct Settings {
    pub cluster: String,
    pub clock: Clock,
    pub algorithm: Algorithm,
    pub authorizes: bool,
    pub unauthenticated: Exceptions,
    pub unauthorized: Exceptions,
    pub max_skew: Option<Duration>,
    /// Without one, the roster is kept in memory.
    pub roster_file: Option<PathBuf>,
    pub acl_files: Vec<PathBuf>,
    pub guesses: guesses::Guesses,
}

/// Judges requests. Clones share their users.
#[derive(Clone)]
pub struct Guard(Arc<Shared>);

struct Shared {
    settings: Settings,
    view: watch::Sender<Arc<View>>,
    /// Locked for the whole of a change. Requests read the view, and so never wait for the disk.
    sources: Mutex<Sources>,
    owners: Mutex<Owners>,
}

#[derive(Default)]
struct Sources {
    own: Roster,
    mirrored: Roster,
    imported: Imported,
    /// What the ACL files held when they were last tried.
    tried: Contents,
}

impl Sources {
    fn view(&self, algorithm: Algorithm) -> Arc<View> {
        let all = self.own.users.iter().chain(&self.mirrored.users).chain(&self.imported.accounts);
        let members = all.map(|(name, account)| {
            (
                name.clone(),
                Member { account: account.clone(), key: Key::new(algorithm, &account.password) },
            )
        });
        let (trusted, decoy) =
            (self.imported.trusted.clone(), Key::new(algorithm, &Secret::default()));
        Arc::new(View {
            members: members.collect(),
            trusted,
            decoy,
            fingerprint: self.own.fingerprint(),
        })
    }
}

impl Guard {
    /// Reads the roster and the ACL files.
    pub(crate) fn open(settings: Settings) -> Result<Self, ConfigError> {
        let mut sources = Sources::default();
        if let Some(path) = &settings.roster_file {
            let unreadable =
                |cause| ConfigError { file: Some(path.clone()), ..ConfigError::new(cause) };
            sources.own = Roster::read(path).map_err(unreadable)?;
        }
        let view = watch::Sender::new(sources.view(settings.algorithm));
        let (sources, owners) = (sources.into(), Mutex::default());
        let guard = Self(Arc::new(Shared { settings, view, sources, owners }));
        guard.reload_acl_files()?;
        Ok(guard)
    }

    /// Lets a request through or says why not. Denials and administrative changes are logged, under
    /// the target `audit`.
    pub fn check(&self, attempt: Attempt) -> Result<(), Denial> {
        self.check_in(&self.view(), attempt)
    }

    fn check_in(&self, view: &View, attempt: Attempt) -> Result<(), Denial> {
        let needs =
            view.judge(&self.0.settings, &attempt, None).map_err(|it| attempt.refuse(it))?;
        for id in rules::client_ids(attempt.envelope) {
            self.claim(view, &attempt, &id).map_err(|it| attempt.refuse(it))?;
        }
        if let Envelope::Remoting(request) = attempt.envelope
            && request.request_code().is_some_and(|code| rules::is_audited(code, &needs))
        {
            let used: Vec<_> = needs.iter().take(16).map(Need::to_string).collect();
            attempt.audit(format_args!("allowed: {}", used.join("; ")));
        }
        Ok(())
    }

    /// Binds a client id to the user of a request that has been let through. A super user may use
    /// any, since a proxy speaks for its clients as one.
    fn claim(&self, view: &View, attempt: &Attempt, id: &str) -> Result<(), Denial> {
        let is_bound = |user: &str| {
            let account = view.members.get(user).map(|member| &member.account);
            account.is_some_and(|it| {
                it.user_type != UserType::Super && it.user_status == UserStatus::Enabled
            })
        };
        match attempt.user().filter(|user| self.authorizes() && is_bound(user)) {
            Some(user) => {
                self.0.owners.lock().claim(id, user, self.0.settings.clock.now(), is_bound)
            }
            None => Ok(()),
        }
    }

    /// Checks that the sender of a request may also do one of `actions` on `topic`, which the
    /// request does not name.
    pub fn check_topic(
        &self,
        attempt: Attempt,
        actions: &'static [Action],
        topic: &str,
    ) -> Result<(), Denial> {
        let judged =
            self.view().judge(&self.0.settings, &attempt, Some(Need::topic(actions, topic)));
        judged.map(drop).map_err(|denial| attempt.refuse(denial))
    }

    /// Whether it checks rights as well as signatures.
    pub fn authorizes(&self) -> bool {
        self.0.settings.authorizes
    }

    /// Whether a super user has signed `attempt`.
    pub fn is_super_user(&self, attempt: &Attempt) -> bool {
        self.view()
            .signer(&self.0.settings, attempt)
            .is_some_and(|(_, it)| it.user_type == UserType::Super)
    }

    /// Waits until a request that was let through would no longer be.
    pub async fn revoked(&self, attempt: Attempt<'_>) -> Denial {
        let mut changes = self.0.view.subscribe();
        loop {
            let view = changes.borrow_and_update().clone();
            if let Err(denial) = view.judge(&self.0.settings, &attempt, None) {
                return attempt.refuse(denial);
            }
            drop(view);
            changes.changed().await.expect("the guard holds the sender");
        }
    }

    /// The guard's own users, to be sent to a replica. Those of ACL files are not among them.
    pub fn roster(&self) -> Roster {
        self.0.sources.lock().own.clone()
    }

    /// A hash of the [roster](Self::roster), by which a replica tells whether it has the same.
    pub fn fingerprint(&self) -> u64 {
        self.0.view.borrow().fingerprint
    }

    /// Changes the roster, unless `edit` fails. Blocks until that is synced.
    pub fn edit(
        &self,
        edit: impl FnOnce(&mut Roster) -> Result<(), ChangeError>,
    ) -> Result<(), ChangeError> {
        let mut sources = self.0.sources.lock();
        let mut roster = sources.own.clone();
        edit(&mut roster)?;
        if roster == sources.own {
            return Ok(());
        }
        self.adopt(&mut sources, roster)
    }

    /// Takes another server's roster as its own. Blocks until that is synced.
    pub fn replace(&self, roster: Roster) -> Result<(), ChangeError> {
        self.adopt(&mut self.0.sources.lock(), roster)
    }

    fn adopt(&self, sources: &mut Sources, roster: Roster) -> Result<(), ChangeError> {
        roster.store(self.0.settings.roster_file.as_deref())?;
        sources.own = roster;
        self.publish(sources);
        Ok(())
    }

    /// Honours `roster` besides its own, in place of the last that it mirrored, and stores nothing.
    pub fn mirror(&self, roster: Roster) {
        let mut sources = self.0.sources.lock();
        if sources.mirrored != roster {
            sources.mirrored = roster;
            self.publish(&sources);
        }
    }

    /// Puts changed ACL files in force. Bad ones change nothing, and are an error once.
    pub fn reload_acl_files(&self) -> Result<(), ConfigError> {
        let mut sources = self.0.sources.lock();
        let contents = acl_file::read(&self.0.settings.acl_files)?;
        if contents != sources.tried {
            sources.tried = contents;
            sources.imported = Imported::parse(&sources.tried)?;
            self.publish(&sources);
            tracing::info!(target: "audit", accounts = sources.imported.accounts.len(), "read the ACL files");
        }
        Ok(())
    }

    /// Reloads the ACL files every `interval`, until it is dropped.
    pub(crate) async fn follow_acl_files(&self, interval: Duration) {
        let mut reported = None;
        loop {
            tokio::time::sleep(interval).await;
            let guard = self.clone();
            let reloaded = tokio::task::spawn_blocking(move || guard.reload_acl_files()).await;
            let problem = reloaded.ok().and_then(Result::err).map(|error| error.to_string());
            if let Some(problem) = problem.as_ref().filter(|_| problem != reported) {
                tracing::error!(target: "audit", "keeping the previous accounts: {problem}");
            }
            reported = problem;
        }
    }

    /// Makes a super user of `credentials`, unless the roster has a user of that name.
    pub(crate) fn provide_super_user(&self, credentials: Credentials) -> Result<(), ChangeError> {
        let Credentials { access_key: name, secret_key: password, .. } = credentials;
        self.edit(|roster| {
            let account = Account { password, user_type: UserType::Super, ..Account::default() };
            match roster.users.get(&name) {
                None => return roster.create_user(account.user(&name)),
                Some(known) if known.password == account.password => {}
                Some(_) => tracing::warn!(
                    "the user {name:?} keeps its stored password, not the configured one"
                ),
            }
            Ok(())
        })
    }

    /// Copies into the roster those accounts of ACL files that it lacks.
    pub(crate) fn migrate(&self, files: &[PathBuf]) -> Result<(), ConfigError> {
        let Imported { accounts, trusted, .. } = Imported::parse(&acl_file::read(files)?)?;
        if !trusted.is_empty() || accounts.values().any(|account| !account.trusted.is_empty()) {
            tracing::warn!("address whitelists are not migrated: their clients need credentials");
        }
        let copy = |roster: &mut Roster| {
            for (name, account) in accounts {
                let account = Account { trusted: <_>::default(), ..Arc::unwrap_or_clone(account) };
                roster.users.entry(name).or_insert(account.into());
            }
            Ok(())
        };
        self.edit(copy).map_err(ConfigError::new)
    }

    fn is_imported(&self, name: &str) -> bool {
        self.0.sources.lock().imported.accounts.contains_key(name)
    }

    fn view(&self) -> Arc<View> {
        self.0.view.borrow().clone()
    }

    fn publish(&self, sources: &Sources) {
        self.0.view.send_replace(sources.view(self.0.settings.algorithm));
    }
}

impl fmt::Debug for Guard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Guard").field("users", &self.view().members.len()).finish_non_exhaustive()
    }
}

/// As much of a client's text as a message should quote.
fn excerpt(text: &str) -> &str {
    &text[..text.floor_char_boundary(255)]
}
