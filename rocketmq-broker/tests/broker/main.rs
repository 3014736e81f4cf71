//! The broker from outside.

mod front;
mod process;
mod replication;
