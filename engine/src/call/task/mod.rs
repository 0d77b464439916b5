//! A request's part in a task. There is no queue: each poll does whatever the task is waiting for and that
//! request can do, and then says how the task stands.
//!
//! | File | Job |
//! |---|---|
//! | `sight.rs` | Reads how a task stands, at a cost that does not grow with its age |
//! | `advance.rs`, `acts.rs` | Decide what a poll does, and do it |
//! | `report.rs` | Puts the task to a client with the extension |
//! | `wait.rs` | Waits for it on behalf of any other |

mod acts;
mod advance;
mod report;
mod sight;
mod wait;

use std::sync::Arc;

use mrtr_store::StoreError;
use rmcp::model::ErrorCode;
use tokio::time::timeout;

pub use self::sight::{Sight, Sights};
use super::{Response, doubt::doubt_question};
use crate::{
    admission::StreamPlace,
    ask::InputRequests,
    ending::{Cause, Ending, Hearer, NoRoom, Ran},
    error::Failure,
    log::{
        Address, CallId, Handle, TaskId,
        format::{Kept, OpenKind, Unreadable},
        state::{CallState, Closed},
        task::{TaskState, question_key},
    },
    observe::EventKind,
    replay::Client,
    reply::Final,
    report::Witness,
    request::Request,
    runner::{Environment, Job, TaskPart},
    storage::{BRIEFLY, Unseen, deadline, read_log, trouble},
    subject::Subject,
};

/// The key in a result's `_meta` of the task that is still to be waited for.
const PENDING_KEY: &str = "mrtr/task";

/// A request that has reached a task, with what it wants of that task.
pub struct Arrival {
    pub id: TaskId,
    pub wishes: Wishes,
    /// Whether the request came to it by repeating its call.
    is_joining: bool,
}

/// What a request brings to a task.
#[derive(Default)]
pub struct Wishes {
    /// Keyed by [`question_key`], so that each response can answer only the round that it was meant for.
    pub responses: Vec<(String, Response)>,
    /// Whether the request asks for a cancellation that has yet to be recorded.
    pub cancels: bool,
}

impl Arrival {
    pub fn at(id: TaskId) -> Self {
        Self { id, wishes: Wishes::default(), is_joining: false }
    }

    pub fn with(handle: Handle, responses: Vec<(String, Response)>) -> Self {
        let mut arrival = Self::at(TaskId(handle.secret));
        arrival.respond(handle, responses);
        arrival
    }

    pub(super) fn joining(id: TaskId) -> Self {
        Self { is_joining: true, ..Self::at(id) }
    }

    /// Takes responses by their questions' names, for the handle's round.
    pub fn respond(&mut self, handle: Handle, responses: Vec<(String, Response)>) {
        let keyed = responses.into_iter().map(|(name, response)| (question_key(&name, handle.round), response));
        self.wishes.responses = keyed.collect();
    }
}

/// Why a poll cannot say how a task stands. None of these ends the task.
pub enum Trouble {
    /// The task does not exist, or is someone else's. The caller is not told which.
    Unknown,
    /// The caller may not use the task's tool now.
    Refused(Failure),
    /// A later poll may get further.
    HeldUp(Failure),
}

impl From<Unseen> for Trouble {
    fn from(unseen: Unseen) -> Self {
        match unseen {
            Unseen::Vanished => Self::Unknown,
            Unseen::Unreadable(why) => {
                tracing::error!(%why, "a task's log cannot be read");
                Self::HeldUp(Failure::new(format!("This replica cannot read the task's log ({why}).")))
            }
            Unseen::StoreFailed(trouble) => Self::HeldUp(Failure::new(trouble)),
        }
    }
}

impl From<StoreError> for Trouble {
    fn from(error: StoreError) -> Self {
        Self::HeldUp(Failure::new(trouble(&error)))
    }
}

impl From<Unreadable> for Trouble {
    fn from(why: Unreadable) -> Self {
        Unseen::Unreadable(why).into()
    }
}

impl Trouble {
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

/// Makes the job for one of a task's rounds from its whole subject, with the polling request's credentials.
type JobMaker = Box<dyn Fn(Subject, TaskPart) -> Arc<Job> + Send + Sync>;

/// What the server gives a poll, once it has found that the request may use the task.
pub struct Polling {
    pub env: Arc<Environment>,
    pub sights: Arc<Sights>,
    pub request: Arc<Request>,
    pub client: Client,
    /// The task's tool, without the call's arguments.
    pub subject: Subject,
    pub job: JobMaker,
}

/// One request's poll of a task. Its futures can be dropped at any point, and whatever they have begun for the task
/// goes on.
pub struct Poll {
    polling: Arc<Polling>,
    /// Absent if no client polls, and the replica attends to the task by itself.
    id: Option<TaskId>,
    address: Address,
    key: String,
    call: CallId,
    sight: Arc<Sight>,
    /// Whether the task has to be looked at again before anything is decided.
    is_stale: bool,
    /// Why the round that is due could not be claimed here.
    no_room: Option<NoRoom>,
    /// The place among the replica's streams, taken when the poll first has to wait.
    stream: Option<StreamPlace>,
}

impl Poll {
    pub fn new(polling: Arc<Polling>, id: Option<TaskId>, address: Address, sight: Arc<Sight>) -> Self {
        let (key, call) = (address.key(), CallId::of(&sight.log.header));
        Self { polling, id, address, key, call, sight, is_stale: false, no_room: None, stream: None }
    }

    fn clients_id(&self) -> TaskId {
        self.id.expect("only a client is told of a task")
    }

    pub fn subject(&self) -> &Subject {
        &self.polling.subject
    }

    fn log(&self) -> &CallState {
        &self.sight.log
    }

    fn task(&self) -> &TaskState {
        self.sight.task()
    }

    fn witness(&self) -> Witness<'_> {
        let Polling { env, request, subject, .. } = &*self.polling;
        let (call, item, caller) = (Some(&self.call), &subject.terms.item, request.principal.as_ref());
        Witness { reporter: &env.reporter, call, item, caller, visitor: None, arguments: None }
    }

    fn observe(&self, kind: EventKind<'_>) {
        self.witness().observe(kind);
    }

    fn tell(&self, cause: Cause, ran: Ran) -> Final {
        let (subject, version) = (&self.polling.subject, self.polling.client.version);
        Ending { cause, ran }.tell(&Hearer {
            subject,
            version,
            call: Some(&self.call),
            is_resuming: true,
            has_run_a_round: true,
        })
    }

    /// The log with all that an outline leaves out.
    async fn whole_log(&self) -> Result<Box<CallState>, Trouble> {
        Ok(read_log(&*self.polling.sights.logs, &self.key, deadline()).await?)
    }

    /// The subject with the call's arguments, which may need a read of the whole log.
    async fn whole_subject(&self) -> Result<Subject, Trouble> {
        match self.task().arguments {
            Some(_) => self.subject_in(self.log()),
            None => self.subject_in(&*self.whole_log().await?),
        }
    }

    fn subject_in(&self, log: &CallState) -> Result<Subject, Trouble> {
        let text = log.task.as_ref().and_then(|task| task.arguments.as_deref()).ok_or(Trouble::Unknown)?;
        Ok(self.subject().with_stored(text, log.extras.as_deref()).map_err(|_| Unreadable::Damaged)?)
    }

    /// By name, the questions that a client has yet to answer.
    async fn questions(&self) -> Result<InputRequests, Trouble> {
        let (log, task) = (self.log(), self.task());
        if self.sight.beat().is_some() || task.can_go_on(log.open(), &[]) {
            return Ok(InputRequests::new());
        }
        let mut requests = match log.last_reply() {
            Closed::Suspended { requests, .. } => serde_json::from_str(requests).map_err(|_| Unreadable::Damaged)?,
            Closed::Doubted { branch } => {
                doubt_question(&self.whole_subject().await?, self.polling.client.version, *branch)
            }
            Closed::BecameTask | Closed::Joined { .. } | Closed::Finished { .. } => InputRequests::new(),
        };
        let mut awaited = task.unanswered(log.open());
        awaited.retain(|question| !matches!(question.kind, OpenKind::Url { consented: true, .. }));
        requests.retain(|name, _| awaited.iter().any(|question| question.name == *name));
        Ok(requests)
    }

    fn kept_result(&self, kept: &Kept) -> Result<Final, Trouble> {
        let not_kept = |failed| self.tell(Cause::TaskResultNotKept, Ran::Everything { failed });
        Ok(Final::of_kept(kept, not_kept).map_err(|_| Unreadable::Damaged)?)
    }

    /// Called just before the client is given the task's result. The call leaves its mark only if the client is still
    /// connected, since a client that misses the result may call again. A slow store holds the result up only briefly.
    async fn fetch(&self, mut reply: Final, knows_outcome: bool) -> Final {
        let Polling { env, request, subject: Subject { terms, .. }, .. } = &*self.polling;
        self.observe(EventKind::TaskResultFetched);
        if knows_outcome && terms.notices_repeats_as_task && !request.cancel.is_cancelled() {
            let leaving = async {
                let subject = self.whole_subject().await.ok()?;
                let (mark, call) = (env.marks.of(request.principal.as_ref(), &subject), self.call);
                env.admission.spawn(async move { mark.leave(&call).await }).await.ok()
            };
            timeout(BRIEFLY, leaving).await.ok();
        }
        // A handler may pass on another server's reply that has `PENDING_KEY`. It is removed, so that a final result
        // never looks like a pending one.
        if let (true, Final::Result(result)) = (Self::is_pending(&reply), &mut reply) {
            result.set_meta(PENDING_KEY, None);
        }
        reply
    }
}
