//! Which of a legacy session's streams carries its notifications.
//!
//! The specification allows a message on only one of them, and they may be on different replicas. The newest
//! has the turn, since an older one may be a connection that has broken unnoticed. When it closes, or its
//! replica dies and the turn expires, another takes over.

use mrtr_engine::__private::sharing::{SharedLog, Watch, key_of};
use tokio::time::Instant;

use super::{format::TurnEvent, session::Sessions};

/// A stream is closed when it has seen this many others of its session take the turn, since each of those
/// wakes it. The turn's log is started afresh at this length too.
const MOST_PASSED_OVER: usize = 16;

pub struct Turn {
    sessions: Sessions,
    key: String,
    watch: Watch,
    next_look: Instant,
    stream: [u8; 16],
    /// The stream that had the turn when the log was last read. Until the store says otherwise, a stream assumes that
    /// it has the turn, since a change told twice does less harm than one that is not told.
    holder: [u8; 16],
    passed_over: usize,
}

impl Turn {
    pub async fn take(sessions: Sessions, session: &str) -> Self {
        let (key, stream) = (key_of("turn", &[session.as_bytes()]), uuid::Uuid::new_v4().into_bytes());
        let watch = sessions.replica().watch(key.clone());
        let turn = Self { sessions, key, watch, next_look: Instant::now(), stream, holder: stream, passed_over: 0 };
        let log = turn.log();
        if log.read().await.is_ok_and(|contents| contents.events.len() >= MOST_PASSED_OVER) {
            log.discard().await;
        }
        log.update(|_| Ok::<_, ()>(TurnEvent::Taken { stream })).await.ok();
        turn.wake_others().await;
        turn
    }

    fn log(&self) -> SharedLog<'_, TurnEvent> {
        self.sessions.replica().shared_log(self.key.clone(), self.sessions.renewal_interval() * 2)
    }

    async fn wake_others(&self) {
        self.sessions.replica().wake(self.key.clone()).await;
    }

    pub fn is_mine(&self) -> bool {
        self.holder == self.stream
    }

    pub fn is_long_passed_over(&self) -> bool {
        self.passed_over >= MOST_PASSED_OVER
    }

    /// Ends when it is time to look again. Cancel-safe.
    pub async fn due(&self) {
        self.watch.changed(self.next_look.saturating_duration_since(Instant::now())).await;
    }

    /// Keeps the turn, takes it if nobody has it, or learns who does.
    pub async fn look(&mut self) {
        self.next_look = Instant::now() + self.sessions.renewal_interval();
        let (log, mut holder, mut len) = (self.log(), self.stream, 0);
        let taking = log.update(|contents| match contents.events.last() {
            None => Ok(TurnEvent::Taken { stream: self.stream }),
            Some(TurnEvent::Taken { stream }) => {
                (holder, len) = (*stream, contents.len);
                Err(())
            }
        });
        if taking.await.is_err() {
            return;
        }
        if holder == self.stream && len > 0 {
            log.renew(len).await;
        }
        self.passed_over += usize::from(holder != self.holder && holder != self.stream);
        self.holder = holder;
    }

    pub async fn give_up(self) {
        let is_last =
            |events: &[TurnEvent]| matches!(events, [.., TurnEvent::Taken { stream }] if *stream == self.stream);
        if self.log().read().await.is_ok_and(|contents| is_last(&contents.events)) {
            self.log().discard().await;
            self.wake_others().await;
        }
    }
}
