//! The API's times, as they are and from now by this machine's clock.

use jiff::Timestamp;

use crate::terminal::text::count;

const MINUTE: usize = 60;
const HOUR: usize = 60 * MINUTE;
const DAY: usize = 24 * HOUR;

/// The API gives no time for a year after 9999, or for an event that has none.
const NO_TIME: &str = "-";

fn parse(time: Option<&str>) -> Option<Timestamp> {
    time?.parse().ok()
}

pub fn exact(time: Option<&str>) -> String {
    parse(time).map_or_else(|| NO_TIME.into(), |time| time.to_string())
}

pub fn until(time: Option<&str>) -> String {
    parse(time).map_or_else(|| NO_TIME.into(), |time| span(Timestamp::now(), time))
}

/// Rounds down, so that nobody is told of more time than is left.
fn span(from: Timestamp, to: Timestamp) -> String {
    match usize::try_from(to.duration_since(from).as_secs()).unwrap_or(0) {
        seconds if seconds < MINUTE => "under a minute".into(),
        seconds if seconds < 2 * HOUR => count(seconds / MINUTE, "minute"),
        seconds if seconds < 2 * DAY => count(seconds / HOUR, "hour"),
        seconds => count(seconds / DAY, "day"),
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::span;

    #[test]
    fn a_span_is_rounded_down_and_is_never_negative() {
        let cases = [(-5, "under a minute"), (119, "1 minute"), (86_399, "23 hours"), (259_199, "2 days")];
        for (seconds, shown) in cases {
            assert_eq!(span(Timestamp::UNIX_EPOCH, Timestamp::from_second(seconds).unwrap()), shown);
        }
    }
}
