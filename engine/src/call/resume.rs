//! A request with a handle: claim its round, or wait for whoever did.

use std::{sync::Arc, time::Duration};

use mrtr_store::StoreError;
use rmcp::model::{ErrorCode, ErrorData};
use tokio::time::{Instant, sleep};

use super::{Call, CallId, Reply, Response, Resume};
use crate::{
    error::Failure,
    json::{Digest, Hasher},
    log::{
        Handle,
        format::{Answered, CallEvent, Header, OpenKind, Owner, Unreadable},
        state::{CallState, Status, Writer},
    },
    observe::{EventKind, Refusal},
    request::KEEP_ALIVE,
    storage::{Journal, Stop, deadline, retry, trouble},
};

/// A waiter reads the log this often at first, and backs off to the second. It does not use the
/// bus, since a message for every finished round would be a fifth round trip.
const POLL: (Duration, Duration) = (Duration::from_millis(2), Duration::from_millis(100));

/// One request's way through the log.
struct Visit<'a> {
    call: &'a Arc<Call>,
    key: String,
    handle: Handle,
    responses: Vec<(String, Response)>,
    /// Known once the log has been read.
    id: Option<CallId>,
    /// Whether this request has seen its round claimed. Until then it can say that it ran nothing.
    claimed: bool,
    /// Shared by the read and the claim, so that a failing store is reported promptly.
    store_deadline: Instant,
    url_deadline: Instant,
}

/// What a turn at the log came to.
pub(super) enum Turn {
    Reply(Result<Reply, ErrorData>),
    /// The log has moved on: read it again.
    Again,
}

impl Call {
    pub(super) fn arguments_digest(&self, handle: &Handle) -> Digest {
        Hasher::keyed("arguments", &handle.secret).part(&self.target).json(&self.arguments).finish()
    }

    fn mismatch(&self, header: &Header, handle: &Handle) -> Option<Refusal> {
        let endpoint = &self.endpoint;
        if header.server != self.replica.name {
            Some(Refusal::OtherServer)
        } else if !Owner::is(header.principal.as_ref(), self.request.principal.as_ref()) {
            Some(Refusal::OtherPrincipal)
        } else if header.method != endpoint.method || header.name != endpoint.item.name() {
            Some(Refusal::OtherItem)
        } else if header.revision != endpoint.revision {
            Some(Refusal::OtherRevision)
        } else {
            (header.arguments != self.arguments_digest(handle)).then_some(Refusal::OtherArguments)
        }
    }

    /// Every bad handle gets the same error, so that it tells nothing of other people's calls.
    fn refuse_handle(&self, id: Option<&CallId>, reason: Refusal) -> ErrorData {
        let message =
            "The requestState is unknown, has expired, or belongs to another call. Start the call again without it.";
        self.refuse(id, reason, Failure::new(message).code(ErrorCode::INVALID_PARAMS))
    }

    pub(super) async fn resume(self: &Arc<Self>, resume: Resume) -> Result<Reply, ErrorData> {
        let handle = Handle::parse(&resume.handle).ok_or_else(|| self.refuse_handle(None, Refusal::UnknownHandle))?;
        let timing = &self.replica.timing;
        // The bridge wants its turn back in time to send progress, and to notice a timeout.
        let url_wait = if self.request.version.is_legacy() { KEEP_ALIVE.min(timing.ttl) } else { timing.url_wait };
        let mut visit = Visit {
            call: self,
            key: handle.key(),
            handle,
            responses: resume.responses,
            id: None,
            claimed: false,
            store_deadline: deadline(),
            url_deadline: Instant::now() + url_wait,
        };
        loop {
            match visit.turn().await? {
                // The round recorded a URL question's accept. Wait for its completion in this
                // request, at the next round's door.
                Turn::Reply(Ok(Reply::Input { requests, .. })) if requests.is_empty() && visit.claimed => {
                    (visit.handle, visit.claimed) = (visit.handle.next(), false);
                    visit.responses.clear();
                }
                Turn::Reply(reply) => return reply,
                Turn::Again => {}
            }
            visit.store_deadline = deadline();
        }
    }
}

impl Visit<'_> {
    async fn turn(&mut self) -> Result<Turn, ErrorData> {
        let call = self.call;
        let entries = retry(self.store_deadline, || call.store.read(&self.key, 0)).await;
        let entries = entries.map_err(|error| self.store_failed(&error, false))?;
        let Some(mut state) = CallState::fold(entries).map_err(|why| self.unreadable(why))? else {
            return self.vanished();
        };
        let id = CallId::of(&state.header);
        if let Some(reason) = call.mismatch(&state.header, &self.handle) {
            return Err(call.refuse_handle(Some(&id), reason));
        }
        self.id = Some(id);
        loop {
            match state.status(self.handle.round) {
                // The store has lost what it acknowledged. Claiming again could run the tool twice.
                Status::Waiting(_) if self.claimed => return self.vanished(),
                Status::Unknown => return self.vanished(),
                Status::Waiting(_) => return self.claim(state).await,
                Status::Closed(closed) => {
                    self.see_claim();
                    let reply = call.kept_reply(closed, self.handle);
                    return reply.map(Turn::Reply).map_err(|_| self.unreadable(Unreadable::Damaged));
                }
                Status::Running(writer) => {
                    self.see_claim();
                    match self.await_progress(&mut state, writer).await? {
                        Some(true) => {}
                        Some(false) => return self.interrupted(state, writer).await,
                        None => return self.vanished(),
                    }
                }
            }
        }
    }

    fn see_claim(&mut self) {
        if !std::mem::replace(&mut self.claimed, true) {
            self.observe(EventKind::Duplicate);
        }
    }

    fn observe(&self, kind: EventKind<'_>) {
        self.call.observe(self.id.as_ref(), kind);
    }

    fn refuse(&self, reason: Refusal, failure: Failure) -> ErrorData {
        self.call.refuse(self.id.as_ref(), reason, failure)
    }

    /// The claim records the answers in one atomic append, so the first answer wins.
    async fn claim(&mut self, mut state: CallState) -> Result<Turn, ErrorData> {
        let (call, replica) = (self.call, &self.call.replica);
        let Status::Waiting(open) = state.status(self.handle.round) else { return Ok(Turn::Again) };
        let answers = call.answers(open, &self.responses, self.url_deadline).await;
        let Some(answers) = answers.map_err(|error| self.store_failed(&error, false))? else {
            return Ok(Turn::Reply(Ok(Reply::Input { handle: self.handle.to_text(), requests: Default::default() })));
        };
        let mut urls = Vec::new();
        let mut log_bytes = state.bytes;
        for (name, answer) in &answers {
            if let Answered::Accepted(content) = answer {
                if let Some(excess) = replica.limits.excess(content.len(), log_bytes) {
                    let failure = Failure::new(format!("The answer to `{name}` {excess}. It was not recorded."));
                    return Err(self.refuse(Refusal::Limit, failure.code(ErrorCode::INVALID_REQUEST)));
                }
                log_bytes += content.len();
            }
            if let Some(OpenKind::Url { id, .. }) = open.iter().find(|question| question.name == *name).map(|q| &q.kind)
            {
                self.store_deadline = deadline();
                if answer.is_refusal() || matches!(answer, Answered::Accepted(_)) {
                    urls.push((id.clone(), answer.is_refusal()));
                }
            }
        }
        let running = replica.admit_round().map_err(|failure| self.refuse(Refusal::Limit, failure))?;
        let claim =
            CallEvent::Claimed { answers, resumable: call.endpoint.resumable, lease_ms: replica.timing.lease_ms() };
        let Some(journal) = self.write(&mut state, &claim).await? else { return Ok(Turn::Again) };
        self.claimed = true;
        if let CallEvent::Claimed { answers, .. } = &claim {
            for (question, answer) in answers {
                self.observe(EventKind::Answered { question, action: answer.action() });
            }
        }
        state.apply(journal.attempt, claim).map_err(|why| self.unreadable(why))?;
        let turn = call.run_claimed(state, journal, self.handle, running);
        if urls.is_empty() {
            return Ok(turn.await);
        }
        // Beside the round, whose lease is running already.
        let winding_up = futures::future::join_all(urls.iter().map(|(id, refused)| call.wind_up_url(id, *refused)));
        Ok(Box::pin(futures::future::join(winding_up, turn)).await.1)
    }

    /// Appends the event that makes this request the round's writer. `None` if the log has moved on.
    async fn write(&self, state: &mut CallState, event: &CallEvent) -> Result<Option<Journal>, ErrorData> {
        let (call, timing) = (self.call, &self.call.replica.timing);
        let mut journal = Journal::new(call.store.clone(), self.key.clone(), state.len);
        #[cfg(feature = "crash-hook")]
        if let Some(hook) = call.replica.crash_hook.get() {
            hook.attempting(journal.attempt);
        }
        state.bytes += journal.push(event);
        match journal.flush(timing.ttl + timing.lease, self.store_deadline).await {
            Ok(()) => Ok(Some(journal)),
            Err(Stop::Lost | Stop::Gone) => Ok(None),
            Err(Stop::Store(error)) => Err(self.store_failed(&error, error.is_uncertain())),
        }
    }

    /// Whether the log grew within a lease, by this replica's clock alone. `None` if it vanished.
    async fn await_progress(&self, state: &mut CallState, writer: Writer) -> Result<Option<bool>, ErrorData> {
        let (call, replica) = (self.call, &self.call.replica);
        let lease = writer.lease.max(replica.timing.lease);
        let (since, mut pause) = (Instant::now(), POLL.0);
        loop {
            // Silence is proven only by a read that began after the lease was over.
            let overdue = since.elapsed() >= lease;
            #[cfg(feature = "crash-hook")]
            let overdue = overdue || replica.crash_hook.get().is_some_and(|hook| hook.is_dead(writer.attempt));
            // Reading the last entry again tells a log with nothing new from one that is gone.
            let tail = retry(deadline(), || call.store.read(&self.key, state.len - 1)).await;
            let tail = tail.map_err(|error| self.store_failed(&error, false))?;
            match tail.split_first() {
                Some((last, [])) if *last == state.last && overdue => return Ok(Some(false)),
                Some((last, [])) if *last == state.last => {}
                Some((last, new)) if *last == state.last => {
                    return state.extend(new.iter().cloned()).map(|()| Some(true)).map_err(|why| self.unreadable(why));
                }
                _ => return Ok(None),
            }
            if replica.is_halted() {
                let message = "This replica is shutting down, and the round runs elsewhere. Send the request again.";
                return Err(Failure::new(message).into());
            }
            if call.request.cancel.run_until_cancelled(sleep(pause)).await.is_none() {
                return Err(Failure::new("The request was cancelled while it waited for a running round.").into());
            }
            pause = (pause * 2).min(POLL.1).min(lease / 4);
        }
    }

    async fn interrupted(&mut self, mut state: CallState, writer: Writer) -> Result<Turn, ErrorData> {
        let (call, replica) = (self.call, &self.call.replica);
        self.observe(EventKind::Interrupted);
        if !(writer.resumable && call.endpoint.resumable) {
            return Ok(Turn::Reply(call.outcome_unknown(&CallId::of(&state.header))));
        }
        let running = replica.admit_round().map_err(|failure| self.refuse(Refusal::Limit, failure))?;
        let takeover = CallEvent::TakenOver { lease_ms: replica.timing.lease_ms() };
        self.store_deadline = deadline();
        let Some(journal) = self.write(&mut state, &takeover).await? else { return Ok(Turn::Again) };
        self.observe(EventKind::TakenOver);
        Ok(Box::pin(call.run_claimed(state, journal, self.handle, running)).await)
    }

    fn vanished(&self) -> Result<Turn, ErrorData> {
        match &self.id {
            Some(id) if self.claimed => {
                self.observe(EventKind::Interrupted);
                Ok(Turn::Reply(self.call.outcome_unknown(id)))
            }
            id => Err(self.call.refuse_handle(id.as_ref(), Refusal::UnknownHandle)),
        }
    }

    fn unreadable(&self, why: Unreadable) -> ErrorData {
        tracing::error!(key = self.key, %why, "a call's log cannot be read");
        let failure =
            Failure::new(format!("This replica cannot read the call's log ({why}), so this request ran nothing."));
        self.refuse(Refusal::UnreadableLog, failure)
    }

    fn store_failed(&self, error: &StoreError, claim_unsettled: bool) -> ErrorData {
        let consequence = match (self.claimed, claim_unsettled) {
            (true, _) => "The answer is recorded, and the outcome is not known yet.",
            (false, true) => "The answer may have been recorded, but this request ran nothing.",
            (false, false) => "This request ran nothing.",
        };
        let failure =
            Failure::new(format!("{} {consequence} Send it again with the same requestState.", trouble(error)));
        if self.claimed { failure.into() } else { self.refuse(Refusal::StoreFailed, failure) }
    }
}
