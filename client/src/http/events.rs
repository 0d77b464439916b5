//! Server-sent events, over as many connections as a legacy server takes to send them.

use std::{collections::VecDeque, num::NonZeroUsize, sync::Arc, time::Duration};

use bytes::Bytes;
use futures::{StreamExt, stream};
use sse_core::{SseDecoder, SseEvent};
use tokio::sync::oneshot;

use super::{Destination, Http};
use crate::{
    Body, Error, RawJson,
    message::{Incoming, Messages, too_long},
    router::Router,
};

/// The pause before a stream is resumed, until the server names one.
const USUAL_PAUSE: Duration = Duration::from_secs(1);
/// A server that says `retry: 0` and closes again is not polled in a tight loop.
const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
const MOST_FAILED_RESUMPTIONS: usize = 3;
const LONGEST_FIRST_EVENT: NonZeroUsize = NonZeroUsize::new(8 << 10).expect("it is not zero");

struct Events {
    http: Http,
    to: Destination,
    body: Body,
    unread: Bytes,
    decoder: SseDecoder,
    found: VecDeque<Incoming>,
    pause: Duration,
}

impl Events {
    fn new(http: Http, to: Destination, body: Body) -> Self {
        let decoder =
            SseDecoder::with_limit(NonZeroUsize::new(http.settings.message_bytes).unwrap_or(NonZeroUsize::MIN));
        Self { http, to, body, unread: Bytes::new(), decoder, found: VecDeque::new(), pause: USUAL_PAUSE }
    }

    /// The next message on this connection, or `None` when that has ended or broken.
    async fn next(&mut self) -> Option<Result<Incoming, Error>> {
        loop {
            if let Some(message) = self.found.pop_front() {
                return Some(Ok(message));
            }
            match self.decoder.next(&mut self.unread) {
                None => self.unread = self.body.next().await?.ok()?,
                Some(Ok(SseEvent::Retry(millis))) => {
                    self.pause = SHORTEST_PAUSE.max(Duration::from_millis(millis.into()))
                }
                // An event with no data only gives the stream an id to be resumed from.
                Some(Ok(SseEvent::Message(event))) if event.data.is_empty() => {}
                Some(Ok(SseEvent::Message(event))) => {
                    self.found = self.http.settings.messages_in(event.data.as_bytes()).into()
                }
                Some(Err(_)) => return Some(Err(Error::Unusable(too_long(self.http.settings.message_bytes)))),
            }
        }
    }

    fn last_id(&self) -> Option<&str> {
        self.decoder.last_event_id().map(|id| &**id).filter(|id| !id.is_empty())
    }

    async fn reconnect(&mut self) -> Result<(), Error> {
        self.body = self.http.get(&self.to, self.last_id()).await?;
        self.decoder.reconnect();
        Ok(())
    }

    /// As `next`, but resumes the stream when its connection ends. Resuming is a GET, so the request is not sent again.
    async fn next_resuming(&mut self) -> Option<Result<Incoming, Error>> {
        let mut failures = 0;
        loop {
            if let Some(message) = self.next().await {
                return Some(message);
            }
            self.body = Body::new(stream::empty());
            if !self.to.version.is_legacy() || self.last_id().is_none() || failures == MOST_FAILED_RESUMPTIONS {
                return None;
            }
            tokio::time::sleep(self.pause).await;
            match self.reconnect().await {
                Ok(()) => failures = 0,
                Err(error) if is_final(&error) => return None,
                Err(_) => failures += 1,
            }
        }
    }
}

/// Whether the server has said that it has no such stream. A 409 is not final: a server gives it while it believes that
/// the last connection is still open.
fn is_final(error: &Error) -> bool {
    matches!(error, Error::Http(refusal) if !refusal.may_pass() && refusal.status != 409)
}

pub fn of_request(http: Http, to: Destination, body: Body) -> Messages {
    stream::unfold(Events::new(http, to, body), async |mut events| Some((events.next_resuming().await?, events)))
        .boxed()
}

/// The name of a stream's first event.
pub async fn first_name(mut body: Body) -> Option<String> {
    let (mut decoder, mut unread) = (SseDecoder::with_limit(LONGEST_FIRST_EVENT), Bytes::new());
    loop {
        match decoder.next(&mut unread).transpose().ok()? {
            None => unread = body.next().await?.ok()?,
            Some(SseEvent::Message(event)) => return Some(event.event.to_string()),
            Some(SseEvent::Retry(_)) => {}
        }
    }
}

pub fn once(http: Http, to: Destination, body: Body) -> Messages {
    stream::unfold(Events::new(http, to, body), async |mut events| Some((events.next().await?, events))).boxed()
}

/// Keeps a legacy session's GET stream open, and routes what comes on it. `respond` sends the client's response
/// to a request that no call takes. `tried` is dropped after the first attempt to connect.
pub async fn keep_session_stream(
    http: Http,
    to: Destination,
    router: Arc<Router>,
    respond: impl Fn(RawJson),
    tried: oneshot::Sender<()>,
) {
    let mut events = Events::new(http, to, Body::new(stream::empty()));
    let (mut tried, mut backoff) = (Some(tried), Duration::ZERO);
    loop {
        let opened = events.reconnect().await;
        tried.take();
        match opened {
            Err(error) if is_final(&error) => {
                router.end_listeners();
                return tracing::debug!(%error, "the session has no stream");
            }
            Err(_) => backoff = (backoff * 2).clamp(USUAL_PAUSE, LONGEST_BACKOFF),
            Ok(()) => {
                backoff = Duration::ZERO;
                while let Some(message) = events.next().await {
                    if let Some(response) = message.ok().and_then(|message| router.deliver(message)) {
                        respond(response);
                    }
                    tokio::task::coop::consume_budget().await;
                }
            }
        }
        tokio::time::sleep(events.pause.max(backoff)).await;
    }
}
