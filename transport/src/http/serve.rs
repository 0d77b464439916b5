use std::{io, time::Duration};

use axum::serve::ListenerExt;
use mrtr_engine::Server;
use tokio::net::{TcpListener, ToSocketAddrs};

use super::HttpService;
use crate::shutdown_signal;

/// How long the last replies get to reach their clients.
const LAST_WRITES: Duration = Duration::from_secs(1);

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
    pub async fn serve(self, listener: TcpListener, stop: impl Future<Output = ()>) -> io::Result<()> {
        let server = self.0.server.clone();
        if let Err(error) = server.start().await {
            server.shutdown().await;
            return Err(io::Error::other(error));
        }
        tracing::info!(address = %listener.local_addr()?, "serving MCP at /mcp");
        let listener = listener.tap_io(|stream| _ = stream.set_nodelay(true));
        let closing = server.__replica().env.admission.closing().clone();
        let serving = axum::serve(listener, axum::Router::new().route_service("/mcp", self));
        let mut serving = serving.with_graceful_shutdown(closing.clone().cancelled_owned()).into_future();
        let stopping = async {
            closing.run_until_cancelled(stop).await;
            server.shutdown().await;
        };
        tokio::pin!(stopping);
        tokio::select! {
            result = &mut serving => {
                // Every connection has closed, but rounds may still be running, and the shutdown waits for them.
                stopping.await;
                result
            }
            () = &mut stopping => tokio::time::timeout(LAST_WRITES, serving).await.unwrap_or(Ok(())),
        }
    }
}
