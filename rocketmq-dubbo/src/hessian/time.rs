//! Dates and `java.time`.
//!
//! | Java | Rust |
//! |---|---|
//! | `java.util.Date` | [`SystemTime`] |
//! | `java.sql.Date`, `Time`, `Timestamp` | [`SqlDate`], [`SqlTime`], [`SqlTimestamp`] |
//! | `LocalDate`, `LocalTime`, `LocalDateTime` | [`NaiveDate`], [`NaiveTime`], [`NaiveDateTime`] |
//! | `Instant`, `OffsetDateTime` | [`DateTime<Utc>`], [`DateTime<FixedOffset>`] |
//! | `Duration`, `ZoneOffset` | [`TimeDelta`], [`FixedOffset`] |
//! | The rest of `java.time` | The structs of the same names below |

use std::time::{Duration, SystemTime};

pub use chrono::{DateTime, FixedOffset, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Utc};
use chrono::{Datelike, Timelike};

use super::writer::Text;
use super::{Encode, Error, Hessian, JavaType, Reader, Result, Token, Writer, excerpt};
use crate::__private::required;

mod iso;

pub(super) use iso::Iso;

fn out_of_range<T: Hessian>() -> Error {
    Error::mismatch(format!("not a valid {}", T::JAVA_TYPE))
}

fn from_iso<T: Hessian + Iso>(text: &str) -> Result<T> {
    T::from_iso(text).ok_or_else(|| {
        Error::mismatch(format!("`{}` is not a {} in ISO 8601", excerpt(text), T::JAVA_TYPE))
    })
}

/// Milliseconds since 1970, rounded down as Java does.
fn epoch_millis(time: SystemTime) -> Option<i64> {
    match time.duration_since(SystemTime::UNIX_EPOCH) {
        Ok(after) => after.as_millis().try_into().ok(),
        Err(before) => 0_i64.checked_sub_unsigned(
            before.duration().as_nanos().div_ceil(1_000_000).try_into().ok()?,
        ),
    }
}

#[derive(crate::Hessian)]
#[hessian(class = "java.util.Date")]
struct DateSubclass {
    value: SystemTime,
}

impl Hessian for SystemTime {
    const JAVA_TYPE: JavaType = JavaType::named("java.util.Date");

    fn write(&self, writer: &mut Writer<'_>) -> Result<()> {
        epoch_millis(*self).map(|millis| writer.date(millis)).ok_or_else(out_of_range::<Self>)
    }

    fn read<'a>(token: Token<'a>, reader: &mut Reader<'a>) -> Result<Self> {
        let millis = match token {
            Token::Date(millis) | Token::Long(millis) => millis,
            Token::Int(millis) => millis.into(),
            Token::String(text) => return from_iso(&text),
            other => return DateSubclass::read(other, reader).map(|date| date.value),
        };
        let shift = if millis < 0 { Self::checked_sub } else { Self::checked_add };
        shift(&Self::UNIX_EPOCH, Duration::from_millis(millis.unsigned_abs()))
            .ok_or_else(out_of_range::<Self>)
    }
}

macro_rules! sql_dates {
    ($($name:ident: $class:literal),*) => {$(
        #[doc = concat!("A `", $class, "`. Only whole milliseconds travel.")]
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub SystemTime);

        impl Hessian for $name {
            const JAVA_TYPE: JavaType = JavaType::named($class);

            fn write(&self, writer: &mut Writer<'_>) -> Result<()> {
                writer.object($class, &["value"], &[&self.0])
            }

            fn read<'a>(token: Token<'a>, reader: &mut Reader<'a>) -> Result<Self> {
                SystemTime::read(token, reader).map(Self)
            }
        }
    )*};
}

sql_dates!(SqlDate: "java.sql.Date", SqlTime: "java.sql.Time", SqlTimestamp: "java.sql.Timestamp");

/// Maps a type to the "handle" class that hessian-lite sends for it: how each field is got from
/// the value, and how the value is rebuilt from the fields, if they are valid.
macro_rules! handle {
    ($rust:ty as $java:literal, |$this:ident| { $($field:ident as $name:literal: $type:ty = $get:expr),* } => $build:expr) => {
        impl Hessian for $rust {
            const JAVA_TYPE: JavaType = JavaType::named(concat!("java.time.", $java));

            fn write(&self, writer: &mut Writer<'_>) -> Result<()> {
                if writer.is_generic() && $java.starts_with("Local") {
                    return Text(&self.to_iso()).encode(writer);
                }
                let $this = self;
                $(let $field: $type = $get;)*
                let class = concat!("com.alibaba.com.caucho.hessian.io.java8.", $java, "Handle");
                writer.object(class, &[$($name),*], &[$(&$field),*])
            }

            fn read<'a>(token: Token<'a>, reader: &mut Reader<'a>) -> Result<Self> {
                if let Token::String(text) = token {
                    return from_iso(&text);
                }
                $(let mut $field: Option<$type> = None;)*
                reader.fields(token, $java, |name, reader| match name {
                    $($name => reader.read().map(|value| $field = Some(value)),)*
                    _ => reader.skip(),
                })?;
                $(let $field = required($field, $java, $name)?;)*
                $build.ok_or_else(out_of_range::<Self>)
            }
        }
    };
}

handle!(NaiveDate as "LocalDate", |date| {
    year as "year": i32 = date.year(),
    month as "month": i32 = date.month() as i32,
    day as "day": i32 = date.day() as i32
} => NaiveDate::from_ymd_opt(year, month as u32, day as u32));

handle!(NaiveTime as "LocalTime", |time| {
    hour as "hour": i32 = time.hour() as i32,
    minute as "minute": i32 = time.minute() as i32,
    second as "second": i32 = time.second() as i32,
    nano as "nano": i32 = without_leap_second(time.nanosecond())
} => NaiveTime::from_hms_nano_opt(hour as u32, minute as u32, second as u32, nano as u32));

handle!(NaiveDateTime as "LocalDateTime", |local| {
    date as "date": NaiveDate = local.date(),
    time as "time": NaiveTime = local.time()
} => Some(date.and_time(time)));

handle!(DateTime<Utc> as "Instant", |instant| {
    seconds as "seconds": i64 = instant.timestamp(),
    nanos as "nanos": i32 = without_leap_second(instant.timestamp_subsec_nanos())
} => DateTime::from_timestamp(seconds, nanos as u32));

// Java's nanoseconds are never negative: -0.25 s is -1 s and 750,000,000 ns.
handle!(TimeDelta as "Duration", |duration| {
    seconds as "seconds": i64 = duration.num_seconds() - i64::from(duration.subsec_nanos() < 0),
    nanos as "nanos": i32 = duration.subsec_nanos().rem_euclid(1_000_000_000)
} => TimeDelta::new(seconds, nanos as u32));

handle!(FixedOffset as "ZoneOffset", |offset| {
    seconds as "seconds": i32 = offset.local_minus_utc()
} => FixedOffset::east_opt(seconds));

handle!(DateTime<FixedOffset> as "OffsetDateTime", |time| {
    local as "dateTime": NaiveDateTime = local_time(time)?,
    offset as "offset": FixedOffset = *time.offset()
} => local.and_local_timezone(offset).single());

/// Java has no leap seconds, and reads a time that is in one as null.
fn without_leap_second(nanos: u32) -> i32 {
    nanos.min(999_999_999) as i32
}

fn local_time(time: &DateTime<FixedOffset>) -> Result<NaiveDateTime> {
    time.naive_utc().checked_add_offset(*time.offset()).ok_or_else(out_of_range::<NaiveDateTime>)
}

/// A `java.time.ZonedDateTime`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct ZonedDateTime {
    /// The moment, with the offset that the zone has at it.
    pub time: DateTime<FixedOffset>,
    /// The zone.
    pub zone: ZoneId,
}

handle!(ZonedDateTime as "ZonedDateTime", |zoned| {
    local as "dateTime": NaiveDateTime = local_time(&zoned.time)?,
    offset as "offset": FixedOffset = *zoned.time.offset(),
    zone as "zoneId": String = zoned.zone.0.clone()
} => local.and_local_timezone(offset).single().map(|time| ZonedDateTime { time, zone: ZoneId(zone) }));

/// A `java.time.ZoneId`, such as `Asia/Shanghai`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct ZoneId(pub String);

impl Hessian for ZoneId {
    const JAVA_TYPE: JavaType = JavaType::named("java.time.ZoneId");

    fn write(&self, writer: &mut Writer<'_>) -> Result<()> {
        writer.object(
            "com.alibaba.com.caucho.hessian.io.java8.ZoneIdHandle",
            &["zoneId"],
            &[&self.0],
        )
    }

    fn read<'a>(token: Token<'a>, reader: &mut Reader<'a>) -> Result<Self> {
        // In Java an offset is a kind of zone.
        if matches!(&token, Token::Object(class) if class.name().ends_with(".ZoneOffsetHandle")) {
            return FixedOffset::read(token, reader).map(|offset| Self(offset.to_iso()));
        }
        reader.wrapped_text(token, "ZoneId", "zoneId").map(|zone| Self(zone.into()))
    }
}

/// A `java.time.OffsetTime`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct OffsetTime {
    /// The time on the local clock.
    pub time: NaiveTime,
    /// How far that clock is from UTC.
    pub offset: FixedOffset,
}

handle!(OffsetTime as "OffsetTime", |value| {
    time as "localTime": NaiveTime = value.time,
    offset as "zoneOffset": FixedOffset = value.offset
} => Some(OffsetTime { time, offset }));

macro_rules! calendar_struct {
    ($name:ident as $java:literal { $($field:ident as $wire:literal),* }) => {
        #[doc = concat!("A `java.time.", $java, "`.")]
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        pub struct $name {
            $(#[doc = concat!("The ", $wire, ".")] pub $field: i32,)*
        }

        handle!($name as $java, |value| { $($field as $wire: i32 = value.$field),* } => Some($name { $($field),* }));
    };
}

calendar_struct!(Period as "Period" { years as "years", months as "months", days as "days" });
calendar_struct!(Year as "Year" { year as "year" });
calendar_struct!(YearMonth as "YearMonth" { year as "year", month as "month" });
calendar_struct!(MonthDay as "MonthDay" { month as "month", day as "day" });
