//! What a receiver says when it does not take a notice.

use std::time::Duration;

use jiff::{Timestamp, fmt::rfc2822::DateTimeParser};
use mrtr_engine::{Error, oversight::RetryAfter, quote};
use reqwest::{Response, StatusCode, header::RETRY_AFTER};
use tokio::time::timeout;

/// How much of the body is read, for how long, and how many characters of that are shown.
const MOST_BYTES: usize = 4 << 10;
const LONGEST_READ: Duration = Duration::from_secs(1);
const MOST_SHOWN: usize = 300;

/// For a receiver that says only that it has had too many requests.
const USUAL_PAUSE: Duration = Duration::from_secs(5);

pub async fn error_of(mut response: Response) -> Error {
    let status = response.status();
    if let Some(pause) = pause_in(&response).or((status == StatusCode::TOO_MANY_REQUESTS).then_some(USUAL_PAUSE)) {
        return RetryAfter::new(pause).into();
    }
    let mut body = Vec::new();
    let reading = async {
        while body.len() < MOST_BYTES
            && let Ok(Some(piece)) = response.chunk().await
        {
            body.extend(piece);
        }
    };
    timeout(LONGEST_READ, reading).await.ok();
    // An error page may repeat the URL, whose long parts are the secret.
    let url = response.url();
    let secrets = [url.path(), url.query().unwrap_or_default()].into_iter().flat_map(|it| it.split(['/', '&', '=']));
    let reason = secrets
        .filter(|part| part.len() >= 6)
        .fold(String::from_utf8_lossy(&body).into_owned(), |reason, part| reason.replace(part, "…"));
    match String::from_iter(reason.trim().chars().take(MOST_SHOWN)) {
        reason if reason.is_empty() => format!("the webhook answered {status}").into(),
        reason => format!("the webhook answered {status}: {}", quote(reason)).into(),
    }
}

/// It is a number of seconds, which Discord gives with a fraction, or a date.
fn pause_in(response: &Response) -> Option<Duration> {
    let text = response.headers().get(RETRY_AFTER)?.to_str().ok()?.trim();
    let until = |date: Timestamp| date.duration_since(Timestamp::now()).as_secs_f64();
    let seconds = text.parse().ok().or_else(|| DateTimeParser::new().parse_timestamp(text).ok().map(until))?;
    Duration::try_from_secs_f64(f64::max(seconds, 0.0)).ok()
}
