//! The file as people write it, its mistakes, and `--explain`.

use super::*;

const UPSTREAM: &str = "[upstream]\ncommand = ['touch', 'started']\n";

pub async fn explain(setup: &Setup) -> (i32, String, String) {
    let mut command = setup.command();
    command.arg("--explain");
    run(command).await
}

#[tokio::test]
async fn a_mistake_names_its_line_and_key_quotes_no_secret_and_starts_nothing() {
    let rule = |rest: &str| format!("{UPSTREAM}[[rule]]\ntools = ['t']\n{rest}");
    let when = |test: &str| rule(&format!("action = 'deny'\nwhen = {{ n = {test} }}"));
    let user = |rest: &str| format!("{UPSTREAM}[[user]]\nname = 'ada'\n{rest}");
    let review = |quorum: u32, people: &str| {
        format!(
            "listen = '127.0.0.1:1'\n{}\n{people}",
            rule(&format!("action = 'review'\nreviewers = 'dba'\nquorum = {quorum}"))
        )
    };
    let by = |groups: &str| rule(&format!("action = 'review'\nreviewers = {groups}\n"));
    let jwt = |rest: &str| format!("[jwt]\nissuer = 'https://a.example'\naudience = 'a'\n{rest}");
    let of_0_1_1 = USERS.replace("console_token", "# console_token");
    let top = |line: &str| format!("{line}\n{UPSTREAM}");
    for (settings, wanted) in [
        (rule("acton = 'deny'"), "line 5, `rule.acton`: unknown field"),
        (rule("action = 'block'"), "line 5, `rule.action`: unknown variant `block`"),
        (rule(""), "line 3, `rule`: it needs an `action`"),
        (rule("action = 'review'"), "line 5, `rule.action`: a review needs `reviewers`"),
        (rule("action = 'review'\nreviewers = ' '"), "line 6, `rule.reviewers`: it is empty"),
        (rule("action = 'review'\nreviewers = 'a'\nquorum = 0"), "line 7, `rule.quorum`"),
        (rule("action = 'confirm'\nreviewers = 'a'"), "line 6, `rule.reviewers`: this goes with action = \"review\""),
        (rule("task = true\nwhen = { n = { above = 1 } }"), "line 5, `rule.task`"),
        (rule("secrets = []"), "line 5, `rule.secrets`: name an argument"),
        (rule("secrets = '/card/pin'"), "line 5, `rule.secrets`: write a plain name"),
        (rule("secrets = 'pin'\nwhen = { n = { above = 1 } }"), "line 5, `rule.secrets`: an argument is secret in"),
        (rule("action = 'allow'\nwhen = {}"), "line 6, `rule.when`: it is empty"),
        (format!("{UPSTREAM}[[rule]]\naction = 'deny'"), "line 3, `rule`: missing field `tools`"),
        (format!("{UPSTREAM}[[rule]]\ntools = []\naction = 'deny'"), "line 4, `rule.tools`"),
        (
            format!("{UPSTREAM}[rule]\ntools = ['t']"),
            "line 3, `rule`: invalid type: map, expected a sequence; write [[",
        ),
        (when("{ abov = 1 }"), "line 6, `rule.when.n.abov`"),
        (when("{ above = '1' }"), "line 6, `rule.when.n.above`"),
        (when("{ above = nan }"), "line 6, `rule.when.n.above`"),
        (when("{ above = 5, below = 1 }"), "line 6, `rule.when.n`"),
        (when("{ matches = '(' }"), "line 6, `rule.when.n.matches`: it is no regular expression: unclosed group"),
        (when("{ equals = [1] }"), "line 6, `rule.when.n.equals`"),
        (when("{}"), "line 6, `rule.when.n`"),
        (when("5"), "line 6, `rule.when.n`: invalid type: integer `5`, expected a test"),
        (
            user("token = '${NO_SUCH_VARIABLE}'"),
            "line 5, `user.token`: the environment has no variable NO_SUCH_VARIABLE",
        ),
        (user("token = '${EMPTY}'"), "line 5, `user.token`: it is empty"),
        (user("token = '$SECRET'"), "line 5, `user.token`: that would be the token itself"),
        (user("console_token = '$token1'"), "line 5, `user.console_token`: that would be the token itself"),
        (user("token = 'Bearer SECRET'"), "line 5, `user.token`"),
        (user("token = 'SECRET\u{200b}'"), "line 5, `user.token`: it has U+200B (a zero-width space)"),
        (rule("action\u{a0}= 'deny'"), "The line has U+00A0 (a no-break space)"),
        (rule("action = 'deny\u{feff}'"), "The line has U+FEFF"),
        (rule("action = 'deny'\n\u{200b}"), "The line has U+200B"),
        (rule("action = “deny”"), "The line has curly quotes"),
        (when("{ matches = '^${EMPTY}/' }"), "line 6, `rule.when.n.matches`: EMPTY is empty"),
        (when("{ under = '${EMPTY}/' }"), "line 6, `rule.when.n.under`: EMPTY is empty"),
        (top("store = 'redis://127.0.0.1:1?sslmode=SECRET'"), "line 1, `store`"),
        (user("token = SECRET"), "line 5, `token`"),
        (user("token = \"SECRET"), "line 5, `token`"),
        (user("token = 'SECRET'\n[[user]]\nname = 'bea'\ntoken = 'SECRET'"), "line 8, `user.token`: an earlier user"),
        (user("token = 'SECRET'\n[jwt]\nissuer = 'https://a.example'\naudience = 'a'"), "line 6, `jwt`"),
        (user("groups = 'dba'"), "line 4, `user.name`: this user needs a `token`"),
        (
            user("token = 'SECRET'\nconsole_token = 'SECRET'"),
            "line 6, `user.console_token`: a `token` and a `console_token`",
        ),
        (
            user("console_token = 'SECRET'\n[[user]]\nname = 'bea'\ntoken = 'SECRET'"),
            "line 8, `user.token`: a `token` and",
        ),
        (review(1, &of_0_1_1), "line 7, `rule.reviewers`: it needs 1 of \"dba\" to approve, and at most 0 could"),
        (review(3, &USERS.replace("'dba', 'ops'", "'dba\u{200b}'")), "one of this user's groups has U+200B"),
        (review(3, USERS), "at most 2 could"),
        (by("[]"), "line 6, `rule.reviewers`: it is empty"),
        (by("['dba', '']"), "line 6, `rule.reviewers`: it is empty"),
        (by("['dba', ' dba']"), "line 6, `rule.reviewers`: it has the same name twice"),
        (by("['dba', 'ops']"), "it needs 2 approvals, and only the person at this machine could vote"),
        (by("['dba', 'ops']\nquorum = 2") + USERS, "it needs 2 of \"ops\" to approve, and at most 1 could"),
        (
            by("['ops', 'sre']") + &USERS.replace("'ops'", "'ops', 'sre'"),
            "it needs 2 of \"ops\" and \"sre\" to approve, and at most 1 could",
        ),
        (review(2, &USERS.replace("name = 'cal'", "name = 'bea'")), "at most 1 could"),
        (review(2, &USERS.replace("name = 'cal'", "name = 'cal'\ntenant = 'other'")), "at most 1 could"),
        (rule("action = 'review'\nreviewers = 'dba'\n") + &of_0_1_1, "`console_token`"),
        (rule("action = 'review'\nreviewers = 'dba'\nquorum = 2"), "only the person at this machine could vote"),
        (top("operators = 'ops'") + &of_0_1_1, "line 1, `operators`: nobody in this group has a `console_token`"),
        (review(1, &jwt("")), "line 7, `rule.reviewers`: nobody could reach the console"),
        (top("operators = 'ops'") + &jwt(""), "Add `console_audience`"),
        (review(1, &jwt("console_header = 'X-Token'")), "`jwt.console_header`: this goes with `console_audience`"),
        (review(1, &jwt("console_audience = 'b'")), "`user_claim` must name a claim that is the same for a person"),
        (review(1, &jwt("console_audience = 'a'\nuser_claim = 'oid'")), "it is the same as `audience`"),
        (
            review(1, &jwt("console_audience = 'b'\nuser_claim = 'oid'\nconsole_issuer = 'b'")),
            "needs `console_jwks_url`",
        ),
        (format!("{UPSTREAM}[jwt]\nissuer = 'a.example'\naudience = 'a'"), "line 4, `jwt.issuer`"),
        (format!("{UPSTREAM}wait = '1s'"), "write this one above the first [section]"),
        (format!("{UPSTREAM}url = 'http://127.0.0.1:1'"), "line 1, `upstream`: there is more than one"),
        (format!("{UPSTREAM}headers = {{ A = 'SECRET' }}"), "line 3, `upstream.headers`"),
        (format!("{UPSTREAM}[webhook]\nurl = 'https://a.example/SECRET'"), "line 4, `webhook.url`"),
        ("[upstream]\ncommand = 'python3 server.py'".into(), "line 2, `upstream.command`: no shell reads it"),
        ("[upstream]\ncommand = []".into(), "line 2, `upstream.command`: it is empty"),
        ("[upstream]\ncommand = [\"C:\\Users\\ada\\a.exe\"]".into(), "'single quotes'"),
        ("[upstream]\nurl = 'db.example.com/SECRET'".into(), "line 2, `upstream.url`"),
        ("wait = '1s'".into(), "there is no upstream"),
        (top("wait = 25"), "line 1, `wait`: write a time"),
        (top("wait = '0s'"), "line 1, `wait`"),
        (top("wait = '1s'\nwait = '2s'"), "line 2, `wait`: duplicate key"),
        (top("listen = '8000'"), "line 1, `listen`: write a host and a port"),
        (top("listen = '127.0.0.1:0'") + USERS, "line 1, `listen`: links and sign-in need a fixed port"),
        (top("listen = '0.0.0.0:0'"), "line 1, `listen`: this is beyond loopback"),
        (top("listen = '[::]:0'"), "line 1, `listen`: this is beyond loopback"),
        (
            top("listen = '127.0.0.1:0'\npublic_url = 'https://a.example'"),
            "line 2, `public_url`: this is beyond loopback",
        ),
        (top("public_url = 'a.example'"), "line 1, `public_url`"),
        (top("store = 'mysql://ada:SECRET@db'"), "line 1, `store`"),
        (top("keys = ['SECRET']"), "line 1, `keys`"),
        (top("audit = 'no/such/folder'"), "line 1, `audit`"),
        (
            format!("listen = '127.0.0.1:0'\n{}", rule("action = 'review'\nreviewers = 'a'")),
            "line 7, `rule.reviewers`: a review must know",
        ),
    ] {
        let setup = Setup::new(&settings);
        let mut command = setup.command();
        command.env("EMPTY", "");
        let (status, output, errors) = run(command).await;
        assert!(status == 2 && output.is_empty() && errors.contains(wanted), "{settings}\n{status}: {errors}");
        assert!(!errors.contains("SECRET") && !setup.path("started").exists(), "{settings}\n{errors}");
    }
}

#[tokio::test]
async fn a_file_may_be_saved_as_windows_saves_it() {
    let text = format!("# Café\n{}[[rule]]\ntools = 'write'\naction = 'deny'\n", as_child(&shelf(LEGACY)).await)
        .replace('\n', "\r\n");
    let marked = format!("\u{feff}{text}");
    let wide = |order: fn(u16) -> [u8; 2]| Vec::from_iter(marked.encode_utf16().flat_map(order));
    for bytes in
        [text.clone().into_bytes(), marked.clone().into_bytes(), wide(u16::to_le_bytes), wide(u16::to_be_bytes)]
    {
        assert_has(explain(&Setup::new(bytes)).await.1, &["write  deny (line 4)"]);
    }
    let (status, _, errors) = explain(&Setup::new(b"wait = '1s'\r\n# Caf\xe9")).await;
    assert!(status == 2 && errors.contains("line 2: this is not UTF-8"), "{errors}");
}

#[tokio::test]
async fn explain_says_what_would_happen_to_each_tool_and_which_rules_look_wrong() {
    let refund = json!({"name": "refund", "inputSchema": {"properties": {"cents": {}}}});
    let server = shelf(LEGACY).listing(json!([tools()[0], tool("write"), refund, tool("a\nread  allow")]));
    let rules = r#"store = 'redis://127.0.0.1:1'
[[rule]]
tools = ["refund", "drop_*"]
when = { cents = { above = 500 }, currency = { equals = "EUR" } }
action = "review"
reviewers = "dba"
quorum = 1
[[rule]]
tools = "write"
action = "deny"
task = true
[[rule]]
tools = "wri*"
action = "allow"
[[rule]]
tools = "refund"
when = { cents = { below = 0 } }
action = "deny"
"#;
    let (status, output, errors) = explain(&Setup::new(rules.to_owned() + &as_child(&server).await)).await;
    let wanted = r#"read              allow (marked read-only)
write             deny (line 8), as a task
refund            review by 1 of dba when cents is above 500 and currency is "EUR" (line 2)
refund            otherwise deny when cents is below 0 (line 15)
refund            otherwise confirm (not marked read-only)
"a\nread  allow"  confirm (not marked read-only)
"#;
    assert_eq!((status, &*output), (0, wanted));
    assert_has(
        &errors,
        &[
            "line 3, `rule.tools`: \"drop_*\" matches no tool",
            "line 3, `rule.tools`: refund has no argument \"currency\"",
            "never reaches the stricter one at line 15",
            "line 13, `rule.tools`: this rule never decides",
        ],
    );
    assert!(errors.lines().count() == 4 && server.heard("tools/call").is_empty(), "{errors}");
}

#[tokio::test]
async fn explain_names_every_group_of_a_review() {
    let rule = "[[rule]]\ntools = 'write'\naction = 'review'\nreviewers = ['dba', 'ops']\n";
    let setup = Setup::new(format!("{rule}{}{USERS}", at_url(&shelf(LEGACY)).await));
    assert_has(explain(&setup).await.1, &["write  review by 1 of dba and 1 of ops (line 1)"]);
}

#[tokio::test]
async fn the_upstream_can_be_given_beside_a_file_of_rules() {
    let (server, setup) = (shelf(MODERN), Setup::new(ALLOW_ALL));
    let mut command = setup.command();
    command.args(["--explain", "--url", &server.url().await, "--header", "X-Key: 1"]);
    assert_has(run(command).await.1, &["write  allow (line 1)"]);
    assert_eq!(server.heard("tools/list")[0].header("x-key"), Some("1"));
}

#[tokio::test]
async fn paths_start_from_the_files_own_folder() {
    let proxy =
        Proxy::start(&format!("store = 'sqlite://mrtr.db'\naudit = 'audit.jsonl'\n{}", at_url(&shelf(LEGACY)).await))
            .await;
    assert!(proxy.setup.path("mrtr.db").exists() && proxy.setup.path("audit.jsonl").exists());
}

#[tokio::test]
async fn a_caller_whose_review_too_few_could_decide_is_named() {
    let people =
        "user = [{ name = 'ada', token = 'a' }, { name = 'bea', token = 'b', console_token = 'c', groups = 'dba' }]";
    let rule = "rule = [{ tools = 'write', action = 'review', reviewers = 'dba' }]";
    let settings = format!("listen = '127.0.0.1:1'\n{people}\n{rule}\n{}", at_url(&shelf(LEGACY)).await);
    let (status, _, errors) = explain(&Setup::new(settings)).await;
    assert!(status == 0 && errors.trim_end().ends_with("could approve a call by \"bea\""), "{errors}");
}
