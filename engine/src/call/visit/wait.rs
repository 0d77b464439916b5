//! A duplicate: it waits for the round that another request has claimed, and gets that reply.

use std::sync::Arc;

use super::{Next, Visit};
use crate::{
    call::watcher::Sighting,
    ending::{Cause, Ran},
    fleet::{takeover::obstacle_to_takeover, watchers::Finding},
    log::{
        TaskId,
        format::{Header, Kept, Unreadable},
        state::{CallState, Closed},
    },
    observe::{EventKind, Refusal},
    replay::Memory,
    reply::{Final, Reply},
    report::Outcome,
    storage::Unseen,
};

impl Visit<'_> {
    pub(super) fn see_claim(&mut self) {
        if !std::mem::replace(&mut self.saw_claim, true) {
            self.observe(EventKind::Duplicate);
        }
    }

    pub(super) fn watch(&self, header: Arc<Header>, log: Option<Box<CallState>>) -> Next {
        let watcher = self.watcher();
        Next::Wait(header.clone(), self.watchers.join(&watcher.name(), header, watcher.watch(log)))
    }

    pub(super) async fn wait(&mut self, header: Arc<Header>, finding: Finding<Arc<Sighting>>) -> Next {
        if let Err(no_room) = self.take_stream() {
            return self.refuse(Refusal::Limit, Cause::NoRoomToWait(no_room), Ran::Unknown);
        }
        self.see_claim();
        let sighting = tokio::select! {
            biased;
            sighting = finding => sighting,
            () = self.job.env.admission.halted().cancelled() => return self.tell(Cause::ReplicaStopped, Ran::Unknown),
            () = self.request.cancel.cancelled() => return self.tell(Cause::CancelledWhileWaiting, Ran::Unknown),
        };
        // The watcher has panicked, in the store's code.
        let Ok(sighting) = sighting else { return self.tell(Cause::ReplicaStopped, Ran::Unknown) };
        match &*sighting {
            Sighting::Closed(closed) => self.kept_reply(closed),
            Sighting::Unseen(why) => self.unseen(why.clone()),
            Sighting::Progress | Sighting::Forgotten => Next::Look,
            Sighting::Silent { writer, is_in_doubt, revocation, log } => {
                let log = log.lock().take();
                match (obstacle_to_takeover(writer, self.job.subject.terms.resumable).filter(|_| !is_in_doubt), log) {
                    (Some(cause), log) => {
                        let revoked = revocation.as_ref().map(|revocation| Cause::revoked(revocation, true));
                        self.interrupted(revoked.unwrap_or(cause), log).await
                    }
                    (None, Some(log)) => self.take_over(log).await,
                    (None, None) => self.watch(header, None),
                }
            }
        }
    }

    /// Tells the client that the round was interrupted. Only one of the waiters gets the `log`, and that one also
    /// audits the ending and closes the pages.
    async fn interrupted(&mut self, cause: Cause, log: Option<Box<CallState>>) -> Next {
        self.observe(EventKind::Interrupted);
        if let Some(writer) = log.as_ref().and_then(|log| log.writer()) {
            self.job.witness(self.id.as_ref()).audit_ending(writer.attempt, Outcome::Unknown);
        }
        // Nothing is written to the log, so that a runner that was only paused can still record the
        // real result. But nobody should pay on a page for a call that may never go on.
        if let Some(memory) = log.and_then(|mut log| Memory::of(&mut log).ok()) {
            self.job.env.pages.close_briefly(memory.into_uncompleted_pages()).await;
        }
        self.tell(cause, Ran::Unknown)
    }

    pub(super) fn kept_reply(&self, closed: &Closed) -> Next {
        let next = match closed {
            Closed::Suspended { requests, branch } => serde_json::from_str(requests).map(|requests| {
                Next::Reply(Reply::InputRequired { handle: self.handle.next_in(*branch).to_text(), requests })
            }),
            Closed::Doubted { branch } => Ok(self.ask_about_doubt(*branch)),
            Closed::BecameTask => Ok(Next::Task),
            Closed::Joined { sealed_secret } => Ok(Next::Join(TaskId(self.handle.toggle_seal(*sealed_secret)))),
            Closed::Finished { kept, knows_outcome: true, .. } => {
                self.kept_final(kept).map(Reply::from).map(Next::Result)
            }
            Closed::Finished { kept, .. } => self.kept_final(kept).map(Next::from),
        };
        next.unwrap_or_else(|_| self.unseen(Unseen::Unreadable(Unreadable::Damaged)))
    }

    fn kept_final(&self, kept: &Kept) -> serde_json::Result<Final> {
        let not_kept = |failed| self.ending(Cause::ResultNotKept, Ran::Everything { failed });
        Final::of_kept(kept, not_kept)
    }
}
