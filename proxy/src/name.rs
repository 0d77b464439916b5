//! The name that a proxy's calls and approvals are stored under, if its settings give none.
//!
//! Proxies of one name share approvals. So the first upstream to use a store has the usual name, and with it whatever
//! the store holds under that name, and each other upstream has a name from its digest.

use std::time::Duration;

use mrtr::store::{AnyStore, Bytes, Store, StoreError, Write};
use tokio::{sync::Mutex, time::Instant};

use crate::storage::in_time;

pub const USUAL: &str = "mrtr-proxy";

/// Holds the digest of the store's first upstream, and never expires.
const KEY: &str = "proxy:first-upstream";

const BETWEEN_CHECKS: Duration = Duration::from_secs(1);

pub struct Name {
    store: AnyStore,
    upstream: Bytes,
    first: Bytes,
    /// When the store was last asked, and whether the name still held.
    checked: Mutex<(Instant, bool)>,
}

/// The store's first upstream, which is `candidate` if it has none.
async fn first_upstream(store: &AnyStore, candidate: &Bytes) -> Result<Bytes, StoreError> {
    let asking = async {
        loop {
            if let Some(first) = store.read(KEY, 0).await?.into_entries().pop() {
                return Ok(first);
            }
            _ = store.write(KEY, &Write::append_at(0, [candidate.clone()], None)).await?;
        }
    };
    in_time(asking).await
}

impl Name {
    pub async fn take(store: AnyStore, upstream: &blake3::Hash) -> Result<Self, StoreError> {
        let upstream = Bytes::from(upstream.to_hex()[..32].to_owned());
        let first = first_upstream(&store, &upstream).await?;
        Ok(Self { store, upstream, first, checked: Mutex::new((Instant::now(), true)) })
    }

    pub fn text(&self) -> String {
        match self.upstream == self.first {
            true => USUAL.into(),
            false => format!("{USUAL}-{}", String::from_utf8_lossy(&self.upstream[..16])),
        }
    }

    /// Whether the name is still this upstream's alone. It is asked before an approval is stored or used:
    ///
    /// ```text
    /// A takes the usual name ── the store is emptied ──┬─ A asks, and writes the first upstream again
    ///                                                  └─ B starts first, and takes the name: A must stop asking
    /// ```
    pub async fn holds(&self) -> bool {
        let mut checked = self.checked.lock().await;
        if checked.0.elapsed() >= BETWEEN_CHECKS {
            // A store that fails now fails the call too, which says more about it.
            let holds = first_upstream(&self.store, &self.first)
                .await
                .map_or(checked.1, |first| first == self.first || self.upstream != self.first);
            *checked = (Instant::now(), holds);
        }
        checked.1
    }
}
