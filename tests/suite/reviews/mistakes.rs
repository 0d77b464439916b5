//! Reviews that cannot be had. None falls back on the client.

use super::*;

async fn failure_of(
    question: fn() -> Elicit<Confirmed>,
    extend: fn(ServerBuilder) -> ServerBuilder,
    principal: bool,
) -> String {
    let backend = Backend::memory();
    let tool = move || Tool::new("t", move |ctx: Context| async move { ctx.ask("review", question()).await.map(drop) });
    let fleet = backend.fleet(move |server| extend(server).tool(tool()));
    let client = if principal { ada_on(&fleet, MODERN) } else { fleet.client(MODERN) };
    client.call("t", json!({"large": "x".repeat(200)}), []).await.failure()
}

#[tokio::test]
async fn each_is_an_error_that_names_its_cause() {
    fn by(reviewers: Reviewers) -> Elicit<Confirmed> {
        Elicit::confirm("Go?").reviewed_by(reviewers)
    }
    let on = ServerBuilder::reviews;
    assert_has(failure_of(|| by(finance(1)), |server| server, true).await, &["`review`", "ServerBuilder::reviews"]);
    assert_has(failure_of(|| by(finance(1)), on, false).await, &["no principal"]);
    assert_has(failure_of(|| by(finance(0)), on, true).await, &["quorum is 0"]);
    assert_has(failure_of(|| by(Reviewers::group(" ")), on, true).await, &["group is empty"]);
    let small = |server: ServerBuilder| server.reviews().limits(Limits::default().task_arguments_bytes(100));
    assert_has(failure_of(|| by(finance(1)), small, true).await, &["Limits::task_arguments_bytes", "Nothing ran."]);
}

#[tokio::test]
async fn a_prompt_or_a_resource_cannot_have_one() {
    let ask =
        async |ctx: Context| ctx.ask("review", Elicit::confirm("Go?").reviewed_by(finance(1))).await.map(|_| "gone");
    let backend = Backend::memory();
    let fleet = backend
        .fleet(move |server| server.reviews().prompt(Prompt::new("p", ask)).resource(Resource::new("r://r", "r", ask)));
    let client = ada_on(&fleet, MODERN);
    for (method, params) in [("prompts/get", json!({"name": "p"})), ("resources/read", json!({"uri": "r://r"}))] {
        assert_has(client.request(method, params).await.failure(), &["only a tool"]);
    }
}

#[tokio::test]
async fn a_server_with_reviews_has_wait_for_task_and_checks_its_settings() {
    let fleet = Fleet::new(1, || Server::builder("s", "1").reviews());
    assert_eq!(fleet.client(LEGACY).list_tools().await.unwrap()[0]["name"], "wait_for_task");
    let error = |server: ServerBuilder| server.reviews().build().unwrap_err().to_string();
    assert_has(error(Server::builder("s", "1").tool(Tool::new("wait_for_task", || async {}))), &["rename yours"]);
    assert_has(error(Server::builder("s", "1").review_ttl(Duration::ZERO)), &["`review_ttl`"]);
}
