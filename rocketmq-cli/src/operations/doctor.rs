//! Looks for the usual reasons why messages do not arrive, or soon will not.

use std::net::SocketAddr;

use serde::Serialize;

use super::cluster::Node;
use super::groups::Group;
use super::{Operator, Result, Selection};

const DISK_NEARLY_FULL: f64 = 0.85;
const TIMERS_LATE_SECONDS: u64 = 5;
/// A producer that has been asked this often is not going to answer.
const UNANSWERED_CHECKS: u32 = 3;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Ok,
    Warning,
    Problem,
}

#[derive(Serialize)]
pub struct Finding {
    pub level: Level,
    pub text: String,
    pub advice: Option<&'static str>,
}

#[derive(Default)]
struct Findings(Vec<Finding>);

impl Findings {
    fn ok(&mut self, text: String) {
        self.0.push(Finding { level: Level::Ok, text, advice: None });
    }

    fn warning(&mut self, text: String, advice: &'static str) {
        self.0.push(Finding { level: Level::Warning, text, advice: Some(advice) });
    }

    fn problem(&mut self, text: String, advice: &'static str) {
        self.0.push(Finding { level: Level::Problem, text, advice: Some(advice) });
    }

    /// What could not be examined is never passed as healthy.
    fn unless_failed<T>(&mut self, what: &str, answer: Result<T>) -> Option<T> {
        let report = |error| {
            let text = format!("{what} could not be examined: {error}");
            self.0.push(Finding { level: Level::Problem, text, advice: None });
        };
        answer.map_err(report).ok()
    }
}

impl Operator {
    pub async fn diagnose(&self) -> Vec<Finding> {
        let mut found = Findings::default();
        if !self.check_name_servers(&mut found).await {
            return found.0;
        }
        let Some(nodes) = found.unless_failed("the brokers", self.nodes().await) else {
            return found.0;
        };
        for members in nodes.chunk_by(|a, b| a.broker == b.broker).filter(|it| it[0].id != 0) {
            let advice =
                "Start a member of its sync-state set, and check that most controllers run.";
            found.problem(format!("{} has no master", members[0].broker), advice);
        }
        for node in &nodes {
            check_node(node, &mut found);
            if node.id == 0 && node.figures.is_some() {
                let settings = self.admin.settings_at(&node.address).await.map_err(Into::into);
                if let Some(settings) = found.unless_failed("a broker's settings", settings) {
                    check_settings(node, &settings, &mut found);
                }
            }
        }
        let groups = self.groups(&Selection::default()).await;
        if let Some(groups) = found.unless_failed("the groups", groups) {
            check_groups(&groups.rows, &mut found);
        }
        // Apache's brokers count none, and could not list them.
        if nodes.iter().flat_map(|node| &node.figures).any(|it| it.load.transactions > 0) {
            let open = found.unless_failed("the transactions", self.transactions().await);
            if let Some(stuck) =
                open.into_iter().flatten().find(|it| it.checks >= UNANSWERED_CHECKS)
            {
                let (topic, group) = (stuck.topic, stuck.producer_group.unwrap_or_default());
                found.warning(
                    format!(
                        "the producer group {group} gives no verdict on a transaction in {topic}"
                    ),
                    "Check that one of its producers runs, with a transaction checker.",
                );
            }
        }
        found.0
    }

    /// Says whether any broker is known.
    async fn check_name_servers(&self, found: &mut Findings) -> bool {
        let mut views = Vec::new();
        for (address, view) in self.admin.name_server_views().await {
            match view {
                Ok(view) if view.brokers.is_empty() => found.problem(
                    format!("the name server {address} knows no broker"),
                    "Start a broker, and give it every name server in namesrvAddr.",
                ),
                Ok(view) => views.push(Vec::from_iter(view.brokers.into_keys())),
                Err(error) => found.problem(
                    format!("a name server does not answer: {error}"),
                    "Start it with `rocketmq serve`, or name another with -n or NAMESRV_ADDR.",
                ),
            }
        }
        match views.len() {
            0 => {}
            1 => found.ok("a name server answers".into()),
            several => found.ok(format!("{several} name servers answer")),
        }
        if views.iter().any(|view| *view != views[0]) {
            let advice = "Give every broker the whole list of name servers.";
            found.warning("the name servers know different brokers".into(), advice);
        }
        !views.is_empty()
    }
}

fn check_node(node: &Node, found: &mut Findings) {
    let name = format!("the {} of {} at {}", node.role, node.broker, node.address);
    if let Some(error) = &node.error {
        found.problem(
            format!("{name} does not answer: {error}"),
            "Clients dial this address. Behind NAT or in a container, set it with --advertise.",
        );
    }
    let Some(figures) = &node.figures else { return };
    if figures.is_active {
        found.ok(format!("{name} answers"));
    } else {
        found.problem(format!("{name} is out of service"), "Read the last error in its log.");
    }
    if figures.disk_used >= DISK_NEARLY_FULL {
        found.warning(
            format!("the disk of {name} is {:.0}% full", figures.disk_used * 100.0),
            "Grow the disk, shorten a retention or purge a topic.",
        );
    }
    if figures.timers_late_seconds > TIMERS_LATE_SECONDS {
        found.warning(
            format!("timers on {name} are {} s late", figures.timers_late_seconds),
            "They catch up unaided. Spread their due times.",
        );
    }
    for replica in node.replicas.iter().filter(|replica| !replica.is_in_sync) {
        found.warning(
            format!("the replica of {} at {} is out of sync", node.broker, replica.address),
            "A failover cannot use it. Check that it runs, and reaches the master's HA port.",
        );
    }
}

fn check_settings(Node { broker, address, .. }: &Node, settings: &str, found: &mut Findings) {
    let has = |setting: &str| settings.lines().any(|line| line == setting);
    if has("flushDiskType=ASYNC_FLUSH") {
        found.warning(
            format!("{broker} acknowledges messages before they are on disk"),
            "A power cut can lose them. Set flushDiskType=SYNC_FLUSH.",
        );
    }
    if ["0", "2", "4"].iter().any(|closed| has(&format!("brokerPermission={closed}"))) {
        let advice = "Set brokerPermission=6 once its maintenance is over.";
        found.warning(format!("{broker} turns producers or consumers away"), advice);
    }
    let is_local = address.parse::<SocketAddr>().is_ok_and(|address| address.ip().is_loopback())
        || address.starts_with("localhost:");
    if !is_local && has("authenticationEnabled=false") && !has("aclEnable=true") {
        found.warning(
            format!("whoever reaches {address} may do anything"),
            "Set authenticationEnabled=true.",
        );
    }
}

fn check_groups(groups: &[Group], found: &mut Findings) {
    let known = found.0.len();
    for Group { name, conflicts, clients, lag, dead_letters, .. } in groups {
        for conflict in conflicts {
            let advice = "Until its members agree, messages are missed or delivered twice.";
            found.problem(format!("in the group {name}, {conflict}"), advice);
        }
        match lag {
            None => found.warning(
                format!("the group {name} could not be examined"),
                "It takes the right Get.",
            ),
            Some(lag @ 1..) if clients.is_empty() => found.warning(
                format!("the group {name} has no consumer, and a lag of {lag}"),
                "Start its consumers, or delete the group.",
            ),
            Some(_) => {}
        }
        if let Some(count @ 1..) = dead_letters {
            found.warning(
                format!("the group {name} has dead letters: {count}"),
                "Mend its consumers, and then redrive them.",
            );
        }
    }
    if found.0.len() == known {
        found.ok("no group has a conflict, dead letters, or a lag without consumers".into());
    }
}
