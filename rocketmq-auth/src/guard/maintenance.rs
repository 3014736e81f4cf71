//! Who may take and verify checkpoints. A file decides, pinned by its digest, and no user's policy.

use std::fs;
use std::num::{NonZeroU32, NonZeroU64};
use std::path::{Component, Path};

use rocketmq_common::Timestamp;
use rocketmq_remoting::Frame;
use rocketmq_runtime::config::{ConfigError, decode_exact_text};
use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::{Attempt, Denial, Guard};

/// The file that `maintenancePolicyPath` names.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MaintenancePolicy {
    schema_version: u32,
    /// Its name.
    pub policy_id: String,
    /// The version that settings and requests must name.
    pub policy_version: u64,
    require_authentication: bool,
    require_authorization: bool,
    require_fencing_token: bool,
    max_request_lifetime_millis: u64,
    /// What maintenance may use.
    pub resource_budget: Budget,
    principal_bindings: Vec<Binding>,
    role_grants: Vec<Grant>,
}

/// What maintenance may use.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Budget {
    /// The size of one checkpoint.
    pub max_checkpoint_bytes: NonZeroU64,
    /// How many stores one set of checkpoints may span.
    pub max_store_members: NonZeroU32,
    /// How many checkpoints are made or verified at once.
    pub max_concurrent_operations: NonZeroU32,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Binding {
    principal: String,
    roles: Vec<Role>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Grant {
    role: Role,
    capabilities: Vec<Capability>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Role {
    Administrator,
    ReleaseOperator,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Capability {
    ReleaseCheckpoint,
}

impl MaintenancePolicy {
    /// Reads the file, which must have this version and this SHA-256, in lower-case hex.
    pub fn load(path: &Path, version: u64, sha256: &str) -> Result<Self, ConfigError> {
        let wrong = |problem: &dyn ToString| ConfigError {
            file: Some(path.into()),
            line: None,
            problem: problem.to_string(),
        };
        if path.is_relative() && path.components().any(|part| part == Component::ParentDir) {
            return Err(wrong(&"a relative `maintenancePolicyPath` may not hold `..`"));
        }
        let bytes = fs::read(path).map_err(|cause| wrong(&cause))?;
        if hex::encode(Sha256::digest(&bytes)) != sha256 {
            return Err(wrong(&"its SHA-256 is not `maintenancePolicySha256`"));
        }
        let json = decode_exact_text(&bytes).map_err(|cause| wrong(&cause))?;
        let policy: Self = serde_json::from_str(&json).map_err(|cause| wrong(&cause))?;
        let is_granted = |role| {
            policy.role_grants.iter().any(|it| it.role == role && !it.capabilities.is_empty())
        };
        let rules = [
            (policy.schema_version == 1, "`schema_version` must be 1"),
            (!policy.policy_id.trim().is_empty(), "`policy_id` is empty"),
            (
                policy.policy_version == version && version > 0,
                "`policy_version` must be `maintenancePolicyVersion`, and not 0",
            ),
            (
                policy.require_authentication
                    && policy.require_authorization
                    && policy.require_fencing_token,
                "the three `require_` members must be true",
            ),
            (
                (1000..=86_400_000).contains(&policy.max_request_lifetime_millis),
                "`max_request_lifetime_millis` is 1000 to 86400000",
            ),
            (policy.operators().next().is_some(), "nobody is a `release_operator`"),
            (
                is_granted(Role::ReleaseOperator),
                "`release_operator` must have `release_checkpoint`",
            ),
            (
                !is_granted(Role::Administrator),
                "`administrator` must not have `release_checkpoint`",
            ),
        ];
        match rules.iter().find(|(holds, _)| !holds) {
            Some((_, problem)) => Err(wrong(problem)),
            None => Ok(policy),
        }
    }

    /// Lets a maintenance request through, and returns its deadline. All denials look alike.
    pub fn authorize(
        &self,
        guard: &Guard,
        request: &Frame,
        peer: std::net::SocketAddr,
    ) -> Result<Timestamp, Denial> {
        let (attempt, now) = (Attempt::remoting(request, peer), guard.0.settings.clock.now().0);
        let number =
            |name| request.fields.get(name).and_then(|text| text.parse::<u64>().ok()).unwrap_or(0);
        let (operation, deadline) =
            (request.fields.get("operationId").unwrap_or_default(), number("deadlineUnixMillis"));
        let is_allowed = guard
            .view()
            .signer(&guard.0.settings, &attempt)
            .is_some_and(|(name, _)| self.operators().any(|it| it == name))
            && !operation.is_empty()
            && number("policyVersion") == self.policy_version
            && (1..=self.max_request_lifetime_millis).contains(&deadline.saturating_sub(now))
            && number("fencingToken") != 0;
        if !is_allowed {
            return Err(attempt.refuse(Denial::Forbidden("permission denied".into())));
        }
        attempt.audit(format_args!("allowed: the operation {:?}", super::excerpt(operation)));
        Ok(Timestamp(deadline))
    }

    fn operators(&self) -> impl Iterator<Item = &str> {
        let bindings = self.principal_bindings.iter();
        bindings.filter(|it| it.roles.contains(&Role::ReleaseOperator)).map(|it| &*it.principal)
    }
}
