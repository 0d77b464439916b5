//! What reviewers and operators do in one case of the matrix.

use mrtr::{Principal, oversight::Review};

use super::{Effect, play::Play, twist::Twist};
use crate::Answer;

pub fn rejection() -> Answer {
    Answer::rejected_by("a reviewer", "The matrix says no.")
}

pub fn quorum_of(review: &Review) -> Answer {
    Answer::approved_by((1..=review.quorum()).map(|number| format!("reviewer {number}")))
}

impl Play<'_> {
    /// Applies the twist if it concerns this review, and returns the votes to cast. `now` is the effects so far.
    pub async fn votes_on(&mut self, review: &Review, now: &[Effect]) -> Result<Answer, String> {
        let (index, earlier) = (self.seen.questions.len(), self.seen.reviews.len());
        self.seen.questions.push(format!("the review by {}", review.group().escape_debug()));
        self.seen.reviews.push(index);
        // After a refusal the call may take a path that the script does not describe.
        if self.at_refusal.is_some() {
            return Ok(rejection());
        }
        // The script's reviews are counted apart from its questions, since a client with no capability has been asked
        // none of those.
        let scripted = self.matrix.answers.iter().filter(|answer| answer.is_for_a_review()).nth(earlier).cloned();
        let scripted = scripted.ok_or_else(|| format!("There is no answer for the review {:?}.", review.message()))?;
        let votes = match self.twist {
            Twist::Reject(at, _) if *at == index => rejection(),
            Twist::Expire(at, _) if *at == index => {
                self.fleet.expire_reviews().await;
                scripted
            }
            Twist::Revoke(at, _) if *at == index => {
                let operator = self.fleet.server(0).operator(&Principal::new("an operator"));
                operator.revoke(review.call_id(), "The matrix says stop.").await.map_err(|error| error.to_string())?;
                scripted
            }
            _ => return Ok(scripted),
        };
        (self.at_refusal, self.twisted) = (Some(now.into()), true);
        Ok(votes)
    }
}
