use serde_json::json;

use crate::support::{Bank, encode};

#[tokio::test]
async fn a_block_is_set_listed_and_lifted_by_operators_alone() {
    let bank = Bank::new();
    let (ops, wish) = (bank.visitor("ops"), json!({"tool": "wipe", "reason": "<Leaks>"}));
    bank.visitor("bea").post("api/blocks", &wish).await.is_refusal(403);
    bank.visitor("bea").get("blocks").await.has(403, []);
    for wrong in [json!({"reason": "x"}), json!({"user": "a", "tool": "b", "reason": "x"}), json!({"user": "a"})] {
        ops.post("api/blocks", wrong).await.is_refusal(400);
    }
    ops.post("blocks", "user=a&tool=b&reason=Typed").await.has(400, ["name one", "value=\"b\"", "\nTyped<"]);
    ops.submit("blocks", "user=&tool=wipe&tenant=&reason=%3CLeaks%3E")
        .await
        .has(200, ["&#60;Leaks", "calls?tool=wipe"]);
    assert!(bank.agent("ada").on(1).begin("wipe", json!({})).await.failure().contains("<Leaks>"));
    assert!(bank.visitor("ops@acme").all("blocks").await.is_empty());
    ops.submit(&format!("blocks/{}/lift", ops.only("blocks").await), "").await.has(200, ["Nothing is blocked"]);
}

#[tokio::test]
async fn the_calls_of_a_filter_are_revoked_and_a_filter_that_is_not_understood_revokes_none() {
    let bank = Bank::new();
    for user in ["ada", "ada@acme", "bea"] {
        bank.agent(user).begin("wipe", json!({})).await;
    }
    let ops = bank.visitor("ops");
    let wrong = [
        json!({}),
        json!({"state": "waiting", "users": "ada"}),
        json!({"tool": "wipe", "user": " "}),
        json!({"user": ["ada"]}),
    ];
    for mut body in wrong {
        body["reason"] = "Stop".into();
        ops.post("api/calls/revoke", body).await.is_refusal(400);
    }
    ops.get("calls").await.lacks("Revoke all");
    ops.get("calls?tenant=acme").await.has(200, ["Revoke all", "name=\"tenant\" value=\"acme\""]);
    ops.submit("calls/revoke", "tenant=acme&reason=Stop").await.has(200, ["1 call revoked"]);
    assert_eq!(ops.post("api/calls/revoke", json!({"user": "ada", "reason": "Stop"})).await.json()["revoked"], 1);
    assert_eq!(ops.all("calls?state=waiting").await[0]["user"], "bea");
}

#[tokio::test]
async fn what_awaits_an_operator_is_on_every_page_until_it_is_settled() {
    let bank = Bank::new();
    bank.agent("ada").begin("book", json!({})).await;
    let ops = bank.visitor("ops");
    for page in ["reviews", "calls", "grants", "blocks", "nowhere"] {
        assert!(ops.get(page).await.content().contains("<b>1 call</b> has an unknown outcome"), "{page}");
    }
    for other in ["bea", "ops@acme"] {
        bank.visitor(other).get("reviews").await.lacks("unknown outcome");
    }
    let id = ops.only("calls").await;
    ops.get(&format!("calls/{id}")).await.has(200, ["The garage did not reply."]);
    for _ in 0..2 {
        let settled = ops.submit(&format!("calls/{id}/settle"), "note=It+ran.%0D%0ASee+4711.").await;
        settled.has(200, ["It ran.\nSee 4711."]).lacks("awaits an operator").lacks("\\n");
    }
    ops.post(&format!("calls/{id}/settle"), "note=Another").await.has(409, ["Another"]);
}

#[tokio::test]
async fn find_takes_a_tasks_id_and_a_pasted_address() {
    let bank = Bank::new();
    let ((task, review), ops) = (bank.payment(json!({})).await, bank.visitor("ops"));
    let (call, site) = (ops.only("calls").await, "https://bank.example/console");
    let pasted = [
        task.task_id().unwrap().into(),
        format!("{site}/calls/{call}/#top"),
        format!("<{site}/reviews/{review}>"),
        format!("{site}/calls?id={call}"),
    ];
    for pasted in pasted {
        ops.get(&format!("calls?id={}", encode(&pasted))).await.has(200, [&format!("calls/{call}/revoke")]);
    }
}
