//! Two Java interfaces whose arguments and results are JSON that is ready to send.

use rocketmq_dubbo::{Bytes, service};

/// Reads the catalog.
#[service(
    interface = "com.example.catalog.CatalogProviderApi",
    retry_reads,
    retry_property = "catalog.read-retry-on-io-error"
)]
pub trait CatalogProviderApi {
    /// Every category with its items.
    async fn nested_catalog_json(&self) -> Bytes;
}

/// Changes customers. These calls are never repeated.
#[service(interface = "com.example.catalog.CustomerCommandApi")]
pub trait CustomerCommandApi {
    /// Adds a customer.
    async fn create_customer(&self, command_json: Bytes) -> Bytes;

    /// Changes some of a customer's fields.
    async fn patch_customer(&self, customer_id: i64, command_json: Bytes) -> Bytes;
}
