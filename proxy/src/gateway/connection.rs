//! One child or one HTTP client, which is started when it is needed, and less and less often if it keeps failing.

use std::{sync::Arc, time::Duration};

use mrtr_client::{Client, Connector, Error, Traffic};
use parking_lot::Mutex;
use tokio::{
    sync::OwnedSemaphorePermit,
    time::{Instant, sleep_until, timeout},
};

use super::{Trouble, audience::Audience, catalog::Catalog, changes::Overhearing, live::Live};
use crate::settings::{Callers, Upstream};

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
    /// When it last had to make way for another caller.
    pub evicted_at: Mutex<Option<Instant>>,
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

impl Connection {
    pub fn new(audience: Audience) -> Arc<Self> {
        let (catalog, live, evicted_at, starts) = Default::default();
        Arc::new(Self { audience: audience.into(), catalog, live, evicted_at, starts })
    }

    /// `None` if it has to be started.
    pub fn take_up(&self) -> Option<Arc<Live>> {
        let mut current = self.live.lock();
        let (live, last_used) = current.as_mut().filter(|(live, _)| live.is_usable())?;
        *last_used = Instant::now();
        Some(live.clone())
    }

    /// `place` is awaited only if it has none.
    pub async fn start(
        &self,
        settings: &Upstream,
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
        let has_worked = earlier.as_ref().is_some_and(|live| live.has_served());
        if has_worked || starts.last.is_some_and(|last| last.elapsed() > LONGEST_PAUSE * 2) {
            starts.pause = SHORTEST_PAUSE;
        }
        let freed = match earlier {
            // A hung child may hold a lock or a port that the next one needs.
            Some(live) if live.is_child && Arc::strong_count(&live) == 1 => live.end().await,
            earlier => earlier.and_then(|live| live.free_place()),
        };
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
        let dialect = self.audience.dialect();
        let connected = connect(self.audience.connector(settings, &dialect), settings).await.map_err(Trouble::Down);
        starts.failure = connected.as_ref().err().map(|trouble| (Instant::now(), trouble.clone()));
        let client = connected.inspect_err(|trouble| {
            if is_again {
                tracing::warn!("{}{}", settings.label(), trouble.for_operator());
            }
        })?;
        self.audience.eras.learn(&dialect, client.version());
        self.catalog.outdate();
        // Nothing says whose request a legacy server's log message is about, or a child's.
        let keeps_logs = settings.callers == Callers::Together && (settings.is_child || client.version().is_legacy());
        let overhearing = Overhearing { audience: self.audience.clone(), catalog: self.catalog.clone(), keeps_logs };
        let live = Arc::new(Live::new(client, overhearing, settings.is_child, is_again, place).await);
        *self.live.lock() = Some((live.clone(), Instant::now()));
        self.evicted_at.lock().take();
        Ok(live)
    }

    /// Whether it is down, and could be started now.
    pub fn is_due(&self) -> bool {
        self.live.lock().as_ref().is_none_or(|(live, _)| !live.is_usable())
            && self.starts.try_lock().is_ok_and(|starts| starts.due() <= Instant::now())
    }

    pub fn is_broken(&self) -> bool {
        self.live.lock().as_ref().is_some_and(|(live, _)| live.is_broken())
    }

    /// As `take_up`, for a look that does not count as use.
    pub fn running(&self) -> Option<Arc<Live>> {
        self.live.lock().as_ref().map(|(live, _)| live.clone()).filter(|live| live.is_usable())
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

    /// Whether it runs, has a pause or an eviction to remember, or may have to be started for a listener.
    pub fn is_worth_keeping(&self, idle: Duration) -> bool {
        let is_recent = |starts: tokio::sync::MutexGuard<'_, Starts>| {
            starts.last.is_some_and(|last| last.elapsed() < LONGEST_PAUSE * 2)
        };
        let was_evicted = self.evicted_at.lock().is_some_and(|at| at.elapsed() < idle);
        self.live.lock().is_some()
            || was_evicted
            || self.starts.try_lock().map_or(true, is_recent)
            || self.audience.is_listening()
    }
}

impl Starts {
    fn due(&self) -> Instant {
        self.last.map_or_else(Instant::now, |last| last + self.pause)
    }
}

async fn connect(connector: Connector, settings: &Upstream) -> Result<Client, Error> {
    let (is_child, label) = (settings.is_child, settings.label());
    metrics::counter!("mrtr_proxy_upstream_starts_total").increment(1);
    let connector = connector.timeout(None).observe(move |traffic| {
        // What is no message from a URL is some web page, of which the error says enough.
        if let (Traffic::Stderr(line) | Traffic::Noise(line), true) = (traffic, is_child) {
            tracing::info!("{label}upstream: {line}");
        }
    });
    let patience = if is_child { CHILD_STARTS_WITHIN } else { URL_ANSWERS_WITHIN };
    timeout(patience, connector.connect()).await.unwrap_or(Err(Error::TimedOut))
}
