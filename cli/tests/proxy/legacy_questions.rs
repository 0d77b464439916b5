//! The questions that a legacy upstream asks in mid-call.

use super::{
    questions::{form, red},
    *,
};

/// Asks once in each call, and ends it once that is answered.
fn asking(question: Value) -> Scripted {
    shelf(LEGACY).on("tools/call", move |heard| vec![ask("q", question.clone()), ANSWERED, heard.text("done")])
}

fn told(server: &Scripted) -> Vec<Value> {
    let outcome = |heard: Heard| heard.message.get("result").unwrap_or(&heard.message["error"]["code"]).clone();
    server.heard("response").into_iter().map(outcome).collect()
}

fn withdrawal(id: &str) -> Step {
    notify("notifications/cancelled", json!({"requestId": id}))
}

#[tokio::test]
async fn each_kind_reaches_a_client_of_either_era_on_any_replica_and_its_answer_goes_back_once() {
    let redis = Redis::start(&[]).await;
    let params = json!({"mode": "url", "message": "Go", "url": "https://example.com/", "elicitationId": "e"});
    let kinds = [
        (form("Which?"), json!({"action": "accept", "content": {"colour": "r"}})),
        (json!({"method": "elicitation/create", "params": params}), json!({"action": "accept"})),
        (
            json!({"method": "sampling/createMessage", "params": {"messages": [], "maxTokens": 5}}),
            json!({"model": "m"}),
        ),
        (json!({"method": "roots/list"}), json!({"roots": []})),
    ];
    for (nth, (question, result)) in kinds.into_iter().enumerate() {
        for version in ERAS {
            let server = asking(question.clone());
            let upstream = if nth % 2 == 0 { as_child(&server).await } else { at_url(&server).await };
            let settings = format!("name = 'db'\nstore = '{}'\n{upstream}", redis.url());
            let (one, other) = (Proxy::start(&settings).await, Proxy::start(&settings).await);
            let able = [Capability::Form, Capability::Url, Capability::Sampling, Capability::Roots];
            let client = fleet(&[&one, &other], version).capabilities(able).connect().await.unwrap();
            let asked = answer(&call(&client, "write").await, "yes").await;
            assert_eq!(asked.questions()[0].params(), &question["params"]);
            let answers = (0..4).map(|_| asked.answer([Answer::raw(result.clone())]));
            for ended in futures::future::join_all(answers).await {
                assert_eq!(success(&ended.unwrap()), "done");
            }
            assert_eq!((told(&server), server.heard("tools/call").len()), (vec![result.clone()], 1));
        }
    }
}

#[tokio::test]
async fn several_are_asked_in_turn_and_each_handle_keeps_its_reply() {
    let both = Step::Await(|heard| heard.method == "response" && heard.earlier == 1);
    let server = shelf(LEGACY).on("prompts/get", move |heard| {
        vec![ask("a", form("A?")), ask("b", form("B?")), both.clone(), heard.text("done")]
    });
    let proxy = Proxy::start(&as_child(&server).await).await;
    let first = proxy.client(MODERN).await.request("prompts/get", json!({"name": "p"})).await.unwrap();
    let unanswered = first.answer([Answer::silent()]).await.unwrap();
    assert_eq!((message(&unanswered), unanswered.handle()), ("A?", first.handle()));
    let second = first.answer([Answer::decline()]).await.unwrap();
    assert_eq!([message(&second), message(&first.answer(red()).await.unwrap())], ["B?"; 2]);
    success(&second.answer([Answer::cancel()]).await.unwrap());
    assert_eq!(told(&server), [json!({"action": "decline"}), json!({"action": "cancel"})]);
}

#[tokio::test]
async fn a_question_that_the_upstream_gives_up_on_is_withdrawn_and_a_late_answer_goes_nowhere() {
    for (version, withdraws) in ERAS.into_iter().flat_map(|version| [(version, true), (version, false)]) {
        let server = shelf(LEGACY).on("tools/call", move |heard| {
            let next = [withdrawal("a"), ask("b", form("B?")), ANSWERED].into_iter().filter(|_| withdraws);
            [ask("a", form("A?")), GO].into_iter().chain(next).chain([heard.text("done")]).collect()
        });
        let proxy = Proxy::start(&format!("operators = 'ops'\n{}{USERS}", as_child(&server).await)).await;
        let client = proxy.client_of("ada", version).await;
        let first = call(&client, "read").await;
        client.request("vendor/go", json!({})).await.unwrap();
        let id = proxy.api("cal-web", "calls").await.1["calls"][0]["id"].as_str().unwrap().to_owned();
        until(async || proxy.api("cal-web", &format!("calls/{id}")).await.1["questions"][0]["message"] != "A?").await;
        let mut round = first.answer(red()).await.unwrap();
        if withdraws {
            assert_eq!(message(&round), "B?");
            round = round.answer([Answer::decline()]).await.unwrap();
        }
        assert_eq!(success(&round), "done");
        assert_lacks(json!(told(&server)), &["accept"]);
    }
}

#[tokio::test]
async fn an_unanswered_question_is_cancelled_in_its_own_time_and_not_the_upstreams() {
    let server = asking(form("Which?"));
    let proxy = Proxy::start(&format!("question_ttl = '2s'\n{}timeout = '1s'", as_child(&server).await)).await;
    let asked = call(&proxy.client(MODERN).await, "read").await;
    server.hears("response").await;
    assert_eq!(success(&asked.answer(red()).await.unwrap()), "done");
    assert_eq!(told(&server), [json!({"action": "cancel"})]);
}

#[tokio::test]
async fn the_request_that_answers_gets_the_progress_and_can_cancel_on_any_replica() {
    let redis = Redis::start(&[]).await;
    for (version, replica) in [(MODERN, 0), (MODERN, 1), (LEGACY, 1)] {
        let server = shelf(LEGACY)
            .on("tools/call", |heard| vec![ask("q", form("Which?")), ANSWERED, heard.progress(7), Step::Hang]);
        let settings = format!("name = 'db'\nstore = '{}'\n{}", redis.url(), as_child(&server).await);
        let (one, other) = (Proxy::start(&settings).await, Proxy::start(&settings).await);
        let heard = Arc::new(tokio::sync::Notify::new());
        let hears = heard.clone();
        let client = fleet(&[&one, &other], version).connect().await.unwrap().notifying(move |it| {
            (it.params().unwrap().members().text("progress") == Some("7")).then(|| hears.notify_one());
        });
        let asked = call(&client.on(0), "read").await.by(&client.on(replica));

        tokio::select! {
            ended = asked.answer(red()) => panic!("{ended:?}"),
            () = heard.notified() => {}
        }
        assert_eq!(
            &server.hears("notifications/cancelled").await.params()["requestId"],
            server.heard("tools/call")[0].id()
        );
    }
}

#[tokio::test]
async fn a_legacy_client_that_cancels_at_a_question_leaves_the_upstream_waiting_for_nothing() {
    let server = shelf(LEGACY).on("tools/call", |_| vec![ask("q", form("Which?")), Step::Hang]);
    let proxy = Proxy::start(&as_child(&server).await).await;
    call(&proxy.client(LEGACY).await, "read").await.cancel().await.ok();
    server.hears("notifications/cancelled").await;
    assert_eq!(told(&server), [json!({"action": "cancel"})]);
}

#[tokio::test]
async fn a_reviewed_call_asks_its_client_as_a_task_and_the_audit_has_the_answer() {
    for (version, has_extension) in [(MODERN, true), (MODERN, false), (LEGACY, false)] {
        let server = asking(form("Which?"));
        let proxy =
            Proxy::start(&format!("wait = '50ms'\naudit = 'audit'\n{}{REVIEW}{USERS}", as_child(&server).await)).await;
        let connector = signed_in(proxy.connector(version), "ada");
        let client = if has_extension { connector.tasks() } else { connector }.connect().await.unwrap();
        let task = call(&client, "write").await;
        proxy.vote("bea-web", "approve").await;
        let asked = next_question(task).await;
        assert_eq!(message(&asked), "Which?");
        assert_eq!(success(&finish(asked.answer(red()).await.unwrap()).await), "done");
        assert_eq!(told(&server).len(), 1);
        let answered =
            proxy.setup.read("audit").lines().find(|line| line.contains(r#""answered""#)).unwrap().to_owned();
        assert_has(answered, &["Which?", r#""fields":{"colour":"r"}"#]);
    }
}

#[tokio::test]
async fn a_call_whose_replica_dies_at_a_question_is_unknown_and_is_not_sent_again() {
    let (redis, server) = (Redis::start(&[]).await, asking(form("Which?")));
    let settings =
        format!("name = 'db'\nstore = '{}'\noperators = 'ops'\n{}{USERS}", redis.url(), at_url(&server).await);
    let (mut one, other) = (Proxy::start(&settings).await, Proxy::start(&settings).await);
    let asked = call(&one.client_of("ada", MODERN).await, "read").await;
    one.process.kill().await.unwrap();
    let ended = asked.by(&other.client_of("ada", MODERN).await).answer(red()).await.unwrap();
    assert_has(failure(&ended), &["outcome is unknown"]);
    assert_eq!((server.heard("tools/call").len(), told(&server)), (1, vec![]));
    assert_eq!(other.api("cal-web", "calls?outcome=unknown").await.1["calls"][0]["tool"], "read");
}

#[tokio::test]
async fn a_shutdown_dismisses_the_question_so_that_the_call_has_its_result() {
    let (redis, server) = (Redis::start(&[]).await, asking(form("Which?")));
    let settings = format!("name = 'db'\nstore = '{}'\n{}", redis.url(), at_url(&server).await);
    let (mut one, other) = (Proxy::start(&settings).await, Proxy::start(&settings).await);
    let asked = call(&one.client(MODERN).await, "read").await;
    one.terminate();
    assert!(one.process.wait().await.unwrap().success());
    success(&asked.by(&other.client(MODERN).await).answer(red()).await.unwrap());
    assert_eq!(told(&server), [json!({"action": "cancel"})]);
}

/// Its first call never ends, and each later one asks.
fn asking_beside_another() -> Scripted {
    shelf(LEGACY).on("tools/call", |heard| match heard.earlier {
        0 => vec![Step::Hang],
        _ => vec![ask("q", form("Which?")), ANSWERED, heard.text("done")],
    })
}

#[tokio::test]
async fn where_callers_share_a_child_it_is_refused_while_another_call_is_in_flight_even_if_that_was_cancelled() {
    for (people, is_cancelled) in [("", false), ("", true), (&*format!("shared = true{USERS}"), false)] {
        let server = asking_beside_another();
        let proxy = Proxy::start(&(as_child(&server).await + people)).await;
        let ada = proxy.client_of("ada", MODERN).await;
        let first = tokio::spawn(async move { call(&ada, "read").await });
        server.hears("tools/call").await;
        if is_cancelled {
            first.abort();
            server.hears("notifications/cancelled").await;
        }
        success(&call(&proxy.client_of("bea", MODERN).await, "read").await);
        assert_eq!(told(&server), [-32600]);
    }
}

#[tokio::test]
async fn a_principals_own_child_asks_their_latest_call_and_a_url_the_one_whose_stream_it_uses() {
    for is_child in [true, false] {
        let server = asking_beside_another();
        let proxy = Proxy::start(&if is_child { as_child(&server).await + USERS } else { at_url(&server).await }).await;
        let (first, second) = (proxy.client_of("ada", MODERN).await, proxy.client_of("ada", MODERN).await);
        let _first = tokio::spawn(async move { call(&first, "read").await });
        server.hears("tools/call").await;
        success(&call(&second, "read").await.answer(red()).await.unwrap());
    }
}

#[tokio::test]
async fn a_question_that_the_client_cannot_be_asked_gets_an_error() {
    let server = asking(form("Which?"));
    let proxy = Proxy::start(&as_child(&server).await).await;
    success(&call(&proxy.connector(MODERN).capabilities([]).connect().await.unwrap(), "read").await);
    assert_eq!(told(&server), [-32601]);
}

#[tokio::test]
async fn a_later_request_that_is_no_call_takes_no_calls_question() {
    let server = shelf(LEGACY)
        .on("vendor/go", |_| vec![Step::Hang])
        .on("tools/call", |_| vec![GO, ask("q", form("Which?")), Step::Hang]);
    let proxy = Proxy::start(&(as_child(&server).await + USERS)).await;
    let client = proxy.client_of("ada", MODERN).await;
    let other = async {
        server.hears("tools/call").await;
        client.request("vendor/go", json!({})).await
    };
    tokio::select! {
        asked = call(&client, "read") => assert_eq!(message(&asked), "Which?"),
        ended = other => panic!("{ended:?}"),
    }
}
