//! The round in which a call becomes a task: it has reached a review, or its tool is a task and its resolvers
//! have settled.

use std::time::Duration;

use mrtr_store::StoreError;
use tokio::time::Instant;

use super::Unannounced;
use crate::{
    ending::{Cause, Ran},
    fleet::mark::Mark,
    log::{
        TaskId,
        format::{CallEvent, Entry, Note, Open, TaskHeader},
        review::{edit_reviews, longest_review},
    },
    observe::{EventKind, Refusal},
    reply::Final,
    report::Outcome,
    runner::{Attempted, Round, claimed::Runner},
    storage::{PATIENCE, Stop, trouble},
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
    /// Checks that the call may become a task, and takes a slot for it if its caller has slots. The slot is taken only
    /// for a short time, and the task's first round or the opening of its reviews extends that. So it is soon free
    /// again if the task is never stored or never starts.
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
        // A call that already has a mark looked for earlier calls before its first round.
        if let Some(mark) = self.job.mark_as_task().filter(|_| job.mark.is_none()) {
            self.look_for_earlier(&mark, open).await?;
        }
        let Some(slots) = env.tasks.slots(job.principal.as_ref()) else { return Ok(None) };
        let taken = slots.take(&self.id, env.timing.lease + PATIENCE * 2, Instant::now() + patience).await;
        taken.map_err(Detour::SlotUnknown)?.map(Some).map_err(|no_room| refuse(Cause::NoRoomForTask(no_room)))
    }

    /// Joins an earlier, identical task, or else adds a warning about an earlier call. If the mark cannot be read, the
    /// call is treated as new.
    async fn look_for_earlier(&self, mark: &Mark, open: &mut [Open]) -> Result<(), Detour> {
        let earlier = mark.earlier(&*self.job.env.logs, self.job.as_newcomer()).await.unwrap_or_default();
        let Some(newest) = earlier.first() else { return Ok(()) };
        self.job.observe(newest.id.as_ref(), EventKind::Repeated);
        // Form answers can make two calls with the same arguments differ. A call that has such answers joins only a
        // task that had the same reviews.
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

    /// What the task's later rounds need beside its arguments.
    pub(in crate::runner) fn notes_as_task(&self) -> impl Iterator<Item = Entry> + use<> {
        let job = &self.job;
        let caller =
            job.subject.terms.is_unattended.then(|| Note::Caller(job.client.as_caller(job.principal.as_ref())));
        let extras = job.subject.extras().map(|extras| Note::Extras(extras.text().into()));
        caller.into_iter().chain(extras).chain(job.subject.secrets_note().map(Note::Secrets)).map(Entry::from)
    }

    /// The ending for an unattended task whose log may have been stored. Such a task may start by itself, although its
    /// client never gets its id.
    pub(in crate::runner) fn may_start(&self, error: &StoreError) -> Final {
        self.witness().observe(EventKind::Refused(Refusal::StoreFailed));
        self.job.tell(Some(&self.id), Cause::TaskMayStart(trouble(error)), Ran::Unknown)
    }
}

impl Runner {
    pub(in crate::runner) async fn become_task(&mut self, mut open: Vec<Open>) {
        let (round, handle) = (self.round.clone(), self.handle.expect("only a task's round can lack a handle"));
        let slot = match round.approach_task(&mut open, PATIENCE).await {
            Ok(slot) => slot,
            // The task goes on without a slot, so that an approval is not lost merely because the limit could not be
            // checked. If the store is really down, the write to the log will report it.
            Err(Detour::SlotUnknown(_)) => None,
            Err(Detour::End(reply)) => return self.finish(*reply, false).await,
            Err(Detour::Join(task)) => return self.join(task, handle.toggle_seal(task.0)).await,
        };
        let (closing, ttl) = round.closing_as_task(slot, &open);
        self.journal.extend(round.take_unwritten().0);
        round.notes_as_task().for_each(|note| _ = self.journal.push(&note));
        self.close_journal(closing);
        self.closing_ttl = ttl;
        // The write is kept up only if the client can return. A legacy client can do so only by repeating the call of a
        // tool that is always a task.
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
}
