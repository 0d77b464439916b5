//! The times that a server is built with.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

const LONGEST: Duration = Duration::from_secs(10 * 365 * 24 * 60 * 60);

#[derive(Debug)]
pub struct Timing {
    /// For whatever has no time to live of its own.
    pub ttl: Duration,
    pub task_ttl: Duration,
    pub task_wait: Duration,
    pub lease: Duration,
    pub url_wait: Duration,
    pub session_ttl: Duration,
    pub shutdown_deadline: Duration,
    pub list_cache: Duration,
}

/// Says what is wrong with a setting that no store could keep.
pub fn check(name: &str, time: Duration) -> Result<(), String> {
    match (Duration::from_millis(1)..=LONGEST).contains(&time) {
        true => Ok(()),
        false => Err(format!("`{name}` is {time:?}, and must be between a millisecond and ten years")),
    }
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
