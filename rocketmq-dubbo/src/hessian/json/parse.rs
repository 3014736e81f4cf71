//! JSON as Java values.

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::Number;
use serde_json::value::RawValue;

use super::{Textual, convert};
use crate::hessian::numbers::{DECIMAL, INTEGER};
use crate::hessian::{BigDecimal, BigInt, Error, ErrorKind, MAX_DEPTH, Result, Value};

type Convert = fn(&Value) -> Result<Value>;

/// The value for a parameter of `java_type`, such as `long` or `java.time.LocalDate[]`.
///
/// Where [`is_exact`] is false, objects become maps and enums stay strings, as `$invoke` takes
/// them. There, `{"class": "java.time.Instant", "value": "..."}` gives a nested value its type.
pub fn argument(json: &str, java_type: &str) -> Result<Value> {
    let json = serde_json::from_str(json).map_err(Error::mismatch)?;
    typed(loose(json, 0)?, java_type)
}

/// Whether [`argument`] knows `java_type`, so that its value can be sent in an ordinary call.
pub fn is_exact(java_type: &str) -> bool {
    conversion(java_type.trim_end_matches("[]")).is_some()
}

fn conversion(java_type: &str) -> Option<Convert> {
    Some(match java_type {
        "boolean" | "java.lang.Boolean" => convert::<bool>,
        "byte" | "java.lang.Byte" => convert::<i8>,
        "short" | "java.lang.Short" => convert::<i16>,
        "int" | "java.lang.Integer" => convert::<i32>,
        "long" | "java.lang.Long" => convert::<i64>,
        "float" | "java.lang.Float" | "double" | "java.lang.Double" => convert::<f64>,
        "char" | "java.lang.Character" => convert::<char>,
        "java.lang.String" => convert::<String>,
        "java.lang.Object" => |value| Ok(value.clone()),
        DECIMAL => convert::<BigDecimal>,
        INTEGER => convert::<BigInt>,
        other => Textual::find(other)?.convert,
    })
}

fn typed(value: Value, java_type: &str) -> Result<Value> {
    let is_primitive = !java_type.contains(['.', '[']) && is_exact(java_type);
    match (value, java_type.strip_suffix("[]")) {
        (Value::Null, _) if is_primitive => {
            Err(Error::mismatch(format!("{java_type} cannot be null")))
        }
        (Value::Null, _) => Ok(Value::Null),
        (Value::String(text), Some("byte")) => Ok(Value::Binary(text.into())),
        (text @ Value::String(_), Some("char")) | (text @ Value::Binary(_), Some("byte")) => {
            Ok(text)
        }
        (Value::List(_, items), Some("byte")) => {
            items.iter().map(byte).collect::<Result<_>>().map(Value::Binary)
        }
        (Value::List(_, items), Some(element)) if element != "char" => items
            .into_iter()
            .map(|item| typed(item, element))
            .collect::<Result<_>>()
            .map(|items| Value::List(None, items)),
        (_, Some(element)) => {
            let form = if element == "char" { "a string" } else { "an array" };
            Err(Error::mismatch(format!("expected {form} for {java_type}")))
        }
        (value, None) => conversion(java_type).map(|convert| convert(&value)).unwrap_or(Ok(value)),
    }
}

/// A byte, signed as in Java or not.
fn byte(value: &Value) -> Result<u8> {
    match value {
        Value::Int(byte @ -128..=255) => Ok(*byte as u8),
        _ => Err(Error::mismatch("expected numbers from -128 to 255 for byte[]")),
    }
}

/// The nearest Java value, when no type is known.
fn loose(json: &RawValue, depth: usize) -> Result<Value> {
    fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T> {
        serde_json::from_str(json).map_err(Error::mismatch)
    }
    let json = json.get();
    Ok(match json.as_bytes().first() {
        _ if depth > MAX_DEPTH => return Err(ErrorKind::TooDeep.into()),
        Some(b'n') => Value::Null,
        Some(b't' | b'f') => Value::Bool(parse(json)?),
        Some(b'"') => Value::String(parse(json)?),
        Some(b'[') => {
            let items = parse::<Vec<_>>(json)?.into_iter().map(|item| loose(item, depth + 1));
            Value::List(None, items.collect::<Result<_>>()?)
        }
        Some(b'{') => {
            let entries = parse::<Entries>(json)?
                .0
                .into_iter()
                .map(|(key, value)| Ok((key, loose(value, depth + 1)?)));
            object(entries.collect::<Result<_>>()?)?
        }
        _ => number(json)?,
    })
}

fn object(entries: Vec<(String, Value)>) -> Result<Value> {
    match &entries[..] {
        [(key, Value::String(text))] if key == "base64" => BASE64_STANDARD
            .decode(text)
            .map(|bytes| Value::Binary(bytes.into()))
            .map_err(Error::mismatch),
        [(class, Value::String(java_type)), (key, value)]
        | [(key, value), (class, Value::String(java_type))]
            if class == "class" && key == "value" && is_exact(java_type) =>
        {
            typed(value.clone(), java_type)
        }
        _ => {
            let entries = entries.into_iter().map(|(key, value)| (key.into(), value)).collect();
            Ok(Value::Map(Some("java.util.LinkedHashMap".into()), entries))
        }
    }
}

/// The smallest of Java's numbers that loses no digit of `text`.
fn number(text: &str) -> Result<Value> {
    let double = text.parse().ok().filter(|&double| {
        Number::from_f64(double).is_some_and(|shortest| shortest.to_string() == text)
    });
    match (text.parse(), text.parse(), double) {
        (Ok(int), ..) => Ok(Value::Int(int)),
        (_, Ok(long), _) => Ok(Value::Long(long)),
        (.., Some(double)) => Ok(Value::Double(double)),
        _ => convert::<BigDecimal>(&text.into()),
    }
}

/// The members of a JSON object, in their order.
struct Entries<'a>(Vec<(String, &'a RawValue)>);

impl<'a> Deserialize<'a> for Entries<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'a> Visitor<'a> for Entries<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> std::result::Result<Self, A::Error> {
        while let Some(entry) = map.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}
