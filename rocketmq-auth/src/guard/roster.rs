//! Users with their policies, and the file that keeps them.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rocketmq_runtime::config::decode_exact_text;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::rights::Rights;
use crate::{Acl, AddressList, Policy, ResourceKind, Secret, User, UserStatus, UserType};

/// Each change rewrites the file, and a list of everything must fit in one frame.
const MAX_BYTES: usize = 8 << 20;

/// Why users or policies were not changed.
#[derive(Debug, thiserror::Error)]
pub enum ChangeError {
    /// The change is malformed, or does not fit what is there.
    #[error("{0}")]
    Invalid(String),
    /// Only a super user may make it.
    #[error("only a super user may create, change or delete a super user")]
    NotSuper,
    /// It could not be stored.
    #[error("cannot write {}: {cause}", path.display())]
    Storage {
        /// The file of users.
        path: PathBuf,
        /// What the system reported.
        cause: io::Error,
    },
}

pub(super) fn invalid(problem: impl ToString) -> ChangeError {
    ChangeError::Invalid(problem.to_string())
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Account {
    pub password: Secret,
    pub user_type: UserType,
    pub user_status: UserStatus,
    pub policies: Rights,
    /// From where its name is believed without a signature. Only ACL files set this.
    #[serde(skip)]
    pub trusted: AddressList,
}

impl Account {
    pub fn user(&self, name: &str) -> User {
        let (user_type, user_status) = (Some(self.user_type), Some(self.user_status));
        User { user_type, user_status, ..User::new(name, self.password.clone()) }
    }

    pub fn acl(&self, name: &str) -> Option<Acl> {
        let policies = Vec::from(self.policies.clone());
        (!policies.is_empty()).then(|| Acl { subject: Acl::subject_of(name), policies })
    }
}

/// Users with their passwords and policies. It serializes whole, secrets included, to travel to a
/// replica.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Roster {
    pub(super) users: BTreeMap<String, Arc<Account>>,
}

impl Roster {
    pub(crate) const FILE: &str = "users.json";

    /// What a broker's lists of users and of policies add up to.
    pub fn from_lists(users: Vec<User>, acls: Vec<Acl>) -> Result<Self, ChangeError> {
        let mut roster = Self::default();
        for user in users {
            roster.insert(user)?;
        }
        for Acl { subject, policies } in acls {
            // The two lists were not made at the same moment.
            if let Ok(account) = roster.account(Acl::user_of(&subject).map_err(invalid)?) {
                account.policies = policies.into();
            }
        }
        Ok(roster)
    }

    /// Adds a user.
    pub fn create_user(&mut self, user: User) -> Result<(), ChangeError> {
        // The first three would be cut out of a gRPC header.
        let is_barred =
            |c: char| matches!(c, '/' | ',' | '=') || c.is_whitespace() || c.is_control();
        let name = &user.username;
        if name.is_empty() || name.len() > 255 || name.contains(is_barred) {
            return Err(invalid("a user's name has 1 to 255 bytes, and no blank, `/`, `,` or `=`"));
        }
        self.insert(user)
    }

    fn insert(&mut self, user: User) -> Result<(), ChangeError> {
        let User { username, password, user_type, user_status } = user;
        let Some(password) = password.filter(|password| !password.expose().trim().is_empty())
        else {
            return Err(invalid(format!("the user {username:?} has no password")));
        };
        let (user_type, user_status) =
            (user_type.unwrap_or_default(), user_status.unwrap_or_default());
        let new = Account { password, user_type, user_status, ..Account::default() };
        let account = self.users.entry(username.clone()).or_insert_with(|| new.clone().into());
        // Tools tell every member of a replica group, so the same request may come twice.
        let is_as_asked = account.user(&username) == new.user(&username);
        is_as_asked
            .then_some(())
            .ok_or_else(|| invalid(format!("the user {username:?} exists already")))
    }

    /// Changes what `user` names. A blank password changes nothing.
    pub fn update_user(&mut self, user: User) -> Result<(), ChangeError> {
        let account = self.account(&user.username)?;
        if let Some(password) =
            user.password.filter(|password| !password.expose().trim().is_empty())
        {
            account.password = password;
        }
        account.user_type = user.user_type.unwrap_or(account.user_type);
        account.user_status = user.user_status.unwrap_or(account.user_status);
        Ok(())
    }

    /// Removes a user and its policies. One that does not exist is as good as removed.
    pub fn delete_user(&mut self, name: &str) {
        self.users.remove(name);
    }

    /// Adds entries to a user's policy, in place of those about the same resources.
    pub fn put_policy(&mut self, name: &str, policy: Policy) -> Result<(), ChangeError> {
        if policy.entries.is_empty() || policy.entries.iter().any(|entry| entry.actions.is_empty())
        {
            return Err(invalid("a policy needs entries, and each of them actions"));
        }
        if policy.entries.iter().any(|entry| entry.resource.kind == Some(ResourceKind::Namespace)) {
            return Err(invalid(
                "no request is about a namespace; use `Topic:NAME%*` and `Group:NAME%*`",
            ));
        }
        self.account(name)?.policies.put(policy);
        Ok(())
    }

    /// Writes it where a server whose `authConfigPath` is `directory` will find it.
    pub fn save_in(&self, directory: &Path) -> Result<(), ChangeError> {
        self.store(Some(&directory.join(Self::FILE)))
    }

    pub(super) fn account(&mut self, name: &str) -> Result<&mut Account, ChangeError> {
        let missing = || invalid(format!("the user {:?} does not exist", super::excerpt(name)));
        self.users.get_mut(name).map(Arc::make_mut).ok_or_else(missing)
    }

    pub(super) fn fingerprint(&self) -> u64 {
        let digest = Sha256::digest(serde_json::to_vec(self).unwrap_or_default());
        digest.iter().take(8).fold(0, |number, &byte| number << 8 | u64::from(byte))
    }

    pub(super) fn read(path: &Path) -> io::Result<Self> {
        let bytes = match fs::read(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Self::default()),
            bytes => bytes?,
        };
        serde_json::from_str(&decode_exact_text(&bytes)?).map_err(|error| {
            // This kind of message quotes the value, which may be a password.
            if error.to_string().starts_with("invalid type") {
                io::Error::other(format!("a value of the wrong type at line {}", error.line()))
            } else {
                error.into()
            }
        })
    }

    /// Replaces the file whole, so that a power cut leaves the old roster or the new one.
    pub(super) fn store(&self, path: Option<&Path>) -> Result<(), ChangeError> {
        let bytes = serde_json::to_vec_pretty(self).map_err(invalid)?;
        if bytes.len() > MAX_BYTES {
            return Err(invalid("users and policies would take more than 8 MiB"));
        }
        let Some(path) = path else { return Ok(()) };
        write_privately(path, &bytes)
            .map_err(|cause| ChangeError::Storage { path: path.into(), cause })
    }
}

fn write_privately(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let directory = path.parent().unwrap_or(&path);
    if !directory.exists() {
        let parent = directory.parent().unwrap_or(directory);
        rocketmq_runtime::create_directory(parent)?;
        DirBuilder::new().mode(0o700).create(directory)?;
        File::open(parent)?.sync_all()?;
    }
    let draft = path.with_added_extension("draft");
    // One that is left over may have other permissions.
    let _ = fs::remove_file(&draft);
    let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&draft)?;
    file.write_all(bytes)?;
    file.sync_all()?;
    fs::rename(&draft, &path)?;
    File::open(directory)?.sync_all()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_was_edited_badly_is_refused_with_the_cause_and_without_the_password() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for (account, cause) in [
            (&br#"{"password":7734}"#[..], "a password must be a string"),
            (br#""7734""#, "a value of the wrong type at line 1"),
            (br#"{"password":"7734",}"#, "trailing comma"),
            (b"{\"password\":\"7734\xC5\xE4\"}", "save the file as UTF-8"),
        ] {
            fs::write(&file, [br#"{"users":{"shop":"#, account, b"}}"].concat()).unwrap();
            let error = Roster::read(file.path()).unwrap_err().to_string();
            assert!(error.contains(cause) && !error.contains("7734"), "{error}");
        }
    }
}
