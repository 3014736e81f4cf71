//! `POST /api`: one JSON object names a call and its arguments, and the answer is JSON too.

use std::net::SocketAddr;
use std::ops::ControlFlow;

use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::Incoming;
use hyper::header::AUTHORIZATION;
use hyper::{Request, Response, StatusCode};
use rocketmq_stack::client::{self, Credentials, Filter, Received, ResponseCode};
use rocketmq_stack::remoting::MAX_FRAME_BYTES;
use rocketmq_stack::runtime::BoxError;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::reply;
use super::sessions::Sessions;
use crate::operations::{
    Draft, Operator, Reading, RedriveOptions, Result, Selection, Shown, TopicChange, parse_position,
};

/// What a stranger may send.
const MAX_SIGN_IN_BYTES: usize = 16 << 10;
/// A list has this many messages, and this much of each body.
const MESSAGES: usize = 50;
const BODY_BYTES: usize = 64 << 10;

/// All that is answered without a session.
#[derive(Deserialize)]
#[serde(tag = "call", rename_all = "snake_case")]
enum Entry {
    SignIn { credentials: Option<Credentials> },
}

#[derive(Deserialize)]
#[serde(tag = "call", rename_all = "snake_case")]
enum Call {
    SignOut,
    Overview,
    Nodes,
    Diagnose,
    Topics(Selection),
    Topic { topic: String },
    CreateTopic { topic: String, change: TopicChange },
    PurgeTopic { topic: String },
    DeleteTopic { topic: String },
    Groups(Selection),
    Group { group: String },
    Reset { group: String, topic: String, to: String },
    Latest { topic: String },
    Read { topic: String, from: String },
    Find { topic: String, name: String },
    Send { topic: String, body: String, draft: Draft },
    Timers,
    Transactions,
    DeadLetterQueues,
    DeadLetters { group: String },
    Redrive { group: String, redrive: RedriveOptions },
    Discard { group: String, count: Option<u64> },
}

type Outcome<T> = std::result::Result<T, (StatusCode, String)>;

pub async fn answer(sessions: &Sessions, request: Request<Incoming>) -> Response<String> {
    let (status, text) = match admit(sessions, request).await {
        Ok(text) => (StatusCode::OK, text),
        Err((status, error)) => (status, json!({ "error": error }).to_string()),
    };
    reply(status, "application/json", text)
}

async fn admit(sessions: &Sessions, request: Request<Incoming>) -> Outcome<String> {
    let (head, body) = request.into_parts();
    let browser = *head.extensions.get::<SocketAddr>().expect("the server adds the peer");
    let Some(header) = head.headers.get(AUTHORIZATION) else {
        let Entry::SignIn { credentials } = parse(body, MAX_SIGN_IN_BYTES).await?;
        let token = sessions.open(browser, credentials).await;
        return token.and_then(encode).map_err(|error| failure(error, StatusCode::UNAUTHORIZED));
    };
    let token = header.to_str().ok().and_then(|it| it.strip_prefix("Bearer ")).unwrap_or_default();
    let ended = || (StatusCode::UNAUTHORIZED, "the session has ended".into());
    let operator = sessions.resume(browser, token).ok_or_else(ended)?;
    let call = parse(body, MAX_FRAME_BYTES).await?;
    if let Call::SignOut = call {
        sessions.close(token);
    }
    // Boxed, since the future of every call is in it.
    Box::pin(run(&operator, call)).await.map_err(|error| failure(error, StatusCode::FORBIDDEN))
}

async fn run(operator: &Operator, call: Call) -> Result<String> {
    match call {
        Call::SignOut => encode(()),
        Call::Overview => encode(operator.overview().await?),
        Call::Nodes => encode(operator.nodes().await?),
        Call::Diagnose => encode(operator.diagnose().await),
        Call::Topics(selection) => encode(operator.topics(&selection).await?),
        Call::Topic { topic } => encode(operator.topic(&topic).await?),
        Call::CreateTopic { topic, change } => {
            operator.create_topic(&topic, &change).await.and_then(encode)
        }
        Call::PurgeTopic { topic } => operator.admin.purge_topic(&topic).await.map(encode)?,
        Call::DeleteTopic { topic } => operator.delete_topic(&topic).await.and_then(encode),
        Call::Groups(selection) => encode(operator.groups(&selection).await?),
        Call::Group { group } => encode(operator.group(&group).await?),
        Call::Reset { group, topic, to } => {
            let to = parse_position(&to)?;
            encode(operator.reset(&group, &topic, to).await?)
        }
        Call::Latest { topic } => list(&operator.latest(&topic, MESSAGES).await?),
        Call::Read { topic, from } => {
            let (from, filter) = (parse_position(&from)?, Filter::default());
            let mut first = Vec::new();
            let gather = |messages: Vec<Received>| {
                first.extend(messages);
                Ok(if first.len() < MESSAGES {
                    ControlFlow::Continue(())
                } else {
                    ControlFlow::Break(())
                })
            };
            operator.read(&Reading { topic: &topic, from, filter, follows: false }, gather).await?;
            list(&first)
        }
        Call::Find { topic, name } => list(&operator.find(&topic, &name).await?),
        Call::Send { topic, body, draft } => {
            encode(operator.send(&topic, &draft, vec![body.into()]).await?.pop())
        }
        Call::Timers => encode(operator.timers().await?),
        Call::Transactions => encode(operator.transactions().await?),
        Call::DeadLetterQueues => encode(operator.dead_letter_queues().await?),
        Call::DeadLetters { group } => list(&operator.dead_letters(&group, MESSAGES).await?),
        Call::Redrive { group, redrive } => encode(operator.redrive(&group, &redrive).await?),
        Call::Discard { group, count } => encode(operator.discard(&group, count).await?),
    }
}

async fn parse<T: DeserializeOwned>(body: Incoming, limit: usize) -> Outcome<T> {
    let malformed =
        |error: BoxError| (StatusCode::BAD_REQUEST, format!("the call is malformed: {error}"));
    let unread = |error: BoxError| match error.is::<LengthLimitError>() {
        true => (StatusCode::PAYLOAD_TOO_LARGE, format!("this call may have {limit} bytes")),
        false => malformed(error),
    };
    let bytes = Limited::new(body, limit).collect().await.map_err(unread)?.to_bytes();
    serde_json::from_slice(&bytes).map_err(|error| malformed(error.into()))
}

fn encode(value: impl Serialize) -> Result<String> {
    Ok(serde_json::to_string(&value)?)
}

fn list(messages: &[Received]) -> Result<String> {
    encode(Vec::from_iter(messages.iter().take(MESSAGES).map(|it| Shown::up_to(it, BODY_BYTES))))
}

fn failure(error: BoxError, denied: StatusCode) -> (StatusCode, String) {
    match error.downcast_ref() {
        Some(client::Error::Refused(refusal)) if refusal.code == ResponseCode::NO_PERMISSION => {
            (denied, refusal.remark.clone())
        }
        Some(client::Error::Refused(refusal)) => (StatusCode::BAD_REQUEST, refusal.remark.clone()),
        Some(client::Error::Call { .. }) => (StatusCode::BAD_GATEWAY, error.to_string()),
        _ => (StatusCode::BAD_REQUEST, error.to_string()),
    }
}
