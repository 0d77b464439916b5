//! What a runner writes. Its first write creates the call, if the round is the first.

use bytes::Bytes;

use super::Rules;
use crate::{
    ending::Ran,
    json,
    log::{
        format::{CallEvent, CallOutcome, End, Note, TaskHeader},
        review::edit_reviews,
        state::Writer,
        undo::{UndoState, Undos},
    },
    machine::{Decision, Edit, Limit, NewTask, News, Then},
    replay::{InPlaceQuestion, Suspension},
};

/// A call that waits with more than this many bytes of log counts towards `Limits::large_calls`.
const LARGE: usize = 64 << 10;

impl Rules<'_> {
    pub(super) fn hear_runner(&self, recorded: &[Bytes], news: News<'_>) -> Decision {
        let (log, attempt) = (self.log, self.with.attempt);
        let Some(writer) = log.writer().filter(|writer| writer.attempt == attempt) else {
            return self.hear_former_runner(news);
        };
        // After a lost reply or a failover the log can have more of the round's entries, or fewer, than were thought.
        let missing = recorded.get(writer.recorded..).unwrap_or_default().to_vec();
        let start = self.start_of_write(writer, news);
        match news {
            News::Alive { activity, also, asking } => {
                let back = writer.is_interrupted.then_some(CallEvent::Heartbeat);
                let renewal = Decision { recorded: missing, ..start }.add_all(back).edit(self.lease());
                let mut decision = renewal.add_all(self.ask_in_place(asking));
                decision.edits.extend(asking.map(|asked| Edit::Shown(asked.open.name.clone(), asked.message.clone())));
                decision.edits.extend(activity.cloned().map(Edit::Activity));
                decision.edits.extend(also.cloned().map(Edit::Also));
                decision
            }
            News::Suspended { ran, .. } if let Some(cause) = self.call.cause_to_stop() => {
                self.end_after(self.with_last_steps(start, missing), cause, Ran::clone(ran))
            }
            News::Suspended { questions, task, .. } => {
                self.suspend(Decision { recorded: missing, ..start }, writer, questions, task)
            }
            News::Ended { end, is_delivered } => {
                // A failover may have lost a takeover that succeeded, and that must not be undone.
                let is_unknown = self.has_undos() && !end.is_returned && self.call.is_in_doubt();
                let outcome = if is_unknown { CallOutcome::Unknown } else { end.outcome };
                self.with_last_steps(start, missing)
                    .add(CallEvent::Ended(End { outcome, ..end.clone() }))
                    .edit(Edit::Delivered(is_delivered))
                    .edit(Edit::ExpiresAt(self.now_ms + self.call.summary.ttl_ms))
            }
            News::Joined(sealed_secret) => start
                .add(CallEvent::Joined { sealed_secret })
                .edit(Edit::Unlogged(missing))
                .edit(Edit::ExpiresAt(self.now_ms + self.call.summary.ttl_ms)),
            News::Halted if writer.is_interrupted || !self.call.is_stored => Then::Done.into(),
            News::Halted => start.add(Note::LeaseGivenUp).edit(Edit::LeaseUntil(0)),
        }
    }

    /// Brings the log into line with what the round awaits. A runner says that with every write, so a lost reply asks
    /// nothing twice, and a question that a failover has lost is asked again.
    fn ask_in_place(&self, awaited: Option<&InPlaceQuestion>) -> Option<CallEvent> {
        let logged = self.log.in_place.as_ref().and_then(|logged| logged.question.as_ref());
        match awaited {
            Some(awaited) if logged.is_some_and(|logged| logged.name == awaited.open.name) => None,
            Some(InPlaceQuestion { open, requests, .. }) => {
                Some(CallEvent::AskedInPlace { open: vec![open.clone()], requests: requests.clone() })
            }
            None => {
                self.log.asked_in_place().map(|_| CallEvent::AskedInPlace { open: Vec::new(), requests: "{}".into() })
            }
        }
    }

    fn has_undos(&self) -> bool {
        self.with.code.is_some_and(|code| !code.undos.is_empty())
    }

    /// Nothing replays a call that has ended, so the log gets its last steps' values only if undos may need them.
    fn with_last_steps(&self, write: Decision, missing: Vec<Bytes>) -> Decision {
        if self.has_undos() { Decision { recorded: missing, ..write } } else { write.edit(Edit::Unlogged(missing)) }
    }

    fn hear_former_runner(&self, news: News<'_>) -> Decision {
        let (log, attempt) = (self.log, self.with.attempt);
        let is_awaited = log.cut_short.is_some_and(|writer| writer.attempt == attempt) && log.late_outcome.is_none();
        match news {
            // The reply to its closing write was lost.
            _ if log.was_closed_by(attempt) => Then::Done.into(),
            News::Ended { end, .. } if is_awaited && self.takes_late(end.outcome) => {
                Decision::from(Then::Ousted).add(CallEvent::EndedLate(end.outcome))
            }
            _ if log.was_written_by(attempt) => Then::Ousted.into(),
            _ => Then::Gone.into(),
        }
    }

    /// Whether a round's late outcome replaces the one that its call was ended with. Steps that have undos stay with
    /// the operators unless the round succeeded, and no success counts once undos have begun.
    fn takes_late(&self, outcome: CallOutcome) -> bool {
        let Undos { pending, undone, state, .. } = &self.log.undos;
        let is_untouched = undone.is_empty() && *state == UndoState::NotOwed && !self.log.undos.is_asked;
        is_untouched && outcome != CallOutcome::Unknown && (pending.is_empty() || outcome == CallOutcome::Succeeded)
    }

    /// The rule, and what a write has if it creates the call.
    fn start_of_write(&self, writer: Writer, news: News<'_>) -> Decision {
        let (mut decision, with) = (Decision::from(Then::Done), self.with);
        let new_rule = with.rule.filter(|rule| self.call.summary.rule.as_deref() != Some(rule));
        decision.edits.extend(new_rule.map(|rule| Edit::Rule(rule.into())));
        let Some(code) = with.code.filter(|_| !self.call.is_stored) else { return decision };
        // An unknown outcome is stored whatever the limits are.
        if !matches!(news, News::Ended { .. }) {
            decision.limits.extend((!with.has_seen_identical_calls).then_some((Limit::IdenticalCalls, 1)));
            decision.limits.push((Limit::OpenCalls, with.limits.open_calls as u64));
            // So nobody approves a task that cannot start.
            decision.limits.extend(code.is_task().then_some((Limit::OpenTasks, with.limits.open_tasks as u64)));
        }
        // A try that landed may have been acted on, and then lost with its epoch. The call is then in doubt from its
        // start.
        let epoch = with.may_have_landed_in.unwrap_or(self.call.read_in);
        let goes_on = code.resumable && !writer.resumable && matches!(news, News::Alive { .. });
        decision.add_all(epoch.map(Note::Epoch)).add_all(goes_on.then_some(Note::Resumable))
    }

    fn suspend(&self, mut write: Decision, writer: Writer, at: &Suspension, task: Option<&NewTask>) -> Decision {
        let (with, mut open) = (self.with, at.open.clone());
        edit_reviews(&mut open, |review| review.opened_unix_ms = self.now_ms);
        let ttl_ms = task.map_or(self.call.summary.ttl_ms, |task| task.header.ttl_ms);
        let waits: Vec<_> = at.waits.iter().map(|wait| self.call.memory.waits.dated(wait, self.now_ms)).collect();
        write.edits.push(self.wait_at(&open, &waits, ttl_ms, task.is_some() || self.log.task.is_some()));
        let caller = at.caller.as_ref().filter(|caller| self.log.caller.as_deref() != Some(caller));
        write = write.add_all(caller.cloned().map(Note::Caller));
        let texts = at.requests.iter().filter_map(|(name, asked)| Some((name.clone(), asked.message()?.into())));
        write.edits.extend(texts.map(|(name, text)| Edit::Shown(name, text)));

        let (closing, size) = match task {
            None => {
                let requests = if self.call.is_stored { json::text(&at.requests) } else { String::new() };
                // A question belongs to the epoch in which it is written, unless the last one may have shown it:
                //
                //   this write, or a takeover, asks it  →  it is answered and claimed  →  a failover loses all that
                let is_unseen = self.call.is_stored && !writer.resumable && with.may_have_landed_in.is_none();
                write = write.add_all(self.stamp().filter(|_| is_unseen && !open.is_empty()));
                let size =
                    requests.len() + at.open.iter().filter_map(|it| it.review()).map(|it| it.text.len()).sum::<usize>();
                (CallEvent::Suspended { open, requests }, size)
            }
            Some(NewTask { header, notes, sealed_secret }) => {
                write.limits.insert(0, (Limit::IdenticalTasks, with.identical_tasks_seen + 1));
                if !write.limits.iter().any(|(limit, _)| *limit == Limit::OpenTasks) {
                    write.limits.push((Limit::OpenTasks, with.limits.open_tasks as u64));
                }
                write = write.add_all(notes.iter().cloned()).edit(Edit::SealedSecret(*sealed_secret));
                let (header, size) =
                    (TaskHeader { created_unix_ms: self.now_ms, ..header.clone() }, header.arguments.len());
                (
                    if open.is_empty() {
                        CallEvent::BecameTask(header)
                    } else {
                        CallEvent::BecameTaskAtReviews(header, open)
                    },
                    size,
                )
            }
        };
        let size = size + self.call.log_bytes + write.recorded.iter().map(Bytes::len).sum::<usize>();
        // A task that only pauses for a shutdown is not refused.
        if size > LARGE && !self.call.summary.is_large && (task.is_some() || !at.open.is_empty()) {
            write.limits.push((Limit::LargeCalls, with.limits.large_calls as u64));
            write.edits.push(Edit::Large);
        }
        write.add_all((!waits.is_empty()).then_some(CallEvent::Waits(waits))).add(closing)
    }
}
