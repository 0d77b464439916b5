//! Each cause of an ending, in words.

use std::fmt;

use rmcp::model::ErrorCode;
use serde_json::json;

use super::{Cause, Interruption, NoRoom, Ran, steps::list};
use crate::{
    error::Failure,
    item::Item,
    log::format::{Answered, Blocked, StoredBlock},
    protocol::{Capability, ProtocolVersion},
    quote::{quote, quote_briefly},
};

impl Cause {
    /// Whether a task's client is told `cancelled`, which it is only if the task is known not to have succeeded.
    pub fn cancels_after(&self, ran: &Ran) -> bool {
        matches!((self, ran), (Self::TaskCancelled { .. }, Ran::Nothing | Ran::Steps { .. }))
    }

    /// The denial of a call that an operator's block stops.
    pub fn blocked(block: &StoredBlock, item: &Item) -> Self {
        let what = if matches!(block.target, Blocked::User(_)) { "this user".into() } else { item.to_string() };
        Self::Denied(Failure::new(format!(
            "An operator has blocked {what}, with the reason {}, so this call stopped. Trying again will not help \
             until the block is lifted.",
            quote(&block.reason)
        )))
    }

    /// Words the cause alone, without what had run or any advice. A step or a read that the cause stops gets this as
    /// its error.
    pub fn describe(&self, item: &Item, version: ProtocolVersion) -> Failure {
        let message = match self {
            Self::ResolverFailed(failure) | Self::Denied(failure) | Self::OutcomeUnknown(failure) => {
                return failure.clone();
            }
            Self::Refused { question, answer } => refusal(item, question, answer),
            Self::NoValidAnswer { question, reason } => {
                format!("The question{} got no valid answer, so {item} stopped: {reason}.", named(item, question))
            }
            Self::ChangedTooOften { .. } if item.is_proxied => {
                format!("The question kept changing after it was answered, so {item} stopped.")
            }
            Self::ChangedTooOften { question, most, change } => format!(
                "The question `{question}` changed after it was answered, more often than the {most} times that it \
                 may, so {item} stopped. {change} If only its wording changes, its author can pin it with \
                 `Elicit::pinned_to`."
            ),
            Self::Unsupported { question, capability, declared } => {
                let lack = match declared {
                    true => {
                        format!("its form has a required multi-select, which elicitation on protocol {version} lacks")
                    }
                    false => format!("this client does not support {} on protocol {version}", capability.name()),
                };
                format!(
                    "Cannot go on with {item}: it needs {}, and {lack}. Trying again will not \
                     help; tell the user to use a client that has it.",
                    if item.is_proxied { "the user's answer".into() } else { format!("an answer to `{question}`") }
                )
            }
            Self::Interrupted(Interruption::StoreFailed(trouble)) | Self::QuestionNotStored(trouble) => {
                format!("{trouble} So {item} cannot ask its question.")
            }
            Self::NoRoomToAsk(no_room) => format!("{no_room} So {item} cannot ask its question."),
            Self::Interrupted(why) => format!("{why} while a question was open, so {item} stopped there."),
            Self::ItemChanged if item.is_proxied => format!(
                "The upstream server has changed {item} since this call began, so the call stopped. The changed tool \
                 needs a new approval."
            ),
            Self::ItemChanged => format!(
                "The {item} changed while its question was open, so the answer was not used and the call stopped."
            ),
            Self::DoubtNotApproved => format!("This call of {item} was not approved to go on, so it stopped."),
            Self::Abandoned => format!("This call of {item} was left waiting, so it stopped."),
            Self::LogLost => format!("The server's store has lost this call of {item}, so it stopped."),
            Self::TaskCancelled { .. } => format!("This task of {item} was cancelled."),
            Self::Revoked { reason, .. } => {
                format!("An operator revoked this call of {item}, with the reason {}.", quote(reason))
            }
            Self::Settled(note) => format!(
                "This call of {item} was interrupted, and was not run again. An operator has settled it, with the \
                 note {}.",
                quote(note)
            ),
            Self::AuditFailed(None) => {
                format!("The audit failed: the server could not record this call, so {item} did not run.")
            }
            Self::AuditFailed(Some(question)) => format!(
                "The audit failed: the server could not record the answer{}, so {item} stopped without using it.",
                to(item, question)
            ),
            Self::TaskShutDown => format!("This task of {item} stopped because its replica was shutting down."),
            Self::NoRoomForTask(no_room) => format!("{no_room} So {item} was not started."),
            Self::ArgumentsOverLimit { bytes, limit } => format!(
                "The arguments of {item} have {bytes} bytes, over the limit of {limit} for a task or a tool with undos \
                 (Limits::task_arguments_bytes)."
            ),
            Self::TaskNotStored(trouble) => format!("{trouble} So {item} was not started."),
            Self::TaskMayStart(trouble) => {
                format!("{trouble} This call of {item} may have been stored all the same, and then goes on by itself.")
            }
            Self::TaskInterrupted => format!("This task of {item} was interrupted."),
            Self::TaskResultNotKept => format!(
                "The result of this task of {item} was not kept, being secret or over the size limit, and was only for \
                 a request that was waiting on the replica that ran it."
            ),
            Self::DoubtUnaskable => {
                format!(
                    "This call of {item} needs a new confirmation, which this client cannot be asked, so it stopped."
                )
            }
            Self::Unaskable { question, why } => {
                format!("The question{} of {item} cannot be asked: {why}.", named(item, question))
            }
            Self::CannotWait { name, why } => {
                format!("The {item} cannot wait for {}, so it stopped: {why}.", list(std::slice::from_ref(name)))
            }
            Self::AskedInsideWork { question } => format!(
                "The question `{question}` of {item} is asked inside a resolver, step or memo, which cannot be \
                 suspended. Ask before the step, or return an `Elicit` from the resolver."
            ),
            Self::FinalUnanswered { question } => format!("The question `{question}` of {item} has no answer."),
            Self::AnswerNoLongerFits { question, why } => format!(
                "The recorded answer to `{question}` no longer fits its type ({why}). If {item} has changed, give it \
                 a new `revision`."
            ),
            Self::NameUsedTwice(name) => format!(
                "The name `{name}` is used twice in one round of {item}. Give each step, memo, question and wait \
                 its own; in a loop, put the item's id in the name. To try a step again, use \
                 `Context::step_with_retries`, which keeps its key."
            ),
            Self::RoundIsOver(name) => format!(
                "`{name}` cannot go on in this spawned task, since its round of {item} is over or waits to suspend. \
                 Ask questions from the handler itself, outside any step."
            ),
            Self::StepsNotPolled { steps, question } => format!(
                "The question `{question}` of {item} cannot be asked while steps are unfinished, and these are not \
                 being polled: {}. Finish them before you ask; with `buffered`, collect the results first.",
                list(steps)
            ),
            Self::StepOverLimit { step, excess } => format!("The step `{step}` of {item} {excess}."),
            Self::ValueLost { name, why } => {
                format!(
                    "`{name}` of {item} ran and succeeded, so whatever it did has been done. But \
                     the call stopped there, since its value {why}."
                )
            }
            Self::TooManyRounds(limit) => {
                format!("This call of {item} has reached the limit of {limit} rounds (Limits::rounds).")
            }
            Self::NoRoom(no_room) => no_room.to_string(),
            Self::AnswerOverLimit { question, excess } => {
                format!("The answer{} {excess}. It was not recorded, and a shorter one is needed.", to(item, question))
            }
            Self::StoreFailed(trouble) => trouble.clone(),
            Self::ClaimUnconfirmed(trouble) => format!("{trouble} The answer may have been recorded."),
            Self::UnreadableLog(why) => format!("This replica cannot read the call's log ({why})."),
            Self::RoundNotRecorded(trouble) => format!("{trouble} So this round of {item} could not be recorded."),
            Self::StoreFailedWhileWaiting(trouble) => format!("{trouble} The answer is recorded."),
            Self::NoRoomToWait(no_room) => format!("{no_room} So this request cannot wait for its call."),
            Self::CancelledWhileWaiting => "The request was cancelled while it waited for a running round.".into(),
            Self::ReplicaStopped => "The replica stopped during this call.".into(),
            Self::RunnerLost => format!("This call of {item} was interrupted after it was answered."),
            Self::TooManyTakeovers(limit) => format!(
                "This call of {item} was interrupted again, and has reached the limit of {limit} takeovers of a round."
            ),
            Self::ResultNotKept => format!(
                "The result of this call of {item} was not kept, being secret or over the size limit, and was only for \
                 the request that ran it."
            ),
        };
        match self {
            Self::Unsupported { capability, .. } if !version.is_legacy() => Failure::new(message)
                .code(ErrorCode::MISSING_REQUIRED_CLIENT_CAPABILITY)
                .data(json!({"requiredCapabilities": Capability::declare(&[*capability])})),
            Self::AnswerOverLimit { .. } => Failure::new(message).code(ErrorCode::INVALID_REQUEST),
            _ => Failure::new(message),
        }
    }
}

/// A question's name, to follow a noun. A proxy's names mean nothing to its client.
fn named(item: &Item, question: &str) -> String {
    if item.is_proxied { String::new() } else { format!(" `{question}`") }
}

/// The same, to follow "the answer".
fn to(item: &Item, question: &str) -> String {
    if item.is_proxied { String::new() } else { format!(" to `{question}`") }
}

fn refusal(item: &Item, question: &str, answer: &Answered) -> String {
    let name = named(item, question);
    match answer {
        Answered::ChoseNo => format!("The confirmation{name} was declined with \"No\", so {item} stopped."),
        Answered::Cancelled => format!("The client cancelled the question{name}, so {item} stopped."),
        Answered::TimedOut => format!("The question{name} timed out with no answer, so {item} stopped."),
        Answered::ClientError(message) => {
            format!("The client failed to ask the question{name} ({}), so {item} stopped.", quote_briefly(message))
        }
        Answered::PageRefused(reason) => {
            format!("The web page of the question{name} refused it, so {item} stopped.{}", given(reason))
        }
        Answered::Rejected { by, reason } => {
            format!("The review{name} was rejected by {}, so {item} stopped.{}", quote_briefly(by), given(reason))
        }
        Answered::Expired { was_approved: false } => {
            format!("The review{name} expired before it was approved, so {item} stopped.")
        }
        Answered::Expired { was_approved: true } => {
            format!("The review{name} was approved, and expired before that was used, so {item} stopped.")
        }
        _ => format!(
            "The client declined the question{name}, so {item} stopped. Some hosts decline without showing \
             the question to anyone."
        ),
    }
}

fn given(reason: &str) -> String {
    if reason.is_empty() { String::new() } else { format!(" The reason given: {}.", quote(reason)) }
}

impl fmt::Display for NoRoom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ShuttingDown => write!(f, "This replica is shutting down."),
            Self::Upstream => write!(f, "The upstream server cannot take the call yet."),
            Self::RunningRounds(limit) => {
                write!(f, "This replica is at its limit of {limit} running rounds (Limits::running_rounds).")
            }
            Self::Streams(limit) => {
                write!(f, "This replica is at its limit of {limit} open streams (Limits::streams).")
            }
            Self::OpenTasks(limit) => {
                write!(f, "This caller is at its limit of {limit} open tasks (Limits::open_tasks).")
            }
            Self::OpenCalls(limit) => {
                write!(f, "This caller is at its limit of {limit} open calls (Limits::open_calls).")
            }
            Self::LargeCalls(limit) => {
                write!(f, "This caller is at its limit of {limit} open calls of over 64 KiB (Limits::large_calls).")
            }
            Self::ShareOfRounds(limit) => {
                write!(f, "This caller is at its limit of {limit} running rounds here (Limits::share_of_replica).")
            }
            Self::ShareOfStreams(limit) => {
                write!(f, "This caller is at its limit of {limit} open streams here (Limits::share_of_replica).")
            }
        }
    }
}

impl From<NoRoom> for Failure {
    fn from(no_room: NoRoom) -> Self {
        Self::new(no_room.to_string())
    }
}

/// The text is the reason in the notification that withdraws a question.
impl fmt::Display for Interruption {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Cancelled => "The call was cancelled",
            Self::ShuttingDown => "The server is shutting down",
            Self::TimedOut => "The question timed out",
            Self::Ended => "The question is no longer open",
            Self::SessionLost => "The session ended",
            Self::StoreFailed(trouble) => trouble,
        })
    }
}
