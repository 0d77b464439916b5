//! The calls of `mrtr proxy`.

use std::{fs, process::Command};

use test_servers::scripted::{Heard, Scripted, Step};

use super::{
    reviews::{approve, open_review, under_review},
    site::{CALLERS, STAFF},
    tasks::found,
    *,
};

const RULES: &str = "[[rule]]\ntools = 'pay'\naction = 'review'\nreviewers = 'finance'\nquorum = 2\n";

pub fn command(site: &Site, release: Release, address: &str, upstream: &str) -> Command {
    let mut settings = format!("listen = '{address}'\nstore = '{}'\n", site.store_url);
    if let Some(key) = &site.encryption_key {
        settings += &format!("keys = ['{key}']\n");
    }
    settings += &format!("[upstream]\nurl = '{upstream}'\n{RULES}");
    for name in CALLERS {
        settings += &format!("[[user]]\nname = '{name}'\ntoken = '{name}'\n");
    }
    for (name, group) in STAFF {
        let tokens = match release {
            Release::Old => format!("token = '{name}'"),
            Release::New => format!("token = '{name}-agent'\nconsole_token = '{name}'"),
        };
        settings += &format!("[[user]]\nname = '{name}'\ngroups = ['{group}']\n{tokens}\n");
    }
    let file = site.path("mrtr.toml");
    fs::write(&file, settings).unwrap();

    let mut command = Command::new(built(if release == Release::Old { "../released/mrtr" } else { "mrtr" }));
    command.arg("proxy").arg("--config").arg(file).env("BROWSER", "false");
    command
}

/// Each call leaves an effect, as the testbed's do: the tool's name, and any state and colour that came with it. Only
/// `paint` asks.
fn upstream(site: &Site) -> Scripted {
    let folder = site.path("");
    let call = move |heard: &Heard| -> Vec<Step> {
        let params = heard.params();
        let words = [&params["name"], &params["requestState"], &params["inputResponses"]["q"]["content"]["colour"]];
        let effect = words.into_iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" ");
        let log = folder.join(format!("{}.log", params["arguments"]["id"].as_str().unwrap()));
        fs::write(&log, format!("{}{effect}\n", fs::read_to_string(&log).unwrap_or_default())).unwrap();
        if effect != "paint" {
            return vec![heard.text("done")];
        }
        let schema = json!({"type": "object", "properties": {"colour": {"type": "string"}}});
        let form = json!({"method": "elicitation/create", "params": {"message": "Which?", "requestedSchema": schema}});
        vec![
            heard.result(
                json!({"resultType": "input_required", "requestState": "primed", "inputRequests": {"q": form}}),
            ),
        ]
    };
    // The release's digest of a tool has this set in the order in which it is listed.
    let schema = json!({"type": "object", "properties": {"mode": {"enum": ["slow", "fast"]}}});
    let tools = ["write", "pay", "paint"].map(|name| json!({"name": name, "inputSchema": schema}));
    Scripted::modern().listing(json!(tools)).on("tools/call", call)
}

async fn its_own_question_is_answered(before: Before<'_>) {
    let asked = before.old.client().begin("write", id("own")).await;
    let (site, new) = before.upgrade().await;
    for _ in ["the answer", "its resend"] {
        assert_eq!(yes(&asked, new).await.text(), "done");
    }
    assert_eq!(site.effects("own"), ["write"]);
}

async fn a_review_gets_its_second_vote(before: Before<'_>) {
    let (task, review) = under_review(before.old, "pay", "reviewed").await;
    approve(before.old, "bea", &review).await;
    let (site, new) = before.upgrade().await;
    assert_eq!(open_review(new, "reviewed").await["id"], review["id"]);
    approve(new, "cal", &review).await;
    assert_eq!(found(&task, new).await.text(), "done");
    assert_eq!(site.effects("reviewed"), ["pay"]);
}

async fn the_upstreams_question_is_answered_with_its_state(before: Before<'_>) {
    let asked = approved(before.old, "paint", id("upstream")).await;
    assert_eq!(asked.question().message(), "Which?");
    let (site, new) = before.upgrade().await;
    assert_eq!(asked.by(&new.client()).answer([Answer::accept("red")]).await.text(), "done");
    assert_eq!(site.effects("upstream"), ["paint", "paint primed red"]);
}

on_every_site!(
    async fn its_calls_go_on(site: Site) {
        let upstream = upstream(&site).url().await;
        tell!(
            site.with_upstream(upstream),
            its_own_question_is_answered,
            a_review_gets_its_second_vote,
            the_upstreams_question_is_answered_with_its_state,
        )
        .await;
    }
);
