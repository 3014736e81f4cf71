//! A checkpoint: a directory that a broker can start from, with a manifest that describes it.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use rocketmq_auth::Roster;
use rocketmq_runtime::BoxError;
use rocketmq_store::{Backup, Extent};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::ledger::Ledger;

const MANIFEST_FILE: &str = "manifest.json";
/// The directories whose files the digest covers. The rest is derived from them.
const DIGESTED: [&str; 2] = [crate::config::AUTH_DIRECTORY, "commitlog"];

/// Fails once the work is to stop.
pub(super) type GoOn<'a> = &'a dyn Fn() -> Result<(), BoxError>;

/// What the operator calls a checkpoint.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Names {
    pub checkpoint_id: String,
    pub checkpoint_set_id: String,
    pub generation: u64,
    pub barrier_id: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct StorageIdentity {
    volume_id: String,
    wal_generation: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Offsets {
    appended_offset: u64,
    pub durable_offset: u64,
    consume_queue_offset: u64,
    index_offset: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Artifact {
    #[serde(flatten)]
    pub names: Names,
    pub created_at_unix_millis: u64,
    pub length_bytes: u64,
    pub sha256: String,
    /// For people. A request's copy is compared, and never opened.
    pub uri: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Manifest {
    pub artifact: Artifact,
    pub member_id: String,
    pub backend: String,
    pub offsets: Offsets,
    pub storage_identity: StorageIdentity,
    pub wal_retained: bool,
    pub persistent_volume_retained: bool,
}

impl Names {
    /// The checkpoint's id becomes the name of a directory.
    pub fn check(&self) -> Result<(), &'static str> {
        let is_plain = |id: &String| {
            let is_allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-');
            id.len() <= 128
                && id.starts_with(|c: char| c.is_ascii_alphanumeric())
                && id.chars().all(is_allowed)
        };
        let all_plain = [&self.checkpoint_id, &self.checkpoint_set_id, &self.barrier_id]
            .into_iter()
            .all(is_plain);
        all_plain
            .then_some(())
            .ok_or("an id has 1 to 128 letters, digits, `.`, `_` or `-`, and begins with no sign")
    }
}

impl StorageIdentity {
    pub fn of(extent: Extent) -> Self {
        let digest = Sha256::digest(extent.secret.to_le_bytes());
        Self { volume_id: hex::encode(&digest[..16]), wal_generation: 1 }
    }
}

impl Offsets {
    /// Indexes are made from the log, so all four are one position.
    pub fn at(end: u64) -> Self {
        Self {
            appended_offset: end,
            durable_offset: end,
            consume_queue_offset: end,
            index_offset: end,
        }
    }

    pub fn check(&self) -> Result<(), &'static str> {
        let derived = self.consume_queue_offset.max(self.index_offset);
        let are_in_order =
            self.appended_offset >= self.durable_offset && self.durable_offset >= derived;
        are_in_order
            .then_some(())
            .ok_or("the offsets must fall from appended to durable to the indexes'")
    }
}

impl Manifest {
    /// Checks its form alone.
    pub fn check(&self) -> Result<(), &'static str> {
        let Artifact { names, sha256, length_bytes, .. } = &self.artifact;
        if sha256.len() != 64 || hex::decode(sha256).is_err() || *length_bytes == 0 {
            return Err("the artifact needs a length, and a `sha256` of 64 hex digits");
        }
        names.check().and(self.offsets.check())
    }
}

/// The directory of one checkpoint, which need not exist.
pub(super) struct Checkpoint(pub PathBuf);

impl Checkpoint {
    pub fn manifest(&self) -> Result<Option<Manifest>, BoxError> {
        match fs::read(self.0.join(MANIFEST_FILE)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            bytes => Ok(Some(serde_json::from_slice(&bytes?)?)),
        }
    }

    /// Makes it under another name and then renames it, so that it is whole or absent. `describe`
    /// is given its length and digest.
    pub fn create(
        &self,
        (backup, users): (&Backup, &Roster),
        go_on: GoOn,
        describe: impl FnOnce(u64, String) -> Manifest,
    ) -> Result<Manifest, BoxError> {
        let root = self.0.parent().ok_or("a checkpoint needs a parent directory")?;
        rocketmq_runtime::create_directory(root)?;
        // No id holds this sign. One that is left over is from a crash.
        let draft = Self(self.0.with_added_extension("+draft"));
        let _ = fs::remove_dir_all(&draft.0);
        let build = || {
            DirBuilder::new().mode(0o700).create(&draft.0)?;
            backup.copy_to(&draft.0, go_on)?;
            users.save_in(&draft.0.join(crate::config::AUTH_DIRECTORY))?;
            let (length, digest) = draft.digest(go_on)?;
            let manifest = describe(length, digest);
            let mut file = File::create(draft.0.join(MANIFEST_FILE))?;
            file.write_all(&serde_json::to_vec_pretty(&manifest)?)?;
            file.sync_all()?;
            File::open(&draft.0)?.sync_all()?;
            fs::rename(&draft.0, &self.0)?;
            File::open(root)?.sync_all()?;
            Ok(manifest)
        };
        build().inspect_err(|_| drop(fs::remove_dir_all(&draft.0)))
    }

    /// Checks that its files are those of `manifest`, and that a store recovers from them.
    pub fn verify(&self, manifest: &Manifest, go_on: GoOn) -> Result<(), BoxError> {
        if self.manifest()?.as_ref() != Some(manifest) {
            return Err("there is no checkpoint with this manifest".into());
        }
        if self.digest(go_on)? != (manifest.artifact.length_bytes, manifest.artifact.sha256.clone())
        {
            return Err("the checkpoint's files do not have the manifest's checksum".into());
        }
        let found = Backup::rehearse::<Ledger>(&self.0)?;
        if (StorageIdentity::of(found), Offsets::at(found.end))
            != (manifest.storage_identity.clone(), manifest.offsets)
        {
            return Err(format!(
                "the checkpoint is of another store, or ends at {} and not as stated",
                found.end
            )
            .into());
        }
        Ok(())
    }

    /// The length and the SHA-256 of its files, end to end in the order of their paths.
    fn digest(&self, go_on: GoOn) -> Result<(u64, String), BoxError> {
        let (mut length, mut digest, mut buffer) = (0, Sha256::new(), vec![0; 1 << 20]);
        for directory in DIGESTED {
            for path in sorted_files(&self.0.join(directory))? {
                let mut file = File::open(path)?;
                while let read @ 1.. = file.read(&mut buffer)? {
                    go_on()?;
                    digest.update(&buffer[..read]);
                    length += read as u64;
                }
            }
        }
        Ok((length, hex::encode(digest.finalize())))
    }
}

fn sorted_files(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths =
        fs::read_dir(directory)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}
