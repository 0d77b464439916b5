//! The built-in tool with which a client that lacks the Tasks extension follows a task.

use serde::Deserialize;
use serde_json::json;

use crate::{
    call::{Reached, Resume, bad_handle},
    driver::Trouble,
    handler::{Arguments, Reading},
    item::{Item, ItemKind},
    log::{Handle, TaskId, format::Method, task::question_key},
    machine::{Response, Visit},
    reply::Final,
    server::{Offer, Target},
    upstream::Purpose,
};

pub const WAIT_FOR_TASK: &str = "wait_for_task";

/// It is in no catalog, so guards and visibility predicates never see it.
pub struct WaitTool {
    pub item: Item,
    arguments: Arguments,
}

impl WaitTool {
    pub fn new(reading: Reading) -> Self {
        let schema = json!({
            "type": "object",
            "properties": {
                "task_id": {"type": "string", "description": "The id that the tool's reply gave"},
                "cancel": {"type": "boolean", "description": "Cancel the task first. Only if the user wants that"},
            },
            "required": ["task_id"],
        });
        let listing = json!({
            "name": WAIT_FOR_TASK,
            "title": "Wait for a task",
            "description": "Waits for a task that another tool has started, and gives that tool's result. If the task \
                has not ended in time, call this again. It never starts the work a second time.",
            "inputSchema": schema,
            // It is not read-only, since it can cancel a task, or start the next round of one.
            "annotations": {"readOnlyHint": false, "destructiveHint": false, "idempotentHint": true},
        });
        let arguments = Arguments::new(schema, Vec::new(), reading).expect("its schema is valid");
        Self { item: Item { kind: ItemKind::Tool, name: WAIT_FOR_TASK.into(), listing, is_proxied: false }, arguments }
    }
}

impl Offer<'_> {
    /// An upstream can have a tool of the same name, which then gets every id that is not this server's.
    pub(in crate::server) async fn is_for_wait_tool(self, target: &Target) -> bool {
        if target.name != WAIT_FOR_TASK || target.method != Method::CallTool || !self.replica.has_tasks() {
            return false;
        }
        let Some(upstream) = &self.replica.upstream else { return true };
        let deciding = async {
            if let Some(id) = target.arguments.get("task_id").and_then(|id| TaskId::parse(id.as_str()?))
                && !matches!(self.load_task(id).await, Err(Trouble::Gone))
            {
                return true;
            }
            matches!(self.find_upstream(upstream, target.method, WAIT_FOR_TASK, Purpose::Poll).await, Ok(None))
        };
        Box::pin(deciding).await
    }

    /// Gives the task to wait for, or a refusal.
    pub(in crate::server) async fn call_wait_tool(self, target: Target, resume: Option<Resume>) -> Reached {
        #[derive(Deserialize)]
        struct WaitArguments {
            task_id: String,
            #[serde(default)]
            cancel: bool,
        }

        let WaitTool { item, arguments: accepted } = &self.replica.wait_tool;
        let arguments = accepted.normalize(target.arguments);
        if let Err(failure) = accepted.check(item, &arguments) {
            return Final::tool_error(failure.message).into();
        }
        let WaitArguments { task_id, cancel } = WaitArguments::deserialize(arguments).expect("they fit the schema");
        let id = match self.read_task_id(&task_id) {
            Ok(id) => id,
            Err(unknown) => return Final::tool_error(unknown.into_failure().message).into(),
        };
        let mut visit = Visit { cancels: cancel, ..Visit::default() };
        if let Some(Resume { handle, responses, .. }) = resume {
            let Some(handle) = Handle::parse(&handle).filter(|handle| handle.secret == id.0) else {
                return bad_handle().into();
            };
            visit.responses = keyed(responses, handle);
        }
        self.wait_for(id, visit).await
    }

    pub(in crate::server) async fn wait_for(self, id: TaskId, visit: Visit) -> Reached {
        let cancels = visit.cancels;
        match self.find_task(id, visit).await {
            Ok(poll) => Reached::Task(poll.waits(true)),
            Err(trouble) => trouble.tell(id, cancels).into(),
        }
    }
}

/// Files responses under the keys that their questions have in the handle's round.
pub fn keyed(responses: Vec<(String, Response)>, handle: Handle) -> Vec<(String, Response)> {
    responses.into_iter().map(|(name, response)| (question_key(&name, handle.round), response)).collect()
}
