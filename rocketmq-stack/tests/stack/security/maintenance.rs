//! Checkpoints.

use std::fs;

use RequestCode::*;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::*;

const POLICY: &str = r#"{
    "schema_version": 1, "policy_id": "releases", "policy_version": 7,
    "require_authentication": true, "require_authorization": true, "require_fencing_token": true,
    "max_request_lifetime_millis": 600000,
    "resource_budget": {"max_checkpoint_bytes": 100000000, "max_store_members": 1, "max_concurrent_operations": 1},
    "principal_bindings": [{"principal": "guest", "roles": ["release_operator"]}, {"principal": "admin", "roles": ["administrator"]}],
    "role_grants": [{"role": "release_operator", "capabilities": ["release_checkpoint"]}]
}"#;

fn settings(directory: &Path, policy: &str) -> String {
    fs::write(directory.join("policy.json"), policy).unwrap();
    let digest: String = Sha256::digest(policy).iter().map(|byte| format!("{byte:02x}")).collect();
    let directory = directory.display();
    format!(
        "maintenanceEnabled=true\nmaintenancePolicyPath={directory}/policy.json\nmaintenancePolicyVersion=7
        maintenancePolicySha256={digest}\nmaintenanceCheckpointRoot={directory}/checkpoints"
    )
}

async fn ask(
    site: &Site,
    user: &str,
    code: RequestCode,
    changed: &[(&str, &str)],
    body: &Value,
) -> Result<Value, String> {
    let deadline = (site.server.broker().clock().now().0 + 300_000).to_string();
    let fields = [
        ("operationId", "op"),
        ("policyVersion", "7"),
        ("deadlineUnixMillis", &deadline),
        ("fencingToken", "1"),
    ];
    let reply =
        site.line(user).await.call(code, &[&fields[..], changed].concat(), &body.to_string()).await;
    Ok(reply.success().map_err(|refusal| refusal.remark)?.json().unwrap())
}

async fn checkpoint(site: &Site, id: &str) -> Result<Value, String> {
    let store = &ask(site, "guest", GetMaintenanceCapabilities, &[], &Value::Null).await?["store"];
    let order = json!({
        "checkpointId": id, "checkpointSetId": "set", "generation": 1, "barrierId": "barrier",
        "memberId": store["memberId"], "storageIdentity": store["storageIdentity"],
        "offsets": {"appendedOffset": 0, "durableOffset": 0, "consumeQueueOffset": 0, "indexOffset": 0},
    });
    ask(site, "guest", CreateCheckpoint, &[], &order).await
}

#[tokio::test]
async fn a_checkpoint_verifies_and_a_server_starts_from_it_with_its_messages_and_users() {
    for flush in ["SYNC_FLUSH", "ASYNC_FLUSH"] {
        let directory = TempDir::new().unwrap();
        let small_segments = format!("\nmappedFileSizeCommitLog=65536\nflushDiskType={flush}");
        let site = Site::new(&(settings(directory.path(), POLICY) + &small_segments)).await;
        let (producer, message) =
            (site.client("shop").producer(), Message::new("orders", vec![7; 20_000]));
        for _ in 0..10 {
            producer.send(&message).await.unwrap();
        }
        let manifest = checkpoint(&site, "first").await.unwrap();
        producer.send(&message).await.unwrap();

        assert_eq!(checkpoint(&site, "first").await.as_ref(), Ok(&manifest));
        assert_eq!(
            ask(&site, "guest", VerifyCheckpoint, &[], &manifest).await.as_ref(),
            Ok(&manifest)
        );
        for _ in 0..2 {
            let report =
                ask(&site, "guest", VerifyCheckpointRestore, &[], &manifest).await.unwrap();
            assert_eq!(report["checksumVerified"], true);
        }

        let restored = start(&directory.path().join("checkpoints/first"), "").await.unwrap();
        let billing = Line::open(restored.broker_address(), Some("billing")).await;
        assert_eq!(
            billing.call(GetMaxOffset, &[("topic", "orders")], "").await.fields.get("offset"),
            Some("10")
        );
    }
}

#[tokio::test]
async fn a_damaged_checkpoint_fails_and_no_request_reaches_outside_the_root() {
    let directory = TempDir::new().unwrap();
    let site = Site::new(&settings(directory.path(), POLICY)).await;
    for id in ["../beside", "/tmp/beside", "..", ""] {
        assert!(checkpoint(&site, id).await.unwrap_err().starts_with("an id has"));
    }
    let manifest = checkpoint(&site, "first").await.unwrap();
    assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 2);

    let mut elsewhere = manifest.clone();
    elsewhere["artifact"]["uri"] = "file:///".into();
    let restore = async |manifest| {
        ask(&site, "guest", VerifyCheckpointRestore, &[], manifest).await.unwrap_err()
    };
    assert_eq!(restore(&elsewhere).await, "there is no checkpoint with this manifest");

    let segment = fs::read_dir(directory.path().join("checkpoints/first/commitlog"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap();
    let mut bytes = fs::read(segment.path()).unwrap();
    bytes[4200] ^= 1;
    fs::write(segment.path(), bytes).unwrap();
    assert!(restore(&manifest).await.contains("checksum"));
}

#[tokio::test]
async fn only_the_operator_passes_and_only_with_every_field_right() {
    let directory = TempDir::new().unwrap();
    let site = Site::new(&settings(directory.path(), &POLICY.replace("100000000", "100"))).await;
    let too_late = (site.server.broker().clock().now().0 + 6_000_000).to_string();
    for (user, field) in [
        ("admin", ("other", "")),
        ("guest", ("policyVersion", "6")),
        ("guest", ("fencingToken", "0")),
        ("guest", ("operationId", "")),
        ("guest", ("deadlineUnixMillis", "1")),
        ("guest", ("deadlineUnixMillis", &too_late)),
    ] {
        let answer = ask(&site, user, GetMaintenanceCapabilities, &[field], &Value::Null).await;
        assert_eq!(answer, Err("permission denied".into()), "{field:?}");
    }
    assert!(checkpoint(&site, "big").await.unwrap_err().ends_with("the policy allows 100"));
}

#[tokio::test]
async fn a_policy_or_a_root_that_is_not_sound_stops_the_start() {
    let directory = TempDir::new().unwrap();
    let (at, data) = (directory.path(), directory.path().join("data"));
    let for_all = POLICY.replace(
        r#""role_grants": ["#,
        r#""role_grants": [{"role": "administrator", "capabilities": ["release_checkpoint"]}, "#,
    );
    for (policy, (from, to), problem) in [
        (POLICY, ("Sha256=", "Sha256=0"), "its SHA-256 is not"),
        (POLICY, ("Version=7", "Version=8"), "`policy_version` must be"),
        (POLICY, ("/checkpoints", "/data/derived/../checkpoints"), "aintenanceCheckpointRoot"),
        (POLICY, ("/checkpoints", ""), "neither lie in the data directory nor hold it"),
        (&for_all, ("", ""), "`administrator` must not have"),
        (&POLICY.replace("token\": true", "token\": false"), ("", ""), "must be true"),
    ] {
        let error = start(&data, &settings(at, policy).replacen(from, to, 1)).await.unwrap_err();
        assert!(error.contains(problem), "{error}");
    }
}
