//! The library's serve loop on a real socket: its routes, its timeouts and its stop.

use std::{io, net::SocketAddr};

use axum::{
    Router,
    routing::{get, post},
};
use mrtr::auth::Authorization;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    task::JoinHandle,
    time::timeout,
};
use tokio_util::sync::CancellationToken;

use super::*;

struct Serving {
    address: SocketAddr,
    stop: CancellationToken,
    task: JoinHandle<io::Result<()>>,
}

impl Serving {
    async fn start(service: HttpService, routes: Router) -> Self {
        let (listener, stop) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), CancellationToken::new());
        let (address, routes) = (listener.local_addr().unwrap(), routes.route("/health", get(async || "healthy")));
        Self {
            address,
            stop: stop.clone(),
            task: tokio::spawn(service.serve_with(routes, listener, stop.cancelled_owned())),
        }
    }

    async fn write(&self, text: &str) -> TcpStream {
        let mut socket = TcpStream::connect(self.address).await.unwrap();
        socket.write_all(text.as_bytes()).await.unwrap();
        socket
    }

    async fn get(&self, host: &str, path: &str) -> String {
        rest(self.write(&format!("GET {path} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n")).await).await
    }

    /// Begins a modern client's call.
    async fn call(&self, host: &str, path: &str, name: &str) -> TcpStream {
        let body = request(MODERN, "tools/call", tool(name, none())).to_string();
        let head = format!(
            "POST {path} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\nContent-Type: {JSON}\r\n\
             MCP-Protocol-Version: {MODERN}\r\nMcp-Method: tools/call\r\nMcp-Name: {name}\r\nContent-Length: {}",
            body.len()
        );
        self.write(&format!("{head}\r\n\r\n{body}")).await
    }
}

/// All that the server sends before it closes the connection.
async fn rest(mut socket: TcpStream) -> String {
    let mut text = String::new();
    before_long(socket.read_to_string(&mut text)).await.unwrap();
    text
}

/// Time is paused only now, since it would run ahead of whatever was still crossing a socket.
async fn rest_within_30_seconds(socket: TcpStream) -> String {
    tokio::time::pause();
    let text = timeout(Duration::from_secs(30), rest(socket)).await.expect("the connection is still open");
    tokio::time::resume();
    text
}

fn plain() -> HttpService {
    service(&Backend::memory(), |server| server)
}

#[tokio::test]
async fn mcp_is_served_for_a_named_host_with_or_without_a_slash_and_the_rest_goes_to_own_routes() {
    let routes = Router::new().fallback(async || "own fallback");
    let serving = Serving::start(plain().allow_host("mcp.example.com"), routes).await;
    for path in ["/mcp", "/mcp/", "/mcp?key=value"] {
        assert_has(rest(serving.call("mcp.example.com", path, "echo").await).await, &["200 OK", r#""text":"echo""#]);
        assert_has(rest(serving.call("other.example", path, "echo").await).await, &["403 Forbidden", "allow_host"]);
    }
    for path in ["/", "/mcp/more", "/mcpx", "/.well-known/oauth-protected-resource"] {
        assert_has(serving.get("mcp.example.com", path).await, &["200 OK", "own fallback"]);
    }
    // A load balancer's probe has a `Host` that nobody would think to name.
    assert_has(serving.get("other.example", "/health").await, &["200 OK", "healthy"]);
}

#[tokio::test]
async fn the_metadata_is_routed_and_own_routes_need_no_token() {
    let verifier = |token: String| async { Ok(Principal::new(token)) };
    let authorization = Authorization::new("https://mcp.example.com/mcp", verifier).unwrap();
    let serving = Serving::start(plain().authorize(authorization), Router::new()).await;
    let metadata = serving.get("mcp.example.com", "/.well-known/oauth-protected-resource/mcp").await;
    assert_has(metadata, &["200 OK", r#""resource":"https://mcp.example.com/mcp""#]);
    assert_has(rest(serving.call("mcp.example.com", "/mcp", "echo").await).await, &["401 Unauthorized"]);
    assert_has(serving.get("mcp.example.com", "/health").await, &["200 OK", "healthy"]);
}

#[tokio::test]
async fn a_stop_closes_idle_connections_and_lets_an_own_route_finish() {
    let backend = Backend::memory();
    let world = backend.world.clone();
    let slow = async move || {
        world.log("begin");
        world.pass_gate().await;
        "finished"
    };
    let serving = Serving::start(service(&backend, |server| server), Router::new().route("/slow", get(slow))).await;
    let idle = serving.write("").await;
    let busy = serving.write("GET /slow HTTP/1.1\r\nHost: localhost\r\n\r\n").await;
    backend.world.has_logged("begin").await;
    serving.stop.cancel();
    assert_eq!(rest(idle).await, "");
    backend.world.open_gate();
    assert_has(rest(busy).await, &["200 OK", "finished"]);
    before_long(serving.task).await.unwrap().unwrap();
    assert!(TcpStream::connect(serving.address).await.is_err());
}

#[tokio::test]
async fn a_stop_tells_a_waiting_legacy_call_why_it_ends() {
    let backend = Backend::memory();
    let service = service(&backend, |server| server);
    let serving = Serving::start(service.clone(), Router::new()).await;
    let caller = Caller::new(&service, LEGACY).connect().await;
    let mut call = caller.open(&request(LEGACY, "tools/call", tool("delete", table()))).await;
    let question = call.next().await;
    serving.stop.cancel();
    assert_eq!(call.next().await["params"]["requestId"], question["id"]);
    assert_has(failure_of(&call.next().await), &["shutting down"]);
    before_long(serving.task).await.unwrap().unwrap();
    assert_eq!(backend.world.effects(), NOTHING);
}

#[tokio::test]
async fn half_a_head_or_none_is_dropped_within_30_seconds() {
    let serving = Serving::start(plain(), Router::new()).await;
    for sent in ["", "POST /mcp HTTP/1.1\r\nHost: local"] {
        let socket = serving.write(sent).await;
        // Connections are accepted in order, so after this the server is waiting on the first.
        assert_has(serving.get("localhost", "/health").await, &["healthy"]);
        assert_eq!(rest_within_30_seconds(socket).await, "");
    }
}

#[tokio::test]
async fn half_a_body_is_dropped_within_30_seconds_on_own_routes_too() {
    const GO_ON: &[u8; 25] = b"HTTP/1.1 100 Continue\r\n\r\n";
    let serving = Serving::start(plain(), Router::new().route("/upload", post(async |body: String| body))).await;
    for (path, status) in [("/mcp", "408 Request Timeout"), ("/upload", "400 Bad Request")] {
        let head = format!("POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: {JSON}\r\nContent-Length: 100");
        let mut socket = serving.write(&format!("{head}\r\nExpect: 100-continue\r\n\r\n{{\"jsonrpc\":")).await;
        // The server says this once it is reading the body.
        let mut interim = [0; GO_ON.len()];
        before_long(socket.read_exact(&mut interim)).await.unwrap();
        assert_eq!(&interim, GO_ON);
        assert_has(rest_within_30_seconds(socket).await, &[status]);
    }
}

#[tokio::test]
async fn a_reply_that_is_not_read_is_dropped() {
    let let_go = CancellationToken::new();
    let held = let_go.clone();
    let endless = async move || {
        let held = held.drop_guard();
        let part = move || Ok::<_, io::Error>(vec![u8::from(held.token().is_cancelled()); 1 << 20]);
        axum::body::Body::from_stream(futures::stream::repeat_with(part))
    };
    let serving = Serving::start(plain(), Router::new().route("/endless", get(endless))).await;
    let mut socket = serving.write("GET /endless HTTP/1.1\r\nHost: localhost\r\n\r\n").await;
    before_long(socket.read_u8()).await.unwrap();
    tokio::time::pause();
    // The kernel may take one more write, which starts the time again.
    timeout(Duration::from_secs(60), let_go.cancelled()).await.expect("the reply is still held");
}

#[tokio::test]
async fn a_modern_client_cancels_its_call_by_closing_its_connection() {
    let backend = Backend::memory();
    let patient = |State(world): State<World>, ctx: Context| async move {
        world.log("begin");
        ctx.cancelled().await;
        world.log("cancelled");
    };
    let serving = Serving::start(service(&backend, |server| server.tool(Tool::new("t", patient))), Router::new()).await;
    let socket = serving.call("localhost", "/mcp", "t").await;
    backend.world.has_logged("begin").await;
    assert_eq!(backend.world.effects(), ["begin"]);
    drop(socket);
    backend.world.has_logged("cancelled").await;
}
