mod lines;

use std::io;

use mrtr_engine::Server;
use rmcp::{ServiceExt, service::ServerInitializeError};
use tokio_util::sync::CancellationToken;

use self::lines::Lines;
use crate::{binding::Binding, shutdown_signal};

/// Serves one client on standard input and output, until the input closes or a
/// [signal](shutdown_signal) comes, and then [shuts down](Server::shutdown).
///
/// Standard output carries the protocol, so write traces to standard error.
///
/// ```no_run
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> mrtr::Result<()> {
/// let server = mrtr::Server::builder("shop", "1.0").build()?;
/// mrtr::serve_stdio(server).await?;
/// # Ok(()) }
/// ```
pub async fn serve_stdio(server: Server) -> io::Result<()> {
    let signal = shutdown_signal()?;
    let result = serve(&server, signal).await;
    server.shutdown().await;
    result
}

async fn serve(server: &Server, signal: impl Future<Output = ()>) -> io::Result<()> {
    server.start().await.map_err(io::Error::other)?;
    let replica = server.__replica();
    // When the input ends, so do the streams that rmcp would otherwise wait for.
    let transport = Lines::new(replica.request_limit(), replica.env.admission.closing().clone().drop_guard());
    let stop = CancellationToken::new();
    let serving = async {
        match Binding::for_one_connection(replica.clone()).serve_with_ct(transport, stop.clone()).await {
            Ok(running) => running.waiting().await.map(drop).map_err(io::Error::other),
            Err(ServerInitializeError::ConnectionClosed(_) | ServerInitializeError::Cancelled) => Ok(()),
            Err(error) => Err(io::Error::other(error)),
        }
    };
    let stopping = async {
        signal.await;
        server.shutdown().await;
        stop.cancel();
        std::future::pending().await
    };
    tokio::select! {
        result = serving => result,
        never = stopping => never,
    }
}
