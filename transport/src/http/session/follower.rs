//! Keeps the session of an open stream alive, and notices when it is gone.

use std::{ops::ControlFlow, sync::Arc, time::Duration};

use mrtr_engine::__private::sharing::{POLL, Watch};
use tokio::time::Instant;

use super::{Session, Sessions};

/// How often an open stream renews its session, at the least.
const RENEW_EVERY: Duration = Duration::from_secs(60);

pub struct Follower {
    sessions: Sessions,
    key: Arc<str>,
    watch: Watch,
    next_look: Instant,
}

impl Sessions {
    pub fn renewal_interval(&self) -> Duration {
        RENEW_EVERY.min(self.replica().settings().session_ttl / 3)
    }

    pub fn follow(&self, session: &Session) -> Follower {
        let (key, watch) = (session.key.clone(), self.replica().watch(session.key.to_string()));
        Follower { sessions: self.clone(), key, watch, next_look: Instant::now() + self.renewal_interval() }
    }
}

impl Follower {
    pub fn look_again_in(&mut self, pause: Duration) {
        self.next_look = Instant::now() + pause;
    }

    /// Ends when it is time to look again. Cancel-safe.
    pub async fn due(&self) {
        self.watch.changed(self.next_look.saturating_duration_since(Instant::now())).await;
    }

    /// Reads and renews the session. Breaks if it is no longer in the store, and continues with `None` if the store
    /// cannot be read.
    pub async fn look(&mut self) -> ControlFlow<(), Option<Arc<Session>>> {
        let (session, pause) = match self.sessions.read(&self.key).await {
            Ok(None) => return ControlFlow::Break(()),
            Ok(Some(session)) => {
                self.sessions.renew(&session).await;
                (Some(session), self.sessions.renewal_interval())
            }
            Err(_) => (None, POLL),
        };
        self.look_again_in(pause);
        ControlFlow::Continue(session)
    }
}
