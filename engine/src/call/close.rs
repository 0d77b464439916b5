//! Recording how a round ended, before the client is told.

use std::{
    pin::pin,
    sync::Arc,
    time::{SystemTime, UNIX_EPOCH},
};

use mrtr_store::{Append, StoreError};
use rmcp::model::{ErrorData, InputRequests};
use tokio::time::Instant;
use tokio_util::task::task_tracker::TaskTrackerToken;
use tracing::Instrument;

use super::{Call, CallId, Output, Reply, reply::is_failure, resume::Turn};
use crate::{
    error::Failure,
    json,
    log::{
        Handle,
        format::{self, CallEvent, Header, Open, OpenKind, Owner},
        state::CallState,
    },
    observe::EventKind,
    round::{End, OpenQuestion, Round},
    storage::{Journal, Stop, deadline, retry, trouble},
};

impl Call {
    /// Checks that the round may suspend, and makes its URL questions completable.
    async fn prepare(&self, questions: Vec<OpenQuestion>, round: u32) -> Result<(Vec<Open>, InputRequests), Failure> {
        let (item, limit) = (&self.endpoint.item, self.replica.limits.rounds);
        if round + 2 > limit {
            return Err(Failure::new(format!(
                "This call of {item} has reached the limit of {limit} rounds (Limits::rounds)."
            )));
        }
        let (mut all, mut requests) = (Vec::with_capacity(questions.len()), InputRequests::new());
        for OpenQuestion { open, request, page_message } in questions {
            if let (OpenKind::Url { id, .. }, Some(message)) = (&open.kind, page_message) {
                let opened = Box::pin(self.replica.open_url(id, self.request.principal.as_ref(), message)).await;
                opened.map_err(|error| {
                    Failure::new(format!("{} So {item} cannot ask `{}`.", trouble(&error), open.name))
                })?;
            }
            requests.extend(request.map(|request| (open.name.clone(), request)));
            all.push(open);
        }
        Ok((all, requests))
    }

    fn asked(&self, id: &CallId, handle: Handle, requests: InputRequests) -> Result<Reply, ErrorData> {
        for question in requests.keys() {
            self.observe(Some(id), EventKind::Asked { question });
        }
        Ok(Reply::Input { handle: handle.to_text(), requests })
    }

    fn finished(&self, id: &CallId, output: Result<Output, ErrorData>) -> Result<Reply, ErrorData> {
        self.observe(Some(id), EventKind::Finished { failed: is_failure(&output) });
        output.map(Reply::Done)
    }

    /// A call that never asks touches no store.
    pub(super) async fn close_first(&self, round: &Round, end: End) -> Result<Reply, ErrorData> {
        let result = match end {
            End::Finished(result) => result,
            End::Suspended(questions) => match self.prepare(questions, 0).await {
                Ok((open, requests)) => return self.asked(&round.id, self.create(round, open).await?, requests),
                Err(failure) => Err(failure),
            },
        };
        self.finished(&round.id, self.output(result, 0))
    }

    /// Each try is under a fresh secret. Sent again under the same one, a late copy could bring
    /// the question back after its log had run and expired.
    async fn create(&self, round: &Round, open: Vec<Open>) -> Result<Handle, ErrorData> {
        let (attempt, (mut rest, _)) = (round.attempt, round.take_unwritten());
        rest.push(format::encode(attempt, &CallEvent::Suspended { open, requests: String::new() }));
        let create = || async {
            let handle = Handle::fresh();
            let header = Header {
                id: round.id.id,
                seed: round.id.seed,
                created_unix_ms: SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |age| age.as_millis() as u64),
                server: self.replica.name.clone(),
                principal: Owner::of(self.request.principal.as_ref()),
                method: self.endpoint.method,
                name: self.endpoint.item.name().into(),
                revision: self.endpoint.revision.clone(),
                arguments: self.arguments_digest(&handle),
            };
            let entries = [&[format::encode(attempt, &CallEvent::Created(header))], &rest[..]].concat();
            match self.store.append(&handle.key(), 0, &entries, Some(self.replica.timing.ttl)).await? {
                Append::Written => Ok(handle),
                _ => Err(StoreError::uncertain("a new call's log already exists")),
            }
        };
        retry(deadline(), create).await.map_err(|error| {
            let ran =
                if round.has_run_steps() { "Its steps before the question have run." } else { "No step has run." };
            let failure =
                Failure::new(format!("{} So {} cannot ask its question. {ran}", trouble(&error), self.endpoint.item));
            let reason =
                if error.is_full() { crate::observe::Refusal::Limit } else { crate::observe::Refusal::StoreFailed };
            self.refuse(Some(&round.id), reason, failure)
        })
    }

    /// Runs the round that `journal` has just claimed or taken over, and records its reply.
    pub(super) async fn run_claimed(
        self: &Arc<Self>,
        state: CallState,
        mut journal: Journal,
        handle: Handle,
        running: TaskTrackerToken,
    ) -> Turn {
        let round = Round::later(self.clone(), CallId::of(&state.header), journal.attempt, state.memory, state.bytes);
        let span = self.span(&round.id, handle.round);
        let closing = async {
            let (result, is_returned) = match round.run_claimed(&mut journal).await {
                Err(stop) => return self.stopped(stop),
                Ok(End::Finished(result)) => {
                    let is_returned = result.is_ok();
                    (result, is_returned)
                }
                Ok(End::Suspended(questions)) => match self.prepare(questions, handle.round).await {
                    Err(failure) => (Err(failure), false),
                    Ok((open, requests)) => {
                        journal.extend(round.take_unwritten().0);
                        journal.push(&CallEvent::Suspended { open, requests: json::text(&requests) });
                        return match self.record_close(journal, running).await {
                            Ok(()) => Turn::Reply(self.asked(&round.id, handle.next(), requests)),
                            Err(stop) => self.stopped(stop),
                        };
                    }
                },
            };
            // Nothing replays a finished call, so its last steps' values need not be stored.
            let output = self.output(result, handle.round);
            journal.push(&CallEvent::Finished(self.keep(&output, is_returned, round.log_bytes())));
            match self.record_close(journal, running).await {
                // A successor may yet finish a resumable call another way, so only a record counts.
                Err(stop) if self.endpoint.resumable => self.stopped(stop),
                _ => Turn::Reply(self.finished(&round.id, output)),
            }
        };
        let closing = pin!(closing.instrument(span));
        self.replica.unless_halted(closing).await.unwrap_or_else(|| Turn::Reply(Err(super::dropped())))
    }

    /// If the store fails, the client is answered and the write is kept up in the background,
    /// so that a resend finds the real reply once the store is back.
    async fn record_close(&self, mut journal: Journal, running: TaskTrackerToken) -> Result<(), Stop> {
        let ttl = self.replica.timing.ttl;
        let result = journal.flush(ttl, deadline()).await;
        if matches!(result, Err(Stop::Store(_))) {
            let (replica, until) = (self.replica.clone(), Instant::now() + ttl);
            tokio::spawn(async move {
                let persisting = async {
                    while Instant::now() < until && matches!(journal.flush(ttl, deadline()).await, Err(Stop::Store(_)))
                    {
                        tokio::time::sleep(std::time::Duration::from_millis(200)).await;
                    }
                };
                replica.unless_halted(persisting).await;
                drop(running);
            });
        }
        result
    }

    fn stopped(&self, stop: Stop) -> Turn {
        match stop {
            // The runner now waits like any duplicate, or finds that its log is gone.
            Stop::Lost | Stop::Gone => Turn::Again,
            Stop::Store(error) => Turn::Reply(Err(Failure::new(format!(
                "{} The answer is recorded and steps of {} may have run, but the round could not be recorded. \
                 Send the request again with the same requestState.",
                trouble(&error),
                self.endpoint.item
            ))
            .into())),
        }
    }
}
