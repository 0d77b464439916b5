//! The client. It checks every reply, and keeps no transcript, unlike the test kit's.

use std::{
    cell::Cell,
    net::SocketAddr,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Instant,
};

use futures::future::try_join_all;
use mrtr::Result;
use serde_json::{Value, json};

const FORMS: &str = r#"{"elicitation":{"form":{}}}"#;
const TASKS: &str = r#"{"elicitation":{"form":{}},"extensions":{"io.modelcontextprotocol/tasks":{}}}"#;

pub struct Load {
    http: reqwest::Client,
    url: reqwest::Url,
    /// How many requests are under way at once.
    pub connections: usize,
}

/// No two calls have the same, so each has a label of its own for its identical calls.
fn distinct_arguments() -> String {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    format!(r#"{{"id":"bench{}"}}"#, CALLS.fetch_add(1, Relaxed))
}

/// `more` is further members.
fn distinct_arguments_with(more: &str) -> String {
    format!("{{{more},{}", &distinct_arguments()[1..])
}

impl Load {
    pub fn new(address: SocketAddr) -> Self {
        // Python's server closes a connection that has been idle for 5 seconds, which can be just when
        // its next turn comes.
        let http = reqwest::Client::builder().pool_idle_timeout(std::time::Duration::from_secs(2)).build().unwrap();
        Self { http, url: format!("http://{address}/mcp").parse().unwrap(), connections: 16 }
    }

    /// For the upstream of this name, behind a proxy that has several.
    pub fn turn_to(&mut self, upstream: &str) {
        self.url.set_path(&format!("/mcp/{upstream}"));
    }

    fn post(&self, body: String) -> reqwest::RequestBuilder {
        let request = self.http.post(self.url.clone()).header("accept", "application/json, text/event-stream");
        request.header("content-type", "application/json").body(body)
    }

    /// `more` is further members of `params`, each with its comma.
    async fn round(&self, tool: &str, arguments: &str, more: &str) -> Result<Value> {
        let params = format!(r#""name":"{tool}","arguments":{arguments}{more}"#);
        Self::result(self.request("tools/call", tool, &params, FORMS)).await
    }

    /// `params` is the members of those, without `_meta`.
    fn request(&self, method: &str, name: &str, params: &str, capabilities: &str) -> reqwest::RequestBuilder {
        const META: &str = concat!(
            r#""io.modelcontextprotocol/protocolVersion":"2026-07-28","#,
            r#""io.modelcontextprotocol/clientInfo":{"name":"bench","version":"1"},"#,
            r#""io.modelcontextprotocol/clientCapabilities":"#,
        );
        let params = format!(r#"{{{params},"_meta":{{{META}{capabilities}}}}}"#);
        let request = self.post(format!(r#"{{"jsonrpc":"2.0","id":1,"method":"{method}","params":{params}}}"#));
        request.header("mcp-protocol-version", "2026-07-28").header("mcp-method", method).header("mcp-name", name)
    }

    async fn result(request: reqwest::RequestBuilder) -> Result<Value> {
        let mut response: Value = serde_json::from_slice(&request.send().await?.bytes().await?)?;
        response.get_mut("result").map(Value::take).ok_or_else(|| format!("no result: {response}").into())
    }

    async fn call(&self, tool: &str, arguments: &str, questions: usize) -> Result<()> {
        let mut result = self.round(tool, arguments, "").await?;
        for _ in 0..questions {
            let name = result["inputRequests"]
                .as_object()
                .and_then(|requests| requests.keys().next())
                .ok_or_else(|| format!("no question: {result}"))?;
            let answer = r#"{"action":"accept","content":{"confirm":"yes"}}"#;
            let more = format!(r#","requestState":{},"inputResponses":{{"{name}":{answer}}}"#, result["requestState"]);
            result = self.round(tool, arguments, &more).await?;
        }
        if result["content"][0]["text"] == "deleted 10" {
            Ok(())
        } else {
            Err(format!("wrong result: {result}").into())
        }
    }

    /// Does `work` `count` times over the connections, and returns each time's milliseconds.
    async fn repeat(&self, count: usize, work: impl AsyncFn(usize) -> Result<()>) -> Result<Vec<f64>> {
        Self::repeat_on(self.connections, count, work).await
    }

    async fn repeat_on(connections: usize, count: usize, work: impl AsyncFn(usize) -> Result<()>) -> Result<Vec<f64>> {
        let next = Cell::new(0);
        let connection = async |_| -> Result<Vec<f64>> {
            let mut times = Vec::new();
            while next.get() < count {
                let since = Instant::now();
                work(next.replace(next.get() + 1)).await?;
                times.push(since.elapsed().as_secs_f64() * 1000.0);
            }
            Ok(times)
        };
        Ok(try_join_all((0..connections).map(connection)).await?.concat())
    }

    pub async fn confirm(&self, count: usize) -> Result<Vec<f64>> {
        self.repeat(count, async |_| self.call("delete_records", &distinct_arguments(), 1).await).await
    }

    async fn read_once(&self, nth: usize) -> Result<()> {
        self.call("read", &format!(r#"{{"id":"bench{nth}"}}"#), 0).await
    }

    pub async fn read(&self, count: usize) -> Result<Vec<f64>> {
        self.repeat(count, async |nth| self.read_once(nth).await).await
    }

    /// With one connection, so that no call waits for another.
    pub async fn read_in_turn(&self, count: usize) -> Result<Vec<f64>> {
        Self::repeat_on(1, count, async |nth| self.read_once(nth).await).await
    }

    pub async fn long(&self, count: usize, questions: usize) -> Result<Vec<f64>> {
        self.repeat(count, async |_| self.call("long", &format!(r#"{{"questions":{questions}}}"#), questions).await)
            .await
    }

    /// Makes calls that ask nothing, and whose text must have `expected` in it.
    pub async fn work(&self, count: usize, tool: &str, more: &str, expected: &str) -> Result<Vec<f64>> {
        let call = async |_| -> Result<()> {
            let result = self.round(tool, &distinct_arguments_with(more), "").await?;
            let is_right = result["content"].to_string().contains(expected);
            if is_right { Ok(()) } else { Err(format!("wrong result: {result}").into()) }
        };
        self.repeat(count, call).await
    }

    pub async fn leave_sleeping(&self, count: usize, tool: &str, more: &str) -> Result<()> {
        let start = async |_| -> Result<()> {
            let params = format!(r#""name":"{tool}","arguments":{}"#, distinct_arguments_with(more));
            let mut task = Self::result(self.request("tools/call", tool, &params, TASKS)).await?;
            while !task["statusMessage"].as_str().is_some_and(|message| message.contains("sleep")) {
                let id = task["taskId"].as_str().filter(|_| task["status"] == "working");
                task = Self::result(self.get(id.ok_or_else(|| format!("not working: {task}"))?)).await?;
            }
            Ok(())
        };
        self.repeat(count, start).await.map(drop)
    }

    pub async fn leave_waiting(&self, count: usize) -> Result<()> {
        let ask = async |_| -> Result<()> {
            let result = self.round("delete_records", &distinct_arguments(), "").await?;
            if result["requestState"].is_string() { Ok(()) } else { Err(format!("no question: {result}").into()) }
        };
        self.repeat(count, ask).await.map(drop)
    }

    fn get(&self, task: &str) -> reqwest::RequestBuilder {
        self.request("tasks/get", task, &format!(r#""taskId":"{task}""#), TASKS)
    }

    pub async fn poll(&self, count: usize, task: &str) -> Result<Vec<f64>> {
        let poll = async |_| -> Result<()> {
            let result = Self::result(self.get(task)).await?;
            if result["status"] == "working" { Ok(()) } else { Err(format!("not working: {result}").into()) }
        };
        self.repeat(count, poll).await
    }

    /// Approves the testbed's `migrate` with these arguments and this token, and polls until its handler asks.
    async fn leave_task_waiting(&self, arguments: &str, token: &str) -> Result<()> {
        let call = async |more: &str| {
            let params = format!(r#""name":"migrate","arguments":{arguments}{more}"#);
            Self::result(self.request("tools/call", "migrate", &params, TASKS).bearer_auth(token)).await
        };
        let approval = r#""inputResponses":{"approval":{"action":"accept","content":{"confirm":"yes"}}}"#;
        let mut task = call(&format!(r#","requestState":{},{approval}"#, call("").await?["requestState"])).await?;
        while let (Some(id), Some("working")) = (task["taskId"].as_str(), task["status"].as_str()) {
            task = Self::result(self.get(id).bearer_auth(token)).await?;
        }
        if task["status"] == "input_required" { Ok(()) } else { Err(format!("no question: {task}").into()) }
    }

    /// `call` gives the arguments and the token of each.
    pub async fn leave_tasks_waiting(&self, count: usize, call: impl Fn(usize) -> (String, String)) -> Result<()> {
        let leave = async |nth| {
            let (arguments, token) = call(nth);
            self.leave_task_waiting(&arguments, &token).await
        };
        self.repeat(count, leave).await.map(drop)
    }

    /// Makes calls of `append` with this text, each of which a proxy has reviewed.
    pub async fn leave_in_review(&self, count: usize, text: &str, token: &str) -> Result<()> {
        let leave = async |_| -> Result<()> {
            let arguments = distinct_arguments_with(&format!(r#""text":{}"#, json!(text)));
            let params = format!(r#""name":"append","arguments":{arguments}"#);
            let task = Self::result(self.request("tools/call", "append", &params, TASKS).bearer_auth(token)).await?;
            if task["status"] == "working" { Ok(()) } else { Err(format!("no task: {task}").into()) }
        };
        self.repeat(count, leave).await.map(drop)
    }

    /// Makes calls of `read` with this token.
    pub async fn read_as(&self, count: usize, token: &str) -> Result<()> {
        let read = async |_| {
            let params = format!(r#""name":"read","arguments":{}"#, distinct_arguments());
            Self::result(self.request("tools/call", "read", &params, FORMS).bearer_auth(token)).await.map(drop)
        };
        self.repeat(count, read).await.map(drop)
    }

    /// Opens a session and a call, and returns the stream on which the question has come.
    pub async fn leave_legacy_waiting(&self) -> Result<reqwest::Response> {
        let hello = json!({
            "protocolVersion": "2025-11-25",
            "capabilities": {"elicitation": {}},
            "clientInfo": {"name": "bench", "version": "1"},
        });
        let handshake = self
            .post(json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello}).to_string())
            .send()
            .await?;
        let session = handshake.headers()["mcp-session-id"].clone();
        handshake.bytes().await?;
        let params = json!({"name": "delete_records", "arguments": {"id": "bench"}});
        let call = self.post(json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}).to_string());
        let mut stream = call.header("mcp-session-id", session).send().await?;
        let first = stream.chunk().await?.unwrap_or_default();
        if String::from_utf8_lossy(&first).contains("elicitation/create") {
            Ok(stream)
        } else {
            Err(format!("no question: {first:?}").into())
        }
    }
}
