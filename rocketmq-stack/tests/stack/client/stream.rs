use futures_util::{FutureExt, StreamExt, TryStreamExt};

use super::*;

#[tokio::test]
async fn a_stream_of_deliveries_loses_nothing_when_its_polls_are_dropped() {
    let scene = Scene::new(1).await;
    let mut deliveries = scene.popper().batch(2).start().await.unwrap().into_stream();
    assert!(deliveries.next().now_or_never().is_none());
    scene.send(&["a", "b", "c"]).await;

    for body in ["a", "b", "c"] {
        let delivery = eventually(async || deliveries.next().now_or_never()?).await.unwrap();
        assert_eq!(text(delivery.message()), body);
        delivery.ack().await.unwrap();
    }
}

#[tokio::test]
async fn a_consumer_that_is_dropped_gives_back_what_it_has_not_handed_out() {
    let scene = Scene::new(1).await;
    scene.send(&["a", "b", "c"]).await;
    scene.read(&scene.topic, 3).await;
    let popper = || scene.popper().invisible(Duration::from_secs(3600)).start();
    popper().await.unwrap().receive().await.unwrap().ack().await.unwrap();

    let mut rest = delivered(&pop(&mut popper().await.unwrap(), 2).await);
    rest.sort();
    assert_eq!(rest, ["b", "c"]);
}

#[tokio::test]
async fn a_stream_yields_an_error_that_will_not_pass_and_goes_on_when_it_is_mended() {
    let scene = Scene::new(1).await;
    scene.send(&["a"]).await;
    let allow = async |consume_enable| {
        let group = GroupConfig { consume_enable, ..GroupConfig::new(&scene.group) };
        scene.client.admin().put_group(&group).await.unwrap();
    };
    allow(false).await;
    let mut deliveries = scene.popper().start().await.unwrap().into_stream();
    assert!(!deliveries.try_next().await.unwrap_err().is_retryable());

    allow(true).await;
    assert_eq!(text(deliveries.try_next().await.unwrap().unwrap().message()), "a");
}

#[tokio::test]
async fn a_stream_of_one_queue_starts_at_an_offset_and_follows_it() {
    let scene = Scene::new(1).await;
    scene.send(&["a", "b"]).await;
    scene.read(&scene.topic, 2).await;
    let consumer = scene.puller(Filter::default()).await;
    let messages = consumer.stream(scene.queues(&scene.topic).await.remove(0), 1);

    let (read, ()) = tokio::join!(messages.take(2).try_collect::<Vec<_>>(), scene.send(&["c"]));
    assert_eq!(texts(&read.unwrap()), ["b", "c"]);
}
