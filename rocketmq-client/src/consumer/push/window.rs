//! The messages of a queue that are pulled and not yet settled, and the offset that is safe to commit.

use std::collections::BTreeSet;

pub(super) struct Window {
    open: BTreeSet<u64>,
    /// Where the next pull starts.
    next: u64,
}

impl Window {
    pub fn new(start: u64) -> Self {
        Self { open: BTreeSet::new(), next: start }
    }

    /// Notes a pull. A filter leaves gaps, and a reset can put `next` anywhere.
    pub fn extend(&mut self, offsets: impl IntoIterator<Item = u64>, next: u64) {
        self.open.extend(offsets);
        self.next = next;
    }

    pub fn settle(&mut self, offset: u64) {
        self.open.remove(&offset);
    }

    /// False after a reset backwards, while another pull could bring a message that is still open.
    pub fn may_grow(&self) -> bool {
        self.open.last().is_none_or(|&last| last < self.next)
    }

    pub fn committable(&self) -> u64 {
        self.open.first().map_or(self.next, |&first| first.min(self.next))
    }
}

#[cfg(test)]
mod tests {
    use super::Window;

    #[test]
    fn the_commit_waits_for_the_oldest_message_and_passes_what_was_filtered_out() {
        let mut window = Window::new(3);
        window.extend([4, 6], 9);
        window.settle(6);
        assert_eq!(window.committable(), 4);
        window.settle(4);
        assert_eq!(window.committable(), 9);
    }

    #[test]
    fn a_reset_backwards_is_committed_at_once_and_read_when_the_rest_is_settled() {
        let mut window = Window::new(5);
        window.extend([5], 6);
        window.extend([], 2);
        assert_eq!((window.committable(), window.may_grow()), (2, false));
        window.settle(5);
        assert_eq!((window.committable(), window.may_grow()), (2, true));
    }
}
