//! A server's security settings, and what they open into.

pub(crate) mod keys;
mod profile;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use keys::{AccessConfig, ClientAuth, TlsConfig, TlsMode};
use rocketmq_common::Clock;
use rocketmq_remoting::transport::{
    self, Acceptor, ClientTls, Identity, ServerTls, Tls, TlsError, Trust,
};
use rocketmq_remoting::{Connector, Tcp};
use rocketmq_runtime::config::ConfigError;
use rocketmq_runtime::security::Protection;

use crate::guard::{Exceptions, Settings};
use crate::{ChangeError, Credentials, Guard, Roster, Secret};

/// The security settings of a broker, a name server or a proxy.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SecurityConfig {
    /// Who may do what.
    pub access: AccessConfig,
    /// TLS.
    pub tls: TlsConfig,
    /// Where RocketMQ 4's `plain_acl.yml` and `acl/` lie.
    pub conf_directory: Option<PathBuf>,
    mounted: Option<profile::Mounted>,
}

impl Eq for SecurityConfig {}

/// Why a server's protection cannot be set up.
#[derive(Debug, thiserror::Error)]
pub enum SecurityError {
    /// The settings contradict each other, or a file of users is not sound.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// A certificate or key is not sound.
    #[error(transparent)]
    Tls(#[from] TlsError),
    /// A configured user cannot be created.
    #[error(transparent)]
    User(#[from] ChangeError),
}

/// Reads `{"username":…,"password":…}` or `{"accessKey":…,"secretKey":…}`.
fn credentials(json: &str) -> Result<Credentials, &'static str> {
    let is_whole =
        |it: &Credentials| !it.access_key.is_empty() && !it.secret_key.expose().trim().is_empty();
    let found = serde_json::from_str(json).ok().filter(is_whole);
    found.ok_or(r#"expected {"username":"…","password":"…"} or {"accessKey":"…","secretKey":"…"}"#)
}

fn wrong(key: &str, problem: impl fmt::Display) -> ConfigError {
    ConfigError::new(format!("`{key}`: {problem}"))
}

impl SecurityConfig {
    /// Both checks on, with `administrator` as the first super user.
    pub fn with_administrator(administrator: &Credentials) -> Self {
        let Credentials { access_key, secret_key, algorithm } = administrator;
        let user = serde_json::json!({ "username": access_key, "password": secret_key });
        let access = AccessConfig {
            authentication: true,
            authorization: true,
            initial_user: Some(user.to_string().into()),
            algorithm: *algorithm,
            ..AccessConfig::default()
        };
        Self { access, ..Self::default() }
    }

    /// Whether requests must be signed.
    pub fn authenticates(&self) -> bool {
        self.access.authentication || self.access.legacy_acl
    }

    /// Whether policies apply.
    pub fn authorizes(&self) -> bool {
        self.access.authorization || self.access.legacy_acl
    }

    /// What a process with these settings tells its security profile.
    pub fn protection(&self) -> Protection {
        match (&self.mounted, self.authenticates()) {
            (_, false) => Protection::Open,
            (None, true) => Protection::Authenticated,
            (Some(_), true) => Protection::Enforced,
        }
    }

    /// Checks that each setting will have its effect. It opens no file.
    pub fn validate(&self) -> Result<(), ConfigError> {
        let Self { access, tls, .. } = self;
        let need_authentication = [
            ("authorizationEnabled", access.authorization),
            ("initAuthenticationUser", access.initial_user.is_some()),
            ("aclFile", access.acl_file.is_some()),
            ("migrateAuthFromV1Enabled", access.migrate),
            ("requestTimestampExpiredMillis", access.max_skew.get() > 0),
        ];
        if let Some((key, _)) =
            need_authentication.iter().find(|(_, is_set)| *is_set && !self.authenticates())
        {
            return Err(wrong(key, "it needs `authenticationEnabled`"));
        }
        let asks_clients = tls.client_auth != ClientAuth::None;
        let has_acl_files =
            access.acl_file.is_some() || access.legacy_acl || self.mounted.is_some();
        let (certificate, key) = (tls.certificate.is_some(), tls.key.is_some());
        let faults = [
            ("aclFileWatchEnabled", access.watch_acl_file && !has_acl_files, "it needs `aclFile`"),
            ("server.certPath", certificate != key, "it goes together with `server.keyPath`"),
            (
                "client.certPath",
                tls.client_certificate.is_some() != tls.client_key.is_some(),
                "it goes together with `client.keyPath`",
            ),
            (
                "server.certPath",
                certificate && tls.mode == TlsMode::Disabled,
                "`server.mode` is `disabled`",
            ),
            (
                "server.certPath",
                !certificate
                    && !tls.test_mode
                    && tls.mode != TlsMode::Disabled
                    && self.calls_over_tls(),
                "TLS needs a certificate and its key, or else `testModeEnable`",
            ),
            (
                "server.needClientAuth",
                asks_clients && tls.authorities.is_none(),
                "it needs `server.trustCertPath`",
            ),
            (
                "server.needClientAuth",
                tls.client_auth == ClientAuth::Require && tls.mode != TlsMode::Enforcing,
                "a client could connect in plain text instead; set `server.mode` to `enforcing`",
            ),
            (
                "server.needClientAuth",
                asks_clients && tls.mode == TlsMode::Disabled,
                "`server.mode` is `disabled`",
            ),
            (
                "client.trustCertPath",
                !self.calls_over_tls()
                    && (tls.client_authorities.is_some() || tls.client_key.is_some()),
                "the `client` settings need `enable`",
            ),
        ];
        if let Some((key, _, problem)) = faults.into_iter().find(|(_, is_wrong, _)| *is_wrong) {
            return Err(wrong(key, problem));
        }
        self.exceptions()?;
        self.super_users().map(drop)
    }

    /// Reads the certificates, users and ACL files, and creates the configured users. It blocks.
    ///
    /// Rights to `Cluster:` are looked up under the name `cluster`.
    pub fn open(&self, cluster: &str, clock: Clock) -> Result<Security, SecurityError> {
        self.validate()?;
        let (acceptor, transport) = (self.acceptor()?, self.transport()?);
        let guard = self.authenticates().then(|| self.guard(cluster, clock)).transpose()?;
        let is_watched = self.access.watch_acl_file || self.access.legacy_acl;
        let watch_interval = is_watched.then(|| self.access.watch_interval.millis());
        let credentials =
            self.parse("innerClientAuthenticationCredentials", &self.access.inner_credentials)?;
        Ok(Security { guard, acceptor, credentials, transport, watch_interval })
    }

    fn guard(&self, cluster: &str, clock: Clock) -> Result<Guard, SecurityError> {
        let access = &self.access;
        let [unauthenticated, unauthorized] = self.exceptions()?;
        let mut acl_files = match &access.acl_file {
            None if access.legacy_acl => self.legacy_files("aclEnable")?,
            file => file.iter().cloned().collect(),
        };
        acl_files.extend(self.mounted.iter().map(|mounted| mounted.policy.clone()));
        let guard = Guard::open(Settings {
            guesses: Default::default(),
            cluster: cluster.into(),
            clock,
            algorithm: access.algorithm,
            authorizes: self.authorizes(),
            unauthenticated,
            unauthorized,
            max_skew: Some(access.max_skew.millis()).filter(|skew| !skew.is_zero()),
            roster_file: access.directory.as_ref().map(|directory| directory.join(Roster::FILE)),
            acl_files,
        })?;
        self.super_users()?.into_iter().try_for_each(|user| guard.provide_super_user(user))?;
        if access.migrate {
            guard.migrate(&self.legacy_files("migrateAuthFromV1Enabled")?)?;
        }
        Ok(guard)
    }

    fn legacy_files(&self, key: &str) -> Result<Vec<PathBuf>, ConfigError> {
        let directory = self.conf_directory.as_deref().unwrap_or(Path::new("conf"));
        let mut files = Vec::from(["plain_acl.yml", "acl"].map(|name| directory.join(name)));
        files.retain(|path| path.exists());
        if files.is_empty() {
            return Err(wrong(key, format!("{directory:?} has no `plain_acl.yml` or `acl/`")));
        }
        Ok(files)
    }

    fn exceptions(&self) -> Result<[Exceptions; 2], ConfigError> {
        let parse = |key, list| Exceptions::parse(list).map_err(|problem| wrong(key, problem));
        Ok([
            parse("authenticationWhitelist", &self.access.unauthenticated)?,
            parse("authorizationWhitelist", &self.access.unauthorized)?,
        ])
    }

    fn super_users(&self) -> Result<Vec<Credentials>, ConfigError> {
        let users = [
            self.parse("initAuthenticationUser", &self.access.initial_user)?,
            self.parse("innerClientAuthenticationCredentials", &self.access.inner_credentials)?,
            self.mounted.as_ref().map(|mounted| mounted.administrator.clone()),
        ];
        Ok(users.into_iter().flatten().collect())
    }

    fn parse(&self, key: &str, json: &Option<Secret>) -> Result<Option<Credentials>, ConfigError> {
        let found = json.as_ref().map(|json| credentials(json.expose())).transpose();
        let found = found.map_err(|problem| wrong(key, problem))?;
        Ok(found.map(|found| Credentials { algorithm: self.access.algorithm, ..found }))
    }

    fn acceptor(&self) -> Result<Acceptor, TlsError> {
        let tls = &self.tls;
        let mode = match tls.mode {
            TlsMode::Disabled => transport::TlsMode::Disabled,
            TlsMode::Permissive => transport::TlsMode::Permissive,
            TlsMode::Enforcing => transport::TlsMode::Enforcing,
        };
        let is_required = tls.client_auth == ClientAuth::Require;
        let authorities = tls.authorities.clone().filter(|_| tls.client_auth != ClientAuth::None);
        let client_auth =
            authorities.map(|authorities| transport::ClientAuth { authorities, is_required });
        let identity = identity(&tls.certificate, &tls.key);
        let balancers = self.access.balancers.clone();
        Ok(Acceptor::new(ServerTls { mode, identity, client_auth })?
            .behind(move |peer| balancers.contains(peer)))
    }

    fn calls_over_tls(&self) -> bool {
        self.tls.enable || self.tls.mode == TlsMode::Enforcing
    }

    fn transport(&self) -> Result<Option<Arc<dyn Connector>>, TlsError> {
        let tls = &self.tls;
        if !self.calls_over_tls() {
            return Ok(Some(Arc::new(Tcp)));
        }
        let trust = match tls.client_authorities.as_ref().or(tls.authorities.as_ref()) {
            Some(path) => Trust::Authorities(path.clone()),
            None if tls.test_mode => Trust::Anyone,
            None => return Ok(None),
        };
        let identity = identity(&tls.client_certificate, &tls.client_key);
        let identity = identity.or_else(|| self::identity(&tls.certificate, &tls.key));
        Ok(Some(Arc::new(Tls::new(ClientTls { trust, identity })?)))
    }
}

fn identity(chain: &Option<PathBuf>, key: &Option<PathBuf>) -> Option<Identity> {
    Some(Identity { chain: chain.clone()?, key: key.clone()? })
}

/// A server's protection, ready for use. Clones share it, so that one set of users and certificates
/// covers every port of a process. The default protects nothing.
#[derive(Clone)]
pub struct Security {
    /// Judges requests, unless authentication is off.
    pub guard: Option<Guard>,
    /// Opens the connections of its ports.
    pub acceptor: Acceptor,
    /// What it signs its own requests with.
    pub credentials: Option<Credentials>,
    /// `None` if it must use TLS and has no authority to trust.
    transport: Option<Arc<dyn Connector>>,
    watch_interval: Option<Duration>,
}

impl Default for Security {
    fn default() -> Self {
        let (acceptor, transport) = (Acceptor::default(), Some(Arc::new(Tcp) as _));
        Self { guard: None, acceptor, credentials: None, transport, watch_interval: None }
    }
}

impl Security {
    /// How this server reaches others, unsigned. One that calls none needs no authority to trust.
    pub fn transport(&self) -> Result<Arc<dyn Connector>, ConfigError> {
        let problem = "to call other servers over TLS, name the authorities that sign them";
        self.transport.clone().ok_or_else(|| wrong("client.trustCertPath", problem))
    }

    /// The same, signed if it has credentials.
    pub fn connector(&self) -> Result<Arc<dyn Connector>, ConfigError> {
        Ok(self.credentials.iter().fold(self.transport()?, |plain, it| it.sign(plain)))
    }

    /// Follows the ACL files if the settings say so, until it is dropped.
    pub async fn run(self) {
        if let (Some(guard), Some(interval)) = (self.guard, self.watch_interval) {
            guard.follow_acl_files(interval).await;
        }
    }
}

impl fmt::Debug for Security {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Security").field(&self.guard).field(&self.acceptor).finish()
    }
}
