use rocketmq_common::{Message, Stamp};

use super::*;

/// Records its notices, unless it is broken.
#[derive(Default)]
struct Inbox {
    notices: Mutex<Vec<String>>,
    is_broken: bool,
}

impl Link for Inbox {
    fn notify(&self, notice: Notice<'_>) -> bool {
        self.notices.lock().push(match notice {
            Notice::Rebalance { group } => format!("rebalance {group}"),
            Notice::CheckTransaction { half, .. } => format!("check {}", half.topic()),
            Notice::RevokeLite { lite_topic, .. } => format!("revoke {lite_topic}"),
        });
        !self.is_broken
    }
}

impl Inbox {
    fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.notices.lock())
    }
}

fn client(id: &str, port: u16) -> (Client, Arc<Inbox>) {
    let (inbox, address) = (Arc::<Inbox>::default(), ([10, 0, 0, 1], port).into());
    (
        Client {
            id: id.into(),
            address,
            language: Language::Java,
            version: 0,
            link: inbox.clone(),
        },
        inbox,
    )
}

fn wanting(tags: &str, version: i64) -> Consumer {
    let subscription = Subscription { filter: Filter::tags(tags).unwrap(), version };
    let subscriptions = [("t".to_owned(), subscription)].into();
    Consumer { subscriptions, wants_rebalance_notices: true, ..Consumer::default() }
}

fn second(count: u64) -> Timestamp {
    Timestamp(count * 1000)
}

fn queues(ids: impl IntoIterator<Item = i32>) -> Vec<MessageQueue> {
    ids.into_iter().map(|queue_id| MessageQueue { queue_id, ..Default::default() }).collect()
}

#[test]
fn members_are_told_of_joins_leaves_and_new_filters_but_not_of_renewals() {
    let clients = Clients::default();
    let ((a, inbox), (b, _)) = (client("a", 1), client("b", 2));
    clients.join_consumers(&a, "g", wanting("*", 1), second(0)).unwrap();
    clients.join_consumers(&b, "g", wanting("*", 1), second(0)).unwrap();
    assert_eq!(inbox.take(), ["rebalance g"; 2]);

    clients.join_consumers(&b, "g", wanting("*", 2), second(30)).unwrap();
    assert!(inbox.take().is_empty());

    clients.join_consumers(&b, "g", wanting("x", 3), second(60)).unwrap();
    clients.disconnect(&b);
    assert_eq!(inbox.take(), ["rebalance g"; 2]);
    assert_eq!(clients.member_ids("g"), ["a".into()]);

    clients.leave_consumers(&a, "g");
    assert!(clients.group_status("g").is_none() && clients.find("a").is_none());
}

#[test]
fn each_membership_ends_after_its_own_silence() {
    let clients = Clients::default();
    let (a, _) = client("a", 1);
    clients.join_consumers(&a, "g", wanting("*", 1), second(0)).unwrap();
    clients.join_producers(&a, "p", second(30)).unwrap();

    assert_eq!(clients.expire(second(119)), Some(second(120)));
    assert_eq!(clients.expire(second(120)), Some(second(150)));
    assert_eq!((clients.filters("g", "t").len(), clients.producers("p").len()), (0, 1));
    assert_eq!(clients.expire(second(150)), None);
    assert!(clients.producer_groups().is_empty());
}

#[test]
fn different_subscriptions_are_reported_with_both_peers_and_each_keeps_its_own() {
    let clients = Clients::default();
    let ((a, _), (b, _)) = (client("a", 1), client("b", 2));
    clients.join_consumers(&a, "g", wanting("x", 1), second(0)).unwrap();
    clients.join_consumers(&b, "g", wanting("y", 2), second(0)).unwrap();

    let expected = r#"members have different subscriptions: of topic "t", "a" at 10.0.0.1:1 wants TAG "x", but "b" at 10.0.0.1:2 wants TAG "y""#;
    assert_eq!(clients.group_status("g").unwrap().conflicts, [expected]);
    assert_eq!(clients.filters("g", "t").len(), 2);
    let versions = [Some(&a.link), None]
        .map(|asking| clients.subscription("g", "t", asking).unwrap().0.version);
    assert_eq!(versions, [1, 2]);

    clients.join_consumers(&a, "g", wanting("y", 3), second(1)).unwrap();
    assert!(clients.group_status("g").unwrap().conflicts.is_empty());
}

#[test]
fn two_clients_with_one_id_are_reported_and_listed_once() {
    let clients = Clients::default();
    let ((old, _), (new, inbox)) = (client("same", 1), client("same", 2));
    clients.join_consumers(&old, "g", wanting("*", 1), second(0)).unwrap();
    clients.join_consumers(&new, "g", wanting("*", 1), second(1)).unwrap();

    let conflict = &clients.group_status("g").unwrap().conflicts[0];
    assert!(conflict.contains("10.0.0.1:1") && conflict.contains("10.0.0.1:2"), "{conflict}");
    assert_eq!(clients.member_ids("g").len(), 1);

    clients.revoke_lite("same", "g", "room");
    assert_eq!(inbox.take().last().unwrap(), "revoke room");
    clients.disconnect_link(&old.link);
    assert_eq!(clients.member_ids("g").len(), 1);
}

#[test]
fn a_transaction_check_goes_to_one_producer_that_can_be_reached() {
    let clients = Clients::default();
    let mut bytes = Vec::new();
    Message::new("t", b"").encode(&Stamp::default(), &mut bytes);
    let half = Record::parse(&bytes).unwrap();
    let broken = Client {
        link: Arc::new(Inbox { is_broken: true, ..Inbox::default() }),
        ..client("a", 1).0
    };
    clients.join_producers(&broken, "p", second(0)).unwrap();
    assert!(!clients.check_transaction("p", &half));

    let (working, inbox) = client("b", 2);
    clients.join_producers(&working, "p", second(0)).unwrap();
    assert!(clients.check_transaction("p", &half));
    assert_eq!(inbox.take(), ["check t"]);
}

#[test]
fn a_queue_lock_passes_on_only_when_released_by_its_holder_or_run_out() {
    let clients = Clients::default();
    assert_eq!(clients.lock("g", "a", queues([0, 1]), second(0)), queues([0, 1]));
    clients.unlock("g", "b", &queues([0]));
    clients.unlock("g", "a", &queues([1]));
    assert_eq!(clients.lock("g", "b", queues([0, 1]), second(59)), queues([1]));
    assert_eq!(clients.lock("other", "b", queues([0]), second(59)), queues([0]));
    assert_eq!(clients.lock("g", "b", queues([0]), second(60)), queues([0]));
    assert!(clients.holds_lock("g", second(119)) && !clients.holds_lock("g", second(120)));
}

#[test]
fn queues_are_divided_as_java_divides_them() {
    let shares = |sharing: Sharing, count, members| -> Vec<Vec<i32>> {
        let share = |member| sharing.select(queues(0..count), member, members);
        (0..members)
            .map(|member| share(member).iter().map(|queue| queue.queue_id).collect())
            .collect()
    };
    let (runs, dealt) = (Strategy::Runs, Strategy::RoundRobin);
    assert_eq!(shares(Sharing::Pull(runs), 5, 3), [vec![0, 1], vec![2, 3], vec![4]]);
    assert_eq!(shares(Sharing::Pull(runs), 2, 3), [vec![0], vec![1], vec![]]);
    assert_eq!(shares(Sharing::Pull(dealt), 5, 3), [vec![0, 3], vec![1, 4], vec![2]]);
    assert_eq!(shares(Sharing::Pop(runs, 0), 5, 2), [[-1], [-1]]);
    assert_eq!(shares(Sharing::Pop(runs, 1), 3, 3), [[0, 1], [1, 2], [0, 2]]);
    assert_eq!(shares(Sharing::Pop(runs, 1), 2, 3), [[0], [1], [0]]);
}

#[test]
fn subscriptions_are_bounded_for_each_connection_and_for_all_and_a_renewal_always_fits() {
    let (clients, heavy) = (Clients::default(), wanting(&"x".repeat((256 << 10) - 100), 1));
    let join = |client: &Client, group: usize| {
        let joined = clients.join_consumers(client, &group.to_string(), heavy.clone(), second(0));
        joined.map_err(|error| error.to_string())
    };
    let all: Vec<_> = (0..9).map(|port| client(&port.to_string(), port).0).collect();
    for (number, client) in all[..8].iter().enumerate() {
        (0..64).for_each(|group| join(client, 100 * number + group).unwrap());
    }
    assert!(join(&all[0], 64).unwrap_err().contains("134217728 bytes of memberships"));
    assert!(join(&all[8], 800).unwrap_err().contains("1073741824 bytes of memberships"));
    join(&all[0], 0).unwrap();
    clients.disconnect(&all[0]);
    join(&all[8], 800).unwrap();
}
