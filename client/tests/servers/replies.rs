//! What is the reply, and what only looks like one.

use super::*;

/// A server whose tool says these lines, with the request's id in the place of `ID`.
fn saying(lines: &[&str]) -> Scripted {
    let lines: Vec<_> = lines.iter().map(|line| line.to_string()).collect();
    Scripted::legacy().on("tools/call", move |heard| {
        lines.iter().map(|line| say(line.replace("ID", &heard.id().to_string()))).collect()
    })
}

const DONE: &str = r#"{"jsonrpc":"2.0","id":ID,"result":{"content":[{"type":"text","text":"done"}]}}"#;

const NOISE: [&str; 12] = [
    r#"{"level":"warn","error":"cache miss"}"#,
    r#"{"level":"info","id":ID,"result":{"rows":3}}"#,
    r#"{"id":ID,"error":"cache miss"}"#,
    r#"{"time":1,"method":"GET","id":ID}"#,
    r#"{"error":{"code":500,"message":"upstream"}}"#,
    r#"{"jsonrpc":"2.0","id":99,"result":{}}"#,
    r#"DEBUG got {"jsonrpc":"2.0","id":ID,"method":"tools/call"}"#,
    r#"DEBUG sent {"jsonrpc":"2.0","id":0,"result":{}}"#,
    "Listening on stdio",
    "[1, 2]",
    "null",
    "{",
];

#[tokio::test]
async fn a_line_that_is_not_json_rpc_is_never_the_reply() {
    for connector in both(&saying(&[&NOISE[..], &[DONE]].concat())).await {
        assert_done(call(&connector).await);
    }
}

#[tokio::test(start_paused = true)]
async fn nor_does_such_a_line_cut_a_slow_call_short() {
    for line in NOISE {
        let server = Scripted::legacy().on("tools/call", move |heard| {
            vec![say(line.replace("ID", &heard.id().to_string())), Step::Pause(30 * SECOND), heard.text("done")]
        });
        assert_done(call(&in_process(&server)).await);
    }
}

#[tokio::test]
async fn a_reply_is_found_in_the_shapes_that_servers_give_it() {
    for line in [
        format!("\u{feff}{DONE}"),
        format!("  {DONE}\r"),
        format!("[{DONE}]"),
        DONE.replace("ID", "\"ID\""),
        DONE.replace("ID", "ID.0"),
        DONE.replace("\"result\"", "\"error\":null,\"result\""),
    ] {
        for connector in both(&saying(&[&line])).await {
            assert_done(call(&connector).await);
        }
    }
    // A log's copy of the reply comes before the reply itself.
    assert_done(call(&stdio(&saying(&[&format!("sending {DONE}"), DONE])).await).await);
}

#[tokio::test]
async fn a_reply_that_cannot_be_used_is_reported_as_that() {
    let cases = [
        (r#"{"jsonrpc":"2.0","id":ID}"#, "neither a result nor an error"),
        (r#"{"jsonrpc":"2.0","id":ID,"result":"done"}"#, "not an object"),
        (r#"{"jsonrpc":"2.0","id":ID,"error":"disk full"}"#, "disk full"),
        (r#"{"jsonrpc":"2.0","id":ID,"result":{},"error":{"code":1,"message":""}}"#, "both"),
        (r#"{"jsonrpc":"2.0","id":ID,"result":{"mean":NaN}}"#, "not valid JSON"),
        (r#"{"result":{"content":[,"jsonrpc":"2.0","id":ID}"#, "not valid JSON"),
        (r#"Working...{"jsonrpc":"2.0","id":ID,"result":{}}"#, "Working..."),
        (r#"{"id":ID,"result":{}}"#, "lacks \"jsonrpc\""),
        (r#"{"jsonrpc":"2.0","id":ID,"result":{"resultType":"deferred"}}"#, "\"deferred\""),
        (r#"{"jsonrpc":"2.0","id":ID,"result":{"resultType":7}}"#, "`resultType` is 7"),
        (r#"{"jsonrpc":"2.0","id":ID,"result":{"resultType":"task","taskId":"1"}}"#, "\"task\""),
        (r#"{"jsonrpc":"2.0","id":ID,"result":{"resultType":"input_required"}}"#, "neither a question"),
        (
            r#"{"jsonrpc":"2.0","id":ID,"result":{"resultType":"input_required","inputRequests":{"a":1}}}"#,
            "cannot be read",
        ),
    ];
    let case = async |(line, says): (&str, &str)| {
        let server = saying(&[line]);
        for connector in both(&server).await {
            assert_unusable(call(&connector).await, says);
        }
        assert_eq!(server.heard("tools/call").len(), 2);
    };
    futures::future::join_all(cases.map(case)).await;
}

#[tokio::test]
async fn so_is_one_that_is_not_utf_8_or_is_over_the_limit_and_the_next_is_read() {
    let server = Scripted::legacy().on("tools/call", |heard| match heard.params()["arguments"]["size"].as_u64() {
        Some(0) => vec![Step::Say(
            [format!(r#"{{"jsonrpc":"2.0","id":{},"result":{{"a":"caf"#, heard.id()).as_bytes(), b"\xe9\"}}"].concat(),
        )],
        Some(size) => vec![say(format!(
            r#"{{"result":{{"a":"{}"}},"jsonrpc":"2.0","id":{}}}"#,
            "x".repeat(size as usize),
            heard.id()
        ))],
        None => vec![heard.text("done")],
    });
    let [on_stdio, on_http] = both(&server).await.map(|connector| connector.message_bytes(1000));
    assert_unusable(on_stdio.connect().await.unwrap().call("t", json!({"size": 0})).await, "not valid JSON");
    for connector in [on_stdio, on_http] {
        let client = connector.connect().await.unwrap();
        assert_unusable(client.call("t", json!({"size": 200_000})).await, "over the limit of 1000 bytes");
        assert_done(client.call("t", json!({})).await);
    }
}

#[tokio::test]
async fn an_error_with_no_id_is_the_reply_unless_it_may_answer_a_notification() {
    let unnamed =
        |code: i64| json!({"jsonrpc": "2.0", "id": null, "error": {"code": code, "message": "No"}}).to_string();
    let unreadable = stdio(&saying(&[&unnamed(-32700)])).await.timeout(None);
    assert_eq!(call(&unreadable).await.unwrap().error_code(), Some(-32700));
    assert_done(call(&stdio(&saying(&[&unnamed(-32600), DONE])).await).await);

    // The first call follows `notifications/initialized`, and the second only a reply.
    let error = say(unnamed(-32603));
    let server = Scripted::legacy().on("tools/call", move |heard| match heard.earlier {
        0 => vec![error.clone(), Step::Pause(3 * SECOND), heard.text("done")],
        _ => vec![error.clone()],
    });
    let client = stdio(&server).await.timeout(None).connect().await.unwrap();
    assert_done(client.call("t", json!({})).await);
    assert_eq!(client.call("t", json!({})).await.unwrap().error_code(), Some(-32603));
}

#[tokio::test(start_paused = true)]
async fn a_reply_with_another_id_explains_the_timeout() {
    let server = Scripted::legacy().on("tools/call", |_| vec![say(DONE.replace("ID", "\"abc\"")), Step::Hang]);
    assert_unusable(call(&in_process(&server)).await, "lacks the request's id");
}

#[tokio::test]
async fn what_it_does_not_understand_passes_byte_for_byte_in_both_directions() {
    let deep = "[".repeat(300) + &"]".repeat(300);
    let odd =
        format!(r#"{{"z": 1.10, "a":123456789012345678901234567890,"e":"\u00e9\ud83d","z":1e999,"x-vendor":{deep}}}"#);
    let result = format!(r#"{{"content":[{{"type":"text","text":"cut \ud83d"}}], "extra":{odd}}}"#);
    let log = format!(r#"{{"jsonrpc":"2.0","method":"notifications/message","params":{odd}}}"#);
    let (sent_result, sent_log) = (result.clone(), log.clone());
    // The server cannot parse this request, so it takes it for a response, and finds its id in the text.
    let server = Scripted::modern().on("response", move |heard| {
        let id = heard.text.split("\"id\":").nth(1).unwrap().split(',').next().unwrap();
        vec![say(&sent_log), say(format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{sent_result}}}"#))]
    });
    for connector in both(&server).await {
        let (client, notes) = noting(&connector.connect().await.unwrap());
        let params: RawJson =
            format!("{{\n\"name\":\"t\",\"arguments\":{odd},\"_meta\":{{\"k\":1.0}},\"other\":[1,\n2]}}")
                .parse()
                .unwrap();
        let round = client.request("tools/call", params).await.unwrap();
        assert_eq!((round.result().unwrap().text(), &notes.lock()[..]), (result.as_str(), std::slice::from_ref(&log)));
        assert_eq!(round.text().unwrap(), "cut \u{fffd}");
        let sent = server.heard("response").pop().unwrap().text;
        assert!(sent.contains(&odd) && sent.contains(r#""_meta":{"k":1.0,"#), "{sent}");
    }
}

#[tokio::test]
async fn the_content_type_is_read_in_any_letter_case() {
    for kind in ["Text/Event-Stream", "TEXT/EVENT-STREAM ; charset=UTF-8"] {
        let server = Scripted::modern().on("tools/call", move |heard| {
            vec![
                Step::Head(200, vec![("content-type", kind.into())]),
                Step::Write(": ping\r\nodd: field\r\n\r\n".into()),
                heard.text("done"),
            ]
        });
        assert_done(call(&http(&server).await).await);
    }
    let server = Scripted::modern().on("tools/call", |heard| {
        status(200, &[("content-type", "Application/JSON")], DONE.replace("ID", &heard.id().to_string()))
    });
    assert_done(call(&http(&server).await).await);
}

#[tokio::test]
async fn an_http_refusal_says_what_it_asks_for_and_whether_the_call_may_have_run() {
    let challenge = r#"Bearer error="insufficient_scope", scope="admin""#;
    for (code, may_have_run) in [(401, false), (403, false), (502, true)] {
        let server = Scripted::modern().on("tools/call", move |heard| {
            let error = json!({"jsonrpc": "2.0", "id": heard.id(), "error": {"code": -32001, "message": "No"}});
            status(
                code,
                &[("www-authenticate", challenge)],
                if code == 502 { "Bad Gateway".into() } else { error.to_string() },
            )
        });
        let error = call(&http(&server).await).await.unwrap_err();
        assert!(
            matches!(&error, Error::Http(refusal) if refusal.status() == code && refusal.challenge() == Some(challenge))
        );
        assert!(error.to_string().contains(challenge) && error.may_have_run() == may_have_run, "{error}");
        assert_eq!(server.heard("tools/call").len(), 1);
    }
    let api = Scripted::modern().on("tools/call", |_| status(200, &[], r#"{"error":"no such route"}"#));
    assert_unusable(call(&http(&api).await).await, "no such route");
}

#[tokio::test]
async fn only_a_redirect_that_keeps_the_request_and_the_origin_is_followed() {
    let elsewhere = Scripted::modern();
    let foreign = elsewhere.url().await;
    for (code, location, is_followed) in
        [(307, "/mcp/".to_owned(), true), (302, "/mcp/".into(), false), (307, foreign, false)]
    {
        let place = location.clone();
        let server = Scripted::modern().on("tools/call", move |heard| {
            if heard.earlier == 0 { status(code, &[("location", &place)], "") } else { vec![heard.text("done")] }
        });
        match call(&http(&server).await).await {
            Err(error) => assert!(!is_followed && error.to_string().contains(&location), "{error}"),
            done => assert!(is_followed && done.unwrap().is_success()),
        }
    }
    assert!(elsewhere.heard("tools/call").is_empty());
}

#[tokio::test]
async fn requests_that_share_a_pipe_each_get_their_own_reply_and_progress() {
    const CALLS: usize = 50;
    let server = Scripted::legacy().on("tools/call", |heard| {
        let number = heard.params()["arguments"]["n"].as_u64().unwrap();
        let all_have_come = Step::Await(|heard| heard.method == "tools/call" && heard.earlier == CALLS - 1);
        vec![
            all_have_come,
            heard.progress(number as u32),
            Step::Pause(Duration::from_millis(number % 7)),
            heard.text(&number.to_string()),
        ]
    });
    let client = stdio(&server).await.connect().await.unwrap();
    let one = async |number: usize| {
        let (client, notes) = noting(&client);
        assert_eq!(client.call("t", json!({"n": number})).await.unwrap().text().unwrap(), number.to_string());
        let notes: Vec<_> = notes
            .lock()
            .iter()
            .map(|note| serde_json::from_str::<Value>(note).unwrap()["params"]["progress"].clone())
            .collect();
        assert_eq!(notes, [number]);
    };
    futures::future::join_all((0..CALLS).map(one)).await;
}

#[tokio::test]
async fn a_flood_of_notifications_does_not_crowd_out_the_reply() {
    let server = Scripted::legacy()
        .on("tools/call", |heard| (0..20_000).map(|step| heard.progress(step)).chain([heard.text("done")]).collect());
    for connector in both(&server).await {
        assert_done(call(&connector).await);
    }
}

#[tokio::test(start_paused = true)]
async fn no_damage_to_a_reply_makes_the_client_panic_hang_or_send_again() {
    let asks = json!({
        "jsonrpc": "2.0",
        "id": "ID",
        "result": {"resultType": "input_required", "requestState": "s", "inputRequests": {"a": form("A?")}},
    });
    let originals = [
        DONE.to_owned(),
        asks.to_string(),
        r#"{"jsonrpc":"2.0","id":ID,"error":{"code":-32020,"message":"\ud83d"}}"#.into(),
    ];
    for seed in 0..1000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut bytes = originals[random.usize(..originals.len())].replace("ID", "1").into_bytes();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..bytes.len());
            let replacement: &[u8] =
                [&b""[..], b"\"", b"{", b"]", b"null", b"\\", b"\xff", b"\\u", b","][random.usize(..9)];
            bytes.splice(at..(at + random.usize(..6)).min(bytes.len()), replacement.iter().copied());
        }
        let server = Scripted::modern().on("tools/call", move |_| vec![Step::Say(bytes.clone())]);
        let outcome = call(&in_process(&server).version(MODERN).unassisted()).await;
        assert!(!matches!(outcome, Err(Error::TimedOut)) && server.heard("tools/call").len() == 1, "seed {seed}");
    }
}
