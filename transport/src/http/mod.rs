//! Streamable HTTP: one endpoint for both eras.

mod access;
mod arrival;
mod body;
mod delivery;
mod endpoint;
mod exchange;
mod format;
mod mailbox;
mod media;
mod mirrors;
mod post;
mod relay;
mod response;
mod route;
mod serve;
mod session;
mod stream;
mod turn;

use std::{
    convert::Infallible,
    fmt,
    sync::Arc,
    task::{Context, Poll},
};

use futures::future::BoxFuture;
use http::{HeaderName, Request, Response};
use http_body::Body;
use mrtr_engine::Server;

use self::{access::Access, endpoint::Endpoint, session::Sessions};
pub use self::{
    body::{HttpBody, RequestBody},
    serve::serve_http,
};
use crate::auth::Authorization;

pub const SESSION_HEADER: HeaderName = HeaderName::from_static("mcp-session-id");
const VERSION_HEADER: HeaderName = HeaderName::from_static("mcp-protocol-version");

/// One endpoint for both eras of the protocol, as a tower service. [Serve](Self::serve) it, with
/// [your own routes](Self::serve_with) if you have any, or mount it in your own router.
///
/// To name the caller, give it a [verifier of tokens](Self::authorize), or have your own authentication
/// layer put a [`Principal`](mrtr_engine::Principal) in the request's extensions.
///
/// ```
/// # let server = mrtr::Server::builder("shop", "1.0").build()?;
/// let mcp = mrtr::HttpService::new(server).allow_host("mcp.example.com");
/// let app: axum::Router = axum::Router::new().route_service("/mcp", mcp);
/// # Ok::<(), mrtr::BuildError>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct HttpService(Arc<Endpoint>);

impl fmt::Debug for HttpService {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("HttpService").field(&self.0.server).finish()
    }
}

impl HttpService {
    /// A service that allows only loopback, on any port, in `Host` and `Origin`.
    pub fn new(server: Server) -> Self {
        let sessions = Sessions::new(server.__replica().clone());
        Self(Arc::new(Endpoint { server, sessions, access: Access::default(), authorization: None }))
    }

    fn configure(mut self, change: impl FnOnce(&mut Endpoint)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }

    /// Also allows this `Host`: `mcp.example.com` on any port, or `mcp.example.com:8443`.
    pub fn allow_host(self, host: impl AsRef<str>) -> Self {
        self.configure(|endpoint| endpoint.access.allow_host(host.as_ref()))
    }

    /// Allows every `Host`. The check guards against DNS rebinding, so do this only behind a proxy
    /// that checks it, or with authentication.
    pub fn allow_any_host(self) -> Self {
        self.configure(|endpoint| endpoint.access.allow_any_host())
    }

    /// Also allows pages from this `Origin`, and answers their browsers' CORS checks:
    /// `https://app.example.com`, or with a port, or with `:*` for any. A request with no `Origin` is
    /// always allowed.
    pub fn allow_origin(self, origin: impl AsRef<str>) -> Self {
        self.configure(|endpoint| endpoint.access.allow_origin(origin.as_ref()))
    }

    /// Requires a bearer token of each request that no layer of your own has given a principal, sends the
    /// challenges, and allows the resource's `Host`.
    ///
    /// It also answers for the protected-resource metadata, under `/.well-known/oauth-protected-resource`.
    /// In your own router, route that path and all below it to this service.
    pub fn authorize(self, authorization: Authorization) -> Self {
        self.allow_host(authorization.host()).configure(|endpoint| endpoint.authorization = Some(authorization))
    }
}

impl<B> tower::Service<Request<B>> for HttpService
where
    B: Body<Error: fmt::Display, Data: Send> + Send + 'static,
{
    type Response = Response<HttpBody>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        self.0.clone().handle(request)
    }
}
