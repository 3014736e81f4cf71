//! Trades a user and password for an access token, on a server's HTTP port.

use std::time::Duration;

use http_body_util::{BodyExt, Limited};
use hyper::{Request, StatusCode};
use hyper_util::rt::TokioIo;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use tokio::net::TcpStream;
use tokio_util::task::AbortOnDropHandle;

use crate::config::Credentials;
use crate::registry::session::Result;

/// Those of Nacos 2 and of Nacos 3.
const PATHS: [&str; 2] = ["/nacos/v1/auth/users/login", "/nacos/v3/auth/user/login"];
const LARGEST_ANSWER: usize = 64 << 10;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Grant {
    pub access_token: String,
    token_ttl: u64,
}

impl Grant {
    /// How soon to ask again, which leaves room for several attempts to fail.
    pub fn renewal(&self) -> Duration {
        Duration::from_secs((self.token_ttl / 10).clamp(1, 3600))
    }
}

pub(super) async fn log_in(
    server: &str,
    Credentials { user, password }: &Credentials,
) -> Result<Grant> {
    let [name, password] = [user, password].map(|text| utf8_percent_encode(text, NON_ALPHANUMERIC));
    for path in PATHS {
        let socket = TokioIo::new(TcpStream::connect(server).await?);
        let (mut requests, driver) = hyper::client::conn::http1::handshake(socket).await?;
        let _driver = AbortOnDropHandle::new(tokio::spawn(driver));
        let request = Request::post(path)
            .header("host", server)
            .header("content-type", "application/x-www-form-urlencoded")
            .body(format!("username={name}&password={password}"))?;
        let response = requests.send_request(request).await?;
        match response.status() {
            StatusCode::OK => {
                let body = Limited::new(response.into_body(), LARGEST_ANSWER).collect().await?;
                return Ok(serde_json::from_slice(&body.to_bytes())?);
            }
            StatusCode::NOT_FOUND | StatusCode::GONE | StatusCode::NOT_IMPLEMENTED => {}
            status => return Err(format!("the login of {user} was refused with {status}").into()),
        }
    }
    Err("the server takes no login".into())
}
