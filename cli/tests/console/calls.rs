//! Listing, revoking and settling calls.

use super::*;

#[tokio::test]
async fn calls_are_filtered_by_state_outcome_tool_and_user() {
    let bank = Bank::new().await;
    let odd = "a&state=done#?/ +b";
    bank.agent(odd).begin("wipe", json!({})).await;
    bank.agent("bea").call("wipe", json!({"table": "orders"}), [Answer::yes()]).await;
    bank.agent("bea").begin("pay", json!({})).await;
    let cases: [(&[&str], usize); 7] = [
        (&[], 3),
        (&["--state", "Waiting"], 2),
        (&["--outcome", "Succeeded"], 1),
        (&["--outcome", "unknown"], 0),
        (&["--tool", "wipe"], 2),
        (&["--user", odd, "--state", "waiting"], 1),
        (&["--state", "running"], 0),
    ];
    for (filters, expected) in cases {
        let document = bank.run("ops", &[&["calls", "--json"], filters].concat()).await.has(0, []).json();
        assert_eq!(document["calls"].as_array().unwrap().len(), expected, "{filters:?}");
    }
    bank.run("ops", &["calls", "--state", "done"])
        .await
        .has(0, ["done, succeeded", "wipe  bea", r#"{"table":"orders"}"#]);
    bank.run("ops", &["calls", "--state", "asleep"]).await.has(2, ["interrupted"]);
    bank.run("ops", &["calls", "an-id", "--tool", "wipe"]).await.has(2, ["--tool"]);
}

#[tokio::test]
async fn a_waiting_call_is_shown_and_revoked_with_a_reason() {
    let bank = Bank::new().await;
    let asked = bank.agent("ada").begin("wipe", json!({})).await;
    let id = bank.only_call().await;
    bank.run("ops", &["calls", &id]).await.has(0, ["waiting", "Open questions:\n  approval", "Steps:\n  count"]);
    bank.run("ops", &["revoke", &id]).await.has(2, ["--reason"]);
    bank.run("ops", &["settle", &id, "--note", "Fine"]).await.has(1, ["a call that is waiting"]);
    bank.run("ops", &["revoke", &id, "--reason", "Change freeze"]).await.has(0, [&id, "is revoked"]);
    assert!(asked.answer([Answer::yes()]).await.failure().contains("Change freeze"));
    bank.run("ops", &["calls", &id]).await.has(0, ["done, revoked\n", "Change freeze"]);
}

#[tokio::test]
async fn revoking_a_running_call_says_that_it_was_only_asked_to_stop() {
    let bank = Bank::new().await;
    let task = bank.agent("ada").begin("linger", json!({})).await.poll().await;
    let id = bank.only_call().await;
    bank.run("ops", &["revoke", &id, "--reason", "Too slow"]).await.has(0, ["only asked to stop"]);
    bank.run("ops", &["calls"]).await.has(0, ["running, asked to stop"]);
    bank.release.notify_one();
    assert!(task.follow().await.failure().contains("Too slow"));
}

#[tokio::test]
async fn an_interrupted_call_is_settled_with_a_note() {
    let bank = Bank::with(|server| server.lease(Duration::from_secs(1))).await;
    let asked = bank.agent("ada").begin("wipe", json!({})).await;
    bank.fleet.kill_at("erase", Crash::BeforeRecord);
    assert!(asked.on(0).answer([Answer::yes()]).await.fault().is_some());
    let id = bank.only_call().await;
    while bank.run("ops", &["calls", &id, "--json"]).await.json()["state"] == "running" {}
    bank.run("ops", &["calls", &id]).await.has(0, ["interrupted", "may have happened"]).lacks("--undo");
    bank.run("ops", &["settle", &id, "--note", "Fine", "--undo"]).await.has(1, ["no step to undo"]);
    bank.run("ops", &["settle", &id]).await.has(2, ["--note"]);
    bank.run("ops", &["settle", &id, "--note", "Nothing was erased"]).await.has(0, ["is settled"]);
    assert!(asked.on(1).answer([Answer::yes()]).await.failure().contains("Nothing was erased"));
}

#[tokio::test]
async fn settle_has_the_steps_undone_if_asked_to() {
    let bank = Bank::new().await;
    bank.agent("ada").begin("book", json!({})).await;
    let id = bank.only_call().await;
    bank.run("ops", &["calls", &id]).await.has(0, ["`mrtr settle --undo`", "room (succeeded)"]);
    bank.run("ops", &["settle", &id, "--note", "No car", "--undo"]).await.has(0, ["is settled", "undos will now run"]);
    while bank.run("ops", &["calls", &id, "--json"]).await.json()["steps"][0]["state"] != "undone" {}
    bank.run("ops", &["calls", &id]).await.has(0, ["room (undone)\n  car (started)"]).lacks("--undo");
}

#[tokio::test]
async fn a_sleep_is_not_shown_as_a_question() {
    let bank = Bank::new().await;
    bank.agent("ada").begin("soak", json!({})).await;
    let id = bank.only_call().await;
    bank.run("ops", &["calls", &id]).await.has(0, ["Waiting for:\n  soak (sleep)\n"]).lacks("Open questions");
}
