//! A provider with a registry: it is listed once it listens, and delisted before it stops.

use std::mem;

use super::{Module, Provider, StartError};
use crate::ProviderConfig;
use crate::config::RegistrationConfig;
use crate::registry::{Announcement, Link};

impl Provider {
    pub(super) async fn listen_and_register(
        mut config: ProviderConfig,
        registration: RegistrationConfig,
        mut module: Module,
    ) -> Result<Self, StartError> {
        let (registry, check) = (registration.registry.clone(), registration.check);
        let mut services = module.take_services();
        let prepared = (config.validate().map_err(StartError::from))
            .and_then(|()| Announcement::new(registration, config.host, &mut services));
        services.into_iter().for_each(|service| module.export(service));
        let announcement = match prepared {
            Ok(announcement) => announcement,
            Err(error) => {
                module.close().await;
                return Err(error);
            }
        };
        config.host = Some(announcement.bind);
        let mut provider = Self::listen(config, module).await?;

        let (entries, runtime) =
            (announcement.entries(provider.listeners()), &provider.server.runtime);
        let link = Link::start(registry.clone(), entries, runtime);
        let draining = mem::take(&mut provider.stopping);
        let (stopping, leaving) = (provider.stopping.clone(), link.clone());
        runtime.spawn(async move {
            stopping.cancelled().await;
            leaving.leave().await;
            draining.cancel();
        });

        match link.published(runtime).await {
            Err(cause) if check => {
                provider.shutdown().await;
                Err(StartError::Registry { registry: registry.to_string(), cause })
            }
            _ => Ok(provider),
        }
    }
}
