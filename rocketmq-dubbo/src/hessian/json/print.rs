//! Java values as JSON.

use std::time::SystemTime;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Number;

use super::Textual;
use crate::hessian::numbers::{DECIMAL, INTEGER, number_text};
use crate::hessian::time::Iso;
use crate::hessian::{self, BigDecimal, Encode, Hessian, JavaException, Reader, Result, Token};

/// The compact JSON for a value. It fails on a cycle or a blow-up of references.
pub fn to_string(value: &impl Encode) -> Result<String> {
    let mut json = String::new();
    print(&mut Reader::new(&hessian::to_vec(value)?), &mut json)?;
    Ok(json)
}

fn print(reader: &mut Reader<'_>, out: &mut String) -> Result<()> {
    reader.read_with(|token, reader| print_token(token, reader, out))
}

fn print_token<'a>(token: Token<'a>, reader: &mut Reader<'a>, out: &mut String) -> Result<()> {
    match token {
        Token::Null => *out += "null",
        Token::Bool(value) => *out += if value { "true" } else { "false" },
        Token::Int(value) => *out += itoa::Buffer::new().format(value),
        Token::Long(value) => *out += itoa::Buffer::new().format(value),
        Token::Double(value) => match Number::from_f64(value) {
            Some(number) => *out += &number.to_string(),
            None => quote(&value.to_string().replace("inf", "Infinity"), out),
        },
        Token::Date(_) => quote(&SystemTime::read(token, reader)?.to_iso(), out),
        Token::String(_) | Token::Utf16(_) => quote(&token.into_text()?, out),
        Token::Binary(chunks) => match String::from_utf8(chunks.concat()) {
            Ok(text) => quote(&text, out),
            Err(binary) => {
                *out += &format!("{{\"base64\":\"{}\"}}", BASE64_STANDARD.encode(binary.as_bytes()))
            }
        },
        Token::List { length, .. } => {
            enclose(['[', ']'], out, |out| reader.each(length, |reader| print_member(reader, out)))?
        }
        Token::Map { .. } => {
            enclose(['{', '}'], out, |out| reader.each(None, |reader| print_entry(reader, out)))?
        }
        Token::Object(_) => print_object(token, reader, out)?,
    }
    Ok(())
}

fn print_object<'a>(token: Token<'a>, reader: &mut Reader<'a>, out: &mut String) -> Result<()> {
    let Token::Object(class) = &token else { return print_token(token, reader, out) };
    let class = class.clone();
    let has = |name| class.fields().iter().any(|field| field == name);
    if let Some(textual) = Textual::find(class.name()) {
        quote(&(textual.print)(token, reader)?, out);
    } else if [DECIMAL, INTEGER].contains(&class.name()) {
        let text = number_text(token, reader, DECIMAL)?;
        // Java's own text is valid JSON, and keeps the scale.
        let valid = text.starts_with(|first: char| first == '-' || first.is_ascii_digit())
            && serde_json::from_str::<serde::de::IgnoredAny>(&text).is_ok();
        *out += &if valid {
            text.into()
        } else {
            hessian::scalars::parse::<BigDecimal>(&text)?.to_scientific_notation()
        };
    } else if class.fields() == ["name"] {
        print_named(reader, out)?;
    } else {
        let is_exception = has("detailMessage") && has("stackTrace");
        enclose(['{', '}'], out, |out| {
            reader.fields(token, "an object", |name, reader| {
                reader.spend(name.len())?;
                quote(name, out);
                out.push(':');
                if is_exception && name == "cause" {
                    let cause = to_string(&reader.read_unless_enclosing::<JavaException>()?)?;
                    reader.spend(cause.len())?;
                    *out += &cause;
                    out.push(',');
                    return Ok(());
                }
                print_member(reader, out)
            })
        })?;
    }
    Ok(())
}

/// On the wire an enum constant looks like any object whose only field is `name`. It is taken for
/// one if that name is written as constants are.
fn print_named(reader: &mut Reader<'_>, out: &mut String) -> Result<()> {
    let start = out.len();
    print(reader, out)?;
    let name =
        out[start..].strip_prefix('"').and_then(|name| name.strip_suffix('"')).unwrap_or_default();
    let is_constant = name.starts_with(|first: char| first.is_ascii_uppercase())
        && name.chars().all(|letter| matches!(letter, 'A'..='Z' | '0'..='9' | '_'));
    if !is_constant {
        out.insert_str(start, "{\"name\":");
        out.push('}');
    }
    Ok(())
}

fn print_entry(reader: &mut Reader<'_>, out: &mut String) -> Result<()> {
    let start = out.len();
    print(reader, out)?;
    if !out[start..].starts_with('"') {
        let key = out.split_off(start);
        reader.spend(key.len())?; // Keys within keys double their escapes at each level.
        quote(&key, out);
    }
    out.push(':');
    print_member(reader, out)
}

fn print_member(reader: &mut Reader<'_>, out: &mut String) -> Result<()> {
    print(reader, out).map(|()| out.push(','))
}

/// Brackets members that each end in a comma.
fn enclose(
    [open, close]: [char; 2],
    out: &mut String,
    members: impl FnOnce(&mut String) -> Result<()>,
) -> Result<()> {
    out.push(open);
    members(out)?;
    out.truncate(out.trim_end_matches(',').len());
    out.push(close);
    Ok(())
}

fn quote(text: &str, out: &mut String) {
    *out += &serde_json::Value::from(text).to_string();
}
