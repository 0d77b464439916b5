//! The verdict on what one case did to the world.

use mrtr::ProtocolVersion;

use super::{
    Effect,
    effect::{added, list},
    play::{OUTSIDE_A_STEP, Play},
    twist::{Baseline, Twist},
};
use crate::{Round, Verdict};

pub const AFTER_A_TAKEOVER: &str = "A resumable tool is run again after a crash. Put every effect in a step, send \
    `step.key()` downstream with it, and report it as `Effect::keyed`; or do not mark the tool `resumable`.";
const CHECK_THE_OUTCOME: &str = "Act only on `Outcome::Accepted`, or take `Resolve<T>`, which ends the call otherwise.";
const IF_OPTIONAL: &str = " If the call is meant to go on without that answer, say so with `Matrix::optional`.";

impl Play<'_> {
    pub fn judge(
        &mut self,
        end: &Round,
        effects: &[Effect],
        version: ProtocolVersion,
        baseline: Option<&Baseline>,
    ) -> (Verdict, String) {
        let mut step_ran_again = false;
        for step in self.fleet.trace().steps.clone() {
            match self.seen.steps.contains(&step) {
                true => step_ran_again = true,
                false => self.seen.steps.push(step),
            }
        }
        let is_crash = matches!(self.twist, Twist::Crash(..) | Twist::Repeat(_));
        let mut distinct: Vec<Effect> = Vec::new();
        for effect in effects {
            match distinct.iter().find(|first| first.description == effect.description) {
                None => distinct.push(effect.clone()),
                Some(first) if is_crash && step_ran_again && first.key.is_some() && first.key == effect.key => {}
                Some(first) => {
                    let times = effects.iter().filter(|other| other.description == effect.description).count();
                    let keys = if first.key == effect.key { "" } else { ", with different keys" };
                    let advice = if is_crash && baseline.is_some_and(|baseline| baseline.effects > 0) {
                        AFTER_A_TAKEOVER
                    } else {
                        OUTSIDE_A_STEP
                    };
                    return (Verdict::Fail, format!("{:?} happened {times} times{keys}. {advice}", effect.description));
                }
            }
        }
        self.seen.effects = distinct.len();
        let after_refusal = self.at_refusal.as_ref().map(|before| added(before, effects)).unwrap_or_default();
        let expected = baseline.map(|baseline| baseline.effects).filter(|expected| *expected > 0);
        let unconfirmed =
            baseline.and_then(|baseline| effects.get(baseline.effects_before_confirmation?..)).unwrap_or_default();
        let is_whole = end.is_success() && self.seen.questions.len() == self.matrix.answers.len();
        let problem = match self.twist {
            _ if !after_refusal.is_empty() => {
                let is_a_question = matches!(self.twist, Twist::Decline(..) | Twist::Cancel(..));
                let otherwise = if is_a_question { IF_OPTIONAL } else { "" };
                format!("{} happened after the refusal. {CHECK_THE_OUTCOME}{otherwise}", list(&after_refusal))
            }
            Twist::NoCapability if !unconfirmed.is_empty() => {
                format!("{} happened although the client could not confirm. {CHECK_THE_OUTCOME}", list(unconfirmed))
            }
            Twist::Resend(..) | Twist::Crash(..) | Twist::FailOver(..) | Twist::Repeat(_)
                if let Some(expected) = expected.filter(|expected| distinct.len() > *expected) =>
            {
                format!(
                    "There were {} effects, where an undisturbed call has {expected}: {}. {AFTER_A_TAKEOVER}",
                    distinct.len(),
                    list(effects)
                )
            }
            Twist::None
                if !is_whole
                    && version < ProtocolVersion::V2025_11_25
                    && self.seen.questions.len() < self.matrix.answers.len() =>
            {
                return (Verdict::Skipped, format!("This version cannot be asked every question: {end:?}"));
            }
            Twist::None if !is_whole => "The answers did not take the call to success, or some were left over.".into(),
            Twist::None | Twist::NoCapability => return (Verdict::Pass, format!("{end:?}")),
            _ if !self.twisted => return (Verdict::Skipped, format!("The call did not come that far: {end:?}")),
            _ => return (Verdict::Pass, format!("{end:?}")),
        };
        (Verdict::Fail, problem)
    }
}
