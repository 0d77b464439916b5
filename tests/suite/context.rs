//! The context, lifespans, prompts and resources.

use std::time::Duration;

use crate::support::*;

#[derive(Deserialize, JsonSchema)]
struct Report {
    /// The report's number.
    id: u32,
    draft: Option<bool>,
}

async fn hello(ctx: Context) -> Result<String> {
    Ok(format!("hello {}", ctx.elicit::<String>("name", "Name?").await?))
}

async fn read(client: &Client, uri: &str) -> Round {
    client.request("resources/read", json!({"uri": uri})).await
}

#[tokio::test]
async fn the_context_describes_the_request() {
    let describe = |ctx: Context| async move {
        let (headers, extensions) = (ctx.headers().unwrap(), ctx.extensions().unwrap());
        assert_eq!(extensions.get::<Principal>(), ctx.principal());
        assert!(ctx.client_supports(Capability::Roots) && !ctx.client_supports(Capability::Form));
        Json(json!({
            "id": ctx.request_id(), "version": ctx.protocol_version().as_str(),
            "client": [ctx.client_name(), ctx.client_version()], "capabilities": ctx.client_capabilities(),
            "user": ctx.principal().map(Principal::user), "meta": ctx.meta()["trace"],
            "header": headers["x-user"].to_str().ok(), "rows": ctx.state::<World>().map(World::rows),
        }))
    };
    let backend = Backend::memory();
    let fleet = backend.with_tool(move || Tool::new("t", describe));
    for version in BOTH_ERAS {
        let client = fleet
            .client(version)
            .with_name("host", "2")
            .with_capabilities([Capability::Roots])
            .with_meta("trace", "abc");
        let client = client
            .with_header("x-user".parse().unwrap(), "root".parse().unwrap())
            .with_principal(Principal::new("ada"));
        let expected = json!({
            "id": 1, "version": version.as_str(), "client": ["host", "2"], "capabilities": {"roots": {}},
            "user": "ada", "meta": "abc", "header": "root", "rows": 10,
        });
        assert_eq!(client.call("t", none(), []).await.result().unwrap()["structuredContent"], expected);
    }
}

#[tokio::test]
async fn progress_needs_a_token_and_never_goes_backwards_within_a_request() {
    let handler = |ctx: Context| async move {
        for progress in [1.0, 3.0, 2.0, f64::NAN] {
            ctx.report_progress(progress, Some(4.0), Some("working")).await;
        }
        ctx.confirm("approval", "Go on?").await?;
        ctx.report_progress(4.0, Some(4.0), None).await;
        Ok(())
    };
    let backend = Backend::memory();
    let fleet = backend.with_tool(move || Tool::new("t", handler));
    for (client, expected) in [
        (fleet.client(MODERN), &[][..]),
        (fleet.client(MODERN).with_meta("progressToken", 7), &[1.0, 3.0, 1.0, 3.0, 4.0]),
        (fleet.client(LEGACY).with_meta("progressToken", "p"), &[1.0, 3.0, 4.0]),
    ] {
        assert!(client.call("t", none(), [Answer::yes()]).await.is_success());
        let progress: Vec<_> =
            client.notifications().iter().map(|notice| notice["params"]["progress"].as_f64().unwrap()).collect();
        assert_eq!(progress, expected);
    }
}

#[tokio::test]
async fn log_messages_follow_the_level_that_the_client_wants() {
    let handler = |ctx: Context| async move {
        for level in [LogLevel::Debug, LogLevel::Info, LogLevel::Error] {
            ctx.log(level, "text").await;
        }
    };
    let backend = Backend::memory();
    let fleet = backend.with_tool(move || Tool::new("t", handler));
    let quiet = fleet.client(LEGACY);
    assert!(quiet.on(0).request("logging/setLevel", json!({"level": "warning"})).await.is_success());
    let modern = fleet.client(MODERN);
    for (client, count) in [
        (quiet, 1),
        (fleet.client(LEGACY), 2),
        (modern.with_meta("io.modelcontextprotocol/logLevel", "debug"), 3),
        (modern, 0),
    ] {
        assert!(client.on(1).call("t", none(), []).await.is_success());
        assert_eq!(client.notifications().len(), count);
    }
}

#[tokio::test]
async fn a_lifespan_starts_before_the_first_request_and_stops_after_the_last_round() {
    let (backend, attempts) = (Backend::memory(), World::default());
    let world = &backend.world;
    let fleet = backend.fleet(|server| {
        let (starting, stopping, attempts) = (world.clone(), world.clone(), attempts.clone());
        let start = move || {
            attempts.log("attempt");
            let fails = attempts.effects().len() == 1;
            starting.log("start");
            async move { if fails { Err(Error::new("not yet")) } else { Ok(7_u8) } }
        };
        let stop = move |pool: u8| {
            stopping.log(format!("stop {pool}"));
            async {}
        };
        server.lifespan(start, stop).tool(Tool::new("pool", |State(pool): State<u8>| async move { pool.to_string() }))
    });
    let (server, client) = (fleet.server(0), fleet.client(MODERN).on(0));
    assert_has(server.start().await.unwrap_err().to_string(), &["u8", "not yet"]);
    assert_eq!(client.call("pool", none(), []).await.text(), "7");
    let running = in_background(&client.begin("slow", none()).await, Answer::yes());
    world.has_logged("begin").await;
    tokio::join!(server.shutdown(), async { world.open_gate() });
    assert_eq!(running.await.unwrap().text(), "done");
    assert_eq!(world.effects(), ["start", "start", "begin", "end", "stop 7"]);
}

#[tokio::test]
async fn a_handler_reads_resources_as_its_client_would() {
    let reader = |Args(uri): Args<Table>, ctx: Context| async move {
        Ok(ctx.read_resource(&uri.table).await?[0].as_text().unwrap().to_owned())
    };
    let backend = Backend::memory();
    let fleet =
        backend.fleet(move |server| {
            server
                .tool(Tool::new("read", reader))
                .visible(|item, _| item.name() != "x://hidden")
                .resource(Resource::new("x://hidden", "hidden", || async { "hidden" }))
                .resource(Resource::new("x://asks", "asks", hello))
                .resource(Resource::new("x://loop", "loop", |ctx: Context| async move {
                    ctx.read_resource("x://loop").await
                }))
                .resource(Resource::template("x://report/{id}", "report", |Args(report): Args<Report>| async move {
                    report.id.to_string()
                }))
        });
    let call = async |uri: &str| fleet.client(MODERN).call("read", json!({"table": uri}), []).await;
    assert_eq!(call("x://report/7").await.text(), "7");
    assert_has(call("x://asks").await.failure(), &["`name`", "x://asks", "cannot ask"]);
    assert_has(call("x://hidden").await.failure(), &["not found"]);
    assert_has(call("x://loop").await.failure(), &["limit"]);
}

on_every_store!(
    async fn prompts_and_resources_ask_and_a_refusal_is_a_json_rpc_error(backend: &Backend) {
        let fleet = backend.fleet(|server| {
            server
                .prompt(Prompt::new("p", hello))
                .resource(Resource::template("x://{id}", "x", hello).cache_for(Duration::from_secs(9)))
        });
        for version in ASKABLE {
            for (method, params) in [("prompts/get", json!({"name": "p"})), ("resources/read", json!({"uri": "x://1"}))]
            {
                let client = fleet.client(version);
                let asked = client.request(method, params.clone()).await;
                let done = asked.answer([Answer::accept("Ada")]).await;
                assert_eq!(done.text(), "hello Ada");
                assert_eq!(asked.answer([Answer::accept("Bob")]).await.result(), done.result());
                assert!(
                    done.result().unwrap()["ttlMs"].as_u64().unwrap_or(0) == 0
                        && done.result().unwrap()["cacheScope"] != "public"
                );
                assert!(client.request(method, params).await.answer([Answer::decline()]).await.error().is_some());
            }
        }
        let asked = read(&fleet.client(MODERN), "x://1").await;
        assert_eq!(asked.with_param("uri", "x://2").answer([Answer::accept("Ada")]).await.error_code(), Some(-32602));
    }

    async fn a_prompts_arguments_are_listed_parsed_and_completed(backend: &Backend) {
        let fleet =
            backend.fleet(|server| {
                let prompt = Prompt::new("p", |Args(report): Args<Report>| async move {
                    format!("{} {:?}", report.id, report.draft)
                });
                server.prompt(prompt.complete("id", |completion, _| async move {
                    Ok((0..150)
                        .map(|n| format!("{}{}{n}", completion.argument("draft").unwrap(), completion.typed()))
                        .collect())
                }))
            });
        let client = fleet.client(MODERN);
        let listed = client.request("prompts/list", none()).await;
        let arguments = json!([
            {"name": "id", "description": "The report's number.", "required": true},
            {"name": "draft", "required": false},
        ]);
        assert_eq!(listed.result().unwrap()["prompts"][0]["arguments"], arguments);
        let get =
            async |arguments: Value| client.request("prompts/get", json!({"name": "p", "arguments": arguments})).await;
        assert_eq!(get(json!({"id": " 7", "draft": "True"})).await.text(), "7 Some(true)");
        assert_eq!(get(json!({"id": "7", "draft": ""})).await.text(), "7 None");
        assert_eq!(get(json!({"id": "seven"})).await.error_code(), Some(-32602));

        let request = json!({
            "ref": {"type": "ref/prompt", "name": "p"},
            "argument": {"name": "id", "value": "x"},
            "context": {"arguments": {"draft": "d"}},
        });
        let completed = client.request("completion/complete", request).await;
        let completion = &completed.result().unwrap()["completion"];
        assert_eq!(
            (&completion["values"][99], &completion["values"][100], &completion["hasMore"]),
            (&json!("dx99"), &Value::Null, &json!(true))
        );
    }

    async fn cache_hints_are_never_public_for_what_depends_on_the_caller(backend: &Backend) {
        let offer = |server: ServerBuilder| {
            server
                .instructions("Be careful.")
                .cache_lists_for(Duration::from_secs(5))
                .resource(Resource::new("x://plain", "plain", || async { "" }).cache_for(Duration::from_secs(9)))
                .resource(Resource::new("x://own", "own", |_: Context| async { "" }))
        };
        let (open, filtered) = (backend.fleet(offer), backend.fleet(|server| offer(server).visible(|_, _| true)));
        let hints = |round: Round| {
            (round.result().unwrap()["ttlMs"].as_u64().unwrap(), round.result().unwrap()["cacheScope"] == "public")
        };
        let signed_in = open.client(MODERN).with_principal(Principal::new("ada"));
        for (client, public) in [(open.client(MODERN), true), (signed_in, false), (filtered.client(MODERN), false)] {
            for method in
                ["server/discover", "tools/list", "prompts/list", "resources/list", "resources/templates/list"]
            {
                assert_eq!(hints(client.request(method, none()).await), (5000, public), "{method}");
            }
            assert_eq!(hints(read(&client, "x://plain").await), (9000, public));
            assert_eq!(hints(read(&client, "x://own").await), (0, false));
        }
        assert_eq!(
            open.client(MODERN).request("server/discover", none()).await.result().unwrap()["instructions"],
            "Be careful."
        );
    }
);

#[tokio::test]
async fn a_uri_goes_to_its_resource_or_the_closest_template() {
    let echo = |Args(variables): Args<Value>| async move { variables.to_string() };
    let backend = Backend::memory();
    let fleet = backend.fleet(move |server| {
        server
            .resource(Resource::new("x://a/fixed", "fixed", || async { vec![0_u8, 255] }).mime_type("a/b"))
            .resource(Resource::template("x://a/{name}", "one", echo))
            .resource(Resource::template("x://{+path}", "any", echo))
            .resource(Resource::template("gone://{id}", "gone", || async { Err::<String, _>(Error::not_found()) }))
    });
    let client = fleet.client(MODERN);
    assert_eq!(
        read(&client, "x://a/fixed").await.result().unwrap()["contents"],
        json!([{"uri": "x://a/fixed", "mimeType": "a/b", "blob": "AP8="}])
    );
    assert_eq!(read(&client, "x://a/caf%C3%A9 é").await.text(), r#"{"name":"café é"}"#);
    assert_eq!(read(&client, "x://a/b/c").await.text(), r#"{"path":"a/b/c"}"#);
    for (version, code) in [(MODERN, -32602), (LEGACY, -32002)] {
        for uri in ["y://nothing", "gone://1"] {
            let error = read(&fleet.client(version), uri).await.error().cloned().unwrap();
            assert_eq!((&error["code"], &error["data"]["uri"]), (&json!(code), &json!(uri)));
        }
    }
}

#[tokio::test]
async fn results_cover_every_content_type() {
    let everything = || async {
        let embedded = Content::resource("x://1", ResourceContent::text("t").with_mime_type("text/plain"));
        let blocks = [
            "hi".into(),
            Content::image([1], "image/png"),
            Content::audio([2], "audio/wav"),
            embedded,
            Content::resource_link("x://2", "two"),
        ];
        ToolOutput::new(blocks).structured(json!({"a": 1})).meta("k", 1).error()
    };
    let backend = Backend::memory();
    let fleet = backend.with_tool(move || Tool::new("t", everything));
    let expected = json!({"isError": true, "structuredContent": {"a": 1}, "_meta": {"k": 1}, "content": [
        {"type": "text", "text": "hi"},
        {"type": "image", "data": "AQ==", "mimeType": "image/png"},
        {"type": "audio", "data": "Ag==", "mimeType": "audio/wav"},
        {"type": "resource", "resource": {"uri": "x://1", "mimeType": "text/plain", "text": "t"}},
        {"type": "resource_link", "uri": "x://2", "name": "two"},
    ]});
    assert_eq!(fleet.client(LEGACY).call("t", none(), []).await.result(), Some(&expected));
}
