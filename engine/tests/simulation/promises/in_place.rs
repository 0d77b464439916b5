//! What the design promises of a question that a round asks without suspending.

use std::collections::BTreeSet;

use super::{Call, Verdict, ensure};
use crate::record::oversight::Reception;

impl Call<'_> {
    pub(super) fn keeps_the_promises_of_questions_in_place(&self) -> Verdict {
        let mut used = BTreeSet::new();
        for given in self.record.answers_in_place.iter().filter(|given| given.call == self.index) {
            let Some(index) = given.answer else { continue };
            let answer = &self.record.answers[index];
            ensure!(answer.by_owner, "{given:?} was a stranger's");
            ensure!((answer.call, &answer.question) == (given.call, &given.question), "{given:?} was {answer:?}");
            ensure!(answer.won_at.is_some_and(|won_at| won_at < given.tick), "{given:?} was not in the log");
            ensure!(used.insert(index), "{given:?} was handed over twice");
            let is_on_record = self.record.oversight.deliveries.iter().any(|delivery| {
                delivery.call == self.index
                    && matches!(delivery.reception, Reception::Taken(taken) if taken < given.tick)
                    && delivery.record.message().is_some_and(|message| message.starts_with(&given.question))
            });
            ensure!(is_on_record || !self.world.weather.is_audited, "the sink had not taken the record of {given:?}");
        }
        Ok(())
    }
}
