//! Who may use a task, and with whose credentials its rounds run.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use super::*;

/// What each way to reach a task gives.
async fn every_way(client: &Client, task: &Round) -> Vec<Round> {
    let answers = json!({"inputResponses": {"left#1": {"action": "decline"}}});
    let waits = client.begin("wait_for_task", json!({"task_id": task.task_id(), "cancel": true})).await;
    vec![
        raw(client, "get", task, none()).await,
        raw(client, "update", task, answers).await,
        raw(client, "cancel", task, none()).await,
        waits,
    ]
}

async fn is_unharmed(task: &Round) -> bool {
    task.finish([Answer::accept("a"), Answer::accept("b")]).await.text() == "a b"
}

#[tokio::test]
async fn a_stranger_is_told_what_anyone_is_told_of_a_task_that_does_not_exist() {
    let backend = Backend::memory();
    let fleet = backend.fleet(tasks);
    let owner = ada().with_tenant("acme").with_client("desktop");
    let task = polling(&fleet).with_principal(owner.clone()).begin("survey", none()).await.follow().await;
    let unknown = polling(&fleet).task(&format!("task_{}", "0".repeat(32))).await.failure();
    let other_server = Fleet::with_store(1, backend.store.clone(), || {
        Server::builder("other", "1.0").tool(Tool::new("survey", survey).task())
    });
    let others = [Principal::new("bob").with_tenant("acme").with_client("desktop"), ada().with_tenant("acme"), ada()];
    let strangers = others.map(|other| polling(&fleet).with_principal(other));
    for stranger in strangers.into_iter().chain([polling(&fleet), polling(&other_server).with_principal(owner)]) {
        for told in every_way(&stranger, &task).await {
            assert_eq!(told.failure(), unknown);
        }
    }
    assert!(backend.world.take_events().contains(&"Refused(OtherPrincipal)".into()));
    assert!(is_unharmed(&task).await);
    assert_lacks(backend.store.dump().await, &[&task.task_id().unwrap()[5..]]);
}

#[tokio::test]
async fn its_tools_scopes_switch_and_visibility_refuse_a_poll_and_end_nothing() {
    let (backend, is_hidden) = (Backend::memory(), Arc::new(AtomicBool::new(false)));
    let fleet = backend.fleet(|server| {
        let is_hidden = is_hidden.clone();
        let server = server.visible(move |item, _| item.name() != "wait_for_task" && !is_hidden.load(SeqCst));
        server.tool(Tool::new("survey", survey).task().scope("admin").switched_off())
    });
    fleet.server(0).switch_tool("survey", true).await.unwrap();
    let client = polling(&fleet).on(0).with_principal(ada().with_scopes(["admin"]));
    let task = client.begin("survey", none()).await.follow().await;

    for told in every_way(&client.with_principal(ada()), &task).await {
        assert!(matches!(told.fault(), Some(Fault::Http(403, body)) if body.contains("`admin`")), "{told:?}");
    }
    let legacy = fleet.client(LEGACY).on(0).with_principal(ada()).task(task.task_id().unwrap()).await;
    assert_has(legacy.failure(), &["scope `admin`"]);
    for is_switched_off in [false, true] {
        is_hidden.store(!is_switched_off, SeqCst);
        fleet.server(0).switch_tool("survey", !is_switched_off).await.unwrap();
        for told in every_way(&client, &task).await {
            assert_has(told.failure(), &["`survey` is not available", "has not ended the task"]);
        }
    }
    fleet.server(0).switch_tool("survey", true).await.unwrap();
    assert!(client.list_tools().await.unwrap().iter().any(|tool| tool["name"] == "wait_for_task"));
    assert!(is_unharmed(&task).await);
}

#[tokio::test(start_paused = true)]
async fn guards_see_every_round_of_the_tool_and_never_the_wait() {
    async fn guard(call: ToolCall, State(world): State<World>) -> Result<Verdict> {
        assert_eq!(call.tool().name(), "migrate");
        Ok(if world.rows() == 403 { Verdict::deny("Frozen.") } else { Verdict::allow() })
    }
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| tasks(server).guard("freeze", guard));
    let task = start(&backend, &fleet.client(MODERN), "migrate").await;
    backend.world.open_gate();
    let asked = task.follow().await;
    backend.world.set_rows(403);
    assert_has(asked.finish([Answer::accept(1)]).await.failure(), &["Frozen.", "`lock`, `copy`"]);
    assert_eq!(backend.world.steps(), ["lock", "copy"]);
}

#[tokio::test]
async fn a_round_has_the_stored_arguments_and_the_credentials_of_the_request_that_made_it_possible() {
    async fn who(Args(args): Args<Table>, ctx: Context) -> Result<String> {
        ctx.confirm("sure", "Sure?").await?;
        let scopes: Vec<_> = ctx.principal().unwrap().scopes().collect();
        Ok(format!("{} {scopes:?} {:?}", args.table, ctx.headers().unwrap()["x-trace"]))
    }
    let backend = Backend::memory();
    let fleet = backend.with_tool(|| Tool::new("who", who).task());
    let as_of = |day: &'static str| {
        let header = (::http::HeaderName::from_static("x-trace"), ::http::HeaderValue::from_static(day));
        polling(&fleet).with_principal(ada().with_scopes([day])).with_header(header.0, header.1)
    };
    let asked = as_of("today").on(0).begin("who", table()).await.follow().await;
    assert_eq!(asked.by(&as_of("tomorrow").on(1)).finish([Answer::yes()]).await.text(), r#"t ["tomorrow"] "tomorrow""#);
}

#[tokio::test]
async fn another_revision_shows_a_task_and_can_cancel_it_but_runs_none_of_it() {
    let backend = Backend::memory();
    let revised = |revision: &'static str| {
        backend.with_tool(move || Tool::new("migrate", migrate).task().resumable().revision(revision))
    };
    let (old, new) = (revised("1"), revised("2"));
    let task = start(&backend, &polling(&old), "migrate").await;
    let on_new = task.by(&polling(&new));
    assert_eq!(on_new.poll().await.status(), Some("working"));
    old.kill(0);
    until(async || !on_new.poll().await.is_waiting()).await;
    assert_has(on_new.poll().await.failure(), &["another revision"]);

    backend.world.open_gate();
    let asked = task.on(1).follow().await.by(&polling(&new));
    assert_has(asked.answer([Answer::accept(1)]).await.failure(), &["another revision"]);
    assert_has(asked.cancel_task().await.failure(), &["cancelled", "`lock`, `copy`"]);
    assert_eq!(backend.world.steps(), ["lock", "copy", "copy"]);
}
