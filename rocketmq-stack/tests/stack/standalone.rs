//! A whole server as a library call.

use std::net::TcpListener;

use rocketmq_stack::broker::LocalDisk;
use rocketmq_stack::client::{Client, Message};
use rocketmq_stack::{Ports, Standalone, StandaloneConfig};

#[tokio::test]
async fn servers_in_one_process_share_nothing() {
    let directories = [tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap()];
    let [first, second] = directories.each_ref().map(|directory| {
        Standalone::start(StandaloneConfig::new(directory.path()).on_free_ports())
    });
    assert!(size_of_val(&first) < 32 << 10, "{} bytes would crowd a stack", size_of_val(&first));
    let (first, second) = tokio::try_join!(first, second).unwrap();

    let client = Client::new(&first.namesrv_address().to_string()).unwrap();
    client.producer().send(&Message::new("orders", "two coffees")).await.unwrap();

    assert!(first.broker().topic("orders").is_ok() && second.broker().topic("orders").is_err());
    assert!(first.shutdown().await.is_healthy() && second.shutdown().await.is_healthy());
}

#[tokio::test]
async fn any_one_port_in_use_is_named_and_the_directory_is_free_again() {
    let directory = tempfile::tempdir().unwrap();
    let other_program = TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = other_program.local_addr().unwrap().port();

    for (broker, namesrv, grpc) in [(taken, 0, 0), (0, taken, 0), (0, 0, taken)] {
        let mut config = StandaloneConfig::new(directory.path());
        (config.broker.broker.port, config.ports) = (broker, Ports { namesrv, grpc });

        let error = Standalone::start(config).await.unwrap_err().to_string();

        assert!(error.contains(&format!("127.0.0.1:{taken}")), "{error}");
        LocalDisk::open(&directory).unwrap();
    }
}

#[tokio::test]
async fn an_in_process_client_opens_no_socket_whatever_the_broker_advertises() {
    let directory = tempfile::tempdir().unwrap();
    let elsewhere = TcpListener::bind("127.0.0.1:0").unwrap();
    elsewhere.set_nonblocking(true).unwrap();
    let mut config = StandaloneConfig::new(directory.path()).on_free_ports();
    config.broker.broker.advertise = elsewhere.local_addr().unwrap().to_string().parse().ok();
    let server = Standalone::start(config).await.unwrap();
    let client = server.client();

    // The first send creates the topic and takes the pipe, and the second is a direct call.
    let message = Message::new("orders", "two coffees").tag("paid").flag(7).message_group("ada");
    for offset in 0..2 {
        let sent = client.producer().send(&message).await.unwrap();
        let found = client.admin().find_by_id("orders", &sent.offset_id).await.unwrap().unwrap();
        let stored = *found.record().message();
        assert_eq!((found.id(), found.queue(), sent.queue_offset), (sent.id, sent.queue, offset));
        assert_eq!((found.tag(), stored.flag, stored.born_host.port()), (Some("paid"), 7, 0));
    }
    let later = message.clone().delay(std::time::Duration::from_secs(60));
    let handle = client.producer().send(&later).await.unwrap().recall_handle.unwrap();
    client.producer().recall(&handle).await.unwrap();
    assert!(elsewhere.accept().is_err());

    drop(server);
    assert!(client.producer().send(&message).await.unwrap_err().is_retryable());
}
