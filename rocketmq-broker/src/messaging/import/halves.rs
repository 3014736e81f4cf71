//! Finding the transactions that have no verdict.
//!
//! Apache's broker appends a half message again each time it checks back, and a verdict names any
//! one of those copies. It also writes verdicts late, and loses them when it stops, so a published
//! copy of the message counts as one too.

use foldhash::HashMap;
use rocketmq_common::{Message, Record, Stamp, property, sys_flag};

use super::apache::{HALF_TOPIC, Identity, Source};
use super::error::{Obstacles, Result};
use super::messages::Held;
use crate::Broker;
use crate::ledger::Change;
use crate::ledger::transactions::Half;
use crate::messaging::transactions::immunity;

/// The group under which the broker notes how far it has checked.
const CHECKER: &str = "CID_RMQ_SYS_TRANS";

#[derive(Debug, Default)]
pub(super) struct Halves {
    open: HashMap<Identity, Copies>,
    /// By offset in the topic of half messages.
    identities: HashMap<u64, Identity>,
}

#[derive(Debug)]
struct Copies {
    /// Where the first is, by which the producer knows the transaction.
    position: u64,
    offsets: Vec<u64>,
}

impl Halves {
    pub fn open(&mut self, half: &Record) {
        let (identity, Stamp { position, queue_offset, .. }) = (Identity::of(half), *half.stamp());
        self.identities.insert(queue_offset, identity.clone());
        let first = Copies { position, offsets: Vec::new() };
        self.open.entry(identity).or_insert(first).offsets.push(queue_offset);
    }

    /// Takes a list of the offsets that have had their verdict.
    pub fn decide(&mut self, verdicts: &Record) {
        let offsets = str::from_utf8(verdicts.body()).unwrap_or_default().split(',');
        for offset in offsets.filter_map(|offset| offset.parse().ok()) {
            self.identities.remove(&offset).inspect(|identity| self.close(identity));
        }
    }

    pub fn close(&mut self, identity: &Identity) {
        for offset in self.open.remove(identity).into_iter().flat_map(|copies| copies.offsets) {
            self.identities.remove(&offset);
        }
    }

    /// Stores the half messages that are left, and counts them. Each keeps Apache's position as its
    /// id, so that a producer's verdict on its way still finds it.
    pub async fn reopen(
        self,
        broker: &Broker,
        source: &mut Source,
        obstacles: &mut Obstacles<'_>,
    ) -> Result<u64> {
        // Before this offset, one that was not appended again had been given up.
        let checked = source.config.offset(HALF_TOPIC, CHECKER, 0).unwrap_or(0);
        let open = self.open.into_values().filter(|copies| copies.offsets.last() >= Some(&checked));
        let mut positions: Vec<_> = open.map(|copies| copies.position).collect();
        positions.sort_unstable();
        for id in positions {
            broker.room().await;
            let (locked, record) = (&mut broker.write()?, source.log.record(id)?);
            let Some(held) = Held::of(locked, &record, obstacles) else { continue };
            let (message, topic) = (held.message(), held.target.topic);
            let properties = message.properties.without(&[property::TRANSACTION_CHECK_TIMES]);
            let sys_flag = message.sys_flag | sys_flag::TRANSACTION_PREPARED;
            let half = Message { properties: properties.view(), sys_flag, ..message };
            let stamp = Stamp { queue_id: held.target.queue_id, ..*record.stamp() };
            let at = locked.log.append(&[], |_, out| half.encode(&stamp, out));
            let check_at =
                stamp.stored_at + immunity(&half).unwrap_or(broker.settings().transaction_timeout);
            locked.change(Change::Half { id, half: Half { at, topic, checks: 0, check_at } });
        }
        Ok(broker.lock().state.transactions.len() as u64)
    }
}
