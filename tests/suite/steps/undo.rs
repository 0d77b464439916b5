//! When steps are undone, and what a client is told of that.

use std::collections::HashMap;

use mrtr::oversight::StepState;

use super::*;

pub const UNDONE: [&str; 4] = ["room", "car", "undo car 2 of t", "undo room 1 of t"];
const TOLD: &str = "Steps that were undone: `car`, `room`.";

pub async fn reserve_both(world: &World, ctx: &Context) -> Result<()> {
    for (name, value) in [("room", 1), ("car", 2)] {
        ctx.step(name, |_| logged(world, name, Ok(value))).await?;
    }
    Ok(())
}

pub async fn book(_: Args<Table>, State(world): State<World>, ctx: Context) -> Result<&'static str> {
    reserve_both(&world, &ctx).await?;
    ctx.confirm("book", "Book?").await?;
    match world.rows() {
        0 => Err(Error::new("Sold out.")),
        1 => panic!("overbooked"),
        _ => Ok("booked"),
    }
}

pub async fn release(undo: Undo<u8>, Args(args): Args<Table>, State(world): State<World>) -> Result<()> {
    world.act(format!("undo {} {} of {}", undo.step(), undo.value(), args.table)).await
}

pub fn booking() -> Tool {
    Tool::new("book", book).undo("room", release).undo("car", release)
}

on_every_store!(
    async fn steps_are_undone_in_reverse_after_a_refusal_or_a_failure_and_never_after_a_success(backend: &Backend) {
        let world = &backend.world;
        for tool in [booking, || booking().resumable(), || booking().task()] {
            let fleet = backend.with_tool(tool);
            for client in [fleet.client(MODERN), fleet.client(LEGACY), fleet.client(MODERN).with_tasks()] {
                for (rows, answer, why) in [(9, Answer::no(), "declined"), (0, Answer::yes(), "Sold out.")] {
                    world.set_rows(rows);
                    assert_has(client.call("book", table(), [answer]).await.failure(), &[why, TOLD]);
                    assert_eq!(world.take_effects(), UNDONE);
                }
                world.set_rows(9);
                assert_eq!(client.call("book", table(), [Answer::yes()]).await.text(), "booked");
                assert_eq!(world.take_effects(), UNDONE[..2]);
            }
        }
    }

    async fn resent_refusals_undo_once_and_are_all_told(backend: &Backend) {
        let fleet = backend.with_tool(booking);
        let asked = fleet.client(MODERN).begin("book", table()).await;
        let refusals: Vec<_> = (0..6).map(|copy| in_background(&asked.on(copy % 2), Answer::no())).collect();
        for refusal in refusals {
            assert_has(refusal.await.unwrap().failure(), &[TOLD]);
        }
        assert_eq!(backend.world.effects(), UNDONE);
        let call = details(&fleet).await;
        assert!(call.steps().iter().all(|step| step.state() == StepState::Undone) && call.steps().len() == 2);
        assert_eq!(call.call().outcome(), Some(CallOutcome::Refused));
    }
);

#[tokio::test(start_paused = true)]
async fn steps_are_undone_however_the_call_fails_to_go_through() {
    let deny = |State(world): State<World>| async move {
        Ok(if world.rows() == 7 { Verdict::deny("Frozen.") } else { Verdict::allow() })
    };
    for way in ["silence", "revocation", "denial", "panic", "cancelled task", "legacy silence", "legacy cancellation"] {
        let (backend, is_task) = (Backend::memory(), way == "cancelled task");
        let tool = || if is_task { booking().task() } else { booking() };
        let fleet = backend.fleet(|server| server.guard("freeze", deny).tool(tool()));
        let client = fleet.client(if way.starts_with("legacy") { LEGACY } else { MODERN }).with_tasks();
        let asked = client.begin("book", table()).await.follow().await;
        backend.world.set_rows(if way == "denial" { 7 } else { 1 });
        match way {
            "silence" => pass(16 * MINUTE).await,
            "revocation" => _ = on_call(&fleet, 1).revoke(details(&fleet).await.call().id(), "No").await.unwrap(),
            "denial" | "panic" => assert_has(asked.answer([Answer::yes()]).await.failure(), &[TOLD]),
            "cancelled task" => {
                let cancelled = asked.cancel_task().await.follow().await;
                assert_eq!(cancelled.status(), Some("cancelled"));
                assert_has(cancelled.status_message().unwrap(), &[TOLD]);
            }
            "legacy silence" => assert_has(asked.answer([Answer::silent()]).await.failure(), &["timed out", TOLD]),
            _ => _ = asked.cancel().await,
        }
        pass(2 * SECOND).await;
        assert_eq!(backend.world.effects(), UNDONE, "{way}");
        // Nothing of it is left to repeat, so only an operator's words are a reason for a note.
        backend.world.set_rows(9);
        let repeat = client.begin("book", table()).await.follow().await;
        assert_eq!(repeat.question().message() == "Book?", way != "revocation", "{way}: {repeat:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_undoes_the_legacy_calls_that_it_ends() {
    let world = World::default();
    let fleet = Fleet::new(1, || world.server().tool(booking()));
    let asked = fleet.client(LEGACY).begin("book", table()).await;
    fleet.server(0).shutdown().await;
    assert_eq!(world.effects(), UNDONE);
    assert_has(asked.answer([Answer::silent()]).await.failure(), &["shutting down", "still being undone"]);
}

#[tokio::test(start_paused = true)]
async fn nothing_is_undone_after_the_handlers_ok_whatever_the_client_gets() {
    fn returning<T: IntoToolOutput + Send>(output: fn() -> T) -> Tool {
        let handler = move |_: Args<Table>, State(world): State<World>, ctx: Context| async move {
            reserve_both(&world, &ctx).await.map(|()| output())
        };
        Tool::new("book", handler).undo_each("", release)
    }
    #[derive(Serialize, JsonSchema)]
    struct NoJson(#[schemars(with = "Value")] HashMap<(u8, u8), u8>);
    let tools: [fn() -> Tool; 3] = [
        || returning(|| ToolOutput::new(["Booked, with no receipt"]).error()),
        || returning(|| "unstructured").output_schema(json!({"type": "object"})),
        || returning(|| Json(NoJson(HashMap::from([((1, 2), 3)])))),
    ];
    for tool in tools {
        let backend = Backend::memory();
        let fleet = backend.with_tool(tool);
        assert_lacks(fleet.client(MODERN).call("book", table(), []).await.failure(), &["undone"]);
        pass(HOUR).await;
        assert_eq!(backend.world.effects(), UNDONE[..2]);
    }
}

#[tokio::test]
async fn each_successful_step_has_the_closest_undo_with_its_own_key_and_its_callers_principal() {
    let handler = |State(world): State<World>, ctx: Context| async move {
        for name in ["seat 1", "mail", "seat 2", "seat 2b", "seat 3"] {
            let result = if name == "seat 3" { Err(Error::new("Taken.")) } else { Ok(()) };
            ctx.step(name, |step| logged(&world, step.key(), result)).await?;
        }
        Ok(())
    };
    let undo = |kind: &'static str| {
        move |undo: Undo, State(world): State<World>, ctx: Context| async move {
            assert!(!world.effects().iter().any(|earlier| earlier.contains(undo.key())));
            let (user, call) = (ctx.principal().unwrap().user(), ctx.call_id().unwrap());
            world.act(format!("{kind}: {} of {user}/{}/{call}", undo.step(), undo.key())).await
        }
    };
    let tool = || {
        Tool::new("t", handler)
            .undo("seat 2", undo("own"))
            .undo_each("seat 2", undo("row"))
            .undo_each("seat", undo("any"))
    };
    let backend = Backend::memory();
    let fleet = backend.with_tool(tool);
    ada_on(&fleet, MODERN).call("t", none(), []).await.failure();
    assert_has(&backend.world.effects()[5], &[details(&fleet).await.call().id()]);
    let undos: Vec<_> =
        backend.world.effects()[5..].iter().map(|it| it.split('/').next().unwrap().to_owned()).collect();
    assert_eq!(undos, ["row: seat 2b of ada", "own: seat 2 of ada", "any: seat 1 of ada"]);
}

#[tokio::test]
async fn arguments_that_cannot_be_stored_are_refused_before_any_step() {
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| server.limits(Limits::default().task_arguments_bytes(100)).tool(booking()));
    let refused = fleet.client(MODERN).call("book", json!({"table": "x".repeat(100)}), []).await;
    assert_has(refused.failure(), &["task_arguments_bytes", "Nothing ran"]);
    assert_eq!(backend.world.effects(), NOTHING);
}

#[test]
fn build_rejects_an_undo_that_could_never_run() {
    let tools = [
        (booking().undo("car", release), "given twice"),
        (booking().undo("x", |_: Resolve<Confirmed>| async { Ok(()) }), "no resolver runs"),
        (booking().undo("x", |_: State<u8>| async { Ok(()) }), "the state `u8`"),
        (Tool::new("t", || async {}).undo("x", release), "wants the argument `table`"),
        (Tool::new("t", |_: Undo| async {}), "`Tool::undo`"),
    ];
    for (tool, why) in tools {
        assert_has(World::default().server().tool(tool).build().unwrap_err().to_string(), &[why]);
    }
}
