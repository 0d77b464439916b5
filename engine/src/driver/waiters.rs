//! The requests that wait on this replica for a task's result, which a runner here can hand over.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::{
    fleet::registry::{Registration, Registry},
    reply::Final,
};

/// The requests that wait for tasks' results. A result that the log does not have can reach one of them straight from
/// its runner.
#[derive(Default)]
pub struct Waiters(Registry<Mutex<Option<oneshot::Sender<Final>>>>);

pub struct Waiter {
    result: oneshot::Receiver<Final>,
    _registration: Registration<Mutex<Option<oneshot::Sender<Final>>>>,
}

impl Waiters {
    pub fn register(&self, key: &Arc<str>) -> Waiter {
        let (sender, result) = oneshot::channel();
        Waiter { result, _registration: self.0.register(key.to_string(), Mutex::new(Some(sender))) }
    }

    /// Gives a task's result to the request that has waited longest for it on this replica, if there is one.
    pub fn hand_over(&self, key: &str, result: Final) {
        if let Some(waiter) = self.0.find(key, |waiter| waiter.lock().take()) {
            waiter.send(result).ok();
        }
    }
}

impl Waiter {
    /// Cancel-safe. It returns at most once.
    pub async fn result(&mut self) -> Final {
        (&mut self.result).await.expect("its sender is dropped only with its registration")
    }

    pub fn try_result(&mut self) -> Option<Final> {
        self.result.try_recv().ok()
    }
}
