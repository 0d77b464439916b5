//! Legacy HTTP: sessions that end, and streams that are resumed.

use tokio::time::Instant;

use super::*;

fn forgetting_its_first_session(method: &'static str) -> Scripted {
    Scripted::legacy().on(method, |heard| match heard.header("mcp-session-id") {
        Some("s0") => status(404, &[], "Session not found"),
        _ => Scripted::legacy().usual(heard),
    })
}

#[tokio::test]
async fn after_a_404_a_list_is_asked_for_again_in_one_new_session() {
    let server = forgetting_its_first_session("tools/list");
    let client = http(&server).await.connect().await.unwrap();
    for tools in futures::future::join_all((0..5).map(|_| client.list_tools())).await {
        assert_eq!(tools.unwrap().usable().len(), 1);
    }
    let handshakes = server.heard("initialize");
    assert_eq!(
        (handshakes.len(), handshakes[1].header("mcp-session-id"), client.session_id()),
        (2, None, Some("s1".into()))
    );
}

#[tokio::test]
async fn after_a_404_a_call_is_not_sent_again_and_the_next_has_a_new_session() {
    let server = forgetting_its_first_session("tools/call");
    let client = http(&server).await.connect().await.unwrap();
    assert_eq!(client.call("t", json!({})).await.unwrap_err(), Error::SessionEnded);
    assert_eq!((server.heard("tools/call").len(), server.heard("initialize").len()), (1, 2));
    assert_done(client.call("t", json!({})).await);
    client.close().await;
    assert_eq!(server.heard("DELETE")[0].header("mcp-session-id"), Some("s1"));
}

#[tokio::test]
async fn a_server_that_forgets_every_session_is_not_asked_for_ever() {
    let server = Scripted::legacy().on("tools/list", |_| status(404, &[], ""));
    assert_eq!(http(&server).await.connect().await.unwrap().list_tools().await.unwrap_err(), Error::SessionEnded);
    assert_eq!(server.heard("tools/list").len(), 2);
}

/// Refuses whatever comes in its first session, or in any, in this way.
fn refusing(in_every_session: bool, refusal: fn(&Heard) -> Vec<Step>) -> Scripted {
    ["tools/list", "tools/call", "ping"].into_iter().fold(Scripted::legacy(), |server, method| {
        server.on(method, move |heard| match in_every_session || heard.header("mcp-session-id") == Some("s0") {
            true => refusal(heard),
            false => Scripted::legacy().usual(heard),
        })
    })
}

fn own_error(heard: &Heard, code: u16) -> Vec<Step> {
    status(code, &[], json!({"jsonrpc": "2.0", "id": heard.id(), "error": {"code": -32000, "message": "No session"}}))
}

#[tokio::test]
async fn a_lost_session_is_noticed_however_the_server_says_so_and_only_a_4xx_shows_that_a_call_has_not_run() {
    let refusals: [(fn(&Heard) -> _, _); 6] = [
        (|_| status(401, &[], "Unauthorized"), true),
        (|_| status(400, &[], "Bad Request"), true),
        (|_| status(410, &[], ""), true),
        (|heard| own_error(heard, 400), true),
        (|heard| own_error(heard, 200), false),
        (|_| status(500, &[], ""), false),
    ];
    for (refusal, has_not_run) in refusals {
        let server = refusing(false, refusal);
        let client = in_process(&server).connect().await.unwrap();
        assert_eq!(client.call("t", json!({})).await.err() == Some(Error::SessionEnded), has_not_run);
        assert_done(client.call("t", json!({})).await);
        assert_eq!(server.heard("tools/call").len(), 2);
        assert!(in_process(&refusing(false, refusal)).connect().await.unwrap().list_tools().await.is_ok());
    }
}

#[tokio::test]
async fn a_session_is_kept_after_an_error_that_is_not_about_it() {
    for server in [
        refusing(true, |heard| own_error(heard, 400)),
        Scripted::legacy().on("tools/call", |heard| own_error(heard, 400)),
    ] {
        let client = in_process(&server).connect().await.unwrap();
        assert_eq!(client.call("t", json!({})).await.unwrap().error_code(), Some(-32000));
        assert_eq!((client.session_id().as_deref(), server.heard("tools/call").len()), (Some("s0"), 1));
    }
}

#[tokio::test]
async fn each_client_sends_back_its_own_cookies_beside_those_that_it_was_given() {
    let server = Scripted::legacy().on("initialize", |heard| {
        let mut steps = Scripted::legacy().usual(heard);
        let Step::Head(_, headers) = &mut steps[0] else { unreachable!() };
        headers.extend(
            [format!("route={}; Path=/", heard.earlier), "old=1; Max-Age=0".into()].map(|it| ("set-cookie", it)),
        );
        steps
    });
    let connector = http(&server).await.header(http::header::COOKIE, "own=1".parse().unwrap());
    for client in [connector.connect().await.unwrap(), connector.connect().await.unwrap()] {
        assert_done(client.call("t", json!({})).await);
    }
    let calls = server.heard("tools/call");
    assert_eq!([0, 1].map(|nth| calls[nth].header("cookie").unwrap()), ["own=1; route=0", "own=1; route=1"]);
}

/// Closes a call's stream after an event with an id, and answers each GET that resumes it as `resumed` says.
fn polled(server: Scripted, resumed: fn(&str) -> Vec<Step>) -> Scripted {
    server
        .on("tools/call", |_| vec![Step::Write("id: 1\nretry: 700\ndata:\n\n".into())])
        .on("GET", move |heard| heard.header("last-event-id").map_or_else(|| status(405, &[], ""), resumed))
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_is_closed_for_polling_is_resumed_after_its_retry() {
    let server = polled(Scripted::legacy(), |last| match last {
        "1" => vec![Step::Write("id: 2\ndata:\n\nid: 9\ndata: {\"cut".into())],
        _ => vec![say(r#"{"jsonrpc":"2.0","id":2,"result":{"content":[{"type":"text","text":"done"}]}}"#)],
    });
    let started = Instant::now();
    assert_done(call(&in_process(&server)).await);
    assert_eq!((started.elapsed(), server.heard("tools/call").len()), (Duration::from_millis(1400), 1));
    let resumptions = &server.heard("GET")[1..];
    let places: Vec<_> = resumptions
        .iter()
        .map(|get| (get.header("last-event-id").unwrap(), get.header("mcp-session-id").unwrap()))
        .collect();
    assert_eq!(places, [("1", "s0"), ("2", "s0")]);
}

#[tokio::test(start_paused = true)]
async fn one_that_cannot_be_resumed_leaves_the_outcome_unknown() {
    for (server, resumptions) in [
        (polled(Scripted::legacy(), |_| status(404, &[], "")), 1),
        (polled(Scripted::legacy(), |_| status(502, &[], "")), 3),
        (polled(Scripted::modern(), |_| unreachable!()), 0),
        (Scripted::legacy().on("tools/call", |heard| vec![heard.progress(1)]), 0),
    ] {
        assert_eq!(call(&in_process(&server).without_session_stream()).await.unwrap_err(), Error::Closed);
        assert_eq!((server.heard("tools/call").len(), server.heard("GET").len()), (1, resumptions));
    }
    assert_eq!(call(&in_process(&polled(Scripted::legacy(), |_| vec![]))).await.unwrap_err(), Error::TimedOut);
}

#[tokio::test(start_paused = true)]
async fn the_sessions_stream_is_opened_again_and_a_listener_hears_it_until_the_session_ends() {
    let server = forgetting_its_first_session("ping").on("GET", |heard| match heard.earlier {
        0 => vec![],
        1 => status(503, &[], ""),
        _ => vec![notify("notifications/tools/list_changed", json!({})), Step::Hang],
    });
    let client = in_process(&server).connect().await.unwrap();
    let mut listener = client.listen(json!({})).await.unwrap();
    assert_eq!(listener.next().await.unwrap().method(), "notifications/tools/list_changed");
    client.request("ping", json!({})).await.unwrap();
    let rest = futures::stream::unfold(listener, async |mut listener| Some((listener.next().await?, listener)));
    assert!(rest.count().await <= 1);
}

#[tokio::test(start_paused = true)]
async fn a_listener_ends_when_the_server_no_longer_knows_its_stream() {
    let server = Scripted::legacy().on("GET", |heard| if heard.earlier == 0 { vec![] } else { status(404, &[], "") });
    let mut listener = in_process(&server).connect().await.unwrap().listen(json!({})).await.unwrap();
    assert_eq!(listener.next().await, None);
}

#[tokio::test]
async fn a_subscription_on_stdio_gets_its_own_notifications_and_is_cancelled_when_dropped() {
    let server = Scripted::modern().on("subscriptions/listen", |heard| {
        let params = json!({
            "uri": heard.params()["notifications"]["resourceSubscriptions"][0],
            "_meta": {"io.modelcontextprotocol/subscriptionId": heard.id()},
        });
        vec![
            notify("notifications/subscriptions/acknowledged", params.clone()),
            notify("notifications/resources/updated", params),
        ]
    });
    let client = stdio(&server).await.connect().await.unwrap();
    let listen = async |uri| (uri, client.listen(json!({"resourceSubscriptions": [uri]})).await.unwrap());
    for (uri, mut listener) in [listen("a").await, listen("b").await].into_iter().rev() {
        assert_eq!(listener.next().await.unwrap().params().unwrap().get("uri"), Some(uri.into()));
    }
    assert_eq!(
        &server.hears("notifications/cancelled").await.params()["requestId"],
        server.heard("subscriptions/listen")[1].id()
    );
}
