//! `rocketmq dubbo list`.

use std::collections::{BTreeMap, BTreeSet};

use rocketmq_stack::dubbo::Consumer;
use rocketmq_stack::dubbo::registry::{Level, Listing};
use rocketmq_stack::runtime::BoxError;

use crate::commands::output::{self, Table};

#[derive(clap::Args)]
pub struct Args {
    /// The registry: zookeeper://HOST:PORT or nacos://HOST:PORT
    #[arg(long, value_name = "URL")]
    registry: String,
    /// Show only this Java interface
    interface: Option<String>,
}

/// What the listings of one provider of one service say together.
#[derive(Default)]
struct Row {
    application: Option<String>,
    levels: BTreeSet<Level>,
    notes: BTreeSet<String>,
}

impl Row {
    fn add(&mut self, listing: &Listing) {
        let parameter = |name: &str| listing.endpoint.parameters.get(name);
        self.application = parameter("application").cloned();
        self.levels.insert(listing.level);
        let shown = ["dubbo.tag", "weight", "timeout", "retries", "loadbalance"];
        self.notes
            .extend(shown.iter().filter_map(|name| Some(format!("{name}={}", parameter(name)?))));
        // That there is a token, and never which.
        self.notes.extend(parameter("token").map(|_| "token".into()));
        self.notes.extend(listing.is_disabled().then(|| "disabled".into()));
    }
}

pub async fn run(args: Args) -> Result<(), BoxError> {
    let consumer = Consumer::new(super::with_registry(&args.registry)?)?;
    let survey = consumer.survey(args.interface.as_deref()).await?;
    consumer.close().await;

    let mut rows = BTreeMap::<_, Row>::new();
    for listing @ Listing { service, endpoint, .. } in &survey.listings {
        let provider = format!("{}://{}", endpoint.protocol, endpoint.address);
        rows.entry((service.interface(), service.to_string(), provider)).or_default().add(listing);
    }
    let mut table = Table::new(["service", "provider", "application", "level", "notes"]);
    for ((_, service, provider), Row { application, levels, notes }) in rows {
        let levels = Vec::from_iter(levels.iter().map(|level| format!("{level:?}").to_lowercase()));
        let (application, notes) = (output::maybe(application), Vec::from_iter(notes).join(" "));
        table.row([&service, &provider, &application, &levels.join(","), &notes]);
    }
    let mut text = table.or("No provider is registered.");
    text.extend(survey.problems.iter().map(|it| format!("Not shown: {}\n", output::line(it))));
    output::write(text.as_bytes()).map(drop)
}
