//! Where the first undo can be held back, so that the matrix can tell a call's effects from those of its undos.

use tokio::sync::watch;

#[derive(Default)]
pub struct UndoGate(watch::Sender<Gate>);

#[derive(Default, PartialEq)]
enum Gate {
    #[default]
    Open,
    Shut,
    /// Shut, with an undo waiting.
    Reached,
}

impl UndoGate {
    /// Holds every undo back until the first has come and `look` has run.
    pub fn before_first<T>(&self, look: impl Future<Output = T>) -> impl Future<Output = T> {
        self.0.send_replace(Gate::Shut);
        async move {
            self.until(Gate::Reached).await;
            let seen = look.await;
            self.0.send_replace(Gate::Open);
            seen
        }
    }

    /// Returns when an undo may start.
    pub async fn pass(&self) {
        self.0.send_modify(|gate| {
            if *gate == Gate::Shut {
                *gate = Gate::Reached;
            }
        });
        self.until(Gate::Open).await;
    }

    async fn until(&self, wanted: Gate) {
        drop(self.0.subscribe().wait_for(|gate| *gate == wanted).await);
    }
}
