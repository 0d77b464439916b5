//! A task for a client without the extension: its result if that comes in time, its questions as they come, and
//! otherwise a tool error that tells the model how to go on waiting.

use std::{future::pending, time::Duration};

use rmcp::model::ErrorCode;
use tokio::time::{Instant, sleep, sleep_until};

use super::{PENDING_KEY, Poll, TaskNews, TaskTrouble, report::WEB_PAGE};
use crate::{
    ask::InputRequests,
    call::Reached,
    driver::Driver,
    ending::{NoRoom, Ran},
    log::{
        Handle, TaskId,
        format::{Kept, Progress},
    },
    machine::{awaits_only_pages, pages_among},
    quote::{quote_briefly, quote_up_to},
    reply::{CallResult, Final},
};

const WAIT_KEY: &str = "mrtr/waitMs";

const JOINED: &str = "Note: an earlier call with the same arguments had become a task, whose result nobody had fetched. \
                      This call joined that task instead of starting another, and this is its result.";

/// What ends one turn of a wait.
enum Turn {
    Changed,
    Result(Final),
    Enough,
}

/// Whether this is the tool error that says to go on waiting.
pub fn is_pending(reply: &Final) -> bool {
    matches!(reply, Final::Result(result) if result.meta(PENDING_KEY).is_some())
}

impl Poll {
    /// What the call that became this task gets. `None` if that is the task itself, which only a client with the
    /// extension is given.
    pub async fn reply_to_call(&mut self) -> Option<Reached> {
        self.waiter.as_ref()?;
        let reached = self.wait().await;
        let is_result = matches!(&reached, Reached::Final(reply) if !is_pending(reply));
        (is_result || !self.request.takes_tasks).then_some(reached)
    }

    /// Waits for the task's result, its next questions, or the end of the wait. Questions come with the handle of their
    /// round.
    pub async fn wait(&mut self) -> Reached {
        let (wished, longest) = (self.wished_wait(), self.driver.env.timing.task_wait);
        let waits = wished != Some(Duration::ZERO);
        let until = Instant::now() + wished.map_or(longest, |wished| wished.min(longest));
        loop {
            let advanced = self.advance().await;
            // A runner hands over its result before it unregisters, so in this order a result cannot be missed.
            let is_here = self.driver.runs_here();
            if let Some(result) = self.waiter.as_mut().and_then(|waiter| waiter.try_result()) {
                return self.deliver(result).await.into();
            }
            let is_troubled = advanced.is_err();
            let reached = match advanced {
                Ok(()) => self.reply_now(is_here).await,
                // A round on this replica can give its result without the store.
                Err(_) if is_here && !self.visit.cancels => Ok(None),
                Err(trouble) => Err(trouble),
            };
            match reached {
                Ok(None | Some(Reached::Questions { .. })) if !waits => return self.pending(None).into(),
                Ok(Some(reached)) => return reached,
                Ok(None) => {}
                Err(trouble) => return trouble.tell(self.id, self.visit.cancels).into(),
            }
            if let Err(no_room) = self.take_stream() {
                return self.pending(Some(no_room.to_string())).into();
            }
            let is_hurried = self.driver.env.crash_hook.get().is_some_and(|hook| !hook.waits_for_reviewers());
            if is_hurried && (self.awaited_reviews().is_some() || self.task().waits_for.is_some()) {
                return self.pending(None).into();
            }
            if let Some(Progress { done, total, message }) = &self.task().activity.progress {
                self.request.report_progress(*done, *total, message.as_deref()).await;
            }
            match self.turn(until, is_here, is_troubled).await {
                Turn::Changed => {}
                Turn::Result(result) => return self.deliver(result).await.into(),
                Turn::Enough => return self.pending(self.no_room.map(|no_room| no_room.to_string())).into(),
            }
        }
    }

    /// The wait that the client asks for. It may shorten the wait to fit its timeout, or ask for 0 to get the task's id
    /// at once and so be able to cancel. The wish is ignored if the result is not kept, since it would be lost between
    /// two requests.
    fn wished_wait(&self) -> Option<Duration> {
        let millis = self.request.meta().get(WAIT_KEY)?.as_u64()?;
        self.code.job.subject.terms.keeps_result.then(|| Duration::from_millis(millis))
    }

    fn take_stream(&mut self) -> Result<(), NoRoom> {
        if self.stream.is_none() {
            self.stream = Some(self.driver.env.admission.stream(self.code.job.principal.as_ref())?);
        }
        Ok(())
    }

    /// `None` if there is nothing to do but wait.
    async fn reply_now(&mut self, is_here: bool) -> Result<Option<Reached>, TaskTrouble> {
        let questions = match self.news().await? {
            TaskNews::None => return Ok(None),
            TaskNews::Ended(end) if is_here && matches!(end.kept, Kept::Marker { .. }) => return Ok(None),
            TaskNews::Ended(end) => return Ok(Some(self.deliver(self.kept_result(&end)?).await.into())),
            TaskNews::Questions(questions) => questions,
        };
        let first = questions.keys().next().cloned().unwrap_or_default();
        let (version, capabilities) = (self.code.job.client.version, &self.code.job.client.capabilities);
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
        let handle = Handle { secret: self.id.0, round: self.driver.summary().state.round };
        // Only a deadline is due before a waiting task expires.
        let (summary, is_in_place) = (self.driver.summary(), self.driver.summary().state.is_asking);
        let deadline = summary.state.due_ms.filter(|due| *due < summary.expires_ms && !is_in_place);
        let within = deadline.map(|due| Duration::from_millis(due.saturating_sub(self.driver.now_ms()) + 1));
        Ok(Some(match obstacle {
            Some(_) => self.pending(obstacle).into(),
            None => Reached::Questions { handle, requests, ran: Ran::Unknown, within, is_in_place },
        }))
    }

    async fn turn(&mut self, until: Instant, is_here: bool, is_troubled: bool) -> Turn {
        let (env, mut driver) = (self.driver.env.clone(), self.driver.clone());
        let awaited = driver.call.log.as_ref().map(|log| log.unanswered()).filter(|it| awaits_only_pages(it));
        let is_held_up = is_troubled || self.no_room.is_some();
        let change = async {
            if is_held_up {
                sleep(Driver::TICK).await;
                return false;
            }
            let completions = async {
                match &awaited {
                    Some(awaited) => {
                        env.pages.await_completions(pages_among(awaited).cloned().collect(), pending()).await
                    }
                    None => pending().await,
                }
            };
            tokio::select! {
                biased;
                changed = driver.wait_for_change(false) => changed.is_ok(),
                _ = completions => false,
            }
        };
        let waiter = self.waiter.as_mut().expect("only a request that waits takes turns");
        let has_seen_change = tokio::select! {
            biased;
            result = waiter.result() => return Turn::Result(result),
            () = self.request.cancel.cancelled() => return Turn::Enough,
            () = env.admission.halted().cancelled() => return Turn::Enough,
            // If the round runs on this replica, the wait goes on during a shutdown. The round has until the shutdown's
            // deadline, and this request may be the only one that can get its result.
            () = env.admission.closing().cancelled(), if !is_here => return Turn::Enough,
            () = sleep_until(until) => return Turn::Enough,
            has_seen_change = change => has_seen_change,
        };
        match has_seen_change && driver.summary().task().is_some() {
            true => self.driver = driver,
            false => self.driver.forget_what_was_seen(),
        }
        Turn::Changed
    }

    async fn deliver(&mut self, reply: Final) -> Final {
        // A result that comes straight from its runner is newer than the last look.
        if !self.driver.summary().is_done() {
            self.driver.forget_what_was_seen();
        }
        let is_modern = !self.code.job.client.version.is_legacy();
        let mut result = match self.fetch(reply).await {
            Final::Result(result) => result,
            Final::Error(error) if error.code != ErrorCode::MISSING_REQUIRED_CLIENT_CAPABILITY || !is_modern => {
                // The error becomes a tool error, as in any other call of a tool, so that the model reads it.
                CallResult::tool_error(error.message)
            }
            other => return other,
        };
        if self.is_joining {
            result.append_text(JOINED);
        }
        Final::Result(result)
    }

    /// The tool error that says what the task waits for and what has run. `obstacle` is the reason why this request
    /// stops waiting, unless its time simply ran out.
    pub fn pending(&self, obstacle: Option<String>) -> Final {
        let (task, item) = (self.task(), &self.code.job.subject.terms.item);
        let progress = task.activity.progress.as_ref().map(|it| format!(" ({})", quote_up_to(&it.to_string(), 300)));
        let doing = match self.awaited_reviews() {
            _ if self.driver.summary().is_undoing() => "has stopped, and is undoing its steps".into(),
            _ if self.is_running && task.is_stopping => {
                format!("has been cancelled, and has yet to stop{}", progress.unwrap_or_default())
            }
            _ if self.is_running && task.questions.is_empty() => {
                format!("is still running{}", progress.unwrap_or_default())
            }
            Some(reviews) => format!("is waiting for {reviews}. That can take hours, so tell the user"),
            None if !task.questions.is_empty() => "is waiting for an answer".into(),
            None if let Some(waits) = &task.waits_for => format!("is waiting for {waits}"),
            None if task.awaits_pages => format!("is waiting for {WEB_PAGE}"),
            None => "is waiting to go on".into(),
        };
        let state = format!("The {item} is a task, and {doing}.");
        let steps = if item.is_proxied { String::new() } else { task.activity.steps.clone() };
        let sentences = [state, steps, obstacle.unwrap_or_default()];
        pending_error(self.id, sentences, &format!("`{}`", item.name()))
    }

    /// Goes on from an earlier poll of the same request.
    pub fn take_place_of(&mut self, earlier: &mut Self) {
        (self.is_joining, self.stream) = (earlier.is_joining, earlier.stream.take());
        earlier.keeps_client_channel = true;
    }
}

impl TaskTrouble {
    /// Words the trouble for a client without the Tasks extension, which may have wanted to cancel the task.
    pub fn tell(self, id: TaskId, cancels: bool) -> Final {
        match self {
            Self::Refused(failure) => Final::Error(failure.into()),
            Self::Unknown => Final::tool_error(self.into_failure().message),
            Self::HeldUp(failure) => {
                let consequence =
                    if cancels { "The task may not have been cancelled." } else { "That has not ended the task." };
                pending_error(id, [failure.message, consequence.into()], "the task's own tool")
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
