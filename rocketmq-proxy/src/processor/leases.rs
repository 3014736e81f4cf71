//! AckMessage, ChangeInvisibleDuration and ForwardMessageToDeadLetterQueue, and the renewal of
//! push consumers' leases.

use std::time::Duration;

use futures_util::{StreamExt, stream};

use super::{Caller, FAN_OUT, MessagingProcessor, check, fan_out, overall, status_of};
use crate::proto::{self, Code, Resource, Status};
use crate::session::{Held, HeldLeases};
use crate::{Lease, LeaseHandle, ProxyError, ProxyResult, Session};

pub(super) const MAX_INVISIBLE: Duration = Duration::from_secs(12 * 60 * 60);
/// What a departed consumer's leases are cut to. Its last acks may still be on their way.
const HANDOVER: Duration = Duration::from_secs(1);
const MAX_ENTRIES: usize = 10_000;

/// Whose leases a request is about.
#[derive(Clone, Copy)]
struct Holder<'a> {
    topic: &'a str,
    group: &'a str,
    client_id: &'a str,
}

impl<'a> Holder<'a> {
    fn check(
        caller: Caller<'a>,
        topic: &'a Option<Resource>,
        group: &'a Option<Resource>,
    ) -> ProxyResult<Self> {
        let (topic, group) = (check::topic("topic", topic)?, check::group(group)?);
        Ok(Self { topic, group, client_id: caller.client_id })
    }
}

/// What a consumer does with a lease. Each takes it out of the proxy's care.
#[derive(Clone, Copy)]
enum Act {
    Ack,
    DeadLetter,
    ChangeInvisible { invisible: Duration, suspend: bool },
}

impl MessagingProcessor {
    pub async fn ack_message(
        &self,
        caller: Caller<'_>,
        request: &proto::AckMessageRequest,
    ) -> ProxyResult<proto::AckMessageResponse> {
        let holder = Holder::check(caller, &request.topic, &request.group)?;
        let ack = |index: usize| async move {
            let proto::AckMessageEntry { message_id, receipt_handle, .. } = &request.entries[index];
            let status = status_of(self.act(holder, receipt_handle, Act::Ack).await.map(drop));
            let (message_id, receipt_handle) = (message_id.clone(), receipt_handle.clone());
            proto::AckMessageResultEntry { message_id, receipt_handle, status }
        };
        let entries = match request.entries.len() {
            1 => vec![ack(0).await],
            count @ 2..=MAX_ENTRIES => fan_out(count, ack).await,
            _ => {
                return Err(check::bad_request(
                    "entries",
                    format_args!("expected 1 to {MAX_ENTRIES}"),
                ));
            }
        };
        let status = overall(entries.iter().map(|entry| &entry.status));
        Ok(proto::AckMessageResponse { status, entries })
    }

    pub async fn change_invisible_duration(
        &self,
        caller: Caller<'_>,
        request: &proto::ChangeInvisibleDurationRequest,
    ) -> ProxyResult<proto::ChangeInvisibleDurationResponse> {
        let holder = Holder::check(caller, &request.topic, &request.group)?;
        let (asked, range) = (request.invisible_duration, Duration::ZERO..=MAX_INVISIBLE);
        let invisible =
            check::duration(Code::IllegalInvisibleTime, "invisible_duration", asked, range)?;
        let act = Act::ChangeInvisible { invisible, suspend: request.suspend() };
        let receipt_handle = self.act(holder, &request.receipt_handle, act).await?.to_string();
        Ok(proto::ChangeInvisibleDurationResponse { status: Some(Status::ok()), receipt_handle })
    }

    pub async fn forward_message_to_dead_letter_queue(
        &self,
        caller: Caller<'_>,
        request: &proto::ForwardMessageToDeadLetterQueueRequest,
    ) -> ProxyResult<proto::ForwardMessageToDeadLetterQueueResponse> {
        let holder = Holder::check(caller, &request.topic, &request.group)?;
        self.act(holder, &request.receipt_handle, Act::DeadLetter).await?;
        Ok(proto::ForwardMessageToDeadLetterQueueResponse { status: Some(Status::ok()) })
    }

    /// Acts on the lease that the consumer knows as `handle`, and returns its handle afterwards.
    async fn act(&self, holder: Holder<'_>, handle: &str, act: Act) -> ProxyResult<LeaseHandle> {
        let Holder { topic, group, client_id } = holder;
        let session = self.sessions().get(client_id).await;
        let Some((held, session)) = session.and_then(|it| Some((it.leases.get(handle)?, it)))
        else {
            let mut lease =
                Lease { topic: topic.into(), group: group.into(), handle: handle.parse()? };
            return self.apply(&mut lease, act).await.map(|()| lease.handle);
        };

        let mut slot = held.lock().await;
        let Some(lease) =
            slot.as_mut().filter(|lease| lease.topic == topic && lease.group == group)
        else {
            let problem = "it is not open for this topic and group";
            return Err(ProxyError::field(Code::InvalidReceiptHandle, "receipt_handle", problem));
        };
        let result = self.apply(lease, act).await.map(|()| lease.handle.clone());
        // After any other failure the consumer tries again, with the handle that it knows.
        if result.as_ref().err().is_none_or(is_lost) {
            *slot = None;
            session.leases.forget(handle);
        }
        result
    }

    async fn apply(&self, lease: &mut Lease, act: Act) -> ProxyResult<()> {
        match act {
            Act::Ack => self.services.ack(lease).await,
            Act::DeadLetter => self.services.dead_letter(lease).await,
            Act::ChangeInvisible { invisible, suspend } => {
                lease.handle.receipt =
                    self.services.change_invisible(lease, invisible, suspend).await?;
                Ok(())
            }
        }
    }

    /// Makes a held lease end `invisible` from now, unless its consumer has just ended it.
    async fn reschedule(&self, held: &Held, invisible: Duration, suspend: bool) -> ProxyResult<()> {
        match &mut *held.lock().await {
            Some(lease) => self.apply(lease, Act::ChangeInvisible { invisible, suspend }).await,
            None => Ok(()),
        }
    }

    pub(super) async fn renew_leases(&self, session: &Session) {
        let now = self.clock.now();
        let renew = |(handle, held): (String, Held)| async move {
            match self.reschedule(&held, HeldLeases::TERM, false).await {
                Ok(()) => session.leases.mark_renewed(now, &handle),
                Err(error) if is_lost(&error) => session.leases.forget(&handle),
                Err(error) => {
                    tracing::debug!(client = session.client_id(), %error, "lease not renewed")
                }
            }
        };
        let due = session.leases.due(now, self.config.session.receipt_handle_ttl);
        stream::iter(due).for_each_concurrent(FAN_OUT, renew).await;
    }

    /// Gives a departed consumer's messages back to its group. One that fails runs out by itself.
    pub(super) async fn release_leases(&self, session: &Session, suspend: bool) {
        let release =
            |held: Held| async move { _ = self.reschedule(&held, HANDOVER, suspend).await };
        stream::iter(session.leases.drain()).for_each_concurrent(FAN_OUT, release).await;
    }
}

fn is_lost(error: &ProxyError) -> bool {
    error.code() == Code::InvalidReceiptHandle
}
