//! When an interrupted round can be taken over.

use crate::{ending::Cause, log::state::Writer};

/// A round that kills or stalls every replica that runs it must not be run for ever.
const MOST_TAKEOVERS: u32 = 3;

/// Why a writer's round cannot be taken over, if it cannot. `is_resumable` describes the tool that would do it.
pub fn obstacle_to_takeover(writer: &Writer, is_resumable: bool) -> Option<Cause> {
    match writer.resumable && is_resumable {
        true => (writer.takeovers >= MOST_TAKEOVERS).then_some(Cause::TooManyTakeovers(MOST_TAKEOVERS)),
        false => Some(Cause::RunnerLost),
    }
}
