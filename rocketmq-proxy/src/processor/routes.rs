//! QueryRoute and QueryAssignment. Every queue is reached through the address that the client
//! dialled, so NAT, forwarded ports and load balancers need no setting.

use rocketmq_common::MessageType;

use super::{Caller, MessagingProcessor, check};
use crate::proto::{self, Address, AddressScheme, Code, Endpoints, Permission, Resource, Status};
use crate::{BrokerQueues, ProxyError, ProxyResult, Route};

/// Each queue of a route repeats the endpoints, so their size is multiplied.
const MAX_ADDRESSES: usize = 64;
const MAX_NAME_BYTES: usize = 255;

impl MessagingProcessor {
    pub async fn query_route(
        &self,
        caller: Caller<'_>,
        request: &proto::QueryRouteRequest,
    ) -> ProxyResult<proto::QueryRouteResponse> {
        let (route, queue) = self.describe(caller, &request.topic, &request.endpoints).await?;
        let mut message_queues = Vec::new();
        for queues in &route.brokers {
            // A topic that is closed both ways still has a route.
            for id in 0..queues.readable.max(queues.writable).max(1) {
                message_queues.push(queue(queues, id as i32));
            }
        }
        Ok(proto::QueryRouteResponse { status: Some(Status::ok()), message_queues })
    }

    pub async fn query_assignment(
        &self,
        caller: Caller<'_>,
        request: &proto::QueryAssignmentRequest,
    ) -> ProxyResult<proto::QueryAssignmentResponse> {
        let group = check::group(&request.group)?;
        let (route, queue) = self.describe(caller, &request.topic, &request.endpoints).await?;
        let orderly = self.services.group(group).await?.consume_message_orderly;
        let mut assignments = Vec::new();
        for queues in route.brokers.iter().filter(|queues| queues.readable > 0) {
            // A consumer works through an orderly assignment one message at a time.
            let ids = if orderly { 0..queues.readable as i32 } else { -1..0 };
            assignments
                .extend(ids.map(|id| proto::Assignment { message_queue: Some(queue(queues, id)) }));
        }
        if assignments.is_empty() {
            return Err(ProxyError::field(Code::Forbidden, "topic", "it has no readable queue"));
        }
        Ok(proto::QueryAssignmentResponse { status: Some(Status::ok()), assignments })
    }

    /// The topic's route, and a function that describes one of its queues to this caller.
    async fn describe(
        &self,
        caller: Caller<'_>,
        topic: &Option<Resource>,
        dialled: &Option<Endpoints>,
    ) -> ProxyResult<(std::sync::Arc<Route>, impl Fn(&BrokerQueues, i32) -> proto::MessageQueue)>
    {
        let name = check::topic("topic", topic)?;
        if topic.as_ref().is_some_and(|topic| topic.resource_namespace.len() > MAX_NAME_BYTES) {
            let problem = format_args!("is longer than {MAX_NAME_BYTES} bytes");
            return Err(ProxyError::field(Code::IllegalTopic, "topic.resource_namespace", problem));
        }
        let endpoints = self.endpoints(caller, dialled)?;
        let route = self.services.route(name).await?;
        let accepted = accepted_types(route.message_type);
        let queue = move |queues: &BrokerQueues, id: i32| {
            let is_below = |count| id.max(0).unsigned_abs() < count;
            let permission = match (is_below(queues.readable), is_below(queues.writable)) {
                (true, true) => Permission::ReadWrite,
                (true, false) => Permission::Read,
                (false, true) => Permission::Write,
                (false, false) => Permission::None,
            };
            let endpoints = Some(endpoints.clone());
            proto::MessageQueue {
                topic: topic.clone(),
                id,
                permission: permission.into(),
                broker: Some(proto::Broker { name: queues.broker.clone(), id: 0, endpoints }),
                accept_message_types: accepted.iter().map(|&kind| kind.into()).collect(),
            }
        };
        // Before the answer is made: it repeats the endpoints, and could take gigabytes.
        let bytes = |it: &BrokerQueues| {
            u64::from(it.readable.max(it.writable))
                * prost::Message::encoded_len(&queue(it, 0)) as u64
        };
        let bytes: u64 = route.brokers.iter().map(bytes).sum();
        if bytes > self.config.grpc.max_encoding_message_size as u64 {
            let problem =
                format_args!("its route has {bytes} bytes, over grpc.maxEncodingMessageSize");
            return Err(ProxyError::field(Code::PayloadTooLarge, "topic", problem));
        }
        Ok((route, queue))
    }

    fn endpoints(&self, caller: Caller<'_>, dialled: &Option<Endpoints>) -> ProxyResult<Endpoints> {
        let bound_port = i32::from(caller.local.port());
        let Some(dialled) = dialled.as_ref().filter(|dialled| !dialled.addresses.is_empty()) else {
            let scheme =
                if caller.local.is_ipv4() { AddressScheme::IPv4 } else { AddressScheme::IPv6 };
            let address = Address { host: caller.local.ip().to_string(), port: bound_port };
            return Ok(Endpoints { scheme: scheme.into(), addresses: vec![address] });
        };
        let is_sound = |Address { host, port }: &Address| {
            (1..=MAX_NAME_BYTES).contains(&host.len()) && (1..=65535).contains(port)
        };
        if dialled.addresses.len() > MAX_ADDRESSES || !dialled.addresses.iter().all(is_sound) {
            let problem = format_args!("expected up to {MAX_ADDRESSES} hosts, each with a port");
            return Err(ProxyError::field(Code::IllegalAccessPoint, "endpoints", problem));
        }
        let mut endpoints = dialled.clone();
        if !self.config.grpc.use_endpoint_port_from_request {
            endpoints.addresses.iter_mut().for_each(|address| address.port = bound_port);
        }
        Ok(endpoints)
    }
}

/// The messages that a topic declared for `kind` takes.
pub(super) fn accepted_types(kind: MessageType) -> &'static [proto::MessageType] {
    use proto::MessageType::*;
    match kind {
        MessageType::Normal => &[Normal],
        MessageType::Fifo => &[Fifo],
        MessageType::Delay => &[Delay],
        MessageType::Transaction => &[Transaction],
        MessageType::Priority => &[Priority],
        MessageType::Lite => &[Lite],
        MessageType::Mixed => &[Normal, Fifo, Delay, Transaction, Lite, Priority],
    }
}
