//! Passing time, as a test asks for it.

use std::time::Duration;

use super::Fleet;

/// # Time
///
/// These panic on a fleet made [`with_store`](Self::with_store), whose clock is not the kit's.
impl Fleet<'_> {
    /// Lets this much time pass on the store's clock, and returns when all that came due has happened, in its order and
    /// with no client: questions and reviews have expired, sleeps have ended, and unattended tasks and undos have run.
    ///
    /// Tokio's clock is not moved, so a `tokio::time::sleep` in a handler is no shorter. A legacy question times out
    /// once the longest `ttl` of the server's tools has passed.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use mrtr::{Context, ProtocolVersion, Server, Tool};
    /// # use mrtr_testing::{Answer, Fleet};
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// # let reset = |ctx: Context| async move { ctx.confirm("ok", "Reset?").await.map(|_| "Reset") };
    /// # let fleet = Fleet::new(2, move || Server::builder("ops", "1.0").tool(Tool::new("reset", reset)));
    /// let asked = fleet.client(ProtocolVersion::V2026_07_28).begin("reset", serde_json::json!({})).await;
    /// fleet.pass(Duration::from_secs(60 * 60)).await;
    /// assert!(asked.answer([Answer::yes()]).await.failure().contains("expired"));
    /// # }
    /// ```
    ///
    /// # Panics
    ///
    /// If a round runs for longer than a lease. It waits for each that is running, since the jump would end its lease.
    pub async fn pass(&self, time: Duration) {
        self.state.pass(time).await;
    }

    /// Lets the longest time to live pass: questions and kept replies expire, and open legacy questions time
    /// out. Tasks are kept for longer; see [`pass_task_ttl`](Self::pass_task_ttl).
    pub fn pass_ttl(&self) {
        self.state.outlast(self.server(0).__replica().longest_ttl());
    }

    /// As [`pass_ttl`](Self::pass_ttl), for the longest time to live of a task. A legacy session expires too, unless
    /// its time to live is longer.
    pub fn pass_task_ttl(&self) {
        self.state.outlast(self.server(0).__replica().longest_task_ttl());
    }
}
