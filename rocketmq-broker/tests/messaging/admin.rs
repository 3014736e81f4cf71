//! Topics and groups.

use rocketmq_broker::{Error, Terms};
use rocketmq_common::{GroupConfig, MessageType, TopicConfig};

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn topics_groups_terms_and_offsets_outlive_retention_and_a_restart() {
    let mut rig = Rig::new().await;
    rig.put_all(&["a", "b"]).await;
    rig.edit_group(|group| group.max_retries = 3).await;
    drop(rig.set_terms(GROUP, TOPIC, |terms| terms.pop = true));
    rig.commit(1).await;
    let before = (rig.topics(), rig.groups());
    rig.outlive_retention().await;
    rig.cut_power().await;

    assert_eq!((rig.topics(), rig.groups()), before);
    assert_eq!(rig.terms(GROUP, TOPIC), Terms { pop: true, ..Terms::default() });
    assert_eq!(rig.committed_offset(GROUP, QUEUE), Some(1));
    assert_eq!(rig.offsets(QUEUE).unwrap(), 2..2);
}

#[tokio::test]
async fn a_topic_that_is_made_again_has_neither_messages_nor_offsets() {
    let rig = Rig::new().await;
    rig.put("old", &[]).await;
    rig.commit(1).await;
    drop(rig.delete_topic(TOPIC));
    rig.make_topic(TOPIC, 1).await;
    assert_eq!((rig.offsets(QUEUE).unwrap(), rig.committed_offset(GROUP, QUEUE)), (0..0, None));
}

#[tokio::test]
async fn a_deleted_group_leaves_its_offsets_only_if_asked_to() {
    for (keep_offsets, offset) in [(true, Some(1)), (false, None)] {
        let rig = Rig::new().await;
        rig.commit(1).await;
        drop(rig.delete_group(GROUP, keep_offsets));
        assert_refused!(rig.group(GROUP), Error::GroupNotFound(_), GROUP);
        rig.edit_group(|_| ()).await;
        assert_eq!(rig.committed_offset(GROUP, QUEUE), offset);
    }
}

#[tokio::test]
async fn attributes_are_a_list_of_changes() {
    let rig = Rig::new().await;
    let change = async |name: &str, value: &str| {
        rig.edit_topic(|topic| topic.attributes = [(name.into(), value.into())].into()).await;
        let topic = rig.topic(TOPIC).unwrap();
        (topic.message_type(), topic.attributes.len())
    };
    assert_eq!(change("+lite.topic.expiration", "5").await, (MessageType::Mixed, 2));
    assert_eq!(change("-message.type", "").await, (MessageType::Normal, 1));
}

#[tokio::test]
async fn a_bad_topic_or_group_is_refused_with_its_cause() {
    let rig = Rig::new().await;
    let with = |name: &str, value: &str| {
        let attributes = [(name.into(), value.into())].into();
        rig.put_topic(TopicConfig { attributes, ..TopicConfig::new("new", 1) })
    };
    assert_refused!(with("+colour", "red"), Error::Invalid(_), "no attribute is called \"colour\"");
    assert_refused!(with("+message.type", "fifo"), Error::Invalid(_), "NORMAL or FIFO");
    assert_refused!(rig.put_topic(TopicConfig::new("a b", 1)), Error::Name(_), "holds ' '");
    assert_refused!(rig.put_topic(TopicConfig::new("new", u32::MAX)), Error::Invalid(_), "65536");
    assert_refused!(rig.delete_topic("TRANS_CHECK_MAX_TIME_TOPIC"), Error::Invalid(_), "own");
    assert_refused!(rig.put_group(GroupConfig::new("g".repeat(121))), Error::Name(_), "120");
    assert_refused!(rig.topic("new"), Error::TopicNotFound(_), "new");
}
