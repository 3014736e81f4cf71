//! `dubbo.api.Probe`: by itself, and as a relay to Java's.

use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::SeqCst};
use std::sync::mpsc::Sender;
use std::time::Duration;

use rocketmq_dubbo::provider::CallContext;
use rocketmq_dubbo::{Attachments, CallError, JavaException, block_on, service};

use crate::Thrown;

#[service(interface = "dubbo.api.Probe")]
pub trait Probe {
    fn hold(&self, millis: i32) -> Thrown<String>;
    fn held(&self) -> Thrown<i32>;
    fn release(&self) -> Thrown<()>;
    fn reflect(&self) -> Thrown<()>;
    fn crash(&self) -> Thrown<()>;
    fn stop(&self) -> Thrown<()>;
}

pub struct OwnProbe {
    held: AtomicI32,
    released: AtomicBool,
    stop: Sender<()>,
}

impl OwnProbe {
    pub fn new(stop: Sender<()>) -> Self {
        Self { held: 0.into(), released: false.into(), stop }
    }
}

fn context() -> CallContext {
    CallContext::current().expect("this is a call")
}

fn marked(attachments: &Attachments) -> impl Iterator<Item = (&str, rocketmq_dubbo::Value)> {
    let marked = attachments.iter().filter(|(key, _)| key.starts_with("probe"));
    marked.map(|(key, value)| (key, value.clone()))
}

impl Probe for OwnProbe {
    fn hold(&self, _: i32) -> Thrown<String> {
        self.held.fetch_add(1, SeqCst);
        while !self.released.swap(false, SeqCst) && !context().is_cancelled() {
            std::thread::sleep(Duration::from_millis(10));
        }
        self.held.fetch_sub(1, SeqCst);
        Ok("released".into())
    }

    fn held(&self) -> Thrown<i32> {
        Ok(self.held.load(SeqCst))
    }

    fn release(&self) -> Thrown<()> {
        self.released.store(true, SeqCst);
        Ok(())
    }

    fn reflect(&self) -> Thrown<()> {
        let context = context();
        marked(context.attachments()).for_each(|(key, value)| context.attach(key, value));
        Ok(())
    }

    fn crash(&self) -> Thrown<()> {
        Err(JavaException::new("java.lang.IllegalStateException", "1 + 1 = 100% 😀"))
    }

    /// Shuts down, and then lets go of a call that it holds.
    fn stop(&self) -> Thrown<()> {
        self.stop.send(()).map_err(JavaException::runtime)?;
        std::thread::sleep(Duration::from_secs(1));
        self.release()
    }
}

impl Probe for ProbeClient {
    fn hold(&self, millis: i32) -> Thrown<String> {
        let timeout = Duration::from_millis(millis.unsigned_abs().into());
        match ProbeClient::hold(self, millis).timeout(timeout).wait() {
            Err(CallError::Timeout { .. }) => Ok("timed out".into()),
            other => Ok(other?),
        }
    }

    fn held(&self) -> Thrown<i32> {
        Ok(ProbeClient::held(self).wait()?)
    }

    fn release(&self) -> Thrown<()> {
        Ok(ProbeClient::release(self).wait()?)
    }

    fn reflect(&self) -> Thrown<()> {
        let context = context();
        let call = marked(context.attachments())
            .fold(ProbeClient::reflect(self), |call, (key, value)| call.attach(key, value));
        let response = block_on(call.response())?;
        marked(&response.attachments).for_each(|(key, value)| context.attach(key, value));
        Ok(())
    }

    fn crash(&self) -> Thrown<()> {
        Ok(ProbeClient::crash(self).wait()?)
    }

    fn stop(&self) -> Thrown<()> {
        Ok(ProbeClient::stop(self).wait()?)
    }
}
