//! The types of the `[observability]` settings.

use std::collections::BTreeMap;
use std::fmt;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use crate::config::Value;

/// Where one signal goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exporter {
    /// Nowhere.
    Disable,
    /// To whoever scrapes an HTTP port. For metrics alone.
    Prometheus,
    /// To an OpenTelemetry collector.
    OtlpGrpc,
    /// Metrics and spans into the log, and log events to standard output as JSON.
    Log,
}

impl Value for Exporter {
    fn expected() -> String {
        "`disable`, `otlp_grpc`, `log` or, for metrics, `prometheus`".into()
    }

    fn parse(text: &str) -> Option<Self> {
        let text = text.to_ascii_lowercase();
        let all = [Self::Disable, Self::Prometheus, Self::OtlpGrpc, Self::Log];
        // Apache's spelling.
        all.into_iter()
            .find(|it| it.print() == text)
            .or((text == "prom").then_some(Self::Prometheus))
    }

    fn print(&self) -> String {
        match self {
            Self::Disable => "disable",
            Self::Prometheus => "prometheus",
            Self::OtlpGrpc => "otlp_grpc",
            Self::Log => "log",
        }
        .into()
    }
}

/// A number from 0 to 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ratio(f64);

impl Ratio {
    /// `ratio`, if it is in range.
    pub fn new(ratio: f64) -> Option<Self> {
        (0.0..=1.0).contains(&ratio).then_some(Self(ratio))
    }

    /// The number.
    pub fn get(self) -> f64 {
        self.0
    }
}

impl Value for Ratio {
    fn expected() -> String {
        "0 to 1".into()
    }

    fn parse(text: &str) -> Option<Self> {
        Self::new(text.parse().ok()?)
    }

    fn print(&self) -> String {
        self.0.to_string()
    }
}

/// Names with values. As text they are `a=1,b=2` or, as Apache writes them, `a:1,b:2`, with
/// percent escapes as in OpenTelemetry's variables.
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

/// [`Pairs`] that may hold a token. They are parsed late, so that no error quotes them.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Headers(String);

impl Headers {
    pub(super) fn pairs(&self) -> Option<Pairs> {
        Pairs::parse(&self.0)
    }
}

impl From<Pairs> for Headers {
    fn from(pairs: Pairs) -> Self {
        Self(pairs.print())
    }
}

impl Value for Headers {
    fn expected() -> String {
        Pairs::expected()
    }

    fn parse(text: &str) -> Option<Self> {
        Some(Self(text.into()))
    }

    fn print(&self) -> String {
        if self.0.is_empty() { "" } else { "******" }.into()
    }
}

impl fmt::Debug for Headers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Headers").field(&self.print()).finish()
    }
}
