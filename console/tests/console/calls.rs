use std::{collections::HashSet, time::Duration};

use mrtr_console::Console;
use mrtr_testing::{Answer, Crash};
use serde_json::json;

use crate::support::Bank;

#[tokio::test]
async fn only_operators_reach_calls_and_grants() {
    let mut bank = Bank::new();
    let asked = bank.agent("ada").begin("wipe", json!({})).await;
    let id = bank.visitor("ops").only("calls").await;
    let reviewer = bank.visitor("bea");
    bank.console = Console::new(bank.fleet.server(1));
    for visitor in [reviewer, bank.visitor("ops")] {
        visitor.get("").await.lacks("/console/calls");
        for path in ["calls", &format!("calls?id={id}"), &format!("calls/{id}"), "grants"] {
            visitor.get(path).await.has(403, ["For operators only"]);
            visitor.get(&format!("api/{path}")).await.is_refusal(403);
        }
        for path in [&format!("calls/{id}/revoke"), &format!("calls/{id}/settle"), "grants/any/revoke"] {
            visitor.post(path, "reason=a&note=b").await.has(403, ["For operators only"]);
            visitor.post(&format!("api/{path}"), json!({"reason": "a", "note": "b"})).await.is_refusal(403);
        }
    }
    assert_eq!(asked.answer([Answer::yes()]).await.text(), "wiped");
}

#[tokio::test]
async fn calls_are_filtered_by_state_outcome_tool_and_user() {
    let bank = Bank::new();
    bank.agent("ada").begin("wipe", json!({})).await;
    bank.agent("bea").call("wipe", json!({"table": "<orders>"}), [Answer::yes()]).await;
    bank.agent("bea").begin("tidy", json!({})).await;
    let ops = bank.visitor("ops");
    for (query, expected) in [
        ("state=&tool=&user=", 3),
        ("state=waiting", 2),
        ("state=done", 1),
        ("state=running", 0),
        ("outcome=Succeeded", 1),
        ("outcome=unknown", 0),
        ("tool=wipe", 2),
        ("user=+bea+", 2),
        ("state=waiting&tool=wipe&user=ada", 1),
    ] {
        let path = format!("calls?{query}");
        assert_eq!(ops.all(&path).await.len(), expected, "{query}");
        assert_eq!(ops.get(&path).await.after("href=\"/console/calls/").len(), expected, "{query}");
    }
    let done = &ops.all("calls?state=done").await[0];
    assert_eq!([&done["tool"], &done["user"], &done["outcome"]], ["wipe", "bea", "succeeded"]);
    assert_eq!(done["arguments"], json!({"table": "<orders>"}));
    ops.get("calls").await.has(200, ["orders"]).lacks("<orders>");
    ops.get("calls?state=done&tool=wipe").await.has(200, ["selected>done", "value=\"wipe\"", "Newest first"]);
    ops.get("calls?outcome=failed").await.has(200, ["selected>failed"]);
    ops.get("api/calls?outcome=lost").await.is_refusal(400);
    ops.get("api/calls?state=asleep").await.is_refusal(400);
}

#[tokio::test]
async fn a_call_is_found_by_its_id_with_its_reviews() {
    let bank = Bank::new();
    let (task, review) = bank.payment(json!({"to": "acme"})).await;
    let voted = bank.visitor("bea").post(&format!("api/reviews/{review}/approve"), "").await.json();
    let (ops, id) = (bank.visitor("ops"), voted["call"].as_str().unwrap());

    let page = ops.get(&format!("calls?id=+{id}")).await.has(200, ["Pay 10 to acme?", "1 of 2 approvals", "History"]);
    page.lacks(task.task_id().unwrap()).lacks("/approve");
    let details = ops.get(&format!("api/calls/{id}")).await.json();
    assert_eq!((&details["arguments"], &details["reviews"]), (&json!({"to": "acme"}), &json!([voted])));
    assert!(details["history"][0]["text"].is_string());

    ops.get("calls?id=nonsense").await.has(404, []);
    ops.get("api/calls/nonsense").await.is_refusal(404);
}

#[tokio::test]
async fn a_waiting_call_is_revoked_with_a_reason() {
    let bank = Bank::new();
    let asked = bank.agent("ada").begin("wipe", json!({})).await;
    let ops = bank.visitor("ops");
    let call = format!("calls/{}", ops.only("calls").await);
    let (revoke, long) = (format!("{call}/revoke"), "x".repeat(5000));

    ops.get(&call).await.has(200, ["Open questions", &revoke]).lacks("/settle").lacks(asked.handle().unwrap());
    ops.post(&format!("api/{revoke}"), "").await.is_refusal(400);
    ops.post(&format!("api/{call}/settle"), json!({"note": "a"})).await.is_refusal(409);
    ops.post(&revoke, format!("reason={long}")).await.has(400, [&format!("{long}</textarea>")]);

    ops.submit(&revoke, "reason=Change+freeze").await.has(200, ["badge revoked", "Change freeze"]).lacks("<form");
    assert!(asked.answer([Answer::yes()]).await.failure().contains("Change freeze"));
    ops.post(&revoke, "reason=Once+more").await.has(409, ["Once more"]);
}

#[tokio::test]
async fn a_running_call_is_asked_to_stop() {
    let bank = Bank::new();
    let task = bank.agent("ada").begin("linger", json!({})).await.poll().await;
    let ops = bank.visitor("ops");
    let call = format!("calls/{}", ops.only("calls?state=running").await);
    ops.get(&call).await.has(200, ["asks the call to stop"]);
    let revoked = ops.post(&format!("api/{call}/revoke"), json!({"reason": "Too slow"})).await.has(200, []).json();
    assert_eq!(revoked["revoked"], true);
    assert!(task.follow().await.failure().contains("Too slow"));
}

#[tokio::test(start_paused = true)]
async fn an_interrupted_call_is_settled_with_a_note() {
    let bank = Bank::new();
    let asked = bank.agent("ada").begin("wipe", json!({})).await;
    bank.fleet.kill_at("erase", Crash::BeforeRecord);
    assert!(asked.on(0).answer([Answer::yes()]).await.fault().is_some());
    tokio::time::sleep(Duration::from_mins(1)).await;
    let ops = bank.visitor("ops");
    let call = format!("calls/{}", ops.only("calls?state=interrupted").await);
    let settle = format!("{call}/settle");

    ops.get(&call).await.has(200, ["<h2>Interrupted</h2>", &settle]).lacks("and undo");
    ops.post(&format!("api/{settle}"), json!({"note": "a", "undo": true})).await.has(400, ["no step to undo"]);
    ops.post(&format!("api/{settle}"), json!({"reason": "Not a note"})).await.is_refusal(400);
    ops.submit(&settle, "note=Nothing+was+erased")
        .await
        .has(200, ["badge settled", "Nothing was erased"])
        .lacks("<form");
    assert!(asked.on(1).answer([Answer::yes()]).await.failure().contains("Nothing was erased"));
}

#[tokio::test]
async fn settling_undoes_the_steps_that_succeeded_if_asked_to() {
    for (prefix, body) in [("", "note=No+car&undo=true"), ("api/", r#"{"note": "No car", "undo": true}"#)] {
        let bank = Bank::new();
        bank.agent("ada").begin("book", json!({})).await;
        let ops = bank.visitor("ops");
        let call = format!("calls/{}", ops.only("calls?outcome=unknown").await);
        let details = async || ops.get(&format!("api/{call}")).await.json();
        assert_eq!(details().await["can_be_undone"], true);
        ops.get(&call).await.has(200, [r#"name="undo" value="true">Settle and undo"#]);

        assert!(!ops.post(&format!("{prefix}{call}/settle"), body).await.status.is_client_error());
        while details().await["steps"][0]["state"] != "undone" {
            tokio::task::yield_now().await;
        }
        assert_eq!(details().await["can_be_undone"], false);
        ops.get(&call).await.has(200, ["badge settled", "badge undone", "badge started"]).lacks("<form");
    }
}

#[tokio::test]
async fn only_true_asks_for_the_undos() {
    for undo in [json!(false), json!(null)] {
        let bank = Bank::new();
        bank.agent("ada").begin("book", json!({})).await;
        let ops = bank.visitor("ops");
        let call = format!("calls/{}", ops.only("calls").await);
        let settle = async |undo| ops.post(&format!("api/{call}/settle"), json!({"note": "a", "undo": undo})).await;
        for wrong in [json!("true"), json!(""), json!(1), json!([])] {
            settle(wrong).await.has(400, ["`undo` must be a boolean"]);
        }
        ops.post(&format!("{call}/settle"), "note=a&undo=on").await.has(400, ["`undo` must be a boolean"]);
        assert_eq!(settle(undo).await.json()["outcome"], "settled");
        ops.get(&call).await.has(200, ["badge succeeded"]).lacks("undone");
    }
}

#[tokio::test]
async fn a_sleep_and_an_event_are_not_shown_as_questions() {
    for (tool, name, kind, words) in [("soak", "soak", "sleep", "It sleeps"), ("deploy", "ci", "event", "delivered")] {
        let bank = Bank::new();
        bank.agent("ada").begin(tool, json!({})).await;
        let ops = bank.visitor("ops");
        let call = format!("calls/{}", ops.only("calls?state=waiting").await);
        ops.get(&call).await.has(200, ["<h2>Waiting for</h2>", words]).lacks("Open questions").lacks("not stored");
        let details = ops.get(&format!("api/{call}")).await.json();
        assert_eq!(details["questions"], json!([{"name": name, "kind": kind, "message": null}]));
    }
}

#[tokio::test]
async fn an_operator_with_a_tenant_sees_only_that_tenant() {
    let bank = Bank::new();
    for name in ["ada@north", "ada@south"] {
        bank.agent(name).begin("wipe", json!({})).await;
    }
    assert_eq!(bank.visitor("ops").all("calls").await.len(), 2);
    let (id, south) = (bank.visitor("ops@north").only("calls").await, bank.visitor("ops@south"));
    south.get("calls").await.has(200, []).lacks(&id);
    south.get(&format!("calls/{id}")).await.has(404, []);
    south.post(&format!("api/calls/{id}/revoke"), json!({"reason": "Mine"})).await.is_refusal(404);
}

#[tokio::test]
async fn paging_keeps_the_filter_and_reaches_every_call() {
    let bank = Bank::new();
    for name in ["ada", "bea"].repeat(300) {
        bank.agent(name).begin("wipe", json!({})).await;
    }
    let ops = bank.visitor("ops");
    let pages = ops.pages("calls?user=ada").await;
    let linked: HashSet<_> = pages.iter().flat_map(|page| page.after("href=\"/console/calls/")).collect();
    assert!(pages.len() > 1);
    assert_eq!((linked.len(), ops.all("calls?user=ada").await.len()), (300, 300));
}
