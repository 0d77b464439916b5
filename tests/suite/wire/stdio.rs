//! The testbed as a real process, on whose input nothing is dropped in silence or ends the server.

use std::process::Stdio;

use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    process::{Child, ChildStdout, Command},
};

use super::*;

/// The default of `Limits::request_bytes`.
const LONGEST_LINE: usize = 4 << 20;

struct Process {
    child: Child,
    output: Lines<BufReader<ChildStdout>>,
    version: ProtocolVersion,
    /// Where its effects go.
    folder: TempDir,
}

impl Process {
    async fn start(version: ProtocolVersion) -> Self {
        let (folder, mut command) = (tempfile::tempdir().unwrap(), Command::new(example("testbed")));
        command.args(["--stdio", "--dir"]).arg(folder.path()).env("RUST_LOG", "warn").kill_on_drop(true);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap()).lines();
        let mut process = Self { child, output, version, folder };
        if version != MODERN {
            let handshake = process.exchange(request(version, "initialize", hello(version)).to_string()).await;
            assert_eq!(handshake["result"]["protocolVersion"], version.as_str());
        }
        process
    }

    async fn write(&mut self, bytes: impl AsRef<[u8]>) {
        before_long(self.child.stdin.as_mut().unwrap().write_all(bytes.as_ref())).await.unwrap();
    }

    async fn send(&mut self, line: impl AsRef<[u8]>) {
        self.write([line.as_ref(), b"\n"].concat()).await;
    }

    async fn next(&mut self) -> Value {
        serde_json::from_str(&before_long(self.output.next_line()).await.unwrap().expect("the output has ended"))
            .unwrap()
    }

    async fn exchange(&mut self, line: impl AsRef<[u8]>) -> Value {
        self.send(line).await;
        self.next().await
    }

    fn echo(&self, text: &str) -> Value {
        request(self.version, "tools/call", tool("echo", json!({"text": text})))
    }

    fn delete(&self) -> Value {
        request(self.version, "tools/call", tool("delete_records", json!({"id": "t"})))
    }

    fn has_had_an_effect(&self) -> bool {
        std::fs::read_dir(self.folder.path()).unwrap().next().is_some()
    }

    /// It also shows that no other message was on its way.
    async fn assert_serves(&mut self) {
        assert_eq!(text_of(&self.exchange(self.echo("alive").to_string()).await), "alive");
    }

    /// Closes the input, expects nothing but a clean exit, and returns the traces.
    async fn finish(mut self) -> String {
        drop(self.child.stdin.take());
        assert_eq!(before_long(self.output.next_line()).await.unwrap(), None);
        let ended = before_long(self.child.wait_with_output()).await.unwrap();
        assert!(ended.status.success(), "{ended:?}");
        String::from_utf8(ended.stderr).unwrap()
    }
}

/// Values that make a message unreadable, each with a word of the reason.
fn unreadable_values() -> [(Vec<u8>, &'static str); 4] {
    [
        (br#""cut \ud83d""#.into(), "surrogate"),
        (b"\"\xff\xfe\"".into(), "UTF-8"),
        (nested_lists(100_000).into(), "127 levels"),
        (format!("\"{}\"", "x".repeat(LONGEST_LINE)).into(), "Limits::request_bytes"),
    ]
}

#[tokio::test]
async fn a_request_that_cannot_be_read_gets_an_error_with_its_id_even_if_that_comes_last() {
    for version in BOTH_ERAS {
        let mut server = Process::start(version).await;
        let codes = [INVALID_PARAMS, PARSE_ERROR, INVALID_REQUEST, INVALID_REQUEST];
        for ((value, why), code) in unreadable_values().into_iter().zip(codes) {
            let params = server.echo("?")["params"].take();
            // The TypeScript client writes its members in this order.
            let message = json!({"method": "tools/call", "params": params, "jsonrpc": "2.0", "id": why});
            let response = server.exchange(spliced(&message, value)).await;
            assert_error(&response, code, &[why]);
            assert_eq!(response["id"], why);
            server.assert_serves().await;
        }
        server.finish().await;
    }
}

#[tokio::test]
async fn a_line_that_is_no_message_gets_an_error_with_no_id() {
    let mut server = Process::start(MODERN).await;
    for (line, code) in [
        (&b"hello"[..], PARSE_ERROR),
        (b"{\"jsonrpc\":", PARSE_ERROR),
        (b"\0\xff", PARSE_ERROR),
        (b"7", INVALID_REQUEST),
    ] {
        let response = server.exchange(line).await;
        assert_error(&response, code, &["The message"]);
        assert_eq!(response.get("id"), None);
        server.assert_serves().await;
    }
    server.finish().await;
}

#[tokio::test]
async fn a_line_may_be_as_long_as_the_limit_and_no_longer() {
    let mut server = Process::start(MODERN).await;
    let message = server.echo("fits").to_string();
    let padded = |len: usize| message.clone() + &" ".repeat(len - message.len());
    assert_eq!(text_of(&server.exchange(padded(LONGEST_LINE)).await), "fits");
    assert_error(&server.exchange(padded(LONGEST_LINE + 1)).await, INVALID_REQUEST, &["Limits::request_bytes"]);
    server.assert_serves().await;
    server.finish().await;
}

#[tokio::test]
async fn a_byte_order_mark_blank_lines_and_a_last_line_with_no_newline_are_taken() {
    for version in BOTH_ERAS {
        let mut server = Process::start(version).await;
        server.write(format!("\u{feff}{}\r\n\r\n \n", server.echo("first"))).await;
        assert_eq!(text_of(&server.next().await), "first");
        server.write(server.echo("last").to_string()).await;
        drop(server.child.stdin.take());
        assert_eq!(text_of(&server.next().await), "last");
        server.finish().await;
    }
}

#[tokio::test]
async fn a_stray_response_or_a_broken_notification_is_traced_and_gets_no_reply() {
    for version in BOTH_ERAS {
        let mut server = Process::start(version).await;
        for line in [
            r#"{"jsonrpc": "2.0", "id": "stray-result", "result": {}}"#,
            r#"{"jsonrpc": "2.0", "id": "stray-error", "error": {"code": 1, "message": "no"}}"#,
            r#"{"jsonrpc": "2.0", "id": null, "error": {"code": -32700, "message": "no"}}"#,
            r#"{"jsonrpc": "2.0", "id": "stray-broken", "result": {"text": "\ud83d"}}"#,
            r#"{"jsonrpc": "2.0", "method": "notifications/cancelled", "params": 7}"#,
        ] {
            server.send(line).await;
            server.assert_serves().await;
        }
        let traces = server.finish().await;
        assert_has(&traces, &["stray-result", "stray-error", "stray-broken"]);
        assert_eq!(traces.matches("answers no open question").count(), 3, "{traces}");
        assert_eq!(traces.matches("cannot be read").count(), 2, "{traces}");
    }
}

#[tokio::test]
async fn an_answer_that_cannot_be_read_ends_its_call_and_is_not_traced() {
    let mut server = Process::start(LEGACY).await;
    for (value, why) in unreadable_values() {
        let call = server.delete();
        let mut answer = yes_to(&server.exchange(call.to_string()).await);
        answer["result"]["content"]["s3cret"] = "?".into();
        let response = server.exchange(spliced(&answer, value)).await;
        assert_eq!(response["id"], call["id"]);
        assert_has(failure_of(&response), &["could not be read", why]);
        server.assert_serves().await;
    }
    assert!(!server.has_had_an_effect());
    assert_lacks(server.finish().await, &["s3cret"]);
}

#[tokio::test]
async fn an_answer_that_is_cut_before_its_id_leaves_no_call_waiting() {
    let mut server = Process::start(LEGACY).await;
    assert_eq!(server.exchange(server.delete().to_string()).await["method"], "elicitation/create");
    let response = server.exchange(r#"{"result": {"action": "accept", "content": {"conf"#).await;
    assert_has(failure_of(&response), &["could not be read"]);
    server.assert_serves().await;
    assert!(!server.has_had_an_effect());
    server.finish().await;
}

#[tokio::test]
async fn a_batch_gets_one_line_on_2025_03_26() {
    let mut server = Process::start(BATCHING).await;
    let initialized = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
    let batch = json!([server.echo("first"), initialized, 7, server.echo("last")]);
    let responses = server.exchange(batch.to_string()).await;
    assert_eq!(responses.as_array().unwrap().len(), 3, "{responses}");
    assert_eq!([text_of(&responses[0]), text_of(&responses[2])], ["first", "last"]);
    assert_error(&responses[1], INVALID_REQUEST, &["an object"]);
    server.send(json!([initialized]).to_string()).await;
    server.assert_serves().await;
    server.finish().await;
}

#[tokio::test]
async fn a_batch_is_refused_on_other_versions_and_an_answer_in_it_ends_its_call() {
    for version in [MODERN, LEGACY, OLDEST] {
        let mut server = Process::start(version).await;
        assert_error(&server.exchange(json!([server.echo("a")]).to_string()).await, INVALID_REQUEST, &["2025-03-26"]);
        if version == LEGACY {
            let answer = yes_to(&server.exchange(server.delete().to_string()).await);
            let mut both = [server.exchange(json!([answer]).to_string()).await, server.next().await];
            both.sort_by_key(|message| message.get("id").is_some());
            assert_error(&both[0], INVALID_REQUEST, &["2025-03-26"]);
            assert_has(failure_of(&both[1]), &["could not be read", "batch"]);
        }
        server.assert_serves().await;
        assert!(!server.has_had_an_effect());
        server.finish().await;
    }
}

#[tokio::test]
async fn every_version_is_listed_on_stdio() {
    let mut server = Process::start(MODERN).await;
    let response = server.exchange(request(MODERN, "server/discover", none()).to_string()).await;
    let versions = [MODERN, LEGACY, OLDEST_ASKABLE, BATCHING, OLDEST].map(|version| version.as_str());
    assert_eq!(response["result"]["supportedVersions"], json!(versions));
    server.finish().await;
}
