//! The polls that wait on one topic. A message wakes every pull, but only one pop of each group;
//! that pop wakes the next when it ends, in case it left something behind.

use std::pin::Pin;
use std::sync::Arc;

use foldhash::HashMap;
use tokio::sync::Notify;
use tokio::sync::futures::OwnedNotified;

use super::GroupId;

/// Who waits together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Party {
    /// They take nothing from each other, so all are woken.
    Readers,
    /// Any of them can take a message, so one is woken.
    Equals(GroupId),
    /// They pop with different filters, so all are woken.
    Rivals(GroupId),
}

/// By queue, or `None` for those who wait on all of them.
#[derive(Debug, Default)]
pub(crate) struct Waiters(HashMap<Option<u32>, HashMap<Party, Arc<Notify>>>);

/// A place in the line. Taken under the store's lock, it misses nothing that happens afterwards.
#[derive(Debug)]
pub(crate) struct Seat {
    bell: Arc<Notify>,
    rung: Pin<Box<OwnedNotified>>,
}

impl Seat {
    pub fn at(bell: &Arc<Notify>) -> Self {
        let mut rung = Box::pin(bell.clone().notified_owned());
        rung.as_mut().enable();
        Self { bell: bell.clone(), rung }
    }

    /// How many sit here, this one included.
    pub fn crowd(&self) -> usize {
        seats(&self.bell)
    }

    pub async fn woken(&mut self) {
        self.rung.as_mut().await;
    }

    /// Leaves, and wakes the next in line.
    pub fn hand_over(self) {
        drop(self.rung);
        self.bell.notify_one();
    }
}

/// Each seat holds two references, and the bell's owner one.
fn seats(bell: &Arc<Notify>) -> usize {
    Arc::strong_count(bell) / 2
}

impl Waiters {
    pub fn seat(&mut self, queue: Option<u32>, party: Party) -> Seat {
        Seat::at(self.0.entry(queue).or_default().entry(party).or_default())
    }

    /// How many pops of `group` wait on exactly this queue.
    pub fn pops(&self, queue: Option<u32>, group: GroupId) -> usize {
        let parties = [Party::Equals(group), Party::Rivals(group)];
        parties.iter().filter_map(|party| self.0.get(&queue)?.get(party)).map(seats).sum()
    }

    /// Wakes those who wait on `queue`: of every group, or of `only` one.
    pub fn wake(&mut self, queue: u32, only: Option<GroupId>) {
        if self.0.is_empty() {
            return;
        }
        for queue in [Some(queue), None] {
            let Some(parties) = self.0.get_mut(&queue) else { continue };
            parties.retain(|party, bell| {
                match *party {
                    Party::Equals(group) | Party::Rivals(group)
                        if only.is_some_and(|g| g != group) => {}
                    Party::Equals(_) => bell.notify_one(),
                    Party::Rivals(_) | Party::Readers => bell.notify_waiters(),
                }
                seats(bell) > 0
            });
            if parties.is_empty() {
                self.0.remove(&queue);
            }
        }
    }

    pub fn wake_all(&mut self) {
        self.0.drain().flat_map(|(_, parties)| parties).for_each(|(_, bell)| bell.notify_waiters());
    }
}
