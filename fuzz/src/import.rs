//! Importing a store of Apache RocketMQ in which one file is not what its broker wrote.

use std::collections::BTreeMap;
use std::fs;
use std::sync::{Arc, LazyLock};

use bytes::BufMut;
use rocketmq_broker::import::{Import, ImportError, Summary};
use rocketmq_broker::{LocalDisk, StoreSurvey};
use rocketmq_common::{Message, Record, Stamp, Timestamp};

const LOG: &str = "commitlog/00000000000000000000";
/// In an input's first byte, whose rest picks the file.
const WAS_KILLED: u8 = 0x80;
const STORED_AT: u64 = 1_600_000_000_000;

const CONFIG: [(&str, &str); 6] = [
    (
        "topics",
        r#"{"topicConfigTable":{"%RETRY%g_t":{"readQueueNums":1,"writeQueueNums":1},
        "t":{"readQueueNums":1,"writeQueueNums":1,"attributes":{"message.type":"MIXED"}}}}"#,
    ),
    ("subscriptionGroup", r#"{"subscriptionGroupTable":{"g":{}},"forbiddenTable":{"g":{"t":4}}}"#),
    ("consumerOffset", r#"{"offsetTable":{"t@g":{0:2},"%RETRY%g_t@g":{0:0},"t@gone":{0:1}}}"#),
    ("delayOffset", r#"{"offsetTable":{1:0}}"#),
    ("messageRequestMode", r#"{"messageRequestModeMap":{"t":{"g":{"mode":"POP"}}}}"#),
    (
        "topicQueueMapping",
        r#"{"topicQueueMappingInfoMap":{"t":{"totalQueues":1,"hostedQueues":{0:[{"gen":0}]}}}}"#,
    ),
];

/// The topic, body and properties of each record, with `=` and `;` for the separators.
const RECORDS: [(&str, &str, &str); 11] = [
    ("t", "a", "UNIQ_KEY=A;TAGS=x;KEYS=k l;__SHARDINGKEY=s"),
    ("t", "b", "__LITE_TOPIC=l;INNER_MULTI_DISPATCH=%LMQ%$t$l;INNER_MULTI_QUEUE_OFFSET=0"),
    ("%RETRY%g_t", "a", "UNIQ_KEY=A"),
    ("%RETRY%g_t", "c", "UNIQ_KEY=C"),
    ("SCHEDULE_TOPIC_XXXX", "d", "REAL_TOPIC=t;REAL_QID=0"),
    ("rmq_sys_wheel_timer", "e", "REAL_TOPIC=t;REAL_QID=0;TIMER_OUT_MS=1700000000000"),
    ("rmq_sys_wheel_timer", "", "REAL_TOPIC=t;TIMER_DEL_UNIQKEY=t+E"),
    ("RMQ_SYS_TRANS_HALF_TOPIC", "f", "REAL_TOPIC=t;REAL_QID=0;CHECK_IMMUNITY_TIME_IN_SECONDS=9"),
    ("RMQ_SYS_TRANS_OP_HALF_TOPIC", "5,6", ""),
    ("rmq_sys_REVIVE_LOG_c", r#"{"t":"t","c":"g","q":0,"so":0,"pt":1,"n":1,"d":[0],"it":9}"#, ""),
    ("rmq_sys_REVIVE_LOG_c", r#"{"t":"t","c":"g","q":0,"so":0,"pt":1,"aol":[1]}"#, "TAGS=bAck"),
];

static FILES: LazyLock<BTreeMap<String, Vec<u8>>> = LazyLock::new(|| {
    let config = CONFIG.map(|(name, json)| (format!("config/{name}.json"), json.into()));
    let (mut files, mut log) = (BTreeMap::<_, Vec<u8>>::from(config), Vec::new());
    for (topic, body, properties) in RECORDS {
        let position = log.len() as u64;
        if topic.ends_with("timer") {
            let units = files.entry(format!("timerlog/{:020}", 0)).or_default();
            for (width, number) in [(4, 52), (8, 0), (4, 1), (8, STORED_AT), (4, 9), (8, position)]
            {
                units.put_uint(number, width);
            }
            units.put_bytes(0, 16);
        }
        let queue = files.entry(format!("consumequeue/{topic}/0/{:020}", 0)).or_default();
        let (queue_offset, stored_at) = (queue.len() as u64 / 20, Timestamp(STORED_AT));
        let properties = properties.replace('=', "\u{1}").replace(';', "\u{2}");
        let message = Message::new(topic, body.as_bytes()).with_properties(&properties);
        message.encode(&Stamp { queue_offset, position, stored_at, ..Stamp::default() }, &mut log);
        queue.put_u64(position);
        queue.put_u32(message.record_size() as u32);
        queue.put_u64(STORED_AT);
    }
    log.extend(b"\0\0\0\x08\xCB\xD4\x31\x94");
    files.insert(LOG.into(), log);
    files.insert("checkpoint".into(), STORED_AT.to_be_bytes().repeat(3));
    files.insert("config/timercheck".into(), vec![0; 32]);
    files
});

/// Whatever is imported must be a sound store.
pub fn import(input: &[u8]) {
    drop(try_import(input));
}

fn try_import(input: &[u8]) -> Result<Summary, ImportError> {
    let (&choice, contents) = input.split_first().unwrap_or((&0, &[]));
    let scratch = tempfile::tempdir().unwrap();
    let import = Import::new(scratch.path().join("apache"), scratch.path().join("ours"));
    for (place, (name, sound)) in FILES.iter().enumerate() {
        // Values past the last file stand for the log, which has most to explore.
        let chosen = usize::from(choice % WAS_KILLED);
        let contents = match (name == LOG, chosen == place) {
            (true, is_it) if is_it || chosen >= FILES.len() => &signed(contents.into()),
            (false, true) => contents,
            _ => sound,
        };
        let path = import.source.join(name);
        fs::create_dir_all(path.parent().unwrap())
            .and_then(|()| fs::write(path, contents))
            .unwrap();
    }
    if choice & WAS_KILLED != 0 {
        fs::write(import.source.join("abort"), "").unwrap();
    }

    let summary = import.run(|_| ())?;
    let disk = Arc::new(LocalDisk::open(&import.target).unwrap());
    let faults = StoreSurvey::verify(disk, |_, _| ()).unwrap().faults;
    assert!(faults.is_empty(), "{faults:?}");
    Ok(summary)
}

/// Gives each record the checksum of its body, and its own position.
fn signed(mut log: Vec<u8>) -> Vec<u8> {
    let mut position = 0;
    while let Ok(record) = Record::parse(&log[position..]) {
        let (checksum, size) = (crc32fast::hash(record.body()), record.as_bytes().len());
        (&mut log[position + 8..]).put_u32(checksum & 0x7FFF_FFFF);
        (&mut log[position + 28..]).put_u64(position as u64);
        position += size;
    }
    log
}

pub fn seeds() -> Vec<Vec<u8>> {
    let seed = |choice: u8, file: &[u8]| [&[choice], file].concat();
    let mut seeds =
        Vec::from_iter((0..).zip(FILES.values()).map(|(place, file)| seed(place, file)));
    let summary = try_import(&seeds[0]).unwrap();
    assert_eq!((summary.timers, summary.transactions, summary.unacknowledged), (2, 1, 2));
    seeds.extend([100, 100 | WAS_KILLED].map(|choice| seed(choice, &FILES[LOG])));
    seeds
}
