//! Pages of an inbox, and what they cost.

use std::collections::BTreeSet;

use futures::future::join_all;

use super::*;

async fn open(client: &Client, tool: &str, tables: std::ops::Range<usize>) {
    for some in tables.collect::<Vec<_>>().chunks(50) {
        let calls = some.iter().map(|table| client.begin(tool, json!({"table": table.to_string()})));
        assert!(join_all(calls).await.iter().all(Round::is_waiting));
    }
}

on_every_store!(
    async fn reviews_that_open_at_once_on_two_replicas_are_each_listed_once(backend: &Backend) {
        let fleet = backend.fleet(reviews);
        open(&ada_on(&fleet, MODERN).with_tasks(), "payout", 0..150).await;
        let bea = inbox_of(&fleet, 0, "bea");
        assert_eq!(bea.list(None).await.unwrap().items().len(), 50);
        let listed = open_reviews(&bea).await;
        let tables: BTreeSet<_> = listed.iter().map(|review| review.arguments()["table"].to_string()).collect();
        assert_eq!((listed.len(), tables.len()), (150, 150));
    }
);

#[tokio::test(start_paused = true)]
async fn a_page_costs_the_same_however_many_calls_and_reviews_wait() {
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| reviews(server).limits(Limits::default().open_tasks(100_000)));
    let (client, bea) = (ada_on(&fleet, MODERN).with_tasks(), inbox_of(&fleet, 0, "bea"));
    open(&client, "payout", 0..100).await;
    let (trips, bytes) = backend.store.cost_of(bea.list(None)).await;
    open(&client, "delete", 0..1000).await;
    open(&client, "payout", 100..1380).await;
    let (later_trips, later_bytes) = backend.store.cost_of(bea.list(None)).await;
    assert!(
        trips == 50 && later_trips == trips && later_bytes < bytes * 21 / 20,
        "{trips} {later_trips} {bytes} {later_bytes}"
    );
}

#[tokio::test(start_paused = true)]
async fn an_inbox_that_has_long_been_in_use_costs_no_more_and_can_start_again() {
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| reviews(server).review_ttl(HOUR));
    let (client, bea) = (ada_on(&fleet, MODERN).with_tasks(), inbox_of(&fleet, 0, "bea"));
    let mut costs = Vec::new();
    // Each review finds the last sheet expired, and the index not yet.
    for hour in 100..140 {
        open(&client, "payout", hour..hour + 1).await;
        assert_eq!(open_reviews(&bea).await.len(), 1);
        costs.push(backend.store.cost_of(bea.list(None)).await);
        advance(2 * HOUR + Duration::from_secs(6)).await;
    }
    assert_eq!(costs[9], costs[39]);
    advance(3 * HOUR).await;
    open(&client, "payout", 0..1).await;
    assert_eq!(open_reviews(&bea).await.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_closed_review_is_never_read() {
    let backend = Backend::memory();
    let fleet = backend.fleet(reviews);
    let (client, bea) = (ada_on(&fleet, MODERN).with_tasks(), inbox_of(&fleet, 0, "bea"));
    for day in 0..5 {
        open(&client, "payout", day * 128..day * 128 + 128).await;
        for review in open_reviews(&bea).await {
            bea.reject(review.id(), "").await.unwrap();
        }
        advance(20 * HOUR).await;
    }
    assert!(open_reviews(&bea).await.is_empty());
    assert_eq!(backend.store.cost_of(bea.list(None)).await, (0, 0));
}

#[tokio::test(start_paused = true)]
async fn replicas_with_a_shorter_time_to_live_hide_none_of_the_others_reviews() {
    let backend = Backend::memory();
    let with_ttl = |ttl| backend.fleet(move |server| reviews(server).review_ttl(ttl));
    let (brief, long) = (with_ttl(HOUR), with_ttl(24 * HOUR));
    for (fleet, tables) in [(&brief, 0..1), (&long, 1..2), (&brief, 2..600)] {
        open(&ada_on(fleet, MODERN).with_tasks(), "payout", tables).await;
    }
    advance(3 * HOUR).await;
    let [review] = open_reviews(&inbox_of(&brief, 0, "bea")).await.try_into().unwrap();
    assert_eq!(review.arguments()["table"], "1");
}

#[tokio::test]
async fn it_has_the_reviews_of_each_of_the_visitors_groups_and_refuses_a_bad_cursor() {
    let backend = Backend::memory();
    let for_group = |Args(Table { table }): Args<Table>, ctx: Context| async move {
        ctx.ask("review", Elicit::confirm("Go?").reviewed_by(Reviewers::group(format!("{} *", table.len()))))
            .await
            .map(drop)
    };
    let fleet = backend.fleet(move |server| server.reviews().tool(Tool::new("t", for_group)));
    open(&ada_on(&fleet, MODERN).with_tasks(), "t", 0..130).await;
    let count = async |groups: &[&str]| {
        open_reviews(&fleet.server(1).inbox(&Principal::new("bea").with_groups(groups.to_vec()))).await.len()
    };
    assert_eq!([count(&[]).await, count(&["1 *", "1 *"]).await, count(&["3 *", "none", "2 *"]).await], [0, 10, 120]);
    for cursor in ["", "x", "0-0", "0-0-0-0", "-1-0-0"] {
        assert!(
            matches!(inbox_of(&fleet, 0, "bea").list(Some(cursor)).await, Err(ReviewError::Invalid(_))),
            "{cursor}"
        );
    }
}
