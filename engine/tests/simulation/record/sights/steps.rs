//! The situations of retries, undos, sleeps and events.

use mrtr::oversight::CallOutcome;

use crate::{
    handlers::MOST_TRIES,
    record::{
        Effect, Record,
        steps::{Ending, Receipt, UndoTry, Wait},
    },
    scripts::Script,
};

impl Record {
    pub(super) fn sightings_of_retries(&self) -> Vec<(&'static str, bool)> {
        let ended = |effect: &Effect, ending| effect.ended.is_some_and(|(_, how)| how == ending);
        let follows = |first: Ending, then: Ending| {
            let mut retries = self.effects.iter().filter(|it| it.nth_try > 1 && ended(it, then));
            retries.any(|later| {
                self.effects.iter().any(|it| it.key == later.key && it.tick < later.tick && ended(it, first))
            })
        };
        let errors = &self.steps.errors_given;
        let replayed = |ending| {
            let of_the_kind = || errors.iter().filter(|error| error.ending == ending);
            of_the_kind().any(|error| {
                of_the_kind().any(|it| (it.call, &it.step) == (error.call, &error.step) && it.tick < error.tick)
            })
        };
        let was_taken_over = self.effects.iter().any(|retry| {
            retry.nth_try > 1
                && self.effects.iter().any(|it| it.key == retry.key && it.nth_try == 1 && it.tick > retry.tick)
        });
        vec![
            ("a retry that succeeded", follows(Ending::Retryable, Ending::Succeeded)),
            ("a success after an unknown try", follows(Ending::Unknown, Ending::Succeeded)),
            ("a failure after an unknown try", follows(Ending::Unknown, Ending::Failed)),
            (
                "tries that ran out",
                self.effects.iter().any(|it| it.nth_try == MOST_TRIES && ended(it, Ending::Retryable)),
            ),
            ("a step taken over between its tries", was_taken_over),
            ("a plain error in a later round", replayed(Ending::Failed)),
            ("a retryable error in a later round", replayed(Ending::Retryable)),
            ("an unknown error in a later round", replayed(Ending::Unknown)),
        ]
    }

    pub(super) fn sightings_of_undos(&self, scripts: &[Script]) -> Vec<(&'static str, bool)> {
        let undos = &self.steps.undos;
        let outcome = |call| self.last_seen(call).and_then(|seen| seen.call().outcome());
        let undone_after =
            |wanted| undos.iter().any(|undo| undo.succeeded.is_some() && outcome(undo.call) == Some(wanted));
        let follows = |test: fn(&UndoTry, &UndoTry) -> bool| {
            undos
                .iter()
                .any(|later| undos.iter().any(|it| it.call == later.call && it.tick < later.tick && test(it, later)))
        };
        let kept = |test: &dyn Fn(usize) -> bool| {
            let has_kept_steps =
                |call: &usize| self.steps_not_undone(*call, &scripts[self.calls[*call].1]).next().is_some();
            (0..self.calls.len()).filter(has_kept_steps).any(test)
        };
        let had = |call, event: &str| self.events.iter().any(|(of, _, it)| *of == Some(call) && it == event);
        let has_unknown_error =
            |call| self.steps.errors_given.iter().any(|it| it.call == call && it.ending == Ending::Unknown);
        let has_returned_a_failure = |call| self.returned_failures.iter().any(|(of, _)| *of == call);
        let told =
            |words: &str| self.exchanges.iter().any(|it| it.heard.error().is_some_and(|text| text.contains(words)));
        vec![
            ("an undo after a failure", undone_after(CallOutcome::Failed)),
            ("an undo after a refusal", undone_after(CallOutcome::Refused)),
            ("an undo after a cancellation", undone_after(CallOutcome::Cancelled)),
            ("an undo after a revocation", undone_after(CallOutcome::Revoked)),
            ("an undo after an expiry", undone_after(CallOutcome::Abandoned)),
            ("an undo that an operator asked for", undone_after(CallOutcome::Settled)),
            ("two steps undone", follows(|first, later| first.step != later.step)),
            (
                "an undo that succeeded at a later try",
                follows(|first, later| {
                    first.step == later.step && first.succeeded.is_none() && later.succeeded.is_some()
                }),
            ),
            (
                "an undo made again after its success",
                follows(|first, later| first.step == later.step && first.succeeded.is_some()),
            ),
            ("an undo given up", kept(&|call| had(call, "UndoGivenUp"))),
            ("steps kept after a success", kept(&|call| outcome(call) == Some(CallOutcome::Succeeded))),
            ("steps kept after a returned failure", kept(&has_returned_a_failure)),
            (
                "steps kept after a doubt",
                kept(&|call| had(call, "InDoubt") && outcome(call) == Some(CallOutcome::Unknown)),
            ),
            (
                "steps kept after an unknown step",
                kept(&|call| has_unknown_error(call) && outcome(call) == Some(CallOutcome::Unknown)),
            ),
            ("steps kept after a settlement", kept(&|call| outcome(call) == Some(CallOutcome::Settled))),
            ("a client told what was undone", told("Steps that were undone")),
            ("a client told what is being undone", told("are still being undone")),
        ]
    }

    pub(super) fn sightings_of_waits(&self) -> Vec<(&'static str, bool)> {
        let waits = &self.steps.waits;
        let ended = |is_event: bool, has_value: bool| {
            let mut of_the_kind = waits.iter().filter(|wait| wait.token.is_some() == is_event);
            of_the_kind.any(|wait| wait.end.as_ref().is_some_and(|end| end.value.is_some() == has_value))
        };
        let has_value = |wait: &Wait| wait.end.as_ref().is_some_and(|end| end.value.is_some());
        let earlier =
            |at: usize| waits[..at].iter().filter(move |it| (it.call, &it.name) == (waits[at].call, &waits[at].name));
        let with_values = || (0..waits.len()).filter(|at| has_value(&waits[*at]));
        let got = |receipt| self.steps.sendings.iter().any(|sending| sending.receipt == receipt);
        vec![
            ("a sleep that ended", ended(false, false)),
            ("an event that timed out", ended(true, false)),
            ("a value before its wait", with_values().any(|at| earlier(at).next().is_none())),
            ("a value that woke its call", with_values().any(|at| earlier(at).any(|it| it.end.is_none()))),
            ("a value in two rounds", with_values().any(|at| earlier(at).any(has_value))),
            ("a second value", got(Receipt::AlreadyDelivered)),
            ("a value that came too late", got(Receipt::Closed)),
            ("a value whose fate is unknown", got(Receipt::Uncertain)),
        ]
    }
}
