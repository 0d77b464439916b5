use std::{
    pin::Pin,
    task::{Context, Poll},
};

use http::{
    HeaderValue, Request, Response,
    header::{AUTHORIZATION, CONTENT_TYPE, WWW_AUTHENTICATE},
};
use tower::{Layer, Service};

use super::{Authorization, Challenge};

/// A service behind an [`Authorization`], as its layer makes it. Each request that reaches the service has a
/// [`Principal`](mrtr_engine::Principal) in its extensions.
///
/// ```
/// use axum::{Extension, Router, routing::get};
/// use mrtr::{Principal, auth::Authorization};
///
/// async fn me(Extension(principal): Extension<Principal>) -> String {
///     principal.user().to_owned()
/// }
///
/// fn routes(authorization: Authorization) -> Router {
///     Router::new().route("/me", get(me)).layer(authorization)
/// }
/// ```
#[derive(Clone, Debug)]
pub struct Authorized<S> {
    authorization: Authorization,
    inner: S,
}

impl<S> Layer<S> for Authorization {
    type Service = Authorized<S>;

    fn layer(&self, inner: S) -> Authorized<S> {
        Authorized { authorization: self.clone(), inner }
    }
}

impl<S, In, Out> Service<Request<In>> for Authorized<S>
where
    S: Service<Request<In>, Response = Response<Out>, Future: Send> + Clone + Send + 'static,
    In: Send + 'static,
    Out: From<String>,
{
    type Response = Response<Out>;
    type Error = S::Error;
    type Future = Pin<Box<dyn Future<Output = Result<Response<Out>, S::Error>> + Send>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        // Only the service that was polled is known to be ready, so the future takes that one and leaves the clone
        // here.
        let fresh = self.clone();
        let Self { authorization, mut inner } = std::mem::replace(self, fresh);
        Box::pin(async move {
            let (mut head, body) = request.into_parts();
            match authorization.authenticate(&head.headers).await {
                Ok(principal) => head.extensions.insert(principal),
                Err(challenge) => return Ok(refusal(challenge)),
            };
            if let Some(credentials) = head.headers.get_mut(AUTHORIZATION) {
                // This keeps the token out of the request's `Debug`, and so out of the traces of inner layers.
                credentials.set_sensitive(true);
            }
            inner.call(Request::from_parts(head, body)).await
        })
    }
}

fn refusal<Out: From<String>>(challenge: Challenge) -> Response<Out> {
    let mut response = Response::new(challenge.message.into());
    *response.status_mut() = challenge.status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    if let Some(header) = challenge.header {
        response.headers_mut().insert(WWW_AUTHENTICATE, header);
    }
    response
}
