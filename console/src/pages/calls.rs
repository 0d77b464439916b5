//! The calls, one call, and what an operator can do to it.

use askama::Template;
use http::StatusCode;
use mrtr_engine::oversight::{Call, CallDetails, CallOutcome, CallState, OpenQuestion, OperatorError, QuestionKind};

use super::{Frame, Refused, Served, listing::Listing, reviews::approvals};
use crate::{
    html::{Arguments, Text, count},
    problem::Problem,
    visit::Visit,
};

const STATES: [CallState; 4] = [CallState::Waiting, CallState::Running, CallState::Interrupted, CallState::Done];

#[derive(Template)]
#[template(path = "calls.html")]
struct CallsPage<'a> {
    visit: &'a Visit<'a>,
    listing: Result<Listing<Call>, Problem>,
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
        self.call.state() == CallState::Interrupted
    }

    /// Whether the field that a refused text came from is still on the page.
    fn has_refused_field(&self) -> bool {
        match self.refused.map(|refused| refused.field) {
            Some("note") => self.can_settle(),
            _ => self.can_revoke(),
        }
    }

    /// Reviews have a section of their own.
    fn client_questions(&self) -> Vec<&OpenQuestion> {
        self.details.questions().iter().filter(|question| question.kind() != QuestionKind::Review).collect()
    }
}

/// One word for how a call stands, which is also its badge's class.
fn standing(call: &Call) -> &'static str {
    match call.outcome() {
        Some(outcome) => outcome.as_str(),
        None => call.state().as_str(),
    }
}

pub async fn list(frame: &Frame<'_>, visit: &Visit<'_>) -> Served {
    let (operator, filter) = (visit.operator()?, visit.call_filter()?);
    let (status, listing) = match operator.calls(&filter, visit.cursor()).await {
        Ok(page) => (StatusCode::OK, Ok(Listing::new(visit, "calls", page))),
        // The page is still of use, for finding a call by its id.
        Err(error @ OperatorError::CannotList(_)) => {
            let problem = Problem::from(error);
            (problem.status, Err(problem))
        }
        Err(error) => return Err(error.into()),
    };
    Ok(frame.page(status, "Calls", CallsPage { visit, listing }))
}

pub async fn show(frame: &Frame<'_>, visit: &Visit<'_>, id: &str, refused: Option<&Refused<'_>>) -> Served {
    let details = &visit.operator()?.call(id).await?;
    Ok(frame.page(Refused::status(refused), "Call", CallPage { visit, call: details.call(), details, refused }))
}
