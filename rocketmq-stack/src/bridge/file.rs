//! A bridge's keys in a server's configuration file.
//!
//! The Dubbo keys keep the names that they have in an application's properties, and are read by the
//! same code, so whatever a consumer or a provider can be told, a bridge can.

use std::collections::BTreeMap;

use rocketmq_client::{Credentials, Filter, Position};
use rocketmq_dubbo::config::ConfigError as DubboError;
use rocketmq_dubbo::{ConsumerConfig, Properties, ServiceKey};
use rocketmq_runtime::config::{Assignment, Bounded, ConfigError, Format, Key, Schema, Source};
use rocketmq_runtime::config_sections;

use super::{BridgeConfig, Deliver, Publish};

const DELIVER: &str = "bridge.deliver.";
const PLANE: &str = "reactor.dubbo.native-async-transport";

config_sections! {
    const KEYS for Section;

    /// What a bridge has once.
    pub struct Section {
        /// With authentication on, the user that the bridge acts as.
        "bridge.accessKey" => access_key: Option<String> = "",
        /// Its password.
        "bridge.secretKey" => secret_key: Option<String> = "",
        /// The topics that callers may send to, separated by commas. `*` is all but those of
        /// retries and dead letters. Unset, nothing is exported.
        "bridge.publish.topics" => topics: Option<String> = "",
        /// The name of your copy of the interface.
        "bridge.publish.interface" => interface: Option<String> = "",
        /// The export's group.
        "bridge.publish.serviceGroup" => service_group: Option<String> = "",
        /// Its version.
        "bridge.publish.serviceVersion" => service_version: Option<String> = "",
    }
}

config_sections! {
    const DELIVER_KEYS for DeliverSection;

    /// The fields of a [`Deliver`]. Those that are not set keep its defaults.
    pub struct DeliverSection {
        /// The topic to deliver. It is required.
        "topic" => topic: Option<String> = "",
        /// A filter by tags. Without it or `sql`, every message is delivered.
        "tags" => tags: Option<String> = "",
        /// A filter in SQL92.
        "sql" => sql: Option<String> = "",
        /// Whether a new group starts at the end, and not at the oldest message.
        "skipBacklog" => skips_backlog: bool = "false",
        /// The interface to call. It is required.
        "interface" => interface: Option<String> = "",
        /// The group of its export.
        "serviceGroup" => service_group: Option<String> = "",
        /// Its version.
        "serviceVersion" => service_version: Option<String> = "",
        /// The method to call. It is required.
        "method" => method: Option<String> = "",
        /// The Java type of its first parameter. `java.lang.String` takes the body as UTF-8, and
        /// any other type is built from the body as JSON.
        "parameter" => parameter: Option<String> = "",
        /// Whether a second parameter, a `Map<String, String>`, takes the message's properties.
        "withProperties" => with_properties: bool = "false",
        /// Whether each queue has one call at a time, with retries in place.
        "ordered" => ordered: bool = "false",
        /// Calls at once.
        "concurrency" => concurrency: Option<Bounded<1, 100_000>> = "",
        /// Retries before a dead letter.
        "maxRetries" => max_retries: Option<Bounded<0, 2_000_000_000>> = "",
        /// Milliseconds before a retry in place. Other retries follow the group's policy.
        "retryPauseMillis" => retry_pause: Option<Bounded<1, 3_600_000>> = "",
        /// Exception classes that make a dead letter at once, separated by commas. The exact class
        /// counts, also as a cause.
        "deadLetterOn" => dead_letter_on: Option<String> = "",
    }
}

impl BridgeConfig {
    /// Takes the keys under `bridge.`, `reactor.dubbo.` and `dubbo.` out of `file`, and leaves the
    /// rest for the broker. Without any, there is no bridge.
    pub fn take_from(file: &mut Source) -> Result<Option<Self>, ConfigError> {
        let mut config = Self::default();
        let [deliveries, own, consumer, provider] =
            [DELIVER, "bridge.", "reactor.dubbo.", "dubbo."].map(|prefix| take(file, prefix));
        if file.format == Format::Properties {
            [&deliveries, &own].into_iter().try_for_each(refuse_decoration)?;
        }
        for (group, keys) in by_group(&deliveries)? {
            config.deliveries.push(read_delivery(group, &keys)?);
        }
        config.read_own(&own)?;

        if config.deliveries.is_empty() {
            refuse_any(&consumer, "there is no `bridge.deliver.GROUP` that calls a provider")?;
        }
        if config.publish.is_none() {
            refuse_any(&provider, "`bridge.publish.topics` is not set, so nothing is exported")?;
            if config.deliveries.is_empty() {
                let idle = "the bridge neither delivers nor publishes";
                return refuse_any(&own, idle).map(|()| None);
            }
        }
        let mut properties = properties_of(&consumer);
        if properties.get(PLANE).is_none() {
            properties.set(PLANE, "tokio-demux");
        }
        config.consumer =
            ConsumerConfig::from_properties(&properties).map_err(locate(&consumer))?;
        config.provider =
            config.provider.overridden_by(&properties_of(&provider)).map_err(locate(&provider))?;
        Ok(Some(config))
    }

    /// The Markdown that describes the keys under `bridge.`, in parts, each with its name.
    pub fn reference() -> [(&'static str, String); 2] {
        let service = Publish::to(["*"]).service;
        let own = Section { interface: Some(service.interface().into()), ..Section::default() };
        let usual = Deliver::new("", "", service, "");
        let delivery = DeliverSection {
            parameter: Some(usual.parameter),
            concurrency: Bounded::new(usual.concurrency as u64),
            max_retries: Bounded::new(usual.max_retries.into()),
            retry_pause: Bounded::new(usual.retry_pause.as_millis() as u64),
            ..DeliverSection::default()
        };
        [
            ("bridge keys", Schema { keys: KEYS, foreign: &[] }.key_reference(&own)),
            ("delivery keys", Schema { keys: DELIVER_KEYS, foreign: &[] }.key_reference(&delivery)),
        ]
    }

    fn read_own(&mut self, keys: &Source) -> Result<(), ConfigError> {
        let Section { access_key, secret_key, topics, interface, service_group, service_version } =
            read(KEYS, keys)?;
        self.credentials = match (access_key, secret_key) {
            (Some(user), Some(password)) => Some(Credentials::new(user, password)),
            (None, None) => None,
            _ => return Err(about(keys, "`bridge.accessKey` and `bridge.secretKey` go together")),
        };
        if topics.is_none() && [&interface, &service_group, &service_version] != [&None; 3] {
            return Err(about(keys, "`bridge.publish` needs `topics`: a list, or `*`"));
        }
        self.publish = topics.map(|topics| {
            let usual = Publish::to(list(&topics));
            let interface = interface.as_deref().unwrap_or(usual.service.interface());
            Publish { service: service(interface, service_group, service_version), ..usual }
        });
        Ok(())
    }
}

fn read_delivery(group: &str, keys: &Source) -> Result<Deliver, ConfigError> {
    let section: DeliverSection = read(DELIVER_KEYS, keys)?;
    let fault =
        |problem: &dyn std::fmt::Display| about(keys, format!("`{DELIVER}{group}`: {problem}"));
    let (Some(topic), Some(interface), Some(method)) =
        (section.topic, section.interface, section.method)
    else {
        return Err(fault(&"it needs `topic`, `interface` and `method`"));
    };
    let filter = match (section.tags, section.sql) {
        (Some(_), Some(_)) => return Err(fault(&"it takes `tags` or `sql`, not both")),
        (None, Some(sql)) => Filter::sql(&sql),
        (tags, None) => Filter::tags(tags.as_deref().unwrap_or("*")),
    };
    let service = service(&interface, section.service_group, section.service_version);
    let usual = Deliver::new(group, &topic, service, &method);
    Ok(Deliver {
        filter: filter.map_err(|error| fault(&error))?,
        start: if section.skips_backlog { Position::End } else { Position::Start },
        parameter: section.parameter.unwrap_or(usual.parameter),
        with_properties: section.with_properties,
        ordered: section.ordered,
        concurrency: section.concurrency.map_or(usual.concurrency, |it| it.get() as usize),
        max_retries: section.max_retries.map_or(usual.max_retries, |it| it.get() as u32),
        retry_pause: section.retry_pause.map_or(usual.retry_pause, Bounded::millis),
        dead_letter_on: list(&section.dead_letter_on.unwrap_or_default()),
        ..usual
    })
}

/// The part of `file` under `prefix`. Its keys are spelled in full, as in TOML, in either format.
fn take(file: &mut Source, prefix: &str) -> Source {
    let assignments = file.assignments.extract_if(.., |it| it.key.starts_with(prefix)).collect();
    Source { path: file.path.clone(), format: Format::Toml, assignments }
}

/// The assignments to `bridge.deliver.GROUP.KEY`, as `KEY` by `GROUP`.
fn by_group(all: &Source) -> Result<BTreeMap<&str, Source>, ConfigError> {
    let mut groups = BTreeMap::new();
    for assignment in &all.assignments {
        let Some((group, key)) = assignment.key[DELIVER.len()..].split_once('.') else {
            let rule =
                format!("a delivery's keys go under its consumer group: `{DELIVER}GROUP.topic`");
            return Err(all.error(assignment, rule));
        };
        let empty =
            || Source { path: all.path.clone(), format: all.format, assignments: Vec::new() };
        let keys = groups.entry(group).or_insert_with(empty);
        keys.assignments.push(Assignment { key: key.into(), ..assignment.clone() });
    }
    Ok(groups)
}

fn read<C: Default>(keys: &'static [Key<C>], source: &Source) -> Result<C, ConfigError> {
    Ok(Schema { keys, foreign: &[] }.load(source, C::default())?.config)
}

/// In a properties file, quotes and a comment become part of the value: a tag that nothing has, or
/// a method that nobody serves.
fn refuse_decoration(keys: &Source) -> Result<(), ConfigError> {
    let is_decorated = |Assignment { key, value, .. }: &&Assignment| {
        key != "bridge.secretKey" && (value.starts_with('"') || value.contains(" #"))
    };
    keys.assignments.iter().find(is_decorated).map_or(Ok(()), |found| {
        Err(keys.error(found, format!("`{}` takes no quotes, and no comment after it", found.key)))
    })
}

fn refuse_any(keys: &Source, why: &str) -> Result<(), ConfigError> {
    let refuse =
        |first: &Assignment| Err(about(keys, format!("`{}` has no effect: {why}", first.key)));
    keys.assignments.first().map_or(Ok(()), refuse)
}

/// A fault of a whole section, at its first line.
fn about(keys: &Source, problem: impl std::fmt::Display) -> ConfigError {
    let line = keys.assignments.first().map(|first| first.line);
    ConfigError { file: Some(keys.path.clone()), line, ..ConfigError::new(problem) }
}

/// Gives a Dubbo error the line of the key that it names.
fn locate(keys: &Source) -> impl Fn(DubboError) -> ConfigError {
    |error| {
        let key = match &error {
            DubboError::Invalid { key, .. } | DubboError::Unknown(key) => key.as_str(),
            _ => "",
        };
        let named = keys.assignments.iter().find(|assignment| assignment.key == key);
        named.map_or_else(|| about(keys, &error), |assignment| keys.error(assignment, &error))
    }
}

fn properties_of(keys: &Source) -> Properties {
    keys.assignments.iter().map(|it| (&it.key, &it.value)).collect()
}

fn service(interface: &str, group: Option<String>, version: Option<String>) -> ServiceKey {
    let key = ServiceKey::new(interface).with_group(&group.unwrap_or_default());
    key.with_version(&version.unwrap_or_default())
}

fn list(text: &str) -> Vec<String> {
    text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(String::from).collect()
}
