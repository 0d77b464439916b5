//! The built-in tool with which a client that lacks the Tasks extension follows a task.

use serde::Deserialize;
use serde_json::json;

use super::Follower;
use crate::{
    call::{Arrival, Resume, bad_handle},
    handler::{Arguments, Reading},
    item::{Item, ItemKind},
    log::{Handle, TaskId, format::Method},
    reply::Final,
    server::{Offer, Target},
    storage::Unseen,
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
        Self { item: Item { kind: ItemKind::Tool, name: WAIT_FOR_TASK.into(), listing }, arguments }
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
                && !matches!(self.replica.sights.look(id.address()).await, Err(Unseen::Vanished))
            {
                return true;
            }
            matches!(self.find_upstream(upstream, target.method, WAIT_FOR_TASK, false).await, Ok(None))
        };
        Box::pin(deciding).await
    }

    pub(in crate::server) fn call_wait_tool(
        self,
        target: Target,
        resume: Option<Resume>,
    ) -> Result<Box<Follower>, Box<Final>> {
        #[derive(Deserialize)]
        struct Wish {
            task_id: String,
            #[serde(default)]
            cancel: bool,
        }

        let WaitTool { item, arguments: accepted } = &self.replica.wait_tool;
        let arguments = accepted.normalize(target.arguments);
        accepted.check(item, &arguments).map_err(|failure| Final::tool_error(failure.message))?;
        let Wish { task_id, cancel } = Wish::deserialize(arguments).expect("they fit the schema");
        let id = self.read_task_id(&task_id).map_err(|unknown| Final::tool_error(unknown.into_failure().message))?;
        let mut arrival = match resume {
            None => Arrival::at(id),
            Some(Resume { handle, responses }) => {
                let handle = Handle::parse(&handle).filter(|handle| handle.secret == id.0);
                Arrival::with(handle.ok_or_else(bad_handle)?, responses)
            }
        };
        arrival.wishes.cancels = cancel;
        Ok(Follower::new(self, arrival, true))
    }
}
