//! The ways in which a case disturbs a call, and which of them apply to a call of a given shape.

use std::fmt;

use mrtr::ProtocolVersion;

use crate::{Crash, replicas::Point};

/// The one thing that a case does to disturb the call. A question or review is given by the index of its answer in the
/// script, and by its name.
#[derive(Clone, PartialEq)]
pub enum Twist {
    None,
    NoCapability,
    Decline(usize, String),
    Cancel(usize, String),
    Reject(usize, String),
    Expire(usize, String),
    /// An operator revokes the call while the review is open, and the reviewers then approve.
    Revoke(usize, String),
    Resend(usize, String),
    /// A retry that answers nothing, so that the round runs again and should do nothing new.
    Replay(usize, String),
    /// The store gets a new epoch while the question is open, and the person says yes to going on.
    FailOver(usize, String),
    /// The store loses the answer and all that came of it, and the answer is resent.
    Forget(usize, String),
    Crash(Point),
    /// The replica dies in this step, or else as the call ends, and the client calls again.
    Repeat(Option<String>),
}

/// What a run showed of the call's shape.
#[derive(Default)]
pub struct Baseline {
    /// The names of its questions and reviews, and where among them the reviews are.
    pub questions: Vec<String>,
    pub reviews: Vec<usize>,
    pub steps: Vec<String>,
    pub memos: Vec<String>,
    /// The steps of the first round, which a repeat can find only if the tool is resumable.
    pub first_steps: Option<Vec<String>>,
    pub notices_repeats: bool,
    pub is_task: bool,
    pub is_resumable: bool,
    pub effects: usize,
    pub effects_before_confirmation: Option<usize>,
}

pub fn twists(baseline: &Baseline, version: ProtocolVersion) -> Vec<Twist> {
    let mut twists = Vec::new();
    for (index, name) in baseline.questions.iter().enumerate() {
        let repeated = baseline.questions.iter().filter(|other| *other == name).count() > 1;
        let name = if repeated { format!("{name} (answer {})", index + 1) } else { name.clone() };
        let refusals: &[_] = match baseline.reviews.contains(&index) {
            true => &[Twist::Reject, Twist::Expire, Twist::Revoke],
            false => &[Twist::Decline, Twist::Cancel],
        };
        twists.extend(refusals.iter().map(|refusal| refusal(index, name.clone())));
        twists.push(Twist::Resend(index, name.clone()));
        if !version.is_legacy() {
            twists.extend([
                Twist::Replay(index, name.clone()),
                Twist::FailOver(index, name.clone()),
                Twist::Forget(index, name),
            ]);
        }
    }
    for step in &baseline.steps {
        twists.extend(
            [Crash::BeforeRecord, Crash::AfterRecord].map(|crash| Twist::Crash(Point::Step(step.clone(), crash))),
        );
    }
    // A takeover at the end runs again all that is in no step or memo, wherever in the handler it is.
    if baseline.is_resumable {
        twists.extend(baseline.memos.iter().cloned().map(Point::Memo).chain([Point::Result]).map(Twist::Crash));
    }
    let is_found =
        |step| baseline.is_resumable || baseline.first_steps.as_ref().is_some_and(|first| !first.contains(step));
    let found_steps = baseline.steps.iter().filter(|step| baseline.notices_repeats && is_found(step));
    twists.extend(found_steps.map(|step| Twist::Repeat(Some(step.clone()))));
    twists.extend(baseline.first_steps.is_some().then_some(Twist::Repeat(None)));
    twists
}

impl fmt::Display for Twist {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => write!(f, "accept"),
            Self::NoCapability => write!(f, "no capability"),
            Self::Decline(_, question) => write!(f, "decline {question}"),
            Self::Cancel(_, question) => write!(f, "cancel {question}"),
            Self::Reject(_, review) => write!(f, "reject {review}"),
            Self::Expire(_, review) => write!(f, "expire {review}"),
            Self::Revoke(_, review) => write!(f, "revoke at {review}"),
            Self::Resend(_, question) => write!(f, "resend {question}"),
            Self::Replay(_, question) => write!(f, "leave out {question}"),
            Self::FailOver(_, question) => write!(f, "fail over before {question}"),
            Self::Forget(_, question) => write!(f, "forget {question}"),
            Self::Repeat(None) => write!(f, "repeat after a lost result"),
            Self::Repeat(Some(step)) => write!(f, "repeat after a crash in {step}"),
            Self::Crash(Point::Step(step, Crash::AfterRecord)) => write!(f, "crash after {step} is recorded"),
            Self::Crash(Point::Step(step, _)) => write!(f, "crash before {step} is recorded"),
            Self::Crash(Point::Memo(memo)) => write!(f, "crash before the memo {memo} is recorded"),
            Self::Crash(Point::Result) => write!(f, "crash before the result is recorded"),
        }
    }
}
