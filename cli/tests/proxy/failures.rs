//! An upstream that dies, hangs or cannot be reached.

use test_servers::scripted::status;

use super::*;

fn first_call(fate: Vec<Step>) -> impl Fn(&Heard) -> Vec<Step> {
    move |heard| if heard.earlier == 0 { fate.clone() } else { vec![heard.text("done")] }
}

#[tokio::test]
async fn with_no_usable_reply_the_outcome_is_unknown_nothing_is_sent_again_and_a_repeat_is_warned() {
    for (is_child, fate, why) in [
        (true, vec![Step::Die], "ended without a reply"),
        (true, vec![Step::Hang], "neither a reply nor progress for 2s"),
        (false, vec![Step::Die], "closed the connection"),
        (false, status(502, &[], "Bad gateway at db.internal"), "HTTP 502"),
        (false, status(200, &[], r#"{"ok": true}"#), "cannot be used"),
    ] {
        let server = shelf(MODERN).on("tools/call", first_call(fate));
        let upstream = if is_child { as_child(&server).await } else { at_url(&server).await };
        let proxy = Proxy::start(&format!("operators = 'ops'\n{upstream}timeout = '2s'\n{USERS}")).await;
        let client = proxy.client_of("ada", MODERN).await;
        let asked = call(&client, "write").await;
        for _ in 0..2 {
            let text = failure(&answer(&asked, "yes").await);
            assert_has(&text, &[why, "outcome is unknown"]);
            assert_lacks(&text, &["db.internal"]);
        }
        assert_eq!(proxy.api("cal-web", "calls").await.1["calls"][0]["outcome"], "unknown");
        assert_eq!(server.heard("tools/call").len(), 1);
        assert_has(message(&call(&client, "write").await), &["may already have run"]);
        success(&call(&client, "read").await);
    }
}

#[tokio::test]
async fn progress_keeps_a_call_alive_past_the_timeout() {
    let server = shelf(LEGACY).on("tools/call", |heard| {
        let steps = (0..30).flat_map(|step| [heard.progress(step), Step::Pause(Duration::from_millis(100))]);
        steps.chain([heard.text("done")]).collect()
    });
    let proxy = Proxy::start(&(as_child(&server).await + "timeout = '2s'")).await;
    success(&call(&proxy.client(LEGACY).await, "read").await);
}

#[tokio::test]
async fn a_call_that_the_upstream_has_turned_away_is_said_not_to_have_run() {
    let server = shelf(MODERN).on("tools/call", first_call(status(429, &[], "")));
    let proxy = Proxy::start(&at_url(&server).await).await;
    let client = proxy.client(MODERN).await;
    assert_has(failure(&answer(&call(&client, "write").await, "yes").await), &["HTTP 429", "was not run"]);
    assert_lacks(message(&call(&client, "write").await), &["already"]);
}

#[tokio::test]
async fn a_child_that_keeps_dying_is_started_less_and_less_often_and_its_words_stay_with_the_operator() {
    let server = shelf(LEGACY).on("tools/call", first_call(vec![Step::Die]));
    let line = format!(
        "if [ -e broken ]; then echo >>starts; echo 'password=hunter2' >&2; exit 3; fi; {}",
        server.command().await
    );
    let proxy = Proxy::start(&format!("[upstream]\ncommand = {}", json!(["sh", "-c", line]))).await;
    let client = proxy.client(MODERN).await;
    let asked = call(&client, "write").await;
    fs::write(proxy.setup.path("broken"), "").unwrap();
    failure(&answer(&asked, "yes").await);
    let mut calls = 0;
    until(async || {
        let error = call(&client, "write").await.error().unwrap().to_string();
        assert_lacks(&error, &["hunter2"]);
        calls += 1;
        error.contains("keeps failing") || calls > 50
    })
    .await;
    let starts = proxy.setup.read("starts").len();
    assert!(calls <= 50 && starts > 0, "{calls} {starts}");
    assert_has(failure(&answer(&asked, "yes").await), &["outcome is unknown"]);
    assert_eq!(proxy.get("/ready").await.0, 503);
    proxy.says(&["upstream: password=hunter2"]).await;
    fs::remove_file(proxy.setup.path("broken")).unwrap();
    until(async || proxy.get("/ready").await.0 == 200).await;
    success(&call(&client, "read").await);
}

#[tokio::test]
async fn a_command_that_cannot_serve_ends_the_proxy_with_its_reason() {
    for (words, why) in [
        (&["no-such-program"][..], "no-such-program"),
        (&["sh", "-c", "echo 'no such \x1b[2Jfolder' >&2; exit 1"], "no such "),
    ] {
        let mut command = Command::new(MRTR);
        command.arg("proxy").args(words);
        let (status, output, errors) = run(command).await;
        assert_eq!((status, &*output), (2, ""));
        assert_has(&errors, &[why]);
        assert_lacks(&errors, &["\x1b"]);
    }
}

#[tokio::test]
async fn a_replica_can_start_before_its_upstream_and_is_ready_once_that_is() {
    let port = free_port();
    let proxy = Proxy::start(&format!("[upstream]\nurl = 'http://127.0.0.1:{port}/mcp'\n{ALLOW_ALL}")).await;
    let client = proxy.client(LEGACY).await;
    assert_has(call(&client, "t").await.error().unwrap(), &["ran nothing"]);
    assert_eq!(proxy.get("/ready").await.0, 503);
    let server = mrtr::Server::builder("late", "1").tool(mrtr::Tool::new("t", || async { "done" })).build().unwrap();
    let listener = TcpListener::bind(("127.0.0.1", port)).await.unwrap();
    tokio::spawn(mrtr::HttpService::new(server).serve(listener, std::future::pending()));
    until(async || proxy.get("/ready").await.0 == 200).await;
    success(&call(&client, "t").await);
}

#[tokio::test]
async fn a_proxy_that_dies_in_a_call_leaves_it_unknown_for_the_others() {
    let (redis, server) = (Redis::start(&[]).await, shelf(LEGACY).on("tools/call", first_call(vec![Step::Hang])));
    let settings = format!("store = '{}'\n{}", redis.url(), at_url(&server).await);
    let (mut one, other) = (Proxy::start(&settings).await, Proxy::start(&settings).await);
    let (asked, survivor) = (call(&one.client(MODERN).await, "write").await, other.client(MODERN).await);
    let killing = async {
        server.hears("tools/call").await;
        one.process.kill().await.unwrap();
    };
    assert!(tokio::join!(asked.answer(choose("yes")), killing).0.is_err());
    assert_has(message(&call(&survivor, "write").await), &["may already have run"]);
    assert_has(failure(&answer(&asked.by(&survivor), "yes").await), &["outcome is unknown"]);
    assert_eq!(server.heard("tools/call").len(), 1);
}

#[tokio::test]
async fn an_operator_revokes_a_running_call_whose_outcome_is_then_unknown() {
    let server = shelf(LEGACY).on("tools/call", first_call(vec![Step::Hang]));
    let proxy = Proxy::start(&format!("operators = 'ops'\n{}{USERS}", at_url(&server).await)).await;
    let asked = call(&proxy.client_of("ada", MODERN).await, "write").await;
    let revoking = async {
        server.hears("tools/call").await;
        let id = proxy.api("cal-web", "calls?state=running").await.1["calls"][0]["id"].as_str().unwrap().to_owned();
        let (status, call) = proxy.api("cal-web", &format!("calls/{id}/revoke")).await;
        assert_eq!((status, &call["state"], &call["revoked"]), (200, &json!("running"), &json!(true)));
    };
    let (ended, ()) = tokio::join!(answer(&asked, "yes"), revoking);
    assert_has(failure(&ended), &["revoked", "Stop", "unknown"]);
    assert_eq!(proxy.api("cal-web", "calls?outcome=unknown").await.1["calls"][0]["tool"], "write");
}
