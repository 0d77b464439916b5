//! How a client follows a task, with the extension or through `wait_for_task`.

use std::time::Duration;

use mrtr_engine::__private::serving::{Final, Method, Offer, Reply, Resume, Target, TaskReport, TaskStatus};
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::sleep;

use super::{Client, asking};
use crate::{
    faults::REVIEW_TTL,
    record::{Heard, Record},
};

/// In calm weather, a task that needs nobody asks or ends well within this many polls.
const MOST_POLLS: usize = 30;

pub struct Visit {
    pub id: String,
    cancels: bool,
}

/// With the extension a question has no handle. Its task's id and its key stand in for one.
pub fn hear(task: TaskReport) -> Heard {
    let message = task.message.unwrap_or_default();
    match task.status {
        TaskStatus::Working => Heard::Task(task.id, message),
        TaskStatus::InputRequired(requests) => {
            let (key, request) = requests.first_key_value().unwrap();
            let name = key.split_once('#').unwrap().0.to_owned();
            Heard::Question {
                handle: format!("{} {key}", task.id),
                asking: Some(asking(Some(&name), &json!(request)["params"])),
            }
        }
        TaskStatus::Completed(result) => super::hear(Final::Result(result).into()),
        TaskStatus::Failed(error) => Heard::Error(error.message.into()),
        TaskStatus::Cancelled => Heard::Cancelled(message),
    }
}

impl Visit {
    pub fn to(id: String) -> Self {
        Self { id, cancels: false }
    }

    pub fn waiting(&self) -> Target {
        let arguments = [("task_id".into(), json!(self.id)), ("cancel".into(), json!(self.cancels))];
        Target { method: Method::CallTool, name: "wait_for_task".into(), arguments: arguments.into_iter().collect() }
    }

    /// A cancellation or an answer, if there is one, and then a poll.
    pub async fn by_extension(self, offer: Offer<'_>, resume: Option<Resume>, record: &Mutex<Record>) -> Reply {
        let visiting = async {
            if self.cancels {
                offer.cancel_task(&self.id).await?;
                let mut record = record.lock();
                let now = record.tick();
                record.cancellations.push((self.id.clone(), now));
            }
            if let Some(Resume { handle, responses, .. }) = resume {
                let key = handle.split_once(' ').unwrap().1;
                offer
                    .update_task(&self.id, responses.into_iter().map(|(_, response)| (key.into(), response)).collect())
                    .await?;
            }
            offer.get_task(&self.id).await
        };
        visiting.await.map_or_else(|error| Final::Error(error).into(), |task| Reply::Task(task.into()))
    }
}

impl Client {
    /// Polls until the task asks or ends. Now and then the client cancels it, or a stranger tries to.
    /// It often leaves an unattended task to itself.
    pub(super) async fn follow(&self, id: String) {
        let (world, mut last_said) = (&self.world, String::new());
        let script = &world.scripts[self.tool];
        for _ in 0..MOST_POLLS {
            if script.can_be_unattended() && world.chance(0.3) {
                return;
            }
            // It comes back when an approval may have been left unused for too long.
            if script.has_reviews() && world.chance(0.06) {
                sleep(REVIEW_TTL).await;
            }
            sleep(Duration::from_millis(world.roll(|random| random.u64(..3000)))).await;
            let (by_owner, cancels) =
                (world.chance(0.95), world.chance(if script.has_reviews() { 0.02 } else { 0.06 }));
            match self.send(Some(Visit { id: id.clone(), cancels }), None, by_owner).await {
                _ if !by_owner => {}
                Heard::Task(_, said) => last_said = said,
                Heard::Error(_) | Heard::ConnectionLost => {}
                heard @ Heard::Question { .. } if !self.is_new(&heard) => return,
                Heard::Question { handle, asking } => return self.answer(Some(id), handle, asking).await,
                _ => return,
            }
        }
        let waits_for_others = ["web page", "the event", "ndoing its steps"].iter().any(|it| last_said.contains(it));
        if world.weather.is_calm() && !waits_for_others && !script.has_reviews() {
            world.record.lock().wrongs.push(format!("with no fault, a task came to no end: {last_said:?}"));
        }
    }
}
