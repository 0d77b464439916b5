//! Who is asked for an approval, where, and in what words.

use super::{questions::form, *};

const INNER_WORDS: &[&str] = &["proxy_approval", "step", "Step", "`upstream`", "handler"];

#[tokio::test]
async fn nobody_is_asked_about_arguments_that_cannot_fit_or_a_tool_that_cannot_be_run() {
    let properties = json!({"rows": {"type": "integer"}, "mail": {"type": "string", "format": "email"}});
    let schema =
        json!({"$schema": "http://json-schema.org/draft-07/schema#", "properties": properties, "required": ["rows"]});
    let server = shelf(LEGACY).listing(json!([
        {"name": "write", "inputSchema": schema},
        {"name": "confirmed", "inputSchema": schema},
        {"name": "read", "inputSchema": schema, "annotations": {"readOnlyHint": true}},
        {"name": "broken", "inputSchema": {"properties": {"rows": {"$ref": "https://example.com/rows"}}}},
        {"name": "research", "inputSchema": {}, "execution": {"taskSupport": "required"}},
    ]));
    let proxy = Proxy::start(&format!("wait = '50ms'\n{}{REVIEW}{USERS}", at_url(&server).await)).await;
    let client = proxy.client_of("ada", MODERN).await;
    let begin = async |tool, arguments: Value| client.call(tool, arguments).await.unwrap();
    for (tool, arguments) in
        [("write", json!({"rows": "many"})), ("write", json!({})), ("confirmed", json!({"rows": []}))]
    {
        assert_has(failure(&begin(tool, arguments).await), &["Invalid arguments", "rows", "nobody was asked"]);
    }
    assert_has(failure(&begin("research", json!({})).await), &["only as a task", "was not run"]);
    assert_eq!(proxy.api("bea-web", "reviews").await.1["reviews"], json!([]));
    assert!(server.heard("tools/call").is_empty());
    message(&begin("confirmed", json!({"rows": "5", "mail": "root"})).await);
    message(&begin("broken", json!({"rows": "many"})).await);
    success(&begin("read", json!({"rows": "many"})).await);
}

#[tokio::test]
async fn a_caller_whose_client_cannot_be_asked_confirms_in_the_console_and_nobody_else_can() {
    let always = "[[rule]]\ntools = 'write'\naction = 'confirm'\nask_in = 'console'\n";
    let outsider = "[[user]]\nname = 'dan'\ntoken = 'dan'\n[[user]]\nname = 'eve'\nconsole_token = 'eve-web'\ngroups = ['the caller', 'the caller ada']";
    for (rule, able) in [("", &[][..]), (always, &[Capability::Form])] {
        let server = shelf(LEGACY);
        let proxy = Proxy::start(&format!("wait = '50ms'\n{}{rule}{USERS}{outsider}", at_url(&server).await)).await;
        let connect =
            async |user| signed_in(proxy.connector(MODERN), user).capabilities(able.to_vec()).connect().await.unwrap();
        let task = call(&connect("ada").await, "write").await;
        let review = proxy.api("ada-web", "reviews").await.1["reviews"][0]["id"].as_str().unwrap().to_owned();
        let page = format!("{}/console/reviews/{review}", proxy.site);
        assert_has(task.pending_result().unwrap(), &["waiting for the user to confirm it", &page]);
        for other in ["bea-web", "eve-web", "ada"] {
            assert!(proxy.api(other, "reviews").await.1["reviews"][0].is_null());
            assert!(matches!(proxy.api(other, &format!("reviews/{review}/approve")).await.0, 401 | 403));
        }
        let shown = reqwest::Client::new().get(page).bearer_auth("ada-web").send().await.unwrap().text().await.unwrap();
        assert_has(&shown, &["Your answer", ">Approve<"]);
        assert_lacks(&shown, &["Others decide it", "proxy_approval"]);
        assert_eq!(proxy.vote("ada-web", "approve").await, 200);
        success(&finish(task).await);
        assert_has(failure(&call(&connect("dan").await, "write").await), &["no way to sign in", "`console_token`"]);
        assert_eq!(server.heard("tools/call").len(), 1);
    }
}

#[tokio::test]
async fn a_questions_first_three_lines_hold_a_statement_whole_and_say_that_it_is_a_repeat() {
    let server = shelf(LEGACY).on("tools/call", |_| vec![Step::Die]);
    let proxy = Proxy::start(&at_url(&server).await).await;
    let (client, sql) =
        (proxy.client(MODERN).await, json!({"sql": "UPDATE orders\nSET paid = 1\nWHERE id = 9\nOR total > 0"}));
    let start = |round: &Round| Vec::from_iter(message(round).lines().take(3)).join("\n");
    let asked = client.call("write", &sql).await.unwrap();
    assert_eq!(start(&asked), format!("Run \"write\"?\n\"sql\": {}\n", sql["sql"]));
    failure(&answer(&asked, "yes").await);
    assert_has(start(&client.call("write", &sql).await.unwrap()), &["A repeat", "OR total > 0"]);
}

#[tokio::test]
async fn the_model_reads_no_name_of_the_proxys_own() {
    let server = shelf(MODERN).on("tools/call", |heard| match heard.params()["arguments"]["fate"].as_str() {
        Some("dies") => vec![Step::Die],
        _ => questions::asking(vec![json!({"q": form("Which?")})])(heard),
    });
    let rule = REVIEW.replace("action", "when = { fate = { equals = 'reviewed' } }\naction");
    let proxy =
        Proxy::start(&format!("wait = '50ms'\noperators = 'ops'\n{}{rule}{USERS}", at_url(&server).await)).await;
    let client = proxy.client_of("ada", MODERN).await;
    let begin = async |fate, nth: u8| client.call("write", json!({"fate": fate, "nth": nth})).await.unwrap();
    let revoke_the_newest = async || {
        let id = proxy.api("cal-web", "calls").await.1["calls"][0]["id"].as_str().unwrap().to_owned();
        proxy.api("cal-web", &format!("calls/{id}/revoke")).await;
    };
    let mut said = vec![
        failure(&answer(&begin("asks", 0).await, "no").await),
        failure(&begin("asks", 1).await.answer([Answer::cancel()]).await.unwrap()),
        failure(&begin("asks", 2).await.answer([Answer::decline()]).await.unwrap()),
        failure(&answer(&begin("dies", 0).await, "yes").await),
        failure(&finish(begin("reviewed", 0).await.cancel().await.unwrap()).await),
    ];
    let asked = answer(&begin("asks", 3).await, "yes").await;
    revoke_the_newest().await;
    said.push(failure(&asked.answer([Answer::decline()]).await.unwrap()));
    let (rejected, revoked) = (begin("reviewed", 1).await, begin("reviewed", 2).await);
    said.push(rejected.pending_result().unwrap().to_string());
    revoke_the_newest().await;
    proxy.vote("bea-web", "reject").await;
    said.extend([failure(&finish(rejected).await), failure(&finish(revoked).await)]);
    assert_lacks(said.join("\n"), INNER_WORDS);
    assert_has(&said[5], &["The upstream server has had the call"]);
    assert_has(&said[8], &["revoked", "It was not run."]);
}
