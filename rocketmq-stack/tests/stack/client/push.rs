use std::collections::BTreeSet;
use std::sync::Arc;

use rocketmq_stack::client::{Failure, Position, PushBuilder, PushConsumer};
use tokio::sync::{Semaphore, mpsc};

use super::*;

/// A push consumer on a client of its own, and every call of its handler.
pub(super) struct Pushed {
    pub consumer: PushConsumer,
    calls: mpsc::UnboundedReceiver<Received>,
}

impl Scene {
    pub(super) fn pusher(&self) -> PushBuilder {
        let builder = connect(&self.namesrv).push_consumer(&self.group);
        builder.subscribe(&self.topic, Filter::default()).retry_pause(Duration::from_millis(5))
    }

    /// Sends each number to the queue whose turn it is.
    pub(super) async fn spread(&self, numbers: std::ops::Range<usize>) {
        let queues = self.queues(&self.topic).await;
        for number in numbers {
            let (message, queue) =
                (self.message(&number.to_string()), &queues[number % queues.len()]);
            self.client.producer().send_to(&message, queue).await.unwrap();
        }
    }

    pub(super) async fn await_committed(&self, total: u64) {
        eventually(async || (self.committed().await == total).then_some(())).await;
    }

    async fn committed(&self) -> u64 {
        let progress = self.client.admin().progress(&self.group, &self.topic).await.unwrap();
        progress.values().map(|queue| queue.consumer_offset).sum()
    }

    async fn dead_letters(&self, count: usize) -> Vec<String> {
        texts(&self.read(&format!("%DLQ%{}", self.group), count).await)
    }
}

impl Pushed {
    pub async fn accepting(builder: PushBuilder) -> Self {
        Self::start(builder, async |_| Ok(())).await
    }

    pub async fn start<F>(
        builder: PushBuilder,
        judge: impl Fn(Received) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        let (called, calls) = mpsc::unbounded_channel();
        let handler = move |message: Received| {
            _ = called.send(message.clone());
            judge(message)
        };
        Self { consumer: builder.start(handler).await.unwrap(), calls }
    }

    pub async fn take(&mut self, count: usize) -> Vec<Received> {
        let mut calls = Vec::new();
        while calls.len() < count {
            let call = tokio::time::timeout(PATIENCE, self.calls.recv()).await;
            calls.push(call.unwrap_or_else(|_| panic!("only {:?} came", texts(&calls))).unwrap());
        }
        calls
    }

    pub async fn numbers(&mut self, count: usize) -> BTreeSet<usize> {
        self.take(count).await.iter().map(|message| text(message).parse().unwrap()).collect()
    }

    pub async fn await_queues(&self, scene: &Scene, count: usize) {
        eventually(async || (self.consumer.queues(&scene.topic).len() == count).then_some(()))
            .await;
    }

    /// Each call as the body, and which attempt it was.
    async fn attempts(&mut self, count: usize) -> Vec<String> {
        self.take(count).await.iter().map(|it| format!("{}{}", text(it), it.attempt())).collect()
    }
}

#[tokio::test]
async fn members_share_the_queues_and_one_that_leaves_hands_over_where_it_stopped() {
    let scene = Scene::new(4).await;
    let mut first = Pushed::accepting(scene.pusher()).await;
    first.await_queues(&scene, 4).await;
    let mut second = Pushed::accepting(scene.pusher()).await;
    first.await_queues(&scene, 2).await;
    second.await_queues(&scene, 2).await;

    scene.spread(0..100).await;
    assert_eq!(&first.numbers(50).await | &second.numbers(50).await, (0..100).collect());
    second.consumer.shutdown().await;
    scene.spread(100..108).await;
    assert_eq!(first.numbers(8).await, (100..108).collect());
    scene.await_committed(108).await;
}

#[tokio::test]
async fn nothing_is_committed_past_a_running_handler_and_a_shutdown_waits_for_it() {
    let scene = Scene::new(1).await;
    scene.spread(0..10).await;
    let gate = Arc::new(Semaphore::new(0));
    let held = gate.clone();
    let mut pushed = Pushed::start(scene.pusher(), move |message| {
        let held = held.clone();
        async move {
            if text(&message) == "3" {
                drop(held.acquire().await?);
            }
            Ok(())
        }
    })
    .await;
    assert_eq!(pushed.numbers(10).await, (0..10).collect());
    scene.await_committed(3).await;

    let mut shutdown = Box::pin(pushed.consumer.shutdown());
    assert!(tokio::time::timeout(BRIEF, &mut shutdown).await.is_err());
    assert_eq!(scene.committed().await, 3);
    gate.add_permits(1);
    shutdown.await;
    assert_eq!(scene.committed().await, 10);
}

#[tokio::test]
async fn no_more_handlers_run_at_once_than_were_asked_for() {
    let scene = Scene::new(4).await;
    scene.spread(0..12).await;
    let mut pushed = Pushed::start(scene.pusher().concurrency(3), |_| std::future::pending()).await;

    pushed.take(3).await;
    assert!(tokio::time::timeout(BRIEF, pushed.calls.recv()).await.is_err());
}

#[tokio::test]
async fn a_failure_or_a_panic_comes_again_through_the_broker_and_ends_as_a_dead_letter() {
    let scene = Scene::new(1).await;
    let builder = scene.pusher().concurrency(1).max_retries(1);
    let mut pushed = Pushed::start(builder, async |message| match &*text(&message) {
        "hopeless" => Err(Failure::permanent("no such customer")),
        "failing" if message.attempt() == 1 => panic!("a bug in the handler"),
        "failing" => Err("out of milk".into()),
        _ => Ok(()),
    })
    .await;
    scene.send(&["hopeless", "failing", "good"]).await;
    assert_eq!(pushed.attempts(3).await, ["hopeless1", "failing1", "good1"]);
    scene.await_committed(3).await;

    scene.skip(Duration::from_secs(11)).await;
    let again = pushed.take(1).await.remove(0);
    assert_eq!((again.topic(), again.attempt()), (&*scene.topic, 2));
    assert_eq!(scene.dead_letters(2).await, ["hopeless", "failing"]);
}

#[tokio::test]
async fn in_order_a_failure_is_retried_in_place_and_a_postponement_is_not_counted() {
    let scene = Scene::new(1).await;
    scene.send(&["a", "b", "c", "d"]).await;
    let outage = Arc::new(Semaphore::new(3));
    let mut pushed = Pushed::start(scene.pusher().ordered().max_retries(2), move |message| {
        std::future::ready(match (&*text(&message), message.attempt()) {
            ("a", 1) | ("b", _) => Err("out of milk".into()),
            ("c", _) if outage.forget_permits(1) == 1 => Err(Failure::postponed("no database")),
            _ => Ok(()),
        })
    })
    .await;

    assert_eq!(pushed.attempts(10).await.join(" "), "a1 a2 b1 b2 b3 c1 c1 c1 c1 d1");
    assert_eq!(scene.dead_letters(1).await, ["b"]);
}

#[tokio::test]
async fn in_order_queues_change_hands_with_no_message_repeated_or_overtaken() {
    let scene = Scene::new(2).await;
    scene.spread(0..200).await;
    let (done, mut handled) = mpsc::unbounded_channel();
    let join = async || {
        let done = done.clone();
        Pushed::start(scene.pusher().ordered(), move |message| {
            let done = done.clone();
            async move {
                tokio::time::sleep(Duration::from_millis(3)).await;
                Ok(done.send(text(&message).parse::<usize>()?)?)
            }
        })
        .await
    };
    let mut first = join().await;
    first.take(20).await;
    let second = join().await;
    second.await_queues(&scene, 1).await;
    first.consumer.shutdown().await;
    scene.await_committed(200).await;

    let all: Vec<usize> = std::iter::from_fn(|| handled.try_recv().ok()).collect();
    let (even, odd): (Vec<_>, Vec<_>) = all.into_iter().partition(|number| number % 2 == 0);
    assert_eq!(even, Vec::from_iter((0..200).step_by(2)));
    assert_eq!(odd, Vec::from_iter((1..200).step_by(2)));
}

#[tokio::test]
async fn every_member_of_a_broadcast_gets_all_that_is_sent_after_its_start() {
    let scene = Scene::new(2).await;
    scene.spread(0..4).await;
    scene.read(&scene.topic, 4).await;
    let member = || Pushed::accepting(scene.pusher().broadcast().start_at(Position::End));
    let members = [member().await, member().await];
    scene.spread(4..10).await;

    for mut member in members {
        assert_eq!(member.numbers(6).await, (4..10).collect());
    }
}

#[tokio::test]
async fn a_consumer_may_start_before_its_topic_and_gets_only_what_its_filter_wants() {
    let scene = Scene::bare().await;
    let builder = scene.pusher().subscribe(&scene.topic, Filter::tags("paid").unwrap());
    let mut pushed = Pushed::accepting(builder.start_at(Position::End)).await;
    for (body, tag) in [("0", "open"), ("1", "paid"), ("2", "open")] {
        let message = scene.message(body).tag(tag).message_group("one queue");
        scene.client.producer().send(&message).await.unwrap();
    }

    assert_eq!(pushed.numbers(1).await, [1].into());
    pushed.consumer.shutdown().await;
    assert!(pushed.calls.recv().await.is_none());
}

#[tokio::test]
async fn a_running_consumer_follows_a_reset_of_its_offsets() {
    let scene = Scene::new(1).await;
    scene.spread(0..3).await;
    let mut pushed = Pushed::accepting(scene.pusher().ordered()).await;
    pushed.take(3).await;
    scene.await_committed(3).await;

    scene.client.admin().reset_offsets(&scene.group, &scene.topic, Position::Start).await.unwrap();
    scene.spread(3..4).await;
    let mut again = BTreeSet::new();
    while again.len() < 4 {
        again.extend(pushed.numbers(1).await);
    }
    assert_eq!(again, (0..4).collect());
}

#[tokio::test]
async fn settings_that_cannot_work_are_refused() {
    let scene = Scene::bare().await;
    for builder in [scene.client.push_consumer("g"), scene.pusher().concurrency(0)] {
        assert!(!builder.start(async |_| Ok(())).await.unwrap_err().is_retryable());
    }
}
