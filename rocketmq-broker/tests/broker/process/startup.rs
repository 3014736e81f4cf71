//! Staged start-up, its rollback, and shutdown.

use std::net::{SocketAddr, TcpListener};
use std::path::Path;
use std::sync::Arc;

use rocketmq_broker::config::{BrokerConfig, Format, ListenerSection, Source};
use rocketmq_broker::{BrokerStartupError, LocalDisk, MemoryDisk, SendOptions, StartupStep};
use rocketmq_common::Message;
use rocketmq_remoting::header::SendMessage;
use rocketmq_remoting::{NoRequests, Options, Pool, RequestCode, ResponseCode};
use rocketmq_runtime::{LifecycleError, Phase, ServiceLifecycle};
use tokio::runtime::Handle;

use super::cluster::*;

/// A port with its fast port, both free. They lie below the range that the system hands out, and
/// differ for each `slot`, so that they stay free for as long as a test needs.
fn free_pair(slot: u16) -> u16 {
    let first = 12_000 + slot * 1000 + (std::process::id() % 200) as u16 * 4;
    (first..).step_by(4).find(|&port| is_free(port) && is_free(port - 2)).unwrap()
}

fn is_free(port: u16) -> bool {
    reserve(port).is_ok()
}

fn config_in(directory: &Path, port: u16, name_servers: &[SocketAddr]) -> BrokerConfig {
    let mut config = config(name_servers);
    config.set_data_directory(directory);
    config.broker.port = port;
    config
}

async fn failure(config: BrokerConfig) -> BrokerStartupError {
    async { builder(config).build().initialize().await?.start().await }.await.unwrap_err()
}

/// Waits, since a task that has ended may not have been counted out yet, and a process that
/// another test is spawning holds copies of our descriptors for a moment.
async fn assert_nothing_is_left(directory: &Path, port: u16) {
    eventually(async || Handle::current().metrics().num_alive_tasks() == 0).await;
    eventually(async || is_free(port) && is_free(port - 2) && LocalDisk::open(directory).is_ok())
        .await;
}

#[tokio::test]
async fn a_store_that_is_locked_or_damaged_fails_the_first_step_and_leaves_nothing() {
    let (directory, port) = (tempfile::tempdir().unwrap(), free_pair(0));
    let other_process = LocalDisk::open(&directory).unwrap();
    let error = failure(config_in(directory.path(), port, &[])).await;
    assert_eq!(error.step, StartupStep::Storage);
    assert!(error.to_string().ends_with("is in use by another process"), "{error}");
    drop(other_process);
    assert_nothing_is_left(directory.path(), port).await;

    std::fs::write(directory.path().join("commitlog/00000000000000000000.log"), [7; 8192]).unwrap();
    assert_eq!(failure(config_in(directory.path(), port, &[])).await.step, StartupStep::Storage);
    assert_nothing_is_left(directory.path(), port).await;
}

#[tokio::test]
async fn any_one_port_in_use_fails_the_second_step_and_leaves_nothing() {
    let (port, further) = (free_pair(1), free_pair(2));
    for taken in [port, port - 2, further, further - 2] {
        let directory = tempfile::tempdir().unwrap();
        let mut config = config_in(directory.path(), port, &[]);
        let listener =
            ListenerSection { port: Some(further), namesrv_port: Some(0), ..Default::default() };
        config.listeners.insert("further".into(), listener);
        let other_process = TcpListener::bind(("127.0.0.1", taken)).unwrap();

        let error = failure(config).await;

        assert!(error.step == StartupStep::Listeners && error.rollback.is_healthy(), "{error:?}");
        assert!(
            error.to_string().contains(&format!("cannot listen on 127.0.0.1:{taken}")),
            "{error}"
        );
        drop(other_process);
        assert_nothing_is_left(directory.path(), port).await;
        assert_nothing_is_left(directory.path(), further).await;
    }
}

#[tokio::test]
async fn name_servers_that_are_all_down_fail_the_last_step_and_leave_nothing() {
    let (directory, port) = (tempfile::tempdir().unwrap(), free_pair(3));
    let [(_first, first), (_second, second)] = [dead_port(), dead_port()];

    let error = failure(config_in(directory.path(), port, &[first, second])).await;

    assert!(error.step == StartupStep::Registration && error.rollback.is_healthy(), "{error:?}");
    assert!(
        [first, second].iter().all(|address| error.to_string().contains(&address.to_string())),
        "{error}"
    );
    assert_nothing_is_left(directory.path(), port).await;
}

#[tokio::test]
async fn boot_returns_from_a_failed_start_and_leaves_nothing() {
    let (directory, port, (_reserved, dead)) =
        (tempfile::tempdir().unwrap(), free_pair(6), dead_port());
    builder(config_in(directory.path(), port, &[dead])).build().boot().await;
    assert_nothing_is_left(directory.path(), port).await;
}

#[tokio::test]
async fn a_broker_that_is_dropped_or_stopped_while_starting_leaves_nothing() {
    let (directory, port) = (tempfile::tempdir().unwrap(), free_pair(4));
    let initialized =
        builder(config_in(directory.path(), port, &[])).build().initialize().await.unwrap();
    drop(initialized.start().await.unwrap());
    assert_nothing_is_left(directory.path(), port).await;

    let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let configured =
        builder(config_in(directory.path(), port, &[silent.local_addr().unwrap()])).build();
    let lifecycle = ServiceLifecycle::default();
    let stop_once_it_waits = async {
        let unanswered = silent.accept().await.unwrap();
        lifecycle.request_shutdown();
        unanswered
    };
    let (ended, _unanswered) =
        tokio::join!(configured.boot_with_lifecycle(lifecycle.clone()), stop_once_it_waits);
    ended.unwrap();
    assert_nothing_is_left(directory.path(), port).await;
}

#[tokio::test]
async fn a_lifecycle_sees_the_broker_ready_and_gets_a_report_of_its_shutdown() {
    let (directory, port) = (tempfile::tempdir().unwrap(), free_pair(5));
    let lifecycle = ServiceLifecycle::default();
    let stop = async {
        lifecycle.reached(Phase::Running).await;
        assert!(lifecycle.is_ready() && !is_free(port));
        lifecycle.request_shutdown();
    };
    let boot = builder(config_in(directory.path(), port, &[]))
        .build()
        .boot_with_lifecycle(lifecycle.clone());

    let report = tokio::join!(boot, stop).0.unwrap();

    let stopped: Vec<_> = report.components().iter().map(|component| &component.name).collect();
    assert_eq!(stopped, ["broker/registration", "broker/remoting", "broker/tasks", "broker/store"]);
    assert_nothing_is_left(directory.path(), port).await;
}

#[tokio::test]
async fn a_failed_sync_ends_the_lifecycle_with_an_error() {
    let disk = Arc::new(MemoryDisk::default());
    let initialized =
        builder(config(&[])).with_disk(disk.clone()).build().initialize().await.unwrap();
    let running = initialized.start().await.unwrap();
    assert!(running.readiness().is_ready());

    disk.fail_next_sync();
    let sent =
        running.broker().send(&Message::new("orders", b"lost"), &SendOptions::default()).unwrap();
    sent.stored().await.unwrap_err();

    assert!(!running.readiness().storage);
    let ended =
        ServiceLifecycle::default().run(async { Ok::<_, BrokerStartupError>(running) }).await;
    assert!(matches!(ended, Err(LifecycleError::Failed { .. })), "{ended:?}");
}

#[tokio::test]
async fn both_ports_and_the_facade_lead_to_one_broker() {
    let running = start_in_memory(config(&[])).await;
    let send = SendMessage {
        topic: "orders",
        default_topic: "TBW102",
        default_topic_queues: 1,
        ..Default::default()
    };
    let in_process = Pool::new(running.facade().connector(), Options::default(), |_| NoRequests);

    let replies = [
        call(running.address(), send, b"0").await,
        call(running.listeners()[0].fast_address, send, b"1").await,
        in_process.call("anywhere", &send, b"2", PATIENCE).await.unwrap(),
    ];

    assert_eq!(
        replies.each_ref().map(|reply| reply.fields.get("queueOffset")),
        [Some("0"), Some("1"), Some("2")]
    );
}

#[tokio::test]
async fn a_remote_update_takes_effect_whole_and_can_name_no_path() {
    let running = start_in_memory(config(&[])).await;
    let update = async |text: &str| {
        call(running.address(), RequestCode::UpdateBrokerConfig, text.as_bytes()).await.status()
    };

    assert_eq!(
        update("maxMessageSize=9\nstorePathRootDir=elsewhere").await,
        ResponseCode::NO_PERMISSION
    );
    assert_eq!(
        update("maxMessageSize=9\nfileReservedTime=soon").await,
        ResponseCode::INVALID_PARAMETER
    );
    assert_eq!(running.broker().settings().max_message_bytes, 4 << 20);

    assert_eq!(update("maxMessageSize=9").await, ResponseCode::SUCCESS);
    assert_eq!(running.broker().settings().max_message_bytes, 9);
    let properties = call(running.address(), RequestCode::GetBrokerConfig, &[]).await.body;
    let shown = Source::parse("reply", Format::Properties, &properties)
        .and_then(BrokerConfig::from_source)
        .unwrap();
    assert_eq!(
        (shown.store.max_message_bytes.get(), shown.broker.port),
        (9, running.address().port())
    );
}

#[tokio::test]
async fn a_remote_update_outlives_restarts_until_the_file_changes_its_key() {
    let directory = tempfile::tempdir().unwrap();
    // Starts with that retention in the file, gives the settings that it found, and updates them.
    let run = async |configured_hours: u32, update: &str| {
        let line = format!("listenPort=0\nfileReservedTime={configured_hours}");
        let source = Source::parse("b.conf", Format::Properties, line.as_bytes());
        let mut config = source.and_then(BrokerConfig::from_source).unwrap();
        config.set_data_directory(directory.path());
        eventually(async || LocalDisk::open(&directory).is_ok()).await;
        let initialized = builder(config).build().initialize().await.unwrap();
        let found = initialized.broker().settings().clone();
        let running = initialized.start().await.unwrap();
        let reply = call(running.address(), RequestCode::UpdateBrokerConfig, update.as_bytes());
        reply.await.success().unwrap();
        assert!(running.shutdown().await.is_healthy());
        (found.retention.as_secs() / 3600, found.default_queues)
    };

    assert_eq!(run(48, "fileReservedTime=720").await, (48, 8));
    assert_eq!(run(48, "defaultTopicQueueNums=2").await, (720, 8));
    assert_eq!(run(48, "").await, (720, 2));
    assert_eq!(run(96, "").await, (96, 2));
    assert_eq!(run(48, "").await, (48, 2));

    std::fs::write(directory.path().join("settings.json"), "{").unwrap();
    eventually(async || LocalDisk::open(&directory).is_ok()).await;
    let error = failure(config_in(directory.path(), 0, &[])).await.to_string();
    assert!(error.contains("settings.json"), "{error}");
}
