//! The examples, as real processes.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Command, Stdio},
};

use crate::support::*;

fn stdio(name: &str, flags: &str, version: ProtocolVersion) -> Client {
    Client::stdio(format!("'{}' {flags}", example(name).display()), version)
}

#[tokio::test]
async fn the_quickstart_confirms_on_every_version_and_is_the_readmes_first_rust_block() {
    for version in ASKABLE {
        let client = stdio("quickstart", "", version);
        assert_eq!(
            client.call("delete_rows", table(), [Answer::yes()]).await.text(),
            "Would delete every row from \"t\""
        );
        assert_has(client.call("delete_rows", table(), [Answer::no()]).await.failure(), &["declined"]);
        client.close().await;
    }
    let block = include_str!("../../README.md")
        .split("```rust")
        .nth(1)
        .unwrap()
        .split_once('\n')
        .unwrap()
        .1
        .split("```")
        .next();
    assert_eq!(block, Some(include_str!("../../examples/quickstart.rs")));
}

#[tokio::test]
async fn an_rmcp_server_keeps_its_tools_and_gains_the_guarantee() {
    for version in ASKABLE {
        let client = stdio("adopt_rmcp", "", version);
        assert_eq!(client.list_tools().await.unwrap().len(), 2);
        assert_eq!(client.call("list_tables", none(), []).await.text(), "orders, customers");
        let asked = client.begin("drop_table", table()).await;
        let done = asked.answer([Answer::yes_typing("t")]).await.text();
        // A legacy answer has no reply of its own, so a resend is judged by what it does to the next call.
        let next = client.begin("drop_table", table()).await;
        let resent = asked.answer([Answer::yes_typing("t")]).await;
        if version == MODERN {
            assert_eq!(resent.text(), done);
        }
        assert_has(next.answer([Answer::decline()]).await.failure(), &["declined"]);
        client.close().await;
    }
}

#[tokio::test]
async fn stdio_carries_timeouts_subscriptions_and_limits() {
    let folder = tempfile::tempdir().unwrap();
    let client = stdio("testbed", &format!("--stdio --ttl-ms 50 --dir '{}'", folder.path().display()), LEGACY);
    assert_has(client.call("delete_records", json!({"id": "t"}), [Answer::silent()]).await.failure(), &["timed out"]);
    assert_eq!(client.notifications()[0]["method"], "notifications/cancelled");

    let mut listener = client.listen(json!({"resourceSubscriptions": ["report://7"]})).await.unwrap();
    client.call("touch", json!({"uri": "report://7"}), []).await.text();
    // On one pipe the update can come before the reply or after it.
    let update = match client.notifications().get(1) {
        Some(update) => update.clone(),
        None => listener.next().await.unwrap(),
    };
    assert_eq!(update["params"]["uri"], "report://7");

    let huge = client.begin("echo", json!({"text": "x".repeat(5 << 20)})).await;
    assert_has(huge.failure(), &["limit", "request_bytes"]);
    assert_eq!(client.call("echo", json!({"text": "alive"}), []).await.text(), "alive");
    client.close().await;
}

#[tokio::test]
async fn the_kit_waits_for_no_reply_to_a_cancellation_and_keeps_a_dead_servers_last_words() {
    let client = stdio("quickstart", "", LEGACY);
    assert_eq!(client.begin("delete_rows", table()).await.cancel().await.fault(), Some(&Fault::Closed));
    client.close().await;

    let dying = Client::stdio(r#"read -r request; echo '{"jsonrpc":"2.0","method":"x"}'; echo Full >&2"#, MODERN);
    assert_eq!(dying.begin("t", none()).await.fault(), Some(&Fault::Closed));
    assert_has(dying.transcript(), &["last words: \"Full\""]);
}

#[test]
fn a_stdio_server_finishes_its_round_when_its_input_closes() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = Command::new(example("testbed"));
    let mut server = command
        .args(["--stdio", "--dir"])
        .arg(folder.path())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let (mut input, output) = (server.stdin.take().unwrap(), BufReader::new(server.stdout.take().unwrap()));
    let mut replies = output.lines().map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {"elicitation": {}},
    });
    let params = json!({"name": "delete_records", "arguments": {"id": "t", "delay_ms": 200}, "_meta": meta});
    let mut request = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
    writeln!(input, "{request}").unwrap();
    request["id"] = 2.into();
    request["params"]["requestState"] = replies.next().unwrap()["result"]["requestState"].clone();
    request["params"]["inputResponses"] = json!({"approval": {"action": "accept", "content": {"confirm": "yes"}}});
    writeln!(input, "{request}").unwrap();
    drop(input);
    assert_eq!(replies.next().unwrap()["result"]["content"][0]["text"], "deleted 10");
    assert!(server.wait().unwrap().success());
}

#[tokio::test]
async fn the_demonstration_runs_the_tool_once_or_not_at_all() {
    let redis = Redis::start(&[]).await;
    for (flags, typed, report) in [
        (vec!["--yes"], "", "Rows left: 0. Runs of the tool: 1."),
        (vec!["--store", &redis.url()], "maybe\n YES\r\ny\n", "Rows left: 0. Runs of the tool: 1."),
        (vec![], "n\n", "Rows left: 10. Runs of the tool: 0."),
    ] {
        let mut command = Command::new(example("delete_rows"));
        let mut demonstration = command.args(flags).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        demonstration.stdin.take().unwrap().write_all(typed.as_bytes()).unwrap();
        let output = demonstration.wait_with_output().unwrap();
        assert!(output.status.success());
        assert_eq!(String::from_utf8(output.stdout).unwrap().matches(report).count(), 2);
    }
}

#[test]
fn a_legacy_answer_counts_though_the_input_closes_right_after_it() {
    let mut server = Command::new(example("quickstart")).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut input, output) = (server.stdin.take().unwrap(), BufReader::new(server.stdout.take().unwrap()));
    let mut replies = output.lines().map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    let client = json!({"name": "a", "version": "1"});
    let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {"elicitation": {}}, "clientInfo": client});
    writeln!(input, "{}", json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello})).unwrap();
    let call = json!({"name": "delete_rows", "arguments": table()});
    writeln!(input, "{}", json!({"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": call})).unwrap();
    let (question, yes) = (replies.nth(1).unwrap(), json!({"action": "accept", "content": {"confirm": "yes"}}));
    writeln!(input, "{}", json!({"jsonrpc": "2.0", "id": question["id"], "result": yes})).unwrap();
    drop(input);
    assert_eq!(replies.next().unwrap()["result"]["isError"], false);
    assert!(server.wait().unwrap().success());
}
