//! Real servers on loopback, and what tests need to watch them and to get in their way.

mod logs;
pub mod postgres;
pub mod proxy;
pub mod redis;
pub mod scripted;
mod traces;

use std::{collections::BTreeSet, net::TcpListener, time::Duration};

use parking_lot::Mutex;

pub use self::{logs::Logs, traces::Traces};

/// Below the range from which the system picks, so that no other connection takes it meanwhile.
pub fn free_port() -> u16 {
    static GIVEN: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());
    let mut candidates = std::iter::repeat_with(|| fastrand::u16(15_000..32_000));
    candidates.find(|port| GIVEN.lock().insert(*port) && TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

/// Waits for a condition that nothing signals.
pub async fn until(mut condition: impl AsyncFnMut() -> bool) {
    let waiting = async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), waiting).await.expect("the condition never held");
}
