//! What a client said and heard, without the ids and handles that differ from run to run.

use mrtr::oversight::{OpenQuestion, Review, ReviewGroup};
use serde_json::Value;

use crate::Question;

/// Keys are sorted, so that the text is the same with and without `preserve_order`.
pub fn json(value: &Value) -> String {
    let mut value = value.clone();
    value.sort_all_objects();
    value.to_string()
}

/// Whether it is the confirmation that mrtr adds when its store may have forgotten.
pub fn is_doubt(question: &Question) -> bool {
    question.name().is_some_and(|name| name.starts_with("mrtr-doubt-"))
}

fn name(question: &Question) -> String {
    match question.name() {
        Some(_) if is_doubt(question) => " mrtr-doubt-ID".into(),
        name => name.map(|name| format!(" {}", name.escape_debug())).unwrap_or_default(),
    }
}

/// A question's message, without the time of day that the warning of a repeat has in it.
fn message(question: &Question) -> String {
    let around_time = question
        .message()
        .rsplit_once("call began at ")
        .and_then(|(before, rest)| Some((before, rest.split_once(" UTC")?.1)));
    around_time.map_or(question.message().into(), |(before, after)| format!("{before}call began at TIME UTC{after}"))
}

pub fn question(question: &Question) -> String {
    let about = match (question.url(), question.schema()) {
        (Some(url), _) => {
            format!("{:?} at {:?}", message(question), question.url_id().map_or(url.into(), |id| url.replace(id, "ID")))
        }
        (_, Some(_)) => {
            let mut fields: Vec<_> = question.fields().map(|(name, _)| name).collect();
            fields.sort_unstable();
            format!("{:?} {fields:?}", message(question))
        }
        _ => question.method().escape_debug().to_string(),
    };
    format!("<- question{}: {about}", name(question))
}

pub fn wait(wait: &OpenQuestion) -> String {
    format!("<- {} {}", wait.kind(), wait.name().escape_debug())
}

pub fn groups(review: &Review) -> String {
    review.groups().iter().map(ReviewGroup::name).collect::<Vec<_>>().join(" and ")
}

pub fn answer(question: &Question, result: Option<&Value>) -> String {
    format!("-> answer{}: {}", name(question), result.map_or("none".into(), json))
}

/// The line for a JSON-RPC response. `text` is the text in its result, if there is any.
pub fn response(response: &Value, text: Option<String>) -> String {
    let (result, error) = (&response["result"], &response["error"]);
    let line = match text {
        _ if !error.is_null() => format!("<- error {}: {}", error["code"], error["message"]),
        Some(text) if result["isError"] == true => format!("<- tool error: {text:?}"),
        Some(text) => format!("<- result: {text:?}"),
        None => format!("<- result: {}", json(result)),
    };
    match line.split_once("call id ") {
        Some((before, after)) => {
            format!("{before}call id ID{}", after.trim_start_matches(|c: char| c.is_ascii_hexdigit()))
        }
        None => line,
    }
}
