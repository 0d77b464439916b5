//! The shape that each chat takes.

use mrtr::WebhookFormat;
use serde_json::Value;

use super::{receiver::PATH, *};

const DISCORD: &str = "/api/webhooks/1234567890/t0ken";
const GOOGLE_CHAT: &str = "/v1/spaces/AAAA/messages?key=k&token=t";
const TEAMS: &str = "/powerautomate/automations/direct/workflows/ab12/triggers/manual/paths/invoke?sig=s";

async fn posted(path: &str, format: Option<WebhookFormat>, notice: &Notice) -> Value {
    let mut receiver = Receiver::start().await;
    let webhook = Webhook::new(receiver.url.replace(PATH, path), CONSOLE).unwrap();
    receiver.take(&format.into_iter().fold(webhook, Webhook::format), notice).await.json()
}

#[tokio::test]
async fn each_chat_gets_only_the_members_that_it_knows() {
    let notice = notice_from(Principal::new("ada")).await;
    let page = format!("{CONSOLE}/reviews/{}", notice.review_id());
    let words = "`ada` asks to run `pay` on `shop`. It needs 2 approvals from `finance`.";
    let in_markdown = format!("{words} [Open the review]({page})");
    for path in [DISCORD, "/relay/api/v10/webhooks/1/t/?wait=true"] {
        assert_eq!(
            posted(path, None, &notice).await,
            json!({"content": in_markdown, "allowed_mentions": {"parse": []}, "flags": 4})
        );
    }
    assert_eq!(posted(GOOGLE_CHAT, None, &notice).await, json!({"text": format!("{words} <{page}|Open the review>")}));
    assert_eq!(posted("/hooks/abc", "Mattermost".parse().ok(), &notice).await, json!({"text": in_markdown}));
    for path in [TEAMS, "/workflows/ab12/triggers/Manual/paths/invoke", "/webhookb2/a@b/IncomingWebhook/c/d"] {
        let message = posted(path, None, &notice).await;
        let (attachment, card) = (&message["attachments"][0], &message["attachments"][0]["content"]);
        assert_eq!(
            [&message["type"], &attachment["contentType"]],
            ["message", "application/vnd.microsoft.card.adaptive"]
        );
        assert_eq!(
            [&card["body"][1]["inlines"][0]["text"], &card["actions"][0]["url"]],
            [&*words.replace('`', "\""), &page]
        );
    }
}

#[tokio::test]
async fn any_other_path_gets_the_standard_event_and_a_setting_overrules_the_path() {
    let notice = notice_from(Principal::new("ada")).await;
    for path in ["/hooks/abc", "/api/webhooks/reviews/new", &format!("{DISCORD}/slack")] {
        assert_eq!(posted(path, None, &notice).await["type"], "review.opened", "{path}");
    }
    assert_eq!(posted(TEAMS, Some(WebhookFormat::Standard), &notice).await["type"], "review.opened");
    assert!("irc".parse::<WebhookFormat>().unwrap_err().to_string().contains("google-chat"));
}

#[tokio::test]
async fn a_name_mentions_nobody_and_fits_in_any_chat() {
    let name = format!("<users/all> <!channel> @everyone `[x](https://e.com) {}", "\u{e0041}".repeat(200));
    let notice = notice_from(Principal::new(&name).with_tenant(&name)).await;
    for (path, format) in [(DISCORD, None), (GOOGLE_CHAT, None), (TEAMS, None), (PATH, Some(WebhookFormat::Mattermost))]
    {
        let body = posted(path, format, &notice).await.to_string();
        assert!(
            ["<users", "<!", " @e", "`[x]", "//e.com"].iter().all(|it| !body.contains(it)) && body.len() < 2000,
            "{body}"
        );
    }
}
