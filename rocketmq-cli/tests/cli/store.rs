//! `rocketmq store`, on the directory of a real server.

use std::fs;
use std::path::Path;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::server::{SERVE, Server, rocketmq};

/// Whether the command succeeded, and all that it printed.
async fn run(directory: &Path, arguments: &str) -> (bool, String) {
    let output = rocketmq(directory, arguments).output().await.unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[tokio::test]
async fn a_stopped_store_is_shown_and_verified_and_a_wrong_byte_is_found() {
    let home = tempfile::tempdir().unwrap();
    let (is_sound, said) = run(home.path(), "store verify").await;
    assert!(!is_sound && said.contains("cannot open"), "{said}");
    assert_eq!(fs::read_dir(&home).unwrap().count(), 0);

    let server = Server::start(&mut rocketmq(home.path(), SERVE)).await;
    let send = format!("send orders needle -n {}", server.address("name server"));
    assert!(run(home.path(), &send).await.0);
    assert!(run(home.path(), "store inspect").await.1.contains("in use by another process"));
    server.signal(Signal::KILL);
    server.wait().await;

    assert!(run(home.path(), "store inspect").await.1.contains("orders"));
    let survey: Value =
        serde_json::from_str(&run(home.path(), "store inspect --json").await.1).unwrap();
    assert_eq!((&survey["format"], &survey["segments"][0]["form"]), (&json!(1), &json!("whole")));
    let (is_sound, said) = run(home.path(), "store verify rocketmq-data").await;
    assert!(
        is_sound && said.lines().any(|it| it.split_whitespace().eq(["Records", "1"])),
        "{said}"
    );

    let segment = home.path().join("rocketmq-data/commitlog/00000000000000000000.log");
    let mut bytes = fs::read(&segment).unwrap();
    let place = bytes.windows(6).position(|it| it == b"needle").unwrap();
    bytes[place] ^= 1;
    fs::write(&segment, bytes).unwrap();
    let (is_sound, said) = run(home.path(), "store verify").await;
    assert!(
        !is_sound && said.contains("00000000000000000000.log is damaged at position"),
        "{said}"
    );
}
