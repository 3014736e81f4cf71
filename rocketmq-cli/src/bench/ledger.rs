//! The check that every acknowledged message is read back, intact and once.
//!
//! A body is eight bytes that mark this benchmark, the message's number, and a filler that is the
//! same for all. The ledger spends one bit on each message.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use serde::Serialize;

use super::report::grouped;

const MARK: Range<usize> = 0..8;
const NUMBER: Range<usize> = 8..16;

pub struct Ledger {
    template: Vec<u8>,
    issued: AtomicU64,
    book: Mutex<Book>,
}

#[derive(Default)]
struct Book {
    /// The messages that the server did not acknowledge, and so need not have.
    refused: BTreeSet<u64>,
    seen: Vec<u64>,
    found: Check,
}

/// The outcome of reading back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Check {
    pub acknowledged: u64,
    pub lost: u64,
    pub repeated: u64,
    pub damaged: u64,
    #[serde(skip)]
    read: u64,
}

impl Ledger {
    /// `template` is a random body of at least 16 bytes.
    pub fn new(template: Vec<u8>) -> Self {
        Self { template, issued: 0.into(), book: Mutex::default() }
    }

    /// A body to [`stamp`](Self::stamp).
    pub fn blank(&self) -> Vec<u8> {
        self.template.clone()
    }

    /// Numbers for messages that are about to be sent. They count as acknowledged unless
    /// [`refuse`](Self::refuse) hears of them.
    pub fn issue(&self, count: u64) -> Range<u64> {
        let first = self.issued.fetch_add(count, Relaxed);
        first..first + count
    }

    pub fn stamp(body: &mut [u8], number: u64) {
        body[NUMBER].copy_from_slice(&number.to_be_bytes());
    }

    pub fn refuse(&self, numbers: Range<u64>) {
        let book = &mut *self.book.lock();
        for number in numbers {
            let was_seen = book
                .seen
                .get(number as usize / 64)
                .is_some_and(|word| word >> (number % 64) & 1 == 1);
            if !was_seen {
                book.refused.insert(number);
            }
        }
    }

    /// Notes a body that was read, and says whether it belongs to this benchmark.
    pub fn read(&self, body: &[u8]) -> bool {
        if !body.starts_with(&self.template[MARK]) {
            return false;
        }
        let number =
            body.get(NUMBER).and_then(|bytes| Some(u64::from_be_bytes(bytes.try_into().ok()?)));
        let is_intact = |&number: &u64| {
            number < self.issued.load(Relaxed) && body[NUMBER.end..] == self.template[NUMBER.end..]
        };
        let Book { refused, seen, found } = &mut *self.book.lock();
        let Some(number) = number.filter(is_intact) else {
            found.damaged += 1;
            return true;
        };
        let (word, bit) = (number as usize / 64, 1 << (number % 64));
        seen.resize(seen.len().max(word + 1), 0);
        if seen[word] & bit == 0 {
            seen[word] |= bit;
            found.read += 1;
            refused.remove(&number);
        } else {
            found.repeated += 1;
        }
        true
    }

    /// How things stand: whatever has not been read yet counts as lost.
    pub fn check(&self) -> Check {
        let book = self.book.lock();
        let acknowledged = self.issued.load(Relaxed) - book.refused.len() as u64;
        Check { acknowledged, lost: acknowledged - book.found.read, ..book.found }
    }

    /// Returns the [`check`](Self::check), and forgets what was read so that it can be read again.
    pub fn close_reading(&self) -> Check {
        let check = self.check();
        let mut book = self.book.lock();
        (book.seen, book.found) = Default::default();
        check
    }
}

impl Check {
    pub fn is_clean(&self) -> bool {
        self.lost == 0 && self.repeated == 0 && self.damaged == 0
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [all, lost, repeated, damaged] =
            [self.acknowledged, self.lost, self.repeated, self.damaged].map(grouped);
        match self.is_clean() {
            true => write!(f, "all {all} acknowledged messages were read back once"),
            false => {
                write!(f, "of {all} messages, {lost} lost, {repeated} repeated, {damaged} damaged")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn body(ledger: &Ledger, number: u64) -> Vec<u8> {
        let mut body = ledger.blank();
        Ledger::stamp(&mut body, number);
        body
    }

    #[test]
    fn a_refused_message_may_be_missing_and_a_strangers_is_ignored() {
        let ledger = Ledger::new(vec![7; 20]);
        ledger.issue(4);
        assert!(ledger.read(&body(&ledger, 1)));
        ledger.refuse(1..4);
        assert!(ledger.read(&body(&ledger, 0)) && ledger.read(&body(&ledger, 2)));
        assert!(!ledger.read(b"somebody else's message"));

        assert_eq!(ledger.check().to_string(), "all 3 acknowledged messages were read back once");
    }

    #[test]
    fn losses_repeats_and_damage_are_each_counted() {
        let ledger = Ledger::new(vec![7; 20]);
        ledger.issue(100);
        for number in (0..97).chain([70, 100]) {
            ledger.read(&body(&ledger, number));
        }
        ledger.read(&body(&ledger, 98)[..19]);
        ledger.read(&body(&ledger, 98)[..10]);

        assert_eq!(
            ledger.close_reading().to_string(),
            "of 100 messages, 3 lost, 1 repeated, 3 damaged"
        );
        assert_eq!(ledger.check().to_string(), "of 100 messages, 100 lost, 0 repeated, 0 damaged");
    }
}
