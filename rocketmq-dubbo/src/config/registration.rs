//! What a provider tells its registry.

use std::fmt;
use std::time::Duration;

use super::{
    ConfigError, LoadBalance, MAX_MILLIS, RegistryConfig, Section, check_ranges, choose, invalid,
    millis,
};

/// How a provider is registered.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RegisterMode {
    /// Both ways. Java 3 ignores the other kind once it has found one instance of an application.
    All,
    /// A URL for each service, which is what Java 2 looks for.
    Interface,
    /// One entry for the application, which consumers ask about its services.
    Instance,
}

/// What a provider's consumers must show. They find it in the registry.
#[derive(Clone, PartialEq, Eq)]
pub enum Token {
    /// A new one at each start.
    Random,
    /// This one.
    Fixed(String),
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Random { "Random" } else { "Fixed(..)" })
    }
}

/// What a provider registers, and where. Each field names its key under `dubbo.`.
#[derive(Debug, Clone)]
pub struct RegistrationConfig {
    /// `registry.address`, with `registry.group`, `.username`, `.password`, `.timeout`, `.session`.
    pub registry: RegistryConfig,
    /// `application.name`.
    pub application: String,
    /// `application.register-mode`.
    pub mode: RegisterMode,
    /// `registry.check`: whether the provider fails to start if it cannot register.
    pub check: bool,
    /// `ip-to-registry`: the host that consumers dial, if it is not the one that is listened on.
    pub host: Option<String>,
    /// `port-to-registry`: the same for `protocol.port`.
    pub port: Option<u16>,
    /// `provider.weight`: its share of the calls. Others have 100 unless they say otherwise.
    pub weight: Option<u32>,
    /// `provider.warmup`: how long that share takes to grow from nothing.
    pub warmup: Duration,
    /// `provider.tag`: keeps it for the calls that carry this tag.
    pub tag: Option<String>,
    /// `provider.token`: `true`, or the token.
    pub token: Option<Token>,
    /// `provider.timeout`, for consumers that set none.
    pub timeout: Option<Duration>,
    /// `provider.retries`, likewise. If unset, it is 0 for a service with a method that is not
    /// idempotent, since Java would repeat any call twice.
    pub retries: Option<u32>,
    /// `provider.loadbalance`, likewise.
    pub load_balance: Option<LoadBalance>,
}

impl RegistrationConfig {
    /// Registers an application both ways.
    pub fn new(registry: RegistryConfig, application: impl Into<String>) -> Self {
        Self {
            registry,
            application: application.into(),
            mode: RegisterMode::All,
            check: true,
            host: None,
            port: None,
            weight: None,
            warmup: Duration::ZERO,
            tag: None,
            token: None,
            timeout: None,
            retries: None,
            load_balance: None,
        }
    }

    /// `base`, overridden by the keys.
    pub(super) fn read(
        base: Option<Self>,
        keys: &mut Section<'_>,
    ) -> Result<Option<Self>, ConfigError> {
        let base = match (RegistryConfig::read(keys, "registry.address", None)?, base) {
            (Some(registry), Some(base)) => Self { registry, ..base },
            (Some(registry), None) => Self::new(registry, ""),
            (None, Some(base)) => base,
            (None, None) => {
                return keys.refuse_without("registry.address", Self::KEYS).map(|()| None);
            }
        };
        base.overridden_by(keys).map(Some)
    }

    const KEYS: &[&str] = &[
        "application.name",
        "application.register-mode",
        "registry.check",
        "registry.group",
        "registry.username",
        "registry.password",
        "registry.timeout",
        "registry.session",
        "provider.weight",
        "provider.warmup",
        "provider.tag",
        "provider.token",
        "provider.timeout",
        "provider.retries",
        "provider.loadbalance",
    ];

    fn overridden_by(mut self, keys: &mut Section<'_>) -> Result<Self, ConfigError> {
        for name in ["group", "username", "password", "timeout", "session"] {
            keys.get(&format!("registry.{name}"), |value| self.registry.set(name, value.into()))?;
        }
        let modes = [
            ("all", RegisterMode::All),
            ("interface", RegisterMode::Interface),
            ("instance", RegisterMode::Instance),
        ];
        let token = keys.get("provider.token", str::parse::<String>)?.map(|text| {
            match choose(&text, &[("true", true), ("default", true), ("false", false)]) {
                Ok(wanted) => wanted.then_some(Token::Random),
                Err(_) => Some(Token::Fixed(text)),
            }
        });
        Ok(Self {
            registry: self.registry,
            application: keys.get("application.name", str::parse)?.unwrap_or(self.application),
            mode: keys.choice("application.register-mode", &modes)?.unwrap_or(self.mode),
            check: keys.flag("registry.check")?.unwrap_or(self.check),
            host: keys.get("ip-to-registry", str::parse)?.or(self.host),
            port: keys.number("port-to-registry")?.or(self.port),
            weight: keys.number("provider.weight")?.or(self.weight),
            warmup: keys.millis("provider.warmup")?.unwrap_or(self.warmup),
            tag: keys.get("provider.tag", str::parse)?.or(self.tag),
            token: token.unwrap_or(self.token),
            timeout: keys.millis("provider.timeout")?.or(self.timeout),
            retries: keys.number("provider.retries")?.or(self.retries),
            load_balance: keys
                .choice("provider.loadbalance", LoadBalance::NAMES)?
                .or(self.load_balance),
        })
    }

    pub(super) fn validate(&self) -> Result<(), ConfigError> {
        self.registry.validate("dubbo.registry.", ["address", "timeout", "session"])?;
        check_name("dubbo.application.name", &self.application)?;
        self.tag.iter().try_for_each(|tag| check_name("dubbo.provider.tag", tag))?;
        if let Some(Token::Fixed(token)) = &self.token {
            check_token("dubbo.provider.token", token)?;
        }
        let most = i32::MAX as usize;
        check_ranges(
            "dubbo.",
            [
                ("port-to-registry", self.port.map_or(1, usize::from), 1..=65_535),
                ("provider.weight", self.weight.unwrap_or(0) as usize, 0..=most),
                ("provider.warmup", millis(self.warmup), 0..=MAX_MILLIS),
                ("provider.timeout", self.timeout.map_or(1, millis), 1..=MAX_MILLIS),
                ("provider.retries", self.retries.unwrap_or(0) as usize, 0..=100),
            ],
        )
    }
}

const NAME_RULE: &str = "a registry needs this, made of letters, digits, `-`, `.` and `_`";

/// Java's rule for what goes into a registered URL, which has no way to escape anything.
pub(crate) fn check_name(key: &str, name: &str) -> Result<(), ConfigError> {
    let allowed = |letter: char| letter.is_ascii_alphanumeric() || "-._".contains(letter);
    if !name.is_empty() && name.chars().all(allowed) {
        return Ok(());
    }
    Err(invalid(key, name, NAME_RULE))
}

pub(crate) fn check_token(key: &str, token: &str) -> Result<(), ConfigError> {
    check_name(key, token).map_err(|_| invalid(key, "...", NAME_RULE))
}
