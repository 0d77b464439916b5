//! What happened, as the world and the clients saw it. Only calls' ids and observers' events are the
//! engine's own account.

pub mod oversight;
mod sights;
pub mod steps;

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use mrtr::oversight::CallDetails;
use mrtr_engine::__private::testing::Hasher;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use self::{
    oversight::Oversight,
    steps::{Ending, Steps},
};
use crate::shards::Moment;

/// Orders everything that is recorded.
pub type Tick = usize;

#[derive(Default)]
pub struct Record {
    now: Tick,
    /// Each call's id and tool. Everywhere else a call is its index here.
    pub calls: Vec<(String, usize)>,
    /// Each time that a handler succeeded, its call and when that was.
    pub successes: Vec<(usize, Tick)>,
    /// The same for a handler's `Ok` that had a tool error inside.
    pub returned_failures: Vec<(usize, Tick)>,
    /// The id of each task whose cancellation was acknowledged, and when that was.
    pub cancellations: Vec<(String, Tick)>,
    /// By tool and question. A fact that was never changed is 1.
    facts: BTreeMap<(usize, String), u8>,
    pub answers: Vec<Answer>,
    pub runs: Vec<Run>,
    pub effects: Vec<Effect>,
    pub exchanges: Vec<Exchange>,
    /// Each page that a client was sent to: its call, its id and when it was first heard of.
    pub pages: Vec<(usize, String, Tick)>,
    /// Each time that a handler came to a step, with the answers that it had.
    pub steps_reached: Vec<(usize, Tick, Vec<Ground>)>,
    pub memos_made: Vec<(usize, String)>,
    /// Each doubt that has had a yes from its call's owner: the tool, and the name if the client saw one.
    pub doubts_approved: Vec<(usize, Option<String>)>,
    /// The first question that each call put to a person.
    pub openings: Vec<Opening>,
    /// The calls whose logs were written on a primary that had been replaced.
    pub split_calls: BTreeSet<usize>,
    /// By replica and call, when the store last took a claim or a takeover, and how it stood just before.
    pub last_claims: BTreeMap<(usize, usize), (Tick, Moment)>,
    /// Each time that code came to a question.
    pub readings: Vec<Reading>,
    pub handovers: Vec<Handover>,
    pub answers_in_place: Vec<AnswerInPlace>,
    pub oversight: Oversight,
    pub steps: Steps,
    /// The observers' events, with their calls.
    pub events: Vec<(Option<usize>, Tick, String)>,
    /// What a client or handler saw go wrong on the spot.
    pub wrongs: Vec<String>,
}

/// A response, or a page's completion. An accept carries its index here, as `"sender"`.
#[derive(Debug)]
pub struct Answer {
    pub call: usize,
    pub question: String,
    /// The fact that the question showed.
    pub fact: u8,
    pub asked_at: Tick,
    pub by_owner: bool,
    /// When it reached its call's log.
    pub won_at: Option<Tick>,
}

#[derive(Debug)]
pub struct Opening {
    pub call: usize,
    /// The call's first request, and when that was sent.
    pub request: Tick,
    pub sent: Instant,
    pub warning: Option<String>,
}

/// An answer that a handler was given.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ground {
    pub question: String,
    pub fact: u8,
    /// For a page, the index of the completion.
    pub completion: Option<usize>,
}

/// A question as a round made it.
#[derive(Clone, Debug)]
pub struct Reading {
    pub call: usize,
    pub tick: Tick,
    pub at: Instant,
    pub question: String,
    pub fact: u8,
    /// Present if it is a review.
    pub quorum: Option<u8>,
    pub is_required: bool,
}

/// A handler's getting an answer, or starting after its guard has had one.
#[derive(Debug)]
pub struct Handover {
    pub reading: Reading,
    /// The request of its round.
    pub request: Tick,
    pub tick: Tick,
    pub at: Instant,
    /// A guard's fact and approvers are not handed on.
    pub fact: Option<u8>,
    pub approvers: Option<Vec<String>>,
}

/// The end of a handler's wait for a question in place.
#[derive(Debug)]
pub struct AnswerInPlace {
    pub call: usize,
    pub question: String,
    /// The index of the yes, if it got one.
    pub answer: Option<usize>,
    pub tick: Tick,
}

/// One evaluation of the guard, which begins each round.
#[derive(Debug)]
pub struct Run {
    pub call: usize,
    /// A round that no client asked for has a number of its own here.
    pub request: Tick,
    pub is_unattended: bool,
    /// When it was claimed or, if it has no claim in the store, asked for.
    pub began: Tick,
    pub guard: Option<Reading>,
    pub allowed: bool,
    pub started_handler: bool,
}

#[derive(Debug)]
pub struct Effect {
    pub call: usize,
    pub request: Tick,
    pub tick: Tick,
    pub name: String,
    /// A step's key.
    pub key: Option<String>,
    /// Each run of a step counts its tries from 1.
    pub nth_try: u32,
    /// Absent if it was dropped, or its replica died.
    pub ended: Option<(Tick, Ending)>,
    pub is_hurried: bool,
    pub at: Instant,
    pub basis: Basis,
}

/// What a run of a handler has to go on.
#[derive(Clone, Debug, Default)]
pub struct Basis {
    pub started_at: Tick,
    /// When its round [began](Run::began).
    pub round_began: Tick,
    /// The questions among `given`, and the guard's, that were reviews.
    pub reviewed: Vec<String>,
    /// The answers that it was given, and the facts that it had just read for their questions.
    pub given: Vec<(Ground, u8)>,
    /// The same answers as its effects get them, which is through its memos.
    pub used: Vec<Ground>,
}

#[derive(Debug)]
pub struct Exchange {
    pub tool: usize,
    pub request: Tick,
    pub is_legacy: bool,
    pub by_owner: bool,
    pub handle: Option<String>,
    /// The id of the task that it asked about.
    pub task: Option<String>,
    pub has_extension: bool,
    pub heard: Heard,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Heard {
    /// With no message, only a page's completion is awaited.
    Question {
        handle: String,
        asking: Option<Asking>,
    },
    /// With the result's text, and whether a note follows it.
    Done(String, bool),
    ToolError(String),
    /// The id of a task that goes on, and what was said of it.
    Task(String, String),
    /// With its `statusMessage`.
    Cancelled(String),
    BadHandle,
    /// Any other JSON-RPC error.
    Error(String),
    ConnectionLost,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Asking {
    Own(OwnQuestion),
    /// The engine's, with its name if the client sees that.
    Doubt(Option<String>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct OwnQuestion {
    pub call: usize,
    pub name: String,
    /// What a modern client answers it under.
    pub key: Option<String>,
    pub fact: u8,
    pub page: Option<String>,
    pub warning: Option<String>,
}

impl Record {
    pub fn call_with(&mut self, id: &str, tool: usize) -> usize {
        self.call_with_id(id).unwrap_or_else(|| {
            self.calls.push((id.into(), tool));
            self.calls.len() - 1
        })
    }

    pub fn call_with_id(&self, id: &str) -> Option<usize> {
        self.calls.iter().position(|(known, _)| known == id)
    }

    fn call_at(&self, address: [u8; 16]) -> Option<usize> {
        self.call_with_id(&format!("{:032x}", u128::from_be_bytes(address)))
    }

    /// The call as operators saw it in the end, if it was stored.
    pub fn last_seen(&self, call: usize) -> Option<&CallDetails> {
        self.oversight.last_seen.iter().find(|seen| seen.call().id() == self.calls[call].0)
    }

    pub fn call_of_task(&self, id: &str) -> Option<usize> {
        let secret = u128::from_str_radix(id.strip_prefix("task_")?, 16).ok()?.to_be_bytes();
        self.call_at(Hasher::keyed("key", &secret).finish())
    }

    pub fn call_of_key(&self, key: &str) -> Option<usize> {
        self.call_at(BASE64_URL_SAFE_NO_PAD.decode(key.split_once(":call:")?.1).ok()?.try_into().ok()?)
    }

    /// The call of its task, or of the last round that the request ran, or else of its handle.
    pub fn call_of(&self, exchange: &Exchange) -> Option<usize> {
        match (&exchange.task, &exchange.heard) {
            (Some(id), _) | (_, Heard::Task(id, _)) => return self.call_of_task(id),
            // A request that joins a task may have run only the guards, under another id.
            (_, Heard::Done(call, true)) => return call.parse().ok(),
            (_, Heard::Question { asking: Some(Asking::Own(own)), .. }) => return Some(own.call),
            (_, Heard::ToolError(text)) if text.contains("joined that task") => return None,
            _ => {}
        }
        let last_run = self.runs.iter().rfind(|run| run.request == exchange.request).map(|run| run.call);
        last_run.or_else(|| {
            // A handle starts with its call's secret.
            let secret = &exchange.handle.as_ref()?[..20];
            self.exchanges.iter().find_map(|other| match &other.heard {
                Heard::Question { handle, asking: Some(Asking::Own(own)) } if handle.starts_with(secret) => {
                    Some(own.call)
                }
                _ => None,
            })
        })
    }

    pub fn tick(&mut self) -> Tick {
        self.now += 1;
        self.now
    }

    pub fn fact(&self, tool: usize, question: &str) -> u8 {
        self.facts.get(&(tool, question.into())).copied().unwrap_or(1)
    }

    pub fn set_fact(&mut self, tool: usize, question: String, fact: u8) {
        self.facts.insert((tool, question), fact);
    }

    pub fn win(&mut self, answer: usize) {
        let now = self.tick();
        self.answers[answer].won_at.get_or_insert(now);
    }
}

impl Asking {
    pub fn name(&self) -> &str {
        match self {
            Self::Own(own) => own.key.as_ref().unwrap_or(&own.name),
            Self::Doubt(name) => name.as_deref().unwrap_or_default(),
        }
    }
}

impl Exchange {
    pub fn is_first(&self) -> bool {
        self.handle.is_none() && self.task.is_none()
    }
}

impl Heard {
    pub fn error(&self) -> Option<&str> {
        if let Self::ToolError(text) | Self::Cancelled(text) | Self::Error(text) = self { Some(text) } else { None }
    }
}

impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.answers.iter().enumerate().try_for_each(|(index, answer)| writeln!(f, "{index}: {answer:?}"))?;
        self.effects.iter().enumerate().try_for_each(|(index, effect)| writeln!(f, "{index}: {effect:?}"))?;
        self.exchanges.iter().try_for_each(|exchange| writeln!(f, "{exchange:?}"))?;
        self.handovers.iter().try_for_each(|handover| writeln!(f, "{handover:?}"))?;
        self.answers_in_place.iter().try_for_each(|given| writeln!(f, "{given:?}"))?;
        write!(f, "{}{}", self.oversight, self.steps)?;
        writeln!(
            f,
            "{:?}\n{:?}\n{:?}\n{:?}\n{:?}",
            self.runs, self.openings, self.doubts_approved, self.events, self.wrongs
        )
    }
}
