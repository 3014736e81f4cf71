//! The lite consumer: pops from a changing set of lite topics under one parent.

use rocketmq_common::name;
use rocketmq_remoting::RequestCode;
use rocketmq_remoting::body::{LiteAction, OffsetKind, OffsetOption};

use super::{Delivery, PopBuilder, PopConsumer};
use crate::membership::LiteTopics;
use crate::{Error, Result};

/// Takes messages on lease from the lite topics that it subscribes to, in order within each.
pub struct LiteConsumer {
    pub(super) consumer: PopConsumer,
    lite_topics: LiteTopics,
}

/// Where a subscription to a lite topic starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LiteStart {
    /// Where the group left off.
    #[default]
    Resume,
    /// At the oldest message.
    Oldest,
    /// After the newest message.
    End,
    /// At this offset.
    Offset(u32),
    /// This many messages before the end.
    Tail(u32),
}

impl PopBuilder {
    /// Joins the group as a consumer of the lite topics under the topic, none of them yet.
    ///
    /// Apache's brokers need the group's attribute `lite.bind.topic` to name that topic.
    pub async fn start_lite(self) -> Result<LiteConsumer> {
        if !self.terms.filter.is_all() || self.terms.skips_backlog {
            return Err(Error::invalid(
                "a lite consumer takes no filter, and each subscription says where it starts",
            ));
        }
        let lite_topics = LiteTopics::default();
        Ok(LiteConsumer { consumer: self.join(Some(lite_topics.clone())).await?, lite_topics })
    }
}

impl LiteConsumer {
    /// Subscribes to a lite topic, which need not exist yet.
    pub async fn subscribe(&self, lite_topic: &str, start: LiteStart) -> Result<()> {
        let (kind, value) = match start {
            LiteStart::Resume => (OffsetKind::Policy, 0),
            LiteStart::Oldest => (OffsetKind::Policy, 1),
            LiteStart::End => (OffsetKind::Policy, 2),
            LiteStart::Offset(offset) => (OffsetKind::Offset, offset.into()),
            LiteStart::Tail(count) => (OffsetKind::Tail, count.into()),
        };
        self.change(LiteAction::Add, lite_topic, Some(OffsetOption { kind, value })).await
    }

    /// Ends a subscription. The next pop may still bring messages that a broker had set aside.
    pub async fn unsubscribe(&self, lite_topic: &str) -> Result<()> {
        self.change(LiteAction::Remove, lite_topic, None).await
    }

    /// The lite topics subscribed to. In an exclusive group, another member can take one away.
    pub fn subscriptions(&self) -> Vec<String> {
        self.lite_topics.lock().iter().cloned().collect()
    }

    /// As [`PopConsumer::pop`].
    pub async fn pop(&mut self) -> Result<Vec<Delivery>> {
        self.consumer.pop().await
    }

    /// As [`PopConsumer::receive`].
    pub async fn receive(&mut self) -> Result<Delivery> {
        self.consumer.receive().await
    }

    /// If this stops half way, the next heartbeat restores the old list on every broker.
    async fn change(
        &self,
        action: LiteAction,
        lite_topic: &str,
        start: Option<OffsetOption>,
    ) -> Result<()> {
        name::check_lite_topic(lite_topic)?;
        let (member, source) = (&self.consumer.membership.member, &self.consumer.source);
        let route = source.client.route(&source.topic).await?;
        for broker in route.brokers() {
            member.be_known_to(broker).await?;
        }
        let _turn = member.lite_turn.lock().await;
        let change = member.lite_change(action, vec![lite_topic.to_owned()], start);
        for broker in route.brokers() {
            source.client.ask(broker, &RequestCode::LiteSubscriptionCtl, &change).await?;
        }
        match action {
            LiteAction::Add => self.lite_topics.lock().insert(lite_topic.to_owned()),
            _ => self.lite_topics.lock().remove(lite_topic),
        };
        Ok(())
    }
}
