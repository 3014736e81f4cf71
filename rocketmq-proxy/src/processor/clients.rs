//! The life of a session: Heartbeat, Telemetry, SyncLiteSubscription, NotifyClientTermination and
//! expiry.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};

use super::{Caller, FAN_OUT, MAX_KEPT_SETTINGS_BYTES, MessagingProcessor, check};
use crate::proto::offset_option::OffsetType;
use crate::proto::settings::PubSub;
use crate::proto::{self, ClientType, Code, LiteSubscriptionAction, Settings, Status};
use crate::{LiteChange, ProxyError, ProxyResult, Session};

const SWEEP_PERIOD: Duration = Duration::from_secs(1);
/// An answer this recent may have been lost with the connection.
const IN_TRANSIT: Duration = Duration::from_secs(5);

impl MessagingProcessor {
    /// Go's client checks on a broken stream with a heartbeat that says nothing, so all is optional.
    pub async fn heartbeat(
        &self,
        caller: Caller<'_>,
        request: &proto::HeartbeatRequest,
    ) -> ProxyResult<proto::HeartbeatResponse> {
        let client_type = ClientType::try_from(request.client_type).map_err(|error| {
            ProxyError::field(Code::UnrecognizedClientType, "client_type", error)
        })?;
        let is_consumer = !matches!(client_type, ClientType::Unspecified | ClientType::Producer);
        let group = is_consumer.then(|| check::group(&request.group)).transpose()?;
        let session = self.session(caller).await?;
        session.identify(client_type, group);
        self.services.client_seen(&session, &self.notices).await;
        Ok(proto::HeartbeatResponse { status: Some(Status::ok()) })
    }

    /// Records the settings that came on a telemetry stream, and returns those to send back.
    pub async fn exchange_settings(
        &self,
        caller: Caller<'_>,
        own: &Settings,
    ) -> ProxyResult<(Arc<Session>, Settings)> {
        let merged = self.merged_settings(own).await?;
        let group = match &own.pub_sub {
            Some(PubSub::Subscription(subscription)) => Some(check::name_of(&subscription.group)),
            _ => None,
        };
        let bytes = prost::Message::encoded_len(own) as u32;
        let room = self.settings_room.clone().try_acquire_many_owned(bytes).map_err(|_| {
            let limit =
                format_args!("all sessions together may keep {MAX_KEPT_SETTINGS_BYTES} bytes");
            ProxyError::field(Code::TooManyRequests, "settings", limit)
        })?;
        let session = self.session(caller).await?;
        session.identify(own.client_type(), group);
        session.set_settings(own.clone(), room);
        self.services.client_seen(&session, &self.notices).await;
        Ok((session, merged))
    }

    /// A consumer that never got a message would never ack it, so its lease is left to run out.
    pub fn telemetry_ended(&self, session: &Session) {
        session.leases.forget_granted_since(self.clock.now() - IN_TRANSIT);
    }

    pub async fn sync_lite_subscription(
        &self,
        caller: Caller<'_>,
        request: &proto::SyncLiteSubscriptionRequest,
    ) -> ProxyResult<proto::SyncLiteSubscriptionResponse> {
        let action = LiteSubscriptionAction::try_from(request.action)
            .map_err(|error| check::bad_request("action", error))?;
        let (topic, group) =
            (check::topic("topic", &request.topic)?, check::group(&request.group)?);
        for lite_topic in &request.lite_topic_set {
            check::lite_topic("lite_topic_set", lite_topic)?;
        }
        let start = request.offset_option.filter(|option| option.offset_type.is_some());
        if let Some(OffsetType::Offset(..0) | OffsetType::TailN(..0) | OffsetType::Timestamp(..0)) =
            start.and_then(|start| start.offset_type)
        {
            return Err(ProxyError::field(Code::IllegalOffset, "offset_option", "is negative"));
        }

        let session = self.session(caller).await?;
        let is_known = session.client_type() != ClientType::Unspecified;
        session.identify(
            if is_known { ClientType::Unspecified } else { ClientType::LitePushConsumer },
            Some(group),
        );
        self.services.client_seen(&session, &self.notices).await;
        let (client_id, lite_topics) = (caller.client_id, &request.lite_topic_set);
        let change = LiteChange { client_id, group, topic, action, lite_topics, start };
        self.services.change_lite_subscription(&change).await?;
        session.change_lite_topics(topic, action, lite_topics);
        Ok(proto::SyncLiteSubscriptionResponse { status: Some(Status::ok()) })
    }

    pub async fn notify_client_termination(
        &self,
        caller: Caller<'_>,
        _: &proto::NotifyClientTerminationRequest,
    ) -> ProxyResult<proto::NotifyClientTerminationResponse> {
        self.end_session(caller.required_id()?, true).await;
        Ok(proto::NotifyClientTerminationResponse { status: Some(Status::ok()) })
    }

    /// What a client that left in good order had not finished is not held against the messages.
    /// After a crash it is, or a message that kills its consumers would never become a dead letter.
    async fn end_session(&self, client_id: &str, said_goodbye: bool) {
        if let Some(session) = self.sessions().remove(client_id).await {
            session.telemetry.close();
            self.services.client_left(&session).await;
            if let (Some(group), Some(topic)) = (&session.group(), &session.lite_parent()) {
                let action = LiteSubscriptionAction::CompleteRemove;
                let change =
                    LiteChange { client_id, group, topic, action, lite_topics: &[], start: None };
                // A broker that misses this forgets the subscriptions by itself.
                _ = self.services.change_lite_subscription(&change).await;
            }
            self.release_leases(&session, said_goodbye).await;
        }
    }

    /// Renews leases and ends silent sessions, for ever.
    pub async fn look_after_sessions(&self) {
        let tend = |session: Arc<Session>| async move {
            let now = self.clock.now();
            if now.since(session.last_seen()) >= self.config.session.client_ttl {
                tracing::info!(client = ?session.client_id(), "the session has expired");
                self.end_session(session.client_id(), false).await;
            } else {
                session.forget_old_transactions(now);
                self.renew_leases(&session).await;
            }
        };
        loop {
            let began = self.clock.now();
            stream::iter(self.sessions().all().await).for_each_concurrent(FAN_OUT, tend).await;
            self.clock.sleep_until(began + SWEEP_PERIOD).await;
        }
    }
}
