//! `rocketmq bench`: a load generator that works with any RocketMQ server.
//!
//! A workload says what one request is. [`Load`] repeats it, a [`Meter`](meter::Meter) times it, a
//! [`Ledger`](ledger::Ledger) checks that nothing was lost, and a [`Report`](report::Report) says
//! how it went.

mod dubbo;
mod grpc;
mod harness;
mod hessian;
mod ledger;
mod load;
mod meter;
mod remoting;
mod report;
mod usage;

use load::Load;
use rocketmq_stack::runtime::BoxError;

type Result<T, E = BoxError> = std::result::Result<T, E>;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    workload: Workload,
}

#[derive(clap::Subcommand)]
enum Workload {
    #[command(flatten)]
    Remoting(remoting::Workload),
    #[command(flatten)]
    Grpc(grpc::Workload),
    /// Call a Dubbo method that returns its byte[] argument
    Dubbo(dubbo::Args),
    /// Encode and decode an order of ten lines in Hessian2
    Hessian(Load),
    /// Start the brokers of the test harness, and time that
    Harness(harness::Args),
}

pub async fn run(args: Args) -> Result<()> {
    match args.workload {
        Workload::Dubbo(args) => dubbo::run(args).await,
        Workload::Hessian(load) => hessian::run(load).await,
        Workload::Harness(args) => harness::run(args).await,
        Workload::Remoting(workload) => remoting::run(workload).await,
        Workload::Grpc(workload) => grpc::run(workload).await,
    }
}
