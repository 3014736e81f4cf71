//! The production checklist: load, and providers that restart, lag or say nothing.

use std::future::IntoFuture;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use futures_util::future::join_all;
use rocketmq_dubbo::config::{Cluster, ExecutorConfig, LoadBalance, Plane};
use rocketmq_dubbo::consumer::Metric;
use rocketmq_dubbo::*;
use tokio::io::AsyncReadExt;
use tokio::net::TcpListener;

use crate::support::*;

const BRIEFLY: Duration = Duration::from_millis(200);

/// A provider that cuts its calls off as soon as it is told to stop.
fn abrupt(config: ProviderConfig) -> ProviderConfig {
    ProviderConfig { shutdown_wait: Duration::ZERO, ..config }
}

fn in_turn(config: ConsumerConfig) -> ConsumerConfig {
    ConsumerConfig { load_balance: Some(LoadBalance::RoundRobin), ..config }
}

on_both_planes! {
    async fn from_64_to_1000_callers_each_gets_its_own_reply(plane) {
        let (provider, _) = start("first").await;
        for callers in [64, 256, 512, 1000] {
            let limits = ConsumerConfig { max_inflight: callers, async_queue_capacity: callers, connections_per_endpoint: 4, max_idle_connections_per_endpoint: 4, async_workers: 4, ..consumer_config(plane, &[provider.address()]) };
            let (_, shop) = connect_with(limits).await;
            join_all((0..callers).map(async |caller| {
                for round in 0..3 {
                    let body = Bytes::from(format!("{caller}/{round}"));
                    assert_eq!(shop.echo(body.clone()).await.unwrap(), body);
                }
            }))
            .await;
        }
    }

    async fn synchronous_callers_share_the_connections(plane) {
        let (provider, _) = start("first").await;
        let limits = ConsumerConfig { max_inflight: 64, async_queue_capacity: 64, connections_per_endpoint: 2, max_idle_connections_per_endpoint: 2, ..consumer_config(plane, &[provider.address()]) };
        let (consumer, shop) = connect_with(limits).await;

        std::thread::scope(|threads| {
            for caller in 0..64 {
                let shop = &shop;
                threads.spawn(move || assert_eq!(shop.describe_long(caller).wait().unwrap(), format!("long {caller}")));
            }
        });

        assert!(consumer.metrics().get(Metric::ConnectionsOpened) <= 2);
    }

    async fn a_call_past_the_bulkhead_fails_at_once_and_is_not_sent(plane) {
        let (provider, served) = start("first").await;
        let (consumer, shop) = connect_with(ConsumerConfig { max_inflight: 1, ..consumer_config(plane, &[provider.address()]) }).await;
        let first = tokio::spawn(shop.write_slowly().into_future());
        eventually(|| served.calls() == 1).await;

        assert!(matches!(shop.write_slowly().await, Err(CallError::Overloaded("max-inflight"))));

        served.open_gate();
        first.await.unwrap().unwrap();
        assert_eq!((served.calls(), consumer.metrics().get(Metric::Rejected)), (1, 1));
    }

    async fn a_slow_provider_times_a_write_out_and_its_late_reply_goes_to_nobody(plane) {
        let (provider, served) = start("first").await;
        let config = ConsumerConfig { cluster: Cluster::Failover, retries: Some(3), ..consumer_config(plane, &[provider.address()]) };
        let (consumer, shop) = connect_with(config).await;

        assert!(matches!(shop.write_slowly().timeout(BRIEFLY).await, Err(CallError::Timeout { .. })));
        assert!(matches!(shop.write_slowly().timeout(BRIEFLY).wait(), Err(CallError::Timeout { .. })));

        served.open_gate();
        assert_eq!(shop.name().await.unwrap(), "first");
        assert_eq!([Metric::Timeouts, Metric::Retries].map(|metric| consumer.metrics().get(metric)), [2, 0]);
    }

    async fn a_short_timeout_holds_behind_a_long_call(plane) {
        let (provider, served) = start("first").await;
        let (_, shop) = connect(plane, provider.address()).await;
        let long = tokio::spawn(shop.write_slowly().into_future());
        eventually(|| served.calls() == 1).await;

        assert!(matches!(shop.write_slowly().timeout(BRIEFLY).await, Err(CallError::Timeout { .. })));

        served.open_gate();
        long.await.unwrap().unwrap();
    }

    async fn a_silent_provider_times_calls_out_and_is_hung_up_on(plane) {
        let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let heartbeat = Duration::from_millis(500);
        let (_consumer, shop) = connect_with(ConsumerConfig { heartbeat, ..consumer_config(plane, &[silent.local_addr().unwrap()]) }).await;

        assert!(matches!(shop.name().timeout(BRIEFLY).await, Err(CallError::Timeout { .. })));

        let (mut socket, _) = silent.accept().await.unwrap();
        tokio::time::timeout(FOREVER, socket.read_to_end(&mut Vec::new())).await.unwrap().unwrap();
    }

    async fn calls_resume_when_the_provider_is_back(plane) {
        let port = ReservedPort::new();
        let (provider, _) = start_with("before", port.config()).await;
        let (consumer, shop) = connect(plane, port.address()).await;
        assert_eq!(shop.name().await.unwrap(), "before");

        provider.shutdown().await;
        let _provider = start_with("after", port.config()).await;

        assert_eq!(shop.name().await.unwrap(), "after");
        for metric in [Metric::IdleConnectionValidations, Metric::StaleIdleConnectionsDiscarded, Metric::StaleConnectionRetries] {
            assert_eq!(consumer.metrics().get(metric) > 0, plane == Plane::Blocking, "{metric:?}");
        }
    }

    async fn a_consumer_may_start_first_unless_it_checks(plane) {
        let port = ReservedPort::new();
        let checking = Consumer::new(ConsumerConfig { check: true, ..consumer_config(plane, &[port.address()]) }).unwrap();
        let (_, shop) = connect_with(ConsumerConfig { timeout: Some(FOREVER), ..ConsumerConfig { plane, ..ConsumerConfig::for_providers(port.address()).unwrap() } }).await;
        assert!(matches!(ShopClient::connect(&checking).await, Err(CallError::Unreachable { .. })));
        assert!(matches!(shop.name().await, Err(CallError::Unreachable { .. })));

        let _provider = start_with("late", port.config()).await;

        assert_eq!(shop.name().await.unwrap(), "late");
        assert!(ShopClient::connect(&checking).await.is_ok());
    }

    async fn a_lazy_reference_connects_at_its_first_call_by_name(plane) {
        let (provider, _) = start("first").await;
        let providers = vec![format!("localhost:{}", provider.address().port()).parse().unwrap()];
        let (consumer, shop) = connect_with(ConsumerConfig { lazy: true, providers, ..consumer_config(plane, &[]) }).await;

        assert_eq!(consumer.metrics().get(Metric::ConnectionsOpened), 0);
        assert_eq!(shop.name().await.unwrap(), "first");
    }

    async fn a_call_that_was_never_sent_moves_to_another_provider(plane) {
        let (dead, (provider, _)) = (ReservedPort::new(), start("alive").await);
        let config = in_turn(consumer_config(plane, &[dead.address(), provider.address()]));
        let (consumer, shop) = connect_with(ConsumerConfig { lazy: true, ..config }).await;

        assert_eq!([(); 3].map(|()| shop.name().wait().unwrap()), ["alive"; 3]);
        assert_eq!(consumer.metrics().get(Metric::Retries), 0);
    }

    async fn a_lost_connection_repeats_a_read_and_never_a_write(plane) {
        for is_read in [true, false] {
            let (dying, dying_shop) = start_with("dying", abrupt(provider_config())).await;
            let (spare, spare_shop) = start("spare").await;
            spare_shop.open_gate();
            let config = in_turn(consumer_config(plane, &[dying.address(), spare.address()]));
            let (_, shop) = connect_with(ConsumerConfig { retries: Some(2), cluster: Cluster::Failover, ..config }).await;
            let call = tokio::spawn(async move { if is_read { shop.read_slowly().await.map(drop) } else { shop.write_slowly().await } });
            eventually(|| dying_shop.calls() == 1).await;

            dying.shutdown().await;

            let outcome = call.await.unwrap();
            assert!(if is_read { outcome.is_ok() } else { matches!(outcome, Err(CallError::ConnectionLost { .. })) }, "{outcome:?}");
            assert_eq!(spare_shop.calls(), usize::from(is_read));
        }
    }

    async fn only_failover_repeats_a_read_that_timed_out(plane) {
        let (provider, _) = start("stuck").await;
        for (cluster, retries) in [(Cluster::Failfast, 0), (Cluster::Failover, 2)] {
            let (consumer, shop) = connect_with(ConsumerConfig { cluster, retries: Some(2), ..consumer_config(plane, &[provider.address()]) }).await;

            assert!(shop.read_slowly().timeout(BRIEFLY).await.is_err());
            assert_eq!(consumer.metrics().get(Metric::Retries), retries);
        }
    }

    async fn a_rolling_restart_under_load_fails_no_call(plane) {
        let ports = [ReservedPort::new(), ReservedPort::new()];
        let providers = [start_with("old", ports[0].config()).await.0, start_with("old", ports[1].config()).await.0];
        let config = consumer_config(plane, &ports.each_ref().map(ReservedPort::address));
        let (_, shop) = connect_with(ConsumerConfig { connections_per_endpoint: 2, async_workers: 2, ..config }).await;
        let done = Arc::new(AtomicBool::new(false));
        let callers = [(); 4].map(|()| {
            let (shop, done) = (shop.clone(), done.clone());
            tokio::spawn(async move {
                while !done.load(SeqCst) {
                    shop.name().await.unwrap();
                    tokio::time::sleep(Duration::from_millis(1)).await;
                }
            })
        });

        let mut restarted = Vec::new();
        for (provider, port) in providers.into_iter().zip(&ports) {
            provider.shutdown().await;
            restarted.push(start_with("new", port.config()).await);
        }

        done.store(true, SeqCst);
        join_all(callers).await.into_iter().for_each(Result::unwrap);
        assert_eq!(shop.name().await.unwrap(), "new");
    }

    async fn an_idle_connection_is_closed_after_its_ttl_and_its_pool_with_it(plane) {
        let (provider, _) = start("first").await;
        let config = ConsumerConfig { idle_connection_ttl: Duration::from_secs(1), ..consumer_config(plane, &[provider.address()]) };
        let (consumer, shop) = connect_with(config).await;
        let metric = |metric| consumer.metrics().get(metric);

        eventually(|| metric(Metric::BlockingEndpointPools) + metric(Metric::AsyncEndpointPools) == 0).await;

        assert_eq!(metric(Metric::IdleConnectionsExpired), 1);
        assert_eq!(shop.name().await.unwrap(), "first");
    }

    async fn closing_the_consumer_fails_its_calls(plane) {
        let (provider, served) = start_with("first", abrupt(provider_config())).await;
        let (consumer, shop) = connect(plane, provider.address()).await;
        let call = tokio::spawn(shop.write_slowly().into_future());
        eventually(|| served.calls() == 1).await;

        consumer.close().await;

        assert!(matches!(call.await.unwrap(), Err(CallError::Closed)));
        assert!(matches!(shop.name().await, Err(CallError::Closed)));
    }
}

#[tokio::test]
async fn a_pool_keeps_as_many_idle_connections_as_it_may() {
    for (most_idle, opened) in [(1, 1), (0, 3)] {
        let (provider, _) = start("first").await;
        let config = ConsumerConfig {
            max_idle_connections_per_endpoint: most_idle,
            lazy: true,
            ..consumer_config(Plane::Blocking, &[provider.address()])
        };
        let (consumer, shop) = connect_with(config).await;
        for _ in 0..3 {
            shop.name().await.unwrap();
        }
        assert_eq!(consumer.metrics().get(Metric::ConnectionsOpened), opened);
    }
}

#[tokio::test]
async fn a_full_worker_queue_fails_a_call_at_once() {
    let (provider, served) = start("first").await;
    let config = ConsumerConfig {
        async_queue_capacity: 1,
        lazy: true,
        ..consumer_config(Plane::Blocking, &[provider.address()])
    };
    let (_, shop) = connect_with(config).await;

    let (running, queued, refused) = tokio::join!(biased; shop.write_slowly().into_future(), shop.write_slowly().into_future(), async {
        let refused = shop.write_slowly().await;
        served.open_gate();
        refused
    });

    assert!(running.is_ok() && queued.is_ok());
    assert!(matches!(refused, Err(CallError::Overloaded("native-async-queue-capacity"))));
}

#[tokio::test]
async fn a_provider_runs_some_calls_queues_some_and_refuses_the_rest() {
    let executor =
        ExecutorConfig { max_threads: 2, queue_capacity: 3, ..ExecutorConfig::default() };
    let (provider, served) =
        start_with("first", ProviderConfig { executor, ..provider_config() }).await;
    let (_, shop) = connect(Plane::TokioDemux, provider.address()).await;

    let (admitted, ()) = tokio::join!(biased; join_all([(); 5].map(|()| shop.write_slowly().into_future())), async {
        assert!(shop.write_slowly().await.unwrap_err().is_overload());
        assert_eq!(served.calls(), 2);
        served.open_gate();
    });

    assert!(admitted.iter().all(Result::is_ok));
    assert_eq!(served.calls(), 5);
}

#[service(
    interface = "test.Shop",
    group = "retail",
    version = "1.0.0",
    retry_reads,
    retry_property = "shop.retry"
)]
trait Reads {
    async fn write_slowly(&self);
}

#[tokio::test]
async fn a_property_turns_read_retry_off() {
    let (provider, _) = start("stuck").await;
    for (value, retries) in [("", 1), ("false", 0)] {
        let properties = Properties::from_iter([("shop.retry", value)]);
        let config = ConsumerConfig {
            properties,
            cluster: Cluster::Failover,
            ..consumer_config(Plane::TokioDemux, &[provider.address()])
        };
        let consumer = Consumer::new(config).unwrap();

        assert!(
            ReadsClient::connect(&consumer)
                .await
                .unwrap()
                .write_slowly()
                .timeout(BRIEFLY)
                .await
                .is_err()
        );
        assert_eq!(consumer.metrics().get(Metric::Retries), retries);
    }
}
