//! A request with a handle: it claims its round, or waits for whoever did and gets that reply.

mod refusals;

use std::{sync::Arc, time::Duration};

use futures::future::OptionFuture;
use rmcp::model::ErrorCode;
use tokio::time::{Instant, sleep, sleep_until};

use super::{Poll, Reached, add_completions, follower::Follower, note_delivery, read_pages};
use crate::{
    admission::StreamPlace,
    ask::{self, InputRequests},
    driver::{Actor, Driver, Part, Trouble},
    ending::{Cause, NoRoom, Ran},
    error::Failure,
    log::{
        CallId, Handle, RoundId, TaskId,
        format::{Stage, Unreadable},
        state::{Closed, Status},
    },
    machine::{Response, Then, Visit, pages_among},
    observe::{EventKind, Refusal},
    reply::Final,
    request::{KEEP_ALIVE, Request},
    runner::{self, Code, Report},
    storage::{AGAIN_AFTER, PATIENCE, deadline},
};

/// The least that a modern request waits for a proxy's upstream, and the pause between tries.
const OUTAGE: Duration = Duration::from_secs(5);
const DURING_AN_OUTAGE: Duration = Duration::from_millis(250);

/// A handle, and the responses that came with it.
pub struct Resume {
    pub handle: String,
    pub responses: Vec<(String, Response)>,
    /// Whether a legacy client's time for every open question is over.
    pub times_out: bool,
}

impl std::fmt::Debug for Resume {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Resume").finish_non_exhaustive()
    }
}

pub struct Retry<'a> {
    code: Code,
    request: &'a Arc<Request>,
    handle: Handle,
    visit: Arc<Visit>,
    /// Known once the call has been read.
    id: Option<CallId>,
    has_run_a_round: bool,
    /// Whether the call was waiting when the machine was last asked.
    was_waiting: bool,
    /// The place among the replica's streams, taken when the request first has to wait.
    stream: Option<StreamPlace>,
    follower: Option<Box<Follower>>,
    began: Instant,
    /// Shared by a read and the claim after it, so that a failing store is reported promptly.
    store_deadline: Instant,
}

enum Next {
    Load,
    Decide(Box<Driver>),
    Hear(Report),
    Done(Reached),
}

impl<T: Into<Reached>> From<T> for Next {
    fn from(reached: T) -> Self {
        Self::Done(reached.into())
    }
}

/// Every bad handle gets the same error, so that it tells nothing of other people's calls.
pub fn bad_handle() -> Final {
    let message =
        "The requestState is unknown, has expired, or belongs to another call. Start the call again without it.";
    Final::Error(Failure::new(message).code(ErrorCode::INVALID_PARAMS).into())
}

impl<'a> Retry<'a> {
    pub fn new(code: Code, request: &'a Arc<Request>, handle: Handle) -> Self {
        let (visit, began) = (Visit { round: Some(handle.round), ..Visit::default() }.into(), Instant::now());
        let store_deadline = began + PATIENCE;
        Self {
            code,
            request,
            handle,
            visit,
            id: None,
            has_run_a_round: false,
            was_waiting: false,
            stream: None,
            follower: None,
            began,
            store_deadline,
        }
    }

    pub async fn serve(code: Code, request: &'a Arc<Request>, resume: Resume) -> Reached {
        let Some(handle) = Handle::parse(&resume.handle) else {
            code.job.observe(None, EventKind::Refused(Refusal::UnknownHandle));
            return bad_handle().into();
        };
        let mut retry = Self::new(code, request, handle);
        (retry.visit().responses, retry.visit().times_out) = (resume.responses, resume.times_out);
        retry.follow(Next::Load).await
    }

    /// Goes on from what a first round has reported.
    pub async fn hear(mut self, report: Report) -> Reached {
        match report {
            Report::Final(reply) => reply.into(),
            report => Box::pin(self.follow(Next::Hear(report))).await,
        }
    }

    /// Takes over the interrupted round of a call that this request repeats. `None` if someone else does so first.
    pub async fn adopt(mut self, mut driver: Box<Driver>) -> Option<Reached> {
        driver.read(Part::Whole, deadline()).await.ok()?;
        if self.refuse_stranger(&driver).is_some() {
            return None;
        }
        (self.visit().saw_claim, self.visit().is_repeat, self.store_deadline) = (true, true, deadline());
        match self.go_on(driver).await {
            Report::Decided(driver, Ok(then)) if !driver.has_opened_a_round && !matches!(then, Then::NoRoom(_)) => None,
            report => Some(self.follow(Next::Hear(report)).await),
        }
    }

    fn visit(&mut self) -> &mut Visit {
        Arc::make_mut(&mut self.visit)
    }

    async fn go_on(&self, driver: Box<Driver>) -> Report {
        runner::go_on(driver, &self.code, Some((self.visit.clone(), self.handle.secret)), self.store_deadline).await
    }

    async fn follow(&mut self, mut next: Next) -> Reached {
        loop {
            next = match next {
                Next::Load => self.load().await,
                Next::Decide(driver) if self.is_of_task(&driver) => self.go_to_task(driver),
                Next::Decide(driver) => {
                    if read_pages(&driver, self.request, &mut self.visit).await {
                        self.store_deadline = deadline();
                    }
                    self.was_waiting = driver.summary().state.stage == Stage::Waiting;
                    if driver.summary().state.is_asking && !self.request.version.is_legacy() {
                        self.follower.get_or_insert_with(|| Follower::of(&driver));
                    }
                    Next::Hear(self.go_on(driver).await)
                }
                Next::Hear(Report::Decided(driver, decided)) => Box::pin(self.act_on(driver, decided)).await,
                Next::Hear(Report::Asked { round, requests, ran, within }) => {
                    self.has_run_a_round = true;
                    self.ask(Handle { round, ..self.handle }.next(), requests, ran, within, false)
                }
                Next::Hear(Report::Final(reply)) => reply.into(),
                Next::Hear(Report::Joined(task)) => Box::pin(self.join(task)).await,
                Next::Hear(Report::Stopped) => self.tell(Cause::ReplicaStopped, Ran::Unknown),
                Next::Done(reached) => return reached,
            };
        }
    }

    async fn load(&mut self) -> Next {
        let (env, actor) = (&self.code.job.env, || Actor::Client(self.code.job.clone()));
        self.store_deadline = deadline();
        let watched = Driver::of_watched(env, &self.handle, actor());
        let is_watched = watched.is_some();
        let loaded = match watched {
            Some(driver) => Ok(driver),
            None => Driver::load(env, self.handle.address(), Part::Whole, actor(), self.store_deadline).await,
        };
        let driver = match loaded {
            Ok(driver) if driver.call.log.is_some() => Box::new(driver),
            Ok(_) => return self.tell_of_trouble(Trouble::Gone, None),
            Err(Trouble::Store(_)) if self.can_try_again() => {
                sleep(AGAIN_AFTER).await;
                return Next::Load;
            }
            Err(trouble) => return self.tell_of_trouble(trouble, None),
        };
        if let Some(refusal) = self.refuse_stranger(&driver) {
            return refusal.into();
        }
        let status = driver.call.log.as_ref().map(|log| log.status(self.handle.round));
        if self.is_of_task(&driver) && !matches!(status, Some(Status::Waiting)) {
            self.see_claim();
        }
        if is_watched { Next::Hear(Report::Decided(driver, Ok(Then::Wait))) } else { Next::Decide(driver) }
    }

    async fn act_on(&mut self, driver: Box<Driver>, decided: Result<Then, Trouble>) -> Next {
        self.id = Some(driver.call.id());
        if driver.has_opened_a_round || matches!(decided, Ok(Then::Again)) {
            self.visit().saw_claim = true;
        }
        self.follower.iter_mut().for_each(|follower| follower.has_answered |= driver.has_opened_a_round);
        let next = match decided {
            Err(trouble) => return self.tell_of_trouble(trouble, Some(&driver)),
            Ok(Then::Again) => {
                self.has_run_a_round = true;
                Next::Decide(driver)
            }
            Ok(Then::Reply(round, closed)) => self.give(&driver, round, closed).await,
            Ok(Then::Gone) => self.tell_of_trouble(Trouble::Gone, None),
            Ok(Then::Lost(cause)) => {
                self.see_claim();
                self.tell(cause, Ran::Unknown)
            }
            Ok(_) if driver.summary().task().is_some() => self.go_to_task(driver),
            Ok(Then::Wait) => self.wait(driver).await,
            Ok(Then::AwaitPages) => self.await_pages(driver).await,
            Ok(Then::NoRoom(NoRoom::Upstream)) if self.can_await_upstream() => {
                self.request.report_waiting().await;
                sleep(DURING_AN_OUTAGE).await;
                Next::Decide(driver)
            }
            Ok(Then::NoRoom(_)) if self.can_try_again() => {
                sleep(Duration::from_millis(20)).await;
                Next::Decide(driver)
            }
            Ok(Then::NoRoom(no_room)) if driver.summary().state.stage != Stage::Waiting => {
                self.refuse(Refusal::Limit, Cause::NoRoomToWait(no_room), Ran::Unknown)
            }
            Ok(Then::NoRoom(no_room)) => self.refuse(Refusal::Limit, Cause::NoRoom(no_room), driver.call.ran()),
            Ok(Then::OverLimit(cause)) => self.refuse(Refusal::Limit, cause, driver.call.ran()),
            Ok(other) => unreachable!("a retry is never told {other:?}"),
        };
        self.store_deadline = deadline();
        next
    }

    /// A legacy client cannot send its answer again, so its call waits a while for room, or for the store.
    fn can_try_again(&self) -> bool {
        let (env, request) = (&self.code.job.env, self.request);
        request.version.is_legacy()
            && !env.admission.closing().is_cancelled()
            && !request.cancel.is_cancelled()
            && self.began.elapsed() < env.timing.lease
    }

    /// The answer is not recorded meanwhile. A modern client can send it again, and a legacy one waits as long as its
    /// question would have.
    fn can_await_upstream(&mut self) -> bool {
        let (env, request) = (&self.code.job.env, self.request);
        let has_time = request.version.is_legacy() || self.began.elapsed() < env.timing.task_wait.max(OUTAGE);
        has_time
            && !env.admission.closing().is_cancelled()
            && !request.cancel.is_cancelled()
            && self.take_stream().is_ok()
    }

    async fn wait(&mut self, mut driver: Box<Driver>) -> Next {
        if let Err(no_room) = self.take_stream() {
            return self.refuse(Refusal::Limit, Cause::NoRoomToWait(no_room), Ran::Unknown);
        }
        self.see_claim();
        let (env, request) = (driver.env.clone(), self.request);
        self.follower.iter_mut().for_each(|follower| follower.is_waiting = true);
        let forwarding = OptionFuture::from(self.follower.as_mut().map(|follower| follower.forward(request)));
        // A proxied round outlasts a broken connection, and its request must stay to hear a later cancellation.
        let left = if self.code.job.subject.terms.item.is_proxied { request.calling_off() } else { &request.cancel };
        let changed = tokio::select! {
            biased;
            changed = driver.wait_for_change(false) => Some(changed),
            () = env.admission.halted().cancelled() => None,
            () = left.cancelled() => return self.tell(Cause::CancelledWhileWaiting, Ran::Unknown),
            Some(never) = forwarding => never,
        };
        if let Some(follower) = &mut self.follower {
            follower.is_waiting = false;
            follower.flush(request).await;
        }
        match changed {
            Some(Ok(())) => Next::Decide(driver),
            Some(Err(trouble)) => self.tell_of_trouble(trouble, None),
            None => self.tell(Cause::ReplicaStopped, Ran::Unknown),
        }
    }

    /// Nothing is claimed meanwhile, so the same handle can wait again at no cost.
    async fn await_pages(&mut self, driver: Box<Driver>) -> Next {
        if let Err(no_room) = self.take_stream() {
            return self.refuse(Refusal::Limit, Cause::NoRoomToWait(no_room), driver.call.ran());
        }
        let (env, ttl) = (&driver.env, driver.call.own_patience().unwrap_or(self.code.job.subject.terms.ttl));
        // A legacy call waits only briefly, since the transport must send progress and notice a timeout.
        let wait = if self.request.version.is_legacy() { KEEP_ALIVE.min(ttl) } else { env.timing.url_wait };
        let log = driver.call.log.as_ref().expect("pages are decided from the log");
        let enough = async {
            tokio::select! {
                biased;
                () = self.request.cancel.cancelled() => {}
                () = env.admission.closing().cancelled() => {}
                () = sleep_until(self.began + wait) => {}
            }
        };
        let completions = env.pages.await_completions(pages_among(log.open()).cloned().collect(), enough).await;
        if completions.is_empty() {
            let (requests, ran, within) = (InputRequests::new(), driver.call.ran(), driver.call.own_patience());
            return Reached::Questions { handle: self.handle, requests, ran, within, is_in_place: false }.into();
        }
        add_completions(log, self.request, &mut self.visit, completions).await;
        Next::Decide(driver)
    }

    /// Gives the reply of a round that has closed.
    async fn give(&mut self, driver: &Driver, round: RoundId, closed: Closed) -> Next {
        self.see_claim();
        let (handle, job) = (Handle { round, ..self.handle }, self.code.job.clone());
        let given = match closed {
            Closed::Suspended { requests, branch } => serde_json::from_str(&requests).map(|requests| {
                let is_in_place = driver.summary().state.stage != Stage::Waiting;
                self.ask(handle.next_in(branch), requests, driver.call.ran(), driver.call.own_patience(), is_in_place)
            }),
            Closed::Doubted { branch } => {
                let requests = ask::doubt(job.subject.doubt(), job.client.version, branch);
                Ok(self.ask(handle.next_in(Some(branch)), requests, driver.call.ran(), None, false))
            }
            Closed::Joined { sealed_secret } => Ok(self.join(handle.toggle_seal(sealed_secret)).await),
            Closed::BecameTask => Ok(self.go_to_task(driver.clone().into())),
            Closed::Ended(end) => {
                let mut driver = driver.clone();
                if driver.summary().is_undoing() && self.take_stream().is_ok() {
                    self.request.cancel.run_until_cancelled(Box::pin(driver.wait_for_undos())).await;
                }
                note_delivery(&driver, self.request).await;
                Final::of_kept(&end.kept, |failed| self.ending(Cause::ResultNotKept, Ran::Everything { failed }))
                    .map(|reply| reply.followed_by(driver.summary().undo_report()).into())
            }
        };
        given.unwrap_or_else(|_| self.tell_of_trouble(Unreadable::Damaged.into(), None))
    }

    /// A round that asks nothing has withdrawn its question, or recorded that the client will open a page. The request
    /// then goes on to the next round, and waits there.
    fn ask(
        &mut self,
        handle: Handle,
        requests: InputRequests,
        ran: Ran,
        within: Option<Duration>,
        is_in_place: bool,
    ) -> Next {
        if !requests.is_empty() {
            if !self.request.version.is_legacy() {
                self.request.close_client_channel();
            }
            return Reached::Questions { handle, requests, ran, within, is_in_place }.into();
        }
        let is_repeat = self.visit.is_repeat;
        (self.handle, self.visit) = (handle, Visit { round: Some(handle.round), is_repeat, ..Visit::default() }.into());
        Next::Load
    }

    async fn join(&self, task: [u8; 16]) -> Next {
        Poll::join(self.code.clone(), self.request, TaskId(task)).await.into()
    }

    fn is_of_task(&self, driver: &Driver) -> bool {
        let task = driver.call.log.as_ref().and_then(|log| log.task.as_ref());
        task.is_some_and(|task| self.handle.round.number >= task.since)
    }

    fn go_to_task(&mut self, driver: Box<Driver>) -> Next {
        let visit = Visit {
            responses: std::mem::take(&mut self.visit().responses),
            round: self.visit.round,
            ..Visit::default()
        };
        Reached::Task(Poll::new(self.code.clone(), self.request, TaskId(self.handle.secret), driver, visit)).into()
    }

    /// Counts the request as a duplicate, unless it has opened the round itself.
    fn see_claim(&mut self) {
        if !std::mem::replace(&mut self.visit().saw_claim, true) {
            self.observe(EventKind::Duplicate);
        }
    }

    /// Takes a place among the replica's streams. A legacy call needs none here, since it took one when it first asked.
    fn take_stream(&mut self) -> Result<(), NoRoom> {
        if self.stream.is_none() && !self.request.version.is_legacy() {
            self.stream = Some(self.code.job.env.admission.stream(self.code.job.principal.as_ref())?);
        }
        Ok(())
    }
}
