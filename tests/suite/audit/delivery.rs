//! Records outlast their replicas and their sinks' bad days, and never fill a disk or the memory.

use mrtr::audit::Sink;

use super::*;

on_every_store!(
    async fn the_ending_of_a_replica_that_dies_holding_it_is_delivered_by_another(backend: &Backend) {
        let (trail, hung) = (Trail::default(), Trail::default());
        let fleet = backend.fleet(|server| {
            let (trail, hung) = (trail.clone(), hung.clone());
            server.lease(SECOND / 2).audit(move |record: Record| {
                let (trail, hung) = (trail.clone(), hung.clone());
                async move {
                    if record.outcome() == Some("succeeded") && hung.all().is_empty() {
                        hung.record(record).await?;
                        return std::future::pending().await;
                    }
                    trail.record(record).await
                }
            })
        });
        fleet.server(1).start().await.unwrap();
        ada_on(&fleet, MODERN).on(0).call("delete", table(), [Answer::yes()]).await.text();
        let lost = hung.awaited::<1>("ended").await;
        fleet.kill(0);
        assert_eq!(trail.awaited::<1>("ended").await, lost);
    }
);

#[tokio::test(start_paused = true)]
async fn records_wait_in_the_log_for_a_sink_that_is_down_for_days_and_no_other_gets_them_twice() {
    let (backend, down, up) = (Backend::memory(), Trail::default(), Trail::default());
    let fleet = backend.fleet(|server| server.audit(down.clone()).audit(up.clone()));
    down.fail_next(usize::MAX);
    let asked = ada_on(&fleet, MODERN).begin("delete", table()).await;
    for _ in 0..5 {
        pass(24 * 3600 * SECOND).await;
    }
    assert_eq!(asked.answer([Answer::yes()]).await.error_code(), Some(-32602));
    down.fail_next(0);
    pass(3600 * SECOND).await;
    assert_eq!(Vec::from_iter(down.all().iter().map(|it| it["outcome"].clone())), ["timed_out", "abandoned"]);
    assert_eq!(down.all(), up.all());
    assert_lacks(backend.store.dump().await, &["timed_out"]);
}

#[tokio::test(start_paused = true)]
async fn a_replica_with_no_sink_leaves_the_records_of_its_acts_to_those_that_have_one() {
    let (backend, trail) = (Backend::memory(), Trail::default());
    let fleet = audited(&backend, &trail, plain);
    let console = reviews(backend.world.server()).store(backend.store.clone()).build().unwrap();
    let task = at_review(&ada_on(&fleet, MODERN), "payout").await;
    console.operator(&Principal::new("ops")).revoke(task.review().call_id(), "Stop").await.unwrap();
    let ([revoked], [ended]) = (trail.awaited("revoked").await, trail.awaited("ended").await);
    assert_eq!([&revoked["reason"], &ended["outcome"]], ["Stop", "revoked"]);
}

#[tokio::test]
async fn a_record_that_precedes_no_run_is_cut_whatever_makes_it_long() {
    let (backend, trail) = (Backend::memory(), Trail::default());
    let policy = async |call: ToolCall| {
        Ok(if call.tool().name() == "echo" {
            Verdict::deny(call.question())
        } else {
            Verdict::ask(Elicit::confirm(call.question()))
        })
    };
    let any = |name| Tool::new(name, |_: Args<serde_json::Map<String, Value>>| async {});
    let fleet = Fleet::with_store(1, backend.store.clone(), || {
        Server::builder("test", "1").audit(trail.clone()).guard("policy", policy).tool(any("echo")).tool(any("ask"))
    });
    let many = Value::from_iter((0..3000).map(|number| (format!("k{number}"), json!(number))));
    let all = [json!({"id": 7, "sql": "x".repeat(100_000)}), json!({"sql": "\u{1}".repeat(10_000)}), many];
    for arguments in &all {
        fleet.client(MODERN).call("echo", arguments, []).await.failure();
        fleet.client(MODERN).call("ask", arguments, [Answer::no()]).await.failure();
    }
    let (denied, refused) = (trail.awaited::<3>("denied").await, trail.awaited::<3>("refused").await);
    for record in denied.iter().chain(&refused).map(Value::to_string) {
        assert!(record.len() < 16_200 && record.contains("more bytes, digest "), "{}", record.len());
    }
    assert_eq!(denied[0]["arguments"]["id"], 7);
    fleet.client(MODERN).call("ask", &all[0], [Answer::yes()]).await;
    assert_eq!(trail.of("approved")[0]["arguments"], all[0]);
}

#[tokio::test(start_paused = true)]
async fn what_waits_in_memory_for_a_sink_is_bounded_in_bytes() {
    let (backend, trail) = (Backend::memory(), Trail::default());
    let deny = async || Ok(Verdict::deny("No."));
    let fleet = backend.fleet(|server| server.audit(trail.clone()).guard("policy", deny));
    trail.fail_next(usize::MAX);
    let (client, large) = (fleet.client(MODERN).on(0), json!({"table": "x".repeat(15_000)}));
    for _ in 0..2000 {
        client.call("delete", &large, []).await;
    }
    let lost = backend.world.take_events().iter().filter(|event| *event == "AuditFailed").count();
    assert!((1..200).contains(&lost), "{lost}");
    trail.fail_next(0);
    sleep(1200 * SECOND).await;
    assert_eq!(trail.all().len(), 2000 - lost);
}

#[tokio::test(start_paused = true)]
async fn a_replica_is_not_ready_while_its_sink_fails_and_is_again_with_no_call() {
    let (backend, trail) = (Backend::memory(), Trail::default());
    let fleet = audited(&backend, &trail, plain);
    fleet.server(0).ready().await.unwrap();
    trail.fail_next(usize::MAX);
    fleet.client(MODERN).on(0).call("delete", table(), [Answer::yes()]).await.failure();
    assert_has(fleet.server(0).ready().await.unwrap_err().to_string(), &["audit sink"]);
    trail.fail_next(0);
    for _ in 0..2 {
        fleet.server(0).ready().await.unwrap();
    }
    assert_eq!(trail.of("probe").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_record_that_a_sink_can_never_take_keeps_no_replica_from_being_ready() {
    let backend = Backend::memory();
    let picky = async |record: Record| if record.arguments().is_some() { Err("no NUL".into()) } else { Ok(()) };
    let fleet = backend.fleet(|server| server.audit(picky));
    fleet.client(MODERN).on(0).call("delete", table(), [Answer::no()]).await;
    sleep(SECOND / 2).await;
    fleet.server(0).ready().await.unwrap();
}
