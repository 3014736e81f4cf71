//! `rocketmq user`.

use std::collections::BTreeMap;
use std::io::stdin;

use rocketmq_stack::auth::{
    Acl, Action, AddressList, Decision, Entry, Resource, User, UserStatus, UserType,
};
use rocketmq_stack::client::ResponseCode;
use serde::Serialize;
use serde_json::json;

use super::output::{Table, line};
use super::{Common, Consent};
use crate::access::random_secret;
use crate::operations::{Operator, Result};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the users and their rights. This is the default
    List,
    /// Add a user, which may do nothing until it is granted something
    Create {
        user: String,
        /// Let it do anything
        #[arg(long = "super")]
        is_super: bool,
        #[command(flatten)]
        password: NewPassword,
    },
    /// Give a user a new password
    Password {
        user: String,
        #[command(flatten)]
        password: NewPassword,
    },
    /// Allow a user some actions on a resource, in place of what it had there
    Grant {
        user: String,
        /// Such as `Topic:orders`, `Group:shop-*`, `Cluster:DefaultCluster` or `*`
        resource: Resource,
        /// Pub, Sub, Get, List, Create, Update, Delete or All, joined by commas
        #[arg(required = true, value_delimiter = ',')]
        actions: Vec<Action>,
        /// Forbid them instead
        #[arg(long)]
        deny: bool,
        /// Only for clients at these addresses, such as `10.0.0.0/8`; may be repeated
        #[arg(long, value_name = "ADDRESSES")]
        source: Vec<AddressList>,
    },
    /// Take back what a user was granted or denied on a resource
    Revoke { user: String, resource: Resource },
    /// Lock a user out, and keep its rights
    Disable { user: String },
    /// Let it in again
    Enable { user: String },
    /// Remove a user and its rights
    Delete {
        user: String,
        #[command(flatten)]
        consent: Consent,
    },
}

#[derive(clap::Args)]
struct NewPassword {
    /// Read the password from standard input [default: make one up, and print it]
    #[arg(long)]
    password_stdin: bool,
}

/// A user without its password, which a broker tells a super user.
#[derive(Serialize)]
struct Listed {
    name: String,
    is_super: bool,
    is_enabled: bool,
    rights: Vec<Entry>,
}

pub async fn run(Args { command, common }: Args) -> Result<()> {
    let operator = common.operator()?;
    let admin = &operator.admin;
    let with_status = |user: &str, status| User {
        username: user.into(),
        user_status: Some(status),
        ..User::default()
    };
    match command.unwrap_or(Command::List) {
        Command::List => common.print(&list(&operator).await?, |users| describe(users)),
        Command::Create { user, is_super, password } => {
            let secret = password.choose()?;
            let user_type = Some(if is_super { UserType::Super } else { UserType::Normal });
            admin.create_user(&User { user_type, ..User::new(&user, &*secret) }).await?;
            password.report(&common, &format!("created the user {user}"), &secret)
        }
        Command::Password { user, password } => {
            let secret = password.choose()?;
            admin.update_user(&User::new(&user, &*secret)).await?;
            password.report(&common, &format!("changed the password of {user}"), &secret)
        }
        Command::Grant { user, resource, actions, deny, source } => {
            let decision = if deny { Decision::Deny } else { Decision::Allow };
            let entry = Entry { resource, actions, source_ips: source, decision };
            let done = format!("{user}: {}", right(&entry));
            admin.grant(&user, [entry]).await?;
            common.done(&done)
        }
        Command::Revoke { user, resource } => {
            if !find(&operator, &user).await?.rights.iter().any(|it| it.resource == resource) {
                return Err(format!("{user} has no entry for {resource}").into());
            }
            admin.revoke(&user, &resource).await?;
            common.done(&format!("removed the entry of {user} for {resource}"))
        }
        Command::Disable { user } => {
            admin.update_user(&with_status(&user, UserStatus::Disabled)).await?;
            common.done(&format!("disabled the user {user}"))
        }
        Command::Enable { user } => {
            admin.update_user(&with_status(&user, UserStatus::Enabled)).await?;
            common.done(&format!("enabled the user {user}"))
        }
        Command::Delete { user, consent } => {
            find(&operator, &user).await?;
            consent.ask(&format!("Delete the user {user}"))?;
            admin.delete_user(&user).await?;
            common.done(&format!("deleted the user {user}"))
        }
    }
}

impl NewPassword {
    fn choose(&self) -> Result<String> {
        if !self.password_stdin {
            return random_secret();
        }
        let first = stdin().lines().next().ok_or("standard input has no password")?;
        let first = first.map_err(|cause| format!("cannot read the password: {cause}"))?;
        // Blanks around it go, as they do in the files in which its user will keep it.
        Ok(first.trim_start_matches('\u{feff}').trim().into())
    }

    fn report(&self, common: &Common, done: &str, secret: &str) -> Result<()> {
        if self.password_stdin {
            return common.done(done);
        }
        let value = json!({ "done": done, "password": secret });
        common.print(&value, |_| format!("{}\npassword: {secret}", line(done)))
    }
}

async fn list(operator: &Operator) -> Result<Vec<Listed>> {
    let users = operator.admin.users().await.map_err(|error| match error.code() {
        Some(ResponseCode::NOT_SUPPORTED) => {
            "the broker has no users, since authenticationEnabled is off".to_owned()
        }
        _ => error.to_string(),
    })?;
    let acls = operator.admin.acls().await?.into_iter();
    let mut policies: BTreeMap<_, _> = acls.map(|it| (it.subject, it.policies)).collect();
    let listed = users.into_iter().map(|user| {
        let policies = policies.remove(&Acl::subject_of(&user.username)).unwrap_or_default();
        Listed {
            name: user.username,
            is_super: user.user_type == Some(UserType::Super),
            is_enabled: user.user_status != Some(UserStatus::Disabled),
            rights: policies.into_iter().flat_map(|policy| policy.entries).collect(),
        }
    });
    Ok(listed.collect())
}

/// A broker reports success for a name that is misspelt, which would leave a right in force.
async fn find(operator: &Operator, name: &str) -> Result<Listed> {
    let found = list(operator).await?.into_iter().find(|user| user.name == name);
    Ok(found.ok_or_else(|| format!("the user {name} does not exist"))?)
}

fn describe(users: &[Listed]) -> String {
    let mut table = Table::new(["user", "status", "rights"]);
    for user in users {
        let mut rights = user.rights.iter().map(right);
        let first = if user.is_super { Some("all, as a super user".into()) } else { rights.next() };
        let status = if user.is_enabled { "enabled" } else { "disabled" };
        table.row([&user.name, &status, &first.unwrap_or("none".into())]);
        for right in rights {
            table.row([&"", &"", &right]);
        }
    }
    table.or("No users.")
}

fn right(Entry { resource, actions, source_ips, decision }: &Entry) -> String {
    let actions = Vec::from_iter(actions.iter().map(Action::to_string)).join(",");
    let sources: String = source_ips.iter().map(|list| format!(" from {list}")).collect();
    format!("{decision} {actions} on {resource}{sources}")
}
