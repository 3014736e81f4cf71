//! TOML, flattened into dotted keys that remember their lines.

use toml::de::{DeTable, DeValue};

use super::source::{Assignment, SyntaxError};

pub(super) fn parse(text: &str) -> Result<Vec<Assignment>, SyntaxError> {
    let breaks: Vec<_> = text.match_indices('\n').map(|(at, _)| at).collect();
    let line_of = |offset| breaks.partition_point(|&at| at < offset) + 1;
    let root = DeTable::parse(text).map_err(|error| {
        (line_of(error.span().map_or(0, |span| span.start)), error.message().to_owned())
    })?;

    let mut assignments = Vec::new();
    let mut tables = vec![(String::new(), root.get_ref())];
    while let Some((prefix, table)) = tables.pop() {
        for (name, value) in table {
            let (key, line) = (format!("{prefix}{}", name.get_ref()), line_of(name.span().start));
            let value = match value.get_ref() {
                DeValue::Table(table) => {
                    tables.push((key + ".", table));
                    continue;
                }
                DeValue::String(text) => text.trim().to_owned(),
                DeValue::Boolean(flag) => flag.to_string(),
                // As it is spelled, since it may be a password: `0x1F` is not `31`.
                DeValue::Float(_) | DeValue::Integer(_) => text[value.span()].to_owned(),
                DeValue::Array(_) | DeValue::Datetime(_) => {
                    return Err((line, format!("`{key}` must be a string, a number or a boolean")));
                }
            };
            assignments.push(Assignment { key, value, line });
        }
    }
    assignments.sort_by_key(|assignment| assignment.line);
    Ok(assignments)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{Bounded, Value};

    #[test]
    fn a_number_keeps_its_spelling_as_text_and_its_value_as_a_number() {
        for (spelling, number) in
            [("0x1F", Some(31)), ("1_000", Some(1000)), ("+12", Some(12)), ("1e3", None)]
        {
            let value = &parse(&format!("key = {spelling} # note")).unwrap()[0].value;
            assert_eq!(value, spelling);
            assert_eq!(Bounded::<0, 1000>::parse(value).map(Bounded::get), number);
            assert_eq!(u16::parse(value).map(u64::from), number);
        }
    }
}
