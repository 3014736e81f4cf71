//! From a topic to a Dubbo method.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use rocketmq_client::{Client, Failure, Filter, Position, PushConsumer, Received};
use rocketmq_dubbo::consumer::{Invoker, ReferenceSpec};
use rocketmq_dubbo::hessian::json;
use rocketmq_dubbo::{BoxError, Call, CallError, Consumer, Method, ServiceKey, Status, Value};

const BYTES: &str = "byte[]";
const TEXT: &str = "java.lang.String";
const MAP: &str = "java.util.Map";

/// Calls a method for each message of a topic, at least once. Returning acknowledges the message,
/// and throwing or timing out has it retried. While no provider takes calls, messages wait.
///
/// Each call carries the attachments `rocketmq-id`, `rocketmq-topic` and `rocketmq-attempt`.
#[derive(Clone, Debug)]
pub struct Deliver {
    /// The consumer group. Bridges with the same one share the work.
    pub group: String,
    /// The topic.
    pub topic: String,
    /// Which of its messages.
    pub filter: Filter,
    /// Where a new group begins.
    pub start: Position,
    /// The service.
    pub service: ServiceKey,
    /// The method's name.
    pub method: String,
    /// The Java type of its first parameter. `byte[]` takes the body as it is, `java.lang.String`
    /// takes it as UTF-8, and any other type is built from the body as JSON.
    pub parameter: String,
    /// Whether a second parameter, a `Map<String, String>`, takes the message's properties.
    pub with_properties: bool,
    /// Whether each queue is delivered in order, with its retries in place.
    pub ordered: bool,
    /// How many calls may run at once.
    pub concurrency: usize,
    /// How often a message is retried before it becomes a dead letter.
    pub max_retries: u32,
    /// The pause before a retry in place. Other retries follow the group's policy.
    pub retry_pause: Duration,
    /// The classes of the exceptions that make a message a dead letter at once, also as a cause.
    pub dead_letter_on: Vec<String>,
}

impl Deliver {
    /// Delivers every message of `topic` to `method(byte[])`, in no order, with 16 retries.
    pub fn new(group: &str, topic: &str, service: ServiceKey, method: &str) -> Self {
        Self {
            group: group.into(),
            topic: topic.into(),
            filter: Filter::default(),
            start: Position::Start,
            service,
            method: method.into(),
            parameter: BYTES.into(),
            with_properties: false,
            ordered: false,
            concurrency: 20,
            max_retries: 16,
            retry_pause: Duration::from_secs(1),
            dead_letter_on: Vec::new(),
        }
    }

    pub(super) async fn start(
        self,
        client: &Client,
        consumer: &Consumer,
    ) -> Result<PushConsumer, BoxError> {
        // `String` would be taken for a class of the provider's, and every message would fail.
        if !json::is_exact(&self.parameter) && !self.parameter.contains('.')
            || self.parameter.contains(['<', ',', ' '])
        {
            let rule = "give one type with its package and no generics, such as java.lang.String";
            return Err(format!("the parameter cannot be `{}`: {rule}", self.parameter).into());
        }
        let mut spec = ReferenceSpec::new(self.service.clone());
        spec.max_inflight = Some(self.concurrency);
        // Only the provider knows its own classes well enough to build them from JSON.
        let is_generic = !json::is_exact(&self.parameter);
        let method = match is_generic {
            true => Method::generic(),
            false => self.types().fold(Method::new(&self.method), Method::parameter),
        };
        let invoker = consumer.reference(spec).await?.method(method);

        let builder = (client.push_consumer(&self.group))
            .subscribe(&self.topic, self.filter.clone())
            .start_at(self.start)
            .concurrency(self.concurrency)
            .max_retries(self.max_retries)
            .retry_pause(self.retry_pause);
        let builder = if self.ordered { builder.ordered() } else { builder };
        let courier = Arc::new(Courier { rules: self, invoker, is_generic });
        Ok(builder.start(move |message| courier.clone().deliver(message)).await?)
    }

    fn types(&self) -> impl Iterator<Item = &str> {
        [self.parameter.as_str()].into_iter().chain(self.with_properties.then_some(MAP))
    }
}

struct Courier {
    rules: Deliver,
    invoker: Invoker,
    is_generic: bool,
}

impl Courier {
    async fn deliver(self: Arc<Self>, message: Received) -> Result<(), Failure> {
        let call = (self.call(&message).map_err(Failure::permanent)?)
            .attach("rocketmq-id", message.id())
            .attach("rocketmq-topic", message.topic().to_owned())
            .attach("rocketmq-attempt", message.attempt().to_string());
        call.await.map(drop).map_err(|error| self.judge(error))
    }

    /// Fails if the body cannot be the parameter.
    fn call(&self, message: &Received) -> Result<Call<Value>, BoxError> {
        let (rules, body) = (&self.rules, message.body()?);
        let mut arguments = vec![match rules.parameter.as_str() {
            BYTES => Value::Binary(body),
            TEXT => str::from_utf8(&body)?.to_owned().into(),
            other => json::argument(str::from_utf8(&body)?, other)?,
        }];
        if rules.with_properties {
            let properties = message.record().properties().iter();
            let owned = properties.map(|(name, value)| (name.to_owned(), value.to_owned()));
            arguments.push(Value::of(&BTreeMap::from_iter(owned))?);
        }
        if !self.is_generic {
            return Ok(arguments.into_iter().fold(self.invoker.call(), Call::argument));
        }
        Ok((self.invoker.call())
            .argument(rules.method.clone())
            .argument(rules.types().map(String::from).collect::<Box<[_]>>())
            .argument(arguments.into_boxed_slice())
            .attach("generic", "true"))
    }

    fn judge(&self, error: CallError) -> Failure {
        match &error {
            CallError::Exception(thrown) if self.is_fatal(thrown) => Failure::permanent(error),
            CallError::Encode(_) => Failure::permanent(error),
            // The method did not run, so an outage uses up no message's retries.
            CallError::Unreachable { .. }
            | CallError::NoProvider { .. }
            | CallError::Overloaded(_)
            | CallError::Refused {
                status: Status::OVERLOADED | Status::SERVICE_NOT_FOUND, ..
            }
            | CallError::Disabled => Failure::postponed(error),
            _ => error.into(),
        }
    }

    fn is_fatal(&self, thrown: &rocketmq_dubbo::JavaException) -> bool {
        // From `$invoke`, Java throws a `GenericException` that names the real class in a field.
        thrown.chain().any(|exception| {
            let wrapped = exception.field("exceptionClass").and_then(|it| it.to::<String>().ok());
            self.rules.dead_letter_on.contains(wrapped.as_ref().unwrap_or(&exception.class))
        })
    }
}
