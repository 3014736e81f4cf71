//! The other brokers that hold stretches of static topics, and forgetting those that have expired.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use rocketmq_common::mapping::Stretch;
use rocketmq_remoting::header::{GetMaxOffset, GetMinOffset, OffsetReply};
use rocketmq_remoting::{FieldSink, Fields, Frame, Pool, Request};

use super::IS_LOGICAL;
use crate::config::ConfigError;
use crate::front::{Outcome, codes};
use crate::registration::Announcer;
use crate::{Broker, QueueRef};

/// Clients give up after 3 s, and should hear why.
const PATIENCE: Duration = Duration::from_millis(2500);
const PRUNING_PERIOD: Duration = Duration::from_mins(10);

#[derive(Clone)]
pub(in crate::front) struct Peers {
    announcer: Announcer,
    /// A broker that trusts no authority cannot call over TLS, and may never need to.
    pool: Result<Arc<Pool>, ConfigError>,
    /// By broker name, until a call fails.
    addresses: Arc<Mutex<HashMap<String, String>>>,
}

impl Peers {
    pub fn new(announcer: Announcer, pool: Result<Arc<Pool>, ConfigError>) -> Self {
        Self { announcer, pool, addresses: Arc::default() }
    }

    /// Asks the master that holds `stretch` about its own queue.
    pub(super) async fn call(
        &self,
        topic: &str,
        stretch: &Stretch,
        request: &impl Request,
    ) -> Outcome<Frame> {
        let name = &stretch.broker_name;
        let failed = |why: &dyn std::fmt::Display| {
            codes::failed(format!("{name} holds an earlier part of the queue: {why}"))
        };
        let pool = self.pool.as_ref().map_err(|error| failed(error))?;
        let known = self.addresses.lock().get(name).cloned();
        let address = match known {
            Some(address) => address,
            None => {
                let brokers = self.announcer.route(topic).await.unwrap_or_default().brokers;
                let holder = brokers.iter().find(|broker| broker.broker_name == *name);
                let master = holder.and_then(|broker| broker.master());
                master.ok_or_else(|| failed(&"no name server knows its master"))?.to_owned()
            }
        };
        let mut fields = Fields::default();
        request.write_fields(&mut fields);
        fields.put(IS_LOGICAL, "false");
        let reply = pool.call(&address, &(request.code(), &fields), &[], PATIENCE).await;
        match reply {
            Ok(_) => self.addresses.lock().insert(name.clone(), address),
            Err(_) => self.addresses.lock().remove(name),
        };
        reply.map_err(|error| failed(&error))
    }

    pub async fn keep_pruning(&self, broker: &Broker) {
        loop {
            tokio::time::sleep(PRUNING_PERIOD).await;
            if let Err(error) = self.prune(broker).await {
                tracing::debug!(%error, "the history of a static topic stays for now");
            }
        }
    }

    /// Forgets the oldest stretches that hold no message, so that their brokers are needed no more.
    /// A failure holds up no other queue; the last is returned.
    pub async fn prune(&self, broker: &Broker) -> Outcome<()> {
        let mut outcome = Ok(());
        for topic in broker.static_topics() {
            if let Some(mapping) = &topic.mapping {
                for (id, _) in mapping.leading() {
                    outcome = self
                        .prune_queue(broker, &topic.name, id, &mapping.queues[&id])
                        .await
                        .and(outcome);
                }
            }
        }
        outcome
    }

    async fn prune_queue(
        &self,
        broker: &Broker,
        topic: &str,
        id: u32,
        stretches: &[Stretch],
    ) -> Outcome<()> {
        for (stretch, next) in stretches.iter().zip(&stretches[1..]) {
            if !next.is_placed() || !self.is_empty(broker, topic, stretch).await? {
                break;
            }
            broker.forget_stretch(topic, id, stretch.generation)?.stored().await?;
        }
        Ok(())
    }

    async fn is_empty(&self, broker: &Broker, topic: &str, stretch: &Stretch) -> Outcome<bool> {
        if stretch.broker_name == broker.settings().broker_name {
            return Ok(broker.offsets(QueueRef { topic, queue_id: stretch.queue_id })?.is_empty());
        }
        let queue_id = stretch.queue_id as i32;
        let min = self.call(topic, stretch, &GetMinOffset { topic, queue_id }).await?.success()?;
        let max = self.call(topic, stretch, &GetMaxOffset { topic, queue_id }).await?.success()?;
        Ok(min.header::<OffsetReply>()? == max.header()?)
    }
}
