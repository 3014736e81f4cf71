//! Dubbo RPC for Rust: call Java providers and serve Java consumers, with no JVM.
//!
//! One trait describes a Java interface. [`service`] turns it into a client and a binding.
//!
//! ```
//! use rocketmq_dubbo::{Consumer, ConsumerConfig, Provider, ProviderConfig};
//!
//! #[rocketmq_dubbo::service(interface = "com.example.Greeter")]
//! trait Greeter {
//!     async fn say_hello(&self, name: String) -> String;
//! }
//!
//! struct Polite;
//!
//! impl Greeter for Polite {
//!     async fn say_hello(&self, name: String) -> String {
//!         format!("Hello, {name}")
//!     }
//! }
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), rocketmq_dubbo::BoxError> {
//! let config = ProviderConfig { port: 0, ..ProviderConfig::default() };
//! let provider = Provider::serve(config, [GreeterBinding::of(Polite)]).await?;
//!
//! let consumer = Consumer::new(ConsumerConfig::for_providers(provider.address())?)?;
//! let greeter = GreeterClient::connect(&consumer).await?;
//! assert_eq!(greeter.say_hello("Ada".into()).await?, "Hello, Ada");
//!
//! consumer.close().await;
//! provider.shutdown().await;
//! # Ok(())
//! # }
//! ```
//!
//! - [`consumer`] follows a call from the client through routing to a transport.
//! - [`provider`] follows it from a listener through the dispatcher to the implementation.
//! - [`hessian`] maps Rust types to Java's.
//! - `registry`, with the feature `zookeeper` or `nacos`, lets the two find each other.
//! - [`config`] reads `reactor.dubbo.*` and `dubbo.*` properties.

extern crate self as rocketmq_dubbo;

pub mod config;
pub mod consumer;
mod contract;
#[cfg(feature = "triple")]
#[doc(hidden)]
pub mod fuzzing;
pub mod hessian;
mod metrics;
pub mod provider;
#[cfg(feature = "registry")]
pub mod registry;
mod runtime;
mod trace;
#[cfg(feature = "triple")]
mod triple;
mod wire;
mod workers;

/// For implementing an interceptor or a transport.
pub use async_trait::async_trait;
pub use bytes::Bytes;
pub use config::{ConsumerConfig, Properties, ProviderConfig};
pub use consumer::{Call, CallError, Consumer, DubboTransport};
pub use contract::{Attachments, Method, Protocol, ServiceKey, Status};
pub use hessian::{Hessian, JavaException, Value};
/// Waits for one of this crate's futures in a program that has no async runtime.
pub use pollster::block_on;
pub use provider::Provider;
/// Maps a struct to a Java class, or an enum to a Java enum.
///
/// | Where | `#[hessian(...)]` | Meaning |
/// |---|---|---|
/// | Type | `class = "com.acme.Order"` | The Java class. Required |
/// | Type | `crate = "rocketmq_stack::dubbo"` | Where this crate is, if reached through another |
/// | Field, variant | `name = "URL"` | The Java name, if not `camelCase` or `UPPER_CASE` of the Rust one |
/// | Field | `default` | Take `Default::default()` if Java's is null or missing |
/// | Variant | `other` | Stands for every constant that has no variant |
pub use rocketmq_dubbo_macros::Hessian;
/// For a trait `Name`, generates `NameClient` to call it and `NameBinding` to export it.
///
/// A method returns a [`Hessian`] type, a `Result` of one, or nothing. In a provider an `async fn`
/// runs on the runtime, and a plain `fn` on a worker thread, where it may block. Supertraits are
/// parent interfaces: they need this attribute too, and their generated types must be in scope.
///
/// | Where | Option | Meaning |
/// |---|---|---|
/// | Trait | `interface = "com.acme.Orders"` | The Java interface. Required |
/// | Trait | `group = "a"`, `version = "1.0.0"` | Which of its exports is meant |
/// | Trait | `retry_reads` | Every method is safe to repeat |
/// | Trait | `retry_property = "key"` | A property that turns `retry_reads` on or off |
/// | Trait | `crate = "rocketmq_stack::dubbo"` | Where this crate is, if reached through another |
/// | Method | `#[dubbo(name = "find")]` | The Java name. Overloads share one |
/// | Method | `#[dubbo(idempotent)]` | This method is safe to repeat |
/// | Method | `#[dubbo(one_way)]` | The client waits for no reply |
/// | Parameter | `#[dubbo(boxed)]` | `java.lang.Long` rather than `long`, and so on |
/// | Parameter | `#[dubbo(java = "java.util.Collection")]` | The type that Java declares |
///
/// A type with no Java counterpart does not compile:
///
/// ```compile_fail,E0277
/// #[rocketmq_dubbo::service(interface = "com.example.Counter")]
/// trait Counter {
///     async fn add(&self, amount: u64); // `u64` has no Java counterpart
/// }
/// ```
pub use rocketmq_dubbo_macros::service;
pub use trace::{TraceContext, Tracing};

/// Any error.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// What generated code needs.
#[doc(hidden)]
pub mod __private {
    use crate::hessian::{Error, Hessian, Result, excerpt};

    #[inline(always)]
    pub fn required<T: Hessian>(value: Option<T>, class: &str, field: &str) -> Result<T> {
        value
            .or_else(T::absent)
            .ok_or_else(|| Error::mismatch(format!("{class} came without its field `{field}`")))
    }

    pub fn unknown_constant(class: &str, name: &str) -> Error {
        Error::mismatch(format!("`{}` is not a known constant of {class}", excerpt(name)))
    }
}
