//! How a round closes, and what its request is told if that cannot be recorded.

use mrtr_store::StoreError;
use tokio::time::{Instant, sleep};

use super::{OwnedNews, Runner, Unwritten};
use crate::{
    ending::{Cause, NoRoom, Ran},
    error::Failure,
    json::shortened,
    log::{
        Handle,
        format::{Account, CallOutcome, End, Kept, LONGEST_TEXT, Note, TaskHeader},
        state::{Closed, Status},
    },
    machine::{Input, Limit, NewTask, outcome_of},
    observe::{EventKind, Refusal},
    replay::Suspension,
    reply::Final,
    runner::Report,
    storage::{AGAIN_AFTER, trouble},
    timing::milliseconds,
};

/// A failure of up to this many bytes is stored whatever the limits are, so that the message about an exceeded limit is
/// always kept.
const SHORT_FAILURE: usize = 4096;

const ADOPTED: &str = "Note: an earlier call with the same arguments was interrupted. This call finished that one \
                       instead of starting another, and this is its result.";

impl Runner {
    pub(super) async fn suspend(&mut self, mut questions: Suspension) {
        let (round, job) = (self.round.clone(), self.round.job.clone());
        let becomes_task = questions.needs_task() && !round.is_task();
        if let Some(cause) = becomes_task.then(|| job.excess_as_task()).flatten() {
            return Box::pin(self.refuse(cause)).await;
        }
        let is_waiting = questions.open.is_empty() && !questions.waits.is_empty();
        if is_waiting || (becomes_task && job.subject.terms.is_unattended) {
            questions.caller = Some(job.client.as_caller(job.principal.as_ref()));
            self.may_start_alone = becomes_task;
        }
        let mut news = OwnedNews::Suspended(questions, becomes_task.then(|| self.new_task()));
        if let Err(why) = self.close(&mut news).await {
            return Box::pin(self.give_up(why, Some(news))).await;
        }
        let (round_id, OwnedNews::Suspended(Suspension { requests, .. }, _)) = (self.round_id, news) else { return };
        let status = self.driver().call.log.as_ref().map(|log| log.status(round_id));
        if !matches!(status, Some(Status::Closed(Closed::Suspended { .. }))) {
            return self.leave_to_request();
        }
        // The place is freed first, since the client's next request may need it.
        self.place = None;
        let within = self.driver().call.own_patience();
        if self.request.is_some() && !self.report(Report::Asked { round: round_id, requests, ran: round.ran(), within })
        {
            self.abandon_if_legacy().await;
        }
    }

    fn new_task(&self) -> Box<NewTask> {
        let subject = &self.round.job.subject;
        let extras = subject.extras().map(|extras| Note::Extras(extras.text().into()));
        let (arguments, ttl_ms) = (subject.arguments_text(), milliseconds(subject.terms.task_ttl));
        Box::new(NewTask {
            header: TaskHeader { arguments, ttl_ms, slot: None, created_unix_ms: 0 },
            notes: extras.into_iter().chain(subject.secrets_note().map(Note::Secrets)).map(Into::into).collect(),
            sealed_secret: self.sealed_secret(),
        })
    }

    /// Only its own request could have answered a legacy call's question.
    async fn abandon_if_legacy(&mut self) {
        if self.round.job.client.version.is_legacy() && !self.round.is_task() {
            let next = Handle { secret: [0; 16], round: self.round_id }.next().round;
            Box::pin(self.driver().apply(Input::Abandon(next))).await.ok();
        }
    }

    async fn refuse(&mut self, cause: Cause) {
        self.round.reporter().observe(EventKind::Refused(Refusal::Limit));
        self.end(cause).await;
    }

    /// Ends the call with the engine's own words.
    pub(super) async fn end(&mut self, cause: Cause) {
        self.heed_signal().await;
        self.denial = cause.denial();
        let job = &self.round.job;
        let alone = Final::of_failure(&job.subject, cause.describe(&job.subject.terms.item, job.client.version));
        // The words for a cause to stop come first, and say what had run.
        let reply = match self.cause_to_stop(&alone) {
            Some(_) => alone,
            None => job.tell(Some(&self.round.id), cause, self.ran()),
        };
        self.finish(reply, false).await;
    }

    async fn heed_signal(&mut self) {
        if self.signal.is_cancelled() && !self.has_made_room {
            Box::pin(self.make_room()).await;
        }
    }

    /// Why a call that has failed with this reply was told to stop, if it was.
    fn cause_to_stop(&self, reply: &Final) -> Option<Cause> {
        let round = &self.round;
        let is_shut_down =
            round.is_task() && round.stop.is_cancelled() && round.job.env.admission.closing().is_cancelled();
        let shutdown = (is_shut_down && matches!(reply, Final::Result(_))).then_some(Cause::TaskShutDown);
        self.driver.as_ref().and_then(|driver| driver.call.cause_to_stop()).or(shutdown)
    }

    /// A step that is written as it goes does not begin until the call is stored.
    fn ran(&self) -> Ran {
        match self.round.ran() {
            Ran::Steps { .. } if self.round.writes_as_it_goes && !self.holds_lease => Ran::Nothing,
            ran => ran,
        }
    }

    /// Ends the call with this reply. `is_returned` says that the handler made it, and not the engine.
    pub(super) async fn finish(&mut self, reply: Final, is_returned: bool) {
        let round = self.round.clone();
        self.heed_signal().await;
        let (mut reply, outcome, is_cancelled, is_own) = self.judge(reply, is_returned);
        let is_kept = outcome == CallOutcome::Unknown || self.driver.as_ref().is_some_and(|it| it.may_be_stored());
        let account = self.account(&reply, outcome, is_returned, is_kept);
        if !is_kept {
            round.report_unlogged_end(outcome, &account, false);
            self.place = None;
            self.report(Report::Final(reply));
            return;
        }
        let kept = self.keep(&mut reply, is_own);
        let is_only_copy = matches!(kept, Kept::Marker { .. });
        // The request waits for any undos, and takes this reply from the log with the word of them.
        let may_be_undone = !is_returned && !round.job.subject.terms.undos.is_empty();
        let is_connected = !may_be_undone
            && self.request.as_ref().is_some_and(|request| !request.is_closed())
            && !round.job.client_gone.is_cancelled()
            && !round.job.env.crash_hook.get().is_some_and(|hook| hook.loses_result());
        let mut news =
            OwnedNews::Ended(End { kept, outcome, is_cancelled, is_returned, account: account.clone() }, is_connected);
        let written = self.close(&mut news).await;
        // A takeover may yet finish the call differently, or an operator have it undone, so an unrecorded result is
        // withheld, unless this is its only copy. And a task's client is given only the ending that is recorded.
        let can_be_taken_over = round.writes_as_it_goes && self.holds_lease;
        let written = match written {
            Err(why @ Unwritten::Ousted) if can_be_taken_over || round.is_task() => {
                return Box::pin(self.give_up(why, None)).await;
            }
            Err(why) if can_be_taken_over && !is_only_copy => {
                let OwnedNews::Ended(end, _) = news else { return };
                return Box::pin(self.give_up(why, Some(OwnedNews::Ended(end, false)))).await;
            }
            Ok(()) if may_be_undone && !is_only_copy => return self.leave_to_request(),
            written => written,
        };
        if !std::mem::replace(&mut self.driver().has_reported_end, true) {
            round.report_unlogged_end(outcome, &account, true);
        }
        let is_pending = matches!(written, Err(Unwritten::Store(_)));
        self.place.take_if(|_| !is_pending);
        let mut is_heard = false;
        match round.is_task() {
            true => round.job.env.waiters.hand_over(&self.driver().key, reply),
            false => is_heard = self.report(Report::Final(reply)),
        }
        if is_pending {
            Box::pin(self.keep_trying(news)).await;
        }
        if is_connected && (!is_heard || round.job.client_gone.is_cancelled()) {
            Box::pin(self.driver().apply(Input::Delivered(false))).await.ok();
        }
    }

    /// The reply with the engine's own words before it, if the call was told to stop and has failed. Then its outcome,
    /// whether its client is told that it was cancelled, and whether the reply is still the handler's own.
    fn judge(&self, reply: Final, is_returned: bool) -> (Final, CallOutcome, bool, bool) {
        let (round, job) = (&self.round, &self.round.job);
        if !reply.is_failure() {
            return (reply, CallOutcome::Succeeded, false, is_returned);
        }
        let Some(cause) = self.cause_to_stop(&reply) else {
            let (refusal, has_unknown_steps) =
                round.replay(|replay| (replay.memory().refusal(), replay.memory().has_unknown_steps()));
            let is_known = if is_returned { !has_unknown_steps } else { self.ran().is_known() };
            let cause = refusal.or_else(|| self.denial.clone().map(|reason| Cause::Denied(Failure::new(reason))));
            return (reply, outcome_of(cause.as_ref(), is_known), false, is_returned);
        };
        let ran = self.ran();
        let (outcome, is_cancelled) = (outcome_of(Some(&cause), ran.is_known()), cause.cancels_after(&ran));
        let mut ending = job.tell(Some(&round.id), cause, ran);
        // The handler's own failure follows, since it may say how far it had come.
        match (&mut ending, reply) {
            _ if is_returned && !job.subject.terms.keeps_result => {}
            (Final::Result(ending), Final::Result(failure)) => ending.append(failure.blocks()),
            (Final::Result(ending), Final::Error(error)) => ending.append_text(&error.message),
            _ => {}
        }
        (ending, outcome, is_cancelled, false)
    }

    /// What is said of the ending beside its outcome. `is_kept` says that it goes to the store.
    fn account(&self, reply: &Final, outcome: CallOutcome, is_returned: bool, is_kept: bool) -> Account {
        let job = &self.round.job;
        let is_secret = is_returned && !job.subject.terms.keeps_result;
        let has_failed = matches!(outcome, CallOutcome::Failed | CallOutcome::Unknown) && self.denial.is_none();
        let error = (has_failed && is_kept && !is_secret).then(|| {
            let mut text = reply.words();
            job.subject.scrub_text(&mut text);
            shortened(&text, LONGEST_TEXT)
        });
        let is_audited = job.env.reporter.is_audited() && (is_kept || self.round.is_always_audited());
        Account { denial: self.denial.clone(), error, digest: (is_audited && !is_secret).then(|| reply.hash()) }
    }

    /// Adds any note to the call's last reply, and returns what the log keeps of it.
    fn keep(&self, reply: &mut Final, is_returned: bool) -> Kept {
        let (log_bytes, is_adopted) = self.round.replay(|replay| (replay.log_bytes(), replay.memory().is_adopted));
        if let (Final::Result(result), true) = (&mut *reply, is_adopted) {
            result.append_text(ADOPTED);
        }
        let job = &self.round.job;
        let fits = |size| job.env.limits.excess(size, log_bytes).is_none() || (!is_returned && size <= SHORT_FAILURE);
        if is_returned && !job.subject.terms.keeps_result { reply.to_marker() } else { reply.to_kept(fits) }
    }

    /// Makes the round's closing write. Pages open before their questions are recorded, so that no client gets a dead
    /// link, and all others close afterwards.
    async fn close(&mut self, news: &mut OwnedNews) -> Result<(), Unwritten> {
        let (mut kept_pages, mut opened) = (Vec::new(), Ok(()));
        if let OwnedNews::Suspended(questions, _) = news {
            kept_pages.extend(crate::machine::pages_among(&questions.open).cloned());
            opened = self.round.open_pages(&mut questions.pages).await;
        }
        let written = match opened {
            Ok(()) => self.write(news, self.first_deadline()).await,
            Err(error) => Err(Unwritten::Store(error.into())),
        };
        // If the round was taken over, its new writer decides which pages stay open.
        if !matches!(written, Err(Unwritten::Ousted)) {
            self.round.close_pages_except(&kept_pages).await;
        }
        written
    }

    /// Deals with a write that was not made, and on which the round's reply depends.
    pub(super) async fn give_up(&mut self, why: Unwritten, closing: Option<OwnedNews>) {
        let (job, limits) = (self.round.job.clone(), &self.round.job.env.limits);
        let becomes_task = matches!(closing, Some(OwnedNews::Suspended(_, Some(_))));
        let no_room = match why {
            Unwritten::Ousted | Unwritten::Gone => return self.leave_to_request(),
            Unwritten::Repeats(task) => return self.join(task).await,
            Unwritten::Store(error) => return self.tell_of_store(&error, closing).await,
            // An earlier try may yet land, when there is room again.
            Unwritten::AtLimit(_) if !self.holds_lease && self.may_start_unannounced() => {
                return self.tell_of_store(&StoreError::uncertain("a write had no reply"), closing).await;
            }
            Unwritten::AtLimit(Limit::OpenTasks) => NoRoom::OpenTasks(limits.open_tasks),
            Unwritten::AtLimit(Limit::LargeCalls) => NoRoom::LargeCalls(limits.large_calls),
            Unwritten::AtLimit(_) => NoRoom::OpenCalls(limits.open_calls),
        };
        let is_turned_away = !self.holds_lease && self.ran() == Ran::Nothing;
        let cause = match closing {
            _ if is_turned_away && (job.subject.terms.is_task() || closing.is_none()) => Cause::NoRoom(no_room),
            _ if becomes_task => Cause::NoRoomForTask(no_room),
            _ => Cause::NoRoomToAsk(no_room),
        };
        Box::pin(self.refuse(cause)).await;
    }

    async fn join(&mut self, task: [u8; 16]) {
        let sealed_secret = Handle::first_of(self.secret.expect("a task joins no other")).toggle_seal(task);
        if !self.driver().may_be_stored() {
            self.round.report_unlogged_end(CallOutcome::Joined, &Account::default(), false);
        } else if let Err(why) = self.close(&mut OwnedNews::Joined(sealed_secret)).await {
            return Box::pin(self.give_up(why, Some(OwnedNews::Joined(sealed_secret)))).await;
        }
        self.place = None;
        self.report(Report::Joined(task));
    }

    /// An unattended task starts by itself if any try has stored it, although its client never gets its id.
    fn may_start_unannounced(&self) -> bool {
        let job = &self.round.job;
        let has_handle = job.is_resuming && !job.client.version.is_legacy();
        self.may_start_alone && !has_handle && self.driver.as_ref().is_some_and(|driver| driver.may_be_stored())
    }

    /// Tells the request that the store has failed, and goes on trying the closing write if there is one.
    async fn tell_of_store(&mut self, error: &StoreError, closing: Option<OwnedNews>) {
        let (round, job) = (self.round.clone(), self.round.job.clone());

        let becomes_task = matches!(closing, Some(OwnedNews::Suspended(_, Some(_)) | OwnedNews::Joined(_)));
        let may_start = self.may_start_unannounced();
        let (cause, ran) = match (self.holds_lease, &closing) {
            _ if may_start => (Cause::TaskMayStart(trouble(error)), Ran::Unknown),
            (false, _) if becomes_task => (Cause::TaskNotStored(trouble(error)), self.ran()),
            (false, Some(_)) => (Cause::QuestionNotStored(trouble(error)), self.ran()),
            // Only a resumable tool has all its effects in steps.
            (_, Some(OwnedNews::Ended(..))) if !job.subject.terms.resumable => {
                (Cause::RoundNotRecorded(trouble(error)), Ran::Unknown)
            }
            _ => (Cause::RoundNotRecorded(trouble(error)), self.ran()),
        };
        if !self.holds_lease {
            let reason = if error.is_full() { Refusal::Limit } else { Refusal::StoreFailed };
            round.reporter().observe(EventKind::Refused(reason));
        }
        let closing = closing.filter(|_| self.holds_lease);
        self.place.take_if(|_| closing.is_none());
        self.report(Report::Final(job.tell(Some(&round.id), cause, ran)));
        let Some(closing) = closing else { return };
        let is_end = matches!(closing, OwnedNews::Ended(..));
        if !self.keep_trying(closing).await {
            return;
        }
        match is_end {
            // A try that landed unseen may have said that the client had its result.
            true => _ = self.driver().apply(Input::Delivered(false)).await,
            false => self.abandon_if_legacy().await,
        }
    }

    /// Keeps trying a closing write, so that a resend finds the real reply once the store is back.
    async fn keep_trying(&mut self, mut news: OwnedNews) -> bool {
        let until = Instant::now() + std::time::Duration::from_millis(self.driver().summary().ttl_ms);
        if let OwnedNews::Ended(end, is_delivered) = &news {
            self.unwritten = Some(OwnedNews::Ended(end.clone(), *is_delivered));
        }
        loop {
            match self.close(&mut news).await {
                Err(Unwritten::Store(_)) if Instant::now() < until => sleep(AGAIN_AFTER).await,
                written => return written.is_ok(),
            }
        }
    }
}
