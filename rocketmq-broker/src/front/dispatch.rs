//! The table of requests. Each goes through [`Dispatcher::handle`], whichever port or pipe it came
//! by, so that is the one place to decide who may ask what.

use std::ops::ControlFlow;
use std::sync::Arc;

use rocketmq_remoting::{
    Answered, BoxFuture, Frame, Handler, Reply, RequestCode, Responder, Served,
};

use super::send::Intake;
use super::{CONCURRENT_READS, Session};
use crate::Error;
use crate::security::Screen;

pub(super) struct Dispatcher {
    session: Arc<Session>,
    intake: Intake,
    /// With authentication.
    screen: Option<Box<Screen>>,
}

impl Dispatcher {
    pub fn new(screen: Option<Box<Screen>>, session: Session) -> Self {
        Self { session: Arc::new(session), intake: Intake::default(), screen }
    }
}

impl Handler for Dispatcher {
    fn handle(&mut self, request: &Frame, mut responder: Responder<'_>) -> Answered {
        use RequestCode::*;

        if let Some(screen) = &mut self.screen {
            responder = match screen.screen(request, responder) {
                ControlFlow::Continue(responder) => responder,
                ControlFlow::Break(answered) => return answered,
            };
        }
        let Some(code) = request.request_code() else {
            return responder.send(Reply::not_supported(request));
        };
        // Runs a method of the session in one of the ways that a `Responder` offers or, if its work
        // grows with the number of topics, queues, groups or clients, `aside` on another thread.
        macro_rules! answer {
            (now, $method:ident) => {
                responder.send(self.session.$method(request))
            };
            (aside, $method:ident $(.$wait:tt)?) => {{
                let (session, request) = (self.session.clone(), request.clone());
                let side = session.side.clone();
                responder.later(async move {
                    side.run(async move { session.$method(&request)$(.$wait)? }).await
                })
            }};
            ($when:ident, $method:ident) => {{
                let (session, request) = (self.session.clone(), request.clone());
                responder.$when(async move { session.$method(&request).await })
            }};
        }
        match code {
            Send | SendV2 | SendBatch => self.intake.take(&self.session, request, responder),
            SendReply | SendReplyV2 => answer!(later, send_reply),
            SendBack => answer!(later, send_back),
            EndTransaction => answer!(later, end_transaction),
            Recall => answer!(later, recall),

            Pull | LitePull | QueryConsumerOffset | UpdateConsumerOffset | GetMinOffset
            | GetMaxOffset | SearchOffset | GetEarliestStoreTime
                if let Some(topic) = self.session.static_topic_of(request) =>
            {
                let (session, request) = (self.session.clone(), request.clone());
                let answer = async move { session.serve_logical(&topic, &request).await };
                if matches!(code, Pull | LitePull) { responder.long_poll(answer) } else { responder.later(answer) }
            }
            Pull | LitePull => answer!(long_poll, pull),
            QueryConsumerOffset => answer!(now, query_consumer_offset),
            UpdateConsumerOffset => answer!(now, update_consumer_offset),
            GetMinOffset => answer!(now, min_offset),
            GetMaxOffset => answer!(now, max_offset),
            SearchOffset => answer!(later, search_offset),
            GetEarliestStoreTime => answer!(later, earliest_store_time),
            QueryMessage => answer!(later, query_message),
            ViewMessage => answer!(later, view_message),

            Pop => answer!(long_poll, pop),
            PopLite => answer!(long_poll, pop_lite),
            Notification => answer!(long_poll, notification),
            Peek => answer!(later, peek),
            PollingInfo => answer!(now, polling_info),
            Ack | AckLite => answer!(now, ack),
            BatchAck => answer!(now, batch_ack),
            ChangeInvisibleTime => answer!(now, change_invisible_time),

            Heartbeat => answer!(later, heartbeat),
            UnregisterClient => answer!(now, unregister_client),
            CheckClientConfig => answer!(now, check_client_config),
            GetConsumerList => answer!(now, consumer_list),
            LockQueues => answer!(now, lock_queues),
            UnlockQueues => answer!(now, unlock_queues),
            QueryAssignment => answer!(later, query_assignment),

            LiteSubscriptionCtl => answer!(later, change_lite_subscriptions),
            TriggerLiteDispatch => answer!(now, trigger_lite_dispatch),
            GetBrokerLiteInfo => answer!(aside, broker_lite_info),
            GetParentTopicInfo => answer!(aside, parent_topic_info),
            GetLiteTopicInfo => answer!(later, lite_topic_info),
            GetLiteClientInfo => answer!(aside, lite_client_info),
            GetLiteGroupInfo => answer!(aside, lite_group_info.await),

            UpdateTopic => answer!(later, update_topic),
            UpdateStaticTopic => answer!(later, update_static_topic),
            UpdateTopicList => answer!(aside, update_topic_list.await),
            DeleteTopicInBroker => answer!(later, delete_topic),
            DeleteTopicList => answer!(aside, delete_topic_list.await),
            PurgeTopic => answer!(aside, purge_topic.await),
            GetTopicConfig => answer!(now, topic_config),
            GetAllTopicConfig => answer!(aside, all_topic_configs),
            GetSystemTopicsFromBroker => answer!(aside, system_topics),
            GetTopicStats if self.session.names_narrow_topic(request) => answer!(later, topic_stats),
            GetTopicStats => answer!(aside, topic_stats.await),
            QueryConsumeQueue => answer!(later, queue_entries),
            ListTimers => answer!(later, list_timers),
            ListTransactions => answer!(later, list_transactions),
            ResumeCheckHalfMessage => answer!(later, resume_half_message),

            UpdateGroup => answer!(now, update_group),
            UpdateGroupList => answer!(aside, update_group_list),
            DeleteGroup => answer!(now, delete_group),
            DeleteGroupList => answer!(aside, delete_group_list),
            GetGroupConfig => answer!(now, group_config),
            GetAllGroupConfig => answer!(aside, all_group_configs),
            UpdateGroupForbidden => answer!(now, update_group_forbidden),
            SetRequestMode => answer!(now, set_request_mode),
            QueryTopicConsumers => answer!(aside, groups_of_topic),
            QueryTopicsByConsumer => answer!(aside, topics_of_group),

            GetConsumeStats => answer!(aside, consume_stats.await),
            GetBrokerConsumeStats => answer!(aside, all_consume_stats.await),
            QueryConsumeTimeSpan => answer!(aside, consume_time_spans.await),
            ResetOffset => answer!(aside, reset_offset.await),
            CloneGroupOffset => answer!(aside, clone_group_offset),
            QueryCorrectionOffset => answer!(aside, correction_offsets),

            GetConsumerConnections => answer!(now, consumer_connections),
            GetProducerConnections => answer!(now, producer_connections),
            GetAllProducers => answer!(aside, all_producers),
            QuerySubscription => answer!(now, group_subscription),
            GetConsumerRunningInfo => answer!(long_poll, consumer_running_info),
            GetConsumerStatus => answer!(long_poll, consumer_status),
            ConsumeDirectly => answer!(later, consume_directly),

            GetBrokerConfig => answer!(now, broker_config),
            UpdateBrokerConfig => answer!(later, update_broker_config),
            GetBrokerRuntimeInfo => answer!(aside, runtime_info.await),
            ViewBrokerStats => answer!(aside, broker_stats),
            // Indexes go with their segments and with their topics, so all three are one job.
            DeleteExpiredLog | CleanExpiredQueues | CleanUnusedTopics => answer!(later, apply_retention),

            // For name servers.
            PutKv | GetKv | DeleteKv | GetKvList | RegisterBroker | UnregisterBroker | GetRoute
            | GetClusterInfo | WipeWritePerm | AddWritePerm | GetAllTopics | DeleteTopicInNamesrv
            | RegisterTopic | GetTopicsByCluster | GetSystemTopicsFromNamesrv | GetUnitTopics
            | GetUnitSubTopics | GetUnitSubNonUnitTopics | UpdateNamesrvConfig | GetNamesrvConfig
            | QueryDataVersion | GetBrokerMemberGroup | BrokerHeartbeat
            // For controllers, and for the port of replicas.
            | ElectMaster | GetControllerMetadata | GetSyncStateSets | ForgetBrokers | Beat
            | Raft | SetControllers | Follow | FetchLog | ConfirmLog
            | GetHaStatus | GetBrokerEpochs
            // Answered before this table, if authentication is on.
            | CreateUser | UpdateUser | DeleteUser | GetUser | ListUsers | CreateAcl | UpdateAcl
            | DeleteAcl | GetAcl | ListAcls | GetMaintenanceCapabilities | CreateCheckpoint
            | VerifyCheckpoint | VerifyCheckpointRestore
            // For clients.
            | CheckTransaction | NotifyConsumersChanged | ResetClientOffset | GetClientStatus
            | PushReply | NotifyUnsubscribeLite => responder.send(Reply::not_supported(request)),
        }
    }

    fn served(&mut self, served: &Served) {
        self.session.statistics.latency.record(served);
    }

    fn held_bytes(&self, is_backlogged: bool) -> usize {
        const READ_BYTES: usize = 1 << 20;
        let reading = || CONCURRENT_READS - self.session.reads.available_permits();
        if is_backlogged { reading() * READ_BYTES } else { 0 }
    }

    fn gate(&mut self, mark: u64) -> BoxFuture<Result<u64, Reply>> {
        let progress = self.session.broker.progress().clone();
        Box::pin(
            async move { progress.wait(mark).await.map_err(|error| Error::from(error).into()) },
        )
    }
}

impl Drop for Dispatcher {
    fn drop(&mut self) {
        // The Go client never unregisters.
        self.session.broker.clients().disconnect_link(&self.session.link);
    }
}
