//! Questions that change under their answers.

use super::{Asker, Asking, Replay};
use crate::{
    ask::Question,
    ending::Cause,
    json::Digest,
    log::format::{CallEvent, FinalOutcome, Note},
    quote::{quote_up_to, verbatim},
    replay::Finding,
};

/// How many characters an error shows of a text that has changed, and how many of those come before the change.
const SHOWN: usize = 200;
const LEAD: usize = 60;

/// Whether an approval of this question lasts only while its words do, even once a step has used it. Other
/// confirmations give the handler what was approved: as facts, or as the value of a resolver that is not run again.
pub(super) fn covers_only_its_words<T>(asking: &Asking<'_, T>, question: &Question) -> bool {
    asking.asker == Asker::Handler && question.confirmation().is_some() && !question.has_facts()
}

impl Replay {
    /// Whether a step has used an approval of something other than this question.
    pub(super) fn is_final_for_another(&self, name: &str, fingerprint: Digest) -> bool {
        self.memory.questions.get(name).is_some_and(|asked| {
            matches!(asked.final_outcome, Some(FinalOutcome::Accepted(_)))
                && asked.final_for.is_some_and(|(approved, _)| approved != fingerprint)
        })
    }

    /// Drops the answer to a question that has changed, unless it has changed too often.
    pub(super) fn reopen_changed(&mut self, name: &str, question: &Question) -> Result<(), Cause> {
        self.findings.push(Finding::Stale(name.into()));
        let (asked, most) = (&self.memory.questions[name], question.max_changes);
        if asked.changes >= most {
            let change = describe_change(asked.wording.as_deref(), &question.message);
            return Err(Cause::ChangedTooOften { question: name.into(), most, change });
        }
        self.record(CallEvent::Reopened { name: name.into(), changed: true });
        self.record(Note::Wording { question: name.into(), message: question.message.clone() });
        Ok(())
    }

    /// What to tell whoever is asked about something that steps have begun under another approval.
    pub(super) fn reminder(&self, name: &str) -> Option<String> {
        let approved = match self.memory.questions.get(name)?.approved_before.as_deref()? {
            "" => "Note: this has changed since it was approved.\n".into(),
            text => format!("Note: this has changed since it was approved as:{}", verbatim(text)),
        };
        Some(approved + &self.memory.ran().steps_so_far())
    }
}

fn describe_change(before: Option<&str>, now: &str) -> String {
    let same = before.map_or(0, |before| before.chars().zip(now.chars()).take_while(|(a, b)| a == b).count());
    let show = |text: &str| match same.saturating_sub(LEAD) {
        0 => quote_up_to(text, SHOWN),
        skipped => format!("…{}", quote_up_to(&text.chars().skip(skipped).collect::<String>(), SHOWN)),
    };
    match before {
        Some(before) if before == now => {
            "Its text is the same, and its facts, its pin or its form keep changing.".into()
        }
        Some(before) => format!("It was {}, and is now {}.", show(before), show(now)),
        None => format!("It is now {}.", show(now)),
    }
}
