//! The inbox, a review, and the votes on it.

use askama::Template;
use http::StatusCode;
use mrtr_engine::{
    __private::{THE_CALLER, in_words, may_it_run, roughly, votes_for},
    oversight::{CallOutcome, CallState, Count, Review, ReviewError, ReviewGroup, ReviewState, Vote},
};

use super::{Frame, Refused, Served, listing::Listing, title};
use crate::{
    html::{Arguments, Brief, Text, count},
    problem::Problem,
    route::Route,
    visit::Visit,
};

/// How much of a message the inbox shows. Nobody can vote from there.
const PREVIEW_CHARACTERS: usize = 160;

#[derive(Template)]
#[template(path = "inbox.html")]
struct InboxPage<'a> {
    visit: &'a Visit<'a>,
    listing: Listing<Review>,
    briefs: Vec<Brief>,
    total: Option<Count>,
    /// The value of `state`, and the name of that list.
    list: (&'static str, &'static str),
}

impl InboxPage<'_> {
    /// Each list's link and name. Someone who reviews only their own agent has no other calls to follow.
    fn tabs(&self) -> impl Iterator<Item = (String, &'static str)> {
        let link = |state| {
            self.visit.links().with_query("reviews", [("state", state), ("search", self.visit.fields.text("search"))])
        };
        let lists = LISTS.into_iter().filter(|(state, _)| *state != "own" || !self.visit.settings.is_for_one_person);
        lists.map(move |(state, name)| (link(state), name))
    }
}

const LISTS: [(&str, &str); 3] = [("", "Open"), ("decided", "Decided"), ("own", "Your calls")];

/// Arguments of more bytes than this may not fit on a screen.
const SCREENFUL: usize = 1500;

#[derive(Template)]
#[template(path = "review.html")]
struct ReviewPage<'a> {
    visit: &'a Visit<'a>,
    review: &'a Review,
    refused: Option<&'a Refused<'a>>,
}

impl ReviewPage<'_> {
    fn approvals_seen(&self) -> usize {
        self.review.votes().iter().filter(|vote| vote.is_approval()).count()
    }

    fn can_vote(&self) -> bool {
        self.review.state() == ReviewState::Open && !is_for_others(self.review, self.visit)
    }

    /// Whether one person decides, about their own agent's call.
    fn is_alone(&self) -> bool {
        self.visit.settings.is_for_one_person || self.review.groups().iter().all(|group| group.name() == THE_CALLER)
    }

    /// Whether the field that a refused text came from is still on the page.
    fn has_refused_field(&self) -> bool {
        let is_of_approval = self.refused.is_some_and(|refused| matches!(refused.route, Route::Approve(_)));
        self.can_vote() && !(is_of_approval && has_voted(self.review, self.visit))
    }

    fn is_long(&self) -> bool {
        self.review.message().len() > SCREENFUL || self.review.arguments().to_string().len() > SCREENFUL
    }

    /// The tone, the heading and the words for what has come of an approved call.
    fn aftermath(&self) -> (&'static str, &'static str, String) {
        let call = self.review.call();
        let waits = || format!("It waits for {}.", call.waiting_for().unwrap_or_default());
        let (tone, heading, words) = match (call.state(), call.outcome()) {
            (_, Some(CallOutcome::Unknown)) => (
                "warn",
                "Approved, and its outcome is unknown",
                "It may or may not have taken effect. An operator has to find out which.",
            ),
            (CallState::Waiting, _) if self.review.is_taken_up() => {
                return ("", "Approved, and not finished yet", waits());
            }
            (CallState::Waiting, _) => return ("", "Approved, and not run yet", waits()),
            (_, None) => ("", "Approved, and running", "Reload this page to see how it ends."),
            (_, Some(CallOutcome::Succeeded)) => {
                ("good", "Approved, and succeeded", "It has run, and reported no error.")
            }
            (_, Some(CallOutcome::Cancelled)) => ("", "Approved, and then cancelled", "Its caller stopped it."),
            (_, Some(CallOutcome::Revoked)) => ("bad", "Approved, and then revoked", "An operator stopped it."),
            (_, Some(CallOutcome::Denied)) => {
                ("bad", "Approved, and then denied", "A rule or an operator's block stopped it.")
            }
            (_, Some(CallOutcome::Refused)) => (
                "bad",
                "Approved, and then refused",
                "Another question or review of the same call got a no, or no answer in time.",
            ),
            (_, Some(CallOutcome::Abandoned)) => {
                ("", "Approved, and then abandoned", "Its caller did not come back for it.")
            }
            (_, Some(CallOutcome::Settled)) => (
                "",
                "Approved, and settled by an operator",
                "Its outcome was unknown, and an operator has recorded what happened.",
            ),
            (_, Some(_)) => ("bad", "Approved, and failed", "It ended with an error, which its caller was given."),
        };
        (tone, heading, words.into())
    }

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
    review.votes().iter().any(|vote| visit.visitor.is_person(vote.user()))
}

fn is_own(review: &Review, visit: &Visit<'_>) -> bool {
    visit.visitor.is_person(review.caller().user())
}

fn is_for_others(review: &Review, visit: &Visit<'_>) -> bool {
    !review.groups().iter().any(|group| votes_for(visit.visitor, group.name(), review.caller().user()))
}

fn time_left(review: &Review, visit: &Visit<'_>) -> String {
    roughly(review.expires_at().duration_since(visit.now).unwrap_or_default())
}

/// Whether a question says no more than that its tool is to run, as a heading does already.
fn is_bare(question: &str, review: &Review) -> bool {
    question == may_it_run(review.tool())
}

fn preview(review: &Review) -> Option<String> {
    let question = review.question();
    let line = question.lines().next().filter(|line| !is_bare(line, review))?;
    let start: String = line.chars().take(PREVIEW_CHARACTERS).collect();
    Some(if start.len() < question.len() { start + " …" } else { start })
}

/// One word or two for what has come of an approved review's call.
fn result(review: &Review) -> Option<&'static str> {
    let call = review.call();
    (review.state() == ReviewState::Approved).then(|| call.outcome().map_or(call.state().as_str(), CallOutcome::as_str))
}

/// The link that follows a vote. A second tap is refused, and finds the same vote cast.
pub async fn after_vote(
    visit: &Visit<'_>,
    id: &str,
    approves: bool,
    vote: Result<Review, ReviewError>,
) -> Result<String, Problem> {
    let is_it = |vote: &Vote| {
        vote.is_approval() == approves && vote.reason().unwrap_or_default() == visit.fields.text("reason").trim()
    };
    let is_cast =
        |review: Review| review.votes().iter().rfind(|vote| visit.visitor.is_person(vote.user())).is_some_and(is_it);
    match vote {
        Err(ReviewError::AlreadyVoted | ReviewError::Closed(_))
            if visit.inbox().review(id).await.is_ok_and(is_cast) => {}
        vote => _ = vote?,
    }
    Ok(visit.links().review(id))
}

pub async fn inbox(frame: &Frame<'_>, visit: &Visit<'_>) -> Served {
    let (page, total) = visit.reviews().await?;
    let listing = Listing::new(visit, "reviews", page);
    let briefs = Brief::of_each(
        listing.items().iter().map(|review| (review.tool(), review.arguments())),
        visit.fields.text("search"),
    );
    let list =
        LISTS.into_iter().find(|(state, _)| state.eq_ignore_ascii_case(visit.fields.text("state"))).unwrap_or(LISTS[0]);
    let title = if list == LISTS[0] { "Inbox" } else { list.1 };
    Ok(frame.page(StatusCode::OK, title, InboxPage { visit, listing, briefs, total, list }))
}

pub async fn show(frame: &Frame<'_>, visit: &Visit<'_>, id: &str, refused: Option<&Refused<'_>>) -> Served {
    let review = &visit.inbox().review(id).await?;
    Ok(frame.page(
        Refused::status(refused),
        &title("Review", review.tool(), review.arguments()),
        ReviewPage { visit, review, refused },
    ))
}
