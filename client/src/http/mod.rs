//! Streamable HTTP.

mod events;
mod response;

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicU16, Ordering::Relaxed},
};

use bytes::Bytes;
use futures::{Stream, TryFutureExt};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, StatusCode, header};

pub(crate) use self::events::keep_session_stream;
use crate::{
    Body, Connector, Endpoint, Error, ProtocolVersion, RawJson, Traffic,
    message::{Incoming, Messages},
};

const SESSION: HeaderName = HeaderName::from_static("mcp-session-id");
const VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");

/// The version and session that a request's headers name, and the replica that it is sent to.
#[derive(Clone)]
pub(crate) struct Destination {
    pub version: ProtocolVersion,
    /// The session's id. It is shared with the channel, so that the response to `initialize` can set it for both.
    pub session: Arc<OnceLock<HeaderValue>>,
    pub replica: Option<usize>,
}

#[derive(Clone)]
pub(crate) struct Http {
    endpoint: Arc<dyn Endpoint>,
    settings: Arc<Connector>,
}

impl Http {
    pub fn new(endpoint: Arc<dyn Endpoint>, settings: Arc<Connector>) -> Self {
        Self { endpoint, settings }
    }

    /// Sends a request once the stream is polled. Some servers hold back even the response's head until a question on
    /// the session's stream has been answered, so the sending is part of what is waited for. `status` gets the
    /// response's.
    pub fn request(
        &self,
        to: Destination,
        method: &str,
        message: RawJson,
        headers: HeaderMap,
        status: Arc<AtomicU16>,
    ) -> impl Stream<Item = Result<Incoming, Error>> + use<> {
        let (http, is_handshake) = (self.clone(), method == "initialize");
        let sending = async move {
            let mut request = http.post(&to, &message);
            request.headers_mut().extend(headers);
            if is_handshake {
                request.headers_mut().remove(VERSION);
            }
            let response = http.send(request, &to).await?;
            status.store(response.status().as_u16(), Relaxed);
            if let Some(session) = response.headers().get(SESSION).filter(|_| is_handshake) {
                _ = to.session.set(session.clone());
            }
            match response::is_event_stream(&response) {
                true => Ok(events::of_request(http, to, response.into_body())),
                false => response::messages(&http.settings, response, &message).await,
            }
        };
        sending.try_flatten_stream()
    }

    /// Sends a notification or a response.
    pub async fn tell(&self, to: &Destination, message: RawJson) -> Result<(), Error> {
        let response = self.send(self.post(to, &message), to).await?;
        if response.status().is_success() { Ok(()) } else { Err(response::refusal(response).await) }
    }

    /// Opens the session's stream, and gives its messages until the connection ends.
    pub async fn listen(&self, to: &Destination) -> Result<Messages, Error> {
        Ok(events::once(self.clone(), to.clone(), self.get(to, None).await?))
    }

    async fn get(&self, to: &Destination, last_event_id: Option<&str>) -> Result<Body, Error> {
        let mut request = self.prepare(Method::GET, to, Bytes::new());
        if let Some(id) = last_event_id.and_then(|id| HeaderValue::try_from(id).ok()) {
            request.headers_mut().insert("last-event-id", id);
        }
        let response = self.send(request, to).await?;
        if response::is_event_stream(&response) {
            Ok(response.into_body())
        } else {
            Err(response::refusal(response).await)
        }
    }

    pub async fn end_session(&self, to: &Destination) -> Result<(), Error> {
        if to.session.get().is_some() {
            self.send(self.prepare(Method::DELETE, to, Bytes::new()), to).await?;
        }
        Ok(())
    }

    /// Whether the server opens a stream as it would in the HTTP+SSE transport of 2024-11-05.
    pub async fn has_old_transport(&self, to: &Destination) -> bool {
        let Ok(body) = self.get(to, None).await else { return false };
        events::first_name(body).await.is_some_and(|name| name == "endpoint")
    }

    /// A request that gets a 401 has not been served, so it can be sent again with a new token.
    async fn send(&self, mut request: Request<Bytes>, to: &Destination) -> Result<Response<Body>, Error> {
        let Some(tokens) = &self.settings.tokens else { return self.endpoint.send(request, to.replica).await };
        let token = tokens(None).await.map_err(Error::Unreachable)?;
        request.headers_mut().insert(header::AUTHORIZATION, token.clone());
        let response = self.endpoint.send(request.clone(), to.replica).await?;
        if response.status() != StatusCode::UNAUTHORIZED {
            return Ok(response);
        }
        let renewed = tokens(Some(token.clone())).await.map_err(Error::Unreachable)?;
        if renewed == token {
            return Ok(response);
        }
        request.headers_mut().insert(header::AUTHORIZATION, renewed);
        self.endpoint.send(request, to.replica).await
    }

    fn post(&self, to: &Destination, message: &RawJson) -> Request<Bytes> {
        self.settings.show(|text| Traffic::Sent(text), message.text().as_bytes());
        let mut request = self.prepare(Method::POST, to, Bytes::copy_from_slice(message.text().as_bytes()));
        request.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        request
    }

    fn prepare(&self, method: Method, to: &Destination, body: Bytes) -> Request<Bytes> {
        let mut request = Request::new(body);
        (*request.method_mut(), *request.headers_mut()) = (method, self.settings.headers.clone());
        let headers = request.headers_mut();
        headers.insert(header::ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        headers.insert(VERSION, HeaderValue::from_static(to.version.as_str()));
        if let Some(session) = to.session.get() {
            headers.insert(SESSION, session.clone());
        }
        request
    }
}
