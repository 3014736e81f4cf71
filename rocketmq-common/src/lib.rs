//! The vocabulary that every other crate speaks. Nothing here does I/O.
