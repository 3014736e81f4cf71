//! The numbers that name requests, outcomes and client languages.

use std::fmt;

use crate::body::java_enum;

macro_rules! request_codes {
    ($($name:ident = $number:literal, $doc:literal;)*) => {
        /// What a request asks for.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(i32)]
        pub enum RequestCode {
            $(#[doc = $doc] $name = $number,)*
        }

        impl RequestCode {
            /// Every known request.
            pub const ALL: &[Self] = &[$(Self::$name),*];

            /// The request with this number, if we know it.
            pub fn from_number(number: i32) -> Option<Self> {
                match number {
                    $($number => Some(Self::$name),)*
                    _ => None,
                }
            }
        }
    };
}

request_codes! {
    Send = 10, "Stores a message; the header has the long field names.";
    Pull = 11, "Reads from a queue, and may wait for messages.";
    QueryMessage = 12, "Finds messages by key or unique id.";
    QueryConsumerOffset = 14, "Reads a group's offset in a queue.";
    UpdateConsumerOffset = 15, "Commits a group's offset in a queue.";
    UpdateTopic = 17, "Creates or changes a topic.";
    UpdateTopicList = 18, "Creates or changes several topics.";
    GetAllTopicConfig = 21, "Lists a broker's topics with their settings.";
    UpdateBrokerConfig = 25, "Changes a broker's settings.";
    GetBrokerConfig = 26, "Reads a broker's settings.";
    GetBrokerRuntimeInfo = 28, "Reads a broker's statistics.";
    SearchOffset = 29, "Finds a queue's offset at a time.";
    GetMaxOffset = 30, "Reads where a queue ends.";
    GetMinOffset = 31, "Reads where a queue starts.";
    GetEarliestStoreTime = 32, "Reads when a queue's oldest message was stored.";
    ViewMessage = 33, "Reads the message at a position in the log.";
    Heartbeat = 34, "Announces a client's producers and consumers.";
    UnregisterClient = 35, "Takes a client out of a group.";
    SendBack = 36, "Returns a pulled message for a later retry.";
    EndTransaction = 37, "Commits or rolls back a half message.";
    GetConsumerList = 38, "Lists the client ids in a group.";
    CheckTransaction = 39, "Asks a producer for its verdict on a half message.";
    NotifyConsumersChanged = 40, "Tells a consumer to rebalance.";
    LockQueues = 41, "Takes or renews queue locks.";
    UnlockQueues = 42, "Gives queue locks up.";
    CheckClientConfig = 46, "Validates a filter.";
    PutKv = 100, "Sets a name server's key.";
    GetKv = 101, "Reads a name server's key.";
    DeleteKv = 102, "Removes a name server's key.";
    RegisterBroker = 103, "Announces a broker and its topics.";
    UnregisterBroker = 104, "Withdraws a broker.";
    GetRoute = 105, "Finds a topic's brokers and queues.";
    GetClusterInfo = 106, "Lists clusters and their brokers.";
    UpdateGroup = 200, "Creates or changes a consumer group.";
    GetAllGroupConfig = 201, "Lists a broker's groups with their settings.";
    GetTopicStats = 202, "Reads the bounds of a topic's queues.";
    GetConsumerConnections = 203, "Lists a consumer group's members and subscriptions.";
    GetProducerConnections = 204, "Lists a producer group's members.";
    WipeWritePerm = 205, "Takes a broker out of producers' routes.";
    GetAllTopics = 206, "Lists the topics that a name server knows.";
    DeleteGroup = 207, "Deletes a consumer group.";
    GetConsumeStats = 208, "Reads a group's progress.";
    DeleteTopicInBroker = 215, "Deletes a topic and its messages.";
    DeleteTopicInNamesrv = 216, "Deletes a topic's route.";
    RegisterTopic = 217, "Adds a topic's route.";
    GetKvList = 219, "Lists a namespace of a name server's keys.";
    ResetClientOffset = 220, "Tells a consumer to move its offsets.";
    GetClientStatus = 221, "Asks a consumer for its offsets.";
    ResetOffset = 222, "Moves a group's offsets.";
    GetConsumerStatus = 223, "Collects the offsets that a group's members hold.";
    GetTopicsByCluster = 224, "Lists a cluster's topics.";
    UpdateGroupList = 225, "Creates or changes several consumer groups.";
    QueryTopicConsumers = 300, "Lists the groups that consume a topic.";
    QueryConsumeTimeSpan = 303, "Reads a group's progress as times.";
    GetSystemTopicsFromNamesrv = 304, "Lists the topics named after clusters and brokers.";
    GetSystemTopicsFromBroker = 305, "Lists a broker's built-in topics.";
    CleanExpiredQueues = 306, "Drops index entries of expired messages.";
    GetConsumerRunningInfo = 307, "Asks a consumer for its state.";
    QueryCorrectionOffset = 308, "Compares a group's offsets with the other groups'.";
    ConsumeDirectly = 309, "Makes a consumer process one message.";
    SendV2 = 310, "Stores a message; the header has one-letter field names.";
    GetUnitTopics = 311, "Lists the topics with the unit flag.";
    GetUnitSubTopics = 312, "Lists the topics with the unit-subscription flag.";
    GetUnitSubNonUnitTopics = 313, "Lists the topics with only the unit-subscription flag.";
    CloneGroupOffset = 314, "Copies one group's offsets to another.";
    ViewBrokerStats = 315, "Reads a counter over a minute, an hour and a day.";
    CleanUnusedTopics = 316, "Drops what is left of deleted topics.";
    GetBrokerConsumeStats = 317, "Reads every group's progress.";
    UpdateNamesrvConfig = 318, "Changes a name server's settings.";
    GetNamesrvConfig = 319, "Reads a name server's settings.";
    SendBatch = 320, "Stores several messages in one queue.";
    QueryConsumeQueue = 321, "Reads entries of a queue's index.";
    QueryDataVersion = 322, "Asks whether a registration is still current.";
    ResumeCheckHalfMessage = 323, "Restarts the checks of a discarded half message.";
    SendReply = 324, "Answers a request message; long field names.";
    SendReplyV2 = 325, "Answers a request message; one-letter field names.";
    PushReply = 326, "Hands a reply message to the client that waits for it.";
    AddWritePerm = 327, "Puts a broker back into producers' routes.";
    GetAllProducers = 328, "Lists every producer group's members.";
    DeleteExpiredLog = 329, "Applies retention now.";
    QueryTopicsByConsumer = 343, "Lists the topics that a group consumes.";
    QuerySubscription = 345, "Reads a group's subscription to a topic.";
    GetTopicConfig = 351, "Reads a topic's settings.";
    GetGroupConfig = 352, "Reads a group's settings.";
    UpdateGroupForbidden = 353, "Bars a group from a topic, or admits it again.";
    LitePull = 361, "A pull from the lite pull consumer, which is unrelated to lite topics.";
    Recall = 370, "Cancels a timer message.";
    QueryAssignment = 400, "Asks which queues a consumer should read.";
    SetRequestMode = 401, "Chooses between pull and pop for a group and topic.";
    UpdateStaticTopic = 513, "Creates or changes a static topic, with its queue mapping.";
    GetBrokerMemberGroup = 901, "Lists the replicas of a broker.";
    BrokerHeartbeat = 904, "Keeps a registration alive.";
    CreateUser = 3001, "Adds a user.";
    UpdateUser = 3002, "Changes a user's password, type or status.";
    DeleteUser = 3003, "Removes a user and its policies.";
    GetUser = 3004, "Reads a user.";
    ListUsers = 3005, "Lists the users.";
    CreateAcl = 3006, "Adds entries to a user's policies.";
    UpdateAcl = 3007, "Adds or replaces entries of a user's policies.";
    DeleteAcl = 3008, "Removes one entry of a user's policies, or all.";
    GetAcl = 3009, "Reads a user's policies.";
    ListAcls = 3010, "Lists every user's policies.";
    DeleteTopicList = 5002, "Deletes several topics.";
    DeleteGroupList = 5003, "Deletes several consumer groups.";
    GetHaStatus = 907, "Reads how far a broker's replicas have come.";
    ElectMaster = 1002, "Asks the controller for a handover.";
    GetControllerMetadata = 1005, "Finds the leading controller.";
    GetSyncStateSets = 1006, "Reads the masters and sync-state sets of replica groups.";
    GetBrokerEpochs = 1007, "Lists the epochs in a broker's log.";
    ForgetBrokers = 1011, "Makes the controller forget members of a replica group.";
    Beat = 7001, "Ours alone: a broker's sign of life to the controller.";
    Raft = 7003, "Ours alone: a message between controllers.";
    SetControllers = 7004, "Ours alone: changes who the controllers are.";
    Follow = 7011, "Ours alone: a replica introduces itself to its master.";
    FetchLog = 7012, "Ours alone: a replica waits for more of the log.";
    ConfirmLog = 7013, "Ours alone: a replica says how far it has stored the log.";
    PurgeTopic = 7021, "Ours alone: removes a topic's messages, and keeps the topic.";
    ListTimers = 7101, "Ours alone: lists the timer messages that are due first.";
    ListTransactions = 7102, "Ours alone: lists the oldest open transactions.";
    GetMaintenanceCapabilities = 6001, "Describes the maintenance policy and the store.";
    CreateCheckpoint = 6003, "Copies the store, as a backup.";
    VerifyCheckpoint = 6004, "Checks the form of a checkpoint's manifest.";
    VerifyCheckpointRestore = 6005, "Checks that a broker can start from a checkpoint.";
    Pop = 200050, "Leases messages, and may wait for some.";
    Ack = 200051, "Ends a lease.";
    Peek = 200052, "Shows what a pop would lease.";
    ChangeInvisibleTime = 200053, "Moves the end of a lease.";
    Notification = 200054, "Waits until a pop would find something.";
    PollingInfo = 200055, "Counts waiting pops.";
    PopLite = 200070, "Leases messages from a client's lite topics.";
    LiteSubscriptionCtl = 200071, "Changes a client's lite subscriptions.";
    AckLite = 200072, "Ends a lease in a lite topic.";
    NotifyUnsubscribeLite = 200073, "Tells a client that it lost an exclusive lite topic.";
    GetBrokerLiteInfo = 200074, "Reads a broker's lite totals.";
    GetParentTopicInfo = 200075, "Describes a parent of lite topics.";
    GetLiteTopicInfo = 200076, "Describes a lite topic.";
    GetLiteClientInfo = 200077, "Lists a client's lite subscriptions.";
    GetLiteGroupInfo = 200078, "Reads a group's lag in lite topics.";
    TriggerLiteDispatch = 200079, "Makes waiting lite pops look again.";
    BatchAck = 200151, "Ends several leases.";
}

impl RequestCode {
    /// Whether it may wait for messages, for as long as the client asks.
    pub fn is_long_poll(self) -> bool {
        matches!(self, Self::Pull | Self::LitePull | Self::Pop | Self::PopLite | Self::Notification)
    }
}

/// How a request ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct ResponseCode(pub i32);

impl ResponseCode {
    /// Done.
    pub const SUCCESS: Self = Self(0);
    /// Any failure without a code of its own.
    pub const SYSTEM_ERROR: Self = Self(1);
    /// The request was not run, so it is safe to repeat.
    pub const SYSTEM_BUSY: Self = Self(2);
    /// The request code is unknown here.
    pub const NOT_SUPPORTED: Self = Self(3);
    /// Stored, but not yet synced.
    pub const FLUSH_DISK_TIMEOUT: Self = Self(10);
    /// Stored, but no replica is connected.
    pub const SLAVE_NOT_AVAILABLE: Self = Self(11);
    /// Stored, but not yet replicated.
    pub const FLUSH_SLAVE_TIMEOUT: Self = Self(12);
    /// The message breaks a rule, so repeating cannot help.
    pub const MESSAGE_ILLEGAL: Self = Self(13);
    /// This server cannot serve now; another may.
    pub const SERVICE_NOT_AVAILABLE: Self = Self(14);
    /// The caller, topic, group or broker lacks the right.
    pub const NO_PERMISSION: Self = Self(16);
    /// No such topic.
    pub const TOPIC_NOT_EXIST: Self = Self(17);
    /// No new message.
    pub const PULL_NOT_FOUND: Self = Self(19);
    /// Nothing matched the filter; go on from the new offset.
    pub const PULL_RETRY_IMMEDIATELY: Self = Self(20);
    /// The offset is outside the queue, or was reset.
    pub const PULL_OFFSET_MOVED: Self = Self(21);
    /// No such offset, key or message.
    pub const QUERY_NOT_FOUND: Self = Self(22);
    /// The filter is malformed.
    pub const SUBSCRIPTION_PARSE_FAILED: Self = Self(23);
    /// No heartbeat has announced the subscription.
    pub const SUBSCRIPTION_NOT_EXIST: Self = Self(24);
    /// The announced subscription is older than the request's.
    pub const SUBSCRIPTION_NOT_LATEST: Self = Self(25);
    /// No such consumer group.
    pub const GROUP_NOT_EXIST: Self = Self(26);
    /// A field is malformed or out of range.
    pub const INVALID_PARAMETER: Self = Self(29);
    /// The group has no connected member.
    pub const CONSUMER_NOT_ONLINE: Self = Self(206);
    /// The consumer did not answer in time.
    pub const CONSUME_TIMEOUT: Self = Self(207);
    /// The receipt names no message.
    pub const NO_MESSAGE: Self = Self(208);
    /// Too many polls are waiting.
    pub const POLLING_FULL: Self = Self(209);
    /// The poll found nothing.
    pub const POLLING_TIMEOUT: Self = Self(210);
    /// Slow down.
    pub const FLOW_CONTROL: Self = Self(215);
    /// Another broker leads this queue of a static topic.
    pub const NOT_LEADER_FOR_QUEUE: Self = Self(501);
    /// The request is well formed but not possible in this state.
    pub const ILLEGAL_OPERATION: Self = Self(604);
    /// The server is stopping; repeat on a new connection.
    pub const GO_AWAY: Self = Self(1500);
    /// Ask the controller whose address is in the remark, or any other.
    pub const NOT_LEADER: Self = Self(2007);
    /// Too many lite topics.
    pub const LITE_TOPIC_QUOTA_EXCEEDED: Self = Self(2017);
    /// Too many lite subscriptions.
    pub const LITE_SUBSCRIPTION_QUOTA_EXCEEDED: Self = Self(2018);
}

impl fmt::Display for ResponseCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

java_enum! {
    /// What a peer is written in, which decides the quirks that it has.
    Language {
        Java = 0 "JAVA",
        Cpp = 1 "CPP",
        Dotnet = 2 "DOTNET",
        Python = 3 "PYTHON",
        Delphi = 4 "DELPHI",
        Erlang = 5 "ERLANG",
        Ruby = 6 "RUBY",
        #[default] Other = 7 "OTHER",
        Http = 8 "HTTP",
        Go = 9 "GO",
        Php = 10 "PHP",
        Oms = 11 "OMS",
        Rust = 12 "RUST",
        NodeJs = 13 "NODE_JS",
    }
}
