//! Records a round that makes a task or opens reviews. Whatever points to the task or the reviews is written before
//! the log has them, and observers are told afterwards.

use mrtr_store::StoreError;
use tokio::time::Instant;

use crate::{
    log::{Address, format::Open, review::longest_review},
    observe::EventKind,
    runner::{Round, claimed::Runner},
    storage::{Stop, deadline},
};

/// A new task, or new reviews, that the round's closing event has yet to record and that nobody has been told of.
pub(in crate::runner) struct Unannounced {
    pub open: Vec<Open>,
    pub slot: Option<u64>,
    pub is_prepared: bool,
}

impl Round {
    /// Writes the mark entry, roster entries and deadlines that the task needs. They must exist before its log does.
    pub(in crate::runner) async fn prepare_task(
        &self,
        secret: [u8; 16],
        address: Address,
        open: &[Open],
        by: Instant,
    ) -> Result<(), StoreError> {
        // A call that notices repeats entered its mark before this round's claim.
        if let Some(mark) = self.job.mark_as_task().filter(|_| self.number == 0 || self.job.mark.is_none()) {
            mark.enter_if_it_can(&self.id, secret).await?;
        }
        self.job.env.reviews.list_if_unattended(&self.job.subject.terms, address, by).await?;
        self.prepare_reviews(address, open, by).await
    }

    async fn prepare_reviews(&self, address: Address, open: &[Open], by: Instant) -> Result<(), StoreError> {
        let tenant = self.job.principal.as_ref().and_then(|principal| principal.tenant());
        self.job.env.reviews.prepare(address, tenant, open, by).await
    }

    /// Reports the newly opened reviews, and extends the task's slot to cover them. The log must have them already.
    pub(in crate::runner) async fn announce_reviews(&self, address: Address, slot: Option<u64>, open: &[Open]) {
        let job = &self.job;
        let earlier = job.task.as_ref().map(|task| task.reviews.clone()).unwrap_or_default();
        self.witness().reviews_opened(address, open, &earlier);
        if !open.is_empty() {
            let ttl = job.subject.terms.task_ttl + longest_review(open);
            job.env.tasks.hold_slot(job.principal.as_ref(), slot, &self.id, ttl).await;
        }
    }
}

impl Runner {
    /// Writes the closing event of a round that makes a task or opens reviews. It first prepares what the log depends
    /// on, and afterwards announces the task or the reviews. It can be called again after a failure.
    pub(in crate::runner) async fn write_announcing(&mut self) -> Result<(), Stop> {
        let (round, Some(unannounced)) = (&self.round, &mut self.unannounced) else { return Ok(()) };
        let (open, becomes_task) = (&unannounced.open, round.job.task.is_none());
        loop {
            if !unannounced.is_prepared {
                let preparing = async {
                    match self.handle.filter(|_| becomes_task) {
                        Some(handle) => {
                            // The log moves first, because that fixes the journal's epoch. If the epoch changes during
                            // the preparation, the flush below then notices and the preparation is repeated.
                            let (env, ttl) = (&round.job.env, round.job.ttl());
                            self.journal.move_to(&env.logs, ttl + env.timing.lease, deadline()).await?;
                            round.prepare_task(handle.secret, round.address, open, deadline()).await
                        }
                        None => round.prepare_reviews(round.address, open, deadline()).await,
                    }
                };
                preparing.await.map_err(Stop::Store)?;
                unannounced.is_prepared = true;
            }
            if self.journal.flush_in_epoch(self.closing_ttl, deadline()).await? {
                break;
            }
            unannounced.is_prepared = false;
        }
        if becomes_task {
            round.witness().observe(EventKind::BecameTask);
        }
        round.announce_reviews(round.address, unannounced.slot, open).await;
        self.unannounced = None;
        Ok(())
    }
}
