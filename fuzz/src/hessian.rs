//! Hessian2, and the JSON that stands for it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use rocketmq_dubbo::hessian::time::*;
use rocketmq_dubbo::hessian::{BigDecimal, BigInt, Reader, Uuid, from_slice, json, to_vec};
use rocketmq_dubbo::{Attachments, Bytes, Hessian, JavaException, Value};
use serde::de::IgnoredAny;

#[derive(Hessian)]
#[hessian(class = "a.Item")]
struct Item {
    name: String,
    size: Option<Size>,
    parts: Vec<Item>,
}

#[derive(Hessian)]
#[hessian(class = "a.Size")]
enum Size {
    Small,
    Large,
}

macro_rules! read_as {
    ($input:expr, $($type:ty),*) => { $(read::<$type>($input);)* };
}

pub fn values(input: &[u8]) {
    let mut skipping = Reader::new(input);
    let mut reading = Reader::new(input);
    if let Ok(value) = reading.read::<Value>() {
        skipping.skip().unwrap();
        assert_eq!(skipping.rest().len(), reading.rest().len());

        // Bytes are compared, since a NaN is not equal to itself.
        let written = to_vec(&value).unwrap();
        assert_eq!(to_vec(&from_slice::<Value>(&written).unwrap()).unwrap(), written);
        prints_as_json(&value);
    }
    read_as!(input, bool, i8, i64, f32, char, String, Bytes, Uuid, BigDecimal, BigInt, SystemTime);
    read_as!(input, SqlTimestamp, ZonedDateTime, OffsetTime, TimeDelta, DateTime<Utc>, Period);
    read_as!(input, Item, JavaException, Attachments, BTreeSet<i32>, BTreeMap<String, Value>);
}

/// What has been read as a `T` and can be written must be readable again.
fn read<T: Hessian>(input: &[u8]) {
    if let Ok(written) = from_slice::<T>(input).and_then(|value| to_vec(&value)) {
        Reader::new(&written).skip().unwrap();
    }
}

fn prints_as_json(value: &Value) {
    if let Ok(text) = json::to_string(value) {
        serde_json::from_str::<IgnoredAny>(&text).unwrap();
    }
}

pub fn value_seeds() -> Vec<Vec<u8>> {
    let item = |size, parts| Item { name: "é🚀".into(), size: Some(size), parts };
    let failure = JavaException::runtime("no").with_cause(JavaException::illegal_argument("id"));
    let shared = Value::List(None, vec![Value::Utf16(vec![0xD800]), Value::Reference(1)]);
    let mut seeds = vec![
        to_vec(&item(Size::Large, vec![item(Size::Small, Vec::new())])),
        to_vec(&failure.with_field("code", 7)),
        to_vec(&Value::List(Some("[object".into()), vec![shared, Value::Reference(1)])),
    ];
    seeds.extend(ARGUMENTS.map(|(java_type, text)| to_vec(&json::argument(text, java_type)?)));
    seeds.into_iter().map(Result::unwrap).collect()
}

const ARGUMENTS: [(&str, &str); 20] = [
    ("a.Item", r#"{"a":[null,true,1.5,300000,9000000000,1e999],"b":{"base64":"/w=="}}"#),
    ("java.lang.Object", r#"{"class":"long[]","value":[1,-2000]}"#),
    ("byte[]", "[1,-128,255]"),
    ("char", r#""é""#),
    ("double", r#""NaN""#),
    ("java.math.BigDecimal", "-1.50e-9"),
    ("java.math.BigInteger", "123456789012345678901234567890"),
    ("java.util.UUID", r#""00112233-4455-6677-8899-aabbccddeeff""#),
    ("java.util.Date", r#""2024-02-29T12:00:00Z""#),
    ("java.sql.Timestamp", r#""2024-02-29T12:00:00.123Z""#),
    ("java.time.LocalDateTime", r#""2024-02-29T12:00:00""#),
    ("java.time.Instant", r#""1969-12-31T23:59:59.5Z""#),
    ("java.time.OffsetDateTime", r#""2024-02-29T12:00:00-03:30""#),
    ("java.time.OffsetTime", r#""12:00:00+01:00""#),
    ("java.time.ZonedDateTime", r#""2024-02-29T12:00:00+01:00[Europe/Paris]""#),
    ("java.time.Duration", r#""P1DT2H3M-4.5S""#),
    ("java.time.Period", r#""P1Y2M3D""#),
    ("java.time.Year", r#""2024""#),
    ("java.time.YearMonth", r#""2024-02""#),
    ("java.time.MonthDay", r#""--02-29""#),
];

/// The name of a Java type, a blank, and JSON.
pub fn arguments(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let Some((java_type, text)) = text.split_once(' ') else { return };
    json::argument(text, java_type).iter().for_each(prints_as_json);
}

pub fn argument_seeds() -> Vec<Vec<u8>> {
    ARGUMENTS.map(|(java_type, text)| format!("{java_type} {text}").into()).into()
}
