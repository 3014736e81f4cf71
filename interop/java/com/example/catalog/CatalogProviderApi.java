package com.example.catalog;

/** The Java side of examples/src/catalog.rs. */
public interface CatalogProviderApi {
    byte[] nestedCatalogJson();
}
