use serde_json::json;

use crate::support::Bank;

#[tokio::test]
async fn a_revoked_grant_is_asked_for_again() {
    let bank = Bank::new();
    let ops = bank.visitor("ops");
    ops.get("grants").await.has(200, ["No grants"]);
    bank.grant("ada", "attic").await;
    bank.grant("bea", "cellar").await;
    let tidy = async |name, key| bank.agent(name).begin("tidy", json!({"key": key})).await;
    assert_eq!(tidy("ada", "attic").await.text(), "tidied");

    let grant = &ops.all("grants?user=ada").await[0];
    assert_eq!(
        [&grant["tool"], &grant["question"], &grant["key"], &grant["user"]],
        ["tidy", "approval", "attic", "ada"]
    );
    let revoke = format!("grants/{}/revoke", grant["id"].as_str().unwrap());
    ops.get("grants?user=ada").await.has(200, ["attic", &revoke]).lacks("cellar");
    ops.submit(&revoke, "user=ada").await.has(200, ["No grants", "value=\"ada\""]);
    assert!(tidy("ada", "attic").await.is_waiting());

    let revoke = format!("api/grants/{}/revoke", ops.only("grants").await);
    assert_eq!(ops.post(&revoke, "").await.has(200, []).json(), json!({}));
    assert!(tidy("bea", "cellar").await.is_waiting());
    ops.post(&revoke, "").await.is_refusal(404);
}

#[tokio::test]
async fn another_tenant_s_grant_is_out_of_reach() {
    let bank = Bank::new();
    bank.grant("ada@north", "attic").await;
    let (id, south) = (bank.visitor("ops@north").only("grants").await, bank.visitor("ops@south"));
    assert!(south.all("grants").await.is_empty());
    south.post(&format!("api/grants/{id}/revoke"), "").await.is_refusal(404);
}
