//! Sending as a program does: through a `Producer`, to a server elsewhere or in this process.

use std::path::PathBuf;
use std::sync::Arc;

use rocketmq_stack::client::{Message, MessageType, Position, Producer, ResponseCode};
use rocketmq_stack::{Standalone, StandaloneConfig};

use super::{Result, Setup, Site, read};
use crate::bench::ledger::Ledger;

#[derive(clap::Args)]
pub struct Args {
    /// In place of --namesrv, start a server in this process with its data in DIR, and send to it
    /// with no socket
    #[arg(long, value_name = "DIR")]
    embedded: Option<PathBuf>,
    /// Send to that server over loopback instead
    #[arg(long, requires = "embedded")]
    tcp: bool,
    #[command(flatten)]
    setup: Setup,
}

pub async fn run(Args { embedded, tcp, mut setup }: Args) -> Result<()> {
    let Some(directory) = embedded else { return measure(&setup, None).await };
    let server = Standalone::start(StandaloneConfig::new(directory).on_free_ports()).await?;
    setup.servers.name_servers.namesrv = server.namesrv_address().to_string();
    let outcome = measure(&setup, (!tcp).then_some(&server)).await;
    server.shutdown().await;
    outcome
}

async fn measure(setup: &Setup, in_process: Option<&Standalone>) -> Result<()> {
    let mut producers = Vec::new();
    for _ in 0..setup.load.connections.get() {
        let builder = match in_process {
            Some(server) => server.client_builder(),
            None => setup.servers.client()?,
        };
        producers.push(builder.build()?.producer().attempts(1));
    }
    let work = async |site: &Arc<Site>| {
        let senders = || producers.iter().map(|it| Arc::new((site.clone(), it.clone())));
        let run = setup.load.measure("client", async |meter| {
            meter.drive(senders(), |sender, _| send(sender)).await
        });
        let mut report = run.await?;
        if !setup.no_verify {
            report.check = Some(read::read_back(site).await?);
        }
        Ok(report)
    };
    setup.on_site(MessageType::Normal, Position::End, work).await
}

async fn send(sender: Arc<(Arc<Site>, Producer)>) -> Result<u64> {
    let (site, producer) = &*sender;
    let (numbers, mut body) = (site.ledger.issue(1), site.ledger.blank());
    Ledger::stamp(&mut body, numbers.start);
    match producer.send(&Message::new(&site.topic, body)).await {
        Ok(_) => Ok(1),
        Err(error) if error.code() == Some(ResponseCode::SYSTEM_BUSY) => {
            site.ledger.refuse(numbers);
            Ok(0)
        }
        Err(error) => Err(error.into()),
    }
}
