//! Where Raft keeps its vote, log and snapshot.
//!
//! A command is written only when a broker joins or fails, and a snapshot keeps the log short. So
//! all of it is one small file, replaced whole on every change: it cannot be torn.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::io::{self, ErrorKind};
use std::ops::RangeBounds;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use futures_util::{Stream, TryStreamExt};
use openraft::storage::{EntryResponder, IOFlushed, RaftLogStorage, RaftStateMachine};
use openraft::type_config::alias::{
    EntryOf, LogIdOf, SnapshotMetaOf, SnapshotOf, StoredMembershipOf, VoteOf,
};
use openraft::{EntryPayload, LogState, RaftLogReader, RaftSnapshotBuilder, StoredMembership};
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, watch};

use super::Types;
use super::groups::Groups;
use super::roster::Roster;

/// The file's first line is this, a space, and the CRC-32 of the JSON after it.
const FORMAT: &str = "rocketmq-controller-1";

/// Keeps a controller's state across restarts.
#[async_trait]
pub trait StateFile: Debug + Send + Sync + 'static {
    /// What was last stored, if anything was.
    async fn load(&self) -> io::Result<Option<Vec<u8>>>;
    /// Replaces the contents, whole or not at all, and returns once that is durable.
    async fn store(&self, contents: Vec<u8>) -> io::Result<()>;
}

#[async_trait]
impl StateFile for PathBuf {
    async fn load(&self) -> io::Result<Option<Vec<u8>>> {
        match tokio::fs::read(self).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            read => read.map(Some),
        }
    }

    async fn store(&self, contents: Vec<u8>) -> io::Result<()> {
        let path = self.clone();
        tokio::task::spawn_blocking(move || rocketmq_runtime::replace_file(&path, &contents))
            .await?
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Kept {
    roster: Roster,
    vote: Option<VoteOf<Types>>,
    committed: Option<LogIdOf<Types>>,
    purged: Option<LogIdOf<Types>>,
    log: BTreeMap<u64, EntryOf<Types>>,
    snapshot: Option<(SnapshotMetaOf<Types>, Groups)>,
}

/// The log's side of the file. Clones share it.
#[derive(Clone, Debug)]
pub struct Storage {
    file: Arc<dyn StateFile>,
    kept: Arc<Mutex<Kept>>,
}

/// The groups as of the last applied entry. A restart applies what was committed to the snapshot.
#[derive(Clone, Debug)]
pub struct Machine {
    storage: Storage,
    applied: Option<LogIdOf<Types>>,
    membership: StoredMembershipOf<Types>,
    pub groups: watch::Sender<Groups>,
}

/// A copy of the [`Machine`] at one entry.
#[derive(Debug)]
pub struct Snapshotter(Storage, SnapshotMetaOf<Types>, Groups);

fn first_line(json: &[u8]) -> String {
    format!("{FORMAT} {:08x}\n", crc32fast::hash(json))
}

pub async fn open(file: Arc<dyn StateFile>) -> io::Result<(Storage, Machine)> {
    let kept: Kept = match file.load().await? {
        None => Kept::default(),
        Some(contents) => match contents.split_at_checked(first_line(&[]).len()) {
            Some((line, json)) if line == first_line(json).as_bytes() => {
                serde_json::from_slice(json)?
            }
            _ => return Err(io::Error::other("it is damaged, or of another format version")),
        },
    };
    let (meta, groups) = kept.snapshot.clone().unwrap_or_default();
    let storage = Storage { file, kept: Arc::new(kept.into()) };
    let (applied, membership) = (meta.last_log_id, meta.last_membership);
    Ok((
        storage.clone(),
        Machine { storage, applied, membership, groups: watch::Sender::new(groups) },
    ))
}

impl Storage {
    pub async fn roster(&self) -> Roster {
        self.kept.lock().await.roster.clone()
    }

    /// Keeps what is news in `roster`.
    pub async fn learn(&self, roster: Roster) -> io::Result<()> {
        if self.kept.lock().await.roster.has_all_of(&roster) {
            return Ok(());
        }
        // In a task, since a write whose caller has gone could land on top of the next.
        let storage = self.clone();
        tokio::spawn(async move { storage.edit(|kept| kept.roster.learn(roster)).await }).await?
    }

    async fn edit(&self, edit: impl FnOnce(&mut Kept)) -> io::Result<()> {
        let mut kept = self.kept.lock().await;
        edit(&mut kept);
        let json = serde_json::to_vec(&*kept)?;
        self.file.store([first_line(&json).into_bytes(), json].concat()).await
    }

    /// A snapshot that is built while a newer one is installed must not replace it.
    async fn keep_snapshot(&self, meta: &SnapshotMetaOf<Types>, groups: &Groups) -> io::Result<()> {
        self.edit(|kept| {
            if kept.snapshot.as_ref().is_none_or(|(old, _)| old.last_log_id <= meta.last_log_id) {
                kept.snapshot = Some((meta.clone(), groups.clone()));
            }
        })
        .await
    }
}

impl RaftLogReader<Types> for Storage {
    async fn try_get_log_entries<R: RangeBounds<u64> + Send>(
        &mut self,
        range: R,
    ) -> io::Result<Vec<EntryOf<Types>>> {
        let kept = self.kept.lock().await;
        Ok(kept
            .log
            .iter()
            .filter(|(index, _)| range.contains(index))
            .map(|(_, entry)| entry.clone())
            .collect())
    }

    async fn read_vote(&mut self) -> io::Result<Option<VoteOf<Types>>> {
        Ok(self.kept.lock().await.vote.clone())
    }
}

impl RaftLogStorage<Types> for Storage {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let kept = self.kept.lock().await;
        let last = kept.log.last_key_value().map(|(_, entry)| entry.log_id.clone());
        Ok(LogState {
            last_log_id: last.or(kept.purged.clone()),
            last_purged_log_id: kept.purged.clone(),
        })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &VoteOf<Types>) -> io::Result<()> {
        self.edit(|kept| kept.vote = Some(vote.clone())).await
    }

    async fn save_committed(&mut self, committed: Option<LogIdOf<Types>>) -> io::Result<()> {
        self.edit(|kept| kept.committed = committed).await
    }

    async fn read_committed(&mut self) -> io::Result<Option<LogIdOf<Types>>> {
        Ok(self.kept.lock().await.committed.clone())
    }

    async fn append<I>(&mut self, entries: I, flushed: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = EntryOf<Types>> + Send,
    {
        self.edit(|kept| kept.log.extend(entries.into_iter().map(|e| (e.log_id.index, e)))).await?;
        flushed.io_completed(Ok(()));
        Ok(())
    }

    async fn truncate_after(&mut self, last: Option<LogIdOf<Types>>) -> io::Result<()> {
        let last = last.map(|id| id.index);
        self.edit(|kept| kept.log.retain(|&index, _| Some(index) <= last)).await
    }

    async fn purge(&mut self, last: LogIdOf<Types>) -> io::Result<()> {
        self.edit(|kept| {
            kept.log.retain(|&index, _| index > last.index);
            kept.purged = Some(last);
        })
        .await
    }
}

impl RaftStateMachine<Types> for Machine {
    type SnapshotData = Groups;
    type SnapshotBuilder = Snapshotter;

    async fn applied_state(
        &mut self,
    ) -> io::Result<(Option<LogIdOf<Types>>, StoredMembershipOf<Types>)> {
        Ok((self.applied.clone(), self.membership.clone()))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        while let Some((entry, responder)) = entries.try_next().await? {
            self.applied = Some(entry.log_id);
            let mut had_effect = true;
            match entry.payload {
                EntryPayload::Blank => {}
                EntryPayload::Normal(command) => {
                    self.groups.send_modify(|g| had_effect = g.apply(command))
                }
                EntryPayload::Membership(new) => {
                    self.membership = StoredMembership::new(self.applied.clone(), new)
                }
            }
            responder.into_iter().for_each(|responder| responder.send(had_effect));
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Snapshotter {
        let (last_log_id, last_membership) = (self.applied.clone(), self.membership.clone());
        let meta = openraft::SnapshotMeta { last_log_id, last_membership };
        Snapshotter(self.storage.clone(), meta, self.groups.borrow().clone())
    }

    async fn install_snapshot(
        &mut self,
        meta: &SnapshotMetaOf<Types>,
        groups: Groups,
    ) -> io::Result<()> {
        self.storage.keep_snapshot(meta, &groups).await?;
        (self.applied, self.membership) = (meta.last_log_id.clone(), meta.last_membership.clone());
        self.groups.send_replace(groups);
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<SnapshotOf<Types, Groups>>> {
        let snapshot = self.storage.kept.lock().await.snapshot.clone();
        Ok(snapshot.map(|(meta, snapshot)| openraft::Snapshot { meta, snapshot }))
    }
}

impl RaftSnapshotBuilder<Types> for Snapshotter {
    type SnapshotData = Groups;

    async fn build_snapshot(&mut self) -> io::Result<SnapshotOf<Types, Groups>> {
        let Self(storage, meta, groups) = self;
        storage.keep_snapshot(meta, groups).await?;
        Ok(openraft::Snapshot { meta: meta.clone(), snapshot: groups.clone() })
    }
}

/// A [`StateFile`] in memory, for tests. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct MemoryFile(Arc<parking_lot::Mutex<Option<Vec<u8>>>>);

#[async_trait]
impl StateFile for MemoryFile {
    async fn load(&self) -> io::Result<Option<Vec<u8>>> {
        Ok(self.0.lock().clone())
    }

    async fn store(&self, contents: Vec<u8>) -> io::Result<()> {
        *self.0.lock() = Some(contents);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use openraft::StorageError;
    use openraft::testing::log::{StoreBuilder, Suite};

    use super::*;
    use crate::controller::Id;

    impl From<u64> for Id {
        fn from(number: u64) -> Self {
            Self(format!("n{number:03}"))
        }
    }

    struct InMemory;

    impl StoreBuilder<Types, Storage, Machine> for InMemory {
        async fn build(&self) -> Result<((), Storage, Machine), StorageError<Types>> {
            let (storage, machine) = open(Arc::new(MemoryFile::default())).await.unwrap();
            Ok(((), storage, machine))
        }
    }

    #[tokio::test(start_paused = true)]
    async fn it_does_all_that_openraft_expects_of_storage() {
        Suite::test_all(InMemory).await.unwrap();
    }

    #[tokio::test]
    async fn what_was_stored_comes_back_and_a_damaged_file_is_refused() {
        let file = MemoryFile::default();
        let vote = openraft::Vote::new(7, Id::from(0));
        open(Arc::new(file.clone())).await.unwrap().0.save_vote(&vote).await.unwrap();
        let (mut storage, _) = open(Arc::new(file.clone())).await.unwrap();
        assert_eq!(storage.read_vote().await.unwrap(), Some(vote));

        let changed =
            String::from_utf8(file.load().await.unwrap().unwrap()).unwrap().replace(":7", ":6");
        file.store(changed.into()).await.unwrap();
        assert!(open(Arc::new(file)).await.unwrap_err().to_string().contains("damaged"));
    }
}
