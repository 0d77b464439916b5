//! Receipts and findings. A receipt describes what must be done once before an answer that counts is handed over:
//! sending its audit record, and storing any grant that came with it. A finding tells observers what became of an
//! answer.

use serde_json::Value;

use super::{Asking, InPlaceQuestion, Memory, Replay, Suspension};
use crate::{
    ask::{AnswerJson, Confirmation, Outcome, Question, QuestionKind, Remembering},
    ending::Cause,
    json::{self, Digest, Hasher},
    log::format::{Answered, CallEvent, FinalOutcome, Note, Open},
    protocol::Capability,
};

#[derive(Debug)]
pub enum Standing<T> {
    Decided(Outcome<T>),
    /// The answer counts, but the runner must deal with the receipt before it hands the value over.
    Counting(T, Box<Receipt>),
    Open,
}

/// What a round has made of an answer. Each variant holds the question's name.
#[derive(Debug, PartialEq)]
pub enum Finding {
    Counted(String),
    Stale(String),
    Invalid(String),
    Remembered(String),
}

#[derive(Debug)]
pub struct Receipt {
    pub question: String,
    fingerprint: Digest,
    /// The value as JSON, unless a step has made it final already.
    final_value: Option<String>,
    /// Tells this receipt from the call's others. A replica that takes the round over derives the same digest, and so
    /// the same id for the audit record.
    pub distinction: Digest,
    pub message: String,
    pub facts: Value,
    /// The fields that a person filled in. They are left out for a URL's completion, which may be a secret, and for
    /// sampling and roots, which no person answers.
    pub fields: Option<Value>,
    pub basis: Basis,
    /// The offer not to ask again, if it was taken.
    pub taken_offer: Option<Remembering>,
}

#[derive(Debug)]
pub enum Basis {
    Answer,
    Confirmation,
    Review {
        number: u64,
        approvers: Vec<String>,
    },
    /// A grant stood in for the answer. Holds the grant's id.
    Grant(String),
    /// The yes to the engine's own question, whose message is not stored.
    Doubt,
}

/// A client's or a page's refusal, for the audit.
pub struct Refused {
    pub question: String,
    pub answer: Answered,
    pub message: Option<String>,
    pub distinction: Digest,
}

/// What a person has filled in, in a client's whole result.
fn fields_of(mut result: Value) -> Option<Value> {
    result.get_mut("content").map(Value::take)
}

impl Memory {
    /// The branch is part of the digest, because a branch that the store lost may have had another answer in the same
    /// run.
    fn distinction(&self, question: &str, origin: impl AsRef<[u8]>) -> Digest {
        Hasher::new("receipt").part(question).part(origin).part(self.branch.unwrap_or(0).to_le_bytes()).finish()
    }

    /// The refusals that came with the last claim. Reviewers' refusals are left out, since those are audited when they
    /// are made.
    pub fn new_refusals(&self) -> Vec<Refused> {
        let given = self.questions.iter().filter_map(|(name, asked)| Some((name, asked.given.as_ref()?)));
        let refusals = given.map(|(name, given)| (name, &given.answer, given.run));
        let refusals = refusals.filter(|(_, answer, _)| answer.is_refusal() && !answer.is_of_reviewers());
        let of_doubt = self.doubt_answer.iter().filter(|(_, answer, _)| !answer.is_yes());
        let refusals = refusals.chain(of_doubt.map(|(name, answer, run)| (name, answer, *run)));
        let describe = |(name, answer, run): (&String, &Answered, u32)| Refused {
            question: name.clone(),
            answer: answer.clone(),
            message: self.shown(name).map(Into::into),
            distinction: self.distinction(name, run.to_le_bytes()),
        };
        refusals.filter(|(.., run)| *run == self.run).map(describe).collect()
    }

    /// The receipt for a question, which must have an answer.
    fn receipt(&self, question: &str, basis: Basis) -> Receipt {
        let asked = &self.questions[question];
        let given = asked.given.as_ref().expect("it has an answer");
        let (basis, origin) = match &given.answer {
            Answered::Approved { review, approvers, .. } => {
                (Basis::Review { number: *review, approvers: approvers.clone() }, *review)
            }
            _ => (basis, given.run.into()),
        };
        let message = asked.shown.clone().unwrap_or_default();
        Receipt { message, ..self.bare_receipt(question, given.fingerprint, origin.to_le_bytes(), basis) }
    }

    fn bare_receipt(&self, question: &str, fingerprint: Digest, origin: impl AsRef<[u8]>, basis: Basis) -> Receipt {
        Receipt {
            question: question.into(),
            fingerprint,
            final_value: None,
            distinction: self.distinction(question, origin),
            message: String::new(),
            facts: Value::Null,
            fields: None,
            basis,
            taken_offer: None,
        }
    }
}

impl Replay {
    /// The question's answer counts, and `json` is its value.
    pub(super) fn count<T>(
        &mut self,
        asking: &Asking<'_, T>,
        question: &Question,
        value: T,
        json: String,
    ) -> Standing<T> {
        let given = self.memory.questions[asking.name].given.as_ref().expect("it has an answer");
        let offer = match (question.confirmation(), &given.answer) {
            (Some(confirmation), Answered::Accepted(content)) => confirmation.offer_taken_by(content),
            (Some(confirmation), Answered::Approved { taken_offer: Some(taken), .. }) => {
                confirmation.offer.as_ref().filter(|offer| offer.to_stored() == *taken)
            }
            _ => None,
        };
        if given.has_counted || (!self.setting.is_audited && offer.is_none()) {
            if given.run == self.memory.run && !given.has_counted {
                self.findings.push(Finding::Counted(asking.name.into()));
            }
            return self.hand_over(asking, Outcome::Accepted(value), FinalOutcome::Accepted(json));
        }
        let interpreted = || serde_json::from_str::<Value>(&json).unwrap_or_default();
        let mut receipt = match &question.kind {
            QuestionKind::Confirmation(confirmation) => Receipt {
                facts: confirmation.facts.clone(),
                fields: confirmation.fields_in(&interpreted()),
                taken_offer: offer.cloned(),
                ..self.memory.receipt(asking.name, Basis::Confirmation)
            },
            QuestionKind::Form { .. } => {
                Receipt { fields: Some(interpreted()), ..self.memory.receipt(asking.name, Basis::Answer) }
            }
            QuestionKind::Raw(Capability::Form, _) => {
                Receipt { fields: fields_of(interpreted()), ..self.memory.receipt(asking.name, Basis::Answer) }
            }
            _ => self.memory.receipt(asking.name, Basis::Answer),
        };
        // The message is empty if the replica that asked had no audit sink, and so did not store it.
        if receipt.message.is_empty() {
            receipt.message.clone_from(&question.message);
        }
        receipt.final_value = Some(json);
        self.outdate_memos_from_before(asking);
        Standing::Counting(value, self.without_secrets(receipt).into())
    }

    /// What the audit is told of the answer to a question that was asked in place.
    pub fn receipt_in_place(&self, asked: &InPlaceQuestion, answer: &Answered) -> Result<Receipt, Box<Refused>> {
        let (Open { name, fingerprint, .. }, message) = (&asked.open, asked.message.clone());
        let receipt = self.memory.bare_receipt(name, *fingerprint, self.setting.attempt.to_le_bytes(), Basis::Answer);
        let Answered::Accepted(result) = answer else {
            let (question, message) = (name.clone(), Some(message).filter(|message| !message.is_empty()));
            return Err(Box::new(Refused {
                question,
                answer: answer.clone(),
                message,
                distinction: receipt.distinction,
            }));
        };
        let fields = serde_json::from_str(result).ok().filter(|_| asked.is_form).and_then(fields_of);
        Ok(self.without_secrets(Receipt { message, fields, ..receipt }))
    }

    /// Masks the call's secrets in what goes to the audit. The settlement keeps them, since the handler gets it.
    fn without_secrets(&self, receipt: Receipt) -> Receipt {
        let scrub = |value| self.setting.subject.scrub(value);
        Receipt { facts: scrub(receipt.facts), fields: receipt.fields.map(scrub), ..receipt }
    }

    /// Lets a grant stand in for the answer. Each round must find the grant again, until a step makes the answer final.
    pub(super) fn count_grant<T>(
        &mut self,
        asking: &Asking<'_, T>,
        message: &str,
        Confirmation { facts, grant, .. }: &Confirmation,
        fingerprint: Digest,
    ) -> Result<Standing<T>, Cause> {
        let value = (asking.decode)(AnswerJson(facts, &[]))
            .map_err(|why| asking.unaskable(format!("its facts are unreadable ({why})")))?;
        if self.memory.questions.get(asking.name).is_some_and(|asked| asked.counted_as == Some(fingerprint)) {
            return Ok(self.hand_over(asking, Outcome::Accepted(value), FinalOutcome::Accepted(json::text(facts))));
        }
        let basis = Basis::Grant(grant.clone().expect("a grant covers it"));
        let receipt = Receipt {
            final_value: Some(json::text(facts)),
            message: message.into(),
            facts: facts.clone(),
            ..self.memory.bare_receipt(asking.name, fingerprint, fingerprint, basis)
        };
        self.outdate_memos_from_before(asking);
        Ok(Standing::Counting(value, self.without_secrets(receipt).into()))
    }

    /// The receipts for approvals that let a call in doubt go on, and that the handler will never ask for. These are
    /// the yes to the engine's own question, and the renewed reviews of answers that a step has already made final.
    pub fn receipts_for_going_on(&self) -> Vec<Receipt> {
        let memory = &self.memory;
        let is_new = |name: &&String| memory.questions.get(*name).is_none_or(|asked| asked.counted_as.is_none());
        let doubt = memory.doubt_answer.iter().map(|(name, ..)| name).filter(is_new);
        let reviews = memory.questions.iter().filter_map(|(name, asked)| {
            let Some(FinalOutcome::Accepted(facts)) = &asked.final_outcome else { return None };
            asked.given.as_ref().filter(|given| !given.has_counted && given.answer.is_of_reviewers())?;
            let facts = serde_json::from_str(facts).unwrap_or_default();
            Some(self.without_secrets(Receipt { facts, ..memory.receipt(name, Basis::Answer) }))
        });
        doubt.map(|name| memory.bare_receipt(name, [0; 16], "", Basis::Doubt)).chain(reviews).collect()
    }

    /// Records that the receipt has been dealt with, so that no later round repeats the work. The next step makes its
    /// answer final.
    pub fn acknowledge(&mut self, Receipt { question, fingerprint, final_value, basis, .. }: Receipt) {
        let finding = if matches!(basis, Basis::Grant(_)) { Finding::Remembered } else { Finding::Counted };
        self.findings.push(finding(question.clone()));
        if let Some(json) = final_value {
            let made_final = CallEvent::MadeFinal { name: question.clone(), outcome: FinalOutcome::Accepted(json) };
            self.handed_over.push(made_final.into());
        }
        self.record(Note::Counted { question, fingerprint });
    }

    /// Records that the audit knows of the call, which has needed no approval.
    pub fn acknowledge_allowance(&mut self) {
        self.record(Note::Allowed);
    }

    /// Stores the open questions' messages. The audit record needs the text that was shown, and a question may be
    /// worded differently by the time that its answer counts.
    pub(super) fn keep_messages(&mut self, questions: &Suspension) {
        let is_audited = self.setting.is_audited;
        for (question, request) in questions.requests.iter().filter(|_| is_audited) {
            if let Some(message) = request.message() {
                self.record(Note::Shown { question: question.clone(), message: message.into() });
            }
        }
    }

    pub fn take_findings(&mut self) -> Vec<Finding> {
        std::mem::take(&mut self.findings)
    }
}
