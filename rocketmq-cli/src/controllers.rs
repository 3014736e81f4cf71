//! `rocketmq controllers`: shows the failover controllers, or changes who they are.

use std::time::Duration;

use rocketmq_stack::remoting::header::{ControllerMetadata, SetControllers};
use rocketmq_stack::remoting::{NoRequests, Options, Pool, RequestCode};
use rocketmq_stack::runtime::BoxError;
use rocketmq_stack::runtime::process::print_line;

use crate::access::Access;

/// A change waits for new controllers to catch up.
const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct Args {
    /// Any one of the controllers
    #[arg(value_name = "HOST:PORT")]
    address: String,
    /// Make these the controllers, as in controllerDLegerPeers. New ones must be running with
    /// controllerJoin=true
    #[arg(long, value_name = "PEERS")]
    set: Option<String>,
    #[command(flatten)]
    access: Access,
}

pub async fn run(args: Args) -> Result<(), BoxError> {
    let pool = Pool::new(args.access.connector()?, Options::default(), |_| NoRequests);
    let reply = pool
        .call(&args.address, &RequestCode::GetControllerMetadata, &[], TIMEOUT)
        .await?
        .success()?;
    let metadata: ControllerMetadata = reply.header()?;
    let leader = metadata.leader_address.ok_or("the controllers have no leader")?;
    match &args.set {
        Some(peers) => {
            pool.call(leader, &SetControllers { peers }, &[], TIMEOUT).await?.success()?;
            print_line(format_args!("controllers: {peers}"));
        }
        None => print_line(format_args!("controllers: {}\nleader: {leader}", metadata.peers)),
    }
    Ok(())
}
