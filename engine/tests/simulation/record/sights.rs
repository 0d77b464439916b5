//! The situations that came up, so that a test can see that the seeds reach them all.

use super::{Effect, Heard, Record};

impl Record {
    pub fn sights(&self) -> Vec<String> {
        let told = |is_legacy: bool, words: &str| {
            let mut replies = self.exchanges.iter().filter(|exchange| exchange.is_legacy == is_legacy);
            replies.any(|exchange| exchange.heard.error().is_some_and(|text| text.contains(words)))
        };
        let fetched = |has_extension: bool| {
            let mut polls = self.exchanges.iter().filter(|exchange| exchange.task.is_some());
            polls.any(|poll| poll.has_extension == has_extension && matches!(poll.heard, Heard::Done(..)))
        };
        let grounds = || self.effects.iter().flat_map(|effect| &effect.basis.used);
        let warned = |words: &str| {
            self.openings.iter().any(|opening| opening.warning.as_ref().is_some_and(|warning| warning.contains(words)))
        };
        let is_bare_twice = |at: usize| {
            let is_same = |other: &Effect| (other.call, other.name.as_str()) == (self.effects[at].call, "bare");
            is_same(&self.effects[at]) && self.effects[..at].iter().any(is_same)
        };
        let sights = [
            ("a write to an old primary", self.had_a_split_brain),
            ("an effect repeated after a yes to a doubt", (0..self.effects.len()).any(is_bare_twice)),
            ("a doubt put to a legacy client", self.doubts_approved.iter().any(|(_, name)| name.is_none())),
            ("a warning that the tool may have run", warned("may already have run")),
            ("a warning that the tool ran", warned("already ran")),
            (
                "a call finished by its repeat",
                self.exchanges.iter().any(|exchange| matches!(exchange.heard, Heard::Done(_, true))),
            ),
            (
                "a memo made again",
                (1..self.memos_made.len()).any(|at| self.memos_made[..at].contains(&self.memos_made[at])),
            ),
            ("an effect after a changed question", grounds().any(|ground| ground.fact > 1)),
            ("an effect after a page", grounds().any(|ground| ground.completion.is_some())),
            ("steps named to a legacy client", told(true, "Steps that had run")),
            ("steps named to a modern client", told(false, "Steps that had run")),
            ("a result not kept", told(false, "already ran")),
            ("a result through the extension", fetched(true)),
            ("a result through wait_for_task", fetched(false)),
            ("a cancelled task", self.exchanges.iter().any(|exchange| matches!(exchange.heard, Heard::Cancelled(_)))),
            ("an interrupted task", told(false, "was interrupted. Its outcome")),
            ("a task stopped by a shutdown", told(false, "because its replica was shutting down")),
        ];
        let sights = sights.into_iter().filter(|(_, seen)| *seen).map(|(sight, _)| sight.into());
        sights.chain(self.events.iter().map(|(.., event)| event.clone())).collect()
    }
}
