//! The security keys, defined once for the files of every server.

use std::path::PathBuf;

use rocketmq_runtime::config::{Bounded, Foreign, Treatment, Value};
use rocketmq_runtime::config_value;

use crate::{AddressList, Algorithm, Secret, named};

/// Calls `$then!` with `$arguments` and the keys of both sections.
#[doc(hidden)]
#[macro_export]
macro_rules! with_security_keys {
    ([$($then:tt)+] $($arguments:tt)*) => { $($then)+! { $($arguments)*
        {
            /// Whether requests must be signed by a known user.
            "authenticationEnabled" => authentication: bool = "false",
            /// Whether that user's policies must also allow them.
            "authorizationEnabled" => authorization: bool = "false",
            /// A super user to create if there is none of its name:
            /// `{"username":"…","password":"…"}`.
            "initAuthenticationUser" => initial_user: Option<Secret> = "",
            /// What this server signs its own requests with, and so also a super user:
            /// `{"accessKey":"…","secretKey":"…"}`.
            "innerClientAuthenticationCredentials" => inner_credentials: Option<Secret> = "",
            /// The directory that keeps users and policies. Unset, a broker uses `auth` in its data
            /// directory, and other servers their memory.
            "authConfigPath" => directory: Option<PathBuf> = "",
            /// A `plain_acl.yml`, or a directory of such files.
            "aclFile" => acl_file: Option<PathBuf> = "",
            /// Whether changes to it take effect without a restart.
            "aclFileWatchEnabled" => watch_acl_file: bool = "false",
            /// Milliseconds between looks at it.
            "aclFileWatchIntervalMillis" => watch_interval: Bounded<10, 3_600_000> = "5000",
            /// RocketMQ 4's switch: both checks, and a watched `aclFile`, by default
            /// `plain_acl.yml` and `acl/` in the `conf` directory.
            "aclEnable" => legacy_acl: bool = "false",
            /// Whether each start copies the accounts of those two that are not users yet.
            "migrateAuthFromV1Enabled" => migrate: bool = "false",
            /// How requests are signed. The official clients know only the default.
            "signatureAlgorithm" => algorithm: Algorithm = "HmacSHA1",
            /// Milliseconds by which the time on a gRPC call may be off. 0 allows any.
            "requestTimestampExpiredMillis" => max_skew: Bounded<0, 31_536_000_000> = "0",
            /// Request codes and gRPC calls that need no signature, joined by commas.
            "authenticationWhitelist" => unauthenticated: String = "",
            /// Those that need no policy.
            "authorizationWhitelist" => unauthorized: String = "",
            /// The load balancers, which must send a PROXY header. Nobody else's counts.
            "proxyProtocolPeers" => balancers: AddressList = "",
        }
        {
            /// Whether this server's own connections use TLS. They also do under `enforcing`.
            "enable" | "tls.enable" => enable: bool = "false",
            /// Allows a self-signed certificate with `enable` or `enforcing`, and has this server
            /// accept any certificate of the servers that it calls.
            "testModeEnable" | "tls.test.mode.enable" => test_mode: bool = "false",
            /// Which connections every port takes.
            "server.mode" | "tls.server.mode" => mode: TlsMode = "permissive",
            /// The certificate chain, in PEM. Unset, a self-signed one is made at each start.
            "server.certPath" | "tls.server.certPath" => certificate: Option<PathBuf> = "",
            /// Its private key, in PEM and not encrypted.
            "server.keyPath" | "tls.server.keyPath" => key: Option<PathBuf> = "",
            /// Whether clients must show a certificate.
            "server.needClientAuth" | "tls.server.need.client.auth" => client_auth: ClientAuth = "none",
            /// The authorities that sign those, in PEM.
            "server.trustCertPath" | "tls.server.trustCertPath" => authorities: Option<PathBuf> = "",
            /// The certificate that this server shows to those it calls. Unset, it is its own.
            "client.certPath" | "tls.client.certPath" => client_certificate: Option<PathBuf> = "",
            /// The key of that certificate.
            "client.keyPath" | "tls.client.keyPath" => client_key: Option<PathBuf> = "",
            /// The authorities that sign the servers it calls. Unset, it is `server.trustCertPath`.
            "client.trustCertPath" | "tls.client.trustCertPath" => client_authorities: Option<PathBuf> = "",
        }
    }};
}

/// The array of `$base` and the security keys, for a `$root` whose field `security` is a
/// [`SecurityConfig`](crate::SecurityConfig). The two literals begin the paths of its sections.
#[macro_export]
macro_rules! security_keys {
    (@keys $root:ty, $base:expr, $access:literal, $tls:literal, $access_keys:tt $tls_keys:tt) => {{
        use $crate::expansion::{ACCESS, Key, TLS};
        Key::join::<{ $base.len() + ACCESS.len() + TLS.len() }>(
            $base,
            &Key::join::<{ ACCESS.len() + TLS.len() }>(
                &$crate::security_keys!(@section $root, access $access $access_keys),
                &$crate::security_keys!(@section $root, tls $tls $tls_keys),
            ),
        )
    }};
    (@section $root:ty, $section:ident $prefix:literal {$(
        $(#[doc = $about:literal])+ $path:literal $(| $java:literal)? => $field:ident: $type:ty = $default:literal,
    )+}) => {
        [$(Key::<$root> {
            path: concat!($prefix, $path),
            java: [$(Some($java),)? None][0],
            about: concat!($($about),+),
            get: |config| Key::describe(&config.security.$section.$field),
            set: |config, text| $crate::expansion::parse(text).map(|value| config.security.$section.$field = value),
        },)+]
    };
    ($root:ty: $base:expr, $access:literal, $tls:literal) => {
        $crate::with_security_keys!([$crate::security_keys] @keys $root, $base, $access, $tls,)
    };
}

macro_rules! sections {
    ($access:tt $tls:tt) => {
        rocketmq_runtime::config_sections! {
            pub(crate) const ACCESS_KEYS for AccessConfig;
            /// Who may do what.
            pub struct AccessConfig $access
        }
        rocketmq_runtime::config_sections! {
            pub(crate) const TLS_KEYS for TlsConfig;
            /// TLS, on a server's ports and on its own connections.
            pub struct TlsConfig $tls
        }
    };
}

with_security_keys!([sections]);

/// What [`security_keys!`] expands to.
#[doc(hidden)]
pub mod expansion {
    pub use rocketmq_runtime::config::Key;

    pub const ACCESS: &[Key<super::AccessConfig>] = super::ACCESS_KEYS;
    pub const TLS: &[Key<super::TlsConfig>] = super::TLS_KEYS;

    pub fn parse<V: super::Value>(text: &str) -> Option<V> {
        V::parse(text)
    }
}

/// Apache's security keys that are accepted only with the value that asks for what happens anyway.
pub const REFUSED_KEYS: Foreign = Foreign {
    treatment: Treatment::Refused,
    reason: "docs/security.md has the security settings, and this is none of them",
    names: "authenticationProvider=org.apache.rocketmq.auth.authentication.provider.DefaultAuthenticationProvider
            authorizationProvider=org.apache.rocketmq.auth.authorization.provider.DefaultAuthorizationProvider
            useTLS=false tls.server.authClient=true tls.client.authServer=true tls.config.file
            tls.ciphers tls.protocols tls.server.keyPassword tls.client.keyPassword",
};

/// Apache's security keys that choose among its ways to store users and cache decisions.
pub const INAPPLICABLE_KEYS: Foreign = Foreign {
    treatment: Treatment::NotApplicable,
    reason: "Users are kept in one way, and every request is checked",
    names: "authenticationMetadataProvider authorizationMetadataProvider authenticationStrategy
            authorizationStrategy userCache* aclCache* statefulAuth*",
};

named! {
    /// Which connections a port takes.
    TlsMode {
        /// Plain text only.
        Disabled = "disabled",
        /// Both, since the official clients differ in their defaults.
        Permissive = "permissive",
        /// TLS only.
        Enforcing = "enforcing",
    }

    /// Whether clients must show a certificate.
    ClientAuth {
        /// None is asked for.
        None = "none",
        /// One that is shown must be valid.
        Optional = "optional",
        /// Each must show a valid one.
        Require = "require",
    }
}

config_value! {
    Algorithm: "`HmacSHA1`, `HmacSHA256` or `HmacMD5`",
    AddressList: "IP addresses and patterns, joined by `;`",
    TlsMode: "`disabled`, `permissive` or `enforcing`",
    ClientAuth: "`none`, `optional` or `require`",
}

/// Any text is accepted here, because the error for a bad value would quote it.
impl Value for Secret {
    fn expected() -> String {
        "text that is never shown".into()
    }

    fn parse(text: &str) -> Option<Self> {
        Some(text.into())
    }

    fn print(&self) -> String {
        format!("{self:?}")
    }
}
