//! A registry's settings, and a registry that is away. `interop/run` has the real servers.

use std::time::Duration;

use rocketmq_dubbo::config::{RegisterMode, RegistrationConfig, RegistryConfig, Token};
use rocketmq_dubbo::provider::StartError;
use rocketmq_dubbo::*;

use crate::support::*;

fn properties(prefix: &str, lines: &str) -> Properties {
    let pairs = lines.split_whitespace().filter_map(|line| line.split_once('='));
    pairs.map(|(key, value)| (format!("{prefix}{key}"), value)).collect()
}

fn consumer(lines: &str) -> Result<ConsumerConfig, String> {
    ConsumerConfig::from_properties(&properties("reactor.dubbo.", lines))
        .map_err(|it| it.to_string())
}

fn provider(lines: &str) -> Result<ProviderConfig, String> {
    ProviderConfig::from_properties(&properties("dubbo.", lines)).map_err(|it| it.to_string())
}

/// Addresses of each kind of registry whose connections `port` refuses.
fn absent(port: &ReservedPort) -> [String; 2] {
    let port = port.address().port();
    [format!("zookeeper://127.0.0.1:{port}"), format!("nacos://127.0.0.1:{}", port - 1000)]
}

#[test]
fn an_address_is_read_as_java_writes_it_and_never_shows_its_password() {
    let text = "zookeeper://ada:p%40ss@a:2182?backup=b,[::1]:2183&group=test&session=9000";
    let registry: RegistryConfig = text.parse().unwrap();

    assert_eq!(registry.to_string(), "zookeeper://a:2182,b:2181,[::1]:2183");
    assert_eq!((registry.group.as_deref(), registry.session_timeout.as_secs()), (Some("test"), 9));
    assert!(!format!("{registry:?}").contains("p@ss"));
    assert_eq!(registry.credentials.unwrap().password, "p@ss");
    for bad in
        ["redis://a:hunter2@b", "nacos://a:hunter2", "nacos://a:x?hunter2@b", "nacos://b?hunter2"]
    {
        let error = consumer(&format!("registry-address={bad}")).unwrap_err();
        assert!(error.starts_with("reactor.dubbo.registry-address") && !error.contains("hunter2"));
    }
}

#[test]
fn every_registry_key_of_a_consumer_reaches_its_field() {
    let config = consumer(
        "registry-root=test registry-check=true registry-timeout-ms=1 registry-session-timeout-ms=2
         register=false refer-thread-num=3 protocol=tri tag=grey force-tag=true",
    )
    .unwrap();
    let registry = config.registry.unwrap();

    assert_eq!(registry.to_string(), "zookeeper://127.0.0.1:2181");
    assert_eq!(registry.group.as_deref(), Some("test"));
    assert_eq!([registry.timeout, registry.session_timeout], [1, 2].map(Duration::from_millis));
    assert_eq!(
        (config.registry_check, config.register, config.refreshes_at_once),
        (true, false, 3)
    );
    assert_eq!((config.protocol, config.force_tag), (Some(Protocol::Triple), true));
    assert_eq!(config.tag.as_deref(), Some("grey"));
    assert_eq!(consumer("registry-root=dubbo").unwrap().registry.unwrap().group, None);
    assert_eq!(consumer("providers=a:1").unwrap().registry, None);
}

#[test]
fn every_registry_key_of_a_provider_reaches_its_field() {
    let config = provider(
        "registry.address=nacos://a application.name=shop application.register-mode=instance
         registry.check=false registry.group=g registry.username=ada registry.password=hunter2
         registry.timeout=1 registry.session=2 ip-to-registry=shop.test port-to-registry=3
         provider.weight=4 provider.warmup=5 provider.tag=grey provider.token=hunter2
         provider.timeout=6 provider.retries=7 provider.loadbalance=leastactive",
    );
    let it = config.unwrap().registration.unwrap();

    assert!(!format!("{it:?}").contains("hunter2"));
    assert_eq!((&*it.application, it.mode, it.check), ("shop", RegisterMode::Instance, false));
    assert_eq!(
        [it.registry.group, it.host, it.tag].map(Option::unwrap),
        ["g", "shop.test", "grey"]
    );
    assert_eq!(it.registry.credentials.unwrap().user, "ada");
    assert_eq!(
        [it.registry.timeout, it.registry.session_timeout, it.warmup, it.timeout.unwrap()],
        [1, 2, 5, 6].map(Duration::from_millis)
    );
    assert_eq!((it.port, it.weight, it.retries), (Some(3), Some(4), Some(7)));
    assert_eq!(it.token, Some(Token::Fixed("hunter2".into())));
    assert_eq!(it.load_balance.unwrap().name(), "leastactive");
}

#[test]
fn a_registry_setting_that_cannot_work_is_refused() {
    let named = "registry.address=nacos://a application.name=shop";
    for (error, advice) in [
        (
            consumer("providers=a:1 registry-check=true").err(),
            "without `reactor.dubbo.registry-address`",
        ),
        (consumer("providers=a:1 protocol=tri").err(), "another protocol"),
        (consumer("registry-timeout-ms=0").err(), "registry-timeout-ms=0: expected 1 to"),
        (provider("provider.token=hunter2").err(), "without `dubbo.registry.address`"),
        (provider("registry.address=nacos://a").err(), "dubbo.application.name=: a registry needs"),
        (provider(&format!("{named} provider.tag=a&weight")).err(), "letters, digits"),
        (provider(&format!("{named} provider.token=hunter2&")).err(), "letters, digits"),
    ] {
        let error = error.expect(advice);
        assert!(error.contains(advice) && !error.contains("hunter2"), "{error}");
    }
}

#[tokio::test]
async fn a_consumer_starts_without_its_registry_unless_told_to_check_and_says_what_is_wrong() {
    let port = ReservedPort::new();
    for address in absent(&port) {
        let config = ConsumerConfig::for_registry(&address).unwrap();
        let (consumer, shop) = connect_with(config.clone()).await;
        let reason = format!("no provider for retail/test.Shop:1.0.0: cannot use {address}: ");
        eventually(|| shop.name().wait().unwrap_err().to_string().starts_with(&reason)).await;
        consumer.close().await;

        let strict = Consumer::new(ConsumerConfig { registry_check: true, ..config }).unwrap();
        assert!(matches!(ShopClient::connect(&strict).await, Err(CallError::Registry { .. })));
    }
}

#[tokio::test]
async fn a_provider_does_not_start_without_its_registry_unless_told_not_to_check() {
    let port = ReservedPort::new();
    for address in absent(&port) {
        let serve = |check| {
            let registration = RegistrationConfig::new(address.parse().unwrap(), "shop");
            let registration = Some(RegistrationConfig { check, ..registration });
            let config = ProviderConfig { registration, ..provider_config() };
            Provider::serve(config, [ShopBinding::shared(new_shop("a"))])
        };

        assert!(matches!(serve(true).await, Err(StartError::Registry { .. })));
        let provider = serve(false).await.unwrap();
        assert!(provider.address().ip().is_loopback());
        provider.shutdown().await;
    }
}
