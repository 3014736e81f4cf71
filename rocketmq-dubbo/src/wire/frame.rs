//! Frames: a 16-byte header, then a body.

use std::io::{self, Read};

use bytes::{Buf, Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt};

use super::BATCH_BYTES;
use crate::Status;

const MAGIC: [u8; 2] = [0xDA, 0xBB];
pub const HEADER_BYTES: usize = 16;

pub const REQUEST: u8 = 0x80;
pub const TWO_WAY: u8 = 0x40;
pub const EVENT: u8 = 0x20;
pub const HESSIAN2: u8 = 2;

/// An oversized body is passed over. One that claims more than this is taken for a false length.
const MAX_DISCARD: usize = 256 << 20;

#[derive(Debug, Clone, Copy)]
pub struct Header {
    /// [`REQUEST`], [`TWO_WAY`], [`EVENT`] and the serialization.
    pub flags: u8,
    pub status: Status,
    pub id: u64,
}

impl Header {
    pub fn request(id: u64, flags: u8) -> Self {
        Self { flags: REQUEST | HESSIAN2 | flags, status: Status(0), id }
    }

    pub fn response(id: u64, status: Status) -> Self {
        Self { flags: HESSIAN2, status, id }
    }

    pub fn has(self, flag: u8) -> bool {
        self.flags & flag != 0
    }

    pub fn serialization(self) -> u8 {
        self.flags & 0x1F
    }

    /// Appends a frame with the body that `write_body` appends.
    pub fn write<T>(self, out: &mut Vec<u8>, write_body: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        out.extend([MAGIC[0], MAGIC[1], self.flags, self.status.0]);
        out.extend(self.id.to_be_bytes());
        out.extend([0; 4]);
        let start = out.len();
        let outcome = write_body(out);
        let length = i32::try_from(out.len() - start).unwrap_or(-1);
        out[start - 4..start].copy_from_slice(&length.to_be_bytes());
        outcome
    }
}

pub struct Frame {
    pub header: Header,
    pub body: Result<Bytes, TooLarge>,
}

#[derive(Debug, Clone, Copy)]
pub struct TooLarge {
    pub bytes: usize,
    pub limit: usize,
}

/// Splits a byte stream into frames. Its buffer grows with what arrives, not with what is claimed.
pub struct Frames {
    buffer: BytesMut,
    limit: usize,
    /// What is left of an oversized body.
    discard: usize,
    read_bytes: usize,
}

impl Frames {
    pub fn new(body_limit: usize) -> Self {
        Self { buffer: BytesMut::new(), limit: body_limit, discard: 0, read_bytes: 4096 }
    }

    /// The next whole frame. After an error the stream is of no more use.
    pub fn next(&mut self) -> io::Result<Option<Frame>> {
        let broken = |reason| Err(io::Error::new(io::ErrorKind::InvalidData, reason));
        if self.discard > MAX_DISCARD {
            return broken("a frame claims an impossible length");
        }
        let discarded = self.discard.min(self.buffer.len());
        self.buffer.advance(discarded);
        self.discard -= discarded;

        if self.buffer.iter().zip(MAGIC).any(|(&byte, magic)| byte != magic) {
            return broken("the peer does not speak the dubbo protocol");
        }
        let Some(mut fields) = self.buffer.get(MAGIC.len()..HEADER_BYTES) else { return Ok(None) };
        let header = Header {
            flags: fields.get_u8(),
            status: Status(fields.get_u8()),
            id: fields.get_u64(),
        };
        let length = fields.get_u32() as usize;
        if length > self.limit {
            self.buffer.advance(HEADER_BYTES);
            self.discard = length;
            return Ok(Some(Frame {
                header,
                body: Err(TooLarge { bytes: length, limit: self.limit }),
            }));
        }
        if self.buffer.len() < HEADER_BYTES + length {
            return Ok(None);
        }
        self.buffer.advance(HEADER_BYTES);
        let body = self.buffer.split_to(length).freeze();
        if length > 2 * BATCH_BYTES && self.buffer.len() < BATCH_BYTES {
            self.buffer = self.buffer[..].into(); // Lets the large allocation go with the body.
        }
        Ok(Some(Frame { header, body: Ok(body) }))
    }

    /// How many bytes have been read and not yet taken.
    pub fn buffered(&self) -> usize {
        self.buffer.len()
    }

    /// Reads once. The end of the stream is an error.
    pub async fn fill(&mut self, socket: &mut (impl AsyncRead + Unpin)) -> io::Result<()> {
        self.buffer.reserve(self.read_bytes);
        let count = socket.read_buf(&mut self.buffer).await?;
        self.filled(count)
    }

    pub fn fill_blocking(&mut self, mut socket: impl Read) -> io::Result<()> {
        let start = self.buffer.len();
        self.buffer.resize(start + self.read_bytes, 0);
        let read = socket.read(&mut self.buffer[start..]);
        self.buffer.truncate(start + read.as_ref().map_or(0, |count| *count));
        self.filled(read?)
    }

    fn filled(&mut self, count: usize) -> io::Result<()> {
        if count == 0 {
            return Err(io::Error::new(
                io::ErrorKind::UnexpectedEof,
                "the peer closed the connection",
            ));
        }
        if count >= self.read_bytes {
            self.read_bytes = BATCH_BYTES.min(2 * self.read_bytes);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frame(id: u64, body: &[u8]) -> Vec<u8> {
        let mut out = Vec::new();
        Header::request(id, TWO_WAY).write(&mut out, |out| out.extend(body));
        out
    }

    #[test]
    fn an_oversized_frame_is_reported_and_passed_over_however_the_bytes_arrive() {
        let stream = [frame(1, b"one"), frame(2, b"far too long"), frame(3, b"")].concat();
        for piece in 1..stream.len() {
            let (mut frames, mut seen) = (Frames::new(4), Vec::new());
            for bytes in stream.chunks(piece) {
                frames.fill_blocking(bytes).unwrap();
                while let Some(Frame { header, body }) = frames.next().unwrap() {
                    seen.push((header.id, body.map_err(|large| large.bytes)));
                }
            }
            assert_eq!(seen, [(1, Ok("one".into())), (2, Err(12)), (3, Ok("".into()))]);
        }
    }

    #[test]
    fn a_claimed_length_allocates_nothing() {
        let mut frames = Frames::new(8 << 20);
        frames.fill_blocking(&frame(1, &vec![0; 8 << 20])[..100]).unwrap();

        assert!(frames.next().unwrap().is_none());
        assert!(frames.buffer.capacity() <= 4096);
    }
}
