//! Users, as administration requests describe them.

use serde::{Deserialize, Serialize};

use crate::{Secret, named};

named! {
    /// Whether policies bind a user.
    #[derive(Default)]
    UserType {
        /// It may do what its policies allow.
        #[default]
        Normal = "Normal",
        /// It may do anything but maintenance, and alone may see passwords or manage its like.
        Super = "Super",
    }

    /// Whether a user is let in.
    #[derive(Default)]
    UserStatus {
        /// It is.
        #[default]
        Enabled = "enable",
        /// It is not, but keeps its policies.
        Disabled = "disable",
    }
}

/// A user, or a change to one, which leaves what is `None` as it is.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct User {
    /// Its access key.
    pub username: String,
    /// Its secret key. Only super users are shown it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub password: Option<Secret>,
    /// Whether policies bind it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_type: Option<UserType>,
    /// Whether it is let in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_status: Option<UserStatus>,
}

impl User {
    /// An ordinary user, which may do nothing until a policy says so.
    pub fn new(username: impl Into<String>, password: impl Into<Secret>) -> Self {
        Self { username: username.into(), password: Some(password.into()), ..Self::default() }
    }
}
