//! The verdict on what one case did to the world. Each rule gives the problem that it finds, with its cure.

use mrtr::ProtocolVersion;

use super::{
    Effect,
    advice::{
        AFTER_A_RETRY, AFTER_A_TAKEOVER, CHECK_THE_OUTCOME, IF_OPTIONAL, KEEP_WHAT_IS_RECORDED, OTHER_REVISION,
        OUTSIDE_A_STEP, USE_THE_FACTS,
    },
    baseline::Baseline,
    effect::{added, list, missing},
    play::{Play, Refusal},
    twist::Twist,
};
use crate::{Round, Verdict};

impl Play<'_> {
    pub fn judge(&mut self, end: &Round, effects: &[Effect]) -> (Verdict, String) {
        match self.without_repeats(effects) {
            Ok(distinct) => self.seen.effects = distinct,
            Err(problem) => return (Verdict::Fail, problem),
        }
        if self.fleet.trace().has_refused_a_revision {
            return (Verdict::Pass, OTHER_REVISION.into());
        }
        let has_own_script = self.matrix.answers_by_version.contains_key(&self.trial.caller.version);
        let lacks_a_feature = self.trial.caller.version < ProtocolVersion::V2025_11_25 && !has_own_script;
        let is_undisturbed = matches!(self.trial.twist, Twist::None | Twist::OldCode);
        if is_undisturbed && lacks_a_feature && self.seen.questions.len() < self.script().0.len() {
            let why = "This version cannot be asked every question. Give it its own with `Matrix::answers_on`";
            return (Verdict::Skipped, format!("{why}: {end:?}"));
        }
        let problem = (self.unfit_script(end))
            .or_else(|| self.after_refusal(effects))
            .or_else(|| self.unconfirmed(effects))
            .or_else(|| self.unapproved())
            .or_else(|| self.broken_by_upgrade(end))
            .or_else(|| self.too_many(effects))
            .or_else(|| self.left_out(end));
        match problem {
            Some(problem) => (Verdict::Fail, problem),
            None if self.twisted || is_undisturbed || self.trial.twist == Twist::NoCapability => {
                (Verdict::Pass, format!("{end:?}"))
            }
            None => (Verdict::Skipped, format!("The call did not come that far: {end:?}")),
        }
    }

    /// Each effect once, unless one has repeated in a way that a downstream service could not tell.
    fn without_repeats(&self, effects: &[Effect]) -> Result<Vec<Effect>, String> {
        let step_ran_again = self.fleet.trace().steps.len() > self.seen.steps.len();
        let is_crash = self.trial.twist.crash().is_some() || self.trial.twist == Twist::Repeat(None);
        let is_another_try = self.fleet.trace().has_retried || (is_crash && step_ran_again);
        let mut distinct: Vec<Effect> = Vec::new();
        for effect in effects {
            match distinct.iter().find(|first| first.description == effect.description) {
                None => distinct.push(effect.clone()),
                Some(first) if is_another_try && first.key.is_some() && first.key == effect.key => {}
                Some(first) => {
                    let times = effects.iter().filter(|other| other.description == effect.description).count();
                    let keys = if first.key == effect.key { "" } else { ", with different keys" };
                    let advice = match self.trial.baseline {
                        _ if self.trial.old.is_some() => self.advice_on_upgrade(),
                        _ if self.fleet.trace().has_retried => AFTER_A_RETRY.into(),
                        Some(baseline) if is_crash && !baseline.effects.is_empty() => AFTER_A_TAKEOVER.into(),
                        _ => OUTSIDE_A_STEP.into(),
                    };
                    return Err(format!("{:?} happened {times} times{keys}. {advice}", effect.description));
                }
            }
        }
        Ok(distinct)
    }

    fn unfit_script(&self, end: &Round) -> Option<String> {
        let is_whole = end.is_success() && self.seen.questions.len() == self.script().0.len();
        let is_unfit = matches!(self.trial.twist, Twist::None | Twist::OldCode) && !is_whole;
        is_unfit.then(|| "The answers did not take the call to success, or some were left over.".into())
    }

    fn after_refusal(&self, effects: &[Effect]) -> Option<String> {
        let Refusal::After(before) = &self.refusal else { return None };
        let after = some(added(before, effects))?;
        let can_be_optional = !matches!(self.trial.twist, Twist::Revoke(..) | Twist::Forget(..));
        let otherwise = if can_be_optional { IF_OPTIONAL } else { "" };
        Some(format!("{after} happened after the refusal. {CHECK_THE_OUTCOME}{otherwise}"))
    }

    fn unconfirmed(&self, effects: &[Effect]) -> Option<String> {
        let baseline = self.trial.baseline.filter(|_| self.trial.twist == Twist::NoCapability)?;
        let unconfirmed = some(effects.get(baseline.effects_before_confirmation()?..)?.to_vec())?;
        Some(format!("{unconfirmed} happened although the client could not confirm. {CHECK_THE_OUTCOME}"))
    }

    /// The play stops at any new approval, so all that was approved is what the undisturbed call does.
    fn unapproved(&self) -> Option<String> {
        let baseline = self.trial.baseline.filter(|_| matches!(self.trial.twist, Twist::Change(_)))?;
        let unapproved = some(missing(&self.seen.effects, &baseline.effects))?;
        Some(format!(
            "{unapproved} happened after the world changed, and nobody approved that. Without the change, the same \
             answers give {}. {USE_THE_FACTS}",
            some(baseline.effects.clone()).unwrap_or("no effect".into())
        ))
    }

    fn broken_by_upgrade(&self, end: &Round) -> Option<String> {
        let (old, new, effects) = (self.trial.old?, self.trial.baseline?, &self.seen.effects);
        let of_both = missing(&new.effects, &missing(&new.effects, &old.effects));
        let problem = match some(missing(&of_both, effects)) {
            _ if !end.is_success() => format!("The new code could not finish the call that the old began:\n{end:?}\n"),
            Some(lost) => format!("{lost} did not happen, although it does on the old code and on the new. "),
            None if effects.len() > old.effects.len().max(new.effects.len()) => {
                format!("There were more effects than on the old code or on the new: {}. ", list(effects))
            }
            None => return None,
        };
        Some(problem + &self.advice_on_upgrade())
    }

    fn advice_on_upgrade(&self) -> String {
        let is_gone = |step: &&String| self.trial.baseline.is_some_and(|new| !new.steps.contains(step));
        let gone = self.seen.steps.iter().filter(is_gone).map(|step| format!("The new code has no step `{step}`. "));
        gone.chain([KEEP_WHAT_IS_RECORDED.into()]).collect()
    }

    /// This finds the repeat of an effect whose description differs each time.
    fn too_many(&self, effects: &[Effect]) -> Option<String> {
        let can_repeat =
            matches!(self.trial.twist, Twist::Resend(..) | Twist::Crash(_) | Twist::FailOver(..) | Twist::Repeat(_));
        let Baseline { effects: usual, .. } = self.trial.baseline.filter(|_| can_repeat)?;
        let (seen, usual) = (self.seen.effects.len(), usual.len());
        (usual > 0 && seen > usual).then(|| {
            format!(
                "There were {seen} effects, where an undisturbed call has {usual}: {}. {AFTER_A_TAKEOVER}",
                list(effects)
            )
        })
    }

    /// The expected effects are owed by a call that got the script's answers, and succeeded or was taken over.
    fn left_out(&self, end: &Round) -> Option<String> {
        let twist = &self.trial.twist;
        let is_the_same_call = self.refusal == Refusal::None
            && twist.gap().is_none()
            && !matches!(twist, Twist::NoCapability | Twist::OldCode);
        let is_owed = is_the_same_call && (end.is_success() || self.fleet.trace().has_taken_over);
        let left_out = some(missing(&self.matrix.expected, &self.seen.effects)).filter(|_| is_owed)?;
        Some(format!(
            "{left_out} did not happen, although the test expects it. What happened: {}. Mend the tool, or the list \
             in `Matrix::expect_effects`. The call ended with:\n{end:?}",
            some(self.seen.effects.clone()).unwrap_or("nothing".into())
        ))
    }
}

/// The effects in words, if there are any.
fn some(effects: Vec<Effect>) -> Option<String> {
    (!effects.is_empty()).then(|| list(&effects))
}
