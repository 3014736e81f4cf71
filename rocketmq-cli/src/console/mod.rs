//! The web console: a page, and the calls that it makes.
//!
//! The console has no rights of its own. Each browser signs in and gets a client, and the brokers
//! judge that client's requests as they do anyone's.

mod calls;
mod gate;
mod page;
mod sessions;

use std::convert::Infallible;
use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use hyper::body::Incoming;
use hyper::header::{ALLOW, CONTENT_TYPE, HeaderValue};
use hyper::{Method, Request, Response, StatusCode};
use rocketmq_stack::auth::Algorithm;
use rocketmq_stack::client::ClientBuilder;
use rocketmq_stack::runtime::process::{Environment, Process, print_line};
use rocketmq_stack::runtime::security::Protection;
use rocketmq_stack::runtime::{
    ChildServiceContext, ListenError, LogFilter, Service, ShutdownReport, TelemetryRuntimeGuard,
    http, listen,
};
use tokio::net::TcpListener;

use self::sessions::Sessions;
use crate::access::{NameServers, Transport};
use crate::operations::Result;

const DEFAULT_PORT: u16 = 8090;
/// Enough for a listing that waits for several dead brokers in turn.
const PATIENCE: Duration = Duration::from_secs(120);

/// Where the console listens.
#[derive(Clone, clap::Args)]
#[group(id = "console")]
#[command(next_help_heading = "Console")]
pub struct Options {
    /// The console's port; 0 takes a free one [default: 8090, or a free one if that is taken]
    #[arg(long, value_name = "PORT")]
    console_port: Option<u16>,
    /// The console's address [default: 127.0.0.1]
    #[arg(long, value_name = "ADDR")]
    console_bind: Option<IpAddr>,
    /// A host name by which browsers may reach it, besides `localhost`; may be repeated
    #[arg(long, value_name = "NAME")]
    console_host: Vec<String>,
}

impl Options {
    pub fn are_given(&self) -> bool {
        self.console_port.is_some() || self.console_bind.is_some() || !self.console_host.is_empty()
    }

    pub fn bind(&self) -> IpAddr {
        self.console_bind.unwrap_or(Ipv4Addr::LOCALHOST.into())
    }

    /// Takes a free port unless one is named.
    pub fn on_free_port(self) -> Self {
        Self { console_port: self.console_port.or(Some(0)), ..self }
    }

    pub fn listen(self) -> Result<Port> {
        let open = |port| listen("console", SocketAddr::new(self.bind(), port));
        let (listener, address) =
            match (open(self.console_port.unwrap_or(DEFAULT_PORT)), self.console_port) {
                // A port that nobody asked for must not keep a server from starting.
                (Err(ListenError { source, .. }), None)
                    if source.kind() == ErrorKind::AddrInUse =>
                {
                    open(0)?
                }
                (opened, _) => opened?,
            };
        if !address.ip().is_loopback() {
            tracing::warn!(
                "the console on {address} speaks plain HTTP: others can read its passwords"
            );
        }
        Ok(Port { listener, address, hosts: self.console_host })
    }
}

/// The console's port, open and not yet served.
pub struct Port {
    listener: TcpListener,
    address: SocketAddr,
    hosts: Vec<String>,
}

impl Port {
    /// Serves until `tasks` stop, and returns the page's address. `client_for` is given that of a browser.
    pub fn serve(
        self,
        tasks: &ChildServiceContext,
        algorithm: Algorithm,
        client_for: impl Fn(SocketAddr) -> ClientBuilder + Send + Sync + 'static,
    ) -> String {
        let console = Arc::new(Console {
            hosts: self.hosts,
            sessions: Sessions::new(algorithm, Box::new(client_for)),
        });
        http::serve(self.listener, tasks, PATIENCE, move |request| {
            let console = console.clone();
            async move { gate::harden(console.answer(request).await) }
        });
        format!("http://{}", self.address)
    }
}

struct Console {
    hosts: Vec<String>,
    sessions: Sessions,
}

impl Console {
    async fn answer(&self, request: Request<Incoming>) -> Response<String> {
        if let Err(reason) = gate::check(request.headers(), &self.hosts) {
            return reply(StatusCode::FORBIDDEN, "text/plain", reason.into());
        }
        let allowed = match (request.uri().path(), page::file(request.uri().path())) {
            ("/api", _) if request.method() == Method::POST => {
                return calls::answer(&self.sessions, request).await;
            }
            ("/api", _) => "POST",
            (_, Some((kind, text))) if matches!(*request.method(), Method::GET | Method::HEAD) => {
                return reply(StatusCode::OK, kind, text.into());
            }
            (_, Some(_)) => "GET, HEAD",
            (_, None) => return reply(StatusCode::NOT_FOUND, "text/plain", "no such page".into()),
        };
        let mut refusal =
            reply(StatusCode::METHOD_NOT_ALLOWED, "text/plain", format!("use {allowed}"));
        refusal.headers_mut().insert(ALLOW, HeaderValue::from_static(allowed));
        refusal
    }
}

fn reply(status: StatusCode, content_type: &'static str, text: String) -> Response<String> {
    let mut response = Response::new(text);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

/// `rocketmq console`: the console alone, for a cluster.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    name_servers: NameServers,
    #[command(flatten)]
    transport: Transport,
    #[command(flatten)]
    options: Options,
}

pub async fn run(Args { name_servers, transport, options }: Args) -> Result<()> {
    let environment = Environment::of_process();
    TelemetryRuntimeGuard::install(environment.log_filter(None, LogFilter::default())?, None)?;
    let connector = transport.connector()?;
    // A malformed list of name servers stops the start, and not each sign-in.
    name_servers.client().build()?;
    let client_for = move |_| name_servers.client().connector(connector.clone());
    let process = Process::start_with(&environment, &[options.bind()], Protection::Authenticated)?;
    let tasks = process.context.child("console");
    let url = options.listen()?.serve(&tasks, Algorithm::default(), client_for);
    print_line(format_args!("The console is ready on {url}"));
    process.lifecycle.run(async { Ok::<_, Infallible>(Alone(tasks)) }).await?;
    Ok(())
}

struct Alone(ChildServiceContext);

impl Service for Alone {
    async fn stop(self, report: &mut ShutdownReport) {
        report.stop_tasks(&self.0).await;
    }
}
