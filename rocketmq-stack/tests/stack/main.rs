//! The parts together, as a program that depends on this crate uses them.

mod client;
mod security;
mod standalone;
