//! One case of the matrix: play the call with a twist, then judge what it did to the world.

use mrtr::{ProtocolVersion, ServerBuilder};

use super::{Effect, Matrix, Subject};
use crate::{Answer, Crash, Fleet, Round, Verdict};

/// Far more than a call that its script describes can need.
const SPARE_ROUNDS: usize = 10;

const OUTSIDE_A_STEP: &str = "Each round runs the handler and its resolvers from the top, so an effect that a question \
    may follow runs again. Wrap it in `ctx.step(name, ..)`, or move it after the last question.";
const AFTER_A_TAKEOVER: &str = "A resumable tool is run again after a crash. Put every effect in a step, send \
    `step.key()` downstream with it, and report it as `Effect::keyed`; or do not mark the tool `resumable`.";
const CHECK_THE_OUTCOME: &str = "Act only on `Outcome::Accepted`, or take `Resolve<T>`, which ends the call otherwise.";

/// A question is given by the index of its answer in the script, and by its name.
#[derive(Clone, PartialEq)]
pub enum Twist {
    None,
    NoCapability,
    Decline(usize, String),
    Cancel(usize, String),
    Resend(usize, String),
    /// A retry that answers nothing, so that the round runs again and should do nothing new.
    Replay(usize, String),
    Crash(String, Crash),
}

/// What a run showed of the call's shape.
#[derive(Default)]
pub struct Baseline {
    pub questions: Vec<String>,
    pub steps: Vec<String>,
    effects: usize,
    effects_before_confirmation: Option<usize>,
}

fn list(effects: &[Effect]) -> String {
    effects.iter().map(|effect| format!("{:?}", effect.description)).collect::<Vec<_>>().join(", ")
}

/// What `later` has more of than `earlier`.
fn added(earlier: &[Effect], later: &[Effect]) -> Vec<Effect> {
    let mut added = later.to_vec();
    for effect in earlier {
        added.iter().position(|other| other == effect).map(|index| added.remove(index));
    }
    added
}

impl Matrix {
    pub(super) async fn trial<W: Sync, E: Into<Effect>>(
        &self,
        subject: &Subject<impl AsyncFn() -> W, impl Fn(&W) -> ServerBuilder + Sync, impl AsyncFn(&W) -> Vec<E>>,
        version: ProtocolVersion,
        replicas: usize,
        twist: &Twist,
        baseline: Option<&Baseline>,
    ) -> ((Verdict, String), Baseline) {
        let (world, server) = ((subject.world)().await, &subject.server);
        let fleet = Fleet::new(replicas, || server(&world));
        let mut client = fleet.client(version);
        if let Some(principal) = &self.principal {
            client = client.with_principal(principal.clone());
        }
        match twist {
            Twist::NoCapability => client = client.with_capabilities([]),
            Twist::Crash(step, crash) => fleet.kill_at(step, *crash),
            _ => {}
        }
        let read = async || (subject.effects)(&world).await.into_iter().map(Into::into).collect::<Vec<_>>();
        let before = read().await;
        let effects = async || added(&before, &read().await);
        let mut play =
            Play { matrix: self, fleet: &fleet, twist, seen: Baseline::default(), at_refusal: None, twisted: false };
        let verdict = match play.run(client.begin(&self.tool, &self.arguments).await, &effects).await {
            Ok(end) => play.judge(&end, &effects().await, version, baseline),
            Err(problem) => (Verdict::Fail, problem),
        };
        let verdict = match verdict {
            (Verdict::Fail, problem) if *twist == Twist::None && replicas == 1 => {
                (Verdict::Fail, format!("{problem}\n{}", client.transcript()))
            }
            other => other,
        };
        (verdict, play.seen)
    }
}

struct Play<'a> {
    matrix: &'a Matrix,
    fleet: &'a Fleet<'a>,
    twist: &'a Twist,
    seen: Baseline,
    at_refusal: Option<Vec<Effect>>,
    /// Whether the call came as far as its twist.
    twisted: bool,
}

impl Play<'_> {
    async fn run(&mut self, mut round: Round, effects: &impl AsyncFn() -> Vec<Effect>) -> Result<Round, String> {
        let script = &self.matrix.answers;
        for _ in 0..script.len() + SPARE_ROUNDS {
            // A first request has no handle, so a second would be a new call; and a legacy call
            // ends with the replica that holds its stream.
            if self.fleet.restart_the_dead() {
                self.twisted = true;
            }
            if !round.is_waiting() {
                return Ok(round);
            }
            let (first, now) = (self.seen.questions.len(), effects().await);
            let mut answers = Vec::new();
            for (index, question) in (first..).zip(round.questions()) {
                if question.is_confirmation() {
                    self.seen.effects_before_confirmation.get_or_insert(now.len());
                }
                self.seen.questions.push(question.name().unwrap_or_default().escape_debug().to_string());
                answers.push(match self.twist {
                    Twist::Decline(at, _) | Twist::Cancel(at, _) if *at == index => {
                        (self.at_refusal, self.twisted) = (Some(now.clone()), true);
                        if matches!(self.twist, Twist::Decline(..)) { Answer::decline() } else { Answer::cancel() }
                    }
                    // After a refusal the call may take a path that the script does not describe.
                    _ if self.at_refusal.is_some() => Answer::cancel(),
                    _ => script
                        .get(index)
                        .cloned()
                        .ok_or_else(|| format!("There is no answer for this question:\n{round:?}"))?,
                });
            }
            let is_here = |at: &usize| (first..self.seen.questions.len()).contains(at);
            if matches!(self.twist, Twist::Replay(at, _) if is_here(at)) {
                self.twisted = true;
                round = round.try_answer(&vec![Answer::silent(); answers.len()]).await?;
                let again = added(&now, &effects().await);
                if !again.is_empty() {
                    return Err(format!(
                        "{} happened again in a round that was given no answer. {OUTSIDE_A_STEP}",
                        list(&again)
                    ));
                }
            }
            let mut next = round.try_answer(&answers).await?;
            let crashed = next.fault().is_some() && round.handle().is_some() && self.fleet.restart_the_dead();
            if crashed || matches!(self.twist, Twist::Resend(at, _) if is_here(at)) {
                self.twisted = true;
                let resent = round.try_answer(&answers).await?;
                next = if crashed { resent } else { next };
            }
            round = next;
        }
        Err(format!("The call does not end:\n{round:?}"))
    }

    fn judge(
        &mut self,
        end: &Round,
        effects: &[Effect],
        version: ProtocolVersion,
        baseline: Option<&Baseline>,
    ) -> (Verdict, String) {
        let mut step_ran_again = false;
        for step in self.fleet.steps_started() {
            match self.seen.steps.contains(&step) {
                true => step_ran_again = true,
                false => self.seen.steps.push(step),
            }
        }
        let is_crash = matches!(self.twist, Twist::Crash(..));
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
                format!("{} happened after the refusal. {CHECK_THE_OUTCOME}", list(&after_refusal))
            }
            Twist::NoCapability if !unconfirmed.is_empty() => {
                format!("{} happened although the client could not confirm. {CHECK_THE_OUTCOME}", list(unconfirmed))
            }
            Twist::Resend(..) | Twist::Crash(..)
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
