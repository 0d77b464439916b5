//! One round, the first included, as a tokio task of its own: its handler, its writes and its lease.
//!
//! A request starts a runner and waits for its report. Dropping that wait stops nothing, and a runner knows nothing of
//! the request's connection.
//!
//! | File | Job |
//! |---|---|
//! | This one | How a round starts, and what its request hears |
//! | `run/` | A round from its start to its recorded reply |
//! | `undo.rs` | The undos of a call that has ended |
//! | `round/` | What a running handler calls |

mod round;
mod run;
pub mod undo;

use std::{pin::pin, sync::Arc, time::Duration};

use futures::future::BoxFuture;
use tokio::{
    sync::oneshot,
    time::{Instant, timeout},
};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

pub use self::round::{Retries, Round, Step};
use self::{round::Conclusion, run::Runner};
use crate::{
    admission::RoundPlace,
    ask::InputRequests,
    driver::{Actor, Driver, Job, Trouble},
    ending::{Cause, NoRoom, Ran},
    error::Result,
    json::Digest,
    log::{
        Handle, RoundId,
        format::{Account, CallOutcome, Stage},
    },
    machine::{Input, Then, Visit},
    reply::Final,
    storage::{BRIEFLY, deadline},
};

/// Runs an item's guards in a round and, unless that [only screens](Round::only_screens), its resolvers and handler.
pub type Program = Arc<dyn Fn(Arc<Round>) -> BoxFuture<'static, Result<Final>> + Send + Sync>;

/// All that is needed to run a call's rounds.
#[derive(Clone)]
pub struct Code {
    pub job: Arc<Job>,
    pub program: Program,
    /// Present if the job is provisional.
    pub renew: Option<Renew>,
}

/// Asks the upstream for a call's tool in this revision, just before a round would start.
pub type Renew = Arc<dyn Fn(Option<String>) -> BoxFuture<'static, Renewed> + Send + Sync>;

pub enum Renewed {
    Ready(Code),
    /// The upstream no longer has the tool as it was.
    Changed,
    Unreachable,
}

/// What a request hears of the work that it has started.
pub enum Report {
    /// No round gives it a reply, and the machine has decided this. `Again` follows a round that has run.
    Decided(Box<Driver>, Result<Then, Trouble>),
    /// The round has closed at these questions, having run this.
    Asked {
        round: RoundId,
        requests: InputRequests,
        ran: Ran,
        /// How long each waits, if some have their own deadlines.
        within: Option<Duration>,
    },
    Final(Final),
    /// The call is a repeat of the task with this secret.
    Joined([u8; 16]),
    /// The replica has stopped.
    Stopped,
}

/// What a new call starts with.
#[derive(Default)]
pub struct Start {
    /// The key and the digest of its identity, if it notices repeats.
    pub identity: Option<(Digest, Digest)>,
    /// Whether it has looked for identical calls and found some, and its warning of them.
    pub has_seen_identical_calls: bool,
    pub warning: Option<String>,
    /// Whether the store has failed it already, so that it is not waited for as long again.
    pub has_waited: bool,
}

/// Runs a call's first round.
pub async fn begin(code: Code, handle: Handle, start: Start, place: RoundPlace) -> Report {
    let (request, report) = oneshot::channel();
    let mut runner = Runner::first(code, handle, start, place, request);
    let span = runner.round.span();
    tokio::spawn(Box::pin(async move { run_to_its_end(&mut runner).instrument(span).await }));
    report.await.unwrap_or(Report::Stopped)
}

/// Gives the machine a visit, or else the time, and runs the round that this claims. The claim is written in the
/// runner's own tokio task, so that a dropped request cannot leave a claim that nobody runs. Nobody waits for a task's
/// round, so its report comes as soon as it has started.
pub async fn go_on(mut driver: Box<Driver>, code: &Code, visit: Option<(Arc<Visit>, [u8; 16])>, by: Instant) -> Report {
    let is_only_a_look = driver.call.log.is_none() || driver.summary().state.stage != Stage::Waiting;
    let look =
        visit.as_ref().filter(|_| is_only_a_look).and_then(|(visit, _)| driver.decide(Input::Visit(visit), None));
    if let Some(decision) = look.filter(|it| !it.writes() && !matches!(it.then, Then::ReadLog)) {
        return Report::Decided(driver, Ok(decision.then));
    }
    if driver.env.admission.halted().is_cancelled() && driver.summary().task().is_none() {
        return Report::Decided(driver, Ok(Then::NoRoom(NoRoom::ShuttingDown)));
    }
    let ((mut request, report), mut code) = (oneshot::channel(), code.clone());
    let awaited = driver.env.admission.delay_shutdown();
    tokio::spawn(Box::pin(async move {
        let (env, signal) = (driver.env.clone(), CancellationToken::new());
        // The runner listens from before its claim, since an operator can see that before the runner does.
        let _held = (awaited, env.hub.cancel_on_signal(driver.key.to_string(), signal.clone()));
        let input = visit.as_ref().map_or(Input::Time, |(visit, _)| Input::Visit(visit));
        let decided = env.admission.unless_halted(pin!(driver.apply_by(input, by))).await;
        let decided = match decided {
            Some(Ok((Then::NoRoom(NoRoom::Upstream), _))) => {
                let mut renewing = Box::pin(apply_with_renewed_code(&mut driver, &mut code, input, &mut request));
                env.admission.unless_halted(renewing.as_mut()).await
            }
            decided => decided,
        };
        match decided {
            Some(Ok((_, Some(place)))) => {
                let mut runner = Runner::claimed(code, driver, visit.map(|(_, secret)| secret), signal, place, request);
                let span = runner.round.span();
                run_to_its_end(&mut runner).instrument(span).await;
            }
            Some(decided) => _ = request.send(Report::Decided(driver, decided.map(|(then, _)| then))),
            None => {}
        }
    }));
    report.await.unwrap_or(Report::Stopped)
}

/// Gives the machine its input again, once the upstream has said what the tool is now.
async fn apply_with_renewed_code(
    driver: &mut Driver,
    code: &mut Code,
    input: Input<'_>,
    request: &mut oneshot::Sender<Report>,
) -> Result<(Then, Option<RoundPlace>), Trouble> {
    match renew(driver, code, request).await {
        Renewed::Ready(fresh) => (driver.actor, *code) = (Actor::Client(fresh.job.clone()), fresh),
        Renewed::Changed => _ = driver.apply(Input::ToolChanged(driver.summary().state.round)).await?,
        Renewed::Unreachable => return Ok((Then::NoRoom(NoRoom::Upstream), None)),
    }
    driver.apply_by(input, deadline()).await
}

/// Nothing is claimed until the upstream has replied, so its outage spends no approval. A task's request does not wait
/// long for that, and its round then starts with nobody to report to.
async fn renew(driver: &Driver, code: &Code, request: &mut oneshot::Sender<Report>) -> Renewed {
    let (env, renew) = (&driver.env, code.renew.as_ref().expect("only provisional code awaits an upstream"));
    let mut renewing = renew(driver.summary().revision.clone());
    if driver.summary().task().is_none() {
        return renewing.await;
    } else if env.renewals.find(&driver.key, |()| Some(())).is_some() {
        return Renewed::Unreachable;
    }
    let _only_one = env.renewals.register(driver.key.to_string(), ());
    if let Ok(renewed) = timeout(BRIEFLY, &mut renewing).await {
        return renewed;
    }
    let waiting = std::mem::replace(request, oneshot::channel().0);
    _ = waiting.send(Report::Decided(driver.clone().into(), Ok(Then::NoRoom(NoRoom::Upstream))));
    env.admission.closing().run_until_cancelled(renewing).await.unwrap_or(Renewed::Unreachable)
}

async fn run_to_its_end(runner: &mut Runner) {
    let admission = runner.round.job.env.admission.clone();
    if admission.unless_halted(pin!(runner.run())).await.flatten().is_none() {
        Box::pin(runner.halt()).await;
    }
}

/// Runs the guards alone, in a round that is never stored, and returns their refusal. A guard that only asks has not
/// refused.
pub async fn screen(code: &Code, place: RoundPlace) -> Option<Final> {
    let round = Arc::new(Round::unstored(code.clone(), true));
    let span = round.span();
    let running = async move {
        let _place = place;
        let (reply, denial) = match round.clone().drive().await {
            Conclusion::Failed(reply) => (reply, None),
            Conclusion::Ended(cause) => (round.job.tell(Some(&round.id), cause.clone(), round.ran()), cause.denial()),
            Conclusion::Returned(_) | Conclusion::Suspended(_) => return None,
        };
        let outcome = if denial.is_some() { CallOutcome::Denied } else { CallOutcome::Failed };
        round.report_unlogged_end(outcome, &Account { denial, ..Account::default() }, false);
        Some(reply)
    };
    let stopped = || Some(code.job.tell(None, Cause::ReplicaStopped, Ran::Unknown));
    code.job.env.admission.spawn(running.instrument(span)).await.ok().flatten().unwrap_or_else(stopped)
}
