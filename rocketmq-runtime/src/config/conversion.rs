//! What became of each key of a file. No value ever appears in it, so it is safe to share.

use std::fmt;

use serde::Serialize;

/// What became of each key of a file, in the order of the file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct ConversionReport {
    /// One for each key.
    pub entries: Vec<ConversionEntry>,
    /// Keys whose behaviour the operator will not get.
    pub warnings: Vec<ConversionWarning>,
}

/// What became of one key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ConversionEntry {
    /// The key as written.
    pub original_key: String,
    /// The keys that it sets, joined by `+`.
    pub canonical_key: Option<String>,
    /// The sections that those belong to, joined by `+`.
    pub owner: Option<String>,
    /// How it was treated.
    pub status: ConversionStatus,
    /// Whether its value is, or leads to, a secret.
    pub sensitive: bool,
    /// `validated`; `configured` for a sensitive key; `ignored` for one that sets nothing.
    pub value_state: &'static str,
}

/// How a key was treated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum ConversionStatus {
    /// It sets the key of the same name.
    Mapped,
    /// It sets a key of another name or nesting.
    Renamed,
    /// It sets several keys.
    AlternativeEquivalent,
    /// It tunes something that only the Java server has, or asks for what happens anyway.
    NotApplicable,
    /// It asks for behaviour that is missing here, which is safe to do without.
    Unsupported,
}

/// Something that the operator should know about a key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ConversionWarning {
    /// The key as written.
    pub key: String,
    /// What happens instead.
    pub action: &'static str,
}

impl ConversionReport {
    /// Logs each key that has no effect.
    pub fn log(&self) {
        let not_applicable =
            self.entries.iter().filter(|entry| entry.status == ConversionStatus::NotApplicable);
        let keys: Vec<_> = not_applicable.map(|entry| entry.original_key.as_str()).collect();
        if !keys.is_empty() {
            tracing::info!("settings that do not apply to this server: {}", keys.join(", "));
        }
        self.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    }
}

impl fmt::Display for ConversionWarning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` has no effect: {}", self.key, self.action)
    }
}

impl ConversionEntry {
    /// The same entry, for a key that was read apart from its `section`.
    pub fn within(self, section: &str) -> Self {
        let key = format!("{section}.{}", self.original_key);
        Self::new(&key, self.status, &[&key])
    }

    pub(super) fn new(key: &str, status: ConversionStatus, paths: &[&str]) -> Self {
        let lower = key.to_ascii_lowercase();
        let sensitive = [
            "password",
            "secret",
            "credentials",
            "authenticationuser",
            "authconfigpath",
            "aclfile",
        ]
        .iter()
        .any(|word| lower.contains(word));
        let joined = |parts: Vec<&str>| (!parts.is_empty()).then(|| parts.join("+"));
        Self {
            original_key: key.to_owned(),
            canonical_key: joined(paths.to_vec()),
            owner: joined(paths.iter().map(|path| owner(path)).collect()),
            status,
            sensitive,
            value_state: match (sensitive, paths) {
                (true, _) => "configured",
                (false, []) => "ignored",
                (false, _) => "validated",
            },
        }
    }
}

fn owner(path: &str) -> &str {
    match path.rsplit_once('.') {
        Some(("broker.brokerIdentity", _)) => "broker.identity",
        Some(("broker.brokerServerConfig", _) | ("broker", "brokerIp1" | "brokerIp2")) => {
            "broker.network"
        }
        _ => path.split('.').next().unwrap_or(path),
    }
}
