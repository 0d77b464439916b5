use serde_json::json;

use crate::support::Bank;

#[tokio::test]
async fn the_inbox_has_a_total_a_search_and_rows_that_differ() {
    let bank = Bank::new();
    for number in 0..60 {
        let path = format!("{}/report-{number}.txt", "/deep".repeat(30));
        bank.agent("ada").begin("pay", json!({"a": 1, "b": 2, "c": 3, "path": path})).await;
    }
    let bea = bank.visitor("bea");
    bea.get("reviews").await.has(200, ["60 reviews", "report-59.txt", "report-10.txt", "just now"]);
    bea.get("reviews?search=REPORT-7.").await.has(200, ["1 review,", "report-7.txt"]).lacks("report-8");
    assert_eq!(bea.pages("reviews?search=ada+deep").await.len(), 2);
    bea.get("reviews?search=nothing").await.has(200, ["Nothing matches"]);
    assert_eq!(bea.get("api/reviews").await.json()["total"], 60);
    bea.get("api/reviews?state=closed").await.is_refusal(400);
}

#[tokio::test]
async fn reviewers_and_the_caller_see_what_came_of_a_call() {
    let bank = Bank::new();
    let (task, id) = bank.payment(json!({"to": "acme"})).await;
    let (page, [ada, bea, cal]) = (format!("reviews/{id}"), ["ada", "bea", "cal"].map(|name| bank.visitor(name)));
    ada.get(&page).await.has(200, ["your own call"]).lacks("<form");
    ada.post(&format!("api/{page}/approve"), "").await.is_refusal(403);
    bea.submit(&format!("{page}/approve"), "reason=Ticket%0D%0A4711").await.has(200, ["Ticket\n4711"]);
    cal.submit(&format!("{page}/approve"), "").await.has(200, ["not run yet", "next checks"]);
    task.follow().await;
    for visitor in [&ada, &bea] {
        assert!(
            visitor.get(&page).await.has(200, ["Approved, and succeeded"]).body.contains("<title>pay acme · Review")
        );
    }
    bea.get("reviews?state=decided").await.has(200, [&page, "succeeded"]);
    let review = &ada.all("reviews?state=own").await[0];
    assert_eq!([&review["server"], &review["outcome"]], ["bank", "succeeded"]);
    bank.visitor("dov").get(&page).await.has(403, []);
}

#[tokio::test]
async fn a_stale_page_asks_again_and_keeps_the_comment() {
    let bank = Bank::new();
    let (task, id) = bank.payment(json!({})).await;
    let (cal, approve) = (bank.visitor("cal"), format!("reviews/{id}/approve"));
    let seen = |page: &crate::support::Reply| page.after("name=\"approvals_seen\" value=\"").remove(0);
    let stale = seen(&cal.get(&format!("reviews/{id}")).await);
    bank.visitor("bea").submit(&approve, "").await;
    let again = cal.post(&approve, format!("approvals_seen={stale}&reason=Fine")).await;
    let again = again.has(409, ["now the deciding vote", "\nFine</textarea>"]);
    cal.post(&format!("api/{approve}"), json!({"approvals_seen": "one"})).await.is_refusal(400);
    for _ in 0..2 {
        cal.submit(&approve, &format!("approvals_seen={}&reason=Fine", seen(&again))).await.has(200, ["Approved"]);
    }
    assert_eq!(task.follow().await.text(), "paid by bea cal");
}
