//! What a request finds straight after a kill.

use crate::support::*;

async fn copy(State(world): State<World>, ctx: Context) -> Result<()> {
    ctx.step("copy", async |_| {
        world.log("begin");
        world.pass_gate().await;
        Ok(())
    })
    .await
}

/// Starts a task on the first replica, kills that in the task's step, and polls the second once.
async fn poll_after_a_kill(backend: &Backend, fleet: &Fleet<'_>) -> Round {
    let task = fleet.client(MODERN).with_tasks().on(0).begin("t", none()).await;
    assert_eq!(task.on(1).poll().await.status(), Some("working"));
    backend.world.has_logged("begin").await;
    fleet.kill(0);
    task.on(1).poll().await
}

on_every_store!(
    async fn the_first_poll_after_a_kill_takes_a_resumable_task_over(backend: &Backend) {
        let fleet = backend.with_tool(|| Tool::new("t", copy).task().resumable());
        let task = poll_after_a_kill(backend, &fleet).await;
        assert!(backend.world.take_events().contains(&"TakenOver".into()));
        backend.world.open_gate();
        assert!(task.follow().await.is_success());
    }

    async fn the_first_poll_after_a_kill_ends_any_other_task(backend: &Backend) {
        let fleet = backend.with_tool(|| Tool::new("t", copy).task());
        assert_has(poll_after_a_kill(backend, &fleet).await.failure(), &["outcome is unknown"]);
    }
);
