//! A form counts only under the name that its page showed.

use serde_json::json;

use crate::support::*;

/// The form that posts to this path, with this typed into it.
fn form_of(page: &Reply, path: &str, field: &str) -> String {
    let form = page.content().split_once(&format!("action=\"/console/{path}\"")).unwrap().1;
    let shown_to = form.split_once("name=\"shown_to\" value=\"").unwrap().1.split_once('"').unwrap().0;
    format!("shown_to={}&{field}=my+%3Cwords%3E", encode(&shown_to.replace("&#38;", "&")))
}

const TYPED: &str = "my &#60;words&#62;";

#[tokio::test(start_paused = true)]
async fn a_vote_from_a_page_that_was_shown_to_another_does_not_count() {
    let bank = Bank::new();
    let (_, id) = bank.payment(json!({})).await;
    let (bea, cal) = (bank.visitor("bea"), bank.visitor("cal"));
    let page = bea.get(&format!("reviews/{id}")).await;
    let [approve, reject] = ["approve", "reject"].map(|verb| format!("reviews/{id}/{verb}"));
    cal.post(&approve, form_of(&page, &approve, "x")).await.has(409, ["did not count", "cal", ">Approve<"]);
    cal.post(&reject, form_of(&page, &reject, "reason")).await.has(409, [&format!("{TYPED}</textarea>")]);
    // Someone of that name in another tenant may not see the review, and still gets their words back.
    bank.visitor("bea@other").post(&reject, form_of(&page, &reject, "reason")).await.has(409, ["You wrote", "words"]);
    assert_eq!(bea.get(&format!("api/reviews/{id}")).await.json()["votes"], json!([]));
    bea.submit(&approve, &form_of(&page, &approve, "x")).await.has(200, ["You have approved"]);
}

#[tokio::test(start_paused = true)]
async fn nor_does_an_operators_act() {
    let bank = Bank::new();
    bank.agent("ada").begin("wipe", json!({})).await;
    let (ops, other) = (bank.visitor("ops@"), bank.visitor("ops"));
    let revoke = format!("calls/{}/revoke", other.only("calls").await);
    let form = form_of(&other.get(revoke.trim_end_matches("/revoke")).await, &revoke, "reason");
    other.post(&revoke, form.replace("ops", "olga")).await.has(409, ["did not count", TYPED]);
    ops.post(&revoke, &form).await.has(409, ["did not count"]);
    other.submit(&revoke, &form).await.has(200, ["revoked"]);

    bank.grant("ada", "k").await;
    let revoke = format!("grants/{}/revoke", other.only("grants").await);
    let form = form_of(&other.get("grants").await, &revoke, "x");
    other.post(&revoke, form.replace("ops", "olga")).await.has(409, ["did not count", ">Revoke<"]);
    other.submit(&revoke, &form).await.has(200, ["No grants"]);
}

#[tokio::test(start_paused = true)]
async fn a_form_that_comes_after_the_session_leads_back_to_its_page_with_what_was_typed() {
    let bank = Bank::new();
    let (_, id) = bank.payment(json!({})).await;
    let (bea, reject) = (bank.visitor("bea"), format!("reviews/{id}/reject"));
    let form = form_of(&bea.get(&format!("reviews/{id}")).await, &reject, "reason");
    let kept = bank.stranger().post(&reject, form).await.has(401, ["did not count", &format!("value=\"{TYPED}\"")]);
    let back = bea.post(&reject, form_of(&kept, &reject, "reason")).await;
    back.has(409, ["did not count", &format!("{TYPED}</textarea>"), ">Approve<"]);
}

#[tokio::test(start_paused = true)]
async fn one_person_is_one_whatever_the_case_of_their_address() {
    let bank = Bank::new();
    let person = |user: &str| mrtr::Principal::new(user).with_groups(["finance"]);
    bank.agent("ada").with_principal(person("Ada@bank.example")).begin("pay", json!({})).await;
    let id = bank.visitor("bea").only("reviews").await;
    let vote = async |user| {
        bank.fleet.server(1).inbox(&person(user)).approve(&id).await.map(drop).map_err(|error| format!("{error:?}"))
    };
    assert_eq!(vote("ada@bank.example").await.unwrap_err(), "OwnCall");
    vote("bea@bank.example").await.unwrap();
    assert_eq!(vote("BEA@bank.example").await.unwrap_err(), "AlreadyVoted");
}

#[tokio::test(start_paused = true)]
async fn an_empty_inbox_names_the_visitors_groups_and_a_page_offers_to_sign_out_if_it_can() {
    let bank = Bank::new();
    let mut bea = bank.visitor("bea");
    bea.get("").await.has(200, ["Your groups", "finance"]).lacks("Sign out");
    assert_eq!(bea.get("api/reviews").await.json()["groups"], json!(["finance"]));
    bea.console = bea.console.sign_out("/leave");
    bea.get("").await.has(200, ["action=\"/leave\"><button>Sign out"]);
}
