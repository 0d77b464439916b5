//! Reading a POST's body, within the limits on its length and its time.

use std::{
    fmt,
    pin::{Pin, pin},
    time::Duration,
};

use bytes::BufMut;
use http::StatusCode;
use http_body::Body;
use http_body_util::BodyExt;
use tokio::time::timeout;

use super::response::Refusal;
use crate::message::{Outline, Received};

/// How long a request's head may take to arrive, and then its body.
pub const ARRIVAL: Duration = Duration::from_secs(25);

/// How much of a body that is too long is searched for its id, and how long that much is waited for.
const START: usize = 512;
const START_WITHIN: Duration = Duration::from_millis(500);

/// Reads a body of up to `limit` bytes. Memory is taken as the bytes arrive, and never for a length that is only
/// announced. If a longer body `may_answer` a question, it is outlined so that the question can be failed.
pub async fn read(body: impl Body<Error: fmt::Display>, limit: usize, may_answer: bool) -> Result<Received, Refusal> {
    let reading = async {
        let (mut body, mut bytes) = (pin!(body), Vec::new());
        while (bytes.len() as u64).saturating_add(body.size_hint().lower()) <= limit as u64 {
            if !read_piece(body.as_mut(), &mut bytes).await? {
                return Ok(Received::Whole(bytes));
            }
        }
        let outline = if may_answer { Box::pin(outline(body, bytes)).await } else { Outline::default() };
        Ok(Received::TooLong(outline))
    };
    timeout(ARRIVAL, reading).await.unwrap_or_else(|_| {
        let message = format!("The body has not arrived within the limit of {} seconds.", ARRIVAL.as_secs());
        Err(Refusal::new(StatusCode::REQUEST_TIMEOUT, message))
    })
}

/// Appends the body's next piece to `bytes`, and returns whether there was one.
async fn read_piece(mut body: Pin<&mut impl Body<Error: fmt::Display>>, bytes: &mut Vec<u8>) -> Result<bool, Refusal> {
    let Some(frame) = body.frame().await else { return Ok(false) };
    let broken = |error| Refusal::new(StatusCode::BAD_REQUEST, format!("The body cannot be read: {error}."));
    frame.map_err(broken)?.into_data().into_iter().for_each(|data| bytes.put(data));
    Ok(true)
}

/// Outlines a body that is too long from its start, and reads no more of it.
async fn outline(mut body: Pin<&mut impl Body<Error: fmt::Display>>, mut bytes: Vec<u8>) -> Outline {
    let reading =
        async { while bytes.len() < START && read_piece(body.as_mut(), &mut bytes).await.unwrap_or(false) {} };
    timeout(START_WITHIN, reading).await.ok();
    Outline::of(&bytes[..bytes.len().min(START)])
}
