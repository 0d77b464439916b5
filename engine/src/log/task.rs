//! The extra state of a call that has become a task, and the ids by which clients refer to a task and its questions.

use std::{collections::BTreeMap, fmt};

use uuid::Uuid;

use super::{
    Address, Handle, RoundId,
    format::{Answered, Open, OpenKind, TaskHeader, Unreadable},
    review::Reviews,
};

const PREFIX: &str = "task_";

/// The call's secret, in a form that a model copies well. It has no `Debug`, to stay out of traces.
#[derive(Clone, Copy, PartialEq)]
pub struct TaskId(pub [u8; 16]);

impl TaskId {
    /// A model may add quotes or spaces, change the case, or leave the prefix out.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim_matches(|c: char| !c.is_alphanumeric());
        let prefixed = text.split_at_checked(PREFIX.len()).filter(|(start, _)| start.eq_ignore_ascii_case(PREFIX));
        Some(Self(Uuid::try_parse(prefixed.map_or(text, |(_, digits)| digits)).ok()?.into_bytes()))
    }

    pub fn address(self) -> Address {
        Handle::first_of(self.0).address()
    }
}

impl fmt::Display for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{PREFIX}{}", Uuid::from_bytes(self.0).simple())
    }
}

/// A question's key in `tasks/get`. No key is used twice, since one name is asked at most once in a round.
pub fn question_key(name: &str, round: RoundId) -> String {
    match round.branch {
        None => format!("{name}#{}", round.number),
        Some(branch) => format!("{name}#{}-{branch:x}", round.number),
    }
}

#[derive(Clone, Debug)]
pub struct TaskState {
    pub ttl_ms: u64,
    pub created_unix_ms: u64,
    /// The number of the round in which the call became a task.
    pub since: u32,
    /// Whether its handler may have been called.
    pub has_started: bool,
    pub is_cancelled: bool,
    pub reviews: Reviews,
    /// What has come so far for the open questions, by name.
    given: BTreeMap<String, Given>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Given {
    /// The client has agreed to open a URL question's page, which has yet to be completed.
    Consent,
    Answer,
    Refusal,
}

impl Given {
    fn of(answer: &Answered) -> Self {
        match answer {
            Answered::Consented => Self::Consent,
            _ if answer.is_refusal() => Self::Refusal,
            _ => Self::Answer,
        }
    }
}

impl TaskState {
    pub(super) fn new(&TaskHeader { ttl_ms, created_unix_ms, .. }: &TaskHeader, since: u32) -> Self {
        let (reviews, given) = Default::default();
        Self { ttl_ms, created_unix_ms, since, has_started: false, is_cancelled: false, reviews, given }
    }

    /// Records an answer. The first one wins, except that a page's completion may follow the consent to open the page.
    pub(super) fn answer(&mut self, open: &[Open], name: &str, answer: &Answered) -> Result<(), Unreadable> {
        let is_open = open.iter().any(|question| question.name == name && question.review().is_none());
        match self.given.insert(name.into(), Given::of(answer)) {
            None | Some(Given::Consent) if is_open => Ok(()),
            _ => Err(Unreadable::Order),
        }
    }

    pub(super) fn start_round(&mut self) -> Result<(), Unreadable> {
        self.given.clear();
        self.reviews.start_round();
        self.has_started = true;
        if self.is_cancelled { Err(Unreadable::Order) } else { Ok(()) }
    }

    /// The open questions that still wait for the client or for a page. Reviews are left out.
    pub fn unanswered(&self, open: &[Open]) -> Vec<Open> {
        let awaited = |question: &Open| match (self.given.get(&question.name), &question.kind) {
            (_, OpenKind::Review(_)) => None,
            (None, _) => Some(question.clone()),
            (Some(Given::Consent), OpenKind::Url { id, .. }) => {
                Some(Open { kind: OpenKind::Url { id: id.clone(), consented: true }, ..question.clone() })
            }
            (Some(_), _) => None,
        };
        open.iter().filter_map(awaited).collect()
    }

    fn given_with(&self, new: &[(String, Answered)], question: &Open) -> Option<Given> {
        let new = new.iter().find(|(name, _)| *name == question.name).map(|(_, answer)| Given::of(answer));
        new.or_else(|| self.given.get(&question.name).copied())
    }

    /// Whether the next round can be claimed, given the `new` answers. It can once every question is answered, or a
    /// required one is refused.
    pub fn can_go_on(&self, open: &[Open], new: &[(String, Answered)]) -> bool {
        let given = |question| self.given_with(new, question);
        let has_come = |question: &Open| {
            question.review().is_some() || self.given_with(new, question).is_some_and(|given| given != Given::Consent)
        };
        (open.iter().all(has_come) && self.reviews.undecided().next().is_none())
            || open.iter().any(|question| question.required && given(question) == Some(Given::Refusal))
            || self.reviews.new_refusals().any(|review| review.required)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_keeps_its_text_and_is_read_as_a_model_may_write_it() {
        let (id, text) = (TaskId([0xab; 16]), "task_abababababababababababababababab");
        assert_eq!(id.to_string(), text);
        for written in
            [text.into(), format!(" `{text}`.\n"), format!("\"{text}\""), text.to_uppercase(), text[5..].into()]
        {
            assert!(TaskId::parse(&written) == Some(id), "{written}");
        }
        for written in
            ["", "task_", &text[..36], &format!("{text}a"), &text.replace("task", "tâsk"), &text.replace('b', "g")]
        {
            assert!(TaskId::parse(written).is_none(), "{written}");
        }
    }
}
