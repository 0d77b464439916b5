//! The ways in which a case disturbs a call, and which of them apply to a call of a given shape.

use std::fmt;

use mrtr::ProtocolVersion;

use super::baseline::{Baseline, Kind};
use crate::{Crash, replicas::Point};

/// A tool that polls has a sleep for each turn, and the first few show all that the rest would.
const MOST_SLEEP_GAPS: usize = 10;

/// The one thing that a case does to disturb the call. A question or review is given by the index of its answer in the
/// script, and by its label.
#[derive(Clone, PartialEq)]
pub enum Twist {
    None,
    /// No disturbance, on the code from before an upgrade.
    OldCode,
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
    /// The test's own change is made to the world.
    Change(Gap),
    /// The old code runs the call up to here, and the new code from here on.
    Upgrade(Gap),
}

/// A time between two rounds, when none of the call's code runs.
#[derive(Clone, PartialEq)]
pub enum Gap {
    Question(usize, String),
    Sleep(String),
    /// Between a crash and the takeover.
    Crash(Point),
}

impl Twist {
    pub fn gap(&self) -> Option<&Gap> {
        match self {
            Self::Change(gap) | Self::Upgrade(gap) => Some(gap),
            _ => None,
        }
    }

    /// Where it kills a replica before the call's end is recorded.
    pub fn crash(&self) -> Option<Point> {
        match (self, self.gap()) {
            (Self::Crash(point), _) | (_, Some(Gap::Crash(point))) => Some(point.clone()),
            (Self::Repeat(Some(step)), _) => Some(Point::Step(step.clone(), Crash::BeforeRecord)),
            _ => None,
        }
    }
}

pub fn faults(baseline: &Baseline, version: ProtocolVersion) -> Vec<Twist> {
    let mut twists = Vec::new();
    for (index, label) in baseline.labels().into_iter().enumerate() {
        let kind = baseline.questions[index].kind;
        let refusals: &[fn(usize, String) -> Twist] = match kind {
            Kind::Event => &[Twist::Expire],
            Kind::Review => &[Twist::Reject, Twist::Expire, Twist::Revoke],
            _ => &[Twist::Decline, Twist::Cancel],
        };
        twists.extend(refusals.iter().map(|refusal| refusal(index, label.clone())));
        twists.push(Twist::Resend(index, label.clone()));
        if !version.is_legacy() && kind != Kind::Event {
            twists.extend([Twist::Replay, Twist::FailOver, Twist::Forget].map(|twist| twist(index, label.clone())));
        }
    }
    for step in &baseline.steps {
        let crashes = [Crash::BeforeRecord, Crash::AfterRecord];
        twists.extend(crashes.map(|crash| Twist::Crash(Point::Step(step.clone(), crash))));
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

/// The world changes in each gap from the first approval on, since that approves whatever had changed before it was
/// asked. A step is left unrecorded, so that it too runs in the changed world.
pub fn changes(baseline: &Baseline) -> Vec<Twist> {
    let Some(first) = baseline.questions.iter().position(|asked| baseline.is_approval(asked)) else {
        return Vec::new();
    };
    gaps(baseline, Some(first), Crash::BeforeRecord).map(Twist::Change).collect()
}

/// A step is recorded before the upgrade, so that the new code has to read its value.
pub fn upgrades(old: &Baseline) -> Vec<Twist> {
    gaps(old, None, Crash::AfterRecord).map(Twist::Upgrade).collect()
}

/// The gaps at a call's questions and sleeps and in its steps: all, or those from one question on.
fn gaps(baseline: &Baseline, from: Option<usize>, crash: Crash) -> impl Iterator<Item = Gap> {
    let questions = baseline.labels().into_iter().enumerate().skip(from.unwrap_or(0));
    let sleeps =
        baseline.sleeps.iter().filter(move |(_, asked)| from.is_none_or(|from| *asked > from)).take(MOST_SLEEP_GAPS);
    let steps = from.map_or(0, |from| baseline.questions[from].steps_before);
    let steps = baseline.steps.iter().skip(steps).filter(|_| baseline.is_resumable);
    let crashes = steps.map(move |step| Gap::Crash(Point::Step(step.clone(), crash)));
    questions
        .map(|(index, label)| Gap::Question(index, label))
        .chain(sleeps.map(|(name, _)| Gap::Sleep(name.clone())))
        .chain(crashes)
}

impl fmt::Display for Twist {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => write!(f, "accept"),
            Self::OldCode => write!(f, "accept on the old code"),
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
            Self::Change(gap) => write!(f, "change at {gap}"),
            Self::Upgrade(gap) => write!(f, "upgrade at {gap}"),
        }
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Question(_, question) => f.write_str(question),
            Self::Sleep(sleep) => write!(f, "the sleep {sleep}"),
            Self::Crash(point) => write!(f, "a {}", Twist::Crash(point.clone())),
        }
    }
}
