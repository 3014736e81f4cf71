//! A configuration file as a list of assignments, whatever its format.

use std::{
    collections::HashMap,
    fmt,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    str::FromStr,
};

use super::{decode_text, properties, toml};

/// Far above any real file, and low enough to refuse a log segment named by mistake at once.
const MAX_FILE_BYTES: u64 = 1 << 20;

/// The syntax of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// The canonical format, with keys in sections.
    Toml,
    /// The flat `key=value` format of Apache RocketMQ.
    Properties,
}

impl Format {
    /// The format that the extension of `path` stands for.
    pub fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "toml" => Some(Self::Toml),
            "conf" | "properties" => Some(Self::Properties),
            _ => None,
        }
    }
}

impl FromStr for Format {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name {
            "toml" => Ok(Self::Toml),
            "properties" => Ok(Self::Properties),
            _ => Err("expected toml or properties"),
        }
    }
}

/// A configuration that cannot be used, and where the fault lies.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct ConfigError {
    /// The file, unless the setting was made in code.
    pub file: Option<PathBuf>,
    /// The line, counted from 1, unless the fault is not on one.
    pub line: Option<usize>,
    /// What is wrong.
    pub problem: String,
}

impl ConfigError {
    /// A fault that lies in no file.
    pub fn new(problem: impl fmt::Display) -> Self {
        Self { file: None, line: None, problem: problem.to_string() }
    }

    pub(super) fn at(file: &Path, line: Option<usize>, problem: impl fmt::Display) -> Self {
        Self { file: Some(file.to_owned()), line, ..Self::new(problem) }
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(f, "{}:{line}: {}", file.display(), self.problem),
            (Some(file), None) => write!(f, "{}: {}", file.display(), self.problem),
            (None, _) => f.write_str(&self.problem),
        }
    }
}

/// One key and its value, as written.
#[derive(Clone, PartialEq, Eq)]
pub struct Assignment {
    /// The key; in TOML, with its sections before it, joined by dots.
    pub key: String,
    /// The value as text, without quotes or surrounding blanks.
    pub value: String,
    /// Where the key stands, counted from 1.
    pub line: usize,
}

/// Without the value, which may be a password.
impl fmt::Debug for Assignment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on line {}", self.key, self.line)
    }
}

/// A fault in the syntax: its line, and what it is.
pub(super) type SyntaxError = (usize, String);

type Parser = fn(&str) -> Result<Vec<Assignment>, SyntaxError>;

/// A file whose syntax is sound and in which no key stands twice.
#[derive(Clone, Debug)]
pub struct Source {
    /// What errors call the file.
    pub path: PathBuf,
    /// Its syntax.
    pub format: Format,
    /// Its content, in order.
    pub assignments: Vec<Assignment>,
}

impl Source {
    /// Reads the file at `path`, in `format` or else in the one that its extension stands for.
    pub fn read(path: &Path, format: Option<Format>) -> Result<Self, ConfigError> {
        let bytes = read_bytes(path)?;
        let unknown = "the name must end in .toml, .conf or .properties";
        let format = format.or_else(|| Format::of(path));
        Self::parse(path, format.ok_or_else(|| ConfigError::at(path, None, unknown))?, &bytes)
    }

    /// Reads a file in another syntax with sections, whose keys `parser` spells as in TOML.
    pub fn read_with(path: &Path, parser: Parser) -> Result<Self, ConfigError> {
        Self::parse_with(path.into(), Format::Toml, &read_bytes(path)?, parser)
    }

    /// Parses `bytes` as the content of the file `path`.
    pub fn parse(
        path: impl Into<PathBuf>,
        format: Format,
        bytes: &[u8],
    ) -> Result<Self, ConfigError> {
        let parser = match format {
            Format::Toml => toml::parse,
            Format::Properties => properties::parse,
        };
        Self::parse_with(path.into(), format, bytes, parser)
    }

    fn parse_with(
        path: PathBuf,
        format: Format,
        bytes: &[u8],
        parser: Parser,
    ) -> Result<Self, ConfigError> {
        let text = decode_text(bytes).map_err(|cause| ConfigError::at(&path, None, cause))?;
        let assignments = parser(&text)
            .and_then(|assignments| check(&assignments).map(|()| assignments))
            .map_err(|(line, problem)| ConfigError::at(&path, Some(line), problem))?;
        Ok(Self { path, format, assignments })
    }

    /// An error about `assignment`.
    pub fn error(&self, assignment: &Assignment, problem: impl fmt::Display) -> ConfigError {
        ConfigError::at(&self.path, Some(assignment.line), problem)
    }
}

fn read_bytes(path: &Path) -> Result<Vec<u8>, ConfigError> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|cause| ConfigError::at(path, None, cause))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(ConfigError::at(
            path,
            None,
            "a configuration file may not be larger than 1 MiB",
        ));
    }
    Ok(bytes)
}

fn check(assignments: &[Assignment]) -> Result<(), SyntaxError> {
    let mut lines = HashMap::new();
    for Assignment { key, value, line } in assignments {
        if [key, value].iter().any(|text| text.contains([char::REPLACEMENT_CHARACTER, '\0'])) {
            return Err((*line, "this line is not UTF-8; save the file as UTF-8".into()));
        }
        if let Some(first) = lines.insert(key, line) {
            return Err((*line, format!("`{key}` is already set on line {first}")));
        }
    }
    Ok(())
}
