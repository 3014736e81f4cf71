//! The body of a batch send. Each message is its size, two unused words, its flag, its body after
//! a four-byte length and its properties after a two-byte one.

use bytes::{Buf, BufMut};
use rocketmq_common::Properties;

use super::BodyError;

/// What differs between the messages of a batch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BatchEntry<'a> {
    /// The application's own flag.
    pub flag: i32,
    /// The body.
    pub body: &'a [u8],
    /// The properties.
    pub properties: Properties<'a>,
}

impl<'a> BatchEntry<'a> {
    /// Appends this message to a batch. Its properties must be within [`Properties::MAX_BYTES`].
    pub fn encode(&self, out: &mut Vec<u8>) {
        let properties = self.properties.as_str().as_bytes();
        out.put_u32((22 + self.body.len() + properties.len()) as u32);
        out.put_u64(0);
        out.put_i32(self.flag);
        out.put_u32(self.body.len() as u32);
        out.put_slice(self.body);
        out.put_u16(properties.len() as u16);
        out.put_slice(properties);
    }

    fn take(input: &mut &'a [u8]) -> Option<Self> {
        // As in Java, the inner lengths count and the size does not.
        input.split_off(..12)?;
        let flag = input.try_get_i32().ok()?;
        let body_bytes = input.try_get_u32().ok()? as usize;
        let body = input.split_off(..body_bytes)?;
        let property_bytes = input.try_get_u16().ok()?.into();
        let properties = str::from_utf8(input.split_off(..property_bytes)?).ok()?;
        Some(Self { flag, body, properties: Properties::new(properties) })
    }
}

/// The messages in a batch's body. It ends after the first error.
#[derive(Clone, Debug)]
pub struct Batch<'a> {
    rest: &'a [u8],
    taken: usize,
}

impl<'a> Batch<'a> {
    /// Reads `body`.
    pub fn new(body: &'a [u8]) -> Self {
        Self { rest: body, taken: 0 }
    }
}

impl<'a> Iterator for Batch<'a> {
    type Item = Result<BatchEntry<'a>, BodyError>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.rest.is_empty() {
            return None;
        }
        self.taken += 1;
        Some(BatchEntry::take(&mut self.rest).ok_or_else(|| {
            self.rest = &[];
            BodyError::Batch(self.taken)
        }))
    }
}
