//! A controller with its port and its file, inside a name server or alone.

use std::net::SocketAddr;
use std::sync::Arc;

use rocketmq_auth::{Guarded, Security, SecurityError};
use rocketmq_remoting::{Options, Server};
use rocketmq_runtime::{BoxError, ChildServiceContext, Service, ShutdownReport, TaskGuard, listen};
use tokio::sync::watch;

use super::{Controller, ControllerSettings, Peers};
use crate::{NamesrvConfig, StartError};

const DEFAULT_STORE: &str = "rocketmq-data/controller";

/// A controller that serves its port. Dropping it stops it without waiting.
#[derive(Debug)]
pub struct ControllerServer {
    address: SocketAddr,
    /// Why it has stopped, once it has.
    failure: watch::Receiver<Option<String>>,
    tasks: TaskGuard,
}

impl ControllerServer {
    /// Opens the port at once, and the rest in a task of `context`.
    pub fn start(
        config: &NamesrvConfig,
        security: &Security,
        context: ChildServiceContext,
    ) -> Result<Self, StartError> {
        let _runtime = context.runtime().enter();
        let bad = |problem: String| StartError::Controller(problem);
        let peers = config.controller_peers.as_deref().unwrap_or_default().parse::<Peers>();
        let peers =
            peers.map_err(|problem| bad(format!("in `controllerDLegerPeers`, {problem}")))?;
        let id = config.controller_id.clone().unwrap_or_default();
        let own = peers.0.get(&id).and_then(|address| address.rsplit_once(':'));
        let (_, port) = own.ok_or_else(|| {
            bad(format!("`controllerDLegerSelfId` {id:?} is not in `controllerDLegerPeers`"))
        })?;
        let is_remote = |address: &String| {
            !address.starts_with("localhost:")
                && !address.parse().is_ok_and(|at: SocketAddr| at.ip().is_loopback())
        };
        if config.bind.is_loopback() && peers.0.values().any(is_remote) {
            return Err(bad("its peers could not reach it on loopback: set `bindAddress`".into()));
        }
        let (socket, address) = listen(
            "controller",
            SocketAddr::new(config.bind, port.parse().expect("peers have ports")),
        )?;

        let directory = config.controller_store.clone().unwrap_or(DEFAULT_STORE.into());
        // Apache's samples give several controllers one directory.
        let file = directory.join(format!("controller-{id}.state"));
        let (group, join, unclean_elections) =
            (config.controller_group.clone(), config.controller_joins, config.unclean_elections);
        let settings = ControllerSettings { group, id, peers, join, unclean_elections };
        let ((fail, failure), stopping) = (watch::channel(None), context.stopping());
        let connector = security.connector().map_err(SecurityError::from)?;
        let Security { guard, acceptor, .. } = security.clone();
        let run = async move {
            let controller = Controller::open(settings, Arc::new(file), connector).await?;
            let serving = controller.clone();
            let server = Server::new(Options::default(), move |connection| {
                Guarded::new(guard.clone(), &connection, serving.handler(&connection))
            });
            server.listen_with(socket, acceptor)?;
            let failure = stopping.run_until_cancelled(controller.run()).await;
            // Raft goes first, so that the closing of brokers' connections elects nobody.
            controller.shutdown().await;
            server.shutdown().await;
            failure.map_or(Ok(()), Err::<(), BoxError>)
        };
        context
            .spawn(async move { drop(fail.send(run.await.err().map(|error| error.to_string()))) });
        Ok(Self { address, failure, tasks: context.guard() })
    }

    /// The address that it listens on.
    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

impl Service for ControllerServer {
    async fn stop(self, report: &mut ShutdownReport) {
        report.stop_tasks(&self.tasks).await;
    }

    async fn failed(&self) -> BoxError {
        let failure = self.failure.clone().wait_for(Option::is_some).await.map(|why| why.clone());
        match failure {
            Ok(why) => why.unwrap_or_default().into(),
            Err(_stopped_cleanly) => std::future::pending().await,
        }
    }
}
