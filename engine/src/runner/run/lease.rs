//! What a runner writes while its handler runs: its steps, its progress and its lease. Each write also shows what
//! others have added to the log.

use std::{future::pending, time::Duration};

use futures::future::OptionFuture;
use tokio::time::{Instant, sleep, sleep_until};

use super::{OwnedNews, Runner, Unwritten};
use crate::{
    driver::Part,
    fleet::{POLL, hub::Watch},
    log::state::InPlace,
    machine::Then,
    runner::Report,
    storage::{BRIEFLY, deadline},
};

/// A task's progress is written no more often than this, and a failed heartbeat is sent again this soon.
const SOON: Duration = Duration::from_millis(500);

impl Runner {
    /// Returns only when the handler must be dropped. A round that does not write its steps as it goes runs to its end
    /// whatever happens to the store, because nobody else will run it or undo it.
    pub(super) async fn keep_lease(&mut self) -> Unwritten {
        let round = self.round.clone();
        let (env, heartbeat) = (&round.job.env, round.job.env.timing.lease / 3);
        let (mut renewed, mut next_look) = (Instant::now(), Instant::now());
        let (mut has_failed, mut bus) = (false, None);
        // A resumable task is not told of a shutdown, since it would fail when it should only move to another replica.
        let stops_at_shutdown = round.is_task() && !round.job.subject.terms.resumable;
        loop {
            if next_look <= Instant::now() {
                next_look =
                    Instant::now() + if round.is_task() || has_failed { SOON.min(heartbeat) } else { heartbeat };
            }
            let is_asking = round.awaited_question().is_some();
            let may_be_answered =
                OptionFuture::from(bus.as_ref().filter(|_| is_asking).map(|bus: &Watch| bus.changed(POLL)));
            let activity = tokio::select! {
                biased;
                () = self.signal.cancelled(), if !self.has_made_room => {
                    round.stop.cancel();
                    Box::pin(self.make_room()).await;
                    continue;
                }
                () = env.admission.closing().cancelled(), if stops_at_shutdown && !round.stop.is_cancelled() => {
                    round.stop.cancel();
                    continue;
                }
                () = sleep_until(next_look), if self.holds_lease => {
                    round.new_activity(self.driver().now_ms(), has_failed)
                }
                () = round.has_something_to_save() => None,
                Some(()) = may_be_answered => None,
            };
            if round.awaited_question().is_some() {
                bus.get_or_insert_with(|| env.hub.watch(round.address.key()));
                Box::pin(self.look_for_answer()).await;
            }
            let wanted = round.start_saving();
            if wanted.is_none()
                && activity.is_none()
                && !has_failed
                && renewed.elapsed() + SOON.min(heartbeat) <= heartbeat
            {
                continue;
            }
            if self.listens.is_none() && !self.holds_lease {
                self.listens = Some(env.hub.cancel_on_signal(round.address.key(), self.signal.clone()));
            }
            let (began, (ticket, also)) = (Instant::now(), wanted.unwrap_or_default());
            let written = Box::pin(self.write(&mut OwnedNews::Alive(activity, also), self.first_deadline())).await;
            has_failed = written.is_err();
            match written {
                Ok(()) => (self.holds_lease, renewed) = (true, began),
                Err(why @ Unwritten::Repeats(_)) => return why,
                Err(Unwritten::Store(_)) if ticket == 0 => {}
                Err(why) if round.writes_as_it_goes => return why,
                Err(Unwritten::Store(_) | Unwritten::AtLimit(_)) => {}
                Err(why) => {
                    // A poll has ended the task, so nobody will get its result.
                    if round.is_task() && matches!(why, Unwritten::Ousted) {
                        round.stop.cancel();
                    }
                    round.stop_saving();
                    return pending().await;
                }
            }
            round.finish_saving(ticket, !has_failed);
            if round.has_asked_in_place() {
                self.pass_on_question_and_answer();
            }
            if self.driver().call.cause_to_stop().is_some() {
                round.stop.cancel();
            }
        }
    }

    /// Reads the log only once the card shows that the question is no longer open. A failed read is tried again soon.
    async fn look_for_answer(&mut self) {
        let Some(driver) = self.driver.as_mut().filter(|driver| driver.summary().state.is_asking) else { return };
        let by = Instant::now() + BRIEFLY;
        if driver.read(Part::Card, by).await.is_ok() && !driver.summary().state.is_asking {
            driver.read(Part::Whole, deadline()).await.ok();
        }
        self.pass_on_question_and_answer();
    }

    /// The request gets a question from the log, as any duplicate would, and so does the handler its answer.
    fn pass_on_question_and_answer(&mut self) {
        let Some(driver) = self.driver.as_ref().filter(|driver| driver.is_up_to_date()) else { return };
        let Some(log) = driver.call.log.as_ref() else { return };
        let Some(InPlace { question, answer }) = log.in_place.as_deref() else { return };
        if let (Some(question), Some(answer)) = (question, answer) {
            self.round.answer_in_place(&question.name, answer);
        }
        self.round_id = log.current_round();
        if let Some(request) = self.request.take() {
            _ = request.send(Report::Decided(driver.clone(), Ok(Then::Again)));
        }
    }

    /// A first round that has waited for the store once already does not wait as long again.
    pub(super) fn first_deadline(&self) -> Instant {
        deadline()
            - if self.start.has_waited && !self.holds_lease { crate::storage::PATIENCE / 2 } else { Duration::ZERO }
    }

    /// Writes nothing until the log says why the round is to stop. Otherwise:
    ///
    /// ```text
    /// an operator reads the call  →  the runner records a step  →  the operator's write conflicts, again and again
    /// ```
    pub(super) async fn make_room(&mut self) {
        let until = Instant::now() + BRIEFLY.min(self.round.job.env.timing.lease / 3);
        let driver = self.driver();
        while driver.read(Part::Card, Instant::now() + BRIEFLY).await.is_ok() {
            let summary = driver.summary();
            if summary.state.is_revoked || summary.task().is_some_and(|it| it.is_stopping) || Instant::now() >= until {
                driver.read(Part::Whole, deadline()).await.ok();
                break;
            }
            sleep(Duration::from_millis(10)).await;
        }
        self.has_made_room = true;
    }
}
