//! What a handler hands to its runner to write: its steps, its use of a grant, and a task's progress.

use std::pin::pin;

use bytes::Bytes;

use super::Round;
use crate::log::format::{Activity, Happened, Progress};

/// How many characters of a progress message are kept.
const LONGEST_MESSAGE: usize = 1000;

/// Each wish to be saved takes the next ticket, from 1 on.
#[derive(Default)]
pub struct Saving {
    /// Whether the call is stored, or is about to be.
    pub is_stored: bool,
    wanted: u64,
    /// The last ticket that the runner has tried to save, and the last that it has.
    tried: u64,
    saved: u64,
    /// How many entries the replay had made at the last wish.
    entries: u64,
    also: Option<Happened>,
    progress: Option<Progress>,
    /// Whether the progress or the steps have changed since they were last taken.
    has_changed: bool,
}

impl Round {
    /// Has the call stored, if it is not, before a grant stands in for an answer or an event's token is given out. The
    /// use of a grant is written in any case. Returns whether all that is done.
    pub(super) async fn save_call(&self, grant: Option<Happened>) -> bool {
        let ticket = {
            let saving = &mut self.state.lock().saving;
            if saving.is_stored && grant.is_none() && (self.number > 0 || saving.saved > 0) {
                return true;
            }
            (saving.is_stored, saving.also, saving.wanted) = (true, grant, saving.wanted + 1);
            saving.wanted
        };
        self.await_ticket(ticket).await
    }

    /// If steps are written as they go, waits until every entry so far is in the store. Memos alone store no call.
    /// Returns false if the round ends first. Only a spawned task can see that, since the handler is dropped by then.
    pub(super) async fn save_steps(&self, is_step: bool) -> bool {
        let ticket = {
            let state = &mut *self.state.lock();
            let (saving, entries) = (&mut state.saving, state.replay.entries());
            saving.has_changed |= is_step;
            saving.is_stored |= is_step && self.writes_as_it_goes;
            if !(self.writes_as_it_goes && saving.is_stored) {
                return true;
            }
            saving.wanted += u64::from(std::mem::replace(&mut saving.entries, entries) != entries);
            saving.wanted
        };
        self.await_ticket(ticket).await
    }

    /// Has the runner write soon, and gives the ticket.
    pub(super) fn wish_to_save(&self) -> u64 {
        let saving = &mut self.state.lock().saving;
        saving.wanted += 1;
        self.to_save.notify_one();
        saving.wanted
    }

    pub(super) async fn await_ticket(&self, ticket: u64) -> bool {
        self.to_save.notify_one();
        loop {
            // Made before the check, so that no write falls between the two unheard.
            let next = pin!(self.saved.notified());
            if let saving = &self.state.lock().saving
                && saving.tried >= ticket
            {
                return saving.saved >= ticket;
            }
            if self.over.run_until_cancelled(next).await.is_none() {
                return false;
            }
        }
    }

    /// Cancel-safe.
    pub(in crate::runner) async fn has_something_to_save(&self) {
        self.to_save.notified().await;
    }

    /// The newest ticket, if that has not been tried, with what has happened beside the entries.
    pub(in crate::runner) fn start_saving(&self) -> Option<(u64, Option<Happened>)> {
        let saving = &mut self.state.lock().saving;
        (saving.wanted > saving.tried).then(|| (saving.wanted, saving.also.take()))
    }

    pub(in crate::runner) fn finish_saving(&self, ticket: u64, is_saved: bool) {
        {
            let saving = &mut self.state.lock().saving;
            saving.tried = saving.tried.max(ticket);
            saving.saved = saving.saved.max(if is_saved { ticket } else { 0 });
        }
        self.saved.notify_waiters();
    }

    /// From now on every wish fails at once.
    pub(in crate::runner) fn stop_saving(&self) {
        self.finish_saving(u64::MAX, false);
        self.give_up_asking();
    }

    pub(in crate::runner) fn take_unwritten(&self) -> Vec<Bytes> {
        self.state.lock().replay.take_unwritten()
    }

    /// Keeps the progress for the card, if the call is a task.
    pub fn note_progress(&self, done: f64, total: Option<f64>, message: Option<&str>) {
        if self.is_task() && done.is_finite() {
            let message = message.map(|message| message.chars().take(LONGEST_MESSAGE).collect());
            let saving = &mut self.state.lock().saving;
            saving.progress = Some(Progress { done, total: total.filter(|total| total.is_finite()), message });
            saving.has_changed = true;
        }
    }

    /// What a task's client is to be told, if that has changed since it was last taken or the last write has failed.
    pub(in crate::runner) fn new_activity(&self, now_ms: u64, has_failed: bool) -> Option<Activity> {
        let state = &mut *self.state.lock();
        let is_new = self.is_task() && (std::mem::take(&mut state.saving.has_changed) || has_failed);
        is_new.then(|| Activity {
            progress: state.saving.progress.clone(),
            steps: state.replay.ran().steps_so_far(),
            changed_ms: now_ms,
        })
    }
}
