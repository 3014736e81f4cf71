//! The binary header: code (2 bytes), language (1), version (2), opaque (4), flag (4), remark and
//! fields. A field's name has a two-byte length before it, and all other text a four-byte one.

use bytes::{Buf, BufMut};

use super::{Head, text};
use crate::{FieldSink, Frame, Language, RequestCode, VERSION, WriteFields};

/// What two bytes drop from the pop family's codes, which start at 200050.
const WIDE_CODE_BASE: i32 = 3 << 16;

pub(super) fn encode(out: &mut Vec<u8>, head: Head<'_>, fields: &impl WriteFields) {
    out.put_i16(head.code as i16);
    out.put_u8(Language::Rust as u8);
    out.put_i16(VERSION as i16);
    out.put_i32(head.opaque);
    out.put_i32(head.flag);
    out.put_u32(head.remark.len() as u32);
    out.put_slice(head.remark.as_bytes());
    out.put_u32(0);
    let start = out.len();
    fields.write_fields(&mut Writer(out));
    let length = (out.len() - start) as u32;
    out[start - 4..start].copy_from_slice(&length.to_be_bytes());
}

struct Writer<'a>(&'a mut Vec<u8>);

impl FieldSink for Writer<'_> {
    #[inline]
    fn put(&mut self, name: &str, value: &str) {
        self.0.extend_from_slice(&(name.len() as u16).to_be_bytes());
        self.0.extend_from_slice(name.as_bytes());
        self.0.extend_from_slice(&(value.len() as u32).to_be_bytes());
        self.0.extend_from_slice(value.as_bytes());
    }
}

pub(super) fn decode(mut header: &[u8], frame: &mut Frame) -> Option<()> {
    frame.code = header.try_get_i16().ok()?.into();
    frame.language = Language::from_ordinal(header.try_get_u8().ok()?.into()).unwrap_or_default();
    frame.version = header.try_get_i16().ok()?.into();
    frame.opaque = header.try_get_i32().ok()?;
    frame.flag = header.try_get_i32().ok()?;
    if !frame.is_reply() && RequestCode::from_number(frame.code + WIDE_CODE_BASE).is_some() {
        frame.code += WIDE_CODE_BASE;
    }
    frame.remark.push_str(&text(counted(&mut header)?));

    let mut fields = counted(&mut header)?;
    while !fields.is_empty() {
        let name_bytes = fields.try_get_u16().ok()?.into();
        let name = fields.split_off(..name_bytes)?;
        frame.fields.put(&text(name), &text(counted(&mut fields)?));
    }
    Some(())
}

/// Takes a four-byte length and that many bytes.
fn counted<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = input.try_get_u32().ok()? as usize;
    input.split_off(..length)
}
