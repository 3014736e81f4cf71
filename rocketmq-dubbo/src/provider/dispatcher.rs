//! Finds the method for a request and runs it. Nothing here depends on a protocol.

use std::net::SocketAddr;
use std::sync::Arc;

use foldhash::HashMap;

use super::executor::Executor;
use super::generic::{generalize, prepare_generic, wants_maps};
use super::interceptor::Chain;
use super::{Arguments, CallContext, Metric, Metrics, Outcome, Refusal, Service, StartError, Work};
use crate::hessian::{Reader, excerpt};
use crate::{Attachments, Method, ProviderConfig, ServiceKey, Status, Value};

/// A call, as any protocol delivers it.
pub struct Request<'a> {
    /// The interface, unless the attachment `path` names another.
    pub service: &'a str,
    /// Its version or nothing, unless the attachment `version` names another.
    pub version: &'a str,
    /// The method's name.
    pub method: &'a str,
    /// Its parameters, as in [`Method::descriptor`](crate::Method::descriptor). Without it, the
    /// method must not be overloaded.
    pub descriptor: Option<&'a str>,
    /// Hessian streams: one for each argument, or one for them all.
    pub arguments: &'a [&'a [u8]],
    /// What came beside them, with the service's group under `group`.
    pub attachments: Attachments,
    /// Where it came from.
    pub caller: SocketAddr,
}

fn not_found(message: String) -> Refusal {
    Refusal { status: Status::SERVICE_NOT_FOUND, message }
}

/// The reply to a call that ran.
pub struct Answer {
    /// What the method returned or threw.
    pub outcome: Outcome,
    /// What it attached.
    pub attachments: Attachments,
}

/// A provider's services, and the bounds under which their calls run.
pub struct Dispatcher {
    by_interface: HashMap<String, Vec<Service>>,
    executor: Arc<Executor>,
    interceptors: Chain,
    echo: Method,
}

impl Dispatcher {
    pub(super) fn new(services: Vec<Service>, config: &ProviderConfig) -> Result<Self, StartError> {
        let mut by_interface = HashMap::<_, Vec<Service>>::default();
        for service in services {
            let exports = by_interface.entry(service.key().interface().to_owned()).or_default();
            if exports.iter().any(|other| other.key() == service.key()) {
                return Err(StartError::Duplicate(service.key().clone()));
            }
            exports.push(service);
        }
        Ok(Self {
            by_interface,
            executor: Executor::new(&config.executor).into(),
            interceptors: Chain::new(&config.interceptors),
            echo: Method::echo(),
        })
    }

    /// The exported services, in no order.
    pub fn services(&self) -> impl Iterator<Item = &Service> {
        self.by_interface.values().flatten()
    }

    /// Admits the call and decodes its arguments. The future then runs it.
    pub fn dispatch(
        &self,
        request: Request<'_>,
    ) -> Result<impl Future<Output = Answer> + Send + use<>, Refusal> {
        self.begin(request).map(|(_, running)| running)
    }

    /// Like [`dispatch`](Self::dispatch), for a protocol whose callers can cancel.
    pub(super) fn begin(
        &self,
        request: Request<'_>,
    ) -> Result<(CallContext, impl Future<Output = Answer> + Send + use<>), Refusal> {
        self.metrics().count(Metric::Calls);
        self.accept(request).inspect_err(|_| self.metrics().count(Metric::Refused))
    }

    pub(super) fn metrics(&self) -> &Arc<Metrics> {
        &self.executor.metrics
    }

    fn accept(
        &self,
        request: Request<'_>,
    ) -> Result<(CallContext, impl Future<Output = Answer> + Send + use<>), Refusal> {
        let service = self.service(&request)?;
        if !service.admits(&request.attachments) {
            let message = format!("{} needs the token that it has registered", service.key());
            return Err(Refusal { status: Status::SERVICE_ERROR, message });
        }
        let admission = self.executor.admit().ok_or_else(|| Refusal {
            status: Status::OVERLOADED,
            message: format!(
                "the provider is serving its limit of {} calls",
                self.executor.capacity
            ),
        })?;
        let mut reader = Reader::new(&[]);
        let mut arguments = Arguments::new(&mut reader, request.arguments);
        let (as_maps, (method, work)) = match request.method {
            "$echo" => {
                (false, (&self.echo, Work::future(std::future::ready(arguments.read::<Value>()?))))
            }
            "$invoke" | "$invokeAsync" => {
                (wants_maps(&request.attachments)?, prepare_generic(service, &mut arguments)?)
            }
            name => (false, prepare(service, name, request.descriptor, None, &mut arguments)?),
        };
        let context = CallContext::new(request.caller, request.attachments);
        let work = if service.is_internal {
            work
        } else {
            self.interceptors.around(work, service.key(), method, &context, &self.executor)
        };
        Ok((context.clone(), async move {
            let outcome = admission.run(work, context.clone()).await;
            let outcome = if as_maps { generalize(outcome) } else { outcome };
            Answer { outcome, attachments: context.take_reply_attachments() }
        }))
    }

    pub(super) fn close(&self) {
        self.executor.workers.close();
    }

    fn service(&self, request: &Request<'_>) -> Result<&Service, Refusal> {
        let attached = |key, otherwise| request.attachments.text(key).unwrap_or(otherwise);
        let (path, group, version) = (
            attached("path", request.service),
            attached("group", ""),
            attached("version", request.version),
        );
        let exports = self.by_interface.get(path).map_or(&[][..], Vec::as_slice);
        exports.iter().find(|service| service.key().answers(group, version)).ok_or_else(|| {
            let wanted = ServiceKey::new(excerpt(path))
                .with_group(excerpt(group))
                .with_version(excerpt(version));
            not_found(format!(
                "{wanted} is not exported here{}",
                alternatives(exports.iter().map(Service::key))
            ))
        })
    }
}

fn alternatives(others: impl Iterator<Item: ToString>) -> String {
    let others: Vec<_> = others.map(|other| other.to_string()).collect();
    if others.is_empty() { String::new() } else { format!(". There is: {}", others.join("; ")) }
}

/// Decodes the arguments for the one method that has this name, and these parameters or this many.
pub(super) fn prepare<'s>(
    service: &'s Service,
    name: &str,
    descriptor: Option<&str>,
    count: Option<usize>,
    arguments: &mut Arguments<'_, '_>,
) -> Result<(&'s Method, Work), Refusal> {
    let mut fitting = service.overloads(name).filter(|(method, _)| {
        descriptor.is_none_or(|descriptor| descriptor == method.descriptor())
            && count.is_none_or(|count| count == method.parameter_types().len())
    });
    let problem = match (fitting.next(), fitting.next()) {
        (Some((method, handler)), None) => return Ok((method, handler(arguments)?)),
        (Some(_), Some(_)) => "needs parameter types to choose a method",
        (None, _) => "has no method",
    };
    let others = alternatives(service.overloads(name).map(|(method, _)| method));
    let parameters = descriptor.map_or_else(
        || format!("{} arguments", count.unwrap_or(0)),
        |descriptor| excerpt(descriptor).into(),
    );
    Err(not_found(format!("{} {problem} {}({parameters}){others}", service.key(), excerpt(name))))
}
