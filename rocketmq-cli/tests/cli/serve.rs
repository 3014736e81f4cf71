//! `rocketmq serve` and `rocketmq namesrv` as an operator meets them.

use std::fs;
use std::net::TcpListener;
use std::process::Stdio;

use rocketmq_stack::client::{Client, Message};
use rocketmq_stack::remoting::Pool;
use rocketmq_stack::remoting::body::Route;
use rocketmq_stack::remoting::header::GetRoute;
use rustix::process::Signal;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::server::*;

async fn routed_address(name_server: &str) -> String {
    let reply = Pool::default()
        .call(name_server, &GetRoute { topic: "TBW102" }, &[], PATIENCE)
        .await
        .unwrap();
    reply.json::<Route>().unwrap().brokers[0].master().unwrap().to_owned()
}

async fn http(address: &str, request: &str) -> String {
    let mut socket = TcpStream::connect(address).await.unwrap();
    socket
        .write_all(format!("{request} HTTP/1.1\r\nHost: {address}\r\n\r\n").as_bytes())
        .await
        .unwrap();
    let mut response = String::new();
    socket.read_to_string(&mut response).await.unwrap();
    response.split(' ').nth(1).unwrap().to_owned()
}

#[tokio::test]
async fn with_no_file_it_serves_a_client_on_loopback_and_stops_cleanly_on_sigint() {
    let directory = tempfile::tempdir().unwrap();
    let server = Server::start(&mut rocketmq(directory.path(), SERVE)).await;
    assert!(server.broker().starts_with("127.0.0.1:"), "{}", server.ready_line);

    let client = Client::new(server.address("name server")).unwrap();
    client.producer().send(&Message::new("orders", "two coffees")).await.unwrap();
    client.fetch_route("orders").await.unwrap();

    server.signal(Signal::INT);
    assert!(server.wait().await.success());
    assert!(directory.path().join("rocketmq-data/commitlog").is_dir());
}

#[tokio::test]
async fn what_keeps_it_from_starting_is_one_line_that_names_the_cause() {
    let directory = tempfile::tempdir().unwrap();
    let _first = Server::start(&mut rocketmq(directory.path(), SERVE)).await;
    let other_program = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = other_program.local_addr().unwrap().port();
    // No user can write below a file, whereas permissions do not stop root.
    fs::write(directory.path().join("typo.conf"), "listenPrt=1").unwrap();

    for (arguments, cause) in [
        (SERVE.into(), "the data directory rocketmq-data is in use by another process".into()),
        (format!("{SERVE} --data typo.conf/data"), "typo.conf/data/logs: Not a directory".into()),
        (format!("{SERVE} -c typo.conf"), "typo.conf:1: unknown key `listenPrt`".into()),
        (
            SERVE.replace("--port 0", &format!("--data a --port {port}")),
            format!("broker cannot listen on 127.0.0.1:{port}"),
        ),
        (
            SERVE.replace("srv-port 0", &format!("srv-port {port} --data b")),
            format!("name server cannot listen on 127.0.0.1:{port}"),
        ),
        (format!("namesrv --port {port}"), format!("{port}: Address already in use")),
    ] {
        let output = rocketmq(directory.path(), &arguments).output().await.unwrap();
        let errors = String::from_utf8(output.stderr).unwrap();
        assert_eq!(
            (output.status.code(), errors.lines().count()),
            (Some(70), 1),
            "{arguments}: {errors}"
        );
        assert!(
            errors.starts_with("rocketmq: ") && errors.contains(&cause),
            "{arguments}: {errors}"
        );
    }
}

#[tokio::test]
async fn options_outrank_the_file_and_each_network_gets_its_own_address() {
    let directory = tempfile::tempdir().unwrap();
    let file = r#"
        broker.brokerIp1 = "localhost:1"
        store.storePathRootDir = "from-file"
        broker.listeners.outside = { listenPort = 0, namesrvPort = 0, advertise = "localhost:3" }
    "#;
    fs::write(directory.path().join("two.toml"), file).unwrap();
    let arguments = format!("{SERVE} -c two.toml --advertise localhost:2 --data from-flag");
    let server = Server::start(&mut rocketmq(directory.path(), &arguments)).await;

    assert_eq!(routed_address(server.address("name server")).await, "localhost:2");
    assert_eq!(routed_address(server.address("name server for outside")).await, "localhost:3");
    assert!(
        server.ready_line.contains("data in from-flag")
            && !directory.path().join("from-file").exists()
    );
}

#[tokio::test]
async fn the_probes_report_readiness_and_a_post_to_drainz_stops_the_process() {
    let (server, probes, _kept) = start_with_probes(&[]).await;

    assert_eq!(http(&probes, "GET /drainz").await, "405");
    assert_eq!(http(&probes, "GET /livez").await, "200");
    assert_eq!(http(&probes, "POST /drainz").await, "200");
    assert!(server.wait().await.success());
}

#[tokio::test]
async fn a_variable_lets_a_get_drain_too() {
    let (server, probes, _kept) =
        start_with_probes(&[("ROCKETMQ_HEALTH_DRAIN_METHODS", "GET,POST")]).await;

    assert_eq!(http(&probes, "GET /drainz").await, "200");
    assert!(server.wait().await.success());
}

/// A server that is ready, the address of its probes, and its directory and log, to be kept open.
async fn start_with_probes(variables: &[(&str, &str)]) -> (Server, String, impl Sized + use<>) {
    let directory = tempfile::tempdir().unwrap();
    let mut command =
        rocketmq(directory.path(), &format!("{SERVE} --log-filter rocketmq_runtime=info"));
    command.envs(variables.iter().copied());
    let mut server = Server::start(
        command.env("ROCKETMQ_HEALTH_BIND_ADDR", "127.0.0.1:0").stderr(Stdio::piped()),
    )
    .await;
    let mut log = BufReader::new(server.child.stderr.take().unwrap()).lines();
    let first_line = log.next_line().await.unwrap().unwrap();
    let (_, probes) = first_line.split_once("http://").unwrap();

    tokio::time::timeout(PATIENCE, async { while http(probes, "GET /readyz").await != "200" {} })
        .await
        .unwrap();
    (server, probes.to_owned(), (directory, log))
}

#[tokio::test]
async fn a_server_also_registers_with_the_name_server_that_its_file_names() {
    let directory = tempfile::tempdir().unwrap();
    let sample = concat!(env!("CARGO_MANIFEST_DIR"), "/../conf/namesrv.toml");
    let namesrv =
        Server::start(rocketmq(directory.path(), "namesrv --port 0 -c").arg(sample)).await;
    fs::write(directory.path().join("b.conf"), format!("namesrvAddr={}", namesrv.address("ready")))
        .unwrap();
    let server =
        Server::start(&mut rocketmq(directory.path(), &format!("{SERVE} -c b.conf"))).await;

    assert_eq!(routed_address(namesrv.address("ready")).await, server.broker());
    namesrv.signal(Signal::TERM);
    assert!(namesrv.wait().await.success());
}
