//! Times, lengths and nonces as databases hold them: in signed 64-bit integers, with times in milliseconds.

use std::time::{Duration, SystemTime};

/// The longest time to live, about a thousand years. A far longer one would overflow a database's time.
pub const LONGEST_TTL_MS: i64 = 1 << 45;

pub fn saturated(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

pub fn unix_ms(time: SystemTime) -> i64 {
    time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |time| saturated(time.as_millis()))
}

pub fn time(unix_ms: i64) -> SystemTime {
    SystemTime::UNIX_EPOCH + duration(unix_ms)
}

pub fn ttl_ms(ttl: Duration) -> i64 {
    saturated(ttl.as_millis()).min(LONGEST_TTL_MS)
}

/// A negative number counts as 0.
pub fn duration(milliseconds: i64) -> Duration {
    Duration::from_millis(milliseconds.try_into().unwrap_or(0))
}

/// A version's nonce. It is random, so that a record which is lost or removed does not get an old one again.
pub fn new_nonce() -> u64 {
    let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
    (high ^ low).max(1)
}

/// An outcome as the Redis script and the Postgres function number it. `written` is the version that the write gives.
#[cfg(any(feature = "postgres", feature = "redis"))]
pub fn outcome(code: usize, written: crate::Version) -> crate::WriteOutcome {
    use crate::WriteOutcome;
    match code {
        0 => WriteOutcome::Written(written),
        1 => WriteOutcome::OtherEpoch,
        2 => WriteOutcome::Conflict,
        3 => WriteOutcome::TooLate,
        limit => WriteOutcome::AtLimit(limit - 4),
    }
}
