//! Keeps other web sites out. Any page that the operator has open can make the browser call a
//! loopback port, and can point a name of its own at it.

use std::net::IpAddr;

use hyper::header::{HOST, HeaderName, HeaderValue, ORIGIN};
use hyper::http::uri::Authority;
use hyper::{HeaderMap, Response};

const HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'; trusted-types 'none'",
    ),
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
];

/// Admits a request for `localhost`, an IP address or one of `hosts`, that no other origin made.
pub fn check(headers: &HeaderMap, hosts: &[String]) -> Result<(), &'static str> {
    let text = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let authority = text(HOST.as_str()).unwrap_or_default();
    let is_ours = |name: &str| {
        name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || hosts
                .iter()
                .map(String::as_str)
                .chain(["localhost"])
                .any(|it| it.eq_ignore_ascii_case(name))
    };
    if !authority.parse::<Authority>().is_ok_and(|authority| is_ours(authority.host())) {
        return Err("the console does not go by this name; --console-host adds one");
    }
    // The scheme is https behind a proxy that adds TLS.
    let is_same = |origin: &str| origin.split_once("://").is_some_and(|(_, it)| it == authority);
    let is_foreign = matches!(text("sec-fetch-site"), Some("cross-site" | "same-site"));
    let is_link = text("sec-fetch-dest") == Some("document");
    if !text(ORIGIN.as_str()).is_none_or(is_same) || is_foreign && !is_link {
        return Err("the console takes no requests from other origins");
    }
    Ok(())
}

pub fn harden(mut response: Response<String>) -> Response<String> {
    for (name, value) in HEADERS {
        response
            .headers_mut()
            .insert(HeaderName::from_static(name), HeaderValue::from_static(value));
    }
    response
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admits(headers: &[(&'static str, &'static str)]) -> bool {
        let header =
            |&(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value));
        check(&headers.iter().map(header).collect(), &["mq.example".into()]).is_ok()
    }

    #[test]
    fn only_addresses_localhost_and_the_listed_names_are_served() {
        for host in ["127.0.0.1:8090", "[::1]:8090", "LocalHost:9000", "mq.example"] {
            assert!(admits(&[("host", host)]), "{host}");
        }
        for host in ["other.example", "localhost.other.example", "127.0.0.1.other.example:8090", ""]
        {
            assert!(!admits(&[("host", host)]), "{host}");
        }
        assert!(!admits(&[]));
    }

    #[test]
    fn another_origin_may_link_to_the_page_and_do_nothing_else() {
        let (host, foreign) = (("host", "localhost:8090"), ("sec-fetch-site", "cross-site"));
        assert!(admits(&[host, ("origin", "http://localhost:8090")]));
        assert!(admits(&[host, foreign, ("sec-fetch-dest", "document")]));
        assert!(!admits(&[host, foreign, ("sec-fetch-dest", "iframe")]));
        for origin in ["http://localhost:3000", "http://other.example", "null"] {
            assert!(!admits(&[host, ("origin", origin)]), "{origin}");
        }
    }
}
