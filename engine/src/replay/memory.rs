//! What a call remembers of its earlier rounds, and what is dropped when an answer stops counting.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use crate::{
    ending::{Cause, Ran},
    json::Digest,
    log::{
        format::{
            Answered, Attempt, CallEvent, Entry, FinalOutcome, Note, Open, OpenKind, StepFault, StoredError, Unreadable,
        },
        waits::Waits,
    },
};

/// The number of one run of the handler from the top. There is a run for each round, and another for each takeover. A
/// question or memo can depend only on answers that came in its own run or an earlier one.
pub type Run = u32;

/// A step's or memo's value as JSON, or its error.
type StepResult = Result<String, StoredError>;

#[derive(Clone, Debug, Default)]
pub struct Memory {
    pub(super) run: Run,
    /// Steps and memos, by name.
    pub(super) steps: BTreeMap<String, Done>,
    /// Boxed, since a map takes room for eleven at once.
    pub(super) questions: BTreeMap<String, Box<Asked>>,
    /// What the last round left open, until a claim answers it.
    open: Vec<Open>,
    /// A task's answers that came one by one, until a claim takes them up.
    early_answers: Vec<(String, Answered)>,
    /// If approvals have expired since the last claim, the earliest run that had one of them.
    expired_since: Option<Run>,
    /// The runs that had an answer which has since been dropped. Their memos are made again.
    pub(super) outdated_runs: Vec<Range<Run>>,
    /// By their questions' names, the pages whose completion would still count.
    pub(super) pages: BTreeMap<String, Page>,
    /// The ids of the pages that the last round left open, and whose completion is not recorded.
    pub(super) uncompleted_pages: Vec<String>,
    /// Every page id that the call has used, so that none is used again.
    pub(super) used_page_ids: BTreeSet<String>,
    /// The branch that the last doubt started, if there was a doubt.
    pub(super) branch: Option<Attempt>,
    /// Whether the last doubt is unresolved: the client has not said yes, and it has not been put to reviewers.
    is_doubt_open: bool,
    /// The last answer to a doubt: the question's name, the answer, and the first run that had it.
    pub(super) doubt_answer: Option<(String, Answered, Run)>,
    /// Whether the store may have lost entries, so that more may have happened than is remembered.
    may_be_incomplete: bool,
    /// What the person is told of an earlier, identical call.
    pub(super) warning: Option<String>,
    /// The name of the first question that was put to a person.
    pub(super) first_question: Option<String>,
    /// Whether the call has had an answer to anything but a confirmation. Such an answer may hold personal data.
    pub has_personal_answers: bool,
    /// Whether an identical call has taken this call over.
    pub is_adopted: bool,
    pub waits: Waits,
    /// Whether the log has the call's arguments.
    pub has_arguments: bool,
    /// Whether the audit has the record that the call was allowed.
    is_allowed: bool,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Done {
    /// `None` for a step that started and did not finish.
    pub result: Option<StepResult>,
    /// What kind of error the result is, unless it is a plain failure.
    pub fault: Option<StepFault>,
    pub run: Run,
    pub is_memo: bool,
    pub is_final: bool,
    position: usize,
}

impl Done {
    /// `None` if its outcome is unknown.
    fn has_succeeded(&self) -> Option<bool> {
        self.fault.map_or(self.result.as_ref().map(Result::is_ok), StepFault::has_succeeded)
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Asked {
    pub given: Option<Given>,
    pub final_outcome: Option<FinalOutcome>,
    /// The fingerprint of the question that the final outcome answers, and the first run that had that answer.
    pub final_for: Option<(Digest, Run)>,
    /// The question's own text, when a step last used its approval or it was last found changed.
    pub wording: Option<String>,
    /// If a final approval has been dropped, the text that it approved. That is empty if it was not kept.
    pub approved_before: Option<String>,
    /// `changes` counts how often the question was asked again because it had changed, and `retries` how often because
    /// an answer was invalid.
    pub changes: u32,
    pub retries: u32,
    /// The run in which this question last lost its answer because an earlier question had changed.
    pub fell_in: Option<Run>,
    /// The message as it was last sent. It is kept for reviews, and otherwise only by a server with an audit sink.
    pub shown: Option<String>,
    /// The question's fingerprint when it last counted without a stored answer, as it does under a grant.
    pub counted_as: Option<Digest>,
}

impl Asked {
    pub fn approvers(&self) -> &[String] {
        match &self.given {
            Some(Given { answer: Answered::Approved { approvers, .. }, .. }) => approvers,
            _ => &[],
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Given {
    pub answer: Answered,
    pub required: bool,
    pub is_confirmation: bool,
    pub fingerprint: Digest,
    /// `asked_in` is the run that put the question, and `run` is the first run that had the answer.
    asked_in: Run,
    pub run: Run,
    /// Whether the answer's receipt has been dealt with: the audit has its record, and any grant is stored.
    pub has_counted: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Page {
    pub id: String,
    pub fingerprint: Digest,
    opened_in: Run,
}

/// The name of the first question that the client shows to a person. A round's questions are shown in the order of
/// their names.
pub(super) fn first_for_a_person<'a>(open: impl IntoIterator<Item = &'a Open>) -> Option<&'a str> {
    let for_a_person = open
        .into_iter()
        .filter(|open| matches!(open.kind, OpenKind::Form | OpenKind::Confirmation | OpenKind::Url { .. }));
    for_a_person.map(|open| open.name.as_str()).min()
}

impl Memory {
    pub fn apply(&mut self, entry: Entry) -> Result<(), Unreadable> {
        match entry {
            Entry::Event(CallEvent::Suspended { open, .. }) => self.suspend(open),
            Entry::Event(CallEvent::Claimed { answers, .. }) => self.claim(answers)?,
            Entry::Event(CallEvent::Doubted { branch, answers }) => {
                self.claim(answers)?;
                (self.branch, self.is_doubt_open, self.may_be_incomplete) = (Some(branch), true, true);
            }
            Entry::Event(CallEvent::Answered { name, answer }) => self.answer_early(name, answer),
            Entry::Event(CallEvent::TakenOver { .. }) => self.start_run(),
            Entry::Event(CallEvent::AskedInPlace { .. }) => self.has_personal_answers = true,
            Entry::Event(CallEvent::Waits(waits)) => self.waits.suspend(waits),
            Entry::Event(CallEvent::WaitOver { name }) => self.waits.end(&name),
            Entry::Event(CallEvent::Delivered { event, value }) => self.waits.deliver(event, value),
            Entry::Event(CallEvent::StepStarted { name }) => self.restart(name).result = None,
            Entry::Event(CallEvent::StepFinished { name, result }) => self.restart(name).result = Some(result),
            Entry::Event(CallEvent::StepFaulted { name, fault, error }) => {
                let done = self.step(name);
                (done.result, done.fault) = (Some(Err(error)), Some(fault));
            }
            Entry::Note(Note::Wording { question, message }) => {
                self.questions.entry(question).or_default().wording = Some(message);
            }
            Entry::Note(Note::Warning(warning)) => self.warning = Some(warning),
            Entry::Note(Note::Shown { question, message }) => {
                self.questions.entry(question).or_default().shown = Some(message);
            }
            Entry::Note(Note::Counted { question, fingerprint }) => {
                match &mut **self.questions.entry(question).or_default() {
                    Asked { given: Some(given), .. } => given.has_counted = true,
                    asked => asked.counted_as = Some(fingerprint),
                }
            }
            Entry::Note(Note::Undoable(_)) => {}
            Entry::Note(Note::Arguments(..)) => self.has_arguments = true,
            Entry::Note(Note::Allowed) => self.is_allowed = true,
            Entry::Note(Note::Adopted) => self.is_adopted = true,
            Entry::Note(Note::Memo(name)) => self.step(name).is_memo = true,
            Entry::Note(Note::MemoMadeFinal(name)) => self.step(name).is_final = true,
            Entry::Event(CallEvent::MadeFinal { name, outcome }) => {
                let asked = self.questions.entry(name).or_default();
                let given = asked.given.as_ref().map(|given| (given.fingerprint, given.run));
                asked.final_for = given.or(asked.counted_as.map(|fingerprint| (fingerprint, self.run)));
                asked.final_outcome = Some(outcome);
            }
            Entry::Event(CallEvent::Reopened { name, changed }) => {
                self.reopen(&name, changed).ok_or(Unreadable::Order)?
            }
            _ => return Err(Unreadable::Order),
        }
        Ok(())
    }

    /// `None` if the question has no answer to drop.
    fn reopen(&mut self, name: &str, has_changed: bool) -> Option<()> {
        let asked = self.questions.get_mut(name)?;
        if asked.final_outcome.take().is_some() {
            asked.approved_before = Some(asked.wording.take().unwrap_or_default());
        }
        let since = asked.given.take().map(|given| given.run).or(asked.final_for.take().map(|(_, run)| run))?;
        if has_changed {
            asked.changes += 1;
            self.pages.remove(name);
            self.drop_what_was_built_since(since);
        } else {
            asked.retries += 1;
        }
        Some(())
    }

    /// The step or memo, without the fault of any earlier result.
    fn restart(&mut self, name: String) -> &mut Done {
        let done = self.step(name);
        done.fault = None;
        done
    }

    fn answer_early(&mut self, name: String, answer: Answered) {
        self.waits.answer(&name, &answer);
        match self.open.iter().find(|question| question.name == name).map(|question| &question.kind) {
            // An approval that an earlier round took up has expired before any step used it.
            None if answer.is_of_reviewers() => {
                let given = self.questions.get_mut(&name).and_then(|asked| asked.given.as_mut());
                if let Some(given) = given {
                    given.answer = answer;
                    self.expired_since = Some(self.expired_since.map_or(given.run, |since| since.min(given.run)));
                }
                return;
            }
            Some(OpenKind::Confirmation | OpenKind::Doubt | OpenKind::Review(_)) => {}
            _ => self.has_personal_answers = true,
        }
        self.early_answers.push((name, answer));
    }

    fn step(&mut self, name: String) -> &mut Done {
        let position = self.steps.len();
        let done = self.steps.entry(name).or_insert(Done { position, ..Done::default() });
        done.run = self.run;
        done
    }

    /// A page lasts only while each round leaves its question open.
    fn suspend(&mut self, open: Vec<Open>) {
        let earlier = std::mem::take(&mut self.pages);
        self.uncompleted_pages.clear();
        for Open { name, kind, fingerprint, .. } in &open {
            let OpenKind::Url { id, .. } = kind else { continue };
            let opened_in = earlier.get(name).filter(|page| page.id == *id).map_or(self.run, |page| page.opened_in);
            self.pages.insert(name.clone(), Page { id: id.clone(), fingerprint: *fingerprint, opened_in });
            self.uncompleted_pages.push(id.clone());
            self.used_page_ids.insert(id.clone());
        }
        // Putting a doubt to reviewers resolves it here. Those reviews are all required, so no code runs until each is
        // approved.
        self.is_doubt_open &= open.iter().all(|question| question.review().is_none());
        if self.warning.is_some() && self.first_question.is_none() {
            self.first_question = first_for_a_person(&open).map(Into::into);
        }
        self.open = open;
    }

    fn claim(&mut self, answers: Vec<(String, Answered)>) -> Result<(), Unreadable> {
        let open = std::mem::take(&mut self.open);
        self.waits.start_round();
        for (name, answer) in std::mem::take(&mut self.early_answers).into_iter().chain(answers) {
            let question = open.iter().find(|question| question.name == name).ok_or(Unreadable::Order)?;
            self.waits.answer(&name, &answer);
            if question.kind == OpenKind::Doubt {
                self.is_doubt_open = !answer.is_yes();
                self.doubt_answer = Some((name, answer, self.run + 1));
                continue;
            }
            let asked_in = self.pages.get(&name).map_or(self.run, |page| page.opened_in);
            if let (Answered::Accepted(_), OpenKind::Url { id, .. }) = (&answer, &question.kind) {
                self.uncompleted_pages.retain(|uncompleted| uncompleted != id);
            }
            if !matches!(answer, Answered::Consented | Answered::Malformed) {
                self.pages.remove(&name);
            }
            let Open { required, fingerprint, .. } = *question;
            let is_confirmation = matches!(question.kind, OpenKind::Confirmation | OpenKind::Review(_));
            self.has_personal_answers |= !is_confirmation;
            let asked = self.questions.entry(name).or_default();
            // A review that a doubt has reopened approves the same thing as before. It keeps the earlier answer's runs,
            // so that a later change still drops exactly what depended on that answer.
            let earlier = asked.given.take().filter(|_| question.review().is_some());
            let (asked_in, run) = earlier.map_or((asked_in, self.run + 1), |earlier| (earlier.asked_in, earlier.run));
            asked.given =
                Some(Given { answer, required, is_confirmation, fingerprint, asked_in, run, has_counted: false });
            if let Some(review) = question.review() {
                asked.shown = Some(review.message());
            }
        }
        self.start_run();
        Ok(())
    }

    fn start_run(&mut self) {
        self.run += 1;
        if let Some(since) = self.expired_since.take() {
            self.drop_what_was_built_since(since);
        }
    }

    /// Called when an answer that came in the run `since` no longer counts. Drops the later answers, pages and memos,
    /// which may depend on it. Refusals, final answers and steps stay.
    fn drop_what_was_built_since(&mut self, since: Run) {
        for later in self.questions.values_mut().filter(|asked| asked.final_outcome.is_none()) {
            if later.given.take_if(|given| given.asked_in >= since && !given.answer.is_refusal()).is_some() {
                later.fell_in = Some(self.run);
            }
        }
        self.pages.retain(|_, page| page.opened_in < since);
        // The range leaves out the current run, which found the change and so never used the answer. If its memos were
        // dropped too, a question that quotes one of them would never stop changing.
        self.outdated_runs.push(since..self.run);
    }

    /// What ends the call before any code runs: a doubt that got no yes, or the refusal of a required question, whether
    /// or not that would be asked again.
    pub fn refusal(&self) -> Option<Cause> {
        if self.is_doubt_open {
            return Some(Cause::DoubtNotApproved);
        }
        self.questions.iter().find_map(|(name, asked)| {
            let given = asked.given.as_ref().filter(|given| given.required && given.answer.is_refusal())?;
            Some(Cause::Refused { question: name.clone(), answer: given.answer.clone() })
        })
    }

    /// Whether the audit has a record of the call's approval, or that it needed none.
    pub fn is_on_record(&self) -> bool {
        let is_approved = |asked: &Asked| {
            asked.counted_as.is_some() || asked.given.as_ref().is_some_and(|it| it.is_confirmation && it.has_counted)
        };
        self.is_allowed || self.questions.values().any(|asked| is_approved(asked))
    }

    /// Whether a grant has stood in for this question's answer.
    pub fn has_used_grant_for(&self, question: &str) -> bool {
        self.questions.get(question).is_some_and(|asked| asked.counted_as.is_some())
    }

    pub fn uncompleted_pages(&self) -> &[String] {
        &self.uncompleted_pages
    }

    /// Whether [`ran`](Self::ran) would be `Nothing`. It costs the same however many steps there are.
    pub fn has_run_nothing(&self) -> bool {
        !self.may_be_incomplete && self.steps.values().all(|done| done.is_memo)
    }

    /// Each step's name and, if that is known, whether it succeeded, in the order in which the steps were recorded.
    /// Memos are left out.
    pub fn steps(&self) -> Vec<(&String, Option<bool>)> {
        let mut steps: Vec<_> = self.steps.iter().filter(|(_, done)| !done.is_memo).collect();
        steps.sort_by_key(|(_, done)| done.position);
        steps.into_iter().map(|(name, done)| (name, done.has_succeeded())).collect()
    }

    /// A step's recorded value, as JSON.
    pub fn value_of(&self, step: &str) -> Option<&str> {
        self.steps.get(step)?.result.as_ref()?.as_deref().ok()
    }

    /// Whether a step has been dropped midway, or has said that it cannot tell what it did.
    pub fn has_unknown_steps(&self) -> bool {
        self.steps.values().any(|done| !done.is_memo && done.has_succeeded().is_none())
    }

    /// A question's message as it was last sent, if that is kept.
    pub fn shown(&self, question: &str) -> Option<&str> {
        self.questions.get(question)?.shown.as_deref()
    }

    pub fn ran(&self) -> Ran {
        if self.may_be_incomplete { Ran::AtLeast(self.recorded_steps().into()) } else { self.recorded_steps() }
    }

    fn recorded_steps(&self) -> Ran {
        let steps = self.steps();
        if steps.is_empty() {
            return Ran::Nothing;
        }
        let names = |finished: bool| {
            steps.iter().filter(|(_, outcome)| outcome.is_some() == finished).map(|(name, _)| (*name).clone()).collect()
        };
        Ran::Steps { finished: names(true), unfinished: names(false) }
    }
}
