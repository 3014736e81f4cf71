//! The two protobuf messages that carry Hessian. Every field of theirs is a run of bytes.

use bytes::Bytes;
use smallvec::SmallVec;

use super::message;
use crate::Method;
use crate::hessian::{self, Encode, Error, Writer};

/// The tags of the fields, which a request and a reply number alike.
const SERIALIZATION: u8 = 1 << 3 | 2;
const VALUE: u8 = 2 << 3 | 2;
const TYPE: u8 = 3 << 3 | 2;

/// What Triple calls Hessian2.
const HESSIAN: &str = "hessian4";

/// The most that a Java method can have.
const MAX_PARAMETERS: usize = 255;

pub fn write_request(method: &Method, arguments: &[Box<dyn Encode>]) -> hessian::Result<Bytes> {
    message::frame(|out| {
        write_text(SERIALIZATION, HESSIAN, out);
        for name in method.parameter_types() {
            // As `Class.getName` gives it, which for an array is much like a descriptor.
            if name.ends_with("[]") {
                write_text(TYPE, &hessian::descriptor(&[name]).replace('/', "."), out);
            } else {
                write_text(TYPE, name, out);
            }
        }
        arguments.iter().try_for_each(|argument| write_value(&**argument, out))
    })
}

/// Java requires a type here, but goes by the one that its own interface declares.
pub fn write_reply(value: &dyn Encode) -> hessian::Result<Bytes> {
    message::frame(|out| {
        write_text(SERIALIZATION, HESSIAN, out);
        write_text(TYPE, "java.lang.Object", out);
        write_value(value, out)
    })
}

fn write_text(tag: u8, text: &str, out: &mut Vec<u8>) {
    write_field(tag, out, |out| out.extend_from_slice(text.as_bytes()));
}

fn write_value(value: &dyn Encode, out: &mut Vec<u8>) -> hessian::Result<()> {
    write_field(VALUE, out, |out| value.encode(&mut Writer::new(out)))
}

/// The length is padded to five bytes, as protobuf allows, so that it can be filled in afterwards.
fn write_field<T>(tag: u8, out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
    out.extend([tag, 0x80, 0x80, 0x80, 0x80, 0]);
    let start = out.len();
    let outcome = write(out);
    let length = out.len() - start;
    for (index, byte) in out[start - 5..start].iter_mut().enumerate() {
        *byte |= (length >> (7 * index)) as u8 & 0x7F;
    }
    outcome
}

/// A request, with a value and a type for each argument, or a reply, with one of each.
#[derive(Default)]
pub struct Wrapper<'a> {
    pub serialization: &'a str,
    pub values: SmallVec<[&'a [u8]; 4]>,
    pub types: SmallVec<[&'a str; 4]>,
}

impl<'a> Wrapper<'a> {
    pub fn read(message: &'a [u8]) -> hessian::Result<Self> {
        Self::parse(message).ok_or_else(|| {
            Error::mismatch("the message is not Triple's wrapper: protobuf is not supported")
        })
    }

    fn parse(mut rest: &'a [u8]) -> Option<Self> {
        let mut wrapper = Self::default();
        while let Some(&tag) = rest.split_off_first() {
            let length = read_length(&mut rest)?;
            let field = rest.split_off(..length)?;
            match tag {
                SERIALIZATION => wrapper.serialization = str::from_utf8(field).ok()?,
                VALUE if wrapper.values.len() < MAX_PARAMETERS => wrapper.values.push(field),
                TYPE if wrapper.types.len() < MAX_PARAMETERS => {
                    wrapper.types.push(str::from_utf8(field).ok()?);
                }
                _ => return None,
            }
        }
        let is_whole =
            !wrapper.serialization.is_empty() && wrapper.values.len() == wrapper.types.len();
        is_whole.then_some(wrapper)
    }

    pub fn is_hessian(&self) -> bool {
        matches!(self.serialization, HESSIAN | "hessian2")
    }
}

fn read_length(rest: &mut &[u8]) -> Option<usize> {
    let last = rest.iter().take(5).position(|byte| byte & 0x80 == 0)?;
    let digits = rest.split_off(..=last)?.iter().rev();
    digits.fold(0, |length: u64, digit| length << 7 | u64::from(digit & 0x7F)).try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_names_its_types_as_java_does_and_is_refused_wherever_it_is_cut() {
        let method = Method::new("m").parameter("byte[]").parameter("com.acme.Order[]");
        let arguments: [Box<dyn Encode>; 2] = [Box::new(Bytes::from(vec![7; 300])), Box::new(())];
        let frame = write_request(&method, &arguments).unwrap();
        let message = &frame[message::PREFIX_BYTES..];

        let wrapper = Wrapper::read(message).unwrap();
        assert_eq!(wrapper.types[..], ["[B", "[Lcom.acme.Order;"]);
        assert_eq!((wrapper.values[0].len(), wrapper.values[1]), (302, &b"N"[..]));
        for cut in 0..message.len() {
            assert!(Wrapper::read(&message[..cut]).map_or(true, |read| read.values.is_empty()));
        }
    }
}
