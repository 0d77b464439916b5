//! When an answer counts, and when its question is asked again.

use std::future::pending;

use rmcp::model::ErrorCode;
use serde_json::{Map, Value, json};

use super::{OpenQuestion, Progress, Round, step::IN_STEP};
use crate::{
    ask::{AnswerJson, Answerable, Elicit, Outcome, Question, QuestionKind, Source},
    error::{Failure, Result},
    form::Invalid,
    item::Item,
    json::{self, Digest, Hasher},
    log::{
        self,
        format::{Answered, CallEvent, Open, OpenKind, Settlement},
    },
    protocol::Capability,
};

const MOST_REPEATS: u32 = 3;
const CHANGED: &str = "Things have changed since you last answered, so please answer again.";

type Decode<T> = fn(AnswerJson<'_>) -> Result<T, String>;

/// What the log's answer amounts to, now that the question has been made again.
enum Review<T> {
    Counts(Outcome<T>, Settlement),
    AwaitsCompletion,
    Ask { remark: String, valid: Map<String, Value> },
}

impl Round {
    /// A question from the handler itself.
    pub async fn ask<T: Answerable>(
        &self,
        name: String,
        elicit: Elicit<T>,
        required: bool,
        in_resolver: bool,
    ) -> Result<Outcome<T>> {
        if in_resolver || IN_STEP.try_with(|attempt| *attempt == self.attempt).unwrap_or(false) {
            let failure = Failure::new(format!(
                "The question `{name}` of {} is asked inside a resolver, step or memo, which cannot be suspended. \
                 Ask before the step, or return an `Elicit` from the resolver.",
                self.call.endpoint.item
            ));
            return Err(self.end(failure).into_error());
        }
        let named = self.take_name(&mut self.progress.lock(), &name);
        let outcome = named.and_then(|()| match (self.recall(&name, required, T::decode)?, elicit.0) {
            (Some(outcome), _) => Ok(Some(outcome)),
            (None, Source::Ready(value)) => Ok(Some(Outcome::Accepted(value))),
            (None, Source::Ask(question)) => self.settle(&name, question, required, T::decode),
        });
        let _open = match outcome {
            Ok(Some(outcome)) => return Ok(outcome),
            Ok(None) => Some(Withdraw(self, &name)),
            Err(failure) if self.progress.lock().closed => return Err(failure.into_error()),
            Err(failure) => {
                self.end(failure);
                None
            }
        };
        pending().await
    }

    /// An outcome that is final, and so needs no question.
    pub(super) fn recall<T>(
        &self,
        name: &str,
        required: bool,
        decode: Decode<T>,
    ) -> Result<Option<Outcome<T>>, Failure> {
        let item = &self.call.endpoint.item;
        let progress = self.progress.lock();
        let Some(asked) = progress.memory.questions.get(name) else { return Ok(None) };
        let refusal = asked.given.as_ref().map(|given| &given.answer).filter(|answer| answer.is_refusal());
        let outcome = match (&asked.settled, refusal) {
            (Some(Settlement::Accepted(value)), _) => {
                let value = serde_json::from_str(value).map_err(|error| error.to_string());
                Outcome::Accepted(value.and_then(|value| decode(AnswerJson(&value))).map_err(|why| {
                    Failure::new(format!(
                        "The recorded answer to `{name}` no longer fits its type ({why}). If {item} has changed, \
                         give it a new `revision`."
                    ))
                })?)
            }
            (Some(_), _) if required => {
                return Err(Failure::new(format!("The question `{name}` of {item} has no answer.")));
            }
            (Some(Settlement::Unsupported), _) => Outcome::Unsupported,
            (Some(Settlement::Invalid(reason)), _) => Outcome::Invalid(reason.clone()),
            (None, None) => return Ok(None),
            (None, Some(refusal)) if required => return Err(refused(item, name, refusal)),
            (None, Some(Answered::Cancelled)) => Outcome::Cancelled,
            (None, Some(Answered::TimedOut)) => Outcome::TimedOut,
            (None, Some(Answered::ClientError(message))) => Outcome::ClientError(message.clone()),
            (None, Some(_)) => Outcome::Declined,
        };
        Ok(Some(outcome))
    }

    /// The outcome of a question that is not final, or `None` if it is now open.
    pub(super) fn settle<T>(
        &self,
        name: &str,
        question: Result<Box<Question>, String>,
        required: bool,
        decode: Decode<T>,
    ) -> Result<Option<Outcome<T>>, Failure> {
        let (call, item) = (&self.call, &self.call.endpoint.item);
        let unaskable = |why: String| Failure::new(format!("The question `{name}` of {item} cannot be asked: {why}."));
        if call.depth > 0 {
            return Err(unaskable("a resource that is read through `Context::read_resource` cannot ask".into()));
        }
        let question = question.map_err(unaskable)?;
        let fingerprint = question.fingerprint();
        let progress = &mut *self.progress.lock();
        let review = self.review(progress, name, &question, fingerprint, decode)?;
        let (outcome, settlement) = match review {
            Review::Counts(Outcome::Invalid(reason), _) if required => {
                return Err(Failure::new(format!(
                    "The question `{name}` got no valid answer, so {item} stopped: {reason}."
                )));
            }
            Review::Counts(outcome, settlement) => (outcome, settlement),
            Review::AwaitsCompletion => {
                let kind = OpenKind::Url { id: self.url_id(name, fingerprint), consented: true };
                progress.leave_open(Open { name: name.into(), kind, required, fingerprint }, None, &question);
                return Ok(None);
            }
            Review::Ask { remark, valid } => {
                if let Some(excess) = call.replica.limits.excess(question.size(), progress.log_bytes) {
                    return Err(unaskable(format!("it {excess}")));
                }
                let kind = match question.kind {
                    QuestionKind::Form { .. } => OpenKind::Form,
                    QuestionKind::Confirmation { .. } => OpenKind::Confirmation,
                    QuestionKind::Url(_) => OpenKind::Url { id: self.url_id(name, fingerprint), consented: false },
                    QuestionKind::Sampling(_) | QuestionKind::Roots => OpenKind::Request,
                };
                let url_id = if let OpenKind::Url { id, .. } = &kind { id.as_str() } else { "" };
                let capable = call.replica.supports(&call.request, question.capability());
                let request = question.request(call.request.version, url_id, &remark, &valid).map_err(unaskable)?;
                match (request.filter(|_| capable), &question.fallback) {
                    (Some(_), _)
                        if !url_id.is_empty() && call.request.principal.is_none() && !call.replica.anonymous_urls =>
                    {
                        return Err(unaskable(
                            "the call has no principal, so nobody could be trusted to complete a URL question \
                             (see `ServerBuilder::allow_anonymous_url_completion`)"
                                .into(),
                        ));
                    }
                    (Some(request), _) => {
                        progress.leave_open(
                            Open { name: name.into(), kind, required, fingerprint },
                            Some(request),
                            &question,
                        );
                        return Ok(None);
                    }
                    (None, Some(fallback)) => {
                        let value = decode(AnswerJson(fallback))
                            .map_err(|why| unaskable(format!("its fallback is unreadable ({why})")))?;
                        (Outcome::Accepted(value), Settlement::Accepted(json::text(fallback)))
                    }
                    (None, None) if required => return Err(self.unsupported(name, question.capability(), capable)),
                    (None, None) => (Outcome::Unsupported, Settlement::Unsupported),
                }
            }
        };
        progress.handed_over.push((name.into(), settlement));
        Ok(Some(outcome))
    }

    fn review<T>(
        &self,
        progress: &mut Progress,
        name: &str,
        question: &Question,
        fingerprint: Digest,
        decode: Decode<T>,
    ) -> Result<Review<T>, Failure> {
        let Some((asked, given)) =
            progress.memory.questions.get(name).and_then(|asked| Some((asked, asked.given.as_ref()?)))
        else {
            return Ok(Review::Ask { remark: String::new(), valid: Map::new() });
        };
        if given.fingerprint != fingerprint {
            if asked.changes >= question.max_changes {
                return Err(Failure::new(format!(
                    "The question `{name}` changed after it was answered, more often than the {} times that it may, \
                     so {} stopped. If only its wording changes, its author can pin it with `Elicit::pinned_to`.",
                    question.max_changes, self.call.endpoint.item
                )));
            }
            self.record(progress, CallEvent::Reopened { name: name.into(), changed: true });
            return Ok(Review::Ask { remark: CHANGED.into(), valid: Map::new() });
        }
        let (Invalid { reason, valid }, can_repeat) = match &given.answer {
            Answered::Consented => return Ok(Review::AwaitsCompletion),
            Answered::Accepted(content) => match self.interpret(question, content, decode) {
                Ok((value, json)) => return Ok(Review::Counts(Outcome::Accepted(value), Settlement::Accepted(json))),
                // The first completion of a URL question wins, so there is no second try.
                Err(invalid) => (invalid, !matches!(question.kind, QuestionKind::Url(_))),
            },
            _ => (Invalid { reason: "`action` must be accept, decline or cancel".into(), valid: Map::new() }, true),
        };
        if !can_repeat || asked.repeats >= MOST_REPEATS {
            return Ok(Review::Counts(Outcome::Invalid(reason.clone()), Settlement::Invalid(reason)));
        }
        self.record(progress, CallEvent::Reopened { name: name.into(), changed: false });
        Ok(Review::Ask { remark: format!("That answer could not be used: {reason}."), valid })
    }

    fn interpret<T>(&self, question: &Question, content: &str, decode: Decode<T>) -> Result<(T, String), Invalid> {
        let value = question.interpret(serde_json::from_str(content).unwrap_or_default(), self.call.request.version)?;
        match decode(AnswerJson(&value)) {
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

    /// The same in every round. A question that has changed gets another, so that completing
    /// "Pay 10" cannot count for "Pay 5000".
    fn url_id(&self, name: &str, fingerprint: Digest) -> String {
        log::printable(&Hasher::keyed("url", &self.id.seed).part(name).part(fingerprint).finish())
    }

    fn unsupported(&self, name: &str, capability: Capability, capable: bool) -> Failure {
        let (item, version) = (&self.call.endpoint.item, self.call.request.version);
        let lack = match capable {
            true => format!("its form has a required multi-select, which elicitation on protocol {version} lacks"),
            false => format!("this client does not support {} on protocol {version}", capability.name()),
        };
        let failure = Failure::new(format!(
            "Cannot go on with {item}: it needs an answer to `{name}`, and {lack}. Trying again will not help; \
             tell the user to use a client that has it."
        ));
        match version.is_legacy() {
            true => failure,
            false => failure
                .code(ErrorCode::MISSING_REQUIRED_CLIENT_CAPABILITY)
                .data(json!({"requiredCapabilities": capability.declaration()})),
        }
    }
}

impl Progress {
    fn leave_open(&mut self, open: Open, request: Option<rmcp::model::InputRequest>, question: &Question) {
        let page_message = matches!(open.kind, OpenKind::Url { .. }).then(|| question.message.clone());
        self.open.push(OpenQuestion { open, request, page_message });
        self.wake();
    }
}

/// A question whose future is dropped, as in a `select!`, is no longer asked.
struct Withdraw<'a>(&'a Round, &'a str);

impl Drop for Withdraw<'_> {
    fn drop(&mut self) {
        self.0.progress.lock().open.retain(|question| question.open.name != self.1);
    }
}

pub(super) fn refused(item: &Item, name: &str, refusal: &Answered) -> Failure {
    Failure::new(match refusal {
        Answered::ChoseNo => format!("The confirmation `{name}` was declined with \"No\", so {item} stopped."),
        Answered::Cancelled => format!("The client cancelled the question `{name}`, so {item} stopped."),
        Answered::TimedOut => format!("The question `{name}` timed out with no answer, so {item} stopped."),
        Answered::ClientError(message) => {
            format!(
                "The client failed to ask the question `{name}` ({}), so {item} stopped.",
                crate::quote::quote(message)
            )
        }
        _ => format!(
            "The client declined the question `{name}`, so {item} stopped. Some hosts decline without showing \
             the question to anyone."
        ),
    })
}
