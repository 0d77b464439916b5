//! Tasks whose replica dies, and whose store fails or forgets.

use super::*;

/// Keeps the runner from renewing its lease for a lease, as if its replica had died or stood still.
async fn silence(backend: &Backend) {
    backend.store.state().refuse = Some("call");
    sleep(LEASE + Duration::from_millis(1)).await;
    backend.store.state().refuse = None;
}

on_every_store!(
    async fn a_killed_task_is_reported_for_good_and_not_run_again(backend: &Backend) {
        let fleet = backend.fleet(|server| tasks(server).task_wait(Duration::from_millis(50)));
        for (client, user) in every_client(&fleet).into_iter().zip(["a", "b", "c", "d"]) {
            let task = start(backend, &client.with_principal(Principal::new(user)), "export").await;
            fleet.restart(0);
            let told = task.on(1).follow().await;
            assert!(told.error().is_none(), "{told:?}");
            assert_has(told.failure(), &["interrupted", "outcome is unknown", "not run again"]);
            assert_eq!(task.poll().await.failure(), told.failure());
            assert_eq!(backend.world.effects(), ["begin"]);
        }
    }

    async fn a_lease_runs_out_by_the_stores_own_clock(backend: &Backend) {
        let fleet = backend.fleet(|server| tasks(server).lease(Duration::from_millis(600)));
        let task = start(backend, &polling(&fleet), "export").await.on(1);
        // Its store refuses the note with which a halted runner gives up its lease.
        backend.store.state().refuse = Some("call");
        fleet.kill(0);
        until(async || only_call(&on_call(&fleet, 1)).await.state() == oversight::CallState::Interrupted).await;
        backend.store.state().refuse = None;
        assert_has(task.follow().await.failure(), &["outcome is unknown"]);
    }
);

#[tokio::test(start_paused = true)]
async fn an_unknown_outcome_stands_though_the_runner_was_only_silent() {
    let backend = Backend::memory();
    let fleet = backend.fleet(tasks);
    let task = start(&backend, &polling(&fleet), "export").await.on(1);
    silence(&backend).await;
    let (asked, told) = (tokio::time::Instant::now(), task.poll().await);
    assert_has(told.failure(), &["outcome is unknown"]);
    assert_eq!(asked.elapsed(), Duration::ZERO);
    sleep(LEASE).await;
    assert_eq!(backend.world.effects(), ["begin", "stopped"]);
    assert_eq!(task.on(0).poll().await.failure(), told.failure());
}

#[tokio::test(start_paused = true)]
async fn a_runner_that_was_silent_goes_on_if_no_other_replica_has_noticed() {
    let backend = Backend::memory();
    let fleet = backend.fleet(tasks);
    let task = start(&backend, &polling(&fleet), "export").await;
    silence(&backend).await;
    assert_eq!(task.on(0).poll().await.status(), Some("working"));
    sleep(Duration::from_secs(1)).await;
    assert_eq!(task.on(1).poll().await.status_message(), Some("copying"));
}

#[tokio::test(start_paused = true)]
async fn a_silent_resumable_runner_is_ousted_and_starts_no_further_step() {
    let backend = Backend::memory();
    let fleet = backend.fleet(tasks);
    let task = start(&backend, &polling(&fleet), "migrate").await.on(1);
    silence(&backend).await;
    futures::future::join_all((0..8).map(|_| task.poll())).await;
    steps_so_far(&backend, 3).await;
    backend.world.open_gate();
    backend.world.open_gate();
    assert_eq!(task.finish([Answer::accept(1)]).await.text(), "migrated 1");
    assert_eq!(backend.world.steps(), ["lock", "copy", "copy", "switch"]);
}

#[tokio::test(start_paused = true)]
async fn takeovers_are_limited_only_while_no_step_finishes() {
    async fn slow_steps(State(world): State<World>, ctx: Context) -> Result<()> {
        for step in 0..100 {
            ctx.step(step.to_string(), |_| world.pass_gate().map(Ok)).await?;
        }
        Ok(())
    }
    let backend = Backend::memory();
    let fleet = backend.with_tool(|| Tool::new("t", slow_steps).task().resumable());
    let task = polling(&fleet).on(0).begin("t", none()).await;
    for takeover in 1..=8 {
        sleep(LEASE).await;
        if takeover <= 6 {
            backend.world.open_gate();
            sleep(Duration::from_millis(1)).await;
        }
        silence(&backend).await;
        assert_eq!(task.on(takeover % 2).poll().await.status(), Some("working"), "{takeover}");
    }
    sleep(LEASE).await;
    silence(&backend).await;
    assert_has(task.on(1).poll().await.failure(), &["limit of 3 takeovers", "outcome is unknown"]);
}

#[tokio::test(start_paused = true)]
async fn a_task_that_cannot_be_stored_gets_no_id_and_does_not_start() {
    let backend = Backend::memory();
    let fleet = backend.fleet(tasks);
    for kind in ["call", ""] {
        backend.store.state().refuse = Some(kind);
        let refused = polling(&fleet).with_principal(ada()).begin("quick", none()).await;
        assert_eq!(refused.error_code(), Some(-32603));
        assert_has(refused.failure(), &["store is unavailable", "not started", "Try again"]);
    }
    sleep(LEASE).await;
    assert_eq!(backend.world.effects(), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn a_running_task_lives_through_a_store_that_is_full() {
    async fn chatty(ctx: Context) -> &'static str {
        for done in 0..100 {
            ctx.report_progress(done.into(), None, None).await;
            sleep(Duration::from_secs(1)).await;
        }
        "done"
    }
    let store = MemoryStore::with_limit(100_000);
    let fleet =
        Fleet::with_store(2, store.clone(), || Server::builder("s", "1").tool(Tool::new("chatty", chatty).task()));
    let task = polling(&fleet).on(0).begin("chatty", none()).await.on(1);
    for (len, bytes) in [(0, 1), (1, 200_000)] {
        assert!(store.append("filler", len, &[vec![0; bytes].into()], None).await.unwrap());
    }
    assert!(store.append("another", 0, &["x".into()], None).await.unwrap_err().is_full());
    assert_eq!(task.follow().await.text(), "done");
}

#[tokio::test(start_paused = true)]
async fn lost_replies_of_the_store_change_nothing() {
    for lost_after in 0..24 {
        let backend = Backend::memory();
        let fleet = backend.fleet(|server| tasks(server).limits(Limits::default().open_tasks(1)));
        let (store, client) = (backend.store.clone(), polling(&fleet).with_principal(ada()));
        store.state().append_takes = Duration::from_millis(10);
        tokio::spawn(async move {
            sleep(Duration::from_millis(lost_after * 10 + 5)).await;
            store.state().lose_replies = 1;
        });
        backend.world.open_gate();
        assert_eq!(client.call("migrate", none(), [Answer::yes(), Answer::accept(1)]).await.text(), "migrated 1");
        assert_eq!(backend.world.steps(), ["lock", "copy", "switch"]);
        assert_eq!(client.call("quick", none(), []).await.text(), "quick");
    }
}

#[tokio::test(start_paused = true)]
async fn a_result_that_comes_while_the_store_is_down_reaches_its_waiter_and_is_recorded_later() {
    let world = World::default();
    let fleet = Fleet::new(2, || tasks(world.server()));
    let task = polling(&fleet).on(0).begin("export", none()).await.answer([Answer::yes()]).await;
    let wait_on = |replica| in_background_of(fleet.client(MODERN).on(replica), task.task_id().unwrap());
    let (here, elsewhere) = (wait_on(0), wait_on(1));
    sleep(Duration::from_secs(1)).await;
    fleet.fail_store();
    world.open_gate();
    assert_eq!(here.await.unwrap().text(), "exported");
    assert_has(elsewhere.await.unwrap().status_message().unwrap(), &["store is unavailable", "has not ended the task"]);
    assert_eq!(task.poll().await.error_code(), Some(-32603));
    fleet.restore_store();
    assert_eq!(task.on(1).follow().await.text(), "exported");
}

fn in_background_of(client: Client, id: &str) -> tokio::task::JoinHandle<Round> {
    let id = id.to_owned();
    tokio::spawn(async move { client.task(&id).await })
}

#[tokio::test(start_paused = true)]
async fn a_task_that_waits_through_a_failover_is_confirmed_again_before_any_code_runs() {
    for kind in 0..3 {
        let world = World::default();
        let fleet = Fleet::new(2, || tasks(world.server()));
        world.open_gate();
        let task = polling(&fleet).begin("migrate", table()).await.answer([Answer::yes()]).await;
        let asked = task.follow().await;
        fleet.lag_store();
        assert_eq!(asked.finish([Answer::accept(1)]).await.text(), "migrated 1");
        fleet.fail_over();

        let doubt = every_client(&fleet)[kind].task(task.task_id().unwrap()).await;
        assert_doubt(&doubt);
        assert_has(doubt.question().message(), &["migrate", "table"]);
        assert_eq!(world.steps(), ["lock", "copy", "switch"]);
        assert_eq!(doubt.finish([Answer::yes(), Answer::accept(2)]).await.text(), "migrated 2");
        assert_eq!(world.effects()[2], world.effects()[3]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_task_in_doubt_that_is_refused_or_cancelled_has_an_unknown_outcome() {
    for cancels in [false, true] {
        let world = World::default();
        let fleet = Fleet::new(2, || tasks(world.server()));
        let asked = polling(&fleet).begin("survey", none()).await.follow().await;
        fleet.fail_over();
        let ended = if cancels { asked.cancel_task().await } else { asked.poll().await.finish([Answer::no()]).await };
        assert_eq!(ended.status(), Some("completed"));
        assert_has(ended.failure(), &["outcome is unknown"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_runner_outlives_a_failover_that_loses_its_pulse() {
    let backend = Backend::memory();
    let fleet = Fleet::new(2, || tasks(backend.world.server()));
    let task = start(&backend, &polling(&fleet), "export").await.on(1);
    // The pulse expires while nobody can reach the store.
    fleet.fail_store();
    sleep(LEASE * 2).await;
    fleet.fail_over();
    fleet.restore_store();
    for _ in 0..4 {
        assert_eq!(task.poll().await.status(), Some("working"));
        sleep(LEASE).await;
    }
    backend.world.open_gate();
    assert_eq!(task.follow().await.text(), "exported");
}

#[tokio::test(start_paused = true)]
async fn a_runner_that_died_in_a_failover_is_waited_for_once_and_then_its_task_is_in_doubt() {
    let backend = Backend::memory();
    let fleet = Fleet::new(2, || tasks(backend.world.server()));
    let task = start(&backend, &polling(&fleet), "export").await.on(1);
    fleet.lag_store();
    fleet.kill(0);
    sleep(Duration::from_secs(1)).await;
    fleet.fail_over();
    sleep(LEASE * 2).await;
    assert_eq!(task.poll().await.status(), Some("working"));
    sleep(LEASE + Duration::from_millis(1)).await;
    assert_doubt(&task.poll().await);
    assert_eq!(backend.world.effects(), ["begin"]);
}

#[tokio::test(start_paused = true)]
async fn a_runner_whose_task_is_lost_still_gives_its_result_to_the_request_that_waits_for_it() {
    let backend = Backend::memory();
    let fleet = Fleet::new(2, || tasks(backend.world.server()));
    let asked = fleet.client(MODERN).on(0).begin("export", none()).await;
    fleet.lag_store();
    let waiting = in_background(&asked, Answer::yes());
    backend.world.has_logged("begin").await;
    fleet.fail_over();
    sleep(LEASE).await;
    backend.world.open_gate();
    assert_eq!(waiting.await.unwrap().text(), "exported");
    assert_doubt(&asked.answer([Answer::yes()]).await);
}

#[tokio::test]
async fn a_log_that_cannot_be_read_runs_nothing_and_ends_nothing() {
    let backend = Backend::memory();
    let fleet = backend.fleet(tasks);
    let asked = polling(&fleet).begin("survey", none()).await.follow().await;
    let key = backend.store.key("call");
    backend.store.rewrite(&key, |entries| entries.push("damaged".into())).await;
    assert_has(raw(&polling(&fleet), "cancel", &asked, none()).await.failure(), &["cannot read"]);
    backend.store.rewrite(&key, |entries| drop(entries.pop())).await;
    assert_eq!(asked.finish([Answer::accept("a"), Answer::accept("b")]).await.text(), "a b");
}
