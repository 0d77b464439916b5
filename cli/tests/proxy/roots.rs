//! A legacy upstream that asks for roots outside any call, and keeps them.

use super::*;

const CHANGED: &str = "notifications/roots/list_changed";

/// It asks after its handshake, and again whenever it is told of a change.
fn keeping_roots() -> Scripted {
    let asks =
        |heard: &Heard| vec![ask(&format!("{} {}", heard.method, heard.earlier), json!({"method": "roots/list"}))];
    shelf(LEGACY).on("notifications/initialized", asks).on(CHANGED, asks)
}

fn roots(folder: &str) -> Value {
    json!({"roots": [{"uri": format!("file:///{folder}")}]})
}

fn given(server: &Scripted) -> Vec<Value> {
    server.heard("response").into_iter().filter_map(|heard| heard.message.get("result").cloned()).collect()
}

/// A client that keeps the questions which belong to no call.
async fn with_roots(connector: Connector) -> Client {
    connector.capabilities([Capability::Roots]).relaying_for(mrtr_client::Callers::One).connect().await.unwrap()
}

async fn give(client: &Client, folder: &str) {
    client.has_unclaimed().await;
    client.respond(&client.take_unclaimed().unwrap(), &Answer::raw(roots(folder))).await.unwrap();
}

#[tokio::test]
async fn a_legacy_clients_session_is_asked_and_its_changes_reach_the_upstream() {
    for is_stdio in [true, false] {
        let server = keeping_roots();
        let (upstream, mut _kept) = (as_child(&server).await, None);
        let connector = match is_stdio {
            true => {
                let setup = Setup::new(upstream);
                on_stdio(move || setup.command()).0.version(LEGACY)
            }
            false => signed_in(_kept.insert(Proxy::start(&(upstream + USERS)).await).connector(LEGACY), "ada"),
        };
        let client = with_roots(connector).await;
        give(&client, "a").await;
        until(async || given(&server) == [roots("a")]).await;
        client.announce_roots().await.unwrap();
        give(&client, "b").await;
        until(async || given(&server) == [roots("a"), roots("b")]).await;
        success(&call(&client, "read").await);
    }
}

#[tokio::test]
async fn a_modern_client_is_asked_before_its_next_call_is_sent_even_if_the_upstream_has_stopped_waiting() {
    for gives_up in [false, true] {
        let server = keeping_roots().on("prompts/list", move |heard| {
            let withdrawal = notify("notifications/cancelled", json!({"requestId": "notifications/initialized 1"}));
            [withdrawal].into_iter().filter(|_| gives_up).chain([heard.result(json!({"prompts": []}))]).collect()
        });
        let proxy = Proxy::start(&(as_child(&server).await + USERS)).await;
        let client = with_roots(signed_in(proxy.connector(MODERN), "ada")).await;
        client.request("prompts/list", json!({})).await.unwrap();
        let asked = call(&client, "read").await;
        assert_eq!((asked.questions()[0].method(), server.heard("tools/call").len()), ("roots/list", 0));
        success(&asked.answer([Answer::raw(roots("a"))]).await.unwrap());
        success(&call(&client, "read").await);
        assert_eq!((given(&server), server.heard(CHANGED).len()), (vec![roots("a")], gives_up.into()));
    }
}

#[tokio::test]
async fn a_principals_next_session_does_not_get_the_roots_of_the_last() {
    let server = keeping_roots();
    let proxy = Proxy::start(&(as_child(&server).await + USERS)).await;
    let first = with_roots(signed_in(proxy.connector(LEGACY), "ada")).await;
    give(&first, "a").await;
    until(async || given(&server).len() == 1).await;
    first.close().await;
    let second = with_roots(signed_in(proxy.connector(LEGACY), "ada")).await;
    success(&call(&second, "read").await.answer([Answer::raw(roots("b"))]).await.unwrap());
    assert_eq!(given(&server), [roots("a"), roots("b")]);
}

#[tokio::test]
async fn where_callers_share_a_child_nobody_is_asked_outside_a_call() {
    let server = keeping_roots();
    let proxy = Proxy::start(&as_child(&server).await).await;
    let client = with_roots(proxy.connector(LEGACY)).await;
    until(async || server.heard("response").iter().any(|it| it.id() == "notifications/initialized 1")).await;
    success(&call(&client, "read").await);
    assert_eq!((given(&server), client.take_unclaimed()), (vec![], None));
}
