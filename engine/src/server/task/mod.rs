//! Joins a request to a task: by the extension's methods, by `wait_for_task`, or by the call that became it.

mod wait_tool;

use rmcp::model::{ErrorCode, ErrorData};

pub use self::wait_tool::{WAIT_FOR_TASK, WaitTool, keyed};
use super::Offer;
use crate::{
    call::{Poll, TaskTrouble},
    driver::{Actor, Driver, Part, Trouble},
    error::Failure,
    item::ItemKind,
    log::{
        CallId, TaskId,
        format::{Method, Owner},
    },
    machine::{Response, Visit},
    observe::{EventKind, Refusal},
    reply::TaskReport,
    report::CallReporter,
    runner::Code,
    storage::deadline,
    subject::Subject,
    upstream::Purpose,
};

/// # The extension's methods
impl Offer<'_> {
    pub async fn get_task(self, id: &str) -> Result<TaskReport, ErrorData> {
        let mut poll = self.poll(id, Visit::default()).await?;
        let reporting = async {
            poll.advance().await?;
            poll.report().await
        };
        reporting.await.map_err(|trouble| trouble.into_failure().into())
    }

    /// Serves `tasks/update`. The responses are filed under the keys that `tasks/get` gave their questions.
    pub async fn update_task(self, id: &str, responses: Vec<(String, Response)>) -> Result<(), ErrorData> {
        let mut poll = self.poll(id, Visit { responses, ..Visit::default() }).await?;
        poll.advance().await.map_err(|trouble| trouble.into_failure().into())
    }

    pub async fn cancel_task(self, id: &str) -> Result<(), ErrorData> {
        let mut poll = self.poll(id, Visit { cancels: true, ..Visit::default() }).await?;
        match poll.advance().await.err() {
            // Once the cancellation is in the log, the waker can do the rest.
            Some(trouble) if poll.has_yet_to_cancel() => Err(trouble.into_failure().into()),
            _ => Ok(()),
        }
    }

    async fn poll(self, id: &str, visit: Visit) -> Result<Box<Poll>, Failure> {
        let finding = async { self.find_task(self.read_task_id(id)?, visit).await };
        finding.await.map(|poll| poll.waits(false)).map_err(TaskTrouble::into_failure)
    }

    fn read_task_id(self, id: &str) -> Result<TaskId, TaskTrouble> {
        TaskId::parse(id).ok_or_else(|| self.refuse_task(None, Refusal::UnknownHandle))
    }

    /// The event names `wait_for_task`, since nothing may be known of the task's own tool.
    fn refuse_task(self, call: Option<CallId>, reason: Refusal) -> TaskTrouble {
        let (reporter, item, caller) =
            (&self.replica.env.reporter, &self.replica.wait_tool.item, self.request.principal.as_ref());
        CallReporter { reporter, call: call.as_ref(), item, caller, visitor: None, arguments: None, rule: None }
            .observe(EventKind::Refused(reason));
        TaskTrouble::Unknown
    }

    /// Reads a task's card. A call that is no task, or whose log has gone, is reported as `Gone`.
    async fn load_task(self, id: TaskId) -> Result<Driver, Trouble> {
        let driver = Driver::load(&self.replica.env, id.address(), Part::Card, Actor::Nobody, deadline()).await?;
        Some(driver).filter(|driver| driver.summary().task().is_some() && driver.call.log_len > 0).ok_or(Trouble::Gone)
    }

    /// Checks that the task is the caller's, and that the caller could call its tool now.
    pub(super) async fn find_task(self, id: TaskId, visit: Visit) -> Result<Box<Poll>, TaskTrouble> {
        self.replica.ensure_started().await.map_err(TaskTrouble::HeldUp)?;
        let driver = self.load_task(id).await.map_err(|trouble| match trouble {
            Trouble::Gone => self.refuse_task(None, Refusal::UnknownHandle),
            other => other.into(),
        })?;
        let task = driver.summary();
        if !self.replica.env.labels.is_own(task) {
            return Err(self.refuse_task(Some(driver.call.id()), Refusal::OtherServer));
        } else if !Owner::is(task.owner.as_ref(), self.request.principal.as_ref()) {
            return Err(self.refuse_task(Some(driver.call.id()), Refusal::OtherPrincipal));
        }
        let code = self.code_of_task(&task.name, &task.revision).await?;
        Ok(Poll::new(code, self.request, id, driver.into(), visit))
    }

    /// The code of a task's tool, if the caller may use that now. Its rounds take their arguments from the log.
    pub(super) async fn code_of_task(self, tool: &str, revision: &Option<String>) -> Result<Code, TaskTrouble> {
        let relayed = match &self.replica.upstream {
            Some(upstream) => {
                let finding = Box::pin(self.find_upstream(upstream, Method::CallTool, tool, Purpose::Poll));
                finding.await.map_err(TaskTrouble::HeldUp)?
            }
            None => None,
        };
        let endpoint = relayed.or_else(|| self.replica.catalog.read().get(ItemKind::Tool, tool).cloned());
        let Some(endpoint) = endpoint.filter(|endpoint| self.includes(endpoint)) else {
            let message = format!("The task's tool `{tool}` is not available now. That has not ended the task.");
            return Err(TaskTrouble::Refused(Failure::new(message).code(ErrorCode::INVALID_PARAMS)));
        };
        let endpoint = self.in_revision(endpoint, Some(revision)).map_err(TaskTrouble::Refused)?;
        let subject = Subject::bare(endpoint.terms.clone(), tool.into());
        Ok(self.code(endpoint, subject.into(), true))
    }
}
