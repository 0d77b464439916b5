//! Follows a running round's log, for every duplicate on the replica, until the round closes or falls silent.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use crate::{
    fleet::watchers::Watchers,
    log::{
        RoundId,
        format::{Header, Intervention},
        state::{CallState, Closed, Status, Writer},
    },
    storage::{Logs, Unseen, deadline, read_log, retry},
};

/// The first and the longest pause between reads of the log. The bus is not used, since a message for every finished
/// round would add a fifth round trip to the four that a question costs.
const POLL: (Duration, Duration) = (Duration::from_millis(2), Duration::from_millis(100));

/// The largest entry that is worth reading again at each poll.
const SMALL_ENTRY: usize = 512;

/// Each watcher is filed with its call's header, so that a request can check that the call is its own, and join,
/// without reading the store.
pub type RoundWatchers = Watchers<Arc<Header>, Arc<Sighting>>;

pub enum Sighting {
    Closed(Closed),
    /// The round's writer has written nothing for a lease, or has given up.
    Silent {
        writer: Writer,
        is_in_doubt: bool,
        revocation: Option<Arc<Intervention>>,
        /// The log as it stood then. The one waiter that takes it acts on it for all of them.
        log: Mutex<Option<Box<CallState>>>,
    },
    /// The round's writer is alive. Only a watcher with `ends_at_progress` reports this.
    Progress,
    /// The round's claim is gone, and the call is or has been in doubt, which explains the loss.
    Forgotten,
    Unseen(Unseen),
}

pub struct Watcher {
    pub logs: Arc<dyn Logs>,
    pub key: String,
    pub round: RoundId,
    /// This replica's lease. The watcher waits for this or the writer's lease, whichever is longer.
    pub lease: Duration,
    /// Whether to stop as soon as the writer shows that it is alive, without waiting for the round to close.
    pub ends_at_progress: bool,
}

impl Watcher {
    /// The key under which requests share this watcher. Watchers with the same name would find the same thing.
    pub fn name(&self) -> String {
        let RoundId { number, branch } = self.round;
        format!("{} {number} {} {}", self.key, branch.unwrap_or_default(), self.ends_at_progress)
    }

    /// `known` is the log, if the request that starts this has just read it.
    pub async fn watch(self, known: Option<Box<CallState>>) -> Arc<Sighting> {
        Arc::new(self.follow(known).await.unwrap_or_else(Sighting::Unseen))
    }

    async fn follow(&self, known: Option<Box<CallState>>) -> Result<Sighting, Unseen> {
        let mut log = match known {
            Some(log) => log,
            None => read_log(&*self.logs, &self.key, deadline()).await?,
        };
        let (mut silent_since, mut silent_for, mut pause) = (Instant::now(), Duration::ZERO, POLL.0);
        let mut has_grown = false;
        loop {
            let writer = match log.status(self.round) {
                Status::Running(writer) => writer,
                Status::Closed(closed) => return Ok(Sighting::Closed(closed.clone())),
                _ if log.is_in_doubt() || log.last_doubt.is_some() => return Ok(Sighting::Forgotten),
                Status::Waiting | Status::Unknown => return Err(Unseen::Vanished),
            };
            let lease = writer.lease.max(self.lease);
            if writer.has_given_up || silent_for >= lease {
                let (is_in_doubt, revocation) = (log.is_in_doubt(), log.revocation.clone());
                return Ok(Sighting::Silent { writer, is_in_doubt, revocation, log: Mutex::new(Some(log)) });
            }
            if has_grown && self.ends_at_progress {
                return Ok(Sighting::Progress);
            }
            sleep(pause).await;
            pause = (pause * 2).min(POLL.1).min(lease / 4);
            // Silence is proven only up to the start of a read that finds nothing, and only by this
            // replica's clock.
            let (seen, asked_at) = ((log.len, log.read_in), Instant::now());
            self.read_on(&mut log).await?;
            // In a new epoch the writer has a new lease, since it may have had no store to write to.
            if (log.len, log.read_in) != seen {
                silent_since = Instant::now();
            }
            has_grown = log.len > seen.0;
            silent_for = asked_at.saturating_duration_since(silent_since);
        }
    }

    /// Reads the log's new entries. The last known entry is read again, to tell a log with nothing new from one that is
    /// gone. A large entry is not read again, so a log that vanishes after one is only found silent a lease later.
    async fn read_on(&self, log: &mut CallState) -> Result<(), Unseen> {
        let overlaps = log.last.len() <= SMALL_ENTRY;
        let from = log.len - u64::from(overlaps);
        let tail = retry(deadline(), || self.logs.read(&self.key, from)).await?;
        if tail.epoch != log.read_in {
            *log = *read_log(&*self.logs, &self.key, deadline()).await?;
            return Ok(());
        }
        let mut tail = tail.entries.into_iter();
        if overlaps && tail.next().as_ref() != Some(&log.last) {
            return Err(Unseen::Vanished);
        }
        log.extend(tail).map_err(Unseen::Unreadable)
    }
}
