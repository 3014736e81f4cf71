//! The Telemetry RPC: settings and answers come in, settings and the server's commands go out.

use std::future::pending;
use std::pin::pin;
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use tokio::sync::mpsc;
use tonic::metadata::MetadataMap;
use tonic::{Request, Streaming};

use super::service::{ProxyGrpcService, Streamed};
use crate::gate::Area;
use crate::processor::check::name_of;
use crate::proto::settings::PubSub;
use crate::proto::telemetry_command::Command;
use crate::proto::{Code, Settings, Status, TelemetryCommand};
use crate::{ProxyError, ProxyResult, Session};

const RPC: &str = "Telemetry";

struct Exchange {
    service: ProxyGrpcService,
    metadata: MetadataMap,
    from_client: Streaming<TelemetryCommand>,
    /// The last that were accepted.
    settings: Settings,
    /// Set by the first settings that are accepted. Until then the stream has no part in a session.
    attached: Option<(Arc<Session>, mpsc::Receiver<Command>)>,
}

pub(super) fn serve(
    service: ProxyGrpcService,
    call: Request<Streaming<TelemetryCommand>>,
) -> Streamed<TelemetryCommand> {
    let (metadata, _, from_client) = call.into_parts();
    let exchange =
        Exchange { service, metadata, from_client, settings: Settings::default(), attached: None };
    let commands = stream::try_unfold(exchange, |mut exchange| async {
        let command = exchange.next_command().await.map_err(stream_error)?;
        // Python's client ignores a command whose status is not OK.
        let status = Some(Status::ok());
        Ok(command.map(|command| (TelemetryCommand { status, command: Some(command) }, exchange)))
    });
    commands.boxed()
}

/// No client reads the status of a command, but all report a stream that fails.
fn stream_error(error: ProxyError) -> tonic::Status {
    let code = match error.code() {
        Code::Unauthorized => tonic::Code::Unauthenticated,
        Code::Forbidden => tonic::Code::PermissionDenied,
        Code::TooManyRequests => tonic::Code::ResourceExhausted,
        code if code >= Code::InternalError => tonic::Code::Unavailable,
        _ => tonic::Code::InvalidArgument,
    };
    tonic::Status::new(code, format!("{}: {error}", error.code().as_str_name()))
}

impl Exchange {
    /// What to send next, or `None` when the stream is over.
    async fn next_command(&mut self) -> ProxyResult<Option<Command>> {
        loop {
            let for_client = async {
                let (topics, group) = subject_of(&self.settings);
                let call = self.service.call(RPC, &self.metadata, (&topics, group));
                match &mut self.attached {
                    Some((_, commands)) => {
                        self.service.core.gate.unless_revoked(&call, commands.recv()).await
                    }
                    None => pending().await,
                }
            };
            let received = tokio::select! {
                () = self.service.core.processor.stopping.cancelled() => return Ok(None),
                command = for_client => return command,
                received = self.from_client.message() => received,
            };
            let Ok(Some(received)) = received else { return Ok(None) };
            let nonce = match &received.command {
                Some(Command::Settings(settings)) => {
                    return Ok(Some(Command::Settings(self.settle(settings).await?)));
                }
                Some(Command::ThreadStackTrace(answer)) => &answer.nonce,
                Some(Command::VerifyMessageResult(answer)) => &answer.nonce,
                _ => continue,
            };
            if let Some((session, _)) = &self.attached {
                session.telemetry.handle_answer(nonce, &received);
            }
        }
    }

    async fn settle(&mut self, settings: &Settings) -> ProxyResult<Settings> {
        let (topics, group) = subject_of(settings);
        let Self { service, metadata, attached, .. } = self;
        let (processor, caller) = (&service.core.processor, service.caller(metadata));
        let work = pin!(processor.exchange_settings(caller, settings));
        let rpc = (RPC, Area::ClientManager);
        let (session, merged) =
            service.gated(rpc, metadata, (&topics, group), || None, work, |_| Code::Ok).await?;
        if attached.is_none() {
            let commands = session.telemetry.attach();
            *attached = Some((session, commands));
        }
        self.settings.clone_from(settings);
        Ok(merged)
    }
}

/// The topics and the consumer group that `settings` name.
fn subject_of(settings: &Settings) -> (Vec<&str>, &str) {
    match &settings.pub_sub {
        Some(PubSub::Publishing(it)) => (it.topics.iter().map(|topic| &*topic.name).collect(), ""),
        Some(PubSub::Subscription(it)) => (
            it.subscriptions.iter().map(|entry| name_of(&entry.topic)).collect(),
            name_of(&it.group),
        ),
        None => (Vec::new(), ""),
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        if let Some((session, _)) = &self.attached {
            self.service.core.processor.telemetry_ended(session);
        }
    }
}
