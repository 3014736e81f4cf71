//! An OpenTelemetry collector that keeps what it is sent.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use hyper::{HeaderMap, Response};
use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue, any_value::Value};
use opentelemetry_proto::tonic::metrics::v1::{metric::Data, number_data_point};
use opentelemetry_proto::tonic::resource::v1::Resource;
use parking_lot::Mutex;
use prost::Message;
use rocketmq_stack::runtime::BoxError;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

pub struct Export {
    pub path: String,
    pub headers: HeaderMap,
    pub message: Vec<u8>,
}

/// A data point, a span or a log record: its own fields, its attributes and its resource's.
#[derive(Clone, Debug)]
pub struct Item(pub BTreeMap<String, String>);

#[derive(Clone)]
pub struct Collector {
    pub endpoint: String,
    pub exports: Arc<Mutex<Vec<Export>>>,
}

impl Collector {
    pub async fn start(tls: Option<TlsAcceptor>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let endpoint = format!("{scheme}://{}", listener.local_addr().unwrap());
        let collector = Self { endpoint, exports: Arc::default() };
        let serving = collector.clone();
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let (collector, tls) = (serving.clone(), tls.clone());
                tokio::spawn(async move {
                    match tls {
                        Some(tls) => collector.serve(tls.accept(socket).await?).await,
                        None => collector.serve(socket).await,
                    }
                });
            }
        });
        collector
    }

    async fn serve(self, socket: impl AsyncRead + AsyncWrite + Unpin) -> Result<(), BoxError> {
        let mut connection = h2::server::handshake(socket).await?;
        while let Some((request, mut responder)) = connection.accept().await.transpose()? {
            let exports = self.exports.clone();
            tokio::spawn(async move {
                let ((head, mut body), mut bytes) = (request.into_parts(), Vec::new());
                while let Some(chunk) = body.data().await.transpose()? {
                    body.flow_control().release_capacity(chunk.len())?;
                    bytes.extend_from_slice(&chunk);
                }
                let (path, message) = (head.uri.path().to_owned(), bytes.split_off(5));
                exports.lock().push(Export { path, headers: head.headers, message });

                let head = Response::builder().header("content-type", "application/grpc");
                let mut reply = responder.send_response(head.body(())?, false)?;
                reply.send_data(Bytes::from_static(&[0; 5]), false)?;
                let status = ("grpc-status".parse()?, 0.into());
                Ok::<_, BoxError>(reply.send_trailers(HeaderMap::from_iter([status]))?)
            });
        }
        Ok(())
    }

    /// Of all exports, oldest first. A histogram's `value` is its count.
    pub fn points(&self) -> Vec<Item> {
        let mut items = Vec::new();
        let requests = self.requests::<ExportMetricsServiceRequest>("metrics.v1.MetricsService");
        for of in requests.iter().flat_map(|it| &it.resource_metrics) {
            for metric in of.scope_metrics.iter().flat_map(|it| &it.metrics) {
                let mut add = |kind: &str, attributes: &[KeyValue], value: u64, sum: f64| {
                    let [name, unit, kind] = [&metric.name, &metric.unit, kind].map(String::from);
                    let (value, sum) = (value.to_string(), sum.to_string());
                    let own = [
                        ("name", name),
                        ("unit", unit),
                        ("kind", kind),
                        ("value", value),
                        ("sum", sum),
                    ];
                    items.push(Item::new(&of.resource, attributes, own));
                };
                let (kind, numbers) = match metric.data.as_ref().unwrap() {
                    Data::Gauge(it) => ("gauge", &it.data_points),
                    Data::Sum(it) if it.is_monotonic => ("counter", &it.data_points),
                    Data::Histogram(it) => {
                        for point in &it.data_points {
                            assert_eq!(point.bucket_counts.len(), point.explicit_bounds.len() + 1);
                            add("histogram", &point.attributes, point.count, point.sum.unwrap());
                        }
                        continue;
                    }
                    other => panic!("unexpected {other:?}"),
                };
                for point in numbers {
                    let Some(number_data_point::Value::AsInt(value)) = point.value else {
                        panic!("no whole number in {point:?}")
                    };
                    add(kind, &point.attributes, value as u64, 0.0);
                }
            }
        }
        items
    }

    pub fn spans(&self) -> Vec<Item> {
        let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect();
        let mut items = Vec::new();
        let requests = self.requests::<ExportTraceServiceRequest>("trace.v1.TraceService");
        for of in requests.iter().flat_map(|it| &it.resource_spans) {
            for span in of.scope_spans.iter().flat_map(|it| &it.spans) {
                assert!(span.start_time_unix_nano <= span.end_time_unix_nano);
                let own = [
                    ("name", span.name.replace(' ', "_")),
                    ("trace", hex(&span.trace_id)),
                    ("id", hex(&span.span_id)),
                    ("parent", hex(&span.parent_span_id)),
                    ("error", span.status.clone().unwrap_or_default().message),
                ];
                items.push(Item::new(&of.resource, &span.attributes, own));
            }
        }
        items
    }

    pub fn logs(&self) -> Vec<Item> {
        let mut items = Vec::new();
        let requests = self.requests::<ExportLogsServiceRequest>("logs.v1.LogsService");
        for of in requests.iter().flat_map(|it| &it.resource_logs) {
            for record in of.scope_logs.iter().flat_map(|it| &it.log_records) {
                let own = [("level", record.severity_text.clone()), ("body", text(&record.body))];
                items.push(Item::new(&of.resource, &record.attributes, own));
            }
        }
        items
    }

    fn requests<T: Message + Default>(&self, service: &str) -> Vec<T> {
        let (path, exports) =
            (format!("/opentelemetry.proto.collector.{service}/Export"), self.exports.lock());
        let own = exports.iter().filter(|export| export.path == path);
        own.map(|export| T::decode(&*export.message).unwrap()).collect()
    }
}

impl Item {
    fn new(
        resource: &Option<Resource>,
        attributes: &[KeyValue],
        own: impl IntoIterator<Item = (&'static str, String)>,
    ) -> Self {
        let attributes = resource.iter().flat_map(|it| &it.attributes).chain(attributes);
        let attributes = attributes.map(|it| (it.key.clone(), text(&it.value)));
        Self(attributes.chain(own.into_iter().map(|(key, value)| (key.into(), value))).collect())
    }

    /// Whether it has each `key=value` of `query`.
    pub fn is(&self, query: &str) -> bool {
        let mut pairs = query.split_whitespace().map(|pair| pair.split_once('=').unwrap());
        pairs.all(|(key, value)| self.0.get(key).is_some_and(|own| own == value))
    }
}

/// The one of `items` that [is](Item::is) `query`.
#[track_caller]
pub fn only<'a>(items: &'a [Item], query: &str) -> &'a BTreeMap<String, String> {
    match items.iter().filter(|item| item.is(query)).collect::<Vec<_>>()[..] {
        [item] => &item.0,
        _ => panic!("not exactly one `{query}` in {items:#?}"),
    }
}

fn text(value: &Option<AnyValue>) -> String {
    match value.as_ref().and_then(|it| it.value.as_ref()) {
        Some(Value::StringValue(text)) => text.clone(),
        Some(Value::IntValue(number)) => number.to_string(),
        other => panic!("unexpected {other:?}"),
    }
}
