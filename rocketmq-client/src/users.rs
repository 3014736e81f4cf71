//! Users and their policies, on every broker.

use rocketmq_auth::{Acl, Entry, Policy, PolicyType, Resource, User};
use rocketmq_remoting::{FieldSink, Fields, Frame, RequestCode, body};

use crate::{Admin, Result};

impl Admin {
    /// Adds a user. It may do nothing until it is [granted](Self::grant) something.
    pub async fn create_user(&self, user: &User) -> Result<()> {
        self.tell_all(RequestCode::CreateUser, &[("username", &user.username)], &body::encode(user))
            .await
    }

    /// Changes those of a user's password, type and status that `user` has.
    pub async fn update_user(&self, user: &User) -> Result<()> {
        self.tell_all(RequestCode::UpdateUser, &[("username", &user.username)], &body::encode(user))
            .await
    }

    /// Removes a user and its policies.
    pub async fn delete_user(&self, name: &str) -> Result<()> {
        self.tell_all(RequestCode::DeleteUser, &[("username", name)], &[]).await
    }

    /// Adds entries to a user's custom policy, in place of those about the same resources.
    pub async fn grant(&self, name: &str, entries: impl Into<Vec<Entry>>) -> Result<()> {
        let policies = vec![Policy { policy_type: PolicyType::Custom, entries: entries.into() }];
        let acl = Acl { subject: Acl::subject_of(name), policies };
        self.tell_all(RequestCode::UpdateAcl, &[("subject", &acl.subject)], &body::encode(&acl))
            .await
    }

    /// Removes the entries about `resource` from a user's custom policy.
    pub async fn revoke(&self, name: &str, resource: &Resource) -> Result<()> {
        let (subject, resource) = (Acl::subject_of(name), resource.to_string());
        self.tell_all(
            RequestCode::DeleteAcl,
            &[("subject", &subject), ("resource", &resource)],
            &[],
        )
        .await
    }

    /// The users of the first broker. Only a super user is shown their passwords.
    pub async fn users(&self) -> Result<Vec<User>> {
        let reply = self.ask_first(RequestCode::ListUsers).await?;
        Ok(if reply.body.is_empty() { Vec::new() } else { reply.json()? })
    }

    /// Their policies.
    pub async fn acls(&self) -> Result<Vec<Acl>> {
        let reply = self.ask_first(RequestCode::ListAcls).await?;
        Ok(if reply.body.is_empty() { Vec::new() } else { reply.json()? })
    }

    async fn tell_all(&self, code: RequestCode, named: &[(&str, &str)], body: &[u8]) -> Result<()> {
        let mut fields = Fields::default();
        named.iter().for_each(|(name, value)| fields.put(name, value));
        self.ask_each(self.brokers().await?, &(code, &fields), body).await.map(drop)
    }

    async fn ask_first(&self, code: RequestCode) -> Result<Frame> {
        let first = self.brokers().await?.into_iter().take(1).collect();
        Ok(self.ask_each(first, &code, &[]).await?.remove(0).1)
    }
}
