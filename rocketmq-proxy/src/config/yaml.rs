//! YAML, and with it JSON, flattened into dotted keys that remember their lines.

use rocketmq_runtime::config::{Assignment, untab_yaml};
use saphyr_parser::{Event, Parser, ScalarStyle};

/// A section holds keys, and no further sections. One more level gets the better message.
const DEEPEST: usize = 3;

pub(super) fn parse(text: &str) -> Result<Vec<Assignment>, (usize, String)> {
    let mut assignments = Vec::new();
    // For each open mapping, what its keys begin with.
    let mut prefixes: Vec<String> = Vec::new();
    let mut awaiting_value: Option<(String, usize)> = None;
    for event in Parser::new_from_str(&as_yaml(text)) {
        let (event, span) = event.map_err(|error| (error.marker().line(), error.info().into()))?;
        let line = span.start.line();
        match (event, awaiting_value.take(), prefixes.last()) {
            (Event::MappingStart(..), None, None) => prefixes.push(String::new()),
            (Event::MappingStart(..), Some((key, _)), _) if prefixes.len() < DEEPEST => {
                prefixes.push(key + ".");
            }
            (Event::MappingEnd, ..) => _ = prefixes.pop(),
            (Event::Scalar(name, ..), None, Some(prefix)) => {
                awaiting_value = Some((format!("{prefix}{name}"), line));
            }
            (Event::Scalar(value, style, ..), key, _) => {
                // A null leaves the default, and an empty section or file is a null.
                if style == ScalarStyle::Plain && matches!(&*value, "" | "~" | "null") {
                    continue;
                }
                let (key, line) = key.ok_or((line, "expected `key: value`".into()))?;
                assignments.push(Assignment { key, value: value.trim().into(), line });
            }
            (_, Some((key, line)), _) => {
                return Err((line, format!("`{key}` must be a string, a number or a boolean")));
            }
            (Event::MappingStart(..) | Event::SequenceStart(..) | Event::Alias(_), ..) => {
                return Err((line, "expected `key: value`".into()));
            }
            _ => {}
        }
    }
    Ok(assignments)
}

/// JSON is YAML but for its tabs, and for the comments that Apache's proxy allows in it.
fn as_yaml(text: &str) -> String {
    let lines = text.split_inclusive('\n');
    let text =
        String::from_iter(lines.map(|it| if it.trim().starts_with("//") { "\n" } else { it }));
    if text.trim_start().starts_with('{') { text.replace('\t', " ") } else { untab_yaml(&text) }
}
