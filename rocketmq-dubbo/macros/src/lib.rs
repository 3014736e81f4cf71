//! The macros of `rocketmq-dubbo`. Use them through that crate, which documents them.
//!
//! ```
//! #[rocketmq_dubbo::service(interface = "com.example.Greeter")]
//! trait Greeter {
//!     async fn say_hello(&self, name: String) -> String;
//! }
//!
//! assert_eq!(GreeterClient::reference_spec().service.interface(), "com.example.Greeter");
//! ```

mod attributes;
mod derive;
mod interface;
mod service;

use proc_macro::TokenStream;

/// Generates a client and a provider binding from a trait.
#[proc_macro_attribute]
pub fn service(options: TokenStream, item: TokenStream) -> TokenStream {
    let interface = interface::Interface::parse(options.into(), item.into());
    interface.map_or_else(syn::Error::into_compile_error, service::expand).into()
}

/// Maps a struct to a Java class, or an enum to a Java enum.
#[proc_macro_derive(Hessian, attributes(hessian))]
pub fn derive_hessian(item: TokenStream) -> TokenStream {
    derive::expand(item.into()).unwrap_or_else(syn::Error::into_compile_error).into()
}
