//! One client on standard input and output, a message to a line.

mod connection;
mod input;
mod output;
mod questions;

use std::{io, time::Duration};

use mrtr_engine::{Principal, Server};
use tokio::time::timeout;

use self::{connection::Connection, output::Output};
use crate::shutdown_signal;

/// How long the last replies get to reach a client that is slow to read them.
const LAST_WRITES: Duration = Duration::from_secs(5);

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
    serve_and_shut_down(server, None).await
}

/// As [`serve_stdio`], with this principal as the caller. Reviews and remembered approvals need one.
pub async fn serve_stdio_as(server: Server, caller: Principal) -> io::Result<()> {
    serve_and_shut_down(server, Some(caller)).await
}

async fn serve_and_shut_down(server: Server, caller: Option<Principal>) -> io::Result<()> {
    let signal = shutdown_signal()?;
    let result = serve(&server, caller, signal).await;
    server.shutdown().await;
    result
}

async fn serve(server: &Server, caller: Option<Principal>, signal: impl Future<Output = ()>) -> io::Result<()> {
    server.start().await.map_err(io::Error::other)?;
    let (replica, (output, writer)) = (server.__replica(), Output::to_stdout());
    let connection = Connection::new(replica.clone(), caller, output.clone());
    let mut lines = input::from_stdin(replica.settings().request_bytes);
    let reading = async {
        while let Some(Some(line)) = output.broken().run_until_cancelled(lines.recv()).await {
            connection.receive(line);
        }
        // No answer can come now, so questions and listeners end. Requests that were sent before the
        // input closed are still served, which they would not be once the shutdown has begun.
        replica.closing().cancel();
        if timeout(replica.settings().shutdown_deadline, connection.served()).await.is_err() {
            tracing::warn!("the shutdown deadline has passed; dropping running rounds");
            replica.halt();
        }
    };
    tokio::select! {
        () = reading => {}
        () = signal => {}
    }
    server.shutdown().await;
    let last_writes = async {
        connection.served().await;
        output.close();
        writer.await.ok();
    };
    timeout(LAST_WRITES, last_writes).await.ok();
    Ok(())
}
