//! How a task stands, from the end of its log and from its pulse.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use quick_cache::{Weighter, unsync::Cache};

use crate::{
    fleet::{
        reviews::ReviewDesk,
        tasks::Tasks,
        watchers::{Finding, Watchers},
    },
    log::{
        Address, CallId,
        format::Beat,
        state::{CallState, Closed},
        task::TaskState,
    },
    storage::{Logs, Unseen, deadline, read_log, retry},
};

/// How often a task that is waited for is looked at. The bus only says when a round has closed.
pub const TICK: Duration = Duration::from_millis(400);

/// A log of up to this many bytes is read whole at each poll, and nothing is remembered of it.
const SHORT: usize = 4 << 10;

/// How many bytes of outlines a replica remembers.
const REMEMBERED: u64 = 32 << 20;

pub struct Sight {
    /// The task's state, which may be only an [outline](CallState::outline).
    pub log: Arc<CallState>,
    life: Life,
    /// The numbers of the reviews that are past a deadline, while no round runs.
    pub lapsed: Vec<u64>,
    /// Whether this replica runs a round of it.
    is_here: bool,
}

#[derive(Debug)]
enum Life {
    NotRunning,
    Alive(Beat),
    /// Its writer has not renewed its pulse for a lease, or has given up.
    Silent,
}

impl Sight {
    pub fn task(&self) -> &TaskState {
        self.log.task.as_ref().expect("only a task's log is seen this way")
    }

    /// Present while a round runs.
    pub fn beat(&self) -> Option<&Beat> {
        if let Life::Alive(beat) = &self.life { Some(beat) } else { None }
    }

    pub fn is_silent(&self) -> bool {
        matches!(self.life, Life::Silent)
    }

    /// A text that differs between any two sights to which a waiter would react differently. The log's length is left
    /// out while a round runs, since the round may append continuously.
    fn summary(&self) -> String {
        let position = self.log.writer().map_or(self.log.len, |writer| writer.attempt);
        format!("{position} {:?} {:?} {:?} {}", self.log.read_in, self.life, self.lapsed, self.is_here)
    }
}

#[derive(Clone)]
struct ByBytes;

impl Weighter<String, Arc<CallState>> for ByBytes {
    fn weight(&self, _: &String, outline: &Arc<CallState>) -> u64 {
        let reply = match outline.last_reply() {
            Closed::Suspended { requests, .. } => requests.len(),
            // The result is held twice: in the reply, and in the last entry, which is about as large.
            Closed::Finished { .. } => outline.last.len(),
            Closed::Doubted { .. } | Closed::BecameTask | Closed::Joined { .. } => 0,
        };
        let reviews = outline.task.iter().flat_map(|task| task.reviews.all()).map(|review| review.terms.text.len());
        (SHORT + outline.last.len() + reply + reviews.sum::<usize>()) as u64
    }
}

/// A replica's view of every task.
pub struct Sights {
    pub(super) logs: Arc<dyn Logs>,
    tasks: Arc<Tasks>,
    reviews: Arc<ReviewDesk>,
    /// The outlines of long logs, so that a poll reads only what has been added since the last poll.
    outlines: Mutex<Cache<String, Arc<CallState>, ByBytes>>,
    watchers: Watchers<(), Option<Arc<Sight>>>,
}

impl Sights {
    pub fn new(logs: Arc<dyn Logs>, tasks: Arc<Tasks>, reviews: Arc<ReviewDesk>) -> Arc<Self> {
        let outlines = Cache::with_weighter(REMEMBERED, ByBytes).into();
        Arc::new(Self { logs, tasks, reviews, outlines, watchers: Watchers::default() })
    }

    /// Reads how a task stands. A call that is not a task is reported as `Vanished`.
    pub async fn look(&self, address: Address) -> Result<Arc<Sight>, Unseen> {
        let key = &address.key();
        let log = self.read(key).await?;
        let runners = self.tasks.runners(key);
        let life = match log.writer() {
            Some(writer) if writer.has_given_up => Life::Silent,
            Some(writer) => {
                let beat = self.tasks.pulse(&CallId::of(&log.header), writer.attempt).read().await?;
                beat.or_else(|| runners.contains(&writer.attempt).then(Beat::default)).map_or(Life::Silent, Life::Alive)
            }
            // The store has lost the claim of a round that this replica knows to be running.
            None if log.is_in_doubt() && !runners.is_empty() => Life::Alive(Beat::default()),
            None => Life::NotRunning,
        };
        let lapsed = match (&life, &log.task) {
            (Life::NotRunning, Some(task)) if !log.is_done() => {
                self.reviews.lapsed(address, &task.reviews, deadline()).await?
            }
            _ => Vec::new(),
        };
        Ok(Arc::new(Sight { log, life, lapsed, is_here: !runners.is_empty() }))
    }

    async fn read(&self, key: &str) -> Result<Arc<CallState>, Unseen> {
        let known = self.outlines.lock().get(key).cloned();
        if let Some(known) = known {
            match self.read_on(key, known).await? {
                Some(outline) => return Ok(outline),
                None => drop(self.outlines.lock().remove(key)),
            }
        }
        let log = read_log(&*self.logs, key, deadline()).await?;
        match (&log.task, log.bytes) {
            (None, _) => Err(Unseen::Vanished),
            (Some(_), ..=SHORT) => Ok(log.into()),
            (Some(_), _) => Ok(self.remember(key, &log)),
        }
    }

    /// Extends a remembered outline with the log's new entries. The last known entry is read again to check that it is
    /// still the same log, and the result is `None` if it is not.
    async fn read_on(&self, key: &str, known: Arc<CallState>) -> Result<Option<Arc<CallState>>, Unseen> {
        let tail = retry(deadline(), || self.logs.read(key, known.len - 1)).await?;
        if tail.epoch != known.read_in || tail.entries.first() != Some(&known.last) {
            return Ok(None);
        }
        if tail.entries.len() == 1 {
            return Ok(Some(known));
        }
        let mut log = known.outline();
        log.extend(tail.entries.into_iter().skip(1)).map_err(Unseen::Unreadable)?;
        Ok(Some(self.remember(key, &log)))
    }

    fn remember(&self, key: &str, log: &CallState) -> Arc<CallState> {
        let outline = Arc::new(log.outline());
        self.outlines.lock().insert(key.into(), outline.clone());
        outline
    }

    /// The next sight that differs from this one, or `None` once the task cannot be seen. All the requests on
    /// this replica that have seen the same share one watch.
    pub fn watch(self: &Arc<Self>, address: Address, seen: &Sight) -> Finding<Option<Arc<Sight>>> {
        let (sights, seen) = (self.clone(), seen.summary());
        self.watchers.join(&format!("{address} {seen}"), (), async move {
            let watch = sights.tasks.hub.watch(address.key());
            loop {
                match sights.look(address).await.ok() {
                    Some(sight) if sight.summary() == seen => watch.changed(TICK).await,
                    other => return other,
                }
            }
        })
    }
}
