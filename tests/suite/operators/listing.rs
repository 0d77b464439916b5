use std::collections::BTreeSet;

use mrtr::store::{Card, Found, Keys, Moment, Record, Search, Store, StoreError, Write, WriteOutcome, async_trait};

use super::*;

on_every_store!(
    async fn calls_are_listed_by_state_tool_user_and_tenant_a_page_at_a_time(backend: &Backend) {
        let fleet = backend.fleet(copies);
        let as_user = |who: Principal| fleet.client(MODERN).with_principal(who);
        for nth in 0..120 {
            as_user(Principal::new("dov").with_tenant("acme")).begin("delete", json!({"table": nth.to_string()})).await;
        }
        fleet.client(MODERN).call("delete", table(), [Answer::yes()]).await;
        fleet.client(MODERN).call("echo", none(), []).await;
        let task = at_review(&ada_on(&fleet, MODERN), "payout").await;
        let (asked, _running) = start(backend, &fleet, "copy").await;

        let (ops, all) = (on_call(&fleet, 1), CallFilter::default);
        let calls = listed(&ops, all()).await;
        assert_eq!(calls.iter().map(Call::id).collect::<BTreeSet<_>>().len(), 123);
        assert_lacks(format!("{calls:?}"), &[&asked.handle().unwrap()[..16], &task.task_id().unwrap()[5..]]);
        let tools =
            async |filter| listed(&ops, filter).await.iter().map(|call| call.tool().to_owned()).collect::<Vec<_>>();
        assert_eq!(tools(all().state(CallState::Running)).await, ["copy"]);
        assert_eq!(tools(all().state(CallState::Waiting).user("ada")).await, ["payout"]);
        assert_eq!(tools(all().tool("delete").state(CallState::Done)).await, ["delete"]);
        assert_eq!(tools(all().state(CallState::Interrupted)).await, NOTHING);

        let of_acme = fleet.server(0).operator(&Principal::new("ops").with_tenant("acme"));
        assert!(listed(&of_acme, all()).await.iter().all(|call| call.caller().unwrap().user() == "dov"));
        let id = task.review().call_id();
        assert!(matches!(of_acme.call(id).await, Err(OperatorError::Unknown)));
        assert!(matches!(of_acme.revoke(id, "Mine").await, Err(OperatorError::Unknown)));
    }

    async fn an_interrupted_call_shows_at_the_first_look_with_no_resend(backend: &Backend) {
        let fleet = backend.fleet(|server| copies(server).lease(Duration::from_millis(300)));
        // A kill in the kit gives up the lease, which a real one cannot, so this replica only loses its store.
        let asked = ada_on(&fleet, MODERN).on(0).begin("copy", table()).await;
        let _running = in_background(&asked, Answer::yes());
        backend.world.has_logged("begin").await;
        fleet.fail_store();
        // Each of these servers has served nothing, so it has no waker.
        let fresh = || copies(backend.world.server()).store(backend.store.clone()).build().unwrap();
        let fresh = || fresh().operator(&Principal::new("ops"));
        until(async || in_state(&fresh(), CallState::Running).await.is_empty()).await;
        let call = only_one(&fresh(), CallState::Interrupted).await;
        assert_eq!((call.tool(), call.outcome()), ("copy", Some(CallOutcome::Unknown)));
    }
);

#[tokio::test(start_paused = true)]
async fn a_call_that_runs_for_hours_is_never_shown_as_interrupted() {
    for tool in COPIES {
        let backend = Backend::memory();
        let fleet = backend.fleet(copies);
        let _running = start(&backend, &fleet, tool).await;
        for _ in 0..60 {
            sleep(Duration::from_millis(61_700)).await;
            assert_eq!(only_call(&on_call(&fleet, 1)).await.state(), CallState::Running, "{tool}");
        }
    }
}

#[tokio::test]
async fn a_call_is_found_by_its_id_in_events_and_shows_its_questions_steps_and_history() {
    let backend = Backend::memory();
    let world = backend.world.clone();
    let fleet = backend.fleet(|server| {
        let world = world.clone();
        copies(server).observe(move |event| world.log(event.call_id().unwrap()))
    });
    let asked = ada_on(&fleet, MODERN).begin("refund", table()).await;
    let (ops, id) = (on_call(&fleet, 0), backend.world.effects()[0].clone());
    let shown = ops.call(&format!(" {} ", id.to_uppercase())).await.unwrap();
    let [question] = shown.questions() else { panic!("{shown:?}") };
    assert_eq!(
        (shown.call().id(), question.name(), question.kind(), shown.arguments()),
        (&*id, "approval", oversight::QuestionKind::Confirmation, Some(&table()))
    );

    let task = asked.answer([Answer::yes()]).await;
    let shown = ops.call(&id).await.unwrap();
    assert_eq!(
        (shown.questions()[0].kind(), shown.questions()[0].message()),
        (oversight::QuestionKind::Review, Some("Refund?"))
    );
    assert_eq!((shown.steps()[0].name(), shown.steps()[0].state().as_str()), ("hold", "succeeded"));
    assert!(
        shown.call().is_task() && shown.arguments() == Some(&table()) && shown.reviews()[0].id() == task.review().id()
    );

    task.finish([Answer::rejected_by("bea", "No\nway")]).await;
    let shown = ops.call(&id).await.unwrap();
    let story = [
        "The call began.",
        r#"The client was asked "approval": "Delete 10 rows?""#,
        r#"The question "approval" was answered by "ada"."#,
        "A round started.",
        r#"The step "hold" succeeded."#,
        "It became a task.",
        r#"The review "manager" opened, for 1 of "finance": "Refund?""#,
        r#""bea" rejected it: "No\nway""#,
        "It ended, with the outcome refused.",
    ];
    assert_eq!(shown.history().iter().map(|happening| happening.text()).collect::<Vec<_>>(), story);
    assert!(shown.questions().is_empty() && shown.call().outcome() == Some(CallOutcome::Refused));
}

#[tokio::test]
async fn a_legacy_call_that_asks_is_listed() {
    let backend = Backend::memory();
    let fleet = backend.fleet(copies);
    let mut open = Vec::new();
    for tool in ["copy", "copy_resumably", "payout"] {
        open.push(ada_on(&fleet, LEGACY).begin(tool, table()).await);
    }
    let calls = listed(&on_call(&fleet, 0), CallFilter::default()).await;
    assert_eq!(calls.iter().map(Call::tool).collect::<BTreeSet<_>>(), ["copy", "copy_resumably", "payout"].into());
}

#[tokio::test]
async fn another_servers_call_and_a_damaged_card_are_left_out() {
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| server);
    fleet.client(MODERN).begin("delete", table()).await;
    let other = Server::builder("other", "1.0").store(backend.store.clone()).build().unwrap();
    assert!(listed(&other.operator(&Principal::new("ops")), CallFilter::default()).await.is_empty());
    let key = backend.store.key("call");
    let record = backend.store.read(&key, 0).await.unwrap();
    let labels = record.card().unwrap().labels().iter();
    let junk = labels.fold(Card::new("junk", None), |card, label| card.label(label.name(), label.rank()));
    backend.store.put_back(&key, &record.with_card(Some(junk))).await;
    fleet.client(MODERN).begin("slow", none()).await;
    assert_eq!(only_call(&on_call(&fleet, 0)).await.tool(), "slow");
}

/// A store that is not allowed to list its keys.
struct Plain(MemoryStore);

#[async_trait]
impl Store for Plain {
    async fn read(&self, key: &str, from: u64) -> Result<Record, StoreError> {
        self.0.read(key, from).await
    }

    async fn write(&self, key: &str, write: &Write) -> Result<(WriteOutcome, Moment), StoreError> {
        self.0.write(key, write).await
    }

    async fn find(&self, search: &Search) -> Result<Found, StoreError> {
        self.0.find(search).await
    }

    async fn list(&self, _: &str, _: Option<&str>) -> Result<Keys, StoreError> {
        Err(StoreError::unsupported("this store cannot list its keys"))
    }
}

#[tokio::test(start_paused = true)]
async fn a_store_that_cannot_list_its_keys_does_everything() {
    let (memory, backend) = (MemoryStore::new(), Backend::memory());
    let fleet = Fleet::with_store(2, memory.clone(), || copies(backend.world.server()));
    let console = copies(backend.world.server()).store_and_bus(Plain(memory.clone()), memory).build().unwrap();
    let ops = console.operator(&Principal::new("ops"));
    assert!(ops.grants(None, None).await.unwrap().items().is_empty());

    let _running = start(&backend, &fleet, "copy").await;
    let id = only_call(&ops).await.id().to_owned();
    assert_eq!(ops.call(&id).await.unwrap().call().state(), CallState::Running);
    at_review(&ada_on(&fleet, MODERN), "payout").await;
    assert_eq!(open_reviews(&console.inbox(&Principal::new("bea").with_groups(["finance"]))).await.len(), 1);
    fleet.fail_store();
    sleep(Duration::from_secs(60)).await;
    assert_eq!(ops.settle(&id, "It did not run").await.unwrap().outcome(), Some(CallOutcome::Settled));
}

#[tokio::test]
async fn an_ordinary_confirmation_stores_and_reads_no_more_on_a_server_with_reviews() {
    let mut costs = Vec::new();
    for extend in [|server| server, ServerBuilder::reviews] {
        let backend = Backend::memory();
        let fleet = backend.fleet(extend);
        let client = ada_on(&fleet, MODERN);
        let (trips, bytes) = backend.store.cost_of(client.call("delete", table(), [Answer::yes()])).await;
        let entries = backend.store.inner.entries(&backend.store.key(""), 0).await.unwrap();
        costs.push((trips, bytes, entries.len()));
    }
    assert!(costs[0] == costs[1] && (costs[0].0, costs[0].2) == (4, 4), "{costs:?}");
}

#[tokio::test(start_paused = true)]
async fn a_list_says_if_a_shard_has_not_answered_and_has_what_the_others_hold() {
    let backend = Backend::memory();
    let fleet = backend.fleet(reviews);
    at_review(&ada_on(&fleet, MODERN), "payout").await;
    for lacks_a_shard in [false, true] {
        backend.store.state().lacks_a_shard = lacks_a_shard;
        let calls = on_call(&fleet, 0).calls(&CallFilter::default(), None).await.unwrap();
        let inbox = inbox_of(&fleet, 0, "bea").list(None).await.unwrap();
        assert_eq!([calls.is_partial(), inbox.is_partial()], [lacks_a_shard; 2]);
        assert_eq!([calls.items().len(), inbox.items().len()], [1; 2]);
    }
}
