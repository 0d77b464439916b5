//! An ending in words: its cause, what had run, and what this client can do about it.

use super::{Cause, Ending, Ran};
use crate::{log::CallId, protocol::ProtocolVersion, reply::Final, subject::Subject};

/// The request that an ending is worded for.
pub struct Addressee<'a> {
    pub subject: &'a Subject,
    pub version: ProtocolVersion,
    pub call: Option<&'a CallId>,
    /// Whether the request is for a round after the first. If so, a modern client has a handle to resend.
    pub is_resuming: bool,
    /// Whether the request has already run a round, as one that then waits for a page has.
    pub has_run_a_round: bool,
}

/// Whether a cause ends the whole call, or only this request, before or after it ran code.
#[derive(Clone, Copy, PartialEq)]
enum Reach {
    CallEnded,
    RequestTurnedAway,
    RequestCutShort,
}

impl Ending {
    pub fn tell(self, addressee: &Addressee<'_>) -> Final {
        let (reach, is_legacy) = (self.cause.reach(), addressee.version.is_legacy());
        let mut failure = self.cause.describe(&addressee.subject.terms.item, addressee.version);
        // An operator knows better than the log what had run.
        if !matches!(self.cause, Cause::ResolverFailed(_) | Cause::Settled(_)) {
            let advice = (reach != Reach::CallEnded).then(|| self.advice(addressee).into());
            for sentence in self.what_ran(addressee).into_iter().chain(advice) {
                let gap = if failure.message.ends_with(['.', '!', '?']) { " " } else { ". " };
                failure.message.extend([gap, &sentence]);
            }
        }
        // A legacy call cannot be resumed, so the model has to read what it has done.
        if reach == Reach::CallEnded || (is_legacy && self.ran != Ran::Nothing) {
            Final::of_failure(addressee.subject, failure)
        } else {
            Final::Error(failure.into())
        }
    }

    fn what_ran(&self, addressee: &Addressee<'_>) -> Option<String> {
        let reach = match self.cause.reach() {
            Reach::RequestTurnedAway if addressee.has_run_a_round => Reach::RequestCutShort,
            reach => reach,
        };
        // A proxy's steps are its requests to the upstream, and it does nothing outside them.
        let is_proxied = addressee.subject.terms.item.is_proxied;
        Some(match (&self.ran, reach) {
            (Ran::Steps { .. }, _) if is_proxied && self.ran.is_known() => {
                "The upstream server has had the call, and what it did for that stands.".into()
            }
            (Ran::Steps { .. }, _) if is_proxied => {
                format!("Its outcome is unknown: it may or may not have taken effect. {}", addressee.check_first())
            }
            (Ran::Nothing, Reach::CallEnded)
                if is_proxied && matches!(self.cause, Cause::Denied(_) | Cause::Refused { .. }) =>
            {
                return None;
            }
            (Ran::Nothing, Reach::CallEnded) if is_proxied => "It was not run.".into(),
            (Ran::Steps { .. }, _) => self.ran.steps_at_its_end().join(" "),
            (Ran::AtLeast(recorded), _) => {
                let mut sentences = if is_proxied { Vec::new() } else { recorded.steps_at_its_end() };
                sentences.push(
                    "The server's store may have lost part of this call's record, so its outcome is unknown: it may \
                     or may not have taken effect."
                        .into(),
                );
                sentences.extend((reach == Reach::CallEnded).then(|| addressee.check_first()));
                sentences.join(" ")
            }
            (Ran::Everything { failed }, _) => {
                format!("It already ran, and {}. It was not run again.", if *failed { "failed" } else { "succeeded" })
            }
            (Ran::Nothing, Reach::CallEnded) => match self.cause {
                Cause::TaskCancelled { has_started: true }
                | Cause::TaskShutDown
                | Cause::Revoked { was_running: true, .. } => {
                    "Its handler had started, and may have done part of its work outside any step.".into()
                }
                Cause::TaskCancelled { .. } => "It had not started.".into(),
                Cause::Revoked { .. } | Cause::AuditFailed(_) => "No step had run.".into(),
                Cause::ArgumentsOverLimit { .. } => "Nothing ran.".into(),
                _ => return None,
            },
            (Ran::Nothing, Reach::RequestTurnedAway) => "This request ran nothing.".into(),
            // Another request may have taken the round further.
            (Ran::Nothing, _) if addressee.can_resend() => return None,
            (Ran::Nothing, _) if addressee.is_resuming && addressee.can_be_adopted() => {
                "This request ran no step.".into()
            }
            (Ran::Nothing, _) if is_proxied => "It has not run.".into(),
            (Ran::Nothing, _) => "No step has run.".into(),
            (Ran::Unknown, Reach::RequestTurnedAway) => {
                "This request ran nothing, and cannot tell what earlier ones did.".into()
            }
            (Ran::Unknown, Reach::RequestCutShort) => "So far the outcome is unknown.".into(),
            (Ran::Unknown, Reach::CallEnded) => format!(
                "Its outcome is unknown: it may or may not have taken effect. It was not run again. {}",
                addressee.check_first()
            ),
        })
    }

    fn advice(&self, addressee: &Addressee<'_>) -> &'static str {
        match self.ran {
            _ if addressee.can_resend() => "Send it again with the same requestState.",
            Ran::Nothing => "Try again later.",
            _ if addressee.can_be_adopted() => {
                "Calling again with the same arguments finishes this call if it can be taken over. Otherwise that \
                 starts a new call, which would repeat what this one did."
            }
            _ => "Calling again starts a new call, which would repeat what this one did.",
        }
    }
}

impl Addressee<'_> {
    fn can_resend(&self) -> bool {
        self.is_resuming && !self.version.is_legacy()
    }

    /// Whether a repeat could take the call over.
    fn can_be_adopted(&self) -> bool {
        self.subject.terms.resumable && self.subject.terms.notices_repeats
    }

    fn check_first(&self) -> String {
        let id = self.call.map(|call| format!(" (call id {})", call.as_str()));
        format!("Check before you repeat it{}.", id.unwrap_or_default())
    }
}

impl Cause {
    fn reach(&self) -> Reach {
        match self {
            Self::NoRoom(_)
            | Self::AnswerOverLimit { .. }
            | Self::StoreFailed(_)
            | Self::ClaimUnconfirmed(_)
            | Self::UnreadableLog(_) => Reach::RequestTurnedAway,
            Self::QuestionNotStored(_)
            | Self::TaskNotStored(_)
            | Self::RoundNotRecorded(_)
            | Self::StoreFailedWhileWaiting(_)
            | Self::NoRoomToWait(_)
            | Self::CancelledWhileWaiting
            | Self::ReplicaStopped => Reach::RequestCutShort,
            _ => Reach::CallEnded,
        }
    }
}
