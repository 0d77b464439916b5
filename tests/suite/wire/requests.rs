//! What a request over HTTP gets when it is malformed or abandoned, and what every result carries.

use super::*;

async fn connected(backend: &Backend, version: ProtocolVersion) -> Caller {
    Caller::new(&service(backend, |server| server), version).connect().await
}

#[tokio::test(start_paused = true)]
async fn bad_parameters_are_named_in_both_eras() {
    let argument = json!({"name": "a", "value": ""});
    let cases = [
        ("tools/call", tool("echo", json!([1])), "`params.arguments`"),
        ("tools/call", tool("echo", json!(7)), "`params.arguments`"),
        ("tools/call", tool("echo", json!("not JSON")), "`params.arguments`"),
        ("tools/call", json!({"arguments": {}}), "`params.name` is missing"),
        ("tools/call", json!({"name": 7}), "`params.name`"),
        ("tools/call", json!({"name": "echo", "requestState": 7}), "`params.requestState`"),
        ("tools/call", json!({"name": "echo", "inputResponses": []}), "`params.inputResponses`"),
        ("prompts/get", none(), "`params.name` is missing"),
        ("prompts/get", tool("p", json!(true)), "`params.arguments`"),
        ("resources/read", none(), "`params.uri` is missing"),
        ("completion/complete", json!({"argument": argument}), "`params.ref` is missing"),
        ("completion/complete", json!({"ref": {"type": "ref/prompt", "name": "p"}}), "`params.argument` is missing"),
        ("tools/list", json!({"cursor": 7}), "`params.cursor`"),
        ("tools/list", json!({"cursor": "next"}), "`params.cursor`"),
        ("prompts/list", json!({"cursor": "next"}), "`params.cursor`"),
        ("resources/list", json!({"cursor": "next"}), "`params.cursor`"),
        ("resources/templates/list", json!({"cursor": "next"}), "`params.cursor`"),
    ];
    for version in BOTH_ERAS {
        let caller = connected(&Backend::memory(), version).await;
        for (method, params, field) in &cases {
            let message = request(version, method, params.clone());
            let reply = caller.post(&message).await;
            reply.assert_refused(200, INVALID_PARAMS, &[field]);
            assert_eq!(reply.last()["id"], message["id"]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_empty_or_null_cursor_asks_for_the_first_page() {
    for version in BOTH_ERAS {
        let caller = connected(&Backend::memory(), version).await;
        let whole = caller.request("tools/list", none()).await;
        for cursor in [json!(""), Value::Null] {
            assert_eq!(caller.request("tools/list", json!({"cursor": cursor})).await.result(), whole.result());
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_handshake_is_told_what_it_lacks_and_opens_no_session() {
    let caller = Caller::new(&service(&Backend::memory(), |server| server), LEGACY);
    for (member, value, complaint) in [
        ("clientInfo", None, "`params.clientInfo` is missing"),
        ("clientInfo", Some(json!({"name": "a"})), "`params.clientInfo`: missing field `version`"),
        ("clientInfo", Some(json!({"name": 7, "version": "1"})), "`params.clientInfo.name`"),
        ("capabilities", None, "`params.capabilities` is missing"),
        ("capabilities", Some(json!([])), "`params.capabilities`"),
        ("protocolVersion", None, "`params.protocolVersion` is missing"),
        ("protocolVersion", Some(json!(2025)), "`params.protocolVersion`"),
    ] {
        let mut params = hello(LEGACY);
        params.as_object_mut().unwrap().remove(member);
        value.into_iter().for_each(|value| params[member] = value);
        for caller in [&caller, &caller.with_header("mcp-protocol-version", None)] {
            let reply = caller.request("initialize", params.clone()).await;
            reply.assert_refused(200, INVALID_PARAMS, &[complaint]);
            assert_eq!(reply.header("mcp-session-id"), "");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_with_no_session_and_no_meta_is_told_what_its_era_needs() {
    let (service, bare) = (service(&Backend::memory(), |server| server), request(LEGACY, "tools/list", none()));
    let legacy = Caller::new(&service, LEGACY).post(&bare).await;
    legacy.assert_refused(400, INVALID_REQUEST, &["Mcp-Session-Id", "`initialize`"]);
    let modern = Caller::new(&service, MODERN).post(&bare).await;
    modern.assert_refused(400, INVALID_PARAMS, &["`params._meta`", "protocolVersion", "clientCapabilities"]);
}

#[tokio::test(start_paused = true)]
async fn a_bad_log_level_is_named_in_both_eras() {
    let backend = Backend::memory();
    let (legacy, modern) = (connected(&backend, LEGACY).await, connected(&backend, MODERN).await);
    let in_meta = |level: Value| json!({"_meta": {"io.modelcontextprotocol/logLevel": level}});
    for level in [json!("loud"), json!("INFO"), json!(3)] {
        let set = legacy.request("logging/setLevel", json!({"level": level})).await;
        set.assert_refused(200, INVALID_PARAMS, &["`params.level`"]);
        modern.request("tools/list", in_meta(level)).await.assert_refused(400, INVALID_PARAMS, &["/logLevel`"]);
    }
    legacy.request("logging/setLevel", json!({"level": "info"})).await.assert_done();
    assert!(modern.request("tools/list", in_meta(json!("info"))).await.result()["tools"].is_array());
}

#[tokio::test(start_paused = true)]
async fn a_bad_envelope_is_named_and_its_id_is_given_back_if_that_is_one() {
    for version in BOTH_ERAS {
        let good = request(version, "tools/list", none());
        let caller = connected(&Backend::memory(), version).await.mirroring(&good);
        let bad_ids = [Value::Null, json!(1.5), json!(true), json!([1]), none()].map(|id| ("id", id, INVALID_REQUEST));
        let others = [
            ("jsonrpc", json!("1.0"), INVALID_REQUEST),
            ("method", json!(7), INVALID_REQUEST),
            ("params", json!([]), INVALID_PARAMS),
        ];
        for (member, value, code) in bad_ids.into_iter().chain(others) {
            let mut message = good.clone();
            message[member] = value;
            let reply = caller.post(&message).await;
            reply.assert_refused(400, code, &[&format!("`{member}`")]);
            assert_eq!(reply.last().get("id"), (member != "id").then_some(&good["id"]));
        }
        for id in [json!(0), json!(-1), json!(i64::MAX), json!(""), json!("7"), json!("\"é\n")] {
            let mut message = good.clone();
            message["id"] = id.clone();
            let reply = caller.post(&message).await;
            assert!(reply.result()["tools"].is_array() && reply.last()["id"] == id, "{reply:?}");
        }
        for text in [&b""[..], b"{", b"{} {}", b"\"\xff\""] {
            caller.post_bytes(text).await.assert_refused(400, PARSE_ERROR, &["The message is not"]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_method_that_an_era_lacks_is_not_found_and_only_a_modern_client_gets_404_for_it() {
    for (version, status, of_the_other_era) in
        [(MODERN, 404, "logging/setLevel"), (LEGACY, 200, "subscriptions/listen")]
    {
        let caller = connected(&Backend::memory(), version).await;
        for method in ["tools/dance", of_the_other_era] {
            caller.request(method, none()).await.assert_refused(status, METHOD_NOT_FOUND, &[method]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_version_that_has_its_own_http_transport_is_not_listed() {
    let caller = connected(&Backend::memory(), MODERN).await;
    let listed = json!(["2026-07-28", "2025-11-25", "2025-06-18", "2025-03-26"]);
    assert_eq!(caller.request("server/discover", none()).await.result()["supportedVersions"], listed);

    let mut unknown = request(MODERN, "tools/list", none());
    unknown["params"]["_meta"]["io.modelcontextprotocol/protocolVersion"] = "2099-01-01".into();
    let refused = caller.with_header("mcp-protocol-version", "2099-01-01").post(&unknown).await;
    assert_eq!(refused.status, 400);
    assert_eq!(refused.last()["error"]["data"], json!({"requested": "2099-01-01", "supported": listed}));

    // This is how a client of that transport begins.
    let opened = caller.with_header("mcp-protocol-version", None).send(Method::GET, Body::empty()).await;
    opened.finish().await.assert_refused(400, INVALID_REQUEST, &["HTTP+SSE", "2024-11-05"]);
}

#[tokio::test(start_paused = true)]
async fn a_modern_result_names_the_server_in_its_meta_and_a_legacy_one_does_not() {
    let service = service(&Backend::memory(), |server| {
        server
            .tool(Tool::new("tagged", || async { ToolOutput::new(["text"]).meta("own", 1) }))
            .prompt(Prompt::new("p", || async { "text" }))
            .resource(Resource::new("note://r", "r", || async { "text" }))
    });
    let (modern, legacy) = (Caller::new(&service, MODERN), Caller::new(&service, LEGACY).connect().await);
    let (key, server) = ("io.modelcontextprotocol/serverInfo", json!({"name": "test", "version": "1.0"}));
    let completion = json!({"ref": {"type": "ref/prompt", "name": "p"}, "argument": {"name": "a", "value": ""}});
    for (method, params) in [
        ("tools/list", none()),
        ("tools/call", tool("echo", none())),
        ("prompts/get", json!({"name": "p"})),
        ("resources/read", json!({"uri": "note://r"})),
        ("completion/complete", completion),
    ] {
        let reply = modern.request(method, params.clone()).await;
        assert_eq!((&reply.result()["_meta"][key], &reply.result()["resultType"]), (&server, &json!("complete")));
        assert_lacks(legacy.request(method, params).await.result().to_string(), &["serverInfo", "resultType", "ttlMs"]);
    }
    for reply in [modern.request("server/discover", none()).await, modern.call("delete", table()).await] {
        assert_eq!((&reply.result()["_meta"][key], reply.result().get("serverInfo")), (&server, None));
    }
    assert_eq!(modern.call("tagged", none()).await.result()["_meta"], json!({"own": 1, key: server}));
    assert_eq!(legacy.call("tagged", none()).await.result()["_meta"], json!({"own": 1}));
    assert_eq!(legacy.request("initialize", hello(LEGACY)).await.result()["serverInfo"], server);
}

#[tokio::test(start_paused = true)]
async fn an_answer_that_cannot_be_read_ends_its_call_from_any_replica() {
    let backend = Backend::memory();
    let (caller, deep) = (connected(&backend, LEGACY).await, nested_lists(200));
    let cases: [(&[u8], _, _); 4] = [
        (br#""\ud83d""#, INVALID_REQUEST, "surrogate"),
        (b"\"\xff\"", PARSE_ERROR, "UTF-8"),
        (deep.as_bytes(), INVALID_REQUEST, "127 levels"),
        (b"yes", PARSE_ERROR, "JSON"),
    ];
    for answering in [caller.clone(), caller.on(&service(&backend, |server| server))] {
        for (value, code, why) in cases {
            let mut call = caller.open(&request(LEGACY, "tools/call", tool("delete", table()))).await;
            let mut answer = yes_to(&call.next().await);
            answer["result"]["content"]["note"] = "?".into();
            let refused = answering.post_bytes(spliced(&answer, value)).await;
            refused.assert_refused(400, code, &[why]);
            // The id is the server's own, and the client would take it for one of its requests'.
            assert_eq!(refused.last().get("id"), None);
            assert_has(failure_of(&call.next().await), &["could not be read", why]);
        }
    }
    assert_eq!(backend.world.effects(), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn a_handler_that_takes_an_outcome_goes_on_after_an_answer_that_cannot_be_read() {
    let optional = |outcome: Outcome<Confirmed>| async move { format!("{outcome:?}") };
    let backend = Backend::memory();
    let service = service(&backend, |server| server.tool(Tool::new("t", optional)));
    let caller = Caller::new(&service, LEGACY).connect().await;
    let mut call = caller.open(&request(LEGACY, "tools/call", tool("t", none()))).await;
    let mut answer = yes_to(&call.next().await);
    answer["result"]["content"]["note"] = "?".into();
    assert_eq!(caller.post_bytes(spliced(&answer, "yes")).await.status, 400);
    assert_has(text_of(&call.next().await), &["ClientError", "could not be read"]);
}

#[tokio::test(start_paused = true)]
async fn an_answer_that_is_too_long_fails_its_question_or_can_be_sent_again() {
    let backend = Backend::memory();
    let service = service(&backend, |server| server.limits(Limits::default().request_bytes(1000)));
    let caller = Caller::new(&service, LEGACY).connect().await;
    for (is_id_last, is_chunked) in [(false, false), (false, true), (true, false), (true, true)] {
        let mut call = caller.open(&request(LEGACY, "tools/call", tool("delete", table()))).await;
        let question = call.next().await;
        let mut answer = yes_to(&question);
        answer["result"]["content"] = json!({"note": "x".repeat(5000), "id": "another"});
        if is_id_last {
            answer = json!({"result": answer["result"], "jsonrpc": "2.0", "id": answer["id"]});
        }
        let reply = if is_chunked { caller.post_bytes(answer.to_string()).await } else { caller.post(&answer).await };
        reply.assert_refused(413, INVALID_REQUEST, &["Limits::request_bytes"]);
        if is_id_last {
            caller.post(&json!({"jsonrpc": "2.0", "id": question["id"], "result": {"action": "decline"}})).await;
        }
        let words = if is_id_last { ["declined"] } else { ["Limits::request_bytes"] };
        assert_has(failure_of(&call.next().await), &words);
    }
    assert_eq!(backend.world.effects(), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn a_modern_client_that_leaves_cancels_its_call_whether_or_not_the_response_has_begun() {
    let patient = |State(world): State<World>, ctx: Context| async move {
        ctx.report_progress(1.0, None, None).await;
        ctx.cancelled().await;
        world.log("cancelled");
    };
    for (meta, begins) in [(none(), false), (json!({"progressToken": 1}), true)] {
        let backend = Backend::memory();
        let caller = Caller::new(&service(&backend, |server| server.tool(Tool::new("t", patient))), MODERN);
        let message = request(MODERN, "tools/call", json!({"name": "t", "_meta": meta}));
        let mut opening = Box::pin(caller.open(&message));
        let response = tokio::time::timeout(Duration::from_secs(1), &mut opening).await;
        assert_eq!((response.is_ok(), backend.world.effects().len()), (begins, 0));
        drop((opening, response));
        backend.world.has_logged("cancelled").await;
    }
}

#[tokio::test(start_paused = true)]
async fn an_initialize_with_only_modern_meta_is_a_method_that_its_era_lacks() {
    let caller = Caller::new(&service(&Backend::memory(), |server| server), MODERN);
    caller.request("initialize", none()).await.assert_refused(404, METHOD_NOT_FOUND, &["initialize"]);
    assert_eq!(caller.request("initialize", hello(LEGACY)).await.result()["protocolVersion"], LEGACY.as_str());
}
