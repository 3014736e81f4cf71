//! What an operator sees of security: start-up errors, the profile, and the log.

use std::fs::{self, File};
use std::path::Path;

use rocketmq_stack::auth::User;
use rocketmq_stack::client::{
    Client, ClientTls, Credentials, Identity, Message, Tls, TopicConfig, Trust,
};
use rustix::process::Signal;
use tempfile::TempDir;
use tokio::process::Command;

use crate::server::{PATIENCE, SERVE, Server, rocketmq};

const MARKER: &str = "hunter2";
const CHECKS: &str = "authenticationEnabled=true\nauthorizationEnabled=true\n";

/// `rocketmq serve` on `settings`, beside a certificate and what `secure-enforced` mounts.
fn serve(directory: &Path, settings: &str) -> Command {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    for (name, text) in [
        ("broker.conf", settings),
        ("cert.pem", &made.cert.pem()),
        ("key.pem", &made.signing_key.serialize_pem()),
        ("other.pem", &rcgen::KeyPair::generate().unwrap().serialize_pem()),
        ("admin.json", r#"{"username": "admin", "password": "hunter2-admin"}"#),
        (
            "acl.yml",
            "accounts:\n- accessKey: shop\n  secretKey: hunter2-shop\n  topicPerms: [orders=PUB]",
        ),
    ] {
        fs::write(directory.join(name), text).unwrap();
    }
    rocketmq(directory, &format!("{SERVE} -c broker.conf"))
}

fn enforced(mut command: Command) -> Command {
    for (name, value) in [
        ("PROFILE", "secure-enforced"),
        ("SECRET_PROVIDER", "mounted-files"),
        ("TRUST_ANCHOR", "cert.pem"),
        ("TLS_CERT", "cert.pem"),
        ("TLS_KEY", "key.pem"),
        ("ADMIN_IDENTITY", "admin.json"),
        ("REQUEST_POLICY", "acl.yml"),
    ] {
        command.env(format!("ROCKETMQ_SECURITY_{name}"), value);
    }
    command
}

async fn refusal(command: &mut Command) -> String {
    let output =
        tokio::time::timeout(PATIENCE, command.output()).await.expect("it started").unwrap();
    let complaint = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.code() == Some(70) && !complaint.contains(MARKER), "{complaint}");
    complaint
}

#[tokio::test]
async fn a_server_that_calls_no_other_takes_only_tls_with_no_authority_to_trust() {
    let directory = TempDir::new().unwrap();
    let settings =
        "tls.server.mode=enforcing\ntls.server.certPath=cert.pem\ntls.server.keyPath=key.pem";
    let server = Server::start(&mut serve(directory.path(), settings)).await;

    let trust = Trust::Authorities(directory.path().join("cert.pem"));
    let tls = Tls::new(ClientTls { trust, identity: None }).unwrap();
    let client = Client::builder(server.address("name server")).timeout(PATIENCE).tls(tls);
    client.build().unwrap().producer().send(&Message::new("orders", "sealed")).await.unwrap();
}

#[tokio::test]
async fn under_mutual_tls_every_denial_and_change_is_logged_and_no_secret_is() {
    let directory = TempDir::new().unwrap();
    let at = |name| directory.path().join(name);
    let settings = format!(
        r#"{CHECKS}innerClientAuthenticationCredentials={{"accessKey":"inner","secretKey":"hunter2-inner"}}
        tls.server.mode=enforcing
        tls.server.certPath=cert.pem
        tls.server.keyPath=key.pem
        tls.server.need.client.auth=require
        tls.server.trustCertPath=cert.pem"#
    );
    let mut command = enforced(serve(directory.path(), &settings));
    let server =
        Server::start(command.env("RUST_LOG", "trace").stderr(File::create(at("stderr")).unwrap()))
            .await;
    let builder = |user: &str| {
        let credentials = Credentials::new(user, format!("{MARKER}-{user}"));
        Client::builder(server.address("name server")).timeout(PATIENCE).credentials(credentials)
    };
    let client = |user, identity| {
        let tls = Tls::new(ClientTls { trust: Trust::Authorities(at("cert.pem")), identity });
        builder(user).tls(tls.unwrap()).build().unwrap()
    };
    let identity = || Some(Identity { chain: at("cert.pem"), key: at("key.pem") });

    let (admin, shop) =
        (client("admin", identity()).admin(), client("shop", identity()).producer());
    admin.put_topic(&TopicConfig::new("orders", 1)).await.unwrap();
    admin.create_user(&User::new("clerk", "hunter2-clerk")).await.unwrap();
    shop.send(&Message::new("orders", "text")).await.unwrap();
    shop.send(&Message::new("secrets", "text")).await.unwrap_err();
    client("forged\nline", identity()).admin().users().await.unwrap_err();
    client("admin", None).admin().users().await.unwrap_err();
    builder("admin").build().unwrap().admin().users().await.unwrap_err();
    server.signal(Signal::TERM);
    assert!(server.wait().await.success());

    let log = fs::read_to_string(at("stderr")).unwrap();
    for expected in [
        "allowed: Create on Topic:orders",
        r#"changed the user "clerk""#,
        r#"denied: the user "shop" lacks Pub on Topic:secrets"#,
        r#"user="forged\nline""#,
        "this port takes TLS only",
        "peer sent no certificates",
    ] {
        assert!(
            log.lines().any(|line| line.contains("audit") && line.contains(expected)),
            "{expected}: {log}"
        );
    }
    assert!(!log.contains(MARKER));
}

#[tokio::test]
async fn the_enforced_profile_parses_all_that_it_is_given_before_it_opens_anything() {
    let directory = TempDir::new().unwrap();
    for (name, value) in [
        ("SECRET_PROVIDER", "vault"),
        ("TRUST_ANCHOR", "admin.json"),
        ("TLS_CERT", "missing.pem"),
        ("TLS_KEY", "other.pem"),
        ("ADMIN_IDENTITY", "acl.yml"),
        ("REQUEST_POLICY", "admin.json"),
    ] {
        let name = format!("ROCKETMQ_SECURITY_{name}");
        let complaint = refusal(enforced(serve(directory.path(), CHECKS)).env(&name, value)).await;
        assert!(complaint.contains(&name) && !complaint.contains(value), "{complaint}");
    }
    let complaint =
        refusal(&mut enforced(serve(directory.path(), "authenticationEnabled=true"))).await;
    assert!(
        complaint.contains("`authorizationEnabled`")
            && !directory.path().join("rocketmq-data").exists()
    );
}

#[tokio::test]
async fn a_setting_that_would_not_protect_stops_the_start() {
    let directory = TempDir::new().unwrap();
    for (settings, problem) in [
        ("authorizationEnabled=true", "needs `authenticationEnabled`"),
        ("aclFile=acl.yml", "needs `authenticationEnabled`"),
        ("aclEnable=true", "has no `plain_acl.yml`"),
        ("aclEnable=true\naclFile=admin.json", "admin.json"),
        ("authenticationEnabled=true\nauthConfigPath=", "needs a directory"),
        (
            "authenticationEnabled=true\ninitAuthenticationUser={\"password\":hunter2}",
            "`initAuthenticationUser`: expected",
        ),
        (
            "authenticationEnabled=true\nauthenticationWhitelist=Send",
            "neither a request code nor a gRPC call",
        ),
        ("tls.server.mode=enforcing", "TLS needs a certificate"),
        (
            "tls.server.need.client.auth=require\ntls.server.trustCertPath=cert.pem",
            "set `server.mode` to `enforcing`",
        ),
        ("tls.server.keyPassword=hunter2", "is refused"),
        ("maintenanceEnabled=true", "`authorizationEnabled`"),
    ] {
        let complaint = refusal(&mut serve(directory.path(), settings)).await;
        assert!(complaint.contains(problem), "{complaint}");
    }
}
