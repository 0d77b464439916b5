//! The thread that writes. What has queued up goes into one transaction, and shares its sync.

use std::{
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::{Duration, Instant},
};

use rusqlite::{Connection, Transaction, TransactionBehavior};
use tokio::sync::oneshot;

use super::{error, messages, records};
use crate::{Bytes, Epoch, Moment, StoreError, Write, WriteOutcome};

const BATCH: usize = 256;
const SWEEP_EVERY: Duration = Duration::from_secs(5);
/// The pause between the parts of a long sweep, in which other processes can take the lock.
const SWEEP_PAUSE: Duration = Duration::from_millis(10);

pub enum Change {
    Write { epoch: Epoch, key: String, write: Box<Write> },
    Publish { channel: String, message: Bytes },
}

/// What became of a write. A message has no outcome.
type Reply = Option<(WriteOutcome, Moment)>;

struct Job {
    change: Change,
    reply: oneshot::Sender<Result<Reply, StoreError>>,
}

/// The thread ends when this is dropped.
pub struct Writer(mpsc::Sender<Job>);

impl Writer {
    pub fn start(connection: Connection) -> std::io::Result<Self> {
        let (sender, jobs) = mpsc::channel();
        thread::Builder::new().name("mrtr-sqlite-write".into()).spawn(move || serve(&connection, &jobs))?;
        Ok(Self(sender))
    }

    /// Returns once the change is committed.
    pub async fn write(&self, change: Change) -> Result<Reply, StoreError> {
        let (reply, outcome) = oneshot::channel();
        self.0.send(Job { change, reply }).map_err(error::thread_gone)?;
        outcome.await.map_err(error::thread_gone)?
    }
}

impl Change {
    fn apply(&self, connection: &Connection) -> rusqlite::Result<Reply> {
        match self {
            Self::Write { epoch, key, write } => records::write(connection, *epoch, key, write).map(Some),
            Self::Publish { channel, message } => messages::publish(connection, channel, message).map(|()| None),
        }
    }

    /// A power loss ends every subscriber too, so a message need not outlast one.
    fn must_be_durable(&self) -> bool {
        !matches!(self, Self::Publish { .. })
    }
}

fn serve(connection: &Connection, jobs: &mpsc::Receiver<Job>) {
    let mut next_sweep = Instant::now();
    loop {
        match jobs.recv_timeout(next_sweep.saturating_duration_since(Instant::now())) {
            Ok(first) => {
                let awaited = std::iter::once(first).chain(jobs.try_iter()).filter(|job| !job.reply.is_closed());
                commit(connection, awaited.take(BATCH).collect());
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
        if Instant::now() >= next_sweep {
            let has_more =
                sweep(connection).inspect_err(|error| tracing::warn!(%error, "cannot sweep the SQLite store"));
            next_sweep = Instant::now() + if has_more.unwrap_or(false) { SWEEP_PAUSE } else { SWEEP_EVERY };
        }
    }
}

fn begin(connection: &Connection, durable: bool) -> rusqlite::Result<Transaction<'_>> {
    // With a write-ahead log, skipping the sync of one commit cannot lose an earlier commit that was synced.
    connection.pragma_update(None, "synchronous", if durable { "FULL" } else { "NORMAL" })?;
    Transaction::new_unchecked(connection, TransactionBehavior::Immediate)
}

fn commit(connection: &Connection, jobs: Vec<Job>) {
    if jobs.is_empty() {
        return;
    }
    let transaction = match begin(connection, jobs.iter().any(|job| job.change.must_be_durable())) {
        Ok(transaction) => transaction,
        Err(cause) => return fail(jobs, || error::without_effect(&cause)),
    };
    let (cause, meaning): (_, fn(&_) -> _) =
        match jobs.iter().map(|job| job.change.apply(&transaction)).collect::<Result<Vec<_>, _>>() {
            Ok(outcomes) => match transaction.commit() {
                Ok(()) => {
                    return jobs.into_iter().zip(outcomes).for_each(|(job, outcome)| _ = job.reply.send(Ok(outcome)));
                }
                Err(cause) => (cause, error::at_commit),
            },
            Err(cause) => {
                drop(transaction);
                (cause, error::without_effect)
            }
        };
    if jobs.len() == 1 || meaning(&cause).is_uncertain() {
        return fail(jobs, || meaning(&cause));
    }
    // Nothing was written. One change that is too large for the disk must not fail the others.
    for job in jobs.into_iter().filter(|job| !job.reply.is_closed()) {
        commit(connection, vec![job]);
    }
}

fn fail(jobs: Vec<Job>, error: impl Fn() -> StoreError) {
    for job in jobs {
        job.reply.send(Err(error())).ok();
    }
}

fn sweep(connection: &Connection) -> rusqlite::Result<bool> {
    // These only read, so that an idle store takes no lock and writes nothing.
    if !records::need_sweeping(connection)? && !messages::need_sweeping(connection)? {
        return Ok(false);
    }
    let transaction = begin(connection, false)?;
    let has_more = records::sweep(&transaction)? | messages::sweep(&transaction)?;
    transaction.commit()?;
    Ok(has_more)
}

#[cfg(test)]
mod tests {
    use super::{super::file, *};

    fn job(key: &str, size: usize) -> (Job, oneshot::Receiver<Result<Reply, StoreError>>) {
        let (reply, outcome) = oneshot::channel();
        let change = Change::Write {
            epoch: Epoch::new(1),
            key: key.into(),
            write: Box::new(Write::append_at(0, [vec![7; size].into()], None)),
        };
        (Job { change, reply }, outcome)
    }

    #[test]
    fn a_full_disk_fails_only_the_change_that_does_not_fit() {
        let folder = tempfile::tempdir().unwrap();
        let ([connection, reader], epoch) = file::open(&folder.path().join("calls.db")).unwrap();
        // Past this limit SQLite gives the same error as for a full disk.
        connection.pragma_update(None, "max_page_count", 50).unwrap();
        let (jobs, outcomes): (Vec<_>, Vec<_>) =
            [job("a", 10), job("large", 1 << 20), job("b", 10)].into_iter().unzip();
        commit(&connection, jobs);

        let outcomes: Vec<_> = outcomes.into_iter().map(|outcome| outcome.blocking_recv().unwrap()).collect();
        assert!(matches!(outcomes[..], [Ok(_), Err(_), Ok(_)]), "{outcomes:?}");
        let refusal = outcomes[1].as_ref().unwrap_err();
        assert!(refusal.is_full() && refusal.to_string().contains("limit"), "{refusal}");
        assert_eq!(
            ["a", "large", "b"].map(|key| records::read(&reader, epoch, key, 0).unwrap().entries().len()),
            [1, 0, 1]
        );
    }

    #[test]
    fn an_append_is_synced_even_after_a_write_that_is_not() {
        let folder = tempfile::tempdir().unwrap();
        let ([connection, _], _) = file::open(&folder.path().join("calls.db")).unwrap();
        let is_syncing = || connection.pragma_query_value(None, "synchronous", |row| row.get(0)) == Ok(2);
        let publish = || Job { change: Change::Publish { channel: "c".into(), message: "m".into() }, ..job("", 0).0 };
        commit(&connection, vec![publish()]);
        assert!(!is_syncing());
        commit(&connection, vec![publish(), job("a", 10).0]);
        assert!(is_syncing());
    }
}
