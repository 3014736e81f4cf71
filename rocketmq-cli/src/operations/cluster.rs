//! Brokers, their roles and their figures.

use std::collections::BTreeMap;
use std::str::FromStr;

use rocketmq_stack::client::{self, Replica, ResponseCode};
use serde::Serialize;

use super::{Operator, Result, TopicLag, each};

/// How many of the groups that are furthest behind an overview names.
const MOST_BEHIND: usize = 6;

/// One broker process.
#[derive(Clone, Serialize)]
pub struct Node {
    pub cluster: String,
    /// The name that it shares with its replicas.
    pub broker: String,
    pub id: u64,
    pub address: String,
    pub role: &'static str,
    /// Why it has no figures.
    pub error: Option<String>,
    pub figures: Option<Figures>,
    pub replicas: Vec<Replica>,
}

#[derive(Clone, Default, Serialize)]
pub struct Figures {
    pub started_at: u64,
    /// Whether its store takes writes.
    pub is_active: bool,
    pub disk_used: f64,
    pub timers_late_seconds: u64,
    #[serde(flatten)]
    pub load: Load,
}

/// The figures that add up over masters.
#[derive(Clone, Default, Serialize)]
pub struct Load {
    /// Since it started.
    sent: u64,
    delivered: u64,
    pub sends_per_second: f64,
    pub deliveries_per_second: f64,
    pub log_bytes: u64,
    pub timers: u64,
    pub transactions: u64,
}

/// The whole cluster at one moment.
#[derive(Default, Serialize)]
pub struct Overview {
    #[serde(flatten)]
    load: Load,
    lag: u64,
    most_behind: Vec<Behind>,
    /// The brokers that are missing from these sums.
    silent: Vec<String>,
    brokers: usize,
}

#[derive(Serialize)]
struct Behind {
    group: String,
    lag: u64,
}

impl Operator {
    /// Every broker that is registered, masters before their replicas.
    pub async fn nodes(&self) -> Result<Vec<Node>> {
        let mut nodes = Vec::new();
        for broker in self.client.cluster_info().await?.brokers.into_values() {
            nodes.extend(broker.addresses.into_iter().map(|(id, address)| Node {
                cluster: broker.cluster.clone(),
                broker: broker.broker_name.clone(),
                id,
                address,
                role: if id == 0 { "master" } else { "replica" },
                error: None,
                figures: None,
                replicas: Vec::new(),
            }));
        }
        each(&nodes, |node| self.examine(node)).await
    }

    pub async fn overview(&self) -> Result<Overview> {
        let (mut overview, mut lags) = (Overview::default(), BTreeMap::<String, u64>::new());
        let nodes = self.nodes().await?;
        for members in nodes.chunk_by(|a, b| a.broker == b.broker) {
            overview.brokers += 1;
            let Node { id: 0, figures: Some(figures), address, .. } = &members[0] else {
                overview.silent.push(members[0].broker.clone());
                continue;
            };
            overview.load.add(&figures.load);
            for (group, all) in self.admin.progress_at(address).await?.groups.into_iter().flatten()
            {
                let topics = all.into_iter().flat_map(|stats| TopicLag::of(&group, stats));
                let lag: u64 = topics.filter(TopicLag::is_work).map(|topic| topic.lag).sum();
                *lags.entry(group).or_default() += lag;
            }
        }
        overview.lag = lags.values().sum();
        overview.most_behind = lags.into_iter().map(|(group, lag)| Behind { group, lag }).collect();
        overview.most_behind.sort_by_key(|behind| std::cmp::Reverse(behind.lag));
        overview.most_behind.truncate(MOST_BEHIND);
        Ok(overview)
    }

    /// Fails unless a broker accepts the client's credentials, or asks for none.
    pub async fn check_credentials(&self) -> Result<()> {
        let mut outcome = Err(client::Error::NoCluster(None));
        let brokers = self.client.cluster_info().await?.brokers;
        for address in
            Vec::from_iter(brokers.into_values().flat_map(|it| it.addresses.into_values()))
        {
            outcome = self.admin.check_credentials(&address).await;
            if !outcome.as_ref().is_err_and(client::Error::is_retryable) {
                break;
            }
        }
        Ok(outcome?)
    }

    /// A broker that is down is part of the answer. One that turns the user away is a failure.
    async fn examine(&self, node: &Node) -> Result<Node> {
        let mut node = node.clone();
        let asked: client::Result<()> = async {
            node.figures = Some(Figures::of(&self.admin.status_at(&node.address).await?));
            if node.id == 0 {
                node.replicas = self.admin.replicas_at(&node.address).await?;
            }
            Ok(())
        }
        .await;
        match asked {
            Err(error) if error.code() == Some(ResponseCode::NO_PERMISSION) => Err(error.into()),
            asked => Ok(Node { error: asked.err().map(|error| error.to_string()), ..node }),
        }
    }
}

impl Figures {
    fn of(status: &BTreeMap<String, String>) -> Self {
        /// A rate comes as three numbers, of which the first is for the last ten seconds.
        fn get<T: FromStr + Default>(status: &BTreeMap<String, String>, key: &str) -> T {
            let first = status.get(key).and_then(|text| text.split(' ').next());
            first.and_then(|text| text.parse().ok()).unwrap_or_default()
        }
        let [log_start, log_end]: [u64; 2] =
            ["commitLogMinOffset", "commitLogMaxOffset"].map(|key| get(status, key));
        Self {
            started_at: get(status, "bootTimestamp"),
            is_active: get(status, "brokerActive"),
            disk_used: get(status, "commitLogDiskRatio"),
            timers_late_seconds: get(status, "timerReadBehind"),
            load: Load {
                sent: get(status, "msgPutTotalTodayNow"),
                delivered: get(status, "msgGetTotalTodayNow"),
                sends_per_second: get(status, "putTps"),
                deliveries_per_second: get(status, "getTransferredTps"),
                log_bytes: log_end.saturating_sub(log_start),
                timers: get(status, "timerCongestNum"),
                transactions: get(status, "halfMessages"),
            },
        }
    }
}

impl Load {
    fn add(&mut self, other: &Self) {
        self.sent += other.sent;
        self.delivered += other.delivered;
        self.sends_per_second += other.sends_per_second;
        self.deliveries_per_second += other.deliveries_per_second;
        self.log_bytes += other.log_bytes;
        self.timers += other.timers;
        self.transactions += other.transactions;
    }
}
