//! What a method can know about the call that it is serving.

use std::net::SocketAddr;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::SetOnce;

use crate::{Attachments, Value};

tokio::task_local! {
    pub(super) static CURRENT: CallContext;
}

/// The call that a provider's method is serving.
#[derive(Debug, Clone)]
pub struct CallContext(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    caller: SocketAddr,
    attachments: Attachments,
    reply_attachments: Mutex<Attachments>,
    cancelled: SetOnce<()>,
}

impl CallContext {
    pub(super) fn new(caller: SocketAddr, attachments: Attachments) -> Self {
        Self(Arc::new(Shared {
            caller,
            attachments,
            reply_attachments: Mutex::default(),
            cancelled: SetOnce::new(),
        }))
    }

    /// The call being served, from within its method. A task that the method spawns has none.
    pub fn current() -> Option<Self> {
        CURRENT.try_with(Self::clone).ok()
    }

    /// Where the call came from.
    pub fn caller(&self) -> SocketAddr {
        self.0.caller
    }

    /// What came with it, such as `remote.application`, `timeout` or a trace id.
    pub fn attachments(&self) -> &Attachments {
        &self.0.attachments
    }

    /// Sends a named value beside the reply.
    pub fn attach(&self, key: impl Into<String>, value: impl Into<Value>) {
        self.0.reply_attachments.lock().insert(key, value);
    }

    /// Whether the caller has given up: it cancelled, disconnected, or ran out of time. Only Triple
    /// tells. The method is never interrupted, so it may use this to stop early.
    pub fn is_cancelled(&self) -> bool {
        self.0.cancelled.initialized()
    }

    /// Waits until the call [is cancelled](Self::is_cancelled).
    pub async fn cancelled(&self) {
        self.0.cancelled.wait().await;
    }

    #[cfg(feature = "triple")]
    pub(super) fn cancel(&self) {
        _ = self.0.cancelled.set(());
    }

    pub(super) fn take_reply_attachments(&self) -> Attachments {
        std::mem::take(&mut self.0.reply_attachments.lock())
    }
}
