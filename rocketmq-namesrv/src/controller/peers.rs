//! The list of controllers, as Apache's configuration writes it.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A controller's id, as Raft knows it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Id(pub String);

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Each controller's address by its id, written `n0-host:9878;n1-host:9878`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Peers(pub BTreeMap<String, String>);

impl Peers {
    pub(super) fn nodes(&self) -> BTreeMap<Id, openraft::BasicNode> {
        self.0
            .iter()
            .map(|(id, address)| (Id(id.clone()), openraft::BasicNode::new(address)))
            .collect()
    }
}

impl FromStr for Peers {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let has_port = |address: &str| {
            address.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok())
        };
        let mut peers = BTreeMap::new();
        for peer in text.split(';').map(str::trim).filter(|peer| !peer.is_empty()) {
            let parts =
                peer.split_once('-').filter(|(id, address)| !id.is_empty() && has_port(address));
            let (id, address) = parts.ok_or_else(|| format!("{peer:?} is not ID-HOST:PORT"))?;
            if peers.insert(id.to_owned(), address.to_owned()).is_some() {
                return Err(format!("two controllers are called {id:?}"));
            }
        }
        Ok(Self(peers))
    }
}

impl fmt::Display for Peers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let peers: Vec<_> = self.0.iter().map(|(id, address)| format!("{id}-{address}")).collect();
        f.write_str(&peers.join(";"))
    }
}
