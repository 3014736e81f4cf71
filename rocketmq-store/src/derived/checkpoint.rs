//! The catalog and the owner's state at the end of a segment, so that a start replays only what
//! came later. A checksum, the catalog, and then the state as a list of changes.

use super::Derived;
use crate::catalog::Catalog;
use crate::format::Salt;
use crate::log;
use crate::store::State;

/// Goes into the checksum. Raising it when the catalog changes shape discards older checkpoints.
const LAYOUT: u64 = 2;

pub(crate) fn encode<S: State>(salt: Salt, catalog: &Catalog, state: &S) -> Vec<u8> {
    let mut bytes = vec![0; 4];
    log::encode(catalog, &mut bytes);
    state.restate(&mut |change| log::encode(&change, &mut bytes));
    salt.sign(LAYOUT, &mut bytes);
    bytes
}

/// The checkpoint, if there is one and it is sound.
pub(crate) fn read<S: State>(derived: &dyn Derived, salt: Salt) -> Option<(Catalog, S)> {
    let bytes = derived.checkpoint().filter(|bytes| salt.verifies(LAYOUT, bytes))?;
    let (catalog, mut rest) =
        postcard::take_from_bytes::<Catalog>(&bytes[4..]).ok().filter(|it| it.0.is_possible())?;
    let mut state = S::default();
    while !rest.is_empty() {
        let change;
        (change, rest) = postcard::take_from_bytes(rest).ok()?;
        state.admits(&change).then(|| state.apply(change))?;
    }
    Some((catalog, state))
}
