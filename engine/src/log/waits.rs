//! The times and the events that a call has waited for, and what has come of them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{
    event_id,
    format::{Answered, EventId, Open, Wait, WaitKind},
};

#[derive(Clone, Debug, Default)]
pub struct Waits {
    /// What the last round has suspended at, until the next starts.
    awaited: Vec<Wait>,
    /// When each unfinished wait began, by its name. A later round that reaches it does not start its time again.
    began: BTreeMap<String, u64>,
    over: BTreeSet<EventId>,
    delivered: BTreeMap<EventId, Arc<str>>,
    /// How many rounds have suspended at sleeps and events.
    pub rounds: u32,
}

/// What has come of a sleep or an event.
pub enum Came {
    Time,
    /// The event's value as JSON.
    Value(Arc<str>),
}

impl Waits {
    pub fn suspend(&mut self, awaited: Vec<Wait>) {
        self.began.extend(awaited.iter().map(|wait| (wait.name.clone(), wait.since_ms)));
        self.rounds += u32::from(awaited.iter().any(|wait| wait.kind != WaitKind::Question));
        self.awaited = awaited;
    }

    pub fn start_round(&mut self) {
        self.awaited.clear();
    }

    /// A question that is asked again after an answer has its whole time again.
    pub fn answer(&mut self, question: &str, answer: &Answered) {
        if *answer != Answered::Consented && self.began.remove(question).is_some() {
            self.awaited.retain(|wait| wait.name != question);
        }
    }

    pub fn end(&mut self, name: &str) {
        self.began.remove(name);
        self.over.insert(event_id(name));
    }

    pub fn deliver(&mut self, event: EventId, value: String) {
        self.delivered.insert(event, value.into());
    }

    pub fn came(&self, event: &EventId) -> Option<Came> {
        self.delivered.get(event).cloned().map(Came::Value).or(self.over.contains(event).then_some(Came::Time))
    }

    /// The wait with the time at which it began, which is now unless an earlier round has suspended at it.
    pub fn dated(&self, wait: &Wait, now_ms: u64) -> Wait {
        Wait { since_ms: self.began.get(&wait.name).copied().unwrap_or(now_ms), ..wait.clone() }
    }

    pub fn awaited(&self) -> &[Wait] {
        &self.awaited
    }

    /// The sleeps and events that keep the next round from starting. Any one that comes lets it start, since the
    /// handler may be waiting for the first of them.
    pub fn holding(&self) -> &[Wait] {
        let lets_go = |wait: &Wait| wait.kind == WaitKind::Question || self.came(&event_id(&wait.name)).is_some();
        if self.awaited.iter().any(lets_go) { &[] } else { &self.awaited }
    }

    /// The wait whose time is over first, and that time.
    pub fn next_deadline(&self) -> Option<(u64, &Wait)> {
        let has_questions = self.awaited.first().is_some_and(|wait| wait.kind == WaitKind::Question);
        let timed = if has_questions { &self.awaited } else { self.holding() };
        timed.iter().filter_map(|wait| Some((wait.until_ms()?, wait))).min_by_key(|(until, _)| *until)
    }
}

/// How long the least patient of these questions waits. `waits` has the deadlines of those that have their own.
pub fn patience_ms(open: &[Open], waits: &[Wait], ttl_ms: u64) -> u64 {
    let own = waits.iter().filter_map(|wait| wait.lasts_ms);
    own.chain((waits.len() < open.len()).then_some(ttl_ms)).min().unwrap_or(ttl_ms)
}
