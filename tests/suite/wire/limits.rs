//! Each limit on what a client sends lets through what just fits, and names itself to what does not.

use tokio::time::sleep;

use super::*;

async fn limited(backend: &Backend, limits: Limits, version: ProtocolVersion) -> Caller {
    let any = Tool::new("any", |Args(_): Args<Value>| async { "taken" });
    Caller::new(&service(backend, |server| server.limits(limits).tool(any)), version).connect().await
}

fn carrying(version: ProtocolVersion, value: Value) -> Value {
    request(version, "tools/call", tool("any", json!({"value": value})))
}

/// The first message on a modern listener's stream.
async fn listen(caller: &Caller, uris: &[&str]) -> Value {
    let params = json!({"notifications": {"resourceSubscriptions": uris}});
    caller.open(&request(MODERN, "subscriptions/listen", params)).await.next().await
}

#[tokio::test(start_paused = true)]
async fn a_body_is_bounded_whether_or_not_its_length_is_announced() {
    for version in BOTH_ERAS {
        let caller = limited(&Backend::memory(), Limits::default().request_bytes(1000), version).await;
        let room = 1000 - carrying(version, json!("")).to_string().len();
        let [fits, over] = [room, room + 1].map(|len| carrying(version, json!("x".repeat(len))));
        let caller = caller.mirroring(&fits);
        for reply in [caller.post(&over).await, caller.post_bytes(over.to_string()).await] {
            reply.assert_refused(413, INVALID_REQUEST, &["1000 bytes", "Limits::request_bytes"]);
        }
        assert_eq!(caller.post(&fits).await.text(), "taken");
        assert_eq!(caller.post_bytes(fits.to_string()).await.text(), "taken");
    }
}

#[tokio::test(start_paused = true)]
async fn a_body_with_no_end_is_refused_at_the_limit() {
    let caller = limited(&Backend::memory(), Limits::default(), MODERN).await;
    let spaces = stream::repeat(Ok::<_, Infallible>(Bytes::from(vec![b' '; 1 << 16])));
    let reply = caller.send(Method::POST, Body::from_stream(spaces)).await.finish().await;
    reply.assert_refused(413, INVALID_REQUEST, &["4194304 bytes", "Limits::request_bytes"]);
}

#[tokio::test(start_paused = true)]
async fn an_answer_with_no_end_is_not_searched_for_its_id_for_ever() {
    let caller = limited(&Backend::memory(), Limits::default().request_bytes(1000), LEGACY).await;
    let text = stream::iter([r#"{"result": ""#]).chain(stream::repeat("text")).map(Ok::<_, Infallible>);
    let reply = caller.send(Method::POST, Body::from_stream(text)).await.finish().await;
    reply.assert_refused(413, INVALID_REQUEST, &["Limits::request_bytes"]);
}

#[tokio::test(start_paused = true)]
async fn the_values_in_a_message_are_bounded_and_a_list_counts_as_four() {
    fn count(value: &Value) -> usize {
        match value {
            Value::Array(items) => 4 + items.iter().map(count).sum::<usize>(),
            Value::Object(members) => 4 + members.values().map(count).sum::<usize>(),
            _ => 1,
        }
    }
    for version in BOTH_ERAS {
        let limit = count(&carrying(version, json!([]))) + 100;
        let caller = limited(&Backend::memory(), Limits::default().request_values(limit), version).await;
        for (item, most) in [(json!(0), 100), (json!([0]), 20), (json!("[[,]]"), 100)] {
            assert_eq!(caller.post(&carrying(version, json!(vec![&item; most]))).await.text(), "taken");
            let over = carrying(version, json!(vec![&item; most + 1]));
            let reply = caller.post(&over).await;
            reply.assert_refused(413, INVALID_REQUEST, &[&format!("{limit} JSON values"), "Limits::request_values"]);
            assert_eq!(reply.last()["id"], over["id"]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_message_may_be_127_levels_deep() {
    for version in BOTH_ERAS {
        let message = carrying(version, json!("?"));
        let caller = limited(&Backend::memory(), Limits::default(), version).await.mirroring(&message);
        // The message, its `params` and their `arguments` are the first three.
        let of_depth = |depth: usize| spliced(&message, nested_lists(depth - 3));
        assert_eq!(caller.post_bytes(of_depth(127)).await.text(), "taken");
        for depth in [128, 100_000] {
            let reply = caller.post_bytes(of_depth(depth)).await;
            reply.assert_refused(400, INVALID_REQUEST, &["limit of 127 levels"]);
            assert_eq!(reply.last()["id"], message["id"]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_handshake_that_is_too_large_opens_no_session() {
    let backend = Backend::memory();
    let caller =
        Caller::new(&service(&backend, |server| server.limits(Limits::default().handshake_bytes(100))), LEGACY);
    let handshake = async |name: usize, version: usize, capabilities: Value| {
        let client = json!({"name": "n".repeat(name), "version": "v".repeat(version)});
        let params = json!({"protocolVersion": LEGACY.as_str(), "capabilities": capabilities, "clientInfo": client});
        caller.request("initialize", params).await
    };
    for (name, version, capabilities) in [(98, 1, none()), (1, 98, none()), (1, 1, json!({"x": "x".repeat(91)}))] {
        let reply = handshake(name, version, capabilities).await;
        reply.assert_refused(200, INVALID_PARAMS, &["100 bytes", "Limits::handshake_bytes"]);
        assert_eq!(reply.header("mcp-session-id"), "");
    }
    assert_lacks(backend.store.dump().await, &["session"]);
    caller.in_session_of(&handshake(97, 1, none()).await).request("ping", none()).await.assert_done();
}

#[tokio::test(start_paused = true)]
async fn a_clients_icons_are_taken_and_not_stored() {
    let backend = Backend::memory();
    let name = Tool::new("name", |ctx: Context| async move { ctx.client_name().unwrap().to_owned() });
    let caller = Caller::new(&service(&backend, |server| server.tool(name)), LEGACY);
    let mut params = hello(LEGACY);
    params["clientInfo"]["icons"] = json!([{"src": format!("data:image/png;base64,{}", "A".repeat(1 << 20))}]);
    let caller = caller.in_session_of(&caller.request("initialize", params).await);
    let stored = backend.store.dump().await;
    assert!(stored.contains("wire") && stored.len() < 1000, "{} bytes are stored", stored.len());
    assert_eq!(caller.call("name", none()).await.text(), "wire");
}

#[tokio::test(start_paused = true)]
async fn a_session_whose_log_is_full_takes_no_more_changes_and_still_serves() {
    let backend = Backend::memory();
    let caller = limited(&backend, Limits::default().session_bytes(2000), LEGACY).await;
    let stored = async || backend.store.entries(&backend.store.key("session"), 0).await.unwrap().concat().len();
    let mut subscribed = 0;
    while stored().await < 2000 {
        caller.subscribe(&format!("note://{subscribed}")).await.assert_done();
        subscribed += 1;
    }
    let full = stored().await;
    let set_level = caller.request("logging/setLevel", json!({"level": "debug"})).await;
    for reply in [set_level, caller.subscribe("note://more").await] {
        reply.assert_refused(200, INVALID_REQUEST, &["2000 bytes", "Limits::session_bytes"]);
    }
    // Neither of these changes anything.
    caller.subscribe("note://0").await.assert_done();
    caller.unsubscribe("note://more").await.assert_done();
    assert_eq!(stored().await, full);
    assert_eq!(caller.call("echo", none()).await.text(), "echo");
}

#[tokio::test(start_paused = true)]
async fn a_listener_or_a_session_has_only_so_many_subscriptions() {
    let (backend, limits) = (Backend::memory(), Limits::default().subscriptions(2));
    let refusal = ["limit of 2", "Limits::subscriptions"];

    let modern = limited(&backend, limits.clone(), MODERN).await;
    assert_eq!(listen(&modern, &["a://", "b://"]).await["method"], "notifications/subscriptions/acknowledged");
    assert_error(&listen(&modern, &["a://", "b://", "c://"]).await, INVALID_PARAMS, &refusal);

    let legacy = limited(&backend, limits, LEGACY).await;
    for uri in ["a://", "b://", "a://"] {
        legacy.subscribe(uri).await.assert_done();
    }
    legacy.subscribe("c://").await.assert_refused(200, INVALID_PARAMS, &refusal);
    legacy.unsubscribe("a://").await.assert_done();
    legacy.subscribe("c://").await.assert_done();
}

#[tokio::test(start_paused = true)]
async fn a_subscriptions_uri_may_have_8_kib() {
    let [fits, over] = [8192, 8193].map(|len| format!("note://{}", "x".repeat(len - 7)));
    let (backend, refusal) = (Backend::memory(), ["8193 bytes", "limit of 8192"]);

    let modern = limited(&backend, Limits::default(), MODERN).await;
    assert_eq!(listen(&modern, &[&fits]).await["method"], "notifications/subscriptions/acknowledged");
    assert_error(&listen(&modern, &["a://", &over]).await, INVALID_PARAMS, &refusal);

    let legacy = limited(&backend, Limits::default(), LEGACY).await;
    legacy.subscribe(&fits).await.assert_done();
    legacy.subscribe(&over).await.assert_refused(200, INVALID_PARAMS, &refusal);
}

#[tokio::test(start_paused = true)]
async fn a_batch_may_have_256_messages() {
    let caller = limited(&Backend::memory(), Limits::default(), BATCHING).await;
    let pings = |count| (0..count).map(|_| request(BATCHING, "ping", none())).collect::<Value>();
    let served = caller.post(&pings(256)).await;
    assert_eq!(served.last().as_array().unwrap().iter().filter(|response| response["result"] == none()).count(), 256);
    caller.post(&pings(257)).await.assert_refused(413, INVALID_REQUEST, &["limit of 256 messages"]);
}

#[tokio::test(start_paused = true)]
async fn a_body_that_stops_or_only_trickles_is_dropped_within_30_seconds() {
    let message = carrying(MODERN, json!(1));
    let caller = limited(&Backend::memory(), Limits::default(), MODERN).await.mirroring(&message);
    let in_pieces = async |pieces: usize, pause: u64| {
        let text = message.to_string().into_bytes();
        let pieces: Vec<_> = text.chunks(text.len().div_ceil(pieces)).map(Bytes::copy_from_slice).collect();
        let pieces = stream::iter(pieces).enumerate().then(move |(index, piece)| async move {
            sleep(Duration::from_secs(if index == 0 { 0 } else { pause })).await;
            Ok::<_, Infallible>(piece)
        });
        let sending = caller.send(Method::POST, Body::from_stream(pieces));
        tokio::time::timeout(Duration::from_secs(30), sending).await.expect("it is still held").finish().await
    };
    assert_eq!(in_pieces(2, 24).await.text(), "taken");
    for (pieces, pause) in [(2, 3600), (100, 1)] {
        in_pieces(pieces, pause).await.assert_refused(408, INVALID_REQUEST, &["limit of 25 seconds"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_session_expires_after_two_minutes_only_if_nothing_has_followed_its_handshake() {
    let caller = Caller::new(&service(&Backend::memory(), |server| server), LEGACY);
    let open = async || caller.in_session_of(&caller.request("initialize", hello(LEGACY)).await);
    let (unused, used_late, initialized) = (open().await, open().await, caller.clone().connect().await);
    sleep(Duration::from_secs(119)).await;
    used_late.request("ping", none()).await.assert_done();
    sleep(Duration::from_secs(2)).await;
    unused.request("ping", none()).await.assert_refused(404, INVALID_REQUEST, &["expired", "`initialize`"]);
    sleep(Duration::from_secs(3600)).await;
    for used in [used_late, initialized] {
        used.request("ping", none()).await.assert_done();
    }
}
