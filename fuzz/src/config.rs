//! Configuration files, ACL files and users.

use std::fs;
use std::path::PathBuf;

use rocketmq_auth::{Acl, AddressList, Resource, Roster, SecurityConfig};
use rocketmq_broker::config::{BrokerConfig, Format, Source};
use rocketmq_common::Clock;
use rocketmq_dubbo::{ConsumerConfig, Properties, ProviderConfig};
use rocketmq_proxy::ProxyConfig;
use rocketmq_stack::bridge::BridgeConfig;

use crate::messages::reads_back;
use crate::texts;

const FORMATS: [Format; 2] = [Format::Toml, Format::Properties];

fn save(name: &str, contents: &[u8]) -> PathBuf {
    thread_local!(static SCRATCH: tempfile::TempDir = tempfile::tempdir().unwrap());
    let path = SCRATCH.with(|it| it.path().join(name));
    fs::write(&path, contents).unwrap();
    path
}

/// A file must mean the same with a byte order mark and the line ends of Windows.
pub fn syntax(input: &[u8]) {
    let text = String::from_utf8_lossy(input).replace(['\r', '\u{feff}'], "");
    let on_windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    for format in FORMATS {
        let read = |bytes| Source::parse("file", format, bytes).map(|source| source.assignments);
        assert_eq!(read(on_windows.as_bytes()), read(text.as_bytes()));
        drop(read(input));
    }
    let keys = |text| format!("{:?}", Properties::parse(text));
    assert_eq!(keys(&on_windows), keys(&text));
}

/// One file as the settings of a broker, a bridge, a Dubbo consumer and a Dubbo provider.
pub fn settings(input: &[u8]) {
    for mut source in FORMATS.into_iter().flat_map(|it| Source::parse("file", it, input)) {
        if BridgeConfig::take_from(&mut source).is_ok()
            && let Ok(valid) = BrokerConfig::from_source(source).and_then(BrokerConfig::validate)
        {
            drop((valid.settings(), valid.sections().values()));
        }
    }
    if let Ok(properties) = Properties::parse(&String::from_utf8_lossy(input)) {
        drop(ConsumerConfig::from_properties(&properties));
        drop(ProviderConfig::from_properties(&properties));
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = texts([
        "<!--\nlicence\n-->\n! note\nbrokerName : a\\u0062\\\n  c\nnamesrvAddr a:1;[::1]:2\n",
        "brokerRole=SLAVE\nbrokerId=1\nhaMasterAddress=a:1\nmessageDelayLevel=1s 2m 3h 4d\n",
        "[broker.listeners.out] # note\nlistenPort = 0x10\nnamesrvAddr = 'a:1'\n",
        "bridge.publish.topics=a,b\nbridge.deliver.g.topic=t\nbridge.deliver.g.interface=a.Shop\n\
         bridge.deliver.g.method=buy\nbridge.deliver.g.sql=a > 1\nreactor.dubbo.providers=tri://a:1\n",
        "reactor.dubbo.registry-address=nacos://u:p%40@a:1?backup=b:2&namespace=n&timeout=9\n\
         reactor.dubbo.timeout-ms=9\nreactor.dubbo.retries=1\nreactor.dubbo.cluster=failover\n",
        "dubbo.application.name=shop\ndubbo.registry.address=zookeeper://a:1,b?group=g&session=9000\n\
         dubbo.provider.token=true\ndubbo.provider.weight=5\ndubbo.protocols.tri.port=1\n",
    ]);
    // Every key of the broker's with its default, a few to a file.
    for keys in BrokerConfig::default().values().chunks(4) {
        let lines = keys.iter().map(|(key, value)| format!("{key} = {value:?}\n"));
        seeds.push(String::from_iter(lines).into());
    }
    seeds
}

/// A proxy's file, in each of its formats. What is printed of it must be read as the same.
pub fn proxy(input: &[u8]) {
    let load = |name, bytes: &[u8]| ProxyConfig::load(&save(name, bytes)).map(|it| it.config);
    for config in ["in.toml", "in.yaml", "in.json"].into_iter().flat_map(|it| load(it, input)) {
        drop(config.validate());
        let printed = config.to_toml();
        assert_eq!(load("printed.toml", printed.as_bytes()).unwrap().to_toml(), printed);
    }
}

pub fn proxy_seeds() -> Vec<Vec<u8>> {
    texts([
        &ProxyConfig::default().to_toml(),
        "mode: local\ngrpc:\n  listenAddr: &a '[::]:1' # note\nlocal: {brokerName: b, brokerIp: ~}\n",
        "{\n\t// note\n\t\"proxyName\": \"a\\u0062\", \"maxMessageSize\": 9, \"remotingAccessAddr\": \"a\"\n}",
    ])
}

/// An ACL file, a file of users, a request's policies, or a part of one.
pub fn acl(input: &[u8]) {
    let (path, mut config) = (save("acl.yml", input), SecurityConfig::default());
    (config.access.authentication, config.access.acl_file) = (true, Some(path));
    drop(config.open("main", Clock::system()));

    if let Ok(roster) = serde_json::from_slice::<Roster>(input) {
        let written = serde_json::to_vec(&roster).unwrap();
        assert_eq!(serde_json::from_slice::<Roster>(&written).unwrap(), roster);
    }
    drop(serde_json::from_slice::<Acl>(input));
    let text = String::from_utf8_lossy(input);
    reads_back::<Resource>(&text);
    if let Some(list) = reads_back::<AddressList>(&text) {
        for address in ["10.1.2.3", "::1"] {
            list.contains(address.parse().unwrap());
        }
    }
}

pub fn acl_seeds() -> Vec<Vec<u8>> {
    let policies = r#"[{"policyType":"Custom","entries":[
        {"resource":"Topic:a*","actions":["Pub"],"sourceIps":["10.0.0.0/8"],"decision":"Allow"}]}]"#;
    texts([
        "globalWhiteRemoteAddresses: [10.1.*.*]\naccounts:\n- accessKey: a\n  secretKey: 0123\n  \
         whiteRemoteAddress: 10.0.0.1-9\n  admin: false\n  defaultTopicPerm: PUB|SUB\n  \
         defaultGroupPerm: DENY\n  topicPerms: &same\n  - a=GET\n  groupPerms: *same\n",
        &format!(r#"{{"subject":"User:a","policies":{policies}}}"#),
        &format!(
            r#"{{"users":{{"a":{{"password":"b","userType":"Super","userStatus":"enable",
            "policies":{policies}}}}}}}"#
        ),
        "10.1.{2,3}.*; ::1-ff, 10.0.0.1-10.0.0.9;fe80::/10",
        "Group:shop-*",
    ])
}
