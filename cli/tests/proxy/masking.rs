//! Secret arguments reach the upstream, and nobody else.

use super::*;

const ARGUMENTS: &str =
    r#"{"token":"USDC","wei":100000000000000000000001,"apiKey":"hunter2-a","card":{"pin":"hunter2"},"otp":"hunter2"}"#;
const NAMING: &str = "[[rule]]\ntools = 'wr*'\nsecrets = ['pin']\n";

fn upstream() -> Scripted {
    let schema = json!({"type": "object", "properties": {"otp": {"format": "password"}}});
    shelf(MODERN).listing(json!([{"name": "write", "inputSchema": schema}]))
}

fn params(arguments: &str) -> RawJson {
    json(&format!(r#"{{"name":"write","arguments":{arguments},"access_token":"hunter2-b"}}"#))
}

#[tokio::test]
async fn a_confirmed_calls_secrets_are_in_no_question_record_or_store() {
    let server = upstream();
    let settings = format!("audit = 'audit.jsonl'\nstore = 'sqlite://calls.db'\n{}{NAMING}", at_url(&server).await);
    let proxy = Proxy::start(&settings).await;
    let client = proxy.client(MODERN).await;
    let asked = client.request("tools/call", params(ARGUMENTS)).await.unwrap();
    assert_has(message(&asked), &["USDC", "100000000000000000000001", r#""access_token": "[secret]""#]);
    assert_lacks(message(&asked), &["hunter2"]);

    let yes = json!({"proxy_approval": {"action": "accept", "content": {"confirm": "yes"}}});
    let swapped = params(&ARGUMENTS.replace("hunter2-a", "another"));
    let swapped = swapped.with("requestState", asked.handle().unwrap()).with("inputResponses", yes);
    assert_eq!(client.request("tools/call", swapped).await.unwrap().error_code(), Some(-32602));

    success(&answer(&asked, "yes").await);
    assert_has(&server.heard("tools/call")[0].text, &[ARGUMENTS, "hunter2-b"]);
    assert_has(proxy.setup.read("audit.jsonl"), &["USDC"]);
    for file in ["audit.jsonl", "calls.db", "calls.db-wal", "stderr"] {
        assert_lacks(String::from_utf8_lossy(&fs::read(proxy.setup.path(file)).unwrap()), &["hunter2"]);
    }
}

#[tokio::test]
async fn reviewers_and_operators_see_a_tasks_arguments_masked() {
    let server = upstream();
    let rule = "[[rule]]\ntools = 'write'\naction = 'review'\nreviewers = 'dba'\n";
    let settings = format!("wait = '50ms'\noperators = 'ops'\n{}{rule}{NAMING}{USERS}", at_url(&server).await);
    let proxy = Proxy::start(&settings).await;
    let task = proxy.client_of("ada", MODERN).await.request("tools/call", params(ARGUMENTS)).await.unwrap();
    let review = proxy.api("bea-web", "reviews").await.1["reviews"][0].take();
    let call = proxy.api("cal-web", &format!("calls/{}", review["call"].as_str().unwrap())).await.1;
    for seen in [review, call] {
        assert_eq!(seen["arguments"]["token"], "USDC");
        assert_lacks(seen, &["hunter2"]);
    }
    assert_eq!(proxy.vote("bea-web", "approve").await, 200);
    success(&finish(task).await);
    assert_has(&server.heard("tools/call")[0].text, &[ARGUMENTS, "hunter2-b"]);
}

#[tokio::test]
async fn the_explanation_says_which_arguments_the_rules_mask() {
    let setup = Setup::new(at_url(&upstream()).await + NAMING);
    let mut command = setup.command();
    command.arg("--explain");
    assert_has(run(command).await.1, &[r#"confirm (not marked read-only), masking "pin""#]);
}
