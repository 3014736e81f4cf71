//! The catalog and the owner's state at the end of a segment, so that a start replays only what
//! came later. A checksum, the catalog, and then the state as a list of changes.

use crate::catalog::Catalog;
use crate::disk::{Access, FileName};
use crate::error::Result;
use crate::files::{Files, Wait};
use crate::format::Salt;
use crate::log;
use crate::store::State;

/// Goes into the checksum. Raising it when the catalog changes shape discards older checkpoints.
const LAYOUT: u64 = 1;

pub(crate) fn encode<S: State>(salt: Salt, catalog: &Catalog, state: &S) -> Vec<u8> {
    let mut bytes = vec![0; 4];
    log::encode(catalog, &mut bytes);
    state.restate(&mut |change| log::encode(&change, &mut bytes));
    salt.sign(LAYOUT, &mut bytes);
    bytes
}

/// The caller holds [`Files::deriving`]. If the rename is lost, the older checkpoint serves.
pub(crate) fn write(files: &Files, bytes: &[u8]) -> Result<()> {
    files.replace(FileName::Checkpoint, |draft| {
        draft.write(bytes, 0)?;
        draft.sync()
    })
}

/// The checkpoint, if there is one and it is sound.
pub(crate) fn read<S: State>(files: &Files, salt: Salt) -> Option<(Catalog, S)> {
    let file = files.open(FileName::Checkpoint, Access::Buffered).ok()?;
    let mut bytes = vec![0; file.length().ok()? as usize];
    file.read(&mut bytes, 0, Wait::AsNeeded).ok()?;
    salt.verifies(LAYOUT, &bytes).then_some(())?;
    let (catalog, mut rest) = postcard::take_from_bytes(&bytes[4..]).ok()?;
    let mut state = S::default();
    while !rest.is_empty() {
        let change;
        (change, rest) = postcard::take_from_bytes(rest).ok()?;
        state.apply(change);
    }
    Some((catalog, state))
}
