//! Users in a replica group.

use RequestCode::*;
use rocketmq_stack::broker::Builder;
use rocketmq_stack::runtime::{ServiceContext, TelemetryRuntimeGuard};

use super::*;

const INNER: &str = r#"
innerClientAuthenticationCredentials={"accessKey":"inner","secretKey":"hunter2-inner"}
tls.enable=true
tls.test.mode.enable=true
haListenPort=0
"#;

#[tokio::test]
async fn a_change_made_through_either_member_is_on_the_replica_when_it_is_answered() {
    let site = Site::empty(&format!("{INNER}brokerRole=SYNC_MASTER")).await;
    let (ha_port, directory) = (site.server.bootstrap().node().unwrap().1, TempDir::new().unwrap());
    let following = format!("{INNER}brokerRole=SLAVE\nbrokerId=1\nhaMasterAddress={ha_port}");
    let replica = Builder::new(
        ServiceContext::current().child("replica"),
        TelemetryRuntimeGuard::inherited(),
    )
    .with_validated_config(configure(directory.path(), &following).validate().unwrap());
    let replica = replica.build().initialize().await.unwrap().start().await.unwrap();
    let (admin, billing) = (
        Line::open(replica.address(), Some("admin")).await,
        Line::open(replica.address(), Some("billing")).await,
    );
    let reads = async || billing.status(GetMaxOffset, &[("topic", "orders")], "").await;
    let master = site.line("admin").await;
    eventually(async || site.admin().put_topic(&TopicConfig::new("orders", 1)).await.is_ok()).await;
    site.populate().await;
    eventually(async || reads().await == OK).await;

    site.admin().revoke("billing", &"Topic:orders".parse().unwrap()).await.unwrap();
    assert_eq!(reads().await, DENIED);

    assert_eq!(admin.status(DeleteUser, &[("username", "shop")], "").await, OK);
    assert!(master.call(GetUser, &[("username", "shop")], "").await.body.is_empty());
    assert!(admin.call(GetUser, &[("username", "shop")], "").await.body.is_empty());

    assert_eq!(billing.status(GetHaStatus, &[], "").await, DENIED);
    for user in [None, Some("billing")] {
        assert_eq!(Line::open(ha_port, user).await.status(Follow, &[], "{}").await, DENIED);
    }
}
