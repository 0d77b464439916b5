//! A store that may have forgotten. Once a call has had a review, only reviewers can let it go on.

use super::*;

const NOTE: &str = "may already have run, or been refused";

#[tokio::test]
async fn a_lost_run_is_not_repeated_on_the_old_approvals() {
    for (lags_from_vote, approves_again) in [(0, true), (1, false), (2, true), (2, false)] {
        let world = World::default();
        let fleet = Fleet::new(2, || reviews(world.server()));
        let task = at_review(&ada_on(&fleet, MODERN), "payout").await;
        for (nth, user) in ["bea", "cal", "nobody"].into_iter().enumerate() {
            if nth == lags_from_vote {
                fleet.lag_store();
            }
            inbox_of(&fleet, 0, user).approve(task.review().id()).await.ok();
        }
        assert_eq!(task.poll().await.text(), "paid by bea cal");
        fleet.fail_over();
        let again = task.poll().await;
        assert!(again.questions().is_empty() && again.review().votes().is_empty());
        assert_has(again.review().note().unwrap(), &[NOTE]);
        let old = inbox_of(&fleet, 0, "bea").review(task.review().id()).await.unwrap();
        assert_eq!((old.replaced_by(), world.effects().len()), (Some(again.review().id()), 1));
        match approves_again {
            true => assert_eq!(again.answer([Answer::approved_by(["dov", "eve"])]).await.text(), "paid by dov eve"),
            false => {
                assert_has(again.answer([Answer::rejected_by("dov", "It ran")]).await.failure(), &["It ran", "unknown"])
            }
        }
        assert_eq!(world.effects().len(), 1 + usize::from(approves_again));
    }
}

#[tokio::test(start_paused = true)]
async fn an_approval_that_falls_into_doubt_on_its_second_day_is_in_the_inbox() {
    let world = World::default();
    let fleet = Fleet::new(2, || reviews(world.server()));
    let task = at_review(&ada_on(&fleet, MODERN), "payout").await;
    advance(23 * HOUR).await;
    approve(&fleet, task.review().id()).await;
    advance(20 * HOUR).await;
    fleet.lag_store();
    fleet.fail_over();
    sleep(Duration::from_secs(1)).await;
    let [review] = open_reviews(&inbox_of(&fleet, 0, "bea")).await.try_into().unwrap();
    assert_has(review.note().unwrap(), &[NOTE]);
}

#[tokio::test]
async fn with_no_poll_the_inbox_shows_the_new_review_and_no_vote_is_spent_on_the_old() {
    let world = World::default();
    let fleet = Fleet::new(2, || reviews(world.server()));
    let task = at_review(&ada_on(&fleet, MODERN), "payout").await;
    let bea = inbox_of(&fleet, 0, "bea");
    fleet.lag_store();
    bea.reject(task.review().id(), "No").await.unwrap();
    assert!(open_reviews(&bea).await.is_empty());
    let mut seen = vec![task.review().id().to_owned()];
    for _ in 0..3 {
        fleet.fail_over();
        let [review] = open_reviews(&bea).await.try_into().unwrap();
        assert!(!seen.contains(&review.id().into()) && review.votes().is_empty());
        assert_eq!(review.message().matches(NOTE).count(), 1);
        assert!(matches!(bea.approve(&seen[0]).await, Err(ReviewError::Closed(ReviewState::Replaced))));
        bea.approve(review.id()).await.unwrap();
        assert_eq!(open_reviews(&bea).await.iter().map(|open| open.id()).collect::<Vec<_>>(), [review.id()]);
        seen.push(review.id().into());
    }
    assert_eq!(task.poll().await.answer([Answer::approved_by(["cal"])]).await.text(), "paid by bea cal");
}

#[tokio::test]
async fn a_clients_yes_cannot_make_one_approval_count_twice() {
    async fn wire(State(world): State<World>, ctx: Context) -> Result<String> {
        let approved = ctx.ask("manager", Elicit::confirm("Wire?").reviewed_by(finance(1))).await?;
        ctx.step("reserve", |_| world.act("reserve")).await?;
        ctx.confirm("now", "Now?").await?;
        world.log("wire");
        Ok(approved.approvers().join(" "))
    }
    let (world, trail) = (World::default(), Trail::default());
    let fleet = Fleet::new(2, || world.server().reviews().audit(trail.clone()).tool(Tool::new("wire", wire)));
    let asked = at_review(&ada_on(&fleet, MODERN), "wire").await.answer([Answer::approved_by(["bea"])]).await;
    fleet.lag_store();
    assert_eq!(asked.answer([Answer::yes()]).await.text(), "bea");
    fleet.fail_over();
    let again = asked.answer([Answer::yes()]).await;
    assert_has(again.review().message(), &["Wire?", NOTE]);
    assert_eq!(again.answer([Answer::approved_by(["cal"])]).await.text(), "cal");
    assert_eq!(world.effects(), ["reserve", "wire", "wire"]);
    let by: Vec<_> = trail.of("approved").iter().map(|record| record["by"][0].clone()).collect();
    assert_eq!(by, ["bea", "ada", "cal", "ada"]);
}

#[tokio::test]
async fn an_interrupted_round_in_doubt_goes_to_the_reviewers_and_keeps_its_keys() {
    async fn charge(State(world): State<World>, ctx: Context) -> Result<()> {
        ctx.ask("manager", Elicit::confirm("Charge?").reviewed_by(finance(1))).await?;
        ctx.step("charge", |step| world.act(step.key())).await
    }
    let world = World::default();
    let fleet = Fleet::new(2, || world.server().reviews().tool(Tool::new("charge", charge).resumable()));
    let task = at_review(&ada_on(&fleet, MODERN).with_tasks(), "charge").await;
    inbox_of(&fleet, 1, "bea").approve(task.review().id()).await.unwrap();
    fleet.kill_at("charge", Crash::BeforeRecord);
    task.on(0).poll().await;
    until(async || !world.effects().is_empty()).await;
    fleet.fail_over();
    let again = task.on(1).poll().await.follow().await;
    assert_has(again.review().message(), &[NOTE]);
    assert!(again.finish([Answer::approved_by(["cal"])]).await.is_success());
    assert!(matches!(&world.effects()[..], [first, second] if first == second));
}

#[tokio::test]
async fn a_review_after_a_doubt_of_the_clients_has_the_note_too() {
    let world = World::default();
    let fleet = Fleet::new(2, || reviews(world.server()));
    let asked = ada_on(&fleet, MODERN).begin("refund", table()).await;
    fleet.lag_store();
    let first = asked.answer([Answer::yes()]).await;
    first.finish([Answer::approved_by(["bea"])]).await.text();
    fleet.fail_over();
    let doubt = asked.answer([Answer::yes()]).await;
    assert_doubt(&doubt);
    let second = doubt.answer([Answer::yes()]).await;
    assert!(second.review().id() != first.review().id() && second.review().message().contains(NOTE));
}

#[tokio::test]
async fn a_legacy_calls_review_has_an_epoch_although_its_first_rounds_had_none() {
    let world = World::default();
    let fleet = Fleet::new(2, || reviews(world.server()));
    let task = ada_on(&fleet, LEGACY).begin("refund", table()).await.answer([Answer::yes()]).await;
    inbox_of(&fleet, 0, "bea").approve(task.review().id()).await.unwrap();
    fleet.lag_store();
    assert_eq!(task.poll().await.text(), "refunded");
    fleet.fail_over();
    assert_has(task.poll().await.review().message(), &[NOTE]);
    assert_eq!(world.effects(), ["hold", "refund"]);
}

#[tokio::test]
async fn a_review_that_has_expired_in_doubt_does_not_say_that_nothing_ran() {
    let world = World::default();
    let fleet = Fleet::new(2, || reviews(world.server()));
    let task = at_review(&ada_on(&fleet, MODERN), "payout").await;
    fleet.fail_over();
    fleet.expire_reviews().await;
    assert_has(task.poll().await.failure(), &["expired", "outcome is unknown"]);
}
