//! Joins a request to a task: by the extension's methods, by `wait_for_task`, or by the call that became it.

mod unattended;
mod wait_tool;

use std::{sync::Arc, time::Duration};

use rmcp::model::{ErrorCode, ErrorData};
use serde_json::json;

pub use self::wait_tool::{WAIT_FOR_TASK, WaitTool};
use super::{Offer, Replica, lack_of_scopes};
use crate::{
    call::{Arrival, Poll, Polling, Response, Resume, Sight, Trouble},
    error::Failure,
    fleet::tasks::Waiter,
    item::ItemKind,
    items::Endpoint,
    json::RawJson,
    log::{Address, CallId, Handle, TaskId, format::Owner},
    observe::{EventKind, Refusal},
    protocol::TASKS,
    reply::{Final, Reply, TaskReport},
    report::Witness,
    request::Request,
    subject::{Subject, Terms},
};

/// The refusal of a client that has not declared the Tasks extension, for something that `needs` it.
pub fn lack_of_tasks(needs: &str) -> Failure {
    Failure::new(format!(
        "{needs} needs the Tasks extension ({TASKS}) on protocol 2026-07-28, and this client has not declared it."
    ))
    .code(ErrorCode::MISSING_REQUIRED_CLIENT_CAPABILITY)
    .data(json!({"requiredCapabilities": {"extensions": {TASKS: {}}}}))
}

/// One request's dealings with one task. It can be dropped at any point, and the task goes on.
pub struct Follower {
    replica: Arc<Replica>,
    request: Arc<Request>,
    arrival: Arrival,
    /// Present once the task has been found.
    poll: Option<Poll>,
    /// Present if the request waits for the task's result. It is registered before any round starts, so that it cannot
    /// miss the result.
    waiter: Option<Waiter>,
    /// The task's time to live, if the client is to be given the task itself and not only its result.
    hands_out: Option<Duration>,
}

/// The round that this request has started may go on for hours, and must send it nothing more.
impl Drop for Follower {
    fn drop(&mut self) {
        self.request.close_way_back();
    }
}

impl Follower {
    fn new(offer: Offer<'_>, arrival: Arrival, waits: bool) -> Box<Self> {
        let (replica, request) = (offer.replica.clone(), offer.request.clone());
        let waiter = waits.then(|| replica.env.tasks.register_waiter(arrival.id.address().key()));
        if !waits {
            request.close_way_back();
        }
        Box::new(Self { replica, request, arrival, poll: None, waiter, hands_out: None })
    }

    /// Follows the task that a tool's call has become or joined, and starts the task's round if one is due.
    pub async fn of_call(offer: Offer<'_>, terms: &Terms, arrival: Arrival) -> Box<Self> {
        // A result that is not kept can only be waited for.
        let takes_tasks = offer.request.takes_tasks;
        let mut follower = Self::new(offer, arrival, !takes_tasks || !terms.keeps_result);
        follower.hands_out = takes_tasks.then_some(terms.task_ttl);
        // A failure is ignored here. The client must get its task's id in any case, and its next poll will meet the
        // same trouble.
        follower.advance().await.ok();
        follower
    }

    async fn find(&mut self) -> Result<(), Trouble> {
        if self.poll.is_none() {
            self.poll =
                Some(Offer { replica: &self.replica, request: &self.request }.find_task(self.arrival.id).await?);
        }
        Ok(())
    }

    async fn advance(&mut self) -> Result<&Poll, Trouble> {
        self.find().await?;
        let poll = self.poll.as_mut().expect("it has been found");
        poll.advance(&mut self.arrival.wishes).await?;
        Ok(poll)
    }

    /// The task, its result, its questions, or the tool error that says to go on waiting.
    pub async fn reply(&mut self) -> Reply {
        let waited = match self.waiter.is_some() {
            true => Some(self.wait().await),
            false => None,
        };
        match (waited, self.hands_out) {
            (Some(Reply::Final(reply)), _) if !Poll::is_pending(&reply) => reply.into(),
            (_, Some(ttl)) => Reply::Task(
                self.poll.as_ref().map_or_else(|| TaskReport::unseen(self.arrival.id, ttl), Poll::seed).into(),
            ),
            (waited, None) => waited.expect("a client that is not given the task waits for it"),
        }
    }

    async fn wait(&mut self) -> Reply {
        match (self.find().await, &mut self.poll, &mut self.waiter) {
            (Err(trouble), ..) => trouble.tell(&self.arrival).into(),
            (Ok(()), Some(poll), Some(waiter)) => poll.wait(&mut self.arrival, waiter).await,
            _ => unreachable!("it has been found, and is waited for"),
        }
    }

    /// Takes a legacy client's answer. The task is found afresh, since `request` has the scopes that came with it.
    pub fn respond(&mut self, request: Arc<Request>, resume: Resume) {
        self.arrival.respond(Handle::parse(&resume.handle).expect("the handle is the engine's own"), resume.responses);
        (self.request, self.poll) = (request, None);
    }

    fn asking(&self) -> &Poll {
        self.poll.as_ref().expect("a task that has asked has been found")
    }

    /// How long a legacy client's request is held open for an answer.
    pub fn question_ttl(&self) -> Duration {
        self.asking().subject().terms.ttl
    }

    /// Ends a legacy request whose question stays open in the task.
    pub async fn leave_question(&self, why: String) -> Final {
        let obstacle = format!("{}. The question will be asked again.", why.trim_end_matches('.'));
        self.asking().pending(Some(obstacle)).await
    }
}

/// # The extension's methods
impl Offer<'_> {
    pub async fn get_task(self, id: &str) -> Result<TaskReport, ErrorData> {
        let mut follower = self.follow(id, |_| {})?;
        let reporting = async { follower.advance().await?.report().await };
        reporting.await.map_err(|trouble| trouble.into_failure().into())
    }

    /// Serves `tasks/update`. The responses are filed under the keys that `tasks/get` gave their questions.
    pub async fn update_task(self, id: &str, responses: Vec<(String, Response)>) -> Result<(), ErrorData> {
        let mut follower = self.follow(id, |arrival| arrival.wishes.responses = responses)?;
        follower.advance().await.map(drop).map_err(|trouble| trouble.into_failure().into())
    }

    pub async fn cancel_task(self, id: &str) -> Result<(), ErrorData> {
        let mut follower = self.follow(id, |arrival| arrival.wishes.cancels = true)?;
        match follower.advance().await.err() {
            // Once the cancellation is in the log, any poll can do the rest.
            Some(trouble) if follower.arrival.wishes.cancels => Err(trouble.into_failure().into()),
            _ => Ok(()),
        }
    }

    fn follow(self, id: &str, bring: impl FnOnce(&mut Arrival)) -> Result<Box<Follower>, Failure> {
        let mut arrival = Arrival::at(self.read_task_id(id).map_err(Trouble::into_failure)?);
        bring(&mut arrival);
        Ok(Follower::new(self, arrival, false))
    }

    fn read_task_id(self, id: &str) -> Result<TaskId, Trouble> {
        TaskId::parse(id).ok_or_else(|| self.refuse_task(None, Refusal::UnknownHandle))
    }

    /// The event names `wait_for_task`, since nothing may be known of the task's own tool.
    fn refuse_task(self, call: Option<CallId>, reason: Refusal) -> Trouble {
        let (reporter, item, caller) =
            (&self.replica.env.reporter, &self.replica.wait_tool.item, self.request.principal.as_ref());
        Witness { reporter, call: call.as_ref(), item, caller, visitor: None, arguments: None }
            .observe(EventKind::Refused(reason));
        Trouble::Unknown
    }

    async fn find_task(self, id: TaskId) -> Result<Poll, Trouble> {
        self.replica.ensure_started().await.map_err(Trouble::HeldUp)?;
        let address = id.address();
        let sight = self.replica.sights.look(address).await.map_err(|unseen| match Trouble::from(unseen) {
            Trouble::Unknown => self.refuse_task(None, Refusal::UnknownHandle),
            other => other,
        })?;
        let header = &sight.log.header;
        let relayed = match &self.replica.upstream {
            // A stranger's poll is refused below, and must not reach the upstream.
            Some(upstream) if Owner::is(header.principal.as_ref(), self.request.principal.as_ref()) => {
                let finding = Box::pin(self.find_upstream(upstream, header.method, &header.name, false));
                finding.await.map_err(Trouble::HeldUp)?
            }
            _ => None,
        };
        self.poll(Some(id), address, sight, relayed)
    }

    /// Checks that the task is the caller's, and that the caller could call its tool now.
    fn poll(
        self,
        id: Option<TaskId>,
        address: Address,
        sight: Arc<Sight>,
        relayed: Option<Arc<Endpoint>>,
    ) -> Result<Poll, Trouble> {
        let (replica, request) = (self.replica.clone(), self.request.clone());
        let header = &sight.log.header;
        if header.server != replica.env.name {
            return Err(self.refuse_task(Some(CallId::of(header)), Refusal::OtherServer));
        } else if !Owner::is(header.principal.as_ref(), request.principal.as_ref()) {
            return Err(self.refuse_task(Some(CallId::of(header)), Refusal::OtherPrincipal));
        }
        let endpoint = relayed.or_else(|| replica.catalog.read().get(ItemKind::Tool, &header.name).cloned());
        let Some(endpoint) = endpoint.filter(|endpoint| self.includes(endpoint)) else {
            let message =
                format!("The task's tool `{}` is not available now. That has not ended the task.", header.name);
            return Err(Trouble::Refused(Failure::new(message).code(ErrorCode::INVALID_PARAMS)));
        };
        if self.lacks_a_scope(&endpoint) {
            return Err(Trouble::Refused(lack_of_scopes(&header.name, &endpoint.scopes)));
        }
        let polling = Polling {
            env: replica.env.clone(),
            sights: replica.sights.clone(),
            request: request.clone(),
            client: self.client(),
            subject: Subject::bare(endpoint.terms.clone(), header.name.clone()),
            job: Box::new(move |mut subject: Subject, task| {
                subject.params =
                    subject.params.map(|params| params.with("_meta", request.meta.text().parse::<RawJson>().ok()));
                let request = &Arc::new(request.cancelled_by(task.stop.clone()));
                let mut job = Offer { replica: &replica, request }.job(endpoint.clone(), subject.into(), true);
                (job.mark, job.task) = (job.mark_as_task(), Some(task.into()));
                Arc::new(job)
            }),
        };
        Ok(Poll::new(polling.into(), id, address, sight))
    }
}
