//! The body of a broker's registration, in JSON or in the packed form of `compressedRegister`.

use std::collections::BTreeMap;

use bytes::Buf;
use rocketmq_common::{Permission, TopicConfig, compression};
use rocketmq_remoting::body::{self, DataVersion};
use rocketmq_remoting::header::RegisterBroker;
use rocketmq_remoting::{Refusal, ResponseCode};
use serde::Deserialize;
use serde_json::Value;

/// Room for about half a million topics.
const MAX_INFLATED_BYTES: usize = 32 << 20;

/// A broker's topics.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Topics {
    #[serde(rename = "dataVersion")]
    pub version: DataVersion,
    #[serde(rename = "topicConfigTable")]
    pub configs: BTreeMap<String, TopicConfig>,
    /// The queue mappings of static topics, which routes pass on unread.
    #[serde(rename = "topicQueueMappingInfoMap")]
    pub mappings: BTreeMap<String, Value>,
}

impl Topics {
    pub fn decode(header: &RegisterBroker<'_>, body: &[u8]) -> Result<Self, Refusal> {
        #[derive(Deserialize)]
        struct Wrapper {
            #[serde(rename = "topicConfigSerializeWrapper")]
            topics: Topics,
        }

        if header.body_crc != 0 && header.body_crc != RegisterBroker::checksum(body) {
            return Err(invalid("the registration does not match its checksum"));
        }
        // Apache 5.5 compresses the body and still says that it has not.
        if compression::Codec::detect(body).is_some() {
            let packed = compression::inflate(body, MAX_INFLATED_BYTES).map_err(invalid)?;
            Self::unpack(&packed).ok_or_else(|| invalid("the compressed registration is malformed"))
        } else {
            Ok(body::decode::<Wrapper>(body)?.topics)
        }
    }

    fn unpack(mut packed: &[u8]) -> Option<Self> {
        let input = &mut packed;
        let mut topics = Self { version: body::decode(part(input)?).ok()?, ..Self::default() };
        for _ in 0..input.try_get_u32().ok()? {
            let topic = unpack_topic(str::from_utf8(part(input)?).ok()?)?;
            topics.configs.insert(topic.name.clone(), topic);
        }
        let _filter_servers = part(input)?;
        // Release 4 ends here.
        for _ in 0..input.try_get_u32().unwrap_or(0) {
            let mapping: Value = body::decode(part(input)?).ok()?;
            topics.mappings.insert(mapping.get("topic")?.as_str()?.to_owned(), mapping);
        }
        Some(topics)
    }
}

fn part<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = input.try_get_u32().ok()?;
    input.split_off(..length as usize)
}

fn unpack_topic(text: &str) -> Option<TopicConfig> {
    let mut words = text.split(' ');
    Some(TopicConfig {
        name: words.next()?.to_owned(),
        read_queues: words.next()?.parse().ok()?,
        write_queues: words.next()?.parse().ok()?,
        permission: Permission(words.next()?.parse().ok()?),
        ..TopicConfig::default()
    })
}

fn invalid(problem: impl ToString) -> Refusal {
    Refusal::new(ResponseCode::INVALID_PARAMETER, problem)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_packed_registration_reads_whole_and_is_refused_when_cut() {
        let part = |text: &str| [&(text.len() as u32).to_be_bytes(), text.as_bytes()].concat();
        let one = 1_u32.to_be_bytes().to_vec();
        let release_4 =
            [part(r#"{"counter":3}"#), one.clone(), part("orders 4 2 6 SINGLE_TAG {}"), part("[]")]
                .concat();
        let release_5 =
            [release_4.clone(), one, part(r#"{"topic":"orders","currIdMap":{0:1}}"#)].concat();

        let topics = Topics::unpack(&release_5).unwrap();
        assert_eq!(topics.version.counter, 3);
        assert_eq!(
            topics.configs["orders"],
            TopicConfig { write_queues: 2, ..TopicConfig::new("orders", 4) }
        );
        assert_eq!(topics.mappings["orders"]["currIdMap"]["0"], 1);
        assert!(Topics::unpack(&release_4).is_some());
        assert!((0..release_4.len()).all(|length| Topics::unpack(&release_4[..length]).is_none()));
    }
}
