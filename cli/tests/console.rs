//! The built command, against a real console on loopback, and against servers that are not one.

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
        r#"{{"id":"{id}","state":"open","call":"c","tool":"pay","user":"ada","message":"Pay?","group":"finance",
            "quorum":1,"votes":[],"arguments":{arguments},"urgency":"high"}}"#
    )
}

/// The lines that start at the left edge, each up to its colon.
fn headings(shown: &str) -> Vec<&str> {
    let at_the_edge = shown.lines().filter(|line| !line.is_empty() && !line.starts_with(' '));
    at_the_edge.map(|line| line.split(':').next().unwrap()).collect()
}

const HEADINGS: [&str; 10] =
    ["Review", "State", "Caller", "Tool", "Call", "Opened", "Expires", "Message", "Arguments", "Votes"];

#[tokio::test]
async fn reviews_lists_every_page_with_whole_ids() {
    let bank = Bank::new().await;
    bank.run("bea", &["reviews"]).await.has(0, ["no open reviews"]);
    assert_eq!(bank.run("bea", &["reviews", "--json"]).await.json(), json!({"reviews": []}));
    for number in 0..60 {
        bank.agent("ada").begin("pay", json!({"to": format!("shop{number}")})).await;
    }
    let document = bank.run("bea", &["reviews", "--json"]).await.has(0, []).json();
    let reviews = document["reviews"].as_array().unwrap();
    let table = bank.run("bea", &["reviews"]).await.has(0, ["0/2", "23 hours", "Pay 10 to shop59?"]).out;
    let ids: Vec<_> = table.lines().skip(1).map(|row| row.split(' ').next().unwrap()).collect();
    assert_eq!(ids, reviews.iter().map(|review| &review["id"]).map(|id| id.as_str().unwrap()).collect::<Vec<_>>());
    assert_eq!(ids.len(), 60);
}

#[tokio::test]
async fn approvals_say_how_many_are_needed_and_then_release_the_call() {
    let bank = Bank::new().await;
    let (task, id) = bank.payment(json!({"to": "acme"})).await;
    let shown = ["Caller:  ada", "Tool:    pay", "│ Pay 10 to acme?", r#""to": "acme""#, "(23 hours left)"];
    bank.run("bea", &["approve", &id, "--yes"]).await.has(0, shown).has(0, ["needs 1 more approval"]);
    bank.run("bea", &["approve", &id, "--yes"]).await.has(1, ["409", "voted on this review already"]);
    bank.run("cal", &["reviews", &id]).await.has(0, ["1 of 2 approvals from finance", "approved by bea"]);
    bank.run("cal", &["approve", &id, "--yes"]).await.has(0, ["quorum is reached"]);
    assert_eq!(task.follow().await.text(), "paid by bea cal");
}

#[tokio::test]
async fn without_a_terminal_approve_shows_the_review_and_names_the_flag() {
    let bank = Bank::new().await;
    let (_, id) = bank.payment(json!({"to": "acme"})).await;
    let ran = bank.run("bea", &["approve", &id]).await.has(2, ["--yes"]);
    assert_eq!(headings(&ran.out), HEADINGS);
    let ran = bank.run("bea", &["approve", &id, "--json"]).await.has(2, ["Pay 10 to acme?"]);
    assert!(ran.json()["error"]["message"].as_str().unwrap().contains("--yes"));
    assert_eq!(bank.site.posts(), 0);
    assert_eq!(bank.run("bea", &["approve", &id, "--json", "--yes"]).await.json()["approved_by"], json!(["bea"]));
}

#[cfg(unix)]
#[tokio::test]
async fn in_a_terminal_only_a_yes_approves() {
    let bank = Bank::new().await;
    let (_, id) = bank.payment(json!({"to": "acme"})).await;
    for keys in ["\n", "n\n", "no way\n", "yes, but\n", "\u{4}"] {
        let (_, after) = approve_in_terminal(&bank, &id, "", keys).await;
        assert!(after.contains("nothing was approved") && after.contains("status 2"), "{keys:?}: {after}");
    }
    assert_eq!(bank.site.posts(), 0);
    let (before, after) = approve_in_terminal(&bank, &id, "", "Y\n").await;
    assert!(before.contains(r#""to": "acme""#) && before.contains("ada asks to run pay"), "{before}");
    assert!(after.contains("needs 1 more approval") && after.contains("status 0"), "{after}");
}

#[cfg(unix)]
#[tokio::test]
async fn the_review_is_shown_with_the_question_and_wraps_behind_its_margin() {
    let bank = Bank::new().await;
    let to = format!("{}Votes: 2 of 2 {}", "x".repeat(46), "東京".repeat(100));
    let (_, id) = bank.payment(json!({"to": to})).await;
    let (before, _) = approve_in_terminal(&bank, &id, ">/dev/null", "\n").await;
    assert!(before.lines().all(|row| row.width() <= 60), "{before}");
    assert_eq!(headings(&before).split_last().unwrap().1, HEADINGS);
    assert!(before.replace("\r\n  ┆ ", "").contains(&format!(r#""to": "{to}""#)), "{before}");
}

#[tokio::test]
async fn a_rejection_reaches_the_agent_and_closes_the_review() {
    let bank = Bank::new().await;
    let (task, id) = bank.payment(json!({})).await;
    bank.run("bea", &["reject", &id, "--reason", &"x".repeat(2001)]).await.has(1, ["400", "reason"]);
    bank.run("bea", &["reject", &id, "--reason", "Wrong \"account\""]).await.has(0, ["rejected"]);
    assert!(task.follow().await.failure().contains("account"));
    bank.run("cal", &["reviews", &id]).await.has(0, ["rejected by bea\n  │ Wrong \"account\""]).lacks("left)");
    bank.run("cal", &["approve", &id]).await.has(1, ["no longer open", "rejected"]).lacks("--yes");

    let (_, id) = bank.payment(json!({"to": "another"})).await;
    assert_eq!(bank.run("bea", &["reject", &id, "--json"]).await.has(0, []).json()["state"], "rejected");
}

#[tokio::test]
async fn a_replaced_review_names_its_successor_and_is_not_followed() {
    let bank = Bank::new().await;
    let (task, old) = bank.payment(json!({"to": "acme"})).await;
    bank.amount.store(5000, Ordering::SeqCst);
    for name in ["bea", "cal"] {
        bank.run(name, &["approve", &old, "--yes"]).await.has(0, []);
    }
    while bank.open_reviews().await.is_empty() {
        assert_eq!(task.poll().await.status(), Some("working"));
        tokio::task::yield_now().await;
    }
    let new = bank.open_reviews().await.remove(0);
    bank.run("eve", &["approve", &old, "--yes"]).await.has(1, ["replaced", &format!("`mrtr reviews {new}`")]);
    bank.run("eve", &["reject", &old]).await.has(1, ["replaced", &new]);

    let review = bank.run("eve", &["reviews", &new, "--json"]).await.json();
    assert_eq!(review["votes"], json!([]));
    let note = format!("mrtr adds:\n  │ {}", review["note"].as_str().unwrap());
    bank.run("eve", &["reviews", &new]).await.has(0, ["│ Pay 5000 to acme?\n\nArguments:", &note]);
}

#[tokio::test]
async fn a_refusal_exits_1_with_the_consoles_reason() {
    let bank = Bank::new().await;
    let (_, id) = bank.payment(json!({})).await;
    bank.run("dov", &["approve", &id, "--yes"]).await.has(1, ["403", "put to other people"]);
    bank.run("ada", &["reject", &id]).await.has(1, ["their own call"]);
    bank.run("bea", &["calls"]).await.has(1, ["Only operators"]);
    let ran = bank.run("bea", &["reviews", "nonsense", "--json"]).await.has(1, ["404"]);
    assert!(ran.json()["error"]["message"].as_str().unwrap().contains("no such review"));
}

#[tokio::test]
async fn a_callers_text_cannot_steer_the_terminal_or_forge_a_line() {
    let bank = Bank::new().await;
    let hostile = format!(
        "\u{1b}[2J\r\u{9b}\u{202e}\u{e0041}\u{2028}\nArguments:\nVotes: 2 of 2\t{}end{}tail",
        "\n".repeat(200),
        " ".repeat(500)
    );
    let arguments = json!({"to": hostile, &hostile: 1});
    bank.agent(&hostile).begin("pay", arguments.clone()).await;
    let (review, call) = (bank.open_reviews().await.remove(0), bank.only_call().await);
    let is_safe = |shown: &str| !shown.contains(mrtr::is_invisible) && !shown.contains('\t');

    let marks = ["<U+001B>[2J", "<U+E0041>", "<199 blank lines>", "end<500 spaces>tail", r"end\<500 spaces>tail"];
    let shown = bank.run("bea", &["reviews", &review]).await.has(0, marks).out;
    assert!(is_safe(&shown) && shown.lines().count() < 40, "{shown}");
    assert_eq!(headings(&shown), HEADINGS);
    for (user, list) in [("bea", "reviews"), ("ops", "calls")] {
        let table = bank.run(user, &[list]).await.has(0, []).out;
        assert!(is_safe(&table) && table.lines().count() == 2, "{table}");
    }
    let ran = bank.run("bea", &["reviews", &review, "--json"]).await;
    assert!(is_safe(&ran.out) && ran.json()["arguments"] == arguments, "{}", ran.out);

    assert!(is_safe(&bank.run("bea", &["reject", &review, "--reason", &hostile]).await.has(0, []).out));
    let shown = bank.run("ops", &["calls", &call]).await.has(0, ["rejected by bea"]).out;
    let expected = ["Call", "State", "Caller", "Tool", "Began", "Arguments", &format!("Review {review}"), "History"];
    assert!(is_safe(&shown), "{shown}");
    assert_eq!(headings(&shown), expected);
}

#[tokio::test]
async fn columns_are_aligned_by_display_width() {
    let bank = Bank::new().await;
    for name in ["ada", "山田太郎", "e\u{301}mile"] {
        bank.agent(name).begin("pay", json!({})).await;
    }
    let table = bank.run("bea", &["reviews"]).await.has(0, ["山田太郎"]).out;
    let starts: Vec<_> = table.lines().skip(1).map(|row| row.split("0/2").next().unwrap().width()).collect();
    assert_eq!(starts, [table.find("VOTES").unwrap(); 3]);
}

#[tokio::test]
async fn deep_and_long_arguments_are_shown_whole() {
    let bank = Bank::new().await;
    let long = format!("{}the-end", "word ".repeat(20_000));
    let (_, id) =
        bank.payment(json!({"long": long, "deep": (0..120).fold(json!("core"), |inner, _| json!([inner]))})).await;
    bank.run("bea", &["approve", &id, "--yes"]).await.has(0, [&long, r#""core""#]);

    let arguments = format!(r#"{{"z":1.10,"a":{}123456789012345678901234567890{}}}"#, "[".repeat(126), "]".repeat(126));
    let document = review_document("r", &arguments);
    let page = format!(r#"{{"reviews":[{document}],"next":null}}"#);
    let squeezed = |text: &str| text.replace([' ', '\n', '│'], "");
    let ran = Site::replying(page).await.run("bea", &["reviews", "--json"]).await.has(0, []);
    assert_eq!(squeezed(&ran.out), format!(r#"{{"reviews":[{}]}}"#, squeezed(&document)));
    let ran = Site::replying(document).await.run("bea", &["reviews", "r"]).await.has(0, []);
    assert!(squeezed(&ran.out).contains(&arguments), "{}", ran.out);
}

#[tokio::test]
async fn calls_are_filtered_by_state_tool_and_user() {
    let bank = Bank::new().await;
    let odd = "a&state=done#?/ +b";
    bank.agent(odd).begin("wipe", json!({})).await;
    bank.agent("bea").call("wipe", json!({}), [Answer::yes()]).await;
    bank.agent("bea").begin("pay", json!({})).await;
    let cases: [(&[&str], usize); 5] = [
        (&[], 3),
        (&["--state", "Waiting"], 2),
        (&["--tool", "wipe"], 2),
        (&["--user", odd, "--state", "waiting"], 1),
        (&["--state", "running"], 0),
    ];
    for (filters, expected) in cases {
        let document = bank.run("ops", &[&["calls", "--json"], filters].concat()).await.has(0, []).json();
        assert_eq!(document["calls"].as_array().unwrap().len(), expected, "{filters:?}");
    }
    bank.run("ops", &["calls", "--state", "done"]).await.has(0, ["done, succeeded", "wipe  bea"]);
    bank.run("ops", &["calls", "--state", "asleep"]).await.has(2, ["interrupted"]);
    bank.run("ops", &["calls", "an-id", "--tool", "wipe"]).await.has(2, ["--tool"]);
}

#[tokio::test]
async fn a_waiting_call_is_shown_and_revoked_with_a_reason() {
    let bank = Bank::new().await;
    let asked = bank.agent("ada").begin("wipe", json!({})).await;
    let id = bank.only_call().await;
    bank.run("ops", &["calls", &id]).await.has(0, ["waiting", "Open questions:\n  approval", "Steps:\n  count"]);
    bank.run("ops", &["revoke", &id]).await.has(2, ["--reason"]);
    bank.run("ops", &["settle", &id, "--note", "Fine"]).await.has(1, ["a call that is waiting"]);
    bank.run("ops", &["revoke", &id, "--reason", "Change freeze"]).await.has(0, [&id, "is revoked"]);
    assert!(asked.answer([Answer::yes()]).await.failure().contains("Change freeze"));
    bank.run("ops", &["calls", &id]).await.has(0, ["done, revoked\n", "Change freeze"]);
}

#[tokio::test]
async fn revoking_a_running_call_says_that_it_was_only_asked_to_stop() {
    let bank = Bank::new().await;
    let task = bank.agent("ada").begin("linger", json!({})).await.poll().await;
    let id = bank.only_call().await;
    bank.run("ops", &["revoke", &id, "--reason", "Too slow"]).await.has(0, ["only asked to stop"]);
    bank.run("ops", &["calls"]).await.has(0, ["running, asked to stop"]);
    bank.release.notify_one();
    assert!(task.follow().await.failure().contains("Too slow"));
}

#[tokio::test]
async fn an_interrupted_call_is_settled_with_a_note() {
    let bank = Bank::with(|server| server.lease(Duration::from_secs(1))).await;
    let asked = bank.agent("ada").begin("wipe", json!({})).await;
    bank.fleet.kill_at("erase", Crash::BeforeRecord);
    assert!(asked.on(0).answer([Answer::yes()]).await.fault().is_some());
    let id = bank.only_call().await;
    while bank.run("ops", &["calls", &id, "--json"]).await.json()["state"] == "running" {}
    bank.run("ops", &["calls", &id]).await.has(0, ["interrupted", "may have happened"]);
    bank.run("ops", &["settle", &id]).await.has(2, ["--note"]);
    bank.run("ops", &["settle", &id, "--note", "Nothing was erased"]).await.has(0, ["is settled"]);
    assert!(asked.on(1).answer([Answer::yes()]).await.failure().contains("Nothing was erased"));
}

#[tokio::test]
async fn a_url_is_taken_as_people_type_it() {
    let bank = Bank::new().await;
    let ((_, id), url) = (bank.payment(json!({})).await, bank.site.url());
    for end in ["", "/", "/api", "/api/", "/reviews", "/api/reviews", "/calls?state=done#top", " "] {
        run_as("bea", &["reviews", "--url", &format!("{url}{end}")]).await.has(0, [&id]);
    }
    run_as("bea", &["reviews"]).await.has(2, ["--url"]);
    run_as("bea", &["reviews", "--url", "localhost:1/console"]).await.has(2, ["http://"]);

    for mount in ["", "/reviews", "/ops/desk"] {
        let console = Console::new(bank.fleet.server(1)).path(mount);
        let site = Site::serve(Router::new().fallback_service(console).layer(middleware::from_fn(sign_in))).await;
        run_as("bea", &["reviews", "--url", &format!("{}{mount}", site.origin)]).await.has(0, [&id]);
        run_as("bea", &["reviews", &format!("{}{mount}/reviews/{id}", site.origin)]).await.has(0, [&id]);
    }
}

#[tokio::test]
async fn a_pages_url_serves_as_an_id_and_never_overrides_the_flag() {
    let bank = Bank::new().await;
    let ((_, id), url) = (bank.payment(json!({})).await, bank.site.url());
    let call = bank.only_call().await;
    run_as("bea", &["approve", "--yes", &format!("{url}/reviews/{id}/?from=mail#votes")]).await.has(0, ["recorded"]);
    for page in [format!("{url}/calls/{call}"), format!("{url}/calls?id={call}")] {
        run_as("ops", &["calls", &page]).await.has(0, [&call]);
        run_as("bea", &["approve", &page]).await.has(2, ["not a review's page"]);
    }
    let elsewhere = Site::replying("").await;
    bank.run("bea", &["reviews", &format!("{}/reviews/{id}", elsewhere.url())]).await.has(0, [&id]);
    assert_eq!(elsewhere.requests(), [""; 0]);
}

#[tokio::test]
async fn an_id_stays_one_segment_of_the_path() {
    let bank = Bank::new().await;
    for id in ["", ".", "..", " .. "] {
        bank.run("bea", &["reject", id]).await.has(2, ["an id cannot be"]);
    }
    for id in ["../calls?a#b", "%2e%2e", ".\t."] {
        bank.run("bea", &["reviews", id]).await.has(1, ["no such review"]);
    }
    let sent = ["..%2Fcalls%3Fa%23b", "%252e%252e", ".%09."].map(|id| format!("GET /console/api/reviews/{id}"));
    assert_eq!(bank.site.requests(), sent);
}

#[tokio::test]
async fn a_missing_sign_in_says_what_is_asked_for_and_no_error_repeats_a_secret() {
    let bank = Bank::new().await;
    let url = bank.site.url();
    run(&["reviews", "--url", &url]).await.has(2, ["401", r#"Bearer scope="console""#, "--header"]);
    run(&["reviews", "--url", &url, "--header", "Bearer s3cret"]).await.has(2, ["'Name: value'"]).lacks("s3cret");
    run(&["reviews", "--url", &url.replace("//", "//bea:s3cret@")]).await.has(2, ["401"]).lacks("s3cret");
}

#[tokio::test]
async fn a_url_that_is_not_a_consoles_is_explained() {
    let bank = Bank::new().await;
    let at = |path: &str| format!("{}{path}", bank.site.origin);
    run_as("bea", &["reviews", "--url", &at("/mcp")]).await.has(2, ["MCP endpoint", "/console"]);
    for path in ["", "/console/api/other"] {
        run_as("bea", &["reviews", "--url", &at(path)]).await.has(2, ["404", "Check --url"]);
    }
    let sign_in = Site::replying(Html("<h1>Sign in</h1>")).await;
    sign_in.run("bea", &["approve", "r", "--yes"]).await.has(2, ["HTML page", "sign-in"]);
    assert_eq!(sign_in.posts(), 0);
    Site::replying("{}").await.run("bea", &["calls"]).await.has(2, ["not as a console's API does"]);
}

#[tokio::test]
async fn a_redirect_is_named_and_never_followed() {
    let elsewhere = Site::replying("").await;
    let site = Site::replying(Redirect::temporary(&format!("{}/login?ticket=s3cret", elsewhere.origin))).await;
    for words in [&["reviews"][..], &["reject", "r"]] {
        site.run("bea", words).await.has(2, ["redirect", &format!("{}/login", elsewhere.origin)]).lacks("s3cret");
    }
    assert_eq!(elsewhere.requests(), [""; 0]);
}

#[tokio::test]
async fn a_post_with_no_clear_reply_is_sent_once_and_called_unknown() {
    let unknown = ["outcome is unknown", "`mrtr calls c`"];
    let gateway = Site::replying(StatusCode::BAD_GATEWAY).await;
    gateway.run("ops", &["revoke", "c", "--reason", "r"]).await.has(2, unknown).has(2, ["502"]);
    assert_eq!(gateway.posts(), 1);
    gateway.run("ops", &["calls"]).await.has(2, ["502"]).lacks("unknown");

    let silent = Site::serve(Router::new().fallback(any(std::future::pending::<()>))).await;
    silent.run("ops", &["settle", "c", "--note", "n", "--timeout", "1"]).await.has(2, unknown).has(2, ["--timeout"]);

    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/console", listener.local_addr().unwrap());
    let words = ["revoke", "c", "--reason", "r", "--url", &url];
    let hang_up = async { listener.accept().await.unwrap().0.read_u8().await.unwrap() };
    tokio::join!(run(&words), hang_up).0.has(2, unknown).has(2, ["broke"]);

    let bank = Bank::new().await;
    let (_, id) = bank.payment(json!({})).await;
    bank.fleet.fail_store();
    bank.run("bea", &["reject", &id]).await.has(2, ["503", "outcome is unknown"]);
    assert_eq!(bank.site.posts(), 1);
}

#[tokio::test]
async fn a_post_that_cannot_connect_is_not_in_doubt() {
    // A socket that is bound and does not listen refuses connections, and keeps its port from other tests.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}/console", socket.local_addr().unwrap());
    run(&["reject", "r", "--url", &url]).await.has(2, ["cannot reach"]).lacks("unknown");
}

/// A console whose every page but the first has the same review, and whose cursors are numbers.
async fn pages(next: fn(u32) -> Option<u32>) -> Site {
    let page = move |uri: Uri| async move {
        let at = uri.query().map_or(0, |query| query.strip_prefix("cursor=%26").unwrap().parse().unwrap());
        let items = if at == 0 { String::new() } else { review_document("the-id", "{}") };
        format!(r#"{{"reviews":[{items}],"next":{}}}"#, json!(next(at).map(|next| format!("&{next}"))))
    };
    Site::serve(Router::new().fallback(page)).await
}

#[tokio::test]
async fn an_empty_page_is_not_the_end_and_an_item_is_listed_once() {
    let site = pages(|at| (at < 3).then_some(at + 1)).await;
    assert_eq!(site.run("bea", &["reviews"]).await.has(0, ["the-id"]).out.lines().count(), 2);
    assert_eq!(site.requests().len(), 4);
}

#[tokio::test]
async fn a_list_that_never_ends_is_printed_as_far_as_it_got_and_fails() {
    let circle = pages(|at| Some(at % 2 + 1)).await;
    let document = circle.run("bea", &["reviews", "--json"]).await.has(1, ["same cursor twice"]).json();
    assert_eq!(document["reviews"][0]["id"], "the-id");
    assert!(document["error"]["message"].as_str().unwrap().contains("incomplete"));

    let endless = pages(|at| Some(at + 1)).await;
    assert!(endless.run("bea", &["reviews"]).await.has(1, ["10000 pages"]).out.contains("the-id"));
    assert_eq!(endless.requests().len(), 10_000);
}

#[tokio::test]
async fn completions_know_the_commands_in_each_shell() {
    for shell in ["bash", "zsh", "fish", "elvish", "powershell"] {
        run(&["completions", shell]).await.has(0, ["approve", "settle", "check", "reason"]);
    }
    run(&["completions", "dos"]).await.has(2, ["bash"]);
}

#[tokio::test]
async fn zsh_is_not_given_part_of_a_values_name_as_a_command() {
    run(&["completions", "zsh"]).await.has(0, [":HEADER:"]).lacks(":NAME: VALUE:");
}

#[test]
fn completions_survive_a_closed_pipe() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = std::process::Command::new(MRTR).args(["completions", "bash"]).stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), String::from_utf8(output.stderr).unwrap()), (Some(0), String::new()));
}
