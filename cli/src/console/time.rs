//! The API's times, as they are and from now by this machine's clock.

use jiff::Timestamp;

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

fn span(from: Timestamp, to: Timestamp) -> String {
    mrtr::roughly(to.duration_since(from).try_into().unwrap_or_default())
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
