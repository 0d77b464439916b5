//! Counts events through the crate `metrics`.
//!
//! Each value of a label is a series that the recorder keeps for ever. So every label is a fixed word, except for the
//! item's name, which the server has registered and no client chooses.

use metrics::{Label, counter, describe_counter};

use crate::observe::{Action, Event, EventKind, Refusal, ReviewStage};

/// A counter, with the one label that it has besides `item`.
struct Counter {
    name: &'static str,
    label: &'static str,
    description: &'static str,
}

const EVENTS: Counter = Counter { name: "mrtr_events_total", label: "kind", description: "Events of calls, by kind." };
const ANSWERS: Counter =
    Counter { name: "mrtr_answers_total", label: "action", description: "Recorded answers, by what the client did." };
const REFUSALS: Counter =
    Counter { name: "mrtr_refusals_total", label: "refusal", description: "Requests that were turned away, by why." };
const REVIEW_STAGES: Counter =
    Counter { name: "mrtr_review_stages_total", label: "stage", description: "Stages that reviews have reached." };
const CALLS_FINISHED: Counter = Counter {
    name: "mrtr_calls_finished_total",
    label: "failed",
    description: "Calls that ended on this replica, by whether they failed.",
};

impl Counter {
    fn increment(&self, item: &str, value: &'static str) {
        // A recorder can be installed at any time, and would miss a description that was given only once.
        describe_counter!(self.name, self.description);
        let labels = vec![Label::new("item", item.to_owned()), Label::from_static_parts(self.label, value)];
        counter!(self.name, labels).increment(1);
    }
}

pub fn count(event: &Event<'_>) {
    let item = event.item.name();
    let (kind, detail) = classify(event.kind);
    EVENTS.increment(item, kind);
    if let Some((counter, value)) = detail {
        counter.increment(item, value);
    }
}

/// The kind's label and, if a counter of its own tells more, that counter and its label.
fn classify(kind: EventKind<'_>) -> (&'static str, Option<(Counter, &'static str)>) {
    match kind {
        EventKind::Asked { .. } => ("asked", None),
        EventKind::Answered { action, .. } => ("answered", Some((ANSWERS, action_label(action)))),
        EventKind::Counted { .. } => ("counted", None),
        EventKind::Stale { .. } => ("stale", None),
        EventKind::Invalid { .. } => ("invalid", None),
        EventKind::Remembered { .. } => ("remembered", None),
        EventKind::Denied => ("denied", None),
        EventKind::Abandoned => ("abandoned", None),
        EventKind::AuditFailed => ("audit_failed", None),
        EventKind::Duplicate => ("duplicate", None),
        EventKind::Refused(refusal) => ("refused", Some((REFUSALS, refusal_label(refusal)))),
        EventKind::Interrupted => ("interrupted", None),
        EventKind::TakenOver => ("taken_over", None),
        EventKind::InDoubt => ("in_doubt", None),
        EventKind::Repeated => ("repeated", None),
        EventKind::BecameTask => ("became_task", None),
        EventKind::TaskRoundStarted => ("task_round_started", None),
        EventKind::TaskCancelled => ("task_cancelled", None),
        EventKind::TaskResultFetched => ("task_result_fetched", None),
        EventKind::Review { stage, .. } => ("review", Some((REVIEW_STAGES, stage_label(stage)))),
        EventKind::Revoked => ("revoked", None),
        EventKind::Settled => ("settled", None),
        EventKind::Undo { failed, .. } => (if failed { "undo_failed" } else { "undone" }, None),
        EventKind::UndoGivenUp => ("undo_given_up", None),
        EventKind::Finished { failed } => ("finished", Some((CALLS_FINISHED, if failed { "true" } else { "false" }))),
    }
}

fn action_label(action: Action) -> &'static str {
    match action {
        Action::Accepted => "accepted",
        Action::Declined => "declined",
        Action::Cancelled => "cancelled",
        Action::TimedOut => "timed_out",
        Action::Failed => "failed",
    }
}

fn refusal_label(refusal: Refusal) -> &'static str {
    match refusal {
        Refusal::UnknownHandle => "unknown_handle",
        Refusal::OtherServer => "other_server",
        Refusal::OtherPrincipal => "other_principal",
        Refusal::OtherItem => "other_item",
        Refusal::OtherRevision => "other_revision",
        Refusal::OtherArguments => "other_arguments",
        Refusal::UnreadableLog => "unreadable_log",
        Refusal::StoreFailed => "store_failed",
        Refusal::Limit => "limit",
    }
}

fn stage_label(stage: ReviewStage) -> &'static str {
    match stage {
        ReviewStage::Opened => "opened",
        ReviewStage::Voted => "voted",
        ReviewStage::Approved => "approved",
        ReviewStage::Rejected => "rejected",
        ReviewStage::Expired => "expired",
        ReviewStage::Replaced => "replaced",
    }
}
