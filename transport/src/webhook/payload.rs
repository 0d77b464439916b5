//! The id and the body of a notice. They depend on the notice alone, so every try sends the same bytes.

use std::time::SystemTime;

use aws_lc_rs::digest::{SHA256, digest};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use jiff::Timestamp;
use mrtr_engine::oversight::Notice;
use reqwest::Url;
use serde_json::json;

use super::slack;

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

/// A review opens only once, with one notice for each group, so a receiver can tell a retry by this. The group is
/// hashed, since its name can have what no header may, or the dot that separates the parts of what is signed.
pub fn id_of(notice: &Notice) -> String {
    let group = digest(&SHA256, notice.group().as_bytes());
    format!("msg_{}_{}", notice.review_id(), URL_SAFE_NO_PAD.encode(&group.as_ref()[..12]))
}

pub fn of(notice: &Notice, console: &Console) -> String {
    let (page, caller) = (console.page_of(notice.review_id()), notice.caller());
    let payload = json!({
        "type": "review.opened",
        "timestamp": rfc_3339(notice.opened_at()),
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
        "text": slack::text(notice, page.as_str()),
        // Slack would otherwise fetch the page, to show a preview of it.
        "unfurl_links": false,
    });
    payload.to_string()
}

/// A review that lasts beyond the year 9999 is said to end then.
fn rfc_3339(time: SystemTime) -> String {
    format!("{:.3}", Timestamp::try_from(time).unwrap_or(Timestamp::MAX))
}
