//! Who is asked whether a call may go on, once its store may have lost a claim.

use serde_json::Map;

use super::answers::{Answers, observe_answers};
use crate::{
    ask::{self, InputRequests},
    ending::Cause,
    json,
    log::{
        Address,
        format::{Attempt, CallEvent, OpenKind},
        review::{edit_reviews, longest_review},
        state::CallState,
    },
    observe::EventKind,
    protocol::{Capability, ProtocolVersion},
    report::Witness,
    runner::{Environment, Job},
    storage::{Journal, Stop, deadline},
    subject::Subject,
    timing::unix_ms,
};

pub enum Doubt {
    Ends(Cause),
    ForClient,
    /// The call has live reviews, so they are reopened. If the client's yes were enough, one approval by reviewers
    /// could be used twice.
    ForReviewers,
}

impl Doubt {
    pub fn of(job: &Job, log: &CallState, answers: &Answers, is_refused: bool) -> Self {
        let reviews = log.task.as_ref().map(|task| &task.reviews);
        let is_doubt_open = log.open().iter().any(|open| open.kind == OpenKind::Doubt);
        if let Some(revocation) = &log.revocation {
            Self::Ends(Cause::revoked(revocation, false))
        } else if let Some(review) = reviews.and_then(|reviews| reviews.new_refusals().next()) {
            Self::Ends(Cause::Refused {
                question: review.question.clone(),
                answer: review.answer().expect("it is decided"),
            })
        } else if is_refused || (is_doubt_open && answers.iter().any(|(_, answer)| !answer.is_yes())) {
            Self::Ends(Cause::DoubtNotApproved)
        } else if reviews.is_some_and(|reviews| reviews.live().next().is_some()) {
            Self::ForReviewers
        } else if job.client.capabilities.contains(&Capability::Form) {
            Self::ForClient
        } else {
            Self::Ends(Cause::DoubtUnaskable)
        }
    }

    pub fn ending(self) -> Option<Cause> {
        if let Self::Ends(cause) = self { Some(cause) } else { None }
    }
}

/// The name of the engine's own question. It includes the branch, so that a yes to a doubt that the store lost cannot
/// count for a later one.
pub fn doubt_name(branch: Attempt) -> String {
    format!("mrtr-doubt-{branch:016x}")
}

pub fn doubt_question(subject: &Subject, version: ProtocolVersion, branch: Attempt) -> InputRequests {
    let request = ask::doubt(subject.doubt()).request(version, "", "", &Map::new());
    InputRequests::from([(doubt_name(branch), request.ok().flatten().expect("every version can show a confirmation"))])
}

/// Closes the round of a task that is in doubt with its reviews, opened afresh. It is one append, and runs no code.
pub async fn reopen_reviews(
    env: &Environment,
    witness: Witness<'_>,
    address: Address,
    log: &CallState,
    answers: Answers,
) -> Result<(), Stop> {
    let (task, epoch) = log.task.as_ref().zip(log.read_in).expect("it is a task, and in doubt");
    let mut open = task.reviews.renewals(epoch);
    edit_reviews(&mut open, |review| review.opened_unix_ms = unix_ms());
    let tenant = log.header.principal.as_ref().and_then(|owner| owner.tenant.as_deref());
    env.reviews.prepare(address, tenant, &open, deadline()).await.map_err(Stop::Store)?;
    let mut journal = Journal::after(log, env.logs.clone(), address.key());
    journal.open(log, &CallEvent::Doubted { branch: journal.attempt, answers: answers.clone() }.into());
    journal.close(CallEvent::Suspended { open: open.clone(), requests: json::text(&InputRequests::new()) }, false);
    journal.flush(task.ttl + longest_review(&open), deadline()).await?;
    observe_answers(witness, &answers);
    witness.observe(EventKind::InDoubt);
    witness.reviews_opened(address, &open, &task.reviews);
    Ok(())
}
