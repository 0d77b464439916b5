use std::future::pending;

use axum::Router;
use mrtr::{
    HttpService,
    auth::{Authorization, TokenError},
};
use serde_json::json;
use tokio::net::TcpListener;
use tower::Layer;

use crate::support::{Bank, person};

async fn listen() -> (TcpListener, String, Authorization) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let site = format!("http://{}", listener.local_addr().unwrap());
    let verifier = |name: String| async move { Ok::<_, TokenError>(person(&name)) };
    let sign_in = Authorization::new(format!("{site}/mcp"), verifier).unwrap();
    (listener, site, sign_in)
}

async fn assert_serves(bank: &Bank, site: &str) {
    let (_, id) = bank.payment(json!({})).await;
    let browser = reqwest::Client::new();
    for path in ["/console", "/console/", "/console/reviews/"] {
        assert_eq!(browser.get(format!("{site}{path}")).send().await.unwrap().status(), 401);
        let inbox = browser.get(format!("{site}{path}")).bearer_auth("bea").send().await.unwrap();
        assert!(inbox.text().await.unwrap().contains(&format!("href=\"/console/reviews/{id}\"")), "{path}");
    }
    let voting = browser.post(format!("{site}/console/reviews/{id}/approve")).bearer_auth("bea").header("origin", site);
    assert!(voting.send().await.unwrap().text().await.unwrap().contains("You have approved"));
}

#[tokio::test]
async fn it_is_nested_in_a_router() {
    let (bank, (listener, site, sign_in)) = (Bank::new(), listen().await);
    let routes = Router::new().nest_service("/console", bank.console.clone()).route_layer(sign_in);
    tokio::spawn(axum::serve(listener, routes).into_future());
    assert_serves(&bank, &site).await;
}

#[tokio::test]
async fn it_is_served_beside_mcp_with_no_router() {
    let (bank, (listener, site, sign_in)) = (Bank::new(), listen().await);
    let mcp = HttpService::new(bank.fleet.server(1));
    tokio::spawn(mcp.serve_with(sign_in.layer(bank.console.clone()), listener, pending()));
    assert_serves(&bank, &site).await;
}

#[tokio::test]
async fn links_use_the_public_path_however_a_request_arrives() {
    let bank = Bank::new();
    let (_, id) = bank.payment(json!({})).await;
    for (given, public) in
        [("/ops/desk/", "/ops/desk"), ("reviews", "/reviews"), ("/api", "/api"), ("/", ""), ("//a \"b", "/a%20%22b")]
    {
        let mut visitor = bank.visitor(&format!("someone under {given}"));
        let console = visitor.console.clone().path(given);
        let is_inner = matches!(public, "/reviews" | "/api");
        for (arrival, is_told) in [(public, is_inner), ("/console", true), ("", false), ("", true)] {
            visitor.console = if is_told { console.clone().mounted_at(arrival) } else { console.clone() };
            let get = async |path: &str| visitor.send("GET", &format!("{arrival}{path}"), "").await;
            get("/").await.has(200, [&format!("href=\"{public}/reviews/{id}\"")]);
            get(&format!("/reviews/{id}")).await.has(200, [&format!("action=\"{public}/reviews/{id}/approve\"")]);
            get("/api/nowhere").await.is_refusal(404);
        }
    }
    let mut bea = bank.visitor("bea");
    bea.console = bea.console.path("/ops");
    let voted = bea.send("POST", &format!("/reviews/{id}/approve"), "").await;
    assert_eq!(voted.header("location"), format!("/ops/reviews/{id}"));
    bea.send("GET", "/opsreviews", "").await.has(404, ["No such page"]);
    bea.send("GET", "/console/reviews", "").await.has(404, ["No such page"]);
    bea.console = bea.console.mounted_at("/ops");
    bea.send("GET", "/reviews", "").await.has(404, ["No such page"]);
}
