//! The keys of a configuration: those that set something, and those of Apache's that do not.

use std::{
    collections::{BTreeMap, HashMap},
    fmt::Write,
};

use super::key::last_part;
use super::{
    Assignment, ConfigError, ConversionEntry, ConversionReport, ConversionStatus,
    ConversionWarning, Format, Key, Source, Value,
};
use crate::observe::{ObservabilityConfig, Pairs};

/// What to do about a key that sets nothing here.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Treatment {
    /// Report it: it tunes machinery that only the Java server has.
    NotApplicable,
    /// Warn: the behaviour is missing, and no data, uptime or protection depends on it.
    Unsupported,
    /// Stop: running without it would break a promise that the operator relies on.
    Refused,
}

/// Keys that set nothing here, all for the same reason.
#[derive(Clone, Copy, Debug)]
pub struct Foreign {
    /// What to do about them.
    pub treatment: Treatment,
    /// Why, as a clause for messages and the reference page.
    pub reason: &'static str,
    /// The names, separated by blanks. `name=value` gives a value that asks for what happens
    /// anyway, and so is accepted, as an empty value is. `*` at one end matches any text.
    pub names: &'static str,
}

impl Foreign {
    fn entries(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        self.names.split_whitespace().map(|entry| entry.split_once('=').unwrap_or((entry, "")))
    }
}

/// All that a file may say about the configuration `C`.
pub struct Schema<C: 'static> {
    /// The settings.
    pub keys: &'static [Key<C>],
    /// Other keys that a working file may contain. The first match counts.
    pub foreign: &'static [Foreign],
}

/// A configuration, and what became of each key of its file.
#[derive(Clone, Debug, Default)]
pub struct Loaded<C> {
    /// The defaults, with the file's settings over them.
    pub config: C,
    /// What became of each key.
    pub report: ConversionReport,
    /// For each key that the file set, by canonical name, its line.
    pub lines: HashMap<&'static str, usize>,
}

/// Why a remote request changed no setting.
#[derive(Debug, thiserror::Error)]
pub enum UpdateError {
    /// It names a key that only the file may set.
    #[error("{key:?} cannot be set remotely; these can: {allowed}")]
    NotAllowed {
        /// That key.
        key: String,
        /// The keys that it could have named.
        allowed: String,
    },
    /// Its syntax or a value is wrong.
    #[error(transparent)]
    Invalid(#[from] ConfigError),
}

impl<C> Schema<C> {
    /// Applies `source` over `config`.
    pub fn load(&self, source: &Source, config: C) -> Result<Loaded<C>, ConfigError> {
        let mut loaded =
            Loaded { config, report: ConversionReport::default(), lines: HashMap::new() };
        for assignment in &fold_tables(&source.assignments) {
            self.apply(source.format, assignment, &mut loaded)
                .map_err(|problem| source.error(assignment, problem))?;
        }
        Ok(loaded)
    }

    fn apply(
        &self,
        format: Format,
        assignment: &Assignment,
        loaded: &mut Loaded<C>,
    ) -> Result<(), String> {
        let Assignment { key: name, value, line } = assignment;
        // Where Java has a name of its own, the canonical one is an alias for it.
        let is_alias = |key: &Key<C>| {
            format == Format::Properties && (key.path == name || is_respelling(key, name))
        };
        let keys: Vec<_> =
            self.keys.iter().filter(|key| key.name(format) == name || is_alias(key)).collect();
        let status = match keys[..] {
            [] => return self.pass_over(format, assignment, &mut loaded.report),
            [key]
                if key.path == name
                    || key.path.split_once('.').is_some_and(|(_, rest)| rest == name) =>
            {
                ConversionStatus::Mapped
            }
            [_] => ConversionStatus::Renamed,
            _ => ConversionStatus::AlternativeEquivalent,
        };
        for key in &keys {
            if let Some(first) = loaded.lines.insert(key.path, *line) {
                return Err(format!(
                    "`{name}` sets `{}`, which line {first} has already set",
                    key.path
                ));
            }
            key.assign(&mut loaded.config, value)
                .map_err(|problem| format!("`{name}`: {problem}"))?;
        }
        let paths: Vec<_> = keys.iter().map(|key| key.path).collect();
        loaded.report.entries.push(ConversionEntry::new(name, status, &paths));
        Ok(())
    }

    /// Deals with a key that sets nothing. Its value may be a secret, and is never quoted.
    fn pass_over(
        &self,
        format: Format,
        assignment: &Assignment,
        report: &mut ConversionReport,
    ) -> Result<(), String> {
        let Assignment { key: name, value, .. } = assignment;
        let Some((group, harmless)) = self.find_foreign(format, name) else {
            return Err(format!(
                "unknown key `{name}`; the nearest valid key is `{}`",
                self.nearest(format, name)
            ));
        };
        let asks_nothing = value.is_empty() || value.eq_ignore_ascii_case(harmless);
        let status = match group.treatment {
            Treatment::Refused if !asks_nothing => {
                return Err(format!("`{name}` is refused: {}", group.reason));
            }
            Treatment::Unsupported if !asks_nothing => {
                report.warnings.push(ConversionWarning { key: name.clone(), action: group.reason });
                ConversionStatus::Unsupported
            }
            _ => ConversionStatus::NotApplicable,
        };
        report.entries.push(ConversionEntry::new(name, status, &[]));
        Ok(())
    }

    fn find_foreign(&self, format: Format, name: &str) -> Option<(&Foreign, &'static str)> {
        // In TOML, Apache's keys stand in one of our sections under their own names.
        let in_section = name.rsplit_once('.').filter(|(section, _)| {
            format == Format::Toml
                && self
                    .keys
                    .iter()
                    .any(|key| key.path.rsplit_once('.').is_some_and(|(s, _)| s == *section))
        });
        let bare =
            in_section.map(|(_, bare)| bare).or((format == Format::Properties).then_some(name));
        // A setting in the wrong section must not pass for one that has no effect.
        let bare = bare.filter(|bare| self.named_in_properties(bare).is_none());
        self.foreign.iter().find_map(|group| {
            let is_named = |pattern: &str| {
                if pattern.contains('.') {
                    matches(pattern, name)
                } else {
                    bare.is_some_and(|bare| matches(pattern, bare))
                }
            };
            group
                .entries()
                .find(|(pattern, _)| is_named(pattern))
                .map(|(_, harmless)| (group, harmless))
        })
    }

    fn named_in_properties(&self, name: &str) -> Option<&Key<C>> {
        self.keys.iter().find(|key| key.name(Format::Properties) == name)
    }

    fn nearest(&self, format: Format, name: &str) -> &'static str {
        let renamed = self.named_in_properties(last_part(name)).filter(|key| key.java.is_some());
        if let Some(key) = renamed {
            return key.name(format);
        }
        let foreign = self.foreign.iter().flat_map(Foreign::entries).map(|(name, _)| name);
        let foreign =
            foreign.filter(|name| format == Format::Properties && !name.contains(['*', '.']));
        // No key is longer, and the distance costs the product of the lengths.
        let name: String = name.to_lowercase().chars().take(100).collect();
        let distance = |candidate: &&str| {
            let candidate = candidate.to_lowercase();
            // The last part counts first, so that a key in the wrong section finds its own.
            [(last_part(&name), last_part(&candidate)), (&name, &candidate)]
                .map(|(a, b)| strsim::osa_distance(a, b))
        };
        self.keys
            .iter()
            .map(|key| key.name(format))
            .chain(foreign)
            .min_by_key(distance)
            .unwrap_or_default()
    }

    /// Every value of `config`, under the names and in the syntax of a properties file.
    pub fn to_properties(&self, config: &C) -> String {
        // Where two keys share a name, as the root directories do, the later one stands for both.
        let values: BTreeMap<_, _> =
            self.keys.iter().map(|key| (key.name(Format::Properties), key.value(config))).collect();
        values
            .iter()
            .map(|(name, value)| format!("{name}={}\n", value.replace('\\', r"\\")))
            .collect()
    }

    /// `config` with a remote request's `properties` applied. They may set only `allowed` keys.
    pub fn update(&self, config: C, properties: &[u8], allowed: &[&str]) -> Result<C, UpdateError> {
        let source = Source::parse("request", Format::Properties, properties)?;
        match source.assignments.iter().find(|each| !allowed.contains(&each.key.as_str())) {
            Some(other) => {
                Err(UpdateError::NotAllowed { key: other.key.clone(), allowed: allowed.join(", ") })
            }
            None => Ok(self.load(&source, config)?.config),
        }
    }

    /// A Markdown table of the keys, with their values in `defaults`. Those that all servers share
    /// have [their own](ObservabilityConfig::reference).
    pub fn key_reference(&self, defaults: &C) -> String {
        Self::table(
            self.keys.iter().filter(|key| !key.path.starts_with("observability.")),
            defaults,
        )
    }

    pub(crate) fn table(keys: impl Iterator<Item = &'static Key<C>>, defaults: &C) -> String {
        let mut table = "| Key | Default | Accepts | Meaning |\n|---|---|---|---|\n".to_owned();
        for key in keys {
            let java = key.java.map(|java| format!(" (`{java}`)")).unwrap_or_default();
            let (default, expected) = (key.get)(defaults);
            let default = if default.is_empty() { default } else { format!("`{default}`") };
            let _ = writeln!(
                table,
                "| `{}`{java} | {default} | {expected} | {} |",
                key.path,
                key.about.trim()
            );
        }
        table
    }

    /// A Markdown table of the keys that get `treatment`.
    pub fn foreign_reference(&self, treatment: Treatment) -> String {
        let mut table = "| Why | Keys |\n|---|---|\n".to_owned();
        for group in self.foreign.iter().filter(|group| group.treatment == treatment) {
            let names: Vec<_> = group.names.split_whitespace().collect();
            let _ = writeln!(table, "| {} | `{}` |", group.reason, names.join("`, `"));
        }
        table
    }
}

/// Makes one assignment of the entries of each table whose names are the user's own.
fn fold_tables(assignments: &[Assignment]) -> Vec<Assignment> {
    let (mut folded, mut tables) = (Vec::new(), BTreeMap::new());
    for Assignment { key, value, line } in assignments.iter().cloned() {
        let entry = |table| Some((table, key.strip_prefix(table)?.strip_prefix('.')?));
        match ObservabilityConfig::TABLES.into_iter().find_map(entry) {
            Some((table, name)) => {
                tables
                    .entry(table)
                    .or_insert((line, Pairs::default()))
                    .1
                    .0
                    .insert(name.into(), value);
            }
            None => folded.push(Assignment { key, value, line }),
        }
    }
    for (table, (line, pairs)) in tables {
        folded.push(Assignment { key: table.into(), value: pairs.print(), line });
    }
    folded
}

fn is_respelling<C>(key: &Key<C>, name: &str) -> bool {
    key.java.is_some_and(|java| java.eq_ignore_ascii_case(name)) && last_part(key.path) == name
}

fn matches(pattern: &str, name: &str) -> bool {
    match pattern.split_once('*') {
        Some((prefix, suffix)) => name.starts_with(prefix) && name.ends_with(suffix),
        None => pattern == name,
    }
}
