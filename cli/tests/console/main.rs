//! The built command, against a real console on loopback, and against servers that are not one.

mod addresses;
mod blocks;
mod calls;
mod completions;
mod display;
mod lists;
mod reviews;

use std::{
    process::Stdio,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use axum::{
    Router,
    extract::{Request, State as Shared},
    middleware::{self, Next},
    response::{Html, IntoResponse, Redirect, Response},
    routing::any,
};
use http::{StatusCode, Uri};
use mrtr::{
    Args, Confirmed, Console, Context, Elicit, Error, HttpService, Principal, ProtocolVersion, Resolve, Result,
    Reviewers, Server, ServerBuilder, State, Tool, oversight::CallFilter,
};
use mrtr_testing::{Answer, Client, Crash, Fleet, Round};
use serde_json::{Map, Value, json};
use tokio::{io::AsyncReadExt, net::TcpListener};
use unicode_width::UnicodeWidthStr;

const MRTR: &str = env!("CARGO_BIN_EXE_mrtr");

type AnyArguments = Args<Map<String, Value>>;

/// The fact that a payment's review is about.
type Amount = Arc<AtomicU64>;

/// The method and the target of each request that a server has had.
type Requests = Arc<Mutex<Vec<String>>>;

async fn review(Args(arguments): AnyArguments, State(amount): State<Amount>) -> Result<Elicit<Confirmed>> {
    let to = arguments.get("to").and_then(Value::as_str).unwrap_or_default();
    let question = Elicit::confirm(format!("Pay {} to {to}?", amount.load(Ordering::SeqCst)));
    Ok(question.reviewed_by(Reviewers::group("finance").quorum(2)))
}

async fn pay(_: AnyArguments, Resolve(review): Resolve<Confirmed>) -> String {
    format!("paid by {}", review.approvers().join(" "))
}

async fn wipe(ctx: Context) -> Result<String> {
    ctx.step("count", |_| async { Ok(()) }).await?;
    ctx.confirm("approval", "Wipe?").await?;
    ctx.step("erase", |_| async { Ok("wiped".into()) }).await
}

async fn ship(ctx: Context) -> Result<()> {
    let reviewers = Reviewers::group("finance").and(Reviewers::group("on-call"));
    ctx.ask("approval", Elicit::confirm("Release?").reviewed_by(reviewers)).await.map(drop)
}

/// Ends with an unknown outcome, after a step that has an undo.
async fn book(ctx: Context) -> Result<()> {
    ctx.step("room", |_| async { Ok(()) }).await?;
    ctx.step("car", |_| async { Err(Error::outcome_unknown("The garage did not reply.")) }).await
}

async fn soak(ctx: Context) -> Result<()> {
    ctx.sleep("soak", Duration::from_hours(1)).await
}

/// `ops` operates, `dov` is in no group, and everyone else is in finance.
fn person(name: &str) -> Principal {
    match name {
        "ops" => Principal::new(name).with_groups(["on-call"]),
        "dov" => Principal::new(name),
        _ => Principal::new(name).with_groups(["finance"]),
    }
}

/// A token is its user's name.
async fn sign_in(mut request: Request, next: Next) -> Response {
    let token = request.headers().get("authorization").and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
    let Some(visitor) = token.map(person) else {
        return (StatusCode::UNAUTHORIZED, [("www-authenticate", r#"Bearer scope="console""#)]).into_response();
    };
    request.extensions_mut().insert(visitor);
    next.run(request).await
}

async fn record(Shared(requests): Shared<Requests>, request: Request) -> Request {
    requests.lock().unwrap().push(format!("{} {}", request.method(), request.uri()));
    request
}

struct Site {
    origin: String,
    requests: Requests,
}

impl Site {
    async fn serve(routes: Router) -> Self {
        let (listener, requests) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Requests::default());
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let routes = routes.layer(middleware::map_request_with_state(requests.clone(), record));
        tokio::spawn(axum::serve(listener, routes).into_future());
        Self { origin, requests }
    }

    /// Gives the same reply to every request.
    async fn replying(reply: impl IntoResponse + Clone + Send + Sync + 'static) -> Self {
        Self::serve(Router::new().fallback(move || async move { reply })).await
    }

    fn url(&self) -> String {
        format!("{}/console", self.origin)
    }

    fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }

    fn posts(&self) -> usize {
        self.requests().iter().filter(|request| request.starts_with("POST")).count()
    }

    async fn run(&self, user: &str, words: &[&str]) -> Ran {
        run_as(user, &[words, &["--url", &self.url()]].concat()).await
    }
}

struct Bank {
    fleet: Fleet<'static>,
    site: Site,
    amount: Amount,
    /// Lets the tool `linger` end, which goes on running after it is asked to stop.
    release: Arc<tokio::sync::Notify>,
}

impl Bank {
    async fn new() -> Self {
        Self::with(|server| server).await
    }

    /// The console is on the last of two replicas, so that a test can kill the first.
    async fn with(change: fn(ServerBuilder) -> ServerBuilder) -> Self {
        let (amount, release) = (Arc::new(AtomicU64::new(10)), Arc::new(tokio::sync::Notify::new()));
        let shared = (amount.clone(), release.clone());
        let fleet = Fleet::new(2, move || {
            let linger = |State(release): State<Arc<tokio::sync::Notify>>, ctx: Context| async move {
                ctx.cancelled().await;
                release.notified().await;
                Err::<(), _>(Error::new("Stopped."))
            };
            let server = Server::builder("bank", "1.0").reviews().state(shared.0.clone()).state(shared.1.clone());
            change(server)
                .tool(Tool::new("pay", pay).resolver("review", review))
                .tool(Tool::new("wipe", wipe))
                .tool(Tool::new("release", ship))
                .tool(Tool::new("book", book).undo("room", |_: Context| async { Ok(()) }))
                .tool(Tool::new("soak", soak).resumable())
                .tool(Tool::new("linger", linger).task())
        });
        let routes = Router::new()
            .nest_service("/console", Console::new(fleet.server(1)).operators("on-call"))
            .nest_service("/mcp", HttpService::new(fleet.server(1)))
            .route_layer(middleware::from_fn(sign_in));
        Self { site: Site::serve(routes).await, fleet, amount, release }
    }

    fn agent(&self, name: &str) -> Client {
        self.fleet.client(ProtocolVersion::V2026_07_28).with_tasks().with_principal(person(name))
    }

    async fn open_reviews(&self) -> Vec<String> {
        let page = self.fleet.server(1).inbox(&person("eve")).list(None).await.unwrap();
        page.items().iter().map(|review| review.id().to_owned()).collect()
    }

    /// Has `ada` ask for a payment, and gives its task and its review's id.
    async fn payment(&self, arguments: Value) -> (Round, String) {
        let task = self.agent("ada").begin("pay", arguments).await;
        (task, self.open_reviews().await.remove(0))
    }

    async fn only_call(&self) -> String {
        let page = self.fleet.server(1).operator(&person("ops")).calls(&CallFilter::default(), None).await.unwrap();
        assert_eq!(page.items().len(), 1);
        page.items()[0].id().into()
    }

    async fn run(&self, user: &str, words: &[&str]) -> Ran {
        self.site.run(user, words).await
    }
}

#[derive(Debug)]
struct Ran {
    status: i32,
    out: String,
    err: String,
}

impl Ran {
    /// Looks in standard output after a success, and in standard error otherwise.
    #[track_caller]
    fn has<const N: usize>(self, status: i32, texts: [&str; N]) -> Self {
        assert_eq!(self.status, status, "{}{}", self.out, self.err);
        let printed = if status == 0 { &self.out } else { &self.err };
        for text in texts {
            assert!(printed.contains(text), "{text:?} is not in:\n{printed}");
        }
        self
    }

    #[track_caller]
    fn lacks(self, text: &str) -> Self {
        assert!(!self.out.contains(text) && !self.err.contains(text), "{text:?} is in:\n{}{}", self.out, self.err);
        self
    }

    #[track_caller]
    fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}

async fn run(words: &[&str]) -> Ran {
    let output = tokio::process::Command::new(MRTR).args(words).stdin(Stdio::null()).output().await.unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran { status: output.status.code().unwrap(), out: text(output.stdout), err: text(output.stderr) }
}

async fn run_as(user: &str, words: &[&str]) -> Ran {
    run(&[words, &["--header", &format!("Authorization: Bearer {user}")]].concat()).await
}

/// Has `bea` run `approve` in a pseudo-terminal of 60 columns, and type these keys at its question. Gives what was
/// shown before the question, and what after, which ends with the exit status.
#[cfg(unix)]
async fn approve_in_terminal(bank: &Bank, id: &str, redirection: &str, keys: &'static str) -> (String, String) {
    let mut shell = std::process::Command::new("sh");
    let script = format!(r#"stty rows 24 cols 60; "$@" {redirection}; echo "status $?""#);
    shell.args(["-c", &script, "sh", MRTR, "approve", id, "--url", &bank.site.url()]);
    shell.args(["--header", "Authorization: Bearer bea"]);
    // The crate gives each byte as a character.
    let decode = |bytes: String| String::from_utf8(bytes.chars().map(|byte| byte as u8).collect()).unwrap();
    let session = move || {
        let mut terminal = rexpect::session::spawn_command(shell, Some(60_000)).unwrap();
        let before = terminal.exp_string("Approve? [y/N] ").unwrap();
        terminal.send(keys).unwrap();
        terminal.flush().unwrap();
        (decode(before), decode(terminal.exp_eof().unwrap()))
    };
    tokio::task::spawn_blocking(session).await.unwrap()
}

/// A review as the API gives it, with a field that a newer console might add.
fn review_document(id: &str, arguments: &str) -> String {
    format!(
        r#"{{"id":"{id}","state":"open","call":"c","tool":"pay","user":"ada","message":"Pay?","question":"Pay?",
            "call_state":"waiting","group":"finance",
            "quorum":1,"groups":[{{"name":"finance","quorum":1,"approvals":0}}],"votes":[],"arguments":{arguments},
            "urgency":"high"}}"#
    )
}

/// The lines that start at the left edge, each up to its colon.
fn headings(shown: &str) -> Vec<&str> {
    let at_the_edge = shown.lines().filter(|line| !line.is_empty() && !line.starts_with(' '));
    at_the_edge.map(|line| line.split(':').next().unwrap()).collect()
}

const HEADINGS: [&str; 11] =
    ["Review", "State", "Caller", "Server", "Tool", "Call", "Opened", "Expires", "Message", "Arguments", "Votes"];
