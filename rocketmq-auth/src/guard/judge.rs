//! The decision on one request: the address lists, then who it is, then what they may do.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use rocketmq_common::Timestamp;
use rocketmq_remoting::{Frame, Reply, ResponseCode};

use super::roster::Account;
use super::rules::{self, Need, Needs};
use super::{Settings, excerpt};
use crate::signature::Key;
use crate::signature::proof::Proof;
use crate::{AddressList, UserStatus, UserType};

/// A request, and where it came from.
#[derive(Clone, Copy)]
pub struct Attempt<'a> {
    /// The client's address.
    pub peer: SocketAddr,
    /// What it sent.
    pub envelope: Envelope<'a>,
}

/// A request of either protocol.
#[derive(Clone, Copy)]
pub enum Envelope<'a> {
    /// A whole remoting request, since its signature covers all of it.
    Remoting(&'a Frame),
    /// What matters of a gRPC call.
    Grpc(GrpcCall<'a>),
}

/// The credentials and the subject of a gRPC call.
#[derive(Clone, Copy, Default)]
pub struct GrpcCall<'a> {
    /// Its name, such as `SendMessage`.
    pub rpc: &'a str,
    /// The header `authorization`, or nothing.
    pub authorization: &'a str,
    /// The header `x-mq-date-time`, or nothing.
    pub date_time: &'a str,
    /// The header `x-mq-client-id`, or nothing.
    pub client_id: &'a str,
    /// Every topic that it names.
    pub topics: &'a [&'a str],
    /// The consumer group that it names.
    pub group: Option<&'a str>,
}

impl<'a> Attempt<'a> {
    /// A remoting request from `peer`.
    pub fn remoting(request: &'a Frame, peer: SocketAddr) -> Self {
        Self { peer, envelope: Envelope::Remoting(request) }
    }

    fn proof(&self) -> Option<Proof<'a>> {
        match self.envelope {
            Envelope::Remoting(request) => Proof::remoting(request),
            Envelope::Grpc(call) => Proof::grpc(call.authorization, call.date_time),
        }
    }

    /// The user that it names.
    pub(super) fn user(&self) -> Option<&'a str> {
        self.proof().map(|proof| proof.user)
    }

    /// Writes a line of the audit log, under the name that the request gives.
    pub fn audit(&self, what: impl fmt::Display) {
        let (user, request) = self.describe();
        tracing::info!(target: "audit", user, peer = %self.peer, %request, "{what}");
    }

    /// Writes the line for a denial, and hands that back.
    pub fn refuse(&self, denial: Denial) -> Denial {
        let (user, request) = self.describe();
        tracing::warn!(target: "audit", user, peer = %self.peer, %request, "denied: {denial}");
        denial
    }

    fn describe(&self) -> (&'a str, String) {
        let request = match self.envelope {
            Envelope::Grpc(call) => call.rpc.into(),
            Envelope::Remoting(request) => {
                request.request_code().map_or(request.code.to_string(), |code| format!("{code:?}"))
            }
        };
        (self.proof().map_or("", |proof| excerpt(proof.user)), request)
    }
}

/// Why a request is refused. The client may be told all of it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Denial {
    /// It is not known who sent it.
    #[error("{0}")]
    Unauthenticated(&'static str),
    /// That user may not do this.
    #[error("{0}")]
    Forbidden(String),
}

impl From<Denial> for Reply {
    fn from(denial: Denial) -> Self {
        Self::new(ResponseCode::NO_PERMISSION, denial)
    }
}

pub(super) struct Member {
    pub account: Arc<Account>,
    pub key: Key,
}

/// Every user as of one moment. A change makes a new view.
pub(super) struct View {
    pub members: HashMap<String, Member>,
    pub trusted: Vec<AddressList>,
    /// Stands in for the key of an unknown user, so that a refusal takes as long.
    pub decoy: Key,
    /// That of the guard's own roster.
    pub fingerprint: u64,
}

impl View {
    /// Decides on `attempt`, which needs `also` besides its own rule, and returns all that it needed.
    pub fn judge<'a>(
        &self,
        settings: &'a Settings,
        attempt: &Attempt<'a>,
        also: Option<Need<'a>>,
    ) -> Result<Needs<'a>, Denial> {
        let (from, proof) = (attempt.peer.ip(), attempt.proof());
        let member = proof.as_ref().and_then(|proof| self.members.get(proof.user));
        let code = match attempt.envelope {
            Envelope::Remoting(request) => request.request_code(),
            Envelope::Grpc(_) => None,
        };
        let is_between_servers = code.is_some_and(rules::is_between_servers);
        let is_strict = is_between_servers || code.is_some_and(rules::is_maintenance);
        let own_list = member.map(|member| &member.account.trusted);
        let is_trusted =
            !is_strict && self.trusted.iter().chain(own_list).any(|list| list.contains(from));

        if !is_trusted && (is_strict || !settings.unauthenticated.has(attempt.envelope)) {
            self.authenticate(settings, from, proof.as_ref(), member)?;
            if let Envelope::Grpc(call) = attempt.envelope {
                check_freshness(&call, settings.clock.now(), settings.max_skew)?;
            }
        }

        if is_between_servers && member.is_none_or(|it| it.account.user_type != UserType::Super) {
            return Err(Denial::Forbidden("only a super user may speak for a server".into()));
        }

        let mut needs = needs_of(attempt.envelope, &settings.cluster)?;
        needs.extend(also);
        if is_trusted || !settings.authorizes || settings.unauthorized.has(attempt.envelope) {
            return Ok(needs);
        }
        let account = member
            .map(|member| &*member.account)
            .filter(|it| it.user_status == UserStatus::Enabled);
        let is_met = |need: &&Need| {
            account
                .is_some_and(|it| it.user_type == UserType::Super || it.policies.allow(need, from))
        };
        if let Some(need) = needs.iter().find(|need| !is_met(need)) {
            let user = excerpt(proof.map_or("", |proof| proof.user));
            return Err(Denial::Forbidden(format!("the user {user:?} lacks {need} from {from}")));
        }
        Ok(needs)
    }

    /// The account that signed `attempt`, whatever the lists of exceptions say.
    pub fn signer<'a>(
        &self,
        settings: &Settings,
        attempt: &Attempt<'a>,
    ) -> Option<(&'a str, &Account)> {
        let proof = attempt.proof()?;
        let member = self.members.get(proof.user)?;
        let signed = self.authenticate(settings, attempt.peer.ip(), Some(&proof), Some(member));
        signed.ok().map(|()| (proof.user, &*member.account))
    }

    fn authenticate(
        &self,
        settings: &Settings,
        from: IpAddr,
        proof: Option<&Proof>,
        member: Option<&Member>,
    ) -> Result<(), Denial> {
        let problem = match (proof, member) {
            (None, _) => "the request has no credentials",
            (Some(proof), _) => {
                let key = member.map_or(&self.decoy, |member| &member.key);
                let is_right = || proof.is_by(key) && member.is_some();
                let is_signed = settings.guesses.check(from, proof.user, &settings.clock, is_right);
                let is_signed = is_signed.ok_or(Denial::Unauthenticated(
                    "this address has sent 100 wrong signatures; try again in a minute",
                ))?;
                match member.filter(|_| is_signed).map(|member| member.account.user_status) {
                    Some(UserStatus::Enabled) => return Ok(()),
                    Some(UserStatus::Disabled) => "the user is disabled",
                    None => "the user is unknown or the signature is wrong",
                }
            }
        };
        Err(Denial::Unauthenticated(problem))
    }
}

fn needs_of<'a>(envelope: Envelope<'a>, cluster: &'a str) -> Result<Needs<'a>, Denial> {
    let no_rule = || Denial::Forbidden("no rule allows this kind of request".into());
    match envelope {
        Envelope::Grpc(call) => rules::grpc(&call).ok_or_else(no_rule),
        Envelope::Remoting(request) => {
            let (code, mut needs) = (request.request_code().ok_or_else(no_rule)?, Needs::new());
            match rules::remoting(code, request, cluster, &mut needs) {
                Ok(()) => Ok(needs),
                Err(_) => Err(Denial::Forbidden("the body is not the JSON of this request".into())),
            }
        }
    }
}

fn check_freshness(
    call: &GrpcCall,
    now: Timestamp,
    max_skew: Option<Duration>,
) -> Result<(), Denial> {
    // Telemetry is one call for the life of its client, and is judged again and again.
    let Some(max_skew) = max_skew.filter(|_| call.rpc != "Telemetry") else { return Ok(()) };
    match parse_date_time(call.date_time) {
        Some(signed) if now.since(signed).max(signed.since(now)) <= max_skew => Ok(()),
        _ => {
            Err(Denial::Unauthenticated("x-mq-date-time is too far from the server's time, in UTC"))
        }
    }
}

/// Reads `20270102T104505Z`.
fn parse_date_time(text: &str) -> Option<Timestamp> {
    let part = |at, digits| text.get(at..at + digits)?.parse::<u64>().ok();
    let (year, month, day) = (part(0, 4)?, part(4, 2)?, part(6, 2)?);
    // With March as the first month, a leap day is the last of its year.
    let (year, month) =
        if month > 2 { (year, month - 3) } else { (year.checked_sub(1)?, month + 9) };
    let days = year * 365 + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + day;
    let hours = days.checked_sub(719_469)? * 24 + part(9, 2)?;
    Some(Timestamp(((hours * 60 + part(11, 2)?) * 60 + part(13, 2)?) * 1000))
}

/// Requests that skip a check: remoting codes, and gRPC calls by their name or their request's.
#[derive(Debug, Default)]
pub(crate) struct Exceptions {
    codes: Vec<i32>,
    rpcs: Vec<String>,
}

impl Exceptions {
    pub fn parse(list: &str) -> Result<Self, String> {
        let mut this = Self::default();
        for item in list.split(',').map(str::trim).filter(|item| !item.is_empty()) {
            let rpc = item.trim_start_matches("apache.rocketmq.v2.");
            let rpc = rpc.trim_end_matches("Request").trim_end_matches("Command");
            match item.parse() {
                Ok(code) => this.codes.push(code),
                Err(_) if rules::rpc(rpc).is_some() => this.rpcs.push(rpc.into()),
                Err(_) => {
                    return Err(format!("{item:?} is neither a request code nor a gRPC call"));
                }
            }
        }
        Ok(this)
    }

    fn has(&self, envelope: Envelope) -> bool {
        match envelope {
            Envelope::Remoting(request) => self.codes.contains(&request.code),
            Envelope::Grpc(call) => self.rpcs.iter().any(|rpc| rpc == call.rpc),
        }
    }
}
