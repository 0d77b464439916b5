//! What one run showed of a call. The undisturbed run decides which cases there are, and what they are compared with.

use super::Effect;
use crate::Answer;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Confirmation,
    Review,
    Event,
    /// A form, a URL, sampling or roots.
    Other,
}

/// A question, a review or an event, as a run met it.
pub struct Asked {
    pub name: String,
    /// What its cases are named after.
    pub label: String,
    pub message: String,
    pub kind: Kind,
    /// Whether the call is meant to go on if it is refused.
    pub is_optional: bool,
    /// What the script has for it.
    pub answer: Option<Answer>,
    /// How many effects and steps came before it.
    pub effects_before: usize,
    pub steps_before: usize,
}

impl Asked {
    /// Whether [`Matrix::optional`](crate::Matrix::optional) means it by this name.
    pub fn is_called(&self, name: &str) -> bool {
        name == self.name || name == self.label
    }

    fn is_required_approval(&self) -> bool {
        matches!(self.kind, Kind::Confirmation | Kind::Review) && !self.is_optional
    }
}

#[derive(Default)]
pub struct Baseline {
    pub questions: Vec<Asked>,
    /// Each step once, in the order in which they started.
    pub steps: Vec<String>,
    pub memos: Vec<String>,
    /// The name of each sleep, with how many questions came before it.
    pub sleeps: Vec<(String, usize)>,
    /// The steps of the first round, which a repeat can find only if the tool is resumable.
    pub first_steps: Option<Vec<String>>,
    pub notices_repeats: bool,
    pub is_task: bool,
    pub is_resumable: bool,
    /// Empty if any was repeated.
    pub effects: Vec<Effect>,
}

impl Baseline {
    /// Each time that a question was asked. It is asked again after an invalid answer, or if it has changed.
    pub fn askings<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a Asked> {
        self.questions.iter().filter(move |asked| asked.name == name)
    }

    /// Whether a yes to this question approves what follows. In a call that has no confirmation or review, any does.
    pub fn is_approval(&self, asked: &Asked) -> bool {
        asked.is_required_approval()
            || (asked.kind != Kind::Event && !self.questions.iter().any(Asked::is_required_approval))
    }

    pub fn effects_before_confirmation(&self) -> Option<usize> {
        let first = self.questions.iter().find(|asked| asked.kind == Kind::Confirmation && !asked.is_optional);
        first.map(|asked| asked.effects_before)
    }

    /// The label of each question, with its place in the script if others have the same.
    pub fn labels(&self) -> Vec<String> {
        let label = |(index, Asked { label, .. }): (usize, &Asked)| {
            let is_shared = self.questions.iter().filter(|other| other.label == *label).count() > 1;
            if is_shared { format!("{label} (answer {})", index + 1) } else { label.clone() }
        };
        self.questions.iter().enumerate().map(label).collect()
    }
}
