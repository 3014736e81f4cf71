//! gRPC clients as members of the broker's groups, so that it can check back with them, respect
//! their filters and list them for `mqadmin`.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use rocketmq_broker::Broker;
use rocketmq_broker::clients::{
    Client, ConsumeType, Consumer, Language, Link, Notice, Subscription,
};
use tokio::runtime::Handle;

use crate::processor::check;
use crate::proto::settings::PubSub;
use crate::proto::{self, Settings};
use crate::{HalfMessage, Notices, Receive, Session};

#[derive(Default)]
pub(super) struct Members(Mutex<HashMap<String, Member>>);

struct Member {
    client: Client,
    /// The settings that `consumer` was made from.
    settings: Option<Arc<Settings>>,
    consumer: Consumer,
}

impl Members {
    pub fn join(&self, broker: &Broker, session: &Arc<Session>, notices: &Notices) {
        let Some(address) = session.peer() else { return };
        let mut members = self.0.lock();
        let member = members.entry(session.client_id().into()).or_insert_with(|| {
            let link = SessionLink {
                broker_name: broker.settings().broker_name.clone(),
                session: session.clone(),
                notices: notices.clone(),
                runtime: Handle::current(),
            };
            let (id, link) = (session.client_id().into(), Arc::new(link));
            let client = Client {
                id,
                address,
                language: Language::Other,
                version: rocketmq_remoting::VERSION,
                link,
            };
            let consumer = Consumer { consume_type: ConsumeType::Pop, ..Consumer::default() };
            Member { client, settings: None, consumer }
        });
        let settings = session.settings();
        if let Some(new) = settings
            .filter(|new| !member.settings.as_ref().is_some_and(|old| Arc::ptr_eq(old, new)))
        {
            member.adopt(new);
        }
        let (clients, now) = (broker.clients(), broker.clock().now());
        let (client, consumer) = (&member.client, &member.consumer);
        let joined = (session.published_topics().iter())
            .try_for_each(|topic| clients.join_producers(client, topic, now))
            .and(session.group().map_or(Ok(()), |group| {
                clients.join_consumers(client, &group, consumer.clone(), now)
            }));
        if let Err(error) = joined {
            tracing::warn!(%client, %error, "membership refused");
        }
    }

    /// A consumer changes its filter without saying so, other than in its next receive.
    pub fn note_filter(&self, broker: &Broker, receive: &Receive<'_>) {
        let mut members = self.0.lock();
        let Some(Member { client, consumer, .. }) = members.get_mut(receive.client_id) else {
            return;
        };
        if consumer
            .subscriptions
            .get(receive.topic)
            .is_none_or(|known| known.filter != receive.filter)
        {
            let subscription = Subscription { filter: receive.filter.clone(), version: 0 };
            let (mut changed, now) = (consumer.clone(), broker.clock().now());
            changed.subscriptions.insert(receive.topic.into(), subscription);
            match broker.clients().join_consumers(client, &receive.group.name, changed.clone(), now)
            {
                Ok(()) => *consumer = changed,
                Err(error) => tracing::warn!(%client, %error, "subscription refused"),
            }
        }
    }

    pub fn leave(&self, broker: &Broker, client_id: &str) {
        if let Some(member) = self.0.lock().remove(client_id) {
            broker.clients().disconnect(&member.client);
        }
    }
}

impl Member {
    fn adopt(&mut self, settings: Arc<Settings>) {
        self.client.language = match settings.user_agent.as_ref().map(proto::Ua::language) {
            Some(proto::Language::Java) => Language::Java,
            Some(proto::Language::Cpp) => Language::Cpp,
            Some(proto::Language::DotNet) => Language::Dotnet,
            Some(proto::Language::Golang) => Language::Go,
            Some(proto::Language::Rust) => Language::Rust,
            Some(proto::Language::Python) => Language::Python,
            Some(proto::Language::Php) => Language::Php,
            Some(proto::Language::NodeJs) => Language::NodeJs,
            _ => Language::Other,
        };
        if let Some(PubSub::Subscription(declared)) = &settings.pub_sub {
            let parsed = declared.subscriptions.iter().filter_map(|entry| {
                let filter = check::filter(&entry.expression).ok()?;
                Some((check::name_of(&entry.topic).to_owned(), Subscription { filter, version: 0 }))
            });
            self.consumer.subscriptions = parsed.collect();
        }
        self.settings = Some(settings);
    }
}

struct SessionLink {
    broker_name: String,
    session: Arc<Session>,
    notices: Notices,
    runtime: Handle,
}

impl Link for SessionLink {
    fn notify(&self, notice: Notice<'_>) -> bool {
        if !self.session.telemetry.is_open() {
            return false;
        }
        let notices = self.notices.clone();
        match notice {
            // The broker shares out the messages, so members need not know of each other.
            Notice::Rebalance { .. } => {}
            Notice::CheckTransaction { half, .. } => {
                let record = Bytes::copy_from_slice(half.as_bytes());
                let (queue_offset, position) = (half.queue_offset(), half.stamp().position);
                let half = HalfMessage { broker: self.broker_name.clone(), queue_offset, position };
                self.runtime.spawn(async move { notices.check_transaction(&record, &half).await });
            }
            Notice::RevokeLite { client_id, lite_topic, .. } => {
                let (client_id, lite_topic) = (client_id.to_owned(), lite_topic.to_owned());
                self.runtime
                    .spawn(async move { notices.unsubscribe_lite(&client_id, &lite_topic).await });
            }
        }
        true
    }
}
