//! One long file that Apache's broker keeps as many, each named after the position of its first byte.

use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use crate::messaging::import::error::{Result, if_present, unreadable};

#[derive(Debug)]
pub(super) struct Part {
    pub path: PathBuf,
    pub positions: Range<u64>,
}

#[derive(Debug, Default)]
pub(super) struct Files {
    parts: Vec<Part>,
    /// The part that was read last, by its first position.
    open: Option<(u64, File)>,
}

impl Files {
    /// Lists the parts, which may lie in any of `directories` and must leave no hole.
    pub fn list(directories: &[PathBuf]) -> Result<Self> {
        let mut parts = Vec::new();
        for directory in directories {
            for (name, path) in children(directory)? {
                let Some(start) = name.parse::<i64>().ok().filter(|_| name.len() == 20) else {
                    continue;
                };
                let length = fs::metadata(&path).map_err(|cause| unreadable(&path, cause))?.len();
                let start = start.unsigned_abs();
                if start > super::FARTHEST {
                    return Err(unreadable(&path, "its name is no position that a broker reaches"));
                }
                parts.extend(
                    (length > 0).then_some(Part { path, positions: start..start + length }),
                );
            }
        }
        parts.sort_unstable_by_key(|part| part.positions.start);
        match parts.windows(2).find(|pair| pair[0].positions.end != pair[1].positions.start) {
            Some([before, after]) => Err(unreadable(
                &after.path,
                format!("the file before it ends at position {}", before.positions.end),
            )),
            _ => Ok(Self { parts, open: None }),
        }
    }

    pub fn positions(&self) -> Range<u64> {
        let ends = self.parts.first().zip(self.parts.last());
        ends.map_or(0..0, |(first, last)| first.positions.start..last.positions.end)
    }

    pub fn part(&self, position: u64) -> Option<&Part> {
        let before = self.parts.partition_point(|part| part.positions.end <= position);
        self.parts.get(before).filter(|part| part.positions.contains(&position))
    }

    /// Fills `buffer`, and says false if no one part has all those bytes.
    pub fn read(&mut self, position: u64, buffer: &mut [u8]) -> Result<bool> {
        let open = self.open.take();
        let holds_all = |part: &&Part| part.positions.end - position >= buffer.len() as u64;
        let Some(Part { path, positions }) = self.part(position).filter(holds_all) else {
            return Ok(false);
        };
        let file = match open.filter(|(start, _)| *start == positions.start) {
            Some((_, file)) => file,
            None => File::open(path).map_err(|cause| unreadable(path, cause))?,
        };
        let read = file.read_exact_at(buffer, position - positions.start);
        read.map_err(|cause| unreadable(path, cause))?;
        self.open = Some((positions.start, file));
        Ok(true)
    }
}

/// The names and paths in a directory, in order. One that is missing has none.
pub(super) fn children(directory: &Path) -> Result<Vec<(String, PathBuf)>> {
    let mut children = Vec::new();
    for entry in if_present(directory, fs::read_dir(directory))?.into_iter().flatten() {
        let entry = entry.map_err(|cause| unreadable(directory, cause))?;
        children.push((entry.file_name().to_string_lossy().into_owned(), entry.path()));
    }
    children.sort_unstable();
    Ok(children)
}

/// The numbers with which a checkpoint file starts: zeros, if there is no such file.
pub(super) fn numbers<const N: usize>(path: &Path) -> Result<[u64; N]> {
    let bytes = if_present(path, fs::read(path))?.unwrap_or_default();
    let (words, _) = bytes.as_chunks();
    Ok(std::array::from_fn(|at| {
        words.get(at).map_or(0, |word| i64::from_be_bytes(*word).max(0) as u64)
    }))
}
