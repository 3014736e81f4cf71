//! The names of the system properties of a message.

/// The tag that tag filters match.
pub const TAGS: &str = "TAGS";
/// Look-up keys, separated by spaces.
pub const KEYS: &str = "KEYS";
/// The id that users see.
pub const UNIQUE_ID: &str = "UNIQ_KEY";
/// The cluster that stored the message; a reply is addressed to it.
pub const CLUSTER: &str = "CLUSTER";
/// Whether the producer wants to wait for the disk. We always do as the flush mode says.
pub const WAIT: &str = "WAIT";
/// The message group, within which order is kept.
pub const MESSAGE_GROUP: &str = "__SHARDINGKEY";
/// The Go client's name for [`MESSAGE_GROUP`].
pub const MESSAGE_GROUP_GO: &str = "SHARDING_KEY";
/// A delay level, counted from 1.
pub const DELAY_LEVEL: &str = "DELAY";
/// A delay in seconds.
pub const DELAY_SECONDS: &str = "TIMER_DELAY_SEC";
/// A delay in milliseconds.
pub const DELAY_MILLIS: &str = "TIMER_DELAY_MS";
/// A delivery time, in milliseconds since the epoch.
pub const DELIVER_AT: &str = "TIMER_DELIVER_MS";
/// The slot of Apache's timer wheel in which a message was due, on one that has been imported.
pub const TIMER_SLOT: &str = "TIMER_OUT_MS";
/// `true` on a half message.
pub const TRANSACTIONAL: &str = "TRAN_MSG";
/// The producer group that is asked about an open transaction.
pub const PRODUCER_GROUP: &str = "PGROUP";
/// How long a transaction is left alone before the first check-back.
pub const CHECK_IMMUNITY_SECONDS: &str = "CHECK_IMMUNITY_TIME_IN_SECONDS";
/// How often the producer has been asked.
pub const TRANSACTION_CHECK_TIMES: &str = "TRANSACTION_CHECK_TIMES";
/// The topic that a discarded half message was meant for.
pub const REAL_TOPIC: &str = "REAL_TOPIC";
/// The topic that a retried or dead message came from.
pub const RETRY_TOPIC: &str = "RETRY_TOPIC";
/// The id of the message that a retried or dead one copies.
pub const ORIGIN_MESSAGE_ID: &str = "ORIGIN_MESSAGE_ID";
/// The attempts so far, on a message that a client sends back itself.
pub const RECONSUME_TIMES: &str = "RECONSUME_TIME";
/// The attempts allowed, on a message that a client sends back itself.
pub const MAX_RECONSUME_TIMES: &str = "MAX_RECONSUME_TIMES";
/// The receipt of a popped message.
pub const POP_RECEIPT: &str = "POP_CK";
/// When the message was first popped.
pub const FIRST_POP_TIME: &str = "1ST_POP_TIME";
/// The priority; higher is delivered first.
pub const PRIORITY: &str = "_SYS_MSG_PRIORITY_";
/// The lite topic, under the message's topic.
pub const LITE_TOPIC: &str = "__LITE_TOPIC";
/// The queue name of the lite topic.
pub const LITE_QUEUE: &str = "INNER_MULTI_DISPATCH";
/// The message's offset in its lite topic.
pub const LITE_OFFSET: &str = "INNER_MULTI_QUEUE_OFFSET";
/// Pairs a reply with its request.
pub const CORRELATION_ID: &str = "CORRELATION_ID";
/// The client that waits for a reply.
pub const REPLY_TO_CLIENT: &str = "REPLY_TO_CLIENT";
/// How long, in milliseconds, the requester waits.
pub const TTL: &str = "TTL";
/// `reply` on a reply.
pub const MESSAGE_KIND: &str = "MSG_TYPE";
/// When the broker passed a reply on.
pub const PUSH_REPLY_TIME: &str = "PUSH_REPLY_TIME";
/// The producer's host, as a gRPC client gives it.
pub const BORN_HOST: &str = "__BORNHOST";
/// The producer's trace context.
pub const TRACE_CONTEXT: &str = "TRACE_CONTEXT";
/// The W3C trace context, where OpenTelemetry's instrumentations of clients put it.
pub const TRACEPARENT: &str = "traceparent";
