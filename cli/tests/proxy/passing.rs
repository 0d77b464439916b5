//! What passes through unchanged, between any two versions.

use super::*;

const BLOCK: &str = r#"{"type":"hologram","z":1.10,"wei":123456789012345678901234567890,"cut":"\ud83d"}"#;

/// Each era of upstream, on each transport.
async fn in_front_of(script: impl Fn(Scripted) -> Scripted) -> Vec<(Scripted, Proxy)> {
    let mut all = Vec::new();
    for era in ERAS {
        let (child, endpoint) = (script(shelf(era)), script(shelf(era)));
        all.push((child.clone(), Proxy::start(&as_child(&child).await).await));
        all.push((endpoint.clone(), Proxy::start(&at_url(&endpoint).await).await));
    }
    all
}

#[tokio::test]
async fn a_result_and_its_kept_copy_have_the_upstreams_own_text() {
    let result = format!(r#"{{"content":[{BLOCK}],"x-vendor":{{"b":1,"a":2}},"_meta":{{"x/y":1e400}}}}"#);
    let script = |server: Scripted| {
        let result = result.clone();
        server.on("tools/call", move |heard| vec![raw(heard, &result)])
    };
    for (_, proxy) in in_front_of(script).await {
        for version in &ProtocolVersion::ALL[..4] {
            let passed = call(&proxy.client(*version).await, "read").await.result().unwrap().clone();
            assert_has(&passed, &[BLOCK, r#""x-vendor":{"b":1,"a":2}"#, r#""x/y":1e400"#]);
            assert!(!version.is_legacy() || passed.text() == result, "{passed}");
        }
        let asked = call(&proxy.client(MODERN).await, "write").await;
        let (first, resent) = (answer(&asked, "yes").await, answer(&asked, "yes").await);
        assert_has(first.result().unwrap(), &[BLOCK]);
        assert_eq!(first.result(), resent.result());
    }
}

#[tokio::test]
async fn arguments_reach_the_upstream_as_they_were_written() {
    let arguments = r#"{"n":"5","z":1.0,"wei":123456789012345678901234567890,"nothing":null,"list":"[1]"}"#;
    let schema = json!({"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]});
    let listed = json!([{"name": "write", "inputSchema": schema}]);
    for (server, proxy) in in_front_of(|server| server.listing(listed.clone())).await {
        for version in ERAS {
            let params =
                format!(r#"{{"name":"write","arguments":{arguments},"x-vendor":1,"_meta":{{"traceparent":"t"}}}}"#);
            let asked = proxy.client(version).await.request("tools/call", json(&params)).await.unwrap();
            assert_has(message(&asked), &[r#""n": "5""#, "123456789012345678901234567890"]);
            success(&answer(&asked, "yes").await);
            let heard = server.heard("tools/call").pop().unwrap().text;
            assert_has(&heard, &[arguments, r#""x-vendor":1"#, r#""traceparent":"t""#]);
            assert_lacks(&heard, &["requestState", "inputResponses"]);
        }
    }
}

#[tokio::test]
async fn lists_keep_their_pages_their_order_and_their_members() {
    const LISTS: [(&str, &str); 4] = [
        ("tools/list", "tools"),
        ("prompts/list", "prompts"),
        ("resources/list", "resources"),
        ("resources/templates/list", "resourceTemplates"),
    ];
    let page = |heard: &Heard, member: &str| match heard.params()["cursor"].as_str() {
        None => format!(r#"{{"{member}":[{{"name":"z","x":1.10}},{{"name":"a"}}],"nextCursor":"2","x-page":1}}"#),
        Some(cursor) => format!(r#"{{"{member}":[{{"name":"page{cursor}"}}]}}"#),
    };
    let script = |server| {
        LISTS.into_iter().fold(server, |server: Scripted, (method, member)| {
            server.on(method, move |heard| vec![raw(heard, &page(heard, member))])
        })
    };
    for (_, proxy) in in_front_of(script).await {
        for (version, (method, member)) in ERAS.into_iter().flat_map(|version| LISTS.map(|list| (version, list))) {
            let client = proxy.client(version).await;
            let first = client.request(method, json!({})).await.unwrap().result().unwrap().clone();
            assert_has(
                &first,
                &[&format!(r#""{member}":[{{"name":"z","x":1.10}},{{"name":"a"}}],"nextCursor":"2","x-page":1"#)],
            );
            assert_eq!(first.get("ttlMs").is_some() && first.get("cacheScope").is_some(), version == MODERN);
            let second = client.request(method, json!({"cursor": "2"})).await.unwrap();
            assert_eq!(second.result().unwrap().get(member).unwrap().text(), r#"[{"name":"page2"}]"#);
        }
        success(&answer(&call(&proxy.client(MODERN).await, "page2").await, "yes").await);
    }
}

#[tokio::test]
async fn prompts_resources_completions_and_unknown_methods_pass_both_ways() {
    let requests = [
        ("prompts/get", json!({"name": "tour", "arguments": {"n": " 5"}, "x": 1})),
        ("resources/read", json!({"uri": "shelf://a b", "x": 1})),
        (
            "completion/complete",
            json!({"ref": {"type": "ref/prompt", "name": "tour"}, "argument": {"name": "n", "value": ""}, "x": 1}),
        ),
        ("vendor/search", json!({"query": "q", "x": 1})),
    ];
    let echo = |heard: &Heard| vec![heard.result(json!({"got": heard.params()}))];
    for (_, proxy) in
        in_front_of(|server| requests.iter().fold(server, |server, (method, _)| server.on(method, echo))).await
    {
        for (version, (method, params)) in
            ERAS.into_iter().flat_map(|version| requests.iter().map(move |it| (version, it)))
        {
            let result = proxy.client(version).await.request(method, params).await.unwrap().result().unwrap().clone();
            assert_eq!(result.get("got").unwrap().with("_meta", Value::Null).read::<Value>().unwrap(), *params);
            assert_eq!(result.get("cacheScope").is_some(), version == MODERN && *method == "resources/read");
        }
    }
}

#[tokio::test]
async fn the_upstreams_errors_stay_errors_in_the_clients_terms() {
    let refuse = |code| move |heard: &Heard| vec![heard.error(code, json!({"uri": "a://b"}))];
    for (era, not_found) in [(MODERN, -32602), (LEGACY, -32002)] {
        let server = shelf(era)
            .on("tools/call", refuse(-32050))
            .on("resources/read", refuse(not_found))
            .on("prompts/get", refuse(-32020));
        let proxy = Proxy::start(&as_child(&server).await).await;
        for (version, not_found) in [(MODERN, -32602), (LEGACY, -32002)] {
            let client = proxy.client(version).await;
            let error = call(&client, "read").await.error().unwrap().read::<Value>().unwrap();
            assert_eq!(error, json!({"code": -32050, "message": "Refused", "data": {"uri": "a://b"}}));
            let code = async |method, params| client.request(method, params).await.unwrap().error_code().unwrap();
            assert_eq!(code("resources/read", json!({"uri": "a://b"})).await, not_found);
            assert_eq!(code("prompts/get", json!({"name": "p"})).await, -32603);
            assert_eq!(code("vendor/none", json!({})).await, -32601);
        }
    }
}

#[tokio::test]
async fn a_client_is_introduced_to_the_upstream_and_not_to_the_proxy() {
    for (_, proxy) in in_front_of(|server| server).await {
        for version in ERAS {
            let client = proxy.client(version).await;
            assert_eq!(client.server_info().unwrap().text(), r#"{"name":"shelf","version":"1","x-vendor":1}"#);
            let hello: Value = client.hello().unwrap().read().unwrap();
            assert_eq!(
                (&hello["instructions"], &hello["capabilities"]["resources"]),
                (&json!("Mind the step."), &json!({"subscribe": true}))
            );
            assert!(hello["capabilities"]["completions"].is_null());
        }
    }
}

#[tokio::test]
async fn progress_and_logs_come_before_the_result_under_the_clients_token_and_level() {
    let script = |server: Scripted| {
        server.on("tools/call", |heard| {
            let token = &heard.params()["_meta"]["progressToken"];
            let log = |level| notify("notifications/message", json!({"level": level, "logger": "db", "data": level}));
            let progress = notify("notifications/progress", json!({"progressToken": token, "progress": 0, "x": 1}));
            vec![progress, log("debug"), log("error"), heard.text("done")]
        })
    };
    for (server, proxy) in in_front_of(script).await {
        for version in ERAS {
            let heard = Arc::new(Mutex::new(Vec::new()));
            let seen = heard.clone();
            let connector = proxy
                .connector(version)
                .meta("progressToken", "mine")
                .meta("io.modelcontextprotocol/logLevel", "warning");
            let client = connector
                .connect()
                .await
                .unwrap()
                .notifying(move |it| seen.lock().push(it.params().unwrap().to_string()));
            if version.is_legacy() {
                client.request("logging/setLevel", json!({"level": "warning"})).await.unwrap();
            }
            success(&call(&client, "read").await);
            let wanted =
                [r#"{"progressToken":"mine","progress":0,"x":1}"#, r#"{"level":"error","logger":"db","data":"error"}"#];
            assert_eq!(*heard.lock(), wanted);
            let meta = server.heard("tools/call").pop().unwrap().params()["_meta"].clone();
            let levels: Vec<_> =
                server.heard("logging/setLevel").iter().map(|heard| heard.params()["level"].clone()).collect();
            assert_ne!(meta["progressToken"], "mine");
            assert!(levels == ["warning"] || meta["io.modelcontextprotocol/logLevel"] == "warning", "{meta}");
        }
    }
}

#[tokio::test]
async fn a_cancellation_reaches_the_upstream() {
    for (era, version) in ERAS.into_iter().flat_map(|era| ERAS.map(|version| (era, version))) {
        let server = shelf(era).on("tools/call", |_| vec![Step::Hang]);
        let proxy = Proxy::start(&as_child(&server).await).await;
        let client = proxy.client(version).await;
        let request = tokio::select! {
            ended = call(&client, "read") => panic!("{ended:?}"),
            request = server.hears("tools/call") => request,
        };
        assert_eq!(&server.hears("notifications/cancelled").await.params()["requestId"], request.id());
    }
}

#[tokio::test]
async fn an_old_client_gets_new_kinds_of_content_in_its_own_terms_and_on_one_line() {
    let result = json!({
        "content": [
            {"type": "resource_link", "name": "a", "uri": "a://b"},
            {"type": "audio", "data": "AA==", "mimeType": "audio/wav"},
        ],
        "structuredContent": {"rows": 1},
    });
    let server = shelf(MODERN).on("tools/call", move |heard| {
        let body = format!("{:#}", json!({"jsonrpc": "2.0", "id": heard.id(), "result": result}));
        test_servers::scripted::status(200, &[("content-type", "application/json")], body)
    });
    let setup = Arc::new(Setup::new(at_url(&server).await));
    let (connector, written) = on_stdio(move || setup.command());
    let client = connector.version(ProtocolVersion::V2024_11_05).connect().await.unwrap();
    let result: Value = call(&client, "read").await.result().unwrap().read().unwrap();
    assert_eq!(
        (&result["content"][0]["text"], &result["content"][1]["type"]),
        (&json!("a: a://b"), &json!("resource"))
    );
    assert_lacks(written.output.lock(), &["NOISE"]);
}

#[tokio::test]
async fn a_header_that_mirrors_an_argument_is_checked_and_sent_on() {
    let schema = json!({"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}});
    let server = shelf(MODERN).listing(json!([{"name": "t", "inputSchema": schema}]));
    let proxy = Proxy::start(&(at_url(&server).await + ALLOW_ALL)).await;
    success(&proxy.client(LEGACY).await.call("t", json!({"region": "eu"})).await.unwrap());
    assert_eq!(server.heard("tools/call")[0].header("mcp-param-region"), Some("eu"));
    let lying = proxy.connector(MODERN).unassisted().header("mcp-param-region".parse().unwrap(), "us".parse().unwrap());
    let refused = lying.connect().await.unwrap().call("t", json!({"region": "eu"})).await.unwrap();
    assert_eq!((refused.error_code(), server.heard("tools/call").len()), (Some(-32020), 1));
}
