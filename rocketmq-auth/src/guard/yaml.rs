//! YAML as a tree whose scalars keep their spelling, since `0123` is a fine password.

use std::collections::HashMap;
use std::rc::Rc;

use saphyr_parser::{Event, Parser, ScalarStyle};

/// An ACL file has four levels.
const MAX_DEPTH: usize = 8;

/// A line, and what is wrong there.
pub(super) type Fault = (usize, String);

#[derive(Clone)]
pub(super) struct Node {
    pub line: usize,
    value: Value,
}

#[derive(Clone)]
enum Value {
    Null,
    Text(Rc<str>),
    List(Rc<[Node]>),
    /// Keys and values in turn.
    Map(Rc<[Node]>),
}

/// The documents in `text`, without the empty ones.
pub(super) fn parse(text: &str) -> Result<Vec<Node>, Fault> {
    let (mut items, mut open, mut anchors) = (Vec::new(), Vec::new(), HashMap::<_, Node>::new());
    for event in Parser::new_from_str(text) {
        let (event, span) = event.map_err(|error| (error.marker().line(), error.info().into()))?;
        let line = span.start.line();
        let (node, anchor) = match event {
            Event::Scalar(text, style, anchor, _) => {
                let is_null = style == ScalarStyle::Plain && matches!(&*text, "" | "~" | "null");
                (
                    Node {
                        line,
                        value: if is_null { Value::Null } else { Value::Text(text.into()) },
                    },
                    anchor,
                )
            }
            Event::Alias(anchor) => (
                anchors.get(&anchor).cloned().ok_or((line, "an alias within its anchor".into()))?,
                0,
            ),
            Event::SequenceStart(anchor, _) | Event::MappingStart(anchor, _) => {
                open.push((items.len(), line, anchor));
                if open.len() > MAX_DEPTH {
                    return Err((line, format!("this is nested more than {MAX_DEPTH} deep")));
                }
                continue;
            }
            Event::SequenceEnd | Event::MappingEnd => {
                let Some((start, line, anchor)) = open.pop() else { continue };
                let kind = if event == Event::MappingEnd { Value::Map } else { Value::List };
                (Node { line, value: kind(items.drain(start..).collect()) }, anchor)
            }
            _ => continue,
        };
        if anchor != 0 {
            anchors.insert(anchor, node.clone());
        }
        items.push(node);
    }
    items.retain(|node| !matches!(node.value, Value::Null));
    Ok(items)
}

impl Node {
    pub fn fault(&self, problem: impl ToString) -> Fault {
        (self.line, problem.to_string())
    }

    /// Null is empty, here and below.
    pub fn text(&self) -> Result<&str, Fault> {
        match &self.value {
            Value::Null => Ok(""),
            Value::Text(text) if text.contains([char::REPLACEMENT_CHARACTER, '\0']) => {
                Err(self.fault("this line is not UTF-8; save the file as UTF-8"))
            }
            Value::Text(text) => Ok(text),
            _ => Err(self.fault("expected one value")),
        }
    }

    pub fn list(&self) -> Result<&[Node], Fault> {
        match &self.value {
            Value::Null => Ok(&[]),
            Value::List(items) => Ok(items),
            _ => Err(self.fault("expected a list, with `- ` before each item")),
        }
    }

    /// The value of each of `keys`. Any other key is a fault, since it may be a misspelt safeguard.
    pub fn fields<const N: usize>(&self, keys: [&str; N]) -> Result<[Node; N], Fault> {
        let Value::Map(items) = &self.value else {
            return Err(self.fault("expected `key: value`"));
        };
        let mut values = [const { None }; N];
        for [key, value] in items.as_chunks().0 {
            // The key is not quoted: without the blank after its colon it runs on into the value.
            let index = keys.iter().position(|known| key.text() == Ok(known));
            let index =
                index.ok_or_else(|| key.fault(format!("expected one of {}", keys.join(", "))))?;
            if values[index].replace(value.clone()).is_some() {
                return Err(key.fault(format!("`{}` is set twice", keys[index])));
            }
        }
        Ok(values.map(|value| value.unwrap_or(Node { line: self.line, value: Value::Null })))
    }
}
