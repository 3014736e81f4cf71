//! Which queues are this member's. Every member works that out alone, from the same two lists.

use std::collections::BTreeSet;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use rocketmq_common::MessageQueue;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::Shared;
use super::tenure::Tenure;
use crate::Result;
use crate::backoff::Backoff;

/// Brokers tell of members that come and go, but nobody tells of new queues.
const PERIOD: Duration = Duration::from_secs(10);

/// How long a rebalance waits for a fresh route before it goes by the one that it has.
const ROUTE_PATIENCE: Duration = Duration::from_secs(1);

type Queues = BTreeSet<MessageQueue>;

/// Keeps `assign` up to date until `stop`, and then waits until every queue is let go.
pub(super) async fn run(
    shared: Arc<Shared>,
    assign: watch::Sender<Queues>,
    stop: CancellationToken,
) {
    let (mut followed, mut followers) = (Queues::new(), JoinSet::new());
    let balance = async {
        let mut backoff = Backoff::default();
        loop {
            let mut failure = None;
            for topic in shared.pull.topics() {
                match share_of(&shared, topic).await {
                    Ok(share) => {
                        for queue in share.iter().filter(|&queue| followed.insert(queue.clone())) {
                            followers.spawn(follow(
                                shared.clone(),
                                queue.clone(),
                                assign.subscribe(),
                            ));
                        }
                        assign.send_modify(|queues| {
                            queues.retain(|queue| queue.topic != topic);
                            queues.extend(share);
                        });
                    }
                    // The queues that it has stay its own.
                    Err(error) => failure = Some(error),
                }
            }
            let pause = match failure {
                Some(error) => backoff.after(shared.pull.group(), &error),
                None => {
                    backoff = Backoff::default();
                    PERIOD
                }
            };
            tokio::select! {
                () = sleep(pause) => {}
                () = shared.pull.members_changed() => {}
            }
        }
    };
    let _: Option<()> = stop.run_until_cancelled(balance).await;
    assign.send_replace(Queues::new());
    drop(assign);
    followers.join_all().await;
}

async fn share_of(shared: &Shared, topic: &str) -> Result<Vec<MessageQueue>> {
    let client = shared.pull.client();
    // Members that divide different lists leave queues unread.
    _ = timeout(ROUTE_PATIENCE, client.look_up(topic)).await;
    match shared.rules.is_broadcast {
        true => Ok(client.route(topic).await?.readable_queues()),
        false => shared.pull.assigned_queues(topic).await,
    }
}

/// Reads `queue` whenever it is assigned. Being one task, it ends a tenure before it begins another.
async fn follow(shared: Arc<Shared>, queue: MessageQueue, mut assigned: watch::Receiver<Queues>) {
    while assigned.wait_for(|queues| queues.contains(&queue)).await.is_ok() {
        let tenure = Tenure { shared: &shared, queue: &queue, ending: CancellationToken::new() };
        let revocation = async {
            _ = assigned.wait_for(|queues| !queues.contains(&queue)).await;
            tenure.ending.cancel();
            pending().await
        };
        tokio::select! {
            () = tenure.run() => {}
            () = revocation => {}
        }
    }
}
