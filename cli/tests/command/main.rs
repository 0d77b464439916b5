//! The built command, against servers on loopback: mrtr's, and one that is wrong in every way.

mod habits;
mod refusals;
mod tasks;

use std::{
    fs::OpenOptions,
    io::Write,
    path::{Path, PathBuf},
    process::Stdio,
};

use axum::{Router, extract::State, routing::post};
use mrtr::{Args, Context, Error, HttpService, MemoryStore, Result, Server, ServerBuilder, Tool};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::{net::TcpListener, process::Child};

const MRTR: &str = env!("CARGO_BIN_EXE_mrtr");

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Records {
    id: String,
    limit: Option<u32>,
}

fn log(file: &Path) {
    OpenOptions::new().append(true).open(file).unwrap().write_all(b"deleted\n").unwrap();
}

async fn delete(Args(records): Args<Records>, mrtr::State(file): mrtr::State<PathBuf>, ctx: Context) -> Result<String> {
    ctx.confirm("approval", "Delete?").await?;
    ctx.report_progress(1.0, Some(2.0), Some("halfway")).await;
    log(&file);
    Ok(format!("deleted {} {:?}", records.id, records.limit))
}

async fn hostile(ctx: Context) -> Result<String> {
    const TEXT: &str = "\u{1b}[2J\r\u{9b}\u{202e}\u{7f}";
    ctx.report_progress(1.0, None, Some(TEXT)).await;
    let age: u8 = ctx.elicit("age", TEXT).await?;
    if age == 0 { Err(Error::new(TEXT)) } else { Ok(TEXT.into()) }
}

/// Speaks only 2026-07-28, keeps no state, and takes any answer for a yes.
async fn careless(State(file): State<PathBuf>, body: String) -> String {
    let request: Value = serde_json::from_str(&body).unwrap();
    let form = json!({
        "type": "object",
        "title": "T",
        "properties": {"n": {"type": "integer", "format": "uint32"}},
        "required": ["n"],
    });
    let question = json!({"method": "elicitation/create", "params": {"message": "Sure?", "requestedSchema": form}});
    let result = match request["method"].as_str().unwrap() {
        "server/discover" => json!({"supportedVersions": ["2026-07-28"]}),
        "tools/list" => {
            json!({"tools": [{"name": "delete", "inputSchema": {"properties": {"id": {"type": "string"}}}}]})
        }
        "tools/call" if request["params"]["arguments"]["id"] == "hang" => std::future::pending().await,
        "tools/call" if request["params"]["inputResponses"].is_null() => {
            json!({"resultType": "input_required", "requestState": "x", "inputRequests": {"q": question}})
        }
        "tools/call" => {
            log(&file);
            json!({"content": []})
        }
        _ => {
            return json!({"jsonrpc": "2.0", "id": request["id"], "error": {"code": -32601, "message": "no"}})
                .to_string();
        }
    };
    json!({"jsonrpc": "2.0", "id": request["id"], "result": result}).to_string()
}

struct World {
    folder: TempDir,
    store: MemoryStore,
}

struct Ran {
    status: i32,
    out: String,
    err: String,
}

impl World {
    fn new() -> Self {
        let world = Self { folder: tempfile::tempdir().unwrap(), store: MemoryStore::new() };
        std::fs::write(world.file(), "").unwrap();
        world
    }

    fn file(&self) -> PathBuf {
        self.folder.path().join("log")
    }

    fn effects(&self) -> usize {
        std::fs::read_to_string(self.file()).unwrap().lines().count()
    }

    /// Returns the flags that name it.
    async fn serve(app: Router) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let flags = format!("--url http://{}/mcp", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, app).into_future());
        flags
    }

    async fn replica(&self) -> String {
        let header = |ctx: Context| async move { format!("{:?}", ctx.headers().unwrap().get("authorization")) };
        let tools = [
            Tool::new("delete", delete).description("Deletes\nrecords"),
            Tool::new("hostile", hostile),
            Tool::new("header", header),
        ];
        let builder = Server::builder("test", "1").state(self.file()).store(self.store.clone());
        Self::serve_mrtr(tools.into_iter().fold(builder, |builder, tool| builder.tool(tool))).await
    }

    async fn serve_mrtr(server: ServerBuilder) -> String {
        Self::serve(Router::new().route_service("/mcp", HttpService::new(server.build().unwrap()))).await
    }

    async fn careless(&self) -> String {
        Self::serve(Router::new().route("/mcp", post(careless)).with_state(self.file())).await
    }

    fn start(&self, arguments: &str) -> Child {
        let mut shell = tokio::process::Command::new("sh");
        shell.args(["-c", &format!("exec '{MRTR}' {arguments}")]).current_dir(&self.folder).kill_on_drop(true);
        shell.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    async fn run(&self, arguments: &str) -> Ran {
        Ran::of(self.start(arguments)).await
    }

    /// Waits for each text in turn and types its keys. Returns what is shown after the last.
    async fn in_terminal(&self, arguments: &str, dialogue: &[(&'static str, &'static str)]) -> String {
        let mut shell = std::process::Command::new("sh");
        shell.args(["-c", &format!(r#"trap : INT; stty rows 24 cols 200; '{MRTR}' {arguments}; echo "status $?""#)]);
        let dialogue = dialogue.to_vec();
        let session = move || {
            let mut terminal = rexpect::session::spawn_command(shell, Some(60_000)).unwrap();
            for (text, keys) in dialogue {
                terminal.exp_string(text).unwrap();
                terminal.send(keys).unwrap();
                terminal.flush().unwrap();
            }
            terminal.exp_eof().unwrap()
        };
        tokio::task::spawn_blocking(session).await.unwrap()
    }
}

fn send(signal: &str, process: &Child) {
    let command = format!("kill -s {signal} {}", process.id().unwrap());
    assert!(std::process::Command::new("sh").args(["-c", &command]).status().unwrap().success());
}

impl Ran {
    async fn of(process: Child) -> Self {
        let output = process.wait_with_output().await.unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { status: output.status.code().unwrap(), out: text(output.stdout), err: text(output.stderr) }
    }

    #[track_caller]
    fn is(&self, status: i32, says: &str) {
        assert!(
            self.status == status && [&self.out, &self.err].iter().any(|text| text.contains(says)),
            "{}\n{}\n{}",
            self.status,
            self.out,
            self.err
        );
    }

    fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap()
    }

    /// The distinct cases that got this verdict.
    fn cases(&self, verdict: &str) -> Vec<String> {
        let cases = self.json()["cases"].as_array().unwrap().clone();
        let names = cases
            .iter()
            .filter(|case| case["verdict"] == verdict)
            .map(|case| case["case"].as_str().unwrap().to_owned());
        names.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
    }
}

#[tokio::test]
async fn list_shows_each_tools_usage() {
    let world = World::new();
    let target = world.replica().await;
    world.run(&format!("list {target}")).await.is(0, "delete id=STRING [limit=INTEGER]\n    Deletes\nheader\n");
    assert_eq!(world.run(&format!("list {target} --json")).await.json()["tools"][0]["name"], "delete");
}

#[tokio::test]
async fn call_completes_on_every_version_across_replicas_with_typed_values() {
    let world = World::new();
    let target = format!("{} {}", world.replica().await, world.replica().await);
    for protocol in ["", "--protocol 2026-07-28", "--protocol 2025-11-25", "--protocol 2025-06-18"] {
        let ran = world.run(&format!("call {target} delete id=007 limit=5 --set confirm=YES {protocol}")).await;
        assert_eq!((ran.status, ran.out.as_str()), (0, "deleted 007 Some(5)\n"));
        let (server, said) = ran.err.split_once(" asks:\n").unwrap();
        assert!(server.starts_with("The server \"test\" at 127.0.0.1:"), "{server}");
        assert_eq!(said, "Delete?\nprogress 1/2 halfway\n");
    }
    assert_eq!(world.effects(), 4);
    world.run(&format!("call {target} header --header 'Authorization: Bearer a=b' --trace")).await.is(0, "Bearer a=b");
}

#[tokio::test]
async fn without_a_terminal_an_unanswered_question_is_an_error_and_never_a_yes() {
    let world = World::new();
    let target = world.replica().await;
    for protocol in ["2026-07-28", "2025-11-25"] {
        let call = format!("call {target} delete id=a --protocol {protocol}");
        world.run(&call).await.is(2, "--set confirm=no|yes");
        world.run(&format!("{call} --set other=yes")).await.is(2, "--set confirm");
        world.run(&format!("{call} --set confirm=maybe")).await.is(2, "`confirm` must be one of");
        world.run(&format!("{call} --decline")).await.is(1, "declined");
        assert_eq!(world.run(&format!("{call} --decline --json")).await.json()["isError"], true);
    }
    assert_eq!(world.effects(), 0);
}

#[tokio::test]
async fn wrong_usage_and_unreachable_servers_exit_with_2() {
    let world = World::new();
    let (target, careless) = (world.replica().await, world.careless().await);
    let closed =
        format!("--url http://{}/mcp", std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap());
    for (arguments, says) in [
        (format!("call {target} delete idd=a"), "no argument `idd`"),
        (format!("call {target} delete id=a limit=1,000"), "`limit` must be a whole number"),
        (format!("call {target} delet"), "it has: delete"),
        (format!("call {target} delete --protocol 2020-01-01"), "2026-07-28"),
        (format!("call {careless} delete --protocol 2025-11-25"), "does not speak"),
        (format!("call {careless} delete id=hang --timeout 0.5"), "in time"),
        (format!("check {target} delete id=a"), "--yes"),
        (format!("check {target} delete id=a --yes --count 'echo many'"), "--count must print"),
        (format!("check {target} delete id=a --yes --reset false"), "--reset failed"),
        (format!("check {target} {closed} delete id=a --yes"), "cannot be reached"),
        (format!("list {closed} --json"), "\"error\""),
        ("list --stdio no-such-program".into(), "not found"),
        ("list --stdio 'cat >/dev/null' --timeout 0.2".into(), "in time"),
        ("list --url localhost:8000".into(), "http://"),
        ("list".into(), "--stdio"),
    ] {
        world.run(&arguments).await.is(2, says);
    }
    assert_eq!(world.effects(), 0);
}

#[tokio::test]
async fn a_servers_control_characters_never_reach_the_terminal() {
    let world = World::new();
    let call = format!("call {} hostile", world.replica().await);
    let noisy = r#"list --trace --stdio 'printf "\033[2J\n" >&2'"#.to_owned();
    for arguments in [
        format!("{call} --set age=1 --trace"),
        format!("{call} --set age=0"),
        format!("{call} --set age=1 --json"),
        noisy,
    ] {
        let ran = world.run(&arguments).await;
        let printed = ran.out + &ran.err;
        assert!(
            printed.contains("\\u001b") && printed.chars().all(|c| c == '\n' || c == ' ' || c.is_ascii_graphic()),
            "{printed:?}"
        );
    }
}

#[tokio::test]
async fn check_passes_every_case_on_mrtr_and_reports_no_pass_that_it_did_not_see() {
    let world = World::new();
    let target = format!("{} {}", world.replica().await, world.replica().await);
    let counted = world
        .run(&format!("check {target} delete id=a --other id=b --count 'wc -l log' --reset ': >log' --yes --json"))
        .await;
    assert_eq!((counted.status, counted.cases("pass").len()), (0, 11));
    assert!(counted.json()["cases"].as_array().unwrap().iter().all(|case| case["verdict"] == "pass"));

    let uncounted = world.run(&format!("check {target} delete id=a --yes --json")).await;
    assert_eq!(
        (uncounted.status, uncounted.cases("pass"), uncounted.cases("skipped")),
        (0, vec!["form".into()], vec!["changed-arguments".into()])
    );
    let unasked = world.run(&format!("check {target} header --count 'echo 0' --yes --json")).await;
    assert!(unasked.status == 0 && unasked.cases("pass").is_empty() && unasked.cases("unknown").len() == 10);
}

#[tokio::test]
async fn check_fails_a_careless_server_with_the_evidence() {
    let world = World::new();
    let check = format!("check {} delete --other id=b --count 'grep -c deleted log' --yes", world.careless().await);
    let ran = world.run(&format!("{check} id=a --set n=1 --json")).await;
    assert_eq!(
        ran.cases("fail"),
        ["cancel", "changed-arguments", "decline", "decline-then-accept", "resend", "unasked-answer"]
    );
    ran.is(1, "does not offer 2025-06-18");
    let table = world.run(&format!("{check} id=a --set n=1")).await;
    for evidence in [
        "resend               fail",
        "should happen once, and the count changed by 2",
        "the form has `title`; field `n` has `format`",
    ] {
        table.is(1, evidence);
    }
    world.run(&format!("{check} id=a")).await.is(1, "skipped: the form needs --set n=VALUE");
    assert!(world.run(&format!("{check} id=hang --timeout 0.2 --json")).await.cases("pass").is_empty());
}
