//! The classes of `interop/java/dubbo/api`, and the sample that `Samples.java` also spells out.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::{Duration, SystemTime};

use rocketmq_dubbo::hessian::time::*;
use rocketmq_dubbo::hessian::{BigDecimal, BigInt, Uuid};
use rocketmq_dubbo::{Bytes, Hessian};

#[derive(Hessian, Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[hessian(class = "dubbo.api.Color")]
pub enum Color {
    Red,
    DarkBlue,
}

#[derive(Hessian, Debug, Clone, PartialEq)]
#[hessian(class = "dubbo.api.Item")]
pub struct Item {
    /// Java declares it in a superclass.
    id: i64,
    label: Option<String>,
    color: Color,
    price: BigDecimal,
}

#[derive(Hessian, Debug, PartialEq)]
#[hessian(class = "dubbo.records.Line")]
pub struct Line {
    item: Item,
    colors: Vec<Color>,
    quantity: i32,
}

#[derive(Hessian, Debug, PartialEq)]
#[hessian(class = "dubbo.api.Everything")]
pub struct Everything {
    flag: bool,
    tiny: i8,
    small: i16,
    medium: i32,
    large: i64,
    single: f32,
    precise: f64,
    letter: char,
    boxed: Option<i64>,
    text: String,
    bytes: Bytes,
    decimal: BigDecimal,
    integer: BigInt,
    uuid: Uuid,
    date: SystemTime,
    sql_date: SqlDate,
    sql_time: SqlTime,
    timestamp: SqlTimestamp,
    local_date: NaiveDate,
    local_time: NaiveTime,
    local_date_time: NaiveDateTime,
    instant: DateTime<Utc>,
    duration: TimeDelta,
    period: Period,
    year: Year,
    year_month: YearMonth,
    month_day: MonthDay,
    zone_offset: FixedOffset,
    zone_id: ZoneId,
    offset_date_time: DateTime<FixedOffset>,
    offset_time: OffsetTime,
    zoned_date_time: ZonedDateTime,
    items: Vec<Item>,
    item_array: Box<[Item]>,
    grid: Box<[Box<[i32]>]>,
    colors: BTreeSet<Color>,
    longs_by_name: HashMap<String, Vec<i64>>,
    items_by_id: BTreeMap<i64, Item>,
    next: Option<Box<Everything>>,
}

fn parse<T: std::str::FromStr<Err: std::fmt::Debug>>(text: &str) -> T {
    text.parse().expect("the sample is valid")
}

pub fn sample() -> Everything {
    let item =
        Item {
            id: 7, label: Some("tea 🍵".into()), color: Color::DarkBlue, price: parse("12.50")
        };
    let date = SystemTime::UNIX_EPOCH + Duration::from_millis(1_709_209_845_123);
    let moment: DateTime<FixedOffset> = parse("2024-02-29T20:30:45.123456789+08:00");
    let zone = ZoneId("Asia/Shanghai".into());
    Everything {
        flag: true,
        tiny: -128,
        small: 32_767,
        medium: -262_145,
        large: 3,
        single: 0.1,
        precise: 0.009,
        letter: '中',
        boxed: Some(1),
        text: "nul \0, é, 中, 😀".into(),
        bytes: Bytes::from_static(&[0, 255, 128]),
        decimal: parse("-1.10E+30"),
        integer: parse("-340282366920938463463374607431768211455"),
        uuid: parse("123e4567-e89b-12d3-a456-426614174000"),
        date,
        sql_date: SqlDate(date),
        sql_time: SqlTime(date),
        timestamp: SqlTimestamp(date),
        local_date: moment.date_naive(),
        local_time: moment.time(),
        local_date_time: moment.naive_local(),
        instant: moment.to_utc(),
        duration: TimeDelta::milliseconds(-1250),
        period: Period { years: 1, months: -2, days: 3 },
        year: Year { year: 2024 },
        year_month: YearMonth { year: 2024, month: 2 },
        month_day: MonthDay { month: 2, day: 29 },
        zone_offset: *moment.offset(),
        zone_id: zone.clone(),
        offset_date_time: moment,
        offset_time: OffsetTime { time: moment.time(), offset: *moment.offset() },
        zoned_date_time: ZonedDateTime { time: moment, zone },
        items: vec![item.clone(), item.clone()],
        item_array: [item.clone()].into(),
        grid: [[1, 2].into(), [].into()].into(),
        colors: [Color::Red, Color::DarkBlue].into(),
        longs_by_name: [("small".into(), vec![1, i64::MIN])].into(),
        items_by_id: [(7, item)].into(),
        next: None,
    }
}
