//! Whose child is whose, and what it is given.

use super::*;

async fn read_as(proxy: &Proxy, user: &str) -> Round {
    call(&proxy.client_of(user, MODERN).await, "read").await
}

#[tokio::test]
async fn each_principal_has_one_child_unless_they_share_and_all_end_with_the_proxy() {
    for (setting, count) in [("", 2), ("shared = true", 1)] {
        let mut proxy = Proxy::start(&format!("{}{setting}{USERS}", noting(&shelf(LEGACY)).await)).await;
        for user in ["ada", "bea", "ada", "bea"] {
            success(&read_as(&proxy, user).await);
        }
        assert_eq!(proxy.children(), vec![true; count]);
        proxy.terminate();
        assert!(proxy.process.wait().await.unwrap().success());
        assert_eq!(proxy.children(), vec![false; count]);
    }
}

#[tokio::test]
async fn at_the_cap_the_longest_idle_child_makes_way_and_if_all_are_busy_a_newcomer_is_refused() {
    let server = shelf(LEGACY).on("vendor/hang", |_| vec![Step::Hang]);
    let proxy = Proxy::start(&format!("{}max_connections = 2{USERS}", noting(&server).await)).await;
    for user in ["ada", "bea", "ada", "cal"] {
        success(&read_as(&proxy, user).await);
    }
    assert_eq!(proxy.children(), [true, false, true]);
    for user in ["ada", "cal"] {
        let client = proxy.client_of(user, MODERN).await;
        tokio::spawn(async move { client.request("vendor/hang", json!({})).await });
    }
    until(async || server.heard("vendor/hang").len() == 2).await;
    assert_has(read_as(&proxy, "bea").await.error().unwrap(), &["max_connections"]);
    assert_eq!(proxy.children(), [true, false, true]);
}

#[tokio::test]
async fn callers_who_take_turns_for_too_few_children_mostly_keep_theirs_and_the_operator_is_told() {
    let users: String = (0..5).map(|user| format!("[[user]]\nname = 'u{user}'\ntoken = 'u{user}'\n")).collect();
    let proxy = Proxy::start(&format!("{}max_connections = 4\n{users}", noting(&shelf(LEGACY)).await)).await;
    for user in (0..5).cycle().take(25) {
        success(&read_as(&proxy, &format!("u{user}")).await);
    }
    assert!(proxy.children().len() <= 11, "{}", proxy.children().len());
    proxy.says(&["Raise `max_connections`"]).await;
    assert_eq!(proxy.said().matches("taking turns").count(), 1);
    assert_has(proxy.get("/metrics").await.1, &["mrtr_proxy_upstream_evictions_total"]);
}

#[tokio::test]
async fn a_client_that_keeps_changing_its_capabilities_takes_no_other_callers_child() {
    let proxy = Proxy::start(&format!("{}max_connections = 5{USERS}", noting(&shelf(LEGACY)).await)).await;
    success(&read_as(&proxy, "ada").await);
    for nth in 0..8 {
        let declared = json!({"extensions": {format!("x/{nth}"): {}}});
        let client = signed_in(proxy.connector(LEGACY), "bea").raw_capabilities(declared).connect().await.unwrap();
        success(&call(&client, "read").await);
    }
    assert_eq!(proxy.children(), [true, false, false, false, false, true, true, true, true]);
}

#[tokio::test]
async fn an_idle_child_is_ended_and_a_later_call_gets_another() {
    let proxy = Proxy::start(&format!("{}idle = '100ms'{USERS}", noting(&shelf(LEGACY)).await)).await;
    let asked = call(&proxy.client_of("ada", MODERN).await, "write").await;
    until(async || !proxy.children().contains(&true)).await;
    success(&answer(&asked, "yes").await);
}

#[tokio::test]
async fn a_child_gets_its_own_environment_and_none_of_the_proxys_secrets() {
    let (redis, key) = (Redis::start(&[]).await, "5e".repeat(32));
    let settings = format!(
        "store = '${{STORE}}'\nkeys = '${{KEY}}'\naudit = '${{FOLDER}}/audit'\n{}env = {{ GIVEN = '${{DB}}!' }}\n\
         [[user]]\nname = 'ada'\ntoken = '${{ADA_TOKEN}}'\nconsole_token = '${{ADA_WEB}}'\n\
         [webhook]\nurl = 'https://example.com/${{HOOK}}'",
        noting(&shelf(LEGACY)).await
    );
    let folder = tempfile::tempdir().unwrap();
    let proxy = Proxy::start_with(&settings, |command| {
        command
            .envs([("STORE", redis.url()), ("KEY", key.clone()), ("BACKUP", format!("key={key};"))])
            .env("FOLDER", folder.path());
        command.envs([
            ("ADA_TOKEN", "t0ken"),
            ("ADA_WEB", "v0tes"),
            ("COPY", "t0ken"),
            ("HOOK", "h00k"),
            ("DB", "orders"),
            ("API_KEY", "its-own"),
        ]);
    })
    .await;
    let environment = proxy.setup.read("environment");
    assert_has(&environment, &["GIVEN=orders!", "API_KEY=its-own", "FOLDER=", "PATH="]);
    assert_lacks(&environment, &["t0ken", "v0tes", "h00k", &key, &redis.url()]);
}

#[tokio::test]
async fn a_url_gets_the_settings_headers_and_none_of_the_clients() {
    let server = shelf(LEGACY);
    let proxy = Proxy::start(&format!("{}headers = {{ X-Api-Key = 'own' }}{USERS}", at_url(&server).await)).await;
    for user in ["ada", "bea"] {
        let connector = signed_in(proxy.connector(LEGACY), user).header(http::header::COOKIE, "a=b".parse().unwrap());
        success(&call(&connector.connect().await.unwrap(), "read").await);
    }
    let heard = server.heard("tools/call");
    assert!(
        heard.iter().all(|heard| ["x-api-key", "authorization", "cookie"].map(|name| heard.header(name))
            == [Some("own"), None, None])
    );
    assert_ne!(heard[0].header("mcp-session-id"), heard[1].header("mcp-session-id"));
}

#[tokio::test]
async fn a_shared_childs_logs_go_to_no_client_and_each_gets_its_own_progress() {
    let both = Step::Await(|heard| heard.method == "tools/call" && heard.earlier == 1);
    let server = shelf(LEGACY).on("tools/call", move |heard| {
        let log = notify("notifications/message", json!({"level": "error", "data": "private"}));
        vec![
            both.clone(),
            log,
            heard.progress(heard.params()["arguments"]["n"].as_u64().unwrap() as u32),
            heard.text("done"),
        ]
    });
    let proxy = Proxy::start(&format!("{}shared = true{USERS}", as_child(&server).await)).await;
    let hears = async |user, n: u32| {
        let heard = Arc::new(Mutex::new(Vec::new()));
        let seen = heard.clone();
        let client = signed_in(proxy.connector(LEGACY), user).meta("progressToken", 1).connect().await.unwrap();
        let client = client.notifying(move |it| seen.lock().push(it.params().unwrap().to_string()));
        success(&client.call("read", json!({"n": n})).await.unwrap());
        assert_eq!(*heard.lock(), [format!(r#"{{"progressToken":1,"progress":{n}}}"#)]);
    };
    tokio::join!(hears("ada", 3), hears("bea", 4));
    proxy.says(&["private"]).await;
}
