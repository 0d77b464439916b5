//! A request with a handle: it finds its round, and claims it or waits for whoever did.

mod claim;
mod doubt;
mod wait;

use std::sync::Arc;

use rmcp::model::ErrorCode;
use tokio::time::{Instant, timeout};

use super::{
    Arrival, Reached, Response, Resume,
    watcher::{RoundWatchers, Sighting, Watcher},
};
use crate::{
    admission::StreamPlace,
    ending::{Cause, Ending, NoRoom, Ran},
    error::Failure,
    fleet::watchers::Finding,
    log::{
        Address, CallId, Handle, RoundId, TaskId,
        format::{Header, Owner},
        state::{CallState, Status},
    },
    observe::{EventKind, Refusal},
    reply::{Final, Reply},
    request::{KEEP_ALIVE, Request},
    runner::Job,
    storage::{BRIEFLY, Logs, Unseen, deadline, read_log},
};

pub struct Visit<'a> {
    watchers: &'a RoundWatchers,
    job: Arc<Job>,
    logs: Arc<dyn Logs>,
    request: &'a Request,
    address: Address,
    key: String,
    handle: Handle,
    responses: Vec<(String, Response)>,
    /// Known once the log's header has been seen.
    id: Option<CallId>,
    /// Whether this request has seen its round claimed, by itself or by another.
    saw_claim: bool,
    has_run_a_round: bool,
    /// Whether the request brought no handle, and came to this call by repeating it.
    is_repeat: bool,
    /// The place among the replica's streams, taken when the request first has to wait.
    stream: Option<StreamPlace>,
    /// Shared by a read and the claim after it, so that a failing store is reported promptly.
    store_deadline: Instant,
    url_deadline: Instant,
}

enum Next {
    /// See where the round stands.
    Look,
    Wait(Arc<Header>, Finding<Arc<Sighting>>),
    Reply(Reply),
    /// The call's final reply, which says for certain what it did. The call leaves its mark before this is sent.
    Result(Reply),
    /// The call is a task, and the handle is for one of the task's rounds, or the one that made it.
    Task,
    /// The call has ended by joining this task.
    Join(TaskId),
}

impl From<Final> for Next {
    fn from(reply: Final) -> Self {
        Self::Reply(reply.into())
    }
}

fn refuse_handle(job: &Job, id: Option<&CallId>, reason: Refusal) -> Final {
    job.observe(id, EventKind::Refused(reason));
    bad_handle()
}

/// Every bad handle gets the same error, so that it tells nothing of other people's calls.
pub fn bad_handle() -> Final {
    let message =
        "The requestState is unknown, has expired, or belongs to another call. Start the call again without it.";
    Final::Error(Failure::new(message).code(ErrorCode::INVALID_PARAMS).into())
}

impl<'a> Visit<'a> {
    pub async fn serve(
        watchers: &'a RoundWatchers,
        job: Arc<Job>,
        logs: Arc<dyn Logs>,
        request: &'a Request,
        resume: Resume,
    ) -> Reached {
        let Some(handle) = Handle::parse(&resume.handle) else {
            return refuse_handle(&job, None, Refusal::UnknownHandle).into();
        };
        Self { responses: resume.responses, ..Self::new(watchers, job, logs, request, handle) }.follow(Next::Look).await
    }

    pub fn new(
        watchers: &'a RoundWatchers,
        job: Arc<Job>,
        logs: Arc<dyn Logs>,
        request: &'a Request,
        handle: Handle,
    ) -> Self {
        // A legacy call waits only briefly, since the transport needs control back in time to send progress and to
        // notice a timeout.
        let url_wait = if request.version.is_legacy() { KEEP_ALIVE.min(job.ttl()) } else { job.env.timing.url_wait };
        let address = handle.address();
        Self {
            watchers,
            job,
            logs,
            request,
            address,
            key: address.key(),
            handle,
            responses: Vec::new(),
            id: None,
            saw_claim: false,
            has_run_a_round: false,
            is_repeat: false,
            stream: None,
            store_deadline: deadline(),
            url_deadline: Instant::now() + url_wait,
        }
    }

    /// Takes over the interrupted round of a call that this request repeats. `None` if the log has
    /// moved on first.
    pub async fn adopt(mut self, log: Box<CallState>) -> Option<Reached> {
        if let Some(refusal) = self.refuse_stranger(&log.header) {
            return Some(refusal.into());
        }
        (self.saw_claim, self.is_repeat) = (true, true);
        match self.take_over(log).await {
            Next::Look if !self.has_run_a_round => None,
            next => Some(self.follow(next).await),
        }
    }

    async fn follow(&mut self, mut next: Next) -> Reached {
        loop {
            next = match next {
                Next::Look => self.look().await,
                Next::Wait(header, finding) => Box::pin(self.wait(header, finding)).await,
                // The round has recorded that the client will open a page, and has nothing more to ask.
                // So this request goes on to the next round, and waits there for the page's completion.
                Next::Reply(Reply::InputRequired { requests, .. }) if requests.is_empty() && self.saw_claim => {
                    (self.handle, self.saw_claim) = (self.handle.next(), false);
                    self.responses.clear();
                    Next::Look
                }
                Next::Reply(reply) => return reply.into(),
                Next::Result(reply) => {
                    self.leave_mark().await;
                    return reply.into();
                }
                Next::Join(task) => return Reached::Task(Arrival::joining(task)),
                Next::Task => return Reached::Task(Arrival::with(self.handle, std::mem::take(&mut self.responses))),
            };
        }
    }

    /// Takes the call out of its mark, but only if the client is still connected. A client that misses the result may
    /// call again, and must then be noticed. A slow store holds the result up only briefly.
    async fn leave_mark(&self) {
        if let (Some(mark), Some(id), false) = (self.job.mark.clone(), self.id, self.request.cancel.is_cancelled()) {
            timeout(BRIEFLY, self.job.env.admission.spawn(async move { mark.leave(&id).await })).await.ok();
        }
    }

    async fn look(&mut self) -> Next {
        if let Some((header, finding)) = self.watchers.find(&self.watcher().name()) {
            return self.refuse_stranger(&header).map_or(Next::Wait(header, finding), Next::from);
        }
        self.store_deadline = deadline();
        let log = match read_log(&*self.logs, &self.key, self.store_deadline).await {
            Ok(log) => log,
            Err(unseen) => return self.unseen(unseen),
        };
        if let Some(refusal) = self.refuse_stranger(&log.header) {
            return refusal.into();
        }
        let is_of_task = |round: RoundId| log.task.as_ref().is_some_and(|task| round.number >= task.since);
        if matches!(log.status(self.handle.round), Status::Unknown) && !is_of_task(self.handle.round) {
            self.fall_back_to_doubt(&log);
        }
        match log.status(self.handle.round) {
            _ if is_of_task(self.handle.round) => {
                self.see_claim_of_task(&log);
                Next::Task
            }
            // This request saw a claim that the store has lost without changing its epoch. Claiming again could run the
            // tool twice.
            Status::Waiting if self.saw_claim && !log.is_in_doubt() => self.unseen(Unseen::Vanished),
            Status::Unknown => self.unseen(Unseen::Vanished),
            Status::Waiting => self.claim(log).await,
            Status::Running(_) => self.watch(Arc::new(log.header.clone()), Some(log)),
            Status::Closed(closed) => {
                self.see_claim();
                self.kept_reply(closed)
            }
        }
    }

    /// Counts the request as a duplicate, unless its handle is for the round in which the task is waiting.
    fn see_claim_of_task(&mut self, log: &CallState) {
        if !matches!(log.status(self.handle.round), Status::Waiting) {
            self.see_claim();
        }
    }

    fn watcher(&self) -> Watcher {
        let (logs, key, lease) = (self.logs.clone(), self.key.clone(), self.job.env.timing.lease);
        Watcher { logs, key, round: self.handle.round, lease, ends_at_progress: false }
    }

    /// Refuses a request that is not the call's own.
    fn refuse_stranger(&mut self, header: &Header) -> Option<Final> {
        let Job { env, subject, principal, .. } = &*self.job;
        let id = self.id.insert(CallId::of(header));
        let reason = if header.server != env.name {
            Refusal::OtherServer
        } else if !Owner::is(header.principal.as_ref(), principal.as_ref()) {
            Refusal::OtherPrincipal
        } else if header.method != subject.terms.method() || header.name != subject.terms.item.name() {
            Refusal::OtherItem
        } else if header.revision != subject.terms.revision {
            Refusal::OtherRevision
        } else if header.arguments != subject.digest(&self.handle) {
            Refusal::OtherArguments
        } else {
            return None;
        };
        Some(refuse_handle(&self.job, Some(id), reason))
    }

    fn unseen(&self, why: Unseen) -> Next {
        match why {
            Unseen::Vanished if self.saw_claim => {
                self.observe(EventKind::Interrupted);
                self.tell(Cause::RunnerLost, Ran::Unknown)
            }
            Unseen::Vanished if self.request.version.is_legacy() => self.tell(Cause::LogLost, Ran::Unknown),
            Unseen::Vanished => refuse_handle(&self.job, self.id.as_ref(), Refusal::UnknownHandle).into(),
            Unseen::Unreadable(why) => {
                tracing::error!(key = self.key, %why, "a call's log cannot be read");
                self.refuse(Refusal::UnreadableLog, Cause::UnreadableLog(why), Ran::Unknown)
            }
            Unseen::StoreFailed(trouble) if self.saw_claim => {
                self.tell(Cause::StoreFailedWhileWaiting(trouble), Ran::Unknown)
            }
            Unseen::StoreFailed(trouble) => {
                self.refuse(Refusal::StoreFailed, Cause::StoreFailed(trouble), Ran::Unknown)
            }
        }
    }

    fn observe(&self, kind: EventKind<'_>) {
        self.job.observe(self.id.as_ref(), kind);
    }

    fn tell(&self, cause: Cause, ran: Ran) -> Next {
        self.ending(cause, ran).into()
    }

    fn ending(&self, cause: Cause, ran: Ran) -> Final {
        let mut hearer = self.job.hearer(self.id.as_ref());
        hearer.has_run_a_round |= self.has_run_a_round;
        Ending { cause, ran }.tell(&hearer)
    }

    fn refuse(&self, reason: Refusal, cause: Cause, ran: Ran) -> Next {
        self.observe(EventKind::Refused(reason));
        self.tell(cause, ran)
    }

    /// Takes a place among the replica's streams. A legacy call needs none here, since it took one when it first asked.
    fn take_stream(&mut self) -> Result<(), NoRoom> {
        if self.stream.is_none() && !self.request.version.is_legacy() {
            self.stream = Some(self.job.env.admission.stream()?);
        }
        Ok(())
    }
}
