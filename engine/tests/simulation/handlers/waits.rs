//! A handler's sleeps and events.

use std::time::Duration;

use mrtr::{Context, Outcome, Result};
use tokio::time::Instant;

use super::Scene;
use crate::{
    record::{
        Basis,
        steps::{Wait, WaitEnd},
    },
    senders,
};

/// How long a sleep lasts, and an event with a deadline is waited for.
pub const WAIT: Duration = Duration::from_secs(4);

impl Scene {
    pub(super) async fn sleep(&self, ctx: &Context, name: String) -> Result<()> {
        let wait = self.come_to_wait(&name, None);
        ctx.sleep(name, WAIT).await?;
        self.go_on_from_wait(wait, None);
        Ok(())
    }

    /// Hands an event's token out in the step named `offer`, and waits for its value.
    pub(super) async fn event(
        &self,
        ctx: &Context,
        name: String,
        offer: String,
        has_deadline: bool,
        basis: &Basis,
    ) -> Result<()> {
        let event = ctx.event::<usize>(&name).await?;
        self.reach_a_step(basis);
        let (event_name, step_name, token) = (&name, &offer, event.token());
        let offering = ctx.step(step_name, |step| async move {
            self.process.live_on().await;
            senders::hand_out(&self.world, self.call, event_name, token);
            self.act(step_name, Some(step.key()), basis).await
        });
        self.take_result(&offer, offering.await)?;
        let wait = self.come_to_wait(&name, Some(token));
        let value = match has_deadline {
            true => event.wait_within(WAIT).await?,
            false => Outcome::Accepted(event.wait().await?),
        };
        self.go_on_from_wait(wait, value.accepted());
        Ok(())
    }

    fn come_to_wait(&self, name: &str, token: Option<&str>) -> usize {
        let waits = &mut self.world.record.lock().steps.waits;
        let (name, token) = (name.into(), token.map(Into::into));
        waits.push(Wait { call: self.call, name, at: Instant::now(), token, end: None });
        waits.len() - 1
    }

    fn go_on_from_wait(&self, wait: usize, value: Option<usize>) {
        let mut record = self.world.record.lock();
        record.steps.waits[wait].end = Some(WaitEnd { tick: record.tick(), at: Instant::now(), value });
    }
}
