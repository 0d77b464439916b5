//! What happened, as the world and the clients saw it. Nothing here is the engine's own account.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

/// Orders everything that is recorded.
pub type Tick = usize;

#[derive(Default)]
pub struct Record {
    now: Tick,
    /// By call and question. A fact that was never changed is 1.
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
    /// The observers' events, with the call's index.
    pub events: Vec<(usize, String)>,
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

/// An answer that a handler was given.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ground {
    pub question: String,
    pub fact: u8,
    /// For a page, the index of the completion.
    pub completion: Option<usize>,
}

/// One evaluation of the guard, which begins each round.
#[derive(Debug)]
pub struct Run {
    pub request: Tick,
    pub allowed: bool,
    pub started_handler: bool,
}

#[derive(Debug)]
pub struct Effect {
    pub call: usize,
    pub tick: Tick,
    pub name: String,
    /// A step's key.
    pub key: Option<String>,
    pub is_hurried: bool,
    pub basis: Basis,
}

/// What a run of a handler has to go on.
#[derive(Clone, Debug, Default)]
pub struct Basis {
    pub started_at: Tick,
    /// The answers that it was given, and the facts that it had just read for their questions.
    pub given: Vec<(Ground, u8)>,
    /// The same answers as its effects get them, which is through its memos.
    pub used: Vec<Ground>,
}

#[derive(Debug)]
pub struct Exchange {
    pub call: usize,
    pub request: Tick,
    pub is_legacy: bool,
    pub by_owner: bool,
    pub handle: Option<String>,
    pub heard: Heard,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Heard {
    /// With no message, only a page's completion is awaited.
    Question {
        handle: String,
        asking: Option<Asking>,
    },
    Done(String),
    ToolError(String),
    BadHandle,
    /// Any other JSON-RPC error.
    Error(String),
    ConnectionLost,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Asking {
    pub question: String,
    pub fact: u8,
    pub page: Option<String>,
}

impl Record {
    pub fn tick(&mut self) -> Tick {
        self.now += 1;
        self.now
    }

    pub fn fact(&self, call: usize, question: &str) -> u8 {
        self.facts.get(&(call, question.into())).copied().unwrap_or(1)
    }

    pub fn set_fact(&mut self, call: usize, question: String, fact: u8) {
        self.facts.insert((call, question), fact);
    }

    pub fn win(&mut self, answer: usize) {
        let now = self.tick();
        self.answers[answer].won_at.get_or_insert(now);
    }

    /// The situations that came up, so that a test can see that the seeds reach them all.
    pub fn sights(&self) -> Vec<String> {
        let told = |is_legacy: bool, words: &str| {
            let mut replies = self.exchanges.iter().filter(|exchange| exchange.is_legacy == is_legacy);
            replies.any(|exchange| exchange.heard.error().is_some_and(|text| text.contains(words)))
        };
        let grounds = || self.effects.iter().flat_map(|effect| &effect.basis.used);
        let sights = [
            (
                "a memo made again",
                (1..self.memos_made.len()).any(|at| self.memos_made[..at].contains(&self.memos_made[at])),
            ),
            ("an effect after a changed question", grounds().any(|ground| ground.fact > 1)),
            ("an effect after a page", grounds().any(|ground| ground.completion.is_some())),
            ("steps named to a legacy client", told(true, "Steps that had run")),
            ("steps named to a modern client", told(false, "Steps that had run")),
            ("a result not kept", told(false, "already ran")),
        ];
        let sights = sights.into_iter().filter(|(_, seen)| *seen).map(|(sight, _)| sight.into());
        sights.chain(self.events.iter().map(|(_, event)| event.clone())).collect()
    }
}

impl Heard {
    pub fn error(&self) -> Option<&str> {
        if let Self::ToolError(text) | Self::Error(text) = self { Some(text) } else { None }
    }
}

impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.answers.iter().enumerate().try_for_each(|(index, answer)| writeln!(f, "{index}: {answer:?}"))?;
        self.effects.iter().try_for_each(|effect| writeln!(f, "{effect:?}"))?;
        self.exchanges.iter().try_for_each(|exchange| writeln!(f, "{exchange:?}"))?;
        writeln!(f, "{:?}\n{:?}", self.events, self.wrongs)
    }
}
