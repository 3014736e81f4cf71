//! An HTTP API in front of Dubbo providers. Their JSON passes through without being parsed.

use std::net::SocketAddr;
use std::process::ExitCode;

use axum::Router;
use axum::extract::{Path, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, patch, post};
use clap::Parser;
use rocketmq_dubbo::{BoxError, Bytes, Call, CallError, Consumer, ConsumerConfig};
use rocketmq_examples::catalog::{CatalogProviderApiClient, CustomerCommandApiClient};
use rocketmq_examples::{Settings, run_program, stop_signal};
use tokio::net::TcpListener;

/// An HTTP gateway to the catalog interfaces
#[derive(Parser)]
struct Args {
    /// Where to serve HTTP
    #[arg(long, default_value = "127.0.0.1:8080")]
    listen: SocketAddr,
    /// The providers, unless reactor.dubbo.providers or registry-address is set
    #[arg(long, value_name = "HOST:PORT,...", default_value = "127.0.0.1:20880")]
    providers: String,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Clone)]
struct Clients {
    consumer: Consumer,
    catalog: CatalogProviderApiClient,
    customers: CustomerCommandApiClient,
}

fn main() -> ExitCode {
    run_program(run)
}

async fn run(args: Args) -> Result<(), BoxError> {
    let mut properties = args.settings.properties()?;
    let sources = ["reactor.dubbo.providers", "reactor.dubbo.registry-address"];
    if sources.iter().all(|key| properties.get(key).is_none()) {
        properties.set("reactor.dubbo.providers", &args.providers);
    }
    let consumer = Consumer::new(ConsumerConfig::from_properties(&properties)?)?;
    let clients = Clients {
        catalog: CatalogProviderApiClient::connect(&consumer).await?,
        customers: CustomerCommandApiClient::connect(&consumer).await?,
        consumer: consumer.clone(),
    };
    let routes = Router::new()
        .route("/api/v1/catalog", get(catalog))
        .route("/api/v1/customers", post(create_customer))
        .route("/api/v1/customers/{id}", patch(patch_customer))
        .route("/metrics", get(metrics))
        .with_state(clients);

    let stop = stop_signal()?;
    let listener = TcpListener::bind(args.listen)
        .await
        .map_err(|cause| format!("cannot listen on {}: {cause}", args.listen))?;
    println!("dubbo-gateway is ready on http://{}", listener.local_addr()?);
    axum::serve(listener, routes).with_graceful_shutdown(stop).await?;
    consumer.close().await;
    Ok(())
}

async fn catalog(State(clients): State<Clients>) -> Response {
    pass_through(clients.catalog.nested_catalog_json()).await
}

async fn create_customer(State(clients): State<Clients>, command: Bytes) -> Response {
    pass_through(clients.customers.create_customer(command)).await
}

async fn patch_customer(
    State(clients): State<Clients>,
    Path(id): Path<i64>,
    command: Bytes,
) -> Response {
    pass_through(clients.customers.patch_customer(id, command)).await
}

async fn metrics(State(clients): State<Clients>) -> String {
    clients.consumer.metrics().iter().map(|(name, value)| format!("{name} {value}\n")).collect()
}

/// Says only what kind of failure it was: addresses and stack traces are for the log.
async fn pass_through(call: Call<Bytes>) -> Response {
    let status = match call.await {
        Ok(json) => return ([(header::CONTENT_TYPE, "application/json")], json).into_response(),
        Err(error) if error.is_overload() => StatusCode::SERVICE_UNAVAILABLE,
        Err(error) => {
            eprintln!("a call failed: {:?}", error.to_string());
            match error {
                CallError::Exception(thrown)
                    if thrown.class == "java.lang.IllegalArgumentException" =>
                {
                    StatusCode::BAD_REQUEST
                }
                CallError::Unreachable { .. }
                | CallError::NoProvider { .. }
                | CallError::Disabled => StatusCode::SERVICE_UNAVAILABLE,
                CallError::Timeout { .. } => StatusCode::GATEWAY_TIMEOUT,
                _ => StatusCode::BAD_GATEWAY,
            }
        }
    };
    (status, format!("{status}\n")).into_response()
}
