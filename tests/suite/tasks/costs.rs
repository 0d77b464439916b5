//! What a task costs the store, counted in round trips and bytes.

use super::*;

async fn forever(ctx: Context) -> Result<()> {
    for row in 0.. {
        ctx.report_progress(row.into(), None, Some(&format!("row {row:06}"))).await;
        ctx.step(format!("row {row:06}"), |_| sleep(Duration::from_secs(10)).map(Ok)).await?;
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_poll_costs_as_much_in_the_third_hour_as_in_the_first() {
    for is_resumable in [false, true] {
        let backend = Backend::memory();
        let tool = || Tool::new("forever", forever).task();
        let fleet = backend.with_tool(move || if is_resumable { tool().resumable() } else { tool() });
        let task = polling(&fleet).on(0).begin("forever", json!({"large": "x".repeat(100_000)})).await.on(1);
        for _ in 0..3 {
            sleep(HOUR + Duration::from_secs(3)).await;
            task.poll().await;
            let (round_trips, bytes) = backend.store.cost_of(task.poll()).await;
            assert!(round_trips == 1 && bytes == 0, "{round_trips} round trips, {bytes} bytes");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_long_log_that_a_replica_remembers_is_never_shown_out_of_date() {
    let world = World::default();
    let fleet = Fleet::new(2, || tasks(world.server()));
    let task = polling(&fleet).on(0).begin("survey", json!({"large": "x".repeat(100_000)})).await;
    let asked = task.on(1).follow().await;
    asked.on(0).answer([Answer::accept("a"), Answer::silent()]).await;
    let rest = asked.poll().await;
    assert_eq!(names(&rest), ["right"]);
    fleet.lag_store();
    assert_eq!(rest.on(0).finish([Answer::accept("b")]).await.text(), "a b");
    assert_eq!(asked.poll().await.text(), "a b");
    fleet.fail_over();
    assert_doubt(&asked.poll().await);
    assert_has(asked.poll().await.question().message(), &["large"]);
    fleet.pass_task_ttl();
    assert_eq!(asked.poll().await.error_code(), Some(-32602));
}

#[tokio::test(start_paused = true)]
async fn a_pulse_is_never_missing_while_it_is_started_afresh() {
    async fn chatty(ctx: Context) {
        for done in 0.. {
            ctx.report_progress(done.into(), None, None).await;
            sleep(Duration::from_millis(100)).await;
        }
    }
    let backend = Backend::memory();
    let fleet = backend.with_tool(|| Tool::new("chatty", chatty).task());
    let task = polling(&fleet).on(0).begin("chatty", none()).await.on(1);
    backend.store.state().append_takes = Duration::from_millis(20);
    for _ in 0..2000 {
        sleep(Duration::from_millis(7)).await;
        assert_eq!(task.poll().await.status(), Some("working"));
    }
    assert!(backend.store.dump().await.len() < 3000);
}

#[tokio::test(start_paused = true)]
async fn a_waiting_task_does_nothing_and_is_polled_with_short_reads() {
    let backend = Backend::memory();
    let fleet = backend.fleet(tasks);
    let task = start(&backend, &polling(&fleet).with_principal(ada()), "migrate").await;
    backend.world.open_gate();
    let asked = task.follow().await;
    sleep(LEASE).await;
    assert_eq!(backend.store.cost_of(sleep(HOUR)).await, (0, 0));
    let (round_trips, bytes) = backend.store.cost_of(asked.poll()).await;
    assert!(round_trips == 2 && bytes < 1024, "{round_trips} round trips, {bytes} bytes");
}

#[tokio::test(start_paused = true)]
async fn requests_that_wait_for_one_task_share_one_watch() {
    let backend = Backend::memory();
    let fleet = backend.fleet(tasks);
    let task = start(&backend, &fleet.client(MODERN), "export").await.on(1);
    let wait = |task: Round| tokio::spawn(async move { task.poll().await });
    let waiters: Vec<_> = (0..100).map(|_| wait(task.clone())).collect();
    sleep(Duration::from_secs(1)).await;
    let (round_trips, _) = backend.store.cost_of(sleep(Duration::from_secs(10))).await;
    assert!(round_trips < 60, "{round_trips}");
    backend.world.open_gate();
    for waiter in waiters {
        assert_eq!(waiter.await.unwrap().text(), "exported");
    }
}
