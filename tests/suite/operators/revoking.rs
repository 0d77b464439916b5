use super::*;

on_every_store!(
    async fn a_waiting_call_ends_and_its_answer_is_told_the_reason(backend: &Backend) {
        let fleet = backend.fleet(copies);
        let ops = on_call(&fleet, 1);
        for (version, tool) in [(MODERN, "delete"), (MODERN, "copy_as_task"), (LEGACY, "copy_resumably")] {
            let asked = ada_on(&fleet, version).begin(tool, table()).await;
            let id = only_one(&ops, CallState::Waiting).await.id().to_owned();
            let revoked = ops.revoke(&id, "Change \"freeze\"").await.unwrap();
            assert_eq!((revoked.state(), revoked.outcome()), (CallState::Done, Some(CallOutcome::Revoked)));
            assert_has(
                asked.answer([Answer::yes()]).await.failure(),
                &[r#"revoked this call"#, r#""Change \"freeze\"""#, "No step had run"],
            );
            assert!(matches!(ops.revoke(&id, "Again").await, Err(OperatorError::WrongState(CallState::Done))));
        }
        assert_eq!(backend.world.effects(), NOTHING);
    }

    async fn a_running_call_is_asked_to_stop_from_another_replica(backend: &Backend) {
        // With so long a lease, no heartbeat would find the revocation in time.
        let fleet = backend.fleet(|server| copies(server).lease(Duration::from_secs(600)));
        let ops = on_call(&fleet, 1);
        for tool in COPIES {
            let (asked, running) = start(backend, &fleet, tool).await;
            let call = only_one(&ops, CallState::Running).await;
            assert!(ops.revoke(call.id(), "Stop now").await.unwrap().is_revoked());
            until(async || running.is_finished()).await;
            for end in [running.await.unwrap(), asked.answer([Answer::yes()]).await] {
                assert_has(end.failure(), &["Stop now", "`lock`", "Half of it was copied."]);
            }
            assert_eq!(ops.call(call.id()).await.unwrap().call().outcome(), Some(CallOutcome::Revoked));
        }
    }

    async fn of_a_revocation_and_an_approval_at_once_the_client_learns_which_won(backend: &Backend) {
        let fleet = backend.fleet(copies);
        let ops = on_call(&fleet, 1);
        for _ in 0..10 {
            let asked = fleet.client(MODERN).on(0).begin("delete", table()).await;
            let call = only_one(&ops, CallState::Waiting).await;
            let (end, revoked) = tokio::join!(asked.answer([Answer::yes()]), ops.revoke(call.id(), "Stop"));
            assert_eq!(backend.world.take_effects().len(), usize::from(end.is_success()));
            assert_eq!(revoked.is_ok_and(|call| call.outcome() == Some(CallOutcome::Revoked)), !end.is_success());
        }
    }
);

#[tokio::test]
async fn an_approved_review_that_has_yet_to_run_can_be_revoked() {
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| copies(server).limits(Limits::default().open_tasks(1)));
    let client = ada_on(&fleet, MODERN).with_tasks();
    let task = client.begin("refund", table()).await.answer([Answer::yes()]).await.follow().await;
    inbox_of(&fleet, 0, "bea").approve(task.review().id()).await.unwrap();
    on_call(&fleet, 1).revoke(task.review().call_id(), "Fraud").await.unwrap();
    let end = task.poll().await;
    assert_has(end.failure(), &["Fraud", "`hold`"]);
    assert_eq!((end.status(), backend.world.effects()), (Some("completed"), vec!["hold".into()]));
    at_review(&client, "payout").await;
}

#[tokio::test(start_paused = true)]
async fn a_handler_that_pays_no_heed_keeps_its_success_but_asks_nothing_more() {
    async fn deaf(_: Resolve<Confirmed>, State(world): State<World>, ctx: Context) -> Result<&'static str> {
        world.log("begin");
        world.pass_gate().await;
        if world.rows() == 10 { Ok("done") } else { ctx.confirm("more", "More?").await.map(|_| "more") }
    }
    // The runner learns of it at a heartbeat, or else only as it closes its round.
    for (asks, heartbeats) in [(false, 1), (true, 1), (true, 0)] {
        let backend = Backend::memory();
        let fleet = backend.with_tool(|| Tool::new("deaf", deaf));
        backend.world.set_rows(if asks { 5 } else { 10 });
        let (_, running) = start(&backend, &fleet, "deaf").await;
        backend.store.state().drop_messages = true;
        let ops = on_call(&fleet, 1);
        ops.revoke(only_call(&ops).await.id(), "Stop").await.unwrap();
        sleep(LEASE / 2 * heartbeats).await;
        backend.world.open_gate();
        match (asks, running.await.unwrap()) {
            (false, end) => assert_eq!(end.text(), "done"),
            (true, end) => assert_has(end.failure(), &["Stop"]),
        }
        assert!(only_call(&ops).await.is_revoked() && backend.world.effects() == ["begin"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_runner_that_records_steps_without_a_pause_can_be_revoked() {
    async fn busy(_: Resolve<Confirmed>, State(world): State<World>, ctx: Context) -> Result<()> {
        world.log("begin");
        for row in (0..).take_while(|_| !ctx.is_cancelled()) {
            ctx.step(format!("row {row}"), |_| async { Ok(()) }).await?;
        }
        Err(Error::new("Stopped."))
    }
    for tool in [|| Tool::new("busy", busy).resumable(), || Tool::new("busy", busy).resumable().task()] {
        let backend = Backend::memory();
        let fleet = backend.with_tool(tool);
        (backend.store.state().append_takes, backend.store.state().read_takes) =
            (Duration::from_millis(5), Duration::from_millis(20));
        let (_, running) = start(&backend, &fleet, "busy").await;
        let ops = on_call(&fleet, 1);
        ops.revoke(only_call(&ops).await.id(), "Enough").await.unwrap();
        assert_has(before_long(running).await.unwrap().failure(), &["Enough", "Stopped."]);
    }
}

#[tokio::test(start_paused = true)]
async fn no_takeover_follows_a_revocation_before_or_after_the_crash() {
    for (tool, is_first) in COPIES.into_iter().flat_map(|tool| [(tool, true), (tool, false)]) {
        let backend = Backend::memory();
        let fleet = backend.fleet(copies);
        let (asked, _) = start(&backend, &fleet, tool).await;
        backend.store.state().drop_messages = true;
        let (ops, id) = (on_call(&fleet, 1), only_call(&on_call(&fleet, 1)).await.id().to_owned());
        if !is_first {
            fleet.kill(0);
            sleep(LEASE * 2).await;
        }
        ops.revoke(&id, "Stop").await.unwrap();
        fleet.kill(0);
        sleep(LEASE * 2).await;
        let failure = asked.on(1).answer([Answer::yes()]).await.failure();
        assert_has(&failure, &["Stop", if tool.contains("resumabl") { "`lock`" } else { "outcome is unknown" }]);
        assert_eq!(backend.world.effects(), ["lock", "begin"], "{tool}");
    }
}

#[tokio::test]
async fn it_closes_the_calls_page_and_works_on_a_prompt() {
    let connect = async |ctx: Context| {
        ctx.elicit_url::<String>("connect", "Connect", |id| format!("https://example.com/{id}")).await
    };
    let backend = Backend::memory();
    let fleet = backend.fleet(move |server| server.prompt(Prompt::new("connect", connect)));
    let ada = Principal::new("ada");
    let asked =
        fleet.client(MODERN).with_principal(ada.clone()).request("prompts/get", json!({"name": "connect"})).await;
    let ops = on_call(&fleet, 0);
    ops.revoke(only_call(&ops).await.id(), "Phishing").await.unwrap();
    let page = fleet.server(0).url_question(asked.question().url_id().unwrap(), Some(&ada)).await;
    assert!(matches!(page, Err(UrlError::Unknown)));
    assert_has(asked.answer([Answer::accept(())]).await.error().unwrap().to_string(), &["Phishing"]);
}

#[tokio::test]
async fn a_reason_is_required_and_has_a_limit() {
    let backend = Backend::memory();
    let fleet = backend.fleet(copies);
    fleet.client(MODERN).begin("delete", table()).await;
    let ops = on_call(&fleet, 0);
    let id = only_call(&ops).await.id().to_owned();
    assert_eq!(ops.revoke(&id, " \n").await.unwrap_err().to_string(), "the reason is empty");
    assert_has(ops.settle(&id, &"x".repeat(2001)).await.unwrap_err().to_string(), &["the note has 2001"]);
    assert!(matches!(ops.revoke("*", "Stop").await, Err(OperatorError::Unknown)));
    assert_eq!(only_call(&ops).await.state(), CallState::Waiting);
}
