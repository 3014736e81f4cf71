//! Holding what the broker shows against the model.

use rocketmq_broker::{Broker, KeyKind, KeyQuery, QueueRef, Verdict};
use rocketmq_common::Timestamp;

use super::model::*;
use super::play::{DOOMED, LONGEST_DELAY, LONGEST_LEASE, Outcome, World};
use crate::rig::{QUEUE, SECOND, TOPIC, read, stored};

impl World<'_> {
    /// Where each of [`QUEUES`] begins.
    pub fn starts(&self) -> [u64; QUEUES.len()] {
        QUEUES.map(|queue| self.broker.offsets(queue).map_or(0, |offsets| offsets.start))
    }

    /// Waits until all is stored, and reads what is new. Since that follows every move of the clock,
    /// no message can come and expire unseen.
    pub async fn observe(&self) -> Outcome {
        self.broker.ensure_group("reader")?.stored().await?;
        self.model().flush();
        for (at, (queue, start)) in QUEUES.into_iter().zip(self.starts()).enumerate() {
            let known = self.model().seen[at].len() as u64;
            assert!(start <= known, "{queue:?} has skipped offsets");
            read(self.broker, queue, known)
                .await?
                .into_iter()
                .for_each(|new| self.model().see(at, new));
            let model = self.model();
            let newest_expired = model.seen[at][..start as usize].last();
            assert!(newest_expired.is_none_or(|m| m.stamp.stored_at + RETENTION <= model.now));
        }
        for message in read(self.broker, QueueRef { topic: DOOMED, queue_id: 0 }, 0).await? {
            assert_eq!(message.body, self.broker.topic(DOOMED)?.sys_flag.to_string());
        }
        self.check_promises(Timestamp(0));
        let model = self.model();
        for batch in &model.batches {
            let stored = batch.map(|id| model.is_in(id, TOPIC));
            assert!(stored == [true; 3] || stored == [false; 3], "the batch {batch:?} is torn");
        }
        Ok(())
    }

    /// Everything that was confirmed, and due by `time`, has been published.
    fn check_promises(&self, time: Timestamp) {
        for ((id, topic), promise) in &self.model().promises {
            let is_owed = promise.certainty == Certainty::Sure && promise.not_before <= time;
            assert!(promise.kept || !is_owed, "{id} is missing from {topic}");
        }
    }

    /// Whatever was seen before the crash is still there, at the same offset.
    pub async fn check_recovery(&self) -> Outcome {
        for (at, (queue, start)) in QUEUES.into_iter().zip(self.starts()).enumerate() {
            let (found, model) = (read(self.broker, queue, 0).await?, self.model());
            let end = self.broker.offsets(queue).map_or(0, |offsets| offsets.end);
            assert!(end >= model.seen[at].len() as u64, "{queue:?} would use an offset again");
            let known = model.seen[at].iter().skip(start as usize);
            known.zip(&found).for_each(|(known, found)| assert_eq!(known, found));
        }
        let registers: Vec<_> = self.model().registers.keys().copied().collect();
        for register in registers {
            self.model().read_back(register, value(self.broker, register));
        }
        self.observe().await
    }

    /// Lets every deadline pass, with consumers and producers that now do their part.
    pub async fn collect_debts(&self) -> Outcome {
        // No background work runs yet, so what is unread has no chance to expire.
        self.advance(LONGEST_LEASE + SECOND);
        for group in Group::ALL {
            while let ids @ [_, ..] = &self.pop(group, 32).await?[..] {
                let acks = ids.iter().map(|&id| self.finish(group, id, false));
                futures_util::future::try_join_all(acks).await?;
            }
        }
        self.observe().await?;
        self.check_consumed();

        let halves: Vec<_> = self.model().halves.keys().copied().collect();
        futures_util::future::try_join_all(halves.iter().map(|&id| self.end(id, Verdict::Commit)))
            .await?;
        self.observe().await?;
        self.advance(LONGEST_DELAY);
        self.broker.catch_up().await?;
        self.observe().await?;
        self.check_promises(Timestamp::NEVER);
        assert_eq!(self.broker.status().pending_timers, 0);
        self.check_halves();
        self.check_look_up().await
    }

    fn check_consumed(&self) {
        let (model, starts) = (self.model(), self.starts());
        for group in Group::ALL {
            for queue in group.queues() {
                for (offset, message) in (0..).zip(&model.seen[queue]) {
                    let is_lost = model.is_unfinished(group, message, offset < starts[queue]);
                    assert!(!is_lost, "{} never came back to {group:?}", id_of(message));
                }
            }
        }
    }

    fn check_halves(&self) {
        let model = self.model();
        for (&id, half) in &model.halves {
            let ends = [TOPIC, DISCARDS].iter().filter(|topic| model.is_in(id, topic)).count();
            assert!(ends == 1 || (ends == 0 && half.may_be_rolled_back), "{id} has {ends} ends");
        }
    }

    async fn check_look_up(&self) -> Outcome {
        let readable = self.model().seen[0].get(self.starts()[0] as usize).cloned();
        let Some(oldest) = readable else { return Ok(()) };
        let (key, ever) = (&id_of(&oldest).to_string(), Timestamp(0)..=Timestamp::NEVER);
        let query =
            KeyQuery { topic: TOPIC, key, kind: KeyKind::UniqueId, stored: ever, max_messages: 9 };
        assert_eq!(stored(&self.broker.find_messages(&query).await?), [oldest]);
        Ok(())
    }
}

fn value(broker: &Broker, register: Register) -> Option<u64> {
    match register {
        Register::CommittedOffset => broker.committed_offset("pull", QUEUE),
        Register::ResetOffset => broker.committed_offset("reset", QUEUE),
        Register::GroupSetting => broker.group("tuned").ok().map(|group| group.broker_id),
        Register::Terms => Some(broker.terms("pull", TOPIC).pop_share as u64).filter(|&n| n > 0),
        Register::Incarnation => broker.topic(DOOMED).ok().map(|topic| topic.sys_flag as u64),
    }
}

/// All that a broker shows of itself, as text.
pub async fn state(broker: &Broker) -> String {
    let (mut status, lite) = (broker.status(), broker.lite_topics(TOPIC, "", usize::MAX).ok());
    // It is only a bound until the timers have been listed.
    status.timers_overdue = Default::default();
    // A checkpoint does not know of the rewrites that came after it.
    (status.positions.start, status.log_bytes) = (0, 0);
    let tables = (broker.topics(), broker.groups(), broker.consumption(None, None));
    let mut queues = Vec::new();
    for queue in QUEUES {
        let messages = read(broker, queue, 0).await.unwrap();
        queues.push((broker.offsets(queue).ok(), Vec::from_iter(messages.iter().map(|m| m.stamp))));
    }
    format!("{status:?} {lite:?} {tables:?} {queues:?}")
}
