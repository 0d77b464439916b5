//! A question on its way through a round, and the questions at which a round halts.

use std::time::Duration;

use crate::{
    ask::{Decode, InputRequest, InputRequests},
    ending::Cause,
    log::format::{Caller, Open, Wait},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Asker {
    Handler,
    Resolver,
    Guard,
}

/// Who asks a question, under what name, and how its answer is read.
pub struct Asking<'a, T> {
    pub name: &'a str,
    pub asker: Asker,
    /// Whether anything but an accept ends the call.
    pub required: bool,
    pub decode: Decode<T>,
}

impl<T> Asking<'_, T> {
    pub(super) fn unaskable(&self, why: impl Into<String>) -> Cause {
        Cause::Unaskable { question: self.name.into(), why: why.into() }
    }
}

pub(super) struct OpenQuestion {
    pub open: Open,
    /// `None` for a review, and while only a URL's completion is awaited.
    pub request: Option<InputRequest>,
    pub page: Option<OpenPage>,
    pub deadline: Option<Wait>,
}

/// The questions at which a round has halted, as the log, the client and the store's pages each need them. With none,
/// it has reached sleeps or events, or has paused.
#[derive(Default)]
pub struct Suspension {
    pub open: Vec<Open>,
    pub requests: InputRequests,
    pub pages: Vec<OpenPage>,
    /// The questions' own deadlines, or else the sleeps and events.
    pub waits: Vec<Wait>,
    /// What later rounds are to run with, if they are to need no client.
    pub caller: Option<Caller>,
}

impl Suspension {
    pub(super) fn of(questions: Vec<OpenQuestion>) -> Self {
        let mut suspension = Self::default();
        for OpenQuestion { open, request, page, deadline } in questions {
            suspension.requests.extend(request.map(|request| (open.name.clone(), request)));
            suspension.pages.extend(page);
            suspension.waits.extend(deadline);
            suspension.open.push(open);
        }
        suspension
    }

    /// Whether the round has no question for the client. It has then paused, or reached reviews, sleeps or events,
    /// and only a task can wait for those.
    pub fn needs_task(&self) -> bool {
        self.open.iter().all(|question| question.review().is_some())
    }
}

pub struct OpenPage {
    pub id: String,
    pub message: String,
    /// Whether the client has already agreed to open it.
    pub is_consented: bool,
    pub within: Option<Duration>,
}
