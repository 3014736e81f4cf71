//! Directories that data will live in, and small files that must survive a power cut.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

/// Where a server keeps its data unless told otherwise, relative to the working directory.
pub const DEFAULT_DATA_DIRECTORY: &str = "rocketmq-data";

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

/// Writes a file, and any directory that it lacks. A power cut leaves the old contents or the new.
pub fn replace_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let (directory, draft) = (path.parent().unwrap_or(&path), path.with_added_extension("draft"));
    create_directory(directory)?;
    let mut file = File::create(&draft)?;
    file.write_all(bytes)?;
    file.sync_all()?;
    fs::rename(&draft, &path)?;
    File::open(directory)?.sync_all()
}
