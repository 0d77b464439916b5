//! Streamable HTTP.

mod events;
mod mirror;
mod response;
#[cfg(feature = "http")]
mod urls;

use std::{pin::Pin, sync::Arc};

use bytes::Bytes;
use futures::{Stream, TryFutureExt};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, header};

#[cfg(feature = "http")]
pub(crate) use self::urls::Urls;
pub(crate) use self::{
    events::keep_session_stream,
    mirror::{Mirrors, header_value},
};
use crate::{
    Connector, Error, RawJson, Traffic,
    link::{self, Channel},
    message::Incoming,
};

const SESSION: HeaderName = HeaderName::from_static("mcp-session-id");
const VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");

/// The body of a response from an [`Endpoint`]. One that breaks off gives [`Error::Closed`].
pub type Body = Pin<Box<dyn Stream<Item = Result<Bytes, Error>> + Send>>;

/// Carries HTTP requests to a server's MCP endpoint: through a client with your own TLS settings, say, or to a service
/// in this process. It must never send one twice.
pub trait Endpoint: Send + Sync + 'static {
    /// Sends a request, which has no URI yet, to the replica that [`Client::on`](crate::Client::on) has named, or to
    /// any.
    ///
    /// It fails with [`Error::Unreachable`] only if nothing was sent, and otherwise with [`Error::Closed`].
    fn send(
        &self,
        request: Request<Bytes>,
        replica: Option<usize>,
    ) -> Pin<Box<dyn Future<Output = Result<Response<Body>, Error>> + Send>>;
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
    /// the session's stream has been answered, so the sending is part of what is waited for.
    pub fn request(
        &self,
        channel: &Channel,
        method: &str,
        message: RawJson,
        headers: HeaderMap,
    ) -> impl Stream<Item = Result<Incoming, Error>> + use<> {
        let (http, channel, is_handshake) = (self.clone(), channel.clone(), method == "initialize");
        let sending = async move {
            let mut request = http.post(&channel, &message);
            request.headers_mut().extend(headers);
            if is_handshake {
                request.headers_mut().remove(VERSION);
            }
            let response = http.endpoint.send(request, channel.replica).await?;
            if let Some(session) = response.headers().get(SESSION).filter(|_| is_handshake) {
                _ = channel.session.set(session.clone());
            }
            match response::is_event_stream(&response) {
                true => Ok(events::of_request(http, channel, response.into_body())),
                false => response::messages(&http.settings, response, &message).await,
            }
        };
        sending.try_flatten_stream()
    }

    /// Sends a notification or a response.
    pub async fn tell(&self, channel: &Channel, message: RawJson) -> Result<(), Error> {
        let response = self.endpoint.send(self.post(channel, &message), channel.replica).await?;
        if response.status().is_success() { Ok(()) } else { Err(response::refusal(response).await) }
    }

    /// Opens the session's stream, and gives its messages until the connection ends.
    pub async fn listen(&self, channel: &Channel) -> Result<link::Stream, Error> {
        Ok(events::once(self.clone(), channel.clone(), self.get(channel, None).await?))
    }

    async fn get(&self, channel: &Channel, last_event_id: Option<&str>) -> Result<Body, Error> {
        let mut request = self.prepare(Method::GET, channel, Bytes::new());
        if let Some(id) = last_event_id.and_then(|id| HeaderValue::try_from(id).ok()) {
            request.headers_mut().insert("last-event-id", id);
        }
        let response = self.endpoint.send(request, channel.replica).await?;
        if response::is_event_stream(&response) {
            Ok(response.into_body())
        } else {
            Err(response::refusal(response).await)
        }
    }

    pub async fn end_session(&self, channel: &Channel) -> Result<(), Error> {
        if channel.session.get().is_some() {
            self.endpoint.send(self.prepare(Method::DELETE, channel, Bytes::new()), channel.replica).await?;
        }
        Ok(())
    }

    fn post(&self, channel: &Channel, message: &RawJson) -> Request<Bytes> {
        self.settings.show(|text| Traffic::Sent(text), message.text().as_bytes());
        let mut request = self.prepare(Method::POST, channel, Bytes::copy_from_slice(message.text().as_bytes()));
        request.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        request
    }

    fn prepare(&self, method: Method, channel: &Channel, body: Bytes) -> Request<Bytes> {
        let mut request = Request::new(body);
        (*request.method_mut(), *request.headers_mut()) = (method, self.settings.headers.clone());
        let headers = request.headers_mut();
        headers.insert(header::ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        headers.insert(VERSION, HeaderValue::from_static(channel.version.as_str()));
        if let Some(session) = channel.session.get() {
            headers.insert(SESSION, session.clone());
        }
        request
    }
}
