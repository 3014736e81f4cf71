//! A `DubboTransport` of one's own. This one answers from a table, so that code which calls a Java
//! service can run without it. Routing, retries and time-outs still apply.
//!
//! Run it with `cargo run -p rocketmq-examples --example dubbo-transport`.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use rocketmq_dubbo::consumer::{Endpoint, Invocation, Reply};
use rocketmq_dubbo::{
    BoxError, CallError, Consumer, ConsumerConfig, DubboTransport, JavaException, hessian,
};

#[rocketmq_dubbo::service(interface = "com.example.Prices")]
trait Prices {
    async fn cents_for(&self, drink: String) -> i32;
}

struct PriceList(HashMap<&'static str, i32>);

impl PriceList {
    /// Arguments and results cross this seam as Hessian, as they would cross a network.
    fn answer(&self, invocation: &Invocation<'_>) -> hessian::Result<Reply> {
        let drink: String = hessian::from_slice(&hessian::to_vec(&*invocation.arguments[0])?)?;
        Ok(match self.0.get(drink.as_str()) {
            Some(cents) => Reply::value(hessian::to_vec(cents)?.into()),
            None => {
                let thrown = JavaException::illegal_argument(format!("we serve no {drink}"));
                Reply::exception(hessian::to_vec(&thrown)?.into())
            }
        })
    }
}

#[async_trait]
impl DubboTransport for PriceList {
    async fn call(&self, to: &Endpoint, invocation: &Invocation<'_>) -> Result<Reply, CallError> {
        println!("{} {} at {}", invocation.service, invocation.method, to.address);
        self.answer(invocation).map_err(CallError::Encode)
    }

    async fn connect(&self, _: &Endpoint, _: Instant) -> Result<(), CallError> {
        Ok(())
    }
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let list = PriceList([("espresso", 180), ("cortado", 240)].into());
    // The address only reaches the transport. Nothing dials it.
    let config = ConsumerConfig::for_providers("prices.invalid:20880")?;
    let consumer = Consumer::with_transport(config, Arc::new(list))?;
    let prices = PricesClient::connect(&consumer).await?;

    assert_eq!(prices.cents_for("cortado".into()).await?, 240);
    let refusal = prices.cents_for("tea".into()).await.unwrap_err();
    assert_eq!(refusal.to_string(), "java.lang.IllegalArgumentException: we serve no tea");
    consumer.close().await;
    Ok(())
}

#[test]
fn it_runs() -> Result<(), BoxError> {
    main()
}
