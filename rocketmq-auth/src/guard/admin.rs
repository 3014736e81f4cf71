//! The ten requests that manage users and policies.

use std::net::SocketAddr;

use rocketmq_remoting::{Frame, Reply, RequestCode, ResponseCode};

use super::judge::View;
use super::rights::Rights;
use super::roster::{Account, invalid};
use super::{Attempt, ChangeError, Denial, Guard, Roster, excerpt};
use crate::{Acl, PolicyType, User, UserType};

pub(super) fn serves(code: RequestCode) -> bool {
    (RequestCode::CreateUser as i32..=RequestCode::ListAcls as i32).contains(&(code as i32))
}

/// Answers a request that has passed its rule.
pub(super) async fn answer(
    guard: Guard,
    code: RequestCode,
    request: Frame,
    peer: SocketAddr,
) -> Reply {
    let work = move || {
        let (attempt, view) = (Attempt::remoting(&request, peer), guard.view());
        let is_super = guard.is_super_user(&attempt);
        let admin = Admin { guard: &guard, view: &view, request: &request, attempt, is_super };
        admin.run(code).unwrap_or_else(|error| match error {
            ChangeError::NotSuper => attempt.refuse(Denial::Forbidden(error.to_string())).into(),
            ChangeError::Invalid(_) => Reply::new(ResponseCode::INVALID_PARAMETER, error),
            ChangeError::Storage { .. } => {
                tracing::error!("{error}");
                Reply::new(ResponseCode::SYSTEM_ERROR, error)
            }
        })
    };
    let done = tokio::task::spawn_blocking(work).await;
    done.unwrap_or_else(|error| Reply::new(ResponseCode::SYSTEM_ERROR, error))
}

struct Admin<'a> {
    guard: &'a Guard,
    view: &'a View,
    request: &'a Frame,
    attempt: Attempt<'a>,
    is_super: bool,
}

impl Admin<'_> {
    fn run(&self, code: RequestCode) -> Result<Reply, ChangeError> {
        use RequestCode::*;

        let name = self.field("username");
        match code {
            CreateUser | UpdateUser => {
                // The parser's message could quote the password.
                let malformed = |_| {
                    invalid(
                        "expected a user: `userType` is Normal or Super, `userStatus` enable or disable",
                    )
                };
                let user =
                    User { username: name.into(), ..self.request.json().map_err(malformed)? };
                let apply =
                    if code == CreateUser { Roster::create_user } else { Roster::update_user };
                self.change(name, format!("{user:?}"), |roster| apply(roster, user))
            }
            DeleteUser => self.change(name, "deleted".into(), |roster| {
                roster.delete_user(name);
                Ok(())
            }),
            GetUser => {
                Ok(json(self.view.members.get(name).map(|it| self.shown(name, &it.account))))
            }
            ListUsers => {
                let accounts =
                    self.accounts().filter(|(name, _)| name.contains(self.field("filter")));
                Ok(json(Some(Vec::from_iter(accounts.map(|(name, it)| self.shown(name, it))))))
            }
            CreateAcl | UpdateAcl => self.put_policies(),
            DeleteAcl => self.delete_policies(),
            GetAcl => {
                let name = Acl::user_of(self.field("subject")).map_err(invalid)?;
                let missing = || invalid(format!("the user {:?} does not exist", excerpt(name)));
                Ok(json(self.view.members.get(name).ok_or_else(missing)?.account.acl(name)))
            }
            _ => Ok(json(Some(self.list_acls()))),
        }
    }

    fn put_policies(&self) -> Result<Reply, ChangeError> {
        let Acl { subject, policies } = self.request.json().map_err(invalid)?;
        let subject = if subject.is_empty() { self.field("subject") } else { &subject };
        let name = Acl::user_of(subject).map_err(invalid)?;
        if policies.is_empty() {
            return Err(invalid("the request has no policies"));
        }
        let what = serde_json::to_string(&policies).map_err(invalid)?;
        self.change(name, what, |roster| {
            policies.into_iter().try_for_each(|it| roster.put_policy(name, it))
        })
    }

    fn delete_policies(&self) -> Result<Reply, ChangeError> {
        let name = Acl::user_of(self.field("subject")).map_err(invalid)?;
        let policy_type = match self.field("policyType") {
            "" => PolicyType::Custom,
            text => text.parse().map_err(invalid)?,
        };
        let Some(resource) = Some(self.field("resource")).filter(|text| !text.is_empty()) else {
            return self.change(name, "lost all its policies".into(), |roster| {
                roster.account(name).map(|account| account.policies = Rights::default())
            });
        };
        let resource = resource.parse().map_err(invalid)?;
        let what = format!("has no {policy_type} entry for {:?}", format!("{resource}"));
        self.change(name, what, |roster| {
            roster.account(name).map(|account| account.policies.remove(policy_type, &resource))
        })
    }

    fn list_acls(&self) -> Vec<Acl> {
        let acls = self.accounts().filter_map(|(name, account)| account.acl(name));
        let mut acls: Vec<_> =
            acls.filter(|acl| acl.subject.contains(self.field("subjectFilter"))).collect();
        let wanted = self.field("resourceFilter");
        acls.retain_mut(|acl| {
            acl.policies.retain_mut(|policy| {
                policy.entries.retain(|entry| entry.resource.to_string().contains(wanted));
                !policy.entries.is_empty()
            });
            !acl.policies.is_empty()
        });
        acls
    }

    /// Makes a change that concerns the user `name`.
    fn change(
        &self,
        name: &str,
        what: String,
        edit: impl FnOnce(&mut Roster) -> Result<(), ChangeError>,
    ) -> Result<Reply, ChangeError> {
        if self.guard.is_imported(name) {
            return Err(invalid(format!(
                "the user {name:?} comes from an ACL file; change it there"
            )));
        }
        let is_super = |roster: &Roster| {
            roster.users.get(name).is_some_and(|it| it.user_type == UserType::Super)
        };
        self.guard.edit(|roster| {
            let was_super = is_super(roster);
            edit(roster)?;
            if (was_super || is_super(roster)) && !self.is_super {
                Err(ChangeError::NotSuper)
            } else {
                Ok(())
            }
        })?;
        self.attempt.audit(format_args!("changed the user {:?}: {what}", excerpt(name)));
        Ok(Reply::ok())
    }

    fn field(&self, name: &str) -> &str {
        self.request.fields.get(name).unwrap_or_default().trim()
    }

    fn accounts(&self) -> impl Iterator<Item = (&str, &Account)> {
        let mut all: Vec<_> =
            self.view.members.iter().map(|(name, it)| (&**name, &*it.account)).collect();
        all.sort_unstable_by_key(|&(name, _)| name);
        all.into_iter()
    }

    /// A proxy needs the passwords to check signatures, and signs as a super user.
    fn shown(&self, name: &str, account: &Account) -> User {
        let user = account.user(name);
        User { password: user.password.filter(|_| self.is_super), ..user }
    }
}

/// Apache's tools take no body for "there is none".
fn json(value: Option<impl serde::Serialize>) -> Reply {
    value.iter().fold(Reply::ok(), Reply::json)
}
