//! The inbox, a review, and the votes on it.

use askama::Template;
use http::StatusCode;
use mrtr_engine::oversight::{Review, ReviewGroup, ReviewState, Vote};

use super::{Frame, Refused, Served, listing::Listing};
use crate::{
    html::{Arguments, Text, count, span},
    visit::Visit,
};

/// How much of a message the inbox shows. Nobody can vote from there.
const PREVIEW_CHARACTERS: usize = 160;

#[derive(Template)]
#[template(path = "inbox.html")]
struct InboxPage<'a> {
    visit: &'a Visit<'a>,
    listing: Listing<Review>,
}

#[derive(Template)]
#[template(path = "review.html")]
struct ReviewPage<'a> {
    visit: &'a Visit<'a>,
    review: &'a Review,
    refused: Option<&'a Refused<'a>>,
}

impl ReviewPage<'_> {
    fn approvals_needed(&self) -> u64 {
        self.review.groups().iter().map(shortfall).sum()
    }

    fn short_groups(&self) -> impl Iterator<Item = &ReviewGroup> {
        self.review.groups().iter().filter(|group| shortfall(group) > 0)
    }

    fn rejection(&self) -> Option<&Vote> {
        self.review.votes().iter().find(|vote| !vote.is_approval())
    }
}

fn shortfall(group: &ReviewGroup) -> u64 {
    group.quorum().saturating_sub(group.approvals()).into()
}

/// Whether the visitor's approval is sure to count. If their groups are full it still can, by freeing an earlier
/// approver to count for another group, but a review does not tell which groups its voters are in.
fn is_needed(review: &Review, visit: &Visit<'_>) -> bool {
    review.groups().iter().any(|group| shortfall(group) > 0 && visit.visitor.is_in_group(group.name()))
}

fn has_voted(review: &Review, visit: &Visit<'_>) -> bool {
    review.votes().iter().any(|vote| vote.user() == visit.visitor.user())
}

fn time_left(review: &Review, visit: &Visit<'_>) -> String {
    span(review.expires_at().duration_since(visit.now).unwrap_or_default())
}

fn preview(review: &Review) -> String {
    let question = review.question();
    let line = question.lines().next().unwrap_or_default();
    let start: String = line.chars().take(PREVIEW_CHARACTERS).collect();
    if start.len() < question.len() { start + " …" } else { start }
}

pub async fn inbox(frame: &Frame<'_>, visit: &Visit<'_>) -> Served {
    let listing = Listing::new(visit, "reviews", visit.inbox().list(visit.cursor()).await?);
    Ok(frame.page(StatusCode::OK, "Inbox", InboxPage { visit, listing }))
}

pub async fn show(frame: &Frame<'_>, visit: &Visit<'_>, id: &str, refused: Option<&Refused<'_>>) -> Served {
    let review = &visit.inbox().review(id).await?;
    Ok(frame.page(Refused::status(refused), "Review", ReviewPage { visit, review, refused }))
}
