use std::time::SystemTime;

use crate::{
    error::Result,
    log::format::{ReviewState, StoredNotice},
    principal::Principal,
    timing::system_time,
};

/// The notice that a review has opened, or has been decided. Each of its groups gets one. It leaves out the arguments,
/// and the message and reasons that usually quote them, so it can be sent to more people than may review.
#[derive(Clone, Debug)]
pub struct Notice {
    stored: StoredNotice,
    caller: Principal,
}

impl Notice {
    pub(super) fn of(stored: &StoredNotice) -> Self {
        Self { caller: stored.caller.to_principal(), stored: stored.clone() }
    }

    /// The server's name.
    pub fn server(&self) -> &str {
        &self.stored.server
    }

    /// The review's id, which can stand in a URL as it is. Its page in the console is `reviews/ID`.
    pub fn review_id(&self) -> &str {
        &self.stored.review
    }

    /// The tool's name.
    pub fn tool(&self) -> &str {
        &self.stored.tool
    }

    /// Who asks, without scopes or groups.
    pub fn caller(&self) -> &Principal {
        &self.caller
    }

    /// The group that it is for, in the caller's tenant.
    pub fn group(&self) -> &str {
        &self.stored.group
    }

    /// How many of that group must approve.
    pub fn quorum(&self) -> u32 {
        self.stored.quorum
    }

    /// When the review opened, by the store's clock.
    pub fn opened_at(&self) -> SystemTime {
        system_time(self.stored.opened_ms)
    }

    /// About when it expires.
    pub fn expires_at(&self) -> SystemTime {
        system_time(self.stored.expires_ms)
    }

    /// `Open` for a new review. Otherwise `Approved`, `Rejected` or `Expired`.
    pub fn state(&self) -> ReviewState {
        self.stored.state
    }

    /// When the review came to that state, by the store's clock.
    pub fn at(&self) -> SystemTime {
        system_time(self.stored.since_ms)
    }

    /// Who approved it, or who rejected it.
    pub fn decided_by(&self) -> &[String] {
        &self.stored.by
    }
}

/// Tells people of reviews. A closure that takes a [`Notice`] is a notifier too, of new reviews alone.
///
/// No call waits for it. If it fails, panics or takes more than 10 seconds, some replica tries again, for
/// about a day. It can name the pause with [`RetryAfter`](super::RetryAfter).
///
/// ```
/// use mrtr::oversight::Notice;
///
/// let server = mrtr::Server::builder("shop", "1.0").reviews().notify(|notice: Notice| async move {
///     eprintln!("For {}: https://shop.example.com/console/reviews/{}", notice.group(), notice.review_id());
///     Ok(())
/// });
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a notifier",
    note = "implement `Notifier`, or write `|notice: Notice| async move {{ … }}`, giving `mrtr::Result<()>`"
)]
pub trait Notifier: Send + Sync + 'static {
    /// Passes on the notice of a new review.
    fn notify(&self, notice: Notice) -> impl Future<Output = Result<()>> + Send;

    /// Passes on the notice of a review's decision, or does nothing.
    fn notify_of_decision(&self, _notice: Notice) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }
}

impl<F, Notifying> Notifier for F
where
    F: Fn(Notice) -> Notifying + Send + Sync + 'static,
    Notifying: Future<Output = Result<()>> + Send,
{
    fn notify(&self, notice: Notice) -> impl Future<Output = Result<()>> + Send {
        self(notice)
    }
}
