//! What the design promises of steps and their tries.

use std::collections::{BTreeMap, BTreeSet};

use super::{Call, Verdict, ensure};
use crate::{
    handlers::MOST_TRIES,
    record::{
        Effect, Tick,
        steps::{Ending, StepError},
    },
};

impl Call<'_> {
    pub(super) fn keeps_the_promises_of_steps(&self) -> Verdict {
        self.effects_do_not_repeat()?;
        self.effects.iter().try_for_each(|effect| self.was_worth_a_try(effect))?;
        let mut errors = self.record.steps.errors_given.iter().filter(|error| error.call == self.index);
        errors.try_for_each(|error| self.error_keeps_its_meaning(error))
    }

    fn effects_do_not_repeat(&self) -> Verdict {
        ensure!(self.script.resumable || self.takeovers() == 0, "a tool that is not resumable was taken over");
        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        self.effects.iter().for_each(|effect| by_name.entry(&effect.name).or_default().push(*effect));
        for (name, tries) in &by_name {
            // A resumable tool runs a dropped step again whenever it comes to it.
            let may_repeat = self.script.resumable && tries[0].is_hurried;
            let runs = tries.iter().filter(|it| it.nth_try == 1).count();
            ensure!(may_repeat || runs <= self.runs_allowed(), "the effect {name} repeated");
            ensure!(tries.iter().all(|it| it.key == tries[0].key), "{name} ran again under another key");
        }
        let keys: BTreeSet<_> = by_name.values().map(|tries| &tries[0].key).collect();
        ensure!(keys.len() == by_name.len(), "two steps shared a key");
        Ok(())
    }

    /// The tries of a step that had started by then.
    fn tries_of(&self, step: &str, before: Tick) -> impl DoubleEndedIterator<Item = &&Effect> {
        self.effects.iter().filter(move |effect| effect.name == step && effect.tick < before)
    }

    fn was_worth_a_try(&self, effect: &Effect) -> Verdict {
        let is_of_its_run = |last: &&&Effect| effect.nth_try > 1 && last.basis.started_at == effect.basis.started_at;
        let last = self.tries_of(&effect.name, effect.tick).rfind(is_of_its_run);
        let may_yet_succeed = |last: &&Effect| matches!(last.ended, Some((_, Ending::Retryable | Ending::Unknown)));
        ensure!(last.is_none_or(may_yet_succeed) && effect.nth_try <= MOST_TRIES, "{} had a try too many", effect.name);
        Ok(())
    }

    /// Whether by then some try of the step had left its outcome open, and none had succeeded.
    pub(super) fn is_unknown_step(&self, step: &str, at: Tick) -> bool {
        let endings = || self.tries_of(step, at).map(|it| it.ended.filter(|(tick, _)| *tick < at).map(|(_, how)| how));
        endings().any(|ending| matches!(ending, None | Some(Ending::Unknown)))
            && endings().all(|ending| ending != Some(Ending::Succeeded))
    }

    fn error_keeps_its_meaning(&self, StepError { step, tick, ending, .. }: &StepError) -> Verdict {
        let has_one_history = !self.has_failed_over || self.runs_allowed() == 1;
        let last = self.tries_of(step, *tick).next_back().and_then(|last| last.ended).map(|(_, ending)| ending);
        let is_true = match ending {
            _ if !has_one_history => true,
            // A try can be recorded as started, and then be dropped, or its replica die, before it is made.
            Ending::Unknown => self.is_unknown_step(step, *tick) || self.takeovers() > 0 || step.starts_with("hurried"),
            _ => !self.is_unknown_step(step, *tick) && last == Some(*ending),
        };
        ensure!(is_true, "the error of {step} was {ending:?}, which its tries were not");
        Ok(())
    }
}
