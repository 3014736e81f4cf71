//! Headers of the requests about connected clients.

use crate::fields::headers;

headers! {
    /// Takes a client out of a producer group, a consumer group or one of each.
    UnregisterClient<'a> for UnregisterClient {
        client_id: &'a str = "clientID",
        producer_group: Option<&'a str> = "producerGroup",
        consumer_group: Option<&'a str> = "consumerGroup",
    }

    /// Lists a group's client ids, into a [`ConsumerList`](crate::body::ConsumerList).
    GetConsumerList<'a> for GetConsumerList {
        consumer_group: &'a str = "consumerGroup",
    }

    /// Tells a consumer to rebalance.
    NotifyConsumersChanged<'a> for NotifyConsumersChanged {
        consumer_group: &'a str = "consumerGroup",
    }

    /// Describes a group's members, as [`ConsumerConnections`](crate::body::ConsumerConnections).
    GetConsumerConnections<'a> for GetConsumerConnections {
        consumer_group: &'a str = "consumerGroup",
    }

    /// Describes a group's members, as [`ProducerConnections`](crate::body::ProducerConnections).
    GetProducerConnections<'a> for GetProducerConnections {
        producer_group: &'a str = "producerGroup",
    }

    /// Asks a consumer for its state. A broker passes it on.
    GetConsumerRunningInfo<'a> for GetConsumerRunningInfo {
        consumer_group: &'a str = "consumerGroup",
        client_id: &'a str = "clientId",
        with_stack_traces: bool = "jstackEnable",
    }

    /// Makes a consumer process one message. A broker passes it on with the record as the body.
    ConsumeDirectly<'a> for ConsumeDirectly {
        consumer_group: &'a str = "consumerGroup",
        client_id: &'a str = "clientId",
        /// An offset id.
        msg_id: &'a str = "msgId",
        broker_name: &'a str = "brokerName",
        topic: Option<&'a str> = "topic",
    }

    /// Collects the offsets that a group's members hold. Each member gets it as code 221.
    GetConsumerStatus<'a> for GetConsumerStatus {
        topic: &'a str = "topic",
        group: &'a str = "group",
        /// The id of the one member to ask.
        client_id: Option<&'a str> = "clientAddr",
    }
}
