//! One call in full, from its card and from its log if that is still there.

use std::collections::HashSet;

use serde_json::Value;

use super::{
    Call, CallDetails, CallOutcome, OpenQuestion, QuestionKind, Review, StepState, StepSummary, history::history,
    review::arguments_of,
};
use crate::{
    driver::Driver,
    log::{
        format::{Happened, Open, OpenKind, WaitKind},
        state::{Closed, Log},
    },
    machine::CallRecord,
};

pub(super) fn of(driver: &Driver) -> CallDetails {
    let (record, call) = (&driver.call, Call::of(driver));
    CallDetails {
        arguments: arguments_of(record).or_else(|| Some(call.arguments().clone()).filter(|it| !it.is_null())),
        progress: record.summary.task().and_then(|task| task.activity.progress.as_ref()).map(ToString::to_string),
        questions: record.log.as_ref().map(|log| questions(record, log)).unwrap_or_default(),
        steps: steps(record),
        reviews: Review::all_of(driver, |_| true),
        history: history(&record.summary),
        can_be_undone: call.outcome() == Some(CallOutcome::Unknown)
            && record.log.as_ref().is_some_and(|log| !log.undos.pending.is_empty()),
        call,
    }
}

/// The log has the steps that a long history leaves out, and the history those of a call's last round.
fn steps(call: &CallRecord) -> Vec<StepSummary> {
    let state = |succeeded| match succeeded {
        None => StepState::Started,
        Some(true) => StepState::Succeeded,
        Some(false) => StepState::Failed,
    };
    let summary = |name: &String, succeeded| StepSummary { name: name.clone(), state: state(succeeded) };
    let logged = call.memory.steps().into_iter().map(|(name, succeeded)| summary(name, succeeded));
    let mut steps: Vec<_> = logged.collect();
    let undone: HashSet<_> = call.log.iter().flat_map(|log| &log.undos.undone).collect();
    steps.iter_mut().filter(|step| undone.contains(&step.name)).for_each(|step| step.state = StepState::Undone);
    let logged = steps.len();
    for (_, happened) in call.summary.history.0.iter().filter(|_| call.summary.is_done()) {
        let step = match happened {
            Happened::StepStarted { step } => summary(step, None),
            Happened::StepFinished { step, succeeded } => summary(step, *succeeded),
            Happened::UndoFinished { step, error: None } => {
                StepSummary { name: step.clone(), state: StepState::Undone }
            }
            _ => continue,
        };
        match steps.iter().position(|known| known.name == step.name) {
            Some(at) if at >= logged => steps[at] = step,
            Some(_) => {}
            None => steps.push(step),
        }
    }
    steps
}

fn questions(call: &CallRecord, log: &Log) -> Vec<OpenQuestion> {
    let requests: Value = match log.last_reply() {
        Some(Closed::Suspended { requests, .. }) => serde_json::from_str(requests).unwrap_or_default(),
        _ => Value::Null,
    };
    let describe = |Open { name, kind, .. }: &Open| {
        let in_history = call.summary.history.0.iter().rev().find_map(|(_, happened)| match happened {
            Happened::Asked { question, text } if question == name && !text.is_empty() => Some(text.as_str()),
            _ => None,
        });
        let sent =
            || requests[name]["params"]["message"].as_str().or(call.memory.shown(name)).or(in_history).map(Into::into);
        let (kind, message) = match kind {
            OpenKind::Form => (QuestionKind::Form, sent()),
            OpenKind::Confirmation => (QuestionKind::Confirmation, sent()),
            OpenKind::Url { .. } => (QuestionKind::Url, sent()),
            OpenKind::Request => (QuestionKind::Request, None),
            OpenKind::Doubt => (QuestionKind::Doubt, None),
            OpenKind::Format1Review(_) => (QuestionKind::Review, None),
            OpenKind::Review(terms) => (QuestionKind::Review, Some(terms.message())),
        };
        OpenQuestion { name: name.clone(), kind, message }
    };
    let unanswered = log.unanswered();
    let is_awaited = |open: &&Open| {
        log.reviews().undecided().any(|review| review.question == open.name)
            || unanswered.iter().any(|it| it.name == open.name)
    };
    let waits = call.memory.waits.holding().iter().filter(|_| !log.is_done()).map(|wait| {
        let kind = if wait.kind == WaitKind::Sleep { QuestionKind::Sleep } else { QuestionKind::Event };
        OpenQuestion { name: wait.name.clone(), kind, message: None }
    });
    log.open().iter().filter(is_awaited).map(describe).chain(waits).collect()
}
