//! The console's server. Its page is tested in a browser, by `interop/run console`.

use std::net::Ipv4Addr;

use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpSocket;

use crate::server::*;
use crate::shell::{SECURED, Shell};

const HERE: Ipv4Addr = Ipv4Addr::LOCALHOST;
/// Another address of this host.
const ELSEWHERE: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 2);

struct Browser {
    console: String,
    at: Ipv4Addr,
    headers: String,
}

impl Browser {
    fn new(server: &Server, at: Ipv4Addr) -> Self {
        let console = server.ready_line.split_once("http://").unwrap().1.to_owned();
        Self { headers: format!("Host: {console}\r\n"), console, at }
    }

    /// The status and the whole response.
    async fn request(&self, line: &str, body: &str) -> (u16, String) {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind((self.at, 0).into()).unwrap();
        let mut socket = socket.connect(self.console.parse().unwrap()).await.unwrap();
        let request = format!(
            "{line} HTTP/1.1\r\n{}Content-Length: {}\r\n\r\n{body}",
            self.headers,
            body.len()
        );
        socket.write_all(request.as_bytes()).await.unwrap();
        let mut response = String::new();
        socket.read_to_string(&mut response).await.unwrap();
        (response[9..12].parse().unwrap(), response)
    }

    async fn call(&self, call: Value) -> (u16, Value) {
        let (status, response) = self.request("POST /api", &call.to_string()).await;
        (
            status,
            serde_json::from_str(response.split_once("\r\n\r\n").unwrap().1).unwrap_or_default(),
        )
    }

    async fn sign_in(&mut self, credentials: Value) -> u16 {
        let (status, token) =
            self.call(json!({ "call": "sign_in", "credentials": credentials })).await;
        self.headers
            .extend(token.as_str().map(|token| format!("Authorization: Bearer {token}\r\n")));
        status
    }
}

fn send() -> Value {
    json!({ "call": "send", "topic": "orders", "body": "coffee", "draft": {} })
}

#[tokio::test]
async fn the_page_is_on_loopback_under_a_policy_and_a_call_needs_a_session_and_our_origin() {
    let shell = Shell::with("").await;
    let mut browser = Browser::new(&shell.server, HERE);
    let (status, page) = browser.request("GET /", "").await;
    assert!(
        status == 200 && page.contains("content-security-policy: default-src 'none'"),
        "{page}"
    );
    assert!(browser.console.starts_with("127.0.0.1:"));
    assert_eq!(browser.request("GET /api", "").await.0, 405);
    assert_eq!(browser.call(send()).await.0, 400);

    browser.sign_in(Value::Null).await;
    assert_eq!(browser.call(send()).await.0, 200);
    browser.headers += "Origin: http://localhost:3000\r\n";
    assert_eq!(browser.call(send()).await.0, 403);
    assert_eq!(shell.text("consume orders").await, "coffee\n");
}

#[tokio::test]
async fn the_broker_judges_a_browser_by_its_user_and_its_own_address() {
    let shell = Shell::with(SECURED).await;
    shell.pipe("user create shop --password-stdin", b"its password\r\n").await;
    shell.text(&format!("user grant shop Topic:orders Pub --source {HERE}")).await;
    let shop = |password| json!({ "username": "shop", "password": password });
    let [mut near, mut far] = [HERE, ELSEWHERE].map(|at| Browser::new(&shell.server, at));

    assert_eq!([near.sign_in(Value::Null).await, near.sign_in(shop("wrong")).await], [401, 401]);
    assert_eq!(
        [near.sign_in(shop("its password")).await, far.sign_in(shop("its password")).await],
        [200, 200]
    );
    assert_eq!([near.call(send()).await.0, far.call(send()).await.0], [200, 403]);
    assert_eq!(near.call(json!({ "call": "delete_topic", "topic": "orders" })).await.0, 403);
    far.headers.clone_from(&near.headers);
    assert_eq!(far.call(send()).await.0, 401);

    shell.text("user disable shop").await;
    assert_eq!(near.call(send()).await, (403, json!({ "error": "the user is disabled" })));
    near.call(json!({ "call": "sign_out" })).await;
    assert_eq!(near.call(send()).await.0, 401);
}

#[tokio::test]
async fn a_console_of_its_own_shows_a_cluster() {
    let shell = Shell::with("").await;
    let console = Server::start(&mut shell.command("console --console-port 0")).await;
    let mut browser = Browser::new(&console, HERE);
    browser.sign_in(Value::Null).await;

    assert_eq!(
        browser.call(json!({ "call": "nodes" })).await.1[0]["address"],
        shell.server.broker()
    );
}

#[tokio::test]
async fn a_server_that_takes_only_tls_opens_no_console_unasked() {
    let shell = Shell::with("tls.server.mode=enforcing\ntls.test.mode.enable=true").await;
    assert!(!shell.server.ready_line.contains("console"), "{}", shell.server.ready_line);
}

#[tokio::test]
async fn a_sign_in_has_up_to_16_kibibytes_and_one_session_too_many_ends_the_oldest() {
    let shell = Shell::with("").await;
    let mut first = Browser::new(&shell.server, HERE);
    let (status, refusal) = first.request("POST /api", &" ".repeat((16 << 10) + 1)).await;
    assert!(status == 413 && refusal.contains("16384 bytes"), "{refusal}");

    first.sign_in(Value::Null).await;
    let (stranger, sign_in) = (Browser::new(&shell.server, HERE), r#"{"call":"sign_in"}"#);
    for _ in 0..256 {
        assert_eq!(stranger.request("POST /api", &format!("{sign_in:16384}")).await.0, 200);
    }
    assert_eq!(first.call(send()).await.0, 401);
}
