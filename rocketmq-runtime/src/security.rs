//! `ROCKETMQ_SECURITY_PROFILE`: a promise about the process, checked before any port opens.

use std::net::IpAddr;

use crate::process::{Environment, EnvironmentError};

/// The variable that names the profile.
pub const PROFILE: &str = "ROCKETMQ_SECURITY_PROFILE";
const LOOPBACK: &str = "development-insecure-loopback";
const ENFORCED: &str = "secure-enforced";
/// The variables of `secure-enforced`.
pub const ENFORCED_MATERIAL: [&str; 6] = [
    "ROCKETMQ_SECURITY_TRUST_ANCHOR",
    "ROCKETMQ_SECURITY_TLS_CERT",
    "ROCKETMQ_SECURITY_TLS_KEY",
    "ROCKETMQ_SECURITY_SECRET_PROVIDER",
    "ROCKETMQ_SECURITY_ADMIN_IDENTITY",
    "ROCKETMQ_SECURITY_REQUEST_POLICY",
];

/// What stands between a service's ports and whoever reaches them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Protection {
    /// Nothing.
    #[default]
    Open,
    /// Authentication.
    Authenticated,
    /// All that `secure-enforced` asks for, which the service has checked.
    Enforced,
}

/// Whether the profile is `secure-enforced`.
pub fn is_enforced(environment: &Environment) -> bool {
    environment.text(PROFILE).is_some_and(|profile| profile.eq_ignore_ascii_case(ENFORCED))
}

/// Checks that a process that is about to listen on `binds` keeps the promise of its profile.
pub(crate) fn check_profile(
    environment: &Environment,
    binds: &[IpAddr],
    protection: Protection,
) -> Result<(), EnvironmentError> {
    let exposed = binds.iter().find(|address| !address.to_canonical().is_loopback());
    let refuse = |problem: String| Err(EnvironmentError::new(PROFILE, problem));
    match (environment.text(PROFILE).map(str::to_ascii_lowercase).as_deref(), exposed) {
        (None | Some(LOOPBACK), None) => {}
        (None, Some(_)) if protection != Protection::Open => {}
        (None, Some(address)) => {
            tracing::warn!(
                "listening on {address} without authentication: whoever can reach it has full access"
            );
        }
        (Some(LOOPBACK), Some(address)) => {
            return refuse(format!("{LOOPBACK} forbids listening on {address}"));
        }
        (Some(ENFORCED), _) if protection == Protection::Enforced => return Ok(()),
        (Some(ENFORCED), _) => {
            return refuse(format!("{ENFORCED} needs authentication, which this service lacks"));
        }
        (Some(other), _) => {
            return refuse(format!("{other:?} is neither {LOOPBACK} nor {ENFORCED}"));
        }
    }
    match ENFORCED_MATERIAL.into_iter().find(|name| environment.text(name).is_some()) {
        Some(name) => Err(EnvironmentError::new(
            name,
            format!("it has no effect without the profile {ENFORCED}"),
        )),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(variable: (&str, &str), bind: &str) -> Result<(), String> {
        check_profile(
            &Environment::from_iter([variable]),
            &[bind.parse().unwrap()],
            Protection::Open,
        )
        .map_err(|error| error.to_string())
    }

    #[test]
    fn the_loopback_profile_allows_loopback_alone() {
        assert_eq!(check((PROFILE, " Development-Insecure-Loopback "), "::1"), Ok(()));
        assert_eq!(check((PROFILE, " "), "0.0.0.0"), Ok(()));
        assert!(
            check((PROFILE, LOOPBACK), "0.0.0.0")
                .unwrap_err()
                .ends_with("forbids listening on 0.0.0.0")
        );
    }

    #[test]
    fn protection_that_would_not_be_given_is_refused() {
        for variable in
            [(PROFILE, ENFORCED), (PROFILE, "secure"), (ENFORCED_MATERIAL[2], "/secret/key.pem")]
        {
            let error = check(variable, "127.0.0.1").unwrap_err();
            assert!(error.starts_with(variable.0) && !error.contains("/secret"), "{error}");
        }
    }
}
