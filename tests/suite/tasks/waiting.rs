//! Clients without the extension, and `wait_for_task`.

use super::*;

async fn wait_with(client: &Client, arguments: Value) -> Round {
    client.begin("wait_for_task", arguments).await
}

#[tokio::test(start_paused = true)]
async fn a_result_that_comes_in_time_looks_like_any_other() {
    let backend = Backend::memory();
    let fleet = backend.fleet(tasks);
    for &version in ProtocolVersion::ALL {
        // Only on 2026-07-28 does a declaration of the extension count.
        let client = if version == MODERN { fleet.client(version) } else { fleet.client(version).with_tasks() };
        let (started, done) = (tokio::time::Instant::now(), client.begin("quick", none()).await);
        assert_eq!((done.text().as_str(), started.elapsed()), ("quick", Duration::ZERO));
        assert_lacks(done.result().unwrap().to_string(), &["task"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_client_can_shorten_the_wait_and_cannot_lengthen_it() {
    for version in ASKABLE {
        let backend = Backend::memory();
        let fleet = backend.fleet(tasks);
        let (client, started) = (fleet.client(version), tokio::time::Instant::now());
        let pending = start(&backend, &client.with_meta("mrtr/waitMs", 0), "export").await;
        assert!(pending.task_id().is_some() && started.elapsed() < WAIT, "{pending:?}");
        for (wished, waited) in
            [(json!(1500), Duration::from_millis(1500)), (json!(u64::MAX), WAIT), (json!("0"), WAIT)]
        {
            let started = tokio::time::Instant::now();
            assert!(pending.by(&client.with_meta("mrtr/waitMs", wished)).poll().await.is_waiting());
            assert_eq!(started.elapsed(), waited);
        }
        backend.world.open_gate();
        assert!(pending.by(&client).poll().await.is_success());
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_task_tells_the_model_what_has_run_and_how_to_wait() {
    for version in ASKABLE {
        let backend = Backend::memory();
        let fleet = backend.fleet(tasks);
        let (client, started) = (fleet.client(version), tokio::time::Instant::now());
        let pending = start(&backend, &client, "migrate_once").await;
        assert_eq!(started.elapsed(), WAIT);
        let id = pending.task_id().unwrap();
        let words =
            ["`migrate_once`", "still running", "have run: `lock`", "have started: `copy`", "`wait_for_task`", id];
        assert_has(pending.status_message().unwrap(), &words);
        assert_has(pending.status_message().unwrap(), &["Do not call `migrate_once` again"]);
        assert_eq!(pending.on(1).poll().await.status_message(), pending.status_message());

        backend.world.open_gate();
        let done = pending.on(1).finish([Answer::accept(3)]).await;
        assert_eq!(done.text(), "migrated 3");
        assert_lacks(done.result().unwrap().to_string(), &["mrtr/task"]);
        assert_eq!(pending.poll().await.text(), "migrated 3");
    }
}

#[tokio::test(start_paused = true)]
async fn a_wait_on_another_replica_ends_with_the_task_even_without_the_bus() {
    for drops_messages in [false, true] {
        let backend = Backend::memory();
        let fleet = backend.fleet(tasks);
        let task = start(&backend, &fleet.client(MODERN), "export").await.on(1);
        backend.store.state().drop_messages = drops_messages;
        let waiting = tokio::spawn(async move { task.poll().await });
        sleep(Duration::from_secs(5)).await;
        let opened = tokio::time::Instant::now();
        backend.world.open_gate();
        assert_eq!(waiting.await.unwrap().text(), "exported");
        assert!(opened.elapsed() <= Duration::from_millis(if drops_messages { 500 } else { 0 }));
    }
}

#[tokio::test(start_paused = true)]
async fn a_waiting_request_gets_progress_from_any_replica_and_none_after_its_response() {
    async fn counts(ctx: Context) {
        for done in 1..=60 {
            ctx.report_progress(done.into(), None, None).await;
            sleep(Duration::from_secs(1)).await;
        }
    }
    let backend = Backend::memory();
    let fleet = backend.with_tool(|| Tool::new("counts", counts).task());
    let client = fleet.client(LEGACY).with_meta("progressToken", 1);
    let pending = client.on(0).begin("counts", none()).await;
    let in_first = client.notifications().len();
    assert!((25..=26).contains(&in_first), "{in_first}");
    assert!(pending.on(1).poll().await.is_waiting());
    let later: Vec<_> =
        client.notifications()[in_first..].iter().map(|note| note["params"]["progress"].as_f64().unwrap()).collect();
    assert!(later.len() >= 24 && later.is_sorted_by(|before, after| before < after), "{later:?}");
}

#[tokio::test(start_paused = true)]
async fn the_id_is_read_as_a_model_writes_it_and_anything_else_is_a_tool_error() {
    let backend = Backend::memory();
    let fleet = backend.fleet(tasks);
    let done = polling(&fleet).call("quick", none(), []).await;
    let id = done.task_id().unwrap();
    for version in BOTH_ERAS {
        let client = fleet.client(version);
        for written in [format!(" `{id}` "), id.to_uppercase()] {
            assert_eq!(wait_with(&client, json!({"task_id": written, "cancel": "false"})).await.text(), "quick");
        }
        assert_eq!(wait_with(&client, json!({"task_id": id, "cancel": null})).await.text(), "quick");
        for (arguments, words) in [
            (json!({"taskId": id}), "task_id"),
            (json!({"task_id": id, "cancel": "perhaps"}), "cancel"),
            (json!({"task_id": "7"}), "unknown"),
            (json!({"task_id": format!("task_{}", "0".repeat(32))}), "unknown"),
        ] {
            let refused = wait_with(&client, arguments).await;
            assert!(refused.error().is_none() && refused.task_id().is_none(), "{refused:?}");
            assert_has(refused.failure(), &[words]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_handle_of_one_task_answers_nothing_in_another() {
    let backend = Backend::memory();
    let fleet = backend.with_tool(|| Tool::new("survey", survey).task().notice_repeats(false));
    let (one, other) = (polling(&fleet).begin("survey", none()).await, polling(&fleet).begin("survey", none()).await);
    let asked = fleet.client(MODERN).task(one.task_id().unwrap()).await;
    let misdirected = asked.with_param("arguments", json!({"task_id": other.task_id()}));
    assert_eq!(misdirected.answer([Answer::accept("a"), Answer::accept("b")]).await.error_code(), Some(-32602));
    assert_eq!((one.follow().await.questions().len(), other.follow().await.questions().len()), (2, 2));
}

#[tokio::test]
async fn a_final_reply_never_has_the_key_of_a_pending_one() {
    let backend = Backend::memory();
    let relays = || async { ToolOutput::new(["done"]).meta("mrtr/task", "another's").meta("kept", 1) };
    let fleet = backend.with_tool(move || Tool::new("relays", relays).task());
    for client in every_client(&fleet) {
        let done = client.call("relays", none(), []).await;
        let meta = &done.result().unwrap()["_meta"];
        assert!(meta["kept"] == 1 && meta.get("mrtr/task").is_none(), "{meta}");
    }
}

#[tokio::test]
async fn only_a_server_with_tasks_lists_the_tool_and_declares_the_extension() {
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| server);
    let client = polling(&fleet).on(0);
    let offers = async || {
        let is_listed = client.list_tools().await.unwrap().iter().any(|tool| tool["name"] == "wait_for_task");
        let discovered = client.request("server/discover", none()).await;
        (is_listed, discovered.result().unwrap()["capabilities"].get("extensions").cloned())
    };
    assert_eq!(offers().await, (false, None));
    assert_has(wait_with(&client, json!({"task_id": "x"})).await.failure(), &["Unknown tool"]);
    assert_eq!(client.request("tasks/get", json!({"taskId": "x"})).await.error_code(), Some(-32601));

    fleet.server(0).add_tool(Tool::new("quick", quick).task()).await.unwrap();
    assert_eq!(offers().await, (true, Some(json!({"io.modelcontextprotocol/tasks": {}}))));
    for (method, list) in [
        ("prompts/list", "prompts"),
        ("resources/list", "resources"),
        ("resources/templates/list", "resourceTemplates"),
    ] {
        assert_eq!(client.request(method, none()).await.result().unwrap()[list], json!([]));
    }
    assert_has(client.request("prompts/get", json!({"name": "wait_for_task"})).await.failure(), &["Unknown prompt"]);
}

#[test]
fn an_rmcp_server_that_mounts_a_task_mounts_the_tool_too() {
    let names = |server: ServerBuilder| {
        let tools = rmcp_3::tool_router::<()>(&server.build().unwrap()).list_all();
        tools.into_iter().map(|tool| tool.name.into_owned()).collect::<Vec<_>>()
    };
    let server = || Server::builder("s", "1").state(World::default());
    assert_eq!(names(server().tool(Tool::new("quick", quick))), ["quick"]);
    assert_eq!(names(server().tool(Tool::new("quick", quick).task())), ["quick", "wait_for_task"]);
}

#[tokio::test]
async fn a_tool_of_that_name_is_the_servers_own_until_it_has_tasks() {
    let own = || Tool::new("wait_for_task", || async { "mine" });
    let backend = Backend::memory();
    let fleet = backend.with_tool(own);
    assert_eq!(wait_with(&fleet.client(MODERN), none()).await.text(), "mine");
    let added = fleet.server(0).add_tool(Tool::new("quick", quick).task()).await;
    for error in [added.unwrap_err(), tasks(backend.world.server()).tool(own()).build().unwrap_err()] {
        assert_has(error.to_string(), &["built-in", "wait_for_task"]);
    }
}

#[tokio::test]
async fn a_tool_that_needs_the_extension_runs_nothing_for_any_other_client() {
    let backend = Backend::memory();
    let fleet = backend.with_tool(|| Tool::new("export", export).task_needing_extension());
    for client in [fleet.client(MODERN), fleet.client(LEGACY), fleet.client(LEGACY).with_tasks()] {
        let refused = client.begin("export", none()).await;
        assert_eq!(refused.error_code(), Some(-32021));
        let needed = &refused.error().unwrap()["data"]["requiredCapabilities"];
        assert_eq!(*needed, json!({"extensions": {"io.modelcontextprotocol/tasks": {}}}));
    }
    let asked = polling(&fleet).begin("export", none()).await;
    assert_eq!(asked.by(&fleet.client(MODERN)).answer([Answer::yes()]).await.error_code(), Some(-32021));
    assert_eq!(backend.world.effects(), NOTHING);
    backend.world.open_gate();
    assert_eq!(asked.finish([Answer::yes()]).await.text(), "exported");
}

#[tokio::test(start_paused = true)]
async fn the_wait_for_a_secret_result_is_not_shortened() {
    let backend = Backend::memory();
    let slow = async || {
        sleep(Duration::from_secs(1)).await;
        "secret"
    };
    let fleet = backend.with_tool(move || Tool::new("t", slow).task().secret_result());
    for client in every_client(&fleet) {
        assert_eq!(client.with_meta("mrtr/waitMs", 0).begin("t", none()).await.text(), "secret");
    }
}

#[tokio::test(start_paused = true)]
async fn a_secret_result_goes_to_one_request_that_waits_on_the_runners_replica() {
    let backend = Backend::memory();
    let fleet = backend.with_tool(|| Tool::new("export", export).task().secret_result());
    for client in every_client(&fleet) {
        backend.world.open_gate();
        assert_eq!(client.call("export", none(), [Answer::yes()]).await.text(), "exported");

        let task = start(&backend, &client, "export").await;
        let wait_on = |replica| {
            let (client, id) = (fleet.client(LEGACY).on(replica), task.task_id().unwrap().to_owned());
            tokio::spawn(async move { client.task(&id).await })
        };
        let (elsewhere, first) = (wait_on(1), wait_on(0));
        sleep(Duration::from_secs(1)).await;
        let second = wait_on(0);
        sleep(Duration::from_secs(1)).await;
        backend.world.open_gate();
        assert_eq!(first.await.unwrap().text(), "exported");
        for other in [elsewhere.await.unwrap(), second.await.unwrap(), task.poll().await] {
            assert_has(other.failure(), &["not kept", "already ran, and succeeded"]);
        }
        assert_lacks(backend.store.dump().await, &["exported"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_result_too_large_to_keep_reaches_the_request_that_waits_for_it() {
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| {
        server
            .tool(Tool::new("large", || async { "x".repeat(2000) }).task())
            .limits(Limits::default().value_bytes(1000))
    });
    assert_eq!(fleet.client(MODERN).call("large", none(), []).await.text().len(), 2000);
    assert_has(polling(&fleet).call("large", none(), []).await.failure(), &["not kept", "size limit"]);
}
