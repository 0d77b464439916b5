//! Telling a subscriber when to look for messages: at each notification where `LISTEN` works, and
//! at short intervals where it does not.

use std::{pin::pin, time::Duration};

use futures::future::poll_fn;
use tokio::{
    sync::{Notify, mpsc},
    time::{sleep, timeout},
};
use tokio_postgres::{AsyncMessage, Client, types::Type};

use super::{
    dial::{Connection, dial},
    failure::{Failure, describe, in_time},
    pool::{LONG_TIMEOUT, Pool, Statement, TIMEOUT},
};

const POLL_EVERY: Duration = Duration::from_millis(100);
const CHECK_EVERY: Duration = Duration::from_secs(2);
/// How long to poll before trying `LISTEN` again, after an error and after finding a pooler.
const AGAIN_AFTER_ERROR: Duration = Duration::from_secs(10);
const AGAIN_AFTER_POOLER: Duration = Duration::from_secs(3600);

/// Returns a channel that rings when there may be new messages. Rings that come while one is unread are merged with it.
/// The channel closes if the listening connection breaks or goes silent.
pub fn install(pool: Pool, channel: String) -> mpsc::Receiver<()> {
    let (bell, rings) = mpsc::channel(1);
    tokio::spawn(async move {
        tokio::select! {
            () = bell.closed() => {}
            () = attend(&pool, &channel, &bell) => {}
        }
    });
    rings
}

async fn attend(pool: &Pool, channel: &str, bell: &mpsc::Sender<()>) {
    let mut listener = tokio::select! {
        listener = Listener::as_soon_as_possible(pool, channel) => listener,
        never = poll(bell) => never,
    };
    tracing::debug!("listening for Postgres's notifications");
    let checks = async {
        // The first ring covers messages from before `LISTEN`. The later ones make the subscriber read through the
        // pool, so that it notices if this listener is still on a server that the pool has left.
        loop {
            bell.try_send(()).ok();
            sleep(CHECK_EVERY).await;
            if let Err(failure) = in_time(TIMEOUT, listener.client.batch_execute("")).await {
                break failure;
            }
        }
    };
    tokio::select! {
        failure = checks => tracing::debug!(%failure, "the listening connection failed"),
        () = drive(&mut listener.connection, |_| _ = bell.try_send(())) => {}
    }
}

async fn poll(bell: &mpsc::Sender<()>) -> Listener {
    loop {
        sleep(POLL_EVERY).await;
        bell.try_send(()).ok();
    }
}

/// Does a connection's work until it ends, and reports each notification's channel.
async fn drive(connection: &mut Connection, mut notified: impl FnMut(&str)) {
    while let Some(Ok(message)) = poll_fn(|context| connection.poll_message(context)).await {
        if let AsyncMessage::Notification(notification) = message {
            notified(notification.channel());
        }
    }
}

/// A connection of its own that is known to hear notifications.
struct Listener {
    client: Client,
    connection: Connection,
}

impl Listener {
    async fn as_soon_as_possible(pool: &Pool, channel: &str) -> Self {
        loop {
            let pause = match timeout(LONG_TIMEOUT, Self::open(pool, channel))
                .await
                .unwrap_or(Err(Failure::Silence(LONG_TIMEOUT)))
            {
                Ok(Some(listener)) => return listener,
                Ok(None) => {
                    tracing::info!(
                        "LISTEN hears nothing, as behind a transaction pooler; polling for messages instead"
                    );
                    AGAIN_AFTER_POOLER
                }
                Err(failure) => {
                    tracing::debug!(%failure, "cannot LISTEN; polling for messages meanwhile");
                    AGAIN_AFTER_ERROR
                }
            };
            sleep(pause).await;
        }
    }

    /// Gives `None` if a notification does not come through.
    ///
    /// A transaction pooler accepts `LISTEN`, and leaves it on a server connection that others go
    /// on to use. So the trial is on a channel that will never be notified again.
    async fn open(pool: &Pool, channel: &str) -> Result<Option<Self>, Failure> {
        let (client, mut connection) =
            dial(&pool.settings).await.map_err(|error| Failure::Connect(describe(&error)))?;
        let (probe, heard) = (format!("mrtr_probe_{}", uuid::Uuid::new_v4().simple()), Notify::new());
        let works = {
            let trial = pin!(async {
                client.batch_execute(&format!("LISTEN {probe}")).await?;
                pool.write(Statement::new("SELECT FROM pg_notify($1, '')").bind(Type::TEXT, probe.clone())).await?;
                let works = timeout(TIMEOUT, heard.notified()).await.is_ok();
                let then = if works { format!("; LISTEN {channel}") } else { String::new() };
                client.batch_execute(&format!("UNLISTEN {probe}{then}")).await?;
                Ok::<_, Failure>(works)
            });
            let hear = |name: &str| {
                if name == probe {
                    heard.notify_one();
                }
            };
            tokio::select! {
                works = trial => works?,
                () = drive(&mut connection, hear) => return Err(Failure::Connect("the connection ended".into())),
            }
        };
        Ok(works.then_some(Self { client, connection }))
    }
}
