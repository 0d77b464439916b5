//! Secret arguments reach the handler, and are masked for everyone else.

use crate::support::*;

const MASK: &str = "[secret]";

#[derive(Deserialize, JsonSchema)]
struct Login {
    host: String,
    api_key: String,
    factors: Vec<Factor>,
}

#[derive(Deserialize, JsonSchema)]
struct Factor {
    #[schemars(extend("writeOnly" = true))]
    code: String,
    pin: String,
}

fn arguments() -> Value {
    json!({"host": "db.example", "api_key": "hunter2\"key", "factors": [{"code": "hunter2-code", "pin": "hunter2"}]})
}

fn masked() -> Value {
    json!({"host": "db.example", "api_key": MASK, "factors": [{"code": MASK, "pin": MASK}]})
}

const RECEIVED: &str = "db.example hunter2\"key hunter2-code hunter2";

async fn log_in(Args(Login { host, api_key, factors }): Args<Login>) -> String {
    format!("{host} {api_key} {} {}", factors[0].code, factors[0].pin)
}

fn login() -> Tool {
    Tool::new("login", log_in).secret_argument("pin")
}

fn own_words(call: &ToolCall) -> String {
    let text = |pointer| call.arguments().pointer(pointer).unwrap().as_str().unwrap();
    format!("Log in to {} with {} and {:?}?", quote(text("/host")), quote(text("/api_key")), text("/factors/0/code"))
}

const OWN_WORDS: &str = r#"Log in to "db.example" with "[secret]" and "[secret]"?"#;

/// A server whose one guard gives this verdict.
fn guarded<'a>(backend: &'a Backend, trail: &'a Trail, verdict: fn(&ToolCall) -> Verdict) -> Fleet<'a> {
    let guard = move |call: ToolCall| async move { Ok(verdict(&call)) };
    backend.fleet(move |server| server.reviews().audit(trail.clone()).guard("guard", guard).tool(login()))
}

fn asks_as_mrtr_does(call: &ToolCall) -> Verdict {
    Verdict::ask(Elicit::confirm(call.question()))
}

#[tokio::test]
async fn a_declined_call_leaves_no_secret_in_its_question_or_its_records() {
    for version in BOTH_ERAS {
        let (backend, trail) = (Backend::memory(), Trail::default());
        let fleet = guarded(&backend, &trail, asks_as_mrtr_does);
        let asked = fleet.client(version).begin("login", arguments()).await;
        assert_has(asked.question().message(), &["db.example", r#""api_key": "[secret]""#]);
        asked.answer([Answer::no()]).await.failure();
        let [refused] = trail.awaited("refused").await;
        assert!(refused["arguments"] == masked() && refused["message"] == asked.question().message(), "{refused}");
        assert_lacks(json!(trail.all()).to_string(), &["hunter2"]);
    }
}

#[tokio::test]
async fn an_approval_is_bound_to_the_real_value_and_recorded_without_it() {
    let (backend, trail) = (Backend::memory(), Trail::default());
    let fleet = guarded(&backend, &trail, |call| {
        let url = format!("https://db.example/?key={}", call.arguments()["api_key"].as_str().unwrap());
        Verdict::ask(Elicit::confirm_facts(own_words(call), json!([call.arguments(), url])))
    });
    let asked = fleet.client(MODERN).begin("login", arguments()).await;
    assert_eq!(asked.question().message(), OWN_WORDS);
    let mut swapped = arguments();
    swapped["api_key"] = "another key".into();
    assert_eq!(asked.with_param("arguments", swapped).answer([Answer::yes()]).await.error_code(), Some(-32602));
    assert_eq!(asked.answer([Answer::yes()]).await.text(), RECEIVED);
    let [approved] = trail.awaited("approved").await;
    assert_eq!(approved["facts"], json!([masked(), "https://db.example/?key=[secret]"]));
    assert!(approved["arguments"] == masked() && approved["message"] == OWN_WORDS, "{approved}");
}

#[tokio::test]
async fn a_secret_that_copies_another_argument_does_not_hide_it() {
    let (backend, trail) = (Backend::memory(), Trail::default());
    let fleet = guarded(&backend, &trail, |call| Verdict::ask(Elicit::confirm(own_words(call))));
    let mut copying = arguments();
    copying["api_key"] = copying["host"].clone();
    let asked = fleet.client(MODERN).begin("login", copying).await;
    assert_eq!(asked.question().message(), r#"Log in to "db.example" with "db.example" and "[secret]"?"#);
}

#[tokio::test]
async fn a_denials_reason_is_recorded_without_the_secret() {
    let (backend, trail) = (Backend::memory(), Trail::default());
    let fleet = guarded(&backend, &trail, |call| {
        let (key, pin) = (call.arguments()["api_key"].as_str().unwrap(), &call.arguments()["factors"][0]["pin"]);
        Verdict::deny(format!("The key {key} does not go with {pin}."))
    });
    fleet.client(MODERN).begin("login", arguments()).await.failure();
    let [denied] = trail.awaited("denied").await;
    assert_eq!(denied["reason"], r#"The key [secret] does not go with "[secret]"."#);
    assert_eq!(denied["arguments"], masked());
}

#[tokio::test]
async fn a_replica_that_lacks_the_tool_masks_a_tasks_arguments() {
    let (backend, trail) = (Backend::memory(), Trail::default());
    let fleet =
        guarded(&backend, &trail, |call| Verdict::ask(Elicit::confirm(own_words(call)).reviewed_by(finance(1))));
    let task = ada_on(&fleet, MODERN).begin("login", arguments()).await.follow().await;
    let stranger = backend.fleet(|server| server.reviews());
    let review = inbox_of(&stranger, 0, "bea").review(task.review().id()).await.unwrap();
    assert!(*review.arguments() == masked() && review.message() == OWN_WORDS, "{review:?}");
    assert_eq!(on_call(&stranger, 0).call(review.call_id()).await.unwrap().arguments(), Some(&masked()));
    assert_eq!(task.finish([Answer::approved_by(["bea"])]).await.text(), RECEIVED);
    assert_lacks(json!(trail.all()).to_string(), &["hunter2"]);
}

#[tokio::test]
async fn the_question_after_a_failover_is_masked() {
    let fleet = Fleet::new(1, || Server::builder("test", "1").guard("guard", confirm_destructive()).tool(login()));
    let asked = fleet.client(MODERN).begin("login", arguments()).await;
    fleet.fail_over();
    let doubt = asked.answer([Answer::yes()]).await;
    assert_doubt(&doubt);
    assert_has(doubt.question().message(), &["db.example", MASK]);
    assert_lacks(doubt.question().message(), &["hunter2"]);
}

#[tokio::test]
async fn an_answer_to_a_question_that_was_asked_unmasked_still_counts() {
    let (backend, arguments) = (Backend::memory(), json!({"pin": "hunter2hunter2"}));
    let tool = || {
        Tool::new("t", |Args(args): Args<Value>, ctx: Context| async move {
            ctx.confirm("own", format!("Use {}?", args["pin"])).await.map(|_| "used")
        })
    };
    let before = backend.fleet(|server| server.guard("guard", confirm_destructive()).tool(tool()));
    let after =
        backend.fleet(|server| server.guard("guard", confirm_destructive()).tool(tool().secret_argument("pin")));
    let by_guard = before.client(MODERN).begin("t", &arguments).await;
    let by_handler = by_guard.answer([Answer::yes()]).await;
    assert_has(by_guard.question().message(), &["hunter2"]);
    assert_has(by_handler.question().message(), &["hunter2"]);
    assert_eq!(by_handler.by(&after.client(MODERN)).answer([Answer::yes()]).await.text(), "used");
}

#[tokio::test]
async fn a_question_from_json_is_masked_like_any_other() {
    async fn relay(call: ToolCall, ctx: Context) -> Result<()> {
        let schema = json!({"type": "object", "properties": {}});
        let params = json!({"message": own_words(&call), "requestedSchema": schema});
        let request = json!({"method": "elicitation/create", "params": params});
        ctx.ask("theirs", Elicit::from_json(&request.into())).await.map(drop)
    }

    let definition = json!({"name": "t", "inputSchema": {"type": "object"}});
    let backend = Backend::memory();
    let fleet = backend.with_tool(|| Tool::from_json(RawJson::from(&definition), relay).secret_argument("code"));
    let asked = fleet.client(MODERN).begin("t", arguments()).await;
    assert_eq!(asked.question().message(), OWN_WORDS);
    assert!(asked.answer([Answer::accept(json!({}))]).await.is_success());
}
