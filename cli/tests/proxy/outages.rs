//! Approvals that must not be wasted: while the agent has gone, or the upstream has.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use test_servers::scripted::status;

use super::*;

/// An upstream at a URL that answers everything with this status while the flag is set.
fn failing(era: ProtocolVersion, code: u16) -> (Scripted, Arc<AtomicBool>) {
    let is_down = Arc::<AtomicBool>::default();
    let methods = ["server/discover", "initialize", "ping", "tools/list", "tools/call"];
    let server = methods.into_iter().fold(shelf(era), |server, method| {
        let (is_down, usual) = (is_down.clone(), shelf(era));
        server.on(method, move |heard| if is_down.load(SeqCst) { status(code, &[], "") } else { usual.play_for(heard) })
    });
    (server, is_down)
}

async fn after_more_lists(server: &Scripted) {
    let lists = server.heard("tools/list").len();
    until(async || server.heard("tools/list").len() >= lists + 2).await;
}

#[tokio::test]
async fn a_reviewed_call_runs_at_the_vote_with_what_its_client_could_do_and_needs_no_poll() {
    for (era, version) in [(MODERN, MODERN), (LEGACY, MODERN), (LEGACY, LEGACY)] {
        let (server, folder) = (shelf(era), tempfile::tempdir().unwrap());
        let settings = format!(
            "name = 'db'\nwait = '50ms'\nstore = 'sqlite://{}/db'\n{}{REVIEW}{USERS}",
            folder.path().display(),
            as_child(&server).await
        );
        let (one, other) = (Proxy::start(&settings).await, Proxy::start(&settings).await);
        let declared = json!({"elicitation": {}, "extensions": {"x/ui": {}}});
        let connect = async |proxy: &Proxy| {
            signed_in(proxy.connector(version), "ada").raw_capabilities(declared.clone()).connect().await.unwrap()
        };
        let task = call(&connect(&one).await, "write").await;
        drop(one);
        other.vote("bea-web", "approve").await;
        let heard = server.hears("tools/call").await;
        assert_has(server.heard("initialize").pop().filter(|_| era.is_legacy()).unwrap_or(heard).text, &["x/ui"]);
        success(&finish(task.by(&connect(&other).await)).await);
        assert_eq!(server.heard("tools/call").len(), 1);
    }
}

#[tokio::test]
async fn an_approved_review_waits_for_the_upstream_and_then_runs_by_itself() {
    for (era, code) in [(MODERN, 503), (LEGACY, 502), (LEGACY, 401)] {
        let (server, is_down) = failing(era, code);
        let proxy = Proxy::start(&format!("wait = '50ms'\n{}{REVIEW}{USERS}", at_url(&server).await)).await;
        let task = call(&proxy.client_of("ada", MODERN).await, "write").await;
        is_down.store(true, SeqCst);
        proxy.vote("bea-web", "approve").await;
        after_more_lists(&server).await;
        assert_has(task.poll().await.unwrap().pending_result().unwrap(), &["cannot take the call yet"]);
        assert_eq!(proxy.get("/ready").await.0, 503);
        is_down.store(false, SeqCst);
        server.hears("tools/call").await;
        success(&finish(task).await);
        assert_eq!(server.heard("tools/call").len(), 1);
    }
}

#[tokio::test]
async fn it_waits_no_longer_than_its_approval_lasts() {
    let (server, is_down) = failing(LEGACY, 503);
    let proxy =
        Proxy::start(&format!("wait = '50ms'\nreview_ttl = '3s'\n{}{REVIEW}{USERS}", at_url(&server).await)).await;
    let task = call(&proxy.client_of("ada", MODERN).await, "write").await;
    is_down.store(true, SeqCst);
    assert_eq!(proxy.vote("bea-web", "approve").await, 200);
    assert_has(failure(&finish(task).await), &["The review was approved, and expired before that was used"]);
    assert!(server.heard("tools/call").is_empty());
}

#[tokio::test]
async fn a_yes_waits_for_the_upstream_and_one_that_has_waited_too_long_can_be_sent_again() {
    let (server, is_down) = failing(LEGACY, 503);
    let proxy = Proxy::start(&format!("wait = '50ms'\n{}", at_url(&server).await)).await;
    for version in ERAS {
        let asked = call(&proxy.client(version).await, "write").await;
        is_down.store(true, SeqCst);
        if !version.is_legacy() {
            assert_has(answer(&asked, "yes").await.error().unwrap(), &["ran nothing", "Send it again"]);
        }
        let recovering = async {
            after_more_lists(&server).await;
            is_down.store(false, SeqCst);
        };
        success(&tokio::join!(answer(&asked, "yes"), recovering).0);
    }
    assert_eq!(server.heard("tools/call").len(), 2);
}

#[tokio::test]
async fn a_replica_that_has_never_reached_the_upstream_serves_polls_cancellations_resends_and_refusals() {
    let ((server, is_down), folder) = (failing(LEGACY, 503), tempfile::tempdir().unwrap());
    let rule = REVIEW.replace("action", "when = { big = { equals = true } }\naction");
    let settings = format!(
        "wait = '50ms'\naudit = 'audit'\nstore = 'sqlite://{}/db'\n{}{rule}{USERS}",
        folder.path().display(),
        at_url(&server).await
    );
    let one = Proxy::start(&settings).await;
    let client = one.client_of("ada", MODERN).await;
    let begin = async |big, pin| client.call("write", json!({"big": big, "pin": pin})).await.unwrap();
    let (task, ran, open) = (begin(true, "1").await, begin(false, "2").await, begin(false, "3").await);
    success(&answer(&ran, "yes").await);
    is_down.store(true, SeqCst);
    let other = Proxy::start(&settings).await;
    let client = other.client_of("ada", MODERN).await;
    assert_has(task.by(&client).poll().await.unwrap().pending_result().unwrap(), &["a review by the group"]);
    assert_has(failure(&finish(task.by(&client).cancel().await.unwrap()).await), &["cancelled"]);
    success(&answer(&ran.by(&client), "yes").await);
    assert_has(failure(&answer(&open.by(&client), "no").await), &["declined"]);
}

#[tokio::test]
async fn a_poll_and_a_resend_are_served_while_every_connection_is_busy() {
    let server = shelf(LEGACY).on("vendor/hang", |_| vec![Step::Hang]);
    let rule = REVIEW.replace("action", "when = { big = { equals = true } }\naction");
    let proxy =
        Proxy::start(&format!("wait = '50ms'\n{}max_connections = 1\n{rule}{USERS}", as_child(&server).await)).await;
    let ada = proxy.client_of("ada", MODERN).await;
    let begin = async |big| ada.call("write", json!({"big": big})).await.unwrap();
    let (task, ran) = (begin(true).await, begin(false).await);
    success(&answer(&ran, "yes").await);
    let bea = proxy.client_of("bea", MODERN).await;
    let hanging = tokio::spawn(async move { bea.request("vendor/hang", json!({})).await });
    server.hears("vendor/hang").await;
    success(&answer(&ran, "yes").await);
    proxy.vote("bea-web", "approve").await;
    assert_lacks(task.poll().await.unwrap().pending_result().unwrap(), &["busy"]);
    hanging.abort();
    success(&finish(task).await);
}
