//! The syntax of `java.util.Properties`.
//!
//! Two differences, both where Java surprises: blanks after a value are dropped, and a backslash
//! before a letter is an error, since it is nearly always a Windows path that Java would mangle.
//!
//! Some of Apache's samples open with a licence between `<!--` and `-->`. Java takes its words for
//! keys that it does not know, so here only lines with `=` count in such a comment.

use super::source::{Assignment, SyntaxError};

pub(super) fn parse(text: &str) -> Result<Vec<Assignment>, SyntaxError> {
    let mut assignments = Vec::new();
    let mut lines = text.lines().map(str::trim).zip(1..);
    let mut is_in_licence = false;
    while let Some((first, line)) = lines.next() {
        is_in_licence |= first.starts_with("<!--");
        let is_prose = is_in_licence && !first.contains('=');
        is_in_licence &= !first.ends_with("-->");
        if first.is_empty() || is_prose || first.starts_with(['#', '!']) {
            continue;
        }
        let (mut whole, mut last) = (first.to_owned(), first);
        while is_continued(last) {
            whole.pop();
            last = lines.next().map_or("", |(next, _)| next);
            whole.push_str(last);
        }
        let (key, rest) = whole.split_at(whole.find(ends_key).unwrap_or(whole.len()));
        let rest = rest.trim_start();
        let value =
            unescape(rest.strip_prefix(['=', ':']).unwrap_or(rest).trim()).ok_or_else(|| {
                (line, format!(r"`{key}` has a stray backslash; write \\ or / in a path"))
            })?;
        assignments.push(Assignment { key: key.to_owned(), value, line });
    }
    Ok(assignments)
}

fn ends_key(c: char) -> bool {
    c == '=' || c == ':' || c.is_whitespace()
}

fn is_continued(line: &str) -> bool {
    line.bytes().rev().take_while(|&byte| byte == b'\\').count() % 2 == 1
}

fn unescape(text: &str) -> Option<String> {
    // Escapes name UTF-16 units, so one character may take two of them.
    let mut units = Vec::new();
    let mut chars = text.chars();
    while let Some(mut c) = chars.next() {
        if c == '\\' {
            c = chars.next()?;
            if c == 'u' {
                let (digits, rest) = chars.as_str().split_at_checked(4)?;
                units.push(u16::from_str_radix(digits, 16).ok()?);
                chars = rest.chars();
                continue;
            } else if c.is_alphanumeric() {
                return None;
            }
        }
        units.extend_from_slice(c.encode_utf16(&mut [0; 2]));
    }
    String::from_utf16(&units).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pairs(text: &str) -> Vec<String> {
        parse(text).unwrap().iter().map(|a| format!("{}:{}={}", a.line, a.key, a.value)).collect()
    }

    #[test]
    fn a_key_ends_at_an_equals_sign_a_colon_or_a_blank() {
        let text = "# note \\\na=1\n ! note\nb : x:2 \t\nc 3 4\nd\n";
        assert_eq!(pairs(text), ["2:a=1", "4:b=x:2", "5:c=3 4", "6:d="]);
    }

    #[test]
    fn prose_in_an_xml_comment_is_passed_over() {
        assert_eq!(pairs("<!--\n some words\n a=1\n -->\nb 2\n"), ["3:a=1", "5:b=2"]);
    }

    #[test]
    fn escapes_and_continued_lines_read_as_in_java() {
        let text = "a=x\\:1;\\\n   y\\:2\nb=D\\:\\\\\\u6570\\\\\nc=end\\";
        assert_eq!(pairs(text), ["1:a=x:1;y:2", r"3:b=D:\数\", "4:c=end"]);
    }

    #[test]
    fn a_windows_path_with_single_backslashes_is_refused() {
        for path in [r"D:\rocketmq\store", r"C:\users"] {
            assert_eq!(parse(&format!("\nroot={path}")).unwrap_err().0, 2);
        }
    }
}
