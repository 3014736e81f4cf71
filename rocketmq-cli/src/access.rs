//! The options with which a tool gets past a server's protection.

use std::path::PathBuf;
use std::sync::Arc;

use rocketmq_stack::auth::Credentials;
use rocketmq_stack::remoting::transport::{ClientTls, Identity, Tls, TlsError, Trust};
use rocketmq_stack::remoting::{Connector, Tcp};

#[derive(clap::Args)]
pub struct Access {
    /// The user to sign requests as
    #[arg(long, env = "ROCKETMQ_ACCESS_KEY", requires = "secret_key", value_name = "USER")]
    access_key: Option<String>,
    /// Its password. Other users of this host can see options, but not the environment
    #[arg(long, env = "ROCKETMQ_SECRET_KEY", hide_env_values = true, requires = "access_key")]
    secret_key: Option<String>,
    /// Use TLS, and trust the authorities in this PEM file
    #[arg(long, env = "ROCKETMQ_TLS_CA", value_name = "FILE")]
    tls_ca: Option<PathBuf>,
    /// The certificate to show for mutual TLS
    #[arg(long, requires_all = ["tls_ca", "tls_key"], value_name = "FILE")]
    tls_cert: Option<PathBuf>,
    /// Its key
    #[arg(long, requires = "tls_cert", value_name = "FILE")]
    tls_key: Option<PathBuf>,
}

impl Access {
    pub fn connector(&self) -> Result<Arc<dyn Connector>, TlsError> {
        let identity = self.tls_cert.clone().zip(self.tls_key.clone());
        let identity = identity.map(|(chain, key)| Identity { chain, key });
        let transport: Arc<dyn Connector> = match self.tls_ca.clone().map(Trust::Authorities) {
            Some(trust) => Arc::new(Tls::new(ClientTls { trust, identity })?),
            None => Arc::new(Tcp),
        };
        Ok(match self.access_key.clone().zip(self.secret_key.clone()) {
            Some((user, password)) => Credentials::new(user, password).sign(transport),
            None => transport,
        })
    }
}
