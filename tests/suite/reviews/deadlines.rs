//! Expiry, and how long a task under review is kept.

use super::*;

on_every_store!(
    async fn the_stores_own_clock_expires_a_review(backend: &Backend) {
        let fleet = backend.fleet(|server| reviews(server).review_ttl(Duration::from_millis(300)));
        let task = ada_on(&fleet, MODERN).with_tasks().begin("payout", table()).await;
        until(async || !task.poll().await.is_waiting()).await;
        assert_has(task.poll().await.failure(), &["expired before it was approved"]);
        assert!(open_reviews(&inbox_of(&fleet, 0, "bea")).await.is_empty() && backend.world.effects().is_empty());
    }
);

#[tokio::test(start_paused = true)]
async fn votes_and_polls_do_not_put_the_deadline_off_and_the_task_outlasts_it() {
    let backend = Backend::memory();
    let fleet = backend.fleet(reviews);
    let task = at_review(&ada_on(&fleet, MODERN), "payout").await;
    advance(23 * HOUR).await;
    let id = task.answer([Answer::approved_by(["bea"])]).await.review().id().to_owned();
    advance(2 * HOUR).await;
    assert!(matches!(inbox_of(&fleet, 0, "cal").approve(&id).await, Err(ReviewError::Closed(ReviewState::Expired))));
    assert!(open_reviews(&inbox_of(&fleet, 0, "cal")).await.is_empty());
    advance(22 * HOUR).await;
    assert_has(task.poll().await.failure(), &["expired before it was approved"]);
}

#[tokio::test(start_paused = true)]
async fn an_approval_at_the_last_hour_can_be_used_for_as_long_again_and_no_longer() {
    for (unused_for, runs) in [(23, true), (25, false)] {
        let backend = Backend::memory();
        let fleet = backend.fleet(reviews);
        let task = at_review(&ada_on(&fleet, MODERN), "payout").await;
        advance(23 * HOUR).await;
        approve(&fleet, task.review().id()).await;
        advance(unused_for * HOUR).await;
        let expected = if runs { ReviewState::Approved } else { ReviewState::Expired };
        assert_eq!(state_of(&fleet, task.review().id()).await, expected);
        match (runs, task.poll().await) {
            (true, end) => assert_eq!(end.text(), "paid by bea cal"),
            (false, end) => assert_has(end.failure(), &["was approved, and expired before that was used"]),
        }
        assert_eq!(backend.world.effects().len(), usize::from(runs));
    }
}

#[tokio::test(start_paused = true)]
async fn a_later_question_does_not_keep_an_approval_alive_unless_a_step_has_used_it() {
    async fn wire(State(world): State<World>, ctx: Context) -> Result<&'static str> {
        ctx.ask("manager", Elicit::confirm("Wire?").reviewed_by(finance(1))).await?;
        if world.rows() > 0 {
            ctx.step("reserve", |_| world.act("reserve")).await?;
        }
        ctx.confirm("now", "Now?").await.map(|_| "wired")
    }
    for has_step in [true, false] {
        let backend = Backend::memory();
        backend.world.set_rows(has_step.into());
        let fleet = backend.fleet(|server| server.reviews().review_ttl(HOUR).tool(Tool::new("wire", wire)));
        let asked = at_review(&ada_on(&fleet, MODERN), "wire").await.answer([Answer::approved_by(["bea"])]).await;
        advance(2 * HOUR).await;
        match (has_step, asked.answer([Answer::yes()]).await) {
            (true, end) => assert_eq!(end.text(), "wired"),
            (false, end) => assert_has(end.failure(), &["`manager` was approved, and expired"]),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn what_was_worked_out_under_an_approval_falls_when_that_expires() {
    async fn wire(ctx: Context) -> Result<String> {
        let outcome = ctx.ask_outcome("manager", Elicit::confirm("Wire?").reviewed_by(finance(1))).await?;
        let is_approved = matches!(outcome, Outcome::Accepted(_));
        let limit = ctx.memo("limit", || async { Ok(if is_approved { 900 } else { 10 }) }).await?;
        ctx.confirm("now", "Now?").await.map(|_| format!("wired {limit}"))
    }
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| server.reviews().review_ttl(HOUR).tool(Tool::new("wire", wire)));
    let asked = at_review(&ada_on(&fleet, MODERN), "wire").await.answer([Answer::approved_by(["bea"])]).await;
    advance(2 * HOUR).await;
    assert_eq!(asked.finish([Answer::yes(), Answer::yes()]).await.text(), "wired 10");
}

#[tokio::test(start_paused = true)]
async fn a_request_that_is_waiting_hears_of_the_expiry() {
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| reviews(server).review_ttl(Duration::from_secs(5)));
    fleet.let_requests_wait_for_reviewers();
    assert_has(ada_on(&fleet, LEGACY).begin("payout", table()).await.failure(), &["expired"]);
}

#[tokio::test(start_paused = true)]
async fn a_task_under_review_counts_against_its_callers_limit_until_it_ends() {
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| reviews(server).limits(Limits::default().open_tasks(1)));
    let client = ada_on(&fleet, MODERN);
    let task = at_review(&client, "payout").await;
    advance(20 * HOUR).await;
    assert_has(client.begin("payout", json!({"table": "u"})).await.failure(), &["limit of 1 open tasks"]);
    task.finish([both()]).await.text();
    client.begin("payout", json!({"table": "u"})).await.review();
}
