//! Consistent hashing, point for point as in Java, so that both send a key to the same provider.

use std::collections::BTreeMap;

use md5::{Digest, Md5};

use super::Endpoint;
use crate::Value;
use crate::hessian::{self, Encode};

const DEFAULT_POINTS: usize = 160;
const MOST_POINTS: usize = 10_000;

/// The ring of one method. Its shape is that which the first provider has published.
#[derive(Debug)]
pub(super) struct Ring {
    /// The position of a provider, by point.
    points: BTreeMap<u32, usize>,
    /// The positions of the arguments that make the key.
    arguments: Vec<usize>,
}

impl Ring {
    pub fn new(providers: &[&Endpoint], method: &str) -> Self {
        let setting = |name: &str| {
            let parameters = &providers.first()?.parameters;
            parameters.get(&format!("{method}.{name}")).or_else(|| parameters.get(name))
        };
        let count = setting("hash.nodes").and_then(|count| count.parse().ok());
        let mut points = BTreeMap::new();
        for (position, provider) in providers.iter().enumerate() {
            for round in 0..count.unwrap_or(DEFAULT_POINTS).clamp(4, MOST_POINTS) / 4 {
                let digest = Md5::new_with_prefix(format!("{}{round}", provider.address));
                points.extend(four_points(digest).map(|point| (point, position)));
            }
        }
        let arguments = setting("hash.arguments").map_or("0", String::as_str).split(',');
        Self { points, arguments: arguments.filter_map(|text| text.trim().parse().ok()).collect() }
    }

    /// The positions of the providers, from the one that owns this call onwards.
    pub fn walk(&self, arguments: &[Box<dyn Encode>]) -> impl Iterator<Item = usize> {
        let mut key = Md5::new();
        for argument in self.arguments.iter().filter_map(|&position| arguments.get(position)) {
            key.update(key_part(&**argument));
        }
        let [point, ..] = four_points(key);
        self.points.range(point..).chain(self.points.range(..point)).map(|(_, position)| *position)
    }
}

fn four_points(digest: Md5) -> [u32; 4] {
    let bits = u128::from_le_bytes(digest.finalize().into());
    [0, 32, 64, 96].map(|shift| (bits >> shift) as u32)
}

/// Java's `toString()` where we can know it, and otherwise the encoding.
fn key_part(argument: &dyn Encode) -> Vec<u8> {
    // The transport reports an argument that cannot be encoded.
    let encoded = hessian::to_vec(argument).unwrap_or_default();
    match hessian::from_slice(&encoded) {
        Ok(Value::Null) => "null".into(),
        Ok(Value::Bool(flag)) => flag.to_string().into(),
        Ok(Value::Int(number)) => number.to_string().into(),
        Ok(Value::Long(number)) => number.to_string().into(),
        Ok(Value::String(text)) => text.into(),
        _ => encoded,
    }
}
