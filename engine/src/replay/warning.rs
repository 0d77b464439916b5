//! The warning that a call repeats an earlier one, and which question shows it.

use super::{Replay, Suspension, memory::first_for_a_person};
use crate::{
    log::{format::Note, review::edit_reviews},
    subject::may_it_run,
};

const SEE_THE_NOTE: &str = " (A repeat.)";

impl Replay {
    /// Records a warning to append to the first question that a person sees. The warning is no part of the question's
    /// fingerprint, so it makes no answer stale.
    pub fn warn(&mut self, warning: String) {
        self.record(Note::Warning(warning));
    }

    /// Like [`warn`](Self::warn), for a round that has already halted at these questions.
    pub fn warn_at(&mut self, questions: &mut Suspension, warning: String) {
        edit_reviews(&mut questions.open, |review| review.notes.push(warning.clone()));
        self.warn(warning);
        self.add_warning(questions);
        self.keep_messages(questions);
    }

    pub fn is_warned(&self) -> bool {
        self.memory.warning.is_some()
    }

    pub(super) fn add_warning(&self, Suspension { open, requests, .. }: &mut Suspension) {
        let Some(warning) = &self.memory.warning else { return };
        let first = self.memory.first_question.as_deref().or_else(|| first_for_a_person(&*open));
        if let Some(message) = first.and_then(|name| requests.get_mut(name)?.message_mut()) {
            // A host that shows only a question's start must not hide the warning after a call's arguments.
            let question = may_it_run(&self.setting.subject.target);
            if message.starts_with(&question) && message.contains('\n') {
                message.insert_str(question.len(), SEE_THE_NOTE);
            }
            message.extend(["\n\n", warning]);
        }
    }
}
