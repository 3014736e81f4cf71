//! Dead letters, and giving them another try.
//!
//! A group's dead letters are a topic, from which nothing is removed. The group's own offset in that
//! topic parts those that have been redriven or discarded from those that wait.

use std::collections::BTreeSet;
use std::ops::Range;

use rocketmq_stack::client::{self, Message, MessageQueue, Received};
use rocketmq_stack::common::{name, property};
use serde::{Deserialize, Serialize};

use super::groups::is_built_in;
use super::{Operator, Result, each, if_visible};

/// After a crash, at most this many are redriven a second time.
const BATCH: usize = 32;

/// What brokers and clients noted on a message's way, and what would hold it back again.
const OF_THE_FIRST_TRY: &[&str] = &[
    property::CLUSTER,
    property::DELAY_LEVEL,
    property::DELAY_MILLIS,
    property::DELAY_SECONDS,
    property::DELIVER_AT,
    property::FIRST_POP_TIME,
    property::MAX_RECONSUME_TIMES,
    property::PRODUCER_GROUP,
    property::REAL_TOPIC,
    property::RECONSUME_TIMES,
    property::RETRY_TOPIC,
    property::TRANSACTIONAL,
    property::TRANSACTION_CHECK_TIMES,
];

#[derive(Serialize)]
pub struct DeadLetterQueue {
    pub group: String,
    pub waiting: u64,
}

/// Which dead letters get another try.
#[derive(Default, clap::Args, Deserialize)]
#[serde(default)]
pub struct RedriveOptions {
    /// Only the oldest N
    #[arg(short, long, value_name = "N")]
    count: Option<u64>,
    /// Go ahead even if other groups get them a second time
    #[arg(long)]
    other_groups_too: bool,
}

/// The way back to a group.
enum Way {
    /// Its retry topic, which no other group reads.
    Retry,
    /// Each message's own topic. These are the ones that have been found safe.
    Topic(BTreeSet<String>),
}

impl Operator {
    /// The groups that have had dead letters.
    pub async fn dead_letter_queues(&self) -> Result<Vec<DeadLetterQueue>> {
        let topics = self.admin.topics().await?;
        let groups: Vec<_> =
            topics.iter().filter_map(|it| it.strip_prefix(name::DEAD_LETTER_PREFIX)).collect();
        let queues = each(&groups, |group| self.dead_letter_queue(group)).await?;
        Ok(queues.into_iter().flatten().collect())
    }

    pub(super) async fn dead_letter_queue(&self, group: &str) -> Result<Option<DeadLetterQueue>> {
        let waiting = if_visible(self.waiting(group).await)?;
        let count =
            |queues: Vec<(_, Range<u64>)>| queues.iter().map(|(_, it)| it.end - it.start).sum();
        Ok(waiting.map(|queues| DeadLetterQueue { group: group.into(), waiting: count(queues) }))
    }

    /// The first `count` that wait, in the order in which they would be redriven.
    pub async fn dead_letters(&self, group: &str, count: usize) -> Result<Vec<Received>> {
        let mut letters = Vec::new();
        for (queue, offsets) in self.waiting(group).await? {
            letters.extend(self.first_of(&queue, offsets, count - letters.len()).await?);
        }
        if letters.is_empty() {
            self.check_group_exists(group).await?;
        }
        Ok(letters)
    }

    /// Delivers waiting dead letters to their group again, and says how many.
    pub async fn redrive(&self, group: &str, redrive: &RedriveOptions) -> Result<u64> {
        let pulls = self.group(group).await?.reads_its_retry_topic();
        let mut way = if pulls { Way::Retry } else { Way::Topic(BTreeSet::new()) };
        let (wanted, mut done) = (redrive.count.unwrap_or(u64::MAX), 0);
        for (queue, mut offsets) in self.waiting(group).await? {
            // Whoever may not mark them must learn so before any has been sent.
            self.admin.commit(group, &queue, offsets.start).await?;
            while done < wanted && !offsets.is_empty() {
                let count = (wanted - done).min(BATCH as u64) as usize;
                let letters = self.first_of(&queue, offsets.clone(), count).await?;
                if letters.is_empty() {
                    break;
                }
                let mut outcome = Ok(());
                for letter in &letters {
                    outcome = self.resend(group, letter, &mut way, redrive).await;
                    if outcome.is_err() {
                        break;
                    }
                    (offsets.start, done) = (letter.queue_offset() + 1, done + 1);
                }
                self.admin.commit(group, &queue, offsets.start).await?;
                match outcome {
                    Err(error) if done > 0 => Err(format!("{done} redriven, and then: {error}"))?,
                    outcome => outcome?,
                }
            }
        }
        Ok(done)
    }

    /// Gives up the oldest `count` that wait, and says how many there were.
    pub async fn discard(&self, group: &str, count: Option<u64>) -> Result<u64> {
        self.check_group_exists(group).await?;
        let (wanted, mut done) = (count.unwrap_or(u64::MAX), 0);
        for (queue, offsets) in self.waiting(group).await? {
            let here = (offsets.end - offsets.start).min(wanted - done);
            self.admin.commit(group, &queue, offsets.start + here).await?;
            done += here;
        }
        Ok(done)
    }

    async fn resend(
        &self,
        group: &str,
        letter: &Received,
        way: &mut Way,
        redrive: &RedriveOptions,
    ) -> Result<()> {
        let (Way::Topic(safe), topic) = (way, letter.record().message().origin()) else {
            return Ok(self.admin.retry(group, letter).await?);
        };
        if name::owning_group(topic).is_some() {
            return Err(format!("the dead letter {} names no topic to go to", letter.id()).into());
        }
        if safe.insert(topic.into()) {
            // A send would create a topic that has been deleted.
            self.client.fetch_route(topic).await?;
            if !redrive.other_groups_too {
                self.check_is_only_reader(group, topic).await?;
            }
        }
        let record = letter.record();
        let kept = record.properties().without(OF_THE_FIRST_TRY);
        let mut message = Message::new(topic, letter.body()?).flag(record.message().flag);
        for (name, value) in kept.view().iter() {
            message = message.property(name, value);
        }
        self.client.producer().send(&message).await?;
        Ok(())
    }

    async fn check_is_only_reader(&self, group: &str, topic: &str) -> Result<()> {
        let mut others = Vec::from_iter(self.admin.groups_of(topic).await?);
        others.retain(|other| other != group && !is_built_in(other));
        if others.is_empty() {
            return Ok(());
        }
        let problem = format!(
            "{group} reads no retry topic, so its dead letters must go back to {topic}, where {} \
             would get them a second time; choose `other-groups-too` to allow that",
            others.join(", ")
        );
        Err(problem.into())
    }

    /// The offsets of the dead letters that wait, on each broker.
    async fn waiting(&self, group: &str) -> client::Result<Vec<(MessageQueue, Range<u64>)>> {
        let progress = match self.admin.progress(group, &name::dead_letter_topic(group)).await {
            Err(client::Error::TopicNotFound(_)) => return Ok(Vec::new()),
            progress => progress?,
        };
        let offsets =
            progress.into_iter().map(|(queue, it)| (queue, it.consumer_offset..it.broker_offset));
        Ok(offsets.filter(|(_, offsets)| !offsets.is_empty()).collect())
    }
}
