//! A server, and the commands that an operator types at it.

use std::process::{Output, Stdio};

use rocketmq_stack::client::Client;
use serde_json::Value;
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::time::timeout;

use crate::server::*;

pub const SECURED: &str = r#"
authenticationEnabled=true
authorizationEnabled=true
initAuthenticationUser={"username":"admin","password":"the password"}
"#;

pub struct Shell {
    pub server: Server,
    pub directory: TempDir,
    /// Who types, with the password.
    pub user: Option<(&'static str, String)>,
}

impl Shell {
    /// Starts a server with these properties.
    pub async fn with(settings: &str) -> Self {
        let directory = tempfile::tempdir().unwrap();
        std::fs::write(directory.path().join("broker.conf"), settings).unwrap();
        let server =
            Server::start(&mut rocketmq(directory.path(), &format!("{SERVE} -c broker.conf")))
                .await;
        let user = settings.contains(SECURED).then(|| ("admin", "the password".into()));
        Self { server, directory, user }
    }

    pub fn client(&self) -> Client {
        Client::new(self.server.address("name server")).unwrap()
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = rocketmq(self.directory.path(), line);
        command.env("NAMESRV_ADDR", self.server.address("name server"));
        if let Some((user, password)) = &self.user {
            command.env("ROCKETMQ_ACCESS_KEY", user).env("ROCKETMQ_SECRET_KEY", password);
        }
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub async fn run(&self, line: &str, input: &[u8]) -> Output {
        let mut child = self.command(line).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input).await.unwrap();
        timeout(PATIENCE, child.wait_with_output()).await.expect(line).unwrap()
    }

    /// What a command that succeeds prints.
    pub async fn pipe(&self, line: &str, input: &[u8]) -> Vec<u8> {
        let output = self.run(line, input).await;
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        output.stdout
    }

    pub async fn text(&self, line: &str) -> String {
        String::from_utf8(self.pipe(line, b"").await).unwrap()
    }

    pub async fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.text(&format!("{line} --json")).await).unwrap()
    }

    /// Checks that a command fails, and names `cause`.
    pub async fn refuses(&self, line: &str, cause: &str) {
        let output = self.run(line, b"").await;
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && errors.contains(cause), "{line}: {errors}");
    }
}
