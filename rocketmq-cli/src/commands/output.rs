//! Text for a terminal. Whatever comes from a server or a message passes through here, and so cannot
//! move the cursor, retitle the window or reverse what stands beside it.

use std::fmt::{self, Display, Write as _};
use std::io::{ErrorKind, Write as _, stdout};
use std::ops::ControlFlow;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use crate::operations::Result;

/// The end of the year 9999, past which RFC 3339 has no form.
const LAST_MILLISECOND: u64 = 253_402_300_799_999;

/// Writes to standard output, and breaks if its reader has gone, as `head` does.
pub fn write(bytes: &[u8]) -> Result<ControlFlow<()>> {
    let mut out = stdout().lock();
    match out.write_all(bytes).and_then(|()| out.flush()) {
        Ok(()) => Ok(ControlFlow::Continue(())),
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(ControlFlow::Break(())),
        Err(error) => Err(format!("cannot write to standard output: {error}").into()),
    }
}

/// Escapes each character that a terminal would obey, except the `allowed` ones. The escapes are also
/// those of JSON.
fn escape(text: &str, allowed: &[char]) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        let is_command =
            c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        match c {
            _ if !is_command || allowed.contains(&c) => safe.push(c),
            '\n' | '\r' | '\t' => safe.extend(c.escape_default()),
            _ => drop(write!(safe, "\\u{:04x}", u32::from(c))),
        }
    }
    safe
}

/// `text`, on one line.
pub fn line(text: &str) -> String {
    escape(text, &[])
}

/// `text`, with its lines and tabs.
pub fn paragraph(text: &str) -> String {
    escape(text, &['\n', '\t'])
}

pub fn json(value: &impl Serialize) -> Result<String> {
    Ok(line(&serde_json::to_string(value)?))
}

/// Columns under headings. One whose heading starts with `>` is aligned to the right.
pub struct Table<const N: usize> {
    rows: Vec<[String; N]>,
    headings: [&'static str; N],
}

impl<const N: usize> Table<N> {
    pub fn new(headings: [&'static str; N]) -> Self {
        let titles = headings.map(|heading| heading.trim_start_matches('>').to_uppercase());
        Self { rows: Vec::from_iter((!titles[0].is_empty()).then_some(titles)), headings }
    }

    pub fn row(&mut self, cells: [&dyn Display; N]) -> &mut Self {
        self.rows.push(cells.map(|cell| line(&cell.to_string())));
        self
    }

    /// The table, or `sentence` if it has only its headings.
    pub fn or(&self, sentence: &str) -> String {
        if self.rows.len() > 1 { self.to_string() } else { format!("{sentence}\n") }
    }
}

/// Names and their values, without headings.
pub fn facts() -> Table<2> {
    Table::new(["", ""])
}

impl<const N: usize> Display for Table<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let widths: [usize; N] = std::array::from_fn(|column| {
            self.rows.iter().map(|row| row[column].width()).max().unwrap_or(0)
        });
        for row in &self.rows {
            let mut text = String::new();
            for ((cell, width), heading) in row.iter().zip(widths).zip(self.headings) {
                let padding = " ".repeat(width - cell.width());
                match heading.starts_with('>') {
                    true => write!(text, "{padding}{cell}  ")?,
                    false => write!(text, "{cell}{padding}  ")?,
                }
            }
            writeln!(f, "{}", text.trim_end())?;
        }
        Ok(())
    }
}

/// A value, or a dash.
pub fn maybe(value: Option<impl Display>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

pub fn rate(per_second: Option<f64>) -> String {
    maybe(per_second.map(|rate| format!("{rate:.1}")))
}

pub fn bytes(count: u64) -> String {
    let unit = count.max(1).ilog(1024).min(4);
    let scaled = count as f64 / 1024_f64.powi(unit as i32);
    format!(
        "{scaled:.*} {}",
        unit.min(1) as usize,
        ["B", "KiB", "MiB", "GiB", "TiB"][unit as usize]
    )
}

/// In UTC, as `--from` reads it.
pub fn time(millis: u64) -> String {
    let time = UNIX_EPOCH + Duration::from_millis(millis.min(LAST_MILLISECOND));
    humantime::format_rfc3339_millis(time).to_string()
}

/// Such as `5m ago` or `in 2h`.
pub fn relative(millis: Option<u64>) -> String {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64;
    maybe(millis.map(|millis| {
        let span = match now.abs_diff(millis) / 1000 {
            seconds @ ..120 => format!("{seconds}s"),
            seconds @ ..7200 => format!("{}m", seconds / 60),
            seconds @ ..172_800 => format!("{}h", seconds / 3600),
            seconds => format!("{}d", seconds / 86_400),
        };
        if millis > now { format!("in {span}") } else { format!("{span} ago") }
    }))
}

/// The name that `value` has in JSON.
pub fn word(value: impl Serialize) -> String {
    serde_json::to_string(&value).unwrap_or_default().replace('"', "")
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &str = "\x1b[2Ja\u{9b}b\u{202e}\x7f\r\n";

    #[test]
    fn what_a_terminal_would_obey_is_spelt_out() {
        assert_eq!(line(HOSTILE), r"\u001b[2Ja\u009bb\u202e\u007f\r\n");
        assert_eq!(paragraph("a\tb\r\n"), "a\tb\\r\n");
    }

    #[test]
    fn json_holds_no_such_character_and_still_has_the_same_value() {
        let text = json(&HOSTILE).unwrap();
        assert!(text.bytes().all(|byte| byte.is_ascii_graphic()), "{text}");
        assert_eq!(serde_json::from_str::<String>(&text).unwrap(), HOSTILE);
    }

    #[test]
    fn columns_line_up_by_the_width_on_the_screen() {
        let mut table = Table::new(["tag", ">count"]);
        table.row([&"订单", &7]).row([&"a", &1_000_000]);
        assert_eq!(table.to_string(), "TAG     COUNT\n订单        7\na     1000000\n");
    }
}
