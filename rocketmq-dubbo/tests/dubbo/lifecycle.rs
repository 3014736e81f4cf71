//! Starting and stopping.

use std::future::IntoFuture;
use std::sync::Arc;

use parking_lot::Mutex;
use rocketmq_dubbo::config::Plane;
use rocketmq_dubbo::provider::{Module, StartError};
use rocketmq_dubbo::*;

use crate::support::*;

type Log = Arc<Mutex<Vec<&'static str>>>;

fn manage_two(module: &mut Module, closed: &Log) {
    for name in ["database", "cache"] {
        module.manage(closed.clone(), async move |closed| closed.lock().push(name));
    }
}

#[tokio::test]
async fn shutdown_finishes_the_calls_in_flight_then_closes_resources_newest_first() {
    let (port, closed, served) = (ReservedPort::new(), Log::default(), new_shop("first"));
    let provider = Provider::start(port.config(), async |module| {
        manage_two(module, &closed);
        module.export(ShopBinding::shared(served.clone()));
        Ok(())
    });
    let provider = provider.await.unwrap();
    let (_, shop) = connect(Plane::TokioDemux, port.address()).await;
    let call = tokio::spawn(shop.read_slowly().into_future());
    eventually(|| served.calls() == 1).await;

    let shutdown = tokio::spawn(provider.shutdown());
    eventually(|| std::net::TcpStream::connect(port.address()).is_err()).await;
    assert!(closed.lock().is_empty());
    served.open_gate();

    assert_eq!(call.await.unwrap().unwrap(), "first");
    shutdown.await.unwrap();
    assert_eq!(*closed.lock(), ["cache", "database"]);
}

#[tokio::test]
async fn a_failed_start_closes_what_was_opened() {
    let (taken, _) = start("first").await;
    let on_taken_port = ProviderConfig { port: taken.address().port(), ..provider_config() };
    for (config, exports, fails) in
        [(provider_config(), 1, true), (on_taken_port, 1, false), (provider_config(), 2, false)]
    {
        let closed = Log::default();

        let started = Provider::start(config, async |module| {
            manage_two(module, &closed);
            (0..exports).for_each(|_| module.export(ShopBinding::shared(new_shop("second"))));
            if fails { Err("no schema".into()) } else { Ok(()) }
        });

        match started.await.err().unwrap() {
            StartError::Module(cause) => assert!(fails, "{cause}"),
            StartError::Duplicate(key) => assert_eq!(exports, 2, "{key}"),
            other => {
                assert!(other.to_string().starts_with("cannot listen on 127.0.0.1:"), "{other}")
            }
        }
        assert_eq!(*closed.lock(), ["cache", "database"]);
    }
}

#[tokio::test]
async fn a_dropped_provider_still_closes_its_resources() {
    let closed = Log::default();
    let provider = Provider::start(provider_config(), async |module| {
        manage_two(module, &closed);
        Ok(())
    });

    drop(provider.await.unwrap());

    eventually(|| closed.lock().len() == 2).await;
}

#[tokio::test]
async fn a_disabled_consumer_fails_every_call() {
    let (_, shop) =
        connect_with(ConsumerConfig { enabled: false, ..ConsumerConfig::default() }).await;

    assert!(matches!(shop.name().await, Err(CallError::Disabled)));
}

/// Counting threads and sockets needs a process in which no other test runs.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn shutdown_leaves_no_thread_or_socket() {
    const ALONE: &str = "DUBBO_TEST_ALONE";
    if std::env::var_os(ALONE).is_none() {
        let mut rerun = std::process::Command::new(std::env::current_exe().unwrap());
        let output =
            rerun.arg("shutdown_leaves_no_thread_or_socket").env(ALONE, "1").output().unwrap();
        let report = String::from_utf8_lossy(&output.stdout);
        return assert!(report.contains("ok. 1 passed"), "{report}");
    }
    let held = || {
        ["task", "fd"].map(|kind| std::fs::read_dir(format!("/proc/self/{kind}")).unwrap().count())
    };
    let before = held();

    for plane in [Plane::Blocking, Plane::TokioDemux] {
        for runtime in [None, Some(tokio::runtime::Handle::current())] {
            for explicitly in [true, false] {
                let (provider, _) = start_with(
                    "first",
                    ProviderConfig { runtime: runtime.clone(), ..provider_config() },
                )
                .await;
                let config = consumer_config(plane, &[provider.address()]);
                let (consumer, shop) = connect_with(ConsumerConfig {
                    runtime: runtime.clone(),
                    async_workers: 2,
                    ..config
                })
                .await;
                shop.trace().await.unwrap();
                assert!(held() > before);

                let kept = Some((consumer, shop)).filter(|_| explicitly);
                if let Some((consumer, _)) = &kept {
                    consumer.close().await;
                }
                provider.shutdown().await;

                // A joined thread takes a moment to leave `/proc`.
                eventually(|| held() == before).await;
                drop(kept);
            }
        }
    }
}
