//! The Dubbo bridge, from the file of `rocketmq serve`.

use std::fs;

use rocketmq_stack::bridge::PublisherClient;
use rocketmq_stack::dubbo::provider::{Service, Work};
use rocketmq_stack::dubbo::{
    Consumer, ConsumerConfig, Method, Protocol, Provider, ProviderConfig, ServiceKey,
};
use rustix::process::Signal;
use tokio::sync::mpsc;

use crate::server::*;

const SECURED: &str = r#"
[broker]
authenticationEnabled = true
initAuthenticationUser = '{"username":"admin","password":"its secret"}'
"#;

#[tokio::test]
async fn a_call_goes_through_a_topic_of_a_secured_server_to_another_service() {
    for protocol in [Protocol::Dubbo, Protocol::Triple] {
        there_and_back(protocol).await;
    }
}

async fn there_and_back(protocol: Protocol) {
    let scheme = protocol.scheme();
    let (called, mut calls) = mpsc::unbounded_channel();
    let method = Method::new("charge").parameter("java.lang.String");
    let billing =
        Service::new(ServiceKey::new("com.example.Billing")).method(method, move |input| {
            _ = called.send(input.read::<String>()?);
            Ok(Work::future(async {}))
        });
    let config = ProviderConfig { protocol, port: 0, ..ProviderConfig::default() };
    let provider = Provider::serve(config, [billing]).await.unwrap();

    let directory = tempfile::tempdir().unwrap();
    let file = format!(
        r#"
        reactor.dubbo.providers = "{scheme}://{}"
        dubbo.protocol.name = "{scheme}"
        dubbo.protocol.port = 0
        {SECURED}
        [bridge]
        accessKey = "admin"
        secretKey = "its secret"
        publish.topics = "*"

        [bridge.deliver.billing]
        topic = "orders"
        interface = "com.example.Billing"
        method = "charge"
        parameter = "java.lang.String"
        "#,
        provider.address()
    );
    fs::write(directory.path().join("mq.toml"), file).unwrap();
    let server =
        Server::start(&mut rocketmq(directory.path(), &format!("{SERVE} -c mq.toml"))).await;

    let config =
        ConsumerConfig::for_providers(format!("{scheme}://{}", server.address("Dubbo publisher")))
            .unwrap();
    let consumer = Consumer::new(ConsumerConfig { timeout: Some(PATIENCE), ..config }).unwrap();
    let publisher = PublisherClient::connect(&consumer).await.unwrap();
    publisher.publish("orders".into(), "two coffees".into()).await.unwrap();
    assert_eq!(tokio::time::timeout(PATIENCE, calls.recv()).await.unwrap().unwrap(), "two coffees");
    assert!(publisher.publish("%DLQ%billing".into(), "forged".into()).await.is_err());

    consumer.close().await;
    server.signal(Signal::TERM);
    assert!(server.wait().await.success());
}

#[tokio::test]
async fn a_bridge_with_no_user_stops_the_start_of_a_secured_server() {
    let directory = tempfile::tempdir().unwrap();
    let file = format!("dubbo.protocol.port = 0\nbridge.publish.topics = '*'\n{SECURED}");
    fs::write(directory.path().join("mq.toml"), file).unwrap();

    let output = rocketmq(directory.path(), &format!("{SERVE} -c mq.toml")).output().await.unwrap();
    let error = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success() && error.contains("`bridge.accessKey`"), "{error}");
}
