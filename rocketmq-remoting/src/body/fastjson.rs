//! Fastjson's departure from JSON: a map's key may be a bare number, or an object.

use std::collections::BTreeMap;
use std::io;

use rocketmq_common::MessageQueue;
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::ser::Formatter;

use super::BodyError;

/// Writes compact JSON, with quoted keys except in a [`QueueMap`]. Go cuts some bodies apart by
/// hand and understands no white space.
///
/// # Panics
///
/// If `value` has a map whose keys are neither text nor numbers.
pub fn encode(value: &impl Serialize) -> Vec<u8> {
    let mut out = Vec::with_capacity(128);
    append(&mut out, value);
    out
}

fn append(out: &mut Vec<u8>, value: &impl Serialize) {
    let mut serializer = serde_json::Serializer::with_formatter(out, VerbatimBytes);
    value.serialize(&mut serializer).expect("a body is plain data");
}

/// Reads JSON, strict or as fastjson writes it.
pub fn decode<T: DeserializeOwned>(body: &[u8]) -> Result<T, BodyError> {
    Ok(serde_json::from_slice(body).or_else(|_| serde_json::from_slice(&quote_keys(body)))?)
}

/// Lets a [`QueueMap`] write what a JSON serializer would refuse.
struct VerbatimBytes;

impl Formatter for VerbatimBytes {
    fn write_byte_array<W: ?Sized + io::Write>(
        &mut self,
        out: &mut W,
        bytes: &[u8],
    ) -> io::Result<()> {
        out.write_all(bytes)
    }
}

/// Turns each key that is not a string into a string of its text.
fn quote_keys(body: &[u8]) -> Vec<u8> {
    let mut out = Vec::with_capacity(body.len());
    let mut open = Vec::new();
    let mut expects_key = false;
    // Where the key that is being copied starts in `out`, and how deep it lies.
    let mut bare_key = None;
    let (mut in_string, mut is_escaped) = (false, false);
    for &byte in body {
        if in_string {
            in_string = is_escaped || byte != b'"';
            is_escaped = !is_escaped && byte == b'\\';
        } else if !byte.is_ascii_whitespace() {
            if expects_key && !matches!(byte, b'"' | b'}') {
                bare_key.get_or_insert((out.len(), open.len()));
            }
            match byte {
                b'"' => in_string = true,
                b'{' | b'[' => open.push(byte),
                b'}' | b']' => drop(open.pop()),
                b':' => {
                    if let Some((start, _)) = bare_key.take_if(|key| key.1 == open.len()) {
                        let key = out.split_off(start);
                        append(&mut out, &String::from_utf8_lossy(&key).trim());
                    }
                }
                _ => {}
            }
            expects_key = matches!(byte, b'{' | b',') && open.last() == Some(&b'{');
        }
        out.push(byte);
    }
    out
}

/// A map keyed by queues: `{{"topic":"t",…}:value,…}`. Only [`encode`] and [`decode`] know the form.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QueueMap<V>(pub BTreeMap<MessageQueue, V>);

impl<V> Default for QueueMap<V> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<V> FromIterator<(MessageQueue, V)> for QueueMap<V> {
    fn from_iter<I: IntoIterator<Item = (MessageQueue, V)>>(entries: I) -> Self {
        Self(entries.into_iter().collect())
    }
}

impl<V: Serialize> Serialize for QueueMap<V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut out = vec![b'{'];
        for (queue, value) in &self.0 {
            append(&mut out, queue);
            out.push(b':');
            append(&mut out, value);
            out.push(b',');
        }
        out.pop_if(|last| *last == b',');
        out.push(b'}');
        serializer.serialize_bytes(&out)
    }
}

impl<'de, V: Deserialize<'de>> Deserialize<'de> for QueueMap<V> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        BTreeMap::<String, V>::deserialize(input)?
            .into_iter()
            .map(|(key, value)| Ok((serde_json::from_str(&key).map_err(D::Error::custom)?, value)))
            .collect()
    }
}
