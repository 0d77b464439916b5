//! When an answer counts, and when its question is asked again.

use serde_json::{Map, Value};

use super::{
    Asker, Asking, Finding, OpenPage, OpenQuestion, Replay, Standing, changes::covers_only_its_words, waits::wait,
};
use crate::{
    ask::{AnswerJson, Confirmation, Decode, InputRequest, Outcome, Question, QuestionKind, Source},
    ending::Cause,
    form::Invalid,
    json::{self, Digest, Hasher},
    log::{
        self,
        format::{Answered, CallEvent, FinalOutcome, Note, Open, OpenKind, WaitKind},
    },
};

const MOST_RETRIES: u32 = 3;
const CHANGED: &str = "Things have changed since you last answered, so please answer again.";
const CHANGED_SINCE_REVIEW: &str = "Note: things have changed since this was last approved, so it needs a new review.";

/// What the log's answer amounts to, now that the question has been made again.
enum Judgement<T> {
    /// The answer counts. Holds its value, and the same value as JSON.
    Counts(T, String),
    /// The answer is invalid for this reason, and the question is not asked again.
    Invalid(String),
    AwaitsCompletion,
    /// The question is put, with `remark` after its message and the previously `valid` fields filled in.
    Ask {
        remark: String,
        valid: Map<String, Value>,
    },
}

impl Replay {
    /// The outcome that stands even if the question has changed: a refusal, or an outcome that a step has made final. A
    /// resolver with such an outcome is not run again. A guard is run again, since it may always deny the call.
    pub fn final_outcome<T>(&mut self, asking: &Asking<'_, T>) -> Result<Option<Outcome<T>>, Cause> {
        let Some(asked) = self.memory.questions.get(asking.name) else { return Ok(None) };
        let question = || asking.name.to_owned();
        let refusal = asked.given.as_ref().map(|given| &given.answer).filter(|answer| answer.is_refusal());
        let outcome = match (&asked.final_outcome, refusal) {
            (Some(FinalOutcome::Accepted(json)), _) => {
                let value = serde_json::from_str(json).map_err(|error| error.to_string());
                let value = value.and_then(|value| (asking.decode)(AnswerJson(&value, asked.approvers())));
                Outcome::Accepted(value.map_err(|why| Cause::AnswerNoLongerFits { question: question(), why })?)
            }
            (Some(_), _) if asking.required => return Err(Cause::FinalUnanswered { question: question() }),
            (Some(FinalOutcome::Unsupported), _) => Outcome::Unsupported,
            (Some(FinalOutcome::Invalid(reason)), _) => Outcome::Invalid(reason.clone()),
            (None, None) => return Ok(None),
            (None, Some(answer)) if asking.required => {
                return Err(Cause::Refused { question: question(), answer: answer.clone() });
            }
            (None, Some(Answered::Cancelled)) => Outcome::Cancelled,
            (None, Some(Answered::TimedOut | Answered::Expired { .. })) => Outcome::TimedOut,
            (None, Some(Answered::Rejected { reason, .. } | Answered::PageRefused(reason))) => {
                Outcome::Rejected(reason.clone())
            }
            (None, Some(Answered::ClientError(message))) => Outcome::ClientError(message.clone()),
            (None, Some(_)) => Outcome::Declined,
        };
        self.outdate_memos_from_before(asking);
        Ok(Some(outcome))
    }

    pub fn ask<T>(&mut self, asking: &Asking<'_, T>, mut source: Source<T>) -> Result<Standing<T>, Cause> {
        if asking.asker == Asker::Handler {
            self.take_name(asking.name)?;
        }
        let mut fingerprint = Digest::default();
        if let Source::Ask(Ok(question)) = &mut source {
            fingerprint = self.identify_and_mask(question);
            if covers_only_its_words(asking, question) && self.is_final_for_another(asking.name, fingerprint) {
                self.reopen_changed(asking.name, question)?;
            }
        }
        if let Some(outcome) = self.final_outcome(asking)? {
            return Ok(Standing::Decided(outcome));
        }
        let mut question = match source {
            Source::Ask(question) => question.map_err(|why| asking.unaskable(why))?,
            Source::Ready(value) => {
                self.pass_over(asking);
                return Ok(Standing::Decided(Outcome::Accepted(value)));
            }
        };
        if covers_only_its_words(asking, &question) {
            self.handed_over
                .push(Note::Wording { question: asking.name.into(), message: question.message.clone() }.into());
        }
        if self.memory.pages.get(asking.name).is_some_and(|page| page.fingerprint != fingerprint) {
            self.memory.pages.remove(asking.name);
        }
        match self.judge(asking, &question, fingerprint)? {
            Judgement::Counts(value, json) => Ok(self.count(asking, &question, value, json)),
            Judgement::Invalid(reason) if asking.required => {
                Err(Cause::NoValidAnswer { question: asking.name.into(), reason })
            }
            Judgement::Invalid(reason) => {
                Ok(self.hand_over(asking, Outcome::Invalid(reason.clone()), FinalOutcome::Invalid(reason)))
            }
            Judgement::AwaitsCompletion => {
                let kind = OpenKind::Url { id: self.page_id(asking.name, fingerprint), consented: true };
                Ok(self.leave_open(asking, &question, fingerprint, kind, None))
            }
            Judgement::Ask { remark, valid } => {
                if let Some(excess) = self.setting.limits.excess(question.size(), self.log_bytes) {
                    return Err(asking.unaskable(format!("it {excess}")));
                }
                let reminder = self.reminder(asking.name);
                match question.confirmation() {
                    // A grant is ignored if this call may repeat another, since the person who gave it has not seen
                    // that warning.
                    Some(granted @ Confirmation { grant: Some(_), .. }) if self.memory.warning.is_none() => {
                        self.count_grant(asking, &question.message, granted, fingerprint)
                    }
                    Some(Confirmation { reviewers: Some(reviewers), .. }) => {
                        let change = reminder.or_else(|| (remark == CHANGED).then(|| CHANGED_SINCE_REVIEW.into()));
                        let review = self.review(asking, &question, reviewers, change)?;
                        Ok(self.leave_open(asking, &question, fingerprint, OpenKind::Review(review.into()), None))
                    }
                    _ => {
                        let remarks: Vec<_> =
                            reminder.into_iter().chain(Some(remark).filter(|it| !it.is_empty())).collect();
                        // The headline is no part of the fingerprint, so an answer counts however it was laid out.
                        if let Some(headlined) = self.setting.subject.headlined(&question.message) {
                            question.reword(headlined);
                        }
                        self.put(asking, &question, fingerprint, &remarks.join("\n\n"), &valid)
                    }
                }
            }
        }
    }

    /// Returns the fingerprint of the question with the call's secrets in it, and masks them in its message. So an
    /// answer counts on a replica that takes other arguments for secret, as it does after an upgrade.
    pub(super) fn identify_and_mask(&self, question: &mut Question) -> Digest {
        let subject = &self.setting.subject;
        if !subject.has_secrets() {
            return question.fingerprint();
        }
        let shown = subject.mask(&question.message).into_owned();
        question.message = subject.unmask_question(&question.message);
        let fingerprint = question.fingerprint();
        question.reword(shown);
        fingerprint
    }

    /// A question or a wait whose future is dropped, as in a `select!`, no longer holds the round.
    pub fn withdraw(&mut self, name: &str) {
        if self.is_live() {
            self.open.retain(|question| question.open.name != name);
            self.waits.retain(|wait| wait.name != name);
        }
    }

    /// Handles a question whose value is now known without asking. An earlier yes to a confirmation approved other
    /// facts, so it is dropped as if the question had changed. Two kinds of answer are kept: a guard's, which gave the
    /// handler no value, and a form's, which may be known now only because it was saved.
    fn pass_over<T>(&mut self, asking: &Asking<'_, T>) {
        self.memory.pages.remove(asking.name);
        let given = self.memory.questions.get(asking.name).and_then(|asked| asked.given.as_ref());
        if asking.asker != Asker::Guard && given.is_some_and(|given| given.is_confirmation) {
            self.findings.push(Finding::Stale(asking.name.into()));
            self.record(CallEvent::Reopened { name: asking.name.into(), changed: true });
        }
        self.outdate_memos_of_its_fall(asking.name);
    }

    fn judge<T>(
        &mut self,
        asking: &Asking<'_, T>,
        question: &Question,
        fingerprint: Digest,
    ) -> Result<Judgement<T>, Cause> {
        let name = asking.name;
        let ask = |remark: &str| Judgement::Ask { remark: remark.into(), valid: Map::new() };
        let Some(asked) = self.memory.questions.get(name) else { return Ok(ask("")) };
        let Some(given) = &asked.given else { return Ok(ask("")) };
        if given.fingerprint != fingerprint {
            self.reopen_changed(name, question)?;
            return Ok(ask(CHANGED));
        }
        let (Invalid { reason, valid }, can_retry) = match &given.answer {
            Answered::Consented if self.memory.pages.contains_key(name) => return Ok(Judgement::AwaitsCompletion),
            // The page that the client agreed to open has closed since.
            Answered::Consented => return Ok(ask("")),
            Answered::Accepted(content) => match self.interpret(question, content, asking.decode) {
                Ok((value, json)) => return Ok(Judgement::Counts(value, json)),
                // The first completion of a URL question wins, so there is no second try.
                Err(invalid) => (invalid, !matches!(question.kind, QuestionKind::Url(_))),
            },
            Answered::Approved { approvers, .. } => {
                let facts = question.confirmation().map_or(&Value::Null, |confirmation| &confirmation.facts);
                let value = (asking.decode)(AnswerJson(facts, approvers));
                let value = value.map_err(|why| Cause::AnswerNoLongerFits { question: name.into(), why })?;
                return Ok(Judgement::Counts(value, json::text(facts)));
            }
            _ => (Invalid { reason: "`action` must be accept, decline or cancel".into(), valid: Map::new() }, true),
        };
        if given.run == self.memory.run {
            self.findings.push(Finding::Invalid(name.into()));
        }
        if !can_retry || asked.retries >= MOST_RETRIES {
            return Ok(Judgement::Invalid(reason));
        }
        self.record(CallEvent::Reopened { name: name.into(), changed: false });
        Ok(Judgement::Ask { remark: format!("That answer could not be used: {reason}."), valid })
    }

    /// The answer's value, and that value as JSON.
    fn interpret<T>(&self, question: &Question, content: &str, decode: Decode<T>) -> Result<(T, String), Invalid> {
        let value =
            question.interpret(serde_json::from_str(content).unwrap_or_default(), self.setting.client.version)?;
        match decode(AnswerJson(&value, &[])) {
            Ok(decoded) => Ok((decoded, json::text(&value))),
            Err(reason) => {
                let mut valid = match (value, &question.kind) {
                    (Value::Object(fields), QuestionKind::Form { .. }) => fields,
                    _ => Map::new(),
                };
                valid.retain(|field, _| !reason.starts_with(&format!("`{field}`")));
                Err(Invalid { reason, valid })
            }
        }
    }

    /// Leaves the question open for the client. If the client cannot be asked it, the result is the fallback,
    /// `Unsupported`, or the end of the call.
    fn put<T>(
        &mut self,
        asking: &Asking<'_, T>,
        question: &Question,
        fingerprint: Digest,
        remark: &str,
        valid: &Map<String, Value>,
    ) -> Result<Standing<T>, Cause> {
        let kind = match question.kind {
            QuestionKind::Form { .. } => OpenKind::Form,
            QuestionKind::Confirmation(_) => OpenKind::Confirmation,
            QuestionKind::Url(_) => OpenKind::Url { id: self.page_id(asking.name, fingerprint), consented: false },
            QuestionKind::Sampling(_) | QuestionKind::Roots | QuestionKind::Raw(..) => OpenKind::Request,
        };
        let (client, capability) = (&self.setting.client, question.capability());
        let page_id = if let OpenKind::Url { id, .. } = &kind { id.as_str() } else { "" };
        let request = question.request(client.version, page_id, remark, valid).map_err(|why| asking.unaskable(why))?;
        let declared = client.capabilities.contains(&capability);
        match (request.filter(|_| declared), &question.fallback) {
            (Some(_), _) if !page_id.is_empty() && !client.may_open_pages => Err(asking.unaskable(
                "the call has no principal, so nobody could be trusted to complete a URL question (see \
                 `ServerBuilder::allow_anonymous_url_completion`)",
            )),
            (Some(request), _) => Ok(self.leave_open(asking, question, fingerprint, kind, Some(request))),
            (None, Some(fallback)) => {
                let value = (asking.decode)(AnswerJson(fallback, &[]))
                    .map_err(|why| asking.unaskable(format!("its fallback is unreadable ({why})")))?;
                Ok(self.hand_over(asking, Outcome::Accepted(value), FinalOutcome::Accepted(json::text(fallback))))
            }
            (None, None) if asking.required => {
                Err(Cause::Unsupported { question: asking.name.into(), capability, declared })
            }
            (None, None) => Ok(self.hand_over(asking, Outcome::Unsupported, FinalOutcome::Unsupported)),
        }
    }

    /// A page keeps its id while it stays open. A new page gets an id that the call has never used, so that no earlier
    /// completion can count for it.
    fn page_id(&self, name: &str, fingerprint: Digest) -> String {
        if let Some(page) = self.memory.pages.get(name) {
            return page.id.clone();
        }
        let mut hasher = Hasher::keyed("url", &self.setting.seed);
        hasher.part(name).part(fingerprint);
        // After a doubt, the log may have lost a page's id while its completion survives. The branch keeps that id from
        // being derived again.
        if let Some(branch) = self.memory.branch {
            hasher.part(branch.to_le_bytes());
        }
        loop {
            let id = log::printable(&hasher.finish());
            if !self.memory.used_page_ids.contains(&id) {
                return id;
            }
            hasher.part("again");
        }
    }

    fn leave_open<T>(
        &mut self,
        asking: &Asking<'_, T>,
        question: &Question,
        fingerprint: Digest,
        kind: OpenKind,
        request: Option<InputRequest>,
    ) -> Standing<T> {
        let page = match &kind {
            OpenKind::Url { id, consented } => Some(OpenPage {
                id: id.clone(),
                message: question.message.clone(),
                is_consented: *consented,
                within: question.within,
            }),
            _ => None,
        };
        let open = Open { name: asking.name.into(), kind, required: asking.required, fingerprint };
        // A review has its deadline in its terms.
        let within = question.within.filter(|_| open.review().is_none());
        let deadline = within.map(|time| wait(asking.name, WaitKind::Question, Some(time)));
        // Most rounds ask one question, and a vector would take room for four.
        self.open.reserve_exact(usize::from(self.open.is_empty()));
        self.open.push(OpenQuestion { open, request, page, deadline });
        Standing::Open
    }

    pub(super) fn hand_over<T>(
        &mut self,
        asking: &Asking<'_, T>,
        outcome: Outcome<T>,
        final_value: FinalOutcome,
    ) -> Standing<T> {
        self.handed_over.push(CallEvent::MadeFinal { name: asking.name.into(), outcome: final_value }.into());
        self.outdate_memos_from_before(asking);
        Standing::Decided(outcome)
    }

    /// Outdates the memos that may have been made from an earlier outcome of this question.
    pub(super) fn outdate_memos_from_before<T>(&mut self, asking: &Asking<'_, T>) {
        let Some(asked) = self.memory.questions.get(asking.name) else { return };
        if let (Asker::Resolver, Some(given)) = (asking.asker, &asked.given) {
            self.resolved_in = self.resolved_in.max(given.run);
        }
        self.outdate_memos_of_its_fall(asking.name);
    }

    /// If this question lost its answer because another question changed, outdates the memos of the run in which that
    /// happened. That run may have used the answer before it found the change.
    fn outdate_memos_of_its_fall(&mut self, name: &str) {
        let fell_in = self.memory.questions.get(name).and_then(|asked| asked.fell_in);
        self.outdated_from_here.extend(fell_in.map(|run| run..run + 1));
    }
}
