//! The codec against literal bytes, and against input that is meant to hurt.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::time::{Duration, SystemTime};

use rocketmq_dubbo::hessian::time::*;
use rocketmq_dubbo::hessian::{BigDecimal, BigInt, ErrorKind, MAX_DEPTH, from_slice, json, to_vec};
use rocketmq_dubbo::*;

use crate::support::{Order, State};

#[track_caller]
fn is_written_as<T: Hessian + PartialEq + Debug>(value: T, bytes: &[u8]) {
    assert_eq!(to_vec(&value).unwrap(), bytes);
    assert_eq!(from_slice::<T>(bytes).unwrap(), value);
}

#[track_caller]
fn survives<T: Hessian + PartialEq + Debug>(value: T) {
    assert_eq!(Value::of(&value).unwrap().to::<T>().unwrap(), value);
}

fn kind<T: Debug>(result: hessian::Result<T>) -> ErrorKind {
    result.unwrap_err().kind().clone()
}

fn list(items: impl Into<Vec<Value>>) -> Value {
    Value::List(None, items.into())
}

#[test]
fn numbers_take_their_shortest_form() {
    is_written_as(-16, b"\x80");
    is_written_as(48, b"\xC8\x30");
    is_written_as(-2049, b"\xD3\xF7\xFF");
    is_written_as(262_144, b"I\x00\x04\x00\x00");
    is_written_as(15_i64, b"\xEF");
    is_written_as(-9_i64, b"\xF7\xF7");
    is_written_as(262_143_i64, b"\x3F\xFF\xFF");
    is_written_as(-262_145_i64, b"\x59\xFF\xFB\xFF\xFF");
    is_written_as(i64::MIN, b"L\x80\0\0\0\0\0\0\0");
    is_written_as(-128.0, b"\x5D\x80");
    is_written_as(0.009_000_000_000_000_001, b"\x5F\0\0\0\x09");
    is_written_as(SystemTime::UNIX_EPOCH - Duration::from_secs(60), b"\x4B\xFF\xFF\xFF\xFF");
    assert!(from_slice::<f64>(&to_vec(&-0.0).unwrap()).unwrap().is_sign_negative());
}

#[test]
fn an_emoji_is_two_surrogates_and_is_not_cut_by_a_chunk() {
    is_written_as("é😀".to_owned(), b"\x03\xC3\xA9\xED\xA0\xBD\xED\xB8\x80");

    let bytes = to_vec(&("a".repeat(32_767) + "😀")).unwrap();

    assert_eq!((&bytes[..3], &bytes[32_770..32_772]), (&b"R\x7F\xFF"[..], &b"\x02\xED"[..]));
    assert_eq!(from_slice::<String>(b"R\0\x01\xED\xA0\xBD\x01\xED\xB8\x80").unwrap(), "😀");
}

#[test]
fn an_unpaired_surrogate_is_kept_in_a_value_and_replaced_in_a_string() {
    is_written_as(Value::Utf16(vec![0x61, 0xD83D]), b"\x02a\xED\xA0\xBD");
    assert_eq!(from_slice::<String>(b"\x02a\xED\xA0\xBD").unwrap(), "a\u{FFFD}");
}

#[test]
fn text_and_bytes_survive_every_length_boundary() {
    for length in [0, 15, 16, 31, 32, 1023, 1024, 32_767, 32_768, 32_769, 65_535, 65_536, 131_070] {
        survives(Bytes::from_iter((0..length).map(|index| index as u8)));
        ["a", "中", "😀"].into_iter().for_each(|letter| survives(letter.repeat(length)));
    }
}

#[test]
fn library_types_survive() {
    survives(BTreeMap::from([(1_i64, BTreeSet::from(['a', '中']))]));
    survives(Box::<[Box<[Option<i16>]>]>::from([[Some(-1), None].into()]));
    survives("-123456789012345678901234567890".parse::<BigInt>().unwrap());
    survives(TimeDelta::milliseconds(-250));
    survives("1969-12-31T23:59:59.5+05:45".parse::<DateTime<FixedOffset>>().unwrap());
    for text in ["1.10", "0.000", "1E+3", "1E-200", "0E-9", "-1.10E+30"] {
        let decimal: BigDecimal = text.parse().unwrap();
        let again: BigDecimal = Value::of(&decimal).unwrap().to().unwrap();
        assert_eq!(again.as_bigint_and_scale(), decimal.as_bigint_and_scale());
        assert_eq!(json::to_string(&decimal).unwrap(), text);
    }
}

#[test]
fn fields_bind_by_name_and_the_last_duplicate_wins() {
    let state = Value::object("test.State", [("name", "OPEN".into())]);
    let fields = [
        ("orderId", Value::Null),
        ("unknown", state),
        ("state", Value::Reference(1)),
        ("orderId", 7.into()),
    ];

    let order: Order = Value::object("test.Order", fields).to().unwrap();

    assert_eq!(order, Order { order_id: 7, state: State::Open, note: None });
}

#[derive(Hessian, Debug, PartialEq)]
#[hessian(class = "test.Page")]
struct Page<T> {
    #[hessian(default, name = "ITEMS")]
    items: Vec<T>,
    r#type: Kind,
}

#[derive(Hessian, Debug, PartialEq)]
#[hessian(class = "test.Kind")]
enum Kind {
    #[hessian(name = "first")]
    First,
    #[hessian(other)]
    Unknown,
}

#[test]
fn attributes_rename_and_forgive() {
    let page = |items, kind: &str| {
        Value::object("test.Page", [("ITEMS", items), ("type", kind.into())])
            .to::<Page<i32>>()
            .unwrap()
    };

    assert_eq!(page(list([1.into()]), "first"), Page { items: vec![1], r#type: Kind::First });
    assert_eq!(page(Value::Null, "NEW"), Page { items: vec![], r#type: Kind::Unknown });
}

#[test]
fn a_mismatch_names_the_field_and_the_cause() {
    let error = |fields: &[(&str, Value)]| {
        let page = Value::object(
            "test.Page",
            [("ITEMS", list([Value::object("test.Order", fields.to_vec())]))],
        );
        page.to::<Page<Order>>().unwrap_err().to_string()
    };

    assert_eq!(
        error(&[("orderId", Value::Null)]),
        "ITEMS.orderId: expected long, found null (which needs an `Option`)"
    );
    assert_eq!(
        error(&[("state", "LOST".into())]),
        "ITEMS.state: `LOST` is not a known constant of test.State"
    );
    assert_eq!(error(&[]), "ITEMS: test.Order came without its field `orderId`");
    assert_eq!(
        Value::Long(1 << 40).to::<i32>().unwrap_err().to_string(),
        "1099511627776 does not fit int"
    );
    assert!(Value::Double(1.5).to::<i64>().is_err());
}

#[derive(Hessian, Debug)]
#[hessian(class = "test.Node")]
struct Node {
    next: Vec<Node>,
}

#[test]
fn a_cycle_is_legal_in_a_value_and_an_error_in_a_tree() {
    let cycle = Value::object("test.Node", [("next", list([Value::Reference(0)]))]);

    survives(cycle.clone());
    assert_eq!(
        [kind(cycle.to::<Node>()), kind(cycle.to_tree()), kind(json::to_string(&cycle))],
        [const { ErrorKind::Cycle }; 3]
    );
}

#[test]
fn a_blow_up_is_legal_in_a_value_and_an_error_in_a_tree() {
    let node = |children: Vec<Value>| Value::object("test.Node", [("next", list(children))]);
    let bomb = (1..60)
        .rev()
        .fold(node(vec![]), |child, depth| node(vec![child, Value::Reference(2 * depth)]));

    survives(bomb.clone());
    assert_eq!(
        [kind(bomb.to::<Node>()), kind(bomb.to_tree()), kind(json::to_string(&bomb))],
        [const { ErrorKind::BlowUp }; 3]
    );
}

#[test]
fn a_value_stands_alone_though_it_refers_to_an_earlier_one() {
    let shared = list([1.into()]);
    let stream = list([shared.clone(), list([Value::Reference(1), Value::Reference(1)])]);

    assert_eq!(stream.to::<Vec<Value>>().unwrap()[1], list([shared, Value::Reference(1)]));
}

#[test]
fn an_exception_that_is_its_own_cause_has_none() {
    let thrown = Value::object(
        "java.lang.Error",
        [("cause", Value::Reference(0)), ("detailMessage", "boom".into())],
    );

    assert_eq!(
        thrown.to::<JavaException>().unwrap(),
        JavaException::new("java.lang.Error", "boom")
    );
    assert_eq!(thrown.to_tree().map_err(|error| error.kind().clone()), Err(ErrorKind::Cycle));
}

#[test]
fn false_lengths_and_deep_nesting_are_errors() {
    for claim in
        [&b"\x58I\x7F\xFF\xFF\xFF"[..], b"S\xFF\xFFab", b"B\xFF\xFFab", b"C\x01aI\x7F\xFF\xFF\xFF"]
    {
        assert_eq!(kind(from_slice::<Value>(claim)), ErrorKind::Truncated);
    }
    let nested = |depth| [vec![0x79; depth], vec![b'N']].concat();
    assert!(json::to_string(&from_slice::<Value>(&nested(MAX_DEPTH)).unwrap()).is_ok());
    assert_eq!(kind(from_slice::<Value>(&nested(MAX_DEPTH + 1))), ErrorKind::TooDeep);
    assert!(Value::from("9".repeat(1 << 20)).to::<BigInt>().is_err());
}

#[test]
fn damaged_input_is_an_error_or_a_value_that_can_be_written_again() {
    let exception =
        JavaException::runtime("é😀").with_cause(JavaException::runtime("x")).with_field("n", 1.5);
    let time = ZonedDateTime { time: DateTime::UNIX_EPOCH.into(), zone: ZoneId("UTC".into()) };
    let parts = [
        Value::of(&exception),
        Value::of(&time),
        Value::of(&BigInt::from(-5)),
        Value::of(&BigDecimal::from(7)),
    ];
    let sample = to_vec(&list([list(parts.map(Result::unwrap)), Value::Reference(2)])).unwrap();
    let mut random = fastrand::Rng::with_seed(7);

    for _ in 0..5000 {
        let mut bytes = sample.clone();
        for _ in 0..random.usize(1..4) {
            bytes[random.usize(..sample.len())] = random.u8(..);
        }
        if let Ok(value) = from_slice::<Value>(&bytes) {
            let written = to_vec(&value).unwrap();
            assert_eq!(to_vec(&from_slice::<Value>(&written).unwrap()).unwrap(), written);
            json::to_string(&value)
                .into_iter()
                .for_each(|text| _ = serde_json::from_str::<serde::de::IgnoredAny>(&text).unwrap());
        }
    }
}

#[test]
fn a_decimal_has_up_to_twenty_thousand_digits() {
    let decimal = |digits| from_slice::<BigDecimal>(&to_vec(&"1".repeat(digits)).unwrap());
    assert!(decimal(20_000).is_ok());
    assert!(decimal(20_001).unwrap_err().to_string().contains("more than 20000 digits"));
}
