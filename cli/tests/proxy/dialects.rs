//! The era and the capabilities in which the upstream is spoken to.

use super::*;

fn of_both_eras() -> Scripted {
    shelf(LEGACY).on("server/discover", |heard| Scripted::modern().usual(heard))
}

/// Whether the upstream's last call was a modern one.
async fn is_modern_for(proxy: &Proxy, server: &Scripted, version: ProtocolVersion) -> bool {
    success(&call(&proxy.client(version).await, "read").await);
    server.heard("tools/call").pop().unwrap().text.contains("protocolVersion")
}

#[tokio::test]
async fn the_upstream_is_spoken_to_in_the_clients_era_if_it_has_that_and_no_version_is_pinned() {
    for (server, setting, wanted) in [
        (of_both_eras(), "", [true, false]),
        (of_both_eras(), "protocol = '2025-06-18'", [false, false]),
        (of_both_eras(), "protocol = '2026-07-28'", [true, true]),
        (shelf(MODERN), "", [true, true]),
        (shelf(LEGACY), "", [false, false]),
    ] {
        for upstream in [as_child(&server).await, at_url(&server).await] {
            let proxy = Proxy::start(&(upstream + setting)).await;
            for (version, is_modern) in ERAS.into_iter().zip(wanted).cycle().take(4) {
                assert_eq!(is_modern_for(&proxy, &server, version).await, is_modern, "{setting} {version}");
            }
            let starts = proxy.get("/metrics").await.1;
            assert!(["1", "2"].iter().any(|count| starts.contains(&format!("starts_total {count}\n"))), "{starts}");
        }
        let is_pinned = server.heard("initialize").iter().all(|it| it.params()["protocolVersion"] == "2025-06-18");
        assert!(!setting.contains("2025") || (is_pinned && server.heard("server/discover").is_empty()));
    }
}

#[tokio::test]
async fn a_legacy_upstream_is_told_those_of_its_clients_capabilities_that_can_be_relayed() {
    let server = shelf(LEGACY);
    let proxy = Proxy::start(&(at_url(&server).await + USERS)).await;
    let extensions = json!({"x/ui": {"a": 1}, "io.modelcontextprotocol/tasks": {}});
    let declared = json!({"elicitation": {}, "sampling": {"tools": {}}, "roots": {}, "tasks": {}, "experimental": {"x": {}}, "extensions": extensions});
    let told = json!({"elicitation": {"form": {}}, "sampling": {"tools": {}}, "roots": {"listChanged": true}, "extensions": {"x/ui": {"a": 1}}});
    for (user, version) in [("ada", MODERN), ("bea", LEGACY)] {
        let connector = signed_in(proxy.connector(version), user).raw_capabilities(declared.clone()).name("desk", "7");
        success(&call(&connector.connect().await.unwrap(), "read").await);
        let hello = server.heard("initialize").pop().unwrap();
        assert_eq!((&hello.params()["capabilities"], &hello.params()["clientInfo"]["name"]), (&told, &json!("desk")));
    }
}

#[tokio::test]
async fn on_stdio_the_child_is_started_once_in_the_hosts_own_era() {
    for version in [MODERN, LEGACY, ProtocolVersion::V2025_03_26] {
        let server = of_both_eras();
        let setup = Arc::new(Setup::new(noting(&server).await));
        let own = setup.clone();
        let client = on_stdio(move || own.command())
            .0
            .version(version)
            .capabilities([Capability::Form])
            .connect()
            .await
            .unwrap();
        success(&call(&client, "read").await);
        let handshakes = ["server/discover", "initialize"].map(|method| server.heard(method).len());
        assert_eq!(
            (handshakes, setup.read("pids").lines().count()),
            (if version.is_legacy() { [0, 1] } else { [1, 0] }, 1)
        );
    }
}

#[tokio::test]
async fn a_client_hears_of_a_change_only_from_its_own_connection() {
    let server = shelf(LEGACY).on("tools/call", |heard| {
        vec![heard.text("done"), notify("notifications/prompts/list_changed", heard.params()["arguments"].clone())]
    });
    let proxy = Proxy::start(&as_child(&server).await).await;
    let (able, unable) =
        (proxy.client(LEGACY).await, proxy.connector(LEGACY).capabilities([]).connect().await.unwrap());
    let (mut able_hears, mut unable_hears) =
        (able.listen(json!({})).await.unwrap(), unable.listen(json!({})).await.unwrap());
    for (client, listener, name) in [(&able, &mut able_hears, "able"), (&unable, &mut unable_hears, "unable")] {
        client.call("read", json!({"by": name})).await.unwrap();
        assert_eq!(listener.next().await.unwrap().params(), Some(json!({"by": name}).into()));
    }
}

#[tokio::test]
async fn a_header_names_each_caller_and_no_client_can_set_it() {
    let server = shelf(MODERN);
    let people =
        "[[user]]\nname = 'Zoë, 100%'\ntoken = 'zoe'\ntenant = 'acme'\n[[user]]\nname = 'ada@x.org'\ntoken = 'ada'";
    let headers = "user_header = 'X-User'\ntenant_header = 'X-Tenant'\n";
    let proxy = Proxy::start(&format!("{}{headers}{people}", at_url(&server).await)).await;
    for (token, named) in [("zoe", [Some("Zo%C3%AB%2C%20100%25"), Some("acme")]), ("ada", [Some("ada@x.org"), None])] {
        let connector =
            signed_in(proxy.connector(MODERN), token).header("x-tenant".parse().unwrap(), "other".parse().unwrap());
        success(&call(&connector.connect().await.unwrap(), "read").await);
        let heard = server.heard("tools/call").pop().unwrap();
        assert_eq!(["x-user", "x-tenant"].map(|name| heard.header(name)), named);
    }
}

#[tokio::test]
async fn settings_that_could_not_work_are_mistakes() {
    let (url, http) = ("[upstream]\nurl = 'http://127.0.0.1:1/mcp'\n", "listen = '127.0.0.1:1'\n");
    for (settings, words) in [
        (format!("{url}protocol = '2025'"), "2025-11-25"),
        (format!("{url}user_header = 'X-User'"), "only with `listen`"),
        (format!("{http}{url}user_header = 'X-User'\nshared = true{USERS}"), "remove `shared`"),
        (format!("{http}{url}user_header = 'Authorization'{USERS}"), "another use"),
        (format!("{url}token_command = ['true']\nheaders = {{ authorization = 'Bearer x' }}"), "remove one"),
        ("[upstream]\ncommand = ['true']\ntoken_command = ['true']".into(), "goes with a `url`"),
        (format!("{http}{url}[[rule]]\ntools = 'a'\naction = 'confirm'\nask_in = 'console'"), "nobody could sign in"),
        (format!("{url}[[rule]]\ntools = 'a'\naction = 'allow'\nask_in = 'console'"), "goes with action = \"confirm\""),
        (format!("{url}[[rule]]\ntools = 'a'\naction = 'review'\nreviewers = 'the caller'"), "ask_in"),
    ] {
        let (status, _, errors) = run(Setup::new(settings).command()).await;
        assert_eq!(status, 2);
        assert_has(errors, &["line ", words]);
    }
}
