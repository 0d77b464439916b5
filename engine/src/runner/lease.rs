//! What a runner writes while its handler runs: heartbeats and steps. Each write also shows what others have added.

use std::{future::pending, time::Duration};

use tokio::time::{Instant, sleep, sleep_until};

use super::{Round, claimed::Runner};
use crate::{
    fleet::hub::Watch,
    log::Address,
    storage::{Stop, deadline},
};

/// A runner starts to listen for its [bell](bell_of) only after this long, so that a quick round pays nothing for it.
pub const LISTENS_AFTER: Duration = Duration::from_millis(100);

/// How long a runner that records steps stops writing after its bell is rung. Without the pause, an operator's
/// conditional append could lose the race for ever.
const MAKES_ROOM_FOR: Duration = Duration::from_millis(100);

/// The key of a call's bell: the bus signal with which an operator makes the call's runner look at its log.
pub fn bell_of(address: Address) -> String {
    format!("{} runner", address.key())
}

struct Bell {
    listens_from: Instant,
    watch: Option<Watch>,
}

impl Bell {
    /// Waits until the bell is rung or `due` passes, and returns whether it was rung. Cancel-safe.
    async fn is_rung_before(&mut self, round: &Round, due: Instant) -> bool {
        if self.watch.is_none() && Instant::now() < self.listens_from {
            sleep_until(self.listens_from.min(due)).await;
        }
        let watch = self.watch.get_or_insert_with(|| round.job.env.tasks.hub.watch(bell_of(round.address)));
        watch.has_changed_within(due.saturating_duration_since(Instant::now())).await
    }
}

impl Runner {
    /// Writes heartbeats and steps for as long as the handler runs. It returns only when a resumable round must stop.
    /// Any other round runs to its end whatever happens to the store, because nobody else will run it.
    pub(super) async fn keep_lease(&mut self) -> Stop {
        let (round, journal) = (&self.round, &mut self.journal);
        let lease = round.job.env.timing.lease;
        let mut bell = Bell { listens_from: Instant::now() + LISTENS_AFTER, watch: None };
        loop {
            let ringing = bell.is_rung_before(round, Instant::now() + lease / 3);
            let (entries, count) = match &round.writes {
                Some(writes) => {
                    tokio::select! {
                        biased;
                        is_rung = ringing => if is_rung {
                            sleep(MAKES_ROOM_FOR.min(lease / 3)).await;
                        },
                        () = writes.wanted.notified() => {}
                    }
                    round.take_unwritten()
                }
                None => {
                    ringing.await;
                    (Vec::new(), 0)
                }
            };
            let a_step_waits = !entries.is_empty();
            journal.extend(entries);
            journal.beat();
            let flushed = match &round.job.task {
                Some(task) => Box::pin(task.flush(round, journal)).await,
                None => journal.flush(round.job.ttl() + lease, deadline()).await,
            };
            if journal.revocation.is_some() {
                round.revoked.set(()).ok();
            }
            match flushed {
                Ok(()) => round.note_written(count),
                Err(Stop::Store(_)) if !a_step_waits => {}
                Err(stop) if round.writes.is_some() => return stop,
                Err(_) => return pending().await,
            }
        }
    }
}

/// Renews the call's mark, so that a repeat can still find a long round. It never returns.
pub(super) async fn keep_mark<T>(round: &Round) -> T {
    let Some(mark) = &round.job.mark else { return pending().await };
    loop {
        sleep(round.job.ttl() / 2).await;
        Box::pin(mark.renew(&round.id)).await.ok();
    }
}
