//! Undos that fail, are interrupted or cannot be trusted, and the operators who then get the call.

use mrtr::oversight::OperatorError;

use super::{undo::*, *};

/// Fails while the world has no rows, and waits for the gate if it has one. It logs its key.
async fn shaky(undo: Undo<u8>, State(world): State<World>) -> Result<()> {
    world.log(format!("try {}", undo.key()));
    match world.rows() {
        0 => return Err(Error::new("The garage is closed.")),
        1 => world.pass_gate().await,
        _ => {}
    }
    Ok(())
}

fn shaky_booking() -> Tool {
    Tool::new("book", book).undo("room", release).undo("car", shaky)
}

/// How many tries the car's undo has had, all of which must have had one key, and whether the room's has run.
fn tries(world: &World) -> (usize, bool) {
    let tries: Vec<_> = world.effects().into_iter().filter(|effect| effect.starts_with("try")).collect();
    assert!(tries.iter().all(|key| *key == tries[0]));
    (tries.len(), world.effects().contains(&UNDONE[3].into()))
}

async fn settle_and_undo(fleet: &Fleet<'_>) {
    let call = details(fleet).await;
    assert!(call.can_be_undone() && call.call().outcome() == Some(CallOutcome::Unknown), "{call:?}");
    on_call(fleet, 1).settle_and_undo(call.call().id(), "Checked").await.unwrap();
    pass(2 * SECOND).await;
    assert_eq!(outcome(fleet).await, Some(CallOutcome::Settled));
}

#[tokio::test(start_paused = true)]
async fn an_undo_that_fails_is_tried_again_and_holds_up_the_earlier_ones() {
    let backend = Backend::memory();
    let (fleet, world) = (backend.with_tool(shaky_booking), &backend.world);
    world.set_rows(0);
    let refused = fleet.client(MODERN).call("book", table(), [Answer::no()]).await;
    assert_has(refused.failure(), &["Steps that are still being undone: `room`, `car`."]);
    tokio::time::sleep(6 * SECOND).await;
    assert_eq!(tries(world), (3, false));
    world.set_rows(9);
    tokio::time::sleep(6 * SECOND).await;
    assert_eq!((tries(world), outcome(&fleet).await), ((4, true), Some(CallOutcome::Refused)));
}

#[tokio::test(start_paused = true)]
async fn an_undo_that_keeps_failing_awaits_an_operator_who_can_ask_for_it_again() {
    let (backend, trail) = (Backend::memory(), Trail::default());
    let fleet = backend.fleet(|server| server.audit(trail.clone()).tool(shaky_booking().task()));
    backend.world.set_rows(0);
    let task =
        fleet.client(MODERN).with_tasks().begin("book", table()).await.follow().await.answer([Answer::no()]).await;
    tokio::time::sleep(MINUTE).await;
    assert_eq!(task.poll().await.status_message(), Some("Undoing its steps."));
    tokio::time::sleep(5 * MINUTE).await;
    assert_has(task.poll().await.failure(), &["declined", "could not be undone, and are left to an operator"]);
    assert_eq!((tries(&backend.world), &trail.of("ended").last().unwrap()["outcome"]), ((8, false), &json!("unknown")));
    assert_has(history(&details(&fleet).await), &["The garage is closed."]);

    pass(20 * 24 * HOUR).await;
    assert_eq!(listed(&on_call(&fleet, 0), CallFilter::default().outcome(CallOutcome::Unknown)).await.len(), 1);
    backend.world.set_rows(9);
    settle_and_undo(&fleet).await;
    assert_eq!(tries(&backend.world), (9, true));
}

#[tokio::test(start_paused = true)]
async fn an_undo_keeps_its_lease_while_it_runs_and_is_taken_over_under_its_key() {
    let backend = Backend::memory();
    let (fleet, world) = (backend.with_tool(shaky_booking), &backend.world);
    fleet.server(1).start().await.unwrap();
    world.set_rows(1);
    assert_has(fleet.client(MODERN).on(0).call("book", table(), [Answer::no()]).await.failure(), &["still being"]);
    tokio::time::sleep(4 * LEASE).await;
    assert_eq!(tries(world), (1, false));
    fleet.kill(0);
    world.set_rows(9);
    tokio::time::sleep(LEASE + SECOND).await;
    assert_eq!(tries(world), (2, true));
}

#[tokio::test(start_paused = true)]
async fn an_unknown_step_keeps_the_undos_for_an_operator_even_if_the_handler_caught_it() {
    let handler = |args: Args<Table>, State(world): State<World>, ctx: Context| async move {
        ctx.step("pay", |_| async { Err::<(), _>(Error::outcome_unknown("No reply.")) }).await.ok();
        book(args, State(world), ctx).await
    };
    let backend = Backend::memory();
    let fleet = backend.with_tool(|| Tool::new("book", handler).undo_each("", release));
    let refused = fleet.client(MODERN).call("book", table(), [Answer::no()]).await;
    assert_has(refused.failure(), &["unknown: `pay`", "Steps that were not undone: `room`, `car`."]);
    pass(HOUR).await;
    assert_eq!(backend.world.effects(), UNDONE[..2]);
    settle_and_undo(&fleet).await;
    assert_eq!(backend.world.effects(), UNDONE);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_was_interrupted_or_in_doubt_is_undone_only_at_an_operators_word() {
    for is_in_doubt in [false, true] {
        let world = World::default();
        let fleet = Fleet::new(2, || world.server().tool(booking()));
        if is_in_doubt {
            let asked = fleet.client(MODERN).begin("book", table()).await;
            fleet.lag_store();
            fleet.fail_over();
            let doubt = asked.answer([Answer::yes()]).await;
            assert_has(doubt.question().message(), &["may have been undone"]);
            world.set_rows(0);
            assert_has(doubt.answer([Answer::yes()]).await.failure(), &["Sold out", "were not undone"]);
        } else {
            fleet.kill_at("car", Crash::AfterRecord);
            assert!(fleet.client(MODERN).on(0).begin("book", table()).await.fault().is_some());
        }
        pass(HOUR).await;
        assert_eq!(world.effects(), UNDONE[..2]);
        settle_and_undo(&fleet).await;
        assert_eq!(world.effects(), UNDONE);
    }
}

#[tokio::test(start_paused = true)]
async fn a_plain_settlement_undoes_nothing_and_one_that_cannot_undo_is_refused() {
    for (step, can_be_undone) in [("room", false), ("car", true)] {
        let backend = Backend::memory();
        let fleet = backend.with_tool(booking);
        fleet.kill_at(step, Crash::BeforeRecord);
        fleet.client(MODERN).on(0).begin("book", table()).await;
        let (ops, call) = (on_call(&fleet, 1), details(&fleet).await);
        assert_eq!(call.can_be_undone(), can_be_undone);
        if !can_be_undone {
            let refused = ops.settle_and_undo(call.call().id(), "Checked").await;
            assert!(matches!(refused, Err(OperatorError::Invalid(_))), "{refused:?}");
        }
        ops.settle(call.call().id(), "It stays").await.unwrap();
        pass(HOUR).await;
        assert!(!backend.world.steps().contains(&"undo".into()));
    }
}

#[tokio::test(start_paused = true)]
async fn an_undo_waits_for_a_replica_with_its_code_and_then_for_an_operator() {
    for comes_in_time in [true, false] {
        let backend = Backend::memory();
        let (old, lacking) = (backend.with_tool(booking), backend.fleet(|server| server));
        old.client(MODERN).begin("book", table()).await;
        (0..2).for_each(|replica| old.kill(replica));
        lacking.server(0).start().await.unwrap();
        pass(16 * MINUTE).await;
        let (round_trips, _) = backend.store.cost_of(tokio::time::sleep(5 * MINUTE)).await;
        assert_eq!((round_trips, outcome(&lacking).await), (0, Some(CallOutcome::Abandoned)));
        if !comes_in_time {
            pass(6 * MINUTE).await;
        }
        let able = backend.with_tool(booking);
        able.server(0).start().await.unwrap();
        pass(2 * SECOND).await;
        if !comes_in_time {
            assert_eq!(backend.world.effects(), UNDONE[..2]);
            settle_and_undo(&able).await;
        }
        assert_eq!(backend.world.effects(), UNDONE);
    }
}

#[tokio::test(start_paused = true)]
async fn a_step_whose_value_was_lost_cannot_be_undone_and_goes_to_an_operator() {
    let handler = |ctx: Context| async move { ctx.step("car", |_| async { Ok("x".repeat(2 << 20)) }).await };
    let backend = Backend::memory();
    let fleet = backend.with_tool(|| Tool::new("t", handler).undo("car", shaky));
    assert_has(
        fleet.client(MODERN).call("t", none(), []).await.failure(),
        &["ran and succeeded", "left to an operator"],
    );
    assert_eq!((tries(&backend.world).0, outcome(&fleet).await), (0, Some(CallOutcome::Unknown)));
}

#[tokio::test(start_paused = true)]
async fn an_ending_that_cannot_be_recorded_does_not_hide_an_effect_outside_the_steps() {
    let backend = Backend::memory();
    let handler = |State(world): State<World>, ctx: Context| async move {
        ctx.confirm("approval", "Mail?").await?;
        tokio::time::sleep(SECOND).await;
        world.act("mail").await
    };
    let fleet = backend.with_tool(|| Tool::new("t", handler).undo("step", || async { Ok(()) }));
    let running = in_background(&fleet.client(MODERN).begin("t", none()).await, Answer::yes());
    tokio::time::sleep(SECOND / 2).await;
    fleet.fail_store();
    assert_has(running.await.unwrap().failure(), &["could not be recorded", "outcome is unknown"]);
    assert_eq!(backend.world.effects(), ["mail"]);
}
