//! Whose child is whose, and what it is given.

use super::*;

/// Each child notes its process id and its environment in the settings' folder.
async fn noting(server: &Scripted) -> String {
    let line = format!("echo $$ >>pids; env >environment; {}", server.command().await);
    format!("[upstream]\ncommand = {}\n", json!(["sh", "-c", line]))
}

impl Proxy {
    /// Whether each child that it has started still runs.
    fn children(&self) -> Vec<bool> {
        let runs = |pid: &str| {
            let state = Command::new("ps").args(["-o", "stat=", "-p", pid]).output().unwrap().stdout;
            state.trim_ascii().first().is_some_and(|state| *state != b'Z')
        };
        self.setup.read("pids").lines().map(runs).collect()
    }
}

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
    until(async || proxy.said().contains("private")).await;
}
