//! `rocketmq bench hessian`: encodes and decodes an order, with no server.

use std::hint::black_box;

use rocketmq_stack::dubbo::{Hessian, hessian};

use super::{Load, Result};

#[derive(Hessian, PartialEq)]
#[hessian(class = "dubbo.HessianLoad$Order", crate = "rocketmq_stack::dubbo")]
struct Order {
    id: i64,
    customer: String,
    paid: bool,
    lines: Vec<Line>,
}

#[derive(Hessian, PartialEq)]
#[hessian(class = "dubbo.HessianLoad$Line", crate = "rocketmq_stack::dubbo")]
struct Line {
    sku: String,
    name: String,
    quantity: i32,
    price: f64,
}

pub async fn run(load: Load) -> Result<()> {
    let line = |number: i32| Line {
        sku: format!("T-{number}"),
        name: "Longjing green tea, 250 g".into(),
        quantity: number,
        price: 12.5 + f64::from(number),
    };
    let lines = (0..10).map(line).collect();
    let order = Order { id: 1 << 40, customer: "customer@example.com".into(), paid: true, lines };
    let report = load.measure("hessian", async |meter| {
        while let Some((_, due)) = meter.turn().await {
            if hessian::from_slice::<Order>(&hessian::to_vec(black_box(&order))?)? != order {
                return Err("the order came back changed".into());
            }
            meter.record(1, due);
        }
        Ok(())
    });
    report.await?.conclude(&load)
}
