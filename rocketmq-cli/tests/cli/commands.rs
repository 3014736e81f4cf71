//! The commands that talk to a running server.

use std::time::Duration;

use rocketmq_stack::client::{Client, Credentials, Filter, Message, ResponseCode, Verdict};
use rocketmq_stack::common::name::TOOLS_GROUP;
use rocketmq_stack::remoting::header::Pull;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::time::timeout;

use crate::server::PATIENCE;
use crate::shell::{SECURED, Shell};

/// Has `group` give up on every message of `orders`.
async fn bury_orders(shell: &Shell, group: &str) {
    let client = shell.client();
    let consumer = client.pull_consumer(group).subscribe("orders", Filter::default());
    let consumer = consumer.wait(Duration::ZERO).start().await.unwrap();
    for queue in client.route("orders").await.unwrap().readable_queues() {
        let pulled = consumer.pull(&queue, 0).await.unwrap();
        for message in &pulled.messages {
            consumer.dead_letter(message).await.unwrap();
        }
        consumer.commit(&queue, pulled.next_offset).await.unwrap();
    }
}

#[tokio::test]
async fn what_is_sent_is_read_back_in_order_whatever_its_queue() {
    let shell = Shell::with("").await;
    let lines: String = (0..3000).map(|number| format!("{number}\n")).collect();
    shell.text("send orders first --tag odd -p region=eu").await;
    shell.pipe("send orders --lines", lines.as_bytes()).await;
    shell.text("send orders last").await;

    assert_eq!(shell.text("consume orders").await, format!("first\n{lines}last\n"));
    assert_eq!(shell.text("consume orders --from 1h --count 3 -d ,").await, "first,0,1,");
    assert_eq!(shell.text("consume orders --from 2999-01-01T00:00:00Z").await, "");
    assert_eq!(shell.text("consume orders --tag odd").await, "first\n");
    assert_eq!(shell.text("consume orders --where region='eu'").await, "first\n");
    let latest = shell.json("message latest orders --count 2").await;
    assert_eq!([&latest[0]["body"], &latest[1]["body"]], ["last", "2999"]);
    assert_eq!(shell.json("group").await, json!([]));
    shell.refuses("consume oders", "the topic oders does not exist").await;
}

#[tokio::test]
async fn a_pipe_carries_a_body_byte_for_byte_and_a_table_spells_it_out() {
    let shell = Shell::with("").await;
    shell.pipe("send blobs", b"\xff\x00\r\n").await;
    shell.pipe("send text --key k", b"\x1b[2Jgone").await;
    shell.pipe("send saved --lines", b"\xef\xbb\xbfone\r\n\r\n \r\ntwo").await;
    let wide = shell.run("send saved --lines", b"\xff\xfea\0\n\0").await;
    assert!(String::from_utf8_lossy(&wide.stderr).contains("standard input is UTF-16"));

    assert_eq!(shell.pipe("consume blobs --delimiter=", b"").await, b"\xff\x00\r\n");
    assert_eq!(shell.json("consume blobs").await["body_base64"], "/wANCg==");
    assert_eq!(shell.text("consume saved").await, "one\ntwo\n");
    for line in ["message find text k", "message latest text", "consume text --json"] {
        assert!(shell.text(line).await.contains(r"\u001b[2Jgone"), "{line}");
    }
    shell.refuses("send text", "empty body").await;
}

#[tokio::test]
async fn a_follower_waits_for_its_topic_and_stops_at_its_count() {
    let shell = Shell::with("").await;
    let mut follower = shell.command("consume orders --follow --count 2").spawn().unwrap();
    let mut lines = BufReader::new(follower.stdout.take().unwrap()).lines();
    for body in ["one", "two"] {
        shell.text(&format!("send orders {body}")).await;
        assert_eq!(timeout(PATIENCE, lines.next_line()).await.unwrap().unwrap().unwrap(), body);
    }
    assert!(timeout(PATIENCE, follower.wait()).await.unwrap().unwrap().success());
}

#[tokio::test]
async fn a_message_is_found_by_its_key_or_its_id() {
    let shell = Shell::with("").await;
    let id = shell.text("send orders coffee --key order-7").await;

    for name in ["order-7", id.trim()] {
        let found = shell.json(&format!("message find orders {name}")).await;
        assert_eq!([&found[0]["id"], &found[0]["body"]], [id.trim(), "coffee"]);
    }
    shell.refuses("message find orders order-8", "no message in orders").await;
}

#[tokio::test]
async fn timers_are_listed_by_due_time_unless_recalled_and_transactions_until_their_verdict() {
    let shell = Shell::with("").await;
    let later = shell.json("send orders later --delay 2h").await;
    let sooner = shell.json("send orders sooner --delay 1h").await;
    let (client, message) = (shell.client(), Message::new("orders", "other"));
    let recalled = client.producer().send(&message.clone().delay(Duration::from_mins(90))).await;
    client.producer().recall(&recalled.unwrap().recall_handle.unwrap()).await.unwrap();
    let producer = client.producer().transactional("checkout", &[], |_| async { Verdict::Unknown });
    let transaction = producer.await.unwrap().prepare(&message).await.unwrap();

    let timers = shell.json("message timers").await;
    let ids: Vec<_> = timers.as_array().unwrap().iter().map(|timer| &timer["id"]).collect();
    assert_eq!(ids, [&sooner["id"], &later["id"]]);
    assert_eq!(shell.json("message transactions").await[0]["producer_group"], "checkout");
    transaction.commit().await.unwrap();
    assert_eq!(shell.text("message transactions").await, "No transaction is open.\n");
}

#[tokio::test]
async fn a_topic_keeps_the_settings_that_a_change_does_not_name() {
    let shell = Shell::with("").await;
    shell.text("topic create orders --queues 2 --type fifo").await;
    shell.text("topic update orders --permission read-only").await;

    let topic = shell.json("topic show orders").await;
    assert_eq!([&topic["type"], &topic["permission"]], ["FIFO", "read-only"]);
    assert_eq!(
        shell.text("topic").await,
        "TOPIC   TYPE  QUEUES  MESSAGES  SENDS/S  LAST MESSAGE\n\
         orders  fifo       2         0      0.0  -\n"
    );
    shell.refuses("topic create orders", "exists already").await;
    shell.refuses("topic update orders", "required").await;
    shell.refuses("topic update orders --retention 90m", "whole hours").await;
    shell.text("topic delete orders").await;
    shell.refuses("topic delete orders", "does not exist").await;
}

#[tokio::test]
async fn a_topic_gets_its_own_retention_or_compaction_and_is_purged() {
    let shell = Shell::with("").await;
    shell.text("topic create prices --compact").await;
    shell.text("topic create orders --retention 30d").await;
    shell.text("send orders old").await;
    shell.text("topic purge orders").await;
    shell.text("send orders new").await;

    assert_eq!(shell.text("consume orders").await, "new\n");
    let topics = shell.json("topic").await;
    assert_eq!(
        (&topics[0]["retention_hours"], &topics[1]["is_compacted"]),
        (&json!(720), &json!(true))
    );
}

#[tokio::test]
async fn a_reset_moves_a_group_and_its_lag_shows_it() {
    let shell = Shell::with("").await;
    shell.pipe("send orders --lines", b"1\n2\n3\n").await;
    shell.text("group create billing --max-retries 3").await;
    shell.text("group update billing --ordered").await;

    assert_eq!(shell.json("group reset billing orders --to end").await[0]["lag"], 0);
    shell.text("group reset billing orders --to 1h").await;
    assert_eq!(shell.json("group lag").await[0]["lag"], 3);
    let group = shell.json("group show billing").await;
    assert_eq!((&group["max_retries"], &group["is_ordered"]), (&json!(3), &json!(true)));
    shell.text("group delete billing").await;
    for command in ["group lag", "group delete", "dlq list", "dlq redrive", "dlq discard"] {
        shell.refuses(&format!("{command} billing"), "the group billing does not exist").await;
    }
}

#[tokio::test]
async fn dead_letters_of_a_group_that_pulls_come_back_once_in_its_retry_topic() {
    let shell = Shell::with("").await;
    shell.pipe("send orders --lines", b"1\n2\n3\n").await;
    bury_orders(&shell, "billing").await;
    shell.text("group reset billing %RETRY%billing --to start").await;

    assert_eq!(shell.json("dlq").await, json!([{ "group": "billing", "waiting": 3 }]));
    assert_eq!(shell.text("dlq discard billing --count 1").await, "discarded 1\n");
    assert_eq!(shell.json("dlq list billing").await[0]["body"], "2");
    assert_eq!(shell.text("dlq redrive billing").await, "redriven 2\n");
    assert_eq!(shell.text("dlq redrive billing").await, "redriven 0\n");
    assert_eq!(shell.text("consume %RETRY%billing --follow --count 2").await, "2\n3\n");
    assert_eq!(shell.text("consume orders").await, "1\n2\n3\n");
}

#[tokio::test]
async fn dead_letters_go_back_to_a_topic_that_others_read_only_with_consent() {
    let shell = Shell::with("").await;
    shell.text("send orders coffee --tag paid").await;
    bury_orders(&shell, "billing").await;
    shell.text("group create audit").await;
    shell.text("group reset audit orders --to end").await;

    shell.refuses("dlq redrive billing", "where audit would get them a second time").await;
    assert_eq!(shell.text("dlq redrive billing --other-groups-too").await, "redriven 1\n");
    assert_eq!(shell.text("consume orders --tag paid").await, "coffee\ncoffee\n");
    assert_eq!(shell.json("group show billing").await["lag"], 1);
}

#[tokio::test]
async fn a_user_may_do_what_it_is_granted_until_that_is_revoked() {
    let mut shell = Shell::with(SECURED).await;
    let password = shell.json("user create shop").await["password"].as_str().unwrap().to_owned();
    shell.text("user grant shop Topic:orders Pub,Get").await;
    shell.text("send salaries secret").await;
    let users = shell.text("user").await + &shell.text("user --json").await;
    assert!(
        users.contains("Allow Pub,Get on Topic:orders") && !users.contains(&password),
        "{users}"
    );
    shell.refuses("user revoke shop Topic:oders", "no entry").await;

    let (admin, shop) = (shell.user.take(), Some(("shop", password)));
    shell.refuses("topic", "no credentials").await;
    shell.user = shop.clone();
    shell.text("send orders coffee").await;
    assert_eq!(shell.text("consume orders").await, "coffee\n");
    shell.refuses("consume salaries", "lacks").await;
    shell.refuses("message timers", "lacks").await;

    shell.user = admin;
    shell.text("user revoke shop Topic:orders").await;
    shell.user = shop;
    shell.refuses("send orders tea", "lacks Pub").await;
}

#[tokio::test]
async fn the_right_to_look_covers_no_pull_that_commits_or_is_in_another_group() {
    let shell = Shell::with(SECURED).await;
    shell.text("send orders coffee").await;
    shell.pipe("user create viewer --password-stdin", b"its password \r").await;
    shell.text("user grant viewer Topic:orders Get").await;
    let viewer = Client::builder(shell.server.address("name server"));
    let viewer = viewer.credentials(Credentials::new("viewer", "its password")).build().unwrap();

    for (consumer_group, flag, is_allowed) in
        [(TOOLS_GROUP, 0, true), (TOOLS_GROUP, Pull::COMMIT, false), ("billing", 0, false)]
    {
        let sys_flag = Pull::HAS_SUBSCRIPTION | flag;
        let pull =
            Pull { consumer_group, topic: "orders", max_messages: 1, sys_flag, ..Pull::default() };
        let reply = viewer.call(shell.server.broker(), &pull, &[], PATIENCE).await.unwrap();
        assert_eq!(reply.status() != ResponseCode::NO_PERMISSION, is_allowed, "{pull:?}");
    }
}

#[tokio::test]
async fn the_doctor_warns_of_risks_and_fails_on_problems() {
    let mut shell = Shell::with("flushDiskType=ASYNC_FLUSH").await;
    assert_eq!(shell.json("cluster").await[0]["role"], "master");
    assert!(shell.text("doctor").await.contains("acknowledges messages before they are on disk"));

    shell.text("send orders coffee").await;
    let mut members = Vec::new();
    for tag in ["paid", "unpaid"] {
        let member =
            shell.client().pull_consumer("billing").subscribe("orders", Filter::tags(tag).unwrap());
        members.push(member.start().await.unwrap());
    }
    assert!(shell.text("group show billing").await.contains("Conflict: members have different"));
    shell.refuses("doctor", "found a problem").await;

    shell.server.child.kill().await.unwrap();
    let report = String::from_utf8(shell.run("doctor", b"").await.stdout).unwrap();
    assert!(report.contains("a name server does not answer"), "{report}");
    assert!(shell.text("completions bash").await.contains("redrive"));
}
