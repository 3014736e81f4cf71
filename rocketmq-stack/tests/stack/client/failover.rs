//! These always use our servers, since they stop and move them.

use std::collections::BTreeSet;

use rocketmq_stack::broker::config::Name;
use tokio::net::TcpListener;

use super::*;

/// A server whose broker also registers with the name server `other`.
async fn start(directory: &TempDir, name: &str, other: Option<&Standalone>) -> Standalone {
    let mut config = on_free_ports(directory);
    config.broker.broker.name = Name::new(name).unwrap();
    if let Some(other) = other {
        config.broker.broker.name_servers = other.namesrv_address().to_string().parse().unwrap();
    }
    Standalone::start(config).await.unwrap()
}

fn client_of(server: &Standalone) -> Client {
    connect(&server.namesrv_address().to_string())
}

async fn await_brokers(client: &Client, count: usize) {
    eventually(async || {
        (client.fetch_route("orders").await.ok()?.brokers().count() == count).then_some(())
    })
    .await;
}

#[tokio::test]
async fn name_servers_that_hang_up_or_know_nothing_are_passed_over() {
    let directories = [(); 2].map(|()| TempDir::new().unwrap());
    let (knows, ignorant) =
        (start(&directories[0], "a", None).await, start(&directories[1], "b", None).await);
    client_of(&knows).admin().put_topic(&TopicConfig::new("orders", 1)).await.unwrap();
    let rude = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let list = format!(
        "{}; {},{}",
        rude.local_addr().unwrap(),
        ignorant.namesrv_address(),
        knows.namesrv_address()
    );
    tokio::spawn(async move { while rude.accept().await.is_ok() {} });

    // Each client starts with a name server of its own choice.
    for _ in 0..10 {
        assert_eq!(
            connect(&list).route("orders").await.unwrap().brokers().collect::<Vec<_>>(),
            ["a"]
        );
    }
    assert!(Client::new("").is_err() && Client::new("localhost").is_err());
}

#[tokio::test]
async fn sends_and_pops_use_two_brokers_and_outlive_one() {
    let directories = [(); 2].map(|()| TempDir::new().unwrap());
    let a = start(&directories[0], "a", None).await;
    let b = start(&directories[1], "b", Some(&a)).await;
    let client = client_of(&a);
    eventually(async || (client.admin().brokers().await.unwrap().len() == 2).then_some(())).await;
    client.admin().put_topic(&TopicConfig::new("orders", 1)).await.unwrap();
    await_brokers(&client, 2).await;

    let producer = client.producer();
    let mut consumer = client.pop_consumer("g", "orders").wait(BRIEF).start().await.unwrap();
    let mut brokers_in_use = async || {
        for _ in 0..4 {
            producer.send(&Message::new("orders", "x")).await.unwrap();
        }
        let deliveries = pop(&mut consumer, 4).await;
        Delivery::ack_all(&deliveries).await.unwrap();
        deliveries.iter().map(|each| each.message().broker().to_owned()).collect::<BTreeSet<_>>()
    };
    assert_eq!(Vec::from_iter(brokers_in_use().await), ["a", "b"]);
    assert!(b.shutdown().await.is_healthy());
    assert_eq!(Vec::from_iter(brokers_in_use().await), ["a"]);
}

#[tokio::test]
async fn a_broker_that_comes_back_elsewhere_is_found_and_greeted_again() {
    let directories = [(); 2].map(|()| TempDir::new().unwrap());
    let registry = start(&directories[0], "registry", None).await;
    let before = start(&directories[1], "b", Some(&registry)).await;
    client_of(&before).admin().put_topic(&TopicConfig::new("orders", 1)).await.unwrap();
    let client = client_of(&registry);
    await_brokers(&client, 1).await;
    let _member =
        client.pull_consumer("g").subscribe("orders", Filter::default()).start().await.unwrap();
    client.producer().send(&Message::new("orders", "before")).await.unwrap();

    assert!(before.shutdown().await.is_healthy());
    let error =
        client.producer().attempts(1).send(&Message::new("orders", "lost")).await.unwrap_err();
    assert!(error.is_retryable(), "{error}");
    let after = start(&directories[1], "b", Some(&registry)).await;

    let observer = client_of(&after).admin();
    eventually(async || observer.members("g").await.unwrap().pop_first()).await;
    assert_eq!(
        client.producer().send(&Message::new("orders", "after")).await.unwrap().queue_offset,
        1
    );
}

#[tokio::test]
async fn a_connection_that_swallows_requests_is_replaced() {
    let directory = TempDir::new().unwrap();
    let server = start(&directory, "a", None).await;
    let (firewall, behind) =
        (TcpListener::bind("127.0.0.1:0").await.unwrap(), server.namesrv_address());
    let client = Client::builder(&firewall.local_addr().unwrap().to_string());
    let client = client.timeout(Duration::from_secs(1)).build().unwrap();
    tokio::spawn(async move {
        let _swallowed = firewall.accept().await.unwrap();
        while let Ok((mut near, _)) = firewall.accept().await {
            let mut far = tokio::net::TcpStream::connect(behind).await.unwrap();
            _ = tokio::io::copy_bidirectional(&mut near, &mut far).await;
        }
    });

    assert!(client.cluster_info().await.unwrap_err().is_retryable());
    let info = eventually(async || client.cluster_info().await.ok()).await;
    assert_eq!(Vec::from_iter(info.brokers.keys()), ["a"]);
}
