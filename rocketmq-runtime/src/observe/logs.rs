//! Log events on their way to an exporter.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use tokio::sync::{Mutex, OwnedMutexGuard};
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::layer::Context;

use super::export::{Sink, sink};
use super::queue::Queue;

/// Also how many events of the start-up are kept until the exporter runs.
const QUEUE: usize = 1024;
/// Keeps a batch below the 4 MiB that collectors accept.
const MAX_FIELD_BYTES: usize = 2048;
/// An export logs under these, and exporting that would never end.
const TRANSPORT: [&str; 6] = ["h2", "hyper", "tonic", "tower", "rustls", "opentelemetry"];

#[derive(Debug)]
pub(super) struct LogEvent {
    pub time: SystemTime,
    pub level: Level,
    pub target: &'static str,
    pub message: String,
    pub fields: Vec<(&'static str, String)>,
}

impl Visit for LogEvent {
    fn record_str(&mut self, field: &Field, value: &str) {
        let value = value[..value.floor_char_boundary(MAX_FIELD_BYTES)].to_owned();
        match field.name() {
            "message" => self.message = value,
            name => self.fields.push((name, value)),
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}

/// The layer of a `tracing` subscriber from which `observability.logs.exporter` takes its events.
/// [`TelemetryRuntimeGuard::install`](crate::TelemetryRuntimeGuard::install) adds one, and a host
/// with its own subscriber does so itself.
#[derive(Debug)]
pub struct LogTap {
    queue: Arc<Queue<LogEvent>>,
    reader: Arc<Mutex<()>>,
}

impl Default for LogTap {
    fn default() -> Self {
        Self { queue: Queue::new(QUEUE).into(), reader: Arc::default() }
    }
}

impl LogTap {
    /// The events of the current subscriber, which are the caller's while it holds the guard.
    pub(super) fn claim() -> Result<(Arc<Queue<LogEvent>>, OwnedMutexGuard<()>), &'static str> {
        tracing::dispatcher::get_default(|subscriber| {
            let tap = (subscriber.downcast_ref::<Self>()).ok_or(
                "`observability.logs.exporter` needs a `LogTap` in the `tracing` subscriber",
            )?;
            let taken =
                |_| "`observability.logs.exporter`: another server exports this log already";
            Ok((tap.queue.clone(), tap.reader.clone().try_lock_owned().map_err(taken)?))
        })
    }
}

impl<S: Subscriber> Layer<S> for LogTap {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let (level, target) = (*event.metadata().level(), event.metadata().target());
        if !TRANSPORT.iter().any(|name| target.starts_with(name)) {
            self.queue.push_with(|| {
                let (time, message, fields) = (SystemTime::now(), String::new(), Vec::new());
                let mut copy = LogEvent { time, level, target, message, fields };
                event.record(&mut copy);
                copy
            });
        }
    }
}

/// A line of JSON for each event.
pub(super) fn to_standard_output() -> Sink<Vec<LogEvent>> {
    sink(|events: Vec<LogEvent>| async {
        let line = |LogEvent { time, level, target, message, fields }| {
            let event = serde_json::json!({
                "time": time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64,
                "level": level.as_str(),
                "target": target,
                "message": message,
                "fields": BTreeMap::from_iter(fields),
            });
            format!("{event}\n")
        };
        let lines: String = events.into_iter().map(line).collect();
        Ok(io::stdout().write_all(lines.as_bytes())?)
    })
}

#[cfg(test)]
mod tests {
    use tracing_subscriber::layer::SubscriberExt;

    use super::*;

    #[test]
    fn one_exporter_at_a_time_gets_the_events_even_those_before_its_start() {
        assert!(LogTap::claim().is_err());
        let subscriber = tracing_subscriber::Registry::default().with(LogTap::default());
        let _default = tracing::subscriber::set_default(subscriber);
        tracing::warn!(topic = "t", "{}", "é".repeat(MAX_FIELD_BYTES));
        tracing::warn!(target: "h2::codec", "of the export itself");

        let (queue, claim) = LogTap::claim().unwrap();
        let [event] = &queue.take(9)[..] else { panic!("not one event") };
        assert_eq!((event.message.len(), &*event.fields[0].1), (MAX_FIELD_BYTES, "t"));
        assert!(LogTap::claim().is_err());
        drop(claim);
        assert!(LogTap::claim().is_ok());
    }
}
