//! A change of the log filter that `mqadmin updateBrokerConfig` asks for, and that ends by itself.

use rocketmq_auth::{Attempt, Denial, Guard};
use rocketmq_remoting::{Frame, Refusal, Reply, ResponseCode};
use rocketmq_runtime::config::{Bounded, Format, Schema, Source};
use rocketmq_runtime::{LogFilter, TelemetryRuntimeGuard, config_sections};
use tracing::Level;

use crate::front::{Outcome, Session, codes};

config_sections! {
    const KEYS for Change;

    /// The keys of one request.
    pub struct Change {
        /// The filter to use for a while.
        "logFilter" => filter: Option<LogFilter> = "",
        /// For how many seconds.
        "logFilterTtlSeconds" => seconds: Bounded<60, 7200> = "1800",
        /// Whether to go back to the lasting filter now.
        "logFilterRestore" => restore: bool = "false",
        /// For the audit log.
        "logFilterReason" => reason: Option<String> = "",
        /// The same.
        "logFilterRequestId" => request_id: Option<String> = "",
    }
}

/// What such a change needs. A broker has it only if it reloads its filter and checks every right.
#[derive(Clone, Debug)]
pub(crate) struct LogControl {
    pub telemetry: TelemetryRuntimeGuard,
    pub guard: Guard,
}

pub(super) fn is_about_logging(request: &Frame) -> bool {
    Source::parse("request", Format::Properties, &request.body)
        .is_ok_and(|source| source.assignments.iter().any(|it| it.key.starts_with("logFilter")))
}

impl Session {
    pub(super) fn change_log_filter(&self, request: &Frame) -> Outcome {
        let forbidden =
            |why: &dyn ToString| Refusal::new(ResponseCode::NO_PERMISSION, why.to_string());
        let LogControl { telemetry, guard } = self.logging.as_ref().ok_or_else(|| {
            forbidden(
                &"`logFilter` needs `logging.reload.enabled`, authentication and authorization",
            )
        })?;
        let names: Vec<_> = KEYS.iter().map(|key| key.path).collect();
        let change =
            Schema { keys: KEYS, foreign: &[] }.update(Change::default(), &request.body, &names);
        let Change { filter, seconds, restore, reason, request_id } =
            change.map_err(codes::invalid)?;

        let attempt = Attempt::remoting(request, self.peer);
        let audit = |what: &str| {
            attempt.audit(format_args!("{what}; reason {reason:?}, request id {request_id:?}"));
        };
        let is_ours = match (filter, restore) {
            (Some(filter), false) => {
                if filter.level() != Level::INFO && !guard.is_super_user(&attempt) {
                    let rule = "only a super user may set a filter whose bare level is not `info`";
                    return Err(forbidden(&attempt.refuse(Denial::Forbidden(rule.into()))));
                }
                // First, since that filter may hide the line.
                audit(&format!("sets the log filter to `{filter}` for {} s", seconds.get()));
                telemetry.set_filter_for(filter, seconds.seconds())
            }
            (None, true) => {
                let is_ours = telemetry.restore_filter();
                audit("restores the log filter");
                is_ours
            }
            _ => return Err(codes::invalid("give either `logFilter` or `logFilterRestore=true`")),
        };
        is_ours.then(Reply::ok).ok_or_else(|| codes::failed("logging belongs to the host program"))
    }
}
