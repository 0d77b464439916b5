//! Reviews that need several groups, change a vote, or have their own deadline.

use std::{sync::Arc, time::Duration};

use mrtr::oversight::{Inbox, Notice, Review, ReviewError, ReviewState};
use parking_lot::Mutex;

use crate::support::*;

fn release(server: ServerBuilder, question: fn(Elicit<Confirmed>) -> Elicit<Confirmed>) -> ServerBuilder {
    server.reviews().tool(Tool::new("release", move |ctx: Context| async move {
        Ok(ctx.ask("approval", question(Elicit::confirm("Release?"))).await?.approvers().join(" "))
    }))
}

fn of_both(question: Elicit<Confirmed>) -> Elicit<Confirmed> {
    question.reviewed_by(Reviewers::group("sre").and(Reviewers::group("security")))
}

/// The user's name has their groups after it.
fn inbox(fleet: &Fleet<'_>, member: &str) -> Inbox {
    fleet.server(1).inbox(&Principal::new(member.split(' ').next().unwrap()).with_groups(member.split(' ').skip(1)))
}

fn approvals(review: &Review) -> Vec<(&str, u32, u32)> {
    review.groups().iter().map(|group| (group.name(), group.approvals(), group.quorum())).collect()
}

on_every_store!(
    async fn two_groups_need_two_people_in_whatever_order_they_vote(backend: &Backend) {
        let fleet = backend.fleet(|server| release(server, of_both));
        for (voters, expected) in [
            (&["bo sre security", "cy sre"][..], "bo cy"),
            (&["bo sre security", "di security"], "bo di"),
            (&["cy sre", "ed sre", "bo sre security"], "cy ed bo"),
        ] {
            let task = at_review(&ada_on(&fleet, MODERN).with_tasks(), "release").await;
            let (id, (last, earlier)) = (task.review().id(), voters.split_last().unwrap());
            for voter in earlier.iter().map(|voter| inbox(&fleet, voter)) {
                assert_eq!(open_reviews(&voter).await.len(), 1);
                let review = voter.approve(id).await.unwrap();
                assert_eq!(
                    (review.state(), approvals(&review)),
                    (ReviewState::Open, vec![("sre", 1, 1), ("security", 0, 1)])
                );
                assert!(matches!(voter.approve(id).await, Err(ReviewError::AlreadyVoted)));
            }
            assert!(matches!(inbox(&fleet, "fay finance").approve(id).await, Err(ReviewError::Forbidden)));
            assert_eq!(inbox(&fleet, last).approve(id).await.unwrap().state(), ReviewState::Approved);
            assert_eq!(task.poll().await.follow().await.text(), expected);
        }
    }

    async fn someone_who_has_approved_can_reject_until_it_is_decided(backend: &Backend) {
        let fleet = backend.fleet(|server| release(server, of_both));
        let (ada, cy) = (ada_on(&fleet, MODERN).with_tasks(), inbox(&fleet, "cy sre"));
        let task = at_review(&ada, "release").await;
        cy.approve(task.review().id()).await.unwrap();
        assert_eq!(cy.reject(task.review().id(), "My mistake").await.unwrap().state(), ReviewState::Rejected);
        assert_has(task.poll().await.failure(), &["My mistake"]);

        let task = at_review(&ada, "release").await;
        cy.approve(task.review().id()).await.unwrap();
        inbox(&fleet, "di security").approve(task.review().id()).await.unwrap();
        assert!(matches!(cy.reject(task.review().id(), "").await, Err(ReviewError::Closed(ReviewState::Approved))));
    }
);

#[tokio::test]
async fn each_group_gets_a_notice_and_one_that_is_named_twice_needs_the_sum() {
    let (backend, notices) = (Backend::memory(), Arc::new(Mutex::new(Vec::new())));
    let fleet = backend.fleet(|server| {
        let notices = notices.clone();
        let notify = move |notice: Notice| {
            notices.lock().push(format!("{} of {}", notice.quorum(), notice.group()));
            std::future::ready(Ok(()))
        };
        release(server, |it| it.reviewed_by(finance(1).and(Reviewers::group("sre")).and(finance(2)))).notify(notify)
    });
    let task = at_review(&ada_on(&fleet, MODERN).with_tasks(), "release").await;
    assert_eq!((approvals(task.review()), task.review().quorum()), (vec![("finance", 0, 3), ("sre", 0, 1)], 4));
    until(async || notices.lock().len() == 2).await;
    assert_eq!(*notices.lock(), ["3 of finance", "1 of sre"]);
}

#[tokio::test(start_paused = true)]
async fn a_review_takes_votes_until_its_own_deadline_and_its_approval_lasts_as_any_does() {
    const MINUTE: Duration = Duration::from_secs(60);
    for (minutes, is_in_time) in [(4, true), (6, false)] {
        let backend = Backend::memory();
        let fleet = backend.fleet(|server| release(server, |it| it.reviewed_by(finance(1)).within(5 * MINUTE)));
        let task = at_review(&ada_on(&fleet, MODERN).with_tasks(), "release").await;
        pass(minutes * MINUTE).await;
        assert_eq!(inbox(&fleet, "bea finance").approve(task.review().id()).await.is_ok(), is_in_time);
        pass(30 * MINUTE).await;
        assert_eq!(task.poll().await.follow().await.is_success(), is_in_time);
    }
}
