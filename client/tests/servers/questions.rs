//! A server's requests and questions, in both eras.

use super::*;

const ANSWERED: Step = Step::Await(|heard| heard.id() == "q");

#[tokio::test]
async fn a_modern_retry_echoes_the_state_under_a_new_id() {
    let server = Scripted::modern().on("tools/call", |heard| match heard.earlier {
        0 => vec![heard.result(json!({
            "resultType": "input_required",
            "requestState": "s",
            "inputRequests": {"b": form("B?"), "a": form("A?")},
        }))],
        1 => vec![heard.result(json!({"resultType": "input_required", "inputRequests": {"c": form("C?")}}))],
        _ => vec![heard.text("done")],
    });
    let client = http(&server).await.connect().await.unwrap();
    let asked = client.call("t", json!({"k": 1})).await.unwrap();
    assert!(matches!(asked.answer([Answer::decline()]).await, Err(Error::Invalid(_))));
    let again = asked.answer([Answer::accept(json!({})), Answer::silent()]).await.unwrap();
    assert_done(again.answer([Answer::cancel()]).await);

    let calls = server.heard("tools/call");
    let retry = |index: usize| {
        json!([
            calls[index].params()["arguments"],
            calls[index].params().get("requestState"),
            calls[index].params()["inputResponses"]
        ])
    };
    assert_eq!(retry(1), json!([{"k": 1}, "s", {"a": {"action": "accept", "content": {}}}]));
    assert_eq!(retry(2), json!([{"k": 1}, null, {"c": {"action": "cancel"}}]));
    assert!(calls[0].id() != calls[1].id() && !calls[2].text.contains("requestState"));
}

#[tokio::test]
async fn a_legacy_servers_pings_and_unknown_requests_are_answered_and_its_question_is_the_callers() {
    let server = || {
        Scripted::legacy().on("tools/call", |heard| {
            let others = [
                ask("p", json!({"method": "ping"})),
                Step::Await(|heard| heard.id() == "p"),
                ask("x", json!({"method": "x/y"})),
                Step::Await(|heard| heard.id() == "x"),
            ];
            [&others[..], &[ask("q", form("Sure?")), ANSWERED, heard.text("done")]].concat()
        })
    };
    let (on_stdio, on_http) = (server(), server());
    for (connector, server) in [(stdio(&on_stdio).await, on_stdio), (http(&on_http).await, on_http)] {
        let asked =
            connector.capabilities([Capability::Form]).connect().await.unwrap().call("t", json!({})).await.unwrap();
        assert_eq!(asked.questions()[0].message(), "Sure?");
        assert_done(asked.answer([Answer::decline()]).await);
        let responses: Vec<_> = server
            .heard("response")
            .iter()
            .map(|heard| json!([heard.message["result"], heard.message["error"]["code"]]))
            .collect();
        assert_eq!(responses, [json!([{}, null]), json!([null, -32601]), json!([{"action": "decline"}, null])]);
    }
}

#[tokio::test]
async fn a_question_on_the_sessions_stream_is_heard_before_the_calls_response_has_begun() {
    let server = Scripted::legacy()
        .on("GET", |_| {
            vec![
                Step::Write(":\n\n".into()),
                Step::Await(|heard| heard.method == "tools/call"),
                ask("q", form("Sure?")),
                Step::Hang,
            ]
        })
        .on("tools/call", |heard| {
            [vec![ANSWERED], status(200, &[], json!({"jsonrpc": "2.0", "id": heard.id(), "result": {}}))].concat()
        });
    let asked = http(&server).await.connect().await.unwrap().call("t", json!({})).await.unwrap();
    assert!(asked.answer([Answer::decline()]).await.unwrap().is_success());
}

#[tokio::test]
async fn a_question_that_belongs_to_no_call_is_refused_at_once() {
    let roots = || ask("q", json!({"method": "roots/list"}));
    let idle = Scripted::legacy().on("notifications/initialized", move |_| vec![roots()]);
    let _client = stdio(&idle).await.connect().await.unwrap();
    assert_eq!(idle.hears("response").await.message["error"]["code"], -32601);

    let listing = Scripted::legacy()
        .on("tools/list", move |heard| [vec![roots(), ANSWERED], Scripted::legacy().usual(heard)].concat());
    assert_eq!(stdio(&listing).await.connect().await.unwrap().list_tools().await.unwrap().usable().len(), 1);
}

#[tokio::test]
async fn cancelling_at_a_legacy_question_waits_for_no_response() {
    let server = Scripted::legacy().on("tools/call", |_| vec![ask("q", form("Sure?")), Step::Hang]);
    let [on_stdio, on_http] = both(&server).await;
    for connector in [on_stdio.clone(), on_stdio.unassisted(), on_http] {
        let asked = connector.connect().await.unwrap().call("t", json!({})).await.unwrap();
        assert_eq!(asked.cancel().await.unwrap_err(), Error::Closed);
    }
    test_servers::until(async || server.heard("notifications/cancelled").len() == 3).await;
}

#[tokio::test]
async fn a_request_from_a_modern_server_is_never_answered() {
    let pings =
        Scripted::modern().on("tools/call", |heard| vec![ask("p", json!({"method": "ping"})), heard.text("done")]);
    let asks = Scripted::modern().on("tools/call", |_| vec![ask("q", form("Sure?")), Step::Hang]);
    for connector in both(&pings).await {
        assert_done(call(&connector).await);
    }
    for outcome in futures::future::join_all(both(&asks).await.iter().map(call)).await {
        assert_unusable(outcome, "\"elicitation/create\", which no server may send on 2026-07-28");
    }
    assert!(pings.heard("response").is_empty() && asks.heard("response").is_empty());
}

#[tokio::test]
async fn a_forms_faults_are_forbidden_only_if_the_official_schema_refuses_them() {
    use ProtocolVersion::V2025_06_18 as PLAIN;
    let titled = json!({"type": "string", "oneOf": [{"const": "a", "title": "A"}]});
    let many = json!({"type": "array", "items": {"type": "string", "enum": ["a"]}});
    for (field, version, is_forbidden) in [
        (json!({"type": "integer", "format": "uint32"}), MODERN, Some(false)),
        (json!({"type": "string", "pattern": "^a"}), MODERN, Some(false)),
        (json!({"type": "string", "default": "a"}), PLAIN, Some(false)),
        (titled.clone(), PLAIN, Some(false)),
        (titled, MODERN, None),
        (many.clone(), MODERN, None),
        (many, PLAIN, Some(true)),
        (json!({"type": "object"}), MODERN, Some(true)),
        (json!({"$ref": "#/$defs/a"}), MODERN, Some(true)),
        (json!({"type": ["string", "null"]}), MODERN, Some(true)),
        (json!({"type": "string", "format": "uuid"}), MODERN, Some(true)),
        (json!({"type": "string", "default": null}), MODERN, Some(true)),
        (json!({"type": "array", "items": {"type": "string"}}), MODERN, Some(true)),
    ] {
        let mut question = form("Which?");
        question["params"]["requestedSchema"]["properties"]["a"] = field.clone();
        let server = Scripted::legacy().on("tools/call", move |_| vec![ask("q", question.clone())]);
        let faults = call(&in_process(&server)).await.unwrap().questions()[0].faults(version);
        assert_eq!(faults.iter().map(|fault| fault.is_forbidden()).max(), is_forbidden, "{field} on {version}");
    }
}
