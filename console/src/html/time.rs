//! Times, in UTC and from now. With no script, a page cannot know its reader's time zone.

use std::{
    fmt::{self, Display, Formatter},
    time::SystemTime,
};

use askama::filters::HtmlSafe;
use jiff::Timestamp;
use mrtr_engine::__private::roughly;

pub struct Moment {
    pub at: SystemTime,
    pub now: SystemTime,
}

impl HtmlSafe for Moment {}

impl Display for Moment {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let relative = match self.now.duration_since(self.at) {
            Ok(past) if past.as_secs() < 60 => "just now".into(),
            Ok(past) => format!("{} ago", roughly(past)),
            Err(future) => format!("in {}", roughly(future.duration())),
        };
        match Timestamp::try_from(self.at) {
            Ok(at) => write!(f, "{relative} <time datetime=\"{at:.0}\">{}</time>", at.strftime("%Y-%m-%d %H:%M UTC")),
            Err(_) => f.write_str(&relative),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, UNIX_EPOCH};

    use super::Moment;

    const HOUR: u64 = 3600;
    const DAY: u64 = 24 * HOUR;

    #[test]
    fn a_moment_is_told_from_now_and_in_utc() {
        let after = |seconds| UNIX_EPOCH + Duration::from_secs(seconds);
        let shown = |at, now| Moment { at: after(at), now: after(now) }.to_string();
        assert_eq!(shown(0, 61), "1 minute ago <time datetime=\"1970-01-01T00:00:00Z\">1970-01-01 00:00 UTC</time>");
        assert!(shown(0, 59).starts_with("just now <"));
        assert!(shown(59, 0).starts_with("in under a minute <"));
        assert!(shown(24 * HOUR - 1, 0).starts_with("in 23 hours <"));
        assert_eq!(shown(4_000_000 * DAY, 0), "in 4000000 days");
    }
}
