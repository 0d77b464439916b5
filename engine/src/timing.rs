//! The times that a server is built with.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

const LONGEST: Duration = Duration::from_secs(10 * 365 * 24 * 60 * 60);

#[derive(Debug)]
pub struct Timing {
    /// The default time to live, for items that do not set their own.
    pub ttl: Duration,
    pub task_ttl: Duration,
    pub task_wait: Duration,
    pub review_ttl: Duration,
    pub lease: Duration,
    pub url_wait: Duration,
    pub session_ttl: Duration,
    pub shutdown_deadline: Duration,
    pub list_cache: Duration,
}

pub const DAY_MS: u64 = 24 * 60 * 60 * 1000;

/// Says what is wrong with a setting that no store could keep.
pub fn check(name: &str, time: Duration) -> Result<(), String> {
    match (Duration::from_millis(1)..=LONGEST).contains(&time) {
        true => Ok(()),
        false => Err(format!("`{name}` is {time:?}, and must be between a millisecond and ten years")),
    }
}

/// The time in milliseconds, capped at the largest integer that JavaScript holds exactly.
pub fn milliseconds(time: Duration) -> u64 {
    time.as_millis().min(1 << 53) as u64
}

impl Timing {
    pub fn lease_ms(&self) -> u64 {
        milliseconds(self.lease)
    }
}

pub fn system_time(unix_ms: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_millis(unix_ms)
}

/// Rounded down, so that nobody is told of more time than is left.
pub fn roughly(time: Duration) -> String {
    let (count, unit) = match time.as_secs() / 60 {
        0 => return "under a minute".into(),
        minutes @ ..120 => (minutes, "minute"),
        minutes @ ..2880 => (minutes / 60, "hour"),
        minutes => (minutes / 1440, "day"),
    };
    format!("{count} {unit}{}", if count == 1 { "" } else { "s" })
}

/// In the largest unit that it is a whole number of: "an hour", "90 minutes".
pub fn in_words(time: Duration) -> String {
    let ms = milliseconds(time);
    let units = [(86_400_000, "a", "day"), (3_600_000, "an", "hour"), (60_000, "a", "minute"), (1000, "a", "second")];
    match units.into_iter().find(|(size, ..)| ms.is_multiple_of(*size)).unwrap_or((1, "a", "millisecond")) {
        (size, article, unit) if ms == size => format!("{article} {unit}"),
        (size, _, unit) => format!("{} {unit}s", ms / size),
    }
}
