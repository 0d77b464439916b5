//! The check of a tool's results against its output schema. The official clients throw on one that does not fit.

use rmcp::model::{CallToolResult, ContentBlock};
use serde_json::Value;

use super::Returned;
use crate::{handler::Function, item::Item, schema::Checker};

/// The same handler, with a tool error for each successful result that does not fit.
pub fn checked(handler: Function<Returned>, item: &Item, output_schema: &Value) -> Function<Returned> {
    let checker = match Checker::new(output_schema) {
        Ok(checker) => Some(checker),
        Err(why) => {
            tracing::warn!("results of {item} are not checked, as its output schema is invalid: {why}");
            None
        }
    };
    let item = item.to_string();
    handler.map(move |mut returned| {
        if let Returned::Tool(result) = &mut returned
            && let Err(why) = check(result, checker.as_ref())
        {
            tracing::error!("the result of {item} does not fit its output schema: {why}");
            turn_into_error(result, &item);
        }
        returned
    })
}

fn check(result: &CallToolResult, checker: Option<&Checker>) -> Result<(), String> {
    match (&result.structured_content, checker) {
        _ if result.is_error == Some(true) => Ok(()),
        (None, _) => Err("it has no structured content".into()),
        (Some(content), Some(checker)) => checker.check(content),
        (Some(_), None) => Ok(()),
    }
}

/// The other content stays, since it may be all that the client ever learns of what the tool did.
fn turn_into_error(result: &mut CallToolResult, item: &str) {
    let mut message = format!(
        "The {item} ran, but its result does not fit its output schema, which is the server's fault. Whatever it did \
         has been done, and calling it again would repeat that."
    );
    if !result.content.is_empty() {
        message.push_str(" What it returned follows, and may be wrong or incomplete.");
    }
    result.content.insert(0, ContentBlock::text(message));
    (result.structured_content, result.is_error) = (None, Some(true));
}
