//! The broker's tables in `docs/configuration.md`.

use rocketmq_runtime::config::Treatment;
use rocketmq_runtime::observe::ObservabilityConfig;

use super::{BrokerConfig, LISTENER_SCHEMA, ListenerSection, LiveConfig, SCHEMA};

impl BrokerConfig {
    /// The Markdown that describes every key, in parts, each with its name.
    pub fn reference() -> [(&'static str, String); 7] {
        [
            ("observability keys", ObservabilityConfig::reference()),
            ("broker keys", SCHEMA.key_reference(&Self::default())),
            ("listener keys", LISTENER_SCHEMA.key_reference(&ListenerSection::default())),
            ("broker remote keys", format!("`{}`\n", LiveConfig::REMOTELY_SETTABLE.join("`, `"))),
            ("refused keys", SCHEMA.foreign_reference(Treatment::Refused)),
            ("unsupported keys", SCHEMA.foreign_reference(Treatment::Unsupported)),
            ("inapplicable keys", SCHEMA.foreign_reference(Treatment::NotApplicable)),
        ]
    }
}
