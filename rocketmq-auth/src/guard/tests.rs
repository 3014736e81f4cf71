use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rocketmq_common::Timestamp;
use rocketmq_remoting::{FieldSink, Fields, Frame, RequestCode};
use tempfile::TempDir;

use super::*;
use crate::{Entry, Policy, SecurityConfig, User, UserStatus};

const ACL_FILE: &str = "
globalWhiteRemoteAddresses:
  - 10.10.103.*
accounts:
  - accessKey: shop
    secretKey: 012345678
    whiteRemoteAddress: 192.168.0.1-100
    admin: false
    defaultTopicPerm: SUB
    defaultGroupPerm: DENY
    topicPerms: &shared
      - orders=PUB
      - secrets=DENY
      - both = SUB|PUB
    groupPerms:
      - billing=SUB
  - accessKey: root
    secretKey: toor
    whiteRemoteAddress:
    admin: true
    topicPerms: *shared
";

fn config(directory: &Path) -> SecurityConfig {
    let mut config = SecurityConfig::with_administrator(&Credentials::new("admin", "its secret"));
    config.access.directory = Some(directory.join("auth"));
    config.conf_directory = Some(directory.into());
    config
}

fn open(config: &SecurityConfig) -> Guard {
    config.open("main", Clock::manual(Timestamp(1_709_210_096_000))).unwrap().guard.unwrap()
}

fn with_acl_file(text: &[u8]) -> (Guard, TempDir) {
    let directory = TempDir::new().unwrap();
    fs::write(directory.path().join("plain_acl.yml"), text).unwrap();
    let mut config = config(directory.path());
    config.access.legacy_acl = true;
    (open(&config), directory)
}

fn request(user: Option<(&str, &str)>, code: RequestCode, named: &[(&str, &str)]) -> Frame {
    let mut fields = Fields::default();
    named.iter().for_each(|(name, value)| fields.put(name, value));
    if let Some((name, secret)) = user {
        fields = Credentials::new(name, secret).signer().sign(code, fields, &[]);
    }
    Frame { code: code as i32, fields, ..Frame::default() }
}

fn passes_from(guard: &Guard, request: &Frame, from: [u8; 4]) -> bool {
    guard.check(Attempt::remoting(request, (from, 4711).into())).is_ok()
}

fn passes(guard: &Guard, request: &Frame) -> bool {
    passes_from(guard, request, [172, 16, 0, 1])
}

const SHOP: Option<(&str, &str)> = Some(("shop", "012345678"));

fn send(user: Option<(&str, &str)>, topic: &str) -> Frame {
    request(user, RequestCode::SendV2, &[("b", topic)])
}

fn pull(topic: &str, group: &str) -> Frame {
    request(SHOP, RequestCode::Pull, &[("topic", topic), ("consumerGroup", group)])
}

#[test]
fn an_acl_file_decides_as_it_did_in_rocketmq_4_however_it_was_saved() {
    let windows = format!("\u{feff}{}", ACL_FILE.replace('\n', " \r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let tabbed = ACL_FILE.replace(": ", ":\t").replace("true", "TRUE");
    let with_gbk = [b"# \xC5\xE4\xD6\xC3", tabbed.as_bytes()].concat();
    for text in [ACL_FILE.as_bytes(), windows.as_bytes(), &utf16, &with_gbk] {
        let (guard, _directory) = with_acl_file(text);
        let topics =
            ["orders", "secrets", "both", "other", "RMQ_SYS_TRACE_TOPIC", "%RETRY%billing"];
        assert_eq!(
            topics.map(|it| passes(&guard, &send(SHOP, it))),
            [true, false, true, false, true, true]
        );
        assert_eq!(
            topics.map(|it| passes(&guard, &pull(it, "billing"))),
            [false, false, true, true, true, true]
        );
        assert!(!passes(&guard, &pull("other", "audit")));
        assert!(!passes(&guard, &pull("%RETRY%audit", "billing")));
        assert!(!passes(&guard, &pull("%LMQ%$secrets$one", "billing")));
        assert!(passes(&guard, &send(Some(("root", "toor")), "secrets")));
    }
}

#[test]
fn listed_addresses_need_no_signature_except_for_maintenance_and_replication() {
    let (guard, _directory) = with_acl_file(ACL_FILE.as_bytes());
    let claimed =
        |name| request(None, RequestCode::SendV2, &[("b", "secrets"), ("AccessKey", name)]);
    assert!(passes_from(&guard, &send(None, "secrets"), [10, 10, 103, 9]));
    assert!(passes_from(&guard, &claimed("shop"), [192, 168, 0, 100]));
    assert!(!passes_from(&guard, &claimed("shop"), [192, 168, 0, 101]));
    assert!(!passes_from(&guard, &claimed("root"), [192, 168, 0, 100]));
    for code in [RequestCode::CreateCheckpoint, RequestCode::FetchLog] {
        assert!(!passes_from(&guard, &request(None, code, &[]), [10, 10, 103, 9]));
    }
    assert!(!passes_from(&guard, &request(SHOP, RequestCode::FetchLog, &[]), [10, 10, 103, 9]));
}

#[test]
fn every_value_of_a_repeated_field_must_be_allowed() {
    let (guard, _directory) = with_acl_file(ACL_FILE.as_bytes());
    for fields in [[("b", "orders"), ("topic", "secrets")], [("b", "secrets"), ("b", "orders")]] {
        assert!(!passes(&guard, &request(SHOP, RequestCode::SendV2, &fields)));
    }
}

#[test]
fn a_bad_acl_file_changes_nothing_and_a_good_one_drops_what_it_no_longer_lists() {
    let (guard, directory) = with_acl_file(ACL_FILE.as_bytes());
    let reload = |text: &str| {
        fs::write(directory.path().join("plain_acl.yml"), text).unwrap();
        guard.reload_acl_files()
    };
    for (text, line) in [
        (String::new(), 1),
        (ACL_FILE.replace("admin: false", "admni: false"), 8),
        (ACL_FILE.replace("1-100", "1-300"), 7),
        (ACL_FILE.replace("orders=PUB", "orders"), 12),
        (ACL_FILE.replace("secretKey: toor", "secretKey:toor: x"), 18),
        (ACL_FILE.replace("toor", ""), 17),
    ] {
        let error = reload(&text).unwrap_err();
        assert_eq!((error.line, error.problem.contains("toor")), (Some(line), false), "{error}");
        assert!(passes(&guard, &send(SHOP, "orders")));
    }
    reload("accounts: []").unwrap();
    assert!(!passes_from(&guard, &send(SHOP, "orders"), [10, 10, 103, 9]));
}

#[tokio::test(start_paused = true)]
async fn a_watched_directory_revokes_a_request_that_is_waiting() {
    let directory = TempDir::new().unwrap();
    let file = directory.path().join("acl/team/shop.yaml");
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(&file, ACL_FILE).unwrap();
    let mut config = config(directory.path());
    config.access.legacy_acl = true;
    let security = config.open("main", Clock::system()).unwrap();
    let (guard, request) = (security.guard.clone().unwrap(), pull("both", "billing"));
    assert!(passes(&guard, &request));

    tokio::spawn(security.run());
    fs::write(&file, ACL_FILE.replace("billing=SUB", "billing=DENY")).unwrap();
    let denial = guard.revoked(Attempt::remoting(&request, ([172, 16, 0, 1], 1).into())).await;
    assert_eq!(denial.to_string(), r#"the user "shop" lacks Sub on Group:billing from 172.16.0.1"#);
}

#[test]
fn migration_makes_users_that_outlive_the_file() {
    let directory = TempDir::new().unwrap();
    fs::write(directory.path().join("plain_acl.yml"), ACL_FILE).unwrap();
    let mut migrating = config(directory.path());
    migrating.access.migrate = true;
    open(&migrating);

    let guard = open(&config(directory.path()));
    assert!(passes(&guard, &send(SHOP, "orders")) && !passes(&guard, &send(SHOP, "other")));
}

#[test]
fn users_are_stored_for_the_owner_alone_and_can_replace_a_replicas() {
    let [master_directory, replica_directory] = [(); 2].map(|()| TempDir::new().unwrap());
    let (master, replica) =
        (open(&config(master_directory.path())), open(&config(replica_directory.path())));
    let copy = || {
        assert_ne!(replica.fingerprint(), master.fingerprint());
        let sent = serde_json::to_vec(&master.roster()).unwrap();
        replica.replace(serde_json::from_slice(&sent).unwrap()).unwrap();
        assert_eq!(replica.fingerprint(), master.fingerprint());
        open(&config(replica_directory.path()))
    };
    let entries = vec![Entry::allow("Topic:orders", &[Action::Pub]).unwrap()];
    master.edit(|roster| roster.create_user(User::new("shop", "012345678"))).unwrap();
    master
        .edit(|roster| roster.put_policy("shop", Policy { entries, ..Policy::default() }))
        .unwrap();
    assert!(passes(&copy(), &send(SHOP, "orders")));

    let disabled = User {
        username: "shop".into(),
        user_status: Some(UserStatus::Disabled),
        ..User::default()
    };
    master.edit(|roster| roster.update_user(disabled)).unwrap();
    assert!(!passes(&copy(), &send(SHOP, "orders")));

    let mode = |path| {
        fs::metadata(master_directory.path().join(path)).unwrap().permissions().mode() & 0o777
    };
    assert_eq!((mode("auth"), mode("auth/users.json")), (0o700, 0o600));
}

#[test]
fn a_change_that_cannot_be_stored_is_not_made() {
    let directory = TempDir::new().unwrap();
    let guard = open(&config(directory.path()));
    fs::create_dir(directory.path().join("auth/users.json.draft")).unwrap();
    let failed = guard.edit(|roster| roster.create_user(User::new("shop", "012345678")));
    assert!(matches!(failed, Err(ChangeError::Storage { .. })));
    assert!(!passes(&guard, &request(SHOP, RequestCode::UnregisterClient, &[])));
}

#[test]
fn each_list_of_exceptions_skips_its_own_check_alone() {
    let directory = TempDir::new().unwrap();
    let mut config = config(directory.path());
    config.access.unauthenticated = "310, 35".into();
    config.access.unauthorized = "11,apache.rocketmq.v2.QueryRouteRequest".into();
    let guard = open(&config);
    guard.edit(|roster| roster.create_user(User::new("shop", "012345678"))).unwrap();

    assert!(passes(&guard, &request(None, RequestCode::UnregisterClient, &[])));
    assert!(!passes(&guard, &send(None, "orders")));
    assert!(passes(&guard, &pull("orders", "billing")));
    assert!(!passes(&guard, &request(None, RequestCode::Pull, &[])));
}

#[test]
fn a_grpc_call_must_be_as_fresh_as_the_settings_say() {
    let directory = TempDir::new().unwrap();
    let mut config = config(directory.path());
    config.access.max_skew = rocketmq_runtime::config::Bounded::new(60_000).unwrap();
    let guard = open(&config);
    let passes = |rpc, date_time| {
        let authorization = &Credentials::new("admin", "its secret").grpc_authorization(date_time);
        let envelope =
            Envelope::Grpc(GrpcCall { rpc, authorization, date_time, ..GrpcCall::default() });
        guard.check(Attempt { peer: ([172, 16, 0, 1], 1).into(), envelope }).is_ok()
    };
    let times = [
        "20240229T123355Z",
        "20240229T123356Z",
        "20240229T123556Z",
        "20240229T123557Z",
        "00000000T000000Z",
    ];
    assert_eq!(times.map(|time| passes("Heartbeat", time)), [false, true, true, false, false]);
    assert!(!passes("AnRpcWithoutARule", times[1]));
}

#[test]
fn an_address_gets_a_hundred_guesses_a_minute_unless_it_has_shown_that_it_knows_the_password() {
    let (directory, clock) = (TempDir::new().unwrap(), Clock::manual(Timestamp(60_000)));
    let guard = config(directory.path()).open("main", clock.clone()).unwrap().guard.unwrap();
    let [right, wrong] = ["its secret", "a guess"].map(|it| send(Some(("admin", it)), "orders"));
    let guess = |from, count| assert!((0..count).all(|_| !passes_from(&guard, &wrong, from)));

    guess([10, 0, 0, 1], 99);
    assert!(passes_from(&guard, &right, [10, 0, 0, 1]));
    guess([10, 0, 0, 1], 200);
    assert!(passes_from(&guard, &right, [10, 0, 0, 1]));

    clock.advance(Duration::from_mins(1));
    guess([10, 0, 0, 2], 100);
    let denial = guard.check(Attempt::remoting(&right, ([10, 0, 0, 2], 1).into())).unwrap_err();
    assert!(denial.to_string().contains("100 wrong signatures"), "{denial}");
    clock.advance(Duration::from_mins(1));
    assert!(passes_from(&guard, &right, [10, 0, 0, 2]));
}

#[test]
fn an_acl_file_and_the_roster_are_taken_up_to_their_limits_and_then_refused_by_name() {
    let (guard, directory) = with_acl_file(b"accounts: []");
    let problem = |text: String| {
        fs::write(directory.path().join("plain_acl.yml"), text).unwrap();
        guard.reload_acl_files().err().map(|error| error.to_string()).unwrap_or_default()
    };
    let padded = |bytes: usize| "accounts: []\n".to_owned() + &"#".repeat(bytes - 13);
    assert_eq!(problem(padded(8 << 20)), "");
    assert!(problem(padded((8 << 20) + 1)).contains("8 MiB"));

    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    assert!(!problem(nested(8)).contains("nested"));
    assert!(problem(nested(9)).contains("nested more than 8 deep"));

    // An alias counts each time that it is used.
    let accounts = |count| {
        let first = format!(
            "accounts:\n- {{accessKey: a, secretKey: s, topicPerms: &p [{}]}}\n",
            ["t=PUB"; 999].join(",")
        );
        (1..count).fold(first, |text, n| {
            text + &format!("- {{accessKey: a{n}, secretKey: s, topicPerms: *p}}\n")
        })
    };
    assert_eq!(problem(accounts(200)), "");
    assert!(problem(accounts(201)).contains("more than 200000 accounts and permissions"));

    let account = Account { password: "x".repeat(8 << 20).into(), ..Account::default() };
    let refusal = guard.edit(|roster| {
        roster.users.insert("large".into(), account.into());
        Ok(())
    });
    assert!(refusal.unwrap_err().to_string().contains("8 MiB"));
}
