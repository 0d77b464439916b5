//! What 2026-07-28 mirrors into headers.

use super::*;

fn tool(name: &str, properties: Value) -> Value {
    json!({"name": name, "inputSchema": {"type": "object", "properties": properties}})
}

fn marked(kind: &str, header: &str) -> Value {
    json!({"type": kind, "x-mcp-header": header})
}

#[tokio::test]
async fn marked_arguments_are_mirrored_at_any_depth_without_a_list_being_asked_for() {
    let place = json!({
        "properties": {"city": marked("string", "City"), "deep": {"properties": {"shard": marked("integer", "Shard")}}},
    });
    let properties = json!({
        "place": place,
        "dry": marked("boolean", "Dry"),
        "absent": marked("string", "Absent"),
        "nil": marked("string", "Nil"),
    });
    let server = Scripted::modern().listing(json!([tool("é", properties)]));
    let client = http(&server).await.connect().await.unwrap();
    for _ in 0..2 {
        assert_done(
            client
                .call("é", json!({"place": {"city": "a\r\nb", "deep": {"shard": 42.0}}, "dry": false, "nil": null}))
                .await,
        );
    }
    let call = &server.heard("tools/call")[0];
    let mut mirrored: Vec<_> = call
        .headers
        .keys()
        .filter(|name| name.as_str().starts_with("mcp-"))
        .map(|name| format!("{name}: {}", call.header(name.as_str()).unwrap()))
        .collect();
    mirrored.sort();
    let expected = [
        "mcp-method: tools/call",
        "mcp-name: =?base64?w6k=?=",
        "mcp-param-city: =?base64?YQ0KYg==?=",
        "mcp-param-dry: false",
        "mcp-param-shard: 42",
        "mcp-protocol-version: 2026-07-28",
    ];
    assert_eq!((mirrored, server.heard("tools/list").len()), (expected.map(String::from).into(), 1));
}

#[tokio::test]
async fn a_tool_with_an_invalid_mark_is_left_out_only_where_headers_are_sent() {
    let tools = json!([
        tool("spaced", json!({"a": marked("string", "My Header")})),
        tool("float", json!({"a": marked("number", "A")})),
        tool("twice", json!({"a": marked("string", "A"), "b": marked("string", "a")})),
        tool("listed", json!({"a": {"type": "array", "items": marked("string", "A")}})),
        tool("t", json!({"a": marked("string", "A")})),
    ]);
    let server = Scripted::modern().listing(tools.clone());
    let client = http(&server).await.connect().await.unwrap();
    let listed = client.list_tools().await.unwrap();
    assert_eq!(listed.rejected().map(|(name, _)| name).collect::<Vec<_>>(), ["spaced", "float", "twice", "listed"]);
    assert_eq!(listed.usable().len(), 1);
    assert!(matches!(client.call("listed", json!({})).await, Err(Error::Invalid(why)) if why.contains("`items`")));
    assert!(server.heard("tools/call").is_empty());

    for connector in [stdio(&server).await, http(&Scripted::legacy().listing(tools)).await] {
        assert_eq!(connector.connect().await.unwrap().list_tools().await.unwrap().usable().len(), 5);
    }
}

#[tokio::test]
async fn after_a_mismatch_the_call_is_not_sent_again_and_the_next_has_the_new_header() {
    let server =
        Scripted::modern()
            .on("tools/list", |heard| {
                vec![heard.result(
                    json!({"tools": [tool("t", json!({"a": marked("string", &format!("V{}", heard.earlier))}))]}),
                )]
            })
            .on("tools/call", |heard| {
                vec![if heard.header("mcp-param-v1").is_some() {
                    heard.text("done")
                } else {
                    heard.error(-32020, Value::Null)
                }]
            });
    let client = http(&server).await.connect().await.unwrap();
    assert_eq!(client.call("t", json!({"a": "x"})).await.unwrap().error_code(), Some(-32020));
    assert_eq!(server.heard("tools/call").len(), 1);
    assert_done(client.call("t", json!({"a": "x"})).await);
}
