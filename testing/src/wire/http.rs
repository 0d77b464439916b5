//! Streamable HTTP, to replicas in this process or behind URLs.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use base64::{Engine, prelude::BASE64_STANDARD as BASE64};
use bytes::Bytes;
use futures::{StreamExt, future::BoxFuture, stream};
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Limited, combinators::UnsyncBoxBody};
use mrtr::{Principal, Server};
use parking_lot::Mutex;
use serde_json::Value;

use super::{Fault, Messages};

const SESSION: &str = "mcp-session-id";
const LONGEST_BODY: usize = 256 << 20;

pub type Body = UnsyncBoxBody<Bytes, Fault>;

pub trait Replicas: Send + Sync {
    fn count(&self) -> usize;

    fn send(&self, replica: usize, request: Request<Bytes>) -> BoxFuture<'static, Result<Response<Body>, Fault>>;

    /// A load balancer passes over a replica that is down.
    fn is_up(&self, _replica: usize) -> bool {
        true
    }

    /// Only replicas in this process have one.
    fn server(&self, _replica: usize) -> Option<Server> {
        None
    }
}

/// Text that a header cannot carry as it is goes in the specification's Base64 wrapper.
pub fn header_value(text: &str) -> HeaderValue {
    let plain =
        text.trim() == text && !text.starts_with("=?base64?") && text.bytes().all(|byte| (b' '..=b'~').contains(&byte));
    let text = if plain { text.to_owned() } else { format!("=?base64?{}?=", BASE64.encode(text)) };
    HeaderValue::try_from(text).expect("printable ASCII is a header value")
}

pub struct Http {
    pub replicas: Arc<dyn Replicas>,
    principal: Option<Principal>,
    turn: AtomicUsize,
    session: Mutex<Option<HeaderValue>>,
}

impl Http {
    pub fn new(replicas: Arc<dyn Replicas>, principal: Option<Principal>, session: Option<&str>) -> Self {
        Self { replicas, principal, turn: AtomicUsize::new(0), session: Mutex::new(session.map(header_value)) }
    }

    pub fn session(&self) -> Option<String> {
        self.session.lock().as_ref()?.to_str().ok().map(Into::into)
    }

    pub fn next_replica(&self) -> usize {
        let count = self.replicas.count();
        let turns = (0..count).map(|_| self.turn.fetch_add(1, Ordering::Relaxed) % count);
        turns.into_iter().find(|replica| self.replicas.is_up(*replica)).unwrap_or(0)
    }

    pub async fn send(
        &self,
        method: Method,
        replica: usize,
        headers: HeaderMap,
        message: Option<&Value>,
    ) -> Result<Messages, Fault> {
        let mut request = Request::new(message.map_or_else(Bytes::new, |message| message.to_string().into()));
        (*request.method_mut(), *request.headers_mut()) = (method, headers);
        let headers = request.headers_mut();
        headers.insert(header::ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        if let Some(session) = self.session.lock().clone() {
            headers.insert(SESSION, session);
        }
        if let Some(principal) = self.principal.clone() {
            request.extensions_mut().insert(principal);
        }
        let response = self.replicas.send(replica, request).await?;
        if let Some(session) = response.headers().get(SESSION) {
            *self.session.lock() = Some(session.clone());
        }
        messages(response).await
    }
}

async fn messages(response: Response<Body>) -> Result<Messages, Fault> {
    let (head, body) = response.into_parts();
    if head.headers.get(header::CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream")) {
        let events = sse_stream::SseStream::new(body).filter_map(async |event| match event {
            // Keep-alives and priming events hold no message.
            Ok(event) => serde_json::from_str(&event.data?).ok().map(Ok),
            Err(_) => Some(Err(Fault::Closed)),
        });
        return Ok(events.boxed());
    }
    let body = Limited::new(body, LONGEST_BODY).collect().await.map_err(|_| Fault::Closed)?.to_bytes();
    match serde_json::from_slice::<Value>(&body) {
        Ok(message) if is_a_response(head.status, &message) => Ok(stream::iter([Ok(message)]).boxed()),
        _ if head.status.is_success() && (body.is_empty() || head.status == StatusCode::ACCEPTED) => {
            Ok(stream::empty().boxed())
        }
        _ => Err(Fault::Http(head.status.as_u16(), String::from_utf8_lossy(&body).chars().take(300).collect())),
    }
}

/// With any other status than those that the protocol gives its own errors, the status is what matters.
fn is_a_response(status: StatusCode, message: &Value) -> bool {
    let goes_with_its_error = match status {
        StatusCode::NOT_FOUND => message["error"]["code"] == -32601,
        StatusCode::FORBIDDEN | StatusCode::PAYLOAD_TOO_LARGE | StatusCode::SERVICE_UNAVAILABLE => false,
        _ => true,
    };
    message["jsonrpc"].is_string() && (status.is_success() || (goes_with_its_error && !message["id"].is_null()))
}

#[cfg(feature = "remote")]
pub struct Urls {
    pub urls: Vec<String>,
    pub client: reqwest::Client,
}

#[cfg(feature = "remote")]
impl Replicas for Urls {
    fn count(&self) -> usize {
        self.urls.len()
    }

    fn send(&self, replica: usize, request: Request<Bytes>) -> BoxFuture<'static, Result<Response<Body>, Fault>> {
        let (head, body) = request.into_parts();
        let sending = self.client.request(head.method, &self.urls[replica]).headers(head.headers).body(body).send();
        Box::pin(async {
            let response = sending.await.map_err(|error| {
                if !error.is_connect() && !error.is_builder() {
                    return Fault::Closed;
                }
                let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
                let place =
                    error.url().map(|url| format!("{}: ", url.origin().ascii_serialization())).unwrap_or_default();
                Fault::Unreachable(format!("{place}{}", causes.last().unwrap_or(&error)))
            })?;
            Ok(Response::from(response).map(|body| body.map_err(|_| Fault::Closed).boxed_unsync()))
        })
    }
}
