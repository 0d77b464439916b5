//! Which replica holds each running round's lease.
//!
//! A kill only tells a replica's runners to stop, and each then gives up its lease in its own tokio task. A live
//! replica's read waits for that, since otherwise:
//!
//! ```text
//! the test kills a replica  →  it polls, and the lease still holds  →  the runner gives the lease up
//! ```

use std::{collections::HashMap, time::Duration};

use tokio::{sync::watch, time::timeout};
use tokio_util::sync::CancellationToken;

/// How long a halted runner tries to give up its lease. It writes nothing if the store has lost its round.
const LAST_TRY: Duration = Duration::from_secs(1);

/// By a call's key, the token that is cancelled when its lease's holder dies.
#[derive(Default)]
pub struct Leases(watch::Sender<HashMap<String, CancellationToken>>);

impl Leases {
    /// The first replica to write a lease holds it. Others only write it back, as when they cancel the call.
    pub fn take(&self, key: &str, death: &CancellationToken) {
        self.0.send_modify(|leases| _ = leases.entry(key.into()).or_insert_with(|| death.clone()));
    }

    pub fn end(&self, key: &str) {
        self.0.send_if_modified(|leases| leases.remove(key).is_some());
    }

    /// Whether a replica that is alive holds this call's lease.
    pub fn is_held(&self, key: &str) -> bool {
        self.0.borrow().get(key).is_some_and(|death| !death.is_cancelled())
    }

    /// Waits until no dead replica holds a lease.
    pub async fn given_up_by_the_dead(&self) {
        let mut leases = self.0.subscribe();
        let given_up = leases.wait_for(|leases| !leases.values().any(CancellationToken::is_cancelled));
        if timeout(LAST_TRY, given_up).await.is_err() {
            self.0.send_modify(|leases| leases.retain(|_, death| !death.is_cancelled()));
        }
    }
}
