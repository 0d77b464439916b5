//! Making one connection, to whichever of the URL's hosts takes writes.

use std::{sync::Arc, time::Duration};

use futures::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use tokio::{task::JoinHandle, time::timeout};
use tokio_postgres::{Client, Config, Error, Socket, tls::MakeTlsConnect};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{failure::describe, settings::Settings};

/// How long a host has to itself before the next is tried as well. A dead primary often does not
/// refuse a connection, but says nothing.
const HEAD_START: Duration = Duration::from_millis(300);

pub type Connection = tokio_postgres::Connection<Socket, <MakeRustlsConnect as MakeTlsConnect<Socket>>::Stream>;

/// Connects to the first host that accepts. It has no timeout of its own, so the caller must set one.
pub async fn dial(settings: &Settings) -> Result<(Client, Connection), Error> {
    let (mut untried, mut attempts) = (settings.hosts.iter(), FuturesUnordered::new());
    loop {
        attempts.extend(untried.next().map(|host| host.connect(settings.tls.clone())));
        match timeout(HEAD_START, attempts.next()).await {
            Ok(Some(Ok(connected))) => return Ok(connected),
            Ok(Some(Err(error))) if attempts.is_empty() && untried.len() == 0 => return Err(error),
            Ok(Some(Err(error))) => tracing::debug!(error = describe(&error), "passing over a Postgres host"),
            Ok(None) | Err(_) => {}
        }
    }
}

/// How the pool makes its connections.
pub struct Dialer(pub Arc<Settings>);

impl deadpool_postgres::Connect for Dialer {
    fn connect(&self, _: &Config) -> BoxFuture<'_, Result<(Client, JoinHandle<()>), Error>> {
        Box::pin(async {
            let (client, connection) = dial(&self.0).await?;
            let driving = connection.map(|ending| {
                if let Err(error) = ending {
                    tracing::debug!(error = describe(&error), "a connection to Postgres ended");
                }
            });
            Ok((client, tokio::spawn(driving)))
        })
    }
}
