//! The calls, one call, and what an operator can do to it.

use askama::Template;
use http::StatusCode;
use mrtr_engine::{
    oversight::{Call, CallDetails, CallOutcome, CallState, Happening, OpenQuestion, QuestionKind, Review},
    quote,
};

use super::{Frame, Refused, Served, listing::Listing, title};
use crate::{
    html::{Arguments, Brief, Text, count},
    input::CALL_FILTERS,
    problem::Problem,
    route::Route,
    visit::Visit,
};

#[derive(Template)]
#[template(path = "calls.html")]
struct CallsPage<'a> {
    visit: &'a Visit<'a>,
    listing: Listing<Call>,
    briefs: Vec<Brief>,
    refused: Option<&'a Refused<'a>>,
}

impl CallsPage<'_> {
    fn filters(&self) -> Vec<(&str, &str)> {
        CALL_FILTERS.into_iter().filter_map(|name| Some((name, self.visit.fields.get(name)?))).collect()
    }

    /// Whether the list is filtered, and may have calls that are waiting or running.
    fn can_revoke_all(&self) -> bool {
        let fields = &self.visit.fields;
        let may_be_live = fields.get("outcome").is_none() && !matches!(fields.text("state"), "done" | "interrupted");
        let has_live = self.listing.items().iter().any(|call| call.outcome().is_none()) || !self.listing.is_whole();
        !self.filters().is_empty() && may_be_live && has_live
    }

    fn revoked(&self) -> Option<String> {
        Some(count(self.visit.fields.text("revoked").parse().ok()?, "call"))
    }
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
        if self.refused.is_some_and(|refused| matches!(refused.route, Route::Settle(_))) {
            self.can_settle()
        } else {
            self.can_revoke()
        }
    }

    /// What the call waits for, under its headings. Reviews have a section of their own.
    fn awaited(&self) -> [(&'static str, Vec<&OpenQuestion>); 2] {
        let all = self.details.questions().iter().filter(|question| question.kind() != QuestionKind::Review);
        let (waits, questions) = all.partition(|it| matches!(it.kind(), QuestionKind::Sleep | QuestionKind::Event));
        [("Open questions", questions), ("Waiting for", waits)]
    }

    /// On a laptop the engine's names for the person and their agent mean nothing to anyone.
    fn headline(&self, happening: &Happening) -> String {
        let (text, visitor) = (happening.headline(), self.visit.visitor);
        let Some(caller) = self.call.caller().filter(|_| self.visit.settings.is_for_one_person) else {
            return text.into();
        };
        let text = text.replace(&quote(visitor.user()), "You").replace(&format!(" by {}", quote(caller.user())), "");
        visitor.groups().fold(text, |text, group| text.replace(&format!(", for 1 of {}", quote(group)), ""))
    }

    fn link_to_block(&self, field: &str, name: &str) -> String {
        let tenant = self.call.caller().and_then(|caller| caller.tenant()).filter(|_| field == "user");
        self.visit.links().with_query("blocks", [(field, name), ("tenant", tenant.unwrap_or_default())])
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

/// The id in what was pasted, which may be the address of a call's or a review's page.
pub fn id_in(pasted: &str) -> String {
    let Ok(url) = mrtr_web::parse(pasted.trim_matches(['<', '>'])) else { return pasted.into() };
    let searched = url.query_pairs().find(|(name, _)| name == "id").map(|(_, id)| id.into());
    searched.unwrap_or_else(|| url.path().rsplit('/').find(|segment| !segment.is_empty()).unwrap_or_default().into())
}

/// The link that follows a revocation or a settlement. A second tap has failed, and finds its own words recorded.
pub async fn after_act(
    visit: &Visit<'_>,
    id: &str,
    typed: &str,
    act: Result<Call, Problem>,
) -> Result<String, Problem> {
    if let Err(problem) = act {
        let (by, details) = (quote(visit.visitor.user()), visit.operator()?.call(id).await);
        let is_it = |it: &Happening| it.headline().starts_with(&by) && it.words() == Some(typed.trim());
        if problem.status != StatusCode::CONFLICT || !details.is_ok_and(|it| it.history().iter().any(is_it)) {
            return Err(problem);
        }
    }
    Ok(visit.links().call(id))
}

pub async fn list(frame: &Frame<'_>, visit: &Visit<'_>, refused: Option<&Refused<'_>>) -> Served {
    let (operator, filter) = (visit.operator()?, visit.call_filter()?);
    let listing = Listing::new(visit, "calls", operator.calls(&filter, visit.cursor()).await?);
    let briefs = Brief::of_each(listing.items().iter().map(|call| (call.tool(), call.arguments())), "");
    Ok(frame.page(Refused::status(refused), "Calls", CallsPage { visit, listing, briefs, refused }))
}

pub async fn show(frame: &Frame<'_>, visit: &Visit<'_>, id: &str, refused: Option<&Refused<'_>>) -> Served {
    let details = &visit.operator()?.call(id).await?;
    let title = title("Call", details.call().tool(), details.call().arguments());
    Ok(frame.page(Refused::status(refused), &title, CallPage { visit, call: details.call(), details, refused }))
}
