//! The id and the body of a notice. They depend on the notice alone, so every try sends the same bytes.

use std::time::SystemTime;

use aws_lc_rs::digest::{SHA256, digest};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use jiff::Timestamp;
use mrtr_engine::oversight::{Notice, ReviewState};
use reqwest::Url;
use serde_json::{Value, json};

use super::{
    WebhookFormat,
    message::{Markup, escape_for_slack, sentence},
};

const LINK: &str = "Open the review";

/// Where people open the console. mrtr sends nothing there, so plain HTTP is its owner's choice.
#[derive(Clone)]
pub struct Console(Url);

impl Console {
    /// The error completes a sentence whose subject is the URL.
    pub fn at(url: &str) -> Result<Self, &'static str> {
        let url = mrtr_web::parse(url)?;
        if mrtr_web::has_credentials(&url) {
            return Err("must not have a user name or password, since every notice shows it");
        }
        Ok(Self(url))
    }

    fn page_of(&self, review: &str) -> Url {
        let mut page = self.0.clone();
        page.set_path(&format!("{}/reviews/{review}", self.0.path().trim_end_matches('/')));
        page.set_fragment(None);
        page
    }
}

/// A review comes to each state only once, with one notice for each group, so a receiver can tell a retry by this. The
/// group is hashed, since its name can have what no header may, or the dot that separates the parts of what is signed.
pub fn id_of(notice: &Notice) -> String {
    let group = digest(&SHA256, notice.group().as_bytes());
    let decision = if notice.state() == ReviewState::Open { String::new() } else { format!("_{}", notice.state()) };
    format!("msg_{}_{}{decision}", notice.review_id(), URL_SAFE_NO_PAD.encode(&group.as_ref()[..12]))
}

pub fn of(notice: &Notice, console: &Console, format: WebhookFormat) -> String {
    let page = console.page_of(notice.review_id());
    // These would end a link's address.
    let link = page.as_str().replace('|', "%7C").replace('(', "%28").replace(')', "%29");
    let in_markdown = || format!("{} [{LINK}]({link})", sentence(notice, Markup::Backticks));
    let payload = match format {
        WebhookFormat::Standard => standard(notice, &page, &link),
        // The flag keeps Discord from fetching the page.
        WebhookFormat::Discord => json!({"content": in_markdown(), "allowed_mentions": {"parse": []}, "flags": 4}),
        WebhookFormat::GoogleChat => {
            json!({"text": format!("{} <{link}|{LINK}>", sentence(notice, Markup::Backticks))})
        }
        WebhookFormat::Teams => adaptive_card(notice, &page),
        WebhookFormat::Mattermost => json!({"text": in_markdown()}),
    };
    payload.to_string()
}

/// A `TextRun` is the one element whose text is not read as Markdown.
fn adaptive_card(notice: &Notice, page: &Url) -> Value {
    let title = if notice.state() == ReviewState::Open {
        "A review is waiting".into()
    } else {
        format!("Review {}", notice.state())
    };
    let card = json!({
        "type": "AdaptiveCard",
        "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
        "version": "1.2",
        "body": [
            {"type": "TextBlock", "text": title, "weight": "Bolder"},
            {"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": sentence(notice, Markup::Plain)}]},
        ],
        "actions": [{"type": "Action.OpenUrl", "title": LINK, "url": page.as_str()}],
    });
    let attachment = json!({"contentType": "application/vnd.microsoft.card.adaptive", "content": card});
    json!({"type": "message", "attachments": [attachment]})
}

fn standard(notice: &Notice, page: &Url, link: &str) -> Value {
    let (caller, is_new) = (notice.caller(), notice.state() == ReviewState::Open);
    let mut payload = json!({
        "type": format!("review.{}", if is_new { "opened" } else { notice.state().as_str() }),
        "timestamp": rfc_3339(notice.at()),
        "data": {
            "review": notice.review_id(),
            "url": page.as_str(),
            "server": notice.server(),
            "tool": notice.tool(),
            "user": caller.user(),
            "client": caller.client(),
            "tenant": caller.tenant(),
            "group": notice.group(),
            "quorum": notice.quorum(),
            "expires_at": rfc_3339(notice.expires_at()),
        },
        "text": format!("{} <{}|{LINK}>", sentence(notice, Markup::Slack), escape_for_slack(link)),
        // Slack would otherwise fetch the page, to show a preview of it.
        "unfurl_links": false,
    });
    if !is_new {
        payload["data"]["by"] = notice.decided_by().into();
    }
    payload
}

/// A review that lasts beyond the year 9999 is said to end then.
fn rfc_3339(time: SystemTime) -> String {
    format!("{:.3}", Timestamp::try_from(time).unwrap_or(Timestamp::MAX))
}
