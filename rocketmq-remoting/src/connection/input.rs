//! The read buffer, which grows with what arrives and never with what a frame declares.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::BytesMut;
use tokio::io::AsyncRead;

use crate::{Frame, FrameError, codec};

const MIN_READ_BYTES: usize = 2 << 10;
/// Enough to spread a system call over 200 small sends, and still within a core's cache.
const MAX_READ_BYTES: usize = 256 << 10;

#[derive(Default)]
pub(super) struct Input {
    buffer: BytesMut,
    /// Half as much again as the longest recent read.
    wanted: usize,
    /// The size of the allocation that `buffer` is the rest of.
    allocated: usize,
}

impl Input {
    /// Reads once. Returns 0 at the end of the stream.
    pub fn poll_fill(
        &mut self,
        stream: &mut (impl AsyncRead + Unpin),
        context: &mut Context<'_>,
    ) -> Poll<io::Result<usize>> {
        let wanted = self.wanted.clamp(MIN_READ_BYTES, MAX_READ_BYTES);
        if !self.buffer.try_reclaim(wanted) && self.spare() < wanted / 2 {
            // Not `reserve`, which would size the new buffer after a long frame that is gone.
            let length = self.buffer.len();
            let declared =
                self.buffer.first_chunk().map_or(0, |it| u32::from_be_bytes(*it) as usize);
            self.reallocate(declared.clamp(length, 2 * length) + wanted);
        }
        let read =
            ready!(tokio_util::io::poll_read_buf(Pin::new(stream), context, &mut self.buffer))?;
        self.wanted = self.wanted.max(read + read / 2);
        Poll::Ready(Ok(read))
    }

    pub fn next_frame(&mut self, frame: &mut Frame) -> Result<bool, FrameError> {
        codec::decode(&mut self.buffer, frame)
    }

    pub fn discard(&mut self) {
        self.buffer.clear();
    }

    pub fn allocated(&self) -> usize {
        self.allocated
    }

    pub fn shrink(&mut self) {
        self.wanted = 0;
        if self.buffer.is_empty() || self.allocated > 2 * self.buffer.len() + MIN_READ_BYTES {
            self.reallocate(self.buffer.len());
        }
    }

    fn reallocate(&mut self, bytes: usize) {
        let mut moved = BytesMut::with_capacity(bytes);
        moved.extend_from_slice(&self.buffer);
        (self.buffer, self.allocated) = (moved, bytes);
    }

    fn spare(&self) -> usize {
        self.buffer.capacity() - self.buffer.len()
    }
}
