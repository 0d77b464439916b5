//! What first and later rounds share as they reply.

use mrtr_store::StoreError;
use rmcp::model::ContentBlock;

use super::Round;
use crate::{
    ask::InputRequests,
    log::{
        Handle,
        format::{Kept, Open},
    },
    observe::EventKind,
    replay::{OpenPage, OpenQuestion},
    reply::{Final, Reply},
};

/// No limit keeps a failure this short out of the log, so that a limit's own message is always kept.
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
        suspension
    }
}

impl Round {
    /// Pages open before their questions are recorded, so that no client gets a dead link. Each
    /// leaves the list once it is open, so this can be called again after a failure.
    pub(super) async fn open_pages(&self, pages: &mut Vec<OpenPage>) -> Result<(), StoreError> {
        let job = &self.job;
        while let Some(OpenPage { id, message, is_consented }) = pages.last() {
            match Box::pin(job.env.pages.open(id, job.principal.as_ref(), message, job.ttl())).await {
                // One that the person is at is only being kept open for longer, which the call can do without.
                Err(error) if !is_consented => return Err(error),
                _ => pages.pop(),
            };
        }
        Ok(())
    }

    /// Completes the call's last reply, and returns what the log keeps of it. `is_returned` is for a reply
    /// that the handler made.
    pub(super) fn keep(&self, reply: &mut Final, is_returned: bool) -> Kept {
        let (log_bytes, is_adopted) = self.replay(|replay| (replay.log_bytes(), replay.is_adopted()));
        if let (Final::Tool(result), true) = (&mut *reply, is_adopted) {
            result.content.push(ContentBlock::text(ADOPTED));
        }
        let job = &self.job;
        let fits = |size| job.env.limits.excess(size, log_bytes).is_none() || (!is_returned && size <= SHORT_FAILURE);
        if is_returned && !job.subject.terms.keeps_result { reply.to_marker() } else { reply.to_kept(fits) }
    }

    pub(super) fn asked(&self, handle: Handle, requests: InputRequests) -> Reply {
        for question in requests.keys() {
            self.job.observe(Some(&self.id), EventKind::Asked { question });
        }
        Reply::InputRequired { handle: handle.to_text(), requests }
    }

    pub(super) fn finished(&self, reply: Final) -> Reply {
        self.job.observe(Some(&self.id), EventKind::Finished { failed: reply.is_failure() });
        reply.into()
    }
}
