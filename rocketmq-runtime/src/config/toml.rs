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
                DeValue::Float(number) => number.to_string(),
                DeValue::Integer(number) => i128::from_str_radix(number.as_str(), number.radix())
                    .map_or_else(|_| number.to_string(), |number| number.to_string()),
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
