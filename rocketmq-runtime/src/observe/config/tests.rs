use super::*;
use crate::config::{Format, Source};

#[derive(Default)]
struct Server {
    observability: ObservabilityConfig,
}
holds_observability!(Server);
const SCHEMA: Schema<Server> = Schema { keys: &ObservabilityConfig::keys(), foreign: &[] };

fn load(format: Format, text: &str) -> Result<ObservabilityConfig, String> {
    let loaded = Source::parse("file", format, text.as_bytes())
        .and_then(|source| SCHEMA.load(&source, Server::default()));
    Ok(loaded.map_err(|error| error.to_string())?.config.observability)
}

fn under(variables: &[(&str, &str)]) -> Result<ObservabilityConfig, String> {
    let mut config = ObservabilityConfig { metrics: Exporter::Log, ..Default::default() };
    let applied = config.apply_environment(&variables.iter().copied().collect());
    applied.map(|()| config).map_err(|error| error.to_string())
}

#[test]
fn a_table_and_apaches_list_give_the_same_pairs() {
    let table = "[observability.metrics.labels]\nzone = 'a'\nteam = 'x,y:100%'";
    let list = "metricsLabel = zone:a, team:x%2Cy:100%25,";
    let labels = load(Format::Toml, table).unwrap().labels;
    assert_eq!(labels.0["team"], "x,y:100%");
    assert_eq!(labels, load(Format::Properties, list).unwrap().labels);
    assert_eq!(Pairs::parse(&labels.print()), Some(labels));
}

#[test]
fn a_bad_setting_is_refused_by_name_and_shows_no_secret() {
    for (key, value) in [
        ("traces.sampleRatio", "1.5"),
        ("traces.sampleRatio", "NaN"),
        ("traces.exporter", "prometheus"),
        ("metrics.exportIntervalMillis", "0"),
        ("metrics.cardinalityLimit", "0"),
        ("metrics.labels", "a-b=c"),
        ("prometheus.path", "metrics"),
        ("prometheus.path", "/a?b"),
        ("prometheus.host", "a b"),
        ("otlp.protocol", "http/protobuf"),
        ("otlp.endpoint", "http://me:hunter2@127.0.0.1"),
        ("otlp.endpoint", "ftp://hunter2"),
        ("otlp.endpoint", "http://hunter2:99999"),
        ("otlp.headers", "hunter2"),
        ("otlp.headers", "a b=hunter2"),
    ] {
        let checked = load(Format::Toml, &format!("observability.{key} = '{value}'"))
            .and_then(|config| config.validate().map_err(|error| error.to_string()));
        let error = checked.expect_err(value);
        assert!(error.contains(key) && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn headers_are_neither_printed_nor_debugged() {
    let observability = load(Format::Toml, "observability.otlp.headers.key = 'hunter2'").unwrap();
    assert_eq!(observability.header_list().unwrap()[0].1, "hunter2");
    let shown = format!("{observability:?}") + &SCHEMA.to_properties(&Server { observability });
    assert!(!shown.contains("hunter2"), "{shown}");
}

#[test]
fn an_exporter_is_accepted_or_its_feature_is_named() {
    for (setting, feature, is_built) in [
        ("metrics.exporter = 'prometheus'", "prometheus", cfg!(feature = "prometheus")),
        ("metrics.exporter = 'log'", "otel-metrics", cfg!(feature = "otel-metrics")),
        ("traces.exporter = 'log'", "otel-traces", cfg!(feature = "otel-traces")),
        ("logs.exporter = 'log'", "otel-logs", cfg!(feature = "otel-logs")),
        ("metrics.exporter = 'otlp_grpc'", "otlp-metrics", cfg!(feature = "otlp-metrics")),
        ("traces.exporter = 'otlp_grpc'", "otlp-traces", cfg!(feature = "otlp-traces")),
        ("logs.exporter = 'otlp_grpc'", "otlp-logs", cfg!(feature = "otlp-logs")),
    ] {
        let config = load(Format::Toml, &format!("observability.{setting}")).unwrap();
        let is_named = |it: ObservabilityError| it.problem.ends_with(&format!("`{feature}`"));
        assert_eq!(config.validate().err().map(is_named), (!is_built).then_some(true));
    }
}

#[test]
fn variables_outrank_the_file() {
    let endpoint = ("OTEL_EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:1");
    assert!(under(&[endpoint]).unwrap_err().starts_with("OTEL_EXPORTER_OTLP_PROTOCOL"));
    let moved = under(&[endpoint, ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")]).unwrap();
    assert_eq!([moved.metrics, moved.traces, moved.logs], [Exporter::OtlpGrpc; 3]);
    assert_eq!(under(&[(endpoint.0, " ")]).unwrap().metrics, Exporter::Log);

    let scraped = under(&[
        ("ROCKETMQ_METRICS_EXPORTER", "prometheus"),
        ("ROCKETMQ_METRICS_BIND_ADDR", "[::1]:9"),
        ("ROCKETMQ_METRICS_PATH", "/m"),
        ("ROCKETMQ_BROKER_TRACE_SAMPLE_RATIO", "0.5"),
    ])
    .unwrap();
    assert_eq!(scraped.prometheus_address(), "[::1]:9".parse().ok());
    assert_eq!((&*scraped.path, scraped.traces_ratio.get()), ("/m", 0.5));
    assert_eq!(under(&[("ROCKETMQ_METRICS_ENABLED", "false")]).unwrap().metrics, Exporter::Disable);
    assert!(under(&[("ROCKETMQ_METRICS_ENABLED", "maybe")]).is_err());
}
