//! The broker from outside.

mod front;
