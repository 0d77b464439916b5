//! A task from its approval to its expiry.

use super::*;

on_every_store!(
    async fn every_client_follows_a_task_on_any_replica_and_it_runs_once(backend: &Backend) {
        let fleet = backend.fleet(|server| tasks(server).task_wait(Duration::from_millis(50)));
        for client in every_client(&fleet) {
            let task = start(backend, &client, "export").await.on(1);
            until(async || task.poll().await.status_message().is_some_and(|message| message.contains("copying"))).await;
            backend.world.open_gate();
            assert_eq!(task.follow().await.text(), "exported");
            assert_eq!(task.on(0).poll().await.text(), "exported");
            assert_eq!(backend.world.effects(), ["begin", "done"]);
        }
    }

    async fn a_resumable_task_is_taken_over_by_a_poll_and_then_asks(backend: &Backend) {
        let fleet = backend.fleet(|server| tasks(server).task_wait(Duration::from_millis(50)));
        for client in every_client(&fleet) {
            let task = start(backend, &client, "migrate").await.on(1);
            fleet.restart(0);
            let following = tokio::spawn(async move { task.finish([Answer::accept(4)]).await });
            steps_so_far(backend, 3).await;
            backend.world.open_gate();
            assert_eq!(following.await.unwrap().text(), "migrated 4");
            let effects = backend.world.effects();
            assert_eq!(backend.world.steps(), ["lock", "copy", "copy", "switch"]);
            assert_eq!(effects[1], effects[2]);
        }
    }

    async fn approvals_sent_at_once_make_one_task(backend: &Backend) {
        let fleet = backend.fleet(tasks);
        let asked = polling(&fleet).begin("export", none()).await;
        let answering: Vec<_> = (0..8).map(|nth| in_background(&asked.on(nth % 2), Answer::yes())).collect();
        let tasks = futures::future::try_join_all(answering).await.unwrap();
        assert!(tasks.iter().all(|task| task.task_id().is_some() && task.task_id() == tasks[0].task_id()));
        backend.world.open_gate();
        assert_eq!(tasks[0].follow().await.text(), "exported");
        assert_eq!(asked.answer([Answer::decline()]).await.task_id(), tasks[0].task_id());
        assert_eq!(backend.world.effects(), ["begin", "done"]);
    }
);

#[tokio::test]
async fn it_is_shown_as_the_extension_says() {
    let backend = Backend::memory();
    let fleet = backend.fleet(tasks);
    let heard = std::sync::Arc::new(parking_lot::Mutex::new(Value::Null));
    let last = heard.clone();
    let client = polling(&fleet).with_watcher(move |_, message| *last.lock() = message["result"].clone());
    let task = start(&backend, &client, "export").await;
    let members = |task: &Value| {
        let mut members: Vec<_> = task.as_object().unwrap().keys().filter(|key| *key != "_meta").cloned().collect();
        members.sort();
        members.join(" ")
    };
    let created = heard.lock().clone();
    assert_eq!(members(&created), "createdAt lastUpdatedAt pollIntervalMs resultType status taskId ttlMs");
    assert_eq!((&created["resultType"], &created["status"]), (&json!("task"), &json!("working")));
    let shape: String = created["createdAt"].as_str().unwrap().replace(|c: char| c.is_ascii_digit(), "0");
    assert_eq!(shape, "0000-00-00T00:00:00.000Z");
    assert!(created["ttlMs"].as_u64().unwrap() >= 24 * HOUR.as_millis() as u64);

    backend.world.open_gate();
    task.follow().await;
    let done = shown(&client, &task).await;
    assert_eq!(members(&done), "createdAt lastUpdatedAt pollIntervalMs result resultType status taskId ttlMs");
    assert_eq!((&done["resultType"], &done["createdAt"]), (&json!("complete"), &created["createdAt"]));
    assert!(done["lastUpdatedAt"].as_str() >= created["lastUpdatedAt"].as_str());
    assert_eq!(done["result"]["content"], json!([{"type": "text", "text": "exported"}]));
    for (verb, params) in [("cancel", none()), ("update", json!({"inputResponses": {}}))] {
        assert_eq!(members(raw(&client, verb, &task, params).await.result().unwrap()), "resultType");
    }
    assert_eq!(shown(&client, &task).await, done);
}

#[tokio::test]
async fn a_tool_error_is_completed_and_a_panic_or_a_json_rpc_error_has_failed() {
    async fn panics() {
        panic!("a secret of the server's");
    }
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| {
        let refuses = Tool::new("refuses", || async { Err::<(), _>(Error::new("No such table.")) });
        tasks(server).tool(refuses.task()).tool(Tool::new("panics", panics).task())
    });
    let client = polling(&fleet);
    let refused = client.call("refuses", none(), []).await;
    assert_eq!((refused.status(), refused.failure().as_str()), (Some("completed"), "No such table."));

    let panicked = client.call("panics", none(), []).await;
    assert_eq!((panicked.status(), panicked.error_code()), (Some("failed"), Some(-32603)));
    assert_eq!(panicked.status_message(), Some(panicked.failure().as_str()));
    assert_lacks(panicked.failure(), &["secret"]);
    for version in BOTH_ERAS {
        let waited = fleet.client(version).task(panicked.task_id().unwrap()).await;
        assert!(waited.error().is_none() && waited.failure() == panicked.failure(), "{waited:?}");
    }

    let unaskable = client.with_capabilities([]).call("survey", none(), []).await;
    assert_eq!((unaskable.status(), unaskable.error_code()), (Some("failed"), Some(-32021)));
}

#[tokio::test]
async fn a_refused_approval_makes_no_task() {
    let backend = Backend::memory();
    let fleet = backend.fleet(tasks);
    for client in every_client(&fleet) {
        let refused = client.call("export", none(), [Answer::no()]).await;
        assert_has(refused.failure(), &["declined"]);
        assert_eq!(refused.task_id(), None);
    }
    assert_eq!(backend.world.effects(), NOTHING);
}

#[tokio::test]
async fn facts_that_change_as_the_task_starts_are_asked_about_again_inside_it() {
    let backend = Backend::memory();
    let world = backend.world.clone();
    let fleet = backend.fleet(|server| {
        let world = world.clone();
        tasks(server).observe(move |event| {
            if event.kind() == EventKind::BecameTask {
                world.set_rows(5000);
            }
        })
    });
    let asked = polling(&fleet).begin("export", none()).await.answer([Answer::yes()]).await.follow().await;
    assert_has(asked.question().message(), &["5000 rows", "changed"]);
    assert_eq!((asked.status(), backend.world.effects().len()), (Some("input_required"), 0));
}

#[tokio::test(start_paused = true)]
async fn progress_needs_no_token_and_the_latest_shows_within_a_second() {
    async fn counts(ctx: Context) {
        for done in 1..=300 {
            ctx.report_progress(done.into(), Some(300.0), None).await;
            sleep(Duration::from_millis(100)).await;
        }
    }
    let backend = Backend::memory();
    let fleet = backend.with_tool(|| Tool::new("counts", counts).task());
    let client = polling(&fleet).with_meta("progressToken", 1);
    let task = client.on(0).begin("counts", none()).await.on(1);
    for second in 1..30 {
        sleep(Duration::from_secs(1)).await;
        let message = task.poll().await.status_message().unwrap().to_owned();
        let done: u32 = message.strip_suffix(" of 300").unwrap().parse().unwrap();
        assert!(done > (second - 1) * 10, "{message} after {second} s");
    }
    assert_eq!(client.notifications(), [] as [Value; 0]);
}

#[tokio::test(start_paused = true)]
async fn it_runs_for_longer_than_its_time_to_live_and_is_kept_that_long_after() {
    let backend = Backend::memory();
    let fleet = backend.with_tool(|| Tool::new("export", export).task().ttl(HOUR));
    let task = start(&backend, &polling(&fleet), "export").await.on(1);
    pass(HOUR * 3).await;
    assert_eq!(task.poll().await.status(), Some("working"));
    backend.world.open_gate();
    sleep(HOUR - LEASE).await;
    assert_eq!(task.poll().await.text(), "exported");
    sleep(LEASE * 2).await;
    let expired = task.poll().await;
    assert_eq!(expired.error_code(), Some(-32602));
    assert_has(expired.failure(), &["unknown", "expired"]);
}

#[tokio::test]
async fn the_kit_lets_a_tasks_time_pass_apart_from_a_questions() {
    let world = World::default();
    let fleet = Fleet::new(1, || tasks(world.server()));
    let asked = polling(&fleet).begin("survey", none()).await.follow().await;
    fleet.pass_ttl();
    assert_eq!(names(&asked.poll().await), ["left", "right"]);
    fleet.pass_task_ttl();
    assert_eq!(asked.poll().await.error_code(), Some(-32602));
}

#[tokio::test(start_paused = true)]
async fn a_client_that_leaves_neither_strands_nor_cancels_its_task() {
    for version in BOTH_ERAS {
        for leaves_after in (1..12).map(|steps| Duration::from_millis(steps * 10 + 5)) {
            let backend = Backend::memory();
            let fleet = backend.fleet(tasks);
            let asked = fleet.client(version).on(0).begin("export", none()).await;
            backend.store.state().append_takes = Duration::from_millis(10);
            assert!(tokio::time::timeout(leaves_after, asked.answer([Answer::yes()])).await.is_err());
            drop(asked);
            sleep(LEASE * 2).await;
            backend.world.open_gate();
            sleep(LEASE).await;
            // A legacy client that leaves before its answer has arrived has approved nothing.
            let is_approved = backend.world.take_events().iter().any(|event| event.starts_with("Answered"));
            assert!(is_approved || (version == LEGACY && leaves_after < Duration::from_millis(30)));
            assert_eq!(
                backend.world.effects(),
                if is_approved { &["begin", "done"][..] } else { &[] },
                "{leaves_after:?}"
            );
        }
    }
}
