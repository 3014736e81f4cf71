//! `$invoke`: calls from consumers that have none of the service's classes.

use super::dispatcher::prepare;
use super::{Arguments, Outcome, Refusal, Service, Work};
use crate::hessian::{self, Encode, Token, Writer, excerpt};
use crate::{Attachments, JavaException, Method, Status, Value};

/// `$invoke(String method, String[] parameterTypes, Object[] arguments)`.
pub(super) fn prepare_generic<'s>(
    service: &'s Service,
    arguments: &mut Arguments<'_, '_>,
) -> Result<(&'s Method, Work), Refusal> {
    let name: String = arguments.read()?;
    let descriptor =
        arguments.read::<Option<Vec<String>>>()?.map(|types| hessian::descriptor(&types));
    arguments.advance().read_with(|token, reader| {
        let count = match token {
            Token::Null => Some(0),
            Token::List { length, .. } => length,
            other => return Err(other.unexpected("the arguments")),
        };
        Ok(prepare(
            service,
            name.trim(),
            descriptor.as_deref(),
            count,
            &mut Arguments::new(reader, &[]),
        ))
    })?
}

/// Whether a generic caller wants maps for objects, as it does unless it asks for `raw.return`.
pub(super) fn wants_maps(attachments: &Attachments) -> Result<bool, Refusal> {
    match attachments.text("generic").unwrap_or_default() {
        "" | "true" => Ok(true),
        "raw.return" => Ok(false),
        other => {
            let message =
                format!("generic={} is not supported: use true or raw.return", excerpt(other));
            Err(Refusal { status: Status::BAD_REQUEST, message })
        }
    }
}

struct Generalized(Box<dyn Encode>);

impl Encode for Generalized {
    fn encode(&self, writer: &mut Writer<'_>) -> hessian::Result<()> {
        writer.generalize(&*self.0)
    }
}

/// A caller that asks for maps has none of the service's classes, its exceptions included.
pub(super) fn generalize(outcome: Outcome) -> Outcome {
    outcome.map(|value| Box::new(Generalized(value)) as _).map_err(|exception| {
        JavaException::new(
            "org.apache.dubbo.rpc.service.GenericException",
            format!("{exception:#}"),
        )
        .with_field("exceptionClass", exception.class)
        .with_field("exceptionMessage", exception.message.map_or(Value::Null, Value::String))
    })
}
