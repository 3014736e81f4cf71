//! Bounds on how much one request, or one step of background work, reads.

use rocketmq_store::Row;

/// A reply stops growing at this size.
pub(super) const MAX_BYTES: usize = 1 << 20;
/// How many index rows a filter looks through at a time.
pub(super) const SCANNED_ROWS: usize = 1024;
/// Where only reading tells whether a message is wanted, this many are read for each that is.
pub(super) const OVERREAD: usize = 4;

/// What is left to spend.
#[derive(Clone, Copy, Debug)]
pub(super) struct Budget {
    pub messages: usize,
    pub bytes: usize,
}

impl Budget {
    pub fn of(messages: usize) -> Self {
        Self { messages, bytes: MAX_BYTES }
    }

    pub fn is_spent(&self) -> bool {
        self.messages == 0 || self.bytes == 0
    }

    pub fn spend(&mut self, bytes: usize) {
        (self.messages, self.bytes) = (self.messages - 1, self.bytes.saturating_sub(bytes));
    }

    /// Pays for as many of `rows` as it can, and says how many. Unless it is spent, the first is
    /// among them whatever its size: else a large message would block all behind it.
    pub fn pay_for<'a>(&mut self, rows: impl IntoIterator<Item = &'a Row>) -> usize {
        let mut paid = 0;
        for size in rows.into_iter().map(|row| row.at.size as usize) {
            if self.is_spent() || (paid > 0 && size > self.bytes) {
                self.bytes = 0;
                break;
            }
            self.spend(size);
            paid += 1;
        }
        paid
    }

    /// Cuts `rows` down to those that it pays for, and returns the offset of the first that it cut.
    pub fn trim(&mut self, rows: &mut Vec<Row>) -> Option<u64> {
        let paid = self.pay_for(&*rows);
        rows.drain(paid..).next().map(|row| row.order)
    }
}
