//! What a host's OpenTelemetry meter sees.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use opentelemetry::KeyValue;
use opentelemetry::metrics::MeterProvider;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::metrics::data::{AggregatedMetrics, MetricData, ResourceMetrics};
use opentelemetry_sdk::metrics::exporter::PushMetricExporter;
use opentelemetry_sdk::metrics::{SdkMeterProvider, Temporality};
use rocketmq_dubbo::config::Plane;
use rocketmq_dubbo::{Method, ServiceKey, Value};

use crate::support::*;

/// The kind and the value of each metric in the last export.
#[derive(Clone, Default)]
struct Exported(Arc<Mutex<BTreeMap<String, (&'static str, u64)>>>);

impl PushMetricExporter for Exported {
    async fn export(&self, metrics: &ResourceMetrics) -> OTelSdkResult {
        for metric in metrics.scope_metrics().flat_map(|scope| scope.metrics()) {
            let value = match metric.data() {
                AggregatedMetrics::U64(MetricData::Sum(sum)) => {
                    ("counter", sum.data_points().map(|point| point.value()).sum())
                }
                AggregatedMetrics::U64(MetricData::Gauge(gauge)) => {
                    ("gauge", gauge.data_points().map(|point| point.value()).sum())
                }
                _ => ("other", 0),
            };
            self.0.lock().unwrap().insert(metric.name().into(), value);
        }
        Ok(())
    }

    fn force_flush(&self) -> OTelSdkResult {
        Ok(())
    }

    fn shutdown_with_timeout(&self, _: Duration) -> OTelSdkResult {
        Ok(())
    }

    fn temporality(&self) -> Temporality {
        Temporality::Cumulative
    }
}

#[tokio::test]
async fn a_hosts_meter_sees_the_calls_of_a_consumer_and_of_a_provider() {
    let exported = Exported::default();
    let host = SdkMeterProvider::builder().with_periodic_exporter(exported.clone()).build();
    let (provider, served) = start("first").await;
    let (consumer, shop) = connect(Plane::TokioDemux, provider.address()).await;
    consumer.metrics().report_to(&host.meter("shop"), &[KeyValue::new("zone", "a")]);
    provider.metrics().report_to(&host.meter("shop"), &[]);

    shop.name().await.unwrap();
    shop.explode().await.unwrap_err();
    let missing = consumer.reference(ServiceKey::new("test.Missing")).await.unwrap();
    missing.method(Method::new("name")).call::<Value>().await.unwrap_err();
    let slow = shop.write_slowly().into_future();
    tokio::select! {
        _ = slow => panic!("the gate is shut"),
        () = eventually(|| served.calls() == 1) => host.force_flush().unwrap(),
    }

    let exported = exported.0.lock().unwrap();
    for (name, expected) in [
        ("Calls", ("counter", 4)),
        ("Errors", ("counter", 1)),
        ("AsyncEndpointPools", ("gauge", 1)),
        ("ProviderCalls", ("counter", 4)),
        ("ProviderRefused", ("counter", 1)),
        ("ProviderRejected", ("counter", 0)),
        ("ProviderCompleted", ("counter", 2)),
        ("ProviderExceptions", ("counter", 1)),
        ("ProviderInFlight", ("gauge", 1)),
    ] {
        assert_eq!(exported[&format!("nativeDubbo{name}")], expected, "{name}");
    }
}
