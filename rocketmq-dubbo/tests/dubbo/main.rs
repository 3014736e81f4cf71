//! The crate as its users see it. Java's verdict on the same behaviour is in `interop/`.

mod calls;
mod config;
mod hessian;
mod interceptors;
mod json;
mod lifecycle;
mod metrics;
mod registry;
mod resilience;
mod routing;
mod support;
mod triple;
mod triple_wire;
mod wire;
