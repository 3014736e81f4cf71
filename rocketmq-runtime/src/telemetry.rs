//! Logging: to standard error and, if asked, to one file a day. The filter can change while running.

use std::{
    fmt,
    io::{self, stderr},
    path::{Path, PathBuf},
    str::FromStr,
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;
use tracing::{field::Field, level_filters::LevelFilter};
use tracing_appender::rolling::{RollingFileAppender, Rotation};
use tracing_subscriber::{
    Registry,
    field::MakeExt,
    filter::Targets,
    fmt::{format, layer},
    layer::SubscriberExt,
    reload,
};

use crate::create_directory;

const DAYS_OF_LOGS: usize = 14;

/// Which events are logged: a level, or directives such as `warn,rocketmq_store=debug`.
/// Without a bare level, targets that are not named log warnings and errors.
#[derive(Clone, Debug, PartialEq)]
pub struct LogFilter(Targets);

impl FromStr for LogFilter {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let directives: Vec<_> =
            text.split(',').map(str::trim).filter(|part| !part.is_empty()).collect();
        // `Targets` would take any other text for the name of a target, and so match nothing.
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "_:=".contains(c);
        let plain = directives.iter().all(|directive| directive.chars().all(is_plain));
        match directives.join(",").parse::<Targets>() {
            Ok(targets) if plain && !directives.is_empty() => {
                let level = targets.default_level().unwrap_or(LevelFilter::WARN);
                Ok(Self(targets.with_default(level)))
            }
            _ => {
                Err("expected a level or directives, such as `info` or `warn,rocketmq_store=debug`"
                    .into())
            }
        }
    }
}

impl LogFilter {
    /// The level of the targets that it does not name.
    pub fn level(&self) -> LevelFilter {
        self.0.default_level().unwrap_or(LevelFilter::WARN)
    }
}

impl Default for LogFilter {
    fn default() -> Self {
        Self(Targets::new().with_default(LevelFilter::INFO))
    }
}

impl fmt::Display for LogFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Logging could not be set up.
#[derive(Debug, thiserror::Error)]
pub enum TelemetryError {
    /// The directory is not writable.
    #[error("cannot write logs in {}: {source}", directory.display())]
    Directory {
        /// Where the files were to go.
        directory: PathBuf,
        /// Why they cannot.
        source: io::Error,
    },
    /// The process has a logger already; use [`TelemetryRuntimeGuard::inherited`].
    #[error("a logger is already installed in this process")]
    AlreadyInstalled,
}

/// A service's hold on the logging of its process.
#[derive(Clone, Debug)]
pub struct TelemetryRuntimeGuard {
    filters: Option<Arc<Mutex<Filters>>>,
}

#[derive(Debug)]
struct Filters {
    handle: reload::Handle<Targets, Registry>,
    lasting: LogFilter,
    /// While another filter stands in for that one, the task that will end it.
    stand_in: Option<AbortOnDropHandle<()>>,
}

impl Filters {
    fn restore(&mut self) -> bool {
        self.stand_in = None;
        self.handle.reload(self.lasting.0.clone()).is_ok()
    }
}

impl TelemetryRuntimeGuard {
    /// For a service inside a host: events go to whatever `tracing` subscriber the host has.
    pub fn inherited() -> Self {
        Self { filters: None }
    }

    /// For a binary: installs the logger of the process. With `files`, a directory and a name,
    /// events also go to `<directory>/<name>.<date>.log`.
    pub fn install(
        filter: LogFilter,
        files: Option<(&Path, &str)>,
    ) -> Result<Self, TelemetryError> {
        let files = files.map(|(directory, name)| daily_files(directory, name)).transpose()?;
        let (filter, guard) = Self::reloadable(filter);
        let fields = || format::debug_fn(write_field).delimited(" ");
        let subscriber = Registry::default()
            .with(filter)
            .with(layer().fmt_fields(fields()).log_internal_errors(false).with_writer(stderr))
            .with(files.map(|files| {
                layer().fmt_fields(fields()).log_internal_errors(false).with_writer(files)
            }));
        #[cfg(feature = "otel-logs")]
        let subscriber = subscriber.with(crate::observe::LogTap::default());
        tracing::subscriber::set_global_default(subscriber)
            .map_err(|_| TelemetryError::AlreadyInstalled)?;
        Ok(guard)
    }

    fn reloadable(lasting: LogFilter) -> (reload::Layer<Targets, Registry>, Self) {
        let (layer, handle) = reload::Layer::new(lasting.0.clone());
        let filters = Mutex::new(Filters { handle, lasting, stand_in: None });
        (layer, Self { filters: Some(filters.into()) })
    }

    /// Replaces the lasting filter. Like the next two it returns false, and changes nothing, if
    /// logging is the host's.
    pub fn set_filter(&self, filter: LogFilter) -> bool {
        let Some(mut filters) = self.filters.as_ref().map(|it| it.lock()) else { return false };
        filters.lasting = filter;
        filters.stand_in.is_some() || filters.restore()
    }

    /// Puts `filter` in the place of the lasting one for `term`, which the current runtime times.
    pub fn set_filter_for(&self, filter: LogFilter, term: Duration) -> bool {
        let Some(mut filters) = self.filters.as_ref().map(|it| it.lock()) else { return false };
        let (this, end) = (self.clone(), tokio::time::sleep(term));
        filters.stand_in = Some(AbortOnDropHandle::new(tokio::spawn(async move {
            end.await;
            this.restore_filter();
            tracing::warn!("the temporary log filter has expired");
        })));
        filters.handle.reload(filter.0).is_ok()
    }

    /// Returns to the lasting filter now.
    pub fn restore_filter(&self) -> bool {
        self.filters.as_ref().is_some_and(|filters| filters.lock().restore())
    }
}

fn daily_files(directory: &Path, name: &str) -> Result<RollingFileAppender, TelemetryError> {
    let daily =
        RollingFileAppender::builder().rotation(Rotation::DAILY).max_log_files(DAYS_OF_LOGS);
    create_directory(directory)
        .and_then(|()| {
            daily
                .filename_prefix(name)
                .filename_suffix("log")
                .build(directory)
                .map_err(io::Error::other)
        })
        .map_err(|source| TelemetryError::Directory { directory: directory.to_owned(), source })
}

fn write_field(
    writer: &mut format::Writer<'_>,
    field: &Field,
    value: &dyn fmt::Debug,
) -> fmt::Result {
    if field.name() != "message" {
        write!(writer, "{field}=")?;
    }
    writer.write_str(&one_line(&format!("{value:?}")))
}

/// Escapes control characters, so that a client's text can forge no line and steer no terminal.
pub(crate) fn one_line(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() { line.extend(c.escape_default()) } else { line.push(c) }
    }
    line
}

#[cfg(test)]
mod tests {
    use tracing::Level;

    use super::*;

    #[test]
    fn a_filter_that_names_one_target_still_shows_the_warnings_of_others() {
        let LogFilter(targets) = "rocketmq_store=debug, ".parse().unwrap();
        assert!(targets.would_enable("rocketmq_store::log", &Level::DEBUG));
        assert!(targets.would_enable("rocketmq_broker", &Level::WARN));
        assert!(!targets.would_enable("rocketmq_broker", &Level::INFO));
    }

    #[test]
    fn a_filter_that_would_match_nothing_is_refused() {
        for text in ["", "store=loud", "store[span]=debug", "info debug"] {
            assert!(text.parse::<LogFilter>().is_err(), "{text}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_temporary_filter_gives_way_to_the_latest_lasting_one_when_its_own_term_ends() {
        let (layer, guard) = TelemetryRuntimeGuard::reloadable(LogFilter::default());
        let level = || layer.handle().with_current(Targets::default_level).unwrap().unwrap();
        let seconds = Duration::from_secs;

        assert!(guard.set_filter_for("trace".parse().unwrap(), seconds(60)));
        assert!(guard.set_filter_for("debug".parse().unwrap(), seconds(90)));
        assert!(guard.set_filter("error".parse().unwrap()));
        tokio::time::sleep(seconds(89)).await;
        assert_eq!(level(), Level::DEBUG);
        tokio::time::sleep(seconds(2)).await;
        assert_eq!(level(), Level::ERROR);
    }

    #[test]
    fn control_characters_are_logged_as_text() {
        assert_eq!(one_line("é\nINFO \x1b[2J"), r"é\nINFO \u{1b}[2J");
    }
}
