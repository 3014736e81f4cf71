//! `/metrics` of the real process.

use std::process::Stdio;

use rocketmq_stack::remoting::Pool;
use rocketmq_stack::remoting::header::SendMessage;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::server::{PATIENCE, SERVE, Server, rocketmq};

/// The server, and the address that it has logged for its metrics.
async fn start(directory: &std::path::Path, arguments: &str) -> (Server, String) {
    let mut command = rocketmq(directory, arguments);
    command.env("RUST_LOG", "rocketmq_runtime=info").stderr(Stdio::piped());
    command
        .env("ROCKETMQ_METRICS_ENABLED", "true")
        .env("ROCKETMQ_METRICS_BIND_ADDR", "127.0.0.1:0");
    let mut server = Server::start(&mut command).await;
    let mut log = BufReader::new(server.child.stderr.take().unwrap()).lines();
    loop {
        if let Some((_, url)) =
            log.next_line().await.unwrap().unwrap().split_once("metrics on http://")
        {
            return (server, url.split('/').next().unwrap().to_owned());
        }
    }
}

async fn http(address: &str, request: &str) -> String {
    let (mut socket, mut response) = (TcpStream::connect(address).await.unwrap(), String::new());
    socket
        .write_all(format!("{request} HTTP/1.1\r\nHost: {address}\r\n\r\n").as_bytes())
        .await
        .unwrap();
    socket.read_to_string(&mut response).await.unwrap();
    response
}

#[tokio::test]
async fn one_port_has_the_broker_the_proxy_and_the_name_server_and_nothing_of_a_message() {
    let directory = tempfile::tempdir().unwrap();
    let settings =
        "[observability.prometheus]\npath = '/m'\n[observability.metrics.labels]\nzone = 'a'";
    std::fs::write(directory.path().join("b.toml"), settings).unwrap();
    let (server, address) = start(directory.path(), &format!("{SERVE} -c b.toml")).await;
    let send = SendMessage {
        producer_group: "hunter2",
        topic: "t",
        default_topic: "TBW102",
        default_topic_queues: 1,
        properties: "KEYS\u{1}hunter2\u{2}",
        ..Default::default()
    };
    Pool::default()
        .call(server.broker(), &send, b"hunter2", PATIENCE)
        .await
        .unwrap()
        .success()
        .unwrap();

    let scrape = http(&address, "GET /m").await;
    for series in [
        r#"rocketmq_messages_in_total{cluster="DefaultCluster",node_type="broker",node_id="broker-a",topic="t",message_type="normal",is_system="false",zone="a"} 1"#,
        r#"rocketmq_proxy_up{cluster="DefaultCluster",node_type="proxy",node_id="broker-a",proxy_mode="local",zone="a"} 1"#,
        r#"rocketmq_namesrv_masters{cluster="DefaultCluster",node_type="nameserver","#,
        "content-type: text/plain; version=0.0.4",
    ] {
        assert!(scrape.contains(series), "no {series} in {scrape}");
    }
    assert!(!scrape.contains("hunter2"));
    assert!(http(&address, "GET /metrics").await.starts_with("HTTP/1.1 404"));
    assert!(http(&address, "POST /m").await.starts_with("HTTP/1.1 405"));

    let _silent_scraper = TcpStream::connect(&address).await.unwrap();
    server.signal(rustix::process::Signal::TERM);
    assert!(server.wait().await.success());
}

#[tokio::test]
async fn a_name_server_alone_has_metrics_too() {
    let directory = tempfile::tempdir().unwrap();
    let (_server, address) = start(directory.path(), "namesrv --port 0").await;
    assert!(http(&address, "GET /metrics").await.contains("\nrocketmq_namesrv_up{"));
}
