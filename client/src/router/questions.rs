//! Whose question it is, for a proxy. A legacy server's question on a shared stream names no call, and one caller must
//! not be asked another's.

use std::{collections::VecDeque, time::Duration};

use tokio::time::Instant;

use super::{Interest, Route, Routes};
use crate::{Answer, RawJson, message::Incoming};

const ROOTS: &str = "roots/list";
const MOST_UNCLAIMED: usize = 16;
/// A server that honours a cancellation never replies, so a call that nobody waits for is forgotten after this long.
const IN_FLIGHT_FOR: Duration = Duration::from_secs(10 * 60);

/// Whose calls a connection carries.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Callers {
    /// A question that names no call goes to the latest, or is kept while there is none.
    One,
    /// Such a question is refused unless just one call is in flight.
    Several,
}

/// A call that the server may still be running, though nobody waits for it.
pub struct Abandoned {
    pub id: u64,
    key: u64,
    until: Instant,
}

/// The questions that came while no call was in flight.
#[derive(Default)]
pub struct Unclaimed {
    pub questions: VecDeque<RawJson>,
    pub has_given_up_on_roots: bool,
}

impl Unclaimed {
    pub fn withdraw(&mut self, id: Option<RawJson>) {
        let Some(at) = self.questions.iter().position(|question| question.get("id") == id) else { return };
        let method = self.questions.remove(at).and_then(|question| question.members().string("method"));
        self.has_given_up_on_roots |= method.as_deref() == Some(ROOTS);
    }
}

impl Routes {
    /// The requests in flight that a question could come from.
    fn askers(&self) -> impl Iterator<Item = &Route> {
        self.open
            .iter()
            .filter(|route| matches!(route.interest, Interest::Reply { may_ask: true, .. }) && !route.has_reply)
    }

    pub fn calls(&self) -> impl Iterator<Item = &Route> {
        self.askers().filter(|route| matches!(route.interest, Interest::Reply { is_call: true, .. }))
    }

    pub fn abandon(&mut self, key: u64) {
        self.forget_old_calls();
        let call = self.askers().find(|route| route.key == key).map(|route| &route.interest);
        if let Some(&Interest::Reply { id, .. }) = call {
            self.abandoned.push_back(Abandoned { id, key, until: Instant::now() + IN_FLIGHT_FOR });
        }
    }

    fn forget_old_calls(&mut self) {
        while self.abandoned.pop_front_if(|call| call.until <= Instant::now()).is_some() {}
    }

    /// Gives the question to the only call in flight or, if all are one caller's, to the latest. Returns its refusal if
    /// nobody can be asked it.
    pub fn relay(&mut self, callers: Callers, method: &str, message: &RawJson) -> Option<RawJson> {
        self.forget_old_calls();
        // Roots are the caller's, whichever call wants them.
        let is_of_any_call = callers == Callers::One && method == ROOTS;
        let abandoned = self.abandoned.iter().map(|call| call.key).filter(|_| !is_of_any_call).max();
        let is_taken = match self.calls().max_by_key(|route| route.key) {
            _ if callers == Callers::Several && self.askers().count() + self.abandoned.len() != 1 => false,
            latest if abandoned > latest.map(|route| route.key) => false,
            Some(latest) => latest.take(Incoming::Request { method: method.into(), message: message.clone() }),
            None if callers == Callers::Several || self.unclaimed.questions.len() == MOST_UNCLAIMED => false,
            None => {
                self.unclaimed.questions.push_back(message.clone());
                true
            }
        };
        let refusal = "The proxy cannot tell whose question this is, or that caller has gone.";
        (!is_taken).then(|| Answer::fail(-32600, refusal).response_to(message))?
    }
}
