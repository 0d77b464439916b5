//! Effects, the steps that make and retry them, and their undos.

use std::{sync::Arc, time::Duration};

use mrtr::{Context, Error, Result, Retries, State, Undo};
use tokio::time::{Instant, sleep};

use super::Scene;
use crate::{
    faults::Process,
    record::{
        Basis, Effect,
        steps::{Ending, StepError, UndoTry},
    },
};

/// The tries of a step that has retries.
pub const MOST_TRIES: u32 = 3;
/// The errors of a step that has failed, and of one that is worth retrying.
pub const DECLINED: &str = "Declined.";
pub const BUSY: &str = "Busy.";

impl Scene {
    /// An effect that succeeds. Its value is its index, which tells an undo what it is for.
    pub(super) async fn act(&self, name: &str, key: Option<&str>, basis: &Basis) -> Result<usize> {
        self.try_to_act(name, key, basis, 1, Ending::Succeeded).await
    }

    async fn try_to_act(
        &self,
        name: &str,
        key: Option<&str>,
        basis: &Basis,
        nth_try: u32,
        ending: Ending,
    ) -> Result<usize> {
        self.process.live_on().await;
        let index = {
            let mut record = self.world.record.lock();
            let tick = record.tick();
            record.effects.push(Effect {
                call: self.call,
                request: self.request,
                tick,
                name: name.into(),
                key: key.map(Into::into),
                nth_try,
                ended: None,
                is_hurried: name.starts_with("hurried"),
                at: Instant::now(),
                basis: basis.clone(),
            });
            record.effects.len() - 1
        };
        // A task's handler learns of a shutdown only if that comes between two of its moves.
        let would_stop = self.script().is_task && self.script().heeds_cancellation && !self.script().resumable;
        if would_stop && self.world.suffers(self.world.weather.shutdown * 150.0) {
            self.process.shut_down();
        }
        // A lost claim matters most where the effect has no key, or has used up a review.
        let is_at_stake = name == "bare" || !basis.reviewed.is_empty();
        if is_at_stake {
            self.process.maybe_lose_claim(self.call);
        }
        take_time(&self.process).await;
        let mut record = self.world.record.lock();
        record.effects[index].ended = Some((record.tick(), ending));
        match ending {
            Ending::Succeeded => Ok(index),
            Ending::Failed => Err(Error::new(DECLINED)),
            Ending::Retryable => Err(Error::retryable(BUSY)),
            Ending::Unknown => Err(Error::outcome_unknown("No reply.")),
        }
    }

    pub(super) fn reach_a_step(&self, basis: &Basis) {
        let mut record = self.world.record.lock();
        let reached = (self.call, record.tick(), basis.given.iter().map(|(ground, _)| ground.clone()).collect());
        record.steps_reached.push(reached);
    }

    pub(super) async fn step(&self, ctx: &Context, name: String, basis: &Basis) -> Result<()> {
        self.reach_a_step(basis);
        self.take_result(&name, ctx.step(&name, |step| self.act(&name, Some(step.key()), basis)).await)
    }

    pub(super) async fn retried_step(&self, ctx: &Context, name: String, basis: &Basis) -> Result<()> {
        use Ending::*;
        self.reach_a_step(basis);
        // The longest pause outlasts a third of a lease, so that the round has to renew its own meanwhile.
        let retries = Retries::tries(MOST_TRIES).backoff(Duration::from_millis(800), Duration::from_millis(1500));
        let endings = [Succeeded, Succeeded, Succeeded, Failed, Failed, Retryable, Retryable, Retryable, Unknown];
        let mut tries = 0;
        let trying = ctx.step_with_retries(&name, retries, |step| {
            tries += 1;
            let ending = self.world.roll(|random| random.choice(endings).unwrap());
            self.try_to_act(&name, Some(step.key()), basis, tries, ending)
        });
        self.take_result(&name, trying.await)
    }

    /// Notes what a step has given its handler.
    pub(super) fn take_result(&self, step: &str, result: Result<usize>) -> Result<()> {
        let mut record = self.world.record.lock();
        let (call, tick) = (self.call, record.tick());
        match &result {
            Ok(effect) => _ = record.steps.values_given.insert(*effect),
            Err(error) => {
                record.steps.errors_given.push(StepError { call, step: step.into(), tick, ending: meaning(error) })
            }
        }
        result.map(drop)
    }
}

fn meaning(error: &Error) -> Ending {
    if error.is_outcome_unknown() {
        Ending::Unknown
    } else if error.is_retryable() {
        Ending::Retryable
    } else {
        Ending::Failed
    }
}

/// Sometimes longer than a lease.
async fn take_time(process: &Process) {
    let ms = process.world().roll(|random| random.choice([0, 0, 30, 700, 4000]).unwrap());
    sleep(Duration::from_millis(ms)).await;
    process.live_on().await;
}

pub(super) async fn undo(undo: Undo<usize>, State(process): State<Arc<Process>>, ctx: Context) -> Result<()> {
    process.live_on().await;
    let world = process.world();
    let (index, tool) = {
        let mut record = world.record.lock();
        let call = record.call_with_id(ctx.call_id().unwrap()).unwrap();
        let (step, key, tick) = (undo.step().into(), undo.key().into(), record.tick());
        record.steps.undos.push(UndoTry { call, step, effect: *undo.value(), key, tick, succeeded: None });
        (record.steps.undos.len() - 1, record.calls[call].1)
    };
    // An undo uses the store so little that few replicas would otherwise die in one.
    if world.suffers(world.weather.kill * 10.0) {
        process.kill();
    }
    take_time(&process).await;
    if world.chance(world.scripts[tool].undo_failure) {
        return Err(Error::new("It is stuck."));
    }
    let mut record = world.record.lock();
    record.steps.undos[index].succeeded = Some(record.tick());
    Ok(())
}
