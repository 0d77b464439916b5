//! When a review opens, and what its reviewers are told.

use super::{Asking, Replay};
use crate::{
    ask::{Question, Remembering, Reviewers},
    ending::Cause,
    item::ItemKind,
    json::Hasher,
    log::{
        format::ReviewTerms,
        review::{doubt_note, number_of},
    },
    timing::milliseconds,
};

impl Replay {
    /// The terms of a new review, with a note of any `change` since the last. Replay has no clock, so the machine fills
    /// in `opened_unix_ms`.
    pub(super) fn review<T>(
        &self,
        asking: &Asking<'_, T>,
        question: &Question,
        reviewers: &Reviewers,
        change: Option<String>,
    ) -> Result<ReviewTerms, Cause> {
        let (terms, memory) = (&self.setting.subject.terms, &self.memory);
        let lasts = match terms.review_ttl {
            _ if terms.item.kind != ItemKind::Tool => Err("it is a review, which only a tool can have"),
            None => Err("it is a review, and the server has none turned on (see `ServerBuilder::reviews`)"),
            Some(_) if !self.setting.client.has_principal => {
                Err("it is a review, and the call has no principal, so the caller could not be kept from approving it")
            }
            Some(lasts) => Ok(lasts),
        };
        let lasts = lasts.map_err(|why| asking.unaskable(why))?;
        let notes = [change, memory.warning.clone(), memory.branch.map(|_| doubt_note())];
        Ok(ReviewTerms {
            number: number_of(Hasher::new("review").part(self.setting.attempt.to_le_bytes()).part(asking.name)),
            groups: reviewers.groups.clone(),
            text: question.message.clone(),
            notes: notes.into_iter().flatten().collect(),
            open_ms: milliseconds(question.within.unwrap_or(lasts)),
            lasts_ms: milliseconds(lasts),
            opened_unix_ms: 0,
            offer: question.confirmation().and_then(|it| it.offer.as_ref()).map(Remembering::to_stored),
        })
    }

    /// Reviewers are not troubled while the client has a question, since its answer may end the call or
    /// change what they would approve.
    pub(super) fn defer_reviews(&mut self) {
        if self.open.iter().any(|question| question.open.review().is_none()) {
            self.open.retain(|question| question.open.review().is_none());
        }
    }
}
