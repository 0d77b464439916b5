//! What the design promises, as seen from the clients and from the world.

mod audit;
mod in_place;
mod operators;
mod reviews;
mod steps;
mod tasks;
mod undos;
mod waits;

use std::{collections::BTreeMap, time::Duration};

use crate::{
    World,
    clients::{PRINCIPALS, owner_of},
    faults::TTL,
    handlers::{BUSY, DECLINED, IN_PLACE, PLAN, SOLD_OUT},
    record::{Answer, Asking, Effect, Exchange, Ground, Heard, Record, oversight::Review, steps::Ending},
    scripts::{Resolver, Script},
};

type Verdict = Result<(), String>;

const LONGEST_REPLY: Duration = Duration::from_millis(40);

macro_rules! ensure {
    ($condition:expr, $($broken:tt)*) => {
        if $condition {
        } else {
            return Err(format!($($broken)*));
        }
    };
}
use ensure;

struct Call<'a> {
    world: &'a World,
    record: &'a Record,
    index: usize,
    tool: usize,
    /// If so, the call may have more than one history.
    has_failed_over: bool,
    /// If so, a deadline may have come early or late.
    has_clock_jumped: bool,
    script: &'a Script,
    effects: Vec<&'a Effect>,
    exchanges: Vec<&'a Exchange>,
    reviews: Vec<&'a Review>,
}

pub fn check(world: &World) -> Verdict {
    let record = &*world.record.lock();
    let has_failed_over = world.store.lock().have_failed_over();
    let has_clock_jumped = world.store.lock().has_clock_jumped;
    for (index, &(_, tool)) in record.calls.iter().enumerate() {
        let effects = record.effects.iter().filter(|effect| effect.call == index).collect();
        let exchanges = record.exchanges.iter().filter(|exchange| record.call_of(exchange) == Some(index)).collect();
        let reviews = record.oversight.reviews.iter().filter(|review| review.call == index).collect();
        let script = &world.scripts[tool];
        let call =
            Call { world, record, index, tool, has_failed_over, has_clock_jumped, script, effects, exchanges, reviews };
        call.check().map_err(|broken| format!("in call {index}, {broken}"))?;
    }
    record.exchanges.iter().try_for_each(|exchange| reply_suits_its_request(world, record, exchange))?;
    audit::ids_tell_records_apart(record)?;
    record.wrongs.first().cloned().map_or(Ok(()), Err)
}

fn is_unknown(text: &str) -> bool {
    text.replace("whose outcome is unknown", "").contains("outcome is unknown") || text.contains("task is unknown")
}

fn reply_suits_its_request(world: &World, record: &Record, exchange: &Exchange) -> Verdict {
    // A repeat runs the guards before it can know whether there is room for it.
    let is_first = exchange.is_first();
    let ran_code = record.runs.iter().any(|run| run.request == exchange.request && (run.started_handler || !is_first));
    if !exchange.by_owner {
        let learned_nothing = match &exchange.heard {
            Heard::BadHandle | Heard::Error(_) | Heard::ConnectionLost => true,
            Heard::ToolError(text) => text.starts_with("The task is unknown"),
            Heard::Task(_, text) => text.starts_with("The server's store is unavailable"),
            _ => false,
        };
        ensure!(learned_nothing && !ran_code, "a stranger's request got {:?}", exchange.heard);
    }
    ensure!(exchange.heard != Heard::BadHandle || !is_first, "a request with no handle had it refused");
    if let Heard::Question { asking: Some(Asking::Doubt(_)), .. } = exchange.heard {
        ensure!(world.store.lock().have_failed_over(), "a call was in doubt with no failover");
    }
    let Some(text) = exchange.heard.error().filter(|_| exchange.by_owner) else { return Ok(()) };
    ensure!(!text.contains("cannot read"), "a log was left unreadable");
    ensure!(!text.contains("ran nothing") || !ran_code, "a request that ran code was told {text:?}");
    ensure!(!text.contains("requestState") || !is_first, "a client with no handle was told {text:?}");
    // A late resend finds that its task has expired.
    let is_trouble =
        (is_unknown(text) && !text.contains("task is unknown")) || matches!(exchange.heard, Heard::Error(_));
    let is_of_a_step = record
        .steps
        .errors_given
        .iter()
        .any(|error| record.calls[error.call].1 == exchange.tool && error.ending == Ending::Unknown);
    // A legacy client that cancels at a question in place leaves while a step is running.
    let has_left_a_step = world.scripts[exchange.tool].asks_in_place() && text.contains("while a question was open");
    ensure!(
        !is_trouble || has_left_a_step || is_of_a_step || !world.weather.is_calm(),
        "with no fault, a client heard {text:?}"
    );
    Ok(())
}

fn without_undos(text: &str) -> &str {
    let starts = [" Steps that were undone:", " Steps that are still being undone:", " Steps that were not undone:"];
    &text[..starts.iter().filter_map(|start| text.find(start)).min().unwrap_or(text.len())]
}

/// The names in backticks in the sentence that starts this way.
fn names_after<'a>(text: &'a str, start: &str) -> Vec<&'a str> {
    let list = text.split_once(start).map_or("", |(_, rest)| rest.split("`.").next().unwrap());
    // A resource's step has where it was read after its name.
    list.split('`').skip(1).step_by(2).map(|name| name.split(' ').next().unwrap()).collect()
}

impl Call<'_> {
    fn check(&self) -> Verdict {
        self.keeps_the_promises_of_reviews()?;
        self.an_operator_stops_it()?;
        self.its_outcome_is_told_truly()?;
        self.keeps_the_promises_of_the_audit()?;
        self.keeps_the_promises_of_steps()?;
        self.keeps_the_promises_of_undos()?;
        self.keeps_the_promises_of_waits()?;
        self.keeps_the_promises_of_questions_in_place()?;
        let is_barred = self.script.admins_only && owner_of(self.tool) != PRINCIPALS[0];
        ensure!(!is_barred || self.effects.is_empty(), "the guard admitted a guest");
        self.effects.iter().try_for_each(|effect| self.effect_was_approved(effect))?;
        self.exchanges.iter().try_for_each(|exchange| self.reply_is_true(exchange))?;
        self.one_handle_has_one_reply()?;
        self.a_repeat_is_noticed()?;
        self.keeps_the_promises_of_a_task()?;
        self.a_secret_reaches_one_request()
    }

    fn has_succeeded(&self) -> bool {
        self.record.successes.iter().any(|(call, _)| *call == self.index)
    }

    fn takeovers(&self) -> usize {
        self.record.events.iter().filter(|(call, _, event)| *call == Some(self.index) && event == "TakenOver").count()
    }

    /// How often the call may have been run from some point on. A client cannot tell which of a tool's
    /// calls a doubt is about.
    fn runs_allowed(&self) -> usize {
        1 + self.takeovers() + self.doubts_approved()
    }

    /// By its client or by reviewers.
    fn doubts_approved(&self) -> usize {
        let by_clients = self.record.doubts_approved.iter().filter(|(tool, _)| *tool == self.tool).count();
        by_clients + self.approved_reviews().filter(|review| review.is_of_a_doubt()).count()
    }

    /// The answer behind a ground: a page's completion, or the last yes to have won a claim.
    fn answer_for(&self, ground: &Ground, effect: &Effect) -> Option<&Answer> {
        let answers = self.record.answers.iter().filter(|answer| answer.call == self.index);
        let mut won = answers.filter(|answer| answer.question == ground.question).collect::<Vec<_>>();
        won.retain(|answer| answer.won_at.is_some_and(|won_at| won_at < effect.tick));
        // In another history, a later yes may have been to another fact.
        won.retain(|answer| !self.has_failed_over || answer.fact == ground.fact);
        match ground.completion {
            Some(completion) => Some(&self.record.answers[completion]).filter(|answer| answer.call == self.index),
            None => won.into_iter().max_by_key(|answer| answer.won_at),
        }
    }

    /// Whether an earlier run had come to a step with answers that pass this test, and so made them final.
    fn was_final(&self, effect: &Effect, test: impl Fn(&[Ground]) -> bool) -> bool {
        let mut reached = self.record.steps_reached.iter();
        reached.any(|(call, tick, grounds)| *call == self.index && *tick < effect.basis.started_at && test(grounds))
    }

    fn effect_was_approved(&self, effect: &Effect) -> Verdict {
        let (name, basis) = (&effect.name, &effect.basis);
        for ground in &basis.used {
            let is_current = basis.given.iter().any(|(given, _)| given == ground);
            ensure!(is_current, "{name} used a memo of an answer that had been dropped: {ground:?}");
        }
        let mut earlier: Option<&Answer> = None;
        for (ground, fact_read) in &basis.given {
            let is_used = basis.used.contains(ground) || self.was_final(effect, |had| !had.contains(ground));
            ensure!(is_used, "{name} used a memo from before {ground:?}");
            let is_fresh = ground.fact == *fact_read || self.was_final(effect, |had| had.contains(ground));
            ensure!(is_fresh, "{name} went on {ground:?}, when the fact was {fact_read}");
            // A review is checked where it is handed over.
            if basis.reviewed.contains(&ground.question) {
                continue;
            }
            let Some(answer) = self.answer_for(ground, effect) else {
                return Err(format!("{name} went on {ground:?}, for which no yes had won a claim"));
            };
            ensure!(answer.by_owner, "{name} went on a stranger's answer");
            ensure!(answer.fact == ground.fact, "{name} went on {ground:?}, and the yes was to {}", answer.fact);
            let is_in_order =
                earlier.is_none_or(|earlier| earlier.won_at.unwrap_or(earlier.asked_at) < answer.asked_at);
            ensure!(
                is_in_order || self.has_failed_over,
                "{name} went on {ground:?}, which was asked before an answer that it follows"
            );
            // A plan that needed no approval at first is asked about after the handler's own questions.
            if ground.question != PLAN || self.script.resolver == Resolver::AlwaysAsks {
                earlier = Some(answer);
            }
        }
        Ok(())
    }

    fn last_effect(&self) -> String {
        if self.script.bare_effect { "bare".into() } else { format!("step{}", self.script.moves.len() - 1) }
    }

    fn has_run(&self, step: &str) -> bool {
        self.effects.iter().any(|effect| effect.name == step)
    }

    fn reply_is_true(&self, exchange: &Exchange) -> Verdict {
        let text = match &exchange.heard {
            Heard::Done(call, has_note) => {
                ensure!(*call == self.index.to_string() && self.has_run(&self.last_effect()), "a result was made up");
                let first_request = self.record.runs.iter().find(|run| run.call == self.index).map(|run| run.request);
                let is_repeat = exchange.is_first() && Some(exchange.request) != first_request;
                ensure!(
                    *has_note || !is_repeat || self.has_failed_over,
                    "a repeat got an earlier call's result unannounced"
                );
                let can_be_finished = self.script.resumable || self.script.can_be_task();
                ensure!(!has_note || can_be_finished, "a tool that is not resumable was finished by a repeat");
                return Ok(());
            }
            // It says nothing of what a task has done, and ends nothing.
            Heard::Error(_) if exchange.task.is_some() => return Ok(()),
            // A handler's `Ok` is passed on as it is.
            Heard::ToolError(text) | Heard::Cancelled(text) if text.contains(SOLD_OUT) => return Ok(()),
            // So is a step's error that the handler passes on.
            Heard::ToolError(text) if text.starts_with(DECLINED) || text.starts_with(BUSY) => return Ok(()),
            // The operator's note stands in for the engine's account.
            Heard::ToolError(text) if text.contains("An operator has settled") => return Ok(()),
            // The handler's own words stand alone if the store hides the reason why it was told to stop.
            Heard::ToolError(text)
                if without_undos(text) == "Stopped." && !self.world.weather.is_store_dependable() =>
            {
                return Ok(());
            }
            // Or if it was that the request which had answered in place went away, which cancels a modern call.
            Heard::ToolError(text)
                if text == "Stopped."
                    && self.script.asks_in_place()
                    && self.exchanges.iter().any(|it| it.heard == Heard::ConnectionLost) =>
            {
                return Ok(());
            }
            Heard::ToolError(text) | Heard::Cancelled(text) | Heard::Error(text) => text,
            _ => return Ok(()),
        };
        let (finished, started) = (names_after(text, "had run:"), names_after(text, "had started,"));
        // A repeat that is told of a doubt has run only the guards, under another id.
        let is_of_another_call = exchange.is_first() && self.effects.is_empty() && is_unknown(text);
        let are_true = is_of_another_call || finished.iter().all(|step| self.has_run(step));
        ensure!(are_true, "a step that had not run was named in {text:?}");
        let is_the_end = matches!(exchange.heard, Heard::ToolError(_)) || !text.contains("same requestState");
        // An ending that the store has lost says nothing of a history that went on after a new yes or a takeover.
        let has_other_history = self.is_split() || (self.has_failed_over && self.runs_allowed() > 1);
        if is_the_end && !has_other_history && !is_unknown(text) && !text.contains("already ran") {
            let is_named = |effect: &&Effect| finished.iter().chain(&started).any(|step| *step == effect.name);
            // An error that does not end the call speaks for its own request, since a repeat can take the call further.
            let may_go_on = self.takeovers() > 0
                && (text.contains("This request ran no") || text.contains("if it can be taken over"));
            // A call whose storing was never confirmed can be started or taken over by a repeat.
            let can_be_continued = self.script.can_be_task() || self.takeovers() > 0;
            let may_go_on = may_go_on || (can_be_continued && text.contains("Try again later"));
            // So can one whose round was recorded as a task only after its client had been told that it was not.
            let may_go_on = may_go_on || (self.script.can_be_task() && text.contains("could not be recorded"));
            // But the waker needs no repeat, so a client that is not told of its task must be told that it may run.
            let is_repeated = self.exchanges.iter().any(|other| other.request > exchange.request)
                || self.event(self.index, "Repeated").is_some();
            let may_go_on = may_go_on && (is_repeated || !self.script.can_be_unattended());
            let mut effects = self.effects.iter().filter(|effect| !may_go_on || effect.request == exchange.request);
            ensure!(effects.all(is_named), "an effect was left out of {text:?}");
        }
        Ok(())
    }

    fn one_handle_has_one_reply(&self) -> Verdict {
        let mut replies = BTreeMap::new();
        for Exchange { handle, heard, .. } in &self.exchanges {
            let is_the_rounds_reply = match heard {
                // A runner that has had no word of its question's storing gives its own request the call's result.
                Heard::Question { asking: Some(Asking::Own(own)), .. }
                    if own.name.starts_with(IN_PLACE) && !self.world.weather.is_store_dependable() =>
                {
                    false
                }
                // A question in place stays open, under the same handle, for a request that brings no answer.
                Heard::Question { asking, handle: next } => asking.is_some() && handle.as_ref() != Some(next),
                Heard::Done(..) => true,
                // Like an unknown outcome, a settlement can be of a runner that was only paused, and has a result.
                Heard::ToolError(text) if text.contains("An operator has settled") => false,
                Heard::ToolError(text) => !text.contains("Its outcome is unknown") && !text.contains("already ran"),
                _ => false,
            };
            // Only a resumable tool's reply is sure to be recorded, but another's is all there will be.
            // A task's handle leads to wherever the task is by now.
            if is_the_rounds_reply && handle.is_some() && !self.has_failed_over && !self.script.can_be_task() {
                // A later reply says how far the undos have come by then.
                let reply = match heard {
                    Heard::ToolError(text) => Heard::ToolError(without_undos(text).into()),
                    other => other.clone(),
                };
                ensure!(*replies.entry(handle).or_insert(reply.clone()) == reply, "one handle got different replies");
            }
        }
        Ok(())
    }

    fn a_repeat_is_noticed(&self) -> Verdict {
        let Some(opening) = self.record.openings.iter().find(|opening| opening.call == self.index) else {
            return Ok(());
        };
        let is_sibling = |call: usize| call != self.index && self.record.calls[call].1 == self.tool;
        let event_of = |call: usize, start: &str| {
            let mut events = self.record.events.iter();
            events.find(|(of, _, event)| *of == Some(call) && event.starts_with(start)).map(|(_, tick, _)| *tick)
        };
        if let Some(warning) = &opening.warning {
            let has_ended = |call| {
                self.record.effects.iter().any(|effect| effect.call == call && effect.name == self.last_effect())
            };
            let is_founded =
                (0..self.index).any(|call| is_sibling(call) && (!warning.contains("already ran") || has_ended(call)));
            ensure!(self.script.notices_repeats && is_founded, "{warning:?} was false");
            return Ok(());
        }
        // An effect of an earlier call that was answered first, has not expired, never came to an end, and was not
        // undone.
        let is_unreported = |effect: &&Effect| {
            is_sibling(effect.call)
                && effect.tick < opening.request
                && opening.sent < effect.at + TTL / 2
                && event_of(effect.call, "Answered").is_some_and(|answered| answered < effect.tick)
                && event_of(effect.call, "Finished").is_none()
                && !self.record.steps.undos.iter().any(|undo| undo.call == effect.call && undo.succeeded.is_some())
        };
        // A call that first asks in place is under way before any question of its own could warn.
        let must_notice = self.script.notices_repeats
            && !self.script.asks_in_place()
            && !self.script.can_be_task()
            && self.world.weather.is_store_dependable();
        let unreported = self.record.effects.iter().find(is_unreported).filter(|_| must_notice);
        unreported.map_or(Ok(()), |effect| Err(format!("there was no warning of {effect:?}")))
    }

    fn a_secret_reaches_one_request(&self) -> Verdict {
        let count = |test: fn(&Heard) -> bool| self.exchanges.iter().filter(|exchange| test(&exchange.heard)).count();
        let results = count(|heard| matches!(heard, Heard::Done(..)));
        let told_it_ran = count(|heard| heard.error().is_some_and(|text| text.contains("already ran")));
        let cut_off = count(|heard| {
            *heard == Heard::ConnectionLost || heard.error().is_some_and(|text| text.contains("replica stopped"))
        });
        ensure!(!self.script.secret_result || results <= self.runs_allowed(), "a secret went to several requests");
        // Nobody need be waiting when a task ends.
        ensure!(
            told_it_ran == 0 || results + cut_off > 0 || self.script.can_be_task(),
            "a result that was not kept reached nobody"
        );
        Ok(())
    }
}
