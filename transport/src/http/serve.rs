//! The library's own HTTP loop: connections, their timeouts, and a clean stop.

use std::{convert::Infallible, io, sync::Arc, time::Duration};

use bytes::Bytes;
use futures::{
    TryFutureExt,
    future::{Either as EitherFuture, join_all, try_join_all},
};
use http::{Request, Response, StatusCode};
use http_body::Body;
use http_body_util::{BodyExt, Either};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use mrtr_engine::Server;
use tokio::{
    net::{TcpListener, TcpStream, ToSocketAddrs},
    time::{sleep, timeout},
};
use tokio_io_timeout::TimeoutWriter;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tower::{BoxError, Service, ServiceExt};
use tower_http::timeout::TimeoutBody;

use super::{HttpService, RequestBody, arrival::ARRIVAL, response::Refusal};
use crate::shutdown_signal;

/// How long the last replies get to reach their clients.
const LAST_WRITES: Duration = Duration::from_secs(1);

/// How long a client may take nothing of a reply, before its connection is closed and the reply dropped.
const UNREAD: Duration = Duration::from_secs(25);

/// The pause after a failure to accept, such as for lack of file descriptors.
const ACCEPT_AGAIN: Duration = Duration::from_millis(100);

/// Serves MCP at `/mcp` until a [signal](shutdown_signal) comes, and then
/// [shuts down](Server::shutdown). It has no authentication and allows only loopback as `Host`;
/// for more, use an [`HttpService`].
///
/// ```no_run
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> mrtr::Result<()> {
/// let server = mrtr::Server::builder("shop", "1.0").build()?;
/// mrtr::serve_http(server, "127.0.0.1:8000").await?;
/// # Ok(()) }
/// ```
pub async fn serve_http(server: Server, address: impl ToSocketAddrs) -> io::Result<()> {
    let signal = shutdown_signal()?;
    HttpService::new(server).serve(TcpListener::bind(address).await?, signal).await
}

impl HttpService {
    /// Serves MCP at `/mcp` until `stop` ends, then stops accepting and [shuts down](Server::shutdown).
    ///
    /// A connection is closed when it has waited 25 seconds for the whole of a request's head, or for its client to
    /// take more of a reply.
    pub async fn serve(self, listener: TcpListener, stop: impl Future<Output = ()>) -> io::Result<()> {
        let not_found = tower::service_fn(async |_| {
            Ok(Refusal::new(StatusCode::NOT_FOUND, "There is nothing here. MCP is at /mcp.").into_response())
        });
        self.serve_with(not_found, listener, stop).await
    }

    /// As [`serve`](Self::serve), and every other path goes to `routes`, which can be an axum `Router` or
    /// any other tower service. Those share the timeouts and the clean stop. They get no check of `Host`,
    /// `Origin` or token; an [`Authorization`](crate::auth::Authorization) is also a layer.
    ///
    /// ```no_run
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> mrtr::Result<()> {
    /// # let server = mrtr::Server::builder("shop", "1.0").build()?;
    /// let routes = axum::Router::new().route("/health", axum::routing::get(async || "ok"));
    /// let listener = tokio::net::TcpListener::bind("0.0.0.0:8000").await?;
    /// let mcp = mrtr::HttpService::new(server).allow_host("mcp.example.com");
    /// mcp.serve_with(routes, listener, mrtr::shutdown_signal()?).await?;
    /// # Ok(()) }
    /// ```
    pub async fn serve_with<S, B>(
        self,
        routes: S,
        listener: TcpListener,
        stop: impl Future<Output = ()>,
    ) -> io::Result<()>
    where
        S: Service<Request<RequestBody>, Response = Response<B>, Error = Infallible, Future: Send>,
        S: Clone + Send + 'static,
        B: Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    {
        Self::serve_each(vec![("/mcp".into(), self)], routes, listener, stop).await
    }

    /// As [`serve_with`](Self::serve_with), for one or more servers, each at its own path. For `mrtr proxy`, and no
    /// promise.
    #[doc(hidden)]
    pub async fn serve_each<S, B>(
        services: Vec<(String, Self)>,
        routes: S,
        listener: TcpListener,
        stop: impl Future<Output = ()>,
    ) -> io::Result<()>
    where
        S: Service<Request<RequestBody>, Response = Response<B>, Error = Infallible, Future: Send>,
        S: Clone + Send + 'static,
        B: Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    {
        let services: &Arc<[_]> = &services.into();
        let servers: Vec<_> = services.iter().map(|(_, service)| &service.0.server).collect();
        let shut_down = || join_all(Vec::from_iter(servers.iter().map(|server| server.shutdown())));
        if let Err(error) = try_join_all(Vec::from_iter(servers.iter().map(|server| server.start()))).await {
            shut_down().await;
            return Err(io::Error::other(error));
        }
        tracing::info!(address = %listener.local_addr()?, "serving MCP at {}", services[0].0);
        let (closing, open) = (servers[0].__replica().closing(), &TaskTracker::new());
        // This future owns the listener, so the port closes when the future is dropped.
        let accepting = async move {
            loop {
                match listener.accept().await {
                    Ok((stream, _)) => {
                        _ = open.spawn(Self::connection(services.clone(), stream, routes.clone(), closing.clone()))
                    }
                    Err(error) => {
                        tracing::warn!(%error, "a connection cannot be accepted");
                        sleep(ACCEPT_AGAIN).await;
                    }
                }
            }
        };
        tokio::select! {
            _ = closing.run_until_cancelled(stop) => {}
            never = accepting => never,
        }
        shut_down().await;
        open.close();
        timeout(LAST_WRITES, open.wait()).await.ok();
        Ok(())
    }

    fn connection<S, B>(
        services: Arc<[(String, Self)]>,
        stream: TcpStream,
        routes: S,
        closing: CancellationToken,
    ) -> impl Future<Output = ()> + Send + use<S, B>
    where
        S: Service<Request<RequestBody>, Response = Response<B>, Error = Infallible, Future: Send>,
        S: Clone + Send + 'static,
        B: Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    {
        stream.set_nodelay(true).ok();
        let mut stream = TimeoutWriter::new(stream);
        stream.set_timeout(Some(UNREAD));
        let route = move |request: Request<Incoming>| {
            let path = request.uri().path();
            let takes_it = |(own, Self(endpoint)): &&(String, Self)| {
                path.strip_suffix('/').unwrap_or(path) == own
                    || endpoint.authorization.as_ref().is_some_and(|own| own.metadata(path).is_some())
            };
            if let Some((_, Self(endpoint))) = services.iter().find(takes_it) {
                return EitherFuture::Left(
                    endpoint.clone().handle(request).map_ok(|response| response.map(Either::Left)),
                );
            }
            let request = request.map(|body| RequestBody(TimeoutBody::new(ARRIVAL, body).boxed_unsync()));
            let responding = routes.clone().oneshot(request).map_ok(|response| response.map(Either::Right));
            EitherFuture::Right(Box::pin(responding))
        };
        let mut settings = http1::Builder::new();
        settings.timer(TokioTimer::new()).header_read_timeout(ARRIVAL);
        // Boxed, since an async block would hold the connection twice: before it is pinned and after.
        let mut connection =
            Box::pin(settings.serve_connection(TokioIo::new(Box::pin(stream)), service_fn(route)).with_upgrades());
        async move {
            let ended = tokio::select! {
                biased;
                ended = &mut connection => ended,
                () = closing.cancelled() => {
                    connection.as_mut().graceful_shutdown();
                    connection.await
                }
            };
            ended.unwrap_or_else(|error| tracing::debug!(%error, "a connection has failed"));
        }
    }
}
