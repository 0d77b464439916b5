use std::time::SystemTime;

use crate::{machine::Ballot, timing::system_time};

/// One reviewer's yes or no.
#[derive(Clone, Debug)]
pub struct Vote {
    user: String,
    rejects: bool,
    reason: String,
    at: SystemTime,
}

impl Vote {
    pub(super) fn new(user: &str, rejects: bool, reason: &str, unix_ms: u64) -> Self {
        Self { user: user.into(), rejects, reason: reason.into(), at: system_time(unix_ms) }
    }

    /// Who voted.
    pub fn user(&self) -> &str {
        &self.user
    }

    /// Whether it is a yes.
    pub fn is_approval(&self) -> bool {
        !self.rejects
    }

    /// The reason for a no or the comment on a yes, if one was given.
    pub fn reason(&self) -> Option<&str> {
        Some(self.reason.as_str()).filter(|reason| !reason.is_empty())
    }

    /// When, by the store's clock.
    pub fn at(&self) -> SystemTime {
        self.at
    }
}

/// What [comes with](super::Inbox::approve_with) a yes.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Approval(pub(super) Ballot);

impl Approval {
    /// A comment of up to 2,000 characters, for the other reviewers and the audit. The model does not get it.
    pub fn reason(self, reason: impl Into<String>) -> Self {
        Self(Ballot { reason: reason.into(), ..self.0 })
    }

    /// How many approvals the reviewer was shown. If there are others by now, and this one would decide the review, it
    /// is [not cast](super::ReviewError::Outdated).
    pub fn approvals_seen(self, approvals: usize) -> Self {
        Self(Ballot { approvals_seen: Some(approvals), ..self.0 })
    }

    /// Takes the review's [offer](super::Review::offer) not to ask again, if it has one.
    #[doc(hidden)]
    pub fn remembering(self) -> Self {
        Self(Ballot { remembers: true, ..self.0 })
    }
}
