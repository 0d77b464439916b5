//! What the design promises of undos.

use mrtr::oversight::CallOutcome;

use super::{Call, Verdict, ensure, names_after};
use crate::{
    handlers::SOLD_OUT,
    record::{Heard, Tick, steps::UndoTry},
};

/// The tries of one undo, before its call goes to the operators.
const MOST_TRIES: usize = 8;

impl Call<'_> {
    pub(super) fn keeps_the_promises_of_undos(&self) -> Verdict {
        for undo in self.undos() {
            self.has_one_key_of_its_own(undo)?;
            self.is_of_a_finished_step(undo)?;
            self.is_in_reverse_order(undo)?;
            self.follows_no_success(undo)?;
            self.follows_nothing_unknown(undo)?;
        }
        self.undos_are_tried_eight_times()?;
        self.clients_hear_only_of_real_undos()?;
        self.nothing_is_owed_in_the_end()
    }

    fn undos(&self) -> impl Iterator<Item = &UndoTry> {
        self.record.steps.undos.iter().filter(|undo| undo.call == self.index)
    }

    fn was_asked_for(&self, undo: &UndoTry) -> bool {
        self.record.oversight.settlements_of(self.index).any(|it| it.undoes && it.sent < undo.tick)
    }

    fn has_one_key_of_its_own(&self, undo: &UndoTry) -> Verdict {
        for other in &self.record.steps.undos {
            let is_same_undo = (other.call, &other.step) == (undo.call, &undo.step);
            ensure!(!is_same_undo || other.key == undo.key, "{} was undone under two keys", undo.step);
            ensure!(is_same_undo || other.key != undo.key, "two undos shared a key");
        }
        let is_of_a_step = self.record.effects.iter().any(|effect| effect.key.as_ref() == Some(&undo.key));
        ensure!(!is_of_a_step, "an undo had the key of a step");
        Ok(())
    }

    fn success_of(&self, effect: usize) -> Option<Tick> {
        self.record.effects[effect].succeeded()
    }

    fn is_of_a_finished_step(&self, undo: &UndoTry) -> Verdict {
        let effect = &self.record.effects[undo.effect];
        let is_its_value = (effect.call, &effect.name) == (undo.call, &undo.step) && effect.succeeded().is_some();
        ensure!(is_its_value && self.script.has_undo_of(&undo.step), "no step had finished for {undo:?}");
        Ok(())
    }

    fn is_in_reverse_order(&self, undo: &UndoTry) -> Verdict {
        // A call that may have lost the record of some steps is undone only by an operator, who has the rest undone.
        if self.is_split() || (self.has_failed_over && self.was_asked_for(undo)) {
            return Ok(());
        }
        let known = self.record.steps.values_given.iter().copied().chain(self.undos().map(|other| other.effect));
        for later in known.filter(|effect| self.success_of(*effect) > self.success_of(undo.effect)) {
            let step = &self.record.effects[later];
            let is_owed = step.call == self.index && step.tick < undo.tick && self.script.has_undo_of(&step.name);
            let mut its_undos = self.undos().filter(|other| other.step == step.name);
            let is_undone = its_undos.any(|other| other.succeeded.is_some_and(|at| at < undo.tick));
            ensure!(!is_owed || is_undone, "{} was undone before the later {}", undo.step, step.name);
        }
        Ok(())
    }

    fn follows_no_success(&self, undo: &UndoTry) -> Verdict {
        let is_success = |heard: &Heard| {
            let is_of_an_ok = |text: &str| text.contains("ran, and succeeded") || text.starts_with(SOLD_OUT);
            matches!(heard, Heard::Done(..)) || heard.error().is_some_and(is_of_an_ok)
        };
        let is_told = self.exchanges.iter().any(|exchange| is_success(&exchange.heard))
            || self
                .record
                .last_seen(self.index)
                .is_some_and(|seen| seen.call().outcome() == Some(CallOutcome::Succeeded));
        let mut returns = self.record.successes.iter().chain(&self.record.returned_failures);
        let has_returned = returns.any(|(call, tick)| *call == self.index && *tick < undo.tick);
        let is_allowed = match self.was_asked_for(undo) {
            _ if self.is_split() => true,
            // An operator is not shown a success that the store has lost or never had, and only a secret is given out
            // then. They are shown a handler's own tool error if a step of its call is unknown.
            true => !is_told || self.has_failed_over || self.script.secret_result || self.script.returns_a_failure,
            // The store has lost the ending that the undo was for, and someone has had the call go on all the same.
            false if !has_returned => !is_told || self.doubts_approved() > 0,
            // The result of a resumable round is nobody's until it is recorded.
            false => self.script.resumable && !is_told,
        };
        ensure!(is_allowed, "{} was undone in a call that succeeded", undo.step);
        Ok(())
    }

    fn follows_nothing_unknown(&self, undo: &UndoTry) -> Verdict {
        if self.was_asked_for(undo) || self.is_split() {
            return Ok(());
        }
        // A second failover can bring back a history whose undos had begun before the doubt.
        let is_doubted = self.event(self.index, "InDoubt").is_some_and(|tick| self.undos().all(|it| tick < it.tick));
        ensure!(!is_doubted, "{} was undone after a doubt", undo.step);
        let unknown = self.effects.iter().find(|effect| self.is_unknown_step(&effect.name, undo.tick));
        unknown.map_or(Ok(()), |step| Err(format!("{} was undone although {} was unknown", undo.step, step.name)))
    }

    fn undos_are_tried_eight_times(&self) -> Verdict {
        let tries_of = |undo: &UndoTry| self.undos().filter(|other| other.step == undo.step).count();
        let asks = self.record.oversight.settlements_of(self.index).filter(|it| it.undoes).count();
        let most = self.undos().map(tries_of).max().unwrap_or(0);
        ensure!(most <= MOST_TRIES * (1 + asks) || self.has_failed_over, "an undo was tried {most} times");
        // Otherwise a try may have been claimed and never made, or a replica without the code have lost patience.
        let is_every_try_made = self.world.weather.is_calm() && self.world.has_tool(crate::REPLICAS - 1, self.tool);
        let is_given_up = self.event(self.index, "UndoGivenUp").is_some();
        ensure!(!is_given_up || !is_every_try_made || most >= MOST_TRIES, "an undo was given up after {most} tries");
        Ok(())
    }

    fn clients_hear_only_of_real_undos(&self) -> Verdict {
        for text in self.exchanges.iter().filter_map(|exchange| exchange.heard.error()) {
            let is_undone = |step: &&str| self.undos().any(|undo| undo.step == *step && undo.succeeded.is_some());
            ensure!(names_after(text, "that were undone:").iter().all(is_undone), "an undo was made up in {text:?}");
        }
        Ok(())
    }

    fn nothing_is_owed_in_the_end(&self) -> Verdict {
        let owed = match self.record.last_seen(self.index) {
            _ if self.is_split() => None,
            // The store may have lost a step's value, which leaves that step to the operator.
            Some(seen) if self.has_failed_over && seen.call().outcome() == Some(CallOutcome::Settled) => None,
            Some(seen) => self.record.undo_owed(self.index, seen.call(), self.script),
            // A store that forgets can lose the whole call.
            None if self.has_failed_over => None,
            None => self.record.steps_not_undone(self.index, self.script).next().map(|(_, step)| step),
        };
        owed.map_or(Ok(()), |step| Err(format!("{} was neither undone nor left to an operator", step.name)))
    }
}
