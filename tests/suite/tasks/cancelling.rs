//! A cancellation is in the log, reaches the runner, and is followed by no round.

use super::*;

on_every_store!(
    async fn it_reaches_a_runner_on_another_replica_and_the_task_says_how_far_it_came(backend: &Backend) {
        let fleet = backend.fleet(|server| tasks(server).task_wait(Duration::from_millis(50)));
        for client in every_client(&fleet) {
            let task = start(backend, &client, "export").await.on(1);
            let cancelled = task.cancel_task().await;
            assert_has(cancelled.failure(), &["`export` was cancelled", "had started", "Half of it was copied."]);
            assert_has(cancelled.failure(), &["may have done part of its work"]);
            assert_eq!(backend.world.effects(), ["begin", "stopped"]);
            assert_eq!(task.cancel_task().await.failure(), cancelled.failure());
            assert_eq!(task.by(&polling(&fleet)).poll().await.status(), Some("cancelled"));
        }
    }
);

#[tokio::test(start_paused = true)]
async fn it_reaches_the_runner_without_the_bus_within_a_third_of_a_lease() {
    let backend = Backend::memory();
    let fleet = backend.fleet(tasks);
    let client = polling(&fleet);
    let task = start(&backend, &client, "export").await;
    backend.store.state().drop_messages = true;
    assert!(raw(&client.on(1), "cancel", &task, none()).await.is_success());
    sleep(LEASE / 3 + Duration::from_millis(10)).await;
    assert_eq!(backend.world.effects(), ["begin", "stopped"]);
}

#[tokio::test]
async fn a_task_that_succeeds_all_the_same_is_completed() {
    let stubborn = |State(world): State<World>, ctx: Context| async move {
        ctx.cancelled().await;
        ctx.step("drop", |_| world.act("dropped")).await.map(|()| "dropped")
    };
    let backend = Backend::memory();
    let fleet = backend.with_tool(move || Tool::new("stubborn", stubborn).task().resumable());
    let done = polling(&fleet).begin("stubborn", none()).await.cancel_task().await;
    assert_eq!((done.status(), done.text().as_str()), (Some("completed"), "dropped"));
}

#[tokio::test]
async fn a_waiting_task_ends_at_once_and_no_answer_revives_it() {
    for tool in ["migrate", "migrate_once"] {
        let backend = Backend::memory();
        let fleet = backend.fleet(tasks);
        let task = start(&backend, &polling(&fleet), tool).await;
        backend.world.open_gate();
        let asked = task.follow().await;
        for ended in [asked.cancel_task().await, asked.answer([Answer::accept(3)]).await] {
            assert_eq!(ended.status(), Some("cancelled"));
            assert_has(ended.status_message().unwrap(), &["Steps that had run: `lock`, `copy`."]);
        }
        assert_eq!(backend.world.steps(), ["lock", "copy"]);
    }
}

#[tokio::test]
async fn a_round_that_comes_to_a_question_after_it_asks_nobody() {
    let backend = Backend::memory();
    let fleet = backend.fleet(tasks);
    let client = polling(&fleet);
    let task = start(&backend, &client, "migrate_once").await;
    raw(&client, "cancel", &task, none()).await;
    assert_eq!(task.poll().await.status(), Some("working"));
    backend.world.open_gate();
    backend.world.has_seen("Finished { failed: true }", 1).await;
    assert_has(task.poll().await.failure(), &["cancelled", "`lock`, `copy`"]);
}

#[tokio::test(start_paused = true)]
async fn a_canceller_that_leaves_midway_leaves_no_page_open_and_no_slot_taken() {
    for leaves_after in (0..4).map(|steps| Duration::from_millis(steps * 10 + 5)) {
        let backend = Backend::memory();
        let fleet = backend.fleet(|server| {
            tasks(server).tool(Tool::new("connect", connect).task()).limits(Limits::default().open_tasks(1))
        });
        let client = polling(&fleet).with_principal(ada());
        let asked = client.begin("connect", none()).await.follow().await;
        backend.store.state().append_takes = Duration::from_millis(20);
        assert!(tokio::time::timeout(leaves_after, asked.cancel_task()).await.is_err());
        sleep(LEASE).await;
        let page = fleet.server(0).url_question(asked.question().url_id().unwrap(), Some(&ada())).await;
        assert!(matches!(page, Err(UrlError::Unknown)), "{leaves_after:?}");
        assert_eq!(client.call("quick", none(), []).await.text(), "quick");
    }
}

#[tokio::test]
async fn no_takeover_follows_it_and_only_a_task_known_not_to_have_succeeded_is_cancelled() {
    for (tool, status, words) in [
        ("migrate", "cancelled", "had run: `lock`. Steps that had started, and whose outcome is unknown: `copy`"),
        ("migrate_once", "completed", "Its outcome is unknown"),
    ] {
        let backend = Backend::memory();
        let fleet = backend.fleet(tasks);
        let task = start(&backend, &polling(&fleet), tool).await.on(1);
        fleet.kill(0);
        let ended = task.cancel_task().await;
        assert_eq!(ended.status(), Some(status));
        assert_has(ended.failure(), &[words]);
        assert_eq!(backend.world.steps(), ["lock", "copy"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_round_that_records_steps_without_a_pause_cannot_keep_it_out_of_the_log() {
    async fn busy(ctx: Context) -> Result<()> {
        for step in 0..2000 {
            ctx.step(format!("row {step}"), |_| async { Ok(()) }).await?;
        }
        Err(Error::new("It went on to its end."))
    }
    let backend = Backend::memory();
    let fleet = backend.with_tool(|| Tool::new("busy", busy).task().resumable());
    let client = polling(&fleet);
    backend.store.state().append_takes = Duration::from_millis(3);
    backend.store.state().read_takes = Duration::from_millis(10);
    let task = client.on(0).begin("busy", none()).await;
    let started = tokio::time::Instant::now();
    assert!(raw(&client.on(1), "cancel", &task, none()).await.is_success());
    assert!(started.elapsed() < Duration::from_secs(1));
    assert_eq!(task.follow().await.status(), Some("cancelled"));
}

#[tokio::test(start_paused = true)]
async fn one_that_the_store_does_not_take_is_not_acknowledged() {
    let backend = Backend::memory();
    let fleet = backend.fleet(tasks);
    let task = start(&backend, &polling(&fleet), "export").await.on(1);
    let waiting = task.by(&fleet.client(MODERN).on(1));
    backend.store.state().hang_appends = true;
    assert_has(task.cancel_task().await.failure(), &["store is unavailable"]);
    let arguments = json!({"task_id": task.task_id(), "cancel": true});
    let told = fleet.client(MODERN).on(1).begin("wait_for_task", arguments).await;
    assert_has(told.status_message().unwrap(), &["store is unavailable", "may not have been cancelled"]);
    backend.store.state().hang_appends = false;
    backend.world.open_gate();
    assert_eq!(waiting.follow().await.text(), "exported");
}
