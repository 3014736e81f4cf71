//! Our push consumer in one group with Apache's. `interop/run rust-client` runs these, and names
//! the command that starts the Java member in `JAVA_MEMBER`, a word to a line.

use std::collections::BTreeSet;
use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

use super::push::Pushed;
use super::*;

struct JavaMember {
    process: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl JavaMember {
    fn join(scene: &Scene, mode: &str) -> Self {
        let command = std::env::var("JAVA_MEMBER").expect("JAVA_MEMBER");
        let (program, arguments) = command.split_once('\n').unwrap();
        let mut process = (Command::new(program).args(arguments.lines()))
            .args([&scene.topic, &scene.group, mode])
            .env("NAMESRV_ADDR", &scene.namesrv)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        Self { lines: BufReader::new(process.stdout.take().unwrap()).lines(), process }
    }

    /// The rest of the next line that begins with `start`. No message may come before it.
    async fn expect(&mut self, start: &str) -> String {
        loop {
            let line = tokio::time::timeout(PATIENCE, self.lines.next_line()).await;
            let line = line.expect(start).unwrap().expect("the JVM has ended");
            match line.strip_prefix(start) {
                Some(rest) => return rest.to_owned(),
                None => assert!(!line.starts_with("got "), "{line} came before {start}"),
            }
        }
    }

    async fn numbers(&mut self, count: usize) -> Vec<usize> {
        let mut numbers = Vec::new();
        while numbers.len() < count {
            numbers.push(self.expect("got ").await.split(' ').nth(1).unwrap().parse().unwrap());
        }
        numbers
    }

    async fn leave(mut self) {
        assert!(self.process.wait().await.unwrap().success());
    }
}

#[tokio::test]
#[ignore = "needs a JVM"]
async fn the_two_share_the_queues_and_a_retry_crosses_from_ours_to_javas() {
    let scene = Scene::new(4).await;
    let mut java = JavaMember::join(&scene, "concurrently");
    java.expect("queues 4").await;
    let mut ours = Pushed::start(scene.pusher(), async |message| match &*text(&message) {
        "39" => Err("out of milk".into()),
        _ => Ok(()),
    })
    .await;
    java.expect("queues 2").await;
    ours.await_queues(&scene, 2).await;

    // Java's id sorts first, so it has the first two queues, and the one queue of retries.
    scene.spread(0..40).await;
    let (javas, rest): (BTreeSet<_>, BTreeSet<_>) = (0..40).partition(|number| number % 4 < 2);
    assert_eq!(BTreeSet::from_iter(java.numbers(20).await), javas);
    assert_eq!(ours.numbers(20).await, rest);
    assert_eq!(java.expect("got ").await, format!("{} 39 2", scene.topic));

    scene.await_committed(40).await;
    java.leave().await;
    scene.spread(40..48).await;
    let mut later = BTreeSet::new();
    while !later.is_superset(&(40..48).collect()) {
        later.extend(ours.numbers(1).await);
    }
    // Java may leave before it commits the retry.
    assert!(later.iter().all(|&number| number >= 39), "{later:?}");
}

#[tokio::test]
#[ignore = "needs a JVM"]
async fn in_order_each_takes_locks_and_offsets_over_from_the_other() {
    let scene = Scene::new(2).await;
    let mut ours = Pushed::accepting(scene.pusher().ordered()).await;
    scene.spread(0..10).await;
    assert_eq!(ours.numbers(10).await, (0..10).collect());

    let mut java = JavaMember::join(&scene, "orderly");
    java.expect("queues 1").await;
    scene.spread(10..20).await;
    assert_eq!(java.numbers(5).await, [10, 12, 14, 16, 18]);
    assert_eq!(texts(&ours.take(5).await), ["11", "13", "15", "17", "19"]);

    ours.consumer.shutdown().await;
    java.expect("queues 2").await;
    scene.spread(20..24).await;
    assert_eq!(BTreeSet::from_iter(java.numbers(4).await), (20..24).collect());

    scene.await_committed(24).await;
    let mut ours = Pushed::accepting(scene.pusher().ordered()).await;
    java.leave().await;
    scene.spread(24..28).await;
    assert_eq!(ours.numbers(4).await, (24..28).collect());
}
