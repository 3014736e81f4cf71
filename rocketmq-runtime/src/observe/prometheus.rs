//! The port that Prometheus scrapes.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::{Method, Response, StatusCode};

use super::Sources;
use crate::http::{self, not_allowed, reply};
use crate::{ChildServiceContext, ListenError, listen};

/// Prometheus waits 10 s by default, and never for longer than between two scrapes.
const PATIENCE: Duration = Duration::from_secs(60);

/// Returns the address, in which port 0 has become a free port.
pub(super) fn serve(
    address: SocketAddr,
    sources: Arc<Sources>,
    context: &ChildServiceContext,
) -> Result<SocketAddr, ListenError> {
    let (listener, address) = listen("metrics exporter", address)?;
    tracing::info!("metrics on http://{address}{}", sources.config.path);
    http::serve(listener, context, PATIENCE, move |request| {
        let sources = sources.clone();
        async move {
            let path = &sources.config.path;
            match *request.method() {
                _ if request.uri().path() != path => {
                    reply(StatusCode::NOT_FOUND, &format!("the metrics are at {path}"))
                }
                Method::GET | Method::HEAD => scrape(&sources).await,
                _ => not_allowed("GET, HEAD"),
            }
        }
    });
    Ok(address)
}

async fn scrape(sources: &Sources) -> Response<String> {
    let report = sources.collect().await;
    // It may be megabytes.
    let text = sources.thread.run(async move { report.to_string() }).await;
    let mut response = Response::new(text);
    let format = HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8");
    response.headers_mut().insert(CONTENT_TYPE, format);
    response
}
