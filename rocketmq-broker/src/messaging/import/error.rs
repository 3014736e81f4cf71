//! Why an import stops, and the names by which an operator lets it go on.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

/// Why a store was not imported. The target does not open until a later import has succeeded.
#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    /// A broker has the source open.
    #[error("{} is in use: stop its broker first", .0.display())]
    InUse(PathBuf),
    /// A file of the source is missing, damaged or not what its name says.
    #[error("cannot read {}: {reason}", path.display())]
    Unreadable {
        /// The file or directory.
        path: PathBuf,
        /// What is wrong with it.
        reason: String,
    },
    /// The source holds these things, which would be lost. Each name may be
    /// [left behind](super::Import::leave) on purpose.
    #[error("cannot carry over {}. To do without one, add --leave NAME", listed(.0))]
    CannotCarry(BTreeMap<String, String>),
    /// The import was asked for something that makes no sense.
    #[error("{0}")]
    Invalid(String),
    /// The new store cannot be written.
    #[error(transparent)]
    Target(#[from] crate::Error),
}

impl From<rocketmq_store::Error> for ImportError {
    fn from(error: rocketmq_store::Error) -> Self {
        Self::Target(error.into())
    }
}

pub(super) type Result<T, E = ImportError> = std::result::Result<T, E>;

pub(super) fn unreadable(path: &Path, reason: impl ToString) -> ImportError {
    ImportError::Unreadable { path: path.to_owned(), reason: reason.to_string() }
}

/// What a call on the file at `path` returned, or none if there is no such file.
pub(super) fn if_present<T>(path: &Path, result: io::Result<T>) -> Result<Option<T>> {
    match result {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some).map_err(|cause| unreadable(path, cause)),
    }
}

fn listed(obstacles: &BTreeMap<String, String>) -> String {
    let each: Vec<_> = obstacles.iter().map(|(name, why)| format!("{name:?} ({why})")).collect();
    each.join("; ")
}

/// Gathers what cannot be carried over, so that one refusal names all of it.
#[derive(Debug)]
pub(super) struct Obstacles<'a> {
    leave: &'a BTreeSet<String>,
    met: BTreeMap<String, String>,
}

impl<'a> Obstacles<'a> {
    pub fn new(leave: &'a BTreeSet<String>) -> Self {
        Self { leave, met: BTreeMap::new() }
    }

    pub fn is_left(&self, name: &str) -> bool {
        self.leave.contains(name)
    }

    pub fn meet(&mut self, name: &str, why: impl ToString) {
        if !self.met.contains_key(name) {
            self.met.insert(name.to_owned(), why.to_string());
        }
    }

    /// Fails if something has been met that is not to be left.
    pub fn check(&self) -> Result<()> {
        let mut refused = self.met.clone();
        refused.retain(|name, _| !self.is_left(name));
        if refused.is_empty() { Ok(()) } else { Err(ImportError::CannotCarry(refused)) }
    }

    /// The names to be left that have not been met.
    pub fn unmet(&self) -> impl Iterator<Item = &str> {
        self.leave.iter().filter(|name| !self.met.contains_key(*name)).map(String::as_str)
    }
}
