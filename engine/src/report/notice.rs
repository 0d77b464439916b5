use std::time::SystemTime;

use crate::{error::Result, principal::Principal};

/// The notice of a new review, of which each of its groups gets one. It leaves out the arguments, and the message that
/// usually quotes them, so it can be sent to more people than may review.
#[derive(Clone, Debug)]
pub struct Notice {
    pub(crate) server: String,
    pub(crate) review: String,
    pub(crate) tool: String,
    pub(crate) caller: Principal,
    pub(crate) group: String,
    pub(crate) quorum: u32,
    pub(crate) opened_at: SystemTime,
    pub(crate) expires_at: SystemTime,
}

impl Notice {
    /// The server's name.
    pub fn server(&self) -> &str {
        &self.server
    }

    /// The review's id, which can stand in a URL as it is. Its page in the console is `reviews/ID`.
    pub fn review_id(&self) -> &str {
        &self.review
    }

    /// The tool's name.
    pub fn tool(&self) -> &str {
        &self.tool
    }

    /// Who asks, without scopes or groups.
    pub fn caller(&self) -> &Principal {
        &self.caller
    }

    /// The group that it is for, in the caller's tenant.
    pub fn group(&self) -> &str {
        &self.group
    }

    /// How many of that group must approve.
    pub fn quorum(&self) -> u32 {
        self.quorum
    }

    /// When the review opened, by the store's clock.
    pub fn opened_at(&self) -> SystemTime {
        self.opened_at
    }

    /// About when it expires.
    pub fn expires_at(&self) -> SystemTime {
        self.expires_at
    }
}

/// Tells people of new reviews. A closure that takes a [`Notice`] is a notifier too.
///
/// No call waits for it. If it fails, panics or takes more than 10 seconds, it is tried six more times over about
/// twenty minutes, for as long as its replica lives.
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
    /// Passes one notice on.
    fn notify(&self, notice: Notice) -> impl Future<Output = Result<()>> + Send;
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
