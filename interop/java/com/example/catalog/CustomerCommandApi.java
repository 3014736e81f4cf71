package com.example.catalog;

/** The Java side of examples/src/catalog.rs. */
public interface CustomerCommandApi {
    byte[] createCustomer(byte[] commandJson);

    byte[] patchCustomer(long customerId, byte[] commandJson);
}
