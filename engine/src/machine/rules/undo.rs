//! How the undos of a call that has ended are run: one at a time, each try under a lease.

use super::Rules;
use crate::{
    log::format::{CallEvent, Summary, UndoEvent},
    machine::{Decision, Edit, Then, UndoNews},
};

/// The tries of one undo, with pauses that start at a second and double.
const MOST_TRIES: u32 = 8;
const FIRST_PAUSE_MS: u64 = 1000;

/// How long an undo waits for a replica with its code, as during a deployment, before it goes to the operators.
const WAITS_FOR_CODE_MS: u64 = 10 * 60 * 1000;

/// Whether a replica that has the code of the call's undos, or lacks it, has something to do about them.
pub(super) fn is_due(summary: &Summary, now_ms: u64, has_code: bool) -> bool {
    let since = summary.undo_at_ms.max(summary.updated_ms);
    summary.owes_undos() && now_ms >= if has_code { summary.undo_at_ms } else { since + WAITS_FOR_CODE_MS }
}

impl Rules<'_> {
    pub(super) fn undo(&self, news: UndoNews<'_>) -> Decision {
        let (undos, done) = (&self.log.undos, Decision::from(Then::Done));
        let Some(next) = undos.next() else { return done };
        let (is_runner, lease) =
            (undos.runner == Some(self.with.attempt), Edit::UndoAt(self.now_ms + self.with.lease_ms));
        let give_up = |decision: Decision| decision.add(CallEvent::Undo(UndoEvent::GivenUp));
        let start = |decision: Decision, step: &str, tries, lease| match self.call.memory.value_of(step) {
            Some(_) if tries < MOST_TRIES => {
                decision.add(CallEvent::Undo(UndoEvent::Started)).edit(lease).then(Then::Undo)
            }
            _ => give_up(decision),
        };
        match news {
            UndoNews::Ready if is_due(&self.call.summary, self.now_ms, true) => start(done, next, undos.tries, lease),
            UndoNews::Unable if is_due(&self.call.summary, self.now_ms, false) => give_up(done),
            UndoNews::Alive if is_runner => done.edit(lease),
            UndoNews::Finished { step, error } if is_runner && step == next => {
                let event = UndoEvent::Finished { step: step.into(), error: error.map(Into::into) };
                let finished = done.add(CallEvent::Undo(event));
                match (error, undos.pending.iter().nth_back(1)) {
                    (None, Some(earlier)) => start(finished, earlier, 0, lease),
                    (None, None) => finished,
                    _ if undos.tries >= MOST_TRIES => give_up(finished),
                    _ => finished.edit(Edit::UndoAt(self.now_ms + (FIRST_PAUSE_MS << (undos.tries - 1)))),
                }
            }
            _ => done,
        }
    }
}
