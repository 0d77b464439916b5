//! What reviewers and callers can look up, and what comes with an approval.

use mrtr::oversight::{Approval, CallOutcome, Inbox, Review, ReviewError, ReviewFilter, ReviewState};

use super::*;

async fn found(inbox: &Inbox, filter: ReviewFilter) -> Vec<Review> {
    inbox.find(&filter, None).await.unwrap().items().to_vec()
}

#[tokio::test(start_paused = true)]
async fn a_decided_review_is_listed_with_its_calls_outcome_for_as_long_as_the_history() {
    let (backend, trail) = (Backend::memory(), Trail::default());
    let fleet = backend.fleet(|server| reviews(server).audit(trail.clone()));
    let [ada, bea, cal] = ["ada", "bea", "cal"].map(|user| inbox_of(&fleet, 1, user));
    let (task, decided) = (at_review(&ada_on(&fleet, MODERN), "payout").await, || ReviewFilter::default().decided());
    let id = task.review().id();
    bea.approve_with(id, Approval::default().reason("Ticket 4711")).await.unwrap();
    assert!(found(&bea, decided()).await.is_empty() && found(&ada, ReviewFilter::default().own()).await.len() == 1);
    let approved = cal.approve(id).await.unwrap();
    assert!(!approved.is_taken_up() && approved.call().waiting_for().unwrap().contains("agent"));
    assert_lacks(task.poll().await.follow().await.text(), &["4711"]);
    assert_eq!(trail.awaited::<2>("voted").await[0]["reason"], "Ticket 4711");

    for is_whole in [true, false] {
        let [review] = found(&bea, decided().search("ADA pay")).await.try_into().unwrap();
        assert_eq!((review.state(), review.call().outcome()), (ReviewState::Approved, Some(CallOutcome::Succeeded)));
        assert_eq!((review.is_whole(), review.message(), review.arguments()), (is_whole, "Pay 10?", &table()));
        assert_eq!((review.votes()[0].reason(), review.votes().len()), (Some("Ticket 4711"), 2));
        assert!(ada.review(id).await.is_ok() && found(&ada, decided()).await.is_empty());
        assert!(matches!(inbox_of(&fleet, 0, "dov").approve(id).await, Err(ReviewError::Closed(_))));
        let stranger = fleet.server(0).inbox(&Principal::new("ada").with_tenant("acme").with_groups(["finance"]));
        assert!(stranger.review(id).await.is_err() && found(&stranger, ReviewFilter::default().own()).await.is_empty());
        pass(4 * 24 * HOUR).await;
    }
    assert!(found(&bea, decided()).await.is_empty());
}

#[tokio::test]
async fn only_a_deciding_vote_is_refused_for_being_out_of_date() {
    async fn three(ctx: Context) -> Result<()> {
        ctx.ask("approval", Elicit::confirm("Go?").reviewed_by(finance(3))).await.map(drop)
    }
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| server.reviews().tool(Tool::new("three", three)));
    let task = ada_on(&fleet, MODERN).begin("three", none()).await;
    let vote = async |user, seen| {
        inbox_of(&fleet, 0, user).approve_with(task.review().id(), Approval::default().approvals_seen(seen)).await
    };
    assert!(vote("bea", 0).await.is_ok() && vote("cal", 0).await.is_ok());
    assert!(matches!(vote("dov", 1).await, Err(ReviewError::Outdated)));
    assert_eq!(vote("dov", 2).await.unwrap().state(), ReviewState::Approved);
}

#[tokio::test]
async fn a_page_ends_at_a_budget_of_bytes_and_a_search_reads_all_of_each_argument() {
    let backend = Backend::memory();
    let fleet = backend.fleet(reviews);
    for number in 0..20 {
        let table = format!("{} Number{number}.", "x".repeat(900_000));
        ada_on(&fleet, MODERN).with_tasks().begin("payout", json!({"table": table})).await;
    }
    let bea = inbox_of(&fleet, 1, "bea");
    assert_eq!((bea.list(None).await.unwrap().items().len(), open_reviews(&bea).await.len()), (9, 20));
    assert_eq!(bea.count(&ReviewFilter::default()).await.unwrap().exactly(), Some(20));
    assert_eq!(inbox_of(&fleet, 1, "ada").count(&ReviewFilter::default()).await.unwrap().exactly(), Some(0));
    assert_eq!(found(&bea, ReviewFilter::default().search("number0.")).await.len(), 1);
}

#[tokio::test]
async fn only_a_reviewer_who_answers_for_the_caller_can_have_an_approval_remembered() {
    async fn tidy(Args(Table { table }): Args<Table>, ctx: Context) -> Result<()> {
        let question = Elicit::confirm("Tidy?").offer_to_remember("all", HOUR);
        let question = match &*table {
            "by the client" => question,
            "by others" => question.reviewed_by(finance(1)),
            _ => question.reviewed_by(finance(1).answering_for_caller()),
        };
        ctx.ask("approval", question).await.map(drop)
    }
    let backend = Backend::memory();
    let fleet = backend.fleet(|server| server.reviews().tool(Tool::new("tidy", tidy)));
    let begin = async |table: &str| ada_on(&fleet, MODERN).begin("tidy", json!({"table": table})).await;
    assert!(begin("by the client").await.answer([Answer::yes_and_remember()]).await.is_success());
    for (table, remembers) in [("by others", true), ("once", false), ("from now on", true)] {
        let (task, approval) = (begin(table).await, Approval::default());
        assert_eq!(task.review().offer().is_some(), table != "by others");
        let approval = if remembers { approval.remembering() } else { approval };
        inbox_of(&fleet, 0, "bea").approve_with(task.review().id(), approval).await.unwrap();
        assert!(task.poll().await.follow().await.is_success());
    }
    assert!(begin("again").await.is_success() && begin("by others").await.is_waiting());
}
