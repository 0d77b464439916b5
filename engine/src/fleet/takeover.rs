//! When an interrupted round may be taken over. Duplicates, repeats and polls all follow this rule.

use crate::{ending::Cause, log::state::Writer};

/// A round that kills or stalls every replica that runs it must not be run for ever.
const MOST_TAKEOVERS: u32 = 3;

/// The reason why a silent writer's round cannot be taken over, if there is one. `is_resumable` describes this
/// replica's version of the tool.
pub fn obstacle_to_takeover(writer: &Writer, is_resumable: bool) -> Option<Cause> {
    match writer.resumable && is_resumable {
        true => (writer.takeovers >= MOST_TAKEOVERS).then_some(Cause::TooManyTakeovers(MOST_TAKEOVERS)),
        false => Some(Cause::RunnerLost),
    }
}
