//! The calls, one call, and what an operator can do to it.

use askama::Template;
use http::StatusCode;
use mrtr_engine::oversight::{Call, CallDetails, CallOutcome, CallState, OpenQuestion, QuestionKind, Review};

use super::{Frame, Refused, Served, listing::Listing};
use crate::{
    html::{Arguments, Text, count},
    visit::Visit,
};

const STATES: [CallState; 4] = [CallState::Waiting, CallState::Running, CallState::Interrupted, CallState::Done];
const OUTCOMES: [&str; 9] =
    ["unknown", "succeeded", "failed", "refused", "cancelled", "revoked", "abandoned", "settled", "joined"];

/// How many characters of a call's arguments its row shows.
const ARGUMENTS_IN_ROW: usize = 120;

#[derive(Template)]
#[template(path = "calls.html")]
struct CallsPage<'a> {
    visit: &'a Visit<'a>,
    listing: Listing<Call>,
}

#[derive(Template)]
#[template(path = "call.html")]
struct CallPage<'a> {
    visit: &'a Visit<'a>,
    call: &'a Call,
    details: &'a CallDetails,
    refused: Option<&'a Refused<'a>>,
}

impl CallPage<'_> {
    fn can_revoke(&self) -> bool {
        self.call.state() != CallState::Done && !self.call.is_revoked()
    }

    fn can_settle(&self) -> bool {
        self.call.outcome() == Some(CallOutcome::Unknown)
    }

    /// Whether the field that a refused text came from is still on the page.
    fn has_refused_field(&self) -> bool {
        match self.refused.map(|refused| refused.field) {
            Some("note") => self.can_settle(),
            _ => self.can_revoke(),
        }
    }

    /// What the call waits for, under its headings. Reviews have a section of their own.
    fn awaited(&self) -> [(&'static str, Vec<&OpenQuestion>); 2] {
        let all = self.details.questions().iter().filter(|question| question.kind() != QuestionKind::Review);
        let (waits, questions) = all.partition(|it| matches!(it.kind(), QuestionKind::Sleep | QuestionKind::Event));
        [("Open questions", questions), ("Waiting for", waits)]
    }

    fn is_reviewer(&self, review: &Review) -> bool {
        review.groups().iter().any(|group| self.visit.visitor.is_in_group(group.name()))
    }
}

/// One word for how a call stands, which is also its badge's class.
fn standing(call: &Call) -> &'static str {
    call.outcome().filter(|_| call.state() == CallState::Done).map_or(call.state().as_str(), |it| it.as_str())
}

/// What stands in the place of a question's text.
fn without_message(question: &OpenQuestion) -> &'static str {
    match question.kind() {
        QuestionKind::Sleep => "It sleeps until its time is over, and asks nobody.",
        QuestionKind::Event => "It waits for this event to be delivered, and asks nobody.",
        _ => "Its text is not stored.",
    }
}

/// The start of a call's arguments, as JSON, if it has any.
fn brief_arguments(call: &Call) -> Option<String> {
    let mut json = call.arguments().as_object().filter(|all| !all.is_empty()).map(|_| call.arguments().to_string())?;
    if let Some((end, _)) = json.char_indices().nth(ARGUMENTS_IN_ROW) {
        json.replace_range(end.., "…");
    }
    Some(json)
}

pub async fn list(frame: &Frame<'_>, visit: &Visit<'_>) -> Served {
    let (operator, filter) = (visit.operator()?, visit.call_filter()?);
    let listing = Listing::new(visit, "calls", operator.calls(&filter, visit.cursor()).await?);
    Ok(frame.page(StatusCode::OK, "Calls", CallsPage { visit, listing }))
}

pub async fn show(frame: &Frame<'_>, visit: &Visit<'_>, id: &str, refused: Option<&Refused<'_>>) -> Served {
    let details = &visit.operator()?.call(id).await?;
    Ok(frame.page(Refused::status(refused), "Call", CallPage { visit, call: details.call(), details, refused }))
}
