//! What the batches of Redis and of Postgres have in common.

use tokio::sync::mpsc::UnboundedReceiver;

/// Each yield lets in the requests that have reached this process meanwhile, and more yields gained nothing.
const MOST_YIELDS: usize = 4;

/// Yields for as long as other tasks keep adding to the queue. If no other task is ready, this adds no delay.
pub async fn let_others_join<T>(queue: &UnboundedReceiver<T>) {
    for _ in 0..MOST_YIELDS {
        let queued = queue.len();
        tokio::task::yield_now().await;
        if queue.len() == queued {
            break;
        }
    }
}
