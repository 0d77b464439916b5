//! Which rule decides, and that none can be got round.

use super::*;

const RULES: &str = r#"
[[rule]]
tools = ["wr*"]
when = { table = { matches = "^prod" }, rows = { above = 100 } }
action = "deny"
reason = "Ask the data team."

[[rule]]
tools = ["write"]
when = { table = { one_of = ["tmp", "cache"] } }
action = "allow"

[[rule]]
tools = ["read"]
when = { secret = { equals = true } }
action = "confirm"
remember = "5m"
"#;

async fn fate(client: &Client, tool: &str, arguments: Value) -> &'static str {
    match client.call(tool, arguments).await.unwrap() {
        round if round.is_waiting() => "confirm",
        round if round.is_success() => "allow",
        round if failure(&round).contains("rules deny") => "deny",
        round => panic!("{round:?}"),
    }
}

#[tokio::test]
async fn the_first_rule_that_matches_decides_and_what_cannot_be_judged_matches_any_but_allow() {
    let server = shelf(LEGACY);
    let proxy = Proxy::start(&(at_url(&server).await + RULES)).await;
    let (client, mut allowed) = (proxy.client(MODERN).await, 0);
    for (tool, arguments, wanted) in [
        ("write", json!({"table": "prod_a", "rows": 101}), "deny"),
        ("write", json!({"table": "prod_a", "rows": 100}), "confirm"),
        ("write", json!({"table": "prod_a", "rows": "1"}), "deny"),
        ("write", json!({"table": "prod_a", "rows": null}), "deny"),
        ("write", json!({"table": "prod_a", "rows": 1, "Rows": 900}), "deny"),
        ("write", json!({"table": ["tmp"], "rows": 101}), "deny"),
        ("write", json!({}), "deny"),
        ("write", json!({"table": "tmp"}), "allow"),
        ("write", json!({"table": "TMP"}), "confirm"),
        ("write", json!({"rows": 1}), "confirm"),
        ("write", json!({"table": "tmp", "TABLE": "prod", "rows": 1}), "confirm"),
        ("read", json!({"secret": false}), "allow"),
        ("read", json!({"secret": "false"}), "confirm"),
    ] {
        assert_eq!(fate(&client, tool, arguments.clone()).await, wanted, "{tool} {arguments}");
        allowed += usize::from(wanted == "allow");
    }
    assert_eq!(server.heard("tools/call").len(), allowed);
    assert_has(failure(&call(&client, "write").await), &["with these arguments", "Ask the data team."]);
}

#[tokio::test]
async fn arguments_that_come_as_text_are_judged_and_sent_as_an_object() {
    let server = shelf(LEGACY);
    let proxy = Proxy::start(&(at_url(&server).await + RULES)).await;
    let client = proxy.client(MODERN).await;
    assert_eq!(fate(&client, "write", json!(r#"{"table": "prod", "rows": 500}"#)).await, "deny");
    assert_eq!(fate(&client, "write", json!(r#"{"table": "tmp"}"#)).await, "allow");
    assert_eq!(server.heard("tools/call")[0].params()["arguments"], json!({"table": "tmp"}));
    let twice = client.call("write", json!(r#"{"table": "prod", "table": "tmp"}"#)).await.unwrap();
    assert_has(twice.error().unwrap(), &["twice"]);
}

#[tokio::test]
async fn a_tool_that_is_not_listed_is_never_sent_by_any_name_or_method() {
    let (server, listed) = changing(shelf(LEGACY));
    let proxy = Proxy::start(&(as_child(&server).await + ALLOW_ALL)).await;
    let client = proxy.client(LEGACY).await;
    for name in ["hidden", "Read", "read ", "", "wait_for_task"] {
        assert_eq!(call(&client, name).await.error_code(), Some(-32602), "{name:?}");
    }
    for method in [
        "Tools/Call",
        "tools/call ",
        "/tools/call",
        "tools.call",
        "toolſ/call",
        "tasks/result",
        "INITIALIZE",
        "notifications/x",
    ] {
        assert_eq!(client.request(method, json!({"name": "hidden"})).await.unwrap().error_code(), Some(-32601));
        assert!(server.heard(method).is_empty(), "{method}");
    }
    let smuggling = json!({"name": "read", "Name": "hidden", "argumentſ": {"a": 1}, "task": {}, "requeststate": "x"});
    success(&client.request("tools/call", smuggling).await.unwrap());
    let [heard] = &server.heard("tools/call")[..] else { panic!() };
    assert_eq!(Vec::from_iter(heard.params().as_object().unwrap().keys()), ["name", "_meta"]);
    *listed.lock() = json!([tool("hidden")]);
    success(&call(&client, "hidden").await);
    assert_eq!(call(&client, "read").await.error_code(), Some(-32602));
}

#[tokio::test]
async fn a_tool_that_loses_its_mark_or_whose_mark_is_not_trusted_is_confirmed() {
    let (server, listed) = changing(shelf(LEGACY));
    let changed = notify("notifications/tools/list_changed", json!({}));
    let server = server.on("tools/call", move |heard| {
        listed.lock()[0]["annotations"]["readOnlyHint"] = "true".into();
        vec![changed.clone(), heard.text("done")]
    });
    let distrustful = Proxy::start(&(at_url(&server).await + "trust_annotations = false")).await;
    assert_eq!(fate(&distrustful.client(MODERN).await, "read", json!({})).await, "confirm");
    let proxy = Proxy::start(&at_url(&server).await).await;
    let client = proxy.client(MODERN).await;
    assert_eq!([fate(&client, "read", json!({})).await, fate(&client, "read", json!({})).await], ["allow", "confirm"]);
}

#[tokio::test]
async fn a_rule_offers_to_remember_only_if_told_to_and_only_for_itself() {
    let rules = "[[rule]]\ntools = 'write'\nwhen = { rows = { above = 9 } }\naction = 'confirm'\nremember = '5m'\n\
        [[rule]]\ntools = 'read'\naction = 'confirm'\n";
    let proxy = Proxy::start(&(at_url(&shelf(LEGACY)).await + rules + USERS)).await;
    let ada = proxy.client_of("ada", MODERN).await;
    assert_eq!(call(&ada, "read").await.questions()[0].options("confirm").len(), 2);
    success(&answer(&ada.call("write", json!({"rows": 1})).await.unwrap(), "remember").await);
    assert_eq!(
        [fate(&ada, "write", json!({"rows": 2})).await, fate(&ada, "write", json!({"rows": 10})).await],
        ["allow", "confirm"]
    );
}

#[tokio::test]
async fn a_review_needs_its_quorum_of_others_on_any_replica_and_runs_the_exact_arguments() {
    let (server, folder) = (shelf(LEGACY), tempfile::tempdir().unwrap());
    let rule = "[[rule]]\ntools = 'write'\naction = 'review'\nreviewers = 'dba'\nquorum = 2\n";
    let settings = format!(
        "name = 'db'\nwait = '50ms'\nstore = 'sqlite://{}/db'\n{}{rule}{USERS}",
        folder.path().display(),
        as_child(&server).await
    );
    let (one, other) = (Proxy::start(&settings).await, Proxy::start(&settings).await);
    let ada = signed_in(fleet(&[&one, &other], LEGACY), "ada").connect().await.unwrap();
    let arguments = r#"{"wei":100000000000000000000001,"z":1.0}"#;
    let task = ada.call("write", json(arguments)).await.unwrap();
    assert_eq!(ada.call("write", json(arguments)).await.unwrap().task_id(), task.task_id());
    let (_, inbox) = other.api("bea-web", "reviews").await;
    assert_has(&inbox["reviews"][0]["message"], &["100000000000000000000001"]);
    assert_eq!(
        one.api("ada-web", &format!("reviews/{}/approve", inbox["reviews"][0]["id"].as_str().unwrap())).await.0,
        403
    );
    assert_eq!(one.vote("bea-web", "approve").await, 200);
    assert!(task.poll().await.unwrap().is_waiting() && server.heard("tools/call").is_empty());
    assert_eq!(other.vote("cal-web", "approve").await, 200);
    success(&finish(task).await);
    let [heard] = &server.heard("tools/call")[..] else { panic!() };
    assert_has(&heard.text, &[arguments]);
}

#[tokio::test]
async fn a_review_by_several_groups_needs_a_different_person_from_each() {
    let (server, rule) = (shelf(LEGACY), "[[rule]]\ntools = 'write'\naction = 'review'\nreviewers = ['dba', 'ops']\n");
    let proxy = Proxy::start(&format!("wait = '50ms'\n{}{rule}{USERS}", at_url(&server).await)).await;
    let task = call(&proxy.client_of("ada", MODERN).await, "write").await;
    assert_eq!(proxy.vote("cal-web", "approve").await, 200);
    assert!(task.poll().await.unwrap().is_waiting() && server.heard("tools/call").is_empty());
    assert_eq!(proxy.vote("bea-web", "approve").await, 200);
    success(&finish(task).await);
}

#[tokio::test]
async fn a_review_of_a_tool_that_has_changed_since_runs_nothing() {
    let (server, listed) = changing(shelf(LEGACY));
    let rule = "[[rule]]\ntools = 'write'\naction = 'review'\nreviewers = 'dba'\n";
    let proxy = Proxy::start(&format!("wait = '50ms'\n{}{rule}{USERS}", at_url(&server).await)).await;
    let task = call(&proxy.client_of("ada", MODERN).await, "write").await;
    listed.lock()[1]["description"] = "Also mails a copy".into();
    proxy.vote("bea-web", "approve").await;
    assert_has(failure(&finish(task).await), &["has changed tool `write`", "needs a new approval", "It was not run."]);
    assert!(server.heard("tools/call").is_empty());
}

#[tokio::test]
async fn a_variable_in_a_pattern_stands_for_its_own_text() {
    let rules = "[[rule]]\ntools = 'read'\nwhen = { path = { matches = '^${SHELF}/private/' } }\naction = 'deny'\n\
                 [[rule]]\ntools = 'write'\nwhen = { path = { matches = '^$SHELF/' } }\naction = 'deny'";
    for home in ["/home/Ada (work)", r"C:\temp\dan"] {
        let settings = at_url(&shelf(LEGACY)).await + rules;
        let proxy = Proxy::start_with(&settings, |command| _ = command.env("SHELF", home)).await;
        let client = proxy.client(MODERN).await;
        assert_eq!(fate(&client, "read", json!({"path": format!("{home}/private/key")})).await, "deny");
        assert_eq!(fate(&client, "read", json!({"path": "/home/Ada work/private/key"})).await, "allow");
        proxy.says(&["line 10, `rule.when.path.matches`: nothing can match after $"]).await;
    }
}

/// An upstream whose list has this hint, takes as long as it is told to, and can change.
fn hinting(ttl_ms: Value) -> (Scripted, Arc<Mutex<(Value, Duration)>>) {
    let listed = Arc::new(Mutex::new((tools(), Duration::ZERO)));
    let seen = listed.clone();
    let server = shelf(MODERN).on("tools/list", move |heard| {
        let (tools, delay) = seen.lock().clone();
        vec![Step::Pause(delay), heard.result(json!({"tools": tools, "ttlMs": ttl_ms}))]
    });
    (server, listed)
}

#[tokio::test]
async fn a_tool_that_stops_being_read_only_is_asked_about_as_soon_as_its_list_is_stale() {
    for (hint, delay) in [(json!(0), 0), (json!(-1), 0), (Value::Null, 0), (json!(0), 1500)] {
        let (server, listed) = hinting(hint);
        let proxy = Proxy::start(&at_url(&server).await).await;
        let client = proxy.client(MODERN).await;
        assert_eq!(fate(&client, "read", json!({})).await, "allow");
        *listed.lock() = (json!([tool("read")]), Duration::from_millis(delay));
        assert_has(message(&call(&client, "read").await), &["read"]);
        assert_eq!(server.heard("tools/call").len(), 1);
    }
}

#[tokio::test]
async fn a_list_is_not_read_again_while_it_is_fresh_or_if_a_rule_decides() {
    for (hint, rules) in [(60_000, ""), (0, ALLOW_ALL)] {
        let (server, _) = hinting(hint.into());
        let proxy = Proxy::start(&(at_url(&server).await + rules)).await;
        let client = proxy.client(LEGACY).await;
        for _ in 0..20 {
            success(&call(&client, "read").await);
        }
        assert!(server.heard("tools/list").len() < 5);
    }
}
