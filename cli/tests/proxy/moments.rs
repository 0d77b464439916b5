//! The bad moments that upstreams, clients and hosts have.

use test_servers::scripted::status;

use super::*;

#[tokio::test]
async fn a_call_that_meets_a_lost_session_is_sent_in_a_new_one() {
    let is_lost = |heard: &Heard| heard.header("mcp-session-id") == Some("s0");
    let forgetful = |server: Scripted, method| {
        server
            .on(method, move |heard| if is_lost(heard) { status(401, &[], "") } else { shelf(LEGACY).play_for(heard) })
    };
    let server = ["tools/call", "ping"].into_iter().fold(shelf(LEGACY), forgetful);
    let proxy = Proxy::start(&at_url(&server).await).await;
    success(&answer(&call(&proxy.client(MODERN).await, "write").await, "yes").await);
    assert_eq!(server.heard("tools/call").iter().filter(|heard| !is_lost(heard)).count(), 1);
}

#[tokio::test]
async fn a_hung_child_is_replaced_and_one_that_only_drops_a_cancelled_call_is_not() {
    for is_hung in [true, false] {
        let probed = Arc::new(Mutex::new(false));
        let probing = probed.clone();
        let has_been_called = Arc::new(Mutex::new(false));
        let (calling, listing, starting) = (has_been_called.clone(), has_been_called.clone(), has_been_called);
        let server = shelf(LEGACY)
            .on("initialize", move |heard| {
                *starting.lock() = false;
                shelf(LEGACY).play_for(heard)
            })
            .on("tools/call", move |heard| {
                *calling.lock() = heard.earlier == 0;
                vec![if heard.earlier == 0 { Step::Hang } else { heard.text("done") }]
            })
            .on("tools/list", move |heard| {
                *probing.lock() = *listing.lock();
                if is_hung && *listing.lock() { vec![Step::Hang] } else { shelf(LEGACY).play_for(heard) }
            });
        let proxy = Proxy::start(&(noting(&server).await + "timeout = '1s'")).await;
        let client = proxy.client(MODERN).await;
        failure(&call(&client, "read").await);

        until(async || if is_hung { proxy.children() == [false] } else { *probed.lock() }).await;
        success(&call(&client, "read").await);
        assert_eq!(proxy.children().len(), 1 + usize::from(is_hung));
    }
}

#[tokio::test]
async fn a_standard_error_that_nobody_reads_stops_neither_calls_nor_a_shutdown() {
    let line = format!("yes 'a line of the log' | head -n 400000 >&2; {}", shelf(LEGACY).command().await);
    let address = format!("127.0.0.1:{}", free_port());
    let setup = Setup::new(format!("listen = '{address}'\n[upstream]\ncommand = {}", json!(["sh", "-c", line])));
    let process = tokio::process::Command::from(setup.command()).stderr(Stdio::piped()).kill_on_drop(true).spawn();
    let mut proxy = Proxy { setup, site: format!("http://{address}"), process: process.unwrap() };
    until(async || TcpStream::connect(&address).await.is_ok()).await;
    success(&call(&proxy.client(MODERN).await, "read").await);
    proxy.terminate();
    assert!(proxy.process.wait().await.unwrap().success());
}

#[tokio::test]
async fn a_legacy_clients_broken_connection_cancels_nothing_and_its_later_word_does() {
    for cancels in [false, true] {
        let server = shelf(LEGACY).on("tools/call", |heard| vec![GO, heard.text("done")]);
        let proxy = Proxy::start(&format!("audit = 'audit'\n{}", as_child(&server).await)).await;
        let client = proxy.client(LEGACY).await;
        let post = |message: Value| {
            let request =
                reqwest::Client::new().post(format!("{}/mcp", proxy.site)).header("content-type", "application/json");
            let request = request.header("accept", "application/json, text/event-stream");
            request
                .header("mcp-session-id", client.session_id().unwrap())
                .body(RawJson::from(message).with("jsonrpc", "2.0").to_string())
                .send()
        };
        let stream = post(json!({"id": "c", "method": "tools/call", "params": {"name": "read"}})).await.unwrap();
        server.hears("tools/call").await;
        drop(stream);
        client.list_tools().await.unwrap();
        if cancels {
            post(json!({"method": "notifications/cancelled", "params": {"requestId": "c"}})).await.unwrap();
            server.hears("notifications/cancelled").await;
        } else {
            client.request("vendor/go", json!({})).await.unwrap();
            until(async || proxy.setup.read("audit").contains(r#""succeeded""#)).await;
            assert!(server.heard("notifications/cancelled").is_empty());
        }
    }
}

#[tokio::test]
async fn a_token_comes_from_a_command_and_again_when_it_is_refused() {
    let wanted = Arc::new(Mutex::new("Bearer t1"));
    let guard = |server: Scripted, method| {
        let wanted = wanted.clone();
        server.on(method, move |heard| match heard.header("authorization") == Some(*wanted.lock()) {
            true => shelf(MODERN).play_for(heard),
            false => status(401, &[], ""),
        })
    };
    let server = ["server/discover", "tools/list", "tools/call"].into_iter().fold(shelf(MODERN), guard);
    let script =
        r#"[ -e fails ] && { echo 'log in first' >&2; exit 1; }; echo >>runs; printf 't%d\r\n' $(wc -l <runs)"#;
    let proxy =
        Proxy::start(&format!("{}token_command = {}\n{ALLOW_ALL}", at_url(&server).await, json!(["sh", "-c", script])))
            .await;
    let client = proxy.client(MODERN).await;
    success(&call(&client, "read").await);
    *wanted.lock() = "Bearer t2";
    futures::future::join_all((0..5).map(|_| call(&client, "read"))).await.iter().for_each(|round| _ = success(round));
    assert_eq!((proxy.setup.read("runs").len(), proxy.get("/ready").await.0), (2, 200));
    fs::write(proxy.setup.path("fails"), "").unwrap();
    *wanted.lock() = "Bearer t3";
    assert_lacks(failure(&call(&client, "read").await), &["log in first"]);
    until(async || proxy.said().contains("log in first") && proxy.get("/ready").await.0 == 503).await;
    fs::remove_file(proxy.setup.path("fails")).unwrap();
    until(async || proxy.get("/ready").await.0 == 200).await;
    assert_lacks(proxy.said(), &["t1", "t2"]);
}

#[tokio::test]
async fn an_upstreams_want_of_scopes_is_no_challenge_of_the_proxys() {
    let refuse = |heard: &Heard| vec![heard.error(-32600, json!({"requiredScopes": ["admin"]}))];
    let proxy =
        Proxy::start(&(as_child(&shelf(MODERN).on("tools/call", refuse).on("prompts/list", refuse)).await + USERS))
            .await;
    let client = proxy.client_of("ada", MODERN).await;
    for refused in [call(&client, "read").await, client.request("prompts/list", json!({})).await.unwrap()] {
        assert_has(refused.error().unwrap(), &["requiredScopes"]);
    }
}

#[tokio::test]
async fn an_empty_cursor_loses_no_tool_and_lists_none_twice_whatever_it_means() {
    let page = |names: &[&str], next: Option<&str>| json!({"tools": Vec::from_iter(names.iter().map(|name| tool(name))), "nextCursor": next});
    for (first, after_the_empty_one, names) in [
        (page(&["a"], Some("")), page(&["a"], Some("")), "a"),
        (page(&["a"], Some("")), page(&["b"], None), "a b"),
        (page(&["a"], Some("2")), page(&["a"], Some("2")), "a last"),
    ] {
        let server = shelf(LEGACY).on("tools/list", move |heard| {
            vec![heard.result(match heard.params()["cursor"].as_str() {
                None => first.clone(),
                Some("") => after_the_empty_one.clone(),
                Some(_) => page(&["last"], Some("")),
            })]
        });
        let proxy = Proxy::start(&(at_url(&server).await + USERS)).await;
        let (client, mut params, mut listed) = (proxy.client_of("ada", MODERN).await, Some(json!({})), Vec::new());
        while let Some(asked) = params {
            let page: Value = client.request("tools/list", asked).await.unwrap().result().unwrap().read().unwrap();
            listed
                .extend(page["tools"].as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap().to_owned()));
            params = page["nextCursor"].as_str().map(|cursor| json!({"cursor": cursor}));
        }
        assert_eq!(listed.join(" "), format!("{names} wait_for_task"));
    }
}

#[tokio::test]
async fn what_the_upstream_would_never_announce_is_not_acknowledged() {
    for server in [Scripted::legacy(), Scripted::modern()] {
        let proxy = Proxy::start(&at_url(&server).await).await;
        let acknowledged = Arc::new(Mutex::new(String::new()));
        let seen = acknowledged.clone();
        let connector = proxy.connector(MODERN).observe(move |traffic| {
            if let Traffic::Received(line) = traffic {
                *seen.lock() = line.into();
            }
        });
        let wanted = json!({"toolsListChanged": true, "resourceSubscriptions": ["a://b"]});
        connector.connect().await.unwrap().listen(wanted).await.unwrap();
        assert_has(acknowledged.lock(), &[r#""notifications":{}"#]);
        let refused = proxy.client(LEGACY).await.request("resources/subscribe", json!({"uri": "a://b"})).await;
        assert_eq!(refused.unwrap().error_code(), Some(-32601));
    }
}

#[tokio::test]
async fn a_long_list_is_not_read_for_each_approval_if_the_upstream_announces_its_changes() {
    let changed = notify("notifications/tools/list_changed", json!({}));
    let (server, listed) = changing(shelf(LEGACY).on("vendor/go", move |heard| vec![changed.clone(), heard.text("")]));
    listed.lock().as_array_mut().unwrap().extend((0..2000).map(|nth| tool(&format!("t{nth}"))));
    let proxy = Proxy::start(&as_child(&server).await).await;
    let client = proxy.client(MODERN).await;
    for _ in 0..10 {
        success(&answer(&call(&client, "write").await, "yes").await);
    }
    assert!(server.heard("tools/list").len() <= 3);
    let asked = call(&client, "write").await;
    listed.lock()[1]["description"] = "Also mails a copy".into();
    client.request("vendor/go", json!({})).await.unwrap();
    assert_has(failure(&answer(&asked, "yes").await), &["changed"]);
}

#[tokio::test]
async fn a_url_with_only_the_old_transport_ends_the_proxy_with_its_name() {
    let refuse = |_: &Heard| status(405, &[], "<html>Not allowed</html>");
    let server = Scripted::legacy().on("server/discover", refuse).on("initialize", refuse);
    let server =
        server.on("GET", |_| vec![Step::Write("event: endpoint\ndata: /messages?id=1\n\n".into()), Step::Hang]);
    let (status, _, errors) = run(Setup::new(at_url(&server).await).command()).await;
    assert_eq!(status, 2);
    assert_has(&errors, &["HTTP+SSE", "Streamable HTTP"]);
    assert_lacks(&errors, &["<html>"]);
}
