//! The real `rocketmq` process, for tests.

use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::time::timeout;

pub const PATIENCE: Duration = Duration::from_secs(60);
pub const SERVE: &str = "serve --port 0 --namesrv-port 0";

/// `rocketmq` with these arguments, in `directory`, logging only warnings.
pub fn rocketmq(directory: &Path, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_rocketmq"));
    command
        .args(arguments.split(' '))
        .current_dir(directory)
        .env_clear()
        .env("RUST_LOG", "warn")
        .kill_on_drop(true);
    command
}

/// A process that has printed its ready line. Dropping it kills it.
pub struct Server {
    pub child: Child,
    pub ready_line: String,
}

impl Server {
    pub async fn start(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let ready_line =
            timeout(PATIENCE, lines.next_line()).await.unwrap().unwrap().expect("it did not start");
        Self { child, ready_line }
    }

    /// The address that follows `label` in the ready line.
    pub fn address(&self, label: &str) -> &str {
        let (_, rest) =
            self.ready_line.split_once(&format!("{label} on ")).expect(&self.ready_line);
        rest.split([',', ' ']).next().unwrap()
    }

    pub fn broker(&self) -> &str {
        self.address("broker-a")
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_raw(self.child.id().unwrap() as i32).unwrap(), signal).unwrap();
    }

    pub async fn wait(mut self) -> ExitStatus {
        timeout(PATIENCE, self.child.wait()).await.unwrap().unwrap()
    }
}
