//! Cuts an SQL92 expression into tokens.

use super::{FilterError, excerpt};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Name,
    Text,
    Integer(i64),
    Decimal(f64),
    True,
    False,
    Null,
    Not,
    And,
    Or,
    Is,
    In,
    Between,
    Contains,
    StartsWith,
    EndsWith,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Plus,
    Minus,
    Open,
    Close,
    Comma,
    End,
}

const KEYWORDS: [(&str, Kind); 12] = [
    ("TRUE", Kind::True),
    ("FALSE", Kind::False),
    ("NULL", Kind::Null),
    ("NOT", Kind::Not),
    ("AND", Kind::And),
    ("OR", Kind::Or),
    ("IS", Kind::Is),
    ("IN", Kind::In),
    ("BETWEEN", Kind::Between),
    ("CONTAINS", Kind::Contains),
    ("STARTSWITH", Kind::StartsWith),
    ("ENDSWITH", Kind::EndsWith),
];

/// Longer symbols come before their prefixes.
const SYMBOLS: [(&str, Kind); 11] = [
    ("<>", Kind::NotEqual),
    ("<=", Kind::LessOrEqual),
    (">=", Kind::GreaterOrEqual),
    ("<", Kind::Less),
    (">", Kind::Greater),
    ("=", Kind::Equal),
    ("+", Kind::Plus),
    ("-", Kind::Minus),
    ("(", Kind::Open),
    (")", Kind::Close),
    (",", Kind::Comma),
];

#[derive(Debug, Clone, Copy)]
pub(super) struct Token<'a> {
    pub kind: Kind,
    /// The token as written, quotes included.
    pub text: &'a str,
    /// Its byte offset in the expression.
    pub at: usize,
}

/// Every token of `source`, ending with [`Kind::End`].
pub(super) fn tokenize(source: &str) -> Result<Vec<Token<'_>>, FilterError> {
    let mut tokens = Vec::new();
    let mut rest = source;
    loop {
        rest = rest.trim_ascii_start();
        let at = source.len() - rest.len();
        let fault = |problem: String| FilterError::syntax(source, at, problem);
        if rest.starts_with("--") {
            rest = rest.trim_start_matches(|c| c != '\n' && c != '\r');
        } else if let Some(comment) = rest.strip_prefix("/*") {
            let ends = comment.split_once("*/");
            rest = ends.ok_or_else(|| fault("the comment is never closed".into()))?.1;
        } else {
            let (kind, len) = scan(rest).map_err(fault)?;
            tokens.push(Token { kind, text: &rest[..len], at });
            if kind == Kind::End {
                return Ok(tokens);
            }
            rest = &rest[len..];
        }
    }
}

/// The kind and length of the token that `rest` starts with.
fn scan(rest: &str) -> Result<(Kind, usize), String> {
    match rest.as_bytes() {
        [] => Ok((Kind::End, 0)),
        [b'\'', ..] => text(rest),
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => number(rest),
        [first, ..] if is_name_byte(*first) => {
            let word = &rest[..run(rest, 0, is_name_byte)];
            let keyword = KEYWORDS.iter().find(|(name, _)| name.eq_ignore_ascii_case(word));
            Ok((keyword.map_or(Kind::Name, |&(_, kind)| kind), word.len()))
        }
        [b'!', b'=', ..] => Err("write <> in place of !=".into()),
        [b'"', ..] => Err("text goes in single quotes".into()),
        _ => match SYMBOLS.iter().find(|(symbol, _)| rest.starts_with(symbol)) {
            Some(&(symbol, kind)) => Ok((kind, symbol.len())),
            None => Err(format!("unexpected character {:?}", &rest[..rest.ceil_char_boundary(1)])),
        },
    }
}

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$'
}

/// Where the run of bytes that starts at `from` and satisfies `wanted` ends.
fn run(text: &str, from: usize, wanted: impl Fn(u8) -> bool) -> usize {
    from + text.bytes().skip(from).take_while(|&byte| wanted(byte)).count()
}

fn text(rest: &str) -> Result<(Kind, usize), String> {
    let mut len = 0;
    // A doubled quote reads as one quoted run straight after another.
    while let Some(inside) = rest[len..].strip_prefix('\'') {
        len += inside.find('\'').ok_or("the quote is never closed")? + 2;
    }
    Ok((Kind::Text, len))
}

fn number(rest: &str) -> Result<(Kind, usize), String> {
    let mut len = run(rest, 0, |byte| is_name_byte(byte) || byte == b'.');
    if rest[..len].ends_with(['e', 'E']) && rest[len..].starts_with(['+', '-']) {
        len = run(rest, len + 1, is_name_byte);
    }
    let literal = &rest[..len];
    let kind = if literal.contains(['.', 'e', 'E']) {
        literal.parse().ok().filter(|value: &f64| value.is_finite()).map(Kind::Decimal)
    } else {
        literal.strip_suffix(['l', 'L']).unwrap_or(literal).parse().ok().map(Kind::Integer)
    };
    let problem = || format!("{} is not a number that fits in 64 bits", excerpt(literal));
    Ok((kind.ok_or_else(problem)?, len))
}
