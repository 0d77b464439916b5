//! What an earlier call means to an identical one: one with the same server, principal, tool, revision and arguments.
//!
//! | The earlier call | The repeat |
//! |---|---|
//! | Is a task that has or will have a result, which nobody has fetched | Joins it |
//! | Has a resumable round | Takes that over if it is interrupted, and is otherwise warned |
//! | May have run, and no connected client got a result | Is warned, for a day |
//! | Was revoked or settled | Is warned with the operator's words, for a day |
//! | Any other | Is a new call |

use serde_json::json;

use super::{CallRecord, takeover::obstacle_to_takeover};
use crate::{
    ending::Cause,
    json::{Digest, Hasher},
    log::{
        self, CallId, Handle,
        format::{CallOutcome, Stage, Summary},
        state::{Closed, Log},
        undo::Undos,
    },
    principal::Principal,
    quote::quote,
    replay::Memory,
    subject::Subject,
    timing::DAY_MS,
};

/// What identical calls have in common: a key that the store never sees, and the digest of it that they are found by.
/// The purposes that are hashed here are those of format 1, whose calls are found in the same way.
pub fn identity_of(server: &str, principal: Option<&Principal>, subject: &Subject) -> (Digest, Digest) {
    let terms = json!([server, principal.map(Principal::identity), subject.terms.item.name(), subject.terms.revision]);
    let key = subject.identify(Hasher::new("mark").json(&terms));
    (key, Hasher::keyed("mark key", &key).finish())
}

/// Seals a call's secret under the key of its identity, or unseals it.
pub fn seal_secret(key: &Digest, call: &[u8; 16], secret: [u8; 16]) -> [u8; 16] {
    log::toggle_seal(secret, Hasher::keyed("mark seal", key).part(call).finish())
}

/// A refusal by reviewers does not count: it is a result, which the model should read before it troubles them again.
fn is_refused_by_caller(memory: &Memory) -> bool {
    memory.refusal().is_some_and(|cause| !matches!(cause, Cause::Refused { answer, .. } if answer.is_of_reviewers()))
}

pub(super) fn may_have_run(log: &Log, memory: &Memory) -> bool {
    let has_run_code = match (&log.task, log.last_reply()) {
        (Some(task), _) => task.has_started,
        _ if log.writer().is_some() || log.cut_short.is_some() => true,
        (_, Some(Closed::Ended(end))) => !matches!(end.outcome, CallOutcome::Abandoned | CallOutcome::Revoked),
        _ => false,
    };
    let is_unknown = matches!(log.last_reply(), Some(Closed::Ended(end)) if end.outcome == CallOutcome::Unknown);
    let steps_that_count = || memory.steps().iter().filter(|(_, has_succeeded)| *has_succeeded != Some(false)).count();
    let Undos { pending, undone, .. } = &log.undos;
    let is_all_undone = pending.is_empty() && !undone.is_empty() && undone.len() == steps_that_count();
    is_unknown || !(is_all_undone || (memory.has_run_nothing() && (!has_run_code || is_refused_by_caller(memory))))
}

pub(super) fn can_be_continued(log: &Log, memory: &Memory) -> bool {
    match (log.task.is_some(), log.writer(), log.last_reply()) {
        (true, None, Some(Closed::Ended(end))) if end.outcome == CallOutcome::Unknown || end.is_cancelled => false,
        (true, ..) if !log.is_done() && log.is_cancelled() => false,
        (true, ..) => !(is_refused_by_caller(memory) && (memory.has_run_nothing() || !log.is_done())),
        // A refused call is not taken over: that would only report the refusal, and the person may now want to go on.
        (false, Some(writer), _) => {
            obstacle_to_takeover(&writer, true).is_none() && memory.refusal().is_none() && log.revocation.is_none()
        }
        (false, None, _) => false,
    }
}

impl Summary {
    pub(super) fn can_be_continued(&self, now_ms: u64) -> bool {
        self.state.can_be_continued && !self.is_delivered && now_ms < self.expires_ms
    }

    fn warns(&self) -> bool {
        let is_unknown = self.awaits_an_operator();
        self.state.operators_words.is_some() || is_unknown || (self.state.may_have_run && !self.is_delivered)
    }

    /// Until when it means anything to an identical call, if it does at all.
    pub(super) fn noticed_until_ms(&self) -> Option<u64> {
        let is_noticed = self.identity.is_some() && (self.warns() || self.can_be_continued(0));
        let until = if self.warns() { self.updated_ms + DAY_MS } else { 0 };
        is_noticed.then_some(until.max(self.expires_ms))
    }
}

/// Which of its identical tasks a call may join. Answers to forms can make two calls with the same arguments differ.
#[derive(Clone, Copy)]
pub enum Joins<'a> {
    Any,
    /// It has yet to ask its own questions, so it joins only a task that has had no such answer.
    Unanswered,
    /// It has had such answers, and has reached the reviews with these fingerprints. The task must have had the same.
    WithReviews(&'a [Digest]),
}

/// What a new call can do about the earlier ones.
#[derive(Default)]
pub struct Repeat {
    /// Present if any of them means anything to it. It is about the newest, whose id follows if that can be read.
    pub warning: Option<String>,
    pub newest: Option<CallId>,
    /// The secret of a task to join.
    pub task: Option<[u8; 16]>,
    /// The handles of the rounds that it could take over.
    pub rounds: Vec<Handle>,
}

/// `earlier` is newest first, and `key` is that of their identity.
pub fn repeat(earlier: &[CallRecord], has_unreadable: bool, key: &Digest, joins: Joins<'_>, now_ms: u64) -> Repeat {
    let mut repeat = Repeat::default();
    for call in earlier.iter().filter(|call| call.summary.noticed_until_ms().is_some_and(|until| now_ms < until)) {
        let summary = &call.summary;
        repeat.warning.get_or_insert_with(|| warning(summary, now_ms));
        repeat.newest.get_or_insert_with(|| call.id());
        // Callers with no principal cannot be told apart, and one must not get another's answers.
        let may_be_anothers = summary.owner.is_none() && summary.state.has_personal_answers;
        let sealed = summary.identity.and_then(|identity| identity.sealed_secret);
        let Some(sealed) = sealed.filter(|_| summary.can_be_continued(now_ms) && !may_be_anothers) else { continue };
        let secret = seal_secret(key, &call.address.0, sealed);
        let has_had = |wanted: &Digest| {
            call.log.iter().flat_map(|log| log.reviews().all()).any(|review| review.fingerprint == *wanted)
        };
        let is_alike = match joins {
            Joins::Any => true,
            Joins::Unanswered => !summary.state.has_personal_answers,
            Joins::WithReviews(all) => all.iter().all(has_had),
        };
        match summary.task() {
            Some(_) if is_alike => _ = repeat.task.get_or_insert(secret),
            Some(_) => {}
            None => repeat.rounds.push(Handle { secret, round: summary.state.round }),
        }
    }
    let of_unreadable = || "Note: this tool may already have run with the same arguments.".into();
    Repeat { warning: repeat.warning.or_else(|| has_unreadable.then(of_unreadable)), ..repeat }
}

/// The warning for the new call's first question. It is stored and may be shown much later, so it does not say "ago".
pub(super) fn warning(earlier: &Summary, now_ms: u64) -> String {
    let (began_ms, state) = (earlier.created_us / 1000, &earlier.state);
    let before = match now_ms.saturating_sub(began_ms) / 60_000 {
        0 => "less than a minute".into(),
        1 => "a minute".into(),
        minutes @ ..120 => format!("{minutes} minutes"),
        minutes => format!("{} hours", minutes / 60),
    };
    let (what, risk) = match state.stage {
        Stage::Done(CallOutcome::Succeeded) => ("already ran", true),
        _ if state.may_have_run || state.operators_words.is_none() => ("may already have run", true),
        _ => ("was already called", false),
    };
    let words = state.operators_words.as_ref().map(|words| {
        let is_settled = state.stage == Stage::Done(CallOutcome::Settled) || !state.is_revoked;
        let (deed, noun) = if is_settled { ("settled", "note") } else { ("revoked", "reason") };
        let words = earlier.owner.as_ref().map(|_| format!(", with the {noun} {}", quote(words)));
        format!(" An operator {deed} it{}.", words.unwrap_or_default())
    });
    format!(
        "Note: this tool {what} with the same arguments. That call began at {:02}:{:02} UTC, {before} before this \
         one.{}{}",
        began_ms / 3_600_000 % 24,
        began_ms / 60_000 % 60,
        words.unwrap_or_default(),
        if risk { " Going on may repeat what it did." } else { "" }
    )
}
