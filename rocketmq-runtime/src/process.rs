//! What every binary does around its service: the runtime, the environment, signals, probes and
//! the exit code. Libraries have no business here.
//!
//! ```no_run
//! use rocketmq_runtime::process::{self, Environment, Process};
//!
//! fn main() -> std::process::ExitCode {
//!     process::main("example", async {
//!         let process = Process::start(&Environment::of_process(), &[])?;
//!         // Pass `process.context` to the service, and run it with `process.lifecycle.run(..)`.
//!         Ok(())
//!     })
//! }
//! ```

use std::{
    collections::BTreeMap,
    error::Error,
    fmt::Display,
    io::{self, Write},
    net::{IpAddr, SocketAddr},
    process::ExitCode,
    str::FromStr,
    thread::available_parallelism,
    time::Duration,
};

use tokio::runtime::Builder;

use crate::security::Protection;
use crate::{
    BoxError, DEFAULT_SHUTDOWN_TIMEOUT, LogFilter, ServiceContext, ServiceLifecycle, listen,
    probes::Probes, security, telemetry::one_line,
};

/// `EX_SOFTWARE` of `sysexits.h`.
const EXIT_FAILURE: u8 = 70;

/// Runs `program` on a runtime that suits the machine. An error becomes one line on standard
/// error, beginning with `name`, and exit code 70.
pub fn main(name: &str, program: impl Future<Output = Result<(), BoxError>>) -> ExitCode {
    let cores = available_parallelism().map_or(1, usize::from);
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    keep_the_heap_small(cores);
    #[cfg(unix)]
    allow_all_open_files();
    let run = || {
        // On one core, handing work between threads is pure cost.
        let one_core = cores == 1;
        let mut builder =
            if one_core { Builder::new_current_thread() } else { Builder::new_multi_thread() };
        let runtime = builder.enable_all().build()?;
        let result = runtime.block_on(program);
        // What still runs has missed the shutdown deadline.
        runtime.shutdown_background();
        result
    };
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(io::stderr(), "{name}: {}", describe(&*error));
            ExitCode::from(EXIT_FAILURE)
        }
    }
}

/// Left alone, glibc gives each disk thread a heap of its own and keeps every large block that was
/// ever freed, which doubles a busy broker's memory.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code, reason = "the standard library has no way to tune the allocator")]
fn keep_the_heap_small(cores: usize) {
    let heaps = cores.try_into().unwrap_or(i32::MAX);
    // Above the largest reply to a pull, so that those need no system call.
    let own_mapping = 2 << 20;
    for (setting, value) in [
        (libc::M_ARENA_MAX, heaps),
        (libc::M_MMAP_THRESHOLD, own_mapping),
        (libc::M_TRIM_THRESHOLD, 2 * own_mapping),
    ] {
        // SAFETY: `mallopt` takes no pointer and refuses a bad value. It must not race with another
        // thread's allocations, and `main` calls this before the runtime starts any.
        unsafe { libc::mallopt(setting, value) };
    }
}

/// The usual soft limit, 1,024, is there for programs that call `select`. Each client takes a file.
#[cfg(unix)]
fn allow_all_open_files() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let limit = getrlimit(Resource::Nofile);
    // If the system refuses, the soft limit stays, and servers keep to it.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
}

/// Prints a line on standard output. Unlike `println!` it survives a reader that has gone.
pub fn print_line(line: impl Display) {
    let _ = writeln!(io::stdout(), "{line}");
}

/// An error and those of its causes that it does not already quote, on one line.
pub(crate) fn describe(error: &dyn Error) -> String {
    let causes =
        std::iter::successors(error.source(), |&cause| cause.source()).map(ToString::to_string);
    let text = causes.fold(error.to_string(), |text, cause| {
        if text.contains(&cause) { text } else { text + ": " + &cause }
    });
    one_line(&text)
}

/// An environment variable has a value that cannot be honoured.
#[derive(Debug, thiserror::Error)]
#[error("{name}: {problem}")]
pub struct EnvironmentError {
    name: &'static str,
    problem: String,
}

impl EnvironmentError {
    /// Says what is wrong with the variable `name`.
    pub fn new(name: &'static str, problem: impl Display) -> Self {
        Self { name, problem: problem.to_string() }
    }
}

/// Environment variables, read once, so that what depends on them can be tested.
#[derive(Clone, Default)]
pub struct Environment(BTreeMap<String, String>);

impl Environment {
    /// The variables of this process.
    pub fn of_process() -> Self {
        std::env::vars_os()
            .map(|(name, value)| (name.display().to_string(), value.display().to_string()))
            .collect()
    }

    /// The trimmed value of `name`, which may be empty.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|value| value.trim())
    }

    /// The trimmed value of `name`. A blank one counts as unset.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.get(name).filter(|value| !value.is_empty())
    }

    /// The parsed value of `name`. A blank one counts as unset.
    pub fn parse<T: FromStr<Err: Display>>(
        &self,
        name: &'static str,
    ) -> Result<Option<T>, EnvironmentError> {
        let parse = |text: &str| {
            text.parse().map_err(|why| EnvironmentError::new(name, format!("{text:?}: {why}")))
        };
        self.text(name).map(parse).transpose()
    }

    /// The log filter to start with: that of `--log-filter`, else `RUST_LOG`, else `configured`.
    pub fn log_filter(
        &self,
        flag: Option<&str>,
        configured: LogFilter,
    ) -> Result<LogFilter, BoxError> {
        match flag {
            Some(text) => {
                Ok(text.parse().map_err(|why| format!("--log-filter: {text:?}: {why}"))?)
            }
            None => Ok(self.parse("RUST_LOG")?.unwrap_or(configured)),
        }
    }

    fn shutdown_timeout(&self) -> Result<Duration, EnvironmentError> {
        const NAME: &str = "ROCKETMQ_SHUTDOWN_TIMEOUT_SECONDS";
        match self.parse(NAME)? {
            None => Ok(DEFAULT_SHUTDOWN_TIMEOUT),
            Some(seconds @ 1..=300) => Ok(Duration::from_secs(seconds)),
            Some(seconds) => {
                Err(EnvironmentError::new(NAME, format!("{seconds} is not between 1 and 300")))
            }
        }
    }

    fn drain_on_get(&self) -> Result<bool, EnvironmentError> {
        const NAME: &str = "ROCKETMQ_HEALTH_DRAIN_METHODS";
        let methods = self.text(NAME).unwrap_or("POST");
        match methods.replace(' ', "").to_ascii_uppercase().as_str() {
            "POST" => Ok(false),
            "GET,POST" | "POST,GET" => Ok(true),
            _ => Err(EnvironmentError::new(
                NAME,
                format!("{methods:?} is neither POST nor GET,POST"),
            )),
        }
    }
}

impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for Environment {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(variables: I) -> Self {
        Self(variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}

/// A process that is ready to start its service.
#[derive(Debug)]
pub struct Process {
    /// Told of SIGINT, SIGTERM and `/drainz`, and watched by the probes.
    pub lifecycle: ServiceLifecycle,
    /// The runtime of the process.
    pub context: ServiceContext,
}

impl Process {
    /// Checks the security profile against `binds`, the addresses that the service will listen
    /// on. Then catches signals and, if `ROCKETMQ_HEALTH_BIND_ADDR` is set, serves the probes.
    pub fn start(environment: &Environment, binds: &[IpAddr]) -> Result<Self, BoxError> {
        Self::start_with(environment, binds, Protection::Open)
    }

    /// The same for a service that may have `protection`.
    pub fn start_with(
        environment: &Environment,
        binds: &[IpAddr],
        protection: Protection,
    ) -> Result<Self, BoxError> {
        let lifecycle = ServiceLifecycle::new(environment.shutdown_timeout()?);
        let probes =
            Probes { lifecycle: lifecycle.clone(), drain_on_get: environment.drain_on_get()? };
        let probe_address: Option<SocketAddr> = environment.parse("ROCKETMQ_HEALTH_BIND_ADDR")?;
        let binds: Vec<_> =
            binds.iter().copied().chain(probe_address.map(|address| address.ip())).collect();
        security::check_profile(environment, &binds, protection)?;

        let context = ServiceContext::current();
        let tasks = context.child("process");
        let (signal, stopped) = (stop_signal()?, lifecycle.clone());
        tasks.spawn_until_stopped(async move {
            let name = signal.await;
            tracing::info!("stopping on {name}");
            stopped.request_shutdown();
        });
        if let Some(address) = probe_address {
            let (listener, address) = listen("health probe", address)?;
            tracing::info!("health probes on http://{address}");
            probes.serve(listener, &tasks);
        }
        Ok(Self { lifecycle, context })
    }
}

/// Catches the signals now, and resolves to the name of the first that arrives.
#[cfg(unix)]
fn stop_signal() -> io::Result<impl Future<Output = &'static str>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => "SIGINT",
            _ = terminate.recv() => "SIGTERM",
        }
    })
}

#[cfg(windows)]
fn stop_signal() -> io::Result<impl Future<Output = &'static str>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move {
        interrupt.recv().await;
        "Ctrl-C"
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_flag_outranks_rust_log_which_outranks_the_file() {
        let filter = |environment: &Environment, flag| {
            environment.log_filter(flag, "error".parse().unwrap()).unwrap().to_string()
        };
        let with_rust_log = Environment::from_iter([("RUST_LOG", "debug")]);
        assert_eq!(filter(&with_rust_log, Some("trace")), "trace");
        assert_eq!(filter(&with_rust_log, None), "debug");
        assert_eq!(filter(&Environment::default(), None), "error");
    }

    #[test]
    fn a_bad_variable_is_refused_by_name_before_anything_starts() {
        for variable in [
            ("ROCKETMQ_SHUTDOWN_TIMEOUT_SECONDS", "0"),
            ("ROCKETMQ_SHUTDOWN_TIMEOUT_SECONDS", "301"),
            ("ROCKETMQ_HEALTH_BIND_ADDR", "5558"),
            ("ROCKETMQ_HEALTH_DRAIN_METHODS", "PUT"),
        ] {
            let error =
                Process::start(&Environment::from_iter([variable]), &[]).unwrap_err().to_string();
            assert!(error.starts_with(variable.0), "{error}");
        }
    }
}
