//! A bank whose tools ask in each way, and visitors to its console.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use http::{HeaderMap, Request, StatusCode};
use mrtr::{
    Args, Confirmed, Context, Elicit, Error, Principal, ProtocolVersion, Resolve, Result, Reviewers, Server,
    ServerBuilder, State, Tool,
};
use mrtr_console::Console;
use mrtr_testing::{Answer, Client, Fleet, Round};
use serde_json::{Map, Value, json};
use tower::ServiceExt;

pub const HOST: &str = "bank.example";

type AnyArguments = Args<Map<String, Value>>;

/// The fact that a payment's review is about.
type Amount = Arc<AtomicU64>;

fn text<'a>(arguments: &'a Map<String, Value>, name: &str) -> &'a str {
    arguments.get(name).and_then(Value::as_str).unwrap_or_default()
}

async fn review(Args(arguments): AnyArguments, State(amount): State<Amount>) -> Result<Elicit<Confirmed>> {
    let question = Elicit::confirm(format!("Pay {} to {}?", amount.load(Ordering::SeqCst), text(&arguments, "to")));
    Ok(question.reviewed_by(Reviewers::group("finance").quorum(2)))
}

async fn pay(_: AnyArguments, Resolve(review): Resolve<Confirmed>) -> String {
    format!("paid by {}", review.approvers().join(" "))
}

async fn wipe(ctx: Context) -> Result<String> {
    ctx.confirm("approval", "Wipe?").await?;
    ctx.step("erase", |_| async { Ok("wiped".into()) }).await
}

/// Has a step and then a question, both named by the caller.
async fn echo(Args(arguments): AnyArguments, ctx: Context) -> Result<()> {
    let text = text(&arguments, "text");
    ctx.step(text, |_| async { Ok(()) }).await?;
    ctx.confirm("approval", text).await.map(drop)
}

async fn release(ctx: Context) -> Result<()> {
    let reviewers = Reviewers::group("finance").and(Reviewers::group("<audit>"));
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

async fn deploy(ctx: Context) -> Result<String> {
    ctx.event("ci").await?.wait().await
}

async fn linger(ctx: Context) -> Result<()> {
    ctx.cancelled().await;
    Err(Error::new("Stopped."))
}

async fn remembered(Args(arguments): AnyArguments) -> Result<Elicit<Confirmed>> {
    Ok(Elicit::confirm("Tidy?").offer_to_remember(text(&arguments, "key"), Duration::from_hours(1)))
}

pub fn server(amount: Amount) -> ServerBuilder {
    let tidy = |_: AnyArguments, _: Resolve<Confirmed>| async { "tidied" };
    Server::builder("bank", "1.0")
        .reviews()
        .state(amount)
        .tool(Tool::new("pay", pay).resolver("review", review))
        .tool(Tool::new("wipe", wipe))
        .tool(Tool::new("release", release))
        .tool(Tool::new("book", book).undo("room", |_: Context| async { Ok(()) }))
        .tool(Tool::new("soak", soak).resumable())
        .tool(Tool::new("deploy", deploy).resumable())
        .tool(Tool::new("echo", echo).task())
        .tool(Tool::new("linger", linger).task())
        .tool(Tool::new("tidy", tidy).resolver("approval", remembered))
}

/// `USER` or `USER@TENANT`. `ops` operates, `fay` operates and audits, `gus` audits and is in finance, `dov` is in no
/// group, and everyone else is in finance.
pub fn person(name: &str) -> Principal {
    let principal = match name.split_once('@') {
        Some((user, tenant)) => Principal::new(user).with_tenant(tenant),
        None => Principal::new(name),
    };
    match principal.user() {
        "ops" => principal.with_groups(["on-call"]),
        "fay" => principal.with_groups(["on-call", "<audit>"]),
        "gus" => principal.with_groups(["finance", "<audit>"]),
        "dov" => principal,
        _ => principal.with_groups(["finance"]),
    }
}

pub struct Bank {
    pub fleet: Fleet<'static>,
    pub console: Console,
    pub amount: Amount,
}

impl Bank {
    pub fn new() -> Self {
        Self::with(|server| server)
    }

    /// The console is on the last of two replicas, so that a test can kill the first.
    pub fn with(change: fn(ServerBuilder) -> ServerBuilder) -> Self {
        let amount = Arc::new(AtomicU64::new(10));
        let shared = amount.clone();
        Self::over(Fleet::new(2, move || change(server(shared.clone()))), amount)
    }

    pub fn over(fleet: Fleet<'static>, amount: Amount) -> Self {
        Self { console: Console::new(fleet.server(1)).operators("on-call"), fleet, amount }
    }

    pub fn agent(&self, name: &str) -> Client {
        self.fleet.client(ProtocolVersion::V2026_07_28).with_tasks().with_principal(person(name))
    }

    pub fn visitor(&self, name: &str) -> Visitor {
        Visitor { principal: Some(person(name)), ..self.stranger() }
    }

    pub fn stranger(&self) -> Visitor {
        Visitor { console: self.console.clone(), principal: None, headers: vec![("host", HOST)] }
    }

    /// Has `ada` ask for a payment, and gives its task and its review's id.
    pub async fn payment(&self, arguments: Value) -> (Round, String) {
        let task = self.agent("ada").begin("pay", arguments).await;
        (task, self.visitor("bea").only("reviews").await)
    }

    /// Has `ada` ask for a release, which finance and the auditors review, and gives its task and its review's id.
    pub async fn release(&self) -> (Round, String) {
        (self.agent("ada").begin("release", json!({})).await, self.visitor("bea").only("reviews").await)
    }

    /// Has a user choose not to be asked again.
    pub async fn grant(&self, name: &str, key: &str) {
        let asked = self.agent(name).begin("tidy", json!({"key": key})).await;
        assert_eq!(asked.answer([Answer::yes_and_remember()]).await.text(), "tidied");
    }
}

#[derive(Clone)]
pub struct Visitor {
    pub console: Console,
    principal: Option<Principal>,
    pub headers: Vec<(&'static str, &'static str)>,
}

impl Visitor {
    pub async fn send(&self, method: &str, uri: &str, body: impl Into<String>) -> Reply {
        let mut request = Request::builder().method(method).uri(uri);
        for (name, value) in &self.headers {
            request = request.header(*name, *value);
        }
        if let Some(principal) = &self.principal {
            request = request.extension(principal.clone());
        }
        let (head, body) = self.console.clone().oneshot(request.body(body.into()).unwrap()).await.unwrap().into_parts();
        Reply { status: head.status, headers: head.headers, body }
    }

    pub async fn get(&self, path: &str) -> Reply {
        self.send("GET", &format!("/console/{path}"), "").await
    }

    pub async fn post(&self, path: &str, body: impl ToString) -> Reply {
        self.send("POST", &format!("/console/{path}"), body.to_string()).await
    }

    /// Posts a form, and gives the page that it leads to.
    pub async fn submit(&self, path: &str, form: &str) -> Reply {
        let reply = self.post(path, form).await.has(303, []);
        self.send("GET", reply.header("location"), "").await
    }

    /// Every item of one of the API's lists, such as `calls?state=done`.
    pub async fn all(&self, list: &str) -> Vec<Value> {
        let (name, query) = list.split_once('?').unwrap_or((list, ""));
        let (mut items, mut cursor) = (Vec::new(), String::new());
        loop {
            let page = self.get(&format!("api/{name}?{query}&cursor={cursor}")).await.has(200, []).json();
            items.extend(page[name].as_array().unwrap().iter().cloned());
            match page["next"].as_str() {
                Some(next) => cursor = encode(next),
                None => return items,
            }
        }
    }

    /// The id of a list's only item.
    pub async fn only(&self, list: &str) -> String {
        let items = self.all(list).await;
        assert_eq!(items.len(), 1, "{items:?}");
        items[0]["id"].as_str().unwrap().into()
    }

    /// Each page of a list, by its links.
    pub async fn pages(&self, path: &str) -> Vec<Reply> {
        let mut pages = vec![self.get(path).await.has(200, [])];
        while let Some(next) = pages.last().unwrap().after("rel=\"next\" href=\"").pop() {
            pages.push(self.send("GET", &next, "").await.has(200, []));
        }
        pages
    }
}

pub fn encode(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

#[derive(Debug)]
pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: String,
}

impl Reply {
    /// The body without a page's style sheet.
    pub fn content(&self) -> &str {
        self.body.split_once("</style>").map_or(&self.body, |(_, content)| content)
    }

    #[track_caller]
    pub fn has<const N: usize>(self, status: u16, texts: [&str; N]) -> Self {
        assert_eq!(self.status, status, "{}", self.content());
        for text in texts {
            assert!(self.content().contains(text), "{text:?} is not in {}", self.content());
        }
        self
    }

    #[track_caller]
    pub fn lacks(self, text: &str) -> Self {
        assert!(!self.content().contains(text), "{text:?} is in {}", self.content());
        self
    }

    #[track_caller]
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).unwrap_or_else(|| panic!("{name} is not in {:?}", self.headers)).to_str().unwrap()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!(self.header("content-type"), "application/json");
        serde_json::from_str(&self.body).unwrap()
    }

    /// Asserts that the API has refused, in its usual shape.
    #[track_caller]
    pub fn is_refusal(&self, status: u16) {
        assert_eq!(self.status, status, "{}", self.body);
        assert!(self.json()["error"].as_str().is_some_and(|error| !error.is_empty()), "{}", self.body);
    }

    /// The rest of each attribute that starts like this.
    pub fn after(&self, start: &str) -> Vec<String> {
        let rests = self.content().split(start).skip(1);
        rests.map(|rest| rest.split_once('"').unwrap().0.replace("&#38;", "&")).collect()
    }
}
