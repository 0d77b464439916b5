//! A task that waits for reviewers, whom a script plays.

use mrtr::{
    Principal,
    oversight::{Review, ReviewError, ReviewGroup},
};

use super::Round;
use crate::{Answer, answer::Scripted, transcript::groups};

/// # Reviews
///
/// In a [`Fleet`](crate::Fleet), an open review takes an [`Answer`] as a question does. To vote as someone who may
/// not, use that replica's [inbox](mrtr::Server::inbox).
///
/// ```
/// # use mrtr::{Context, Elicit, Principal, ProtocolVersion, Reviewers, Server, Tool};
/// # use mrtr_testing::{Answer, Fleet};
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// async fn pay(ctx: Context) -> mrtr::Result<String> {
///     let review = Elicit::confirm("Pay?").reviewed_by(Reviewers::group("finance").quorum(2));
///     Ok(format!("Approved by {}", ctx.ask("approval", review).await?.approvers().join(" and ")))
/// }
///
/// let fleet = Fleet::new(2, || Server::builder("shop", "1.0").reviews().tool(Tool::new("pay", pay)));
/// let ada = fleet.client(ProtocolVersion::V2025_11_25).with_principal(Principal::new("ada"));
/// let waiting = ada.begin("pay", serde_json::json!({})).await;
/// assert_eq!(waiting.review().message(), "Pay?");
/// let paid = waiting.finish([Answer::approved_by(["bea"]), Answer::approved_by(["cal"])]).await;
/// assert_eq!(paid.text(), "Approved by bea and cal");
/// # }
/// ```
impl Round {
    /// The task's open reviews. A client with the extension learns of them at its first [poll](Self::follow).
    pub fn reviews(&self) -> &[Review] {
        &self.reviews
    }

    /// The one open review. Panics with the transcript if there is not exactly one.
    #[track_caller]
    pub fn review(&self) -> &Review {
        match &self.reviews[..] {
            [only] => only,
            _ => self.fail("expected one review"),
        }
    }

    pub(super) fn awaits_reviewers(&self) -> bool {
        self.status_message().is_some_and(|message| message.contains("aiting for a review by the group"))
    }

    /// Casts each review's votes, and looks at the task again.
    pub(super) async fn vote(&self, answers: &[Answer]) -> Result<Self, String> {
        for (answer, review) in answers.iter().zip(&self.reviews) {
            let (users, rejection) = match &answer.0 {
                Scripted::Votes(users, rejection) => (users, rejection.as_deref()),
                Scripted::Silent => continue,
                _ => return Err(format!("{answer:?} cannot answer a review; see `Answer::approved_by`")),
            };
            self.client.note(format!("<- review by {:?}: {:?}", groups(review), review.message()));
            self.client.note(format!("-> {} by {users:?}", if rejection.is_some() { "rejected" } else { "approved" }));
            for user in users {
                self.cast(review, user, rejection).await?;
            }
        }
        Ok(self.poll().await)
    }

    async fn cast(&self, review: &Review, user: &str, rejection: Option<&str>) -> Result<(), String> {
        let reviewer = Principal::new(user).with_groups(review.groups().iter().map(ReviewGroup::name));
        let reviewer = review.caller().tenant().into_iter().fold(reviewer, Principal::with_tenant);
        let inbox = self.client.server().ok_or("the server cannot be reached")?.inbox(&reviewer);
        let cast = match rejection {
            Some(reason) => inbox.reject(review.id(), reason).await,
            None => inbox.approve(review.id()).await,
        };
        match cast {
            Err(error @ (ReviewError::OwnCall | ReviewError::Invalid(_))) => {
                Err(format!("{user} cannot vote: {error}"))
            }
            // Any other error means that the vote is a resend, comes too late, or met a dead replica. The next poll
            // shows how the review stands.
            _ => Ok(()),
        }
    }
}
