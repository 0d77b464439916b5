use super::*;

#[tokio::test]
async fn a_user_is_blocked_their_calls_are_revoked_and_the_block_is_lifted() {
    let bank = Bank::new().await;
    for user in ["ada", "ada", "bea"] {
        bank.agent(user).begin("wipe", json!({})).await;
    }
    bank.run("ops", &["block", "--reason", "Looping"]).await.has(2, ["--user"]);
    bank.run("bea", &["block", "--user", "ada", "--reason", "Looping"]).await.has(1, ["403"]);
    bank.run("ops", &["block", "--user", "ada", "--reason", "Loop\u{1b}ing"]).await.has(0, ["user ada is blocked"]);
    bank.run("ops", &["blocks"]).await.has(0, ["user ada", "Loop<U+001B>ing"]);

    for wrong in [&["--reason", "x"][..], &["--user", "", "--reason", "x"], &["id", "--user", "ada", "--reason", "x"]] {
        bank.run("ops", &[&["revoke"], wrong].concat()).await.has(2, []);
    }
    bank.run("ops", &["revoke", "--user", "ada", "--reason", "Looping"]).await.has(0, ["2 calls revoked"]);
    bank.run("ops", &["calls", "--state", "waiting"]).await.has(0, ["bea"]).lacks("ada");
    bank.run("ops", &["calls", "--tenant", "acme"]).await.has(0, ["No stored call matches"]);

    let listed = bank.run("ops", &["blocks", "--json"]).await.json();
    bank.run("ops", &["unblock", listed["blocks"][0]["id"].as_str().unwrap()]).await.has(0, ["is lifted"]);
    bank.run("ops", &["blocks"]).await.has(0, ["Nothing is blocked"]);
}

#[tokio::test]
async fn a_grant_leads_to_its_uses_and_is_revoked() {
    async fn tidy(_: AnyArguments, ctx: Context) -> Result<()> {
        ctx.ask("approval", Elicit::confirm("Tidy?").offer_to_remember("all", Duration::from_hours(1))).await.map(drop)
    }
    let bank = Bank::with(|server| server.tool(Tool::new("tidy", tidy))).await;
    bank.agent("ada").call("tidy", json!({"n": "given"}), [Answer::yes_and_remember()]).await;
    bank.agent("ada").call("tidy", json!({"n": "used"}), []).await;
    let listed = bank.run("ops", &["grants", "--json"]).await.json();
    let id = listed["grants"][0]["id"].as_str().unwrap();
    bank.run("ops", &["grants", "--user", "ada"]).await.has(0, [id, "tidy"]);
    bank.run("ops", &["calls", "--grant", id]).await.has(0, ["used"]).lacks("given");
    bank.run("ops", &["grants", "--revoke", id]).await.has(0, ["is revoked"]);
    bank.run("ops", &["grants"]).await.has(0, ["No approval"]);
}

#[tokio::test]
async fn what_was_decided_and_what_awaits_an_operator_can_be_looked_up() {
    let bank = Bank::new().await;
    let (task, id) = bank.payment(json!({"to": "acme"})).await;
    bank.run("bea", &["approve", &id, "--yes", "--reason", "Ticket 4711"]).await.has(0, []);
    bank.run("cal", &["approve", &id, "--yes"]).await.has(0, []);
    bank.run("ada", &["reviews", &id]).await.has(0, ["Ticket 4711", "Awaits:", "agent"]);
    task.follow().await;
    bank.run("bea", &["reviews", "--decided", "--search", "acme"]).await.has(0, [&id, "succeeded"]);
    bank.run("ada", &["reviews", "--own"]).await.has(0, [&id]);
    bank.run("bea", &["reviews", "--decided", "--search", "zenith"]).await.has(0, ["No review matches"]);
    for typed in [task.task_id().unwrap(), &format!("{}/reviews/{id}", bank.site.url())] {
        bank.run("ops", &["calls", typed]).await.has(0, ["succeeded"]);
    }
    bank.agent("ada").begin("book", json!({})).await;
    assert!(bank.run("ops", &["calls"]).await.err.contains("Awaiting an operator: 1 call"));
    let call = bank.run("ops", &["calls", "--outcome", "unknown", "--json"]).await.json()["calls"][0]["id"].take();
    bank.run("ops", &["settle", call.as_str().unwrap(), "--note", "It ran.\nSee 4711."]).await.has(0, []);
    bank.run("ops", &["calls", call.as_str().unwrap()])
        .await
        .has(0, ["│ The garage did not", "│ It ran.\n  │ See 4711."]);
}
