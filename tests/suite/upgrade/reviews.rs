//! Stories of reviews.

use jiff::Timestamp;

use super::{tasks::found, *};

/// The review in the inbox whose call has this `id` for its argument.
async fn in_inbox(replica: &Replica, name: &str) -> Option<Value> {
    replica.list("cal", "reviews", &[]).await.into_iter().find(|review| review["arguments"]["id"] == name)
}

/// The same, once it is there.
pub async fn open_review(replica: &Replica, name: &str) -> Value {
    let mut review = None;
    until(async || {
        review = in_inbox(replica, name).await;
        review.is_some()
    })
    .await;
    review.unwrap()
}

pub async fn approve(replica: &Replica, reviewer: &str, review: &Value) {
    assert_eq!(replica.act(reviewer, "reviews", review, "approve", none()).await, 200);
}

/// Gives the task of a tool that is reviewed first, and its review.
pub async fn under_review(replica: &Replica, tool: &str, name: &str) -> (Round, Value) {
    (replica.client().begin(tool, id(name)).await, open_review(replica, name).await)
}

async fn state(replica: &Replica, review: &Value) -> Value {
    replica.get("cal", &format!("reviews/{}", review["id"].as_str().unwrap()), &[]).await["state"].take()
}

pub async fn an_open_review_keeps_its_id_its_vote_and_its_deadline(before: Before<'_>) {
    let (task, review) = under_review(before.old, "payout", "open").await;
    approve(before.old, "bea", &review).await;
    let (site, new) = before.upgrade().await;

    let listed = in_inbox(new, "open").await.unwrap();
    for field in ["id", "call", "message"] {
        assert_eq!(listed[field], review[field]);
    }
    assert_eq!(listed["approved_by"], json!(["bea"]));
    // Format 1 has the deadline only as a key's time left, and the opening is dated from that. So neither need agree
    // to the millisecond.
    for field in ["opened_at", "expires_at"] {
        let [old, now] = [&review, &listed].map(|it| it[field].as_str().unwrap().parse::<Timestamp>().unwrap());
        assert!(now.duration_since(old).unsigned_abs() < SHORT_LEASE, "{field}: {old} has become {now}");
    }

    assert_eq!(new.act("bea", "reviews", &review, "approve", none()).await, 409);
    approve(new, "cal", &review).await;
    assert_eq!(found(&task, new).await.text(), "paid 10 by bea cal");
    assert_eq!(site.effects("open"), ["paid 10"]);
}

pub async fn an_unused_approval_is_used(before: Before<'_>) {
    let (task, review) = under_review(before.old, "payout", "unused").await;
    approve(before.old, "bea", &review).await;
    approve(before.old, "cal", &review).await;
    assert_eq!(before.site.effects("unused"), NOTHING);
    let (site, new) = before.upgrade().await;
    assert_eq!((state(new, &review).await, in_inbox(new, "unused").await), (json!("approved"), None));
    assert_eq!(found(&task, new).await.text(), "paid 10 by bea cal");
    assert_eq!(site.effects("unused"), ["paid 10"]);
}

pub async fn a_rejection_stands(before: Before<'_>) {
    let (task, review) = under_review(before.old, "payout", "rejected").await;
    assert_eq!(before.old.act("bea", "reviews", &review, "reject", json!({"reason": "Over budget"})).await, 200);
    let (site, new) = before.upgrade().await;
    assert_eq!((state(new, &review).await, in_inbox(new, "rejected").await), (json!("rejected"), None));
    assert_eq!(new.act("cal", "reviews", &review, "approve", none()).await, 409);
    assert_has(found(&task, new).await.failure(), &["Over budget"]);
    assert_eq!(site.effects("rejected"), NOTHING);
}

/// The new replica would give a review of its own a day.
pub async fn a_review_expires_at_its_old_deadline(before: Before<'_>) {
    let hasty = before.site.launch(Release::Old, free_port(), &["--review-ms=6000"]).serving().await;
    let (task, review) = under_review(&hasty, "payout", "expired").await;
    drop(hasty);
    let (site, new) = before.upgrade().await;
    until(async || !found(&task, new).await.is_waiting()).await;
    assert_has(found(&task, new).await.failure(), &["expired before it was approved"]);
    assert_eq!((state(new, &review).await, in_inbox(new, "expired").await), (json!("expired"), None));
    assert_eq!(site.effects("expired"), NOTHING);
}
