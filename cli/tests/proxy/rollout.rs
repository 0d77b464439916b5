//! Trying a policy and changing it: tests, `--explain`, observing, remembering by value, and SIGHUP.

use super::{
    questions::{asking, form, red},
    settings::explain,
    *,
};

const DENY: &str = "[[rule]]\ntools = 'write'\naction = 'deny'\n";

fn test(tool: &str, expect: &str) -> String {
    format!("[[test]]\ntool = '{tool}'\nexpect = '{expect}'\n")
}

#[tokio::test]
async fn a_test_that_fails_is_a_mistake_at_the_start_and_in_an_explanation() {
    let upstream = as_child(&shelf(LEGACY)).await;
    let (status, output, _) =
        explain(&Setup::new(format!("{upstream}{DENY}{}{}", test("read", "allow"), test("write", "deny")))).await;
    assert!(status == 0 && output.ends_with("Tests that pass: 2 of 2.\n"), "{output}");
    let setup = Setup::new(format!("{upstream}{DENY}{}", test("write", "confirm")));
    for (status, _, errors) in [explain(&setup).await, run(setup.command()).await] {
        assert_eq!(status, 2);
        assert_has(
            errors,
            &["line 8, `test.expect`: it expects confirm for \"write\", and the rule at line 3 gives deny"],
        );
    }
}

#[tokio::test]
async fn a_strict_explanation_fails_on_any_warning_and_its_json_has_them() {
    let upstream = as_child(&shelf(LEGACY)).await;
    for (more, warning) in [
        (String::new(), None),
        (DENY.replace("write", "wirte"), Some("matches no tool")),
        (test("raed", "confirm"), Some("no upstream lists")),
        ("when = { p = { under = '/nonesuch' } }".into(), Some("no such folder")),
        ("resolver = ['nonesuch']".into(), Some("no such program")),
    ] {
        let setup = Setup::new(format!("{upstream}{DENY}{more}"));
        let mut command = setup.command();
        command.args(["--explain", "--strict", "--json"]);
        let (status, output, _) = run(command).await;
        let said: Value = serde_json::from_str(&output).unwrap();
        assert_eq!((status, explain(&setup).await.0), (if warning.is_some() { 2 } else { 0 }, 0), "{more}");
        assert_has(&said["warnings"], &[warning.unwrap_or("[]")]);
        assert_eq!(said["upstreams"][0]["tools"][1]["rules"][0]["action"], "deny");
    }
}

#[tokio::test]
async fn a_file_with_everything_reads_the_same_however_it_is_saved() {
    let text = format!(
        r#"mode = "observe"
audit = "audit"
[upstreams.db]
command = {}
[[rule]]
upstreams = ["db"]
tools = ["write"]
when = {{ path = {{ not = {{ under = "." }} }} }}
action = "deny"
[[rule]]
tools = ["write"]
resolver = ["sh", "-c", """
grep -q 'a\\\\nb' && echo '{{"action": "allow"}}' || echo {{}}
"""]
remember = "1h"
remember_by = ["path"]
[[test]]
tool = "write"
arguments = {{ path = "/elsewhere" }}
expect = "deny"
[[test]]
tool = "write"
arguments.path = "${{HERE}}/café"
arguments.text = """a
b"""
expect = "allow"
"#,
        json!(["sh", "-c", shelf(LEGACY).command().await])
    );
    let (setup, windows) = (Setup::new(""), format!("\u{feff}{}", text.replace('\n', "\r\n")));
    let wide = |order: fn(u16) -> [u8; 2]| Vec::from_iter(windows.encode_utf16().flat_map(order));
    let mut outputs = Vec::new();
    for bytes in [text.trim_end().into(), windows.clone().into_bytes(), wide(u16::to_le_bytes), wide(u16::to_be_bytes)]
    {
        fs::write(setup.path("mrtr.toml"), bytes).unwrap();
        let mut command = setup.command();
        command.args(["--explain", "--strict"]).env("HERE", setup.path(""));
        outputs.push(run(command).await);
    }
    assert!(outputs.iter().all(|output| *output == outputs[0] && output.0 == 0), "{outputs:#?}");
    assert_has(
        &outputs[0].1,
        &["deny when path is not under", "otherwise confirm, or as sh says", "2 of 2", "NOTHING"],
    );
}

#[tokio::test]
async fn an_approval_is_remembered_for_the_same_values_and_never_for_a_secret_or_an_absent_one() {
    let rule = "[[rule]]\ntools = 'write'\naction = 'confirm'\nremember = '1h'\nremember_by = 'path'\n";
    let proxy = Proxy::start(&format!("{}{rule}{USERS}", at_url(&shelf(MODERN)).await)).await;
    let client = proxy.client_of("ada", MODERN).await;
    let write = async |arguments: Value| client.call("write", arguments).await.unwrap();
    for path in ["a".to_owned(), "a".repeat(5000)] {
        success(&answer(&write(json!({"path": path, "n": 1})).await, "remember").await);
        success(&write(json!({"path": path, "n": 2})).await);
        message(&write(json!({"path": path + "b"})).await);
    }
    for arguments in [json!({}), json!({"path": "a", "PATH": "b"}), json!({"path": {"password": "correct-horse"}})] {
        assert_lacks(write(arguments).await.questions()[0].params(), &["remember", "correct-horse"]);
    }
}

#[tokio::test]
async fn observing_runs_every_call_and_records_what_would_have_happened_until_a_reload_ends_it() {
    let rules = [
        ("deny", "action = 'deny'"),
        ("review", "action = 'review'\nreviewers = 'dba'"),
        ("broken", "resolver = ['false']"),
    ];
    let rules =
        rules.map(|(kind, rest)| format!("[[rule]]\ntools = 'write'\nwhen.kind.equals = '{kind}'\n{rest}\n")).concat();
    let (status, _, errors) = explain(&Setup::new("mode = 'observe'")).await;
    assert!(status == 2 && errors.contains("needs `audit`"), "{errors}");
    let proxy =
        Proxy::start(&format!("mode = 'observe'\naudit = 'audit'\n{}{rules}{USERS}", at_url(&shelf(MODERN)).await))
            .await;
    proxy.says(&["NOTHING IS GUARDED"]).await;
    let client = proxy.client_of("ada", MODERN).await;
    for kind in ["deny", "review", "broken", "other"] {
        success(&client.call("write", json!({"kind": kind})).await.unwrap());
    }
    let records = proxy.setup.read("audit");
    let would = records.lines().filter_map(|line| json(line).members().string("would"));
    assert_eq!(Vec::from_iter(would), ["deny", "review", "deny", "confirm"]);
    let mut command = Command::new(MRTR);
    command.args(["audit", "--would", "deny"]).arg(proxy.setup.path("audit"));
    assert_eq!(run(command).await.1.matches("would deny").count(), 2);
    assert_lacks(proxy.reload(|text| text.replace("observe", "enforce")).await, &["GUARDED"]);
    failure(&client.call("write", json!({"kind": "deny"})).await.unwrap());
}

#[tokio::test]
async fn a_reload_keeps_children_sessions_and_calls_and_takes_up_rules_and_people() {
    let server = shelf(LEGACY).on("tools/call", |heard| {
        [GO].into_iter().filter(|_| heard.earlier == 0).chain([heard.text("done")]).collect()
    });
    let proxy = Proxy::start(&format!(
        "wait = '50ms'\n{}\n[[user]]\nname = 'ada'\ntoken = 'ada'\n[[user]]\nname = 'eve'\ntoken = 'eve'\n",
        noting(&server).await
    ))
    .await;
    let client = proxy.client_of("ada", LEGACY).await;
    let (waiting, children) = (client.call("write", json!({"n": 1})).await.unwrap(), proxy.children());
    let reloading = async {
        server.hears("tools/call").await;
        let reviewer = "name = 'bea'\nconsole_token = 'bea-web'\ngroups = 'dba'";
        let rule = "[[rule]]\ntools = 'write'\nwhen.n.above = 1\naction = 'review'\nreviewers = 'dba'\n\
            [[rule]]\ntools = '*'\nsecrets = 'pin'";
        proxy.reload(|text| text.replace("name = 'eve'\ntoken = 'eve'", reviewer).replace("50ms", "40ms") + rule).await;
        client.request("vendor/go", json!({})).await.unwrap();
    };
    success(&tokio::join!(call(&client, "read"), reloading).0);
    proxy.says(&["`wait` has changed, and that takes a restart"]).await;
    success(&answer(&waiting, "yes").await);
    assert!(signed_in(proxy.connector(LEGACY), "eve").connect().await.is_err());
    assert_has(client.request("tools/list", json!({})).await.unwrap().result().unwrap(), &["wait_for_task"]);
    let task = client.call("write", json!({"n": 2, "pin": "4711"})).await.unwrap();
    assert_lacks(&proxy.api("bea-web", "reviews").await.1["reviews"][0]["arguments"], &["4711"]);
    assert_eq!(proxy.vote("bea-web", "approve").await, 200);
    success(&finish(task).await);
    assert_eq!(proxy.children(), children);
}

#[tokio::test]
async fn a_reload_with_a_mistake_changes_nothing_and_a_good_one_holds_for_a_waiting_call() {
    let proxy = Proxy::start(&at_url(&shelf(MODERN)).await).await;
    let (client, first) = (proxy.client(MODERN).await, proxy.setup.read("mrtr.toml"));
    let waiting = call(&client, "write").await;
    for (changed, why) in [
        (format!("{first}{ALLOW_ALL}[[rul"), "line"),
        (format!("{first}{ALLOW_ALL}{}", test("write", "deny")), "it expects deny"),
        (format!("{first}{ALLOW_ALL}{USERS}"), "restart to change how callers sign in"),
        (format!("mode = 'observe'\naudit = 'audit'\n{first}"), "restart to open the audit"),
        (first.replace("[upstream]", "[upstreams.a]") + ALLOW_ALL, "restart to remove an upstream"),
    ] {
        assert_has(proxy.reload(|_| changed).await, &["nothing is reloaded", why]);
        message(&call(&client, "write").await);
    }
    proxy.reload(|_| first + DENY).await;
    assert_has(failure(&answer(&waiting, "yes").await), &["deny"]);
}

#[tokio::test]
async fn a_denial_that_is_reloaded_stops_a_call_at_the_upstreams_own_question() {
    let server = shelf(MODERN).on("tools/call", asking(vec![json!({"colour": form("Which?")})]));
    let proxy = Proxy::start(&(at_url(&server).await + ALLOW_ALL)).await;
    let asked = call(&proxy.client(MODERN).await, "write").await;
    proxy.reload(|text| text.replace("allow", "deny")).await;
    assert_has(failure(&asked.answer(red()).await.unwrap()), &["deny"]);
    assert_eq!(server.heard("tools/call").len(), 1);
}
