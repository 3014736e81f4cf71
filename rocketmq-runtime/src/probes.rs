//! `/readyz`, `/livez` and `/drainz` over HTTP, for an orchestrator.

use std::{future::ready, time::Duration};

use hyper::{Method, Request, Response, StatusCode, header::ORIGIN};
use tokio::net::TcpListener;

use crate::http::{self, not_allowed, reply};
use crate::{ChildServiceContext, ServiceLifecycle};

/// A probe is one small request, so a connection that lasts longer is not one.
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(crate) struct Probes {
    pub lifecycle: ServiceLifecycle,
    /// Kubernetes' `preStop.httpGet` hook can only send GET.
    pub drain_on_get: bool,
}

impl Probes {
    pub fn serve(self, listener: TcpListener, context: &ChildServiceContext) {
        http::serve(listener, context, CONNECTION_TIMEOUT, move |request| {
            ready(self.answer(&request))
        });
    }

    fn answer<B>(&self, request: &Request<B>) -> Response<String> {
        let method = request.method();
        let is_read = matches!(*method, Method::GET | Method::HEAD);
        match request.uri().path() {
            "/readyz" if is_read => verdict(self.lifecycle.is_ready(), "ready"),
            "/livez" if is_read => verdict(self.lifecycle.is_live(), "live"),
            "/readyz" | "/livez" => not_allowed("GET, HEAD"),
            // Any web page can make the operator's browser call a loopback port.
            "/drainz" if is_from_browser(request) => {
                reply(StatusCode::FORBIDDEN, "not from a browser")
            }
            "/drainz" if method == Method::POST || (self.drain_on_get && method == Method::GET) => {
                tracing::info!("stopping on a request to /drainz");
                self.lifecycle.request_shutdown();
                reply(StatusCode::OK, "draining")
            }
            "/drainz" => not_allowed(if self.drain_on_get { "GET, POST" } else { "POST" }),
            _ => reply(StatusCode::NOT_FOUND, "the probes are /readyz, /livez and /drainz"),
        }
    }
}

fn is_from_browser<B>(request: &Request<B>) -> bool {
    request.headers().contains_key(ORIGIN) || request.headers().contains_key("sec-fetch-site")
}

fn verdict(holds: bool, quality: &str) -> Response<String> {
    if holds {
        reply(StatusCode::OK, quality)
    } else {
        reply(StatusCode::SERVICE_UNAVAILABLE, &format!("not {quality}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Phase;

    fn status(probes: &Probes, request: hyper::http::request::Builder) -> u16 {
        probes.answer(&request.body(()).unwrap()).status().as_u16()
    }

    #[test]
    fn a_starting_service_is_live_but_not_ready() {
        let probes = Probes { lifecycle: ServiceLifecycle::default(), drain_on_get: false };
        let statuses =
            ["/livez", "/readyz", "/other"].map(|path| status(&probes, Request::get(path)));
        assert_eq!(statuses, [200, 503, 404]);
    }

    #[test]
    fn only_an_allowed_method_from_outside_a_browser_drains() {
        let mut probes = Probes { lifecycle: ServiceLifecycle::default(), drain_on_get: false };
        assert_eq!(status(&probes, Request::get("/drainz")), 405);
        assert_eq!(status(&probes, Request::post("/drainz").header(ORIGIN, "null")), 403);
        assert_eq!(probes.lifecycle.phase(), Phase::Starting);

        probes.drain_on_get = true;
        assert_eq!(status(&probes, Request::get("/drainz")), 200);
        assert_eq!(probes.lifecycle.phase(), Phase::Draining);
    }
}
