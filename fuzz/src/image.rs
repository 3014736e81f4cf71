//! A store's files as a fuzzer's inputs.
//!
//! An input is one byte that picks a file, and the file's new contents. Its checksums are then put
//! right, since otherwise they would be all that is tested. This knows the layout from
//! `docs/storage.md`, so it checks that page too.

use std::collections::BTreeMap;

use bytes::Buf;
use rocketmq_store::{Access, Disk, FileName, Folder, MemoryDisk};

const BLOCK: usize = 4096;
const FRAME_HEADER: usize = 64;
/// In an input, zeros up to the end of the block. They would swallow most mutations.
const ZEROS: [u8; 2] = [0xF5, 0x5F];
/// In an input's first byte.
const LEAVE_CHECKSUMS: u8 = 0x80;
const REMOVE_CHECKPOINT: u8 = 0x40;

/// The files of a sound store.
pub struct Image(pub BTreeMap<FileName, Vec<u8>>);

pub type Kind = fn(&FileName) -> bool;

impl Image {
    pub fn of(disk: &MemoryDisk) -> Self {
        let names = [Folder::Log, Folder::Derived].into_iter().flat_map(|it| disk.files(it));
        Self(names.map(|name| (name, disk.tamper(name, |file| file.clone()).unwrap())).collect())
    }

    /// Each file of that kind, with the checkpoint and without.
    pub fn seeds(&self, kind: Kind) -> Vec<Vec<u8>> {
        let mut seeds = Vec::new();
        for (place, (name, file)) in self.0.iter().filter(|(name, _)| kind(name)).enumerate() {
            assert!(self.signed(*name, file.clone()) == *file, "{name} is not as documented");
            let squeezed = squeeze(file);
            seeds.extend(
                [0, REMOVE_CHECKPOINT].map(|it| [&[place as u8 | it], &*squeezed].concat()),
            );
        }
        seeds
    }

    /// A disk with these files, one of that kind being what `input` says.
    pub fn disk_with(&self, kind: Kind, input: &[u8]) -> MemoryDisk {
        let (&choice, contents) = input.split_first().unwrap_or((&0, &[]));
        let names = Vec::from_iter(self.0.keys().copied().filter(kind));
        let chosen = names[usize::from(choice % REMOVE_CHECKPOINT) % names.len()];

        let disk = MemoryDisk::default();
        for (&name, sound) in &self.0 {
            let contents = match name {
                _ if name == chosen && choice & LEAVE_CHECKSUMS != 0 => expand(contents),
                _ if name == chosen => self.signed(name, expand(contents)),
                FileName::Checkpoint if choice & REMOVE_CHECKPOINT != 0 => continue,
                _ => sound.clone(),
            };
            disk.open(name, Access::Create).unwrap();
            disk.tamper(name, |file| *file = contents).unwrap();
        }
        disk
    }

    fn signed(&self, name: FileName, mut file: Vec<u8>) -> Vec<u8> {
        match name {
            FileName::Segment(base) => sign_segment(base, &mut file),
            FileName::Index(base) => {
                let segment = &self.0[&FileName::Segment(base)];
                let (nonce, thinned_end) = (number(segment, 40), number(segment, 48));
                let end = if thinned_end > 0 { thinned_end } else { base + segment.len() as u64 };
                (0..).zip(file.chunks_mut(BLOCK)).for_each(|(n, page)| sign(nonce ^ end, n, page));
            }
            _ => sign(number(self.0.values().next().unwrap(), 16), 2, &mut file),
        }
        file
    }
}

fn squeeze(file: &[u8]) -> Vec<u8> {
    let mut squeezed = Vec::new();
    for block in file.chunks(BLOCK) {
        let used = block.iter().rposition(|&byte| byte != 0).unwrap_or(0) + 64;
        match block.len() == BLOCK && used < BLOCK {
            true => squeezed.extend(block[..used].iter().chain(&ZEROS)),
            false => squeezed.extend(block),
        }
    }
    squeezed
}

fn expand(mut squeezed: &[u8]) -> Vec<u8> {
    let mut file = Vec::new();
    while let Some(at) = squeezed.array_windows().position(|pair| *pair == ZEROS)
        && file.len() < 16 * BLOCK
    {
        file.extend_from_slice(&squeezed[..at]);
        file.resize(file.len().next_multiple_of(BLOCK), 0);
        squeezed = &squeezed[at + ZEROS.len()..];
    }
    file.extend_from_slice(squeezed);
    file
}

fn number(bytes: &[u8], at: usize) -> u64 {
    bytes.get(at..).unwrap_or_default().try_get_u64_le().unwrap_or(0)
}

/// As much of `start..start + length` as `bytes` have.
fn part(bytes: &mut [u8], start: u64, length: u64) -> &mut [u8] {
    let [start, end] = [start, start.saturating_add(length)].map(|at| bytes.len().min(at as usize));
    &mut bytes[start..end]
}

fn sign(salt: u64, position: u64, bytes: &mut [u8]) {
    let Some((checksum, rest)) = bytes.split_first_chunk_mut() else { return };
    let seed = xxhash_rust::xxh3::xxh3_64_with_seed(&position.to_le_bytes(), salt);
    let mut hasher = crc32fast::Hasher::new_with_initial(seed as u32);
    hasher.update(rest);
    *checksum = hasher.finalize().to_le_bytes();
}

fn sign_segment(base: u64, file: &mut [u8]) {
    let [salt, thinned_end, map_at, blocks] = [16, 48, 72, 80].map(|at| number(file, at));
    sign(salt, base, part(file, 0, BLOCK as u64));
    if thinned_end == 0 {
        return sign_frames(salt, base + BLOCK as u64, part(file, BLOCK as u64, u64::MAX));
    }
    let map = part(file, map_at, blocks.saturating_mul(16).saturating_add(4));
    sign(salt, base.wrapping_add(map_at), map);
    let offsets = map.get(4..).unwrap_or_default().chunks(16).map(|pair| number(pair, 8));
    for &[start, end] in Vec::from_iter(offsets.chain([map_at])).array_windows() {
        let block = part(file, start, end.saturating_sub(start));
        sign_placed(salt, part(block, 4, u64::MAX));
        sign(salt, base.wrapping_add(start), block);
    }
}

/// Signs the frames that start at `position`.
pub fn sign_frames(salt: u64, mut position: u64, mut frames: &mut [u8]) {
    while frames.len() >= FRAME_HEADER && frames[FRAME_HEADER - 1] != 0 {
        let (filled, length) = (number(frames, 16), number(frames, 24).max(FRAME_HEADER as u64));
        let mut offset = FRAME_HEADER as u64;
        while offset < filled.min(frames.len() as u64) {
            offset +=
                sign_entry(salt, position.wrapping_add(offset), part(frames, offset, u64::MAX));
        }
        frames[8..16].copy_from_slice(&(position ^ salt).to_le_bytes());
        sign(salt, position, &mut frames[..FRAME_HEADER]);
        (position, frames) = (position.wrapping_add(length), part(frames, length, u64::MAX));
    }
}

/// Signs entries that each come after their position.
pub fn sign_placed(salt: u64, mut entries: &mut [u8]) {
    while !entries.is_empty() {
        let size = sign_entry(salt, number(entries, 0), part(entries, 8, u64::MAX));
        entries = part(entries, 8 + size, u64::MAX);
    }
}

/// Signs the first entry, and gives its size.
fn sign_entry(salt: u64, position: u64, bytes: &mut [u8]) -> u64 {
    let lengths = number(bytes, 4);
    let size = 12 + (lengths & 0xFFFF_FFFF) + 20 * (lengths >> 48);
    sign(salt, position, part(bytes, 0, size));
    size
}
