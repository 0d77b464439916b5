//! The routes under `api/`.

mod shapes;

use http::{Response, StatusCode};
use mrtr_engine::{is_invisible, oversight::Count};
use serde_json::{Value, json};

use crate::{json::escaping, problem::Problem, response, route::Route, visit::Visit};

pub async fn serve(visit: &Visit<'_>, route: Route) -> Result<Response<String>, Problem> {
    let (fields, cursor) = (&visit.fields, visit.cursor());
    let review = shapes::review;
    let content = match route {
        Route::Reviews => {
            let (reviews, total) = visit.reviews().await?;
            let mut page = shapes::page("reviews", &reviews, review);
            page["total"] = total.and_then(Count::exactly).into();
            page["groups"] = visit.visitor.groups().collect();
            page
        }
        Route::Review(id) => review(&visit.inbox().review(&id).await?),
        Route::Approve(id) => review(&visit.approve(&id).await??),
        Route::Reject(id) => review(&visit.inbox().reject(&id, fields.text("reason")).await?),
        Route::Calls => {
            let (operator, filter) = (visit.operator()?, visit.call_filter()?);
            let mut page = shapes::page("calls", &operator.calls(&filter, cursor).await?, shapes::call);
            if cursor.is_none() {
                page["awaiting"] = operator.awaiting().await.ok().map(Count::at_least).into();
            }
            page
        }
        Route::Call(id) => shapes::call_details(&visit.operator()?.call(&id).await?),
        Route::Revoke(id) => shapes::call(&visit.operator()?.revoke(&id, fields.text("reason")).await?),
        Route::Settle(id) => shapes::call(&visit.settle(&id).await?),
        Route::RevokeAll => json!({"revoked": visit.revoke_all().await?}),
        Route::Blocks => {
            json!({"blocks": shapes::list(&visit.operator()?.blocks().await?, shapes::block), "next": null})
        }
        Route::Block => shapes::block(&visit.block().await?),
        Route::Lift(id) => shapes::block(&visit.operator()?.lift(&id).await?),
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
