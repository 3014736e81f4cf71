//! Brokers and their name servers.

use rocketmq_broker::config::{BrokerRole, ListenerSection, Name};
use rocketmq_common::{OffsetId, Permission, TopicConfig};
use rocketmq_remoting::body::{Route, TopicList};
use rocketmq_remoting::header::{GetRoute, OfTopic, SendMessage, UpdateTopic};
use rocketmq_remoting::{Request, RequestCode};

use super::cluster::*;

const CLUSTER: &str = "DefaultCluster";

fn masters(route: &Route) -> Vec<&str> {
    route.brokers.iter().filter_map(|broker| broker.master()).collect()
}

fn first_send(topic: &str) -> SendMessage<'_> {
    SendMessage { topic, default_topic: "TBW102", default_topic_queues: 4, ..Default::default() }
}

#[tokio::test]
async fn every_name_server_routes_to_every_broker_until_it_stops() {
    let servers = [name_server_on(0), name_server_on(0)];
    let addresses = servers.each_ref().map(|server| server.address());
    let first = start_in_memory(config(&addresses)).await;
    let mut other = config(&addresses);
    other.broker.name = Name::new("broker-b").unwrap();
    let second = start_in_memory(other).await;

    let both = [first.address().to_string(), second.address().to_string()];
    for address in addresses {
        eventually(async || masters(&route(address, CLUSTER).await) == both).await;
    }
    assert!(first.shutdown().await.is_healthy());
    for address in addresses {
        eventually(async || masters(&route(address, CLUSTER).await) == both[1..]).await;
    }
}

#[tokio::test]
async fn a_topic_is_routed_as_soon_as_the_request_that_made_or_changed_it_is_answered() {
    let server = name_server_on(0);
    let broker = start_in_memory(config(&[server.address()])).await;
    let queues = async |topic| {
        route(server.address(), topic).await.queues.first().map(|queues| queues.write_queues)
    };

    call(broker.address(), first_send("orders"), b"first").await.success().unwrap();
    assert_eq!(queues("orders").await, Some(4));

    let update = UpdateTopic {
        topic: "orders",
        read_queues: 9,
        write_queues: 9,
        permission: 6,
        ..Default::default()
    };
    call(broker.address(), update, &[]).await.success().unwrap();
    assert_eq!(queues("orders").await, Some(9));

    let delete = OfTopic { topic: "orders" };
    call(broker.address(), delete.with_code(RequestCode::DeleteTopicInBroker), &[])
        .await
        .success()
        .unwrap();
    eventually(async || queues("orders").await.is_none()).await;
}

#[tokio::test]
async fn more_topics_than_one_request_holds_all_get_their_routes() {
    let server = name_server_on(0);
    let broker = start_in_memory(config(&[server.address()])).await;
    for number in 0..21_000 {
        drop(broker.broker().put_topic(TopicConfig::new(format!("t{number}"), 1)).unwrap());
    }
    let listed = async || {
        call(server.address(), RequestCode::GetAllTopics, &[]).await.json::<TopicList>().unwrap()
    };
    eventually(async || listed().await.topics.len() == broker.broker().topics().len()).await;
}

#[tokio::test]
async fn a_broker_that_takes_no_sends_is_routed_for_reading_alone() {
    let server = name_server_on(0);
    let broker = start_in_memory(config(&[server.address()])).await;
    call(broker.address(), RequestCode::UpdateBrokerConfig, b"brokerPermission=4")
        .await
        .success()
        .unwrap();
    eventually(async || {
        route(server.address(), CLUSTER).await.queues[0].permission == Permission::READ
    })
    .await;
}

#[tokio::test]
async fn a_name_server_that_starts_late_or_restarts_is_told_everything() {
    let (_reserved, late) = dead_port();
    let early = name_server_on(0);
    let broker = start_in_memory(config(&[early.address(), late])).await;
    call(broker.address(), first_send("orders"), b"first").await.success().unwrap();

    let mut running = early;
    for _ in 0..2 {
        running.shutdown().await;
        eventually(async || !broker.readiness().registration).await;
        running = name_server_on(late.port());
        eventually(async || broker.readiness().is_ready()).await;
        assert_eq!(masters(&route(late, "orders").await), [broker.address().to_string()]);
    }
}

#[tokio::test]
async fn each_listener_is_known_by_its_own_address_in_routes_and_ids() {
    let (inside, outside) = (name_server_on(0), name_server_on(0));
    let mut config = config(&[inside.address()]);
    let listener = ListenerSection {
        port: Some(0),
        advertise: "localhost:30911".parse().ok(),
        name_servers: outside.address().to_string().parse().unwrap(),
        ..Default::default()
    };
    config.listeners.insert("outside".into(), listener);
    let broker = start_in_memory(config).await;

    let sent = call(broker.listeners()[1].address, first_send("orders"), b"first").await;

    let id: OffsetId = sent.fields.get("msgId").unwrap().parse().unwrap();
    assert_eq!(id.broker.to_string(), "127.0.0.1:30911");
    assert_eq!(masters(&route(outside.address(), "orders").await), ["localhost:30911"]);
    assert_eq!(masters(&route(inside.address(), "orders").await), [broker.address().to_string()]);
}

#[tokio::test]
async fn a_replica_finds_its_master_through_the_name_server_and_is_listed_beside_it() {
    let name_server = name_server_on(0);
    let mut settings = config(&[name_server.address()]);
    settings.store.ha_port = Some(0);
    let master = start_in_memory(settings.clone()).await;
    (settings.broker.id, settings.store.role) = (1, BrokerRole::Slave);
    let replica = start_in_memory(settings).await;

    let copied = replica.broker().progress().wait(master.broker().status().positions.end);
    tokio::time::timeout(PATIENCE, copied).await.unwrap().unwrap();
    let ask = GetRoute { topic: "TBW102" };
    let route = call(name_server.address(), ask, &[]).await;
    let listed = format!(r#""0":"{}","1":"{}""#, master.address(), replica.address());
    assert!(String::from_utf8_lossy(&route.body).contains(&listed), "{route:?}");
}
