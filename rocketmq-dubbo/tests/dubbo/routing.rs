//! Which provider gets a call, given what each has published.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use parking_lot::Mutex;
use rocketmq_dubbo::config::{LoadBalance, Plane};
use rocketmq_dubbo::consumer::{Endpoint, Invocation, ProviderList, Reference, Reply};
use rocketmq_dubbo::*;

use crate::support::*;

/// Answers with the provider's host, except that `hang` never answers and `drop` loses the call.
#[derive(Default)]
struct Recorder(Mutex<Vec<Attempt>>);

struct Attempt {
    service: String,
    timeout: Duration,
}

#[async_trait]
impl DubboTransport for Recorder {
    async fn call(&self, provider: &Endpoint, call: &Invocation<'_>) -> Result<Reply, CallError> {
        self.0.lock().push(Attempt { service: call.service.to_string(), timeout: call.timeout });
        match call.method.name() {
            "hang" => std::future::pending().await,
            "drop" => Err(CallError::ConnectionLost {
                address: provider.address.clone(),
                cause: std::io::Error::other("reset").into(),
            }),
            _ => {
                let host = provider.address.trim_end_matches(":1").to_owned();
                Ok(Reply::value(hessian::to_vec(&host).unwrap().into()))
            }
        }
    }

    async fn connect(&self, _: &Endpoint, _: Instant) -> Result<(), CallError> {
        Ok(())
    }
}

/// From `host key=value...`.
fn endpoint(text: &str) -> Endpoint {
    let mut words = text.split(' ');
    let address = format!("{}:1", words.next().unwrap());
    let pairs = words.filter_map(|word| word.split_once('='));
    let parameters = pairs.map(|(key, value)| (key.into(), value.into())).collect();
    Endpoint { parameters, ..address.parse().unwrap() }
}

fn refer_to(
    service: ServiceKey,
    config: ConsumerConfig,
    providers: &[&str],
) -> (Reference, Arc<Recorder>) {
    let (providers, recorder) = (providers.iter().copied().map(endpoint).collect(), Arc::default());
    let config = ConsumerConfig { providers, ..config };
    let consumer = Consumer::with_transport(config, Arc::<Recorder>::clone(&recorder)).unwrap();
    (block_on(consumer.reference(service)).unwrap(), recorder)
}

fn refer(config: ConsumerConfig, providers: &[&str]) -> (Reference, Arc<Recorder>) {
    refer_to(ServiceKey::new("test.Shop"), config, providers)
}

fn balanced(load_balance: LoadBalance) -> ConsumerConfig {
    let (load_balance, timeout) = (Some(load_balance), Some(FOREVER));
    ConsumerConfig { load_balance, timeout, ..ConsumerConfig::default() }
}

fn call(reference: &Reference, method: &str) -> Call<String> {
    reference.method(Method::new(method)).call()
}

fn shares<const N: usize>(reference: &Reference, hosts: [&str; N], calls: usize) -> [usize; N] {
    let answers = Vec::from_iter((0..calls).map(|_| call(reference, "find").wait().unwrap()));
    hosts.map(|host| answers.iter().filter(|answer| *answer == host).count())
}

#[test]
fn calls_are_shared_by_weight_and_a_weight_of_nothing_gets_none() {
    fastrand::seed(1);
    let providers = ["a", "b weight=900 find.weight=300", "c weight=0"];
    for (load_balance, slack) in [(LoadBalance::RoundRobin, 2), (LoadBalance::Random, 50)] {
        let (reference, _) = refer(balanced(load_balance), &providers);
        let [a, _, c] = shares(&reference, ["a", "b", "c"], 1000);

        assert!(a.abs_diff(250) <= slack && c == 0, "{load_balance:?}: {a} and {c}");
    }
    let (drained, _) = refer(balanced(LoadBalance::RoundRobin), &["a weight=0", "b weight=0"]);
    assert_eq!(shares(&drained, ["a", "b"], 10), [5, 5]);
}

#[test]
fn the_least_active_provider_gets_the_call_even_after_the_list_has_changed() {
    let (reference, _) = refer(balanced(LoadBalance::LeastActive), &["a"]);
    let mut hanging = call(&reference, "hang").into_future();
    assert!((&mut hanging).now_or_never().is_none());
    reference.providers().set(["a", "b"].map(endpoint));

    assert_eq!(shares(&reference, ["a", "b"], 100), [0, 100]);
    drop(hanging);
    assert_ne!(shares(&reference, ["a"], 100), [0]);
}

#[test]
fn a_key_keeps_its_provider_unless_that_one_leaves() {
    let providers = ["a", "b", "c"].map(|host| format!("{host} loadbalance=consistenthash"));
    let providers = providers.each_ref().map(String::as_str);
    let (reference, _) = refer(ConsumerConfig::default(), &providers);
    let find = reference.method(Method::new("find").parameter("long").parameter("int"));
    let owners = |second: i32| {
        let owner = |key: i64| find.call::<String>().argument(key).argument(second).wait().unwrap();
        Vec::from_iter((0..100).map(owner))
    };

    let before = owners(1);
    assert_eq!((BTreeSet::from_iter(&before).len(), &owners(2)), (3, &before));
    reference.providers().set(providers[..2].iter().copied().map(endpoint));
    assert!(owners(1).iter().zip(&before).all(|(now, before)| now == before || before == "c"));
}

#[test]
fn a_tagged_call_prefers_its_tag_and_an_untagged_one_avoids_every_tag() {
    let (reference, _) = refer(balanced(LoadBalance::RoundRobin), &["a dubbo.tag=grey", "b"]);
    let tagged = |tag| call(&reference, "find").attach("dubbo.tag", tag);

    assert_eq!(shares(&reference, ["b"], 4), [4]);
    assert_eq!(["grey", "grey", "red"].map(|tag| tagged(tag).wait().unwrap()), ["a", "a", "b"]);
    assert_eq!(
        tagged("red").attach("dubbo.force.tag", "true").wait().unwrap_err().to_string(),
        r#"no provider for test.Shop: the call has the tag "red", but a:1 has the tag "grey"; b:1 has no tag"#
    );

    let config = ConsumerConfig { tag: Some("grey".into()), force_tag: true, ..Default::default() };
    let (reference, _) = refer(config, &["a dubbo.tag=grey", "b"]);
    assert_eq!(shares(&reference, ["a"], 4), [4]);
    reference.providers().set([endpoint("b")]);
    assert!(matches!(call(&reference, "find").wait(), Err(CallError::NoProvider { .. })));
}

#[test]
fn a_published_timeout_applies_unless_the_consumer_or_the_call_has_one() {
    let timeout = |local: Option<u64>, of_call: Option<u64>, method| {
        let config =
            ConsumerConfig { timeout: local.map(Duration::from_secs), ..Default::default() };
        let (reference, recorder) = refer(config, &["a timeout=70000 save.timeout=80000"]);
        let of_call = of_call.map(Duration::from_secs);
        of_call.into_iter().fold(call(&reference, method), Call::timeout).wait().unwrap();
        recorder.0.lock()[0].timeout.as_secs()
    };

    assert_eq!([timeout(None, None, "find"), timeout(None, None, "save")], [70, 80]);
    assert_eq!([timeout(Some(60), None, "save"), timeout(Some(60), Some(50), "save")], [60, 50]);
}

#[test]
fn published_retries_repeat_only_a_safe_call_and_yield_to_the_consumer_s() {
    let attempts = |retries, is_safe| {
        let (reference, recorder) =
            refer(ConsumerConfig { retries, ..Default::default() }, &["a retries=4"]);
        let method = reference.method(Method::new("drop").idempotent(is_safe));
        method.call::<()>().wait().unwrap_err();
        recorder.0.lock().len()
    };

    assert_eq!([attempts(None, false), attempts(None, true), attempts(Some(2), true)], [1, 5, 3]);
}

#[test]
fn a_reference_to_any_group_calls_each_provider_by_its_own() {
    let any = ServiceKey::new("test.Shop").with_group("*").with_version("*");
    let providers = ["a interface=test.Shop group=x version=2", "b interface=test.Shop"];
    let (reference, recorder) = refer_to(any, balanced(LoadBalance::RoundRobin), &providers);
    shares(&reference, [], 2);

    let services = Vec::from_iter(recorder.0.lock().drain(..).map(|attempt| attempt.service));
    assert_eq!(services, ["x/test.Shop:2", "test.Shop"]);
}

#[tokio::test]
async fn a_service_with_a_token_takes_only_the_calls_of_those_who_were_told_it() {
    let service = ShopBinding::shared(new_shop("a")).with_token("secret");
    let provider = Provider::serve(provider_config(), [service]).await.unwrap();
    let consumer = Consumer::new(consumer_config(Plane::TokioDemux, &[])).unwrap();
    let name = async |token: &str| {
        let parameters = [("token".into(), token.into())].into();
        let mut spec = ShopClient::reference_spec();
        spec.providers =
            Some(ProviderList::new([Endpoint { parameters, ..provider.address().into() }]));
        ShopClient::from_reference(&consumer.reference(spec).await.unwrap()).name().await
    };

    assert_eq!(name("secret").await.unwrap(), "a");
    for wrong in ["", "secre", "secreT"] {
        let (status, message) = refusal(name(wrong).await);
        assert!(status == Status::SERVICE_ERROR && !message.contains("secret"), "{message}");
    }
}
