//! The round in which a call becomes a task: its resolvers have settled, and its handler has not started.

use mrtr_store::StoreError;
use tokio::time::Instant;

use crate::{
    ending::{Cause, NoRoom},
    json,
    log::format::{CallEvent, TaskHeader},
    observe::{EventKind, Refusal},
    reply::Final,
    runner::{Attempted, Round, claimed::Runner},
    storage::{PATIENCE, Stop, deadline},
    timing::{milliseconds, unix_ms},
};

impl Round {
    /// The slot is held only until the task's first round would renew it. So it is soon free again if the
    /// task is never stored, or never starts.
    pub(in crate::runner) async fn take_slot(&self, by: Instant) -> Result<Result<Option<u64>, NoRoom>, StoreError> {
        let env = &self.job.env;
        let Some(slots) = env.tasks.slots(self.job.principal.as_ref()) else { return Ok(Ok(None)) };
        Ok(slots.take(&self.id, env.timing.lease + PATIENCE * 2, by).await?.map(Some))
    }

    pub(in crate::runner) fn task_header(&self, slot: Option<u64>) -> TaskHeader {
        let subject = &self.job.subject;
        let (arguments, ttl_ms) = (json::text(&subject.arguments), milliseconds(subject.terms.task_ttl));
        TaskHeader { arguments, ttl_ms, slot, created_unix_ms: unix_ms() }
    }

    pub(in crate::runner) fn no_room_for_task(&self, no_room: NoRoom) -> Final {
        self.job.observe(Some(&self.id), EventKind::Refused(Refusal::Limit));
        self.job.tell(Some(&self.id), Cause::NoRoomForTask(no_room), self.ran())
    }
}

impl Runner {
    pub(in crate::runner) async fn become_task(&mut self) {
        let round = self.round.clone();
        // A failing store is reported for the log's write. An approval is not lost over a count.
        let slot = match round.take_slot(deadline()).await.unwrap_or(Ok(None)) {
            Ok(slot) => slot,
            Err(no_room) => return self.finish(round.no_room_for_task(no_room), false).await,
        };
        self.journal.extend(round.take_unwritten().0);
        self.close_journal(CallEvent::BecameTask(round.task_header(slot)));
        self.closing_ttl = round.job.subject.terms.task_ttl;
        let recorded = self.record(&[]).await;
        let is_pending = matches!(recorded, Err(Stop::Store(_)));
        let attempted = match recorded {
            Ok(()) => {
                round.job.observe(Some(&round.id), EventKind::BecameTask);
                Attempted::BecameTask
            }
            Err(stop) => self.unrecorded(stop),
        };
        self.close(attempted, is_pending).await;
    }
}
