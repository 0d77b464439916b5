//! Tools, results, questions and errors that are made from JSON, and a handler that cannot tell what it did.

use crate::support::*;

fn raw(value: Value) -> RawJson {
    value.into()
}

fn definition() -> Value {
    let schema =
        json!({"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"], "$ref": "#/nowhere"});
    json!({"name": "t", "x-team": "data", "inputSchema": schema, "outputSchema": {"type": "object"}, "annotations": {"x": 1}})
}

async fn echo(call: ToolCall, ctx: Context) -> Result<ToolOutput> {
    ctx.confirm("approval", "Sure?").await?;
    let block = json!({"type": "text", "text": call.params().unwrap().get("arguments").unwrap().text(), "x": 1});
    Ok(ToolOutput::from_json(raw(json!({"content": [block], "x-vendor": 1}))).meta("a", 1))
}

#[tokio::test]
async fn a_tool_from_json_is_listed_as_written_with_what_its_builder_adds() {
    let fleet = Fleet::new(1, || {
        Server::builder("test", "1").tool(Tool::from_json(raw(definition()), echo).title("T").read_only(true))
    });
    let mut wanted = definition();
    (wanted["title"], wanted["annotations"]["readOnlyHint"]) = ("T".into(), true.into());
    for version in BOTH_ERAS {
        assert_eq!(fleet.client(version).list_tools().await.unwrap(), [wanted.clone()]);
    }
    let nameless = Server::builder("test", "1").tool(Tool::from_json(raw(json!([1])), echo)).build();
    assert_has(nameless.unwrap_err().to_string(), &["its name is empty"]);
}

on_every_store!(
    async fn its_arguments_and_its_result_are_neither_checked_nor_changed_for_any_request(backend: &Backend) {
        let fleet = backend.fleet(|server| server.tool(Tool::from_json(raw(definition()), echo)));
        for version in BOTH_ERAS {
            let asked = fleet.client(version).begin("t", json!({"m": 1.0, "k": "5"})).await;
            for _ in 0..2 {
                let result = asked.answer([Answer::yes()]).await.result().unwrap().clone();
                assert_eq!(result["content"], json!([{"type": "text", "text": r#"{"m":1.0,"k":"5"}"#, "x": 1}]));
                assert_eq!((&result["x-vendor"], &result["_meta"]["a"]), (&json!(1), &json!(1)));
            }
        }
    }

    async fn an_unknown_outcome_is_told_kept_and_warned_of(backend: &Backend) {
        async fn pay(ctx: Context) -> Result<()> {
            ctx.confirm("approval", "Pay?").await?;
            Err(Error::outcome_unknown("The bank did not reply."))
        }

        let fleet = backend.fleet(|server| server.tool(Tool::new("t", pay).notice_repeats(true)));
        for version in BOTH_ERAS {
            let (client, arguments) = (fleet.client(version), json!({"version": version.as_str()}));
            let asked = client.begin("t", &arguments).await;
            for _ in 0..2 {
                assert_has(
                    asked.answer([Answer::yes()]).await.failure(),
                    &["The bank did not reply. Its outcome is unknown"],
                );
            }
            assert_has(client.begin("t", &arguments).await.question().message(), &["may already have run"]);
        }
    }
);

#[tokio::test]
async fn an_error_from_json_is_a_json_rpc_error_even_from_a_tool_and_anything_else_is_masked() {
    let fail = |Args(error): Args<Value>| async { Err::<(), _>(Error::from_json(&raw(error))) };
    let fleet = Fleet::new(1, || Server::builder("test", "1").tool(Tool::new("t", fail)));
    for client in BOTH_ERAS.map(|version| fleet.client(version)) {
        let error = json!({"code": 7, "message": "No", "data": [1]});
        assert_eq!(client.begin("t", &error).await.error(), Some(&error));
        assert_has(client.begin("t", json!({"code": "secret"})).await.failure(), &["internal error"]);
    }
}

#[tokio::test]
async fn a_question_from_json_needs_its_capability_and_must_be_a_question() {
    async fn ask(Args(request): Args<Value>, ctx: Context) -> Result<String> {
        Ok(ctx.ask("q", Elicit::from_json(&raw(request))).await?.to_string())
    }

    let fleet = Fleet::new(1, || Server::builder("test", "1").tool(Tool::new("t", ask)));
    let (client, roots) = (fleet.client(MODERN), json!({"method": "roots/list", "x": 1}));
    let asked = client.with_capabilities([Capability::Roots]).begin("t", &roots).await;
    assert_eq!(asked.question().method(), "roots/list");
    assert_eq!(client.with_capabilities([Capability::Form]).begin("t", &roots).await.error_code(), Some(-32021));
    for other in [json!({"method": "tools/call"}), json!({"method": "roots/list", "params": 1}), json!({})] {
        assert_has(client.begin("t", other).await.failure(), &["it is no request for elicitation, sampling or roots"]);
    }
}
