//! When a sleep or an event suspends its round.

use std::time::Duration;

use super::Replay;
use crate::{
    ending::Cause,
    log::{
        event_id,
        format::{Wait, WaitKind},
        waits::Came,
    },
    timing::milliseconds,
};

pub(super) fn wait(name: &str, kind: WaitKind, time: Option<Duration>) -> Wait {
    Wait { name: name.into(), kind, lasts_ms: time.map(milliseconds), since_ms: 0 }
}

impl Replay {
    /// What has come of a sleep or an event, whose name has been taken. With `None`, the round is to suspend at it.
    pub fn wait(&mut self, name: &str, kind: WaitKind, time: Option<Duration>) -> Result<Option<Came>, Cause> {
        let came = self.memory.waits.came(&event_id(name));
        match (self.obstacle(name), self.setting.limits.excess(name.len(), self.log_bytes)) {
            (Some(cause), _) => return Err(cause),
            _ if came.is_some() => {}
            (_, Some(excess)) => return Err(Cause::CannotWait { name: name.into(), why: format!("it {excess}") }),
            _ => self.waits.push(wait(name, kind, time)),
        }
        Ok(came)
    }
}
