//! What the design promises of sleeps and events.

use super::{Call, LONGEST_REPLY, Verdict, ensure};
use crate::{
    handlers::WAIT,
    record::steps::{Receipt, Sending, Wait, WaitEnd},
};

impl Call<'_> {
    pub(super) fn keeps_the_promises_of_waits(&self) -> Verdict {
        for wait in self.waits() {
            self.has_one_token_of_its_own(wait)?;
            let Some(end) = &wait.end else { continue };
            self.did_not_end_early(wait, end)?;
            self.had_the_first_value(wait, end)?;
        }
        self.sendings().try_for_each(|(_, sending)| self.sender_was_told_truly(sending))
    }

    fn waits(&self) -> impl Iterator<Item = &Wait> {
        self.record.steps.waits.iter().filter(|wait| wait.call == self.index)
    }

    /// Each with its value.
    fn sendings(&self) -> impl Iterator<Item = (usize, &Sending)> {
        self.record.steps.sendings.iter().enumerate().filter(|(_, sending)| sending.call == self.index)
    }

    fn has_one_token_of_its_own(&self, wait: &Wait) -> Verdict {
        for other in self.record.steps.waits.iter().filter(|other| other.token.is_some()) {
            let is_same_event = (other.call, &other.name) == (wait.call, &wait.name);
            ensure!(!is_same_event || other.token == wait.token, "{} had two tokens", wait.name);
            ensure!(is_same_event || other.token != wait.token, "{} had another event's token", wait.name);
        }
        Ok(())
    }

    /// Its time is counted after code has come to it, by a reading of the store's clock that is as old as a reply.
    fn did_not_end_early(&self, wait: &Wait, end: &WaitEnd) -> Verdict {
        let has_true_clock = !self.has_clock_jumped && self.record.steps.time_skipped.is_none_or(|at| end.tick < at);
        let first = self.waits().find(|first| first.name == wait.name).expect("this is one");
        let is_on_time = end.value.is_some() || end.at >= first.at + WAIT - LONGEST_REPLY;
        ensure!(is_on_time || !has_true_clock, "{} ended early, after {:?}", wait.name, end.at - first.at);
        Ok(())
    }

    fn had_the_first_value(&self, wait: &Wait, end: &WaitEnd) -> Verdict {
        let (name, value) = (&wait.name, end.value);
        let sendings = || self.sendings().filter(|(_, sending)| sending.event == *name);
        // A value can be taken in one epoch, and lose its reply, and then be turned away in the next.
        let may_be_taken =
            |it: &Sending| matches!(it.receipt, Receipt::Accepted | Receipt::Uncertain) || self.has_failed_over;
        let was_sent = value.is_none() || sendings().any(|(sent, it)| value == Some(sent) && may_be_taken(it));
        ensure!(was_sent, "{name} had a value that was not accepted for it: {value:?}");
        // A store that forgets can lose a value before any round has had it.
        let accepted = sendings().find(|(_, it)| it.receipt == Receipt::Accepted).filter(|_| !self.has_failed_over);
        ensure!(accepted.is_none_or(|(first, _)| value == Some(first)), "{name} had {value:?}, and not {accepted:?}");
        // Once one has, that loss puts the call in doubt.
        let mut ends = self.waits().filter(|other| other.name == *name).filter_map(|other| other.end.as_ref());
        let has_other_history = self.is_split() || self.doubts_approved() > 0;
        ensure!(has_other_history || ends.all(|other| other.value == value), "{name} had two values");
        Ok(())
    }

    fn sender_was_told_truly(&self, sending: &Sending) -> Verdict {
        let others = || {
            let others = self.sendings().map(|(_, other)| other);
            others.filter(|other| other.event == sending.event && other.sent != sending.sent).map(|it| it.receipt)
        };
        let is_true = match sending.receipt {
            _ if self.has_failed_over => true,
            Receipt::Accepted => others().all(|other| other != Receipt::Accepted),
            Receipt::AlreadyDelivered => others().any(|other| matches!(other, Receipt::Accepted | Receipt::Uncertain)),
            // Questions in place can outlast a task's time to live, so that it is gone as soon as it waits.
            Receipt::Unknown if self.script.asks_in_place() && self.event(self.index, "Abandoned").is_some() => true,
            Receipt::Uncertain | Receipt::Unknown => !self.world.weather.is_calm(),
            Receipt::Closed => true,
        };
        ensure!(is_true, "a sender was misled: {sending:?}");
        Ok(())
    }
}
