//! Log events to a collector.

use opentelemetry::InstrumentationScope;
use opentelemetry::logs::{LogRecord, Logger, LoggerProvider, Severity};
use opentelemetry_sdk::logs::{LogBatch, LogExporter, SdkLogRecord, SdkLoggerProvider};
use tracing::Level;

use crate::BoxError;
use crate::observe::ObservabilityConfig;
use crate::observe::export::{Sink, sink};
use crate::observe::logs::LogEvent;

pub fn exporter(config: &ObservabilityConfig) -> Result<Sink<Vec<LogEvent>>, BoxError> {
    let exporter = super::build!(opentelemetry_otlp::LogExporter, config);
    // Only a logger can make a record.
    let blank = SdkLoggerProvider::builder().build().logger(super::SCOPE).create_log_record();
    Ok(sink(move |events: Vec<LogEvent>| {
        let records: Vec<_> = events.into_iter().map(|event| fill(blank.clone(), event)).collect();
        let (exporter, scope) =
            (exporter.clone(), InstrumentationScope::builder(super::SCOPE).build());
        async move {
            let batch: Vec<_> = records.iter().map(|record| (record, &scope)).collect();
            Ok(exporter.export(LogBatch::new(&batch)).await?)
        }
    }))
}

fn fill(mut record: SdkLogRecord, event: LogEvent) -> SdkLogRecord {
    record.set_timestamp(event.time);
    record.set_observed_timestamp(event.time);
    record.set_target(event.target);
    record.set_severity_text(event.level.as_str());
    record.set_severity_number(match event.level {
        Level::ERROR => Severity::Error,
        Level::WARN => Severity::Warn,
        Level::INFO => Severity::Info,
        Level::DEBUG => Severity::Debug,
        Level::TRACE => Severity::Trace,
    });
    record.set_body(event.message.into());
    record.add_attributes(event.fields);
    record
}
