//! The proxy through its ports, with the generated stubs and real brokers.

mod builder;
mod cluster;
mod config;
mod ingress;
mod limits;
mod listener;
mod messages;
mod refusals;
mod security;
mod sessions;
mod settings;
mod world;
