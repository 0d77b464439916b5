//! What observers are told of answers, guards, legacy calls, tasks, reviews and operators.

use crate::support::*;

/// Each event's name, with a review's stage.
fn story(world: &World) -> String {
    let short = |event: String| match event.split_once("stage: ") {
        Some((_, stage)) => stage.trim_end_matches(" }").to_lowercase(),
        None => event.split([' ', '(']).next().unwrap().into(),
    };
    world.take_events().into_iter().map(short).collect::<Vec<_>>().join(" ")
}

#[tokio::test]
async fn an_answer_that_counted_is_told_from_a_stale_or_invalid_one_and_only_once() {
    let twice = async |_: Resolve<Confirmed>, ctx: Context| ctx.confirm("again", "Sure?").await.map(drop);
    for (version, is_audited) in [(MODERN, false), (LEGACY, true)] {
        let backend = Backend::memory();
        let fleet = backend.fleet(move |server| {
            if is_audited { server.audit(Trail::default()) } else { server }.tool(Tool::new("t", twice))
        });
        let asked = fleet.client(version).begin("t", none()).await;
        backend.world.set_rows(11);
        asked.finish([Answer::yes(), Answer::accept("maybe"), Answer::yes(), Answer::yes()]).await;
        let expected =
            "Asked Answered Stale Asked Answered Invalid Asked Answered Counted Asked Answered Counted Finished";
        assert_eq!(story(&backend.world), expected);
    }
}

#[tokio::test]
async fn a_denial_and_an_abandoned_legacy_call_are_reported() {
    let backend = Backend::memory();
    let policy =
        async |call: ToolCall| Ok(if call.tool().is_read_only() { Verdict::deny("No.") } else { Verdict::allow() });
    let fleet = backend.fleet(move |server| server.guard("policy", policy));
    fleet.client(MODERN).call("echo", none(), []).await;
    assert_eq!(story(&backend.world), "Denied Finished");
    fleet.client(LEGACY).begin("delete", table()).await.cancel().await;
    backend.world.has_seen("Abandoned", 1).await;
    assert_eq!(story(&backend.world), "Asked Abandoned");
    let _asked = fleet.client(LEGACY).on(0).begin("delete", table()).await;
    fleet.server(0).shutdown().await;
    backend.world.has_seen("Abandoned", 1).await;
    assert_eq!(story(&backend.world), "Asked Abandoned");
}

#[tokio::test]
async fn each_stage_of_a_task_and_of_its_reviews_is_reported() {
    let backend = Backend::memory();
    let fleet = backend.fleet(reviews);
    let ada = ada_on(&fleet, MODERN);
    let task = at_review(&ada, "payout").await;
    backend.world.set_rows(11);
    task.finish([both(), Answer::rejected_by("bea", "")]).await;
    let expected = "BecameTask opened voted voted approved TaskRoundStarted Stale replaced opened voted rejected Finished TaskResultFetched";
    assert_eq!(story(&backend.world), expected);

    let task = at_review(&ada, "payout").await;
    fleet.expire_reviews().await;
    task.poll().await;
    assert_eq!(story(&backend.world), "BecameTask opened expired Finished TaskResultFetched");
    on_call(&fleet, 0).revoke(at_review(&ada, "payout").await.review().call_id(), "Stop").await.unwrap();
    assert_eq!(story(&backend.world), "BecameTask opened Revoked Finished");
}

#[tokio::test(start_paused = true)]
async fn a_cancellation_is_reported_once_whichever_attempt_records_it() {
    async fn busy(State(world): State<World>, ctx: Context) -> Result<()> {
        world.log("begin");
        for row in (0..).take_while(|_| !ctx.is_cancelled()) {
            ctx.step(format!("row {row}"), |_| async { Ok(()) }).await?;
        }
        Err(Error::new("Stopped."))
    }
    // With slow reads the canceller's own append always comes too late.
    for read_ms in [0, 20] {
        let backend = Backend::memory();
        let fleet = backend.with_tool(|| Tool::new("busy", busy).task().resumable());
        backend.store.state().append_takes = std::time::Duration::from_millis(5);
        let task = fleet.client(MODERN).with_tasks().on(0).begin("busy", none()).await;
        backend.world.has_logged("begin").await;
        backend.store.state().read_takes = std::time::Duration::from_millis(read_ms);
        assert_eq!(task.on(1).cancel_task().await.status(), Some("cancelled"));
        assert_eq!(story(&backend.world).matches("TaskCancelled").count(), 1);
    }
}
