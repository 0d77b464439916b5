//! `mrtr proxy` as a process, in front of servers that say what a test tells them to, and of mrtr's own.

mod approvals;
mod asking;
mod audit;
mod browser;
mod changes;
mod children;
mod dialects;
mod failures;
mod fixture;
mod legacy_questions;
mod manual;
mod masking;
mod moments;
mod names;
mod outages;
mod passing;
mod questions;
mod resolvers;
mod rollout;
mod roots;
mod rules;
mod secrets;
mod serving;
mod settings;
mod sign_in;
mod single_sign_on;
mod tasks;
mod upstreams;

use std::{
    fs,
    path::PathBuf,
    process::{Command, Output, Stdio},
    sync::Arc,
    time::Duration,
};

use mrtr_client::{Answer, Capability, Client, Connector, ProtocolVersion, RawJson, Round, Traffic};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::TempDir;
use test_servers::{
    free_port,
    redis::Redis,
    scripted::{Heard, Scripted, Step, notify, say},
    until,
};
use tokio::net::{TcpListener, TcpStream};

const MRTR: &str = env!("CARGO_BIN_EXE_mrtr");
const MODERN: ProtocolVersion = ProtocolVersion::V2026_07_28;
const LEGACY: ProtocolVersion = ProtocolVersion::V2025_11_25;
const ERAS: [ProtocolVersion; 2] = [MODERN, LEGACY];

const ALLOW_ALL: &str = "[[rule]]\ntools = ['*']\naction = 'allow'\n";

const REVIEW: &str = "[[rule]]\ntools = 'write'\naction = 'review'\nreviewers = 'dba'\n";

/// Each name is its own `token`, and has `-web` after it in its `console_token`.
const USERS: &str = "
[[user]]
name = 'ada'
token = 'ada'
console_token = 'ada-web'
groups = ['dba']
[[user]]
name = 'bea'
token = 'bea'
console_token = 'bea-web'
groups = ['dba']
[[user]]
name = 'cal'
token = 'cal'
console_token = 'cal-web'
groups = ['dba', 'ops']
";

fn tool(name: &str) -> Value {
    json!({"name": name, "inputSchema": {"type": "object"}})
}

fn tools() -> Value {
    json!([{"name": "read", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": true}}, tool("write")])
}

/// An upstream of this era with every capability, whose tools are `read`, which is marked read-only, and `write`.
fn shelf(era: ProtocolVersion) -> Scripted {
    let capabilities = json!({
        "tools": {"listChanged": true},
        "prompts": {"listChanged": true},
        "resources": {"subscribe": true},
        "logging": {},
    });
    let info = json!({"name": "shelf", "version": "1", "x-vendor": 1});
    let hello = json!({"capabilities": capabilities, "instructions": "Mind the step."});
    let with = move |key: &str, value: Value| RawJson::from(hello.clone()).with(key, value);
    let server = match era.is_legacy() {
        true => Scripted::legacy().on("initialize", move |heard| {
            let hello = with("serverInfo", info.clone()).with("protocolVersion", era.as_str());
            let mut steps = Scripted::legacy().usual(heard);
            steps[1] = raw(heard, hello.text());
            steps
        }),
        false => Scripted::modern().on("server/discover", move |heard| {
            let hello = with("_meta", json!({"io.modelcontextprotocol/serverInfo": info}));
            vec![raw(heard, hello.with("supportedVersions", json!([era.as_str()])).text())]
        }),
    };
    server.listing(tools())
}

/// A result that is written as this text.
fn raw(heard: &Heard, result: &str) -> Step {
    say(format!(r#"{{"jsonrpc":"2.0","id":{},"result":{result}}}"#, heard.id()))
}

/// A legacy upstream's request.
fn ask(id: &str, request: Value) -> Step {
    say(RawJson::from(request).with("jsonrpc", "2.0").with("id", id))
}

const ANSWERED: Step = Step::Await(|heard| heard.method == "response");
/// Goes on once a client has sent `vendor/go`.
const GO: Step = Step::Await(|heard| heard.method == "vendor/go");

/// Each child notes its process id and its environment in the settings' folder.
async fn noting(server: &Scripted) -> String {
    let line = format!("echo $$ >>pids; env >environment; {}", server.command().await);
    format!("[upstream]\ncommand = {}\n", json!(["sh", "-c", line]))
}

/// The same upstream, with a list of tools that a test can change.
fn changing(server: Scripted) -> (Scripted, Arc<Mutex<Value>>) {
    let listed = Arc::new(Mutex::new(tools()));
    let seen = listed.clone();
    (server.on("tools/list", move |heard| vec![heard.result(json!({"tools": *seen.lock()}))]), listed)
}

async fn as_child(server: &Scripted) -> String {
    format!("[upstream]\ncommand = {}\n", json!(["sh", "-c", server.command().await]))
}

async fn at_url(server: &Scripted) -> String {
    format!("[upstream]\nurl = '{}'\n", server.url().await)
}

async fn serve_mrtr(server: mrtr::ServerBuilder) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let section = format!("[upstream]\nurl = 'http://{}/mcp'\n", listener.local_addr().unwrap());
    tokio::spawn(mrtr::HttpService::new(server.build().unwrap()).serve(listener, std::future::pending()));
    section
}

/// A folder with a file of settings.
struct Setup(TempDir);

impl Setup {
    fn new(settings: impl AsRef<[u8]>) -> Self {
        let setup = Self(tempfile::tempdir().unwrap());
        fs::write(setup.path("mrtr.toml"), settings).unwrap();
        setup
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    fn script(&self, name: &str, text: &str) -> PathBuf {
        // Written by another process, since a file that this one has open while any thread forks cannot be run.
        let writing = Command::new("sh")
            .args(["-c", r#"printf '#!/bin/sh\n%s\n' "$1" >"$0"; chmod +x "$0""#])
            .arg(self.path(name))
            .arg(text)
            .status();
        assert!(writing.unwrap().success());
        self.path(name)
    }

    fn command(&self) -> Command {
        let mut command = Command::new(MRTR);
        // No test may reach a real browser.
        command.arg("proxy").arg("--config").arg(self.path("mrtr.toml")).env("BROWSER", "false");
        command
    }
}

async fn run(command: Command) -> (i32, String, String) {
    let Output { status, stdout, stderr } =
        tokio::process::Command::from(command).stdin(Stdio::null()).output().await.unwrap();
    (status.code().unwrap(), String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap())
}

/// A proxy that serves HTTP.
struct Proxy {
    setup: Setup,
    site: String,
    process: tokio::process::Child,
}

impl Proxy {
    async fn start(settings: &str) -> Self {
        Self::start_with(settings, |_| {}).await
    }

    async fn start_with(settings: &str, prepare: impl FnOnce(&mut Command)) -> Self {
        let address = format!("127.0.0.1:{}", free_port());
        let setup = Setup::new(format!("listen = '{address}'\n{settings}"));
        let mut command = setup.command();
        prepare(command.stderr(fs::File::create(setup.path("stderr")).unwrap()));
        let mut process = tokio::process::Command::from(command).kill_on_drop(true).spawn().unwrap();
        until(async || {
            assert!(process.try_wait().unwrap().is_none(), "{}", setup.read("stderr"));
            setup.read("stderr").contains("serving MCP") && TcpStream::connect(&address).await.is_ok()
        })
        .await;
        Self { setup, site: format!("http://{address}"), process }
    }

    fn said(&self) -> String {
        self.setup.read("stderr")
    }

    /// Waits for a line of the log with all of these. A thread of its own writes the log, so a reply can come first.
    async fn says(&self, parts: &[&str]) {
        until(async || self.said().lines().any(|line| parts.iter().all(|part| line.contains(part)))).await;
    }

    /// Whether each [noting] child that it has started still runs.
    fn children(&self) -> Vec<bool> {
        let runs = |pid: &str| {
            let state = Command::new("ps").args(["-o", "stat=", "-p", pid]).output().unwrap().stdout;
            state.trim_ascii().first().is_some_and(|state| *state != b'Z')
        };
        self.setup.read("pids").lines().map(runs).collect()
    }

    fn connector(&self, version: ProtocolVersion) -> Connector {
        fleet(&[self], version)
    }

    async fn client(&self, version: ProtocolVersion) -> Client {
        self.connector(version).connect().await.unwrap()
    }

    async fn client_of(&self, user: &str, version: ProtocolVersion) -> Client {
        signed_in(self.connector(version), user).connect().await.unwrap()
    }

    async fn get(&self, path: &str) -> (u16, String) {
        let response = reqwest::get(format!("{}{path}", self.site)).await.unwrap();
        (response.status().as_u16(), response.text().await.unwrap())
    }

    /// A request to the console's API, which is a POST if it changes something.
    async fn api(&self, token: &str, path: &str) -> (u16, Value) {
        let method = if path.ends_with("approve") || path.ends_with("reject") { "POST" } else { "GET" };
        let url = format!("{}/console/api/{path}", self.site);
        let request = match path.ends_with("revoke") {
            true => {
                reqwest::Client::new().post(url).header("content-type", "application/json").body(r#"{"reason":"Stop"}"#)
            }
            false => reqwest::Client::new().request(method.parse().unwrap(), url),
        };
        let response = request.bearer_auth(token).send().await.unwrap();
        (response.status().as_u16(), serde_json::from_str(&response.text().await.unwrap()).unwrap())
    }

    /// Votes on the newest review, and gives the status.
    async fn vote(&self, token: &str, verb: &str) -> u16 {
        let review = self.api(token, "reviews").await.1["reviews"][0]["id"].as_str().unwrap().to_owned();
        self.api(token, &format!("reviews/{review}/{verb}")).await.0
    }

    fn signal(&self, name: &str) {
        let line = format!("kill -s {name} {}", self.process.id().unwrap());
        assert!(Command::new("sh").args(["-c", &line]).status().unwrap().success());
    }

    fn terminate(&self) {
        self.signal("TERM");
    }

    /// Changes its file, and gives what it says to SIGHUP.
    async fn reload(&self, change: impl FnOnce(String) -> String) -> String {
        fs::write(self.setup.path("mrtr.toml"), change(self.setup.read("mrtr.toml"))).unwrap();
        let before = self.said().len();
        self.signal("HUP");
        until(async || self.said()[before..].contains("reloaded")).await;
        self.said()[before..].into()
    }
}

/// Its requests go to each in turn.
fn fleet(proxies: &[&Proxy], version: ProtocolVersion) -> Connector {
    let urls = proxies.iter().map(|proxy| format!("{}/mcp", proxy.site));
    Connector::http(urls).version(version).capabilities([Capability::Form, Capability::Url, Capability::Sampling])
}

fn signed_in(connector: Connector, token: &str) -> Connector {
    connector.header(http::header::AUTHORIZATION, format!("Bearer {token}").parse().unwrap())
}

/// What a proxy on stdio has written.
#[derive(Clone, Default)]
struct Written {
    output: Arc<Mutex<String>>,
    errors: Arc<Mutex<String>>,
}

fn on_stdio(command: impl Fn() -> Command + Send + Sync + 'static) -> (Connector, Written) {
    let written = Written::default();
    let seen = written.clone();
    let connector = Connector::process(command).observe(move |traffic| match traffic {
        Traffic::Received(line) => seen.output.lock().extend([line, "\n"]),
        Traffic::Stderr(line) => seen.errors.lock().extend([line, "\n"]),
        Traffic::Noise(line) => seen.output.lock().extend(["NOISE ", line, "\n"]),
        _ => {}
    });
    (connector, written)
}

fn choose(choice: &str) -> [Answer; 1] {
    [Answer::accept(json!({"confirm": choice}))]
}

async fn call(client: &Client, tool: &str) -> Round {
    client.call(tool, json!({})).await.unwrap()
}

async fn answer(round: &Round, choice: &str) -> Round {
    round.answer(choose(choice)).await.unwrap()
}

/// Polls a task until it asks or ends.
async fn next_question(mut round: Round) -> Round {
    while round.is_waiting() && round.questions().is_empty() {
        round = round.answer([]).await.unwrap();
    }
    round
}

async fn finish(mut round: Round) -> Round {
    while round.is_waiting() {
        round = round.answer([]).await.unwrap();
    }
    round
}

fn json(text: &str) -> RawJson {
    text.parse().unwrap()
}

#[track_caller]
fn message(round: &Round) -> &str {
    let [question] = round.questions() else { panic!("not one question: {round:?}") };
    question.message()
}

#[track_caller]
fn success(round: &Round) -> String {
    assert!(round.is_success(), "{round:?}");
    round.text().unwrap()
}

/// Of a tool error.
#[track_caller]
fn failure(round: &Round) -> String {
    assert!(round.result().is_some() && !round.is_success(), "{round:?}");
    round.text().unwrap()
}

#[track_caller]
fn assert_has(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    parts.iter().for_each(|part| assert!(text.contains(part), "no {part:?} in:\n{text}"));
}

#[track_caller]
fn assert_lacks(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    parts.iter().for_each(|part| assert!(!text.contains(part), "{part:?} in:\n{text}"));
}
