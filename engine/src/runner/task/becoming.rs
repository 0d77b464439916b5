//! The round in which a call becomes a task: it has reached a review, or its tool is a task and its resolvers
//! have settled.

use std::time::Duration;

use mrtr_store::StoreError;
use tokio::time::Instant;

use crate::{
    ending::{Cause, Ran},
    fleet::mark::Mark,
    log::{
        Address, TaskId,
        format::{CallEvent, Entry, Note, Open, TaskHeader},
        review::{edit_reviews, longest_review},
    },
    observe::{EventKind, Refusal},
    reply::Final,
    report::Outcome,
    runner::{Attempted, Round, claimed::Runner},
    storage::{PATIENCE, Stop, deadline, trouble},
    timing::{milliseconds, unix_ms},
};

/// Why a call does not become a task after all.
pub(in crate::runner) enum Detour {
    Join(TaskId),
    End(Box<Final>),
    /// The store failed as its slot was being taken.
    SlotUnknown(StoreError),
}

impl Round {
    /// Returns the task's slot. That is held only until the task's first round, or its reviews' opening, would
    /// renew it. So it is soon free again if the task is never stored, or never starts.
    pub(in crate::runner) async fn approach_task(
        &self,
        open: &mut [Open],
        patience: Duration,
    ) -> Result<Option<u64>, Detour> {
        let (job, env) = (&self.job, &self.job.env);
        let refuse = |cause| {
            self.witness().observe(EventKind::Refused(Refusal::Limit));
            Detour::End(job.tell(Some(&self.id), cause, self.ran()).into())
        };
        if let Some(cause) = job.excess_as_task() {
            return Err(refuse(cause));
        }
        // A call that notices repeats has looked in its first round.
        if let Some(mark) = self.job.mark_as_task().filter(|_| job.mark.is_none()) {
            self.look_for_earlier(&mark, open).await?;
        }
        let Some(slots) = env.tasks.slots(job.principal.as_ref()) else { return Ok(None) };
        let taken = slots.take(&self.id, env.timing.lease + PATIENCE * 2, Instant::now() + patience).await;
        taken.map_err(Detour::SlotUnknown)?.map(Some).map_err(|no_room| refuse(Cause::NoRoomForTask(no_room)))
    }

    /// If the mark cannot be read, the call is new.
    async fn look_for_earlier(&self, mark: &Mark, open: &mut [Open]) -> Result<(), Detour> {
        let earlier = mark.earlier(&*self.job.env.logs, self.job.as_newcomer()).await.unwrap_or_default();
        let Some(newest) = earlier.first() else { return Ok(()) };
        self.job.observe(newest.id.as_ref(), EventKind::Repeated);
        // Other answers in a form can make the same arguments another request.
        let may_differ = self.replay(|replay| replay.memory().has_personal_answers);
        let is_same =
            |reviews: &[_]| !may_differ || open.iter().all(|question| reviews.contains(&question.fingerprint));
        if let Some(task) = earlier.iter().find_map(|earlier| earlier.joinable.filter(|_| is_same(&earlier.reviews))) {
            return Err(Detour::Join(task));
        }
        let warning = newest.warning(unix_ms());
        edit_reviews(open, |review| review.notes.push(warning.clone()));
        self.replay(|replay| replay.warn(warning));
        Ok(())
    }

    /// The event that closes the round, and how long the log is kept after it.
    pub(in crate::runner) fn closing_as_task(&self, slot: Option<u64>, open: &[Open]) -> (CallEvent, Duration) {
        let subject = &self.job.subject;
        let (arguments, ttl) = (subject.arguments_text(), subject.terms.task_ttl);
        let header = TaskHeader { arguments, ttl_ms: milliseconds(ttl), slot, created_unix_ms: unix_ms() };
        match open {
            [] => (CallEvent::BecameTask(header), ttl),
            _ => (CallEvent::BecameTaskAtReviews(header, open.into()), ttl + longest_review(open)),
        }
    }

    pub(in crate::runner) fn caller_note(&self) -> Option<Entry> {
        let job = &self.job;
        job.subject.terms.is_unattended.then(|| Note::Caller(job.client.as_caller(job.principal.as_ref())).into())
    }

    /// Writes all that points to the task, which its log must not be without.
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

    pub(in crate::runner) async fn prepare_reviews(
        &self,
        address: Address,
        open: &[Open],
        by: Instant,
    ) -> Result<(), StoreError> {
        let tenant = self.job.principal.as_ref().and_then(|principal| principal.tenant());
        self.job.env.reviews.prepare(address, tenant, open, by).await
    }

    /// For an unattended task whose log may have been stored, and whose client has no way back to it.
    pub(in crate::runner) fn may_start(&self, error: &StoreError) -> Final {
        self.witness().observe(EventKind::Refused(Refusal::StoreFailed));
        self.job.tell(Some(&self.id), Cause::TaskMayStart(trouble(error)), Ran::Unknown)
    }

    /// For once the log has them.
    pub(in crate::runner) async fn announce_reviews(&self, address: Address, slot: Option<u64>, open: &[Open]) {
        let job = &self.job;
        let earlier = job.task.as_ref().map(|task| task.reviews.clone()).unwrap_or_default();
        self.witness().reviews_opened(address, open, &earlier);
        if let Some((slots, slot)) = job.env.tasks.slots(job.principal.as_ref()).zip(slot).filter(|_| !open.is_empty())
        {
            slots.hold(slot, &self.id, job.subject.terms.task_ttl + longest_review(open)).await;
        }
    }
}

impl Runner {
    pub(in crate::runner) async fn become_task(&mut self, mut open: Vec<Open>) {
        let (round, handle) = (self.round.clone(), self.handle.expect("only a task's round can lack a handle"));
        let slot = match round.approach_task(&mut open, PATIENCE).await {
            Ok(slot) => slot,
            // A failing store is reported for the log's write. An approval is not lost over a count.
            Err(Detour::SlotUnknown(_)) => None,
            Err(Detour::End(reply)) => return self.finish(*reply, false).await,
            Err(Detour::Join(task)) => return self.join(task, handle.toggle_seal(task.0)).await,
        };
        let (closing, ttl) = round.closing_as_task(slot, &open);
        self.journal.extend(round.take_unwritten().0);
        round.caller_note().iter().for_each(|note| _ = self.journal.push(note));
        self.close_journal(closing);
        self.closing_ttl = ttl;
        // A legacy client that is told of a failure has no way back to a task that is stored after all.
        let can_come_back = !round.job.client.version.is_legacy() || round.job.precedes_task();
        self.unannounced = Some(Unannounced { open, slot, is_prepared: false });
        let recorded = self.record(&[]).await;
        let is_pending = matches!(recorded, Err(Stop::Store(_))) && can_come_back;
        let attempted = match recorded {
            Ok(()) => Attempted::BecameTask,
            Err(Stop::Store(error))
                if round.job.subject.terms.is_unattended && round.job.client.version.is_legacy() =>
            {
                Attempted::Replied(round.may_start(&error).into())
            }
            Err(stop) => self.unrecorded(stop),
        };
        self.close(attempted, is_pending).await;
    }

    async fn join(&mut self, task: TaskId, sealed_secret: [u8; 16]) {
        self.close_journal(CallEvent::Joined { sealed_secret });
        let attempted = match self.record(&[]).await {
            Ok(()) => {
                self.round.note_ending(Outcome::Joined);
                Attempted::Joined(task)
            }
            Err(stop) => self.unrecorded(stop),
        };
        self.leave(attempted);
    }

    /// Writes the closing event of a round that makes a task or opens reviews, with what comes before and after
    /// it. It can be called again after a failure.
    pub(in crate::runner) async fn write_announcing(&mut self) -> Result<(), Stop> {
        let (round, Some(unannounced)) = (&self.round, &mut self.unannounced) else { return Ok(()) };
        let (open, becomes_task) = (&unannounced.open, round.job.task.is_none());
        loop {
            if !unannounced.is_prepared {
                let preparing = async {
                    match self.handle.filter(|_| becomes_task) {
                        Some(handle) => {
                            // The move learns the epoch, which must be no later than that of what is prepared.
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

/// The reviews, if any, with which a round closes.
pub(in crate::runner) struct Unannounced {
    pub open: Vec<Open>,
    pub slot: Option<u64>,
    pub is_prepared: bool,
}
