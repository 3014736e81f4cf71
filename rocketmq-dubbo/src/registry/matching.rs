//! Which of the listed providers a reference may call. No I/O and no clock.

use std::cmp::Reverse;
use std::time::Instant;

use foldhash::HashSet;

use super::Listing;
use super::records::items;
use super::session::ANY;
use crate::consumer::Endpoint;
use crate::{Protocol, ServiceKey};

/// Whether `wanted` asks for `offered`. It may have `*` for any part, or several groups.
pub(super) fn covers(wanted: &ServiceKey, offered: &ServiceKey) -> bool {
    let has_group =
        |groups: &str| groups == ANY || items(groups).any(|it| Some(it) == offered.group());
    [ANY, offered.interface()].contains(&wanted.interface())
        && wanted.group().map_or(offered.group().is_none(), has_group)
        && [Some(ANY), offered.version()].contains(&wanted.version())
}

impl Listing {
    fn parameter(&self, name: &str) -> Option<&str> {
        self.endpoint.parameters.get(name).map(String::as_str)
    }

    /// Whether it has been taken out of service.
    pub fn is_disabled(&self) -> bool {
        self.parameter("enabled") == Some("false") || self.parameter("disabled") == Some("true")
    }

    fn export(&self) -> (&str, &ServiceKey) {
        (&self.endpoint.address, &self.service)
    }

    fn objection(&self, wanted: &ServiceKey, only: Option<Protocol>) -> Option<String> {
        let serialization = self.parameter("serialization").unwrap_or("hessian2");
        let mut accepted =
            items(self.parameter("prefer.serialization").unwrap_or("")).chain([serialization]);
        Some(match Protocol::from_scheme(&self.endpoint.protocol).ok() {
            _ if !covers(wanted, &self.service) => format!("exports {}", self.service),
            None => "has a protocol that this build lacks".into(),
            protocol if only.is_some() && protocol != only => {
                "has another protocol than `reactor.dubbo.protocol`".into()
            }
            _ if !accepted.any(|name| name == "hessian2") => {
                format!("takes {serialization} and not hessian2")
            }
            _ => return None,
        })
    }
}

/// The providers to call, each once, and why each of the others is not among them.
pub(super) fn choose(
    wanted: &ServiceKey,
    only: Option<Protocol>,
    listings: &[Listing],
) -> (Vec<Endpoint>, Vec<String>) {
    // Disabling a provider at one level takes it out at both.
    let disabled: HashSet<_> =
        listings.iter().filter(|listing| listing.is_disabled()).map(Listing::export).collect();
    let (mut fit, mut rejected) = (Vec::new(), Vec::new());
    for listing in listings {
        let Endpoint { protocol, address, .. } = &listing.endpoint;
        let objection = (listing.objection(wanted, only))
            .or_else(|| disabled.contains(&listing.export()).then(|| "is disabled".into()));
        match objection {
            Some(objection) => rejected.push(format!("{protocol}://{address} {objection}")),
            None => fit.push(listing),
        }
    }
    rejected.sort();
    rejected.dedup();

    // A process with both protocols must not get two shares of the calls.
    let is_native = |listing: &Listing| listing.endpoint.protocol == "dubbo";
    let native: HashSet<_> = fit
        .iter()
        .copied()
        .filter(|it| is_native(it))
        .map(|it| (&it.process, &it.service))
        .collect();
    fit.retain(|it| is_native(it) || !native.contains(&(&it.process, &it.service)));

    // After a crash the old URL, with its old token, stays beside the new one for a while.
    fit.sort_by_cached_key(|it| {
        let started = it.parameter("timestamp").and_then(|millis| millis.parse::<u64>().ok());
        (it.endpoint.address.clone(), !is_native(it), it.level, Reverse(started))
    });
    let mut seen = HashSet::default();
    fit.retain(|&listing| seen.insert(listing.export()));
    (fit.into_iter().map(|listing| listing.endpoint.clone()).collect(), rejected)
}

/// The providers from before a lost session. A registry that has restarted knows none of them
/// until each has registered again, so for a while its silence does not count.
#[derive(Default)]
pub(super) struct Grace {
    held: Vec<Endpoint>,
    until: Option<Instant>,
}

impl Grace {
    pub fn hold(&mut self, providers: Vec<Endpoint>, until: Instant) {
        *self = Self { held: providers, until: Some(until) };
    }

    /// Those that are still held. Once the registry has listed one, its word counts again.
    pub fn remaining(&mut self, listings: &[Listing], now: Instant) -> &[Endpoint] {
        let listed: HashSet<_> = listings.iter().map(Listing::export).collect();
        let is_over = self.until.is_none_or(|until| until <= now);
        self.held.retain(|held| !is_over && !listed.contains(&(&*held.address, &held.service())));
        &self.held
    }

    pub fn end(&self) -> Option<Instant> {
        self.until.filter(|_| !self.held.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::super::Level;
    use super::super::records::endpoint;
    use super::*;

    /// From `protocol address key=value...`. The host is the process.
    fn listing(level: Level, text: &str) -> Listing {
        let words: Vec<_> = text.split(' ').collect();
        let pairs = words.iter().filter_map(|word| word.split_once('='));
        let parameters = pairs.map(|(key, value)| (key.into(), value.into())).collect();
        let endpoint = endpoint(words[0], words[1], Some("a.Shop"), parameters).unwrap();
        let process = format!("{level:?} {}", &words[1][..1]);
        Listing { service: endpoint.service(), endpoint, level, process }
    }

    fn urls<const N: usize>(texts: [&str; N]) -> Vec<Listing> {
        texts.map(|text| listing(Level::Interface, text)).into()
    }

    fn addresses(endpoints: &[Endpoint]) -> String {
        Vec::from_iter(endpoints.iter().map(|endpoint| &*endpoint.address)).join(" ")
    }

    fn shop() -> ServiceKey {
        ServiceKey::new("a.Shop")
    }

    #[test]
    fn group_and_version_must_be_equal_unless_the_consumer_lists_several_or_any() {
        let listings = urls([
            "dubbo a:1 version=0.0.0",
            "dubbo b:1 group=x",
            "dubbo c:1 group=y",
            "dubbo d:1 group=x version=2",
        ]);
        let chosen = |group, version| {
            addresses(&choose(&shop().with_group(group).with_version(version), None, &listings).0)
        };

        assert_eq!(chosen("", ""), "a:1");
        assert_eq!(chosen("x", "2"), "d:1");
        assert_eq!(chosen("x, y", ""), "b:1 c:1");
        assert_eq!(chosen("*", ""), "a:1 b:1 c:1");
        assert_eq!(chosen("x", "*"), "b:1 d:1");
    }

    #[test]
    fn each_provider_that_is_left_out_is_given_its_reason() {
        let mut listings = urls([
            "dubbo a:1 version=2",
            "dubbo b:1 disabled=true",
            "dubbo c:1",
            "dubbo d:1 serialization=kryo",
            "dubbo e:1 serialization=kryo prefer.serialization=kryo,hessian2",
            "rest f:1",
        ]);
        listings.push(listing(Level::Application, "dubbo c:1 enabled=false"));
        let (chosen, rejected) = choose(&shop(), None, &listings);

        assert_eq!(addresses(&chosen), "e:1");
        assert_eq!(
            rejected,
            [
                "dubbo://a:1 exports a.Shop:2",
                "dubbo://b:1 is disabled",
                "dubbo://c:1 is disabled",
                "dubbo://d:1 takes kryo and not hessian2",
                "rest://f:1 has a protocol that this build lacks"
            ]
        );
    }

    #[test]
    fn a_provider_that_is_listed_several_times_is_taken_once_with_its_newest_token() {
        let mut listings =
            urls(["dubbo a:1 timestamp=9 token=old", "dubbo a:1 timestamp=10 token=new"]);
        listings.push(listing(Level::Application, "dubbo a:1"));
        let (chosen, _) = choose(&shop(), None, &listings);

        assert_eq!((chosen.len(), &*chosen[0].parameters["token"]), (1, "new"));
    }

    #[cfg(feature = "triple")]
    #[test]
    fn triple_is_taken_from_a_process_that_has_nothing_else_or_on_request() {
        let listings = urls(["tri a:2", "dubbo a:1", "tri b:2"]);

        assert_eq!(addresses(&choose(&shop(), None, &listings).0), "a:1 b:2");
        assert_eq!(addresses(&choose(&shop(), Some(Protocol::Triple), &listings).0), "a:2 b:2");
    }

    #[test]
    fn a_provider_from_before_a_lost_session_is_held_until_it_is_listed_or_the_time_is_up() {
        let (listings, now) = (urls(["dubbo a:1", "dubbo b:1"]), Instant::now());
        let (mut grace, end) = (Grace::default(), now + Duration::from_secs(30));
        grace.hold(choose(&shop(), None, &listings).0, end);

        assert_eq!(addresses(grace.remaining(&[], now)), "a:1 b:1");
        assert_eq!(addresses(grace.remaining(&listings[..1], now)), "b:1");
        assert_eq!(addresses(grace.remaining(&[], now)), "b:1");
        assert_eq!((addresses(grace.remaining(&[], end)), grace.end()), (String::new(), None));
    }
}
