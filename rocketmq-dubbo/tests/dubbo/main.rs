//! The crate as its users see it. Java's verdict on the same behaviour is in `interop/`.

mod calls;
mod config;
mod hessian;
mod json;
mod lifecycle;
mod resilience;
mod support;
mod wire;
