//! Where identical calls find each other: those of one principal, to one tool, with the same arguments.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use mrtr_store::{Append, Store, StoreError};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::{
    json::{Digest, Hasher},
    log::{
        self, CallId,
        format::{self, Entrant, MarkEvent},
    },
    principal::Principal,
    storage::{PATIENCE, deadline, parse, retry},
    subject::Subject,
    timing::{Timing, unix_ms},
};

/// A mark that is always in use never expires, and a log cannot be trimmed. So at this length it is
/// started afresh, with this many of the newest calls that are still in it.
const LONGEST: usize = 128;
const CARRIED_OVER: usize = 32;

/// How long a mark with no call in it is kept: until none of its appends can still be on its way,
/// since that could land in a later log of the same length.
const KEPT_EMPTY: Duration = PATIENCE.saturating_mul(3);

/// The calls that have been answered, and whose clients have not been given a result.
pub struct Mark {
    store: Arc<dyn Store>,
    key: String,
    /// A digest of what the calls share. The store never sees it.
    seal: Digest,
    ttl: Duration,
    /// A call renews its mark at each claim, and this often while it runs.
    pub renew_every: Duration,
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

/// Oldest first.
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

impl Mark {
    pub fn new(
        store: Arc<dyn Store>,
        server: &str,
        principal: Option<&Principal>,
        subject: &Subject,
        timing: &Timing,
    ) -> Self {
        let principal = principal.map(|principal| (&principal.user, &principal.client, &principal.tenant));
        let terms = json!([server, principal, subject.terms.item.name(), subject.terms.revision]);
        let seal = Hasher::new("mark").json(&terms).json(&subject.arguments).finish();
        let key = log::key("mark", &Hasher::keyed("mark key", &seal).finish());
        // It outlasts each of its calls' logs, which are kept for a time to live and a lease.
        Self { store, key, seal, ttl: timing.ttl * 2 + timing.lease, renew_every: timing.ttl / 2 }
    }

    /// Seals a secret, or unseals it.
    fn toggle_seal(&self, call: &[u8; 16], secret: [u8; 16]) -> [u8; 16] {
        let pad = Hasher::keyed("mark seal", &self.seal).part(call).finish();
        std::array::from_fn(|index| secret[index] ^ pad[index])
    }

    /// Newest first.
    pub async fn calls(&self, by: Instant) -> Result<Vec<Marked>, StoreError> {
        let entrants = entrants(&self.read(by).await?.0).into_iter().rev();
        let unseal = |Entrant { call, sealed_secret, answered_unix_ms }| Marked {
            secret: self.toggle_seal(&call, sealed_secret),
            answered_unix_ms,
        };
        Ok(entrants.map(unseal).collect())
    }

    /// Enters a call, or renews the mark if it is there.
    pub async fn enter(&self, id: &CallId, secret: [u8; 16], by: Instant) -> Result<(), StoreError> {
        let entrant =
            Entrant { call: id.id, sealed_secret: self.toggle_seal(&id.id, secret), answered_unix_ms: unix_ms() };
        self.update(id, by, |last| {
            (!matches!(last, Some(MarkEvent::Entered(_)))).then(|| MarkEvent::Entered(entrant.clone()))
        })
        .await
    }

    /// It says so even if the call is not there, in case the call is about to be carried over.
    pub async fn leave(&self, id: &CallId) -> Result<(), StoreError> {
        self.update(id, deadline(), |last| {
            (!matches!(last, Some(MarkEvent::Left { .. }))).then_some(MarkEvent::Left { call: id.id })
        })
        .await
    }

    pub async fn renew(&self, id: &CallId) -> Result<(), StoreError> {
        self.update(id, deadline(), |_| None).await
    }

    /// The events, and the log's length.
    async fn read(&self, by: Instant) -> Result<(Vec<MarkEvent>, u64), StoreError> {
        let contents = parse(&retry(by, || self.store.read(&self.key, 0)).await?).map_err(StoreError::lasting)?;
        Ok((contents.events, contents.len))
    }

    async fn append(&self, len: u64, entries: &[Bytes], ttl: Duration, by: Instant) -> Result<bool, StoreError> {
        Ok(retry(by, || self.store.append(&self.key, len, entries, Some(ttl))).await? == Append::Written)
    }

    /// Appends what `decide` makes of the call's last event, and renews the mark.
    async fn update(
        &self,
        id: &CallId,
        by: Instant,
        decide: impl Fn(Option<&MarkEvent>) -> Option<MarkEvent>,
    ) -> Result<(), StoreError> {
        let mut carried = Vec::new();
        // A try that starts too late would time out, and pass for a failure of the store.
        while Instant::now() + PATIENCE / 8 < by {
            let (mut events, len) = self.read(by).await?;
            if len >= LONGEST as u64 {
                // Nobody adds to a log this long, so all who find it carry over the same calls. It is made to
                // expire, since a removal has no condition and could hit the next log.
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

#[cfg(test)]
mod tests {
    use futures::future::join_all;
    use mrtr_store::MemoryStore;

    use super::*;
    use crate::{
        item::{Item, ItemKind},
        subject::Terms,
    };

    fn mark(store: &MemoryStore, seal: u8) -> Mark {
        let (store, ttl) = (Arc::new(store.clone()), Duration::from_secs(600));
        Mark { store, key: "k".into(), seal: [seal; 16], ttl, renew_every: ttl }
    }

    async fn secrets(mark: &Mark) -> Vec<[u8; 16]> {
        mark.calls(deadline()).await.unwrap().iter().map(|call| call.secret).collect()
    }

    /// Replicas of different versions must agree on both.
    #[test]
    fn a_mark_keeps_its_key_and_its_seal() {
        let item = Item { kind: ItemKind::Tool, name: "t".into(), listing: json!({}) };
        let (revision, reserved_names) = (Some("r".into()), Vec::new());
        let terms =
            Terms { item, revision, resumable: true, notices_repeats: true, keeps_result: true, reserved_names };
        let subject = Subject { terms: terms.into(), target: "t".into(), arguments: json!({"a": 1}) };
        let time = Duration::from_secs(1);
        let timing = Timing {
            ttl: time,
            lease: time,
            url_wait: time,
            session_ttl: time,
            shutdown_deadline: time,
            list_cache: time,
        };
        let principal = Principal::new("u").with_tenant("t");
        let mark = Mark::new(Arc::new(MemoryStore::new()), "s", Some(&principal), &subject, &timing);
        assert_eq!(
            (mark.key.as_str(), log::printable(&mark.toggle_seal(&[1; 16], [2; 16])).as_str()),
            ("mark:KuD6vhVOWKYpj47jBh7O0Q", "4hhXoU6-hUCNIxqe8fayzQ")
        );
    }

    #[tokio::test]
    async fn only_the_same_arguments_unseal_a_secret() {
        let (store, secret) = (MemoryStore::new(), log::random());
        mark(&store, 1).enter(&CallId::fresh(), secret, deadline()).await.unwrap();
        assert!(store.read("k", 0).await.unwrap().concat().windows(16).all(|stored| stored != secret));
        assert_eq!(secrets(&mark(&store, 1)).await, [secret]);
        assert_ne!(secrets(&mark(&store, 2)).await, [secret]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_busy_mark_stays_short_and_keeps_just_the_calls_that_have_not_left() {
        let store = MemoryStore::new();
        let (mark, stayer) = (mark(&store, 1), CallId::fresh());
        mark.enter(&stayer, [7; 16], deadline()).await.unwrap();
        let come_and_go = async |pause_ms| {
            for _ in 0..100 {
                let id = CallId::fresh();
                mark.enter(&id, [0; 16], deadline()).await.unwrap();
                sleep(Duration::from_millis(pause_ms)).await;
                mark.leave(&id).await.unwrap();
            }
        };
        join_all((0..10).map(come_and_go)).await;
        assert_eq!(secrets(&mark).await, [[7; 16]]);
        assert!(store.read("k", 0).await.unwrap().len() <= LONGEST);
        mark.leave(&stayer).await.unwrap();
        sleep(KEPT_EMPTY).await;
        assert!(store.read("k", 0).await.unwrap().is_empty());
    }
}
