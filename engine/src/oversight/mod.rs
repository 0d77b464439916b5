//! What people other than the caller can see and do: reviewers through an [`Inbox`], and operators through an
//! [`Operator`]. The console is built on these alone.

mod block;
mod call;
mod details;
mod error;
mod filter;
mod grant;
mod history;
mod inbox;
mod listing;
mod operator;
mod review;
mod servers;
mod state;
mod view;
mod vote;

#[cfg(feature = "crash-hook")]
use std::sync::Arc;

use mrtr_store::StoreError;

pub(crate) use self::servers::Servers;
pub use self::{
    block::{Block, BlockTarget},
    call::Call,
    error::{OperatorError, ReviewError},
    filter::{CallFilter, ReviewFilter},
    grant::Grant,
    history::Happening,
    inbox::Inbox,
    operator::Operator,
    review::{Review, ReviewGroup},
    state::CallState,
    view::{CallDetails, OpenQuestion, QuestionKind, StepState, StepSummary},
    vote::{Approval, Vote},
};
use crate::{
    driver::{Actor, Driver, Environment, Part},
    machine::Input,
    storage::deadline,
};
pub use crate::{
    log::format::{CallOutcome, ReviewState},
    report::{Notice, Notifier, RetryAfter},
};

/// Does what the waker is about to, so that nobody is shown a review that has expired or is in doubt. It runs no code.
async fn catch_up(mut driver: Driver) -> Result<Driver, StoreError> {
    if driver.decide(Input::Time, None).is_some_and(|decision| !decision.writes()) {
        return Ok(driver);
    }
    let (env, visitor) = (driver.env.clone(), std::mem::replace(&mut driver.actor, Actor::Nobody));
    let catching_up = async move {
        driver.apply(Input::Time).await?;
        if driver.call.log.is_none() {
            driver.read(Part::Whole, deadline()).await?;
        }
        driver.actor = visitor;
        Ok(driver)
    };
    detached(&env, catching_up).await?
}

/// Runs `work` in a spawned task, so that a write and its follow-up both happen even if the visitor's request is
/// dropped.
pub(crate) async fn detached<T: Send + 'static>(
    env: &Environment,
    work: impl Future<Output = T> + Send + 'static,
) -> Result<T, StoreError> {
    env.admission.spawn(work).await.ok().flatten().ok_or_else(|| StoreError::uncertain("the replica stopped"))
}

#[cfg(feature = "crash-hook")]
pub(crate) async fn expire_reviews(env: &Arc<Environment>) -> Result<(), StoreError> {
    let expire = |hit: &mrtr_store::Hit| {
        let task = Driver::of_hit(env, hit, Actor::Nobody).filter(|it| it.summary().task().is_some());
        async {
            if let Some(mut task) = task {
                task.apply(Input::ExpireReviews).await?;
            }
            Ok(Vec::<()>::new())
        }
    };
    let mut cursor = None;
    loop {
        let page = listing::list(env, std::slice::from_ref(&env.labels.open), &[], cursor, |_| 0, expire).await?;
        let Some(next) = page.next() else { return Ok(()) };
        cursor = listing::cursor_in(next);
    }
}

/// Part of a list. A page can be short, or empty, and still be followed by another.
#[derive(Clone, Debug)]
pub struct Page<T> {
    items: Vec<T>,
    next: Option<String>,
    is_partial: bool,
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

    /// How many are on it. That is exact for a list that has no other page.
    pub fn count(&self) -> Count {
        Count { number: self.items.len(), is_exact: self.next.is_none() && !self.is_partial }
    }

    /// Whether a shard of the store did not answer, so that what it holds is left out.
    pub fn is_partial(&self) -> bool {
        self.is_partial
    }
}

/// How many there are of something. Counting stops at some point, so that it stays quick.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Count {
    number: usize,
    is_exact: bool,
}

impl Count {
    /// How many were counted.
    pub fn at_least(self) -> usize {
        self.number
    }

    /// The number, unless there may be more.
    pub fn exactly(self) -> Option<usize> {
        self.is_exact.then_some(self.number)
    }
}

/// As `7`, or `1000+` if there may be more.
impl std::fmt::Display for Count {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}{}", self.number, if self.is_exact { "" } else { "+" })
    }
}

/// Implements `ALL`, `as_str` and `Display` for an enum whose variants have no data.
macro_rules! named {
    ($type:ident { $($variant:ident: $name:literal),* $(,)? }) => {
        impl $type {
            /// Every one, in the order in which people are offered them.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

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
