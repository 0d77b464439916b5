//! Replicas that die, stall or shut down, and a store that fails. The engine's simulation tries
//! these in combination.

use std::time::Duration;

use mrtr::store::{Bytes, Store};
use tokio::time::{Instant, sleep};

use crate::support::*;

async fn running(backend: &Backend, fleet: &Fleet<'_>) -> (Round, tokio::task::JoinHandle<Round>) {
    let asked = fleet.client(MODERN).begin("slow", none()).await;
    let runner = in_background(&asked.on(0), Answer::yes());
    backend.world.has_logged("begin").await;
    (asked.on(1), runner)
}

on_every_store!(
    async fn an_interrupted_round_is_reported_and_not_run_again(backend: &Backend) {
        let fleet = backend.fleet(|server| server);
        let asked = fleet.client(MODERN).begin("pay_once", none()).await;
        fleet.kill_at("charge", Crash::BeforeRecord);
        assert_eq!(asked.answer([Answer::yes()]).await.fault(), Some(&Fault::Closed));
        assert_has(asked.answer([Answer::yes()]).await.failure(), &["unknown", "not run again"]);
        assert_eq!(backend.world.steps(), ["reserve", "charge"]);
        assert_eq!(backend.world.take_events().last().unwrap(), "Interrupted");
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
        assert_eq!(backend.store.state().keys.len(), 2, "creation is retried under a fresh secret");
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
        assert_has(waiter.await.unwrap().failure(), &["unknown"]);
        backend.world.open_gate();
        assert_eq!(runner.await.unwrap().text(), "done");
    }

    async fn a_damaged_or_newer_log_is_an_error_and_never_a_run(backend: &Backend) {
        let fleet = backend.fleet(|server| server);
        let asked = fleet.client(MODERN).begin("delete", table()).await;
        let key = backend.store.key("call");
        let whole = backend.store.read(&key, 0).await.unwrap();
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
            assert_has(open.answer([Answer::yes()]).await.failure(), &["shutting down"]);
            assert_has(unclaimed.answer([Answer::yes()]).await.failure(), &["shutting down"]);
            assert!(server.ready().await.is_err());
            world.open_gate();
        });
        assert_eq!(asked.answer([Answer::yes()]).await.text(), "done");
        assert_has(unclaimed.answer([Answer::yes()]).await.failure(), &["shutting down"]);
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
    backend.store.state().hang_appends = true;
    let since = Instant::now();
    assert_has(asked.answer([Answer::yes()]).await.failure(), &["unknown"]);
    assert_eq!(since.elapsed().as_secs(), LEASE.as_secs());
    backend.store.state().hang_appends = false;
    backend.world.open_gate();
    assert_eq!([runner.await.unwrap().text(), asked.answer([Answer::yes()]).await.text()], ["done"; 2]);
}

#[tokio::test(start_paused = true)]
async fn an_unsettled_claim_says_so_within_five_seconds() {
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| server);
    let asked = fleet.client(MODERN).begin("delete", table()).await;
    backend.store.state().hang_appends = true;
    let since = Instant::now();
    assert_has(asked.answer([Answer::yes()]).await.failure(), &["may have been recorded"]);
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
