//! The messaging rules, through the typed API, on a disk in memory and a clock that tests move.

mod admin;
mod fixtures;
#[cfg(feature = "import")]
mod import;
mod lite;
mod lookup;
mod order;
mod pop;
mod power_cut;
mod pull;
mod receipts;
mod retention;
mod retry;
mod rig;
mod rivals;
mod send;
mod static_topics;
mod timers;
mod transactions;
mod waiting;
