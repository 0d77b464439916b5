//! What has to happen, once, between an answer's counting and its being handed over: its audit record, and
//! any grant that came with it. And what observers are told of answers.

use serde_json::Value;

use super::{Asking, Memory, Replay, Standing};
use crate::{
    ask::{AnswerJson, Confirmation, Outcome, Question, QuestionKind, Remembering},
    ending::Cause,
    json::{self, Digest, Hasher},
    log::format::{Answered, CallEvent, Note, Settlement},
};

/// What a round has made of the answer to a question, by its name.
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
    settlement: Option<String>,
    /// Sets it apart from the call's other receipts, and is the same for whoever takes the round over.
    pub distinction: Digest,
    pub message: String,
    pub facts: Value,
    /// What was filled in. A URL's completion may be a secret, and a sample is no person's, so those have none.
    pub fields: Option<Value>,
    pub basis: Basis,
}

#[derive(Debug)]
pub enum Basis {
    Answer,
    /// With the offer not to ask again, if it was taken.
    Confirmation(Option<Remembering>),
    Review {
        number: u64,
        approvers: Vec<String>,
    },
    /// By its id.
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

impl Memory {
    /// A lost branch may have had another answer in the same run.
    fn distinction(&self, question: &str, origin: impl AsRef<[u8]>) -> Digest {
        Hasher::new("receipt").part(question).part(origin).part(self.branch.unwrap_or(0).to_le_bytes()).finish()
    }

    /// Those that came with the last claim. Reviewers' are recorded as they are made.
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

    /// Of a question that has an answer.
    fn receipt(&self, question: &str, basis: Basis) -> Receipt {
        let asked = &self.questions[question];
        let given = asked.given.as_ref().expect("it has an answer");
        let (basis, origin) = match &given.answer {
            Answered::Approved { review, approvers } => {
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
            settlement: None,
            distinction: self.distinction(question, origin),
            message: String::new(),
            facts: Value::Null,
            fields: None,
            basis,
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
            _ => None,
        };
        if given.has_counted || (!self.setting.is_audited && offer.is_none()) {
            if given.run == self.memory.run && !given.has_counted {
                self.findings.push(Finding::Counted(asking.name.into()));
            }
            return self.hand_over(asking, Outcome::Accepted(value), Settlement::Accepted(json));
        }
        let interpreted = || serde_json::from_str(&json).unwrap_or_default();
        let mut receipt = match &question.kind {
            QuestionKind::Confirmation(confirmation) => Receipt {
                facts: confirmation.facts.clone(),
                fields: confirmation.fields_in(&interpreted()),
                ..self.memory.receipt(asking.name, Basis::Confirmation(offer.cloned()))
            },
            QuestionKind::Form { .. } => {
                Receipt { fields: Some(interpreted()), ..self.memory.receipt(asking.name, Basis::Answer) }
            }
            _ => self.memory.receipt(asking.name, Basis::Answer),
        };
        // The replica that asked had no sink, and so did not keep the text.
        if receipt.message.is_empty() {
            receipt.message.clone_from(&question.message);
        }
        receipt.settlement = Some(json);
        self.outdate_memos_from_before(asking);
        Standing::Counting(value, receipt.into())
    }

    /// A grant stands in for the answer, in each round that still finds it, until a step makes that final.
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
            return Ok(self.hand_over(asking, Outcome::Accepted(value), Settlement::Accepted(json::text(facts))));
        }
        let basis = Basis::Grant(grant.clone().expect("a grant covers it"));
        let receipt = Receipt {
            settlement: Some(json::text(facts)),
            message: message.into(),
            facts: facts.clone(),
            ..self.memory.bare_receipt(asking.name, fingerprint, fingerprint, basis)
        };
        self.outdate_memos_from_before(asking);
        Ok(Standing::Counting(value, receipt.into()))
    }

    /// Those of the approvals that let a call in doubt go on, and that no code will ask for: the yes to the
    /// engine's own question, and new reviews of what a step has made final.
    pub fn receipts_for_going_on(&self) -> Vec<Receipt> {
        let memory = &self.memory;
        let is_new = |name: &&String| memory.questions.get(*name).is_none_or(|asked| asked.counted_as.is_none());
        let doubt = memory.doubt_answer.iter().map(|(name, ..)| name).filter(is_new);
        let reviews = memory.questions.iter().filter_map(|(name, asked)| {
            let Some(Settlement::Accepted(facts)) = &asked.settled else { return None };
            asked.given.as_ref().filter(|given| !given.has_counted && given.answer.is_of_reviewers())?;
            let facts = serde_json::from_str(facts).unwrap_or_default();
            Some(Receipt { facts, ..memory.receipt(name, Basis::Answer) })
        });
        doubt.map(|name| memory.bare_receipt(name, [0; 16], "", Basis::Doubt)).chain(reviews).collect()
    }

    /// The receipt has been dealt with, so no later round does that again, and a step can make its answer final.
    pub fn acknowledge(&mut self, Receipt { question, fingerprint, settlement, basis, .. }: Receipt) {
        let finding = if matches!(basis, Basis::Grant(_)) { Finding::Remembered } else { Finding::Counted };
        self.findings.push(finding(question.clone()));
        if let Some(json) = settlement {
            let settled = CallEvent::Settled { name: question.clone(), outcome: Settlement::Accepted(json) };
            self.handed_over.push(settled.into());
        }
        self.record(Note::Counted { question, fingerprint });
    }

    /// A question may be worded otherwise by the time that its answer counts, and the record needs what was shown.
    pub(super) fn keep_messages(&mut self) {
        let shown = self.open.iter_mut().filter_map(|question| {
            let message = question.request.as_mut()?.message_mut()?.clone();
            Some(Note::Shown { question: question.open.name.clone(), message })
        });
        shown.collect::<Vec<_>>().into_iter().for_each(|note| self.record(note));
    }

    pub fn take_findings(&mut self) -> Vec<Finding> {
        std::mem::take(&mut self.findings)
    }
}
