//! A queue of bytes that stays contiguous, so that one write can take all of it.

#[derive(Default)]
pub(crate) struct ByteQueue {
    bytes: Vec<u8>,
    taken: usize,
}

impl ByteQueue {
    pub fn len(&self) -> usize {
        self.bytes.len() - self.taken
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn front(&self) -> &[u8] {
        &self.bytes[self.taken..]
    }

    /// Where to append.
    pub fn back(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }

    pub fn advance(&mut self, count: usize) {
        self.taken += count;
        // Moving no more than was taken keeps the cost per byte constant.
        if self.taken >= self.len() {
            self.bytes.drain(..self.taken);
            self.taken = 0;
        }
    }

    pub fn capacity(&self) -> usize {
        self.bytes.capacity()
    }

    pub fn shrink(&mut self) {
        self.bytes.shrink_to_fit();
    }
}
