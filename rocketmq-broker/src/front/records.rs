//! Records for the clients that cannot read every kind.
//!
//! Go and C++ inflate only zlib, and would hand anything else to the application as garbage. C++
//! also takes every host for IPv4, and one that is not derails the rest of its reply.

use std::net::{Ipv4Addr, SocketAddr};

use rocketmq_common::compression::{self, Codec};
use rocketmq_common::{Message, Record, Records, sys_flag};
use rocketmq_remoting::{Language, MAX_FRAME_BYTES};

use super::{Outcome, codes};

/// `records` as a client in `language` can read them. Most often that is as they are.
pub(super) async fn readable_by(language: Language, records: Vec<u8>) -> Outcome<Vec<u8>> {
    let is_foreign = |record: Record| {
        has_foreign_codec(record.message()) || has_foreign_host(record.message(), language)
    };
    if !matches!(language, Language::Go | Language::Cpp)
        || !Records(&records).flatten().any(is_foreign)
    {
        return Ok(records);
    }
    tokio::task::spawn_blocking(move || translate(language, &records)).await.map_err(codes::failed)
}

fn has_foreign_codec(message: &Message) -> bool {
    message.sys_flag & sys_flag::COMPRESSED != 0
        && matches!(
            message.sys_flag & sys_flag::CODEC_MASK,
            sys_flag::CODEC_LZ4 | sys_flag::CODEC_ZSTD
        )
}

fn has_foreign_host(message: &Message, language: Language) -> bool {
    language == Language::Cpp && (message.born_host.is_ipv6() || message.store_host.is_ipv6())
}

fn translate(language: Language, records: &[u8]) -> Vec<u8> {
    let mut out = Vec::with_capacity(records.len());
    for record in Records(records).flatten() {
        let mut message = *record.message();
        // A body that is damaged, or too large for a frame, goes as it came.
        let inflated = has_foreign_codec(&message)
            .then(|| compression::inflate(message.body, MAX_FRAME_BYTES));
        let zlib = inflated.and_then(Result::ok).map(|body| Codec::Zlib.compress(&body));
        if let Some(body) =
            zlib.as_ref().filter(|body| records.len() + out.len() + body.len() < MAX_FRAME_BYTES)
        {
            message.body = body;
            message.sys_flag = message.sys_flag & !sys_flag::CODEC_MASK | sys_flag::CODEC_ZLIB;
        }
        if has_foreign_host(&message, language) {
            for host in [&mut message.born_host, &mut message.store_host]
                .into_iter()
                .filter(|host| host.is_ipv6())
            {
                *host = SocketAddr::new(Ipv4Addr::UNSPECIFIED.into(), host.port());
            }
        }
        message.encode(record.stamp(), &mut out);
    }
    out
}
