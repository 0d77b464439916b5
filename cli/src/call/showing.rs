//! What a call prints: its progress, a task's status, and its end.

use mrtr_client::{Notification, RawJson, Round};
use serde_json::Value;

use crate::{
    Stop,
    terminal::{self, json, safe_line},
    values::plain,
};

const URL_REQUIRED: i64 = -32042;
const UNSUPPORTED_VERSION: i64 = -32022;

fn value(json: Option<RawJson>) -> Value {
    json.and_then(|json| json.read().ok()).unwrap_or_default()
}

pub fn progress(notification: Notification) {
    if notification.method() != "notifications/progress" {
        return;
    }
    let params = value(notification.params());
    let number = |value: &Value| value.as_f64().map(|number| (number * 100.0).round() / 100.0);
    let total = number(&params["total"]).map(|total| format!("/{total}")).unwrap_or_default();
    let message = safe_line(params["message"].as_str().unwrap_or_default());
    terminal::note(format!("progress {}{total} {message}", number(&params["progress"]).unwrap_or_default()).trim_end());
}

pub fn status(round: &Round) -> Option<String> {
    // The rest of mrtr's message tells a model to do what this command is doing.
    let message = round.status_message().and_then(|message| message.split(" To get its result, call").next());
    match (round.status(), message) {
        (Some(status), Some(message)) => Some(format!("task {status}: {message}")),
        (Some(status), None) => Some(format!("task {status}")),
        (None, message) => message.map(Into::into),
    }
    .map(|status| safe_line(&status))
}

pub fn end(end: &Round, as_json: bool) -> Result<bool, Stop> {
    match end.result() {
        Some(result) if as_json => json::print(result.text()),
        Some(result) => content(result, if end.is_success() { terminal::print } else { terminal::note }),
        None if as_json => {
            terminal::note(&format!("error: {}", failure(end)));
            json::print(RawJson::from(Value::Null).with("error", end.error().cloned()).text());
        }
        None => return Err(Stop::Failed(failure(end))),
    }
    Ok(end.is_success())
}

fn content(result: &RawJson, print: fn(&str)) {
    let blocks = result.get("content").map(|blocks| blocks.items()).unwrap_or_default();
    blocks.iter().for_each(|block| print(&render(block)));
    match result.get("structuredContent") {
        _ if !blocks.is_empty() => {}
        Some(structured) => print(&json::indented(structured.text())),
        None => terminal::note("The result has no content."),
    }
}

fn render(block: &RawJson) -> String {
    let text = |json: &RawJson, key| json.members().string(key);
    let inner = block.get("resource").unwrap_or_else(|| block.clone());
    text(&inner, "text").unwrap_or_else(|| {
        let about = [text(block, "type"), text(&inner, "mimeType"), text(&inner, "uri")];
        format!("[{}; see --json]", about.into_iter().flatten().collect::<Vec<_>>().join(" "))
    })
}

/// A tool error's text, or a JSON-RPC error with what its data asks the user to do.
pub fn failure(end: &Round) -> String {
    let Some(error) = end.error() else { return end.text().unwrap_or_default() };
    let mut message = format!("{} (code {})", plain(&value(error.get("message"))), value(error.get("code")));
    let data = value(error.get("data"));
    match end.error_code() {
        Some(URL_REQUIRED) => {
            for page in data["elicitations"].as_array().into_iter().flatten() {
                let [why, url] = ["message", "url"].map(|key| page[key].as_str().unwrap_or_default());
                message +=
                    &format!("\n{why}\nThe server asks you to open this, and then call again:\n{}", safe_line(url));
            }
        }
        Some(UNSUPPORTED_VERSION) => {
            let offered: Vec<_> = data["supported"].as_array().into_iter().flatten().map(plain).collect();
            message += &safe_line(&format!(". The server offers {}", offered.join(", ")));
        }
        _ => {}
    }
    message
}
