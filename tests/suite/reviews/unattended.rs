//! Tasks that need no poll.

use super::*;

const MINUTE: Duration = Duration::from_secs(60);

async fn whoami(State(world): State<World>, ctx: Context) -> Result<()> {
    ctx.ask("manager", Elicit::confirm("Go?").reviewed_by(finance(1))).await?;
    let principal = ctx.principal().unwrap();
    let scopes: Vec<_> = principal.scopes().collect();
    world
        .act(format!(
            "{} {:?} {scopes:?} {} {:?}",
            principal.user(),
            principal.client(),
            ctx.headers().is_some(),
            ctx.client_name()
        ))
        .await
}

fn unattended(server: ServerBuilder) -> ServerBuilder {
    server
        .reviews()
        .tool(Tool::new("refund", refund).unattended())
        .tool(Tool::new("resumable", refund).unattended().resumable())
        .tool(Tool::new("whoami", whoami).unattended().scope("pay"))
}

async fn confirmed(client: &Client, tool: &str) -> Round {
    client.begin(tool, table()).await.answer([Answer::yes()]).await.follow().await
}

on_every_store!(
    async fn the_replica_that_takes_the_deciding_vote_runs_it(backend: &Backend) {
        let fleet = backend.fleet(unattended);
        for client in [ada_on(&fleet, LEGACY), ada_on(&fleet, MODERN).with_tasks()] {
            let task = confirmed(&client, "refund").await;
            (0..2).for_each(|replica| fleet.restart(replica));
            inbox_of(&fleet, 1, "bea").approve(task.review().id()).await.unwrap();
            backend.world.has_logged("refund").await;
            assert_eq!(task.poll().await.follow().await.text(), "refunded");
            assert_eq!(backend.world.take_effects(), ["hold", "refund"]);
        }
    }
);

#[tokio::test]
async fn it_runs_with_the_scopes_of_its_last_request_and_no_headers_or_client() {
    let backend = Backend::memory();
    let fleet = backend.fleet(unattended);
    let with = |scopes: &[&str]| {
        fleet.client(MODERN).with_principal(Principal::new("ada").with_client("cli").with_scopes(scopes.to_vec()))
    };
    let task = at_review(&with(&["pay", "admin"]), "whoami").await;
    task.by(&with(&["pay"])).poll().await;
    inbox_of(&fleet, 0, "bea").approve(task.review().id()).await.unwrap();
    backend.world.has_logged(r#"ada Some("cli") ["pay"] false None"#).await;
}

#[tokio::test(start_paused = true)]
async fn another_replica_takes_it_over_or_ends_it_within_a_minute_of_a_crash() {
    for (tool, refunds) in [("resumable", 2), ("refund", 1)] {
        let backend = Backend::memory();
        let fleet = backend.fleet(unattended);
        fleet.server(1).start().await.unwrap();
        let task = confirmed(&ada_on(&fleet, MODERN).on(0), tool).await;
        advance(20 * HOUR).await;
        fleet.kill_at("refund", Crash::BeforeRecord);
        inbox_of(&fleet, 0, "bea").approve(task.review().id()).await.ok();
        sleep(MINUTE).await;
        assert_eq!(backend.world.effects().len(), 1 + refunds);
        let outcome = only_call(&on_call(&fleet, 1)).await.outcome().unwrap();
        assert_eq!(outcome.as_str(), if refunds == 2 { "succeeded" } else { "unknown" });
    }
}

#[tokio::test(start_paused = true)]
async fn a_vote_on_a_replica_that_cannot_run_it_is_found_by_one_that_starts_hours_later() {
    let backend = Backend::memory();
    let fleet = backend.fleet(unattended);
    let task = confirmed(&ada_on(&fleet, MODERN), "refund").await;
    (0..2).for_each(|replica| fleet.kill(replica));
    let console = Server::builder("test", "1.0").store(backend.store.clone()).build().unwrap();
    console.inbox(&Principal::new("bea").with_groups(["finance"])).approve(task.review().id()).await.unwrap();
    advance(10 * HOUR).await;
    assert_eq!(backend.world.effects(), ["hold"]);
    for replica in 0..2 {
        fleet.restart(replica);
        fleet.server(replica).start().await.unwrap();
    }
    sleep(MINUTE).await;
    assert_eq!(backend.world.effects(), ["hold", "refund"]);
}

#[tokio::test(start_paused = true)]
async fn it_waits_while_its_tool_is_switched_off() {
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| server.reviews().tool(Tool::new("refund", refund).unattended().switched_off()));
    fleet.server(0).switch_tool("refund", true).await.unwrap();
    let task = confirmed(&ada_on(&fleet, MODERN).on(0), "refund").await;
    fleet.server(0).switch_tool("refund", false).await.unwrap();
    inbox_of(&fleet, 0, "bea").approve(task.review().id()).await.unwrap();
    sleep(HOUR).await;
    assert_eq!(backend.world.effects(), ["hold"]);
    fleet.server(0).switch_tool("refund", true).await.unwrap();
    sleep(MINUTE).await;
    assert_eq!(backend.world.effects(), ["hold", "refund"]);
}

#[tokio::test(start_paused = true)]
async fn a_question_waits_for_its_client_and_a_client_that_cannot_be_asked_gets_the_fallback() {
    async fn note(State(world): State<World>, ctx: Context) -> Result<()> {
        ctx.ask("manager", Elicit::confirm("Go?").reviewed_by(finance(1))).await?;
        world.act(ctx.ask("note", Elicit::text("Note?").fallback("none".into())).await?).await
    }
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| server.reviews().tool(Tool::new("note", note).unattended()));
    let (able, unable) =
        (ada_on(&fleet, LEGACY), fleet.client(LEGACY).with_principal(Principal::new("dov")).with_capabilities([]));
    let tasks = [at_review(&able, "note").await, at_review(&unable, "note").await];
    for task in &tasks {
        inbox_of(&fleet, 0, "bea").approve(task.review().id()).await.unwrap();
    }
    sleep(HOUR).await;
    assert_eq!(backend.world.take_effects(), ["none"]);
    assert!(tasks[0].poll().await.finish([Answer::accept("hi")]).await.is_success());
    assert_eq!(backend.world.effects(), ["hi"]);
}

#[tokio::test(start_paused = true)]
async fn an_answer_that_comes_while_there_is_no_room_needs_no_further_poll() {
    async fn note(State(world): State<World>, ctx: Context) -> Result<()> {
        world.act(ctx.ask("note", Elicit::text("Note?")).await?).await
    }
    let backend = Backend::memory();
    let fleet = Fleet::with_store(1, backend.store.clone(), || {
        let busy = Tool::new("busy", async || sleep(MINUTE).await);
        let server = backend.world.server().limits(Limits::default().running_rounds(1));
        server.tool(Tool::new("note", note).unattended()).tool(busy)
    });
    let client = ada_on(&fleet, MODERN).with_tasks();
    let asked = client.begin("note", none()).await.follow().await;
    sleep(MINUTE).await;
    let answering = async {
        sleep(Duration::from_secs(1)).await;
        asked.answer([Answer::accept("hi")]).await;
        assert!(backend.world.effects().is_empty());
    };
    tokio::join!(client.begin("busy", none()), answering);
    sleep(MINUTE).await;
    assert_eq!(backend.world.effects(), ["hi"]);
}

#[tokio::test(start_paused = true)]
async fn its_expiry_is_recorded_with_no_poll_and_until_then_it_is_not_read() {
    let (backend, trail) = (Backend::memory(), Trail::default());
    let fleet = Fleet::with_store(1, backend.store.clone(), || {
        backend.world.server().reviews().audit(trail.clone()).tool(payout_tool("payout").unattended())
    });
    for table in 0..20 {
        ada_on(&fleet, MODERN).begin("payout", json!({"table": table})).await;
    }
    sleep(MINUTE).await;
    assert_eq!(backend.store.cost_of(sleep(MINUTE)).await, (0, 0));
    advance(24 * HOUR).await;
    assert!(trail.awaited::<20>("refused").await.iter().all(|record| record["outcome"] == "expired"));
    trail.awaited::<20>("ended").await;
}

#[tokio::test(start_paused = true)]
async fn a_lost_reply_to_its_creation_makes_no_second_task_or_review() {
    let quick = async |State(world): State<World>| world.act("ran").await;
    for tool in ["quick", "payout"] {
        let backend = Backend::memory();
        let fleet = backend.fleet(move |server| reviews(server).tool(Tool::new("quick", quick).unattended()));
        backend.store.state().lose_reply_at = Some("call");
        ada_on(&fleet, MODERN).begin(tool, table()).await;
        sleep(MINUTE).await;
        assert_eq!(only_call(&on_call(&fleet, 0)).await.tool(), tool);
        assert_eq!(backend.world.effects().len(), usize::from(tool == "quick"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_client_is_not_told_that_a_task_which_may_be_stored_has_not_started() {
    let quick = async |State(world): State<World>| world.act("ran").await;
    let backend = Backend::memory();
    let fleet = backend.with_tool(move || Tool::new("quick", quick).unattended());
    backend.store.state().lose_reply_at = Some("call");
    backend.store.state().refuses_after_loss = true;
    assert_has(
        ada_on(&fleet, MODERN).begin("quick", none()).await.failure(),
        &["goes on by itself", "outcome is unknown"],
    );
    backend.store.state().refuse = None;
    sleep(MINUTE).await;
    assert_eq!(backend.world.effects(), ["ran"]);
}
