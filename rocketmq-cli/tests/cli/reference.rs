//! The reference pages say what the code does.

use std::fs;

use rocketmq_stack::bridge::BridgeConfig;
use rocketmq_stack::broker::config::BrokerConfig;
use rocketmq_stack::namesrv::NamesrvConfig;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/configuration.md");

#[test]
fn the_tables_of_keys_are_those_that_the_key_definitions_give() {
    let page = fs::read_to_string(PAGE).unwrap();
    let mut wanted = page.clone();
    let servers = BrokerConfig::reference().into_iter().chain(NamesrvConfig::reference());
    for (name, table) in servers.chain(BridgeConfig::reference()) {
        let opening = format!("<!-- {name} -->\n");
        let start = wanted.find(&opening).expect(name) + opening.len();
        let length = wanted[start..].find("<!-- end -->").expect(name);
        wanted.replace_range(start..start + length, &format!("\n{table}\n"));
    }

    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(PAGE, wanted).unwrap();
    } else {
        assert!(page == wanted, "docs/configuration.md is stale: run this test with UPDATE_DOCS=1");
    }
}
