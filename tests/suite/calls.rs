//! A call is a log: handles, claims, duplicates and errors.

use std::time::Duration;

use crate::support::*;

on_every_store!(
    async fn an_approval_runs_the_tool_on_every_version(backend: &Backend) {
        let fleet = backend.fleet(|server| server);
        for version in ASKABLE {
            let asked = fleet.client(version).on(0).begin("delete", table()).await;
            assert_eq!(asked.question().message(), "Delete 10 rows?");
            assert_eq!(backend.world.effects(), NOTHING);
            assert_eq!(asked.on(1).answer([Answer::yes()]).await.text(), "deleted 10");
            assert_eq!(backend.world.take_effects(), ["delete t"]);
        }
    }

    async fn another_replica_resumes_when_the_first_is_dead(backend: &Backend) {
        let fleet = backend.fleet(|server| server);
        let asked = fleet.client(MODERN).on(0).begin("delete", table()).await;
        fleet.kill(0);
        assert_eq!(asked.on(1).answer([Answer::yes()]).await.text(), "deleted 10");
    }

    async fn duplicates_wait_for_the_one_run_whatever_they_answer(backend: &Backend) {
        let (fleet, world) = (backend.fleet(|server| server), &backend.world);
        let asked = fleet.client(MODERN).begin("slow", none()).await;
        let mut sent = vec![in_background(&asked, Answer::yes())];
        world.has_logged("begin").await;
        sent.extend([Answer::yes(), Answer::decline(), Answer::silent()].map(|answer| in_background(&asked, answer)));
        world.has_seen("Duplicate", 3).await;
        world.open_gate();
        for reply in sent {
            assert_eq!(reply.await.unwrap().text(), "done");
        }
        assert_eq!(world.effects(), ["begin", "end"]);
    }

    async fn a_refusal_is_final(backend: &Backend) {
        let fleet = backend.fleet(|server| server);
        for (refusal, word) in
            [(Answer::no(), "\"No\""), (Answer::decline(), "client declined"), (Answer::cancel(), "cancelled")]
        {
            let asked = fleet.client(MODERN).begin("delete", table()).await;
            let refused = asked.answer([refusal]).await;
            assert_has(refused.failure(), &[word, "`approval`", "`delete`"]);
            assert_eq!(asked.answer([Answer::yes()]).await.result(), refused.result());
        }
        assert_eq!(backend.world.effects(), NOTHING);
    }

    async fn an_answer_counts_only_for_a_question_that_this_call_asked(backend: &Backend) {
        let fleet = backend.fleet(|server| server);
        let asked = fleet.client(MODERN).begin("delete", table()).await;
        let new_call = asked.with_param("requestState", ()).answer([Answer::yes()]).await;
        assert!(new_call.question() == asked.question() && new_call.handle() != asked.handle());
        let other = json!({"other": {"action": "accept", "content": {"confirm": "yes"}}});
        assert!(asked.with_param("inputResponses", other).answer([Answer::yes()]).await.is_waiting());
        assert_eq!(backend.world.effects(), NOTHING);
    }

    async fn every_mismatch_gets_one_error_and_leaves_the_call_to_its_owner(backend: &Backend) {
        let (fleet, world) = (backend.fleet(|server| server), &backend.world);
        let ada = Principal::new("ada").with_client("app").with_tenant("acme");
        let client = fleet.client(MODERN).with_principal(ada.clone());
        let asked = client.begin("delete", json!({"table": "t", "extra": {"a": 1, "b": 2}})).await;
        let elsewhere = |name: &'static str, revision: &'static str| {
            let (world, tool) = (world.clone(), move || Tool::new("delete", || async { "ran" }).revision(revision));
            let observing = move || {
                Server::builder(name, "1").tool(tool()).observe({
                    let world = world.clone();
                    move |event| world.log(format!("{:?}", event.kind()))
                })
            };
            Fleet::with_store(1, backend.store.clone(), observing)
        };
        let (renamed, revised) = (elsewhere("other", "1"), elsewhere("test", "2"));
        let handle = asked.handle().unwrap();
        let mistyped = format!("{}{}", &handle[..31], if handle.ends_with('A') { 'B' } else { 'A' });
        world.take_events();
        let mut errors = Vec::new();
        for (attempt, cause) in [
            (asked.by(&fleet.client(MODERN)), "OtherPrincipal"),
            (
                asked.by(&client.with_principal(Principal::new("bob").with_client("app").with_tenant("acme"))),
                "OtherPrincipal",
            ),
            (asked.by(&client.with_principal(ada.clone().with_client("other"))), "OtherPrincipal"),
            (asked.by(&client.with_principal(ada.clone().with_tenant("other"))), "OtherPrincipal"),
            (asked.with_param("name", "slow"), "OtherItem"),
            (asked.with_param("arguments", table()), "OtherArguments"),
            (asked.with_param("arguments", json!({"table": 7})), "OtherArguments"),
            (asked.with_param("requestState", mistyped), "UnknownHandle"),
            (asked.with_param("requestState", "é".repeat(1000)), "UnknownHandle"),
            (asked.with_param("requestState", ""), "UnknownHandle"),
            (asked.by(&renamed.client(MODERN).with_principal(ada.clone())), "OtherServer"),
            (asked.by(&revised.client(MODERN).with_principal(ada.clone())), "OtherRevision"),
        ] {
            errors.push(attempt.answer([Answer::yes()]).await.error().cloned().unwrap());
            assert_eq!([world.take_events(), world.take_effects()].concat(), [format!("Refused({cause})")]);
        }
        assert!(errors.iter().all(|error| *error == errors[0] && error["code"] == -32602));
        let reordered = json!({"extra": {"b": 2.0, "a": 1}, "table": "t"});
        assert_eq!(asked.with_param("arguments", reordered).answer([Answer::yes()]).await.text(), "deleted 10");
    }

    async fn a_question_expires(backend: &Backend) {
        let fleet = backend.fleet(|server| server.ttl(Duration::from_millis(30)));
        let asked = fleet.client(MODERN).begin("delete", table()).await;
        until(async || backend.store.entries(&backend.store.key("call"), 0).await.unwrap().is_empty()).await;
        assert_eq!(asked.answer([Answer::yes()]).await.error_code(), Some(-32602));
        assert_eq!(backend.world.effects(), NOTHING);
    }

    async fn no_question_costs_no_round_trip_and_one_costs_four(backend: &Backend) {
        let fleet = backend.fleet(|server| server);
        backend.world.set_rows(0);
        let cost = async |tool, answers: &[Answer]| {
            backend.store.state().round_trips = 0;
            assert!(fleet.client(MODERN).on(0).call(tool, table(), answers.to_vec()).await.is_success());
            backend.store.state().round_trips
        };
        assert_eq!(cost("pay_once", &[]).await, 0);
        backend.world.set_rows(10);
        // A replica's first question may have to learn the store's epoch.
        assert!(cost("pay_once", &[Answer::yes()]).await <= 5);
        assert_eq!(cost("pay_once", &[Answer::yes()]).await, 4);
    }

    async fn the_store_holds_neither_the_handle_nor_a_secret_result(backend: &Backend) {
        let mint = |_: Args<Table>, _: Resolve<Confirmed>, ctx: Context| async move {
            ctx.step("mint", |_| async { Ok("hunter2".to_owned()) }).await
        };
        let fleet = backend.with_tool(move || Tool::new("mint", mint).secret_result());
        let asked = fleet
            .client(MODERN)
            .with_principal(Principal::new("ada"))
            .begin("mint", json!({"table": "salaries"}))
            .await;
        assert_eq!(asked.answer([Answer::yes()]).await.text(), "hunter2");
        assert_has(asked.answer([Answer::yes()]).await.failure(), &["already ran", "succeeded"]);
        let stored = backend.store.dump().await;
        assert_has(&stored, &["mint", "ada", "salaries"]);
        assert!(["hunter2", &asked.handle().unwrap()[..20]].iter().all(|secret| !stored.contains(secret)));
    }

    async fn a_disconnect_shows_in_the_context_and_drops_nothing(backend: &Backend) {
        let (fleet, world) = (backend.with_tool(|| Tool::new("patient", patient)), &backend.world);
        let asked = fleet.client(MODERN).begin("patient", none()).await;
        let sent = in_background(&asked, Answer::yes());
        world.has_logged("begin").await;
        sent.abort();
        assert_eq!(asked.answer([Answer::yes()]).await.text(), "finished anyway");
        assert_eq!(world.effects(), ["begin"]);
    }

    async fn a_panic_is_a_recorded_and_masked_error(backend: &Backend) {
        async fn crash(_: Resolve<Confirmed>, State(world): State<World>) -> String {
            world.log("begin");
            panic!("the password is hunter2")
        }
        let fleet = backend.with_tool(|| Tool::new("crash", crash));
        let asked = fleet.client(MODERN).begin("crash", none()).await;
        let crashed = asked.answer([Answer::yes()]).await;
        assert_eq!(crashed.error_code(), None);
        let message = crashed.failure();
        assert!(message.contains("call id") && !message.contains("hunter2"), "{message}");
        assert_eq!(asked.answer([Answer::yes()]).await.failure(), message);
        assert_eq!(backend.world.effects(), ["begin"]);
    }

    async fn an_observer_sees_the_calls_story(backend: &Backend) {
        let fleet = backend.fleet(|server| {
            let world = backend.world.clone();
            server.observe(|_| panic!("a broken observer stops nothing")).observe(move |event| {
                world.log(format!(
                    "{} {} {}",
                    event.item().name(),
                    event.principal().unwrap().user(),
                    event.call_id().unwrap()
                ));
            })
        });
        let asked = fleet.client(MODERN).with_principal(Principal::new("ada")).begin("delete", table()).await;
        asked.answer([Answer::no()]).await.failure();
        asked.answer([Answer::yes()]).await.failure();
        let story = [
            r#"Asked { question: "approval" }"#,
            r#"Answered { question: "approval", action: Declined }"#,
            "Finished { failed: true }",
            "Duplicate",
        ];
        assert_eq!(backend.world.take_events(), story);
        let subjects = backend.world.effects();
        assert!(
            subjects.len() == 4
                && subjects.iter().all(|subject| *subject == subjects[0] && subject.starts_with("delete ada "))
        );
    }

    async fn arguments_that_do_not_fit_are_named_before_anyone_is_asked(backend: &Backend) {
        let fleet = backend
            .with_tool(|| Tool::new("page", |Args(page): Args<Page>, _: Resolve<Confirmed>| async move { Json(page) }));
        let client = fleet.client(MODERN);
        for (arguments, field) in [
            (none(), "size"),
            (json!({"size": "x"}), "size"),
            (json!({"size": 101}), "size"),
            (json!({"size": 1, "tags": [2]}), "tags[0]"),
        ] {
            let refused = client.begin("page", arguments).await;
            assert_eq!(refused.result().unwrap()["isError"], true);
            assert_has(refused.failure(), &[field]);
        }
        let done = client.call("page", json!({"size": 3.0, "approval": true}), [Answer::yes()]).await;
        assert_eq!(done.result().unwrap()["structuredContent"], json!({"size": 3, "tags": null}));
    }

    async fn a_client_that_cannot_be_asked_is_refused_and_can_call_what_does_not_ask(backend: &Backend) {
        let fleet = backend.fleet(|server| server);
        let refusal = fleet.client(MODERN).with_capabilities([Capability::Url]).call("delete", table(), []).await;
        assert_eq!(refusal.error_code(), Some(-32021));
        assert_eq!(refusal.error().unwrap()["data"], json!({"requiredCapabilities": {"elicitation": {"form": {}}}}));
        let old = [ProtocolVersion::V2025_03_26, ProtocolVersion::V2024_11_05].map(|version| fleet.client(version));
        for client in old.into_iter().chain([fleet.client(LEGACY).with_capabilities([])]) {
            let refusal = client.call("delete", table(), []).await;
            assert!(refusal.result().is_some());
            assert_has(refusal.failure(), &["elicitation", "`approval`"]);
            assert_eq!(client.call("echo", none(), []).await.text(), "echo");
        }
        assert_eq!(backend.world.effects(), NOTHING);
        for version in ASKABLE {
            let bare = fleet.client(version).with_raw_capabilities(json!({"elicitation": {}}));
            assert!(bare.call("delete", table(), [Answer::yes()]).await.is_success());
        }
    }
);

async fn patient(_: Resolve<Confirmed>, State(world): State<World>, ctx: Context) -> &'static str {
    world.log("begin");
    ctx.cancelled().await;
    tokio::task::yield_now().await;
    "finished anyway"
}

#[tokio::test]
async fn only_an_error_written_for_the_client_is_shown() {
    let (traces, backend) = (Traces::capture(), Backend::memory());
    let fleet = backend.fleet(|server| {
        server
            .map_error(|error| error.downcast_ref::<std::num::ParseIntError>().map(|_| "Not a number.".into()))
            .tool(Tool::new("shown", || async { Err::<(), _>(Error::new("Out of stock.")) }))
            .tool(Tool::new("masked", || async { Err::<(), Error>(std::io::Error::other("disk /dev/secret").into()) }))
            .tool(Tool::new("mapped", || async { Ok("x".parse::<u8>()?.to_string()) }))
    });
    let client = fleet.client(MODERN);
    assert_eq!(client.call("shown", none(), []).await.failure(), "Out of stock.");
    assert_eq!(client.call("mapped", none(), []).await.failure(), "Not a number.");
    let masked = client.call("masked", none(), []).await.failure();
    let id = masked.trim_end_matches('.').rsplit(' ').next().unwrap();
    assert!(!masked.contains("secret"));
    assert!(traces.text().lines().any(|line| line.contains(id) && line.contains("disk /dev/secret")));
}

#[tokio::test]
async fn traces_name_the_call_on_every_replica_and_hold_no_handle_or_answer() {
    let (traces, backend) = (Traces::capture(), Backend::memory());
    let fleet = backend.with_tool(|| {
        Tool::new("ask", |ctx: Context| async move {
            tracing::info!("inside the handler");
            ctx.elicit::<String>("pin", "PIN?").await.map(|_| ctx.call_id().unwrap().to_owned())
        })
    });
    let asked = fleet.client(MODERN).on(0).begin("ask", none()).await;
    asked.with_param("arguments", table()).answer([Answer::accept("hunter2")]).await.failure();
    let id = asked.on(1).answer([Answer::accept("hunter2")]).await.text();
    fleet.client(LEGACY).call("ask", none(), [Answer::accept("hunter2")]).await.text();
    let text = traces.text();
    assert_eq!(text.lines().filter(|line| line.contains(&id) && line.contains("inside the handler")).count(), 2);
    assert_has(&text, &["OtherArguments"]);
    assert!(!text.contains("hunter2") && !text.contains(asked.handle().unwrap()));
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Page {
    #[schemars(range(max = 100))]
    size: u32,
    tags: Option<Vec<String>>,
}

#[tokio::test]
async fn a_tool_is_listed_with_its_metadata_and_only_its_args() {
    let handler =
        |Args(page): Args<Page>, _: Resolve<Confirmed>, _: State<World>, _: Context| async move { Json(page) };
    let backend = Backend::memory();
    let fleet = backend.with_tool(move || {
        let icon = Icon::new("https://example.com/a.png").mime_type("image/png").sizes(["48x48"]);
        Tool::new("a", handler)
            .title("A")
            .description("Pages")
            .destructive(true)
            .idempotent(true)
            .open_world(false)
            .icon(icon)
            .meta("team", "x")
    });
    let listed = &fleet.client(MODERN).list_tools().await.unwrap()[0];
    let size = json!({"type": "integer", "minimum": 0, "maximum": 100});
    let properties = json!({"size": size, "tags": {"type": ["array", "null"], "items": {"type": "string"}}});
    let plain = json!({"size": size, "tags": {"type": "array", "items": {"type": "string"}}});
    let expected = json!({
        "name": "a", "title": "A", "description": "Pages", "_meta": {"team": "x"},
        "inputSchema": {"type": "object", "properties": plain, "required": ["size"]},
        "outputSchema": {"type": "object", "properties": properties, "required": ["size", "tags"]},
        "annotations": {"destructiveHint": true, "idempotentHint": true, "openWorldHint": false},
        "icons": [{"src": "https://example.com/a.png", "mimeType": "image/png", "sizes": ["48x48"]}],
    });
    assert_eq!(*listed, expected);
}
