//! Whatever ends a call, the client hears what had run, in words for its era.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::support::*;

const SHORT_LEASE: Duration = Duration::from_secs(2);
const UNTRUE_FOR_LEGACY: &[&str] = &["ran nothing", "No step", "requestState", "Send it again"];

async fn charge_then_ask(State(world): State<World>, ctx: Context) -> Result<String> {
    ctx.memo("quote", || async { Ok(5) }).await?;
    ctx.step("charge", |_| world.act("charge")).await?;
    ctx.elicit("note", "Note?").await
}

fn shop(backend: &Backend, limits: Limits) -> Fleet<'_> {
    backend.fleet(move |server| server.limits(limits.clone()).lease(SHORT_LEASE).tool(Tool::new("t", charge_then_ask)))
}

/// Takes the one place for a round on replica 0, until the world's gate opens.
async fn occupy(backend: &Backend, fleet: &Fleet<'_>) {
    in_background(&fleet.client(MODERN).on(0).begin("slow", none()).await, Answer::yes());
    backend.world.has_logged("begin").await;
}

#[tokio::test(start_paused = true)]
async fn a_legacy_call_waits_for_room_to_run_its_next_round() {
    let backend = Backend::memory();
    let fleet = shop(&backend, Limits::default().running_rounds(1));
    let note = fleet.client(LEGACY).on(0).begin("t", none()).await;
    occupy(&backend, &fleet).await;
    let answering = in_background(&note, Answer::accept("ok"));
    sleep(SHORT_LEASE / 2).await;
    backend.world.open_gate();
    assert_eq!(answering.await.unwrap().text(), "ok");
}

#[tokio::test(start_paused = true)]
async fn a_call_that_finds_no_room_says_what_had_run() {
    let backend = Backend::memory();
    let fleet = shop(&backend, Limits::default().running_rounds(1));
    let legacy = fleet.client(LEGACY).on(0).begin("t", none()).await;
    let modern = fleet.client(MODERN).on(0).begin("t", none()).await;
    occupy(&backend, &fleet).await;
    let refused = legacy.answer([Answer::accept("ok")]).await.failure();
    assert_has(&refused, &["Limits::running_rounds", "`charge`"]);
    assert_lacks(&refused, UNTRUE_FOR_LEGACY);
    let refused = modern.answer([Answer::accept("ok")]).await.failure();
    assert_has(&refused, &["Limits::running_rounds", "`charge`", "same requestState"]);
    assert_lacks(&refused, &["ran nothing"]);
}

#[tokio::test(start_paused = true)]
async fn every_early_end_of_a_legacy_call_names_its_steps_and_no_memo() {
    let ok = || [Answer::accept("ok")];
    for cause in ["declined", "timed out", "shutting down", "Unknown tool", "store", "streams", "rounds"] {
        let backend = Backend::memory();
        let limits = match cause {
            "streams" => Limits::default().streams(0),
            "rounds" => Limits::default().rounds(1),
            _ => Limits::default(),
        };
        let fleet = shop(&backend, limits);
        backend.store.state().refuse = (cause == "store").then_some("mail");
        let round = fleet.client(LEGACY).on(0).begin("t", none()).await;
        let end = match cause {
            "declined" => round.answer([Answer::decline()]).await,
            "timed out" => round.answer([Answer::silent()]).await,
            "shutting down" => {
                fleet.server(0).shutdown().await;
                round.on(1).answer(ok()).await
            }
            "Unknown tool" => {
                fleet.server(0).remove_tool("t").await;
                round.answer(ok()).await
            }
            _ => round,
        };
        assert_has(end.failure(), &[cause, "`charge`"]);
        assert_lacks(end.failure(), &[UNTRUE_FOR_LEGACY, &["quote"]].concat());
    }
}

#[tokio::test(start_paused = true)]
async fn a_first_round_that_cannot_be_stored_names_its_steps() {
    let backend = Backend::memory();
    let fleet = shop(&backend, Limits::default());
    fleet.fail_store();
    let refused = fleet.client(MODERN).begin("t", none()).await;
    assert_eq!(refused.error_code(), Some(-32603));
    assert_has(refused.failure(), &["store", "`charge`", "new call"]);
    assert_lacks(refused.failure(), &["requestState"]);
}

#[tokio::test(start_paused = true)]
async fn a_result_that_is_not_kept_reaches_one_request_though_its_closing_write_fails() {
    let handler = |_: Resolve<Confirmed>, State(world): State<World>| async move {
        world.log("begin");
        world.pass_gate().await;
        "hunter2".repeat(100)
    };
    for is_secret in [true, false] {
        let backend = Backend::memory();
        let fleet = backend.fleet(move |server| match Tool::new("t", handler).resumable() {
            tool if is_secret => server.tool(tool.secret_result()),
            tool => server.tool(tool).limits(Limits::default().value_bytes(500)),
        });
        let asked = fleet.client(MODERN).begin("t", none()).await;
        let runner = in_background(&asked, Answer::yes());
        backend.world.has_logged("begin").await;
        fleet.fail_store();
        backend.world.open_gate();
        assert_has(runner.await.unwrap().text(), &["hunter2"]);
        fleet.restore_store();
        assert_has(asked.answer([Answer::yes()]).await.failure(), &["already ran", "succeeded"]);
        assert_eq!(backend.world.effects(), ["begin"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_store_that_fails_or_hangs_as_a_call_first_asks_is_reported_within_five_seconds() {
    for version in BOTH_ERAS {
        for (hangs, notices_repeats) in [(false, false), (false, true), (true, false), (true, true)] {
            let backend = Backend::memory();
            let store = backend.store.clone();
            // The store fails only once the round runs, since a legacy request needs it to get that far.
            let handler = move |world: State<World>, ctx: Context| {
                match hangs {
                    true => store.state().hang_appends = true,
                    false => store.state().refuse = Some(""),
                }
                charge_then_ask(world, ctx)
            };
            let fleet = backend.with_tool(move || Tool::new("t", handler.clone()).notice_repeats(notices_repeats));
            let since = Instant::now();
            let refused = fleet.client(version).begin("t", none()).await;
            assert!(since.elapsed() < Duration::from_secs(5), "{version}, {hangs}, {notices_repeats}");
            assert_eq!(refused.error_code(), (version == MODERN).then_some(-32603));
            assert_has(refused.failure(), &["store is unavailable", "`charge`"]);
            assert_eq!(backend.world.effects(), ["charge"]);
        }
    }
}

#[tokio::test]
async fn a_resend_is_told_whether_a_tool_whose_result_is_not_kept_succeeded() {
    for (is_secret, succeeds) in [(true, true), (true, false), (false, true), (false, false)] {
        let handler = move |_: Resolve<Confirmed>, State(world): State<World>| async move {
            world.log("ran");
            let result = ToolOutput::new(["hunter2".repeat(100)]);
            if succeeds { result } else { result.error() }
        };
        let backend = Backend::memory();
        let fleet = backend.fleet(move |server| match Tool::new("t", handler) {
            tool if is_secret => server.tool(tool.secret_result()),
            tool => server.tool(tool).limits(Limits::default().value_bytes(500)),
        });
        let asked = fleet.client(MODERN).begin("t", none()).await;
        assert_eq!(asked.answer([Answer::yes()]).await.is_success(), succeeds);
        let resent = asked.answer([Answer::yes()]).await;
        assert_eq!(resent.error_code(), None);
        assert_has(resent.failure(), &["already ran", if succeeds { "and succeeded" } else { "and failed" }]);
        assert_eq!(backend.world.effects(), ["ran"]);
    }
}
