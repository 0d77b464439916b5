//! Content that a client's version lacks reaches it in a form that it has.

use super::*;

const EVERY_VERSION: [ProtocolVersion; 5] = [MODERN, LEGACY, OLDEST_ASKABLE, BATCHING, OLDEST];

#[derive(Serialize, JsonSchema)]
struct Total {
    total: u8,
}

fn audio() -> Content {
    Content::audio(b"RIFF", "audio/wav")
}

async fn connected(version: ProtocolVersion, extend: impl FnOnce(ServerBuilder) -> ServerBuilder) -> Caller {
    Caller::new(&service(&Backend::memory(), extend), version).connect().await
}

/// A block as a client gets it, which is the same from a tool and from a prompt.
async fn received(version: ProtocolVersion, block: fn() -> Content) -> Value {
    let (tool, prompt) = (
        Tool::new("t", move || async move { block() }),
        Prompt::new("p", move || async move { Message::user(block()) }),
    );
    let caller = connected(version, |server| server.tool(tool).prompt(prompt)).await;
    let from_prompt =
        caller.request("prompts/get", json!({"name": "p"})).await.result()["messages"][0]["content"].clone();
    assert_eq!(caller.call("t", none()).await.result()["content"], json!([from_prompt]));
    from_prompt
}

fn texts(result: &Value) -> Vec<&str> {
    result["content"].as_array().unwrap().iter().map(|block| block["text"].as_str().unwrap()).collect()
}

#[tokio::test(start_paused = true)]
async fn audio_is_an_embedded_resource_before_2025_03_26() {
    for version in EVERY_VERSION {
        let expected = match version {
            OLDEST => {
                let resource = json!({"uri": "about:audio", "mimeType": "audio/wav", "blob": "UklGRg=="});
                json!({"type": "resource", "resource": resource})
            }
            _ => json!({"type": "audio", "mimeType": "audio/wav", "data": "UklGRg=="}),
        };
        assert_eq!(received(version, audio).await, expected, "on {version}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_resource_link_is_text_before_2025_06_18() {
    for version in EVERY_VERSION {
        let expected = match version {
            OLDEST | BATCHING => json!({"type": "text", "text": "Report: report://7"}),
            _ => json!({"type": "resource_link", "uri": "report://7", "name": "Report"}),
        };
        assert_eq!(
            received(version, || Content::resource_link("report://7", "Report")).await,
            expected,
            "on {version}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn structured_content_is_also_text_for_a_version_that_would_not_read_it() {
    for (structured, first_to_read_it) in [(json!({"total": 7}), OLDEST_ASKABLE), (json!([1, 2]), MODERN)] {
        for version in EVERY_VERSION {
            let output = ToolOutput::new(["A summary"]).structured(structured.clone());
            let tool = Tool::new("t", move || std::future::ready(output.clone()));
            let reply = connected(version, |server| server.tool(tool)).await.call("t", none()).await;
            if version >= first_to_read_it {
                assert_eq!(texts(reply.result()), ["A summary"]);
                assert_eq!(reply.result()["structuredContent"], structured);
            } else {
                assert_eq!(texts(reply.result()), [&structured.to_string(), "A summary"]);
                assert!(reply.result().get("structuredContent").is_none_or(Value::is_object), "{reply:?}");
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn json_is_spelt_out_once_and_a_legacy_client_is_promised_only_objects() {
    for version in EVERY_VERSION {
        let caller = connected(version, |server| {
            let (object, list) = (|| async { Json(Total { total: 7 }) }, || async { Json(vec![1, 2]) });
            server.tool(Tool::new("object", object)).tool(Tool::new("list", list))
        })
        .await;
        let listed = caller.request("tools/list", none()).await;
        for (name, value) in [("object", json!({"total": 7})), ("list", json!([1, 2]))] {
            let reply = caller.call(name, none()).await;
            assert_eq!(texts(reply.result()), [value.to_string()]);
            let tool = listed.result()["tools"].as_array().unwrap().iter().find(|tool| tool["name"] == name).unwrap();
            let is_structured = value.is_object() || version == MODERN;
            assert_eq!(tool.get("outputSchema").is_some(), is_structured, "{name} on {version}");
            assert_eq!(reply.result().get("structuredContent"), is_structured.then_some(&value));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn audio_for_the_clients_model_is_only_mentioned_before_2025_03_26() {
    let listens = |ctx: Context| async move {
        Ok(ctx.ask("model", Elicit::sample(Sampling::conversation([Message::user(audio())], 9))).await?.text())
    };
    for (version, kind) in [(BATCHING, "audio"), (OLDEST, "text")] {
        let caller = connected(version, |server| server.tool(Tool::new("t", listens))).await;
        let question = caller.open(&request(version, "tools/call", tool("t", none()))).await.next().await;
        assert_eq!(question["params"]["messages"][0]["content"]["type"], kind, "{question}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_form_has_no_mode_before_2025_11_25() {
    for (version, mode) in [(LEGACY, json!("form")), (OLDEST_ASKABLE, Value::Null)] {
        let caller = connected(version, |server| server).await;
        let question = caller.open(&request(version, "tools/call", tool("delete", table()))).await.next().await;
        assert_eq!((&question["params"]["message"], &question["params"]["mode"]), (&json!("Delete 10 rows?"), &mode));
    }
}
