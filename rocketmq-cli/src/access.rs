//! The options with which a tool reaches a cluster, and gets past its protection.

use std::path::PathBuf;
use std::sync::Arc;

use rocketmq_stack::auth::Credentials;
use rocketmq_stack::client::{Client, ClientBuilder};
use rocketmq_stack::remoting::transport::{ClientTls, Identity, Tls, TlsError, Trust};
use rocketmq_stack::remoting::{Connector, Tcp};
use rocketmq_stack::runtime::BoxError;

const HEADING: &str = "Connection";

#[derive(clap::Args)]
pub struct Servers {
    #[command(flatten)]
    pub name_servers: NameServers,
    #[command(flatten)]
    pub access: Access,
}

impl Servers {
    pub fn client(&self) -> Result<ClientBuilder, BoxError> {
        Ok(self.name_servers.client().connector(self.access.connector()?))
    }
}

#[derive(clap::Args)]
pub struct NameServers {
    /// Name servers, separated by semicolons
    #[arg(short, long, env = "NAMESRV_ADDR", default_value = "127.0.0.1:9876")]
    #[arg(value_name = "HOST:PORT", global = true, help_heading = HEADING)]
    pub namesrv: String,
}

impl NameServers {
    pub fn client(&self) -> ClientBuilder {
        Client::builder(&self.namesrv)
    }
}

#[derive(clap::Args)]
pub struct Access {
    /// The user to sign requests as
    #[arg(long, env = "ROCKETMQ_ACCESS_KEY", value_name = "USER", global = true, help_heading = HEADING)]
    access_key: Option<String>,
    /// Its password. Other users of this host can see options, but not the environment
    #[arg(long, env = "ROCKETMQ_SECRET_KEY", hide_env_values = true, global = true, help_heading = HEADING)]
    secret_key: Option<String>,
    #[command(flatten)]
    transport: Transport,
}

impl Access {
    pub fn connector(&self) -> Result<Arc<dyn Connector>, BoxError> {
        let transport = self.transport.connector()?;
        match (&self.access_key, &self.secret_key) {
            (Some(user), Some(password)) => Ok(Credentials::new(user, &**password).sign(transport)),
            (None, None) => Ok(transport),
            _ => Err("--access-key and --secret-key go together".into()),
        }
    }
}

#[derive(clap::Args)]
pub struct Transport {
    /// Use TLS, and trust the authorities in this PEM file
    #[arg(long, env = "ROCKETMQ_TLS_CA", value_name = "FILE", global = true, help_heading = HEADING)]
    tls_ca: Option<PathBuf>,
    /// The certificate to show for mutual TLS
    #[arg(long, requires_all = ["tls_ca", "tls_key"], value_name = "FILE", global = true, help_heading = HEADING)]
    tls_cert: Option<PathBuf>,
    /// Its key
    #[arg(long, requires = "tls_cert", value_name = "FILE", global = true, help_heading = HEADING)]
    tls_key: Option<PathBuf>,
}

impl Transport {
    pub fn connector(&self) -> Result<Arc<dyn Connector>, TlsError> {
        let identity = self.tls_cert.clone().zip(self.tls_key.clone());
        let identity = identity.map(|(chain, key)| Identity { chain, key });
        Ok(match self.tls_ca.clone().map(Trust::Authorities) {
            Some(trust) => Arc::new(Tls::new(ClientTls { trust, identity })?),
            None => Arc::new(Tcp),
        })
    }
}

/// 192 bits from the operating system, for a password or a token.
pub fn random_secret() -> Result<String, BoxError> {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes)?;
    Ok(hex::encode(bytes))
}
