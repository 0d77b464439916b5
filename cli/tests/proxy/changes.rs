//! What the upstream says apart from any request.

use std::sync::atomic::{AtomicBool, Ordering};

use mrtr::{Server, Tool};

use super::*;

async fn next(listener: &mut mrtr_client::Listener) -> (String, Value) {
    let heard = tokio::time::timeout(Duration::from_secs(60), listener.next()).await.unwrap().unwrap();
    let params = RawJson::from(heard.params()).with("_meta", Value::Null);
    (heard.method().into(), params.read().unwrap())
}

fn filter() -> Value {
    json!({"toolsListChanged": true, "resourceSubscriptions": ["shelf://a"]})
}

fn subscribable() -> Scripted {
    let done = |heard: &Heard| vec![heard.result(json!({}))];
    shelf(LEGACY).on("resources/subscribe", done).on("resources/unsubscribe", done)
}

#[tokio::test]
async fn a_legacy_upstreams_changes_reach_those_who_want_them_with_all_their_members() {
    for version in ERAS {
        let server = subscribable().on("tools/call", |heard| {
            let updated = |uri| notify("notifications/resources/updated", json!({"uri": uri, "x": 1}));
            let changed = notify("notifications/tools/list_changed", json!({"x": 2}));
            vec![heard.text("done"), updated("shelf://ab"), updated("shelf://a"), updated("shelf://a/part"), changed]
        });
        let proxy = Proxy::start(&as_child(&server).await).await;
        let client = proxy.client(version).await;
        let mut listener = client.listen(filter()).await.unwrap();
        assert_eq!(server.heard("resources/subscribe")[0].params(), &json!({"uri": "shelf://a"}));
        call(&client, "read").await;
        assert_eq!(next(&mut listener).await.1, json!({"uri": "shelf://a", "x": 1}));
        assert_eq!(next(&mut listener).await.1["uri"], "shelf://a/part");
        assert_eq!(next(&mut listener).await, ("notifications/tools/list_changed".into(), json!({"x": 2})));
        drop(listener);
        client.close().await;
        assert_eq!(server.hears("resources/unsubscribe").await.params()["uri"], "shelf://a");
    }
}

#[tokio::test]
async fn a_modern_upstreams_changes_reach_a_client_on_any_replica() {
    let (redis, listener) = (Redis::start(&[]).await, TcpListener::bind("127.0.0.1:0").await.unwrap());
    let settings = format!(
        "store = '{}'\n[upstream]\nurl = 'http://{}/mcp'\n{USERS}",
        redis.url(),
        listener.local_addr().unwrap()
    );
    let server = Server::builder("live", "1").build().unwrap();
    tokio::spawn(mrtr::HttpService::new(server.clone()).serve(listener, std::future::pending()));
    let (one, other) = (Proxy::start(&settings).await, Proxy::start(&settings).await);
    for (version, user) in [(MODERN, "ada"), (LEGACY, "bea")] {
        let client = signed_in(fleet(&[&one, &other], version), user).connect().await.unwrap();
        let mut listener = client.on(1).listen(filter()).await.unwrap();
        server.add_tool(Tool::new(user, || async { "done" }).read_only(true)).await.unwrap();
        assert_eq!(next(&mut listener).await.0, "notifications/tools/list_changed");
        success(&call(&client, user).await);
        // A legacy session's stream is on the first replica, which learns of the subscription a moment later.
        until(async || {
            server.notify_resource_updated("shelf://a").await;
            let heard = tokio::time::timeout(Duration::from_millis(200), next(&mut listener)).await;
            heard.is_ok_and(|(_, params)| params["uri"] == "shelf://a")
        })
        .await;
    }
}

#[tokio::test]
async fn a_subscription_that_the_upstream_refuses_is_refused() {
    let server = shelf(LEGACY).on("resources/subscribe", |heard| vec![heard.error(-32050, Value::Null)]);
    let proxy = Proxy::start(&as_child(&server).await).await;
    for version in ERAS {
        assert_has(proxy.client(version).await.listen(filter()).await.unwrap_err(), &["-32050"]);
    }
}

#[tokio::test]
async fn a_refusal_keeps_a_sessions_earlier_subscription_and_adds_none() {
    let agrees = AtomicBool::new(true);
    let server = shelf(LEGACY)
        .on("resources/subscribe", move |heard| match agrees.swap(false, Ordering::Relaxed) {
            true => vec![heard.result(json!({}))],
            false => vec![heard.error(-32050, Value::Null)],
        })
        .on("tools/call", |_| vec![Step::Die])
        .on("vendor/change", |heard| {
            let updated = |uri| notify("notifications/resources/updated", json!({"uri": uri, "x": 1}));
            let last = notify("notifications/tools/list_changed", json!({"x": 2}));
            vec![heard.result(json!({})), updated("shelf://a"), updated("shelf://b"), last]
        });
    let proxy = Proxy::start(&as_child(&server).await).await;
    let client = proxy.client(LEGACY).await;
    let mut listener = client.listen(filter()).await.unwrap();
    // The next child has to be asked anew.
    failure(&call(&client, "read").await);
    for uri in ["shelf://a", "shelf://b"] {
        let reply = client.request("resources/subscribe", json!({"uri": uri})).await.unwrap();
        assert_has(reply.error().unwrap(), &["-32050"]);
    }
    client.request("vendor/change", json!({})).await.unwrap();
    let mut updated = Vec::new();
    loop {
        match next(&mut listener).await.1 {
            params if params["x"] == 1 => updated.push(params["uri"].clone()),
            params if params["x"] == 2 => break,
            _ => {}
        }
    }
    assert_eq!(updated, ["shelf://a"]);
}

#[tokio::test]
async fn a_child_with_subscribers_is_started_again_and_they_are_told_what_they_may_have_missed() {
    let server = subscribable().on("tools/call", |_| vec![Step::Die]);
    let proxy = Proxy::start(&as_child(&server).await).await;
    let client = proxy.client(MODERN).await;
    let mut listener = client.listen(filter()).await.unwrap();
    failure(&call(&client, "read").await);
    assert_eq!(next(&mut listener).await.0, "notifications/tools/list_changed");
    assert_eq!(next(&mut listener).await.1["uri"], "shelf://a");
    assert_eq!((server.heard("initialize").len(), server.heard("resources/subscribe").len()), (2, 2));
}

#[tokio::test]
async fn a_log_message_between_requests_reaches_its_own_principals_session_at_its_level() {
    let server = shelf(LEGACY).on("vendor/log", |heard| {
        let log = |level| notify("notifications/message", json!({"level": level, "data": heard.params()["data"]}));
        vec![heard.result(json!({})), Step::Pause(Duration::from_millis(500)), log("info"), log("error")]
    });
    let proxy = Proxy::start(&(as_child(&server).await + USERS)).await;
    let (ada, bea) = (proxy.client_of("ada", LEGACY).await, proxy.client_of("bea", LEGACY).await);
    let (mut adas, mut beas) = (ada.listen(json!({})).await.unwrap(), bea.listen(json!({})).await.unwrap());
    bea.request("logging/setLevel", json!({"level": "error"})).await.unwrap();
    assert_eq!(server.heard("logging/setLevel")[0].params(), &json!({"level": "error"}));
    ada.request("vendor/log", json!({"data": "ada's"})).await.unwrap();
    assert_eq!(next(&mut adas).await.1, json!({"level": "info", "data": "ada's"}));
    bea.request("vendor/log", json!({"data": "bea's"})).await.unwrap();
    assert_eq!(next(&mut beas).await.1, json!({"level": "error", "data": "bea's"}));
}
