//! Requests that move no queue: routes, listings and look-ups by key.

use std::sync::Arc;

use rocketmq_stack::client::Error;
use rocketmq_stack::common::Records;
use rocketmq_stack::remoting::header::{GetRoute, OfTopic, QueryMessage};
use rocketmq_stack::remoting::{Connection, RequestCode};

use super::{Load, Result, Setup, Site, send};
use crate::bench::report::Report;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Question {
    /// The topic's route, from the first name server
    Route,
    /// The names of all topics, from the first name server
    Topics,
    /// The bounds of the topic's queues, from its brokers
    Queues,
}

pub async fn run(site: &Arc<Site>, setup: &Setup, question: Question) -> Result<Report> {
    let name_server =
        setup.servers.name_servers.namesrv.split(';').next().unwrap_or_default().trim();
    let connections = match question {
        Question::Route | Question::Topics => setup.connect(name_server).await?,
        Question::Queues => to_brokers(site),
    };
    let site = site.clone();
    let ask = move |connection: Connection, _| {
        let topic = &site.topic;
        let call = match question {
            Question::Route => connection.start(&GetRoute { topic }, &[]),
            Question::Topics => connection.start(&RequestCode::GetAllTopics, &[]),
            Question::Queues => {
                connection.start(&(RequestCode::GetTopicStats, &OfTopic { topic }), &[])
            }
        };
        async move {
            call?.await?.success().map_err(Error::from)?;
            Ok(1)
        }
    };
    setup
        .load
        .measure("ask", async |meter| meter.drive(connections.clone(), ask.clone()).await)
        .await
}

/// Looks up labelled messages, which must all be on one broker.
pub async fn find(site: &Arc<Site>, load: &Load) -> Result<Report> {
    if site.links.iter().any(|link| link.broker != site.links[0].broker) {
        return Err("a look-up needs a topic that lies on one broker".into());
    }
    let keys: u64 = site.filled_queues().await?.iter().map(|(_, messages)| messages).sum();
    let topic = site.topic.clone();
    let find = move |connection: Connection, _| {
        let key = send::key(fastrand::u64(..keys)).to_string();
        let query = QueryMessage {
            topic: &topic,
            key: &key,
            max_messages: 32,
            end_timestamp: i64::MAX,
            ..QueryMessage::default()
        };
        let call = connection.start(&query, &[]);
        async move {
            let reply = call?.await?.success().map_err(Error::from)?;
            Records(&reply.body).next().ok_or_else(|| format!("nothing has the key {key}"))??;
            Ok(1)
        }
    };
    load.measure("find", async |meter| meter.drive(to_brokers(site), find.clone()).await).await
}

fn to_brokers(site: &Site) -> Vec<Connection> {
    site.links.iter().map(|link| link.connection.clone()).collect()
}
