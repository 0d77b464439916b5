//! Replicas that die, stall or shut down, and a store that fails. The engine's simulation tries
//! these in combination.

use std::time::Duration;

use mrtr::store::Bytes;
use tokio::time::{Instant, sleep};

use crate::support::*;

async fn running(backend: &Backend, fleet: &Fleet<'_>) -> (Round, tokio::task::JoinHandle<Round>) {
    let asked = fleet.client(MODERN).begin("slow", none()).await;
    let runner = in_background(&asked.on(0), Answer::yes());
    backend.world.has_logged("begin").await;
    (asked.on(1), runner)
}

/// Three steps, the second of which stops until the world's gate is opened.
fn paying(result: &'static str) -> Tool {
    Tool::new("t", move |_: Resolve<Confirmed>, State(world): State<World>, ctx: Context| async move {
        for name in ["reserve", "charge", "ship"] {
            let world = &world;
            ctx.step(name, |step| async move {
                world.log(format!("{name} {}", step.key()));
                if name == "charge" {
                    world.pass_gate().await;
                }
                Ok(())
            })
            .await?;
        }
        Ok::<_, Error>(result)
    })
}

/// Approves a call of `paying`, and waits until it is at the gate.
async fn charging(world: &World, fleet: &Fleet<'_>) -> (Round, tokio::task::JoinHandle<Round>) {
    let asked = fleet.client(MODERN).begin("t", none()).await;
    let runner = in_background(&asked, Answer::yes());
    until(async || world.steps() == ["reserve", "charge"]).await;
    (asked, runner)
}

#[track_caller]
fn assert_only_the_charge_ran_again_with_its_key(world: &World) {
    assert_eq!(world.steps(), ["reserve", "charge", "charge", "ship"]);
    assert_eq!(world.effects()[1], world.effects()[2]);
}

on_every_store!(
    async fn an_interrupted_round_is_reported_and_not_run_again(backend: &Backend) {
        let fleet = backend.fleet(|server| server);
        let asked = fleet.client(MODERN).begin("pay_once", none()).await;
        fleet.kill_at("charge", Crash::BeforeRecord);
        assert_eq!(asked.answer([Answer::yes()]).await.fault(), Some(&Fault::Closed));
        assert_has(asked.answer([Answer::yes()]).await.failure(), &["unknown", "not run again"]);
        assert_eq!(backend.world.steps(), ["reserve", "charge"]);
        assert_eq!(backend.world.take_events().iter().filter(|event| *event == "Interrupted").count(), 1);
    }

    async fn a_resumable_round_is_taken_over_at_any_point_with_the_same_key(backend: &Backend) {
        let (fleet, world) = (backend.fleet(|server| server), &backend.world);
        for (crash, charges) in [(Crash::BeforeEffect, 1), (Crash::BeforeRecord, 2), (Crash::AfterRecord, 1)] {
            world.set_rows(10);
            let asked = fleet.client(MODERN).begin("pay", none()).await;
            fleet.kill_at("charge", crash);
            assert!(asked.on(0).answer([Answer::yes()]).await.fault().is_some());
            // The first step made the approval final.
            world.set_rows(11);
            assert_eq!(asked.on(1).answer([Answer::decline()]).await.text(), "paid");
            assert_eq!(world.steps(), [&["reserve"], &["charge"].repeat(charges)[..], &["ship"]].concat());
            let effects = world.take_effects();
            assert_eq!(effects[1], effects[charges]);
            assert!(world.take_events().contains(&"TakenOver".into()));
            fleet.restart(0);
        }
    }

    async fn a_round_that_did_not_record_its_steps_is_never_taken_over(backend: &Backend) {
        let old = backend.fleet(|server| server);
        let asked = old.client(MODERN).begin("pay_once", none()).await;
        old.kill_at("charge", Crash::BeforeRecord);
        assert!(asked.on(0).answer([Answer::yes()]).await.fault().is_some());
        let upgraded = old.server(1);
        upgraded.remove_tool("pay_once").await;
        upgraded.add_tool(Tool::new("pay_once", || async { "ran again" }).resumable()).await.unwrap();
        assert_has(asked.on(1).answer([Answer::yes()]).await.failure(), &["unknown"]);
    }

    async fn a_lost_reply_goes_unnoticed_at_every_append(backend: &Backend) {
        let (fleet, world) = (backend.fleet(|server| server), &backend.world);
        backend.store.state().lose_replies = 1;
        let asked = fleet.client(MODERN).begin("slow", none()).await;
        assert_eq!(backend.store.state().keys.len(), 1, "a creation is sent again under the same key");
        backend.store.state().lose_replies = 2;
        let runner = in_background(&asked, Answer::yes());
        world.has_logged("begin").await;
        backend.store.state().lose_replies = 1;
        world.open_gate();
        assert_eq!(runner.await.unwrap().text(), "done");
        assert_eq!(asked.answer([Answer::yes()]).await.text(), "done");
        assert_eq!(world.effects(), ["begin", "end"]);
    }

    async fn a_store_that_fails_before_the_claim_leaves_the_handle_usable(backend: &Backend) {
        let fleet = backend.fleet(|server| server);
        let client = fleet.client(MODERN);
        let asked = client.begin("delete", table()).await;
        fleet.fail_store();
        let refused = asked.answer([Answer::yes()]).await;
        assert_eq!(refused.error_code(), Some(-32603));
        assert_has(refused.failure(), &["ran nothing", "same requestState"]);
        assert_eq!(client.call("echo", none(), []).await.text(), "echo");
        assert_eq!(client.begin("delete", table()).await.error_code(), Some(-32603));
        assert!(fleet.server(0).ready().await.is_err());
        fleet.restore_store();
        fleet.server(0).ready().await.unwrap();
        assert_eq!(asked.answer([Answer::yes()]).await.text(), "deleted 10");
        assert_eq!(backend.world.effects(), ["delete t"]);
    }

    async fn a_result_survives_a_store_that_fails_after_the_run(backend: &Backend) {
        let fleet = backend.fleet(|server| server);
        let (asked, runner) = running(backend, &fleet).await;
        fleet.fail_store();
        backend.world.open_gate();
        assert_eq!(runner.await.unwrap().text(), "done");
        fleet.restore_store();
        assert_eq!(asked.answer([Answer::yes()]).await.text(), "done");
        assert_eq!(backend.world.effects(), ["begin", "end"]);
    }

    async fn a_resumable_tool_returns_only_a_recorded_result(backend: &Backend) {
        let handler = |_: Resolve<Confirmed>, State(world): State<World>| async move {
            world.log("begin");
            world.pass_gate().await;
            "done"
        };
        let fleet = backend.with_tool(move || Tool::new("t", handler).resumable());
        let asked = fleet.client(MODERN).begin("t", none()).await;
        let runner = in_background(&asked, Answer::yes());
        backend.world.has_logged("begin").await;
        fleet.fail_store();
        backend.world.open_gate();
        assert_has(runner.await.unwrap().failure(), &["could not be recorded", "same requestState"]);
        fleet.restore_store();
        assert_eq!(asked.answer([Answer::yes()]).await.text(), "done");
    }

    async fn a_waiter_whose_log_vanishes_is_told_that_the_outcome_is_unknown(backend: &Backend) {
        let fleet = backend.fleet(|server| server);
        let (asked, runner) = running(backend, &fleet).await;
        let waiter = in_background(&asked, Answer::yes());
        backend.world.has_seen("Duplicate", 1).await;
        backend.store.remove(&backend.store.key("call")).await.unwrap();
        let told = waiter.await.unwrap();
        assert_eq!(told.error_code(), None);
        assert_has(told.failure(), &["outcome is unknown"]);
        backend.world.open_gate();
        assert_eq!(runner.await.unwrap().text(), "done");
    }

    async fn a_claim_that_is_lost_with_no_new_epoch_runs_again_with_the_same_keys(backend: &Backend) {
        let fleet = backend.fleet(|server| server);
        let asked = fleet.client(MODERN).begin("pay_once", none()).await;
        let key = backend.store.key("call");
        let unclaimed = backend.store.entries(&key, 0).await.unwrap();
        assert_eq!(asked.answer([Answer::yes()]).await.text(), "paid");
        let lost = backend.world.take_effects();
        backend.store.rewrite(&key, |entries| *entries = unclaimed).await;
        assert_eq!(asked.answer([Answer::yes()]).await.text(), "paid");
        assert_eq!(backend.world.effects(), lost);
    }

    async fn a_damaged_or_newer_log_is_an_error_and_never_a_run(backend: &Backend) {
        let fleet = backend.fleet(|server| server);
        let asked = fleet.client(MODERN).begin("delete", table()).await;
        let key = backend.store.key("call");
        let whole = backend.store.entries(&key, 0).await.unwrap();
        let changed = |index: usize, at: usize, byte: fn(u8) -> u8| {
            let (mut log, mut entry) = (whole.clone(), whole[index].to_vec());
            entry[at] = byte(entry[at]);
            log[index] = entry.into();
            log
        };
        let mut logs =
            vec![changed(0, 0, |_| 2), whole[..1].to_vec(), whole[1..].to_vec(), [&whole[..], &whole[..]].concat()];
        logs.extend([Bytes::new(), "junk".into(), whole[1].slice(..20)].map(|extra| [&whole[..], &[extra]].concat()));
        logs.extend((0..whole[1].len()).map(|at| changed(1, at, |byte| byte ^ 1)));
        for log in logs {
            backend.store.rewrite(&key, |entries| *entries = log).await;
            let refused = asked.answer([Answer::yes()]).await;
            assert!(refused.error_code() == Some(-32603) && refused.failure().contains("cannot read"), "{refused:?}");
        }
        assert_eq!(backend.world.effects(), NOTHING);
    }

    async fn a_shutdown_closes_streams_and_lets_a_round_record_after_its_client_has_gone(backend: &Backend) {
        let (fleet, world) = (backend.fleet(|server| server), &backend.world);
        let (modern, legacy) = (fleet.client(MODERN).on(0), fleet.client(LEGACY).on(0));
        let mut listeners = [modern.listen(none()).await.unwrap(), legacy.listen(none()).await.unwrap()];
        let (open, unclaimed) = (legacy.begin("delete", table()).await, modern.begin("delete", table()).await);
        let (asked, runner) = running(backend, &fleet).await;
        runner.abort();
        let server = fleet.server(0);
        tokio::join!(server.shutdown(), async {
            for listener in &mut listeners {
                assert_eq!(listener.next().await, None);
            }
            let stopped = open.answer([Answer::yes()]).await;
            assert_eq!(stopped.error_code(), None);
            assert_has(stopped.failure(), &["shutting down", "stopped there"]);
            assert_has(unclaimed.answer([Answer::yes()]).await.failure(), &["shutting down", "Send it again"]);
            assert_has(modern.begin("delete", table()).await.failure(), &["shutting down", "Try again later"]);
            assert!(server.ready().await.is_err());
            world.open_gate();
        });
        assert_eq!(asked.answer([Answer::yes()]).await.text(), "done");
        assert_has(unclaimed.answer([Answer::yes()]).await.failure(), &["shutting down"]);
        assert_lacks(world.effects().concat(), &["delete"]);
        assert_eq!(unclaimed.on(1).answer([Answer::yes()]).await.text(), "deleted 10");
    }
);

#[tokio::test(start_paused = true)]
async fn heartbeats_keep_a_slow_round_and_its_log_alive() {
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| server.ttl(LEASE));
    let (asked, runner) = running(&backend, &fleet).await;
    let waiter = in_background(&asked, Answer::yes());
    sleep(LEASE * 10).await;
    backend.world.open_gate();
    assert_eq!([runner.await.unwrap().text(), waiter.await.unwrap().text()], ["done"; 2]);
}

#[tokio::test(start_paused = true)]
async fn a_silent_round_is_interrupted_after_a_lease_and_can_still_record_its_result() {
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| server);
    let (asked, runner) = running(&backend, &fleet).await;
    backend.store.state().silences_runners = true;
    let since = Instant::now();
    assert_has(asked.answer([Answer::yes()]).await.failure(), &["unknown"]);
    assert_eq!(since.elapsed().as_secs(), LEASE.as_secs());
    backend.store.state().silences_runners = false;
    backend.world.open_gate();
    assert_eq!([runner.await.unwrap().text(), asked.answer([Answer::yes()]).await.text()], ["done"; 2]);
    assert_eq!(backend.world.effects(), ["begin", "end"]);
}

#[tokio::test(start_paused = true)]
async fn an_unsettled_claim_says_so_within_five_seconds() {
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| server);
    let asked = fleet.client(MODERN).begin("delete", table()).await;
    backend.store.state().hang_appends = true;
    let since = Instant::now();
    let unsettled = asked.answer([Answer::yes()]).await;
    assert_eq!(unsettled.error_code(), Some(-32603));
    assert_has(unsettled.failure(), &["may have been recorded"]);
    assert!(since.elapsed() < Duration::from_secs(5));
    assert_eq!(backend.world.effects(), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_drops_what_still_runs_at_its_deadline() {
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| server.shutdown_deadline(Duration::from_secs(7)));
    let (asked, runner) = running(&backend, &fleet).await;
    let since = Instant::now();
    fleet.server(0).shutdown().await;
    assert_eq!(since.elapsed().as_secs(), 7);
    assert_has(runner.await.unwrap().failure(), &["unknown"]);
    assert_has(asked.answer([Answer::yes()]).await.failure(), &["unknown"]);
    assert_eq!(backend.world.effects(), ["begin"]);
}

#[tokio::test(start_paused = true)]
async fn a_resend_waits_out_the_lease_of_a_dead_replica() {
    for is_resumable in [false, true] {
        let backend = Backend::memory();
        let (link, world) = (Spy::new(backend.store.clone()), &backend.world);
        let tool = move || if is_resumable { paying("paid").resumable() } else { paying("paid") };
        let (old, new) = (Fleet::with_store(1, link.clone(), || world.server().tool(tool())), backend.with_tool(tool));
        let (asked, runner) = charging(world, &old).await;
        // A replica that the test kit kills would otherwise give up its lease.
        link.state().hang_appends = true;
        old.kill(0);
        assert_eq!(runner.await.unwrap().fault(), Some(&Fault::Closed));
        world.open_gate();

        let since = Instant::now();
        let resent = asked.by(&new.client(MODERN)).answer([Answer::yes()]).await;
        assert_eq!(since.elapsed().as_secs(), LEASE.as_secs());
        if is_resumable {
            assert_eq!(resent.text(), "paid");
            assert_only_the_charge_ran_again_with_its_key(world);
        } else {
            assert_has(resent.failure(), &["outcome is unknown"]);
            assert_eq!(world.steps(), ["reserve", "charge"]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_stalled_resumable_runner_stops_and_its_client_gets_the_successors_result() {
    let backend = Backend::memory();
    let (link, world) = (Spy::new(backend.store.clone()), &backend.world);
    let old = Fleet::with_store(1, link.clone(), || world.server().tool(paying("paid by the old").resumable()));
    let new = backend.with_tool(|| paying("paid by the new").resumable());
    let (asked, runner) = charging(world, &old).await;
    link.state().hang_appends = true;
    let successor = in_background(&asked.by(&new.client(MODERN)), Answer::yes());
    // Both runs of the step are now at the gate.
    until(async || world.steps() == ["reserve", "charge", "charge"]).await;
    link.state().hang_appends = false;
    (0..2).for_each(|_| world.open_gate());
    assert_eq!([runner.await.unwrap().text(), successor.await.unwrap().text()], ["paid by the new"; 2]);
    assert_only_the_charge_ran_again_with_its_key(world);
}

#[tokio::test(start_paused = true)]
async fn a_store_that_is_down_before_the_claim_is_reported_within_five_seconds() {
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| server);
    let asked = fleet.client(MODERN).begin("delete", table()).await;
    backend.store.state().refuse = Some("");
    let since = Instant::now();
    assert_eq!(asked.answer([Answer::yes()]).await.error_code(), Some(-32603));
    assert!(since.elapsed() < Duration::from_secs(5));
    assert_eq!(backend.world.effects(), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn an_unsettled_claim_that_did_land_is_an_interrupted_round() {
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| server);
    let asked = fleet.client(MODERN).begin("delete", table()).await;
    backend.store.state().lose_reply_at = Some("call");
    backend.store.state().refuses_after_loss = true;
    assert_has(asked.answer([Answer::yes()]).await.failure(), &["may have been recorded"]);
    backend.store.state().refuse = None;
    assert_has(asked.answer([Answer::yes()]).await.failure(), &["interrupted", "outcome is unknown"]);
    assert_eq!(backend.world.effects(), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn a_resumable_round_that_cannot_record_a_step_stops_and_a_resend_takes_it_over() {
    let backend = Backend::memory();
    let (fleet, world) = (backend.with_tool(|| paying("paid").resumable()), &backend.world);
    let (asked, runner) = charging(world, &fleet).await;
    fleet.fail_store();
    (0..2).for_each(|_| world.open_gate());
    let stopped = runner.await.unwrap();
    assert_eq!(stopped.error_code(), Some(-32603));
    assert_has(stopped.failure(), &["same requestState", "`reserve`", "`charge`"]);
    assert_eq!(world.steps(), ["reserve", "charge"]);
    fleet.restore_store();
    assert_eq!(asked.answer([Answer::yes()]).await.text(), "paid");
    assert_only_the_charge_ran_again_with_its_key(world);
}

#[tokio::test(start_paused = true)]
async fn a_question_that_cannot_be_recorded_reaches_a_resend_unless_its_replica_dies_first() {
    let handler = |_: Resolve<Confirmed>, State(world): State<World>, ctx: Context| async move {
        world.log("begin");
        world.pass_gate().await;
        ctx.confirm("again", "Again?").await.map(drop)
    };
    for dies in [false, true] {
        let backend = Backend::memory();
        let fleet = backend.with_tool(move || Tool::new("t", handler));
        let asked = fleet.client(MODERN).begin("t", none()).await;
        let runner = in_background(&asked.on(0), Answer::yes());
        backend.world.has_logged("begin").await;
        fleet.fail_store();
        backend.world.open_gate();
        let unrecorded = runner.await.unwrap();
        assert_eq!(unrecorded.error_code(), Some(-32603));
        assert_has(unrecorded.failure(), &["could not be recorded", "same requestState"]);
        if dies {
            fleet.kill(0);
        }
        fleet.restore_store();
        match asked.on(1).answer([Answer::yes()]).await {
            resent if dies => assert_has(resent.failure(), &["interrupted", "outcome is unknown"]),
            resent => assert_eq!(names(&resent), ["again"]),
        }
        assert_eq!(backend.world.effects(), ["begin"]);
    }
}

#[tokio::test]
async fn a_full_disk_is_named_and_leaves_the_handle_usable() {
    let (postgres, world) = (Postgres::start(&[]).await, World::default());
    let fleet = Fleet::with_store(2, PostgresStore::connect(postgres.url()).await.unwrap(), || world.server());
    let client = fleet.client(MODERN);
    let asked = client.begin("delete", table()).await;
    let no_room = "CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE disk_full; END $$;
        CREATE TRIGGER no_room BEFORE INSERT ON mrtr_entries FOR EACH ROW EXECUTE FUNCTION no_room()";
    postgres.sql(no_room).await;
    for refused in [client.begin("delete", table()).await, asked.answer([Answer::yes()]).await] {
        assert_eq!(refused.error_code(), Some(-32603));
        assert_has(refused.failure(), &["store is full", "disk"]);
    }
    assert_eq!(world.effects(), NOTHING);
    postgres.sql("DROP TRIGGER no_room ON mrtr_entries").await;
    assert_eq!(asked.answer([Answer::yes()]).await.text(), "deleted 10");
}

#[tokio::test(start_paused = true)]
async fn a_retry_after_a_death_in_the_first_round_finishes_a_resumable_call_and_otherwise_is_a_new_one() {
    let again = ["reserve", "charge", "reserve", "charge", "ship"];
    for (tool, steps) in [("pay_once", &again[..]), ("pay", &["reserve", "charge", "charge", "ship"])] {
        let backend = Backend::memory();
        let (fleet, world) = (backend.fleet(|server| server), &backend.world);
        // With no rows nothing is asked, so the steps are in the first round.
        world.set_rows(0);
        fleet.kill_at("charge", Crash::BeforeRecord);
        assert_eq!(fleet.client(MODERN).on(0).begin(tool, none()).await.fault(), Some(&Fault::Closed));
        assert!(fleet.client(MODERN).on(1).begin(tool, none()).await.text().starts_with("paid"));
        assert_eq!(world.steps(), steps);
        assert_eq!(world.effects()[1] == world.effects()[steps.len() - 2], tool == "pay");
    }
}

#[tokio::test(start_paused = true)]
async fn a_late_copy_of_its_first_write_never_brings_a_call_back() {
    let backend = Backend::memory();
    let second = Duration::from_secs(1);
    let fleet = backend.fleet(|server| server.ttl(second).history_ttl(second));
    let asked = fleet.client(MODERN).begin("delete", table()).await;
    asked.answer([Answer::yes()]).await.text();
    let (key, creation) = (backend.store.key("call"), backend.store.state().first_write.clone().unwrap());
    for _ in 0..60 {
        tokio::time::sleep(second).await;
        assert!(!backend.store.inner.write(&key, &creation).await.unwrap().0.is_written());
    }
    assert!(backend.store.inner.read(&key, 0).await.unwrap().card().is_none());
    assert_eq!(asked.answer([Answer::yes()]).await.error_code(), Some(-32602));
}
