//! The workloads that speak gRPC to a proxy, with the headers that the Java client sends.

use std::num::{NonZeroU16, NonZeroU64};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use futures_util::future::try_join_all;
use rocketmq_stack::client::{MessageType, Position};
use rocketmq_stack::proxy::proto::receive_message_response::Content;
use rocketmq_stack::proxy::proto::settings::PubSub;
use rocketmq_stack::proxy::proto::telemetry_command::Command;
use rocketmq_stack::proxy::proto::{self, Code, Resource};
use rocketmq_stack::proxy::tonic::Request;
use rocketmq_stack::proxy::{Channel, Stubs};
use rocketmq_stack::remoting::header::UpdateConsumerOffset;
use tokio::io::{DuplexStream, copy_bidirectional_with_sizes};
use tokio::net::TcpStream;

use super::ledger::Ledger;
use super::meter::{Meter, all};
use super::remoting::{Setup, Site};
use super::report::Report;
use super::{Load, Result};

const TIMEOUT: Duration = Duration::from_secs(30);
/// Longer than any run, so that nothing is delivered twice.
const LEASE: Duration = Duration::from_secs(3600);

#[derive(clap::Subcommand)]
pub enum Workload {
    /// Send messages over gRPC, then check that each is received once
    GrpcSend(Target),
    /// Receive a backlog over gRPC and acknowledge each message singly; a run ends early if all are done
    GrpcReceive {
        /// Messages to send first
        #[arg(long, default_value = "200000")]
        backlog: NonZeroU64,
        #[command(flatten)]
        target: Target,
    },
}

#[derive(clap::Args)]
pub struct Target {
    /// The proxy, reached in plain text. The name servers are used to create the topic and groups
    #[arg(short, long, default_value = "127.0.0.1:8081")]
    endpoint: String,
    /// Messages to ask for in one receive
    #[arg(short, long, default_value = "32")]
    batch: NonZeroU16,
    #[command(flatten)]
    setup: Setup,
}

pub async fn run(workload: Workload) -> Result<()> {
    let (Workload::GrpcSend(target) | Workload::GrpcReceive { target, .. }) = &workload;
    let load = &target.setup.load;
    let work = async |site: &Arc<Site>| {
        let links = target.connect(site).await?;
        let send =
            async |meter: Arc<Meter>| meter.drive(links.clone(), |link, _| link.send()).await;
        let mut report = match workload {
            Workload::GrpcSend(_) => load.measure("grpc-send", send).await?,
            Workload::GrpcReceive { backlog, .. } => {
                Meter::watch(&load.flat_out(backlog), "filling", send).await?;
                target.measure_receives(site, load).await?
            }
        };
        if !target.setup.no_verify {
            let consumers = target.new_consumers(site).await?;
            let check = async |meter| target.receive_all(&consumers, meter).await;
            Meter::watch(&load.flat_out(NonZeroU64::MAX), "checking", check).await?;
            report.check = Some(site.ledger.close_reading());
        }
        Ok(report)
    };
    target.setup.on_site(MessageType::Normal, Position::End, work).await
}

impl Target {
    async fn connect(&self, site: &Arc<Site>) -> Result<Vec<Link>> {
        let connect = async |_| {
            let id = format!("bench@{:016x}", fastrand::u64(..));
            let socket = TcpStream::connect(&self.endpoint).await;
            let socket =
                socket.map_err(|cause| format!("cannot connect to {}: {cause}", self.endpoint))?;
            let stubs = Channel::over(gathering(socket)?, &self.endpoint, &id).await?;
            Ok(Link { stubs, site: site.clone(), group: "".into() })
        };
        try_join_all((0..self.setup.load.connections.get()).map(connect)).await
    }

    /// The members of a new group that starts where the benchmark began to send.
    async fn new_consumers(&self, site: &Arc<Site>) -> Result<Vec<Link>> {
        let group = site.new_group().await?;
        for queue in &site.queues {
            let (queue_id, commit_offset) = (queue.name.queue_id, queue.start as i64);
            let start = UpdateConsumerOffset {
                consumer_group: &group,
                topic: &site.topic,
                queue_id,
                commit_offset,
            };
            queue.connection.call(&start, &[], TIMEOUT).await?.success()?;
        }
        let links =
            self.connect(site).await?.into_iter().map(|link| Link { group: group.clone(), ..link });
        Ok(links.collect())
    }

    async fn measure_receives(&self, site: &Arc<Site>, load: &Load) -> Result<Report> {
        let mut groups = Vec::new();
        for _ in 0..load.rounds() {
            groups.push(self.new_consumers(site).await?);
        }
        let run = async |meter| {
            self.receive_all(&groups.pop().ok_or("there are more runs than groups")?, meter).await
        };
        load.measure("grpc-receive", run).await
    }

    /// Each lane claims a share of what is left before it asks, so that none is left waiting.
    async fn receive_all(&self, consumers: &[Link], meter: Arc<Meter>) -> Result<()> {
        let left = Arc::new(AtomicU64::new(consumers[0].site.ledger.close_reading().acknowledged));
        let batch = u64::from(self.batch.get());
        let lanes = self.setup.load.in_flight.get().div_ceil(batch as usize);
        let lane = |link: Link| {
            let (meter, left) = (meter.clone(), left.clone());
            async move {
                let _introduced = link.introduce().await?;
                let claim = || {
                    left.fetch_update(Relaxed, Relaxed, |left| {
                        (left > 0).then(|| left.saturating_sub(batch))
                    })
                };
                while let Some((_, due)) = meter.turn().await
                    && let Ok(before) = claim()
                {
                    let received = link.receive_and_ack(before.min(batch)).await?;
                    if received == 0 {
                        break;
                    }
                    left.fetch_add(before.min(batch) - received, Relaxed);
                    meter.record(received, due);
                }
                Ok(())
            }
        };
        all(consumers.iter().flat_map(|link| std::iter::repeat_n(link.clone(), lanes)).map(lane))
            .await
    }
}

/// A connection to the proxy.
#[derive(Clone)]
struct Link {
    stubs: Stubs,
    site: Arc<Site>,
    /// Empty for a producer.
    group: Arc<str>,
}

impl Link {
    fn topic(&self) -> Option<Resource> {
        Some(Resource::named(&self.site.topic))
    }

    fn group(&self) -> Option<Resource> {
        Some(Resource::named(&*self.group))
    }

    async fn send(mut self) -> Result<u64> {
        let (numbers, mut body) = (self.site.ledger.issue(1), self.site.ledger.blank());
        Ledger::stamp(&mut body, numbers.start);
        let system = proto::SystemProperties {
            message_id: format!("01{:016X}{:016X}", self.site.mark, numbers.start),
            message_type: proto::MessageType::Normal.into(),
            body_encoding: proto::Encoding::Identity.into(),
            born_timestamp: Some(std::time::SystemTime::now().into()),
            born_host: "bench".into(),
            ..Default::default()
        };
        let (topic, system_properties) = (self.topic(), Some(system));
        let messages = vec![proto::Message {
            topic,
            system_properties,
            body: body.into(),
            ..Default::default()
        }];
        let response =
            self.stubs.send_message(call(proto::SendMessageRequest { messages })?).await?;
        let is_stored = is_ok(response.into_inner().status, Code::TooManyRequests)?;
        if !is_stored {
            self.site.ledger.refuse(numbers);
        }
        Ok(is_stored.into())
    }

    /// Sends a consumer's settings, without which Apache's proxy serves no receive.
    async fn introduce(&self) -> Result<impl Send + use<>> {
        let subscription = proto::Subscription { group: self.group(), ..Default::default() };
        let settings = proto::Settings {
            client_type: Some(proto::ClientType::SimpleConsumer.into()),
            pub_sub: Some(PubSub::Subscription(subscription)),
            request_timeout: Some(TIMEOUT.try_into()?),
            ..Default::default()
        };
        let command =
            proto::TelemetryCommand { status: None, command: Some(Command::Settings(settings)) };
        let outgoing = futures_util::StreamExt::chain(
            futures_util::stream::iter([command]),
            futures_util::stream::pending(),
        );
        let mut stream = call(outgoing)?;
        stream.metadata_mut().remove("grpc-timeout");
        let mut incoming = self.stubs.clone().telemetry(stream).await?.into_inner();
        incoming.message().await?;
        Ok(incoming)
    }

    async fn receive_and_ack(&self, most: u64) -> Result<u64> {
        let brokers = &self.site.links;
        let name = brokers[fastrand::usize(..brokers.len())].broker.clone();
        let broker = Some(proto::Broker { name, ..Default::default() });
        let request = proto::ReceiveMessageRequest {
            group: self.group(),
            message_queue: Some(proto::MessageQueue {
                topic: self.topic(),
                id: -1,
                broker,
                ..Default::default()
            }),
            filter_expression: Some(proto::FilterExpression {
                r#type: proto::FilterType::Tag.into(),
                expression: "*".into(),
            }),
            batch_size: most as i32,
            invisible_duration: Some(LEASE.try_into()?),
            long_polling_timeout: Some(Duration::from_secs(5).try_into()?),
            ..Default::default()
        };
        let mut parts = self.stubs.clone().receive_message(call(request)?).await?.into_inner();
        let (mut acks, mut own) = (Vec::new(), 0);
        while let Some(part) = parts.message().await? {
            match part.content {
                Some(Content::Status(status)) => _ = is_ok(Some(status), Code::MessageNotFound)?,
                Some(Content::Message(message)) => {
                    own += u64::from(self.site.ledger.read(&message.body));
                    acks.push(self.ack(message.system_properties.unwrap_or_default()));
                }
                _ => {}
            }
        }
        try_join_all(acks).await?;
        Ok(own.min(most))
    }

    async fn ack(&self, message: proto::SystemProperties) -> Result<()> {
        let (message_id, receipt_handle) =
            (message.message_id, message.receipt_handle.unwrap_or_default());
        let entries = vec![proto::AckMessageEntry { message_id, receipt_handle, lite_topic: None }];
        let request =
            proto::AckMessageRequest { group: self.group(), topic: self.topic(), entries };
        let response = self.stubs.clone().ack_message(call(request)?).await?;
        is_ok(response.into_inner().status, Code::Ok).map(drop)
    }
}

/// `h2` makes a system call of every message. Behind a pipe, those that are ready together are
/// written together, as the Java client writes them.
fn gathering(mut socket: TcpStream) -> Result<DuplexStream> {
    const BYTES: usize = 256 << 10;
    socket.set_nodelay(true)?;
    let (near, mut far) = tokio::io::duplex(BYTES);
    tokio::spawn(async move {
        copy_bidirectional_with_sizes(&mut far, &mut socket, BYTES, BYTES).await
    });
    Ok(near)
}

/// Decoding headers is a good part of what a call costs a server.
fn call<T>(message: T) -> Result<Request<T>> {
    let mut request = Request::new(message);
    request.set_timeout(TIMEOUT);
    let headers = request.metadata_mut();
    headers.insert("x-mq-request-id", format!("{:036x}", fastrand::u128(..)).try_into()?);
    for (name, value) in [
        ("x-mq-language", "JAVA"),
        ("x-mq-protocol", "v2"),
        ("x-mq-client-version", "5.2.2"),
        ("x-mq-date-time", "20260101T000000Z"),
        ("x-mq-namespace", ""),
        ("grpc-accept-encoding", "gzip"),
    ] {
        headers.insert(
            name,
            rocketmq_stack::proxy::tonic::metadata::MetadataValue::from_static(value),
        );
    }
    Ok(request)
}

/// Whether `status` is success. Any failure but `tolerated` ends the run.
fn is_ok(status: Option<proto::Status>, tolerated: Code) -> Result<bool> {
    let status = status.unwrap_or_default();
    match status.code() {
        Code::Ok => Ok(true),
        code if code == tolerated => Ok(false),
        _ => Err(format!("the proxy refused: {} (code {})", status.message, status.code).into()),
    }
}
