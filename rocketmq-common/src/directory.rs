//! Making a directory that data will live in.

use std::fs::{self, File};
use std::io;
use std::path::Path;

/// Creates `directory` and its missing parents, and syncs their names. Otherwise a power cut could
/// take a parent away, along with synced data that others have since put in it.
pub fn create_directory(directory: &Path) -> io::Result<()> {
    let directory = std::path::absolute(directory)?;
    let missing = directory.ancestors().take_while(|path| !path.exists()).count();
    fs::create_dir_all(&directory)?;
    directory
        .ancestors()
        .skip(1)
        .take(missing)
        .try_for_each(|parent| File::open(parent)?.sync_all())
}

/// The same, but `directory` is for this user alone. One that exists keeps its mode.
#[cfg(unix)]
pub fn create_private_directory(directory: &Path) -> io::Result<()> {
    use std::os::unix::fs::DirBuilderExt;

    let directory = std::path::absolute(directory)?;
    let Some(parent) = directory.parent().filter(|_| !directory.is_dir()) else { return Ok(()) };
    create_directory(parent)?;
    fs::DirBuilder::new().recursive(true).mode(0o700).create(&directory)?;
    File::open(parent)?.sync_all()
}
