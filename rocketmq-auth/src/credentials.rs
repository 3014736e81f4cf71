//! What a client proves itself with.

use std::sync::Arc;
use std::{fmt, io};

use async_trait::async_trait;
use rocketmq_remoting::{
    Connection, Connector, FieldSink, Fields, Handler, Options, RequestCode, Signer,
};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};

use crate::Algorithm;
use crate::signature::{ACCESS_KEY, Key, SECURITY_TOKEN, SIGNATURE};

/// Text that formatting does not show. Serializing it does.
#[derive(Clone, Default, PartialEq, Eq, Serialize)]
pub struct Secret(String);

impl Secret {
    /// The text itself.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl From<&str> for Secret {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<redacted>")
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        // Serde's own message would quote a password that was written as a number.
        String::deserialize(input)
            .map(Self)
            .map_err(|_| D::Error::custom("a password must be a string"))
    }
}

/// A user's name and password, which RocketMQ also calls access key and secret key.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Credentials {
    /// The user's name.
    #[serde(rename = "accessKey", alias = "username")]
    pub access_key: String,
    /// Its password. It is never sent.
    #[serde(rename = "secretKey", alias = "password")]
    pub secret_key: Secret,
    /// The servers' `signatureAlgorithm`.
    #[serde(skip)]
    pub algorithm: Algorithm,
}

impl Credentials {
    /// Credentials for the default algorithm.
    pub fn new(access_key: impl Into<String>, secret_key: impl Into<Secret>) -> Self {
        Self {
            access_key: access_key.into(),
            secret_key: secret_key.into(),
            algorithm: <_>::default(),
        }
    }

    /// What signs requests with these credentials, in place of any that they carry.
    pub fn signer(&self) -> Arc<dyn Signer> {
        Arc::new(Signatory(self.access_key.clone(), Key::new(self.algorithm, &self.secret_key)))
    }

    /// The header `authorization` of a gRPC call whose `x-mq-date-time` is `date_time`.
    pub fn grpc_authorization(&self, date_time: &str) -> String {
        let tag = Key::new(self.algorithm, &self.secret_key).tag(&[date_time.as_bytes()]);
        let (user, signature) = (&self.access_key, hex::encode(tag));
        format!(
            "MQv2-HMAC-SHA1 Credential={user}, SignedHeaders=x-mq-date-time, Signature={signature}"
        )
    }

    /// Makes every connection of `connector` sign its requests.
    pub fn sign(&self, connector: Arc<dyn Connector>) -> Arc<dyn Connector> {
        Arc::new(Signing(connector, self.signer()))
    }
}

struct Signatory(String, Key);

impl Signer for Signatory {
    fn sign(&self, code: RequestCode, mut fields: Fields, body: &[u8]) -> Fields {
        // A relayed request that names its message by position alone keeps its own signature: only
        // the broker can tell that message's topic, and so whether the client may touch it.
        let topic = match code {
            RequestCode::SendBack => Some("originTopic"),
            RequestCode::EndTransaction => Some("topic"),
            _ => None,
        };
        let lacks = |name| fields.get(name).is_none_or(str::is_empty);
        if topic.is_some_and(lacks) && !lacks(SIGNATURE) {
            return fields;
        }
        fields.remove(&[ACCESS_KEY, SECURITY_TOKEN, SIGNATURE]);
        fields.put(ACCESS_KEY, &self.0);
        self.1.sign(&mut fields, body);
        fields
    }
}

struct Signing(Arc<dyn Connector>, Arc<dyn Signer>);

#[async_trait]
impl Connector for Signing {
    async fn connect(
        &self,
        address: &str,
        options: Options,
        handler: Box<dyn Handler>,
    ) -> io::Result<Connection> {
        let connection = self.0.connect(address, options, handler).await?;
        connection.sign_with(self.1.clone());
        Ok(connection)
    }
}
