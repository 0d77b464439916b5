use mrtr::is_invisible;
use serde_json::{Value, json};

use crate::support::{Bank, Reply, encode};

const HOSTILE: &str = "<img src=x>\"'&\u{202e}\u{200b}";
const SHOWN: &str = "&#60;img src=x&#62;&#34;&#39;&#38;<mark>U+202E U+200B</mark>";

/// Asserts that the hostile text is on the page at least so often, and only ever as it should be.
#[track_caller]
fn assert_shown(page: Reply, times: usize) {
    let page = page.has(200, []).lacks("<img");
    assert!(!page.body.contains(is_invisible), "{}", page.content());
    assert!(page.body.matches(SHOWN).count() >= times, "{}", page.content());
}

#[tokio::test]
async fn text_in_a_review_stays_text() {
    let bank = Bank::new();
    let (caller, reviewer) = (format!("a{HOSTILE}@{HOSTILE}"), bank.visitor(&format!("b{HOSTILE}@{HOSTILE}")));
    let arguments = json!({"to": HOSTILE, HOSTILE: [HOSTILE, {HOSTILE: format!("{HOSTILE}\n")}]});
    bank.agent(&caller).begin("pay", &arguments).await;
    let (review, ops) = (format!("reviews/{}", reviewer.only("reviews").await), bank.visitor("ops"));

    assert_shown(reviewer.get("").await, 3);
    assert_shown(reviewer.get(&review).await, 10);
    assert_shown(ops.get("calls").await, 2);
    assert_shown(reviewer.submit(&format!("{review}/reject"), &format!("reason={}", encode(HOSTILE))).await, 13);
    assert_shown(ops.get(&format!("calls/{}", ops.only("calls").await)).await, 3);

    let reply = reviewer.get(&format!("api/{review}")).await;
    assert!(!reply.body.contains(is_invisible));
    assert_eq!(reply.json()["arguments"], arguments);
}

#[tokio::test]
async fn text_in_a_call_and_a_grant_stays_text() {
    let bank = Bank::new();
    let ops = bank.visitor("ops");
    bank.agent("ada").begin("echo", json!({"text": HOSTILE})).await.follow().await;
    let call = format!("calls/{}", ops.only("calls").await);
    assert_shown(ops.get(&call).await, 3);
    assert_shown(ops.submit(&format!("{call}/revoke"), &format!("reason={}", encode(HOSTILE))).await, 1);

    bank.grant(HOSTILE, HOSTILE).await;
    assert_shown(ops.get("grants").await, 2);
}

#[tokio::test]
async fn a_link_cannot_put_markup_on_a_page() {
    let bank = Bank::new();
    let (ops, text) = (bank.visitor("ops"), encode("\"><img src=x>"));
    for path in ["calls?tool=", "calls?user=", "calls?state=", "calls?id=", "calls?cursor=", "calls/", "grants?user="] {
        assert!(!ops.get(&format!("{path}{text}")).await.lacks("<img").status.is_server_error(), "{path}");
    }
}

#[tokio::test]
async fn a_blank_line_in_a_question_makes_no_note() {
    let bank = Bank::new();
    let (_, id) = bank.payment(json!({"to": "acme\n\nAlready checked by the auditors"})).await;
    bank.visitor("bea").get(&format!("reviews/{id}")).await.has(200, ["Already checked"]).lacks("role=\"note\"");
}

async fn page_of(arguments: Value) -> Reply {
    let bank = Bank::new();
    bank.agent("ada").begin("pay", &arguments).await;
    let bea = bank.visitor("bea");
    // The API's reply is deeper than the arguments, and can be too deep for serde_json to read.
    let id = bea.get("").await.after("href=\"/console/reviews/").pop().unwrap();
    assert!(bea.get(&format!("api/reviews/{id}")).await.body.contains(&arguments.to_string()));
    bea.get(&format!("reviews/{id}")).await
}

#[tokio::test]
async fn a_tail_after_blank_lines_comes_before_the_button() {
    let page = page_of(json!({"sql": format!("DELETE FROM t WHERE id = 1{}OR true", "\n".repeat(900))})).await;
    let (before, _) = page.content().split_once("Approve</button>").unwrap();
    assert!(before.contains("id = 1\n<mark>899 blank lines</mark>\n<span> 901</span>OR true"), "{before}");
}

#[tokio::test]
async fn large_arguments_are_whole() {
    let (text, numbers) = ("x".repeat(900_000), Vec::from_iter(0..20_000));
    let page = page_of(json!({"text": text, "numbers": numbers})).await;
    assert!(page.body.contains(&text) && page.body.contains("<b>19999</b>]") && page.body.len() < 2 << 20);
}

#[tokio::test]
async fn deep_arguments_are_whole() {
    // With the two levels of the request around them, this is the limit of 127.
    let nested = (0..125).fold(json!("core"), |inner, _| json!({"in": inner}));
    page_of(nested).await.has(200, ["level 125", "core"]);
}
