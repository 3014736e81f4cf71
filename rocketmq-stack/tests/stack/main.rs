//! The parts together, as a program that depends on this crate uses them.

mod bridge;
mod client;
mod harness;
mod security;
mod standalone;
