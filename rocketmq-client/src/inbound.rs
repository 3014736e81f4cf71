//! Requests that brokers send to the client, and who listens for each.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use rocketmq_common::{Properties, Record, property};
use rocketmq_remoting::header::{NotifyConsumersChanged, NotifyUnsubscribeLite, PushReply};
use rocketmq_remoting::{Answered, Frame, Handler, Reply, RequestCode, Responder, ResponseCode};

use crate::{Error, Result};

/// The host's own look at every request; see [`crate::ClientBuilder::on_request`].
pub(crate) type Hook = Arc<dyn Fn(&str, &Frame) -> Option<Reply> + Send + Sync>;

/// Is given the sender's address and its request. It must not block.
type Listener = Arc<dyn Fn(&str, &Frame) -> Result<()> + Send + Sync>;

/// What a request is about.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Subject {
    ProducerGroup(String),
    ConsumerGroup(String),
    /// The reply to the request message with this correlation id.
    Reply(String),
}

pub(crate) struct Listeners {
    hook: Option<Hook>,
    by_subject: Mutex<HashMap<Subject, Listener>>,
}

/// Listens until it is dropped.
pub(crate) struct Listening(Arc<Listeners>, Subject);

impl Listeners {
    pub fn new(hook: Option<Hook>) -> Self {
        Self { hook, by_subject: Mutex::default() }
    }

    /// Fails if the subject has a listener. A broker tells the members of a group apart by their
    /// connections, so two on one client would count as one.
    pub fn listen(
        self: &Arc<Self>,
        subject: Subject,
        listener: impl Fn(&str, &Frame) -> Result<()> + Send + Sync + 'static,
    ) -> Result<Listening> {
        let mut by_subject = self.by_subject.lock();
        if by_subject.contains_key(&subject) {
            let (Subject::ProducerGroup(name)
            | Subject::ConsumerGroup(name)
            | Subject::Reply(name)) = subject;
            let problem =
                format!("this client is already in the group {name}: give each member its own");
            return Err(Error::Invalid(problem));
        }
        by_subject.insert(subject.clone(), Arc::new(listener));
        Ok(Listening(self.clone(), subject))
    }

    fn dispatch(&self, address: &str, request: &Frame) -> Result<Reply> {
        if let Some(reply) = self.hook.as_ref().and_then(|hook| hook(address, request)) {
            return Ok(reply);
        }
        let Some(subject) = subject_of(request)? else { return Ok(Reply::not_supported(request)) };
        let Some(listener) = self.by_subject.lock().get(&subject).cloned() else {
            return Ok(Reply::new(
                ResponseCode::SYSTEM_ERROR,
                "nobody here waits for this any more",
            ));
        };
        listener(address, request).map(|()| Reply::ok())
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        // A listener may own another `Listening`, so it is dropped after the lock is released.
        let _listener = self.0.by_subject.lock().remove(&self.1);
    }
}

fn subject_of(request: &Frame) -> Result<Option<Subject>> {
    let value = |properties: Properties<'_>, name| properties.get(name).unwrap_or("").to_owned();
    Ok(Some(match request.request_code() {
        Some(RequestCode::CheckTransaction) => {
            let properties = Record::parse(&request.body)?.properties();
            Subject::ProducerGroup(value(properties, property::PRODUCER_GROUP))
        }
        Some(RequestCode::PushReply) => {
            let properties = Properties::new(request.header::<PushReply>()?.properties);
            Subject::Reply(value(properties, property::CORRELATION_ID))
        }
        Some(RequestCode::NotifyConsumersChanged) => Subject::ConsumerGroup(
            request.header::<NotifyConsumersChanged>()?.consumer_group.into(),
        ),
        Some(RequestCode::NotifyUnsubscribeLite) => {
            Subject::ConsumerGroup(request.header::<NotifyUnsubscribeLite>()?.consumer_group.into())
        }
        _ => return Ok(None),
    }))
}

/// The handler of one connection.
pub(crate) struct Inbound {
    address: String,
    listeners: Arc<Listeners>,
}

impl Inbound {
    pub fn new(address: &str, listeners: Arc<Listeners>) -> Self {
        Self { address: address.to_owned(), listeners }
    }
}

impl Handler for Inbound {
    fn handle(&mut self, request: &Frame, responder: Responder<'_>) -> Answered {
        let reply = self.listeners.dispatch(&self.address, request);
        responder.send(reply.map_err(|error| Reply::new(ResponseCode::INVALID_PARAMETER, error)))
    }
}
