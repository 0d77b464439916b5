//! What votes are pinned to.

use super::*;

on_every_store!(
    async fn changed_facts_open_a_new_review_and_the_old_one_leads_there(backend: &Backend) {
        let fleet = backend.fleet(reviews);
        let task = at_review(&ada_on(&fleet, LEGACY), "payout").await;
        backend.world.set_rows(5000);
        let again = task.answer([both()]).await;
        let (old, new) = (inbox_of(&fleet, 0, "bea").review(task.review().id()).await.unwrap(), again.review());
        assert_eq!((old.state(), old.replaced_by()), (ReviewState::Replaced, Some(new.id())));
        assert!(new.question() == "Pay 5000?" && new.votes().is_empty() && backend.world.effects().is_empty());
        assert_eq!(new.message(), format!("Pay 5000?\n\n{}", new.note().unwrap()));
        assert_eq!(open_reviews(&inbox_of(&fleet, 1, "bea")).await.len(), 1);
        assert_eq!(again.answer([Answer::approved_by(["cal", "dov"])]).await.text(), "paid by cal dov");
        assert_eq!(backend.world.effects(), ["paid 5000"]);
    }
);

/// The number of rows chooses who is asked, and the text is always the same.
async fn by_rows(State(world): State<World>, ctx: Context) -> Result<&'static str> {
    let question = Elicit::confirm("Go?").pinned_to("always");
    let question = match world.rows() {
        1 => question,
        2 => question.reviewed_by(finance(1)),
        3 => question.reviewed_by(finance(2)),
        _ => question.reviewed_by(Reviewers::group("legal")),
    };
    ctx.ask("go", question).await.map(|_| "gone")
}

#[tokio::test]
async fn no_approval_counts_for_other_reviewers_or_another_quorum() {
    let answer = |rows| if rows == 1 { Answer::yes() } else { both() };
    for (before, after) in [(1, 2), (2, 1), (2, 3), (3, 2), (2, 4)] {
        let backend = Backend::memory();
        let fleet = backend.fleet(|server| server.reviews().tool(Tool::new("go", by_rows)));
        backend.world.set_rows(before);
        let asked = ada_on(&fleet, MODERN).begin("go", none()).await;
        backend.world.set_rows(after);
        let again = asked.answer([answer(before)]).await;
        assert_eq!((again.questions().len(), again.reviews().len()), if after == 1 { (1, 0) } else { (0, 1) });
        if let ([old], 1) = (asked.reviews(), after) {
            assert_eq!(state_of(&fleet, old.id()).await, ReviewState::Withdrawn);
        }
        assert_eq!(again.answer([answer(after)]).await.text(), "gone");
    }
}

#[tokio::test]
async fn a_review_falls_with_the_answer_that_it_was_built_on() {
    async fn pay(_: Resolve<Confirmed>, ctx: Context) -> Result<&'static str> {
        ctx.ask("manager", Elicit::confirm("Really?").reviewed_by(finance(1))).await.map(|_| "paid")
    }
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| server.reviews().tool(Tool::new("t", pay)));
    let task = ada_on(&fleet, MODERN).begin("t", none()).await.answer([Answer::yes()]).await;
    backend.world.set_rows(5000);
    let asked = task.answer([Answer::approved_by(["bea"])]).await;
    assert_has(asked.question().message(), &["5000"]);
    assert_ne!(asked.answer([Answer::yes()]).await.review().id(), task.review().id());
    assert_eq!(state_of(&fleet, task.review().id()).await, ReviewState::Replaced);
}
