//! Where data lives, and small files that must survive a power cut.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use rocketmq_common::create_directory;

/// Where a server keeps its data unless told otherwise, relative to the working directory.
pub const DEFAULT_DATA_DIRECTORY: &str = "rocketmq-data";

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
