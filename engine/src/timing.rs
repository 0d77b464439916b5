//! The times that a server is built with.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

#[derive(Debug)]
pub struct Timing {
    pub ttl: Duration,
    pub lease: Duration,
    pub url_wait: Duration,
    pub session_ttl: Duration,
    pub shutdown_deadline: Duration,
    pub list_cache: Duration,
}

/// No more than JavaScript counts exactly.
pub fn milliseconds(time: Duration) -> u64 {
    time.as_millis().min(1 << 53) as u64
}

/// For people to read. It decides nothing, since replicas' clocks differ.
pub fn unix_ms() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, milliseconds)
}

impl Timing {
    pub fn lease_ms(&self) -> u64 {
        milliseconds(self.lease)
    }
}
