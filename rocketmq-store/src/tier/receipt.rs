//! The small local files of a tier: a checksum (4 bytes), and then what each has to say.

use std::io::{self, ErrorKind};

use super::if_found;
use crate::buffer::BLOCK;
use crate::disk::{Access, Disk, Draft, File, FileName, Folder};
use crate::format::Salt;

/// Says that the tier has a segment of this length (8 bytes) and this header.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Receipt {
    pub base: u64,
    pub length: u64,
    pub header: Vec<u8>,
}

impl Receipt {
    pub fn of(base: u64, segment: &dyn File) -> io::Result<Self> {
        let mut header = vec![0; BLOCK];
        segment.read_at(&mut header, 0)?;
        Ok(Self { base, length: segment.length()?, header })
    }

    /// Tells the copies of one segment's forms apart.
    pub fn version(&self) -> u64 {
        xxhash_rust::xxh3::xxh3_64_with_seed(&self.header, self.length)
    }

    pub fn read(disk: &dyn Disk, base: u64) -> io::Result<Option<Self>> {
        let Some(bytes) = read::<{ 8 + BLOCK }>(disk, FileName::Receipt(base), base)? else {
            return Ok(None);
        };
        let (length, header) = bytes.split_first_chunk().expect("it has that size");
        Ok(Some(Self { base, length: u64::from_le_bytes(*length), header: header.to_vec() }))
    }

    pub fn write(&self, disk: &dyn Disk) -> io::Result<()> {
        let bytes = [&self.length.to_le_bytes()[..], &self.header].concat();
        write(disk, FileName::Receipt(self.base), self.base, &bytes)
    }
}

/// The number of this log's own folder in the tier. It is drawn the first time.
pub(super) fn folder_number(disk: &dyn Disk) -> io::Result<u64> {
    if let Some(bytes) = read(disk, FileName::TierFolder, 0)? {
        return Ok(u64::from_le_bytes(bytes));
    }
    let number = fastrand::u64(..);
    write(disk, FileName::TierFolder, 0, &number.to_le_bytes())?;
    disk.sync_folder(Folder::Log).map(|()| number)
}

fn read<const N: usize>(
    disk: &dyn Disk,
    name: FileName,
    position: u64,
) -> io::Result<Option<[u8; N]>> {
    let Some(file) = if_found(disk.open(name, Access::Buffered))? else { return Ok(None) };
    let mut bytes = vec![0; 4 + N];
    file.read_at(&mut bytes, 0)?;
    if !Salt(0).verifies(position, &bytes) {
        return Err(io::Error::new(ErrorKind::InvalidData, format!("{name} fails its checksum")));
    }
    Ok(bytes.last_chunk().copied())
}

fn write(disk: &dyn Disk, name: FileName, position: u64, contents: &[u8]) -> io::Result<()> {
    let mut bytes = [&[0; 4], contents].concat();
    Salt(0).sign(position, &mut bytes);
    let draft = disk.open(FileName::Draft(Draft::Tier), Access::Create)?;
    draft.write_at(&bytes, 0)?;
    draft.sync()?;
    disk.rename(Draft::Tier, name)
}
