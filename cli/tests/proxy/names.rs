//! Which proxies on one store share their approvals.

use super::*;

async fn start(redis: &Redis, settings: &str) -> (Proxy, Client) {
    let proxy = Proxy::start(&format!("store = '{}'\n{settings}{USERS}", redis.url())).await;
    let client = proxy.client_of("ada", MODERN).await;
    (proxy, client)
}

/// Whether an approval that is remembered behind the first settings counts behind the second.
async fn is_shared(first: &str, second: &str) -> bool {
    let redis = Redis::start(&[]).await;
    let ((_one, ada), (_other, there)) = (start(&redis, first).await, start(&redis, second).await);
    let asked = call(&ada, "write").await;
    let is_answered = answer(&asked.by(&there), "yes").await.is_success();
    success(&answer(&ada.call("write", json!({"n": 1})).await.unwrap(), "remember").await);
    assert_eq!(there.call("write", json!({"n": 2})).await.unwrap().is_success(), is_answered);
    is_answered
}

#[tokio::test]
async fn only_the_same_upstream_or_the_same_name_shares_approvals() {
    let (staging, production) = (at_url(&shelf(LEGACY)).await, at_url(&shelf(LEGACY)).await);
    let with_key = |key: &str| format!("{staging}headers = {{ X-Key = '{key}' }}\n");
    assert!(is_shared(&with_key("test"), &with_key("test")).await);
    assert!(is_shared(&format!("name = 'db'\n{staging}"), &format!("name = 'db'\n{production}")).await);
    assert!(!is_shared(&staging, &production).await);
    assert!(!is_shared(&with_key("test"), &with_key("live")).await);
}

#[tokio::test]
async fn a_childs_variables_count_and_so_does_a_folder_that_its_arguments_could_start_from() {
    let (server, scripts) = (shelf(LEGACY), Setup::new(""));
    let program = scripts.script("server", &server.command().await);
    // Each proxy's file is in a folder of its own.
    let child = |argument: &str, stage: &str| {
        format!("[upstream]\ncommand = {}\nenv = {{ STAGE = '{stage}' }}\n", json!([program, argument]))
    };
    assert!(is_shared(&child("/notes", "a"), &child("/notes", "a")).await);
    assert!(!is_shared(&child("/notes", "a"), &child("/notes", "b")).await);
    assert!(!is_shared(&child("/notes", "a"), &child("/mail", "a")).await);
    assert!(!is_shared(&child("notes", "a"), &child("notes", "a")).await);
}

#[tokio::test]
async fn what_is_stored_under_the_usual_name_goes_on_with_the_first_upstream_and_no_other() {
    let (redis, first, second) = (Redis::start(&[]).await, at_url(&shelf(LEGACY)).await, at_url(&shelf(LEGACY)).await);
    let (_released, ada) = start(&redis, &format!("name = 'mrtr-proxy'\n{first}")).await;
    let asked = call(&ada, "write").await;
    let ((_one, same), (other, there)) = (start(&redis, &first).await, start(&redis, &second).await);
    assert_eq!(answer(&asked.by(&there), "yes").await.error_code(), Some(-32602));
    success(&answer(&asked.by(&same), "remember").await);
    other.says(&["first used with another upstream", "name = \"mrtr-proxy\""]).await;

    // The second upstream keeps its own name too.
    let (asked, (_again, later)) = (call(&there, "write").await, start(&redis, &second).await);
    success(&answer(&asked.by(&later), "yes").await);
}

#[tokio::test]
async fn a_store_that_is_emptied_does_not_give_one_name_to_two_upstreams() {
    let (redis, first, second) = (Redis::start(&[]).await, at_url(&shelf(LEGACY)).await, at_url(&shelf(LEGACY)).await);
    let (one, ada) = start(&redis, &first).await;
    redis.command("FLUSHALL").await;
    until(async || {
        !call(&ada, "write").await.is_success() && redis.command("EXISTS mrtr:proxy:first-upstream").await == "1"
    })
    .await;
    start(&redis, &second).await.0.says(&["first used with another upstream"]).await;

    redis.command("FLUSHALL").await;
    let _usurper = start(&redis, &second).await;
    until(async || call(&ada, "write").await.questions().is_empty()).await;
    assert_has(failure(&call(&ada, "write").await), &["started again"]);
    one.says(&["`name`"]).await;
    success(&call(&ada, "read").await);
}

/// If this changes, a released proxy's upstream is taken for another, and loses its calls.
#[tokio::test]
async fn an_upstreams_digest_keeps_its_text() {
    let redis = Redis::start(&[]).await;
    let at_port =
        |port: u16| format!("store = '{}'\n[upstream]\nurl = 'HTTP://127.0.0.1:{port}'\nheaders.B = '1'", redis.url());
    let (_first, second) = (Proxy::start(&at_port(1)).await, Proxy::start(&at_port(2)).await);
    let digest = |port: u16| {
        blake3::hash(format!(r#"{{"headers":[["b","1"]],"url":"http://127.0.0.1:{port}/"}}"#).as_bytes()).to_hex()
    };
    assert_eq!(redis.command("LINDEX mrtr:proxy:first-upstream 0").await, digest(1)[..32]);
    second.says(&[&format!("as mrtr-proxy-{}.", &digest(2)[..16])]).await;

    redis.command("FLUSHALL").await;
    let (server, scripts) = (shelf(LEGACY), Setup::new(""));
    let command = json!([scripts.script("server", &server.command().await), "-v"]);
    let _child =
        Proxy::start(&format!("store = '{}'\n[upstream]\ncommand = {command}\nenv.A = '1'", redis.url())).await;
    let digest = blake3::hash(format!(r#"{{"command":{command},"env":{{"A":"1"}},"folder":null}}"#).as_bytes());
    assert_eq!(redis.command("LINDEX mrtr:proxy:first-upstream 0").await, digest.to_hex()[..32]);
}
