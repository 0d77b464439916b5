//! Runs the undos that a call owes, for no client, as far as they go without a pause.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::round::key_of;
use crate::{
    driver::Driver,
    error::{Error, Result},
    log::format::new_attempt,
    machine::{Input, Then, UndoNews},
};

/// A try that takes longer has failed. Nobody waits for an undo, so one that hung would otherwise never be noticed.
const LONGEST_TRY: Duration = Duration::from_secs(600);

/// How many characters of an undo's error are kept.
const LONGEST_ERROR: usize = 500;

/// A step to undo.
#[derive(Debug)]
pub struct Undoing {
    pub call: String,
    pub step: String,
    pub key: String,
    /// The step's recorded value, as JSON.
    pub value: String,
}

/// Runs one undo of one call. Its error has none of the call's secrets.
pub type UndoProgram = Arc<dyn Fn(Undoing) -> BoxFuture<'static, Result<()>> + Send + Sync>;

/// Claims the next undo, and leaves it and the rest running. Returns false if the replica or its store could not.
pub async fn start(mut driver: Driver, program: UndoProgram) -> bool {
    let admission = driver.env.admission.clone();
    let Some(place) = admission.undo() else { return false };
    driver.attempt = new_attempt();
    let claimed = driver.apply(Input::Undo(UndoNews::Ready)).await;
    if let Ok(Then::Undo) = claimed {
        let span = tracing::info_span!("undo", call = driver.call.id().as_str(), name = driver.summary().name);
        let running = async move {
            let _place = place;
            while let Some(Then::Undo) = try_next(&mut driver, &program).await {}
        };
        admission.spawn(running.instrument(span));
    }
    claimed.is_ok()
}

/// Makes the try that the driver has claimed, and records it. If that fails, the lease runs out and it is made again.
async fn try_next(driver: &mut Driver, program: &UndoProgram) -> Option<Then> {
    let (env, id, undos) = (driver.env.clone(), driver.call.id(), &driver.call.log.as_ref()?.undos);
    // If the reply to the claim was lost, its lease may have passed to another before the claim was found in the log.
    let step = undos.next().filter(|_| undos.runner == Some(driver.attempt))?.clone();
    let undoing = Undoing {
        call: id.as_str().into(),
        key: key_of("undo", &id, &step),
        value: driver.call.memory.value_of(&step)?.into(),
        step: step.clone(),
    };
    let program = program.clone();
    let trying = timeout(LONGEST_TRY, AssertUnwindSafe(async move { program(undoing).await }).catch_unwind());
    // In a tokio task of its own, the undo goes on while its lease is being renewed.
    let mut trying = AbortOnDropHandle::new(env.admission.spawn(trying.in_current_span()));
    let tried = loop {
        tokio::select! {
            biased;
            tried = &mut trying => break tried.ok().flatten()?,
            () = sleep(env.timing.lease / 3) => drop(driver.apply(Input::Undo(UndoNews::Alive)).await),
        }
    };
    let error = match tried {
        Ok(Ok(result)) => result.err(),
        Ok(Err(panic)) => Some(Error::from_panic(&*panic)),
        Err(_) => Some(Error::new(format!("It took longer than {LONGEST_TRY:?}."))),
    };
    let error =
        error.map(|error| env.reporter.expose(&id, error).message.chars().take(LONGEST_ERROR).collect::<String>());
    driver.apply(Input::Undo(UndoNews::Finished { step: &step, error: error.as_deref() })).await.ok()
}
