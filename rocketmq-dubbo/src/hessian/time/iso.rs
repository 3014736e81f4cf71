//! Times as ISO 8601 text, in forms that Java's `parse` methods accept.

use std::time::SystemTime;

use chrono::{Datelike, SecondsFormat};

use super::*;

pub(in crate::hessian) trait Iso: Sized {
    fn to_iso(&self) -> String;
    fn from_iso(text: &str) -> Option<Self>;
}

macro_rules! iso {
    ($($type:ty: |$value:ident| $print:expr, |$text:ident| $parse:expr;)*) => {$(
        impl Iso for $type {
            fn to_iso(&self) -> String {
                let $value = self;
                $print
            }

            fn from_iso($text: &str) -> Option<Self> {
                $parse
            }
        }
    )*};
}

iso! {
    NaiveDate: |date| date.to_string(), |text| text.parse().ok();
    NaiveTime: |time| time.to_string(), |text| text.parse().ok();
    NaiveDateTime: |local| format!("{}T{}", local.date(), local.time()), |text| {
        let (date, time) = text.split_once(['T', ' '])?;
        Some(NaiveDate::from_iso(date)?.and_time(NaiveTime::from_iso(time)?))
    };
    FixedOffset: |offset| if offset.local_minus_utc() == 0 { "Z".into() } else { offset.to_string() }, |text| {
        parse_offset(text)
    };
    OffsetTime: |value| value.time.to_iso() + &value.offset.to_iso(), |text| {
        let (time, offset) = split_offset(text)?;
        Some(OffsetTime { time: NaiveTime::from_iso(time)?, offset })
    };
    DateTime<FixedOffset>: |time| time.format("%Y-%m-%dT%H:%M:%S%.f").to_string() + &time.offset().to_iso(), |text| {
        let (local, offset) = split_offset(text)?;
        NaiveDateTime::from_iso(local)?.and_local_timezone(offset).single()
    };
    DateTime<Utc>: |instant| instant.to_rfc3339_opts(SecondsFormat::AutoSi, true), |text| {
        DateTime::<FixedOffset>::from_iso(text).map(|time| time.to_utc())
    };
    // A date beyond the calendar's 262,000 years, such as `new Date(Long.MAX_VALUE)`, stays a number.
    SystemTime: |time| {
        let millis = epoch_millis(*time).unwrap_or(i64::MAX);
        DateTime::from_timestamp_millis(millis).map_or_else(|| millis.to_string(), |instant| instant.to_iso())
    }, |text| DateTime::<Utc>::from_iso(text).map(Into::into);
    ZonedDateTime: |zoned| format!("{}[{}]", zoned.time.to_iso(), zoned.zone.0), |text| {
        let (time, zone) = text.strip_suffix(']').and_then(|text| text.split_once('[')).unzip();
        let time = DateTime::<FixedOffset>::from_iso(time.unwrap_or(text))?;
        Some(ZonedDateTime { zone: ZoneId(zone.map_or_else(|| time.offset().to_iso(), Into::into)), time })
    };
    ZoneId: |zone| zone.0.clone(), |text| Some(ZoneId(text.into()));
    TimeDelta: |duration| {
        let (sign, length) = (if *duration < TimeDelta::zero() { "-" } else { "" }, duration.abs());
        let seconds = format!("{}.{:09}", length.num_seconds(), length.subsec_nanos());
        format!("PT{sign}{}S", seconds.trim_end_matches('0').trim_end_matches('.'))
    }, |text| parse_duration(text);
    Period: |period| format!("P{}Y{}M{}D", period.years, period.months, period.days), |text| {
        let [years, months, days] = amounts(text.strip_prefix('P')?, ['Y', 'M', 'D'])?.map(|amount| amount.parse().ok());
        Some(Period { years: years?, months: months?, days: days? })
    };
    Year: |value| value.year.to_string(), |text| Some(Year { year: text.parse().ok()? });
    YearMonth: |value| format!("{:04}-{:02}", value.year, value.month), |text| {
        let date = NaiveDate::from_iso(&format!("{text}-01"))?;
        Some(YearMonth { year: date.year(), month: date.month() as i32 })
    };
    MonthDay: |value| format!("--{:02}-{:02}", value.month, value.day), |text| {
        let date = NaiveDate::from_iso(&format!("2000-{}", text.strip_prefix("--")?))?;
        Some(MonthDay { month: date.month() as i32, day: date.day() as i32 })
    };
}

fn parse_offset(text: &str) -> Option<FixedOffset> {
    let seconds =
        |clock: &str| Some(NaiveTime::from_iso(clock)?.num_seconds_from_midnight() as i32);
    match text.split_at_checked(1)? {
        ("Z", "") => FixedOffset::east_opt(0),
        ("+", clock) => FixedOffset::east_opt(seconds(clock)?),
        ("-", clock) => FixedOffset::west_opt(seconds(clock)?),
        _ => None,
    }
}

fn split_offset(text: &str) -> Option<(&str, FixedOffset)> {
    let (local, offset) = text.split_at(text.rfind(['Z', '+', '-'])?);
    Some((local, parse_offset(offset)?))
}

/// The number before each unit in a text like `1Y3D`, with `0` for a unit that is left out.
fn amounts<const N: usize>(mut text: &str, units: [char; N]) -> Option<[&str; N]> {
    let amounts = units.map(|unit| {
        let (amount, rest) = text.split_once(unit).unwrap_or(("0", text));
        text = rest;
        amount
    });
    text.is_empty().then_some(amounts)
}

fn parse_duration(text: &str) -> Option<TimeDelta> {
    let text = text.strip_prefix('P')?;
    let (date, clock) = text.split_once('T').unwrap_or((text, ""));
    let ([days], [hours, minutes, seconds]) =
        (amounts(date, ['D'])?, amounts(clock, ['H', 'M', 'S'])?);
    let (whole, fraction) = seconds.split_once('.').unwrap_or((seconds, ""));
    let nanos: u32 = format!("{fraction:0<9}").parse().ok().filter(|_| fraction.len() <= 9)?;
    let fraction = TimeDelta::new(0, nanos)? * if whole.starts_with('-') { -1 } else { 1 };
    [(days, 86_400), (hours, 3600), (minutes, 60), (whole, 1)].into_iter().try_fold(
        fraction,
        |sum, (amount, unit)| {
            sum.checked_add(&TimeDelta::try_seconds(
                amount.parse::<i64>().ok()?.checked_mul(unit)?,
            )?)
        },
    )
}
