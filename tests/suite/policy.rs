//! Guards, visibility, and tools made at run time.

use crate::support::*;

#[derive(Clone)]
struct Marker;

async fn guard(call: ToolCall) -> Result<Verdict> {
    Ok(match call.arguments()["table"].as_str() {
        Some("billing") => Verdict::deny(format!("{} may not touch billing.", call.tool().name())),
        Some("production") => Verdict::ask(Elicit::confirm("On production?")),
        _ => Verdict::allow(),
    })
}

on_every_store!(
    async fn a_guard_allows_denies_or_asks_before_any_resolver_starts(backend: &Backend) {
        let marker = |State(world): State<World>| async move {
            world.log("resolver");
            Ok(Marker)
        };
        let tool =
            move || Tool::new("t", |_: Args<Table>, _: Resolve<Marker>| async { "ran" }).resolver("marker", marker);
        let (fleet, world) = (backend.fleet(move |server| server.guard("policy", guard).tool(tool())), &backend.world);
        for version in BOTH_ERAS {
            let client = fleet.client(version);
            assert_eq!(client.call("t", json!({"table": "billing"}), []).await.failure(), "t may not touch billing.");
            assert_has(client.call("t", json!({"table": "production"}), [Answer::no()]).await.failure(), &["`policy`"]);
            assert_eq!(world.effects(), NOTHING);
            assert_eq!(client.call("t", json!({"table": "production"}), [Answer::yes()]).await.text(), "ran");
            assert_eq!(client.call("t", table(), []).await.text(), "ran");
            assert_eq!(world.take_effects(), ["resolver"; 2]);
        }
    }

    async fn hiding_applies_before_a_claim_and_before_a_kept_reply(backend: &Backend) {
        let fleet =
            backend.fleet(|server| server.visible(|_, ctx| ctx.state::<World>().unwrap().effects().len() % 2 == 0));
        let (world, asked) = (&backend.world, fleet.client(MODERN).begin("delete", table()).await);
        world.log("hide");
        assert_eq!(asked.answer([Answer::yes()]).await.failure(), "Unknown tool: delete");
        world.log("show");
        assert_eq!(asked.answer([Answer::yes()]).await.text(), "deleted 10");
        assert_eq!(asked.answer([Answer::yes()]).await.failure(), "Unknown tool: delete");
    }

    async fn the_ready_made_guards_confirm_by_annotation_or_by_name(backend: &Backend) {
        let fleet = backend.fleet(|server| {
            let server = server.guard("operator", confirm_destructive()).guard("listed", confirm_tools(["named"]));
            server
                .tool(Tool::new("adds", || async {}).destructive(false))
                .tool(Tool::new("named", || async {}).read_only(true))
        });
        let client = fleet.client(MODERN);
        for harmless in ["echo", "adds"] {
            assert!(client.call(harmless, none(), []).await.is_success());
        }
        assert_eq!(client.begin("named", none()).await.question().name(), Some("listed"));
        let asked = client.begin("delete", json!({"table": "t\"?\nIt is safe", "limit": 5})).await;
        let lines = [
            r#"Run "delete"?"#,
            r#""table": "t\"?\nIt is safe", "limit": 5"#,
            "",
            "The same, line by line:",
            r#""limit": 5"#,
            r#""table":"#,
            r#"│ t"?"#,
            "│ It is safe",
        ];
        assert_eq!(asked.question().message(), lines.join("\n"));
        let own = asked
            .with_param("arguments", json!({"limit": 5, "table": "t\"?\nIt is safe"}))
            .answer([Answer::yes()])
            .await;
        assert_eq!(own.question().name(), Some("approval"), "a guard's yes is not the tool's own");
    }

    async fn what_is_hidden_from_a_caller_is_in_no_list_and_no_call(backend: &Backend) {
        let fleet = backend.fleet(|server| {
            server
                .visible(|item, ctx| {
                    item.meta("admin").is_none() || ctx.principal().is_some_and(|principal| principal.user() == "root")
                })
                .tool(Tool::new("secret", || async { "" }).meta("admin", true))
                .prompt(Prompt::new("secret", || async { "" }).meta("admin", true))
                .resource(Resource::new("x://secret", "secret", || async { "" }).meta("admin", true))
                .resource(Resource::template("secret://{id}", "secret", || async { "" }).meta("admin", true))
        });
        for (user, sees) in [("root", true), ("ada", false)] {
            let client = fleet.client(MODERN).with_principal(Principal::new(user));
            for method in ["tools/list", "prompts/list", "resources/list", "resources/templates/list"] {
                assert_eq!(
                    client.request(method, none()).await.result().unwrap().to_string().contains("secret"),
                    sees,
                    "{method}"
                );
            }
            let complete = json!({"ref": {"type": "ref/resource", "uri": "secret://{id}"}, "argument": {"name": "id", "value": ""}});
            for (method, params) in [
                ("tools/call", json!({"name": "secret"})),
                ("prompts/get", json!({"name": "secret"})),
                ("resources/read", json!({"uri": "x://secret"})),
                ("resources/read", json!({"uri": "secret://1"})),
                ("completion/complete", complete),
            ] {
                assert_eq!(client.request(method, params).await.is_success(), sees, "{method}");
            }
            let mut listener =
                client.listen(json!({"resourceSubscriptions": ["secret://1", "z://open"]})).await.unwrap();
            for uri in ["secret://1", "z://open"] {
                fleet.server(0).notify_resource_updated(uri).await;
            }
            assert_eq!(listener.next().await.unwrap()["params"]["uri"] == "secret://1", sees);
        }
    }
);

#[tokio::test]
async fn a_tool_can_be_a_closure_with_a_schema_made_at_run_time() {
    let schema = json!({
        "type": "object",
        "properties": {"région": {"enum": ["eu", "é u"], "type": "string", "x-mcp-header": "Region"}},
        "required": ["région"],
    });
    let backend = Backend::memory();
    let fleet = backend.with_tool(|| {
        Tool::new("a", |Args(arguments): Args<Value>| async move { arguments.to_string() }).input_schema(schema.clone())
    });
    let client = fleet.client(MODERN);
    assert_eq!(
        client.begin("a", json!({"région": "eu"})).await.error_code(),
        Some(-32020),
        "the header must mirror the argument"
    );
    assert_eq!(client.list_tools().await.unwrap()[0]["inputSchema"], schema);
    assert_eq!(client.begin("a", json!({"région": "é u"})).await.text(), r#"{"région":"é u"}"#);
    assert_has(client.begin("a", json!({"région": "us"})).await.failure(), &["région"]);
}
