//! Steps and memos.

mod approvals;
mod deadlines;
mod errors;
mod undo;
mod undo_faults;
mod waiting;

use std::time::Duration;

use futures::FutureExt;
use mrtr::oversight::{CallDetails, CallFilter, CallOutcome};

use crate::support::*;

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(60 * 60);

async fn details(fleet: &Fleet<'_>) -> CallDetails {
    let ops = on_call(fleet, 1);
    ops.call(only_call(&ops).await.id()).await.unwrap()
}

async fn outcome(fleet: &Fleet<'_>) -> Option<CallOutcome> {
    details(fleet).await.call().outcome()
}

fn history(call: &CallDetails) -> String {
    call.history().iter().map(|happening| happening.text()).collect::<Vec<_>>().join("\n")
}

async fn logged<T>(world: &World, effect: &str, result: Result<T>) -> Result<T> {
    world.log(effect);
    result
}

/// Loses a field on its way through JSON.
#[derive(Debug, Serialize, Deserialize)]
struct Lossy {
    #[serde(skip)]
    cached: u8,
}

async fn dropping(State(world): State<World>, ctx: Context) -> Result<String> {
    ctx.confirm("first", "Go?").await?;
    let attempt = ctx.step("send", |step| async {
        world.log(step.key());
        world.open_gate();
        if world.effects().len() == 1 { std::future::pending().await } else { Ok("sent".to_owned()) }
    });
    let result = if world.rows() == 10 {
        tokio::select! {
            result = attempt => Some(result),
            () = world.pass_gate() => None,
        }
    } else {
        Some(attempt.await)
    };
    ctx.confirm("second", "Again?").await?;
    result.unwrap_or(Ok("dropped".into()))
}

on_every_store!(
    async fn a_step_or_memo_runs_once_whether_it_fails_or_not(backend: &Backend) {
        let handler = |State(world): State<World>, ctx: Context| async move {
            let kept = ctx.memo("memo", || logged(&world, "memo", Ok(world.rows()))).await?;
            let shown = ctx.step("shown", |_| logged::<()>(&world, "shown", Err(Error::new("Declined card.")))).await;
            let masked = ctx.step("masked", |_| logged::<()>(&world, "masked", Err("secret".into()))).await;
            world.set_rows(world.rows() + 1);
            world.log(format!("{kept} {shown:?} {masked:?}"));
            ctx.confirm("approval", "Go on?").await.map(drop)
        };
        let fleet = backend.with_tool(move || Tool::new("t", handler));
        for version in BOTH_ERAS {
            assert!(fleet.client(version).call("t", none(), [Answer::yes()]).await.is_success());
            let effects = backend.world.take_effects();
            assert_eq!(effects[..3], ["memo", "shown", "masked"]);
            assert_eq!(effects[3..], [effects[3].clone(), effects[3].clone()]);
            assert!(effects[3].contains("Declined card.") && !effects[3].contains("secret"));
        }
    }

    async fn the_first_run_returns_what_a_replay_would(backend: &Backend) {
        let handler = |ctx: Context| async move {
            Ok(ctx.step("s", |_| async { Ok(Lossy { cached: 7 }) }).await?.cached.to_string())
        };
        let fleet = backend.with_tool(move || Tool::new("t", handler));
        assert_eq!(fleet.client(MODERN).call("t", none(), []).await.text(), "0");
    }

    async fn steps_and_questions_are_found_by_name_in_any_order(backend: &Backend) {
        let handler = |State(world): State<World>, ctx: Context| async move {
            let names = if world.rows() == 10 { ["a", "b"] } else { ["b", "a"] };
            let one = async |name: &'static str| {
                let step = ctx.step(format!("step {name}"), |_| logged(&world, name, Ok(name.to_owned()))).await?;
                Ok::<_, Error>(step + &ctx.elicit::<String>(format!("Question «{name}»"), "?").await?)
            };
            let (first, second) = futures::try_join!(one(names[0]).boxed(), one(names[1]).boxed())?;
            Ok(format!("{first} {second}"))
        };
        let fleet = backend.with_tool(move || Tool::new("t", handler));
        let asked = fleet.client(MODERN).begin("t", none()).await;
        assert_eq!(asked.questions()[0].name(), Some("Question «a»"));
        backend.world.set_rows(0);
        assert_eq!(asked.answer([Answer::accept("1"), Answer::accept("2")]).await.text(), "b2 a1");
        assert_eq!(backend.world.effects(), ["a", "b"]);
    }

    async fn a_name_used_twice_ends_the_call(backend: &Backend) {
        let looping = |State(world): State<World>, ctx: Context| async move {
            for _ in 0..2 {
                ctx.step("send", |_| logged(&world, "send", Ok(()))).await.ok();
            }
        };
        let shadowing =
            |_: Resolve<Confirmed>, ctx: Context| async move { ctx.confirm("approval", "Again?").await.map(drop) };
        let fleet =
            backend.fleet(move |server| server.tool(Tool::new("loop", looping)).tool(Tool::new("shadow", shadowing)));
        assert_has(fleet.client(MODERN).call("loop", none(), []).await.failure(), &["`send`", "twice"]);
        assert_eq!(backend.world.effects(), ["send"]);
        assert_has(
            fleet.client(MODERN).call("shadow", none(), [Answer::yes()]).await.failure(),
            &["`approval`", "twice"],
        );
    }

    async fn a_round_suspends_only_once_its_steps_are_done_even_in_other_tasks(backend: &Backend) {
        let handler = |State(world): State<World>, ctx: Context| async move {
            let (elsewhere, its_world) = (ctx.clone(), world.clone());
            let step = tokio::spawn(async move {
                elsewhere
                    .step("s", |_| async {
                        its_world.log("begin");
                        its_world.pass_gate().await;
                        logged(&its_world, "end", Ok(())).await
                    })
                    .await
            });
            world.has_logged("begin").await;
            ctx.confirm("approval", "Go?").await?;
            step.await?
        };
        let (fleet, world) = (backend.with_tool(move || Tool::new("t", handler)), &backend.world);
        let client = fleet.client(MODERN);
        let (asked, ()) = tokio::join!(client.begin("t", none()), async {
            world.has_logged("begin").await;
            world.open_gate();
        });
        assert_eq!(world.effects(), ["begin", "end"]);
        assert!(asked.answer([Answer::yes()]).await.is_success());
        assert_eq!(world.effects(), ["begin", "end"]);
    }

    async fn a_dropped_step_has_an_unknown_outcome(backend: &Backend) {
        let fleet = backend.with_tool(|| Tool::new("t", dropping));
        let second = fleet.client(MODERN).begin("t", none()).await.answer([Answer::yes()]).await;
        backend.world.set_rows(0);
        assert_has(second.answer([Answer::yes()]).await.failure(), &["`send`", "unknown"]);
        assert_eq!(backend.world.effects().len(), 1);
    }

    async fn a_dropped_step_of_a_resumable_tool_runs_again_with_its_key(backend: &Backend) {
        let fleet = backend.with_tool(|| Tool::new("t", dropping).resumable());
        let second = fleet.client(MODERN).begin("t", none()).await.answer([Answer::yes()]).await;
        backend.world.set_rows(0);
        assert_eq!(second.answer([Answer::yes()]).await.text(), "sent");
        let keys = backend.world.effects();
        assert_eq!(keys, [keys[0].clone(), keys[0].clone()]);
    }

    async fn every_step_of_every_call_has_a_key_of_its_own(backend: &Backend) {
        let fleet = backend.fleet(|server| server);
        for version in BOTH_ERAS {
            fleet.client(version).call("pay", none(), [Answer::yes()]).await.text();
        }
        let keys: std::collections::HashSet<_> =
            backend.world.effects().iter().map(|line| line.split(' ').nth(1).unwrap().to_owned()).collect();
        assert_eq!(keys.len(), 6);
    }
);
