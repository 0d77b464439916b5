use mrtr_store::StoreError;

use super::{CallState, ReviewState};

/// Why a review cannot be seen, or voted on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReviewError {
    /// There is no such review, or its call is no longer kept.
    #[error("there is no such review, or it is no longer kept")]
    Unknown,
    /// The visitor is in none of its groups, or is in another tenant.
    #[error("this review was put to other people")]
    Forbidden,
    /// The visitor is the calling user, who can follow the review and cannot vote.
    #[error("nobody can review their own call")]
    OwnCall,
    /// Each reviewer can approve once.
    #[error("you have voted on this review already")]
    AlreadyVoted,
    /// It is no longer open.
    #[error("this review is no longer open: it is {0}")]
    Closed(ReviewState),
    /// Others have approved since the visitor looked, and this approval would have been the deciding one.
    #[error("someone else has approved since you looked, so yours would be the deciding vote; it was not cast")]
    Outdated,
    /// The reason or the cursor cannot be used.
    #[error("{0}")]
    Invalid(String),
    /// The store failed. Try again: `AlreadyVoted` or `Closed` can then mean that this try went through.
    #[error("the store failed: {0}")]
    Store(#[from] StoreError),
}

/// Why an operator cannot see or do something.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OperatorError {
    /// There is no such call, grant or block, it is no longer kept, or it is another tenant's.
    #[error("there is nothing with that id, or it is no longer kept")]
    Unknown,
    /// Only a call whose outcome is unknown can be settled, and none that is done can be revoked.
    #[error("that cannot be done to a call that is {0}")]
    WrongState(CallState),
    /// The reason, the note, the state, the outcome or the cursor cannot be used.
    #[error("{0}")]
    Invalid(String),
    /// The store failed. Look at the call before you try again, since this try may have gone through.
    #[error("the store failed: {0}")]
    Store(#[from] StoreError),
}
