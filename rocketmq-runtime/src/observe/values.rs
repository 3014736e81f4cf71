//! The types of the `[observability]` settings.

use std::collections::BTreeMap;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use crate::config::Value;

/// Where metrics go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exporter {
    /// Nowhere.
    Disable,
    /// To whoever scrapes an HTTP port.
    Prometheus,
}

impl Value for Exporter {
    fn expected() -> String {
        "`disable` or `prometheus` (`PROM`)".into()
    }

    fn parse(text: &str) -> Option<Self> {
        match text.to_ascii_lowercase().as_str() {
            "disable" => Some(Self::Disable),
            "prometheus" | "prom" => Some(Self::Prometheus),
            _ => None,
        }
    }

    fn print(&self) -> String {
        if *self == Self::Disable { "disable" } else { "prometheus" }.into()
    }
}

/// Names with values. As text they are `a=1,b=2` or, as Apache writes them, `a:1,b:2`, with
/// percent escapes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pairs(pub BTreeMap<String, String>);

impl Value for Pairs {
    fn expected() -> String {
        "a table, or `name=value` pairs joined by commas".into()
    }

    fn parse(text: &str) -> Option<Self> {
        let decode =
            |part: &str| Some(percent_decode_str(part.trim()).decode_utf8().ok()?.into_owned());
        let pair = |pair: &str| {
            let (name, value) = pair.split_once(['=', ':'])?;
            decode(name).filter(|name| !name.is_empty()).zip(decode(value))
        };
        let pairs = text.split(',').filter(|pair| !pair.trim().is_empty());
        pairs.map(pair).collect::<Option<_>>().map(Self)
    }

    fn print(&self) -> String {
        const SYNTAX: &AsciiSet = &CONTROLS.add(b'%').add(b',').add(b'=').add(b':');
        let encode = |part| utf8_percent_encode(part, SYNTAX);
        let pairs =
            self.0.iter().map(|(name, value)| format!("{}={}", encode(name), encode(value)));
        pairs.collect::<Vec<_>>().join(",")
    }
}
