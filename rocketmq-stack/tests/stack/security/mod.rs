//! A server with authentication, as its users and its operator meet it.

mod maintenance;
mod messages;
mod replicas;
mod requests;
mod revocation;

use std::path::Path;
use std::time::Duration;

use rocketmq_stack::auth::{Action, Credentials, Entry, User};
use rocketmq_stack::broker::config::{BrokerConfig, Format, Source};
use rocketmq_stack::client::{Admin, Client, Message, TopicConfig};
use rocketmq_stack::remoting::{
    Answered, Connection, Connector, FieldSink, Fields, Frame, Handler, Reply, RequestCode,
    Responder, ResponseCode, Tcp,
};
use rocketmq_stack::{Standalone, StandaloneConfig};
use tempfile::TempDir;
use tokio::sync::mpsc;

const PATIENCE: Duration = Duration::from_secs(90);
/// Begins every password.
const MARKER: &str = "hunter2-";
const SECURED: &str = r#"
authenticationEnabled=true
authorizationEnabled=true
initAuthenticationUser={"username":"admin","password":"hunter2-admin"}
"#;

fn credentials(user: &str) -> Credentials {
    Credentials::new(user, format!("{MARKER}{user}"))
}

fn allow(resource: &str, actions: &[Action]) -> Entry {
    Entry::allow(resource, actions).unwrap()
}

fn configure(data: &Path, settings: &str) -> BrokerConfig {
    let file = format!("{SECURED}listenPort=0\nstorePathRootDir={}\n{settings}", data.display());
    let source = Source::parse("broker.conf", Format::Properties, file.as_bytes()).unwrap();
    BrokerConfig::from_source(source).unwrap()
}

async fn start(data: &Path, settings: &str) -> Result<Standalone, String> {
    let mut config = StandaloneConfig::new(data).on_free_ports();
    config.broker = configure(data, settings);
    Standalone::start(config).await.map_err(|error| error.to_string())
}

/// A server with the topics `orders` and `secrets`. The user `guest` has no rights; `shop` sends
/// to `orders`, and `billing` reads it in the group of its own name.
struct Site {
    server: Standalone,
    _directory: TempDir,
}

impl Site {
    async fn new(settings: &str) -> Self {
        let site = Self::empty(settings).await;
        site.populate().await;
        site
    }

    async fn empty(settings: &str) -> Self {
        let directory = TempDir::new().unwrap();
        Self { server: start(directory.path(), settings).await.unwrap(), _directory: directory }
    }

    async fn populate(&self) {
        for topic in ["orders", "secrets"] {
            self.admin().put_topic(&TopicConfig::new(topic, 1)).await.unwrap();
        }
        self.add_user("guest", []).await;
        self.add_user("shop", [allow("Topic:orders", &[Action::Pub])]).await;
        self.add_user(
            "billing",
            ["Topic:orders", "Group:billing"].map(|it| allow(it, &[Action::Sub])),
        )
        .await;
    }

    async fn add_user<const N: usize>(&self, name: &str, entries: [Entry; N]) {
        self.admin().create_user(&User::new(name, credentials(name).secret_key)).await.unwrap();
        if N > 0 {
            self.admin().grant(name, entries).await.unwrap();
        }
    }

    fn client(&self, user: &str) -> Client {
        let builder = Client::builder(&self.server.namesrv_address().to_string());
        builder.credentials(credentials(user)).timeout(PATIENCE).build().unwrap()
    }

    fn admin(&self) -> Admin {
        self.client("admin").admin()
    }

    async fn line(&self, user: &str) -> Line {
        Line::open(self.server.broker_address(), Some(user)).await
    }

    /// Sends as the administrator, and returns the message's offset id and its position.
    async fn store(&self, topic: &str) -> (String, String) {
        let sent =
            self.client("admin").producer().send(&Message::new(topic, "text")).await.unwrap();
        let position = position_in(&sent.offset_id);
        (sent.offset_id, position)
    }
}

fn position_in(offset_id: &str) -> String {
    u64::from_str_radix(&offset_id[16..], 16).unwrap().to_string()
}

/// A bare connection, and the codes of the requests that the server sends on it.
struct Line(Connection, mpsc::UnboundedReceiver<i32>);

struct Ear(mpsc::UnboundedSender<i32>);

impl Handler for Ear {
    fn handle(&mut self, request: &Frame, responder: Responder<'_>) -> Answered {
        _ = self.0.send(request.code);
        responder.send(Reply::ok())
    }
}

impl Line {
    async fn open(address: impl ToString, user: Option<&str>) -> Self {
        let (ear, heard) = mpsc::unbounded_channel();
        let connection = Tcp
            .connect(&address.to_string(), Default::default(), Box::new(Ear(ear)))
            .await
            .unwrap();
        user.into_iter().for_each(|user| connection.sign_with(credentials(user).signer()));
        Self(connection, heard)
    }

    /// Sends at once, in the order of the calls.
    fn call(
        &self,
        code: RequestCode,
        named: &[(&str, &str)],
        body: &str,
    ) -> impl Future<Output = Frame> + use<> {
        let mut fields = Fields::default();
        named.iter().for_each(|(name, value)| fields.put(name, value));
        let call = self.0.start(&(code, &fields), body.as_bytes()).unwrap();
        async { tokio::time::timeout(PATIENCE, call).await.unwrap().unwrap() }
    }

    async fn status(&self, code: RequestCode, named: &[(&str, &str)], body: &str) -> ResponseCode {
        self.call(code, named, body).await.status()
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        self.0.close();
    }
}

const OK: ResponseCode = ResponseCode::SUCCESS;
const DENIED: ResponseCode = ResponseCode::NO_PERMISSION;

async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    let trying = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(PATIENCE, trying).await.expect("it never happened");
}
