//! Addresses as operators write them, DNS names included.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::str::FromStr;

/// Text that is not the address it should be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected {0}")]
pub struct AddressError(&'static str);

/// Where others are told to find a server: `HOST` or `HOST:PORT`, by IP address or DNS name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Advertised {
    host: String,
    port: Option<u16>,
}

impl Advertised {
    /// The host, if it is an IP address.
    pub fn ip(&self) -> Option<IpAddr> {
        self.host.parse().ok()
    }

    /// As `host:port`, with `listening` for a port that was not given.
    pub fn with_port(&self, listening: u16) -> String {
        let port = self.port.unwrap_or(listening);
        self.ip().map_or_else(
            || format!("{}:{port}", self.host),
            |ip| SocketAddr::new(ip, port).to_string(),
        )
    }

    /// What to listen on so as to be reachable here, unless the operator says otherwise. The
    /// address may belong to a NAT gateway, so anything but loopback means every interface.
    pub(super) fn implied_bind(&self) -> IpAddr {
        match self.ip() {
            Some(ip) if ip.is_loopback() => ip,
            Some(IpAddr::V6(_)) => Ipv6Addr::UNSPECIFIED.into(),
            None if self.host.eq_ignore_ascii_case("localhost") => Ipv4Addr::LOCALHOST.into(),
            _ => Ipv4Addr::UNSPECIFIED.into(),
        }
    }
}

impl FromStr for Advertised {
    type Err = AddressError;

    fn from_str(text: &str) -> Result<Self, AddressError> {
        let error = AddressError("HOST or HOST:PORT, with a host that clients can reach");
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) if !host.contains(':') || host.ends_with(']') => {
                (host, Some(port.parse().ok().filter(|&port| port != 0).ok_or(error)?))
            }
            _ => (text, None),
        };
        let host = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host);
        let is_host =
            host.parse().map_or_else(|_| is_dns_name(host), |ip: IpAddr| !ip.is_unspecified());
        is_host.then(|| Self { host: host.to_owned(), port }).ok_or(error)
    }
}

fn is_dns_name(host: &str) -> bool {
    let is_label = |label: &str| {
        !label.is_empty()
            && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_')
    };
    // Digits and dots alone are a mistyped IP address.
    let has_letter = host.contains(|c: char| c.is_ascii_alphabetic());
    has_letter && host.len() <= 253 && host.trim_end_matches('.').split('.').all(is_label)
}

impl fmt::Display for Advertised {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.port {
            Some(port) => f.write_str(&self.with_port(port)),
            None => f.write_str(&self.host),
        }
    }
}

/// The addresses of name servers: `HOST:PORT`, several joined by `;`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NameServers(Vec<String>);

impl NameServers {
    /// Each address, once.
    pub fn addresses(&self) -> &[String] {
        &self.0
    }

    /// The name server of a machine that runs everything at its defaults.
    pub fn local() -> Self {
        Self(vec!["127.0.0.1:9876".to_owned()])
    }
}

impl FromStr for NameServers {
    type Err = AddressError;

    fn from_str(text: &str) -> Result<Self, AddressError> {
        let mut addresses = Vec::new();
        for part in text.split(';').map(str::trim).filter(|part| !part.is_empty()) {
            let address = part.parse().ok().filter(|address: &Advertised| address.port.is_some());
            addresses
                .push(address.ok_or(AddressError("HOST:PORT, several joined by `;`"))?.to_string());
        }
        addresses.sort();
        addresses.dedup();
        Ok(Self(addresses))
    }
}

impl fmt::Display for NameServers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join(";"))
    }
}

rocketmq_runtime::config_value! {
    Advertised: "`HOST` or `HOST:PORT`, where clients can reach it",
    NameServers: "`HOST:PORT`, several joined by `;`",
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_advertised_host_gets_the_listening_port_unless_it_has_its_own() {
        for (text, address, bind) in [
            ("10.0.0.7", "10.0.0.7:10911", "0.0.0.0"),
            ("mq.example.com:30911", "mq.example.com:30911", "0.0.0.0"),
            ("localhost", "localhost:10911", "127.0.0.1"),
            ("::1", "[::1]:10911", "::1"),
            ("[2001:db8::7]:1", "[2001:db8::7]:1", "::"),
        ] {
            let advertised: Advertised = text.parse().unwrap();
            assert_eq!(advertised.with_port(10911), address);
            assert_eq!(advertised.implied_bind().to_string(), bind);
        }
    }

    #[test]
    fn what_no_client_could_dial_is_refused() {
        for text in ["", "0.0.0.0", "::", "10.0.0.256", "a b", "host:0", "host:x", "http://host"] {
            assert!(text.parse::<Advertised>().is_err(), "{text}");
        }
        for text in ["host", "a:1,b:2"] {
            assert!(text.parse::<NameServers>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_list_of_name_servers_tolerates_blanks_and_repeats() {
        assert_eq!("a:1; b:2;a:1;".parse::<NameServers>().unwrap().addresses(), ["a:1", "b:2"]);
    }
}
