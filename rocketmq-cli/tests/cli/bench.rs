//! `rocketmq bench` against `rocketmq serve`. Speed is not tested, only what is counted.

use std::process::Output;

use rocketmq_stack::client::Client;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::server::*;

struct Stage {
    server: Server,
    directory: TempDir,
}

impl Stage {
    async fn new() -> Self {
        let directory = TempDir::new().unwrap();
        Self { server: Server::start(&mut rocketmq(directory.path(), SERVE)).await, directory }
    }

    async fn bench(&self, arguments: &str) -> Output {
        let arguments =
            format!("bench {arguments} --namesrv {}", self.server.address("name server"));
        rocketmq(self.directory.path(), &arguments).output().await.unwrap()
    }

    async fn report(&self, arguments: &str) -> Value {
        let output = self.bench(&format!("{arguments} --json")).await;
        assert!(
            output.status.success(),
            "{arguments}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        serde_json::from_slice(&output.stdout).unwrap()
    }
}

#[tokio::test]
async fn every_workload_reads_back_what_it_sent_and_leaves_nothing_behind() {
    let stage = Stage::new().await;
    for (arguments, messages) in [
        ("send --count 100 --runs 2", 200),
        ("send --count 10 --batch 7 --size 16", 70),
        ("client --count 40", 40),
        ("client --count 40 --embedded inner", 40),
        ("client --count 40 --embedded inner --tcp", 40),
        ("pull --backlog 3 --count 20", 3),
        ("pop --backlog 100 --count 1 --batch 5 --warm-ups 1", 100),
        ("send --count 20 --binary --labelled", 20),
        ("deliver --count 30 --rate 1000", 30),
        ("fifo --count 30", 30),
        ("pull --backlog 200 --count 20 --filter tag --groups 2", 200),
        ("pull --backlog 200 --count 20 --filter sql", 200),
        ("pop --backlog 100 --count 1 --fifo", 100),
        ("timer --count 50 --rate 1000 --delay 100ms --spread 50ms", 50),
        ("transaction --count 50", 50),
        ("lite --count 50 --lite-topics 7", 50),
    ] {
        let clean = json!({"acknowledged": messages, "lost": 0, "repeated": 0, "damaged": 0});
        assert_eq!(stage.report(arguments).await["check"], clean, "{arguments}");
    }
    for arguments in
        ["send --topics 3 --no-verify", "find --backlog 9", "ask route", "ask topics", "ask queues"]
    {
        assert_eq!(
            stage.report(&format!("{arguments} --count 9")).await["messages"],
            9,
            "{arguments}"
        );
    }
    let admin = Client::new(stage.server.address("name server")).unwrap().admin();
    let (topics, groups) = (admin.topics().await.unwrap(), admin.groups().await.unwrap());
    assert_eq!(topics.iter().chain(groups.keys()).find(|name| name.contains("bench-")), None);
}

#[tokio::test]
async fn a_named_topic_is_kept_and_its_older_messages_do_not_count() {
    let stage = Stage::new().await;
    stage.report("send --topic kept --count 30").await;
    let pid = stage.server.child.id().unwrap();
    let report = stage
        .report(&format!("pop --topic kept --backlog 20 --count 999 --server-pid {pid}"))
        .await;

    assert_eq!(report["check"]["acknowledged"], 20);
    assert!(report["server"]["anonymous_mib"].as_f64().unwrap() > 0.0);
}

#[tokio::test]
async fn what_a_topic_already_holds_can_be_read_again() {
    let stage = Stage::new().await;
    stage.report("send --topic kept --count 5 --batch 8 --labelled").await;

    for workload in ["pop --count 999", "find --count 40"] {
        let report = stage.report(&format!("{workload} --topic kept --existing --no-verify")).await;
        assert_eq!(report["messages"], 40, "{workload}");
    }
}

#[tokio::test]
async fn the_harness_is_timed_to_its_start_and_to_its_first_send() {
    let directory = TempDir::new().unwrap();
    let output = rocketmq(directory.path(), "bench harness --count 3 --json").output().await;
    let report: Value = serde_json::from_slice(&output.unwrap().stdout).unwrap();

    let longest = |figure: &str| report[figure]["max"].as_f64().unwrap();
    assert_eq!(report["brokers"], 3);
    assert!(0.0 < longest("start_ms") && longest("start_ms") <= longest("first_send_ms"));
}

#[tokio::test]
async fn a_refusal_ends_the_run_with_the_servers_reason() {
    let output =
        Stage::new().await.bench("send --size 5000000 --connections 1 --in-flight 1").await;
    let error = String::from_utf8_lossy(&output.stderr);

    assert!(!output.status.success() && output.stdout.is_empty());
    assert!(
        error.starts_with("rocketmq: the server refused: ") && error.contains("(code 13)"),
        "{error}"
    );
}
