//! What can go wrong with a store.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

/// Why a store cannot open, write or read. Each message is one line that names the cause.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The operating system refused. If that was a write or a sync, the store writes no more.
    #[error("cannot {action} {}: {cause}", path.display())]
    Io {
        /// What was being done.
        action: &'static str,
        /// The file or directory.
        path: PathBuf,
        /// What the system said.
        cause: Arc<io::Error>,
    },
    /// Data that was synced is no longer what was written. Nothing has been cut or changed.
    #[error("{} is damaged at position {position} (byte {byte} of the file): {what}", path.display())]
    Damaged {
        /// The segment.
        path: PathBuf,
        /// The position in the log.
        position: u64,
        /// The same place, counted from the start of the file.
        byte: u64,
        /// What is wrong there.
        what: &'static str,
    },
    /// Another store has the directory open.
    #[error("the data directory {} is in use by another process", .0.display())]
    Locked(PathBuf),
    /// The directory holds something else.
    #[error("cannot use {}: {reason}", path.display())]
    Foreign {
        /// The file or directory.
        path: PathBuf,
        /// What was found.
        reason: String,
    },
    /// Retention removed the data while it was being read. Look it up again.
    #[error("position {0} of the log has expired")]
    Expired(u64),
    /// The store takes no appends for now, for this reason.
    #[error("this broker takes no writes now: {0}")]
    ReadOnly(&'static str),
    /// The disk has too little room for this kind of append. That ends when there is more.
    #[error("the disk is nearly full: {free} bytes are free, and the floor is {floor}")]
    DiskFull {
        /// How many bytes are free.
        free: u64,
        /// Below how many no records are taken.
        floor: u64,
    },
    /// Two nodes cannot be master and replica, or one sent what the other cannot take.
    #[error("cannot replicate: {0}")]
    Diverged(&'static str),
    /// The store was closed.
    #[error("the store is closed")]
    Closed,
}

impl Error {
    pub(crate) fn io(action: &'static str, path: impl Into<PathBuf>, cause: io::Error) -> Self {
        Self::Io { action, path: path.into(), cause: Arc::new(cause) }
    }

    pub(crate) fn is(&self, kind: io::ErrorKind) -> bool {
        matches!(self, Self::Io { cause, .. } if cause.kind() == kind)
    }
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;
