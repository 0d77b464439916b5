//! A sink or a notifier: the user's async code, which can fail, panic, hang or ask for a pause.

use std::{
    collections::HashMap,
    panic::AssertUnwindSafe,
    sync::{Arc, Weak},
    time::Duration,
};

use futures::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use tokio::{
    sync::{Mutex as Turnstile, OwnedSemaphorePermit, Semaphore, SemaphorePermit},
    time::{Instant, sleep_until, timeout},
};

use super::Notice;
use crate::{
    admission::Admission,
    audit::Record,
    error::{Error, Result},
    log::format::{Outgoing, Owner, ReceiverId},
    machine::Setback,
    timing::milliseconds,
};

const LONGEST_TRY: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(60 * 60);

/// Steps by the golden ratio spread the jitter of any run of failures evenly, which chance would not.
const JITTER_STEP: f64 = 0.618_034;

/// For how long after a pause that it has asked for a receiver is given one thing at a time.
const GENTLY_FOR: Duration = Duration::from_secs(60);

/// How many deliveries that no call waits for a receiver gets at once. A sink gets more, since those share a sync.
const AT_ONCE_TO_A_NOTIFIER: u32 = 16;
const AT_ONCE_TO_A_SINK: u32 = 256;

/// An error by which a [`Notifier`](super::Notifier) or an audit sink asks to be left alone for a time, of up to an
/// hour. That try does not count as a failure.
#[derive(Debug, thiserror::Error)]
#[error("it asked for a pause of {0:?}")]
pub struct RetryAfter(Duration);

impl RetryAfter {
    /// A pause of at least a second.
    pub fn new(pause: Duration) -> Self {
        Self(pause.clamp(Duration::from_secs(1), LONGEST_PAUSE))
    }
}

pub enum Code {
    Sink(Box<dyn Fn(Record) -> BoxFuture<'static, Result<()>> + Send + Sync>),
    Notifier(Box<dyn Fn(Notice) -> BoxFuture<'static, Result<()>> + Send + Sync>),
}

pub struct Receiver {
    pub id: ReceiverId,
    code: Code,
    admission: Arc<Admission>,
    at_once: u32,
    places: Semaphore,
    turnstiles: Mutex<HashMap<Option<Owner>, Weak<Turnstile<()>>>>,
    standing: Mutex<Standing>,
    /// For the deliveries that wait in memory: those of stored calls, and those that have no other copy.
    pub room_for_stored: Room,
    pub room_for_others: Room,
}

#[derive(Clone, Copy, Default)]
struct Standing {
    has_failed: bool,
    paused_until: Option<Instant>,
    jitter: f64,
}

/// A budget of memory.
pub struct Room(Arc<Semaphore>);

impl Room {
    const BYTES: usize = 32 << 20;

    pub fn take(&self, bytes: usize) -> Option<OwnedSemaphorePermit> {
        self.0.clone().try_acquire_many_owned(bytes.try_into().ok()?).ok()
    }

    pub fn is_half_free_after(&self, bytes: usize) -> bool {
        self.0.available_permits() >= Self::BYTES / 2 + bytes
    }
}

impl Default for Room {
    fn default() -> Self {
        Self(Semaphore::new(Self::BYTES).into())
    }
}

impl Receiver {
    pub fn new(id: ReceiverId, code: Code, admission: Arc<Admission>) -> Self {
        let at_once = if id.is_sink() { AT_ONCE_TO_A_SINK } else { AT_ONCE_TO_A_NOTIFIER };
        let (turnstiles, standing, room_for_stored, room_for_others) = Default::default();
        let places = Semaphore::new(at_once as usize);
        Self { id, code, admission, at_once, places, turnstiles, standing, room_for_stored, room_for_others }
    }

    /// Whether its last try has failed.
    pub fn is_failing(&self) -> bool {
        self.standing.lock().has_failed
    }

    /// Waits for the turn of a delivery that comes of this principal's call. `None` if the replica is shutting down,
    /// and would have to wait for a receiver that is failing or has asked for a pause.
    pub async fn turn(&self, principal: Option<&Owner>) -> Option<SemaphorePermit<'_>> {
        let share = || match self.standing.lock().paused_until {
            Some(until) if Instant::now() < until + GENTLY_FOR => self.at_once,
            _ => 1,
        };
        let (place, has_waited) = match self.places.try_acquire_many(share()) {
            Ok(place) => (place, false),
            // Only one delivery of each principal is in the queue for places, so principals take turns.
            Err(_) => {
                let turnstile = self.turnstile_of(principal);
                let _first = turnstile.lock().await;
                (self.places.acquire_many(share()).await.ok()?, true)
            }
        };
        let closing = self.admission.closing();
        while let Some(until) = { self.standing.lock().paused_until }.filter(|until| Instant::now() < *until) {
            closing.run_until_cancelled(sleep_until(until)).await?;
        }
        (!(has_waited && closing.is_cancelled() && self.is_failing())).then_some(place)
    }

    fn turnstile_of(&self, principal: Option<&Owner>) -> Arc<Turnstile<()>> {
        let (mut all, principal) = (self.turnstiles.lock(), principal.cloned());
        all.get(&principal).and_then(Weak::upgrade).unwrap_or_else(|| {
            let new = Arc::default();
            all.retain(|_, turnstile| turnstile.strong_count() > 0);
            all.insert(principal, Arc::downgrade(&new));
            new
        })
    }

    /// Makes one try.
    pub async fn give(&self, outgoing: &Outgoing) -> Result<(), Setback> {
        let review = if let Outgoing::Notice(notice) = outgoing { Some(notice.review.as_str()) } else { None };
        self.try_once(review, async {
            match (&self.code, outgoing) {
                (Code::Sink(sink), Outgoing::Record(json)) => sink(serde_json::from_str(json)?).await,
                (Code::Notifier(notifier), Outgoing::Notice(notice)) => notifier(Notice::of(notice)).await,
                _ => Ok(()),
            }
        })
        .await
    }

    /// Makes one try at a record that something waits for.
    pub async fn give_now(&self, record: Record) -> Result<(), Setback> {
        let Code::Sink(sink) = &self.code else { return Ok(()) };
        self.try_once(None, async { sink(record).await }).await
    }

    async fn try_once(&self, review: Option<&str>, taking: impl Future<Output = Result<()>>) -> Result<(), Setback> {
        let taken = match timeout(LONGEST_TRY, AssertUnwindSafe(taking).catch_unwind()).await {
            Ok(taken) => taken.unwrap_or_else(|panic| Err(Error::from_panic(&*panic))),
            Err(_) => Err(format!("it took longer than {LONGEST_TRY:?}").into()),
        };
        self.standing.lock().has_failed = taken.is_err();
        let Err(error) = taken else { return Ok(()) };
        match self.id {
            ReceiverId::Sink(sink) => tracing::warn!(sink, ?error, "an audit sink did not take a record"),
            ReceiverId::Notifier(notifier) => {
                tracing::warn!(notifier, review, ?error, "a notifier did not take a notice")
            }
        }
        let (pause, standing) = (error.downcast_ref().map(|RetryAfter(pause)| *pause), &mut *self.standing.lock());
        standing.paused_until = standing.paused_until.max(pause.map(|pause| Instant::now() + pause));
        standing.jitter = (standing.jitter + JITTER_STEP).fract();
        Err(Setback { pause_ms: pause.map(milliseconds), jitter: standing.jitter })
    }
}
