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
use crate::message::{Outline, Received, Role};

/// How long a request's head may take to arrive, and then its body.
pub const ARRIVAL: Duration = Duration::from_secs(25);

/// How much is kept of each end of a body that is too long.
const END: usize = 512;

/// How long to wait for each further piece of a body that is too long, while finding out whether it answers a question.
const NEXT_PIECE: Duration = Duration::from_millis(500);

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
        let outline = if may_answer { Box::pin(outline(body, bytes, limit)).await } else { Outline::default() };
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

/// As `read_piece`, but a piece that is late or broken counts as none.
async fn read_piece_soon(body: Pin<&mut impl Body<Error: fmt::Display>>, bytes: &mut Vec<u8>) -> bool {
    matches!(timeout(NEXT_PIECE, read_piece(body, bytes)).await, Ok(Ok(true)))
}

/// Outlines a body that is too long. It is read past its start only if it is an answer whose id has not come yet, since
/// without the id its call would go on waiting.
async fn outline(mut body: Pin<&mut impl Body<Error: fmt::Display>>, mut bytes: Vec<u8>, limit: usize) -> Outline {
    while bytes.len() < END && read_piece_soon(body.as_mut(), &mut bytes).await {}
    let mut outline = Outline::of(&bytes[..bytes.len().min(END)]);
    if outline.role == Role::Response && outline.id.is_none() {
        let mut passed = 0;
        while passed <= limit.saturating_mul(Outline::SEARCHED) {
            passed += bytes.drain(..bytes.len().saturating_sub(END)).len();
            if !read_piece_soon(body.as_mut(), &mut bytes).await {
                outline.id = Outline::id_in_tail(&bytes);
                break;
            }
        }
    }
    outline
}
