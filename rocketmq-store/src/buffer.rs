//! Memory that direct I/O accepts.

/// The unit of direct I/O, in memory and on disk.
pub(crate) const BLOCK: usize = 4096;

/// A growable buffer that can present its contents at a block boundary.
#[derive(Debug, Default)]
pub(crate) struct Buffer {
    bytes: Vec<u8>,
    start: usize,
}

impl Buffer {
    pub fn len(&self) -> usize {
        self.bytes.len() - self.start
    }

    pub fn capacity(&self) -> usize {
        self.bytes.capacity()
    }

    pub fn as_slice(&self) -> &[u8] {
        &self.bytes[self.start..]
    }

    pub fn as_mut_slice(&mut self) -> &mut [u8] {
        &mut self.bytes[self.start..]
    }

    /// For appending. What the vector already holds must be left alone.
    pub fn end(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }

    pub fn resize(&mut self, len: usize, fill: u8) {
        self.bytes.reserve(len.saturating_sub(self.len()) + BLOCK);
        self.bytes.resize(self.start + len, fill);
    }

    /// The contents, moved to a block boundary if growth has taken them off one.
    pub fn aligned(&mut self) -> &mut [u8] {
        self.bytes.reserve(BLOCK - self.start);
        let (start, len) = (self.bytes.as_ptr().addr().wrapping_neg() % BLOCK, self.len());
        if start != self.start {
            self.bytes.resize(start.max(self.start) + len, 0);
            self.bytes.copy_within(self.start..self.start + len, start);
            self.bytes.truncate(start + len);
            self.start = start;
        }
        self.as_mut_slice()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn contents_survive_growth_and_realignment() {
        let (mut buffer, mut expected) = (Buffer::default(), Vec::new());
        for round in 0..40u8 {
            let more = vec![round; 997 * usize::from(round)];
            buffer.end().extend(&more);
            expected.extend(more);
            let aligned = buffer.aligned();
            assert_eq!((aligned.as_ptr().addr() % BLOCK, &*aligned), (0, &expected[..]));
        }
    }
}
