//! The one table of what each request needs.
//!
//! The match on [`RequestCode`] has no wildcard, so a new request does not compile without a rule.
//! An unknown code or RPC has none, and is denied.

use std::borrow::Cow;
use std::fmt;

use rocketmq_common::name;
use rocketmq_remoting::body::{self, BodyError};
use rocketmq_remoting::{Frame, RequestCode, header};
use smallvec::SmallVec;

use super::{Envelope, GrpcCall};
use crate::{Action, ResourceKind};

const PUB: &[Action] = &[Action::Pub];
const SUB: &[Action] = &[Action::Sub];
const GET: &[Action] = &[Action::Get];
const LIST: &[Action] = &[Action::List];
const CREATE: &[Action] = &[Action::Create];
const UPDATE: &[Action] = &[Action::Update];
const DELETE: &[Action] = &[Action::Delete];
const READ: &[Action] = &[Action::Sub, Action::Get];
const COMMIT: &[Action] = &[Action::Sub, Action::Update];
const FIND: &[Action] = &[Action::Pub, Action::Sub, Action::Get];

/// Any one of some actions on a resource. Only a wildcard matches the empty name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Need<'a> {
    pub actions: &'static [Action],
    pub kind: ResourceKind,
    pub name: Cow<'a, str>,
}

impl<'a> Need<'a> {
    /// A retry topic is its group's, whose consumers also write to it. A lite topic is its parent's.
    pub fn topic(actions: &'static [Action], topic: &'a str) -> Self {
        if let Some(group) = topic.strip_prefix(name::RETRY_PREFIX) {
            return Self::group(if actions == PUB { SUB } else { actions }, group);
        }
        let topic = name::split_lite_queue(topic).map_or(topic, |(parent, _)| parent);
        Self { actions, kind: ResourceKind::Topic, name: topic.into() }
    }

    fn group(actions: &'static [Action], group: &'a str) -> Self {
        Self { actions, kind: ResourceKind::Group, name: group.into() }
    }

    fn into_owned<'any>(self) -> Need<'any> {
        Need { actions: self.actions, kind: self.kind, name: self.name.into_owned().into() }
    }
}

impl fmt::Display for Need<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let actions: Vec<_> = self.actions.iter().map(Action::to_string).collect();
        let name = if self.name.is_empty() { "*" } else { super::excerpt(&self.name) };
        write!(f, "{} on {}:{}", actions.join(" or "), self.kind, name.escape_debug())
    }
}

/// A request needs all of these. With none, any user may make it.
pub(super) type Needs<'a> = SmallVec<[Need<'a>; 2]>;

/// Gathers the needs of a remoting request from its header.
struct Asked<'a, 'n> {
    request: &'a Frame,
    needs: &'n mut Needs<'a>,
}

impl<'a> Asked<'a, '_> {
    /// Every value under any of `names`, so that it cannot matter which of them a server takes.
    fn values(&self, names: &'static [&str]) -> impl Iterator<Item = &'a str> + use<'a> {
        let fields = self.request.fields.iter();
        fields
            .filter(|(name, value)| names.contains(name) && !value.is_empty())
            .map(|(_, value)| value)
    }

    fn each(&mut self, names: &'static [&str], need: impl Fn(&'a str) -> Need<'a>) -> &mut Self {
        let known = self.needs.len();
        self.values(names).for_each(|name| self.needs.push(need(name)));
        if self.needs.len() == known {
            self.needs.push(need(""));
        }
        self
    }

    fn topic(&mut self, actions: &'static [Action]) -> &mut Self {
        self.each(&["topic"], |topic| Need::topic(actions, topic))
    }

    fn group(&mut self, actions: &'static [Action], names: &'static [&str]) -> &mut Self {
        self.each(names, |group| Need::group(actions, group))
    }

    /// Whether a pull is a tool's and commits nothing, and so is a look-up like any other.
    fn only_looks(&self) -> bool {
        let commits_nothing =
            |flags: &str| flags.parse::<i32>().is_ok_and(|it| it & header::Pull::COMMIT == 0);
        self.values(&["consumerGroup"]).eq([name::TOOLS_GROUP])
            && self.values(&["sysFlag"]).all(commits_nothing)
    }

    /// A topic and the group that consumes it.
    fn consumption(&mut self, actions: &'static [Action]) -> &mut Self {
        self.topic(actions).group(actions, &["consumerGroup"])
    }

    fn topics_if_named(&mut self, actions: &'static [Action], names: &'static [&str]) -> &mut Self {
        let topics =
            self.values(names).flat_map(|list| list.split(';')).filter(|it| !it.is_empty());
        self.needs.extend(topics.map(|topic| Need::topic(actions, topic)));
        self
    }

    fn of_body<'b>(&mut self, needs: impl IntoIterator<Item = Need<'b>>) -> &mut Self {
        self.needs.extend(needs.into_iter().map(Need::into_owned));
        self
    }

    fn cluster(&mut self, actions: &'static [Action], cluster: &'a str) -> &mut Self {
        self.needs.push(Need { actions, kind: ResourceKind::Cluster, name: cluster.into() });
        self
    }
}

fn pair<'a>(actions: &'static [Action], topic: &'a str, group: &'a str) -> [Need<'a>; 2] {
    [Need::topic(actions, topic), Need::group(actions, group)]
}

/// Adds what a remoting request needs to `needs`. A broker also checks the topic of any message
/// that a request names by its position.
pub(super) fn remoting<'a>(
    code: RequestCode,
    request: &'a Frame,
    cluster: &'a str,
    needs: &mut Needs<'a>,
) -> Result<(), BodyError> {
    use RequestCode::*;

    let mut asked = Asked { request, needs };
    let ask = &mut asked;
    match code {
        Send | SendV2 | SendBatch | SendReply | SendReplyV2 => {
            ask.each(&["b", "topic"], |topic| Need::topic(PUB, topic))
        }
        Recall => ask.topic(PUB),
        EndTransaction => ask.topics_if_named(PUB, &["topic"]),
        SendBack => ask.group(SUB, &["group"]).topics_if_named(SUB, &["originTopic"]),
        // Producers borrow the route of this topic for one that does not exist yet.
        GetRoute if ask.values(&["topic"]).eq([name::AUTO_CREATE_TOPIC]) => ask,
        GetRoute => ask.topic(FIND),

        Pull if ask.only_looks() => ask.topic(READ),
        Pull | LitePull | Pop | PopLite | Peek | Notification | Ack | AckLite
        | ChangeInvisibleTime => ask.consumption(SUB),
        QueryConsumerOffset | PollingInfo => ask.consumption(READ),
        UpdateConsumerOffset => ask.consumption(COMMIT),
        GetMinOffset | GetMaxOffset | SearchOffset | GetEarliestStoreTime | QueryMessage => ask.topic(READ),
        ViewMessage => ask.topics_if_named(READ, &["topic"]),
        GetConsumerList => ask.group(READ, &["consumerGroup"]),
        NotifyConsumersChanged | NotifyUnsubscribeLite => ask.group(SUB, &["consumerGroup"]),
        UnregisterClient if ask.values(&["consumerGroup"]).next().is_none() => ask,
        UnregisterClient => ask.group(SUB, &["consumerGroup"]),
        Heartbeat => ask.of_body(request.json::<body::Heartbeat>()?.consumers.iter().flat_map(|it| {
            let topics = it.subscriptions.iter().map(|each| Need::topic(SUB, &each.topic));
            topics.chain([Need::group(SUB, &it.group)])
        })),
        LockQueues | UnlockQueues => {
            let it: body::QueueLocks = request.json()?;
            let topics = it.queues.iter().map(|queue| Need::topic(SUB, &queue.topic));
            ask.of_body(topics.chain([Need::group(SUB, &it.consumer_group)]))
        }
        CheckClientConfig => {
            let it: body::CheckClientConfig = request.json()?;
            ask.of_body(pair(SUB, &it.subscription.topic, &it.group))
        }
        QueryAssignment => {
            let it: body::QueryAssignment = request.json()?;
            ask.of_body(pair(SUB, &it.topic, &it.consumer_group))
        }
        BatchAck => {
            let acks = request.json::<body::BatchAck>()?.acks;
            ask.of_body(acks.iter().flat_map(|it| pair(SUB, &it.topic, &it.consumer_group)))
        }
        LiteSubscriptionCtl => {
            let changes = request.json::<body::LiteSubscriptionCtl>()?.changes;
            ask.of_body(changes.iter().flat_map(|it| pair(SUB, &it.topic, &it.group)))
        }

        UpdateTopic | UpdateStaticTopic => ask.topic(CREATE),
        UpdateTopicList => {
            let topics = request.json::<body::TopicConfigList>()?.topics;
            ask.of_body(topics.iter().map(|topic| Need::topic(CREATE, &topic.name)))
        }
        DeleteTopicInBroker | DeleteTopicInNamesrv | PurgeTopic => ask.topic(DELETE),
        DeleteTopicList => {
            let topics = request.json::<body::TopicList>()?.topics;
            ask.of_body(topics.iter().map(|topic| Need::topic(DELETE, topic)))
        }
        GetTopicConfig | GetTopicStats | QueryTopicConsumers | GetParentTopicInfo => ask.topic(GET),
        QueryConsumeQueue => ask.topic(GET),
        GetLiteTopicInfo => ask.each(&["parentTopic"], |topic| Need::topic(GET, topic)),
        GetAllTopicConfig | GetAllTopics | GetTopicsByCluster | GetSystemTopicsFromBroker
        | GetSystemTopicsFromNamesrv | GetUnitTopics | GetUnitSubTopics | GetUnitSubNonUnitTopics => {
            ask.of_body([Need::topic(LIST, "")])
        }

        UpdateGroup => ask.of_body([Need::group(CREATE, &request.json::<rocketmq_common::GroupConfig>()?.name)]),
        UpdateGroupList => {
            let groups = request.json::<body::GroupConfigList>()?.groups;
            ask.of_body(groups.iter().map(|group| Need::group(CREATE, &group.name)))
        }
        DeleteGroup => ask.group(DELETE, &["groupName"]),
        DeleteGroupList => {
            let groups = request.json::<body::DeleteGroupList>()?.groups;
            ask.of_body(groups.iter().map(|group| Need::group(DELETE, group)))
        }
        GetAllGroupConfig => ask.of_body([Need::group(LIST, "")]),
        GetGroupConfig | QueryTopicsByConsumer | QuerySubscription | QueryConsumeTimeSpan
        | GetConsumerStatus | GetLiteGroupInfo | GetLiteClientInfo => {
            ask.group(GET, &["group"]).topics_if_named(GET, &["topic", "parentTopic"])
        }
        GetConsumeStats | GetConsumerConnections | GetConsumerRunningInfo => {
            ask.group(GET, &["consumerGroup"]).topics_if_named(GET, &["topic", "topicList"])
        }
        QueryCorrectionOffset => ask.topic(GET).group(GET, &["compareGroup"]),
        ResetOffset | UpdateGroupForbidden => ask.topic(UPDATE).group(UPDATE, &["group"]),
        TriggerLiteDispatch => ask.group(UPDATE, &["group"]),
        CloneGroupOffset => ask.group(GET, &["srcGroup"]).group(UPDATE, &["destGroup"]),
        ConsumeDirectly => ask.group(COMMIT, &["consumerGroup"]),
        SetRequestMode => {
            let it: body::SetRequestMode = request.json()?;
            ask.of_body(pair(UPDATE, &it.topic, &it.consumer_group))
        }

        GetBrokerConfig | GetBrokerRuntimeInfo | ViewBrokerStats | GetBrokerConsumeStats
        | ListTimers | ListTransactions
        | GetBrokerLiteInfo | GetProducerConnections | GetAllProducers | GetNamesrvConfig
        | GetClusterInfo | GetBrokerMemberGroup | GetKv | GetKvList | GetUser | ListUsers | GetAcl
        | ListAcls | GetHaStatus | GetControllerMetadata | GetSyncStateSets | GetBrokerEpochs => ask.cluster(GET, cluster),
        UpdateBrokerConfig | DeleteExpiredLog | CleanExpiredQueues | CleanUnusedTopics
        | ResumeCheckHalfMessage | UpdateNamesrvConfig | PutKv | DeleteKv | RegisterBroker
        | UnregisterBroker | BrokerHeartbeat | QueryDataVersion | RegisterTopic | WipeWritePerm
        | AddWritePerm | CreateUser | UpdateUser | DeleteUser | CreateAcl | UpdateAcl | DeleteAcl
        | ElectMaster | ForgetBrokers | SetControllers
        // Only brokers send these, to their clients.
        | CheckTransaction | ResetClientOffset | GetClientStatus | PushReply => ask.cluster(UPDATE, cluster),

        // See `is_between_servers`.
        Beat | Raft | Follow | FetchLog | ConfirmLog => ask,
        // The maintenance policy decides on these, and no user's does.
        GetMaintenanceCapabilities | CreateCheckpoint | VerifyCheckpoint | VerifyCheckpointRestore => ask,
    };
    Ok(())
}

/// What an RPC needs of its topics and of its group, if it is known.
pub(super) fn rpc(name: &str) -> Option<&'static [Action]> {
    Some(match name {
        "QueryRoute" => FIND,
        "SendMessage" | "EndTransaction" | "RecallMessage" => PUB,
        "QueryAssignment"
        | "ReceiveMessage"
        | "PullMessage"
        | "AckMessage"
        | "ChangeInvisibleDuration"
        | "ForwardMessageToDeadLetterQueue"
        | "SyncLiteSubscription"
        | "Heartbeat"
        | "NotifyClientTermination"
        | "Telemetry" => SUB,
        "UpdateOffset" => COMMIT,
        "GetOffset" | "QueryOffset" => READ,
        _ => return None,
    })
}

pub(super) fn grpc<'a>(call: &GrpcCall<'a>) -> Option<Needs<'a>> {
    let actions = match (call.rpc, call.group) {
        // The settings of a producer.
        ("Telemetry", None) => PUB,
        (name, _) => rpc(name)?,
    };
    let topics = call.topics.iter().map(|topic| Need::topic(actions, topic));
    Some(topics.chain(call.group.map(|group| Need::group(actions, group))).collect())
}

/// The client ids under which a request would join, lock, subscribe, receive or leave. Leaving over
/// remoting touches only what the same connection has joined.
pub(super) fn client_ids(envelope: Envelope<'_>) -> SmallVec<[Cow<'_, str>; 1]> {
    use RequestCode::*;

    let request = match envelope {
        Envelope::Remoting(request) => request,
        Envelope::Grpc(call) => {
            let has_session = matches!(
                call.rpc,
                "Telemetry"
                    | "Heartbeat"
                    | "ReceiveMessage"
                    | "SyncLiteSubscription"
                    | "NotifyClientTermination"
            );
            return has_session.then_some(call.client_id.into()).into_iter().collect();
        }
    };
    match request.request_code() {
        Some(Heartbeat) => {
            request.json().into_iter().map(|it: body::Heartbeat| it.client_id.into()).collect()
        }
        Some(LockQueues | UnlockQueues) => {
            request.json().into_iter().map(|it: body::QueueLocks| it.client_id.into()).collect()
        }
        Some(LiteSubscriptionCtl) => {
            let body = request.json::<body::LiteSubscriptionCtl>().into_iter();
            body.flat_map(|it| it.changes).map(|it| it.client_id.into()).collect()
        }
        Some(PopLite | Notification) => {
            let ids = request.fields.iter().filter(|(name, _)| *name == "clientId");
            ids.map(|(_, id)| id.into()).collect()
        }
        _ => SmallVec::new(),
    }
}

/// Whether a name server answers anyone. Clients must find brokers, which alone know their users.
pub(super) fn is_look_up(code: RequestCode) -> bool {
    use RequestCode::*;
    matches!(
        code,
        GetRoute
            | GetClusterInfo
            | GetBrokerMemberGroup
            | GetAllTopics
            | GetTopicsByCluster
            | GetSystemTopicsFromNamesrv
            | GetUnitTopics
            | GetUnitSubTopics
            | GetUnitSubNonUnitTopics
            | GetKv
            | GetKvList
    )
}

/// Whether only a super user may send it, whatever else is set. A replica is told every secret.
pub(super) fn is_between_servers(code: RequestCode) -> bool {
    use RequestCode::*;
    matches!(code, Beat | Raft | Follow | FetchLog | ConfirmLog)
}

/// Whether it needs a signature whatever the lists of exceptions say.
pub(super) fn is_maintenance(code: RequestCode) -> bool {
    use RequestCode::*;
    matches!(
        code,
        GetMaintenanceCapabilities | CreateCheckpoint | VerifyCheckpoint | VerifyCheckpointRestore
    )
}

/// Whether it belongs in the audit log. What brokers repeat to stay registered does not, and
/// changes to users are logged once they are made.
pub(super) fn is_audited(code: RequestCode, needs: &Needs) -> bool {
    use RequestCode::*;
    let is_change = |need: &Need| matches!(need.actions, CREATE | UPDATE | DELETE);
    (code == ConsumeDirectly || needs.iter().any(is_change))
        && !matches!(code, RegisterBroker | BrokerHeartbeat | QueryDataVersion)
        && !super::admin::serves(code)
}
