//! The proxy's audit file and webhooks, and `mrtr audit` on that file.

use super::{
    questions::{asking, form},
    *,
};

const KEY: &str = "a-key-that-has-thirty-two-letters";

async fn records(proxy: &Proxy, endings: usize) -> Vec<Value> {
    until(async || proxy.setup.read("audit").matches(r#""kind":"ended""#).count() >= endings).await;
    proxy.setup.read("audit").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

async fn audit(files: &[&PathBuf], flags: &[&str]) -> (i32, String, String) {
    let mut command = Command::new(MRTR);
    command.arg("audit").args(files).args(flags).env("KEY", KEY);
    run(command).await
}

#[tokio::test]
async fn every_call_is_recorded_with_its_rule_and_how_it_ended() {
    let rules = "[[rule]]\nname = 'small'\ntools = 'write'\nwhen.n = { below = 5 }\naction = 'allow'\n\
                 [[rule]]\ntools = 'write'\nwhen.n = { above = 50 }\naction = 'deny'\n";
    let proxy = Proxy::start(&format!("audit = 'audit'\n{rules}{}", at_url(&shelf(MODERN)).await)).await;
    let client = proxy.client(MODERN).await;
    success(&call(&client, "read").await);
    success(&client.call("write", json!({"n": 1})).await.unwrap());
    failure(&client.call("write", json!({"n": 99})).await.unwrap());
    failure(&answer(&client.call("write", json!({"n": 9})).await.unwrap(), "no").await);
    let line =
        |record: &Value| ["tool", "kind", "outcome", "rule"].map(|it| record[it].as_str().unwrap_or("-")).join(" ");
    let mut lines = Vec::from_iter(records(&proxy, 4).await.iter().map(line));
    lines.sort();
    let expected = [
        "read allowed - default",
        "read ended succeeded default",
        "write allowed - small",
        "write denied - line 8",
        "write ended declined default",
        "write ended denied line 8",
        "write ended succeeded small",
        "write refused declined default",
    ];
    assert_eq!(lines, expected);
}

#[tokio::test]
async fn an_answer_to_the_upstreams_question_is_recorded_with_its_values_and_no_secret() {
    let upstream = shelf(MODERN).on("tools/call", asking(vec![json!({"sure": form("Delete 4,210 rows?")})]));
    let proxy = Proxy::start(&format!("audit = 'audit'\n{ALLOW_ALL}{}", at_url(&upstream).await)).await;
    for (era, sure) in ERAS.into_iter().zip([true, false]) {
        let asked = call(&proxy.client(era).await, "write").await;
        success(&asked.answer([Answer::accept(json!({"sure": sure, "password": "hunter2"}))]).await.unwrap());
    }
    let all = records(&proxy, 2).await;
    let answers =
        all.iter().filter(|record| record["kind"] == "answered").map(|it| json!([it["message"], it["fields"]]));
    let expected = [true, false].map(|sure| json!(["Delete 4,210 rows?", {"sure": sure, "password": "[secret]"}]));
    assert_eq!(Vec::from_iter(answers), expected);
}

#[tokio::test]
async fn a_proxy_whose_audit_fails_runs_no_write_and_is_not_ready_until_that_is_mended() {
    let (upstream, folder) = (shelf(MODERN), tempfile::tempdir().unwrap());
    let settings = format!("audit = '{}/audit'\n{ALLOW_ALL}{}", folder.path().display(), at_url(&upstream).await);
    let proxy = Proxy::start(&settings).await;
    fs::remove_dir_all(folder.path()).unwrap();
    assert_has(failure(&call(&proxy.client(MODERN).await, "write").await), &["audit failed"]);
    assert_eq!((upstream.heard("tools/call").len(), proxy.get("/ready").await.0), (0, 503));
    fs::create_dir(folder.path()).unwrap();
    assert_eq!(proxy.get("/ready").await.0, 200);
}

#[tokio::test]
async fn the_command_merges_filters_and_verifies_the_files_of_two_machines() {
    let settings = format!("audit = 'audit'\naudit_key = '{KEY}'\n{ALLOW_ALL}{USERS}{}", at_url(&shelf(MODERN)).await);
    let proxies = [Proxy::start(&settings).await, Proxy::start(&settings).await];
    for (turn, (user, tool)) in [("ada", "write"), ("bea", "write"), ("ada", "read")].into_iter().enumerate() {
        let client = proxies[turn % 2].client_of(user, MODERN).await;
        success(&client.call(tool, json!({"turn": turn, "text": "\u{1b}[2J\u{202e}"})).await.unwrap());
        records(&proxies[turn % 2], turn / 2 + 1).await;
    }
    let [first, second] = proxies.each_ref().map(|proxy| proxy.setup.path("audit"));
    let turns = async |flags: &[&str]| {
        let (_, out, _) = audit(&[&second, &first, &first], &[flags, &["--json"]].concat()).await;
        let all: Value = serde_json::from_str(&out).unwrap();
        Vec::from_iter(all["records"].as_array().unwrap().iter().filter_map(|it| it["arguments"]["turn"].as_u64()))
    };
    assert_eq!(turns(&["--since", "2020-01-01 09:30", "--until", "2999-01-01"]).await, [0, 1, 2]);
    assert_eq!(turns(&["--user", "ada", "--since", "1h"]).await, [0, 2]);
    assert_eq!(turns(&["--user", "ada", "--tool", "read"]).await, [2]);
    assert!(turns(&["--until", "1h"]).await.is_empty());
    let (_, table, _) = audit(&[&first], &[]).await;
    assert!(table.contains("allowed") && !table.contains(['\u{1b}', '\u{202e}']), "{table}");
    assert_has(audit(&[&first], &["--since", "Tuesday"]).await.2, &["write a day"]);

    let verify = ["--verify", "--key", "${KEY}"];
    let (status, out, _) = audit(&[&first, &second], &verify).await;
    assert_eq!((status, out.matches("is whole").count()), (0, 2));
    assert_eq!(audit(&[&first], &["--verify"]).await.0, 2);
    fs::write(&second, proxies[1].setup.read("audit").replace("succeeded", "failed")).unwrap();
    let (status, _, fault) = audit(&[&first, &second], &verify).await;
    assert!(status == 1 && fault.contains(&format!("{}:2: this line has been changed", second.display())), "{fault}");
}

#[tokio::test]
async fn each_webhook_gets_the_notices_of_its_groups_in_its_shape() {
    let (posts, listener) = (Arc::new(Mutex::new(Vec::new())), TcpListener::bind("127.0.0.1:0").await.unwrap());
    let (site, kept) = (format!("http://{}", listener.local_addr().unwrap()), posts.clone());
    let take = async move |uri: http::Uri, body: String| kept.lock().push(format!("{uri} {body}"));
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(take)).into_future());
    let hooks = format!(
        "[[webhook]]\nurl = '{site}/hooks/dba'\nformat = 'mattermost'\ngroups = 'dba'\n\
         [[webhook]]\nurl = '{site}/hooks/ops'\ngroups = ['ops']\n\
         [[webhook]]\nurl = '{site}/api/webhooks/1/all'\n"
    );
    let rule = "[[rule]]\ntools = 'write'\naction = 'review'\nreviewers = 'dba'\n";
    let settings = format!("wait = '1ms'\n{rule}{hooks}{USERS}{}", at_url(&shelf(MODERN)).await);
    let proxy = Proxy::start(&settings).await;
    proxy.says(&["no rule has \"ops\""]).await;
    call(&proxy.client_of("ada", MODERN).await, "write").await;
    assert_eq!(proxy.vote("bea-web", "reject").await, 200);
    until(async || posts.lock().len() == 4).await;
    let posts = posts.lock().join("\n");
    assert_has(
        &posts,
        &[r#"/hooks/dba {"text":"`ada` asks"#, r#"/hooks/dba {"text":"`bea` rejected"#, r#""content":"`bea` rej"#],
    );
    assert_lacks(posts, &["/hooks/ops"]);

    let wrong =
        Setup::new(format!("listen = '{}'\n{}", &proxy.site["http://".len()..], settings.replace("mattermost", "irc")));
    let (status, _, said) = run(wrong.command()).await;
    assert!(status == 2 && said.contains("`webhook.format`: a format is"), "{said}");
}
