//! A question that the handler awaits where it is, as it must for another server whose own call stays alive meanwhile.
//! The runner puts it in the log, and brings back its answer.

use std::sync::Arc;

use tokio::{sync::oneshot, time::sleep};

use super::Round;
use crate::{
    ask::Question,
    ending::Cause,
    error::{Error, Result},
    log::format::Answered,
    replay::InPlaceQuestion,
    storage::BRIEFLY,
};

#[derive(Default)]
pub struct Awaiting {
    /// How many questions the round has asked.
    asked: u32,
    open: Option<(Arc<InPlaceQuestion>, oneshot::Sender<Answered>)>,
}

struct Withdrawal<'a>(&'a Round);

impl Drop for Withdrawal<'_> {
    fn drop(&mut self) {
        if self.0.state.lock().awaiting.open.take().is_some() {
            self.0.wish_to_save();
        }
    }
}

impl Round {
    /// Gives `None` if the client cannot be asked. The question is withdrawn if this is dropped.
    pub async fn ask_in_place(&self, question: Question) -> Result<Option<Answered>> {
        let _one_at_a_time = self.asking.lock().await;
        let Some((asked, answer)) = self.open_in_place(question)? else { return Ok(None) };
        let answer = self.await_answer(answer).await?;
        match self.replay(|replay| replay.receipt_in_place(&asked, &answer)) {
            Ok(receipt) => self.deal_with(receipt).await.map_err(|cause| self.error_of(&cause))?,
            Err(refused) => self.reporter().audit(self.with_rule(|reporter| reporter.refusal(*refused, None))),
        }
        Ok(Some(answer))
    }

    async fn await_answer(&self, answer: oneshot::Receiver<Answered>) -> Result<Answered> {
        let _withdrawn_if_dropped = Withdrawal(self);
        let not_stored = || Error::new("The server's store has not taken the question.");
        if !self.await_ticket(self.wish_to_save()).await {
            return Err(not_stored());
        }
        // Nobody is shown the question of a call that has been told to stop. And no other replica could go on with it,
        // so a shutdown lets the call end while there is time for that.
        let stopped = async {
            let closing = self.job.env.admission.closing();
            self.stop.run_until_cancelled(closing.cancelled()).await;
            if closing.is_cancelled() {
                sleep(BRIEFLY).await;
            }
        };
        tokio::select! {
            biased;
            answer = answer => answer.map_err(|_| not_stored()),
            () = sleep(self.job.subject.terms.ttl) => Ok(Answered::TimedOut),
            () = stopped => Ok(Answered::Cancelled),
        }
    }

    fn open_in_place(&self, question: Question) -> Result<Option<(Arc<InPlaceQuestion>, oneshot::Receiver<Answered>)>> {
        let (state, most_rounds) = (&mut *self.state.lock(), self.job.env.limits.rounds);
        let number = self.number + state.awaiting.asked + 1;
        if number >= most_rounds {
            return Err(self.error_of(&Cause::TooManyRounds(most_rounds)));
        }
        // No two questions of a call have one name, so an answer finds no other than its own, whatever the store loses.
        let name = format!("question {number}");
        let asked = state.replay.ask_in_place(name.clone(), question);
        let asked = asked.map_err(|why| self.error_of(&Cause::Unaskable { question: name, why }))?;
        Ok(asked.map(Arc::new).map(|question| {
            let (sender, answer) = oneshot::channel();
            state.awaiting = Awaiting { asked: state.awaiting.asked + 1, open: Some((question.clone(), sender)) };
            state.saving.is_stored = true;
            (question, answer)
        }))
    }

    pub fn has_asked_in_place(&self) -> bool {
        self.state.lock().awaiting.asked > 0
    }

    pub(in crate::runner) fn awaited_question(&self) -> Option<Arc<InPlaceQuestion>> {
        self.state.lock().awaiting.open.as_ref().map(|(question, _)| question.clone())
    }

    /// It is passed over unless the handler still awaits the question with this name.
    pub(in crate::runner) fn answer_in_place(&self, name: &str, answer: &Answered) {
        let awaited = self.state.lock().awaiting.open.take_if(|(question, _)| question.open.name == name);
        awaited.into_iter().for_each(|(_, sender)| _ = sender.send(answer.clone()));
    }

    pub(super) fn give_up_asking(&self) {
        self.state.lock().awaiting.open = None;
    }
}
