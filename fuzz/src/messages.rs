//! Records, batches, properties, compressed bodies, the handles of a message, and filters.

use std::fmt::{Debug, Display};
use std::hint::black_box;
use std::str::FromStr;

use rocketmq_common::compression::{Codec, inflate};
use rocketmq_common::filter::{Filter, tag_hash};
use rocketmq_common::{
    Message, OffsetId, Properties, PropertiesBuf, RecallHandle, Receipt, Record, Records, Stamp,
    Timestamp, name, property,
};
use rocketmq_proxy::{HalfMessage, LeaseHandle};
use rocketmq_remoting::body::{Batch, BatchEntry};

use crate::texts;

const PROPERTIES: &str = "TAGS\u{1}a\u{2}n\u{1}250\u{2}x\u{1}-1.5e3\u{2}b\u{1}true\u{2}s\u{1}it's";

pub fn records(input: &[u8]) {
    for record in Records(input).flatten() {
        let (message, mut bytes) = (record.message(), Vec::new());
        black_box((record.id(), record.is_intact()));
        properties(message.properties);
        message.encode(record.stamp(), &mut bytes);
        assert_eq!(bytes.len(), message.record_size());

        let again = Record::parse(&bytes).unwrap();
        assert!(again.is_intact());
        assert_eq!((again.topic(), again.body()), (record.topic(), record.body()));
        assert_eq!((again.properties(), again.stamp()), (record.properties(), record.stamp()));
    }

    let (entries, mut bytes) = (Vec::from_iter(Batch::new(input).flatten()), Vec::new());
    entries.iter().for_each(|entry| entry.encode(&mut bytes));
    assert!(Batch::new(&bytes).map(Result::unwrap).eq(entries));

    str::from_utf8(input).map(Properties::new).into_iter().for_each(properties);
}

fn properties(properties: Properties<'_>) {
    let mut copy = PropertiesBuf::from(properties);
    copy.push("added", 1);
    assert!(copy.view().iter().eq(properties.iter().chain([("added", "1")])));

    let others = properties.without(&[property::TAGS]);
    assert!(others.view().iter().eq(properties.iter().filter(|(name, _)| *name != property::TAGS)));
}

pub fn record_seeds() -> Vec<Vec<u8>> {
    let (mut records, mut batch, long_topic) = (Vec::new(), Vec::new(), "t".repeat(130));
    for (topic, host) in [("orders", "10.0.0.1:10911"), (&*long_topic, "[::1]:10911")] {
        let (message, host) = (Message::new(topic, b"body"), host.parse().unwrap());
        let Message { body, properties, .. } = message.with_properties(PROPERTIES);
        Message { born_host: host, store_host: host, properties, ..message }
            .encode(&Stamp::default(), &mut records);
        BatchEntry { flag: 1, body, properties }.encode(&mut batch);
    }
    vec![records, batch, PROPERTIES.into()]
}

pub fn compression(input: &[u8]) {
    const LIMIT: usize = 64 << 10;
    assert!(inflate(input, LIMIT).unwrap_or_default().len() <= LIMIT);
}

pub fn compression_seeds() -> Vec<Vec<u8>> {
    let codecs = [Codec::Zlib, Codec::Gzip, Codec::Lz4, Codec::Zstd];
    codecs.map(|codec| codec.compress(PROPERTIES.repeat(9).as_bytes())).into()
}

pub fn handles(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    reads_back::<Receipt>(text).map(|receipt| receipt.deadline());
    reads_back::<RecallHandle>(text);
    reads_back::<LeaseHandle>(text);
    reads_back::<HalfMessage>(text);
    // An IPv4 address that is mapped into IPv6 is written in its short form.
    if let Ok(id) = text.parse::<OffsetId>() {
        assert_eq!(reads_back::<OffsetId>(&id.to_string()).unwrap().position, id.position);
    }
    drop((name::check_topic(text), name::check_group(text), name::check_lite_topic(text)));
    if let Some((parent, lite)) = name::split_lite_queue(text) {
        assert_eq!(name::lite_queue(parent, lite), text);
    }
}

/// What `text` stands for, if anything, must be written so that it is read as the same.
pub fn reads_back<T: FromStr + Display + Debug + PartialEq>(text: &str) -> Option<T> {
    let value: T = text.parse().ok()?;
    assert_eq!(value.to_string().parse().ok().as_ref(), Some(&value));
    Some(value)
}

pub fn handle_seeds() -> Vec<Vec<u8>> {
    let id = |broker: &str| OffsetId { broker: broker.parse().unwrap(), position: 9 }.to_string();
    let [topic, broker_name, unique_id] = ["orders", "a", "C0FFEE"].map(String::from);
    texts([
        &Receipt { broker_name: broker_name.clone(), ..Receipt::default() }.to_string(),
        &RecallHandle { topic, broker_name, due: Timestamp(7), unique_id }.to_string(),
        "3 1700000000000 60000 999 0 a 0 4 9876 room-7",
        &HalfMessage { broker: "a".into(), queue_offset: 1, position: 2 }.to_string(),
        &id("10.0.0.1:10911"),
        &id("[::1]:10911"),
        &name::lite_queue("orders", "mine"),
    ])
}

/// An expression, a zero byte, and properties.
pub fn filters(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    let (expression, properties) = text.split_once('\0').unwrap_or((text, PROPERTIES));
    let properties = Properties::new(properties);

    for filter in [Filter::sql(expression), Filter::tags(expression)].into_iter().flatten() {
        let matches = filter.matches(properties);
        // This is how a filter is stored and passed on.
        let again = Filter::parse(filter.kind(), filter.expression()).unwrap();
        assert_eq!(again.matches(properties), matches);
        if matches {
            assert!(filter.may_match(properties.get(property::TAGS).map_or(0, tag_hash)));
        }
        if filter.is_sql()
            && let Ok(opposite) = Filter::sql(&format!("NOT ({expression}\n)"))
        {
            assert!(!(matches && opposite.matches(properties)));
        }
    }
}

pub fn filter_seeds() -> Vec<Vec<u8>> {
    texts([
        "a || b",
        "n BETWEEN -1 AND +3e2 AND x NOT BETWEEN .5 AND 7L OR (b = TRUE AND NOT FALSE)",
        "s IN ('it''s', 'b') AND TAGS NOT IN ('c') AND z IS NULL OR s IS NOT NULL",
        "s CONTAINS 't' OR s NOT STARTSWITH 'i' OR s ENDSWITH 's' OR b",
        "n <> x AND n <= 0x10 OR n >= 010 OR -n < 1.0 OR n > 9\0n\u{1}5\u{2}x\u{1}NaN",
    ])
}
