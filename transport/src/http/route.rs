//! The checks that every HTTP request passes, in order, and what each HTTP method does.

use std::{convert::Infallible, fmt, sync::Arc};

use futures::{FutureExt, future::BoxFuture};
use http::{
    HeaderValue, Method, Request, Response, StatusCode,
    header::{ALLOW, AUTHORIZATION},
    request::Parts,
};
use http_body::Body;
use mrtr_engine::Principal;
use tower::{Layer, ServiceExt, service_fn};

use super::{
    HttpBody, SESSION_HEADER, arrival,
    endpoint::{Endpoint, lacks_a_session},
    media::{self, Accepts},
    mirrors::Mirrors,
    post::Post,
    response::{self, Refusal},
    stream,
};
use crate::{auth::Authorization, rejection::Rejection};

pub type Responding = BoxFuture<'static, Result<Response<HttpBody>, Infallible>>;

impl Endpoint {
    pub fn handle<B>(self: Arc<Self>, request: Request<B>) -> Responding
    where
        B: Body<Error: fmt::Display, Data: Send> + Send + 'static,
    {
        match self.access.check(&request) {
            Ok(None) => self.respond(request),
            // The layer answers a preflight itself, since that carries no token.
            Ok(Some(cors)) => {
                cors.layer(service_fn(move |request| self.clone().respond(request))).oneshot(request).boxed()
            }
            Err(refusal) => std::future::ready(Ok(refusal.into_response())).boxed(),
        }
    }

    fn respond<B>(self: Arc<Self>, request: Request<B>) -> Responding
    where
        B: Body<Error: fmt::Display, Data: Send> + Send + 'static,
    {
        let (mut parts, body) = request.into_parts();
        let responding = async move {
            if let Some(authorization) = &self.authorization {
                if let Some(metadata) = authorization.metadata(parts.uri.path()) {
                    let is_read = matches!(parts.method, Method::GET | Method::HEAD);
                    return if is_read { Ok(response::json(StatusCode::OK, metadata)) } else { Err(only("GET, HEAD")) };
                }
                authenticate(authorization, &mut parts).await?;
            }
            let replica = self.server.__replica();
            replica.ensure_started().await.map_err(Rejection::unavailable)?;
            if parts.method != Method::POST {
                return Box::pin(self.get_or_delete(&parts)).await;
            }
            let accepts = Accepts::of(&parts.headers)?;
            media::require_json(&parts.headers)?;
            let may_answer = parts.headers.contains_key(SESSION_HEADER);
            let text = arrival::read(body, replica.settings().request_bytes, may_answer).await?;
            // The text is dropped here, before a call that may wait long.
            let delivery = Post { endpoint: &self, parts, accepts }.take(text).await?;
            Ok(delivery.respond(self.authorization.as_ref()).await)
        };
        responding.map(|response| Ok(response.unwrap_or_else(Refusal::into_response))).boxed()
    }

    /// Serves every HTTP method but POST. Only legacy sessions have GET and DELETE.
    async fn get_or_delete(&self, parts: &Parts) -> Result<Response<HttpBody>, Refusal> {
        if Mirrors::of(&parts.headers, None)?.is_modern {
            return Err(only("POST"));
        }
        match parts.method {
            Method::GET => {
                Accepts::of(&parts.headers)?.require_events()?;
                let session = self.session(parts).await?.ok_or_else(|| {
                    let message = "A GET needs the Mcp-Session-Id of a handshake. This endpoint speaks Streamable \
                                   HTTP, and not the HTTP+SSE transport of 2024-11-05.";
                    Rejection::invalid_request(message)
                })?;
                Ok(stream::open(self.sessions.clone(), session).await?)
            }
            Method::DELETE => {
                self.sessions.end(&self.session(parts).await?.ok_or_else(lacks_a_session)?.key).await?;
                // The Python client takes 202 for a failure.
                Ok(response::empty(StatusCode::OK))
            }
            _ => Err(only("GET, POST, DELETE")),
        }
    }
}

async fn authenticate(authorization: &Authorization, parts: &mut Parts) -> Result<(), Refusal> {
    if parts.extensions.get::<Principal>().is_none() {
        let principal = authorization.authenticate(&parts.headers).await?;
        parts.extensions.insert(principal);
    }
    // This keeps the token out of the traces of a handler that traces its request's headers.
    parts.headers.get_mut(AUTHORIZATION).into_iter().for_each(|token| token.set_sensitive(true));
    Ok(())
}

fn only(methods: &'static str) -> Refusal {
    Refusal::new(StatusCode::METHOD_NOT_ALLOWED, format!("The HTTP method must be one of: {methods}."))
        .with_header(ALLOW, HeaderValue::from_static(methods))
}
