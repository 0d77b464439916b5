//! The HTTP service on a real socket.

use tokio::net::TcpListener;

use crate::support::*;

async fn serve(service: HttpService) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    tokio::spawn(service.serve(listener, std::future::pending()));
    url
}

async fn refusal(url: &str, header: &'static str, value: &str) -> Option<String> {
    let client = Client::http([url], MODERN).with_header(header.parse().unwrap(), value.parse().unwrap());
    client.begin("echo", none()).await.fault().map(Fault::to_string)
}

#[tokio::test]
async fn only_loopback_is_allowed_until_a_deployment_names_its_own() {
    let server = World::default().server().build().unwrap();
    let default = serve(HttpService::new(server.clone())).await;
    for (header, value) in [("origin", "http://localhost:5173"), ("origin", "https://[::1]"), ("host", "localhost:1")] {
        assert_eq!(refusal(&default, header, value).await, None);
    }
    for (header, value) in [
        ("origin", "https://app.example"),
        ("origin", "null"),
        ("origin", "http://localhost.example"),
        ("host", "mcp.example"),
    ] {
        assert_has(refusal(&default, header, value).await.unwrap(), &["403", &format!("allow_{header}")]);
    }
    let deployed =
        serve(HttpService::new(server.clone()).allow_host("https://MCP.example/mcp").allow_origin("app.example/"))
            .await;
    assert_eq!(refusal(&deployed, "host", "mcp.example:8443").await, None);
    assert_eq!(refusal(&deployed, "origin", "https://app.example").await, None);
    assert!(refusal(&deployed, "origin", "https://app.example:444").await.is_some());
    let any = serve(HttpService::new(server).allow_any_host().allow_host("a.example")).await;
    assert_eq!(refusal(&any, "host", "b.example").await, None);
}

#[tokio::test]
async fn a_header_is_never_an_identity() {
    let whoami = Tool::new("whoami", |ctx: Context| async move { format!("{:?}", ctx.principal()) });
    let url = serve(HttpService::new(Server::builder("test", "1").tool(whoami).build().unwrap())).await;
    let client =
        Client::http([url], MODERN).with_header("authorization".parse().unwrap(), "Bearer root".parse().unwrap());
    assert_eq!(client.call("whoami", none(), []).await.text(), "None");
}

#[tokio::test]
async fn a_waiting_legacy_stream_is_unbuffered_and_carries_keep_alives() {
    let url = serve(HttpService::new(World::default().server().build().unwrap())).await;
    let post = |body: Value| {
        let request = reqwest::Client::new().post(&url).header("accept", "application/json, text/event-stream");
        request.header("content-type", "application/json").body(body.to_string())
    };
    let hello = json!({
        "protocolVersion": "2099-01-01",
        "capabilities": {"elicitation": {}},
        "clientInfo": {"name": "a", "version": "1"},
    });
    let handshake =
        post(json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello})).send().await.unwrap();
    let session = handshake.headers()["mcp-session-id"].clone();
    assert_has(handshake.text().await.unwrap(), &["2025-11-25"]);

    let call =
        json!({"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": {"name": "delete", "arguments": table()}});
    let mut stream = post(call).header("mcp-session-id", session).send().await.unwrap();
    assert_eq!(stream.headers()["x-accel-buffering"], "no");
    assert_has(String::from_utf8_lossy(&stream.chunk().await.unwrap().unwrap()), &["elicitation/create", "oneOf"]);
    assert!(stream.chunk().await.unwrap().unwrap().starts_with(b":"));
}

#[tokio::test]
async fn serving_stops_accepting_and_waits_for_a_running_round() {
    let world = World::default();
    let (listener, (stop, stopped)) =
        (TcpListener::bind("127.0.0.1:0").await.unwrap(), tokio::sync::oneshot::channel());
    let address = listener.local_addr().unwrap();
    let serving = tokio::spawn(
        HttpService::new(world.server().build().unwrap()).serve(listener, async { stopped.await.unwrap() }),
    );
    let runner = in_background(
        &Client::http([format!("http://{address}/mcp")], MODERN).begin("slow", none()).await,
        Answer::yes(),
    );
    world.has_logged("begin").await;
    stop.send(()).unwrap();
    until(async || tokio::net::TcpStream::connect(address).await.is_err()).await;
    assert!(!serving.is_finished());
    world.open_gate();
    assert_eq!(runner.await.unwrap().text(), "done");
    serving.await.unwrap().unwrap();
}
