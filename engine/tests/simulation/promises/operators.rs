//! What the design promises of a call that an operator revokes or settles.

use super::{Call, Verdict, ensure};
use crate::record::oversight::Deed;

impl Call<'_> {
    pub(super) fn an_operator_stops_it(&self) -> Verdict {
        for intervention in self.record.oversight.interventions.iter().filter(|it| it.call == self.index) {
            let is_settlement = intervention.deed == Deed::Settle;
            ensure!(
                !is_settlement || !self.world.weather.is_calm(),
                "with no fault, a call was settled as interrupted"
            );
            let cause = if is_settlement { "a settlement" } else { "a revocation" };
            self.nothing_runs_after(intervention.acknowledged, cause)?;
        }
        Ok(())
    }
}
