//! The class definitions that this thread has read lately. Every call spells out its classes anew,
//! and comparing their bytes costs a twentieth of reading them.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::Arc;

use super::Class;

/// With the next, this bounds what a thread keeps to a few hundred KiB at worst.
const KEPT: usize = 32;
const LONGEST_BYTES: usize = 1 << 10;

type Definition = (Box<[u8]>, Arc<Class>);

thread_local! {
    static RECENT: RefCell<VecDeque<Definition>> = const { RefCell::new(VecDeque::new()) };
}

/// The length and the class of the definition that starts `input`, if it is a recent one. A
/// definition says where it ends, so the same bytes at the start mean the same class.
pub(super) fn recall(input: &[u8]) -> Option<(usize, Arc<Class>)> {
    let find = |recent: &RefCell<VecDeque<Definition>>| {
        let recent = recent.borrow();
        let (bytes, class) = recent.iter().find(|(bytes, _)| input.starts_with(bytes))?;
        Some((bytes.len(), class.clone()))
    };
    RECENT.try_with(find).ok()?
}

pub(super) fn remember(definition: &[u8], class: &Arc<Class>) {
    if definition.len() <= LONGEST_BYTES {
        // A thread that is ending has no more use for it.
        _ = RECENT.try_with(|recent| {
            let mut recent = recent.borrow_mut();
            recent.truncate(KEPT - 1);
            recent.push_front((definition.into(), class.clone()));
        });
    }
}

#[cfg(test)]
mod tests {
    use crate::hessian::{Value, from_slice};

    #[test]
    fn a_class_of_the_same_name_with_other_fields_is_not_taken_for_a_recent_one() {
        let streams: [&[u8]; 3] = [
            b"C\x01A\x91\x01x\x60\x91",
            b"C\x01A\x91\x01y\x60\x91",
            b"C\x01A\x92\x01x\x01y\x60\x91\x92",
        ];
        let read = || streams.map(|stream| from_slice::<Value>(stream).unwrap());
        let (first, again) = (read(), read());

        assert_eq!(first, again);
        assert!(first[0] != first[1] && first[0] != first[2] && first[1] != first[2]);
    }
}
