//! Marks, through which identical calls find each other. Calls are identical if they have the same principal, tool,
//! revision and arguments.

mod earlier;
#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use mrtr_store::{Store, StoreError};
use serde_json::json;
use tokio::{
    sync::Mutex,
    time::{Instant, sleep, timeout},
};

pub use self::earlier::Newcomer;
use super::registry::Registry;
use crate::{
    json::{Digest, Hasher},
    log::{
        self, CallId,
        format::{self, Entrant, MarkEvent},
    },
    principal::Principal,
    storage::{PATIENCE, append, deadline, parse, read_entries, retry},
    subject::Subject,
    timing::unix_ms,
};

/// A mark that is always in use never expires, and a log cannot be trimmed. So a mark is started afresh at `LONGEST`
/// entries, with the newest `CARRIED_OVER` of the calls that are still in it.
const LONGEST: usize = 128;
const CARRIED_OVER: usize = 32;

/// How long a mark with no call in it is kept. It must outlast any append that is still on its way, which could
/// otherwise land in a later log of the same length.
const KEPT_EMPTY: Duration = PATIENCE.saturating_mul(3);

/// A server's marks.
pub struct Marks {
    server: String,
    store: Arc<dyn Store>,
    lease: Duration,
    /// The writers of one mark on this replica take turns. If they wrote at once, all but one would conflict and start
    /// again.
    turns: Registry<Arc<Mutex<()>>>,
}

/// The identical calls that have been answered, and whose clients have not been given a result.
pub struct Mark {
    marks: Arc<Marks>,
    key: String,
    ttl: Duration,
    /// A digest of what the calls have in common, which encrypts their secrets. The store never sees it.
    seal: Digest,
}

/// A call in a mark.
pub struct Marked {
    pub secret: [u8; 16],
    pub answered_unix_ms: u64,
}

fn call_of(event: &MarkEvent) -> &[u8; 16] {
    match event {
        MarkEvent::Entered(Entrant { call, .. }) | MarkEvent::Left { call } => call,
    }
}

/// The calls that have entered and not left, oldest first.
fn entrants(events: &[MarkEvent]) -> Vec<Entrant> {
    let mut entrants = Vec::<Entrant>::new();
    for event in events {
        entrants.retain(|entrant| entrant.call != *call_of(event));
        if let MarkEvent::Entered(entrant) = event {
            entrants.push(entrant.clone());
        }
    }
    entrants
}

impl Marks {
    pub fn new(server: String, store: Arc<dyn Store>, lease: Duration) -> Arc<Self> {
        Arc::new(Self { server, store, lease, turns: Registry::default() })
    }

    pub fn of(self: &Arc<Self>, principal: Option<&Principal>, subject: &Subject) -> Mark {
        let principal = principal.map(Principal::identity);
        let terms = json!([self.server, principal, subject.terms.item.name(), subject.terms.revision]);
        let seal = subject.identify(Hasher::new("mark").json(&terms));
        // A mark outlasts each of its calls' logs, which are kept for a time to live and a lease.
        let ttl = subject.terms.longest_ttl() * 2 + self.lease;
        Mark { marks: self.clone(), key: log::key("mark", &Hasher::keyed("mark key", &seal).finish()), ttl, seal }
    }
}

impl Mark {
    /// Seals a secret, or unseals it.
    fn toggle_seal(&self, call: &[u8; 16], secret: [u8; 16]) -> [u8; 16] {
        let pad = Hasher::keyed("mark seal", &self.seal).part(call).finish();
        std::array::from_fn(|index| secret[index] ^ pad[index])
    }

    /// The calls in the mark, newest first.
    pub async fn calls(&self, by: Instant) -> Result<Vec<Marked>, StoreError> {
        let entrants = entrants(&self.read(by).await?.0).into_iter().rev();
        let unseal = |Entrant { call, sealed_secret, answered_unix_ms }| Marked {
            secret: self.toggle_seal(&call, sealed_secret),
            answered_unix_ms,
        };
        Ok(entrants.map(unseal).collect())
    }

    /// Enters a call, or renews the mark if it is there.
    pub async fn enter(&self, id: &CallId, secret: [u8; 16]) -> Result<(), StoreError> {
        let entrant =
            Entrant { call: id.id, sealed_secret: self.toggle_seal(&id.id, secret), answered_unix_ms: unix_ms() };
        // The secret is compared too, since a first round that is stored at its second try has a new secret by then.
        let is_it =
            |last: &MarkEvent| matches!(last, MarkEvent::Entered(it) if it.sealed_secret == entrant.sealed_secret);
        self.update(id, |last| (!last.is_some_and(is_it)).then(|| MarkEvent::Entered(entrant.clone()))).await
    }

    /// Like [`enter`](Self::enter), but a lasting failure, such as a full store or an unreadable mark, is only logged.
    pub async fn enter_if_it_can(&self, id: &CallId, secret: [u8; 16]) -> Result<(), StoreError> {
        match self.enter(id, secret).await {
            Err(error) if error.is_worth_retrying() => return Err(error),
            Err(error) => tracing::warn!(call = id.as_str(), %error, "a repeat of this call will not be noticed"),
            Ok(()) => {}
        }
        Ok(())
    }

    /// Takes a call out. `Left` is written even if the call is not in the mark, since another writer may be about to
    /// carry it over from an expired log.
    pub async fn leave(&self, id: &CallId) -> Result<(), StoreError> {
        self.update(id, |last| {
            (!matches!(last, Some(MarkEvent::Left { .. }))).then_some(MarkEvent::Left { call: id.id })
        })
        .await
    }

    pub async fn renew(&self, id: &CallId) -> Result<(), StoreError> {
        self.update(id, |_| None).await
    }

    /// The events, and the log's length.
    async fn read(&self, by: Instant) -> Result<(Vec<MarkEvent>, u64), StoreError> {
        let contents =
            parse(&retry(by, || read_entries(&*self.marks.store, &self.key, 0)).await?).map_err(StoreError::lasting)?;
        Ok((contents.events, contents.len))
    }

    async fn append(&self, len: u64, entries: &[Bytes], ttl: Duration, by: Instant) -> Result<bool, StoreError> {
        retry(by, || append(&*self.marks.store, &self.key, len, entries, Some(ttl))).await
    }

    /// Appends what `decide` makes of the call's last event, and renews the mark.
    async fn update(
        &self,
        id: &CallId,
        decide: impl Fn(Option<&MarkEvent>) -> Option<MarkEvent>,
    ) -> Result<(), StoreError> {
        let by = deadline();
        let (queue, _queued) = self.marks.turns.share(self.key.clone());
        // Taking turns only avoids conflicts, so a writer that has waited too long goes ahead without its turn.
        let _turn = timeout(PATIENCE / 2, queue.lock()).await;
        let mut carried = Vec::new();
        // A try that starts too late would time out, and pass for a failure of the store.
        while Instant::now() + PATIENCE / 8 < by {
            let (mut events, len) = self.read(by).await?;
            if len >= LONGEST as u64 {
                // Nobody adds to a log this long, so all who find it carry over the same calls. The log is made to
                // expire and not removed, because a removal is unconditional and could hit the next log.
                carried = entrants(&events);
                carried.drain(..carried.len().saturating_sub(CARRIED_OVER));
                self.append(len, &[], Duration::from_millis(1), by).await?;
                sleep(Duration::from_millis(5)).await;
                continue;
            }
            let stored = events.len();
            for entrant in &carried {
                if events.iter().all(|event| *call_of(event) != entrant.call) {
                    events.push(MarkEvent::Entered(entrant.clone()));
                }
            }
            events.extend(decide(events.iter().rfind(|event| *call_of(event) == id.id)));
            let attempt = format::new_attempt();
            let entries: Vec<_> = events[stored..].iter().map(|event| format::encode(attempt, event)).collect();
            let ttl = if entrants(&events).is_empty() { KEPT_EMPTY } else { self.ttl };
            if self.append(len, &entries, ttl, by).await? {
                return Ok(());
            }
        }
        Err(StoreError::lasting("too many identical calls are at their mark at once"))
    }
}
