//! One child or one HTTP client, which is started when it is needed, and less and less often if it keeps failing.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use mrtr::LogLevel;
use mrtr_client::{Client, Error, Traffic};
use parking_lot::Mutex;
use serde_json::json;
use tokio::{
    sync::OwnedSemaphorePermit,
    time::{Instant, sleep_until, timeout},
};

use super::{
    Trouble,
    catalog::Catalog,
    changes::{Audience, Changes, Overhearing},
};
use crate::settings::Upstream;

/// The time from one start to the next doubles between these, until a reply shows that the upstream works.
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// A request waits this long for the next start, and is otherwise refused at once.
const LONGEST_WAIT: Duration = Duration::from_secs(2);

/// A child may first have to be downloaded, as by `npx`.
const CHILD_STARTS_WITHIN: Duration = Duration::from_secs(180);
const URL_ANSWERS_WITHIN: Duration = Duration::from_secs(20);

pub struct Connection {
    pub audience: Arc<Audience>,
    pub catalog: Arc<Catalog>,
    live: Mutex<Option<(Arc<Live>, Instant)>>,
    /// Held during a start, so that requests which all find it down start it once.
    starts: tokio::sync::Mutex<Starts>,
}

#[derive(Default)]
struct Starts {
    last: Option<Instant>,
    pause: Duration,
    /// When the last ended, if it failed.
    failure: Option<(Instant, Trouble)>,
}

/// A connection that has been started. Whoever holds it is using it.
pub struct Live {
    pub client: Client,
    pub changes: Changes,
    pub overhearing: Overhearing,
    /// The least that a legacy upstream has been asked for, or `None` if it has not been asked.
    log_level: Mutex<Option<LogLevel>>,
    has_served: AtomicBool,
    is_broken: AtomicBool,
    place: Mutex<Option<OwnedSemaphorePermit>>,
}

impl Live {
    fn is_usable(&self) -> bool {
        !self.is_broken.load(Relaxed) && self.client.exit().is_none()
    }

    pub fn note_reply(&self) {
        self.has_served.store(true, Relaxed);
    }

    /// For an upstream that no longer speaks the version that was agreed on, as after its upgrade.
    pub fn give_up(&self) {
        self.is_broken.store(true, Relaxed);
    }

    pub fn note(&self, error: Error) -> Trouble {
        tracing::warn!("the upstream: {error}");
        match &error {
            Error::Version(_) | Error::Handshake(_) => self.give_up(),
            Error::Http(refusal) if refusal.status() == 400 => self.give_up(),
            _ => {}
        }
        error.into()
    }

    /// A legacy upstream has one level for all its requests, so that is the least that any client has wanted.
    pub async fn lower_log_level(&self, wanted: LogLevel) {
        if !self.client.version().is_legacy() || self.log_level.lock().is_some_and(|level| level <= wanted) {
            return;
        }
        *self.log_level.lock() = Some(wanted);
        _ = timeout(LONGEST_WAIT, self.client.request("logging/setLevel", json!({"level": wanted}))).await;
    }

    async fn end(&self) -> Option<OwnedSemaphorePermit> {
        self.changes.stop();
        self.client.close().await;
        self.place.lock().take()
    }
}

impl Connection {
    pub fn new(audience: Audience) -> Arc<Self> {
        let (catalog, live, starts) = Default::default();
        Arc::new(Self { audience: audience.into(), catalog, live, starts })
    }

    /// `None` if it has to be started.
    pub fn take_up(&self) -> Option<Arc<Live>> {
        let mut current = self.live.lock();
        let (live, last_used) = current.as_mut().filter(|(live, _)| live.is_usable())?;
        *last_used = Instant::now();
        Some(live.clone())
    }

    /// `is_mixed` is for one that several principals use. `place` is awaited only if it has none.
    pub async fn start(
        &self,
        settings: &Upstream,
        is_mixed: bool,
        place: impl Future<Output = Result<OwnedSemaphorePermit, Trouble>>,
    ) -> Result<Arc<Live>, Trouble> {
        let (came, mut starts) = (Instant::now(), self.starts.lock().await);
        if let Some(live) = self.take_up() {
            return Ok(live);
        }
        if let Some((_, trouble)) = starts.failure.as_ref().filter(|(ended, _)| *ended > came) {
            return Err(trouble.clone());
        }
        let earlier = self.live.lock().take().map(|(live, _)| live);
        let has_worked = earlier.as_ref().is_some_and(|live| live.has_served.load(Relaxed));
        if has_worked || starts.last.is_some_and(|last| last.elapsed() > LONGEST_PAUSE * 2) {
            starts.pause = SHORTEST_PAUSE;
        }
        // Requests that are still open on it keep it until they end.
        let freed = earlier.and_then(|live| live.place.lock().take());
        let due = starts.due();
        if due > Instant::now() + LONGEST_WAIT {
            return Err(Trouble::Resting(due - Instant::now()));
        }
        sleep_until(due).await;
        let place = match freed {
            Some(place) => place,
            None => place.await?,
        };
        let is_again = starts.last.replace(Instant::now()).is_some();
        starts.pause = (starts.pause * 2).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        let connected = connect(settings).await.map_err(Trouble::Down);
        starts.failure = connected.as_ref().err().map(|trouble| (Instant::now(), trouble.clone()));
        let client = connected.inspect_err(|trouble| {
            if is_again {
                tracing::warn!("{}", trouble.for_operator());
            }
        })?;
        self.catalog.outdate();
        // Nothing says whose request a legacy server's log message is about, or a child's.
        let keeps_logs = is_mixed && (settings.is_child || client.version().is_legacy());
        let overhearing = Overhearing { audience: self.audience.clone(), catalog: self.catalog.clone(), keeps_logs };
        let live = Arc::new(Live {
            changes: Changes::follow(client.clone(), overhearing.clone(), is_again).await,
            client,
            overhearing,
            log_level: Mutex::default(),
            has_served: AtomicBool::new(false),
            is_broken: AtomicBool::new(false),
            place: Mutex::new(Some(place)),
        });
        *self.live.lock() = Some((live.clone(), Instant::now()));
        Ok(live)
    }

    /// Whether it is down, and could be started now.
    pub fn is_due(&self) -> bool {
        self.live.lock().as_ref().is_none_or(|(live, _)| !live.is_usable())
            && self.starts.try_lock().is_ok_and(|starts| starts.due() <= Instant::now())
    }

    /// `None` if it is in use, or holds no place.
    pub fn idle_for(&self) -> Option<Duration> {
        let mut current = self.live.lock();
        let (live, last_used) = current.as_mut()?;
        if Arc::strong_count(live) > 1 {
            *last_used = Instant::now();
            return None;
        }
        Some(last_used.elapsed())
    }

    /// Gives the place that it had.
    pub async fn end_if_idle(&self, time: Duration) -> Option<OwnedSemaphorePermit> {
        let is_idle =
            |(live, last_used): &mut (Arc<Live>, Instant)| Arc::strong_count(live) == 1 && last_used.elapsed() >= time;
        let (live, _) = self.live.lock().take_if(is_idle)?;
        self.catalog.forget();
        // It has not failed, so its next start need not wait.
        if let Ok(mut starts) = self.starts.try_lock() {
            starts.pause = Duration::ZERO;
        }
        live.end().await
    }

    pub async fn end(&self) {
        let current = self.live.lock().take();
        if let Some((live, _)) = current {
            live.end().await;
        }
    }

    /// Whether it runs, has a pause to remember, or may have to be started for a listener.
    pub fn is_worth_keeping(&self) -> bool {
        let is_recent = |starts: tokio::sync::MutexGuard<'_, Starts>| {
            starts.last.is_some_and(|last| last.elapsed() < LONGEST_PAUSE * 2)
        };
        self.live.lock().is_some() || self.starts.try_lock().map_or(true, is_recent) || self.audience.is_listening()
    }
}

impl Starts {
    fn due(&self) -> Instant {
        self.last.map_or_else(Instant::now, |last| last + self.pause)
    }
}

/// It declares no capability. A legacy upstream asks in the middle of a request, which no other replica could take up,
/// and a modern one is told in each request what that request's client can do.
async fn connect(settings: &Upstream) -> Result<Client, Error> {
    metrics::counter!("mrtr_proxy_upstream_starts_total").increment(1);
    let connector = settings.connector.clone().name("mrtr-proxy", env!("CARGO_PKG_VERSION")).timeout(None);
    let connector = connector.observe(|traffic| {
        if let Traffic::Stderr(line) | Traffic::Noise(line) = traffic {
            tracing::info!("upstream: {line}");
        }
    });
    let patience = if settings.is_child { CHILD_STARTS_WITHIN } else { URL_ANSWERS_WITHIN };
    timeout(patience, connector.connect()).await.unwrap_or(Err(Error::TimedOut))
}
