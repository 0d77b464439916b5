//! Who may vote, and votes that race or meet a failing store.

use futures::future::join_all;

use super::*;

on_every_store!(
    async fn of_many_votes_at_once_exactly_a_quorum_counts(backend: &Backend) {
        let fleet = backend.fleet(reviews);
        let task = at_review(&ada_on(&fleet, MODERN), "payout").await;
        // Each reviewer votes on both replicas.
        let inboxes: Vec<_> = (0..12).map(|nth| inbox_of(&fleet, nth % 2, &format!("r{}", nth / 2))).collect();
        let cast = join_all(inboxes.iter().map(|inbox| inbox.approve(task.review().id()))).await;
        assert_eq!(cast.iter().filter(|vote| vote.is_ok()).count(), 2, "{cast:?}");
        assert!(
            cast.iter().all(|vote| matches!(vote, Ok(_) | Err(ReviewError::AlreadyVoted | ReviewError::Closed(_))))
        );
        let text = task.poll().await.text();
        let [first, second] = text.split(' ').skip(2).collect::<Vec<_>>()[..] else { panic!("{text}") };
        assert!(first != second && backend.world.effects() == ["paid 10"]);
    }
);

#[tokio::test]
async fn only_another_member_of_the_group_in_the_callers_tenant_sees_it_and_votes() {
    let backend = Backend::memory();
    let fleet = backend.fleet(reviews);
    let member = |user: &str| Principal::new(user).with_groups(["finance"]);
    let task =
        at_review(&fleet.client(MODERN).with_principal(member("ada").with_tenant("acme").with_client("cli")), "payout")
            .await;
    let id = task.review().id();
    let strangers = [
        member("bea"),
        member("bea").with_tenant("other"),
        member("ada"),
        Principal::new("dov").with_tenant("acme").with_groups(["Finance", "operator"]).with_scopes(["finance"]),
    ];
    for stranger in strangers {
        let inbox = fleet.server(0).inbox(&stranger);
        for refusal in [inbox.review(id).await, inbox.approve(id).await, inbox.reject(id, "no").await] {
            assert!(matches!(refusal, Err(ReviewError::Forbidden)), "{stranger:?}");
        }
        assert!(open_reviews(&inbox).await.is_empty());
    }
    let herself = fleet.server(0).inbox(&member("ada").with_tenant("acme").with_client("browser"));
    assert!(matches!(herself.approve(id).await, Err(ReviewError::OwnCall)) && open_reviews(&herself).await.is_empty());

    let bea = |client: &str| fleet.server(1).inbox(&member("bea").with_tenant("acme").with_client(client));
    assert_eq!(bea("phone").approve(id).await.unwrap().state(), ReviewState::Open);
    assert!(matches!(bea("laptop").approve(id).await, Err(ReviewError::AlreadyVoted)));

    assert_eq!(open_reviews(&bea("laptop")).await[0].votes()[0].user(), "bea");
    assert!(task.poll().await.is_waiting() && backend.world.effects().is_empty());
}

#[tokio::test]
async fn an_id_that_is_no_reviews_is_unknown_and_a_long_reason_is_refused_and_spends_no_vote() {
    let backend = Backend::memory();
    let fleet = backend.fleet(reviews);
    let task = at_review(&ada_on(&fleet, MODERN), "payout").await;
    let (bea, review) = (inbox_of(&fleet, 0, "bea"), task.review());
    for id in ["", "../*", review.call_id(), task.task_id().unwrap(), &format!("{}-0", review.call_id())] {
        assert!(matches!(bea.approve(id).await, Err(ReviewError::Unknown)), "{id}");
    }
    let other_server = Server::builder("other", "1.0").reviews().store(backend.store.clone()).build().unwrap();
    let elsewhere = other_server.inbox(&Principal::new("bea").with_groups(["finance"]));
    assert!(matches!(elsewhere.approve(review.id()).await, Err(ReviewError::Unknown)));
    let refusal = bea.reject(review.id(), &"é".repeat(2001)).await.unwrap_err();
    assert_eq!(refusal.to_string(), "the reason has 2001 characters, over the limit of 2000");
    assert_eq!(
        bea.reject(&format!(" {}\n", review.id()), &"é".repeat(2000)).await.unwrap().state(),
        ReviewState::Rejected
    );
    assert_has(task.poll().await.failure(), &[&"é".repeat(2000)]);
}

#[tokio::test(start_paused = true)]
async fn a_review_opens_once_and_a_vote_counts_once_whichever_replies_are_lost() {
    for lost in 1..=4 {
        let backend = Backend::memory();
        let fleet = backend.fleet(reviews);
        backend.store.state().lose_replies = lost;
        let task = at_review(&ada_on(&fleet, MODERN), "payout").await;
        assert_eq!(open_reviews(&inbox_of(&fleet, 0, "bea")).await.len(), 1);
        for (user, votes) in [("bea", 1), ("cal", 2)] {
            backend.store.state().lose_replies = lost;
            assert_eq!(inbox_of(&fleet, 0, user).approve(task.review().id()).await.unwrap().votes().len(), votes);
        }
        assert_eq!(task.poll().await.text(), "paid by bea cal");
        assert_eq!(backend.world.effects(), ["paid 10"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_deciding_vote_outlives_the_replica_that_took_it() {
    for is_unattended in [false, true] {
        let backend = Backend::memory();
        let fleet = backend.fleet(move |server| match payout_tool("payout") {
            tool if is_unattended => server.reviews().tool(tool.unattended()),
            tool => server.reviews().tool(tool),
        });
        let task = at_review(&ada_on(&fleet, MODERN).on(0), "payout").await;
        inbox_of(&fleet, 0, "bea").approve(task.review().id()).await.unwrap();
        // The deciding vote is stored, and its replica hears no more from the store.
        backend.store.state().lose_reply_at = Some("call");
        backend.store.state().refuses_after_loss = true;
        inbox_of(&fleet, 1, "cal").approve(task.review().id()).await.unwrap_err();
        fleet.kill(1);
        backend.store.state().refuse = None;
        assert_eq!(backend.world.effects(), NOTHING);
        sleep(Duration::from_secs(60)).await;
        assert_eq!(backend.world.effects().len(), usize::from(is_unattended));
        assert_eq!(task.poll().await.text(), "paid by bea cal");
        assert_eq!(backend.world.effects(), ["paid 10"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_review_that_cannot_be_stored_is_not_opened() {
    let backend = Backend::memory();
    let fleet = backend.fleet(reviews);
    let client = ada_on(&fleet, MODERN);
    backend.store.state().refuse = Some("call");
    let refused = client.begin("payout", table()).await;
    assert_eq!(refused.error_code(), Some(-32603));
    assert_has(refused.failure(), &["store is unavailable", "was not started"]);
    backend.store.state().refuse = None;
    assert!(listed(&on_call(&fleet, 0), Default::default()).await.is_empty());
    assert!(open_reviews(&inbox_of(&fleet, 0, "bea")).await.is_empty());
    assert_eq!(client.call("payout", table(), [both()]).await.text(), "paid by bea cal");
}
