//! The JSON files under `config/`.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use rocketmq_common::mapping::QueueMapping;
use rocketmq_common::{GroupConfig, TopicConfig};
use rocketmq_remoting::body::{self, BodyError};
use rocketmq_runtime::config::decode_exact_text;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::messaging::import::error::{Obstacles, Result, if_present, unreadable};

/// By name.
type Table<T> = BTreeMap<String, T>;

#[derive(Debug)]
pub(in crate::messaging::import) struct Config {
    pub topics: Table<TopicConfig>,
    pub groups: Table<GroupConfig>,
    /// For each group and topic, a set of bits: what the group may not do.
    pub forbidden: Table<Table<u32>>,
    /// For each topic and group.
    pub modes: Table<Table<RequestMode>>,
    /// Under `topic@group`, the next offset in each queue.
    pub offsets: Table<BTreeMap<u32, i64>>,
    pub(super) delivered_levels: BTreeMap<u32, u64>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(in crate::messaging::import) struct RequestMode {
    pub mode: Mode,
    #[serde(default)]
    pub pop_share_queue_num: i32,
}

#[derive(Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub(in crate::messaging::import) enum Mode {
    Pull,
    Pop,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Topics {
    topic_config_table: Table<TopicConfig>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Mappings {
    topic_queue_mapping_info_map: Table<QueueMapping>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Groups {
    subscription_group_table: Table<GroupConfig>,
    #[serde(default)]
    forbidden_table: Table<Table<u32>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Modes {
    message_request_mode_map: Table<Table<RequestMode>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Offsets<T> {
    offset_table: T,
}

impl Config {
    pub(super) fn read(root: &Path, was_killed: bool, obstacles: &mut Obstacles) -> Result<Self> {
        let folder = Folder { root, was_killed };
        let topics = "config/topics.json";
        let missing = || unreadable(&root.join(topics), "a store of Apache RocketMQ has this file");
        let mut topics: Topics = folder.read(topics)?.ok_or_else(missing)?;
        let mut mappings: Mappings =
            folder.read("config/topicQueueMapping.json")?.unwrap_or_default();
        for (name, topic) in &mut topics.topic_config_table {
            topic.mapping = mappings.topic_queue_mapping_info_map.remove(name).map(Box::new);
        }
        let groups: Groups = folder.read("config/subscriptionGroup.json")?.unwrap_or_default();
        let modes: Modes = folder.read("config/messageRequestMode.json")?.unwrap_or_default();
        let levels: Offsets<_> = folder.read("config/delayOffset.json")?.unwrap_or_default();

        // A broker with `enableLmq` keeps all its offsets in the second, and ignores the first.
        let mut offsets = Vec::new();
        for name in ["config/consumerOffset.json", "config/lmqConsumerOffset.json"] {
            let table = folder.read::<Offsets<Table<_>>>(name)?.unwrap_or_default().offset_table;
            match table.is_empty() {
                true => {}
                false if obstacles.is_left(name) => obstacles.meet(name, "consumer offsets"),
                false => offsets.push((name, table)),
            }
        }
        for (name, _) in offsets.iter().filter(|_| offsets.len() > 1) {
            obstacles.meet(name, "one of two files of offsets; `enableLmq` says which was in use");
        }
        Ok(Self {
            topics: topics.topic_config_table,
            groups: groups.subscription_group_table,
            forbidden: groups.forbidden_table,
            modes: modes.message_request_mode_map,
            offsets: offsets.pop().map(|(_, table)| table).unwrap_or_default(),
            delivered_levels: levels.offset_table,
        })
    }

    pub fn offset(&self, topic: &str, group: &str, queue_id: u32) -> Option<u64> {
        (*self.offsets.get(&format!("{topic}@{group}"))?.get(&queue_id)?).try_into().ok()
    }
}

struct Folder<'a> {
    root: &'a Path,
    was_killed: bool,
}

impl Folder<'_> {
    /// A broker that was killed while it wrote a file has left the one before beside it.
    fn read<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let backup = || parse(&self.root.join(format!("{name}.bak")));
        match parse(&self.root.join(name)) {
            Ok(None) => backup(),
            Err(error) if self.was_killed => backup().ok().flatten().map(Some).ok_or(error),
            parsed => parsed,
        }
    }
}

fn parse<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let decode = |text: String| match text.trim() {
        "" => Err(unreadable(path, "the file is empty")),
        text => body::decode(text.as_bytes()).map_err(|cause| match cause {
            BodyError::Json(cause) => unreadable(path, cause),
            cause => unreadable(path, cause),
        }),
    };
    let text = fs::read(path).and_then(|bytes| decode_exact_text(&bytes));
    if_present(path, text)?.map(decode).transpose()
}
