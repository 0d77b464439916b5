//! A model that calls again while its review is open.

use super::*;

on_every_store!(
    async fn it_joins_its_review_until_it_has_had_the_result(backend: &Backend) {
        let fleet = backend.fleet(reviews);
        let first = at_review(&ada_on(&fleet, MODERN), "payout").await;
        for client in every_client(&fleet) {
            assert_eq!(client.begin("payout", table()).await.task_id(), first.task_id());
        }
        assert_eq!(open_reviews(&inbox_of(&fleet, 0, "bea")).await.len(), 1);
        approve(&fleet, first.review().id()).await;
        assert_has(ada_on(&fleet, LEGACY).begin("payout", table()).await.text(), &["paid by bea cal", "joined"]);
        let next = at_review(&ada_on(&fleet, MODERN), "payout").await;
        assert!(next.task_id() != first.task_id() && next.review().note().is_none());
        assert_eq!(backend.world.effects(), ["paid 10"]);
    }
);

#[tokio::test]
async fn it_reads_a_rejection_before_it_can_ask_again() {
    let backend = Backend::memory();
    let fleet = backend.fleet(reviews);
    let client = ada_on(&fleet, MODERN);
    inbox_of(&fleet, 0, "bea").reject(at_review(&client, "payout").await.review().id(), "Too much").await.unwrap();
    assert_has(client.begin("payout", table()).await.failure(), &["Too much"]);
    at_review(&client, "payout").await;
}

#[tokio::test]
async fn one_that_began_before_the_review_opened_joins_there_and_so_does_its_resend() {
    for version in BOTH_ERAS {
        let backend = Backend::memory();
        let fleet = backend.fleet(reviews);
        let client = ada_on(&fleet, version);
        let asked = client.begin("refund", table()).await;
        let first = client.begin("refund", table()).await.answer([Answer::yes()]).await;
        assert_eq!(client.begin("refund", table()).await.task_id(), first.task_id());
        for _ in 0..2 {
            assert_eq!(asked.answer([Answer::yes()]).await.task_id(), first.task_id());
        }
        assert_lacks(backend.store.dump().await, &[&first.task_id().unwrap()[5..]]);
        first.finish([Answer::approved_by(["bea"])]).await.text();
        assert_eq!(backend.world.effects(), ["hold", "hold", "refund"]);
    }
}

#[tokio::test]
async fn one_whose_form_was_filled_in_otherwise_has_a_review_of_its_own_with_a_warning() {
    async fn give(ctx: Context) -> Result<u32> {
        let cents: u32 = ctx.elicit("cents", "How much?").await?;
        ctx.ask("manager", Elicit::confirm(format!("Give {cents}?")).reviewed_by(finance(1))).await.map(|_| cents)
    }
    let backend = Backend::memory();
    let tool = || Tool::new("give", async |ctx: Context| give(ctx).await.map(|cents| cents.to_string()));
    let fleet = backend.fleet(|server| server.reviews().tool(tool()));
    let give = async |cents| ada_on(&fleet, MODERN).begin("give", none()).await.answer([Answer::accept(cents)]).await;
    let (first, same, other) = (give(50).await, give(50).await, give(70).await);
    assert!(first.task_id() == same.task_id() && first.task_id() != other.task_id());
    assert_has(other.review().message(), &["Give 70?", "may already have run"]);
}

#[tokio::test]
async fn other_callers_other_arguments_and_a_tool_that_is_told_not_to_notice_have_their_own() {
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| reviews(server).tool(payout_tool("each").notice_repeats(false)));
    let (ada, dov) = (ada_on(&fleet, MODERN), fleet.client(MODERN).with_principal(Principal::new("dov")));
    for (client, tool, table) in
        [(&ada, "payout", "t"), (&ada, "payout", "u"), (&dov, "payout", "t"), (&ada, "each", "t"), (&ada, "each", "t")]
    {
        assert_eq!(client.begin(tool, json!({"table": table})).await.review().note(), None);
    }
    assert_eq!(open_reviews(&inbox_of(&fleet, 0, "bea")).await.len(), 5);
}

#[tokio::test(start_paused = true)]
async fn it_still_joins_at_the_end_of_the_approvals_life() {
    let backend = Backend::memory();
    let fleet = backend.fleet(reviews);
    let task = at_review(&ada_on(&fleet, MODERN), "payout").await;
    advance(23 * HOUR).await;
    approve(&fleet, task.review().id()).await;
    advance(23 * HOUR).await;
    assert_has(ada_on(&fleet, MODERN).begin("payout", table()).await.text(), &["paid by bea cal"]);
}

on_every_store!(
    async fn identical_calls_that_arrive_together_share_one_review_and_run_once(backend: &Backend) {
        let fleet = backend.fleet(reviews);
        let ada = ada_on(&fleet, MODERN).with_tasks();
        let twins = (0..12).map(async |nth| ada.on(nth % 2).begin("payout", table()).await);
        let tasks = futures::future::join_all(twins).await;
        assert!(tasks.iter().all(|task| task.task_id().is_some() && task.task_id() == tasks[0].task_id()), "{tasks:?}");
        assert_eq!(open_reviews(&inbox_of(&fleet, 0, "bea")).await.len(), 1);
        assert_eq!(tasks[0].follow().await.finish([both()]).await.text(), "paid by bea cal");
        assert_eq!(backend.world.effects(), ["paid 10"]);
    }
);
