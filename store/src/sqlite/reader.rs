//! The thread that reads, so that no read waits behind a sync or a lock. Between reads it looks for
//! other processes' messages, of which SQLite gives no notice.

use std::{
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::{Duration, Instant},
};

use rusqlite::Connection;
use tokio::sync::{oneshot, watch};

use super::{error, messages};
use crate::StoreError;

/// How often to look for messages while the store is in use, and once it has gone unread for a while.
const POLL_BUSY: Duration = Duration::from_millis(20);
const POLL_IDLE: Duration = Duration::from_millis(200);
const IDLE_AFTER: Duration = Duration::from_secs(1);

type Job = Box<dyn FnOnce(&Connection) + Send>;

/// The thread ends when this is dropped.
pub struct Reader {
    jobs: mpsc::Sender<Job>,
    news: watch::Sender<()>,
}

impl Reader {
    pub fn start(connection: Connection) -> std::io::Result<Self> {
        let ((sender, jobs), news) = (mpsc::channel(), watch::Sender::new(()));
        let reader = Self { jobs: sender, news: news.clone() };
        thread::Builder::new().name("mrtr-sqlite-read".into()).spawn(move || serve(&connection, &jobs, &news))?;
        Ok(reader)
    }

    pub async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let (reply, result) = oneshot::channel();
        let job = move |connection: &Connection| {
            if !reply.is_closed() {
                reply.send(in_one_snapshot(connection, query)).ok();
            }
        };
        self.jobs.send(Box::new(job)).map_err(error::thread_gone)?;
        result.await.map_err(error::thread_gone)?.map_err(|cause| error::without_effect(&cause))
    }

    /// Changes when there may be new messages. Polling starts with the next read.
    pub fn news(&self) -> watch::Receiver<()> {
        self.news.subscribe()
    }

    /// Tells this store's subscribers of a message without waiting for the next poll.
    pub fn announce(&self) {
        self.news.send_replace(());
    }
}

fn in_one_snapshot<T>(
    connection: &Connection,
    query: impl FnOnce(&Connection) -> rusqlite::Result<T>,
) -> rusqlite::Result<T> {
    let snapshot = connection.unchecked_transaction()?;
    query(&snapshot)
}

fn serve(connection: &Connection, jobs: &mpsc::Receiver<Job>, news: &watch::Sender<()>) {
    let (mut last_read, mut last_poll, mut known) = (Instant::now(), Instant::now(), None);
    loop {
        let next_poll = last_poll + if last_read.elapsed() < IDLE_AFTER { POLL_BUSY } else { POLL_IDLE };
        let job = match news.is_closed() {
            true => jobs.recv().map_err(RecvTimeoutError::from),
            false => jobs.recv_timeout(next_poll.saturating_duration_since(Instant::now())),
        };
        match job {
            Ok(job) => {
                job(connection);
                last_read = Instant::now();
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
        if !news.is_closed() && Instant::now() >= next_poll {
            // Subscribers are woken after a failure too, so that they meet it themselves and end.
            let last = messages::last_message(connection).ok();
            if last.is_none() || last != known {
                news.send_replace(());
            }
            (last_poll, known) = (Instant::now(), last);
        }
    }
}
