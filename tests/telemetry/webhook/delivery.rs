use std::{convert::Infallible, time::SystemTime};

use axum::body::Body;
use mrtr::{
    Context, Elicit, Reviewers, Tool,
    oversight::{RetryAfter, ReviewState},
};
use mrtr_testing::Answer;
use tokio::net::TcpListener;

use super::{receiver::PATH, *};
use crate::support::LOG;

fn fleet_that_posts_to(receiver: &Receiver) -> Fleet<'static> {
    let webhook = Webhook::new(&receiver.url, CONSOLE).unwrap().signed_with(secret()).unwrap();
    Fleet::new(2, move || shop().notify(webhook.clone()))
}

fn unix_seconds() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs()
}

#[tokio::test]
async fn a_new_review_is_posted_signed_with_a_link_and_no_arguments_or_message() {
    let (mut receiver, before) = (Receiver::start().await, unix_seconds());
    let fleet = fleet_that_posts_to(&receiver);
    let waiting = ask_to_pay(&fleet, Principal::new("ada").with_client("desktop").with_tenant("acme")).await;
    let mut post = receiver.next().await;
    post.answer("ok");

    assert!(post.is_signed_with(KEY) && !post.is_signed_with(b"another key"));
    assert!((before..=unix_seconds()).contains(&post.header("webhook-timestamp").parse().unwrap()));
    assert_eq!((post.uri.path(), post.header("content-type")), (PATH, "application/json"));

    let review = waiting.review();
    let page = format!("{CONSOLE}/reviews/{}", review.id());
    let time = |time| format!("{:.3}", jiff::Timestamp::try_from(time).unwrap());
    let expected = json!({
        "type": "review.opened",
        "timestamp": time(review.opened_at()),
        "data": {
            "review": review.id(),
            "url": page,
            "server": "shop",
            "tool": "pay",
            "user": "ada",
            "client": "desktop",
            "tenant": "acme",
            "group": "finance",
            "quorum": 2,
            "expires_at": time(review.expires_at()),
        },
        "text": format!(
            "`ada` of `acme` asks to run `pay` on `shop`. It needs 2 approvals from `finance`. <{page}|Open the review>"
        ),
        "unfurl_links": false,
    });
    assert_eq!(post.json(), expected);
    assert_eq!(waiting.finish([Answer::approved_by(["bea", "cal"])]).await.text(), "Approved by bea and cal");
}

#[tokio::test]
async fn after_a_500_the_same_notice_comes_again_and_another_review_has_another_id() {
    let mut receiver = Receiver::start().await;
    let fleet = fleet_that_posts_to(&receiver);
    let waiting = ask_to_pay(&fleet, Principal::new("ada")).await;
    let mut first = receiver.next().await;
    first.answer(StatusCode::INTERNAL_SERVER_ERROR);
    let mut second = receiver.next().await;
    second.answer("ok");
    assert_eq!((second.header("webhook-id"), &second.body), (first.header("webhook-id"), &first.body));
    assert!(second.is_signed_with(KEY));

    let log = LOG.borrow().clone();
    assert!(log.lines().any(|line| line.contains(waiting.review().id()) && line.contains("answered 500")));
    assert!(!log.contains(PATH) && !log.contains(&STANDARD.encode(KEY)));

    ask_to_pay(&fleet, Principal::new("dan")).await;
    assert_ne!(receiver.next().await.header("webhook-id"), first.header("webhook-id"));
}

#[tokio::test]
async fn each_groups_notice_has_its_own_id_on_every_try() {
    const ODD_GROUP: &str = "sécurité.\nEU";
    async fn release(ctx: Context) -> mrtr::Result<()> {
        let reviewers = Reviewers::group("sre").and(Reviewers::group(ODD_GROUP).quorum(2));
        ctx.ask("approval", Elicit::confirm("Release?").reviewed_by(reviewers)).await.map(drop)
    }
    let mut receiver = Receiver::start().await;
    let webhook = Webhook::new(&receiver.url, CONSOLE).unwrap().signed_with(secret()).unwrap();
    let fleet = Fleet::new(1, move || shop().tool(Tool::new("release", release)).notify(webhook.clone()));
    let ada = fleet.client(ProtocolVersion::V2025_11_25).with_principal(Principal::new("ada"));
    let waiting = ada.begin("release", json!({})).await;

    let mut tries = Vec::new();
    for (group, status) in [("sre", 500), ("sre", 200), (ODD_GROUP, 500), (ODD_GROUP, 200)] {
        let mut post = receiver.next().await;
        post.answer(StatusCode::from_u16(status).unwrap());
        assert_eq!([&post.json()["data"]["review"], &post.json()["data"]["group"]], [waiting.review().id(), group]);
        assert!(post.is_signed_with(KEY) && !post.header("webhook-id").contains('.'));
        tries.push(post.header("webhook-id").to_owned());
    }
    assert!(tries[0] == tries[1] && tries[1] != tries[2] && tries[2] == tries[3], "{tries:?}");
}

#[tokio::test]
async fn a_receiver_that_hangs_holds_up_neither_the_call_nor_its_votes() {
    let mut receiver = Receiver::start().await;
    let fleet = fleet_that_posts_to(&receiver);
    let waiting = ask_to_pay(&fleet, Principal::new("ada")).await;
    let mut hanging = receiver.next().await;
    assert_eq!(waiting.finish([Answer::approved_by(["bea", "cal"])]).await.text(), "Approved by bea and cal");
    // This panics unless the first try is still open, and so shows that nothing waited for it to time out.
    hanging.answer("ok");
}

#[tokio::test]
async fn a_receiver_that_answers_approve_approves_nothing() {
    let mut receiver = Receiver::start().await;
    let fleet = fleet_that_posts_to(&receiver);
    let waiting = ask_to_pay(&fleet, Principal::new("ada")).await;
    receiver.next().await.answer(json!({"action": "approve", "approved": true, "user": "bea"}).to_string());
    // A shutdown waits for the notices that are under way, so after it the answer has been had.
    for replica in 0..2 {
        fleet.server(replica).shutdown().await;
        fleet.restart(replica);
    }

    let inbox = fleet.server(0).inbox(&Principal::new("bea").with_groups(["finance"]));
    let review = inbox.review(waiting.review().id()).await.unwrap();
    assert_eq!((review.state(), review.votes().len()), (ReviewState::Open, 0));
}

#[tokio::test]
async fn anything_but_2xx_fails_with_the_receivers_reason_and_no_redirect_is_followed() {
    let (mut receiver, notice) = (Receiver::start().await, notice_from(Principal::new("ada")).await);
    let webhook = Webhook::new(&receiver.url, CONSOLE).unwrap();
    for status in [301, 302, 307, 308, 400, 410, 503].map(|code| StatusCode::from_u16(code).unwrap()) {
        let answering =
            async { receiver.next().await.answer((status, [("location", "/elsewhere")], format!("no\n{PATH}"))) };
        let (sent, ()) = eventually(async { tokio::join!(webhook.notify(notice.clone()), answering) }).await;
        assert_eq!(sent.unwrap_err().to_string(), format!("the webhook answered {status}: \"no\\n/…/…\""));
    }
    assert_eq!(receiver.take(&webhook, &notice).await.uri.path(), PATH);
}

#[tokio::test]
async fn a_pause_is_taken_from_retry_after_in_each_of_its_forms() {
    let (mut receiver, notice) = (Receiver::start().await, notice_from(Principal::new("ada")).await);
    let webhook = Webhook::new(&receiver.url, CONSOLE).unwrap();
    let asked = [
        (429, "30", "30s"),
        (429, "2.5", "2.5s"),
        (429, "", "5s"),
        (429, "-1", "1s"),
        (503, "Fri, 01 Jan 2100 00:00:00 GMT", "3600s"),
    ];
    for (status, header, pause) in asked {
        let refusal = (StatusCode::from_u16(status).unwrap(), [("retry-after", header)]);
        let answering = async { receiver.next().await.answer(refusal) };
        let (sent, ()) = eventually(async { tokio::join!(webhook.notify(notice.clone()), answering) }).await;
        let error = sent.unwrap_err();
        assert!(
            error.downcast_ref::<RetryAfter>().is_some() && error.to_string().ends_with(&format!(" {pause}")),
            "{error}"
        );
    }
}

#[tokio::test]
async fn the_decision_is_posted_too_and_only_to_its_groups_webhook() {
    let (mut ours, mut theirs) = (Receiver::start().await, Receiver::start().await);
    let webhook = |receiver: &Receiver, group| Webhook::new(&receiver.url, CONSOLE).unwrap().for_groups([group]);
    let (finance, legal) = (webhook(&ours, "finance"), webhook(&theirs, "legal"));
    let fleet = Fleet::new(2, || shop().notify(legal.clone()).notify(finance.clone()));
    let decisions = [
        (
            Answer::approved_by(["bea", "cal"]),
            "review.approved",
            "`bea` and `cal` approved the request by `ada` to run `pay` on `shop`.",
        ),
        (Answer::rejected_by("bea", "DE89 is wrong"), "review.rejected", "`bea` rejected the request"),
    ];
    for (decision, kind, words) in decisions {
        let waiting = ask_to_pay(&fleet, Principal::new("ada")).await;
        let mut opened = ours.next().await;
        opened.answer("ok");
        waiting.finish([decision]).await;
        let mut decided = ours.next().await;
        decided.answer("ok");
        assert_eq!([&decided.json()["type"], &decided.json()["data"]["by"][0]], [kind, "bea"]);
        assert!(decided.body.contains(words) && !decided.body.contains("DE89"), "{}", decided.body);
        assert_ne!(decided.header("webhook-id"), opened.header("webhook-id"));
    }
    let (unfiltered, notice) =
        (Webhook::new(&theirs.url, CONSOLE).unwrap(), notice_from(Principal::new("first")).await);
    assert_eq!(theirs.take(&unfiltered, &notice).await.json()["data"]["user"], "first");
}

#[tokio::test]
async fn a_body_that_never_ends_is_not_waited_for() {
    let (mut receiver, notice) = (Receiver::start().await, notice_from(Principal::new("ada")).await);
    let webhook = Webhook::new(&receiver.url, CONSOLE).unwrap();
    let endless = Body::from_stream(futures::stream::pending::<Result<String, Infallible>>());
    let answering = async { receiver.next().await.answer(endless) };
    let (sent, ()) = eventually(async { tokio::join!(webhook.notify(notice), answering) }).await;
    assert!(sent.is_ok(), "{sent:?}");
}

#[tokio::test]
async fn a_broken_connection_is_reported_without_the_url() {
    let (listener, notice) =
        (TcpListener::bind("127.0.0.1:0").await.unwrap(), notice_from(Principal::new("ada")).await);
    let webhook = Webhook::new(format!("http://{}{PATH}", listener.local_addr().unwrap()), CONSOLE).unwrap();
    let (sent, ()) = tokio::join!(webhook.notify(notice), async { drop(listener.accept().await) });
    let error = format!("{:?}", sent.unwrap_err());
    assert!(error.contains("error sending request") && !error.contains(PATH), "{error}");
    assert!(!LOG.borrow().contains(PATH));
}
