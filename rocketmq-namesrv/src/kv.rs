//! Text by namespace and key, in a file of the same form as Apache's `kvConfig.json`.
//!
//! A change is visible only once it is synced, and the file is replaced whole, so a power cut
//! leaves the old table or the new one.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use parking_lot::{Mutex, RwLock};
use rocketmq_remoting::body;
use serde::{Deserialize, Serialize};

/// Every change rewrites the file, and a whole namespace must fit in one reply.
const MAX_FILE_BYTES: usize = 4 << 20;

/// The name server's keys cannot be read or stored.
#[derive(Debug, thiserror::Error)]
#[error("cannot {action} {}: {source}", path.display())]
pub struct KvError {
    action: &'static str,
    path: PathBuf,
    source: io::Error,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Table {
    #[serde(rename = "configTable")]
    namespaces: BTreeMap<String, BTreeMap<String, String>>,
}

pub(crate) struct KvStore {
    table: RwLock<Table>,
    /// Locked for the whole of a change, so that readers need not wait for the disk.
    path: Mutex<Option<PathBuf>>,
}

impl KvStore {
    pub fn open(path: Option<PathBuf>) -> Result<Self, KvError> {
        let table = match &path {
            Some(path) => read(path).map_err(|source| KvError {
                action: "read",
                path: path.clone(),
                source,
            })?,
            None => Table::default(),
        };
        Ok(Self { table: table.into(), path: path.into() })
    }

    pub fn get(&self, namespace: &str, key: &str) -> Option<String> {
        self.table.read().namespaces.get(namespace)?.get(key).cloned()
    }

    pub fn list(&self, namespace: &str) -> Option<BTreeMap<String, String>> {
        self.table.read().namespaces.get(namespace).cloned()
    }

    /// Sets a key, or with no value removes it. Blocks until that is synced.
    pub fn set(
        &self,
        namespace: String,
        key: String,
        value: Option<String>,
    ) -> Result<(), KvError> {
        let path = self.path.lock();
        let mut table = self.table.read().clone();
        match value {
            Some(value) => table.namespaces.entry(namespace).or_default().insert(key, value),
            None => table.namespaces.get_mut(&namespace).and_then(|keys| keys.remove(&key)),
        };
        if table == *self.table.read() {
            return Ok(());
        }
        let bytes = body::encode(&table);
        let stored = match path.as_deref() {
            _ if bytes.len() > MAX_FILE_BYTES => {
                Err(io::Error::other("the keys would exceed 4 MiB"))
            }
            Some(path) => rocketmq_runtime::replace_file(path, &bytes),
            None => Ok(()),
        };
        let path = || path.clone().unwrap_or_else(|| "the table".into());
        stored.map_err(|source| KvError { action: "write", path: path(), source })?;
        *self.table.write() = table;
        Ok(())
    }
}

fn read(path: &Path) -> io::Result<Table> {
    match fs::read(path) {
        Ok(bytes) => {
            Ok(serde_json::from_str(&rocketmq_runtime::config::decode_exact_text(&bytes)?)?)
        }
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Table::default()),
        Err(error) => Err(error),
    }
}
