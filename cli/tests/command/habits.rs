//! `list` and `call`, against servers with the habits that real ones have.

use test_servers::{
    scripted::{Heard, Scripted, Step, say, status},
    until,
};

use super::*;

async fn stdio(server: &Scripted) -> String {
    format!("--stdio '{}'", server.command().await)
}

async fn http(server: &Scripted) -> String {
    format!("--url {}", server.url().await)
}

/// A modern server that asks with this form, and then gives back the answer.
fn asking(form: Value) -> Scripted {
    Scripted::modern().on("tools/call", move |heard| match heard.params().get("inputResponses") {
        Some(responses) => vec![heard.text(&responses["q"].to_string())],
        None => {
            let question =
                json!({"method": "elicitation/create", "params": {"message": "Sure?", "requestedSchema": form}});
            vec![heard.result(json!({"resultType": "input_required", "inputRequests": {"q": question}}))]
        }
    })
}

#[tokio::test]
async fn a_failure_says_what_the_server_wants_or_what_is_wrong_with_its_reply() {
    let world = World::new();
    type Habit = fn(&Heard) -> Vec<Step>;
    let cases: [(Habit, _, _); 6] = [
        (|heard| vec![heard.result(json!({"resultType": "deferred"}))], 2, "`resultType` is \"deferred\""),
        (|heard| vec![heard.error(-32022, json!({"supported": ["2027-01-01"]}))], 1, "The server offers 2027-01-01"),
        (
            |heard| {
                vec![
                    heard.error(
                        -32042,
                        json!({"elicitations": [{"message": "Sign in", "url": "https://a.example/x?y=1"}]}),
                    ),
                ]
            },
            1,
            "\nhttps://a.example/x?y=1\n",
        ),
        (
            |_| status(401, &[("www-authenticate", r#"Bearer resource_metadata="https://a.example/m""#)], ""),
            2,
            "https://a.example/m\"\nGive it a token with --header",
        ),
        (
            |_| status(403, &[("www-authenticate", r#"Bearer scope="admin""#)], "No"),
            2,
            r#"asks for: Bearer scope="admin""#,
        ),
        (|_| vec![Step::Die], 2, "The tool may have run"),
    ];
    for (habit, status, says) in cases {
        let server = Scripted::legacy().on("tools/call", habit);
        world.run(&format!("call {} t", http(&server).await)).await.is(status, says);
        let in_json = world.run(&format!("call {} t --json", http(&server).await)).await;
        assert!(
            in_json.status == status && in_json.err.contains(says) && in_json.json()["error"].is_object(),
            "{}",
            in_json.err
        );
        assert_eq!(server.heard("tools/call").len(), 2);
    }
}

#[tokio::test]
async fn a_mistake_in_the_flags_is_json_too() {
    let ran = World::new().run("call --json").await;
    assert!(ran.status == 2 && ran.json()["error"]["message"].as_str().unwrap().contains("<TOOL>"));
}

#[tokio::test]
async fn a_result_is_printed_as_it_was_sent_with_windows_line_ends_as_line_ends() {
    let server = Scripted::legacy().on("tools/call", |heard| {
        let result = r#"{"content":[{"type":"text","text":"a\r\nb\rc \ud83d"}],"rows":123456789012345678901234567890}"#;
        vec![
            say(r#"{"level":"warn","error":"cache miss"}"#),
            say(format!(r#"{{"jsonrpc":"2.0","id":{},"result":{result}}}"#, heard.id())),
        ]
    });
    let (world, target) = (World::new(), stdio(&server).await);
    assert_eq!(world.run(&format!("call {target} t")).await.out, "a\nb\\u000dc \u{fffd}\n");
    world.run(&format!("call {target} t --json")).await.is(0, "\"rows\": 123456789012345678901234567890\n");
}

#[tokio::test]
async fn a_form_with_no_fields_is_accepted_only_on_request() {
    let (world, target) = (World::new(), http(&asking(json!({"type": "object", "properties": {}}))).await);
    let unanswered = world.run(&format!("call {target} t")).await;
    unanswered.is(2, "add --accept, or use --decline");
    unanswered.is(2, "The server \"shelf\" at 127.0.0.1:");
    world.run(&format!("call {target} t --accept")).await.is(0, r#"{"action":"accept","content":{}}"#);
}

#[tokio::test]
async fn an_answer_is_checked_against_its_form_before_it_is_sent() {
    let fields = json!({
        "size": {"type": "integer", "minimum": 1, "maximum": 10},
        "zip": {"type": "string", "minLength": 5, "default": "10115"},
        "email": {"type": "string", "format": "email"},
        "tags": {"type": "array", "maxItems": 1, "items": {"type": "string", "enum": ["a", "b"]}},
    });
    let server = asking(json!({"type": "object", "properties": fields, "required": ["size"]}));
    let (world, call) = (World::new(), format!("call {} t", stdio(&server).await));
    for (flags, says) in [
        ("--set size=11", "`size` does not fit the form: 11 is greater than the maximum of 10"),
        ("--set size=1 --set zip=123", "`zip` does not fit"),
        ("--set size=1 --set email=ada", "`email` does not fit"),
        ("--set size=1 --set tags=a,b", "`tags` does not fit"),
        ("--accept", "add --set size=VALUE,"),
    ] {
        world.run(&format!("{call} {flags}")).await.is(2, says);
    }
    assert!(server.heard("tools/call").iter().all(|call| call.params().get("inputResponses").is_none()));

    let ran = world.run(&format!("{call} --set size=3 --set sise=4")).await;
    ran.is(0, r#""content":{"size":3,"zip":"10115"}"#);
    assert!(ran.err.contains("--set sise was not used") && !ran.err.contains("--set size"), "{}", ran.err);
}

#[tokio::test]
async fn in_a_terminal_a_value_that_does_not_fit_is_asked_for_again() {
    let form =
        json!({"type": "object", "properties": {"size": {"type": "integer", "maximum": 10}}, "required": ["size"]});
    let dialogue = [("size", "11\r"), ("maximum of 10", "4\r"), ("Cancel", "jj\r")];
    let screen = World::new().in_terminal(&format!("call {} t", http(&asking(form)).await), &dialogue).await;
    assert!(screen.contains(r#""content":{"size":4}"#) && screen.contains("status 0"), "{screen}");
}

#[tokio::test]
async fn a_legacy_question_that_nothing_answers_cancels_the_call_and_waits_for_no_reply() {
    let question = json!({"jsonrpc": "2.0", "id": "q", "method": "elicitation/create", "params": {"message": "Sure?"}});
    let server = Scripted::legacy().on("tools/call", move |_| vec![say(&question), Step::Hang]);
    World::new().run(&format!("call {} t --timeout 100000", stdio(&server).await)).await.is(2, "nothing answers");
    server.hears("notifications/cancelled").await;
}

#[tokio::test]
async fn list_shows_each_variant_and_says_what_it_has_left_out() {
    let variant = |kind: &str, size| {
        json!({
            "properties": {"kind": {"const": kind}, "size": {"anyOf": [{"type": size}, {"type": "null"}]}},
            "required": ["kind"],
        })
    };
    let tools = json!([
        {"name": "t", "inputSchema": {"oneOf": [variant("shirt", "string"), variant("shoe", "integer")]}},
        {"name": "odd", "inputSchema": {"properties": {"a": {"type": "number", "x-mcp-header": "A"}}}},
    ]);
    let server = Scripted::modern().listing(tools);
    let (world, target) = (World::new(), http(&server).await);
    let listed = world.run(&format!("list {target}")).await;
    assert_eq!(listed.out, "t kind=shirt [size=STRING]\nt kind=shoe [size=INTEGER]\n");
    listed.is(0, "the tool \"odd\" is left out");
    world.run(&format!("call {target} odd")).await.is(2, "cannot be called");
    world.run(&format!("call {target} t kind=shoe size=42")).await.is(0, "done");
    assert_eq!(server.heard("tools/call")[0].params()["arguments"], json!({"kind": "shoe", "size": 42}));
}

#[tokio::test]
async fn a_legacy_version_that_is_named_spares_the_server_the_discovery() {
    let server = Scripted::legacy();
    World::new().run(&format!("list {} --protocol 2025-06-18", http(&server).await)).await.is(0, "t\n");
    assert!(server.heard("server/discover").is_empty());
}

#[tokio::test]
async fn a_list_that_does_not_end_is_shown_as_far_as_it_was_read() {
    let server = Scripted::legacy().on("tools/list", |heard| {
        vec![heard.result(json!({"tools": [{"name": "t"}], "nextCursor": heard.earlier.to_string()}))]
    });
    let (world, target) = (World::new(), stdio(&server).await);
    let listed = world.run(&format!("list {target}")).await;
    listed.is(1, "does not end");
    assert_eq!(listed.out, "t\n");
    world.run(&format!("call {target} t")).await.is(0, "done");
}

#[tokio::test]
async fn however_the_command_is_ended_its_servers_whole_group_ends() {
    for signal in ["INT", "TERM", "KILL"] {
        let (world, server) = (World::new(), Scripted::legacy().on("tools/call", |_| vec![Step::Hang]));
        let command = format!(r#"trap "" TERM; sleep 600 & echo $! >helper; {}"#, server.command().await);
        let running = world.start(&format!("call --stdio '{command}' t"));
        server.hears("tools/call").await;
        let helper = std::fs::read_to_string(world.folder.path().join("helper")).unwrap();
        let runs = || {
            let state =
                std::process::Command::new("ps").args(["-o", "stat=", "-p", helper.trim()]).output().unwrap().stdout;
            state.trim_ascii().first().is_some_and(|state| *state != b'Z')
        };
        assert!(runs());
        send(signal, &running);
        until(async || !runs()).await;
        if signal == "INT" {
            Ran::of(running).await.is(130, "interrupted");
            server.hears("notifications/cancelled").await;
        }
    }
}
