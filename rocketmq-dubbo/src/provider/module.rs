//! A provider's plan: the resources that it opened, and the services that it exports.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::Service;

/// What a provider is made of, as its start-up function lists it.
#[derive(Default)]
pub struct Module {
    services: Vec<Service>,
    /// Not yet polled. The oldest resource's comes first.
    closers: Vec<BoxFuture<'static, ()>>,
}

impl Module {
    /// Adds a service.
    pub fn export(&mut self, service: Service) {
        self.services.push(service);
    }

    /// Has `close` run on `resource` after the last call has ended, or if start-up fails.
    /// Resources close in the reverse of the order in which they were given.
    pub fn manage<R, F>(&mut self, resource: R, close: impl FnOnce(R) -> F + Send + 'static) -> R
    where
        R: Clone + Send + 'static,
        F: Future<Output = ()> + Send,
    {
        let managed = resource.clone();
        self.closers.push(Box::pin(async move { close(managed).await }));
        resource
    }

    pub(super) fn take_services(&mut self) -> Vec<Service> {
        std::mem::take(&mut self.services)
    }

    pub(super) async fn close(self) {
        drop(self.services);
        for closer in self.closers.into_iter().rev() {
            if AssertUnwindSafe(closer).catch_unwind().await.is_err() {
                tracing::error!("closing a managed resource panicked");
            }
        }
    }
}
