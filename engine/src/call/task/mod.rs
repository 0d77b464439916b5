//! A request that has reached a task. There is no queue: each poll gives the machine a visit, and then says how the
//! task stands.
//!
//! | File | Job |
//! |---|---|
//! | `report.rs` | Puts the task to a client with the extension |
//! | `wait.rs` | Waits for it on behalf of any other |

mod report;
mod wait;

use std::sync::Arc;

use rmcp::model::ErrorCode;

use super::{Reached, note_delivery, read_pages};
use crate::{
    admission::StreamPlace,
    ask::{self, InputRequests},
    driver::{Actor, Driver, Part, Trouble, Waiter},
    ending::{Cause, NoRoom, Ran},
    error::Failure,
    log::{
        TaskId,
        format::{End, Stage, TaskSummary, Unreadable},
        state::Closed,
    },
    machine::{Then, Visit},
    observe::{EventKind, Refusal},
    reply::Final,
    request::Request,
    runner::{self, Code, Report},
    storage::{deadline, trouble},
};

/// The key in a result's `_meta` of the task that is still to be waited for.
const PENDING_KEY: &str = "mrtr/task";

/// Why a poll cannot say how a task stands. None of these ends the task.
pub enum TaskTrouble {
    /// The task does not exist, or is someone else's. The caller is not told which.
    Unknown,
    /// The caller may not use the task's tool now.
    Refused(Failure),
    /// A later poll may get further.
    HeldUp(Failure),
}

impl From<Trouble> for TaskTrouble {
    fn from(why: Trouble) -> Self {
        match why {
            Trouble::Gone => Self::Unknown,
            Trouble::Unreadable(why) => {
                Self::HeldUp(Failure::new(format!("This replica cannot read the task's log ({why}).")))
            }
            Trouble::Store(error) => Self::HeldUp(Failure::new(trouble(&error))),
            Trouble::AtLimit(limit) => unreachable!("no write of a poll has the limit {limit:?}"),
        }
    }
}

impl TaskTrouble {
    fn damaged(_: serde_json::Error) -> Self {
        Trouble::from(Unreadable::Damaged).into()
    }

    pub fn into_failure(self) -> Failure {
        match self {
            Self::Refused(failure) | Self::HeldUp(failure) => failure,
            Self::Unknown => Failure::new(
                "The task is unknown: its id is wrong, it has expired, it belongs to another caller, or the server's \
                 store has lost it. If it was yours, check what it did before you call its tool again.",
            )
            .code(ErrorCode::INVALID_PARAMS),
        }
    }
}

/// One request's dealings with one task. Its futures can be dropped at any point, and whatever they have begun for the
/// task goes on.
pub struct Poll {
    code: Code,
    request: Arc<Request>,
    id: TaskId,
    driver: Box<Driver>,
    visit: Arc<Visit>,
    /// Whether the request came to the task by repeating its call.
    is_joining: bool,
    /// Whether a round was running at the last look.
    is_running: bool,
    /// Why the round that is due could not start here.
    no_room: Option<NoRoom>,
    /// Present if the request waits for the task's result. It is registered before any round starts, so that it cannot
    /// miss the result.
    waiter: Option<Waiter>,
    /// The place among the replica's streams, taken when the poll first has to wait.
    stream: Option<StreamPlace>,
    /// Whether another poll goes on with the same request.
    keeps_client_channel: bool,
}

/// The round that this request has started may go on for hours, and must send it nothing more.
impl Drop for Poll {
    fn drop(&mut self) {
        if !self.keeps_client_channel {
            self.request.close_client_channel();
        }
    }
}

impl Poll {
    /// The request must have been found to be the task's own.
    pub fn new(code: Code, request: &Arc<Request>, id: TaskId, mut driver: Box<Driver>, mut visit: Visit) -> Box<Self> {
        let job = &code.job;
        visit.caller = driver.summary().is_unattended().then(|| job.client.as_caller(job.principal.as_ref()));
        driver.actor = Actor::Client(job.clone());
        let (request, visit, (is_joining, is_running, no_room, waiter, stream)) =
            (request.clone(), visit.into(), Default::default());
        Box::new(Self {
            code,
            request,
            id,
            driver,
            visit,
            is_joining,
            is_running,
            no_room,
            waiter,
            stream,
            keeps_client_channel: false,
        })
    }

    /// Goes to the task of an identical call.
    pub(super) async fn join(code: Code, request: &Arc<Request>, id: TaskId) -> Reached {
        match Driver::load(&code.job.env, id.address(), Part::Card, Actor::Nobody, deadline()).await {
            Ok(driver) if driver.summary().task().is_some() => {
                let mut poll = Self::new(code, request, id, driver.into(), Visit::default());
                poll.is_joining = true;
                Reached::Task(poll)
            }
            Ok(_) => TaskTrouble::Unknown.tell(id, false).into(),
            Err(trouble) => TaskTrouble::from(trouble).tell(id, false).into(),
        }
    }

    /// Has the request wait for the result, or else send nothing more to its client.
    pub fn waits(mut self: Box<Self>, waits: bool) -> Box<Self> {
        match waits {
            true => self.waiter = Some(self.driver.env.waiters.register(&self.driver.key)),
            false => self.request.close_client_channel(),
        }
        self
    }

    /// Starts the round of the task that a tool's call has become or joined. A failure is ignored, since the client
    /// must get its task's id in any case, and its next poll will meet the same trouble.
    pub async fn start(self: Box<Self>) -> Box<Self> {
        // A result that is not kept can only be waited for.
        let waits = !self.request.takes_tasks || !self.code.job.subject.terms.keeps_result;
        let mut poll = self.waits(waits);
        poll.advance().await.ok();
        poll
    }

    pub fn id(&self) -> TaskId {
        self.id
    }

    pub fn code(&self) -> &Code {
        &self.code
    }

    /// Whether the request has a cancellation that is not recorded.
    pub fn has_yet_to_cancel(&self) -> bool {
        self.visit.cancels
    }

    fn task(&self) -> &TaskSummary {
        self.driver.summary().task().expect("only a task is polled")
    }

    /// Goes on until the task needs nothing more that this request can do.
    pub async fn advance(&mut self) -> Result<(), TaskTrouble> {
        let has_pages = self.task().awaits_pages || !self.visit.responses.is_empty();
        if has_pages && self.driver.call.log.is_none() {
            self.driver.read(Part::Whole, deadline()).await?;
        }
        read_pages(&self.driver, &self.request, &mut self.visit).await;
        let visit = Some((self.visit.clone(), self.id.0));
        let Report::Decided(driver, decided) = runner::go_on(self.driver.clone(), &self.code, visit, deadline()).await
        else {
            return Err(TaskTrouble::HeldUp(NoRoom::ShuttingDown.into()));
        };
        if driver.summary().task().is_none() {
            return Err(TaskTrouble::Unknown);
        }
        self.driver = driver;
        if self.driver.is_up_to_date() && (self.task().is_stopping || self.driver.summary().is_done()) {
            Arc::make_mut(&mut self.visit).cancels = false;
        }
        let (job, id) = (&self.code.job, self.driver.call.id());
        let refuse = |reason, failure| {
            job.observe(Some(&id), EventKind::Refused(reason));
            Err(TaskTrouble::HeldUp(failure))
        };
        (self.is_running, self.no_room) = match decided? {
            Then::Again => return Box::pin(self.advance()).await,
            Then::Wait => (true, None),
            Then::NoRoom(no_room) => (false, Some(no_room)),
            Then::OverLimit(cause) => {
                return refuse(Refusal::Limit, cause.describe(&job.subject.terms.item, job.client.version));
            }
            Then::OtherRevision => {
                let message = format!(
                    "This task was started by another revision of {}, so this replica cannot go on with it. If no \
                     replica can, cancel it to learn what has run.",
                    job.subject.terms.item
                );
                return refuse(Refusal::OtherRevision, Failure::new(message).code(ErrorCode::INVALID_PARAMS));
            }
            Then::Gone => return Err(TaskTrouble::Unknown),
            _ => (false, None),
        };
        self.visit = Visit { caller: self.visit.caller.clone(), ..Visit::default() }.into();
        Ok(())
    }

    /// What there is for the client, beyond the card.
    async fn news(&mut self) -> Result<TaskNews, TaskTrouble> {
        let has_ended = self.driver.summary().is_done() && !self.driver.summary().is_undoing();
        let is_asking = self.driver.summary().state.is_asking;
        let has_news = has_ended || (!self.task().questions.is_empty() && (!self.is_running || is_asking));
        let reply = if has_news { self.driver.last_reply().await? } else { None };
        let (job, summary) = (&self.code.job, self.driver.summary());
        let Some(task) = summary.task() else { return Err(TaskTrouble::Unknown) };
        let mut requests = match (reply, &self.driver.call.log) {
            (Some(Closed::Ended(end)), _) => return Ok(TaskNews::Ended(end)),
            (Some(Closed::Suspended { requests, .. }), _)
                if summary.state.stage == Stage::Waiting || summary.state.is_asking =>
            {
                serde_json::from_str(&requests).map_err(TaskTrouble::damaged)?
            }
            (Some(Closed::Doubted { branch }), Some(log)) if let Some(arguments) = &log.arguments => {
                let subject = job.subject.with_stored(arguments, log.extras.as_deref());
                ask::doubt(subject.map_err(TaskTrouble::damaged)?.doubt(), job.client.version, branch)
            }
            _ => InputRequests::new(),
        };
        requests.retain(|name, _| task.questions.contains(name));
        Ok(if requests.is_empty() { TaskNews::None } else { TaskNews::Questions(requests) })
    }

    fn kept_result(&self, end: &End) -> Result<Final, TaskTrouble> {
        let not_kept = |failed| {
            self.code.job.tell(Some(&self.driver.call.id()), Cause::TaskResultNotKept, Ran::Everything { failed })
        };
        let reply = Final::of_kept(&end.kept, not_kept).map_err(TaskTrouble::damaged)?;
        Ok(reply.followed_by(self.driver.summary().undo_report()))
    }

    /// Called just before the client is given the task's result.
    async fn fetch(&self, mut reply: Final) -> Final {
        self.code.job.observe(Some(&self.driver.call.id()), EventKind::TaskResultFetched);
        note_delivery(&self.driver, &self.request).await;
        // A handler may pass on another server's reply that has `PENDING_KEY`. It is removed, so that a final result
        // never looks like a pending one.
        if let (true, Final::Result(result)) = (wait::is_pending(&reply), &mut reply) {
            result.set_meta(PENDING_KEY, None);
        }
        reply
    }
}

enum TaskNews {
    None,
    /// By name, the questions that the client has yet to answer.
    Questions(InputRequests),
    Ended(Arc<End>),
}
