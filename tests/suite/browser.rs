//! CORS, as a real headless Chromium enforces it. `MRTR_BROWSER` names the program, if it has no usual name.

use std::{env, path::PathBuf, sync::Arc, time::Duration};

use axum::{
    Router,
    response::Html,
    routing::{get, post},
};
use mrtr::auth::{Authorization, TokenError};
use tokio::{net::TcpListener, process::Command, sync::SetOnce};

use crate::support::*;

/// `scripts/tools.sh` looks for the same ones.
const USUAL_NAMES: [&str; 6] = [
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
];

/// Tries each thing that a client does, and posts what it could see of the responses.
const SCRIPT: &str = r#"
const token = {authorization: "Bearer good"};
const message = (method, params) => JSON.stringify({jsonrpc: "2.0", id: 1, method, params});
const post = (headers, body) => fetch(mcp, {
    method: "POST",
    headers: {"content-type": "application/json", accept: "application/json, text/event-stream", ...headers},
    body,
});
const textOf = async response => JSON.parse((await response.text()).replace(/^data: /, "")).result.content[0].text;

const call = {name: "visit", arguments: {place: "home"}};
const modernCall = message("tools/call", {...call, _meta: {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}});
const mirrors =
    {"mcp-protocol-version": "2026-07-28", "mcp-method": "tools/call", "mcp-name": "visit", "mcp-param-place": "home"};
const handshake =
    message("initialize", {protocolVersion: "2025-11-25", capabilities: {}, clientInfo: {name: "page", version: "1"}});

const attempts = {
    modern: async () => textOf(await post({...token, ...mirrors}, modernCall)),
    legacy: async () => {
        const id = (await post(token, handshake)).headers.get("mcp-session-id");
        const headers = {...token, "mcp-session-id": id, "mcp-protocol-version": "2025-11-25"};
        const text = await textOf(await post(headers, message("tools/call", call)));
        const stream = await fetch(mcp, {headers: {...headers, accept: "text/event-stream"}});
        await stream.body.cancel();
        const ending = await fetch(mcp, {method: "DELETE", headers});
        const afterwards = await post(headers, message("ping"));
        return [text, stream.headers.get("content-type"), ending.status, afterwards.status];
    },
    challenge: async () => {
        const response = await post(mirrors, modernCall);
        const metadata = response.headers.get("www-authenticate").match(/resource_metadata="(.*?)"/)[1];
        return [response.status, (await (await fetch(metadata)).json()).resource];
    },
    // A browser sends this without asking first, and hides the response. It fails only if the server is not there.
    blind: async () => (await fetch(tokenless, {method: "POST", mode: "no-cors", body: modernCall})).type,
    tokenless: async () => textOf(await fetch(tokenless, {
        method: "POST",
        headers: {"content-type": "application/json", ...mirrors},
        body: modernCall,
    })),
};

(async () => {
    const findings = {};
    for (const [name, attempt] of Object.entries(attempts)) {
        findings[name] = await attempt().catch(error => error.message);
    }
    await fetch("/findings", {method: "POST", body: JSON.stringify(findings)});
})();
"#;

fn browser() -> PathBuf {
    let folders: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    let mut usual = USUAL_NAMES.iter().flat_map(|name| folders.iter().map(move |folder| folder.join(name)));
    let found = env::var_os("MRTR_BROWSER").map(PathBuf::from).or_else(|| usual.find(|path| path.is_file()));
    found.expect("Chromium is missing: `scripts/test` installs it, or MRTR_BROWSER names it")
}

async fn listen() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

/// Gives the URL of a server that names one origin.
async fn serve_mcp(world: &World, origin: &str, needs_token: bool) -> String {
    let schema = json!({"type": "object", "properties": {"place": {"type": "string", "x-mcp-header": "Place"}}});
    let visit = Tool::new("visit", |State(world): State<World>| async move {
        world.log("visit");
        "visited"
    });
    let server = world.server().tool(visit.input_schema(schema)).build().unwrap();
    let (mut service, (listener, port)) = (HttpService::new(server).allow_origin(origin), listen().await);
    let url = format!("http://127.0.0.1:{port}/mcp");
    if needs_token {
        let verify = |token: String| async move {
            if token == "good" { Ok(Principal::new("ada")) } else { Err(TokenError::invalid("Not known")) }
        };
        service = service.authorize(Authorization::new(&*url, verify).unwrap());
    }
    tokio::spawn(service.serve(listener, std::future::pending()));
    url
}

struct Visit {
    findings: Value,
    effects: Vec<String>,
    /// The URL of the server that needs a token.
    mcp: String,
}

/// Opens the page on a host, while the servers name only `app.test` as an origin.
async fn visit_from(host: &str) -> Visit {
    let (world, (listener, port)) = (World::default(), listen().await);
    let named = format!("http://app.test:{port}");
    let (mcp, tokenless) = (serve_mcp(&world, &named, true).await, serve_mcp(&world, &named, false).await);

    // With --dump-dom the browser exits when the page has loaded, which the image puts off until the findings are in.
    let page = format!("<img src=/image><script>const mcp = {mcp:?}, tokenless = {tokenless:?}; {SCRIPT}</script>");
    let findings = Arc::new(SetOnce::new());
    let (posted, awaited) = (findings.clone(), findings.clone());
    let routes = Router::new()
        .route("/", get(Html(page)))
        .route("/findings", post(async move |text: String| posted.set(text).unwrap()))
        .route("/image", get(async move || _ = awaited.wait().await));
    tokio::spawn(axum::serve(listener, routes).into_future());

    let (program, profile) = (browser(), tempfile::tempdir().unwrap());
    let browsing = Command::new(&program)
        // The sandbox cannot start as root or in most containers, and the only page is this test's.
        .args(["--headless", "--dump-dom", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage"])
        .args(["--no-first-run", "--use-mock-keychain", "--no-proxy-server", "--disable-background-networking"])
        // No other name resolves, so that the browser reaches nothing but this test.
        .arg(format!("--host-resolver-rules=MAP {host} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
        .arg(format!("--user-data-dir={}", profile.path().display()))
        .arg(format!("http://{host}:{port}/"))
        .kill_on_drop(true)
        .output();
    let output = tokio::time::timeout(Duration::from_secs(90), browsing).await.expect("the page never finished");
    let output = output.unwrap_or_else(|error| panic!("{} did not start: {error}", program.display()));
    let findings = findings.get().unwrap_or_else(|| panic!("the page posted nothing: {output:?}"));
    Visit { findings: serde_json::from_str(findings).unwrap(), effects: world.effects(), mcp }
}

#[tokio::test]
async fn a_page_on_a_named_origin_calls_in_both_eras_and_reads_its_session_and_a_challenge() {
    let Visit { findings, effects, mcp } = visit_from("app.test").await;
    let expected = json!({
        "modern": "visited",
        "legacy": ["visited", "text/event-stream", 200, 404],
        "challenge": [401, mcp],
        "blind": "opaque",
        "tokenless": "visited",
    });
    assert_eq!(findings, expected);
    assert_eq!(effects, ["visit"; 3]);
}

async fn assert_cannot_call_from(host: &str) {
    let (Visit { findings, effects, .. }, failed) = (visit_from(host).await, "Failed to fetch");
    let expected =
        json!({"modern": failed, "legacy": failed, "challenge": failed, "blind": "opaque", "tokenless": failed});
    assert_eq!(findings, expected);
    assert_eq!(effects, NOTHING);
}

#[tokio::test]
async fn a_page_on_another_origin_cannot_call() {
    assert_cannot_call_from("other.test").await;
}

#[tokio::test]
async fn a_page_on_loopback_cannot_call_unless_its_origin_is_named() {
    assert_cannot_call_from("localhost").await;
}
