//! The routes that browsers use.

mod blocks;
mod calls;
mod frame;
mod grants;
mod listing;
mod reviews;
mod sign_in;

use askama::Template;
use http::{Response, StatusCode};
use serde_json::Value;

pub use self::{frame::Frame, sign_in::sign_in};
use crate::{
    html::{Brief, Text},
    links::Links,
    problem::Problem,
    response::see_other,
    route::Route,
    visit::Visit,
};

type Served = Result<Response<String>, Problem>;

pub async fn serve(frame: &Frame<'_>, visit: &Visit<'_>, route: Route) -> Served {
    if !route.changes_something() {
        return show(frame, visit, &route, None).await;
    }
    let problem = match act(visit, &route).await {
        Ok(link) => return Ok(see_other(link)),
        Err(problem) => problem,
    };
    let refused = Refused { problem, route: &route, typed: visit.fields.text(route.typed_field()) };
    // If the form's page cannot be shown either, the form's problem is the one that is reported.
    let shown = show(frame, visit, &route, Some(&refused)).await;
    Ok(shown.unwrap_or_else(|_| problem_page(frame, &refused.problem, refused.typed)))
}

/// Does what a form asks, and gives the link to its page.
async fn act(visit: &Visit<'_>, route: &Route) -> Result<String, Problem> {
    if !visit.is_as_shown() {
        return Err(Problem::not_as_shown(visit.visitor));
    }
    let (links, typed) = (visit.links(), visit.fields.text(route.typed_field()));
    Ok(match route {
        Route::Approve(id) => reviews::after_vote(visit, id, true, visit.approve(id).await?).await?,
        Route::Reject(id) => reviews::after_vote(visit, id, false, visit.inbox().reject(id, typed).await).await?,
        Route::Revoke(id) => {
            calls::after_act(visit, id, typed, visit.operator()?.revoke(id, typed).await.map_err(Into::into)).await?
        }
        Route::Settle(id) => calls::after_act(visit, id, typed, visit.settle(id).await).await?,
        Route::RevokeAll => {
            format!("{}&revoked={}", links.page("calls", &visit.fields, None), visit.revoke_all().await?)
        }
        Route::Block => visit.block().await.map(|_| links.list("blocks"))?,
        Route::Lift(id) => visit.operator()?.lift(id).await.map(|_| links.list("blocks"))?,
        Route::RevokeGrant(id) => {
            visit.operator()?.revoke_grant(id).await.map(|_| links.page("grants", &visit.fields, None))?
        }
        _ => return Err(Problem::no_such_path()),
    })
}

/// A route's page, or the page that has its form.
async fn show(frame: &Frame<'_>, visit: &Visit<'_>, route: &Route, refused: Option<&Refused<'_>>) -> Served {
    match route {
        Route::Reviews => reviews::inbox(frame, visit).await,
        Route::Review(id) | Route::Approve(id) | Route::Reject(id) => reviews::show(frame, visit, id, refused).await,
        Route::Calls if let Some(pasted) = visit.fields.get("id") => {
            calls::show(frame, visit, &calls::id_in(pasted), None).await
        }
        Route::Calls | Route::RevokeAll => calls::list(frame, visit, refused).await,
        Route::Blocks | Route::Block | Route::Lift(_) => blocks::list(frame, visit, refused).await,
        Route::Call(id) | Route::Revoke(id) | Route::Settle(id) => calls::show(frame, visit, id, refused).await,
        Route::Grants | Route::RevokeGrant(_) => grants::list(frame, visit, refused).await,
    }
}

/// A title that tells one call's tab from another's.
fn title(kind: &str, tool: &str, arguments: &Value) -> String {
    let (tool, briefs) =
        (String::from_iter(tool.chars().take(64)), Brief::of_each([(tool, arguments)].into_iter(), ""));
    format!("{tool} {} · {kind}", briefs[0].gist())
}

/// A form that was not accepted. Its page is shown again, with the problem and what was typed.
struct Refused<'a> {
    problem: Problem,
    route: &'a Route,
    typed: &'a str,
}

impl<'a> Refused<'a> {
    fn status(refused: Option<&Self>) -> StatusCode {
        refused.map_or(StatusCode::OK, |refused| refused.problem.status)
    }

    /// What to put back in the form with this verb.
    fn draft(refused: &Option<&Self>, form: &str) -> &'a str {
        refused.filter(|refused| refused.route.verb() == form).map_or("", |refused| refused.typed)
    }
}

#[derive(Template)]
#[template(path = "problem.html")]
struct ProblemPage<'a> {
    problem: &'a Problem,
    typed: &'a str,
    links: Option<&'a Links>,
}

pub fn refusal(frame: &Frame<'_>, problem: &Problem) -> Response<String> {
    problem_page(frame, problem, "")
}

fn problem_page(frame: &Frame<'_>, problem: &Problem, typed: &str) -> Response<String> {
    frame.page(problem.status, problem.title, ProblemPage { problem, typed, links: frame.links_for_visitor() })
}
