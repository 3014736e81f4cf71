//! The text of a file that a person has saved.

use std::io;

/// The text of a file in UTF-8, or in the encoding that its byte order mark names. Lossy on
/// purpose: a comment in a local code page does no harm. A reader must refuse a value that holds
/// [`char::REPLACEMENT_CHARACTER`].
pub fn decode_text(bytes: &[u8]) -> io::Result<String> {
    let text = encoding_rs::UTF_8.decode(bytes).0;
    // That is how UTF-16 looks without its mark, and a parser may take it for the end.
    if text.contains('\0') {
        return Err(not_utf8());
    }
    // Where files were joined, the second one's mark starts a line.
    Ok(text.replace("\r\n", "\n").replace('\r', "\n").replace("\n\u{feff}", "\n"))
}

/// Like [`decode_text`], for a format without comments, in which every character counts.
pub fn decode_exact_text(bytes: &[u8]) -> io::Result<String> {
    let (.., had_errors) = encoding_rs::UTF_8.decode(bytes);
    if had_errors { Err(not_utf8()) } else { decode_text(bytes) }
}

fn not_utf8() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "it is not UTF-8; save the file as UTF-8")
}

/// Puts a space for the tab after a key, which YAML allows and its parser does not.
pub fn untab_yaml(text: &str) -> String {
    let untab = |line: &str| match line.split_once(":\t") {
        Some((key, value)) if !key.contains(':') => format!("{key}: {value}"),
        _ => line.to_owned(),
    };
    text.split_inclusive('\n').map(untab).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_and_line_ends_make_no_difference() {
        let joined = "\u{feff}a=é\r\n\u{feff}b=2\r";
        let utf16 = Vec::from_iter(joined.encode_utf16().flat_map(u16::to_le_bytes));
        for bytes in [joined.as_bytes(), &utf16] {
            assert_eq!(decode_exact_text(bytes).unwrap(), "a=é\nb=2\n");
        }
    }

    #[test]
    fn another_encoding_is_named_unless_it_may_be_in_a_comment() {
        let gbk = b"# \xC5\xE4\xD6\xC3\na=1";
        assert!(decode_text(gbk).unwrap().ends_with("\na=1"));
        for refused in [decode_exact_text(gbk), decode_text(b"a\0=\0b\0")] {
            assert!(refused.unwrap_err().to_string().ends_with("save the file as UTF-8"));
        }
    }

    #[test]
    fn a_tab_in_a_yaml_value_stays() {
        assert_eq!(untab_yaml("- a:\t1\nb: 'x:\ty'\n"), "- a: 1\nb: 'x:\ty'\n");
    }
}
