//! What an operator asks of a cluster. The commands print these answers and the console shows them,
//! so neither has a rule of its own.
//!
//! Everything is a request of the remoting protocol, made with the operator's own credentials. The
//! answers serialize as `--json` prints them: times are milliseconds since the Unix epoch.

mod cluster;
mod dead_letters;
mod doctor;
mod groups;
mod messages;
mod reading;
mod topics;

use futures_util::future::try_join_all;
use rocketmq_stack::client::{self, Admin, Client, ResponseCode};
use rocketmq_stack::runtime::BoxError;
use serde::{Deserialize, Serialize};

pub use self::cluster::Node;
pub use self::dead_letters::RedriveOptions;
pub use self::doctor::Level;
pub use self::groups::{Group, GroupChange, QueueLag, TopicLag};
pub use self::messages::{Body, Draft, Held, Shown};
pub use self::reading::{Reading, parse_position};
pub use self::topics::{Topic, TopicChange, TopicDetail};

pub type Result<T> = std::result::Result<T, BoxError>;

/// How many requests of one listing are in flight.
const AT_ONCE: usize = 32;

#[derive(Clone)]
pub struct Operator {
    pub client: Client,
    pub admin: Admin,
}

impl Operator {
    pub fn new(client: Client) -> Self {
        Self { admin: client.admin(), client }
    }
}

/// Which topics or groups a listing has.
#[derive(Default, clap::Args, Deserialize)]
#[serde(default)]
pub struct Selection {
    /// Only those whose name holds this text
    #[arg(default_value = "", hide_default_value = true, value_name = "TEXT")]
    matching: String,
    /// Also those that RocketMQ makes for itself
    #[arg(long)]
    all: bool,
    #[arg(skip)]
    limit: Option<usize>,
}

/// The first rows of a listing.
#[derive(Serialize)]
pub struct Page<T> {
    pub rows: Vec<T>,
    total: usize,
}

impl Selection {
    fn admits(&self, name: &str, is_built_in: bool) -> bool {
        (self.all || !is_built_in) && name.to_lowercase().contains(&self.matching.to_lowercase())
    }

    async fn page<'a, T, R, F: Future<Output = Result<R>>>(
        &self,
        items: &'a [T],
        describe: impl Fn(&'a T) -> F,
    ) -> Result<Page<R>> {
        let total = items.len();
        let rows = each(&items[..self.limit.unwrap_or(total).min(total)], describe).await?;
        Ok(Page { rows, total })
    }
}

/// Asks about each of `items`, some at a time, and keeps their order.
async fn each<'a, T, R, F: Future<Output = Result<R>>>(
    items: &'a [T],
    ask: impl Fn(&'a T) -> F,
) -> Result<Vec<R>> {
    let mut answers = Vec::with_capacity(items.len());
    for some in items.chunks(AT_ONCE) {
        let asked = try_join_all(some.iter().map(&ask));
        answers.extend(asked.await?);
    }
    Ok(answers)
}

/// For one part of a larger answer, which stands without what the user may not see or what has just
/// been deleted.
fn if_visible<T>(answer: client::Result<T>) -> Result<Option<T>> {
    use ResponseCode as Code;
    match answer {
        Err(client::Error::TopicNotFound(_)) => Ok(None),
        Err(error) if matches!(error.code(), Some(Code::NO_PERMISSION | Code::TOPIC_NOT_EXIST)) => {
            Ok(None)
        }
        answer => Ok(Some(answer?)),
    }
}

/// Splits `NAME=VALUE`.
fn pair(text: &str) -> Result<(&str, &str)> {
    Ok(text.split_once('=').ok_or_else(|| format!("expected NAME=VALUE, found {text:?}"))?)
}

/// The protocol says "never" with 0 or less.
fn time(millis: u64) -> Option<u64> {
    (millis > 0).then_some(millis)
}
