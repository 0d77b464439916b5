//! The requests that both servers get.

use http::Method;
use serde_json::{Value, json};

use super::{
    request::{CAPABILITIES, Draft, VERSION, notification, request},
    servers::REQUEST_BYTES,
};

pub struct Case {
    pub name: String,
    /// The version of the new session that the requests are sent in.
    pub session: Option<&'static str>,
    /// The last one's outcome is compared.
    pub drafts: Vec<Draft>,
}

#[derive(Default)]
struct Cases(Vec<Case>);

/// Makes a valid request of one era from a method and its parameters.
type Era = fn(&str, Value) -> Draft;

fn legacy(method: &str, params: Value) -> Draft {
    Draft::post(request(method, params))
}

impl Cases {
    fn alone(&mut self, name: &str, draft: Draft) {
        self.0.push(Case { name: name.into(), session: None, drafts: vec![draft] });
    }

    fn in_session(&mut self, version: &'static str, name: &str, drafts: impl Into<Vec<Draft>>) {
        self.0.push(Case { name: format!("{version}: {name}"), session: Some(version), drafts: drafts.into() });
    }

    fn modern(&mut self, name: &str, draft: Draft) {
        self.alone(&format!("2026-07-28: {name}"), draft);
    }

    fn legacy(&mut self, name: &str, draft: Draft) {
        self.in_session("2025-11-25", name, [draft]);
    }

    fn both(&mut self, name: &str, draft: impl Fn(Era) -> Draft) {
        self.modern(name, draft(Draft::modern));
        self.legacy(name, draft(legacy));
    }

    fn call(&mut self, name: &str, method: &str, params: Value) {
        self.both(name, |era| era(method, params.clone()));
    }
}

pub fn all() -> Vec<Case> {
    let mut cases = Cases::default();
    let groups = [handshakes, lists, calls, other_methods, envelopes, meta, mirrors, access, media, sessions, batches];
    groups.iter().for_each(|group| group(&mut cases));
    cases.0
}

fn list(era: Era) -> Draft {
    era("tools/list", json!({}))
}

fn sum(era: Era) -> Draft {
    era("tools/call", json!({"name": "sum", "arguments": {"a": 1, "b": 2}}))
}

fn handshakes(cases: &mut Cases) {
    for version in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28", "2099-01-01", "one"] {
        cases.alone(&format!("handshake for {version}"), Draft::handshake(version));
        let mirrored = Draft::handshake(version).header("mcp-protocol-version", version);
        cases.alone(&format!("handshake for {version} with its header"), mirrored);
    }
    let hello = || Draft::handshake("2025-11-25");
    for member in ["protocolVersion", "capabilities", "clientInfo"] {
        cases.alone(&format!("handshake without {member}"), hello().unset(&["params", member]));
        cases.alone(&format!("handshake with a number for {member}"), hello().set(&["params", member], json!(1)));
    }
    cases.alone("handshake without params", hello().unset(&["params"]));
    cases.alone("handshake without the client's version", hello().unset(&["params", "clientInfo", "version"]));
    cases.alone("handshake with an unknown capability", hello().set(&["params", "capabilities", "x"], json!({})));
    cases.alone("handshake with another version's header", hello().header("mcp-protocol-version", "2025-06-18"));
    cases.alone("handshake with an unknown version's header", hello().header("mcp-protocol-version", "one"));
    cases.alone("handshake with an unknown session", hello().header("mcp-session-id", "unknown"));
    cases.alone("handshake without an id", hello().unset(&["id"]));
    cases.legacy("second handshake", hello());
    cases.modern("initialize", Draft::modern("initialize", json!({})));
    cases.call("server/discover", "server/discover", json!({}));
}

fn lists(cases: &mut Cases) {
    for method in ["tools/list", "prompts/list", "resources/list", "resources/templates/list"] {
        cases.call(method, method, Value::Null);
        cases.call(&format!("{method} with an unknown cursor"), method, json!({"cursor": "next"}));
    }
    for cursor in [json!(""), json!(null), json!(1)] {
        cases.call(&format!("cursor {cursor}"), "tools/list", json!({"cursor": cursor}));
    }
    for version in ["2024-11-05", "2025-03-26", "2025-06-18"] {
        cases.in_session(version, "tools/list", [list(legacy)]);
        cases.in_session(version, "call", [sum(legacy)]);
    }
}

fn calls(cases: &mut Cases) {
    cases.both("call", sum);
    cases.call("call of an unknown tool", "tools/call", json!({"name": "other"}));
    cases.call("call without a name", "tools/call", json!({}));
    cases.call("call with a number for its name", "tools/call", json!({"name": 1}));
    cases.call("call without arguments", "tools/call", json!({"name": "route"}));
    for (name, arguments) in [
        ("null arguments", json!(null)),
        ("an argument missing", json!({"a": 1})),
        ("a word for a number", json!({"a": 1, "b": "two"})),
        ("a number as text", json!({"a": 1, "b": "2"})),
        ("arguments as JSON text", json!(r#"{"a": 1, "b": 2}"#)),
        ("a word for arguments", json!("three")),
        ("a list for arguments", json!([1, 2])),
    ] {
        cases.call(&format!("call with {name}"), "tools/call", json!({"name": "sum", "arguments": arguments}));
    }
    cases.both("call with an unknown parameter", |era| sum(era).set(&["params", "x"], json!([1])));
    cases.both("call with a progress token", |era| sum(era).set(&["params", "_meta", "progressToken"], json!(1)));
    cases.modern("call with a number for its state", sum(Draft::modern).set(&["params", "requestState"], json!(1)));
    cases.modern("call with a list of responses", sum(Draft::modern).set(&["params", "inputResponses"], json!([])));
}

fn other_methods(cases: &mut Cases) {
    cases.call("prompt", "prompts/get", json!({"name": "greet", "arguments": {"name": "ada"}}));
    cases.call("prompt without its argument", "prompts/get", json!({"name": "greet"}));
    cases.call("prompt without a name", "prompts/get", json!({}));
    cases.call("unknown prompt", "prompts/get", json!({"name": "other"}));

    cases.call("resource", "resources/read", json!({"uri": "note://today"}));
    cases.call("resource of a template", "resources/read", json!({"uri": "person://ada"}));
    cases.call("resource without a URI", "resources/read", json!({}));
    cases.call("unknown resource", "resources/read", json!({"uri": "note://never"}));

    let complete =
        |kind, name| json!({"ref": {"type": kind, "name": name}, "argument": {"name": "name", "value": "a"}});
    cases.call("completion", "completion/complete", complete("ref/prompt", "greet"));
    cases.call("completion for an unknown prompt", "completion/complete", complete("ref/prompt", "other"));
    cases.call("completion for an unknown kind", "completion/complete", complete("ref/other", "greet"));
    cases.call("completion without params", "completion/complete", Value::Null);

    cases.call("ping", "ping", Value::Null);
    cases.call("log level", "logging/setLevel", json!({"level": "debug"}));
    cases.call("unknown log level", "logging/setLevel", json!({"level": "loud"}));
    for method in ["resources/subscribe", "resources/unsubscribe"] {
        cases.call(method, method, json!({"uri": "note://today"}));
    }
    cases.legacy("subscription without a URI", legacy("resources/subscribe", json!({})));
    let wanted = json!({"toolsListChanged": true, "resourceSubscriptions": ["note://today"]});
    cases.call("listen", "subscriptions/listen", json!({"notifications": wanted}));
    cases.modern("listen without a filter", Draft::modern("subscriptions/listen", json!({})));
    for method in ["other/method", "Tools/List", "tasks/get", "elicitation/create"] {
        cases.call(method, method, json!({"taskId": "1"}));
    }
}

fn envelopes(cases: &mut Cases) {
    for id in [json!("seven"), json!(""), json!(0), json!(-1), json!(i64::MAX), json!(1.5), json!(null), json!([1])] {
        cases.both(&format!("id {id}"), |era| list(era).set(&["id"], id.clone()));
    }
    for member in ["jsonrpc", "method"] {
        cases.both(&format!("no {member}"), |era| list(era).unset(&[member]));
        cases.both(&format!("a number for {member}"), |era| list(era).set(&[member], json!(2.0)));
    }
    cases.both("JSON-RPC 1.0", |era| list(era).set(&["jsonrpc"], json!("1.0")));
    for params in [json!(null), json!([]), json!(1)] {
        cases.both(&format!("params {params}"), |era| list(era).set(&["params"], params.clone()));
    }
    cases.both("an unknown member", |era| list(era).set(&["x"], json!({"id": 1})));
    cases.both("an escaped method", |era| list(era).replace("tools/list", r"tools\/l\u0069st"));
    cases.both("two methods", |era| list(era).replace("{", r#"{"method": "prompts/list","#));
    cases.both("two names", |era| sum(era).replace(r#""name""#, r#""name": "route", "name""#));
    cases.both("space before the message", |era| list(era).replace("{", "\r\n\t {"));
    cases.both("a byte order mark", |era| list(era).replace("{", "\u{feff}{"));
    cases.both("a second message", |era| list(era).replace("{", "{} {"));
    for body in ["", "{", "hello", "null", "{}"] {
        cases.both(&format!("body '{body}'"), |era| list(era).body(body));
    }
    let with_extra = |era, json: &[u8]| sum(era).replace(r#""a""#, [br#""x":"#, json, br#","a""#].concat());
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    cases.both("invalid UTF-8", |era| with_extra(era, b"\"\xff\""));
    cases.both("half an emoji", |era| with_extra(era, br#""\ud83d""#));
    // The message, its parameters and its arguments are three levels.
    cases.both("127 levels", |era| with_extra(era, nested(124).as_bytes()));
    cases.both("128 levels", |era| with_extra(era, nested(125).as_bytes()));
    cases.both("a body over the limit", |era| list(era).set(&["x"], json!("x".repeat(REQUEST_BYTES))));

    let send = |message: Value| move |era| list(era).body(message.to_string()).without("mcp-method");
    cases.both("notification", send(notification("notifications/roots/list_changed", json!({}))));
    cases.both("unknown notification", send(notification("notifications/other", json!({}))));
    cases.both("stray cancellation", send(notification("notifications/cancelled", json!({"requestId": 99}))));
    cases.both("stray result", send(json!({"jsonrpc": "2.0", "id": 99, "result": {}})));
    cases.both("stray error", send(json!({"jsonrpc": "2.0", "id": 99, "error": {"code": 1, "message": "no"}})));
}

fn meta(cases: &mut Cases) {
    let with = |key, value| list(Draft::modern).set(&["params", "_meta", key], value);
    cases.modern("no _meta", list(Draft::modern).unset(&["params", "_meta"]));
    cases.both("a number for _meta", |era| list(era).set(&["params", "_meta"], json!(1)));
    for (name, key) in [("version", VERSION), ("capabilities", CAPABILITIES)] {
        cases.modern(&format!("no {name}"), list(Draft::modern).unset(&["params", "_meta", key]));
        cases.modern(&format!("a number for the {name}"), with(key, json!(1)));
    }
    let client = "io.modelcontextprotocol/clientInfo";
    cases.modern("clientInfo", with(client, json!({"name": "client", "version": "1"})));
    cases.modern("a number for clientInfo", with(client, json!(1)));
    for level in ["debug", "loud"] {
        cases.modern(&format!("{level} in _meta"), with("io.modelcontextprotocol/logLevel", json!(level)));
    }
    for version in ["2025-11-25", "2099-01-01"] {
        let named = with(VERSION, json!(version));
        cases.modern(&format!("{version} in _meta alone"), named.clone());
        cases.alone(&format!("{version} in _meta and its header"), named.header("mcp-protocol-version", version));
    }
}

fn mirrors(cases: &mut Cases) {
    let call = || sum(Draft::modern);
    for (header, own, other) in [
        ("mcp-protocol-version", "2026-07-28", "2025-11-25"),
        ("mcp-method", "tools/call", "ping"),
        ("mcp-name", "sum", "route"),
    ] {
        cases.modern(&format!("no {header}"), call().without(header));
        cases.modern(&format!("another {header}"), call().header(header, other));
        cases.modern(&format!("a second {header}"), call().another(header, other));
        cases.modern(&format!("the same {header} twice"), call().another(header, own));
        cases.modern(&format!("a byte over 127 in {header}"), call().header(header, b"\xe9"));
    }
    for name in ["SUM", "=?base64?c3Vt?=", "=?BASE64?c3Vt?=", "=?base64?c3V?=", "=?base64?cm91dGU=?="] {
        cases.modern(&format!("mcp-name {name}"), call().header("mcp-name", name));
    }
    cases.modern("mcp-method in Base64", call().header("mcp-method", "=?base64?dG9vbHMvY2FsbA==?="));
    cases.modern("mcp-name on a list", list(Draft::modern).header("mcp-name", "sum"));
    let read = Draft::modern("resources/read", json!({"uri": "note://today"}));
    cases.modern("another mcp-name for a resource", read.header("mcp-name", "person://ada"));
    cases
        .modern("no mcp-name for a prompt", Draft::modern("prompts/get", json!({"name": "greet"})).without("mcp-name"));
    cases.legacy("true mirrors", sum(legacy).header("mcp-method", "tools/call").header("mcp-name", "sum"));
    cases.legacy("another mcp-method", sum(legacy).header("mcp-method", "ping"));
    cases.legacy("another mcp-name", sum(legacy).header("mcp-name", "route"));

    let route = |arguments| Draft::modern("tools/call", json!({"name": "route", "arguments": arguments}));
    for (region, header) in [
        (json!("eu"), Some("eu")),
        (json!("eu"), Some("us")),
        (json!("eu"), None),
        (json!("é"), Some("=?base64?w6k=?=")),
        (json!("é"), Some("é")),
        (json!(null), Some("eu")),
        (json!(null), None),
    ] {
        let name = format!("region {region} mirrored as {}", header.unwrap_or("nothing"));
        let draft = route(json!({"region": region}));
        cases.modern(&name, header.into_iter().fold(draft, |draft, value| draft.header("mcp-param-region", value)));
    }
    for header in ["42", "42.0", "43"] {
        let draft = route(json!({"shard": 42})).header("mcp-param-shard", header);
        cases.modern(&format!("shard 42 mirrored as {header}"), draft);
    }
    cases.modern("a mirror of no argument", route(json!({})).header("mcp-param-region", "eu"));
    cases.modern("an unknown mirror", route(json!({})).header("mcp-param-other", "1"));
}

fn access(cases: &mut Cases) {
    let plain = || list(Draft::modern);
    let allowed = ["localhost:3000", "LOCALHOST", "127.0.0.1:1", "[::1]:80", "mcp.example:1", "port.example:8443"];
    let foreign = ["other.example", "localhost.example", "a.mcp.example", "port.example", "port.example:1", "0.0.0.0"];
    let malformed = ["", "localhost:x", "localhost/x", "localhost@other.example", "other.example@localhost"];
    for host in allowed.into_iter().chain(foreign).chain(malformed) {
        cases.alone(&format!("Host '{host}'"), plain().header("host", host));
    }
    cases.alone("no Host", plain().without("host"));
    cases.alone("a second Host", plain().another("host", "other.example"));

    let allowed = ["http://localhost:5173", "https://[::1]", "https://app.example", "https://APP.example:443"];
    let foreign = ["https://other.example", "http://app.example", "https://app.example:444", "ftp://localhost", "null"];
    let malformed = ["", "app.example", "https://app.example/x", "https://other.example@app.example"];
    for origin in allowed.into_iter().chain(foreign).chain(malformed) {
        cases.alone(&format!("Origin '{origin}'"), plain().header("origin", origin));
    }
    let named = || plain().header("origin", "https://app.example");
    cases.alone("a second Origin", named().another("origin", "https://other.example"));
    for origin in ["https://app.example", "http://localhost", "https://other.example"] {
        let preflight = legacy("ping", json!({})).by(Method::OPTIONS).header("access-control-request-method", "POST");
        cases.alone(&format!("preflight from {origin}"), preflight.header("origin", origin));
    }
    for method in [Method::GET, Method::DELETE] {
        for (header, value) in [("host", "other.example"), ("origin", "https://other.example")] {
            let draft = list(legacy).by(method.clone()).header(header, value);
            cases.legacy(&format!("{method} with a foreign {header}"), draft);
        }
    }
}

fn media(cases: &mut Cases) {
    for accept in [
        "text/event-stream,application/json",
        "application/json;q=0.5, text/event-stream;q=1",
        "application/json;q=0, text/event-stream;q=0",
        "*/*",
        "application/json",
        "text/event-stream",
        "text/html",
    ] {
        cases.both(&format!("Accept '{accept}'"), |era| sum(era).header("accept", accept));
    }
    cases.modern("no Accept", sum(Draft::modern).without("accept"));
    let split = sum(Draft::modern).header("accept", "application/json").another("accept", "text/event-stream");
    cases.modern("Accept on two lines", split);
    for kind in [
        "application/json; charset=utf-8",
        "Application/JSON",
        "application/json-seq",
        "text/plain",
        "text/plain; application/json",
        "application/x-www-form-urlencoded",
    ] {
        cases.modern(&format!("Content-Type '{kind}'"), sum(Draft::modern).header("content-type", kind));
    }
    cases.modern("no Content-Type", sum(Draft::modern).without("content-type"));
}

fn sessions(cases: &mut Cases) {
    let by = |method| list(legacy).by(method);
    for method in [Method::GET, Method::DELETE, Method::PUT, Method::PATCH, Method::HEAD, Method::OPTIONS] {
        cases.both(method.as_str(), |era| list(era).by(method.clone()));
    }
    cases.legacy("GET that accepts only JSON", by(Method::GET).header("accept", "application/json"));
    let initialized = Draft::post(notification("notifications/initialized", json!({})));
    for (name, draft) in [
        ("request", list(legacy)),
        ("ping", legacy("ping", Value::Null)),
        ("notification", initialized),
        ("GET", by(Method::GET)),
        ("DELETE", by(Method::DELETE)),
    ] {
        cases.alone(&format!("{name} without a session"), draft.clone());
        cases.alone(&format!("{name} in an unknown session"), draft.clone().header("mcp-session-id", "unknown"));
        cases.in_session("2025-11-25", &format!("{name} after DELETE"), [by(Method::DELETE), draft]);
    }
    for version in ["2025-06-18", "2026-07-28", "2099-01-01"] {
        cases.legacy(&format!("the header of {version}"), list(legacy).header("mcp-protocol-version", version));
    }
    cases.legacy("a modern request", list(Draft::modern));
    cases.modern("an unknown session", list(Draft::modern).header("mcp-session-id", "unknown"));
    cases.modern("Last-Event-ID", list(Draft::modern).header("last-event-id", "1"));
}

fn batches(cases: &mut Cases) {
    let ping = |id: usize| json!({"jsonrpc": "2.0", "id": id, "method": "ping"});
    let changed = notification("notifications/roots/list_changed", json!({}));
    let pings = || Draft::post(json!([ping(1), ping(2)]));
    for version in ["2025-03-26", "2025-06-18", "2025-11-25"] {
        cases.in_session(version, "batch", [pings()]);
    }
    cases.modern("batch", pings().header("mcp-protocol-version", "2026-07-28").header("mcp-method", "ping"));
    cases.alone("batch without a session", pings());
    for (name, batch) in [
        ("empty batch", json!([])),
        ("batch of notifications", json!([changed, changed])),
        ("batch with an invalid member", json!([1, ping(2), changed])),
        ("batch with a handshake", json!([request("initialize", json!({}))])),
        ("batch of 257", (0..257).map(ping).collect()),
    ] {
        cases.in_session("2025-03-26", name, [Draft::post(batch)]);
    }
}
