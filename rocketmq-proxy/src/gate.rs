//! What every request passes, whichever port it came to: a permit, authorization, hooks, metrics
//! and a span.

use std::future::pending;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use rocketmq_remoting::Frame;
use rocketmq_runtime::observe::{SpanContext, TRACEPARENT, Tracer};
use tokio::sync::{Semaphore, SemaphorePermit};
use tonic::metadata::MetadataMap;

use crate::config::RuntimeConfig;
use crate::metrics::labels;
use crate::proto::Code;
use crate::{ProxyError, ProxyMetrics, ProxyResult};

/// Shorter than clients' time-out of 3 s, so that they learn why and know that nothing was run.
const PERMIT_WAIT: Duration = Duration::from_secs(2);

/// The two ways in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Protocol {
    /// The 5.x clients' protocol.
    Grpc,
    /// The classic one.
    Remoting,
}

/// The part of a request that carries its credentials.
#[derive(Clone, Copy)]
pub enum Envelope<'a> {
    /// The metadata of a gRPC call: `authorization`, `x-mq-date-time`, `x-mq-client-id` and so on.
    Grpc(&'a MetadataMap),
    /// A whole remoting request, since its signature covers all of it.
    Remoting(&'a Frame),
}

/// A request, as authorization and hooks see it. Nothing in it has been validated yet.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Call<'a> {
    /// The name of the RPC, or of the remoting [`RequestCode`](rocketmq_remoting::RequestCode).
    pub operation: &'static str,
    /// Where it came from.
    pub peer: SocketAddr,
    /// The topics that it is about. Those in the body of a remoting request are not listed.
    pub topics: &'a [&'a str],
    /// The consumer group that it is about, with the same exception.
    pub group: Option<&'a str>,
    /// Its credentials.
    pub envelope: Envelope<'a>,
}

impl Call<'_> {
    /// The operation of a broker's check-back to a remoting producer, which shows that producer a
    /// half message. The envelope is the producer's last heartbeat.
    pub const CHECK_BACK: &'static str = "CheckTransaction";

    /// The port that it came to.
    pub fn protocol(&self) -> Protocol {
        match self.envelope {
            Envelope::Grpc(_) => Protocol::Grpc,
            Envelope::Remoting(_) => Protocol::Remoting,
        }
    }
}

/// How a request ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It was served.
    Succeeded,
    /// It was refused or it failed, with this status code of its own protocol.
    Failed(i32),
    /// The client did not wait for the answer.
    Abandoned,
}

/// Decides who may do what. A request that it refuses reaches no hook's `before` and no broker.
#[async_trait]
pub trait ProxyAuthRuntime: Send + Sync + 'static {
    /// Lets the request through, or says why not, usually with [`Code::Unauthorized`].
    async fn authorize(&self, call: &Call<'_>) -> ProxyResult<()>;

    /// Waits until a request that was let through would no longer be. That ends it, if it is a
    /// waiting poll or a telemetry stream.
    async fn revoked(&self, _call: &Call<'_>) -> ProxyError {
        pending().await
    }
}

/// Runs around every request.
#[async_trait]
pub trait ProxyHook: Send + Sync + 'static {
    /// Runs before an authorized request. An error refuses it.
    async fn before(&self, _call: &Call<'_>) -> ProxyResult<()> {
        Ok(())
    }

    /// Runs once a request has ended, in whatever way. It must not block.
    fn after(&self, _call: &Call<'_>, _outcome: Outcome, _took: Duration) {}
}

/// Requests of one area cannot crowd out those of another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Area {
    Route,
    Producer,
    Consumer,
    /// A consumer's request that gives its permit back before it waits. Otherwise idle consumers
    /// would keep out the acks of busy ones.
    LongPoll,
    ClientManager,
}

pub(crate) struct Gate {
    route: Semaphore,
    producer: Semaphore,
    consumer: Semaphore,
    client_manager: Semaphore,
    auth: Option<Arc<dyn ProxyAuthRuntime>>,
    hooks: Vec<Arc<dyn ProxyHook>>,
    metrics: ProxyMetrics,
    tracer: Option<Tracer>,
}

/// A request in progress. Dropping it reports the outcome.
pub(crate) struct Passage<'a> {
    gate: &'a Gate,
    call: &'a Call<'a>,
    began: Instant,
    permit: Option<SemaphorePermit<'a>>,
    /// The client's span.
    parent: Option<SpanContext>,
    pub outcome: Outcome,
}

impl Gate {
    pub fn new(
        config: &RuntimeConfig,
        auth: Option<Arc<dyn ProxyAuthRuntime>>,
        hooks: Vec<Arc<dyn ProxyHook>>,
        metrics: ProxyMetrics,
        tracer: Option<Tracer>,
    ) -> Self {
        let permits = |count: usize| Semaphore::new(count.min(Semaphore::MAX_PERMITS));
        Self {
            route: permits(config.route_permits),
            producer: permits(config.producer_permits),
            consumer: permits(config.consumer_permits),
            client_manager: permits(config.client_manager_permits),
            auth,
            hooks,
            metrics,
            tracer,
        }
    }

    /// `in_message` finds the trace context of the first message that `call` brings.
    pub fn begin<'a, 'm>(
        &'a self,
        call: &'a Call<'a>,
        in_message: impl FnOnce() -> Option<&'m str>,
    ) -> Passage<'a> {
        self.metrics.begin(call.protocol(), call.operation);
        let parent = self.tracer.as_ref().and_then(|tracer| {
            let in_envelope = match call.envelope {
                Envelope::Grpc(metadata) => {
                    metadata.get(TRACEPARENT).and_then(|it| it.to_str().ok())
                }
                Envelope::Remoting(frame) => frame.fields.get(TRACEPARENT),
            };
            tracer.parent([in_envelope, in_message()].into_iter().flatten())
        });
        let outcome = Outcome::Abandoned;
        Passage { gate: self, call, began: Instant::now(), permit: None, parent, outcome }
    }

    /// Asks the auth runtime alone.
    pub async fn authorize(&self, call: &Call<'_>) -> ProxyResult<()> {
        match &self.auth {
            Some(auth) => auth.authorize(call).await,
            None => Ok(()),
        }
    }

    /// Waits for `work`, unless the right to `call` goes first.
    pub async fn unless_revoked<T>(
        &self,
        call: &Call<'_>,
        work: impl Future<Output = T>,
    ) -> ProxyResult<T> {
        let Some(auth) = &self.auth else { return Ok(work.await) };
        tokio::select! {
            biased;
            refusal = auth.revoked(call) => Err(refusal),
            done = work => Ok(done),
        }
    }

    async fn permit(&self, area: Area) -> ProxyResult<SemaphorePermit<'_>> {
        let (permits, key) = match area {
            Area::Route => (&self.route, "routePermits"),
            Area::Producer => (&self.producer, "producerPermits"),
            Area::Consumer | Area::LongPoll => (&self.consumer, "consumerPermits"),
            Area::ClientManager => (&self.client_manager, "clientManagerPermits"),
        };
        if let Ok(permit) = permits.try_acquire() {
            return Ok(permit);
        }
        let permit = Box::pin(tokio::time::timeout(PERMIT_WAIT, permits.acquire())).await;
        permit.ok().and_then(Result::ok).ok_or_else(|| {
            let message = format_args!("the proxy is busy: all of runtime.{key} are in use");
            ProxyError::new(Code::TooManyRequests, message)
        })
    }
}

impl Passage<'_> {
    /// Returns once the request may run.
    pub async fn admit(&mut self, area: Area) -> ProxyResult<()> {
        let permit = self.gate.permit(area).await?;
        self.gate.authorize(self.call).await?;
        for hook in &self.gate.hooks {
            hook.before(self.call).await?;
        }
        self.permit = (area != Area::LongPoll).then_some(permit);
        Ok(())
    }

    fn trace(&self, tracer: &Tracer, took: Duration) {
        let labels @ [_, _, response, ..] = labels(self.call, self.outcome);
        let Some(mut span) = tracer.request("proxy", self.parent, labels, took) else { return };
        if let Some(&topic) = self.call.topics.first() {
            span.set("messaging.destination.name", topic);
        }
        if let Some(group) = self.call.group {
            span.set("messaging.consumer.group.name", group);
        }
        let error = match self.outcome {
            Outcome::Succeeded => None,
            Outcome::Failed(_) => Some(response),
            Outcome::Abandoned => Some("the client did not wait for the answer"),
        };
        tracer.finish(span, error);
    }
}

impl Drop for Passage<'_> {
    fn drop(&mut self) {
        let took = self.began.elapsed();
        self.gate.metrics.end(self.call, self.outcome, took);
        self.gate.tracer.iter().for_each(|tracer| self.trace(tracer, took));
        self.gate.hooks.iter().for_each(|hook| hook.after(self.call, self.outcome, took));
    }
}
