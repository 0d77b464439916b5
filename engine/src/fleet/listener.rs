//! Streams that wait for announcements of change.

use std::{
    collections::{BTreeSet, VecDeque},
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering},
    },
};

use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::registry::{Registration, Registry};
use crate::{
    admission::{Admission, StreamPlace},
    error::Failure,
    json::{Hasher, RawJson},
    log::{self, format::Change},
    principal::Principal,
    protocol::{LOG, LogLevel, ProtocolVersion},
};

/// The changes that a listener wants.
pub type Filter = BTreeSet<Change>;

/// Picks listeners by their clients' versions and relayable capabilities.
pub type Picking = dyn Fn(ProtocolVersion, &Arc<str>) -> bool + Send + Sync;

/// An audience or everyone, and which of their listeners.
pub type Among<'a> = (Option<String>, Option<&'a Picking>);

/// How many of an upstream's notifications a listener holds.
const MOST_RELAYED: usize = 64;

/// What a listener hears.
#[derive(Clone, Debug, PartialEq)]
#[doc(hidden)]
pub enum News {
    Changed(Change),
    /// An upstream's notification, with its parameters or `null`.
    Relayed {
        method: Arc<str>,
        params: RawJson,
        is_a_change: bool,
    },
}

/// An upstream's request that belongs to no call, and where its result or the client's error goes.
#[derive(Debug)]
#[doc(hidden)]
pub struct SessionQuestion {
    pub request: RawJson,
    pub answer: oneshot::Sender<Result<RawJson, String>>,
}

/// A change that is already waiting is not queued again, so a slow listener holds no more than its
/// filter, and whoever announces never waits for it.
#[derive(Debug)]
struct Listener {
    connection: Option<Arc<str>>,
    filter: Mutex<Filter>,
    /// Counts the changes of subscription that have come over the bus. It is incremented only under the filter's lock.
    signals: AtomicU64,
    waiting: Mutex<BTreeSet<Change>>,
    relayed: Mutex<VecDeque<News>>,
    /// The log level of the listener's legacy session.
    log_level: Mutex<Option<LogLevel>>,
    ready: Notify,
    /// Behind a proxy that has several clients, its own client's version and relayable capabilities.
    client: OnceLock<(ProtocolVersion, Arc<str>)>,
    /// Present once its legacy session can be asked on it.
    questions: Mutex<Option<mpsc::Sender<SessionQuestion>>>,
}

impl Listener {
    fn offer(&self, change: &Change) {
        if self.filter.lock().contains(change) {
            self.waiting.lock().insert(change.clone());
            self.ready.notify_one();
        }
    }

    /// The entry of the filter that matches a change. An update may name a part of a subscribed resource, so prefixes
    /// of its URI match too.
    fn wanted_for(&self, change: &Change) -> Option<Change> {
        let filter = self.filter.lock();
        let Change::Resource(uri) = change else { return filter.get(change).cloned() };
        let ends = uri.match_indices(['/', '?', '#']).flat_map(|(at, _)| [at, at + 1]).chain([uri.len()]);
        ends.rev().map(|end| Change::Resource(uri[..end].into())).find(|whole| filter.contains(whole))
    }

    fn relay(&self, news: &News, change: Option<&Change>) {
        let wanted = match (change, news) {
            (Some(change), _) if let Some(wanted) = self.wanted_for(change) => Some(wanted),
            (None, News::Relayed { method, params, .. })
                if &**method != LOG || LogLevel::admits(*self.log_level.lock(), params) =>
            {
                None
            }
            _ => return,
        };
        match &mut *self.relayed.lock() {
            relayed if wanted.is_some() && relayed.contains(news) => {}
            relayed if relayed.len() < MOST_RELAYED => relayed.push_back(news.clone()),
            _ => self.waiting.lock().extend(wanted),
        }
        self.ready.notify_one();
    }

    fn offer_everything(&self) {
        let everything = self.filter.lock().clone();
        self.waiting.lock().extend(everything);
        self.ready.notify_one();
    }

    fn set_subscription(&self, uri: &str, subscribed: bool) {
        let mut filter = self.filter.lock();
        self.signals.fetch_add(1, Ordering::Relaxed);
        subscribe(&mut filter, uri.into(), subscribed);
    }
}

/// The URIs in a filter.
pub fn resources_in(filter: &Filter) -> impl Iterator<Item = String> {
    filter.iter().filter_map(|change| if let Change::Resource(uri) = change { Some(uri.clone()) } else { None })
}

/// Adds a URI to a filter, or takes it out.
pub fn subscribe(filter: &mut Filter, uri: String, subscribed: bool) {
    match subscribed {
        true => filter.insert(Change::Resource(uri)),
        false => filter.remove(&Change::Resource(uri)),
    };
}

#[derive(Debug)]
#[doc(hidden)]
pub struct Listening {
    listener: Arc<Listener>,
    closing: CancellationToken,
    _registration: Registration<Arc<Listener>>,
    _stream: StreamPlace,
}

impl Listening {
    /// `None` once the replica is shutting down. Cancel-safe.
    pub async fn next(&self) -> Option<News> {
        loop {
            let change = self.listener.waiting.lock().pop_first();
            if let Some(news) = change.map(News::Changed).or_else(|| self.listener.relayed.lock().pop_front()) {
                return Some(news);
            }
            self.closing.run_until_cancelled(self.listener.ready.notified()).await?;
        }
    }

    pub(crate) fn set_client(&self, version: ProtocolVersion, capabilities: Arc<str>) {
        self.listener.client.get_or_init(|| (version, capabilities));
    }

    /// The questions for its legacy session, from now on.
    pub fn questions(&self) -> mpsc::Receiver<SessionQuestion> {
        let (sender, questions) = mpsc::channel(1);
        *self.listener.questions.lock() = Some(sender);
        questions
    }

    pub fn set_log_level(&self, level: Option<LogLevel>) {
        *self.listener.log_level.lock() = level;
    }

    /// Reads or changes the listener's filter.
    pub fn with_filter<T>(&self, work: impl FnOnce(&mut Filter) -> T) -> T {
        work(&mut self.listener.filter.lock())
    }

    /// The count of subscription changes so far. Take it before reading the store, and pass it to
    /// [`catch_up`](Self::catch_up).
    pub fn signals(&self) -> u64 {
        self.listener.signals.load(Ordering::Relaxed)
    }

    /// Replaces the filter with the one from the store. Each new entry is reported as changed, since the listener may
    /// have missed changes to it.
    ///
    /// Returns false and does nothing if the bus has changed a subscription since `signals` was taken. `stored` may
    /// have been read before that change, and would undo it.
    pub fn catch_up(&self, stored: &Filter, signals: u64) -> bool {
        let known = match &mut *self.listener.filter.lock() {
            _ if self.signals() != signals => return false,
            filter => std::mem::replace(filter, stored.clone()),
        };
        stored.difference(&known).for_each(|change| self.listener.offer(change));
        true
    }
}

/// The key under which a caller's listeners are filed: a digest of the principal or, if there is none, of the legacy
/// session or stdio connection.
pub fn audience(principal: Option<&Principal>, connection: Option<&str>) -> Option<String> {
    let digest = match principal {
        Some(p) => Hasher::new("principal").json(&serde_json::json!(p.identity())).finish(),
        None => Hasher::new("connection").part(connection?).finish(),
    };
    Some(log::printable(&digest))
}

/// The key that is woken when a client of this principal says that its roots have changed.
pub fn roots_key(caller: &Principal) -> String {
    format!("roots {}", audience(Some(caller), None).unwrap_or_default())
}

/// A replica's listeners, by audience.
pub struct Listeners {
    admission: Arc<Admission>,
    all: Registry<Arc<Listener>>,
}

impl Listeners {
    pub(super) fn new(admission: Arc<Admission>) -> Self {
        Self { admission, all: Registry::default() }
    }

    /// `connection` is a legacy session or a stdio connection.
    pub fn listen(
        &self,
        principal: Option<&Principal>,
        connection: Option<Arc<str>>,
        filter: Filter,
    ) -> Result<Listening, Failure> {
        let stream = self.admission.stream(principal)?;
        let audience = audience(principal, connection.as_deref()).unwrap_or_default();
        let listener = Arc::new(Listener {
            connection,
            filter: filter.into(),
            signals: AtomicU64::new(0),
            waiting: Mutex::default(),
            relayed: Mutex::default(),
            log_level: Mutex::default(),
            ready: Notify::new(),
            questions: Mutex::default(),
            client: OnceLock::new(),
        });
        let registration = self.all.register(audience, listener.clone());
        Ok(Listening {
            listener,
            closing: self.admission.closing().clone(),
            _registration: registration,
            _stream: stream,
        })
    }

    pub(super) fn offer(&self, change: &Change, audience: Option<&str>) {
        self.all.visit(audience, |listener| listener.offer(change));
    }

    fn visit(&self, (audience, picks): Among<'_>, mut visit: impl FnMut(&Listener)) {
        self.all.visit(audience.as_deref(), |listener| {
            if picks.zip(listener.client.get()).is_none_or(|(picks, (version, can))| picks(*version, can)) {
                visit(listener);
            }
        });
    }

    pub(crate) fn relay(&self, among: Among<'_>, method: &str, params: RawJson) {
        let change = match method {
            "notifications/tools/list_changed" => Some(Change::Tools),
            "notifications/prompts/list_changed" => Some(Change::Prompts),
            "notifications/resources/list_changed" => Some(Change::Resources),
            "notifications/resources/updated" => {
                Some(Change::Resource(params.members().string("uri").unwrap_or_default()))
            }
            _ => None,
        };
        let news = News::Relayed { method: method.into(), params, is_a_change: change.is_some() };
        self.visit(among, |listener| listener.relay(&news, change.as_ref()));
    }

    /// The session's newest stream gets it.
    pub(crate) fn ask(&self, session: &str, request: &RawJson) -> Option<oneshot::Receiver<Result<RawJson, String>>> {
        let ((answer, answered), mut newest) = (oneshot::channel(), None);
        self.all.visit(None, |listener| {
            if listener.connection.as_deref() == Some(session) {
                newest = listener.questions.lock().clone();
            }
        });
        newest?.try_send(SessionQuestion { request: request.clone(), answer }).ok().map(|()| answered)
    }

    pub(crate) fn any(&self, among: Among<'_>) -> bool {
        let mut is_found = false;
        self.visit(among, |_| is_found = true);
        is_found
    }

    pub(crate) fn resources(&self, among: Among<'_>) -> BTreeSet<String> {
        let mut all = BTreeSet::new();
        self.visit(among, |listener| all.extend(resources_in(&listener.filter.lock())));
        all
    }

    pub(super) fn offer_everything(&self) {
        self.all.visit(None, |listener| listener.offer_everything());
    }

    /// Changes what the streams of a connection, on this replica, are subscribed to.
    pub(super) fn set_subscription(&self, connection: &str, uri: &str, subscribed: bool) {
        self.all.visit(None, |listener| {
            if listener.connection.as_deref() == Some(connection) {
                listener.set_subscription(uri, subscribed);
            }
        });
    }
}
