//! What an audit sink is given, and when.

mod delivery;
mod every_call;
mod files;

use std::{collections::BTreeSet, time::Duration};

use mrtr::audit::Record;
use tokio::time::sleep;

use crate::support::*;

const SECOND: Duration = Duration::from_secs(1);

fn audited<'a>(backend: &'a Backend, trail: &'a Trail, tool: fn() -> Tool) -> Fleet<'a> {
    backend.fleet(move |server| reviews(server).audit(trail.clone()).tool(tool()))
}

fn plain() -> Tool {
    Tool::new("plain", || async {})
}

fn without(mut record: Value, fields: &[&str]) -> Value {
    record.as_object_mut().unwrap().retain(|field, _| !fields.contains(&field.as_str()));
    record
}

on_every_store!(
    async fn only_the_approval_that_counted_is_recorded_with_the_text_that_was_shown(backend: &Backend) {
        for version in BOTH_ERAS {
            let trail = Trail::default();
            let fleet = audited(backend, &trail, plain);
            backend.world.set_rows(10);
            let stale = ada_on(&fleet, version).begin("delete", table()).await;
            backend.world.set_rows(7);
            let asked = stale.answer([Answer::yes()]).await;
            for _ in 0..2 {
                assert_eq!(asked.answer([Answer::yes()]).await.text(), "deleted 7");
            }
            let ([approved], [ended]) = (trail.awaited("approved").await, trail.awaited("ended").await);
            assert!(
                approved["call"] == ended["call"] && approved["id"] != ended["id"] && ended["outcome"] == "succeeded"
            );
            assert!(approved["time"].as_str().unwrap().ends_with('Z'));
            let expected = json!({
                "kind": "approved", "server": "test", "tool": "delete", "user": "ada", "client": "desktop",
                "arguments": table(),
                "question": "approval", "message": asked.question().message(), "by": ["ada"], "outcome": "confirmed",
            });
            assert_eq!(without(approved, &["id", "time", "call"]), expected);
        }
    }

    async fn a_review_is_recorded_with_its_approvers_once_it_counts(backend: &Backend) {
        let trail = Trail::default();
        let fleet = audited(backend, &trail, plain);
        let first = at_review(&ada_on(&fleet, MODERN), "payout").await;
        backend.world.set_rows(5000);
        let second = first.answer([both()]).await;
        second.finish([Answer::approved_by(["dov"]), Answer::approved_by(["cal"])]).await;
        let [approved] = trail.awaited("approved").await;
        assert_eq!((&approved["by"], &approved["user"]), (&json!(["dov", "cal"]), &json!("ada")));
        assert!(approved["message"] == second.review().message() && approved["review"] == second.review().id());
        assert!(approved["call"] == second.review().call_id() && approved["arguments"] == table());
        assert_eq!(
            trail.awaited::<4>("voted").await.iter().map(|vote| vote["id"].to_string()).collect::<BTreeSet<_>>().len(),
            4
        );
    }
);

#[tokio::test]
async fn each_answer_is_recorded_once_with_its_facts_and_fields_and_no_pages_value() {
    async fn wizard(State(world): State<World>, ctx: Context) -> Result<()> {
        world.log("round");
        let rounds = world.effects().len();
        ctx.ask("plan", Elicit::confirm_facts(format!("Go, at {rounds}?"), [4, 8]).with_fields::<String>()).await?;
        ctx.elicit::<u8>("size", "Size?").await?;
        ctx.elicit_url::<String>("connect", "Connect", |id| format!("https://example.com/{id}")).await.map(drop)
    }
    let (backend, trail) = (Backend::memory(), Trail::default());
    let fleet = audited(&backend, &trail, || Tool::new("wizard", wizard));
    let answers = [Answer::yes_with("T-1"), Answer::accept("many"), Answer::accept(3), Answer::complete("hunter2")];
    assert!(ada_on(&fleet, MODERN).call("wizard", none(), answers).await.is_success());
    let ([plan], [size, connect]) = (trail.awaited("approved").await, trail.awaited("answered").await);
    assert_eq!(
        (&plan["message"], &plan["facts"], &plan["fields"]),
        (&json!("Go, at 1?"), &json!([4, 8]), &json!("T-1"))
    );
    assert_has(size["message"].as_str().unwrap(), &["Size?", "could not be used"]);
    assert_eq!((&size["fields"], &connect["message"]), (&json!(3), &json!("Connect")));
    assert_lacks(json!(trail.all()).to_string(), &["hunter2"]);
}

#[tokio::test(start_paused = true)]
async fn the_handler_waits_for_the_sink_and_gets_nothing_from_one_that_fails_panics_or_hangs() {
    for version in BOTH_ERAS {
        for fault in ["slow", "fails", "panics", "hangs"] {
            let backend = Backend::memory();
            let fleet = backend.fleet(|server| {
                let world = backend.world.clone();
                server.audit(|_: Record| async { Ok(()) }).audit(move |record: Record| {
                    let world = world.clone();
                    async move {
                        sleep(Duration::from_secs(if fault == "hangs" { 3600 } else { 8 })).await;
                        assert!(fault != "panics", "a broken sink");
                        if fault == "fails" {
                            Err("the password is hunter2".into())
                        } else {
                            world.act(format!("{:?}", record.kind())).await
                        }
                    }
                })
            });
            let asked = ada_on(&fleet, version).begin("delete", table()).await;
            let end = before_long(asked.answer([Answer::yes()])).await;
            if fault == "slow" {
                assert_eq!(backend.world.effects(), ["Approved", "delete t"]);
                continue;
            }
            for end in [end, asked.answer([Answer::yes()]).await] {
                assert_has(end.failure(), &["The audit failed", "`approval`", "No step had run."]);
                assert_lacks(end.failure(), &["hunter2"]);
            }
            assert!(backend.world.effects().is_empty() && backend.world.take_events().contains(&"AuditFailed".into()));
        }
    }
}

#[tokio::test]
async fn a_failed_audit_cannot_be_caught_and_says_what_had_run() {
    async fn stubborn(State(world): State<World>, ctx: Context) -> Result<()> {
        ctx.step("hold", |_| world.act("hold")).await?;
        ctx.confirm_outcome("approval", "Go?").await.ok();
        world.act("went on").await
    }
    let (backend, trail) = (Backend::memory(), Trail::default());
    let fleet = audited(&backend, &trail, || Tool::new("stubborn", stubborn));
    trail.fail_next(1);
    assert_has(
        fleet.client(MODERN).call("stubborn", none(), [Answer::yes()]).await.failure(),
        &["audit failed", "`hold`"],
    );
    assert_eq!(backend.world.effects(), ["hold"]);
}

#[tokio::test]
async fn a_forms_answer_that_the_sink_will_not_take_ends_the_call_with_a_tool_error() {
    async fn note(State(world): State<World>, ctx: Context) -> Result<()> {
        world.act(ctx.elicit::<String>("note", "Note?").await?).await
    }
    let (backend, trail) = (Backend::memory(), Trail::default());
    let fleet = audited(&backend, &trail, || Tool::new("note", note));
    trail.fail_next(1);
    let ended = fleet.client(MODERN).call("note", none(), [Answer::accept("hi")]).await;
    assert_eq!(ended.error_code(), None);
    assert_has(ended.failure(), &["audit failed", "`note`"]);
    assert_eq!(backend.world.effects(), NOTHING);
}

#[tokio::test]
async fn a_record_that_a_takeover_sends_again_has_the_same_id() {
    let (backend, trail) = (Backend::memory(), Trail::default());
    let waits = |_: Resolve<Confirmed>, State(world): State<World>| async move {
        world.log("begin");
        world.pass_gate().await;
    };
    let fleet = backend.fleet(|server| server.audit(trail.clone()).tool(Tool::new("waits", waits).resumable()));
    let asked = fleet.client(MODERN).begin("waits", none()).await;
    in_background(&asked.on(0), Answer::yes());
    backend.world.has_logged("begin").await;
    fleet.kill(0);
    backend.world.open_gate();
    assert!(asked.on(1).answer([Answer::yes()]).await.is_success());
    let [first, second] = trail.awaited("approved").await;
    assert_eq!(without(first, &["time"]), without(second, &["time"]));
}

#[tokio::test]
async fn a_run_after_a_doubt_has_approvals_of_its_own() {
    let (world, trail) = (World::default(), Trail::default());
    let fleet = Fleet::new(2, || world.server().audit(trail.clone()));
    let asked = ada_on(&fleet, MODERN).begin("delete", table()).await;
    fleet.lag_store();
    asked.answer([Answer::yes()]).await.text();
    fleet.fail_over();
    let doubt = asked.answer([Answer::yes()]).await;
    doubt.answer([Answer::yes()]).await.text();
    let approvals = trail.awaited::<3>("approved").await;
    assert_eq!(approvals.iter().map(|record| record["id"].to_string()).collect::<BTreeSet<_>>().len(), 3);
    assert_eq!(approvals[1]["message"], doubt.question().message());
    assert!(matches!(trail.awaited("ended").await, [first, second] if first["id"] != second["id"]));
}

#[tokio::test(start_paused = true)]
async fn refusals_denials_endings_and_operators_acts_are_recorded_and_hold_nothing_up() {
    let (backend, trail) = (Backend::memory(), Trail::default());
    let policy = async |call: ToolCall| {
        Ok(if call.tool().name() == "pay" { Verdict::deny("Frozen.") } else { Verdict::allow() })
    };
    let fleet = backend.fleet(|server| reviews(server).audit(trail.clone()).guard("policy", policy));
    let (ada, ops) = (ada_on(&fleet, MODERN), on_call(&fleet, 1));
    let story = async || {
        // The sink refuses the first tries.
        sleep(Duration::from_secs(30)).await;
        let line = |record: &Value| {
            ["kind", "outcome", "by", "reason"].map(|field| record[field].to_string()).join(" ").replace('"', "")
        };
        trail.all().iter().map(line).collect::<Vec<_>>()
    };
    let mut told = 0;
    let mut expect = async |lines: &[&str]| {
        let mut new = story().await.split_off(told);
        told += new.len();
        new.sort();
        assert_eq!(new, lines);
        trail.fail_next(0);
    };
    trail.fail_next(2);
    assert_has(ada.call("delete", table(), [Answer::no()]).await.failure(), &["declined"]);
    expect(&["ended declined [] null", "refused declined [ada] null"]).await;
    ada.call("echo", none(), []).await.text();
    ada.call("pay", none(), []).await.failure();
    expect(&["denied null [] Frozen."]).await;
    ada.call("payout", table(), [Answer::rejected_by("bea", "No")]).await.failure();
    expect(&["ended declined [] null", "refused rejected [bea] No"]).await;
    ops.revoke(at_review(&ada, "payout").await.review().call_id(), "Stop").await.unwrap();
    expect(&["ended revoked [] null", "revoked null [ops] Stop"]).await;
    ada_on(&fleet, LEGACY).begin("delete", table()).await.cancel().await;
    expect(&["ended abandoned [] null"]).await;
    ada_on(&fleet, LEGACY).call("delete", table(), [Answer::silent()]).await;
    expect(&["ended declined [] null", "refused timed_out [] null"]).await;

    fleet.kill_at("charge", Crash::BeforeRecord);
    let asked = ada.on(0).begin("pay_once", none()).await;
    asked.answer([Answer::yes()]).await;
    asked.on(1).answer([Answer::yes()]).await;
    expect(&["approved confirmed [ada] null", "ended unknown [] null"]).await;
    ops.settle(trail.all().last().unwrap()["call"].as_str().unwrap(), "It ran").await.unwrap();
    expect(&["settled null [ops] It ran"]).await;
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_gives_a_record_that_no_log_holds_one_last_try() {
    let (backend, trail) = (Backend::memory(), Trail::default());
    let fleet = backend.fleet(|server| server.audit(trail.clone()).guard("policy", async || Ok(Verdict::deny("No."))));
    trail.fail_next(1);
    fleet.client(MODERN).on(0).call("delete", table(), []).await;
    sleep(SECOND / 2).await;
    fleet.server(0).shutdown().await;
    assert_eq!(trail.all().len(), 1);
}
