//! What the design promises of what operators are told, and of a call that they revoke or settle.

use mrtr::{
    audit::RecordKind,
    oversight::{CallOutcome, CallState},
};

use super::{Call, Verdict, ensure};
use crate::record::oversight::Deed;

impl Call<'_> {
    /// Neither operators nor the audit trail are told that a call succeeded if it did not, or that it failed or was
    /// cancelled if it may have taken effect.
    pub(super) fn its_outcome_is_told_truly(&self) -> Verdict {
        let oversight = &self.record.oversight;
        let seen = self.record.last_seen(self.index).map(|seen| seen.call().outcome());
        let endings =
            oversight.deliveries.iter().filter(|it| it.call == self.index && it.record.kind() == RecordKind::Ended);
        let told = endings.filter_map(|it| it.record.outcome()).chain(seen.flatten().map(CallOutcome::as_str));
        let has_succeeded = self.has_succeeded();
        for outcome in told.filter(|outcome| !matches!(*outcome, "unknown" | "settled")) {
            ensure!(outcome != "succeeded" || has_succeeded, "a success was made up");
            // A resumable runner that was only silent may come to its end beside its successor. And each history of a
            // store that forgets has its own end.
            let may_be_interrupted =
                self.event(self.index, "Interrupted").is_some() || !self.world.weather.is_store_dependable();
            let may_have_other_end =
                (self.script.resumable && may_be_interrupted) || self.is_split() || self.doubts_approved() > 0;
            ensure!(outcome == "succeeded" || !has_succeeded || may_have_other_end, "a success was called {outcome}");
        }
        let was_approved = self.handovers().next().is_some() && !self.effects.is_empty();
        ensure!(seen.is_some() || !was_approved || self.has_failed_over, "operators could not see a call that had run");
        Ok(())
    }

    pub(super) fn an_operator_stops_it(&self) -> Verdict {
        for intervention in self.record.oversight.interventions.iter().filter(|it| it.call == self.index) {
            let is_settlement = intervention.deed != Deed::Revoke;
            let had_ended = self.event(self.index, "Finished").is_some_and(|tick| tick < intervention.acknowledged);
            let was_interrupted = is_settlement && intervention.found != CallState::Done && !had_ended;
            ensure!(
                !was_interrupted || !self.world.weather.is_calm(),
                "with no fault, a call was settled as interrupted"
            );
            // A round that outlives the failover that has lost its revocation knows of none.
            if intervention.left == CallState::Running && self.has_failed_over {
                continue;
            }
            let cause = if is_settlement { "a settlement" } else { "a revocation" };
            self.nothing_runs_after(intervention.acknowledged, cause)?;
        }
        Ok(())
    }
}
