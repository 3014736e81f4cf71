//! The bits of a message's system flag.

/// The body is compressed, with the codec in [`CODEC_MASK`].
pub const COMPRESSED: i32 = 0x1;
/// Selects one of the three transaction states below, or none.
pub const TRANSACTION_MASK: i32 = 0xC;
/// A half message.
pub const TRANSACTION_PREPARED: i32 = 0x4;
/// Published by a commit.
pub const TRANSACTION_COMMIT: i32 = 0x8;
/// Rolled back.
pub const TRANSACTION_ROLLBACK: i32 = 0xC;
/// The born host takes 16 address bytes.
pub const BORN_HOST_V6: i32 = 0x10;
/// The store host takes 16 address bytes.
pub const STORE_HOST_V6: i32 = 0x20;
/// Selects the codec of a compressed body. No codec means zlib.
pub const CODEC_MASK: i32 = 0x700;
/// The LZ4 frame format.
pub const CODEC_LZ4: i32 = 0x100;
/// Zstandard.
pub const CODEC_ZSTD: i32 = 0x200;
/// zlib.
pub const CODEC_ZLIB: i32 = 0x300;
