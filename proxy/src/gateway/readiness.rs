//! Whether the upstream can be used, for `/ready`.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::Mutex,
    time::{Instant, timeout},
};

use super::{dialect::Party, pool::Pool};

/// How long a look waits for the upstream. One that is still starting by then goes on starting.
const PATIENCE: Duration = Duration::from_secs(1);
/// Anyone can ask for `/ready`, and must not flood the upstream that way.
const BETWEEN_LOOKS: Duration = Duration::from_millis(200);

/// The last finding, and when that was made.
#[derive(Default)]
pub struct Readiness(Mutex<Option<(bool, Instant)>>);

impl Readiness {
    /// A child is ready unless its last start has failed. A URL is asked, since it can refuse what it once took.
    pub async fn check(&self, pool: &Arc<Pool>) -> bool {
        let failed = pool.last.lock().failed.clone();
        if pool.settings.is_child {
            let Some(failed) = failed else { return true };
            return timeout(PATIENCE, pool.live(&failed)).await.is_ok_and(|started| started.is_ok());
        }
        let mut last = self.0.lock().await;
        if let Some((is_ready, _)) = last.filter(|(_, at)| at.elapsed() < BETWEEN_LOOKS) {
            return is_ready;
        }
        // The upstream may refuse one principal and take all others.
        let running =
            pool.all().into_iter().filter(|_| !pool.names_callers()).find_map(|connection| connection.running());
        let probing = async {
            match running {
                Some(live) => live.probe().await,
                None => pool.live(&pool.spare(Party::able)).await?.probe().await,
            }
        };
        // One that is merely slow stands as it did.
        let as_before = || last.map_or(failed.is_none(), |(is_ready, _)| is_ready);
        let is_ready = timeout(PATIENCE, probing).await.map_or_else(|_| as_before(), |probed| probed.is_ok());
        last.insert((is_ready, Instant::now())).0
    }
}
