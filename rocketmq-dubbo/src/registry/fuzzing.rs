//! The fuzz target for what a registry holds. `fuzz/` lists and runs it.

use prost::Message;
use serde_json::json;

use super::matching::choose;
use super::metadata::{ENDPOINTS, MetadataInfo, REVISION, SERVICE_URL};
use super::records;
use super::zookeeper::{node_name, parse_instance, parse_url};
use crate::consumer::{Endpoint, ProviderList};
use crate::{ServiceKey, hessian};

/// A line that is a provider's URL or an instance, and then its application's metadata.
pub fn records(input: &[u8]) {
    let end = input.iter().position(|&byte| byte == b'\n').unwrap_or(input.len());
    let (line, rest) = (String::from_utf8_lossy(&input[..end]), input.get(end + 1..));

    drop(Endpoint::parse_list(&line));
    if let Some(mapping) = records::extended(&line, "shop") {
        assert_eq!(records::extended(&mapping, "shop"), None);
    }
    if let Ok(url) = parse_url(&line) {
        assert_eq!(parse_url(&node_name(&url)).as_ref(), Ok(&url));
        url.service();
        ProviderList::new([url]);
    }

    let (Ok(instance), Some(rest)) = (parse_instance("shop", &line), rest) else { return };
    instance.metadata_endpoints();
    let editions: [Option<MetadataInfo>; 3] = [
        serde_json::from_slice(rest).ok(),
        hessian::from_slice(rest).ok(),
        MetadataInfo::decode(rest).ok(),
    ];
    for metadata in editions.iter().flatten() {
        let listings =
            Vec::from_iter(metadata.services.values().flat_map(|it| instance.listing(it)));
        let (chosen, _) = choose(&ServiceKey::new("a.Shop").with_group("*"), None, &listings);
        assert!(chosen.len() <= listings.len());
        ProviderList::new(chosen);
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let url = "tri://u@10.0.0.1:50051/a.Shop?group=eu&weight=5&buy.timeout=9&warmup=1&timestamp=7";
    let instance = json!({"address": "::1", "port": 20880, "payload": {"metadata": {
        REVISION: "1", "disabled": "false",
        ENDPOINTS: json!([{"protocol": "tri", "port": 50051}]).to_string(),
        SERVICE_URL: json!({"protocol": "dubbo", "port": "20880"}).to_string(),
    }}});
    let service = |protocol, port| {
        let params = json!({"prefer.serialization": "fastjson2,hessian2", "retries": "2"});
        json!({"name": "a.Shop", "group": "eu", "protocol": protocol, "port": port, "params": params})
    };
    let json =
        json!({"app": "shop", "services": {"a": service("tri", 0), "b": service("dubbo", 1)}});
    let metadata: MetadataInfo = serde_json::from_value(json.clone()).expect("it has that shape");

    let hessian = hessian::to_vec(&metadata).expect("it can be encoded");
    let editions = [json.to_string().into_bytes(), hessian, metadata.encode_to_vec()];
    let mut seeds = editions.map(|it| [format!("{instance}\n").into_bytes(), it].concat()).to_vec();
    seeds.extend(parse_url(url).map(|url| node_name(&url).into()));
    seeds.extend([url.into(), "dubbo://a:1, [::1]:2".into()]);
    seeds
}
