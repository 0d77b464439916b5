//! A round from its start to its recorded reply. All its writes go through the machine, and so does the first, which
//! creates the call once it has something to keep.

mod closing;
mod lease;

use std::{sync::Arc, task::Poll};

use bytes::Bytes;
use tokio::{sync::oneshot, time::Instant};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use tracing::Instrument;

use super::{Code, Report, Round, Start, round::Conclusion};
use crate::{
    admission::RoundPlace,
    driver::{Driver, Earlier, Job, Part, Trouble},
    ending::Cause,
    error::Failure,
    fleet::registry::Registration,
    json::Digest,
    log::{
        Handle, RoundId,
        format::{Activity, End, Happened, Header, Identity, Owner, shortened_arguments},
    },
    machine::{self, Input, Joins, Labels, Limit, NewCall, NewTask, News, Then},
    observe::EventKind,
    replay::Suspension,
    reply::Final,
    storage::{BRIEFLY, PATIENCE},
    timing::milliseconds,
};

pub struct Runner {
    pub round: Arc<Round>,
    round_id: RoundId,
    /// Absent until a first round has something to write.
    driver: Option<Box<Driver>>,
    /// Absent in a round of an unattended task that no client started.
    secret: Option<[u8; 16]>,
    start: Start,
    /// The entries that the replay has handed over, in the log or not.
    recorded: Vec<Bytes>,
    /// Whether the store is known to have this round.
    holds_lease: bool,
    /// Cancelled by whoever is about to record that the round is to stop.
    signal: CancellationToken,
    has_made_room: bool,
    /// Whether it has tried to store a task that starts with no client.
    may_start_alone: bool,
    /// The reason, once the call is denied.
    denial: Option<String>,
    /// The closing write that the store has yet to take.
    unwritten: Option<OwnedNews>,
    place: Option<RoundPlace>,
    request: Option<oneshot::Sender<Report>>,
    listens: Option<Registration<CancellationToken>>,
    _runs_here: Option<Registration<()>>,
}

/// What a runner has to tell the machine.
enum OwnedNews {
    Alive(Option<Activity>, Option<Happened>),
    Suspended(Suspension, Option<Box<NewTask>>),
    Ended(End, bool),
    Joined([u8; 16]),
    Halted,
}

/// Why a write was not made.
enum Unwritten {
    /// Someone else has taken the round over, or ended its call.
    Ousted,
    /// The store has lost the call, or this round's claim.
    Gone,
    Store(Arc<mrtr_store::StoreError>),
    AtLimit(Limit),
    /// The call has turned out to repeat the task with this secret.
    Repeats([u8; 16]),
}

impl Runner {
    fn of(round: Round, signal: CancellationToken, place: RoundPlace, request: oneshot::Sender<Report>) -> Self {
        Self {
            round: round.into(),
            round_id: RoundId::default(),
            driver: None,
            secret: None,
            start: Start::default(),
            recorded: Vec::new(),
            holds_lease: false,
            signal,
            has_made_room: false,
            may_start_alone: false,
            denial: None,
            unwritten: None,
            place: Some(place),
            request: Some(request),
            listens: None,
            _runs_here: None,
        }
    }

    pub fn first(code: Code, handle: Handle, mut start: Start, place: RoundPlace, to: oneshot::Sender<Report>) -> Self {
        let (round, signal) = (Round::first(code, &handle), CancellationToken::new());
        start.warning.take().into_iter().for_each(|warning| round.replay(|replay| replay.warn(warning)));
        Self { secret: Some(handle.secret), start, ..Self::of(round, signal, place, to) }
    }

    /// The runner of the round that the driver has just claimed or taken over.
    pub fn claimed(
        mut code: Code,
        driver: Box<Driver>,
        secret: Option<[u8; 16]>,
        signal: CancellationToken,
        place: RoundPlace,
        request: oneshot::Sender<Report>,
    ) -> Self {
        let log = driver.call.log.as_ref().expect("a claim is decided from the log");
        let arguments = log.arguments.as_ref().filter(|_| log.task.is_some());
        let stored = arguments.map(|arguments| code.job.subject.with_stored(arguments, log.extras.as_deref()));
        let is_damaged = matches!(stored, Some(Err(_)));
        if let Some(Ok(subject)) = stored {
            code.job = Arc::new(Job { subject: subject.into(), is_resuming: true, ..Job::clone(&code.job) });
        }
        let round = Round::claimed(code, &driver.call, driver.attempt);
        if is_damaged {
            round.end(Cause::Denied(Failure::new("The task's stored arguments cannot be read.")));
        }
        let _runs_here = round.is_task().then(|| driver.env.running_tasks.register(driver.key.to_string(), ()));
        let (round_id, driver) = (driver.summary().state.round, Some(driver));
        Self { round_id, driver, secret, holds_lease: true, _runs_here, ..Self::of(round, signal, place, request) }
    }

    /// `None` if the replica has dropped the handler.
    pub async fn run(&mut self) -> Option<()> {
        if self.holds_lease && !self.may_start().await {
            return Some(());
        }
        let round = self.round.clone();
        let mut handler = Box::pin(round.clone().drive());
        // A call that is not stored has no lease to keep, and most first rounds never wait.
        let at_once = if self.holds_lease { Poll::Pending } else { futures::poll!(&mut handler) };
        let conclusion = match at_once {
            Poll::Ready(conclusion) => conclusion,
            // The handler gets a tokio task apart from the lease's. In one task, a handler that always had work ready
            // would use up tokio's budget for each poll, and no heartbeat's timer would ever fire.
            Poll::Pending => {
                let mut handler = AbortOnDropHandle::new(round.job.env.admission.spawn(handler.in_current_span()));
                tokio::select! {
                    biased;
                    conclusion = &mut handler => conclusion.ok().flatten()?,
                    why = self.keep_lease() => {
                        handler.abort();
                        handler.await.ok();
                        Box::pin(self.give_up(why, None)).await;
                        return Some(());
                    }
                }
            }
        };
        match conclusion {
            Conclusion::Returned(reply) => self.finish(reply, true).await,
            Conclusion::Failed(reply) => self.finish(reply, false).await,
            Conclusion::Ended(cause) => Box::pin(self.end(cause)).await,
            Conclusion::Suspended(questions) => self.suspend(questions).await,
        }
        Some(())
    }

    /// If the reply to the claim was lost, others may have acted on the call before the claim was found in the log.
    async fn may_start(&mut self) -> bool {
        let driver = self.driver.as_ref().expect("a claim has a driver");
        let writer = driver.call.log.as_ref().and_then(|log| log.writer());
        if writer.is_none_or(|writer| writer.attempt != driver.attempt) {
            self.leave_to_request();
            return false;
        }
        let is_stopped = driver.call.cause_to_stop().is_some();
        if self.round.is_task() {
            self.report(Report::Decided(driver.clone(), Ok(Then::Wait)));
        }
        if is_stopped {
            Box::pin(self.finish(Final::empty(true), false)).await;
        }
        !is_stopped
    }

    /// The driver, which a first round makes when it first needs one.
    fn driver(&mut self) -> &mut Driver {
        if self.driver.is_none() {
            let (round, job) = (&self.round, &self.round.job);
            let (subject, handle) = (&job.subject, Handle::first_of(self.secret.expect("a first round has a client")));
            let header = Header {
                id: round.id.id,
                seed: round.id.seed,
                created_unix_ms: 0,
                server: job.env.name.clone(),
                principal: Owner::of(job.principal.as_ref()),
                method: subject.terms.method(),
                name: subject.terms.item.name().into(),
                revision: subject.terms.revision.clone(),
                arguments: subject.digest(&handle),
            };
            let sealed_secret = subject.terms.resumable.then(|| self.sealed_secret()).flatten();
            let identity = self.start.identity.map(|(_, digest)| Identity { digest, sealed_secret });
            let (arguments, ttl_ms) = (shortened_arguments(subject.shown_arguments()), milliseconds(subject.terms.ttl));
            let new = NewCall { address: round.address, header, arguments, created_us: 0, ttl_ms, identity };
            let mut driver = Driver::of_new(job.clone(), new, round.attempt);
            driver.has_seen_identical_calls = self.start.has_seen_identical_calls;
            self.driver = Some(driver.into());
        }
        self.driver.as_mut().expect("it has been made")
    }

    /// The key of the call's identity, if it notices repeats.
    fn identity_key(&self) -> Option<Digest> {
        let job = &self.round.job;
        let derive = || machine::identity_of(&job.env.name, job.principal.as_ref(), &job.subject);
        self.start.identity.or_else(|| job.subject.terms.notices_repeats.then(derive)).map(|(key, _)| key)
    }

    fn sealed_secret(&self) -> Option<[u8; 16]> {
        Some(machine::seal_secret(&self.identity_key()?, &self.round.address.0, self.secret?))
    }

    /// Tells the machine. If an identical call is in the way, this one takes a warning of that and tries again.
    async fn write(&mut self, news: &mut OwnedNews, mut by: Instant) -> Result<(), Unwritten> {
        let ran = matches!(news, OwnedNews::Suspended(..)).then(|| self.round.ran());
        for looks in 1.. {
            // A round that cannot be taken over or undone records nothing while it runs.
            if self.round.writes_as_it_goes || !matches!(news, OwnedNews::Alive(..)) {
                self.recorded.extend(self.round.take_unwritten());
            }
            let asking = self.round.awaited_question();
            let borrowed = match (&*news, &ran) {
                (OwnedNews::Alive(activity, also), _) => {
                    News::Alive { activity: activity.as_ref(), also: also.as_ref(), asking: asking.as_deref() }
                }
                (OwnedNews::Suspended(questions, task), Some(ran)) => {
                    News::Suspended { questions, ran, task: task.as_deref() }
                }
                (OwnedNews::Ended(end, is_delivered), _) => News::Ended { end, is_delivered: *is_delivered },
                (OwnedNews::Joined(sealed_secret), _) => News::Joined(*sealed_secret),
                _ => News::Halted,
            };
            self.driver();
            let driver = self.driver.as_mut().expect("it has been made");
            driver.rule = self.round.rule();
            // A call that asks in place is under way, and can no longer join another.
            driver.has_seen_identical_calls |= asking.is_some();
            let recorded = if matches!(borrowed, News::Halted) { &[] } else { &self.recorded[..] };
            let limit = match driver.apply_by(Input::Round(recorded, borrowed), by).await {
                Ok((Then::Done, _)) => break,
                Ok((Then::Ousted, _)) | Err(Trouble::Unreadable(_)) => return Err(Unwritten::Ousted),
                Ok(_) | Err(Trouble::Gone) => return Err(Unwritten::Gone),
                Err(Trouble::Store(error)) => return Err(Unwritten::Store(error)),
                Err(Trouble::AtLimit(limit @ (Limit::IdenticalCalls | Limit::IdenticalTasks))) => limit,
                Err(Trouble::AtLimit(limit)) => return Err(Unwritten::AtLimit(limit)),
            };
            Box::pin(self.look_at_identical_calls(limit == Limit::IdenticalTasks, news, looks)).await?;
            by = by.max(Instant::now() + PATIENCE / 2);
        }
        Ok(())
    }

    /// Finds a task to join, or else warns of an earlier call. If the store cannot say, the call is new.
    async fn look_at_identical_calls(
        &mut self,
        at_tasks: bool,
        news: &mut OwnedNews,
        looks: u32,
    ) -> Result<(), Unwritten> {
        const MOST_LOOKS: u32 = 8;
        let (round, key) = (self.round.clone(), self.identity_key().unwrap_or_default());
        let driver = self.driver();
        let label = Labels::identical(&driver.summary().identity.expect("it has the label").digest, at_tasks);
        let reviews = match &*news {
            OwnedNews::Suspended(at, _) if round.replay(|replay| replay.memory().has_personal_answers) => {
                Some(at.open.iter().map(|question| question.fingerprint).collect::<Vec<_>>())
            }
            _ => None,
        };
        let earlier = Earlier::read(&driver.env, label, if reviews.is_some() { Part::Whole } else { Part::Card }).await;
        driver.has_seen_identical_calls = true;
        if at_tasks {
            let total = earlier.as_ref().ok().map(|earlier| earlier.total).filter(|_| looks < MOST_LOOKS);
            driver.identical_tasks_seen = total.unwrap_or(u32::MAX.into());
        }
        let mut earlier = earlier.unwrap_or_default();
        earlier.calls.retain(|call| call.address != round.address);
        let joins = match (&*news, &reviews) {
            (OwnedNews::Suspended(_, Some(_)), reviews) => reviews.as_deref().map_or(Joins::Any, Joins::WithReviews),
            _ => Joins::Unanswered,
        };
        let repeat = machine::repeat(&earlier.calls, earlier.has_unreadable, &key, joins, driver.now_ms());
        let is_warned = round.replay(|replay| replay.is_warned());
        if repeat.warning.is_some() && (!is_warned || repeat.task.is_some()) {
            round.job.observe(repeat.newest.as_ref(), EventKind::Repeated);
        }
        match (repeat.task, repeat.warning.filter(|_| !is_warned), news) {
            (Some(task), ..) => return Err(Unwritten::Repeats(task)),
            (_, Some(warning), OwnedNews::Suspended(at, _)) => round.replay(|replay| replay.warn_at(at, warning)),
            (_, Some(warning), OwnedNews::Alive(_, grant)) => {
                *grant = None;
                round.replay(|replay| replay.warn(warning));
            }
            _ => {}
        }
        Ok(())
    }

    /// Makes one last try at the closing write, and otherwise gives up the lease, so that nobody waits it out.
    pub async fn halt(&mut self) {
        let by = Instant::now() + BRIEFLY;
        if let Some(mut news @ OwnedNews::Ended(..)) = self.unwritten.take()
            && self.write(&mut news, by).await.is_ok()
        {
            return;
        }
        if self.driver.as_ref().is_some_and(|driver| driver.may_be_stored()) {
            self.write(&mut OwnedNews::Halted, by).await.ok();
        }
    }

    /// Returns whether the request was still there to hear it.
    fn report(&mut self, report: Report) -> bool {
        self.request.take().is_some_and(|request| request.send(report).is_ok())
    }

    /// Has the request see for itself how the call stands, as a duplicate would.
    fn leave_to_request(&mut self) {
        self.place = None;
        if let Some(driver) = self.driver.take() {
            self.report(Report::Decided(driver, Ok(Then::Again)));
        }
    }
}
