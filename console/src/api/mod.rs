//! The routes under `api/`.

mod shapes;

use http::{Response, StatusCode};
use mrtr_engine::is_invisible;
use serde_json::{Value, json};

use crate::{json::escaping, problem::Problem, response, route::Route, visit::Visit};

pub async fn serve(visit: &Visit<'_>, route: Route) -> Result<Response<String>, Problem> {
    let (fields, cursor) = (&visit.fields, visit.cursor());
    let content = match route {
        Route::Reviews => {
            let mut page = shapes::page("reviews", &visit.inbox().list(cursor).await?, shapes::review);
            page["groups"] = visit.visitor.groups().collect();
            page
        }
        Route::Review(id) => shapes::review(&visit.inbox().review(&id).await?),
        Route::Approve(id) => shapes::review(&visit.inbox().approve(&id).await?),
        Route::Reject(id) => shapes::review(&visit.inbox().reject(&id, fields.text("reason")).await?),
        Route::Calls => {
            let (operator, filter) = (visit.operator()?, visit.call_filter()?);
            shapes::page("calls", &operator.calls(&filter, cursor).await?, shapes::call)
        }
        Route::Call(id) => shapes::call_details(&visit.operator()?.call(&id).await?),
        Route::Revoke(id) => shapes::call(&visit.operator()?.revoke(&id, fields.text("reason")).await?),
        Route::Settle(id) => shapes::call(&visit.settle(&id).await?),
        Route::Grants => {
            shapes::page("grants", &visit.operator()?.grants(fields.get("user"), cursor).await?, shapes::grant)
        }
        Route::RevokeGrant(id) => {
            visit.operator()?.revoke_grant(&id).await?;
            json!({})
        }
    };
    Ok(respond(StatusCode::OK, &content))
}

pub fn refusal(problem: &Problem) -> Response<String> {
    respond(problem.status, &json!({"error": problem.message}))
}

/// Invisible characters are written as escapes, for those who read the reply in a terminal.
fn respond(status: StatusCode, content: &Value) -> Response<String> {
    response::new(status, "application/json", escaping(content, is_invisible))
}
