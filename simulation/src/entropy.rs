//! Takes the system's randomness away from this program.
//!
//! Tokio wakes the watchers of a channel in a random order, and seeds that from the standard
//! library's hash keys. The library asks for those through a weak symbol, so that a program can
//! supply its own.

#![cfg(target_os = "linux")]
#![expect(unsafe_code, reason = "only a C symbol can take the place of the system's")]

/// # Safety
/// `buffer` must have room for `length` bytes.
// SAFETY: it has the signature of the C library's, and nothing in this program needs secrets.
#[unsafe(no_mangle)]
unsafe extern "C" fn getrandom(buffer: *mut u8, length: usize, _flags: u32) -> isize {
    // SAFETY: the caller vouches for the buffer.
    unsafe { buffer.write_bytes(0x5a, length) };
    length as isize
}
