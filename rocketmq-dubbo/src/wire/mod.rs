//! The `dubbo://` protocol: frames, and the bodies of calls, replies and events.

pub mod body;
mod fastjson2;
pub mod frame;

/// How much to gather before writing, and the most that a buffer keeps between bursts.
pub const BATCH_BYTES: usize = 128 << 10;
