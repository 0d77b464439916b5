//! What first and later rounds share as they reply.

use std::sync::atomic::Ordering::Relaxed;

use mrtr_store::StoreError;

use super::Round;
use crate::{
    ask::InputRequests,
    ending::Cause,
    log::{
        Handle,
        format::{Kept, Open},
        review::edit_reviews,
    },
    observe::EventKind,
    replay::{OpenPage, OpenQuestion},
    reply::{Final, Reply},
    report::Outcome,
    timing::unix_ms,
};

/// A failure of up to this many bytes is stored whatever the limits are, so that the message about an exceeded limit is
/// always kept.
const SHORT_FAILURE: usize = 4096;

const ADOPTED: &str = "Note: an earlier call with the same arguments had been approved and was interrupted. This call \
    finished that one instead of starting another, and this is its result.";

/// A round's open questions, as the log, the client and the store's pages each need them.
#[derive(Default)]
pub(super) struct Suspension {
    pub open: Vec<Open>,
    pub requests: InputRequests,
    pub pages: Vec<OpenPage>,
}

impl Suspension {
    pub fn of(questions: Vec<OpenQuestion>) -> Self {
        let mut suspension = Self::default();
        for OpenQuestion { open, request, page } in questions {
            suspension.requests.extend(request.map(|request| (open.name.clone(), request)));
            suspension.pages.extend(page);
            suspension.open.push(open);
        }
        edit_reviews(&mut suspension.open, |review| review.opened_unix_ms = unix_ms());
        suspension
    }

    /// Whether the round has no question for the client. It has then paused or reached reviews, and only a task can
    /// wait for those.
    pub fn needs_task(&self) -> bool {
        self.open.iter().all(|question| question.review().is_some())
    }
}

impl Round {
    /// Pages open before their questions are recorded, so that no client gets a dead link. Each
    /// leaves the list once it is open, so this can be called again after a failure.
    pub(super) async fn open_pages(&self, pages: &mut Vec<OpenPage>) -> Result<(), StoreError> {
        let job = &self.job;
        while let Some(OpenPage { id, message, is_consented }) = pages.last() {
            match Box::pin(job.env.pages.open(id, job.principal.as_ref(), message, job.ttl())).await {
                // A page that the client has consented to is already open and is only being renewed, so a failure there
                // is ignored.
                Err(error) if !is_consented => return Err(error),
                _ => pages.pop(),
            };
        }
        Ok(())
    }

    /// Adds any note to the call's last reply, and returns what the log keeps of it. `is_returned` says that the
    /// handler made the reply, and not the engine.
    pub(super) fn keep(&self, reply: &mut Final, is_returned: bool) -> Kept {
        let (log_bytes, is_adopted) = self.replay(|replay| (replay.log_bytes(), replay.memory().is_adopted));
        if let (Final::Result(result), true) = (&mut *reply, is_adopted) {
            result.append_text(ADOPTED);
        }
        let job = &self.job;
        let fits = |size| job.env.limits.excess(size, log_bytes).is_none() || (!is_returned && size <= SHORT_FAILURE);
        if is_returned && !job.subject.terms.keeps_result { reply.to_marker() } else { reply.to_kept(fits) }
    }

    /// Returns the engine's ending for `cause`, followed by the handler's own `failure`, which may say how far it had
    /// come.
    pub(super) fn put_before(&self, cause: Cause, failure: Final, is_returned: bool) -> Final {
        let mut ending = self.job.tell(Some(&self.id), cause, self.ran());
        let is_secret = is_returned && !self.job.subject.terms.keeps_result;
        match (&mut ending, failure) {
            _ if is_secret => {}
            (Final::Result(ending), Final::Result(failure)) => ending.append(failure.blocks()),
            (Final::Result(ending), Final::Error(error)) => ending.append_text(&error.message),
            _ => {}
        }
        ending
    }

    pub(super) fn note_asked(&self, requests: &InputRequests) {
        for question in requests.keys() {
            self.witness().observe(EventKind::Asked { question });
        }
    }

    pub(super) fn asked(&self, handle: Handle, requests: InputRequests) -> Reply {
        self.note_asked(&requests);
        Reply::InputRequired { handle: handle.to_text(), requests }
    }

    pub(super) fn note_ending(&self, outcome: Outcome) {
        match self.is_on_record.load(Relaxed) {
            true => self.witness().ended(self.attempt, outcome),
            false => self.witness().observe(EventKind::Finished { failed: outcome.is_failure() }),
        }
    }

    pub(super) fn finished(&self, reply: Final, knows_outcome: bool) -> Reply {
        self.note_ending(Outcome::of(reply.is_failure(), knows_outcome));
        reply.into()
    }
}
