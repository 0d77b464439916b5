//! The routes that browsers use.

mod calls;
mod frame;
mod grants;
mod listing;
mod reviews;

use askama::Template;
use http::{Response, StatusCode};

pub use self::frame::Frame;
use crate::{html::Text, links::Links, problem::Problem, route::Route, visit::Visit};

type Served = Result<Response<String>, Problem>;

pub async fn serve(frame: &Frame<'_>, visit: &Visit<'_>, route: Route) -> Served {
    match route {
        Route::Reviews => reviews::inbox(frame, visit).await,
        Route::Review(id) => reviews::show(frame, visit, &id, None).await,
        Route::Approve(id) => reviews::approve(frame, visit, &id).await,
        Route::Reject(id) => reviews::reject(frame, visit, &id).await,
        Route::Calls => match visit.fields.get("id") {
            Some(id) => calls::show(frame, visit, id, None).await,
            None => calls::list(frame, visit).await,
        },
        Route::Call(id) => calls::show(frame, visit, &id, None).await,
        Route::Revoke(id) => calls::revoke(frame, visit, &id).await,
        Route::Settle(id) => calls::settle(frame, visit, &id).await,
        Route::Grants => grants::list(frame, visit).await,
        Route::RevokeGrant(id) => grants::revoke(visit, &id).await,
    }
}

/// A form that was not accepted. Its page is shown again, with the problem and what was typed.
struct Refused<'a> {
    problem: Problem,
    field: &'static str,
    typed: &'a str,
}

impl<'a> Refused<'a> {
    fn new(problem: impl Into<Problem>, visit: &'a Visit<'_>, field: &'static str) -> Self {
        Self { problem: problem.into(), field, typed: visit.fields.text(field) }
    }

    fn status(refused: &Option<Self>) -> StatusCode {
        refused.as_ref().map_or(StatusCode::OK, |refused| refused.problem.status)
    }

    /// What to put back in the field of this name.
    fn draft(refused: &Option<Self>, field: &str) -> &'a str {
        refused.as_ref().filter(|refused| refused.field == field).map_or("", |refused| refused.typed)
    }

    /// Responds when an item's page cannot be shown. If a form was refused too, the form's problem is the one that is
    /// reported.
    fn or(refused: Option<Self>, frame: &Frame<'_>, problem: Problem) -> Served {
        match refused {
            Some(Self { problem, typed, .. }) => Ok(problem_page(frame, &problem, typed)),
            None => Err(problem),
        }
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
