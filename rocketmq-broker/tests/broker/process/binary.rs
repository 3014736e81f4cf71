//! `rocketmq-broker-rust`: its flags, their precedence and its exit codes.

use std::fs;
use std::process::Stdio;

use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use super::cluster::*;

/// A working directory for the binary, with `conf/broker.toml` and `java.conf` in it.
struct Home(TempDir);

impl Home {
    fn new() -> Self {
        let home = Self(tempfile::tempdir().unwrap());
        fs::create_dir(home.0.path().join("conf")).unwrap();
        home.write("conf/broker.toml", "[broker]\nnamesrvAddr = 'toml:1'\n");
        home.write("java.conf", "namesrvAddr=java:1\ndeleteWhen=04\n");
        home
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.0.path().join(name), text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    /// Words like `NAME=value` are variables, and the others are arguments.
    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_rocketmq-broker-rust"));
        command.current_dir(&self.0).env_clear().kill_on_drop(true);
        for word in line.split_whitespace() {
            match word.split_once('=') {
                Some((name, value)) => command.env(name, value),
                None => command.arg(word),
            };
        }
        command
    }

    /// The exit code, and the output if that is 0 or else the errors.
    async fn run(&self, line: &str) -> (i32, String) {
        let output = self.command(line).output().await.unwrap();
        let text = if output.status.success() { output.stdout } else { output.stderr };
        (output.status.code().unwrap(), String::from_utf8(text).unwrap())
    }
}

#[tokio::test]
async fn name_servers_come_from_the_flag_the_variable_the_file_or_the_default_in_that_order() {
    let home = Home::new();
    for (line, chosen) in [
        ("-p -c java.conf NAMESRV_ADDR=variable:1 -n flag:1;flag:2", "flag:1;flag:2"),
        ("-p -c java.conf NAMESRV_ADDR=variable:1", "variable:1"),
        ("-p -c java.conf NAMESRV_ADDR=", "127.0.0.1:9876"),
        ("-m -c java.conf ROCKETMQ_HOME=.", "java:1"),
        ("-m ROCKETMQ_HOME=.", "toml:1"),
        ("-m", "127.0.0.1:9876"),
    ] {
        let (code, printed) = home.run(line).await;
        assert!(
            code == 0 && printed.contains(&format!("\nbroker.namesrvAddr={chosen}\n")),
            "{line}: {printed}"
        );
        assert_eq!(printed.contains("transactionCheckMax"), line.starts_with("-p"));
    }
    assert!(!home.0.path().join("rocketmq-data").exists());
}

#[tokio::test]
async fn apaches_properties_leave_a_conversion_report_even_when_only_printed() {
    let home = Home::new();
    home.write("odd.txt", &home.read("java.conf"));
    assert!(home.run("-p -c java.conf").await.1.contains("# `deleteWhen` has no effect"));
    assert_eq!(
        home.run("-p -c odd.txt --config-format properties --conversion-report odd.json").await.0,
        0
    );
    assert!(home.read("java.conversion.json").contains(r#""originalKey": "deleteWhen""#));
    assert_eq!(home.read("odd.json"), home.read("java.conversion.json"));
}

#[tokio::test]
async fn the_exit_code_is_0_for_information_2_for_usage_and_70_for_the_rest() {
    let (home, (_reserved, dead)) = (Home::new(), dead_port());
    home.write("wrong.toml", "listenPort = 1");
    home.write("free.conf", "listenPort=0");
    home.write("open.conf", "listenPort=0\nbindAddress=0.0.0.0");
    let loopback_only = "ROCKETMQ_SECURITY_PROFILE=development-insecure-loopback";
    for (line, code, text) in [
        ("--help", 0, "--printImportantConfig"),
        ("-V", 0, env!("CARGO_PKG_VERSION")),
        ("--version --verbose", 0, "features: local_file_store"),
        ("-p -c wrong.toml", 70, "unknown key `listenPort`"),
        ("--nonsense", 2, "--nonsense"),
        ("-p -m", 2, "cannot be used with"),
        ("-p -n nowhere", 70, "--namesrvAddr"),
        ("-p ROCKETMQ_HOME=", 70, "ROCKETMQ_HOME"),
        ("-p -c missing.toml", 70, "missing.toml"),
        ("-p -c java.conf --conversion-report no/such/place.json", 70, "no/such/place.json"),
        ("-p -c java.conf --conversion-report ./java.conf", 70, "the configuration file itself"),
        (&format!("-c free.conf -n {dead} --log-filter a[b]"), 70, "--log-filter"),
        (&format!("-c open.conf -n {dead} {loopback_only}"), 70, "forbids listening on 0.0.0.0"),
        (
            &format!("-c free.conf -n {dead} {loopback_only}"),
            70,
            "cannot register with any name server",
        ),
    ] {
        let (found, output) = home.run(line).await;
        assert!(found == code && output.contains(text), "{line}: {found} {output}");
        assert!(code != 70 || output.lines().count() == 1, "{line}: {output}");
    }
}

#[tokio::test]
async fn the_verbose_version_names_the_features_that_were_built() {
    let (_, printed) = Home::new().run("--version --verbose").await;
    for (feature, is_built) in [
        ("prometheus", cfg!(feature = "prometheus")),
        ("rocksdb_store", cfg!(feature = "rocksdb_store")),
        ("tieredstore", cfg!(feature = "tieredstore")),
    ] {
        assert_eq!(printed.contains(feature), is_built, "{feature}: {printed}");
    }
}

#[tokio::test]
async fn it_registers_logs_under_its_root_and_follows_the_filter_in_its_file() {
    let (home, server) = (Home::new(), name_server_on(0));
    let file = |filter: &str| {
        let broker = "[broker]\nlistenPort = 0\nstorePathRootDir = 'root'\n[store]\nstorePathRootDir = 'data'";
        format!("{broker}\n[logging]\nfilter = '{filter}'\nreload.enabled = true\n")
    };
    let log = || {
        let files = fs::read_dir(home.0.path().join("root/logs")).unwrap();
        files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()).collect::<String>()
    };
    home.write("conf/broker.toml", &file("error"));
    let mut command = home.command(&format!("ROCKETMQ_HOME=. -n {}", server.address()));
    let mut broker = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();

    let ready =
        BufReader::new(broker.stdout.as_mut().unwrap()).lines().next_line().await.unwrap().unwrap();
    let route = route(server.address(), "DefaultCluster").await;
    assert!(
        ready.ends_with(&format!("on {}, data in data", route.brokers[0].master().unwrap())),
        "{ready}"
    );
    assert_eq!(log(), "");

    home.write("conf/broker.toml", &file("warn"));
    eventually(async || log().contains("the log filter is now `warn`")).await;
}
