//! URLs and ids as people give them, and replies that are no console's.

use super::*;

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
        let console = Console::new(bank.fleet.server(1)).path(mount).mounted_at(mount);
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
