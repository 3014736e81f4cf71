//! Compressed message bodies, in the formats that RocketMQ clients write.
//!
//! A broker stores bodies as they come. Only consumers, and a proxy between two protocols, inflate
//! them, and always up to a limit: a few kilobytes can claim to hold gigabytes.

use std::fmt;
use std::io::{self, Read, Write};

use flate2::Compression;
use ruzstd::decoding::StreamingDecoder;
use ruzstd::encoding::CompressionLevel;

use crate::sys_flag;

/// A compression format.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Codec {
    /// The default of remoting producers, and the only one that every remoting consumer reads.
    Zlib,
    /// What gRPC clients write. The remoting protocol has no flag for it.
    Gzip,
    /// The LZ4 frame format.
    Lz4,
    /// Zstandard.
    Zstd,
}

/// Why a body could not be inflated. Trying again cannot help.
#[derive(Debug, thiserror::Error)]
pub enum InflateError {
    /// The body starts like none of the known formats.
    #[error("the body is marked as compressed, but is not zlib, gzip, LZ4 or Zstandard")]
    UnknownFormat,
    /// The body is cut short or damaged.
    #[error("the {codec} body is damaged: {cause}")]
    Damaged {
        /// The format that it starts in.
        codec: Codec,
        /// What the decoder found.
        cause: io::Error,
    },
    /// The body holds more than the caller allows.
    #[error("the body inflates to more than the limit of {0} bytes")]
    TooLarge(usize),
}

/// Inflates a body to at most `limit` bytes.
///
/// The body's own magic number decides the format, because flags cannot be trusted: Apache's proxy
/// stores gzip under the flag that means zlib.
pub fn inflate(body: &[u8], limit: usize) -> Result<Vec<u8>, InflateError> {
    let codec = Codec::detect(body).ok_or(InflateError::UnknownFormat)?;
    let damaged = |cause| InflateError::Damaged { codec, cause };
    let decoder: Box<dyn Read> = match codec {
        Codec::Zlib => Box::new(flate2::bufread::ZlibDecoder::new(body)),
        Codec::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(body)),
        Codec::Lz4 => Box::new(lz4_flex::frame::FrameDecoder::new(body)),
        Codec::Zstd => {
            Box::new(StreamingDecoder::new(body).map_err(io::Error::other).map_err(damaged)?)
        }
    };
    let mut inflated = Vec::new();
    decoder.take((limit as u64).saturating_add(1)).read_to_end(&mut inflated).map_err(damaged)?;
    if inflated.len() > limit {
        return Err(InflateError::TooLarge(limit));
    }
    Ok(inflated)
}

impl Codec {
    /// The format whose magic number `body` starts with.
    pub fn detect(body: &[u8]) -> Option<Self> {
        match *body {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            [0x04, 0x22, 0x4d, 0x18, ..] => Some(Self::Lz4),
            [0x28, 0xb5, 0x2f, 0xfd, ..] => Some(Self::Zstd),
            // RFC 1950: method 8, and a header that is a multiple of 31.
            [method, flags, ..]
                if method & 0x0f == 8 && u16::from_be_bytes([method, flags]).is_multiple_of(31) =>
            {
                Some(Self::Zlib)
            }
            _ => None,
        }
    }

    /// The system flag bits that mark a body in this format, if remoting has any.
    pub fn sys_flag(self) -> Option<i32> {
        let codec = match self {
            Self::Lz4 => sys_flag::CODEC_LZ4,
            Self::Zstd => sys_flag::CODEC_ZSTD,
            Self::Zlib => sys_flag::CODEC_ZLIB,
            Self::Gzip => return None,
        };
        Some(sys_flag::COMPRESSED | codec)
    }

    /// Compresses a body, favouring speed over size.
    pub fn compress(self, body: &[u8]) -> Vec<u8> {
        self.encode(body).expect("writing to a vector cannot fail")
    }

    fn encode(self, body: &[u8]) -> io::Result<Vec<u8>> {
        let mut out = Vec::new();
        match self {
            Self::Zlib => {
                flate2::bufread::ZlibEncoder::new(body, Compression::fast())
                    .read_to_end(&mut out)?;
            }
            Self::Gzip => {
                flate2::bufread::GzEncoder::new(body, Compression::fast()).read_to_end(&mut out)?;
            }
            Self::Lz4 => {
                let mut encoder = lz4_flex::frame::FrameEncoder::new(&mut out);
                encoder.write_all(body)?;
                encoder.finish()?;
            }
            Self::Zstd => ruzstd::encoding::compress(body, &mut out, CompressionLevel::Fastest),
        }
        Ok(out)
    }
}

impl fmt::Display for Codec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Zlib => "zlib",
            Self::Gzip => "gzip",
            Self::Lz4 => "LZ4",
            Self::Zstd => "Zstandard",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CODECS: [Codec; 4] = [Codec::Zlib, Codec::Gzip, Codec::Lz4, Codec::Zstd];

    #[test]
    fn a_body_inflates_up_to_the_limit_and_not_a_byte_more() {
        let body = b"rocket ".repeat(1000);
        for codec in CODECS {
            let packed = codec.compress(&body);
            assert_eq!(Codec::detect(&packed), Some(codec));
            assert!(packed.len() < body.len() / 10, "{codec}");
            assert_eq!(inflate(&packed, 7000).unwrap(), body, "{codec}");
            assert!(matches!(inflate(&packed, 6999), Err(InflateError::TooLarge(6999))), "{codec}");
        }
    }

    #[test]
    fn a_body_cut_anywhere_is_refused_or_whole() {
        let body: Vec<u8> = (0..500_u32).flat_map(|n| (n % 37).to_be_bytes()).collect();
        for codec in CODECS {
            let packed = codec.compress(&body);
            for len in 0..packed.len() {
                if let Ok(inflated) = inflate(&packed[..len], 1 << 20) {
                    assert!(inflated == body, "{codec} cut to {len} of {}", packed.len());
                }
            }
        }
    }

    #[test]
    fn plain_text_is_no_known_format() {
        assert!(matches!(inflate(b"hello", 100), Err(InflateError::UnknownFormat)));
    }

    #[test]
    fn flags_are_those_that_java_sets() {
        assert_eq!(CODECS.map(Codec::sys_flag), [Some(0x301), None, Some(0x101), Some(0x201)]);
    }
}
