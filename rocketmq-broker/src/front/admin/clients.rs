//! Who is connected, and questions that are passed on to them.

use futures_util::future::join_all;
use rocketmq_remoting::body::{self, ClientInfo, ConsumerStatus, ProducerInfo, SubVersion};
use rocketmq_remoting::{
    Frame, Language, Refusal, Reply, Request, RequestCode, ResponseCode, header,
};

use crate::clients::{Client, GroupStatus, Subscription};
use crate::front::{Outcome, Session, codes, link, records};

impl Session {
    pub(in crate::front) fn consumer_connections(&self, request: &Frame) -> Outcome {
        let header::GetConsumerConnections { consumer_group } = request.header()?;
        let GroupStatus { members, conflicts } = self.online(consumer_group)?;
        let wanted = members.iter().flat_map(|(_, consumer)| &consumer.subscriptions);
        let (_, first) = &members[0];
        Ok(Reply::ok().json(&body::ConsumerConnections {
            clients: members.iter().map(|(client, _)| describe_client(client)).collect(),
            subscriptions: wanted
                .map(|(topic, each)| (topic.clone(), describe_subscription(topic, each)))
                .collect(),
            consume_type: first.consume_type,
            model: first.model,
            consume_from: first.consume_from,
            conflicts,
        }))
    }

    pub(in crate::front) fn group_subscription(&self, request: &Frame) -> Outcome {
        let header::OfGroup { group, topic } = request.header()?;
        let topic = topic.unwrap_or_default();
        let subscription = self.broker.clients().subscription(group, topic, None);
        let subscription = subscription.map(|(wanted, _)| describe_subscription(topic, &wanted));
        Ok(Reply::ok().json(&body::GroupSubscription {
            group: group.into(),
            topic: topic.into(),
            subscription,
        }))
    }

    pub(in crate::front) fn producer_connections(&self, request: &Frame) -> Outcome {
        let header::GetProducerConnections { producer_group } = request.header()?;
        let producers = self.broker.clients().producers(producer_group);
        if producers.is_empty() {
            return Err(codes::failed(format!(
                "the producer group {producer_group:?} has no members"
            )));
        }
        let clients = producers.iter().map(|(client, _)| describe_client(client)).collect();
        Ok(Reply::ok().json(&body::ProducerConnections { clients }))
    }

    pub(in crate::front) fn all_producers(&self, _: &Frame) -> Outcome {
        let clients = self.broker.clients();
        let groups = clients.producer_groups().into_iter().map(|group| {
            let members = clients.producers(&group).into_iter().map(|(client, heard)| {
                let ClientInfo { client_id, address, language, version } = describe_client(&client);
                ProducerInfo { client_id, address, language, version, last_heartbeat: heard.0 }
            });
            (group, members.collect())
        });
        Ok(Reply::ok().json(&body::AllProducers { groups: groups.collect() }))
    }

    /// The answer goes back as bytes, since each language writes its own dialect of JSON.
    pub(in crate::front) async fn consumer_running_info(&self, request: &Frame) -> Outcome {
        let header: header::GetConsumerRunningInfo = request.header()?;
        Ok(link::ask(&self.member(header.consumer_group, header.client_id)?, &header, &[])
            .await?
            .into())
    }

    pub(in crate::front) async fn consume_directly(&self, request: &Frame) -> Outcome {
        let header: header::ConsumeDirectly = request.header()?;
        let member = self.member(header.consumer_group, header.client_id)?;
        let record =
            records::readable_by(member.language, self.message_with_id(header.msg_id).await?)
                .await?;
        let header = header::ConsumeDirectly { broker_name: &self.broker_name, ..header };
        Ok(link::ask(&member, &header, &record).await?.into())
    }

    /// Lists the members that answer. C++ never does, so it is not asked.
    pub(in crate::front) async fn consumer_status(&self, request: &Frame) -> Outcome {
        let header: header::GetConsumerStatus = request.header()?;
        let question = header.with_code(RequestCode::GetClientStatus);
        let members = self.online(header.group)?.members;
        let asked = members.iter().map(|(client, _)| client).filter(|client| {
            client.language != Language::Cpp && header.client_id.is_none_or(|id| *id == *client.id)
        });
        let answers = asked.map(|client| async {
            let answer = link::ask(client, &question, &[]).await.ok()?;
            Some((client.id.to_string(), answer.json::<ConsumerStatus>().ok()?.offsets))
        });
        let consumers = join_all(answers).await.into_iter().flatten().collect();
        Ok(Reply::ok().json(&ConsumerStatus { consumers, ..ConsumerStatus::default() }))
    }

    fn online(&self, group: &str) -> Outcome<GroupStatus> {
        let offline = || {
            Refusal::new(
                ResponseCode::CONSUMER_NOT_ONLINE,
                format!("the group {group:?} is not online"),
            )
        };
        self.broker.clients().group_status(group).ok_or_else(offline)
    }

    fn member(&self, group: &str, id: &str) -> Outcome<Client> {
        let found = self.online(group)?.members.into_iter().find(|(client, _)| *client.id == *id);
        found
            .map(|(client, _)| client)
            .ok_or_else(|| codes::failed(format!("{id:?} is not a member of {group:?}")))
    }
}

fn describe_client(client: &Client) -> ClientInfo {
    let (client_id, address) = (client.id.to_string(), client.address.to_string());
    ClientInfo { client_id, address, language: client.language, version: client.version }
}

pub(super) fn describe_subscription(
    topic: &str,
    subscription: &Subscription,
) -> body::Subscription {
    body::Subscription::new(topic, &subscription.filter, SubVersion(subscription.version))
}
