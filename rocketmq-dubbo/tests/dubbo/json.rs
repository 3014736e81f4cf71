//! JSON to Java values and back.

use rocketmq_dubbo::Value;
use rocketmq_dubbo::hessian::json;

use crate::support::{Order, State};

fn through(java_type: &str, text: &str) -> String {
    json::argument(text, java_type)
        .and_then(|value| json::to_string(&value))
        .unwrap_or_else(|error| error.to_string())
}

#[test]
fn numbers_stay_exact_and_times_stay_iso() {
    for (java_type, text) in [
        ("long", "9223372036854775807"),
        ("double", "0.1"),
        ("double", r#""-Infinity""#),
        ("java.math.BigDecimal", "12345678901234567890.10"),
        ("java.math.BigInteger", "-123456789012345678901234567890"),
        ("java.lang.Object", r#"{"b":[1,2.50,9007199254740993,null],"a":"\"😀\n"}"#),
        ("byte[]", r#""text""#),
        ("byte[]", r#"{"base64":"/wA="}"#),
        ("java.util.UUID", r#""123e4567-e89b-12d3-a456-426614174000""#),
        ("java.util.Date[]", r#"["1969-12-31T23:59:59.999Z"]"#),
        ("java.sql.Timestamp", r#""2024-02-29T00:00:00Z""#),
        ("java.time.LocalDateTime", r#""2024-02-29T12:30:00.000000001""#),
        ("java.time.ZonedDateTime", r#""2024-02-29T12:30:00+08:00[Asia/Shanghai]""#),
        ("java.time.OffsetTime", r#""12:30:00-03:30""#),
        ("java.time.Duration", r#""PT-0.25S""#),
        ("java.time.Period", r#""P1Y-2M3D""#),
        ("java.time.MonthDay", r#""--02-29""#),
        ("java.time.YearMonth", r#""2024-02""#),
    ] {
        assert_eq!(through(java_type, text), text);
    }
}

#[test]
fn other_spellings_are_understood() {
    assert_eq!(through("java.time.Duration", r#""P1DT2H3M""#), r#""PT93780S""#);
    assert_eq!(
        through("java.time.Instant", r#""2024-01-01T08:00+08:00""#),
        r#""2024-01-01T00:00:00Z""#
    );
    assert_eq!(through("byte[]", "[104, -1]"), r#"{"base64":"aP8="}"#);
    assert_eq!(json::argument("1", "long").unwrap(), Value::Long(1));
    assert_eq!(
        json::argument(r#"[{"class": "long", "value": 1}]"#, "java.util.List").unwrap(),
        Value::List(None, vec![Value::Long(1)])
    );
}

#[test]
fn a_value_that_does_not_fit_its_type_is_refused() {
    assert_eq!(through("int", "2147483648"), "2147483648 does not fit int");
    assert_eq!(through("long", "1.5"), "`1.5` is not a valid long");
    assert_eq!(through("int", "null"), "int cannot be null");
    assert_eq!(
        through("java.time.LocalDate", r#""2023-02-29""#),
        "`2023-02-29` is not a java.time.LocalDate in ISO 8601"
    );
}

#[test]
fn objects_enums_and_odd_keys_are_printed() {
    let order = Order { order_id: 7, state: State::PartlyPaid, note: None };
    let person = Value::object("test.Person", [("name", "Ada".into())]);

    assert_eq!(
        json::to_string(&order).unwrap(),
        r#"{"orderId":7,"state":"PARTLY_PAID","note":null}"#
    );
    assert_eq!(
        json::to_string(&Value::Map(None, vec![(1.into(), person)])).unwrap(),
        r#"{"1":{"name":"Ada"}}"#
    );
}
