//! Stories of calls that are no tasks, and of what is stored beside them.

use super::*;

pub async fn a_first_question_is_answered(before: Before<'_>) {
    let asked = before.old.client().begin("delete_records", id("first")).await;
    let (site, new) = before.upgrade().await;
    for _ in ["the answer", "its resend"] {
        assert_eq!(yes(&asked, new).await.text(), "deleted 10");
    }
    assert_eq!(site.effects("first"), ["begin", "deleted 10"]);
}

pub async fn a_step_is_not_run_again(before: Before<'_>) {
    let asked = before.old.client().begin("archive", id("step")).await;
    let note = asked.answer([Answer::yes()]).await;
    let (site, new) = before.upgrade().await;
    assert_eq!(names(&yes(&asked, new).await), ["note"]);
    assert_eq!(note.by(&new.client()).answer([Answer::accept("kept")]).await.text(), "archived: kept");
    assert_eq!(site.effects("step"), ["archived"]);
}

pub async fn a_memo_and_earlier_answers_are_kept(before: Before<'_>) {
    let name = before.old.client().begin("wizard", json!({"id": "memo", "bytes": 100_000})).await;
    let size = name.answer([Answer::accept("Ada")]).await;
    let (site, new) = before.upgrade().await;
    let ended = size.by(&new.client()).finish([Answer::accept(3), Answer::accept("red")]).await;
    assert_eq!(ended.text(), "Ada 3 red 100000");
    assert_eq!(site.effects("memo"), ["plan"]);
}

pub async fn a_finished_call_gives_its_reply(before: Before<'_>) {
    let asked = before.old.client().begin("delete_records", id("finished")).await;
    assert_eq!(asked.answer([Answer::yes()]).await.text(), "deleted 10");
    let (site, new) = before.upgrade().await;
    assert_eq!(yes(&asked, new).await.text(), "deleted 10");
    assert_eq!(site.effects("finished"), ["begin", "deleted 10"]);
}

pub async fn a_declined_call_stays_declined(before: Before<'_>) {
    let asked = before.old.client().begin("delete_records", id("declined")).await;
    assert_has(asked.answer([Answer::no()]).await.failure(), &["declined"]);
    let (site, new) = before.upgrade().await;
    assert_has(yes(&asked, new).await.failure(), &["declined"]);
    assert_eq!(site.effects("declined"), NOTHING);
}

pub async fn an_interrupted_call_has_an_unknown_outcome(before: Before<'_>) {
    let asked = before.interrupt("ada", "delete_records", "interrupted", 1).await;
    let (site, new) = before.upgrade().await;
    assert_has(yes(&asked, new).await.failure(), &["outcome is unknown"]);
    assert_eq!(site.effects("interrupted"), ["begin"]);
}

pub async fn a_resend_takes_over_a_resumable_call(before: Before<'_>) {
    let asked = before.interrupt("ada", "checkout", "resent", 2).await;
    let (site, new) = before.upgrade().await;
    assert_eq!(yes(&asked, new).await.text(), "shipped");
    assert_eq!(steps(&site.effects("resent")), ["reserve", "charge", "charge", "ship"]);
}

pub async fn a_repeat_takes_over_a_resumable_call(before: Before<'_>) {
    before.interrupt("ada", "checkout", "repeated", 2).await;
    let (site, new) = before.upgrade().await;
    assert_has(new.client().begin("checkout", slow("repeated", TIME_TO_KILL)).await.text(), &["shipped"]);
    assert_eq!(steps(&site.effects("repeated")), ["reserve", "charge", "charge", "ship"]);
}

pub async fn url_questions_are_completed_before_or_after(before: Before<'_>) {
    let complete = async |replica: &Replica, asked: &Round, value: &str| {
        let question = asked.question().url().unwrap().rsplit('/').next().unwrap();
        assert_eq!(replica.post("ada", &format!("connect/{question}"), value).await, 200);
    };
    let early = before.old.client().begin("connect", id("early")).await;
    let late = before.old.client().begin("connect", id("late")).await;
    complete(before.old, &early, "early").await;
    let (site, new) = before.upgrade().await;
    complete(new, &late, "late").await;
    for (asked, name) in [(early, "early"), (late, "late")] {
        assert_eq!(asked.by(&new.client()).answer([Answer::accept(())]).await.text(), format!("connected {name}"));
        assert_eq!(site.effects(name), ["connected"]);
    }
}

pub async fn a_legacy_session_goes_on(before: Before<'_>) {
    let client = before.old.client_of("ada", LEGACY);
    assert_eq!(client.call("whoami", none(), []).await.text(), "ada");
    let session = client.session().unwrap();
    let (site, new) = before.upgrade().await;
    let client = new.client_of("ada", LEGACY).with_session(&session);
    assert_eq!(client.call("delete_records", id("legacy"), [Answer::yes()]).await.text(), "deleted 10");
    assert_eq!(client.session(), Some(session));
    assert_eq!(site.effects("legacy"), ["begin", "deleted 10"]);
}

pub async fn a_switch_stays_on(before: Before<'_>) {
    assert!(!before.old.client().begin("recommend_book", none()).await.is_success());
    assert_eq!(before.old.client().begin("enable_recommendations", none()).await.text(), "enabled");
    let (_, new) = before.upgrade().await;
    assert_eq!(new.client().begin("recommend_book", none()).await.text(), "Dune");
}

pub async fn a_grant_holds_until_it_is_revoked(before: Before<'_>) {
    assert_eq!(before.old.client().call("tidy", id("granted"), [Answer::yes_and_remember()]).await.text(), "tidied");
    let (site, new) = before.upgrade().await;
    assert_eq!(new.client().begin("tidy", id("granted")).await.text(), "tidied");

    let [grant] = new.list("olga", "grants", &[("user", "ada")]).await.try_into().unwrap();
    assert_eq!(grant["key"], "granted");
    assert_eq!(new.act("olga", "grants", &grant, "revoke", none()).await, 200);
    assert_eq!(names(&new.client().begin("tidy", id("granted")).await), ["approval"]);
    assert_eq!(site.effects("granted"), ["tidied", "tidied"]);
}

async fn revoke(replica: &Replica, call: &Value) {
    assert_eq!(replica.act("olga", "calls", call, "revoke", json!({"reason": "Change freeze"})).await, 200);
}

/// No other story calls `stamped`.
pub async fn a_revoked_call_stays_revoked(before: Before<'_>) {
    let asked = before.old.client().begin("stamped", id("revoked")).await;
    revoke(before.old, &before.old.list("olga", "calls", &[("tool", "stamped")]).await[0]).await;
    let (site, new) = before.upgrade().await;
    assert_has(yes(&asked, new).await.failure(), &["Change freeze"]);
    assert_eq!(site.effects("revoked"), NOTHING);
}

/// No other story calls as Dan, and nobody asks the new replica about his calls before they are listed.
pub async fn operators_list_and_revoke_old_calls(before: Before<'_>) {
    let listed = async |replica: &Replica| {
        let mut calls = replica.list("olga", "calls", &[("user", "dan")]).await;
        calls.sort_by_key(|call| call["tool"].to_string());
        calls
    };
    let column = |calls: &[Value], field: &str| Value::from_iter(calls.iter().map(|call| call[field].clone()));
    let dan = before.old.client_of("dan", MODERN);
    let waiting = dan.begin("archive", id("listed-waiting")).await;
    before.interrupt("dan", "checkout", "listed-interrupted", 2).await;
    dan.call("delete_records", id("listed-done"), [Answer::yes()]).await.text();
    let old_calls = listed(before.old).await;

    let (site, new) = before.upgrade().await;
    let calls = listed(new).await;
    assert_eq!(column(&calls, "tool"), json!(["archive", "checkout", "delete_records"]));
    for field in ["id", "created_at"] {
        assert_eq!(column(&calls, field), column(&old_calls, field));
    }
    until(async || column(&listed(new).await, "state") == json!(["waiting", "interrupted", "done"])).await;

    revoke(new, &calls[0]).await;
    assert_has(waiting.by(&new.client_of("dan", MODERN)).answer([Answer::yes()]).await.failure(), &["Change freeze"]);
    assert_eq!(site.effects("listed-waiting"), NOTHING);
}
