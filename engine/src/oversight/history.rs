//! A call's history, in words for an operator.

use std::time::SystemTime;

use crate::{
    log::{
        format::{Fate, Happened, Summary, WaitKind},
        printable,
    },
    quote::{quote, quote_briefly},
    timing::system_time,
};

/// One thing in a call's history.
#[derive(Clone, Debug)]
pub struct Happening {
    text: String,
    words: Option<(usize, String)>,
    at: SystemTime,
}

impl Happening {
    /// A sentence or two for people, whose wording may change.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The text without the words that it quotes at its end.
    pub fn headline(&self) -> &str {
        &self.text[..self.words.as_ref().map_or(self.text.len(), |(start, _)| *start)]
    }

    /// Those words as they were written, line breaks and all: a question, a reason, a note or an error.
    pub fn words(&self) -> Option<&str> {
        self.words.as_ref().map(|(_, words)| words.as_str())
    }

    /// When it was recorded, by the store's clock. Unless the tool is resumable, that is the end of the round for a
    /// step.
    pub fn at(&self) -> Option<SystemTime> {
        Some(self.at)
    }
}

pub(super) fn history(call: &Summary) -> Vec<Happening> {
    let caller = call.owner.as_ref().map(|owner| format!(" by {}", quote_briefly(&owner.user))).unwrap_or_default();
    let tell = |after_ms: u64, mut text: String, words: Option<&String>| {
        let words = words.filter(|words| !words.is_empty()).map(|words| {
            text.pop();
            text.push(':');
            let start = text.len();
            text.extend([" ", &quote(words)]);
            (start, words.clone())
        });
        Happening { text, words, at: system_time(call.created_us / 1000 + after_ms) }
    };
    let told = call.history.0.iter().map(|(after_ms, it)| tell(*after_ms, in_words(it, &caller), words_of(it)));
    [tell(0, "The call began.".into(), None)].into_iter().chain(told).collect()
}

fn words_of(happened: &Happened) -> Option<&String> {
    match happened {
        Happened::Asked { text: words, .. }
        | Happened::Remembered { text: words, .. }
        | Happened::ReviewOpened { text: words, .. }
        | Happened::UndoFinished { error: Some(words), .. }
        | Happened::Voted { reason: words, .. }
        | Happened::Revoked { reason: words, .. }
        | Happened::Settled { note: words, .. }
        | Happened::Denied { reason: words }
        | Happened::Failed { error: words } => Some(words),
        _ => None,
    }
}

fn in_words(happened: &Happened, by_caller: &str) -> String {
    let name = |name: &String| quote_briefly(name);
    match happened {
        Happened::Asked { question, .. } if question.starts_with("mrtr-doubt-") => {
            "The client was asked whether to go on.".into()
        }
        Happened::Asked { question, .. } => format!("The client was asked {}.", name(question)),
        Happened::AwaitedPage { question } => format!("It waited for the page of {}.", name(question)),
        Happened::Answered { question, fate } => {
            let fate = match fate {
                Fate::Accepted => &format!("was answered{by_caller}"),
                Fate::Consented => "was opened in a browser",
                Fate::Declined => &format!("was declined{by_caller}"),
                Fate::Cancelled => "was dismissed",
                Fate::TimedOut => "timed out",
                Fate::Refused => "was refused",
                Fate::Failed => "got an error in place of an answer",
            };
            format!("The question {} {fate}.", name(question))
        }
        Happened::Expired { question } => format!("The question {} expired with no answer.", name(question)),
        Happened::Remembered { question, .. } => format!("A remembered approval stood in for {}.", name(question)),
        Happened::Reopened { question, changed: true } => {
            format!("The question {} had changed, so its answer was dropped.", name(question))
        }
        Happened::Reopened { question, .. } => format!("The answer to {} was invalid.", name(question)),
        Happened::RoundStarted => "A round started.".into(),
        Happened::StepStarted { step } => format!("The step {} started.", name(step)),
        Happened::StepFinished { step, succeeded: Some(true) } => format!("The step {} succeeded.", name(step)),
        Happened::StepFinished { step, succeeded: None } => {
            format!("The step {} ended with an unknown outcome.", name(step))
        }
        Happened::StepFinished { step, .. } => format!("The step {} failed.", name(step)),
        Happened::Waited { name: sleep, kind: WaitKind::Sleep } => format!("It began the sleep {}.", name(sleep)),
        Happened::Waited { name: event, .. } => format!("It waited for the event {}.", name(event)),
        Happened::WaitOver { name: wait } => format!("The time of {} was over.", name(wait)),
        Happened::EventDelivered => "An event was delivered.".into(),
        Happened::UndosAsked => "The operator asked for its steps to be undone.".into(),
        Happened::UndoFinished { step, error: None } => format!("The step {} was undone.", name(step)),
        Happened::UndoFinished { step, .. } => format!("The undo of the step {} failed.", name(step)),
        Happened::UndosGivenUp => "Its remaining steps could not be undone, and are left to an operator.".into(),
        Happened::Paused => "It paused for its replica's shutdown.".into(),
        Happened::Interrupted { is_final: true } => "Its round was interrupted, and will not be taken over.".into(),
        Happened::Interrupted { .. } => "Its round was interrupted.".into(),
        Happened::CameBack => "Its replica came back.".into(),
        Happened::TakenOver => "Its round was taken over.".into(),
        Happened::Warned => "It was found to repeat an earlier call.".into(),
        Happened::Adopted => "An identical call took it over.".into(),
        Happened::InDoubt => "The store may have lost part of its record.".into(),
        Happened::BecameTask => "It became a task.".into(),
        Happened::ReviewOpened { question, groups, .. } => {
            let groups: Vec<_> = groups.iter().map(|(group, quorum)| format!("{quorum} of {}", name(group))).collect();
            format!("The review {} opened, for {}.", name(question), groups.join(" and "))
        }
        Happened::Voted { user, rejects: false, .. } => format!("{} approved.", name(user)),
        Happened::Voted { user, .. } => format!("{} rejected it.", name(user)),
        Happened::ReviewExpired { .. } => "A review expired.".into(),
        Happened::Cancelled => "Its client cancelled it.".into(),
        Happened::Revoked { by, .. } => format!("{} revoked it.", name(by)),
        Happened::Settled { by, .. } => format!("{} settled it.", name(by)),
        Happened::Denied { .. } => "It was denied.".into(),
        Happened::Failed { .. } => "It gave an error.".into(),
        Happened::Ended(outcome) => format!("It ended, with the outcome {outcome}."),
        Happened::EndedLate(outcome) => format!("Its replica came back, and reported the outcome {outcome}."),
        Happened::Cut { count, digest } => {
            format!("{count} more things are left out. Their digest is {}.", printable(digest))
        }
    }
}
