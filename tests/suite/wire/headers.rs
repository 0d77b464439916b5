//! `Accept`, `Content-Type`, and the `Mcp-*` headers that mirror a request's body.

use super::*;

const HEADER_MISMATCH: i64 = -32020;

#[derive(Deserialize, JsonSchema)]
struct Query {
    #[schemars(extend("x-mcp-header" = "Region"))]
    region: Option<String>,
    #[schemars(extend("x-mcp-header" = "Shard"))]
    shard: Option<u64>,
    #[schemars(extend("x-mcp-header" = "Dry"))]
    dry: Option<bool>,
    owner: Option<Owner>,
}

#[derive(Deserialize, JsonSchema)]
struct Owner {
    #[schemars(extend("x-mcp-header" = "Team"))]
    team: String,
}

async fn query(Args(Query { region, shard, dry, owner }): Args<Query>, State(world): State<World>) -> &'static str {
    world.log(format!("{region:?} {shard:?} {dry:?} {:?}", owner.map(|owner| owner.team)));
    "ran"
}

async fn busy(ctx: Context) -> &'static str {
    ctx.report_progress(1.0, None, None).await;
    "done"
}

fn serving(backend: &Backend) -> HttpService {
    let note = Resource::new("note://r", "r", || async { "text" });
    service(backend, |server| server.tool(Tool::new("query", query)).tool(Tool::new("busy", busy)).resource(note))
}

async fn connected(backend: &Backend, version: ProtocolVersion) -> Caller {
    Caller::new(&serving(backend), version).connect().await
}

#[tokio::test(start_paused = true)]
async fn a_response_comes_in_a_form_that_the_client_accepts() {
    // What a list comes as, and what a call that reports progress does.
    let cases = [
        (None, JSON, EVENTS),
        (Some("*/*"), JSON, EVENTS),
        (Some("Text/Event-Stream;q=0.5, application/*"), JSON, EVENTS),
        (Some(JSON), JSON, JSON),
        (Some("*/*, text/event-stream;q=0"), JSON, JSON),
        (Some(EVENTS), EVENTS, EVENTS),
    ];
    for version in BOTH_ERAS {
        for (accept, list_type, call_type) in cases {
            let caller = Caller::new(&serving(&Backend::memory()), version);
            let caller = caller.with_header("accept", accept).connect().await;
            let list = caller.request("tools/list", none()).await;
            assert!(list.result()["tools"].is_array());
            assert_eq!(list.header("content-type"), list_type, "{accept:?} on {version}");

            let call = caller.request("tools/call", json!({"name": "busy", "_meta": {"progressToken": 1}})).await;
            assert_eq!((call.text(), call.header("content-type")), ("done", call_type), "{accept:?} on {version}");
            assert_eq!(call.messages.len(), if call_type == EVENTS { 2 } else { 1 }, "{call:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn what_needs_a_stream_is_refused_at_once_to_a_client_that_takes_only_json() {
    let backend = Backend::memory();
    let modern = connected(&backend, MODERN).await.with_header("accept", JSON);
    let listening = modern.request("subscriptions/listen", json!({"notifications": {}})).await;
    listening.assert_refused(406, INVALID_REQUEST, &[EVENTS]);
    assert_eq!(modern.call("delete", table()).await.result()["resultType"], "input_required");

    let legacy = connected(&backend, LEGACY).await.with_header("accept", JSON);
    legacy.send(Method::GET, Body::empty()).await.finish().await.assert_refused(406, INVALID_REQUEST, &[EVENTS]);
    assert_has(failure_of(legacy.call("delete", table()).await.last()), &["`delete`"]);
    assert_eq!(backend.world.effects(), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn other_media_types_are_refused() {
    for version in BOTH_ERAS {
        let caller = connected(&Backend::memory(), version).await;
        let echo = async |header, value: Option<&str>| caller.with_header(header, value).call("echo", none()).await;
        echo("accept", Some("text/html")).await.assert_refused(406, INVALID_REQUEST, &[JSON, EVENTS]);
        for content_type in [None, Some("text/plain"), Some("text/plain; application/json")] {
            echo("content-type", content_type).await.assert_refused(415, INVALID_REQUEST, &["Content-Type", JSON]);
        }
        assert_eq!(echo("content-type", Some("Application/JSON; charset=utf-8")).await.text(), "echo");
    }
}

#[tokio::test(start_paused = true)]
async fn the_method_and_name_must_be_true_in_both_eras_and_present_in_the_modern_one() {
    let (call, read) = (("tools/call", tool("query", none())), ("resources/read", json!({"uri": "note://r"})));
    for version in BOTH_ERAS {
        let backend = Backend::memory();
        let caller = connected(&backend, version).await;
        for ((method, params), header, truth, lie) in [
            (&call, "Mcp-Method", "tools/call", "tools/list"),
            (&call, "Mcp-Name", "query", "Query"),
            (&call, "Mcp-Name", "=?base64?cXVlcnk=?=", "=?base64?ZWNobw==?="),
            (&read, "Mcp-Name", "note://r", "r"),
        ] {
            let send =
                async |value: Option<&str>| caller.with_header(header, value).request(method, params.clone()).await;
            send(Some(lie)).await.assert_refused(400, HEADER_MISMATCH, &[header]);
            assert_eq!(backend.world.effects(), NOTHING);
            let without = send(None).await;
            match version {
                MODERN => without.assert_refused(400, HEADER_MISMATCH, &[header, "missing"]),
                _ => assert_lacks(without.result().to_string(), &[r#""isError":true"#]),
            }
            assert_lacks(send(Some(truth)).await.result().to_string(), &[r#""isError":true"#]);
            backend.world.take_effects();
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_versions_header_must_agree_with_a_modern_body() {
    let caller = connected(&Backend::memory(), MODERN).await;
    for header in [None, Some(LEGACY.as_str())] {
        let reply = caller.with_header("mcp-protocol-version", header).call("echo", none()).await;
        reply.assert_refused(400, HEADER_MISMATCH, &["MCP-Protocol-Version"]);
    }
}

#[tokio::test(start_paused = true)]
async fn an_arguments_header_is_compared_with_the_value_that_will_run() {
    // Above 2^53, where neighbours are the same float.
    let (large, neighbour) = ("9007199254740993", "9007199254740992");
    let cases = [
        (json!({"region": "eu"}), "Region", "eu", "EU", r#"Some("eu")"#),
        (json!({"region": "é"}), "Region", "=?base64?w6k=?=", "=?base64?!?=", r#"Some("é")"#),
        (json!({"region": "42"}), "Region", "42", "42.0", r#"Some("42")"#),
        (json!({"shard": 42}), "Shard", "42.0", "42.5", "Some(42)"),
        (json!({"shard": "42"}), "Shard", "42.0", "43", "Some(42)"),
        (json!({"shard": large.parse::<u64>().unwrap()}), "Shard", large, neighbour, large),
        (json!({"dry": "true"}), "Dry", "true", "false", "Some(true)"),
        (json!({"owner": {"team": "red"}}), "Team", "red", "blue", r#"Some("red")"#),
        (json!({"owner": r#"{"team": "red"}"#}), "Team", "red", "blue", r#"Some("red")"#),
        (json!(r#"{"region": "eu"}"#), "Region", "eu", "us", r#"Some("eu")"#),
    ];
    for version in BOTH_ERAS {
        let backend = Backend::memory();
        let caller = connected(&backend, version).await;
        for (arguments, name, truth, lie, run) in &cases {
            let header = format!("Mcp-Param-{name}");
            let send =
                async |value: Option<&str>| caller.with_header(&header, value).call("query", arguments.clone()).await;
            send(Some(lie)).await.assert_refused(400, HEADER_MISMATCH, &[&header]);
            if version == MODERN {
                send(None).await.assert_refused(400, HEADER_MISMATCH, &[&header, "missing"]);
            }
            assert_eq!(backend.world.effects(), NOTHING);
            assert_eq!(send(Some(truth)).await.text(), "ran");
            assert_has(backend.world.take_effects().concat(), &[run]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_absent_argument_needs_no_header_and_may_have_none() {
    for version in BOTH_ERAS {
        let caller = connected(&Backend::memory(), version).await;
        for arguments in [none(), json!({"region": null})] {
            assert_eq!(caller.call("query", arguments.clone()).await.text(), "ran");
            let reply = caller.with_header("mcp-param-region", "null").call("query", arguments).await;
            reply.assert_refused(400, HEADER_MISMATCH, &["Mcp-Param-Region", "absent"]);
        }
    }
}
