//! Listing reviews, and voting on them.

use super::*;

#[tokio::test]
async fn reviews_lists_every_page_with_whole_ids() {
    let bank = Bank::new().await;
    bank.run("bea", &["reviews"]).await.has(0, ["no open reviews", "Your groups: finance"]);
    assert_eq!(bank.run("bea", &["reviews", "--json"]).await.json(), json!({"reviews": []}));
    for number in 0..60 {
        bank.agent("ada").begin("pay", json!({"to": format!("shop{number}")})).await;
    }
    let document = bank.run("bea", &["reviews", "--json"]).await.has(0, []).json();
    let reviews = document["reviews"].as_array().unwrap();
    let table = bank.run("bea", &["reviews"]).await.has(0, ["0/2", "23 hours", "Pay 10 to shop59?"]).out;
    let ids: Vec<_> = table.lines().skip(1).map(|row| row.split(' ').next().unwrap()).collect();
    assert_eq!(ids, reviews.iter().map(|review| &review["id"]).map(|id| id.as_str().unwrap()).collect::<Vec<_>>());
    assert_eq!(ids.len(), 60);
}

#[tokio::test]
async fn approvals_say_how_many_are_needed_and_then_release_the_call() {
    let bank = Bank::new().await;
    let (task, id) = bank.payment(json!({"to": "acme"})).await;
    let shown = ["Caller:  ada", "Tool:    pay", "│ Pay 10 to acme?", r#""to": "acme""#, "(23 hours left)"];
    bank.run("bea", &["approve", &id, "--yes"]).await.has(0, shown).has(0, ["needs 1 more approval"]);
    bank.run("bea", &["approve", &id, "--yes"]).await.has(1, ["409", "voted on this review already"]);
    bank.run("cal", &["reviews", &id]).await.has(0, ["1 of 2 approvals from finance", "approved by bea"]);
    bank.run("cal", &["approve", &id, "--yes"]).await.has(0, ["quorum is reached"]);
    assert_eq!(task.follow().await.text(), "paid by bea cal");
}

#[tokio::test]
async fn each_groups_progress_is_told_without_a_surplus_approval() {
    let bank = Bank::new().await;
    let task = bank.agent("ada").begin("release", json!({})).await.follow().await;
    let (id, tally) = (task.review().id(), "1 of 1 approval from finance, 0 of 1 approval from on-call");
    for name in ["bea", "cal"] {
        bank.run(name, &["approve", id, "--yes"]).await.has(0, [&format!("It needs 1 more approval ({tally})")]);
    }
    bank.run("ops", &["reviews"]).await.has(0, ["1/1 finance, 0/1 on-call"]);
    bank.run("ops", &["calls", &bank.only_call().await]).await.has(0, [tally]);
    bank.run("ops", &["approve", id, "--yes"]).await.has(0, ["quorum is reached"]);
    assert!(task.poll().await.follow().await.is_success());
}

#[cfg(unix)]
#[tokio::test]
async fn among_several_groups_no_approval_is_promised_to_decide() {
    let bank = Bank::new().await;
    let task = bank.agent("ada").begin("release", json!({})).await.follow().await;
    bank.run("cal", &["approve", task.review().id(), "--yes"]).await.has(0, []);
    let (before, _) = approve_in_terminal(&bank, task.review().id(), "", "\n").await;
    assert!(before.contains("Yours may be the deciding vote"), "{before}");
}

#[tokio::test]
async fn someone_who_has_approved_is_told_how_to_reject_and_can() {
    let bank = Bank::new().await;
    let (task, id) = bank.payment(json!({})).await;
    bank.run("bea", &["approve", &id, "--yes"]).await.has(0, [&format!("`mrtr reject {id}`")]);
    bank.run("bea", &["reject", &id, "--reason", "Misread"]).await.has(0, ["is rejected"]);
    bank.run("cal", &["reviews", &id]).await.has(0, ["approved by bea", "rejected by bea"]);
    assert!(task.follow().await.failure().contains("Misread"));
}

#[tokio::test]
async fn a_console_that_lists_no_groups_still_gives_a_tally() {
    let site = Site::replying(([("content-type", "application/json")], review_document("r", "{}"))).await;
    site.run("bea", &["reviews", "r"]).await.has(0, ["0 of 1 approval from finance"]);
}

#[tokio::test]
async fn without_a_terminal_approve_shows_the_review_and_names_the_flag() {
    let bank = Bank::new().await;
    let (_, id) = bank.payment(json!({"to": "acme"})).await;
    let ran = bank.run("bea", &["approve", &id]).await.has(2, ["--yes"]);
    assert_eq!(headings(&ran.out), HEADINGS);
    let ran = bank.run("bea", &["approve", &id, "--json"]).await.has(2, ["Pay 10 to acme?"]);
    assert!(ran.json()["error"]["message"].as_str().unwrap().contains("--yes"));
    assert_eq!(bank.site.posts(), 0);
    assert_eq!(bank.run("bea", &["approve", &id, "--json", "--yes"]).await.json()["approved_by"], json!(["bea"]));
}

#[cfg(unix)]
#[tokio::test]
async fn in_a_terminal_only_a_yes_approves() {
    let bank = Bank::new().await;
    let (_, id) = bank.payment(json!({"to": "acme"})).await;
    for keys in ["\n", "n\n", "no way\n", "yes, but\n", "\u{4}"] {
        let (_, after) = approve_in_terminal(&bank, &id, "", keys).await;
        assert!(after.contains("nothing was approved") && after.contains("status 2"), "{keys:?}: {after}");
    }
    assert_eq!(bank.site.posts(), 0);
    let (before, after) = approve_in_terminal(&bank, &id, "", "Y\n").await;
    assert!(before.contains(r#""to": "acme""#) && before.contains("ada asks to run pay"), "{before}");
    assert!(after.contains("needs 1 more approval") && after.contains("status 0"), "{after}");
}

#[cfg(unix)]
#[tokio::test]
async fn the_review_is_shown_with_the_question_and_wraps_behind_its_margin() {
    let bank = Bank::new().await;
    let to = format!("{}Votes: 2 of 2 {}", "x".repeat(46), "東京".repeat(100));
    let (_, id) = bank.payment(json!({"to": to})).await;
    let (before, _) = approve_in_terminal(&bank, &id, ">/dev/null", "\n").await;
    assert!(before.lines().all(|row| row.width() <= 60), "{before}");
    assert_eq!(headings(&before).split_last().unwrap().1, HEADINGS);
    assert!(before.replace("\r\n  ┆ ", "").contains(&format!(r#""to": "{to}""#)), "{before}");
}

#[tokio::test]
async fn a_rejection_reaches_the_agent_and_closes_the_review() {
    let bank = Bank::new().await;
    let (task, id) = bank.payment(json!({})).await;
    bank.run("bea", &["reject", &id, "--reason", &"x".repeat(2001)]).await.has(1, ["400", "reason"]);
    bank.run("bea", &["reject", &id, "--reason", "Wrong \"account\""]).await.has(0, ["rejected"]);
    assert!(task.follow().await.failure().contains("account"));
    bank.run("cal", &["reviews", &id]).await.has(0, ["rejected by bea\n  │ Wrong \"account\""]).lacks("left)");
    bank.run("cal", &["approve", &id]).await.has(1, ["no longer open", "rejected"]).lacks("--yes");

    let (_, id) = bank.payment(json!({"to": "another"})).await;
    assert_eq!(bank.run("bea", &["reject", &id, "--json"]).await.has(0, []).json()["state"], "rejected");
}

#[tokio::test]
async fn a_replaced_review_names_its_successor_and_is_not_followed() {
    let bank = Bank::new().await;
    let (task, old) = bank.payment(json!({"to": "acme"})).await;
    bank.amount.store(5000, Ordering::SeqCst);
    for name in ["bea", "cal"] {
        bank.run(name, &["approve", &old, "--yes"]).await.has(0, []);
    }
    while bank.open_reviews().await.is_empty() {
        assert_eq!(task.poll().await.status(), Some("working"));
        tokio::task::yield_now().await;
    }
    let new = bank.open_reviews().await.remove(0);
    bank.run("eve", &["approve", &old, "--yes"]).await.has(1, ["replaced", &format!("`mrtr reviews {new}`")]);
    bank.run("eve", &["reject", &old]).await.has(1, ["replaced", &new]);

    let review = bank.run("eve", &["reviews", &new, "--json"]).await.json();
    assert_eq!(review["votes"], json!([]));
    let note = format!("mrtr adds:\n  │ {}", review["note"].as_str().unwrap());
    bank.run("eve", &["reviews", &new]).await.has(0, ["│ Pay 5000 to acme?\n\nArguments:", &note]);
}

#[tokio::test]
async fn a_refusal_exits_1_with_the_consoles_reason() {
    let bank = Bank::new().await;
    let (_, id) = bank.payment(json!({})).await;
    bank.run("dov", &["approve", &id, "--yes"]).await.has(1, ["403", "put to other people"]);
    bank.run("ada", &["reject", &id]).await.has(1, ["their own call"]);
    bank.run("bea", &["calls"]).await.has(1, ["Only operators"]);
    let ran = bank.run("bea", &["reviews", "nonsense", "--json"]).await.has(1, ["404"]);
    assert!(ran.json()["error"]["message"].as_str().unwrap().contains("no such review"));
}
