//! The routes beside MCP, the hosts that are let in, and notices.

use super::*;

async fn status_with_host(proxy: &Proxy, host: &str) -> u16 {
    let request = reqwest::Client::new().delete(format!("{}/mcp", proxy.site)).header("host", host);
    request.send().await.unwrap().status().as_u16()
}

#[tokio::test]
async fn metrics_and_readiness_need_no_token_and_tell_of_the_store() {
    let mut redis = Redis::start(&[]).await;
    let proxy = Proxy::start(&format!("store = '{}'\n{}{USERS}", redis.url(), at_url(&shelf(LEGACY)).await)).await;
    success(&call(&proxy.client_of("ada", MODERN).await, "read").await);
    assert_has(
        proxy.get("/metrics").await.1,
        &[r#"mrtr_calls_finished_total{item="read",failed="false"} 1"#, "mrtr_proxy_upstream_starts_total 1"],
    );
    assert_eq!([proxy.get("/ready").await.0, proxy.get("/mcp").await.0, proxy.get("/other").await.0], [200, 401, 404]);
    redis.kill();
    assert_eq!(proxy.get("/ready").await.0, 503);
}

#[tokio::test]
async fn with_no_authentication_only_its_own_names_are_let_in_and_nobody_into_the_console() {
    let upstream = at_url(&shelf(LEGACY)).await;
    let proxy =
        Proxy::start(&format!("public_url = 'https://mcp.example.com/mcp/'\nallow_anonymous = true\n{upstream}")).await;
    assert_eq!(status_with_host(&proxy, "rebound.example.com").await, 403);
    assert_ne!(status_with_host(&proxy, "mcp.example.com").await, 403);
    assert_eq!(proxy.get("/console/api/reviews").await.0, 401);
}

#[tokio::test]
async fn a_notice_links_to_the_console_at_the_public_url() {
    let hook = Scripted::modern();
    let settings = format!(
        "wait = '50ms'\npublic_url = 'https://example.com/db'\n{}[webhook]\nurl = '{}'\nsecret = '{}'\n\
         [[rule]]\ntools = 'write'\naction = 'review'\nreviewers = 'dba'{USERS}",
        at_url(&shelf(LEGACY)).await,
        hook.url().await,
        "A".repeat(32)
    );
    let proxy = Proxy::start(&settings).await;
    call(&proxy.client_of("ada", MODERN).await, "write").await;
    let notice = hook.hears("response").await;
    assert_has(&notice.message["data"]["url"], &["https://example.com/db/console/reviews/"]);
    assert!(notice.header("webhook-signature").is_some());
}
