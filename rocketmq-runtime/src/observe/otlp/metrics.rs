//! Metrics to a collector.
//!
//! The SDK cannot be handed a histogram that is counted already, and counting in it would cost
//! every message a look-up of its labels. So this fills in the protocol's messages itself, and
//! calls the client that `opentelemetry-otlp` would.

use std::error::Error;
use std::time::{SystemTime, UNIX_EPOCH};

use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::collector::metrics::v1::metrics_service_client::MetricsServiceClient;
use opentelemetry_proto::tonic::common::v1::{AnyValue, InstrumentationScope, KeyValue, any_value};
use opentelemetry_proto::tonic::metrics::v1::{self as proto, metric::Data, number_data_point};
use opentelemetry_proto::tonic::resource::v1::Resource;
use tonic::{Extensions, Request, Status};

use crate::BoxError;
use crate::observe::export::{Sink, sink};
use crate::observe::{Histogram, Instrument, Kind, Labels, ObservabilityConfig, Report};
use crate::process::describe;

/// Keeps a request well below the 4 MiB that collectors accept, and its encoding short.
const POINTS_PER_REQUEST: usize = 1000;

type Point<'a> = (&'static Instrument, &'a Labels, &'a Histogram);

pub fn exporter(config: &ObservabilityConfig) -> Result<Sink<Report>, BoxError> {
    let (channel, headers) = super::connect(config)?;
    let resource = config.resource_attributes.0.iter().map(|(key, value)| (&**key, &**value));
    let resource = Resource { attributes: attributes(resource), ..Default::default() };
    let started = now();
    Ok(sink(move |report| {
        let (mut client, headers) = (MetricsServiceClient::new(channel.clone()), headers.clone());
        let moment = Moment { report, resource: resource.clone(), started, now: now() };
        async move {
            let points = moment.points();
            for points in points.chunks(POINTS_PER_REQUEST) {
                let request = moment.request(points);
                let request = Request::from_parts(headers.clone(), Extensions::default(), request);
                client.export(request).await.map_err(explain)?;
            }
            Ok(())
        }
    }))
}

/// Leaves out the collector's own message, which might quote a header.
fn explain(status: Status) -> String {
    match status.source() {
        Some(cause) => describe(cause),
        None => format!("the collector answers {:?}", status.code()),
    }
}

struct Moment {
    report: Report,
    resource: Resource,
    started: u64,
    now: u64,
}

impl Moment {
    fn points(&self) -> Vec<Point<'_>> {
        (self.report.families())
            .flat_map(|it| it.series.iter().map(|(labels, value)| (it.instrument, labels, value)))
            .collect()
    }

    fn request(&self, points: &[Point]) -> ExportMetricsServiceRequest {
        let scope = InstrumentationScope { name: super::SCOPE.into(), ..Default::default() };
        let metrics =
            points.chunk_by(|a, b| a.0.name == b.0.name).map(|it| self.metric(it)).collect();
        let metrics = proto::ResourceMetrics {
            resource: Some(self.resource.clone()),
            scope_metrics: vec![proto::ScopeMetrics {
                scope: Some(scope),
                metrics,
                ..Default::default()
            }],
            ..Default::default()
        };
        ExportMetricsServiceRequest { resource_metrics: vec![metrics] }
    }

    fn metric(&self, points: &[Point]) -> proto::Metric {
        let &Instrument { name, unit, kind, help } = points[0].0;
        let aggregation_temporality = proto::AggregationTemporality::Cumulative.into();
        let numbers = || points.iter().map(|point| self.number(point)).collect();
        let data = match kind {
            Kind::Gauge | Kind::Peak => Data::Gauge(proto::Gauge { data_points: numbers() }),
            Kind::Counter => Data::Sum(proto::Sum {
                data_points: numbers(),
                aggregation_temporality,
                is_monotonic: true,
            }),
            Kind::Histogram(bounds) => {
                let data_points =
                    points.iter().map(|point| self.histogram(point, bounds)).collect();
                Data::Histogram(proto::Histogram { data_points, aggregation_temporality })
            }
        };
        let (name, description, unit) = (name.into(), help.into(), unit.into());
        proto::Metric { name, description, unit, data: Some(data), ..Default::default() }
    }

    fn number(&self, (_, labels, value): &Point) -> proto::NumberDataPoint {
        proto::NumberDataPoint {
            attributes: attributes(self.report.all_labels(labels)),
            start_time_unix_nano: self.started,
            time_unix_nano: self.now,
            value: Some(number_data_point::Value::AsInt(value.sum as i64)),
            ..Default::default()
        }
    }

    fn histogram(&self, (_, labels, value): &Point, bounds: &[f64]) -> proto::HistogramDataPoint {
        proto::HistogramDataPoint {
            attributes: attributes(self.report.all_labels(labels)),
            start_time_unix_nano: self.started,
            time_unix_nano: self.now,
            count: value.count(),
            sum: Some(value.sum),
            bucket_counts: value.buckets.clone(),
            explicit_bounds: bounds.into(),
            ..Default::default()
        }
    }
}

fn attributes<'a>(pairs: impl Iterator<Item = (&'a str, &'a str)>) -> Vec<KeyValue> {
    let text = |value: &str| AnyValue { value: Some(any_value::Value::StringValue(value.into())) };
    pairs
        .map(|(key, value)| KeyValue {
            key: key.into(),
            value: Some(text(value)),
            ..Default::default()
        })
        .collect()
}

fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64
}
