//! The stream on which the proxy speaks to a client unasked.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

use crate::proto::telemetry_command::Command;
use crate::proto::{self, Code, Status, TelemetryCommand};
use crate::{ProxyError, ProxyResult, Session};

/// Enough for a burst of check-backs. A client that falls further behind is asked again later.
const BACKLOG: usize = 1024;
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, Default)]
pub(crate) struct Telemetry {
    /// Oldest first. Some clients open one to the address that they dialled and one to the route's.
    streams: Mutex<Vec<mpsc::Sender<Command>>>,
    /// Commands that await the client's answer, by nonce.
    questions: Mutex<HashMap<String, oneshot::Sender<TelemetryCommand>>>,
}

impl Telemetry {
    /// Adds a stream, which lasts until the receiver is dropped or the session ends.
    pub fn attach(&self) -> mpsc::Receiver<Command> {
        let (sender, receiver) = mpsc::channel(BACKLOG);
        let mut streams = self.streams.lock();
        streams.retain(|stream| !stream.is_closed());
        streams.push(sender);
        receiver
    }

    pub fn close(&self) {
        self.streams.lock().clear();
    }

    pub fn is_open(&self) -> bool {
        self.streams.lock().iter().any(|stream| !stream.is_closed())
    }

    /// Returns whether the command is on its way.
    pub fn tell(&self, command: Command) -> bool {
        let streams = self.streams.lock();
        let newest = streams.iter().rfind(|stream| !stream.is_closed());
        newest.is_some_and(|stream| stream.try_send(command).is_ok())
    }

    pub fn handle_answer(&self, nonce: &str, answer: &TelemetryCommand) {
        if let Some(asker) = self.questions.lock().remove(nonce) {
            _ = asker.send(answer.clone());
        }
    }

    async fn ask(&self, question: impl FnOnce(String) -> Command) -> ProxyResult<TelemetryCommand> {
        let (nonce, (asker, answer)) = (nonce(), oneshot::channel());
        self.questions.lock().retain(|_, asker| !asker.is_closed());
        self.questions.lock().insert(nonce.clone(), asker);
        if !self.tell(question(nonce)) {
            return Err(not_listening());
        }
        let answer = tokio::time::timeout(ANSWER_TIMEOUT, answer).await;
        let silent = || ProxyError::new(Code::ProxyTimeout, "the client did not answer");
        answer.ok().and_then(Result::ok).ok_or_else(silent)
    }
}

impl Session {
    /// Asks the client what its threads are doing.
    pub async fn stack_trace(&self) -> ProxyResult<String> {
        let question = |nonce| {
            Command::PrintThreadStackTraceCommand(proto::PrintThreadStackTraceCommand { nonce })
        };
        match self.telemetry.ask(question).await?.command {
            Some(Command::ThreadStackTrace(proto::ThreadStackTrace {
                thread_stack_trace: Some(trace),
                ..
            })) => Ok(trace),
            _ => Err(ProxyError::new(Code::NotImplemented, "the client gives no stack traces")),
        }
    }

    /// Has a push consumer try its listener on `message`, and returns how that went.
    pub async fn verify_message(&self, message: proto::Message) -> ProxyResult<Status> {
        let message = Some(message);
        let question =
            |nonce| Command::VerifyMessageCommand(proto::VerifyMessageCommand { nonce, message });
        Ok(self.telemetry.ask(question).await?.status.unwrap_or_default())
    }

    /// Tells the client to connect anew, so that a load balancer can give it another proxy.
    pub fn reconnect(&self) -> ProxyResult<()> {
        let command = proto::ReconnectEndpointsCommand { nonce: nonce() };
        let told = self.telemetry.tell(Command::ReconnectEndpointsCommand(command));
        told.then_some(()).ok_or_else(not_listening)
    }
}

fn nonce() -> String {
    format!("{:032x}", fastrand::u128(..))
}

fn not_listening() -> ProxyError {
    ProxyError::new(Code::NotFound, "the client is not reading a telemetry stream")
}
