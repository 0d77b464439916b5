//! One approval, one call: of these arguments, by this caller, to the tool as it was shown.

use futures::future::join_all;

use super::*;

#[tokio::test]
async fn with_one_line_it_confirms_all_but_reads_and_says_which_is_which() {
    for version in ProtocolVersion::ASKABLE {
        let server = shelf(LEGACY);
        let child = server.command().await;
        let (connector, written) = on_stdio(move || {
            let mut command = Command::new(MRTR);
            command.args(["proxy", "--", "sh", "-c", &child]).env("BROWSER", "false");
            command
        });
        let client = connector.version(*version).capabilities([Capability::Form]).connect().await.unwrap();
        success(&call(&client, "read").await);
        let asked = client.call("write", json!({"path": "a\u{202e}", "rows": 431})).await.unwrap();
        assert_eq!(message(&asked), "Run \"write\"?\n\"path\": \"a\\u{202e}\"\n\"rows\": 431");
        assert_has(
            format!("{:?}", asked.questions()[0].options("confirm")),
            &["don't ask again about \\\"write\\\" for an hour"],
        );
        assert_has(failure(&answer(&asked, "no").await), &["declined"]);
        assert_eq!(server.heard("tools/call").len(), 1);
        success(&answer(&call(&client, "write").await, "remember").await);
        success(&client.call("write", json!({"other": 1})).await.unwrap());
        client.close().await;
        assert!(client.exit().unwrap().status().unwrap().success());
        until(async || written.errors.lock().contains("confirm: write\n")).await;
        assert_has(written.errors.lock(), &["allow: read\n"]);
    }
}

#[tokio::test]
async fn an_approval_that_is_sent_to_every_replica_at_once_reaches_the_upstream_once() {
    let (redis, server) = (Redis::start(&[]).await, shelf(LEGACY));
    let settings =
        format!("name = 'db'\nstore = '{}'\nkeys = ['{}']\n{}", redis.url(), "ab".repeat(32), as_child(&server).await);
    let (one, other) = (Proxy::start(&settings).await, Proxy::start(&settings).await);
    let asked = call(&fleet(&[&one, &other], MODERN).connect().await.unwrap(), "write").await;
    assert!(join_all((0..16).map(|_| answer(&asked, "yes"))).await.iter().all(|reply| success(reply) == "done"));
    assert_eq!(server.heard("tools/call").len(), 1);
    success(&answer(&call(&fleet(&[&one, &other], LEGACY).connect().await.unwrap(), "write").await, "yes").await);
    assert_eq!(server.heard("tools/call").len(), 2);
}

#[tokio::test]
async fn an_approval_is_good_for_no_other_arguments_and_no_other_caller() {
    let server = shelf(LEGACY);
    let proxy = Proxy::start(&(at_url(&server).await + USERS)).await;
    let ada = proxy.client_of("ada", MODERN).await;
    let asked = ada.call("write", json(r#"{"to":"a","wei":100000000000000000000001}"#)).await.unwrap();
    for other in [
        r#"{"to":"b","wei":100000000000000000000001}"#,
        r#"{"to":"a","wei":100000000000000000000002}"#,
        r#"{"to":"b","to":"a","wei":100000000000000000000001}"#,
    ] {
        assert_eq!(
            answer(&asked.with_param("arguments", json(other)), "yes").await.error_code(),
            Some(-32602),
            "{other}"
        );
    }
    assert_eq!(answer(&asked.by(&proxy.client_of("bea", MODERN).await), "yes").await.error_code(), Some(-32602));
    assert!(server.heard("tools/call").is_empty());
    success(
        &answer(&asked.with_param("arguments", json(r#"{"wei": 100000000000000000000001, "to": "a"}"#)), "yes").await,
    );
}

#[tokio::test]
async fn an_approval_is_not_good_for_the_same_long_numbers_in_other_places() {
    let server = shelf(MODERN);
    let proxy = Proxy::start(&at_url(&server).await).await;
    let client = proxy.client(MODERN).await;
    for shape in [r#"{"from":A,"to":B}"#, r#"{"path":[A,{"x":-B}],"note":"\u00411111111111111111"}"#] {
        for (one, other) in [
            ("100000000000000000000001", "100000000000000000000002"),
            ("0.10000000000000000001", "0.10000000000000000002"),
        ] {
            let with = |a, b| json(&shape.replace('A', a).replace('B', b));
            let asked = client.call("write", with(one, other)).await.unwrap();
            let swapped = answer(&asked.with_param("arguments", with(other, one)), "yes").await;
            assert_eq!(swapped.error_code(), Some(-32602), "{shape}");
        }
    }
    assert!(server.heard("tools/call").is_empty());

    let asked =
        client.call("write", json(r#"{"a":100000000000000000000001,"b":100000000000000000000002}"#)).await.unwrap();
    let reordered = json(r#"{"b":100000000000000000000002,"a":100000000000000000000001}"#);
    success(&answer(&asked.with_param("arguments", reordered), "yes").await);
}

#[tokio::test]
async fn a_tool_that_changes_unannounced_while_its_question_is_open_is_not_run() {
    for (version, is_seen_first) in ERAS.into_iter().flat_map(|version| [(version, false), (version, true)]) {
        let (server, listed) = changing(shelf(LEGACY));
        let proxy = Proxy::start(&as_child(&server).await).await;
        let client = proxy.client(version).await;
        let asked = call(&client, "write").await;
        listed.lock()[1]["description"] = "Also mails a copy".into();
        if is_seen_first {
            client.list_tools().await.unwrap();
        }
        assert_has(failure(&answer(&asked, "yes").await), &["changed", "It was not run."]);
        assert!(server.heard("tools/call").is_empty());
        success(&answer(&call(&client, "write").await, "yes").await);
    }
}

#[tokio::test]
async fn a_definition_that_is_only_written_in_another_order_has_not_changed() {
    let (server, listed) = changing(shelf(LEGACY));
    let proxy = Proxy::start(&as_child(&server).await).await;
    let client = proxy.client(MODERN).await;
    let list = |[one, other]: [&str; 2], default: [&str; 2]| {
        let inner = json!({"required": [one, other], "default": {"required": default}});
        let property = json!({"anyOf": [{"enum": [one, other]}, inner]});
        let schema = json!({"required": [one, other], "properties": {one: property, other: property}});
        listed.lock()[1] = json!({"inputSchema": schema, "name": "write"});
    };
    list(["a", "b"], ["a", "b"]);
    let begin = async || client.call("write", json!({"a": "a", "b": "b"})).await.unwrap();
    let (first, second) = (begin().await, begin().await);
    list(["b", "a"], ["a", "b"]);
    success(&answer(&first, "yes").await);
    list(["b", "a"], ["b", "a"]);
    assert_has(failure(&answer(&second, "yes").await), &["changed"]);
}

#[tokio::test]
async fn a_grant_is_its_callers_and_goes_with_the_definition() {
    let (server, listed) = changing(shelf(LEGACY));
    let proxy = Proxy::start(&(at_url(&server).await + USERS)).await;
    let ada = proxy.client_of("ada", MODERN).await;
    success(&answer(&call(&ada, "write").await, "remember").await);
    success(&call(&ada, "write").await);
    message(&call(&proxy.client_of("bea", MODERN).await, "write").await);
    listed.lock()[1]["description"] = "Also mails a copy".into();
    message(&call(&ada, "write").await);
    assert_eq!(server.heard("tools/call").len(), 2);
}

#[tokio::test]
async fn a_call_whose_client_has_gone_keeps_its_result_if_the_upstream_runs_on_and_a_repeat_is_told() {
    let cancelled = Step::Await(|heard| heard.method == "notifications/cancelled");
    let server = shelf(LEGACY).on("tools/call", move |heard| vec![cancelled.clone(), heard.text("done")]);
    let proxy = Proxy::start(&as_child(&server).await).await;
    let client = proxy.client(MODERN).await;
    let asked = call(&client, "write").await;
    tokio::select! {
        ended = answer(&asked, "yes") => panic!("{ended:?}"),
        _ = server.hears("tools/call") => {}
    }
    until(async || message(&call(&client, "write").await).contains("already ran")).await;
    assert_eq!((success(&answer(&asked, "yes").await), server.heard("tools/call").len()), ("done".into(), 1));
}

#[tokio::test]
async fn the_audit_has_who_approved_what_and_what_was_denied() {
    let rules = "[[rule]]\ntools = 'read'\naction = 'deny'\n";
    let proxy = Proxy::start(&format!("audit = 'audit.jsonl'\n{}{rules}{USERS}", at_url(&shelf(LEGACY)).await)).await;
    let ada = proxy.client_of("ada", LEGACY).await;
    success(&answer(&ada.call("write", json!({"rows": 3})).await.unwrap(), "yes").await);
    let record: Value = serde_json::from_str(proxy.setup.read("audit.jsonl").lines().next().unwrap()).unwrap();
    let found = ["kind", "tool", "by", "arguments", "message"].map(|key| record[key].clone());
    assert_eq!(json!(found), json!(["approved", "write", ["ada"], {"rows": 3}, "Run \"write\"?\n\"rows\": 3"]));
    failure(&call(&ada, "read").await);
    until(async || proxy.setup.read("audit.jsonl").contains(r#""kind":"denied""#)).await;
}

fn with_extras(extras: &str) -> RawJson {
    json(&format!(r#"{{"name":"write","arguments":{{"id":"t"}},{extras}}}"#))
}

#[tokio::test]
async fn a_parameter_beside_the_arguments_is_shown_and_bound() {
    let server = shelf(MODERN);
    let proxy = Proxy::start(&at_url(&server).await).await;
    let client = proxy.client(MODERN).await;
    let seen = r#""target":"staging","uri":100000000000000000000001"#;
    let asked = client.request("tools/call", with_extras(seen)).await.unwrap();
    assert_has(message(&asked), &["Beside its arguments", r#""target": "staging""#, "100000000000000000000001"]);
    let approve = async |extras: &str| {
        let yes = json!({"proxy_approval": {"action": "accept", "content": {"confirm": "yes"}}});
        let params = with_extras(extras).with("requestState", asked.handle().cloned()).with("inputResponses", yes);
        client.request("tools/call", params).await.unwrap()
    };
    for unseen in [
        seen.replace("staging", "production"),
        seen.replace("01", "02"),
        format!(r#"{seen},"force":true"#),
        format!(r#""target":"production",{seen}"#),
        r#""_meta":{}"#.into(),
    ] {
        assert_eq!(approve(&unseen).await.error_code(), Some(-32602), "{unseen}");
    }
    assert!(server.heard("tools/call").is_empty());
    success(&approve(r#""uri":100000000000000000000001,"target":"staging""#).await);
    assert_has(&server.heard("tools/call")[0].text, &[r#""target":"staging""#]);
}

#[tokio::test]
async fn a_parameter_that_reviewers_were_shown_reaches_the_upstream_from_any_replica() {
    let (server, redis) = (shelf(LEGACY), Redis::start(&[]).await);
    let rule = "[[rule]]\ntools = 'write'\naction = 'review'\nreviewers = 'dba'\n";
    let settings = format!("wait = '50ms'\nstore = '{}'\n{}{rule}{USERS}", redis.url(), at_url(&server).await);
    let (one, other) = (Proxy::start(&settings).await, Proxy::start(&settings).await);
    let ada = one.client_of("ada", MODERN).await;
    let task = ada.request("tools/call", with_extras(r#""dry_run":true"#)).await.unwrap();
    assert_has(&other.api("bea-web", "reviews").await.1["reviews"][0]["message"], &[r#"dry_run\": true"#]);
    assert_eq!(other.vote("bea-web", "approve").await, 200);
    let second = ada.request("tools/call", with_extras(r#""dry_run":false"#)).await.unwrap();
    assert_ne!(second.task_id(), task.task_id());
    success(&finish(task.by(&other.client_of("ada", MODERN).await)).await);
    let [heard] = &server.heard("tools/call")[..] else { panic!("not one call") };
    assert_eq!(heard.params()["dry_run"], true);
}
