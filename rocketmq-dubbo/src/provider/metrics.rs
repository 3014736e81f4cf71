//! A provider's counters and gauges, of all its protocols together.

use crate::metrics::metrics;

metrics! {
    prefix "nativeDubboProvider";

    /// Calls received.
    Calls,
    /// Calls that were not run: no such method, bad arguments, or no room.
    Refused,
    /// Refused calls that met the provider's limit.
    Rejected,
    /// Calls whose method has returned or thrown.
    Completed,
    /// Completed calls whose method threw or panicked.
    Exceptions,
    /// The microseconds that completed calls took, their wait for a turn included.
    CallMicros,
    /// Calls that run or wait now.
    InFlight: gauge,
}
