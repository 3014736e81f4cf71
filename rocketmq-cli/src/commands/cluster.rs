//! `rocketmq cluster`.

use super::Common;
use super::output::{Table, bytes, line, maybe, rate, relative};
use crate::operations::{Node, Result};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    common: Common,
}

pub async fn run(Args { common }: Args) -> Result<()> {
    common.print(&common.operator()?.nodes().await?, |nodes| describe(nodes))
}

fn describe(nodes: &[Node]) -> String {
    #[rustfmt::skip]
    let mut table = Table::new([
        "cluster", "broker", "role", "address", ">sends/s", ">deliveries/s", ">log", ">disk", "started",
    ]);
    let (mut replicas, mut errors) =
        (Table::new(["replica of", "from", "in sync", ">behind"]), String::new());
    for node in nodes {
        let figures = node.figures.as_ref();
        table.row([
            &node.cluster,
            &node.broker,
            &node.role,
            &node.address,
            &rate(figures.map(|it| it.load.sends_per_second)),
            &rate(figures.map(|it| it.load.deliveries_per_second)),
            &maybe(figures.map(|it| bytes(it.load.log_bytes))),
            &maybe(figures.map(|it| format!("{:.0}%", it.disk_used * 100.0))),
            &relative(figures.map(|it| it.started_at)),
        ]);
        for replica in &node.replicas {
            let behind = bytes(replica.lag_bytes.max(0) as u64);
            replicas.row([&node.broker, &replica.address, &replica.is_in_sync, &behind]);
        }
        errors.extend(node.error.iter().map(|error| line(error) + "\n"));
    }
    format!("{}\n{}\n{errors}", table.or("No broker is registered."), replicas.or(""))
}
