//! What people other than the caller can see and do: reviewers through an [`Inbox`], and operators through an
//! [`Operator`]. The console is built on these alone.

mod call;
mod error;
mod grant;
mod history;
mod inbox;
mod intervene;
mod listing;
mod operator;
mod review;
mod state;
mod stored;
mod vote;

use std::sync::Arc;

use futures::future::BoxFuture;
use mrtr_store::Store;

pub(crate) use self::inbox::ClosedReviews;
pub use self::{
    call::{Call, CallDetails, CallFilter, CallOutcome, OpenQuestion, QuestionKind, StepState, StepSummary},
    error::{OperatorError, ReviewError},
    grant::Grant,
    history::Happening,
    inbox::Inbox,
    operator::Operator,
    review::{Review, ReviewState, Vote},
    state::CallState,
};
pub use crate::report::{Notice, Notifier};
use crate::{
    log::{Address, format::Header},
    runner::Environment,
    subject::Terms,
};

/// A page ends once it has about this many items.
const PAGE: usize = 50;

/// A page also ends once this many calls have been looked at for it.
const MOST_LOOKS: usize = 5000;

/// How many calls are read at once.
const AT_ONCE: usize = 16;

/// What reviewers and operators need of a server. The server's module implements it.
pub(crate) trait Premises: Send + Sync + 'static {
    fn env(&self) -> &Environment;

    fn store(&self) -> &dyn Store;

    fn closed_reviews(&self) -> &ClosedReviews;

    /// The terms of the call's tool, prompt or resource, if this replica has it.
    fn terms_of(&self, header: &Header) -> Option<Arc<Terms>>;

    /// Does what an unattended task is waiting for.
    fn attend(self: Arc<Self>, task: Address) -> BoxFuture<'static, ()>;
}

/// Part of a list. A page can be short, or empty, and still be followed by another.
#[derive(Clone, Debug)]
pub struct Page<T> {
    items: Vec<T>,
    next: Option<String>,
}

impl<T> Page<T> {
    /// What is on it.
    pub fn items(&self) -> &[T] {
        &self.items
    }

    /// The cursor of the next page, which any replica takes.
    pub fn next(&self) -> Option<&str> {
        self.next.as_deref()
    }
}

/// Implements `as_str` and `Display` for an enum whose variants have no data.
macro_rules! named {
    ($type:ident { $($variant:ident: $name:literal),* $(,)? }) => {
        impl $type {
            /// Its name, in lower case.
            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $name),* }
            }
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }
    };
}
use named;
