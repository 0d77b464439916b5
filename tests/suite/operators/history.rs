//! What operators can still see, and settle, long after a call has ended.

use mrtr::store::Store;

use super::*;

const DAY: Duration = Duration::from_hours(24);

async fn with_outcome(operator: &Operator, outcome: CallOutcome) -> Vec<Call> {
    listed(operator, CallFilter::default().outcome(outcome)).await
}

fn story(details: &oversight::CallDetails) -> String {
    details.history().iter().map(|happening| format!("{}\n", happening.text())).collect()
}

#[tokio::test(start_paused = true)]
async fn an_interrupted_call_is_kept_with_its_arguments_and_its_approver_for_30_days() {
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| copies(server).history_ttl(DAY).history_calls(0));
    start(&backend, &fleet, "copy").await;
    fleet.restart(0);
    let ops = on_call(&fleet, 1);
    let id = only_call(&ops).await.id().to_owned();
    until(async || ops.call(&id).await.unwrap().call().state() == CallState::Interrupted).await;
    pass(29 * DAY).await;
    let [call] = with_outcome(&ops, CallOutcome::Unknown).await.try_into().unwrap();
    assert_eq!(call.arguments(), &table());
    assert_has(story(&ops.call(&id).await.unwrap()), &["Delete 10 rows?", r#"answered by "ada""#, "interrupted"]);
    pass(2 * DAY).await;
    assert!(listed(&ops, CallFilter::default()).await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn an_unknown_outcome_can_be_found_and_settled_however_it_arose_and_is_audited_as_that() {
    for way in ["a poll came first", "the handler said so", "it was revoked", "it was cancelled", "it asked nothing"] {
        let (backend, trail) = (Backend::memory(), Trail::default());
        let unsure = async |_: Resolve<Confirmed>| Err::<(), _>(Error::outcome_unknown("The upstream died."));
        let fleet = backend.fleet(|server| copies(server).audit(trail.clone()).tool(Tool::new("unsure", unsure)));
        let (ops, ada) = (on_call(&fleet, 1), ada_on(&fleet, MODERN).with_tasks().on(0));
        match way {
            "the handler said so" => _ = ada.call("unsure", none(), [Answer::yes()]).await,
            "it asked nothing" => {
                backend.world.set_rows(0);
                ada.call("unsure", none(), []).await;
            }
            _ => {
                let task = ada.begin("copy_as_task", table()).await.answer([Answer::yes()]).await.on(1);
                backend.world.has_logged("begin").await;
                fleet.kill(0);
                match way {
                    "it was revoked" => _ = ops.revoke(only_call(&ops).await.id(), "Stop").await.unwrap(),
                    "it was cancelled" => _ = task.cancel_task().await,
                    _ => _ = task.follow().await,
                }
            }
        }
        pass(DAY * 8).await;
        let [call] = with_outcome(&ops, CallOutcome::Unknown).await.try_into().expect(way);
        assert_eq!(ops.settle(call.id(), "No row was copied").await.unwrap().outcome(), Some(CallOutcome::Settled));
        assert!(with_outcome(&ops, CallOutcome::Unknown).await.is_empty(), "{way}");
        trail.awaited::<1>("settled").await;
        assert_eq!(Vec::from_iter(trail.of("ended").iter().map(|it| it["outcome"].clone())), ["unknown"], "{way}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_whose_first_write_lost_its_reply_has_one_id_by_which_it_can_be_revoked() {
    let (backend, trail) = (Backend::memory(), Trail::default());
    let fleet = backend.fleet(|server| server.audit(trail.clone()));
    backend.store.state().lose_reply_at = Some("call");
    let asked = ada_on(&fleet, MODERN).begin("delete", table()).await;
    let ops = on_call(&fleet, 1);
    let id = only_call(&ops).await.id().to_owned();
    ops.revoke(&id, "Change freeze").await.unwrap();
    assert_has(asked.answer([Answer::yes()]).await.failure(), &["Change freeze"]);
    trail.awaited::<1>("ended").await;
    assert!(trail.all().iter().all(|record| record["call"] == *id) && backend.world.effects().is_empty());
}

#[tokio::test(start_paused = true)]
async fn whoever_is_asked_about_a_repeat_reads_the_operators_note_unless_they_have_no_principal() {
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| server);
    let ops = on_call(&fleet, 1);
    for (client, reads_it) in [(ada_on(&fleet, MODERN), true), (fleet.client(MODERN), false)] {
        let asked = client.begin("pay_once", none()).await;
        fleet.kill_at("charge", Crash::BeforeRecord);
        assert!(asked.on(0).answer([Answer::yes()]).await.fault().is_some());
        fleet.restart(0);
        until(async || with_outcome(&ops, CallOutcome::Unknown).await.len() == 1).await;
        ops.settle(with_outcome(&ops, CallOutcome::Unknown).await[0].id(), "It was charged").await.unwrap();
        let repeat = client.begin("pay_once", none()).await;
        assert_has(repeat.question().message(), &["An operator settled it"]);
        assert_eq!(repeat.question().message().contains("It was charged"), reads_it);
    }
}

#[tokio::test(start_paused = true)]
async fn an_ended_call_is_listed_for_seven_days_with_no_result_and_no_forms_value() {
    async fn greet(ctx: Context) -> Result<String> {
        let name: String = ctx.elicit("name", "Your name?").await?;
        ctx.step("greet", |_| async { Ok(format!("Hello, {name}")) }).await
    }
    let backend = Backend::memory();
    let fleet = backend.with_tool(|| Tool::new("greet", greet));
    let large = json!({"essay": "long ".repeat(10_000), "table": "orders"});
    ada_on(&fleet, MODERN).call("greet", large, [Answer::accept("Lovelace")]).await.text();
    pass(6 * DAY).await;
    let ops = on_call(&fleet, 0);
    let details = ops.call(only_call(&ops).await.id()).await.unwrap();
    assert_eq!((&details.arguments().unwrap()["table"], details.steps()[0].name()), (&json!("orders"), "greet"));
    assert_has(story(&details), &["Your name?", "succeeded"]);
    let stored = backend.store.dump().await;
    assert!(stored.len() < 4096 && !stored.contains("Lovelace"), "{stored}");
    pass(2 * DAY).await;
    assert!(backend.store.list("", None).await.unwrap().keys().is_empty());
}

#[tokio::test(start_paused = true)]
async fn only_the_newest_ended_calls_are_kept_and_they_are_listed_newest_first() {
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| server.history_calls(70));
    for number in 0..700 {
        let arguments = json!({"table": number.to_string()});
        ada_on(&fleet, MODERN).on(0).call("delete", arguments, [Answer::yes()]).await.text();
    }
    pass(DAY).await;
    sleep(LEASE).await;
    let calls = listed(&on_call(&fleet, 1), CallFilter::default()).await;
    let tables = calls.iter().map(|call| call.arguments()["table"].as_str().unwrap().parse::<u32>().unwrap());
    assert_eq!(Vec::from_iter(tables), Vec::from_iter((630..700).rev()));
    assert_eq!(backend.store.list("", None).await.unwrap().keys().len(), 70);
}

#[tokio::test(start_paused = true)]
async fn a_resumable_task_that_is_cancelled_after_a_death_in_mid_step_has_an_unknown_outcome() {
    let (backend, trail) = (Backend::memory(), Trail::default());
    let fleet = backend.fleet(|server| copies(server).audit(trail.clone()));
    fleet.kill_at("lock", Crash::BeforeRecord);
    let asked = ada_on(&fleet, MODERN).with_tasks().on(0).begin("copy_as_resumable_task", table()).await;
    let task = asked.answer([Answer::yes()]).await;
    backend.world.has_logged("lock").await;
    sleep(LEASE * 2).await;
    task.on(1).cancel_task().await;
    assert_eq!(only_call(&on_call(&fleet, 1)).await.outcome(), Some(CallOutcome::Unknown));
    assert_eq!(trail.awaited::<1>("ended").await[0]["outcome"], "unknown");
}
