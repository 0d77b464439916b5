//! One watch of the store for all the requests on a replica that wait for the same thing.

use futures::{
    FutureExt,
    channel::oneshot,
    future::{Shared, WeakShared},
};
use parking_lot::Mutex;

use super::registry::Registry;

/// What a watcher finds, for each of its waiters. It is an error only if the watcher panicked.
pub type Finding<T> = Shared<oneshot::Receiver<T>>;

/// Each watcher is a task that ends with its finding, or when its last waiter leaves. `About` is
/// what a request can learn from one without reading the store.
pub struct Watchers<About, T> {
    running: Registry<(About, WeakShared<oneshot::Receiver<T>>)>,
    starting: Mutex<()>,
}

impl<About, T> Default for Watchers<About, T> {
    fn default() -> Self {
        Self { running: Registry::default(), starting: Mutex::default() }
    }
}

impl<About: Clone + Send + 'static, T: Clone + Send + Sync + 'static> Watchers<About, T> {
    pub fn is_empty(&self) -> bool {
        self.running.is_empty()
    }

    pub fn find(&self, key: &str) -> Option<(About, Finding<T>)> {
        self.running.find(key, |(about, finding)| Some((about.clone(), finding.upgrade()?)))
    }

    /// Joins the watcher under this key. If there is none, `watch` is spawned as the watcher.
    pub fn join(&self, key: &str, about: About, watch: impl Future<Output = T> + Send + 'static) -> Finding<T> {
        let _only_one_starts = self.starting.lock();
        if let Some((_, finding)) = self.find(key) {
            return finding;
        }
        let (mut waiters, finding) = oneshot::channel();
        let finding = finding.shared();
        let registration = self.running.register(key.into(), (about, finding.downgrade().expect("it is new")));
        tokio::spawn(async move {
            tokio::select! {
                biased;
                () = waiters.cancellation() => {}
                found = watch => {
                    // The watcher unregisters before it reports, so that a waiter which looks again does not get the
                    // same finding.
                    drop(registration);
                    waiters.send(found).ok();
                }
            }
        });
        finding
    }
}
