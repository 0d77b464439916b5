//! A model that calls a task's tool again, where it should have waited.

use super::*;

#[tokio::test(start_paused = true)]
async fn it_joins_the_task_until_someone_has_fetched_the_result() {
    let backend = Backend::memory();
    let fleet = backend.fleet(tasks);
    for client in every_client(&fleet) {
        let task = start(&backend, &client, "export").await;
        assert_eq!(client.on(1).begin("export", none()).await.task_id(), task.task_id());
        backend.world.open_gate();
        pass(HOUR * 23).await;
        let joined = client.on(1).call("export", none(), []).await;
        assert_has(
            joined.text(),
            if joined.status().is_some() { &["exported"] } else { &["exported\n", "joined that task"] },
        );
        assert_eq!(backend.world.effects(), ["begin", "done"]);

        let anew = client.begin("export", none()).await;
        assert_eq!(anew.question().message(), "Delete 10 rows?");
    }
}

#[tokio::test(start_paused = true)]
async fn a_task_that_asks_nothing_is_joined_too_unless_its_tool_says_otherwise() {
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| tasks(server).tool(Tool::new("each", quick).task().notice_repeats(false)));
    let client = polling(&fleet).with_principal(ada());
    let first = client.begin("quick", none()).await;
    assert_eq!(client.begin("quick", none()).await.task_id(), first.task_id());
    assert_ne!(client.begin("quick", table()).await.task_id(), first.task_id());
    assert_ne!(client.with_principal(Principal::new("bob")).begin("quick", none()).await.task_id(), first.task_id());
    assert_ne!(client.begin("each", none()).await.task_id(), client.begin("each", none()).await.task_id());
}

#[tokio::test(start_paused = true)]
async fn a_task_that_is_stored_at_its_second_try_is_found_all_the_same() {
    let backend = Backend::memory();
    let fleet = backend.fleet(tasks);
    let store = backend.store.clone();
    store.state().refuse = Some("call");
    tokio::spawn(async move {
        sleep(Duration::from_millis(100)).await;
        store.state().refuse = None;
    });
    let first = polling(&fleet).begin("quick", none()).await;
    assert_eq!(polling(&fleet).begin("quick", none()).await.task_id().unwrap(), first.task_id().unwrap());
}

#[tokio::test(start_paused = true)]
async fn it_takes_over_a_resumable_task_whose_id_never_reached_the_client() {
    for version in BOTH_ERAS {
        let backend = Backend::memory();
        let fleet = backend.fleet(tasks);
        let client = fleet.client(version);
        fleet.kill_at("lock", Crash::BeforeRecord);
        assert!(client.on(0).call("migrate", none(), [Answer::yes()]).await.fault().is_some());
        backend.world.open_gate();
        assert_has(client.on(1).call("migrate", none(), [Answer::accept(1)]).await.text(), &["migrated 1"]);
        assert_eq!(backend.world.steps(), ["lock", "lock", "copy", "switch"]);
    }
}

#[tokio::test(start_paused = true)]
async fn after_an_unknown_outcome_it_is_a_new_call_with_a_warning() {
    let backend = Backend::memory();
    let fleet = backend.fleet(tasks);
    let client = fleet.client(MODERN);
    start(&backend, &client, "export").await;
    fleet.restart(0);
    assert_has(client.call("export", none(), []).await.failure(), &["outcome is unknown"]);
    assert_has(client.begin("export", none()).await.question().message(), &["may already have run"]);
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_task_is_not_joined() {
    let backend = Backend::memory();
    let fleet = backend.fleet(tasks);
    let client = polling(&fleet);
    let task = start(&backend, &client, "migrate").await;
    raw(&client, "cancel", &task, none()).await;
    for _ in ["while it runs", "once it has stopped"] {
        assert_has(client.begin("migrate", none()).await.question().message(), &["may already have run"]);
        backend.world.open_gate();
        sleep(LEASE).await;
    }
}

#[tokio::test(start_paused = true)]
async fn callers_with_no_principal_share_no_answer_but_a_confirmation() {
    let backend = Backend::memory();
    let fleet = backend.fleet(tasks);
    for (client, joins) in [(polling(&fleet), false), (polling(&fleet).with_principal(ada()), true)] {
        let asked = client.begin("survey", none()).await.follow().await;
        asked.answer([Answer::accept("mine"), Answer::silent()]).await;
        assert_eq!(client.begin("survey", none()).await.task_id() == asked.task_id(), joins);
    }
}

#[tokio::test(start_paused = true)]
async fn a_guard_that_denies_the_repeat_tells_it_nothing_and_leaves_the_task_alone() {
    let guard = |State(world): State<World>| async move {
        Ok(if world.rows() == 403 { Verdict::deny("Frozen.") } else { Verdict::allow() })
    };
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| tasks(server).guard("freeze", guard));
    let task = start(&backend, &polling(&fleet), "export").await;
    backend.world.set_rows(403);
    let denied = polling(&fleet).begin("export", none()).await;
    assert_eq!((denied.failure().as_str(), denied.task_id()), ("Frozen.", None));
    backend.world.open_gate();
    assert_eq!(task.follow().await.text(), "exported");
}
