//! An entry: checksum (4 bytes), payload length (4), kind (2), label count (2), the payload, and
//! then the labels, each a key (8), an order (8) and a tag (4).

use bytes::{Buf, BufMut};

use crate::buffer::Buffer;
use crate::index::Label;

pub(crate) const HEADER: usize = 12;
const LABEL: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Bytes that are read back by position.
    Record = 1,
    /// A change to the owner's state.
    Change = 2,
    /// A change to the catalog.
    Note = 3,
}

/// Appends an entry whose checksum is still to be filled in, and returns its size.
pub(crate) fn append(
    frame: &mut Buffer,
    kind: Kind,
    labels: impl ExactSizeIterator<Item = Label>,
    payload: impl FnOnce(&mut Vec<u8>),
) -> u32 {
    let out = frame.end();
    let start = out.len();
    out.extend_from_slice(&[0; HEADER]);
    payload(out);
    let length = out.len() - start - HEADER;
    let mut header = &mut out[start + 4..];
    header.put_u32_le(length.try_into().expect("payloads are limited"));
    header.put_u16_le(kind as u16);
    header.put_u16_le(labels.len().try_into().expect("labels are limited"));
    for label in labels {
        out.put_u64_le(label.key);
        out.put_u64_le(label.order);
        out.put_u32_le(label.tag);
    }
    (out.len() - start) as u32
}

/// The size that the entry at the start of `bytes` claims to have.
pub(crate) fn size(bytes: &[u8]) -> Option<usize> {
    let mut header = bytes.get(4..HEADER)?;
    let (length, _kind, labels) = (header.get_u32_le(), header.get_u16_le(), header.get_u16_le());
    Some(HEADER + length as usize + LABEL * usize::from(labels))
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Entry<'a> {
    /// All of it.
    pub bytes: &'a [u8],
    pub kind: Kind,
    pub payload: &'a [u8],
    labels: &'a [u8],
}

impl<'a> Entry<'a> {
    /// Takes apart exactly one entry. The checksum is the caller's business.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        size(bytes).filter(|&size| size == bytes.len())?;
        let mut rest = &bytes[4..];
        let (length, kind, _labels) = (rest.get_u32_le(), rest.get_u16_le(), rest.get_u16_le());
        let kind =
            [Kind::Record, Kind::Change, Kind::Note].into_iter().find(|&k| k as u16 == kind)?;
        let (payload, labels) = rest.split_at(length as usize);
        Some(Self { bytes, kind, payload, labels })
    }

    pub fn labels(&self) -> impl Iterator<Item = Label> + use<'a> {
        self.labels.chunks_exact(LABEL).map(|mut label| Label {
            key: label.get_u64_le(),
            order: label.get_u64_le(),
            tag: label.get_u32_le(),
        })
    }
}
