//! Hashes that must agree with Java's, so that every client and proxy picks the same queue.

/// Java's `String.hashCode`.
pub fn java_hash(text: &str) -> i32 {
    text.encode_utf16().fold(0, |hash: i32, unit| hash.wrapping_mul(31).wrapping_add(unit.into()))
}

/// Which of `queues` queues takes the messages that share `key`, as Apache's proxy decides it.
///
/// This is Lamping and Veach's consistent hash: a new queue takes keys from the others, and no
/// other key moves.
pub fn queue_for_key(key: &str, queues: u64) -> u64 {
    let (mut state, mut queue) = (i64::from(java_hash(key)) as u64, 0);
    loop {
        state = state.wrapping_mul(2_862_933_555_777_941_757).wrapping_add(1);
        let fraction = ((state >> 33) + 1) as f64 / (1u64 << 31) as f64;
        let next = ((queue + 1) as f64 / fraction) as u64;
        if next >= queues {
            return queue;
        }
        queue = next;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_queue_takes_its_share_of_keys_and_moves_no_others() {
        let keys = (0..900).map(|n| format!("order-{n}"));
        let moved: Vec<_> =
            keys.filter(|key| queue_for_key(key, 8) != queue_for_key(key, 9)).collect();

        assert!((70..130).contains(&moved.len()));
        assert!(moved.iter().all(|key| queue_for_key(key, 9) == 8));
    }

    #[test]
    fn text_is_hashed_by_its_utf16_units() {
        assert_eq!(["", "hello", "😀"].map(java_hash), [0, 99_162_322, 1_772_899]);
    }
}
