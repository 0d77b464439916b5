//! A rule's resolver.

use super::{
    questions::{asking, form, red},
    *,
};

/// It keeps its input, and prints the file `finding`.
const PRINTING: &str = "cat >>inputs; env >seen; cat finding";

fn rule(script: &str, rest: &str) -> String {
    format!("[[rule]]\ntools = 'write'\nresolver = {}\n{rest}\n", json!(["sh", "-c", script]))
}

impl Proxy {
    fn finds(&self, finding: Value) {
        fs::write(self.setup.path("finding"), finding.to_string()).unwrap();
    }
}

#[tokio::test]
async fn it_gets_the_call_and_none_of_the_proxys_secrets() {
    let server = shelf(MODERN);
    let upstream = at_url(&server).await + "headers = { X-Key = 'key ${KEY}' }\n";
    let rule = rule(PRINTING, "resolver_env = { DB = '${OWN}' }");
    let user = "[[user]]\nname = 'ada'\ntoken = '${TOKEN}'\ngroups = 'dev'\ntenant = 'acme'";
    let variables = [("KEY", "SECRET-1"), ("TOKEN", "SECRET-2"), ("OWN", "its own")];
    let proxy = Proxy::start_with(&format!("name = 'db'\n{upstream}{rule}{user}"), |it| _ = it.envs(variables)).await;
    proxy.finds(json!({"action": "allow"}));
    let arguments = r#"{"n":100000000000000000000001,"t":"$(touch x)"}"#;
    success(&proxy.client_of("SECRET-2", MODERN).await.call("write", json(arguments)).await.unwrap());
    let wanted = format!(
        r#"{{"upstream":"db","tool":"write","arguments":{arguments},"user":"ada","groups":["dev"],"tenant":"acme"}}"#
    );
    assert_eq!(proxy.setup.read("inputs").trim_end(), wanted);
    assert_has(proxy.setup.read("seen"), &["DB=its own", "PATH="]);
    assert_lacks(proxy.setup.read("seen"), &["SECRET"]);
}

#[tokio::test]
async fn its_words_are_text_beside_the_arguments_and_an_answer_is_pinned_to_all_of_them() {
    let server = shelf(LEGACY);
    let proxy = Proxy::start(&(as_child(&server).await + &rule(PRINTING, "secrets = 'pin'"))).await;
    for version in ERAS {
        proxy
            .finds(json!({"message": "Delete\u{202e} 7 rows?\nOr so.", "preview": "-a\n+\u{1b}[2J \"correct-horse\""}));
        let client = proxy.client(version).await;
        let first = client.call("write", json!({"pin": "correct-horse", "v": version.as_str()})).await.unwrap();
        let lines: Vec<_> = message(&first).lines().collect();
        assert_eq!(lines[0], r#"Run "write"? Delete\u{202e} 7 rows?"#);
        assert_has(lines[1..3].concat(), &["pin", version.as_str()]);
        assert_has(message(&first), &["Or so.\n\nPreview:\n│ -a\n│ +<U+001B>[2J "]);
        assert_lacks(message(&first), &["correct-horse"]);
        proxy.finds(json!({"message": "Delete\u{202e} 7 rows?\nOr so.", "preview": "-b"}));
        let second = answer(&first, "yes").await;
        assert_has(message(&second), &["│ -b", "changed"]);
        success(&answer(&second, "yes").await);
    }
    assert_eq!(server.heard("tools/call").len(), 2);
}

#[tokio::test]
async fn it_chooses_the_action_and_what_it_leaves_out_is_the_rules() {
    let server = shelf(LEGACY);
    let rule = rule(PRINTING, "action = 'allow'\nreviewers = 'dba'\nreason = 'Not today.'");
    let proxy = Proxy::start(&format!("wait = '50ms'\n{}{rule}{USERS}", as_child(&server).await)).await;
    let client = proxy.client_of("ada", MODERN).await;
    for (finding, words) in [
        (json!({"action": "deny"}), "Not today."),
        (json!({"action": "deny", "reason": "Too large."}), "Too large."),
        (json!({"action": "review", "quorum": 3}), "could not check"),
        (json!({"action": "review", "reviewers": ["nobody"]}), "could not check"),
    ] {
        proxy.finds(finding);
        assert_has(failure(&call(&client, "write").await), &[words]);
    }
    proxy.finds(json!({"action": "review", "quorum": 2, "message": "7 rows?", "reason": null}));
    let task = call(&client, "write").await;
    proxy.vote("bea-web", "approve").await;
    proxy.finds(json!({"action": "review", "reviewers": "ops", "message": "8 rows?"}));
    proxy.vote("cal-web", "approve").await;
    until(async || proxy.api("cal-web", "reviews").await.1["reviews"][0]["group"] == "ops").await;
    assert!(server.heard("tools/call").is_empty());
    proxy.vote("cal-web", "approve").await;
    success(&finish(task).await);
    proxy.finds(json!({}));
    success(&call(&client, "write").await);
}

#[tokio::test]
async fn one_that_fails_in_any_way_lets_nothing_through_and_only_the_log_says_how() {
    let allow = r#"echo '{"action": "allow"}'"#;
    let faults = [
        (format!("{allow}; echo 'no route to db' >&2; exit 3"), "no route to db"),
        ("cat >&2; exit 1".into(), "[secret]"),
        ("true".into(), "no JSON object"),
        (r#"echo '["allow"]'"#.into(), "no JSON object"),
        (format!("echo starting; {allow}"), "no JSON object"),
        (format!("{allow}; {allow}"), "trailing characters"),
        (r#"echo '{"acton": "deny"}'"#.into(), "acton"),
        (r#"echo '{"action": "deny", "action": "allow"}'"#.into(), "duplicate"),
        (r#"echo '{"action": "review"}'"#.into(), "`reviewers`"),
        (r#"printf '{"message": "\377"}'"#.into(), "UTF-8"),
        ("yes".into(), "more than"),
        (format!("sleep 600 & echo $! >pids; {allow}; wait"), "did not end"),
    ];
    let server = shelf(LEGACY);
    for (script, why) in faults {
        let rule = rule(&script, "action = 'allow'\nresolver_timeout = '3s'");
        let proxy = Proxy::start(&(at_url(&server).await + &rule)).await;
        let round = proxy.client(MODERN).await.call("write", json!({"password": "correct-horse"})).await.unwrap();
        assert_lacks(failure(&round), &[why]);
        until(async || proxy.said().contains(why) && !proxy.children().contains(&true)).await;
    }
    assert!(server.heard("tools/call").is_empty());
}

#[tokio::test]
async fn it_may_ignore_a_large_input_leave_a_process_behind_and_write_as_windows_does() {
    let rule = rule(r#"sleep 600 & printf '\357\273\277{"action": "allow"}\r\n'"#, "");
    let proxy = Proxy::start(&(at_url(&shelf(LEGACY)).await + &rule)).await;
    success(&proxy.client(MODERN).await.call("write", json!({"text": "x".repeat(1 << 20)})).await.unwrap());
}

#[tokio::test]
async fn only_so_many_run_at_once() {
    let rule =
        rule("mkdir lock || exit 1; sleep 0.05; rmdir lock; echo {}", "action = 'allow'\nresolver_timeout = '50s'");
    let proxy = Proxy::start(&format!("max_resolvers = 1\n{}{rule}", at_url(&shelf(MODERN)).await)).await;
    let client = proxy.client(MODERN).await;
    futures::future::join_all((0..6).map(|_| call(&client, "write"))).await.iter().for_each(|it| _ = success(it));
}

#[tokio::test]
async fn it_does_not_run_once_the_upstream_has_the_call() {
    let server = shelf(MODERN).on("tools/call", asking(vec![json!({"colour": form("Which?")})]));
    let proxy = Proxy::start(&(at_url(&server).await + &rule(PRINTING, ""))).await;
    for action in ["allow", "confirm"] {
        proxy.finds(json!({"action": action}));
        let mut round = proxy.client(MODERN).await.call("write", json!({"a": action})).await.unwrap();
        if action == "confirm" {
            round = answer(&round, "yes").await;
        }
        proxy.finds(json!({"action": "deny"}));
        success(&round.answer(red()).await.unwrap());
    }
    assert_eq!(proxy.setup.read("inputs").lines().count(), 3);
}

#[tokio::test]
async fn under_a_condition_that_cannot_be_judged_it_can_refuse_and_cannot_allow() {
    let rule = rule(PRINTING, "action = 'allow'\nwhen = { db = { equals = 'staging' } }");
    let proxy = Proxy::start(&(at_url(&shelf(MODERN)).await + &rule)).await;
    let client = proxy.client(MODERN).await;
    proxy.finds(json!({}));
    message(&call(&client, "write").await);
    proxy.finds(json!({"action": "deny"}));
    failure(&call(&client, "write").await);
}
