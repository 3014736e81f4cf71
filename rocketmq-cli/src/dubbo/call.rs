//! `rocketmq dubbo call`.
//!
//! Arguments of the JDK's own types go in an ordinary call. Any others go through `$invoke`, since
//! only the provider knows its classes well enough to build them from JSON.

use std::io::{Write, stderr, stdout};

use rocketmq_stack::dubbo::consumer::Reference;
use rocketmq_stack::dubbo::hessian::json;
use rocketmq_stack::dubbo::{Call, CallError, Consumer, Method, Value};
use rocketmq_stack::runtime::BoxError;
use serde_json::value::RawValue;

use super::Target;

#[derive(clap::Args)]
#[command(
    after_help = "If the method throws, the exception and its causes go to standard error, with exit code 1."
)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// The Java interface, such as com.example.catalog.CatalogProviderApi
    interface: String,
    /// The method's name
    method: String,
    /// The parameter types, such as long,byte[],com.acme.Order. Needed for an overloaded method
    #[arg(long, value_name = "TYPE,...", value_delimiter = ',', value_parser = java_type)]
    types: Option<Vec<String>>,
    /// The arguments
    #[arg(long, value_name = "JSON_ARRAY", default_value = "[]")]
    args: String,
    /// Send an attachment (may be repeated)
    #[arg(long, value_name = "KEY=VALUE", value_parser = attachment)]
    attach: Vec<(String, String)>,
    /// Write a byte[] or String result as it is, not as JSON
    #[arg(long)]
    raw: bool,
}

fn java_type(name: &str) -> Result<String, &'static str> {
    if name.contains(['<', '>']) {
        return Err("leave the generics out, as in java.util.List");
    }
    Ok(name.trim().into())
}

fn attachment(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.into(), value.into())).ok_or("expected KEY=VALUE")
}

pub async fn run(args: Args) -> Result<(), BoxError> {
    let arguments = args.arguments()?;
    let consumer = Consumer::new(args.target.consumer_config()?)?;
    let reference = consumer.reference(args.target.service(&args.interface)).await?;
    let call = args.call(&reference, arguments);
    let output = match args
        .attach
        .into_iter()
        .fold(call, |call, (key, value)| call.attach(key, value))
        .await
    {
        Ok(Value::Binary(bytes)) if args.raw => bytes.into(),
        Ok(Value::String(text)) if args.raw => text.into_bytes(),
        Ok(result) => (json::to_string(&result)? + "\n").into_bytes(),
        Err(CallError::Exception(exception)) => {
            _ = writeln!(stderr(), "{exception:#}");
            std::process::exit(1);
        }
        Err(failure) => return Err(failure.into()),
    };
    stdout().write_all(&output)?;
    Ok(stdout().flush()?)
}

impl Args {
    fn types(&self) -> Option<Vec<&str>> {
        Some(
            self.types
                .as_ref()?
                .iter()
                .map(String::as_str)
                .filter(|name| !name.is_empty())
                .collect(),
        )
    }

    fn arguments(&self) -> Result<Vec<Value>, String> {
        let items: Vec<&RawValue> = serde_json::from_str(&self.args)
            .map_err(|cause| format!("--args is not a JSON array: {cause}"))?;
        let types = self.types().unwrap_or_else(|| vec!["java.lang.Object"; items.len()]);
        if types.len() != items.len() {
            return Err(format!("--types lists {}, but --args holds {}", types.len(), items.len()));
        }
        let convert = |((item, java_type), position): ((&RawValue, _), usize)| {
            json::argument(item.get(), java_type)
                .map_err(|cause| format!("argument {position}: {cause}"))
        };
        items.into_iter().zip(types).zip(1..).map(convert).collect()
    }

    fn call(&self, reference: &Reference, arguments: Vec<Value>) -> Call<Value> {
        match self.types().or_else(|| arguments.is_empty().then(Vec::new)) {
            Some(types) if types.iter().all(|name| json::is_exact(name)) => {
                let method = types.into_iter().fold(Method::new(&self.method), Method::parameter);
                arguments.into_iter().fold(reference.method(method).call(), Call::argument)
            }
            types => (reference.method(Method::generic()).call())
                .argument(self.method.clone())
                .argument(
                    types.map(|types| types.into_iter().map(String::from).collect::<Box<[_]>>()),
                )
                .argument(arguments.into_boxed_slice())
                .attach("generic", "raw.return"),
        }
    }
}
