//! `plain_acl.yml`, the accounts of RocketMQ 4, as users and policies that decide the same.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rocketmq_common::name::TRACE_TOPIC;
use rocketmq_runtime::config::{ConfigError, decode_text, untab_yaml};

use super::roster::Account;
use super::yaml::{self, Fault, Node};
use crate::{Action, AddressList, Entry, Policy, PolicyType, UserType};

const MAX_FILE_BYTES: u64 = 8 << 20;
const MAX_ENTRIES: usize = 200_000;
const MAX_DIRECTORY_DEPTH: usize = 8;

/// Each file with its bytes.
pub(super) type Contents = Vec<(PathBuf, Vec<u8>)>;

/// What the files add up to.
#[derive(Clone, Default)]
pub(super) struct Imported {
    /// Addresses that need no credentials.
    pub trusted: Vec<AddressList>,
    pub accounts: BTreeMap<String, Arc<Account>>,
    entries: usize,
}

fn error(path: &Path, line: Option<usize>, problem: impl ToString) -> ConfigError {
    ConfigError { file: Some(path.into()), line, problem: problem.to_string() }
}

/// Reads files, and the `.yml` and `.yaml` files under directories in the order of their names.
pub(super) fn read(paths: &[PathBuf]) -> Result<Contents, ConfigError> {
    let mut contents = Vec::new();
    paths.iter().try_for_each(|path| gather(path, 0, &mut contents))?;
    Ok(contents)
}

/// Whether `path` is a sound ACL file.
pub(crate) fn check(path: &Path) -> Result<(), ConfigError> {
    Imported::parse(&read(&[path.into()])?).map(drop)
}

fn gather(path: &Path, depth: usize, contents: &mut Contents) -> Result<(), ConfigError> {
    let unreadable = |cause: std::io::Error| error(path, None, cause);
    if path.is_dir() {
        if depth == MAX_DIRECTORY_DEPTH {
            return Err(error(
                path,
                None,
                format!("directories are nested more than {depth} deep"),
            ));
        }
        let entries = fs::read_dir(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        let mut entries = entries.map_err(unreadable)?;
        // Kubernetes keeps earlier versions of a mounted secret under hidden names.
        entries.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
        entries.sort_by_key(fs::DirEntry::file_name);
        return entries.iter().try_for_each(|entry| gather(&entry.path(), depth + 1, contents));
    }
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    if depth == 0 || extension == "yml" || extension == "yaml" {
        let mut bytes = Vec::new();
        let file = File::open(path).map_err(unreadable)?;
        if file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes).map_err(unreadable)? as u64
            > MAX_FILE_BYTES
        {
            return Err(error(path, None, "an ACL file may not be larger than 8 MiB"));
        }
        contents.push((path.into(), bytes));
    }
    Ok(())
}

impl Imported {
    pub fn parse(contents: &Contents) -> Result<Self, ConfigError> {
        let mut imported = Self::default();
        for (path, bytes) in contents {
            let text = decode_text(bytes).map_err(|cause| error(path, None, cause))?;
            imported
                .add(&untab_yaml(&text))
                .map_err(|(line, problem)| error(path, Some(line), problem))?;
        }
        Ok(imported)
    }

    fn add(&mut self, text: &str) -> Result<(), Fault> {
        let documents = yaml::parse(text)?;
        if documents.is_empty() {
            // An editor may be half-way through saving it.
            return Err((1, "the file is empty; `accounts: []` says that there are none".into()));
        }
        for document in documents {
            let [trusted, accounts, _] =
                document.fields(["globalWhiteRemoteAddresses", "accounts", "dataVersion"])?;
            for list in trusted.list()? {
                self.trusted.push(addresses(list)?);
            }
            accounts.list()?.iter().try_for_each(|account| self.add_account(account))?;
        }
        Ok(())
    }

    fn add_account(&mut self, node: &Node) -> Result<(), Fault> {
        let [name, secret, trusted, admin, any_topic, any_group, topics, groups] =
            node.fields([
                "accessKey",
                "secretKey",
                "whiteRemoteAddress",
                "admin",
                "defaultTopicPerm",
                "defaultGroupPerm",
                "topicPerms",
                "groupPerms",
            ])?;
        let (name, secret) = (name.text()?.trim(), secret.text()?);
        if name.is_empty() || secret.trim().is_empty() {
            return Err(node.fault("an account needs an `accessKey` and a `secretKey`"));
        }
        let user_type = match &*admin.text()?.to_ascii_lowercase() {
            "true" | "yes" | "on" => UserType::Super,
            "false" | "no" | "off" | "" => UserType::Normal,
            _ => return Err(admin.fault("`admin` is `true` or `false`")),
        };
        self.entries += topics.list()?.len() + groups.list()?.len() + 1;
        if self.entries > MAX_ENTRIES {
            return Err(
                node.fault(format!("there are more than {MAX_ENTRIES} accounts and permissions"))
            );
        }

        let trace = Entry::allow(&format!("Topic:{TRACE_TOPIC}"), &[Action::Pub]);
        let (mut custom, mut default) = (Vec::from_iter(trace.ok()), Vec::new());
        for (kind, any, named) in [("Topic", any_topic, topics), ("Group", any_group, groups)] {
            default.extend(allowance(&any, &format!("{kind}:*"), any.text()?)?);
            for line in named.list()? {
                let parts = line.text()?.split_once('=').filter(|(name, _)| !name.contains('*'));
                let (name, permission) = parts
                    .ok_or_else(|| line.fault("expected an exact name, `=` and a permission"))?;
                let resource = format!("{kind}:{name}");
                custom.extend(allowance(line, &resource, permission)?);
                // What a named permission leaves out is denied, whatever the default gives.
                default.push(
                    Entry::deny(&resource, &[Action::All]).map_err(|cause| line.fault(cause))?,
                );
            }
        }
        let policies = [(PolicyType::Custom, custom), (PolicyType::Default, default)]
            .map(|(policy_type, entries)| Policy { policy_type, entries });
        let account = Account {
            password: secret.into(),
            user_type,
            policies: Vec::from(policies).into(),
            trusted: addresses(&trusted)?,
            ..Account::default()
        };
        if self.accounts.contains_key(name) {
            tracing::warn!(
                line = node.line,
                "the ACL files repeat the account {name:?}; the first counts"
            );
        } else {
            self.accounts.insert(name.into(), account.into());
        }
        Ok(())
    }
}

fn addresses(node: &Node) -> Result<AddressList, Fault> {
    node.text()?.parse().map_err(|cause| node.fault(cause))
}

/// The entry for a permission such as `PUB|SUB`. `DENY` needs none.
fn allowance(node: &Node, resource: &str, permission: &str) -> Result<Option<Entry>, Fault> {
    let action = |word: &str| match word.trim() {
        "PUB" => Some(Action::Pub),
        "SUB" => Some(Action::Sub),
        "GET" => Some(Action::Get),
        _ => None,
    };
    let actions: Option<Vec<_>> = permission.split('|').map(action).collect();
    if actions.is_none() && !matches!(permission.trim(), "DENY" | "") {
        tracing::warn!(
            line = node.line,
            "an ACL file's permission is none of PUB, SUB, GET and DENY, so it denies"
        );
    }
    actions
        .map(|actions| Entry::allow(resource, &actions))
        .transpose()
        .map_err(|cause| node.fault(cause))
}
