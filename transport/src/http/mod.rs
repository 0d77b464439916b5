//! Streamable HTTP: rmcp's service, behind a layer that knows whose session is whose.

mod body;
mod mailbox;
mod manager;
mod relay;
mod serve;
mod session;

use std::{
    convert::Infallible,
    fmt,
    sync::Arc,
    task::{Context, Poll},
};

use futures::future::BoxFuture;
use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body::Body;
use mrtr_engine::{
    __private::{Failure, KEEP_ALIVE},
    ProtocolVersion, Server,
};
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};

pub use self::{body::HttpBody, relay::Relay, serve::serve_http, session::Sessions};
use self::{body::refusal, manager::Manager, session::Session};
use crate::binding::Binding;

pub const SESSION_HEADER: http::HeaderName = http::HeaderName::from_static("mcp-session-id");
const VERSION_HEADER: http::HeaderName = http::HeaderName::from_static("mcp-protocol-version");
const METHOD_HEADER: http::HeaderName = http::HeaderName::from_static("mcp-method");

/// One endpoint for every protocol version, as a tower service to mount in your own router.
///
/// To name the caller, have your authentication layer put a [`Principal`](mrtr_engine::Principal)
/// in the request's extensions.
///
/// ```
/// # let server = mrtr::Server::builder("shop", "1.0").build()?;
/// let mcp = mrtr::HttpService::new(server).allow_host("mcp.example.com");
/// let app: axum::Router = axum::Router::new().route_service("/mcp", mcp);
/// # Ok::<(), mrtr::BuildError>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct HttpService(Arc<Inner>);

struct Inner {
    server: Server,
    rmcp: StreamableHttpService<Binding, Manager>,
    /// For modern tool calls, which their headers tell apart: with sessions off, rmcp does not parse
    /// each one's `_meta` again to find its era.
    sessionless: StreamableHttpService<Binding, Manager>,
}

impl fmt::Debug for HttpService {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("HttpService").field(&self.0.server).finish()
    }
}

impl HttpService {
    /// A service that allows only loopback, on any port, in `Host` and `Origin`.
    pub fn new(server: Server) -> Self {
        let loopback = ["localhost", "127.0.0.1", "[::1]"].into_iter();
        let config = StreamableHttpServerConfig::default()
            .with_allowed_origins(
                loopback.flat_map(|host| ["http", "https"].map(|scheme| format!("{scheme}://{host}:*"))),
            )
            .with_json_response(true)
            .with_sse_retry(None)
            .with_sse_keep_alive(Some(KEEP_ALIVE))
            .with_max_request_body_bytes(server.__replica().request_limit());
        Self::with_config(server, config)
    }

    fn with_config(server: Server, config: StreamableHttpServerConfig) -> Self {
        let replica = server.__replica().clone();
        let sessions = Arc::new(Manager::new(replica.clone()));
        let bind = move || Ok(Binding::new(replica.clone()));
        let sessionless =
            StreamableHttpService::new(bind.clone(), sessions.clone(), config.clone().with_legacy_session_mode(false));
        Self(Arc::new(Inner { server, rmcp: StreamableHttpService::new(bind, sessions, config), sessionless }))
    }

    fn configure(self, change: impl FnOnce(&mut StreamableHttpServerConfig)) -> Self {
        let mut config = self.0.rmcp.config.clone();
        change(&mut config);
        Self::with_config(self.0.server.clone(), config)
    }

    /// Also allows this `Host`: `mcp.example.com` on any port, or `mcp.example.com:8443`.
    pub fn allow_host(self, host: impl AsRef<str>) -> Self {
        let (_, authority) = split_url(host.as_ref());
        // An empty list allows every host already.
        self.configure(|config| {
            config.allowed_hosts.extend((!config.allowed_hosts.is_empty()).then(|| authority.into()))
        })
    }

    /// Allows every `Host`. The check guards against DNS rebinding, so do this only behind a proxy
    /// that checks it, or with authentication.
    pub fn allow_any_host(self) -> Self {
        self.configure(|config| config.allowed_hosts.clear())
    }

    /// Also allows browsers from this `Origin`: `https://app.example.com`, or with a port, or with
    /// `:*` for any. A request with no `Origin` is always allowed.
    pub fn allow_origin(self, origin: impl AsRef<str>) -> Self {
        let (scheme, authority) = split_url(origin.as_ref());
        let has_port = authority.rsplit(']').next().is_some_and(|end| end.contains(':'));
        let port = match (has_port, scheme) {
            (false, "https") => ":443",
            (false, "http") => ":80",
            _ => "",
        };
        self.configure(|config| config.allowed_origins.push(format!("{scheme}://{authority}{port}")))
    }
}

/// The scheme, `https` if none is written, and the authority.
fn split_url(text: &str) -> (&str, &str) {
    let (scheme, rest) = text.trim().split_once("://").unwrap_or(("https", text.trim()));
    (scheme, rest.split('/').next().unwrap_or(rest))
}

impl Inner {
    async fn handle<B>(&self, mut request: Request<B>) -> Result<Response<HttpBody>, Failure>
    where
        B: Body<Error: fmt::Display> + Send + 'static,
    {
        let replica = self.server.__replica();
        replica.ensure_started().await?;
        let headers = request.headers();
        let method = headers.get(METHOD_HEADER).map(HeaderValue::as_bytes);
        let is_call = method == Some(b"tools/call");
        if method == Some(b"subscriptions/listen") {
            // Refused here, before rmcp acknowledges it.
            drop(replica.env.admission.stream().map_err(Failure::from)?);
        }
        let is_modern = headers
            .get(VERSION_HEADER)
            .is_some_and(|version| version.as_bytes() >= ProtocolVersion::V2026_07_28.as_str().as_bytes());
        let session = match is_modern {
            true => None,
            false => Box::pin(self.attach_session(&mut request)).await?,
        };
        let ending = session.filter(|_| request.method() == Method::DELETE);
        let mut response = if is_modern && is_call { &self.sessionless } else { &self.rmcp }.handle(request).await;
        let status = response.status();
        let advice = match status {
            StatusCode::FORBIDDEN => {
                "A deployment names its own with HttpService::allow_host and HttpService::allow_origin."
            }
            StatusCode::PAYLOAD_TOO_LARGE => "That is the limit for one request (Limits::request_bytes).",
            // Our session manager fails only when the store does or a limit is reached, and both are a 503.
            StatusCode::INTERNAL_SERVER_ERROR if !is_modern => return Err(Failure::new(body::text(response).await)),
            _ => {
                if let Some(session) = ending.filter(|_| status.is_success()) {
                    Box::pin(Sessions(replica).end(&session.key)).await?;
                    // The Python client takes rmcp's 202 for a failure.
                    *response.status_mut() = StatusCode::OK;
                }
                return Ok(response.map(HttpBody));
            }
        };
        Ok(refusal(status, format!("{}. {advice}", body::text(response).await)))
    }

    /// To anyone but its principal, a session does not exist.
    async fn attach_session<B>(&self, request: &mut Request<B>) -> Result<Option<Arc<Session>>, Failure> {
        let sessions = Sessions(self.server.__replica());
        let Some(id) = request.headers().get(SESSION_HEADER) else { return Ok(None) };
        let key = sessions.key(id.to_str().unwrap_or_default());
        let session =
            sessions.read(&key).await?.filter(|session| session.principal.as_ref() == request.extensions().get());
        let Some(session) = session.map(Arc::new) else {
            // rmcp then makes its own checks, of `Origin` above all, and answers 404.
            request.headers_mut().insert(SESSION_HEADER, HeaderValue::from_static(manager::UNKNOWN));
            return Ok(None);
        };
        sessions.renew(&session).await;
        request.extensions_mut().insert(session.clone());
        Ok(Some(session))
    }
}

impl<B> tower_service::Service<Request<B>> for HttpService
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
        let inner = self.0.clone();
        Box::pin(async move {
            Ok(inner
                .handle(request)
                .await
                .unwrap_or_else(|failure| refusal(StatusCode::SERVICE_UNAVAILABLE, failure.to_string())))
        })
    }
}
