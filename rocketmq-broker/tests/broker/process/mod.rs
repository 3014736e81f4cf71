//! The broker as a process: configuration, start-up, registration and the binary.

#[cfg(feature = "binary")]
mod binary;
mod cluster;
mod config;
mod registration;
mod startup;
