use std::net::Ipv4Addr;

use rocketmq_common::TopicConfig;

use super::*;

const ANYONE: View<'_> =
    View { reached: IpAddr::V4(Ipv4Addr::new(10, 0, 0, 9)), zone: None, acting_masters: true };

/// The broker `name` with the topics `orders` and `refunds`, on a connection numbered like its id.
fn broker(name: &'static str, id: u64, address: &'static str) -> Registration<'static> {
    let configs =
        ["orders", "refunds"].map(|topic| (topic.to_owned(), TopicConfig::new(topic, 4))).into();
    Registration {
        broker: RegisterBroker {
            cluster: name,
            broker_name: name,
            broker_id: id,
            address,
            ..Default::default()
        },
        zone: Some(name),
        topics: Topics { configs, ..Topics::default() },
        connection: id,
    }
}

fn routes_of(registrations: impl IntoIterator<Item = Registration<'static>>) -> Routes {
    let mut routes = Routes::default();
    registrations.into_iter().for_each(|each| routes.register(Instant::now(), each).unwrap());
    routes
}

/// Each broker of the route of `orders`, as its addresses and its permission.
fn orders(routes: &Routes, view: View<'_>) -> Vec<String> {
    let route = routes.route("orders", view).unwrap_or_default().route;
    let brokers = route.brokers.iter().zip(&route.queues);
    brokers
        .map(|(broker, queues)| format!("{:?} {}", broker.addresses, queues.permission.0))
        .collect()
}

#[test]
fn a_route_lasts_until_the_last_replica_has_gone() {
    let mut routes = routes_of([broker("a", 0, "m:1"), broker("a", 1, "r:1")]);
    assert_eq!(orders(&routes, ANYONE), [r#"{0: "m:1", 1: "r:1"} 6"#]);
    assert_eq!(routes.master("a").unwrap().0, "m:1");

    routes.disconnect(0);
    assert_eq!(orders(&routes, ANYONE), [r#"{1: "r:1"} 6"#]);

    routes.unregister("a", "r:1");
    assert!(routes.route("orders", ANYONE).is_none());
    assert_eq!(routes.clusters(ANYONE.reached), ClusterInfo::default());
}

#[test]
fn a_broker_expires_two_minutes_after_it_was_last_heard() {
    let mut routes = routes_of([broker("a", 0, "a:1")]);
    let heard = Instant::now() + Duration::from_secs(100);
    routes.hear(heard, "a", "a:1").unwrap();

    routes.expire(heard + Duration::from_secs(120));
    assert_eq!(orders(&routes, ANYONE).len(), 1);
    routes.expire(heard + Duration::from_secs(121));
    assert_eq!(orders(&routes, ANYONE).len(), 0);
}

#[test]
fn a_promoted_replica_takes_the_masters_place_and_the_old_master_cannot_return() {
    let mut promoted = broker("a", 0, "r:1");
    promoted.topics.version.state_version = 2;
    let mut routes = routes_of([broker("a", 0, "m:1"), broker("a", 1, "r:1"), promoted]);

    assert_eq!(routes.register(Instant::now(), broker("a", 0, "m:1")), Err(Rejected::Superseded));
    routes.unregister("a", "m:1");
    assert_eq!(orders(&routes, ANYONE), [r#"{0: "r:1"} 6"#]);
}

#[test]
fn a_willing_replica_stands_in_for_its_master_for_reads_alone() {
    let mut replica = broker("a", 2, "r:1");
    replica.broker.enable_acting_master = Some(true);
    let routes = routes_of([replica]);

    assert_eq!(orders(&routes, ANYONE), [r#"{0: "r:1"} 4"#]);
    assert_eq!(orders(&routes, View { acting_masters: false, ..ANYONE }), [r#"{2: "r:1"} 4"#]);
}

#[test]
fn only_a_complete_registration_drops_the_topics_that_it_leaves_out() {
    let without_orders = |all_topics| {
        let mut registration = broker("a", 0, "a:1");
        registration.topics.configs.remove("orders");
        registration.broker.all_topics = all_topics;
        registration
    };
    let unknown = Routes::default().register(Instant::now(), without_orders(false));
    assert_eq!(unknown, Err(Rejected::Unknown("a".into())));
    assert_eq!(orders(&routes_of([broker("a", 0, "a:1"), without_orders(false)]), ANYONE).len(), 1);
    assert_eq!(orders(&routes_of([broker("a", 0, "a:1"), without_orders(true)]), ANYONE).len(), 0);
}

#[test]
fn a_wiped_write_permission_outlasts_registrations() {
    let mut routes = routes_of([broker("a", 0, "a:1"), broker("b", 0, "b:1")]);
    assert_eq!(routes.wipe_write("a", true), 2);
    routes.register(Instant::now(), broker("a", 0, "a:1")).unwrap();
    assert_eq!(orders(&routes, ANYONE), [r#"{0: "a:1"} 4"#, r#"{0: "b:1"} 6"#]);

    routes.wipe_write("a", false);
    assert_eq!(orders(&routes, ANYONE)[0], r#"{0: "a:1"} 6"#);
}

#[test]
fn a_zone_or_a_deletion_in_one_cluster_leaves_the_other_brokers() {
    let mut routes = routes_of([broker("a", 0, "a:1"), broker("b", 0, "b:1")]);
    assert_eq!(orders(&routes, View { zone: Some("B"), ..ANYONE }), [r#"{0: "b:1"} 6"#]);

    routes.delete_topic("orders", Some("b"));
    assert_eq!(orders(&routes, ANYONE), [r#"{0: "a:1"} 6"#]);
}

#[test]
fn a_broker_on_every_interface_is_shown_where_the_client_reached_us() {
    let mut neighbour = broker("a", 0, "127.0.0.1:7");
    neighbour.broker.every_interface = true;
    assert_eq!(orders(&routes_of([neighbour]), ANYONE), [r#"{0: "10.0.0.9:7"} 6"#]);
}

#[test]
fn at_its_limits_it_refuses_what_is_new_and_renews_what_it_has() {
    let mut routes = Routes { max_brokers: 3, max_routes: 4, ..Routes::default() };
    let mut register =
        |name, id, address| routes.register(Instant::now(), broker(name, id, address));
    assert_eq!([register("a", 0, "a:1"), register("b", 0, "b:1")], [Ok(()), Ok(())]);
    assert_eq!(register("c", 0, "c:1"), Err(Rejected::Full(4, "routes")));
    assert_eq!(register("a", 1, "a:2"), Ok(()));
    assert_eq!(register("b", 1, "b:2"), Err(Rejected::Full(3, "brokers")));
    assert_eq!(register("b", 0, "b:1"), Ok(()));

    let queues = || vec![QueueData::of("a", &TopicConfig::default())];
    assert_eq!(routes.register_topic("orders", queues()), Ok(()));
    assert_eq!(
        routes.register_topic(&"x".repeat(1024), queues()),
        Err(Rejected::Full(4, "routes"))
    );
    assert_eq!(routes.register_topic(&"x".repeat(1025), queues()), Err(Rejected::LongName(1025)));
}
