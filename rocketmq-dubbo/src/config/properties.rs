//! Java's `.properties`, with overrides from the environment.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::path::Path;

use super::{ConfigError, FLAG, choose, invalid};

/// Keys with text values. Blanks around a value are dropped, and an empty value counts as unset.
#[derive(Clone, Default)]
pub struct Properties {
    values: BTreeMap<String, String>,
    variables: BTreeMap<String, String>,
}

impl Properties {
    /// Reads a `.properties` file in UTF-8, or in UTF-16 with a byte order mark.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let path = path.as_ref();
        let bytes = std::fs::read(path)
            .map_err(|source| ConfigError::Unreadable { path: path.into(), source })?;
        let properties = Self::parse(&encoding_rs::UTF_8.decode(&bytes).0)?;
        // Comments may be in any encoding. Zeros are UTF-16 without its mark.
        let is_garbled = |text: &str| text.contains([char::REPLACEMENT_CHARACTER, '\0']);
        match properties.values.iter().find(|(key, value)| is_garbled(key) || is_garbled(value)) {
            Some((key, _)) => {
                Err(invalid(key.escape_debug(), "...", format!("save {} as UTF-8", path.display())))
            }
            None => Ok(properties),
        }
    }

    /// Parses the text of a `.properties` file.
    pub fn parse(text: &str) -> Result<Self, ConfigError> {
        let mut properties = Self::default();
        let text = text.replace("\r\n", "\n");
        // Where files were joined, a byte order mark may start any line.
        let mut lines =
            text.split(['\n', '\r']).map(|it| it.trim_start_matches('\u{FEFF}').trim_start());
        while let Some(first) = lines.find(|line| !line.is_empty() && !line.starts_with(['#', '!']))
        {
            let (mut line, mut last) = (first.to_owned(), first);
            while last.bytes().rev().take_while(|&byte| byte == b'\\').count() % 2 == 1 {
                line.pop();
                last = lines.next().unwrap_or_default();
                line += last;
            }
            let (key, value) = split_entry(&line);
            let entry = unescape(key).zip(unescape(value));
            properties
                .values
                .extend([entry.ok_or_else(|| invalid(key, value, "`\\u` needs four hex digits"))?]);
        }
        Ok(properties)
    }

    /// Sets a property.
    pub fn set(&mut self, key: impl Into<String>, value: impl Display) {
        self.values.insert(key.into(), value.to_string());
    }

    /// Lets the process's environment override each key: `a.b-c` is overridden by `A_B_C`.
    #[must_use]
    pub fn with_environment(self) -> Self {
        let text = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        self.with_variables(std::env::vars_os().map(|(name, value)| (text(name), text(value))))
    }

    /// Like [`with_environment`](Self::with_environment), with the given variables.
    #[must_use]
    pub fn with_variables(mut self, variables: impl IntoIterator<Item = (String, String)>) -> Self {
        self.variables.extend(variables);
        self
    }

    /// The value of a key.
    pub fn get(&self, key: &str) -> Option<&str> {
        let values = [self.variables.get(&variable_name(key)), self.values.get(key)];
        values.into_iter().flatten().map(|value| value.trim()).find(|value| !value.is_empty())
    }

    /// The value of a key that holds `true` or `false`.
    pub fn flag(&self, key: &str) -> Result<Option<bool>, ConfigError> {
        self.parse_with(key, |text| choose(text, FLAG))
    }

    /// The value of a key, parsed. An error names the key.
    pub fn parse_with<T, E: Display>(
        &self,
        key: &str,
        parse: impl FnOnce(&str) -> Result<T, E>,
    ) -> Result<Option<T>, ConfigError> {
        self.get(key)
            .map(|text| parse(text).map_err(|reason| invalid(key, text, reason)))
            .transpose()
    }

    pub(super) fn stray(
        &self,
        prefix: &str,
        variable_prefix: &str,
        known: &[String],
    ) -> Option<&str> {
        let variable_prefix = variable_name(variable_prefix);
        let keys = self
            .values
            .keys()
            .filter(|key| key.to_lowercase().starts_with(prefix) && !known.contains(key));
        let variables = (self.variables.keys()).filter(|name| {
            name.starts_with(&variable_prefix)
                && !known.iter().any(|key| variable_name(key) == **name)
        });
        keys.chain(variables).next().map(String::as_str)
    }
}

impl<K: Into<String>, V: Display> FromIterator<(K, V)> for Properties {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        let values =
            entries.into_iter().map(|(key, value)| (key.into(), value.to_string())).collect();
        Self { values, variables: BTreeMap::new() }
    }
}

/// Shows the keys alone: values, and the environment, may hold secrets.
impl fmt::Debug for Properties {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.values.keys()).finish()
    }
}

fn variable_name(key: &str) -> String {
    key.to_ascii_uppercase().replace(['.', '-'], "_")
}

/// Splits at the first `=`, `:` or blank that is not escaped.
fn split_entry(line: &str) -> (&str, &str) {
    let mut escaped = false;
    let end = line.find(|letter: char| {
        let separates = !escaped && (letter.is_whitespace() || "=:".contains(letter));
        escaped = !escaped && letter == '\\';
        separates
    });
    let (key, rest) = line.split_at(end.unwrap_or(line.len()));
    let rest = rest.trim_start();
    (key, rest.strip_prefix(['=', ':']).unwrap_or(rest))
}

fn unescape(text: &str) -> Option<String> {
    let (mut units, mut unescaped) = (text.encode_utf16(), Vec::new());
    while let Some(unit) = units.next() {
        let escape = if unit == u16::from(b'\\') { units.next() } else { None };
        unescaped.push(match escape.map(u8::try_from) {
            Some(Ok(b'u')) => (0..4).try_fold(0, |code, _| {
                Some(code << 4 | char::from_u32(units.next()?.into())?.to_digit(16)? as u16)
            })?,
            Some(Ok(b't')) => 0x09,
            Some(Ok(b'n')) => 0x0A,
            Some(Ok(b'f')) => 0x0C,
            Some(Ok(b'r')) => 0x0D,
            _ => escape.unwrap_or(unit),
        });
    }
    Some(String::from_utf16_lossy(&unescaped))
}
