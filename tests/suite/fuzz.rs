//! Fuzzes the whole HTTP path, with valid requests whose headers and bodies are then changed by chance.
//!
//! `MRTR_SEEDS=100000` runs more seeds, and `MRTR_SEED=n` runs one.

use std::{collections::BTreeSet, ops::Range, panic::AssertUnwindSafe};

use fastrand::Rng;
use futures::FutureExt;
use http::{HeaderMap, HeaderValue, Method};
use mrtr::auth::{Authorization, TokenError};

use crate::{
    differential::request::{Draft, Endpoint, Reply, notification, request},
    support::*,
};

const TOKEN: &str = "ada-token";

/// Values to start from: right ones, and wrong ones that are nearly right.
const HEADERS: &[(&str, &[&str])] = &[
    ("host", &["localhost:80", "[::1]", "127.0.0.1", "mcp.example", "localhost.other.example", "other.example"]),
    ("host", &["localhost:1@other.example", "other.example#localhost", "[::1].other.example", "xmcp.example"]),
    ("origin", &["https://app.example", "http://localhost:1", "http://app.example", "https://other.example", "null"]),
    ("origin", &["https://app.example.other.example", "https://app.example:444", "http://localhost@other.example"]),
    ("accept", &["*/*", "application/json", "text/event-stream", "text/*;q=0, */*", "application/json;q=NaN"]),
    ("content-type", &["application/json; charset=utf-8", "text/plain"]),
    ("authorization", &["Bearer ada-token", "bearer  ada-token", "Bearer bob-token", "Bearer", "Basic ada-token"]),
    ("mcp-protocol-version", &["2026-07-28", "2025-11-25", "2025-03-26", "2024-11-05", "2099-01-01"]),
    ("mcp-session-id", &["unknown", ""]),
    ("mcp-method", &["tools/call", "tools/list", "initialize"]),
    ("mcp-name", &["delete", "echo", "=?base64?ZGVsZXRl?=", "=?base64?/w==?=", "=?base64?="]),
    ("mcp-param-region", &["eu", "=?base64?ZXU=?=", "1.0"]),
];

const HEADER_SPLINTERS: &[&[u8]] = &[
    b":",
    b"@",
    b"/",
    b".",
    b",",
    b";",
    b"=",
    b"[",
    b"]",
    b"?",
    b" ",
    b"\t",
    b"0",
    b"99999",
    b"x",
    b"\xc3\xa9",
    b"\xff",
];

const BODY_SPLINTERS: &[&[u8]] = &[
    b"\"",
    b"\\",
    b"{",
    b"}",
    b"[",
    b"]",
    b",",
    b" ",
    b"-",
    b"e999",
    b"\0",
    b"\xff",
    br"\ud83d",
    br"\u0000",
    b"%ff",
    br#""id":1,"#,
    br#""error":{},"#,
    br#""action":"accept","#,
    br#""confirm":"no","#,
    br#""name":"echo","#,
];

/// Runs a seed's test on a server of its own, and names the seed of a failure.
async fn fuzz(mut test: impl AsyncFnMut(&mut Scene)) {
    for seed in seeds() {
        let outcome = AssertUnwindSafe(test(&mut Scene::new(seed))).catch_unwind().await;
        assert!(outcome.is_ok(), "MRTR_SEED={seed} fails");
    }
}

fn seeds() -> Range<u64> {
    let setting = |name| std::env::var(name).ok().map(|value| value.parse::<u64>().unwrap());
    setting("MRTR_SEED").map_or(0..setting("MRTR_SEEDS").unwrap_or(300), |seed| seed..seed + 1)
}

/// Whether there are enough seeds to expect each outcome.
fn is_thorough() -> bool {
    seeds().count() >= 300
}

fn pick<T: Clone>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())].clone()
}

fn damage(text: &mut Vec<u8>, splinters: &[&[u8]], random: &mut Rng) {
    // Just after a quote or a brace, a splinter is likeliest to leave a body JSON.
    let openings: Vec<_> = (1..=text.len()).filter(|at| b"\"{".contains(&text[at - 1])).collect();
    let at = random.choice(openings).filter(|_| random.bool()).unwrap_or_else(|| random.usize(..=text.len()));
    let end = text.len().min(at + random.usize(..8));
    let (replaced, new) = match random.u8(..8) {
        0 => (at..text.len(), Vec::new()),
        1 => (at..end, Vec::new()),
        2 => (at..end, text[at..end].to_ascii_uppercase()),
        3 => (at..at, text[at..end].repeat(random.usize(..80))),
        _ => (at..at, pick(random, splinters).to_vec()),
    };
    text.splice(replaced, new);
}

/// Replaces or removes one member, at any depth.
fn reshape(value: &mut Value, random: &mut Rng) {
    match value {
        Value::Array(items) if !items.is_empty() && random.u8(..8) > 0 => {
            reshape(random.choice(items).unwrap(), random)
        }
        Value::Object(members) if !members.is_empty() && random.u8(..8) > 0 => {
            // Most of what a server reads is in the larger members.
            let keys = [(); 2].map(|()| random.choice(members.keys()).unwrap().clone());
            let key = keys.into_iter().max_by_key(|key| members[key].is_object()).unwrap();
            if random.u8(..6) == 0 { drop(members.remove(&key)) } else { reshape(&mut members[&key], random) }
        }
        _ => {
            let related = [json!([value]), json!({"value": value}), json!(value.to_string())];
            let others = json!([null, false, 0, -1.5, u64::MAX, "", "é".repeat(150), [], {}, "accept", "no", "delete"]);
            *value = if random.u8(..4) == 0 { pick(random, &related) } else { pick(random, others.as_array().unwrap()) }
        }
    }
}

fn mutate(mut draft: Draft, random: &mut Rng) -> Draft {
    for _ in 0..pick(random, &[0, 1, 1, 1, 1, 2, 2, 4]) {
        let (name, values) = pick(random, HEADERS);
        let mut value = pick(random, values).as_bytes().to_vec();
        match random.u8(..20) {
            0 => draft.method = pick(random, &[Method::GET, Method::DELETE, Method::OPTIONS, Method::PUT]),
            1 => draft = draft.without(name),
            2 => draft = draft.another(name, value),
            3..=5 => draft = draft.header(name, value),
            6..=9 => {
                if let Some(own) = draft.headers.get(name).filter(|_| random.bool()) {
                    value = own.as_bytes().into();
                }
                damage(&mut value, HEADER_SPLINTERS, random);
                draft = draft.header(name, value);
            }
            10..=15 if let Ok(mut message) = serde_json::from_slice(&draft.body) => {
                reshape(&mut message, random);
                draft = draft.body(message.to_string());
            }
            _ => damage(&mut draft.body, BODY_SPLINTERS, random),
        }
    }
    draft
}

fn any_call(random: &mut Rng) -> (&'static str, Value) {
    let argument = json!({"name": "table", "value": "t"});
    match random.u8(..13) {
        0 => ("tools/list", json!({"cursor": ""})),
        1 => ("tools/call", json!({"name": "route", "arguments": {"region": "eu"}})),
        2 => ("prompts/get", json!({"name": "describe", "arguments": table()})),
        3 => ("resources/read", json!({"uri": "table://t"})),
        4 => ("completion/complete", json!({"ref": {"type": "ref/prompt", "name": "describe"}, "argument": argument})),
        5 => ("subscriptions/listen", json!({"notifications": {"resourceSubscriptions": ["table://t"]}})),
        6 => ("resources/subscribe", json!({"uri": "table://t"})),
        7 => ("logging/setLevel", json!({"level": "info"})),
        8 => ("server/discover", json!({})),
        // A yes to a question that has not been asked.
        9 => ("tools/call", json!({"name": "delete", "arguments": table(), "inputResponses": {"approval": yes()}})),
        _ => ("tools/call", json!({"name": "delete", "arguments": table()})),
    }
}

fn yes() -> Value {
    json!({"action": "accept", "content": {"confirm": "yes"}})
}

fn any_answer(random: &mut Rng) -> Value {
    let mut answer = yes();
    match random.u8(..6) {
        0 => answer["action"] = pick(random, &["decline", "cancel"]).into(),
        1 => answer["content"]["confirm"] = "no".into(),
        2 => reshape(&mut answer, random),
        _ => {}
    }
    answer
}

/// A server forgives the letter case of a choice, and space around it.
fn is_yes(answer: &Value) -> bool {
    let choice = answer["content"]["confirm"].as_str().unwrap_or_default();
    answer["action"] == "accept" && choice.trim().eq_ignore_ascii_case("yes")
}

/// A header's text in lower case, if it is given once.
fn only(headers: &HeaderMap, name: &str) -> Option<String> {
    let values: Vec<_> = headers.get_all(name).iter().collect();
    (values.len() == 1).then(|| String::from_utf8_lossy(values[0].as_bytes()).to_lowercase())
}

/// Whether the text is one of these places, with any port or none.
fn is_at(text: &str, places: &[&str]) -> bool {
    let is_port = |rest: &str| rest.strip_prefix(':').is_some_and(|port| port.bytes().all(|own| own.is_ascii_digit()));
    places.iter().filter_map(|place| text.strip_prefix(place)).any(|rest| rest.is_empty() || is_port(rest))
}

fn is_named_origin(origin: &str) -> bool {
    is_at(origin, &["https://app.example"]) && ["", ":", ":443"].contains(&&*origin[19..].replace(":0", ":"))
}

fn is_foreign(headers: &HeaderMap) -> bool {
    // A mutation of 127.0.0.1 can be another address of 127/8, also in a short form such as 127.0.1.
    let is_loopback = |text: &str| {
        let after_digits =
            text.strip_prefix("127.").map(|rest| rest.trim_start_matches(|c| matches!(c, '0'..='9' | '.')));
        is_at(text, &["localhost", "[::1]"]) || after_digits.is_some_and(|port| is_at(port, &[""]))
    };
    let is_own_host = |host: String| is_loopback(&host) || is_at(&host, &["mcp.example"]);
    let is_own_origin = |origin: String| {
        let authority = origin.strip_prefix("http://").or(origin.strip_prefix("https://"));
        is_named_origin(&origin) || authority.is_some_and(is_loopback)
    };
    !only(headers, "host").is_some_and(is_own_host)
        || (headers.contains_key("origin") && !only(headers, "origin").is_some_and(is_own_origin))
}

fn has_token(headers: &HeaderMap, token: &str) -> bool {
    only(headers, "authorization").is_some_and(|header| header.split_ascii_whitespace().eq(["bearer", token]))
}

struct Scene {
    random: Rng,
    world: World,
    endpoint: Endpoint,
    /// It has a token if the server needs one.
    caller: HeaderMap,
}

impl Scene {
    fn new(seed: u64) -> Self {
        let (mut random, world, mut caller) = (Rng::with_seed(seed), World::default(), HeaderMap::new());
        let schema = json!({"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}});
        let describe = |Args(Table { table }): Args<Table>| async move { table };
        let server = (world.server())
            .tool(Tool::new("route", || async { "routed" }).input_schema(schema))
            .prompt(Prompt::new("describe", describe).complete("table", |_, _| async { Ok(vec!["t".into()]) }))
            .resource(Resource::template("table://{table}", "table", describe));
        let mut service =
            HttpService::new(server.build().unwrap()).allow_host("mcp.example").allow_origin("https://app.example");
        if random.bool() {
            let verify = |token: String| async move {
                let is_known = [TOKEN, "bob-token"].contains(&&*token);
                if is_known { Ok(Principal::new(token)) } else { Err(TokenError::invalid(format!("Not {token}"))) }
            };
            service = service.authorize(Authorization::new("https://mcp.example/mcp", verify).unwrap());
            caller.insert("authorization", HeaderValue::try_from(format!("Bearer {TOKEN}")).unwrap());
        }
        Self { random, world, endpoint: Endpoint::new(service), caller }
    }

    /// Sends a changed copy of a request, and checks what must hold of any reply.
    async fn send_mutated(&mut self, draft: Draft) -> (Draft, Reply) {
        let draft = mutate(draft, &mut self.random);
        let reply = self.endpoint.send(&draft).await;
        if let Err(broken) = self.check(&draft, &reply) {
            panic!("{broken}\n{draft:?}\n{reply:?}");
        }
        (draft, reply)
    }

    fn check(&self, draft: &Draft, reply: &Reply) -> Result<(), &'static str> {
        let require = |holds: bool, broken| if holds { Ok(()) } else { Err(broken) };
        let (messages, sent) = (reply.messages(), serde_json::from_slice(&draft.body).unwrap_or(Value::Null));
        let is_error = |message: &Value| message["error"]["code"].is_i64() && message["error"]["message"].is_string();
        let is_served = reply.status.is_success();

        require(is_served || reply.status.is_client_error(), "the status blames the server")?;
        require(messages.iter().all(|message| message["jsonrpc"] == "2.0"), "a message is not JSON-RPC")?;
        // This is what a panic in another task comes to.
        require(messages.iter().all(|message| message["error"]["code"] != -32603), "there is an internal error")?;
        require(is_served || matches!(&*messages, [one] if is_error(one)), "the refusal is no JSON-RPC error")?;
        require(reply.status != 401 || reply.headers.contains_key("www-authenticate"), "there is no challenge")?;
        require(!is_foreign(&draft.headers) || [400, 403].contains(&reply.status.as_u16()), "a stranger got in")?;
        if reply.headers.contains_key("access-control-allow-origin") {
            let origin = only(&reply.headers, "access-control-allow-origin");
            require(origin.is_some_and(|origin| is_named_origin(&origin)), "CORS lets in an origin that is not named")?;
        }
        if is_served && draft.method != Method::OPTIONS && !self.caller.is_empty() {
            require([TOKEN, "bob-token"].iter().any(|token| has_token(&draft.headers, token)), "it needed no token")?;
        }
        if is_served && draft.method == Method::POST && sent["method"].is_string() && sent.get("id").is_some() {
            let last = messages.last().ok_or("the request got no message")?;
            require(reply.is_open() || last["id"] == sent["id"], "the response has another id")?;
            let mut mirrors = draft.headers.get_all("mcp-method").iter();
            require(mirrors.all(|mirror| sent["method"] == mirror.to_str().unwrap()), "Mcp-Method was not true")?;
        }
        Ok(())
    }

    /// Checks that the tool has run only if this was a yes from its caller, and says whether it has.
    fn assert_ran_only_on(&self, draft: &Draft, approves: impl Fn(&Value) -> bool) -> bool {
        let effects = self.world.take_effects();
        if effects.is_empty() {
            return false;
        }
        // A member that the server never reads may hold what no `Value` can.
        let body = String::from_utf8_lossy(&draft.body);
        let readable = body.replace(r"\ud83d", "").replace("e999", "");
        let is_approved =
            [&*body, &readable].iter().any(|body| serde_json::from_str(body).is_ok_and(|sent| approves(&sent)));
        let is_from_caller = self.caller.is_empty() || has_token(&draft.headers, TOKEN);
        assert!(is_approved && is_from_caller && !is_foreign(&draft.headers), "it ran on {draft:?}");
        assert_eq!(effects, ["delete t"], "{draft:?}");
        true
    }
}

#[tokio::test(start_paused = true)]
async fn any_request_is_served_or_refused_in_good_order_and_runs_no_confirmed_tool() {
    let mut statuses = BTreeSet::new();
    fuzz(async |scene| {
        let version = pick(&mut scene.random, &["2025-03-26", "2025-06-18", "2025-11-25"]);
        let session = scene.endpoint.open_session(version, &scene.caller).await;
        for _ in 0..20 {
            let (method, params) = any_call(&mut scene.random);
            let cancellation = notification("notifications/cancelled", json!({"requestId": 7}));
            let stray = json!({"jsonrpc": "2.0", "id": "a.b", "result": yes()});
            let draft = match scene.random.u8(..12) {
                0 => Draft::handshake(version).within(&scene.caller),
                1 => Draft::post(pick(&mut scene.random, &[cancellation, stray])).within(&session),
                2 => Draft::post(json!([request(method, params), stray, cancellation])).within(&session),
                3..=6 => Draft::post(request(method, params)).within(&session),
                _ => Draft::modern(method, params).header("mcp-param-region", "eu").within(&scene.caller),
            };
            let (draft, reply) = scene.send_mutated(draft).await;
            assert_eq!(scene.world.effects(), NOTHING, "{draft:?}");
            statuses.insert(reply.status.as_u16());
        }
    })
    .await;
    let expected = BTreeSet::from([200, 202, 400, 401, 403, 404, 405, 406, 415]);
    assert!(!is_thorough() || statuses.is_superset(&expected), "the changes gave only {statuses:?}");
}

#[tokio::test(start_paused = true)]
async fn a_modern_call_runs_only_on_its_callers_yes_and_at_most_once() {
    let mut runs_seen = BTreeSet::new();
    fuzz(async |scene| {
        let call = Draft::modern("tools/call", json!({"name": "delete", "arguments": table()})).within(&scene.caller);
        let handle = scene.endpoint.send(&call).await.messages()[0]["result"]["requestState"].clone();
        let (call, mut runs) = (call.set(&["params", "requestState"], handle.clone()), 0);
        for _ in 0..4 {
            let answer = call.clone().set(&["params", "inputResponses", "approval"], any_answer(&mut scene.random));
            let (draft, _) = scene.send_mutated(answer).await;
            runs += u8::from(scene.assert_ran_only_on(&draft, |sent| {
                sent["params"]["requestState"] == handle && is_yes(&sent["params"]["inputResponses"]["approval"])
            }));
        }
        assert!(runs <= 1);
        runs_seen.insert(runs);
    })
    .await;
    assert!(!is_thorough() || runs_seen.len() == 2, "every call ran {runs_seen:?} times");
}

#[tokio::test(start_paused = true)]
async fn a_legacy_call_runs_only_on_its_callers_yes_and_at_most_once() {
    let mut runs_seen = BTreeSet::new();
    fuzz(async |scene| {
        let session = scene.endpoint.open_session("2025-11-25", &scene.caller).await;
        let call = Draft::post(request("tools/call", json!({"name": "delete", "arguments": table()})));
        let (mut stream, mut runs) = (scene.endpoint.send(&call.within(&session)).await, 0);
        for _ in 0..4 {
            // An answer that is not valid is asked for again, under a new id.
            let question = stream.messages().into_iter().rfind(|message| message["method"] == "elicitation/create");
            let id = &question.unwrap()["id"];
            let answer = json!({"jsonrpc": "2.0", "id": id, "result": any_answer(&mut scene.random)});
            let (draft, _) = scene.send_mutated(Draft::post(answer).within(&session)).await;
            stream.read_on().await;
            runs += u8::from(scene.assert_ran_only_on(&draft, |sent| {
                let is_in_session = draft.headers.get("mcp-session-id") == session.get("mcp-session-id");
                is_in_session && sent["id"] == *id && sent["error"].is_null() && is_yes(&sent["result"])
            }));
        }
        assert!(runs <= 1);
        runs_seen.insert(runs);
    })
    .await;
    assert!(!is_thorough() || runs_seen.len() == 2, "every call ran {runs_seen:?} times");
}
