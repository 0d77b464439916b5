//! Live lists, switches and listeners.

use mrtr_testing::Listener;

use crate::support::*;

const TOOLS_CHANGED: &str = "notifications/tools/list_changed";

async fn tools(client: &Client) -> Vec<String> {
    client.list_tools().await.unwrap().iter().map(|tool| tool["name"].as_str().unwrap().into()).collect()
}

/// The URI, or else the method.
async fn next(listener: &mut Listener) -> String {
    let notice = listener.next().await.unwrap();
    notice["params"]["uri"].as_str().or(notice["method"].as_str()).unwrap().into()
}

fn beta() -> Tool {
    Tool::new("beta", |_: Resolve<Confirmed>| async { "beta" }).switched_off()
}

fn everything(uris: &[&str]) -> Value {
    json!({
        "toolsListChanged": true,
        "promptsListChanged": true,
        "resourcesListChanged": true,
        "resourceSubscriptions": uris,
    })
}

on_every_store!(
    async fn adding_and_removing_change_the_list_and_are_announced_in_both_eras(backend: &Backend) {
        let fleet = backend.fleet(|server| server);
        for version in BOTH_ERAS {
            let (server, client) = (fleet.server(0), fleet.client(version).on(0));
            let mut listener = client.on(1).listen(everything(&[])).await.unwrap();
            server.add_tool(Tool::new("added", || async { "new" })).await.unwrap();
            assert_eq!(next(&mut listener).await, TOOLS_CHANGED);
            assert_eq!(tools(&client).await, ["added", "delete", "echo", "pay", "pay_once", "slow"]);
            assert_eq!(client.call("added", none(), []).await.text(), "new");
            assert!(server.add_tool(Tool::new("added", || async {})).await.is_err());
            assert!(server.remove_tool("added").await && !server.remove_tool("added").await);
            assert_eq!(next(&mut listener).await, TOOLS_CHANGED);
            assert_eq!(client.call("added", none(), []).await.failure(), "Unknown tool: added");

            server.add_prompt(Prompt::new("p", || async { "" })).await.unwrap();
            assert_eq!(next(&mut listener).await, "notifications/prompts/list_changed");
            server.add_resource(Resource::template("x://{id}", "x", || async { "" })).await.unwrap();
            assert_eq!(next(&mut listener).await, "notifications/resources/list_changed");
            assert!(server.remove_prompt("p").await && server.remove_resource("x://{id}").await);
            assert_eq!(next(&mut listener).await, "notifications/prompts/list_changed");
            assert_eq!(next(&mut listener).await, "notifications/resources/list_changed");
        }
    }

    async fn a_switch_holds_for_the_whole_fleet_across_restarts_and_for_waiting_calls(backend: &Backend) {
        let fleet = backend.with_tool(beta);
        let client = fleet.client(MODERN).on(1);
        let mut listener = client.listen(everything(&[])).await.unwrap();
        assert_eq!(client.begin("beta", none()).await.failure(), "Unknown tool: beta");
        fleet.server(0).switch_tool("beta", true).await.unwrap();
        assert_eq!(next(&mut listener).await, TOOLS_CHANGED);
        fleet.restart(0);
        let asked = client.on(0).begin("beta", none()).await;
        fleet.server(0).switch_tool("beta", false).await.unwrap();
        assert_eq!(next(&mut listener).await, TOOLS_CHANGED);
        assert_eq!(asked.on(1).answer([Answer::yes()]).await.failure(), "Unknown tool: beta");
        assert_has(fleet.server(0).switch_tool("echo", false).await.unwrap_err().to_string(), &["switched_off"]);
    }

    async fn the_list_reads_the_store_or_the_cache_if_that_is_down(backend: &Backend) {
        let fleet = backend.with_tool(beta);
        let client = fleet.client(MODERN).on(1);
        assert!(!tools(&client).await.contains(&"beta".into()));
        backend.store.state().drop_messages = true;
        fleet.server(0).switch_tool("beta", true).await.unwrap();
        assert!(tools(&client).await.contains(&"beta".into()));
        fleet.fail_store();
        assert!(tools(&client).await.contains(&"beta".into()));
    }

    async fn an_update_reaches_its_subscribers_on_any_replica_until_they_unsubscribe(backend: &Backend) {
        let fleet = backend.fleet(|server| server);
        let (modern, legacy) = (fleet.client(MODERN), fleet.client(LEGACY));
        let mut listeners = Vec::new();
        for client in [&modern, &legacy] {
            listeners.push(client.listen(json!({"resourceSubscriptions": ["x://1", "x://2"]})).await.unwrap());
        }
        for replica in 0..2 {
            fleet.server(replica).notify_resource_updated("x://0").await;
            fleet.server(replica).notify_resource_updated("x://1").await;
            for listener in &mut listeners {
                assert_eq!(next(listener).await, "x://1");
            }
        }
        assert!(legacy.on(1).request("resources/unsubscribe", json!({"uri": "x://1"})).await.is_success());
        for uri in ["x://1", "x://2"] {
            fleet.server(1).notify_resource_updated(uri).await;
        }
        assert_eq!(next(&mut listeners[1]).await, "x://2");
    }

    async fn an_announcement_can_go_to_the_callers_own_streams_alone(backend: &Backend) {
        let touch = |ctx: Context| async move {
            ctx.notify_tools_changed(Audience::Caller).await;
            ctx.notify_resource_updated("x://all", Audience::Everyone).await;
        };
        let fleet = backend.with_tool(move || Tool::new("touch", touch));
        for caller in [fleet.client(MODERN).with_principal(Principal::new("ada")), fleet.client(LEGACY)] {
            let others = [
                fleet.client(MODERN).with_principal(Principal::new("bob")),
                fleet.client(LEGACY),
                fleet.client(MODERN),
            ];
            let mut listeners = Vec::new();
            for client in [&caller].into_iter().chain(&others) {
                listeners.push(client.on(1).listen(everything(&["x://all"])).await.unwrap());
            }
            assert!(caller.on(0).call("touch", none(), []).await.is_success());
            assert_eq!(next(&mut listeners[0]).await, TOOLS_CHANGED);
            for listener in &mut listeners {
                assert_eq!(next(listener).await, "x://all");
            }
        }
    }

    async fn after_a_gap_in_the_bus_listeners_are_told_that_things_may_have_changed(backend: &Backend) {
        let fleet = backend.fleet(|server| server);
        let mut listener = fleet
            .client(MODERN)
            .on(1)
            .listen(json!({"toolsListChanged": true, "resourceSubscriptions": ["x://1"]}))
            .await
            .unwrap();
        backend.store.break_bus();
        assert_eq!([next(&mut listener).await, next(&mut listener).await], [TOOLS_CHANGED, "x://1"]);
        fleet.server(0).notify_resource_updated("x://1").await;
        assert_eq!(next(&mut listener).await, "x://1");
    }

    async fn a_slow_listener_holds_up_no_one_and_keeps_no_backlog(backend: &Backend) {
        let fleet = backend.fleet(|server| server);
        let client = fleet.client(MODERN).on(0);
        let listen = async || client.listen(json!({"resourceSubscriptions": ["x://1", "x://2"]})).await.unwrap();
        let (mut slow, mut quick) = (listen().await, listen().await);
        for _ in 0..500 {
            fleet.server(0).notify_resource_updated("x://1").await;
            assert_eq!(next(&mut quick).await, "x://1");
        }
        fleet.server(0).notify_resource_updated("x://2").await;
        let mut backlog = 0;
        while next(&mut slow).await != "x://2" {
            backlog += 1;
        }
        assert!((1..50).contains(&backlog), "{backlog}");
    }
);

#[tokio::test(start_paused = true)]
async fn a_lost_message_only_delays_a_switch_and_a_switch_never_expires() {
    let backend = Backend::memory();
    let fleet = backend.with_tool(beta);
    let mut listener = fleet.client(MODERN).on(1).listen(everything(&[])).await.unwrap();
    backend.store.state().drop_messages = true;
    fleet.server(0).switch_tool("beta", true).await.unwrap();
    assert_eq!(next(&mut listener).await, TOOLS_CHANGED);
    tokio::time::advance(std::time::Duration::from_secs(400 * 24 * 60 * 60)).await;
    fleet.restart(1);
    assert!(fleet.client(MODERN).on(1).begin("beta", none()).await.is_waiting());
}
