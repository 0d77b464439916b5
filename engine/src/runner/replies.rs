//! What first and later rounds share as they reply.

use mrtr_store::StoreError;

use super::Round;
use crate::{
    ask::InputRequests,
    log::{Handle, format::Open},
    observe::EventKind,
    replay::{OpenPage, OpenQuestion},
    reply::{Final, Reply},
};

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
        while let Some(OpenPage { id, message, is_consented }) = pages.last() {
            match Box::pin(self.job.env.pages.open(id, self.job.principal.as_ref(), message)).await {
                // One that the person is at is only being kept open for longer, which the call can do without.
                Err(error) if !is_consented => return Err(error),
                _ => pages.pop(),
            };
        }
        Ok(())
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
