//! Who has signed in.
//!
//! A session's token travels in a header. A cookie would also go to every other server on the same
//! host, whatever its port.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rocketmq_stack::auth::Algorithm;
use rocketmq_stack::client::{ClientBuilder, Credentials};

use crate::access::random_secret;
use crate::operations::{Operator, Result};

/// One more ends the one that has been idle longest.
const MAX_SESSIONS: usize = 256;
const MAX_IDLE: Duration = Duration::from_hours(8);

type ClientFor = Box<dyn Fn(SocketAddr) -> ClientBuilder + Send + Sync>;

pub struct Sessions {
    algorithm: Algorithm,
    client_for: ClientFor,
    by_token: Mutex<HashMap<String, Session>>,
}

struct Session {
    operator: Operator,
    /// Its rights may depend on this.
    browser: IpAddr,
    used_at: Instant,
}

impl Sessions {
    pub fn new(algorithm: Algorithm, client_for: ClientFor) -> Self {
        Self { algorithm, client_for, by_token: Mutex::default() }
    }

    /// Returns a token, if the brokers accept `credentials`.
    pub async fn open(
        &self,
        browser: SocketAddr,
        credentials: Option<Credentials>,
    ) -> Result<String> {
        let credentials = credentials.map(|it| Credentials { algorithm: self.algorithm, ..it });
        let client =
            credentials.into_iter().fold((self.client_for)(browser), ClientBuilder::credentials);
        let operator = Operator::new(client.build()?);
        operator.check_credentials().await?;
        let token = random_secret()?;
        let mut sessions = self.by_token.lock();
        if sessions.len() >= MAX_SESSIONS {
            let oldest = sessions.iter().min_by_key(|(_, it)| it.used_at).map(|(it, _)| it.clone());
            sessions.remove(&oldest.unwrap_or_default());
        }
        sessions.insert(
            token.clone(),
            Session { operator, browser: browser.ip(), used_at: Instant::now() },
        );
        Ok(token)
    }

    pub fn resume(&self, browser: SocketAddr, token: &str) -> Option<Operator> {
        let mut sessions = self.by_token.lock();
        sessions.retain(|_, session| session.used_at.elapsed() < MAX_IDLE);
        let session = sessions.get_mut(token).filter(|session| session.browser == browser.ip())?;
        session.used_at = Instant::now();
        Some(session.operator.clone())
    }

    pub fn close(&self, token: &str) {
        self.by_token.lock().remove(token);
    }
}
