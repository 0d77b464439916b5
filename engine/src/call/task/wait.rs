//! A task for a client without the extension: its result if that comes in time, its questions as they come,
//! and otherwise a tool error that tells the model how to go on waiting.

use std::{future::pending, time::Duration};

use rmcp::model::ErrorCode;
use tokio::time::{Instant, sleep, sleep_until};

use super::{Arrival, PENDING_KEY, Poll, Trouble, report::WEB_PAGE, sight::TICK};
use crate::{
    ask::InputRequests,
    call::answers::{await_completions, awaits_only_completions},
    ending::NoRoom,
    fleet::tasks::{Handover, Waiter},
    log::{
        TaskId,
        format::{Kept, Progress},
        state::Closed,
    },
    quote::{quote_briefly, quote_up_to},
    replay::Memory,
    reply::{CallResult, Final, Reply},
};

const WAIT_KEY: &str = "mrtr/waitMs";

const JOINED: &str = "Note: an earlier call with the same arguments had become a task, whose result nobody had fetched. \
    This call joined that task instead of starting another, and this is its result.";

/// What ends one turn of a wait.
enum Turn {
    Changed,
    Result(Box<Handover>),
    Enough,
}

impl Poll {
    /// Waits for the task's result, its next questions, or the end of the wait. Questions come with the handle of their
    /// round.
    pub async fn wait(&mut self, arrival: &mut Arrival, waiter: &mut Waiter) -> Reply {
        let (wished, longest) = (self.wished_wait(), self.polling.env.timing.task_wait);
        let waits = wished != Some(Duration::ZERO);
        let until = Instant::now() + wished.map_or(longest, |wished| wished.min(longest));
        loop {
            let advanced = self.advance(&mut arrival.wishes).await;
            // This is checked before the waiter. A runner hands over its result before it unregisters, so in this order
            // a result cannot be missed.
            let is_here = !self.polling.env.tasks.runners(&self.key).is_empty();
            if let Some(handover) = waiter.try_result() {
                return self.deliver(handover, arrival).await.into();
            }
            let is_troubled = advanced.is_err();
            let reply = match advanced {
                Ok(()) => self.reply_now(arrival, is_here).await,
                // A round on this replica can give its result without the store.
                Err(_) if is_here && !arrival.wishes.cancels => Ok(None),
                Err(trouble) => Err(trouble),
            };
            match reply {
                Ok(None | Some(Reply::InputRequired { .. })) if !waits => return self.pending(None).await.into(),
                Ok(Some(reply)) => return reply,
                Ok(None) => {}
                Err(trouble) => return trouble.tell(arrival).into(),
            }
            if let Err(no_room) = self.take_stream() {
                return self.pending(Some(no_room.to_string())).await.into();
            }
            let is_hurried = self.polling.env.crash_hook.get().is_some_and(|hook| !hook.waits_for_reviewers());
            if is_hurried && self.awaited_reviews().is_some() {
                return self.pending(None).await.into();
            }
            if let Some(Progress { done, total, message }) = self.sight.beat().and_then(|beat| beat.progress.as_ref()) {
                self.polling.request.report_progress(*done, *total, message.as_deref()).await;
            }
            match self.turn(waiter, until, is_here, is_troubled).await {
                Turn::Changed => {}
                Turn::Result(handover) => return self.deliver(*handover, arrival).await.into(),
                Turn::Enough => return self.pending(self.no_room.map(|no_room| no_room.to_string())).await.into(),
            }
        }
    }

    /// The wait that the client asks for. It may shorten the wait to fit its timeout, or ask for 0 to get the task's id
    /// at once and so be able to cancel. The wish is ignored if the result is not kept, since it would be lost between
    /// two requests.
    fn wished_wait(&self) -> Option<Duration> {
        let millis = self.polling.request.meta().get(WAIT_KEY)?.as_u64()?;
        self.subject().terms.keeps_result.then(|| Duration::from_millis(millis))
    }

    /// Whether this is the tool error that says to go on waiting.
    pub fn is_pending(reply: &Final) -> bool {
        matches!(reply, Final::Result(result) if result.meta(PENDING_KEY).is_some())
    }

    fn take_stream(&mut self) -> Result<(), NoRoom> {
        if self.stream.is_none() {
            self.stream = Some(self.polling.env.admission.stream()?);
        }
        Ok(())
    }

    /// `None` if there is nothing to do but wait.
    async fn reply_now(&mut self, arrival: &Arrival, is_here: bool) -> Result<Option<Reply>, Trouble> {
        match self.log().last_reply() {
            Closed::Finished { kept: Kept::Marker { .. }, .. } if is_here => return Ok(None),
            Closed::Finished { kept, knows_outcome, .. } => {
                let handover = Handover { reply: self.kept_result(kept)?, knows_outcome: *knows_outcome };
                return Ok(Some(self.deliver(handover, arrival).await.into()));
            }
            _ => {}
        }
        let questions = self.questions().await?;
        let Some(first) = questions.keys().next().cloned() else { return Ok(None) };
        let (version, capabilities) = (self.polling.client.version, &self.polling.client.capabilities);
        let askable =
            questions.into_iter().filter_map(|(name, asked)| Some((name, asked.for_client(version, capabilities)?)));
        // Each of a legacy client's answers is recorded before it is asked the next.
        let requests: InputRequests = askable.take(if version.is_legacy() { 1 } else { usize::MAX }).collect();
        let obstacle = match requests.is_empty() {
            true => Some(format!(
                "This client cannot be asked the question {}, so tell the user to use one that can.",
                quote_briefly(first)
            )),
            false if version.is_legacy() => self.take_stream().err().map(|no_room| no_room.to_string()),
            false => None,
        };
        Ok(Some(match obstacle {
            Some(_) => self.pending(obstacle).await.into(),
            None => Reply::InputRequired {
                handle: self.clients_id().handle(self.log().current_round()).to_text(),
                requests,
            },
        }))
    }

    async fn turn(&mut self, waiter: &mut Waiter, until: Instant, is_here: bool, is_troubled: bool) -> Turn {
        let (polling, awaited) = (&self.polling, self.task().unanswered(self.log().open()));
        let change = async {
            if is_troubled || self.no_room.is_some() {
                sleep(TICK).await;
                return None;
            }
            let completions = async {
                match !awaited.is_empty() && awaits_only_completions(&awaited) {
                    true => await_completions(&awaited, &polling.env.pages, pending()).await,
                    false => pending().await,
                }
            };
            tokio::select! {
                biased;
                sight = polling.sights.watch(self.address, &self.sight) => sight.ok().flatten(),
                _ = completions => None,
            }
        };
        let admission = &polling.env.admission;
        let sight = tokio::select! {
            biased;
            handover = waiter.result() => return Turn::Result(handover.into()),
            () = polling.request.cancel.cancelled() => return Turn::Enough,
            () = admission.halted().cancelled() => return Turn::Enough,
            // If the round runs on this replica, the wait goes on during a shutdown. The round has until the shutdown's
            // deadline, and this request may be the only one that can get its result.
            () = admission.closing().cancelled(), if !is_here => return Turn::Enough,
            () = sleep_until(until) => return Turn::Enough,
            sight = change => sight,
        };
        match sight {
            Some(sight) => self.sight = sight,
            None => self.is_stale = true,
        }
        Turn::Changed
    }

    async fn deliver(&self, Handover { reply, knows_outcome }: Handover, arrival: &Arrival) -> Final {
        let is_modern = !self.polling.client.version.is_legacy();
        let mut result = match self.fetch(reply, knows_outcome).await {
            Final::Result(result) => result,
            Final::Error(error) if error.code != ErrorCode::MISSING_REQUIRED_CLIENT_CAPABILITY || !is_modern => {
                // The error becomes a tool error, as in any other call of a tool, so that the model reads it.
                CallResult::tool_error(error.message)
            }
            other => return other,
        };
        if arrival.is_joining {
            result.append_text(JOINED);
        }
        Final::Result(result)
    }

    /// The tool error that says what the task waits for and what has run. `obstacle` is the reason why this request
    /// stops waiting, unless its time simply ran out.
    pub async fn pending(&self, obstacle: Option<String>) -> Final {
        let (log, task, item) = (self.log(), self.task(), &self.subject().terms.item);
        let (doing, steps) = match self.sight.beat() {
            Some(beat) => {
                let doing =
                    if task.is_cancelled { "has been cancelled, and has yet to stop" } else { "is still running" };
                let progress =
                    beat.progress.as_ref().map(|progress| format!(" ({})", quote_up_to(&progress.to_string(), 300)));
                (format!("{doing}{}", progress.unwrap_or_default()), beat.steps.clone())
            }
            None => {
                let awaited = task.unanswered(log.open());
                let doing = match (self.awaited_reviews(), &awaited[..]) {
                    (Some(reviews), _) => format!("is waiting for {reviews}. That can take hours, so tell the user"),
                    (None, []) => "is waiting to go on".into(),
                    _ if awaits_only_completions(&awaited) => format!("is waiting for {WEB_PAGE}"),
                    _ => "is waiting for an answer".into(),
                };
                (doing, self.recorded_steps().await.unwrap_or_default())
            }
        };
        let sentences = [format!("The {item} is a task, and {doing}."), steps, obstacle.unwrap_or_default()];
        pending_error(self.clients_id(), sentences, &format!("`{}`", item.name()))
    }

    async fn recorded_steps(&self) -> Option<String> {
        Some(Memory::of(&mut *self.whole_log().await.ok()?).ok()?.ran().steps_so_far())
    }
}

impl Trouble {
    /// Words the trouble for a client without the Tasks extension.
    pub fn tell(self, arrival: &Arrival) -> Final {
        match self {
            Self::Refused(failure) => Final::Error(failure.into()),
            Self::Unknown => Final::tool_error(self.into_failure().message),
            Self::HeldUp(failure) => {
                let consequence = match arrival.wishes.cancels {
                    true => "The task may not have been cancelled.",
                    false => "That has not ended the task.",
                };
                pending_error(arrival.id, [failure.message, consequence.into()], "the task's own tool")
            }
        }
    }
}

fn pending_error(id: TaskId, sentences: impl IntoIterator<Item = String>, tool: &str) -> Final {
    let advice =
        format!("To get its result, call `wait_for_task` with the task_id \"{id}\". Do not call {tool} again.");
    let sentences: Vec<_> = sentences.into_iter().filter(|sentence| !sentence.is_empty()).chain([advice]).collect();
    let mut result = CallResult::tool_error(sentences.join(" "));
    result.set_meta(PENDING_KEY, Some(&id.to_string()));
    Final::Result(result)
}
