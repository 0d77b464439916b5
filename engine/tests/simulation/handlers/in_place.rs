//! A step that asks without suspending.

use std::time::Duration;

use mrtr::{Context, Outcome, Result};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::Scene;
use crate::record::{AnswerInPlace, Basis};

/// What the names of such a step and its questions start with.
pub const IN_PLACE: &str = "inplace";

impl Scene {
    pub(super) async fn ask_in_place(
        &self,
        ctx: &Context,
        name: String,
        is_hurried: bool,
        basis: &Basis,
    ) -> Result<()> {
        self.reach_a_step(basis);
        let patience = if is_hurried { Duration::from_millis(700) } else { Duration::MAX };
        let step = ctx.step(&name, async |step| {
            let effect = self.act(&name, Some(step.key()), basis).await?;
            for question in ["a", "b"].map(|nth| format!("{name}{nth}")) {
                let schema = json!({"type": "object", "properties": {"confirm": {"type": "string"}}});
                let params = json!({"message": format!("{question} 1 {}", self.call), "requestedSchema": schema});
                let request = json!({"method": "elicitation/create", "params": params}).into();
                // An error would give the step a meaning that its effect does not have.
                let answer = match timeout(patience, ctx.ask_in_place(&request)).await {
                    Ok(Ok(Outcome::Accepted(result))) => result.read::<Value>().unwrap()["content"]["sender"].as_u64(),
                    _ => None,
                };
                let (mut record, answer) = (self.world.record.lock(), answer.map(|sender| sender as usize));
                let tick = record.tick();
                record.answers_in_place.push(AnswerInPlace { call: self.call, question, answer, tick });
            }
            Ok(effect)
        });
        self.take_result(&name, step.await)
    }
}
