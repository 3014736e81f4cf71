//! Converts between JSON and Java values, keeping every number exact.
//!
//! | Java | JSON |
//! |---|---|
//! | `long`, `BigDecimal`, `BigInteger` | a number, with every digit |
//! | A `double` that is not finite | `"NaN"`, `"Infinity"`, `"-Infinity"` |
//! | Dates, `java.time`, `UUID` | a string, in ISO 8601 for times |
//! | `byte[]` | a string if it is UTF-8, otherwise `{"base64": "..."}` |
//! | An enum constant | its name |
//! | Any other object, and a map | an object. A key that is not a string becomes its JSON text |

mod parse;
mod print;

use std::time::SystemTime;

pub use parse::{argument, is_exact};
pub use print::to_string;

use super::time::*;
use super::{Hessian, Reader, Result, Token, Value};

/// A Java class whose JSON form is a string.
struct Textual {
    /// The name in source.
    class: &'static str,
    print: for<'a> fn(Token<'a>, &mut Reader<'a>) -> Result<String>,
    convert: fn(&Value) -> Result<Value>,
}

impl Textual {
    const fn of<T: Hessian + Iso>(class: &'static str) -> Self {
        Self {
            class,
            print: |token, reader| T::read(token, reader).map(|time| time.to_iso()),
            convert: convert::<T>,
        }
    }

    /// Finds a class by its name in source, or on the wire.
    fn find(class: &str) -> Option<&'static Self> {
        let handle = class
            .strip_prefix("com.alibaba.com.caucho.hessian.io.java8.")
            .and_then(|name| name.strip_suffix("Handle"));
        TEXTUAL.iter().find(|known| {
            known.class == class
                || handle.is_some() && known.class.strip_prefix("java.time.") == handle
        })
    }
}

/// Reads `loose` as a `T`, and gives the value that Java expects for that.
fn convert<T: Hessian>(loose: &Value) -> Result<Value> {
    Value::of(&loose.to::<T>()?)
}

static TEXTUAL: &[Textual] = &[
    Textual::of::<SystemTime>("java.util.Date"),
    Textual { convert: convert::<SqlDate>, ..Textual::of::<SystemTime>("java.sql.Date") },
    Textual { convert: convert::<SqlTime>, ..Textual::of::<SystemTime>("java.sql.Time") },
    Textual { convert: convert::<SqlTimestamp>, ..Textual::of::<SystemTime>("java.sql.Timestamp") },
    Textual::of::<NaiveDate>("java.time.LocalDate"),
    Textual::of::<NaiveTime>("java.time.LocalTime"),
    Textual::of::<NaiveDateTime>("java.time.LocalDateTime"),
    Textual::of::<DateTime<Utc>>("java.time.Instant"),
    Textual::of::<DateTime<FixedOffset>>("java.time.OffsetDateTime"),
    Textual::of::<TimeDelta>("java.time.Duration"),
    Textual::of::<FixedOffset>("java.time.ZoneOffset"),
    Textual::of::<OffsetTime>("java.time.OffsetTime"),
    Textual::of::<ZonedDateTime>("java.time.ZonedDateTime"),
    Textual::of::<ZoneId>("java.time.ZoneId"),
    Textual::of::<Period>("java.time.Period"),
    Textual::of::<Year>("java.time.Year"),
    Textual::of::<YearMonth>("java.time.YearMonth"),
    Textual::of::<MonthDay>("java.time.MonthDay"),
    Textual {
        class: "java.util.UUID",
        print: |token, reader| super::Uuid::read(token, reader).map(|uuid| uuid.to_string()),
        convert: convert::<super::Uuid>,
    },
];
