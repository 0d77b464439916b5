use std::{collections::HashSet, sync::atomic::Ordering, time::Duration};

use serde_json::{Value, json};

use crate::support::{Bank, encode};

const FORM: &str = "<form";

#[tokio::test]
async fn two_approvals_through_the_api_release_the_call() {
    let bank = Bank::new();
    let (task, id) = bank.payment(json!({"to": "acme"})).await;
    let (bea, approve) = (bank.visitor("bea"), format!("api/reviews/{id}/approve"));

    let review = bea.get(&format!("api/reviews/{id}")).await.has(200, []).json();
    assert_eq!(bea.all("reviews").await, std::slice::from_ref(&review));
    let expected = json!({
        "tool": "pay", "user": "ada", "arguments": {"to": "acme"}, "message": "Pay 10 to acme?", "group": "finance",
        "quorum": 2, "approved_by": [], "state": "open", "replaced_by": null,
        "groups": [{"name": "finance", "quorum": 2, "approvals": 0}]
    });
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(&review[name], value, "{name}");
    }
    assert!(review["expires_at"].as_str().unwrap().parse::<jiff::Timestamp>().is_ok());

    assert_eq!(bea.post(&approve, "").await.has(200, []).json()["approved_by"], json!(["bea"]));
    assert_eq!(bank.visitor("cal").post(&approve, "{}").await.has(200, []).json()["state"], "approved");
    assert_eq!(task.follow().await.text(), "paid by bea cal");
    assert_eq!(bea.all("reviews").await, [] as [Value; 0]);
}

#[tokio::test]
async fn the_api_gives_each_refusal_its_status() {
    let bank = Bank::new();
    let (_, id) = bank.payment(json!({})).await;
    let (approve, reject) = (format!("api/reviews/{id}/approve"), format!("api/reviews/{id}/reject"));
    let (bea, cal) = (bank.visitor("bea"), bank.visitor("cal"));

    bea.get("api/reviews/nonsense").await.is_refusal(404);
    bea.post("api/reviews/nonsense/approve", "").await.is_refusal(404);
    for name in ["ada", "dov", "ops"] {
        bank.visitor(name).post(&approve, "").await.is_refusal(403);
    }
    for body in ["{", "[]", "reason=x", r#"{"reason": 1}"#, &json!({"reason": "x".repeat(2001)}).to_string()] {
        bea.post(&reject, body).await.is_refusal(400);
    }
    bea.post(&approve, "").await.has(200, []);
    bea.post(&approve, "").await.is_refusal(409);

    let rejected = cal.post(&reject, json!({"reason": "No"})).await.has(200, []).json();
    assert_eq!((&rejected["approved_by"], &rejected["votes"][1]["reason"]), (&json!(["bea"]), &json!("No")));
    bank.visitor("eve").post(&approve, "").await.is_refusal(409);
}

#[tokio::test]
async fn the_pages_lead_from_the_inbox_to_an_approval() {
    let bank = Bank::new();
    let (bea, cal) = (bank.visitor("bea"), bank.visitor("cal"));
    bea.get("").await.has(200, ["Nothing to review"]);
    let (task, id) = bank.payment(json!({"to": "acme"})).await;
    let (page, approve) = (format!("reviews/{id}"), format!("reviews/{id}/approve"));

    bea.get("").await.has(200, [&format!("href=\"/console/{page}\""), "Pay 10 to acme?", "Needs your vote"]);
    bea.get(&page).await.has(200, ["23 hours left", "0 of 2 approvals", &format!("action=\"/console/{approve}\"")]);
    bea.submit(&approve, "").await.has(200, ["You have approved", "1 more approval"]).lacks(&approve);
    bea.get("").await.has(200, ["You approved"]);
    bea.submit(&approve, "").await.has(200, ["You have approved"]).lacks("role=\"alert");
    bea.post(&approve, "reason=More").await.has(409, ["You have already voted", "More"]);

    cal.get(&page).await.has(200, ["deciding vote"]);
    cal.submit(&approve, "").await.has(200, ["<h2>Approved, and not run yet</h2>"]).lacks(FORM);
    assert_eq!(task.follow().await.text(), "paid by bea cal");
}

#[tokio::test]
async fn a_rejection_from_the_page_reaches_the_agent() {
    let bank = Bank::new();
    let (task, id) = bank.payment(json!({})).await;
    let page = bank.visitor("bea").submit(&format!("reviews/{id}/reject"), "reason=Wrong+account%0D%0Aagain").await;
    page.has(200, ["Rejected by", "Wrong account\nagain"]).lacks(FORM);
    assert!(task.follow().await.failure().contains("Wrong account"));
}

#[tokio::test]
async fn someone_who_has_approved_is_offered_only_a_rejection() {
    let bank = Bank::new();
    let (task, id) = bank.payment(json!({})).await;
    let (bea, reject, long) = (bank.visitor("bea"), format!("reviews/{id}/reject"), "x".repeat(2001));
    let page = bea.submit(&format!("reviews/{id}/approve"), "").await.has(200, ["you can still reject"]);
    assert_eq!(page.after("action=\"/console/"), std::slice::from_ref(&reject));
    bea.post(&reject, format!("reason={long}")).await.has(400, [&format!("{long}</textarea>")]).lacks("You wrote");

    let page = bea.submit(&reject, "reason=Misread").await;
    page.has(200, ["Rejected by", "badge approved", "badge rejected"]).lacks(FORM);
    assert!(task.follow().await.failure().contains("Misread"));
}

#[tokio::test]
async fn a_reason_that_is_refused_is_not_lost() {
    let bank = Bank::new();
    let (_, id) = bank.payment(json!({})).await;
    let (bea, reject, long) = (bank.visitor("bea"), format!("reviews/{id}/reject"), "é".repeat(2001));

    let reply = bea.post(&reject, format!("reason={}", encode(&format!("</textarea>{long}")))).await;
    reply.has(400, ["role=\"alert\"", &format!("&#60;/textarea&#62;{long}</textarea>")]);

    bank.fleet.fail_store();
    bea.post(&reject, "reason=Thought+hard").await.has(503, ["Thought hard"]);
    bank.fleet.restore_store();

    bank.visitor("cal").submit(&reject, "reason=").await;
    bea.post(&reject, "reason=Thought+hard").await.has(409, ["Thought hard", "Rejected by"]);
}

#[tokio::test]
async fn a_replaced_review_leads_to_the_new_one_and_its_note() {
    let bank = Bank::new();
    let (task, old) = bank.payment(json!({"to": "acme"})).await;
    bank.amount.store(5000, Ordering::SeqCst);
    for name in ["bea", "cal"] {
        bank.visitor(name).submit(&format!("reviews/{old}/approve"), "").await;
    }
    let bea = bank.visitor("bea");
    while bea.all("reviews").await.is_empty() {
        assert_eq!(task.poll().await.status(), Some("working"));
        tokio::task::yield_now().await;
    }
    let new = bea.only("reviews").await;
    let link = format!("href=\"/console/reviews/{new}\"");
    bea.get(&format!("reviews/{old}")).await.has(200, ["Replaced by a new review", &link]).lacks(FORM);
    bea.get(&format!("reviews/{new}")).await.has(200, ["Pay 5000 to acme?", "role=\"note\"", FORM]);
}

#[tokio::test(start_paused = true)]
async fn an_expired_review_says_so() {
    let bank = Bank::with(|server| server.review_ttl(Duration::from_mins(10)));
    let (_, id) = bank.payment(json!({})).await;
    tokio::time::advance(Duration::from_mins(11)).await;
    let bea = bank.visitor("bea");
    bea.get(&format!("reviews/{id}")).await.has(200, ["<h2>Expired</h2>"]).lacks(FORM);
    bea.post(&format!("reviews/{id}/approve"), "").await.has(409, ["<h2>Expired</h2>"]);
}

#[tokio::test]
async fn the_review_of_a_cancelled_call_is_withdrawn() {
    let bank = Bank::new();
    let (task, id) = bank.payment(json!({})).await;
    task.cancel_task().await;
    bank.visitor("bea").get(&format!("reviews/{id}")).await.has(200, ["<h2>Withdrawn</h2>"]).lacks(FORM);
}

#[tokio::test]
async fn those_who_may_not_vote_are_told_why() {
    let bank = Bank::new();
    let (_, id) = bank.payment(json!({"to": "acme"})).await;
    let page = format!("reviews/{id}");
    bank.visitor("dov").get(&page).await.has(403, ["Not yours to review"]).lacks("acme");
    bank.visitor("dov").get("").await.has(200, ["you are in none"]);
    bank.visitor("bea").get("reviews/nonsense").await.has(404, ["No such review"]);
    bank.visitor("ada").post(&format!("{page}/approve"), "").await.has(403, ["your own call"]).lacks(FORM);
}

#[tokio::test]
async fn a_reviewer_sees_only_their_tenant() {
    let bank = Bank::new();
    bank.agent("ada@north").begin("pay", json!({"to": "acme"})).await;
    let id = bank.visitor("bea@north").only("reviews").await;
    for name in ["bea@south", "bea"] {
        let outsider = bank.visitor(name);
        assert!(outsider.all("reviews").await.is_empty());
        assert!(outsider.get(&format!("reviews/{id}")).await.lacks("acme").status.is_client_error());
        assert!(outsider.post(&format!("api/reviews/{id}/approve"), "").await.status.is_client_error());
    }
}

#[tokio::test]
async fn paging_reaches_every_review_once() {
    let bank = Bank::new();
    for number in 0..130 {
        bank.agent("ada").begin("pay", json!({"to": number.to_string()})).await;
    }
    let bea = bank.visitor("bea");
    let pages = bea.pages("").await;
    let linked: Vec<_> = pages.iter().flat_map(|page| page.after("href=\"/console/reviews/")).collect();
    let listed: Vec<_> =
        bea.all("reviews").await.iter().map(|review| review["id"].as_str().unwrap().to_owned()).collect();
    assert!(pages.len() > 1 && pages[1].content().contains("First page"));
    assert_eq!((&linked, HashSet::<&String>::from_iter(&linked).len()), (&listed, 130));
    bea.get("api/reviews?cursor=%00nonsense").await.is_refusal(400);
}
