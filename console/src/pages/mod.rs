//! The routes that browsers use.

mod calls;
mod frame;
mod grants;
mod listing;
mod reviews;
mod sign_in;

use askama::Template;
use http::{Response, StatusCode};

pub use self::{frame::Frame, sign_in::sign_in};
use crate::{html::Text, links::Links, problem::Problem, response::see_other, route::Route, visit::Visit};

type Served = Result<Response<String>, Problem>;

pub async fn serve(frame: &Frame<'_>, visit: &Visit<'_>, route: Route) -> Served {
    if !route.changes_something() {
        return show(frame, visit, &route, None).await;
    }
    let problem = match act(visit, &route).await {
        Ok(link) => return Ok(see_other(link)),
        Err(problem) => problem,
    };
    let refused = Refused { problem, field: route.typed_field(), typed: visit.fields.text(route.typed_field()) };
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
        Route::Approve(id) => visit.inbox().approve(id).await.map(|_| links.review(id))?,
        Route::Reject(id) => visit.inbox().reject(id, typed).await.map(|_| links.review(id))?,
        Route::Revoke(id) => visit.operator()?.revoke(id, typed).await.map(|_| links.call(id))?,
        Route::Settle(id) => visit.settle(id).await.map(|_| links.call(id))?,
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
        Route::Calls => match visit.fields.get("id") {
            Some(id) => calls::show(frame, visit, id, None).await,
            None => calls::list(frame, visit).await,
        },
        Route::Call(id) | Route::Revoke(id) | Route::Settle(id) => calls::show(frame, visit, id, refused).await,
        Route::Grants | Route::RevokeGrant(_) => grants::list(frame, visit, refused).await,
    }
}

/// A form that was not accepted. Its page is shown again, with the problem and what was typed.
struct Refused<'a> {
    problem: Problem,
    field: &'static str,
    typed: &'a str,
}

impl<'a> Refused<'a> {
    fn status(refused: Option<&Self>) -> StatusCode {
        refused.map_or(StatusCode::OK, |refused| refused.problem.status)
    }

    /// What to put back in the field of this name.
    fn draft(refused: &Option<&Self>, field: &str) -> &'a str {
        refused.filter(|refused| refused.field == field).map_or("", |refused| refused.typed)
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
