//! The inbox, a review, and the votes on it.

use askama::Template;
use http::StatusCode;
use mrtr_engine::oversight::{Review, ReviewState, Vote};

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
    fn can_vote(&self) -> bool {
        self.review.state() == ReviewState::Open && !has_voted(self.review, self.visit)
    }

    fn approvals_needed(&self) -> u64 {
        u64::from(self.review.quorum()).saturating_sub(approvals(self.review))
    }

    fn rejection(&self) -> Option<&Vote> {
        self.review.votes().iter().find(|vote| !vote.is_approval())
    }
}

pub fn approvals(review: &Review) -> u64 {
    review.votes().iter().filter(|vote| vote.is_approval()).count() as u64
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
