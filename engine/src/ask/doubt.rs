//! The engine's own question, for a call that is in doubt.

use serde_json::{Map, Value};

use super::{Confirmation, InputRequests, Question, QuestionKind};
use crate::protocol::ProtocolVersion;

/// What the person is told of a call whose store may have forgotten.
pub const DOUBT: &str = "may already have run, or been refused: the server's store may have lost part of its record.";

/// The name of the engine's own question. It includes the branch, so that a yes to a doubt that the store lost cannot
/// count for a later one.
pub fn doubt_name(branch: u64) -> String {
    format!("mrtr-doubt-{branch:016x}")
}

/// The engine's own confirmation, of a call that is in doubt.
pub fn doubt(message: String, version: ProtocolVersion, branch: u64) -> InputRequests {
    let question = Question::new(message, QuestionKind::Confirmation(Confirmation::of(Value::Null)));
    let request = question.request(version, "", "", &Map::new()).ok().flatten();
    InputRequests::from([(doubt_name(branch), request.expect("every version can show a confirmation"))])
}
