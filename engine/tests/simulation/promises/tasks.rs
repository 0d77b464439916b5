//! What the design promises of a task, besides all that it promises of any call.

use super::{Call, Verdict, ensure, is_unknown, names_after};
use crate::{
    faults::TTL,
    record::{Effect, Heard, Tick},
};

impl Call<'_> {
    pub(super) fn keeps_the_promises_of_a_task(&self) -> Verdict {
        self.it_says_only_what_has_run()?;
        self.a_repeat_joins_it()?;
        // A store that forgets can lose an end or a cancellation, and then a new yes makes another history.
        if !self.has_failed_over {
            self.its_end_never_changes()?;
            self.a_cancellation_holds()?;
        }
        Ok(())
    }

    pub(super) fn event(&self, call: usize, start: &str) -> Option<Tick> {
        let mut events = self.record.events.iter();
        events.find(|(of, _, event)| *of == Some(call) && event.starts_with(start)).map(|(_, tick, _)| *tick)
    }

    fn it_says_only_what_has_run(&self) -> Verdict {
        for exchange in &self.exchanges {
            if let Heard::Task(_, text) = &exchange.heard {
                ensure!(self.script.can_be_task(), "a call with no review, of a tool that is no task, became one");
                let are_true = names_after(text, "have run:").iter().all(|step| self.has_run(step));
                ensure!(are_true, "a step that had not run was named in {text:?}");
            }
        }
        Ok(())
    }

    fn its_end_never_changes(&self) -> Verdict {
        let polls = self.exchanges.iter().filter(|exchange| exchange.task.is_some() && exchange.by_owner);
        let mut ends = polls.filter_map(|poll| match &poll.heard {
            Heard::Done(..) => Some("succeeded"),
            Heard::ToolError(text) if text.contains("already ran, and succeeded") => Some("succeeded"),
            Heard::ToolError(text) if text.contains("task is unknown") => None,
            Heard::ToolError(text) | Heard::Cancelled(text) => Some(text.split('.').next().unwrap()),
            _ => None,
        });
        let first = ends.next();
        ensure!(ends.all(|end| Some(end) == first), "a task had two ends");
        Ok(())
    }

    fn a_cancellation_holds(&self) -> Verdict {
        let is_own = |id: &str| self.record.call_of_task(id) == Some(self.index);
        let acknowledged = self.record.cancellations.iter().find(|(id, _)| is_own(id)).map(|(_, tick)| *tick);
        let is_later = |request: Tick| acknowledged.is_some_and(|acknowledged| request > acknowledged);
        let ran_later = self.record.runs.iter().any(|run| run.call == self.index && is_later(run.began));
        ensure!(!ran_later, "a round began after a cancellation");
        for exchange in &self.exchanges {
            let is_asked = exchange.task.is_some() && matches!(exchange.heard, Heard::Question { .. });
            ensure!(!is_asked || !is_later(exchange.request), "a cancelled task asked a question");
            if let Heard::Cancelled(text) = &exchange.heard {
                // A resumable runner that was only silent may yet come to its end, after a step that was named.
                let has_succeeded = self.has_succeeded() && !self.script.resumable;
                ensure!(!has_succeeded && !is_unknown(text), "a task that may have succeeded was called cancelled");
            }
        }
        Ok(())
    }

    fn a_repeat_joins_it(&self) -> Verdict {
        let Some(first_run) = self.record.runs.iter().find(|run| run.call == self.index) else { return Ok(()) };
        let Some(own) = self.effects.first() else { return Ok(()) };
        // An effect of an earlier task that has not expired, and that nobody has cancelled or seen end.
        let is_of_open_task = |effect: &&Effect| {
            let has_not = |event| self.event(effect.call, event).is_none();
            effect.call != self.index
                && self.record.calls[effect.call].1 == self.tool
                && effect.tick < first_run.request
                && own.at < effect.at + TTL / 2
                && has_not("Finished")
                && has_not("TaskCancelled")
                && has_not("Settled")
        };
        let must_join = self.script.is_task && self.script.notices_repeats && self.world.weather.is_store_dependable();
        let open = self.record.effects.iter().find(is_of_open_task).filter(|_| must_join);
        open.map_or(Ok(()), |effect| Err(format!("a second task ran beside that of {effect:?}")))
    }
}
