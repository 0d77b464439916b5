//! A call's card, the labels under which it is found, and how long each part of its record is kept.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::json;

use super::{CallRecord, Limit, answers::is_consented, pages_among, record::short_digest, repeats};
use crate::{
    ask::THE_CALLER,
    ending::{list, undo_report},
    json::{Digest, Hasher},
    log::{
        self,
        format::{
            Activity, CallOutcome, Caller, LogSummary, OpenKind, Owner, ReviewState, ReviewSummary, Stage, Summary,
            TaskSummary, UndoSummary, Wait, WaitKind,
        },
        state::{Closed, Log},
        task::TaskState,
        undo::UndoState,
    },
    timing::DAY_MS,
};

/// How long a call that is unfinished, has an unknown outcome or owes an undo or a delivery is kept after its last
/// change.
const UNFINISHED_MS: u64 = 30 * DAY_MS;
/// A creation must land within this time, and its record outlasts that. Otherwise:
///
/// ```text
/// a creation is held up, and is sent again  →  the call is answered, runs and expires
///                                           →  the first copy lands, and the same answer runs it again
/// ```
pub const CREATED_WITHIN_MS: u64 = 10_000;
/// How long the waker leaves a round that can start to the request or the vote that made it so.
const HEAD_START_MS: u64 = 400;
/// How many of a call's reviews its card keeps once they have closed.
const MOST_REVIEWS: usize = 4;

pub(super) fn digest_of(Caller { scopes, groups, version, capabilities }: &Caller) -> [u8; 8] {
    short_digest("caller", json!([scopes, groups, version, capabilities]).to_string())
}

/// All of the summary that comes from the log, except when the call is next due.
pub(super) fn summarize(call: &CallRecord, log: &Log) -> LogSummary {
    let stage = match (log.writer(), log.last_reply()) {
        (Some(writer), _) if writer.is_interrupted => Stage::Interrupted,
        (Some(_), _) => Stage::Running,
        (_, Some(Closed::Joined { .. })) => Stage::Done(CallOutcome::Joined),
        _ if log.undos.state == UndoState::GivenUp => Stage::Done(CallOutcome::Unknown),
        (_, Some(Closed::Ended(end))) => {
            let settled = log.settlement.as_ref().map(|_| CallOutcome::Settled);
            Stage::Done(log.late_outcome.or(settled).unwrap_or(end.outcome))
        }
        _ => Stage::Waiting,
    };
    LogSummary {
        stage,
        round: log.current_round(),
        written_in: log.written_in.filter(|_| !log.is_done()),
        due_ms: None,
        is_revoked: log.revocation.is_some(),
        operators_words: log.settlement.as_ref().or(log.revocation.as_ref()).map(|words| words.text.clone()),
        may_have_run: repeats::may_have_run(log, &call.memory),
        can_be_continued: repeats::can_be_continued(log, &call.memory),
        has_personal_answers: call.memory.has_personal_answers,
        is_asking: log.asked_in_place().is_some(),
        log_bytes: call.log_bytes as u64,
        task: log.task.as_deref().map(|task| summarize_task(call, log, task, stage).into()),
        undos: summarize_undos(log).map(Box::new),
    }
}

fn summarize_undos(log: &Log) -> Option<UndoSummary> {
    let (undos, Closed::Ended(end)) = (&log.undos, log.last_reply()?) else { return None };
    let has_steps = !(undos.pending.is_empty() && undos.undone.is_empty());
    (has_steps && (!end.is_returned || undos.is_asked)).then(|| UndoSummary {
        is_owed: undos.state == UndoState::Owed,
        is_asked: undos.is_asked,
        is_running: undos.runner.is_some(),
        is_delayed: undos.tries > u32::from(undos.runner.is_some()),
        report: undo_report(undos),
    })
}

fn waits_in_words(waits: &[Wait]) -> Option<String> {
    let of_kind = |(kind, words)| {
        let names: Vec<_> = waits.iter().filter(|wait| wait.kind == kind).map(|wait| wait.name.clone()).collect();
        (!names.is_empty()).then(|| format!("{words} {}", list(&names)))
    };
    let kinds = [(WaitKind::Event, "the event"), (WaitKind::Sleep, "the end of the sleep")];
    kinds.into_iter().filter_map(of_kind).reduce(|events, sleeps| format!("{events} and {sleeps}"))
}

fn latest_reviews(log: &Log) -> Vec<ReviewSummary> {
    let all = log.reviews().all();
    let summaries = all.iter().map(|review| log.summary_of(review)).enumerate();
    let kept = summaries.filter(|(at, review)| at + MOST_REVIEWS >= all.len() || review.state == ReviewState::Open);
    kept.map(|(_, review)| review).collect()
}

fn summarize_task(call: &CallRecord, log: &Log, task: &TaskState, stage: Stage) -> TaskSummary {
    let is_stopping = call.cause_to_stop().is_some();
    let is_ready = match log.writer() {
        Some(writer) => writer.is_interrupted && !writer.is_interrupted_for_good,
        None => stage == Stage::Waiting && call.can_go_on(&[]),
    };
    let is_waiting = stage == Stage::Waiting && !is_ready && !is_stopping;
    let is_asking = stage == Stage::Running && !is_stopping;
    let awaited = if is_waiting || is_asking { log.unanswered() } else { Vec::new() };

    TaskSummary {
        created_ms: task.created_unix_ms,
        is_ready,
        is_stopping,
        caller: log.caller.as_deref().map(digest_of),
        questions: awaited.iter().filter(|it| !is_consented(it)).map(|question| question.name.clone()).collect(),
        is_at_doubt: awaited.iter().any(|question| question.kind == OpenKind::Doubt),
        awaits_pages: pages_among(awaited.iter().filter(|it| is_consented(it))).next().is_some(),
        waits_for: waits_in_words(call.memory.waits.holding()).filter(|_| is_waiting),
        has_waited: call.memory.waits.rounds > 0,
        reviews: latest_reviews(log),
        has_live_reviews: task.reviews.live().next().is_some(),
        reply_at: call.reply_at,
        activity: match stage {
            Stage::Running => call.summary.task().map(|task| task.activity.clone()).unwrap_or_default(),
            Stage::Done(_) => Activity::default(),
            _ => Activity { steps: call.memory.ran().steps_so_far(), ..Activity::default() },
        },
    }
}

impl Summary {
    /// Whether its outcome is unknown, or it is unattended and in a doubt that only its absent client was asked about.
    pub fn awaits_an_operator(&self) -> bool {
        matches!(self.state.stage, Stage::Interrupted | Stage::Done(CallOutcome::Unknown))
            || (self.is_unattended() && self.task().is_some_and(|task| task.is_at_doubt))
    }

    /// How it stands at a time when its lease may be over, although nobody has recorded that yet.
    pub fn stage_at(&self, now_ms: u64, epoch: Option<log::format::Epoch>) -> Stage {
        let is_over = self.lease.is_some_and(|lease| lease.until_ms <= now_ms) && !self.has_lease_of_other(epoch);
        if is_over { Stage::Interrupted } else { self.state.stage }
    }

    /// Whether its lease is still held, and was last renewed in another epoch than this.
    pub(super) fn has_lease_of_other(&self, epoch: Option<log::format::Epoch>) -> bool {
        let held = self.lease.filter(|lease| lease.until_ms > 0);
        let renewed_in = held.and_then(|lease| lease.renewed_in.or(self.state.written_in));
        renewed_in.zip(epoch).is_some_and(|(then, now)| then != now)
    }
}

/// The names of a server's labels.
pub struct Labels {
    server: String,
    server_digest: [u8; 8],
    /// A call is under one of these three for as long as it is listed, ranked by when it began.
    pub open: Arc<str>,
    pub unknown: Arc<str>,
    pub ended: Arc<str>,
    /// Ranked by when the waker is to look at each.
    pub due: Arc<str>,
    pub grants: Arc<str>,
}

/// How much history a server keeps.
#[derive(Clone, Copy, Debug)]
pub struct Retention {
    pub history_ms: u64,
    pub history_calls: u64,
}

/// What a call's record has beside its entries and its summary. The times count from now.
pub struct Keeping {
    pub labels: Vec<(Arc<str>, u64)>,
    /// If it is 0, the log goes now. If the card's is 0 too, so does the record.
    pub log_ms: u64,
    pub card_ms: u64,
}

/// A letter for the kind, and a digest of what the calls have in common.
fn label(kind: &str, common: &mut Hasher) -> Arc<str> {
    [kind, &log::printable(&common.finish())].concat().into()
}

impl Labels {
    pub fn new(server: &str) -> Self {
        let [open, unknown, ended, due, grants] =
            ["O", "U", "E", "D", "G"].map(|kind| label(kind, Hasher::new("label").part(server)));
        Self { server: server.into(), server_digest: short_digest("server", server), open, unknown, ended, due, grants }
    }

    pub fn is_own(&self, summary: &Summary) -> bool {
        summary.server == self.server_digest
    }

    /// The open reviews of one group, ranked by when they opened.
    pub fn inbox(&self, tenant: Option<&str>, group: &str) -> Arc<str> {
        label("I", Hasher::new("inbox").part(&self.server).json(&tenant.into()).part(group))
    }

    /// The closed reviews of one group, ranked by their last votes.
    pub fn decided(&self, tenant: Option<&str>, group: &str) -> Arc<str> {
        label("J", Hasher::new("decided").part(&self.server).json(&tenant.into()).part(group))
    }

    /// The reviews of one person's calls, ranked by when they opened. An address is the same in any case.
    pub fn requests(&self, tenant: Option<&str>, user: &str) -> Arc<str> {
        label("R", Hasher::new("requests").part(&self.server).json(&tenant.into()).part(user.to_lowercase()))
    }

    /// The group under which the reviews are filed that a user decides as their caller.
    pub fn group_of(user: &str) -> String {
        format!("{THE_CALLER} {}", user.to_lowercase())
    }

    /// A call with several reviews is ranked by the last.
    fn of_reviews(&self, call: &Summary) -> BTreeMap<Arc<str>, u64> {
        let (Some(task), Some(owner), mut labels) = (call.task(), &call.owner, BTreeMap::new()) else {
            return BTreeMap::new();
        };
        for review in &task.reviews {
            labels.insert(self.requests(call.tenant(), &owner.user), review.opened_ms);
            let groups = review
                .groups
                .iter()
                .map(|(group, ..)| if group == THE_CALLER { Self::group_of(&owner.user) } else { group.clone() });
            labels.extend(groups.map(|group| match review.state {
                ReviewState::Open => (self.inbox(call.tenant(), &group), review.opened_ms),
                _ => (self.decided(call.tenant(), &group), review.changed_ms),
            }));
        }
        labels
    }

    /// The label of identical calls, or of those among them that are tasks and can be joined.
    pub fn identical(identity: &Digest, are_tasks: bool) -> Arc<str> {
        log::grouped_key(if are_tasks { "t" } else { "c" }, identity).into()
    }

    fn share(&self, kind: &str, Owner { user, client, tenant }: &Owner) -> Arc<str> {
        let mut owner = Hasher::new("share");
        owner.part(&self.server).part(user);
        for part in [client, tenant] {
            owner.part([u8::from(part.is_some())]).part(part.as_deref().unwrap_or_default());
        }
        label(kind, &mut owner)
    }

    /// The label that a limit counts, if this call has a principal or an identity for it.
    pub fn of_limit(&self, limit: Limit, call: &CallRecord) -> Option<Arc<str>> {
        let (owner, identity) = (call.summary.owner.as_ref(), call.summary.identity.map(|identity| identity.digest));
        // A call that was moved from format 1 can be in another group than its identical calls.
        let identity = identity.filter(|digest| log::group_of(digest) == log::group_of(&call.address.0));
        Some(match limit {
            Limit::IdenticalCalls => Self::identical(&identity?, false),
            Limit::IdenticalTasks => Self::identical(&identity?, true),
            Limit::OpenCalls => self.share("P", owner?),
            Limit::OpenTasks => self.share("T", owner?),
            Limit::LargeCalls => self.share("L", owner?),
        })
    }

    pub fn keeping(&self, call: &CallRecord, now_ms: u64, retention: Retention) -> Keeping {
        let (summary, task) = (&call.summary, call.summary.task());
        let (is_unknown, is_done) = (summary.awaits_an_operator(), summary.is_done());
        let holds_a_share = !is_done && !is_unknown;
        let list = match (is_unknown, is_done) {
            (true, _) => Some(&self.unknown),
            (_, false) => Some(&self.open),
            (_, true) => Some(&self.ended).filter(|_| !summary.is_forgotten),
        };
        let noticed_until = summary.noticed_until_ms().filter(|until| *until > now_ms);
        let is_joinable = task.is_some() && summary.can_be_continued(now_ms);
        let limits = [
            (Limit::IdenticalCalls, noticed_until.is_some()),
            (Limit::IdenticalTasks, is_joinable),
            (Limit::OpenCalls, holds_a_share),
            (Limit::OpenTasks, holds_a_share && task.is_some()),
            (Limit::LargeCalls, holds_a_share && summary.is_large),
        ];
        let counted = limits.into_iter().filter(|(_, counts)| *counts).filter_map(|(it, _)| self.of_limit(it, call));
        let mut labels: Vec<_> = list.cloned().into_iter().chain(counted).map(|it| (it, summary.created_us)).collect();

        let due = summary.due_ms(summary.updated_ms + HEAD_START_MS);
        labels.extend(due.map(|due| (self.due.clone(), due.max(summary.updated_ms.min(now_ms)))));
        labels.extend(self.of_reviews(summary).into_iter().filter(|_| list.is_some()));

        let log_until =
            match is_done && !is_unknown && !summary.owes_undos() && summary.owed_outboxes().next().is_none() {
                true => summary.expires_ms,
                false => (summary.updated_ms + UNFINISHED_MS).max(summary.expires_ms + DAY_MS),
            };
        let history_until = list.map(|_| summary.updated_ms + retention.history_ms);
        let card_until = [history_until, noticed_until].into_iter().flatten();
        let card_until = card_until.fold(log_until.max(summary.created_us / 1000 + 2 * CREATED_WITHIN_MS), u64::max);
        Keeping { labels, log_ms: log_until.saturating_sub(now_ms), card_ms: card_until.saturating_sub(now_ms) }
    }
}
