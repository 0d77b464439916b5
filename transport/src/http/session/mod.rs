//! Legacy sessions, which live in the store so that any replica can serve them.

mod follower;
mod state;

use std::{sync::Arc, time::Duration};

use http::HeaderValue;
use mrtr_engine::{
    __private::{
        serving::{Failure, Replica},
        sharing::{SharedLog, deadline, key_of, trouble},
    },
    LogLevel, Principal,
};
use mrtr_store::StoreError;
use parking_lot::Mutex;
use quick_cache::{Weighter, unsync::Cache};
use serde_json::json;
use tokio::time::Instant;

use self::state::History;
pub use self::{follower::Follower, state::Session};
use super::format::SessionEvent;
use crate::{
    rejection::{Rejection, Status},
    subscriptions,
    terms::Handshake,
};

/// How long a session lasts if nothing follows its handshake. Real clients follow it at once.
const UNUSED_TTL: Duration = Duration::from_secs(120);

/// A replica remembers a session whose log is longer than this, and then reads only the log's end.
const LONG: usize = 1 << 10;

/// How many bytes of long sessions' logs a replica remembers.
const REMEMBERED: u64 = 64 << 20;

pub fn unavailable(error: StoreError) -> Rejection {
    Rejection::unavailable(Failure::new(format!("{} Sessions are kept there. Try again.", trouble(&error))))
}

pub fn not_found() -> Rejection {
    Rejection::invalid_request("Session not found: it has ended or expired. Send `initialize` to start another.")
        .with_status(Status::NotFound)
}

/// A server's sessions.
#[derive(Clone)]
pub struct Sessions(Arc<Inner>);

struct Inner {
    replica: Arc<Replica>,
    remembered: Mutex<Cache<Arc<str>, Remembered, ByLength>>,
}

/// A session, and its log's length in bytes when it was inserted. The cache requires an entry's weight to stay the
/// same, and the session's own length grows.
type Remembered = (Arc<Session>, usize);

struct ByLength;

impl Weighter<Arc<str>, Remembered> for ByLength {
    fn weight(&self, _: &Arc<str>, (_, bytes): &Remembered) -> u64 {
        (LONG + bytes) as u64
    }
}

impl Sessions {
    pub fn new(replica: Arc<Replica>) -> Self {
        Self(Arc::new(Inner { replica, remembered: Cache::with_weighter(REMEMBERED, ByLength).into() }))
    }

    pub fn replica(&self) -> &Arc<Replica> {
        &self.0.replica
    }

    fn key(&self, id: &[u8]) -> String {
        key_of("session", &[self.replica().name().as_bytes(), id])
    }

    fn log(&self, key: &str) -> SharedLog<'_, SessionEvent> {
        self.replica().shared_log(key.into(), self.replica().settings().session_ttl)
    }

    /// Opens a session, and returns its id.
    pub async fn open(&self, principal: Option<&Principal>, handshake: Handshake) -> Result<HeaderValue, Rejection> {
        let (id, Handshake { version, hello }) = (uuid::Uuid::new_v4().to_string(), handshake);
        let opened = SessionEvent::Opened {
            owner: principal.map(Into::into),
            version: version.to_string(),
            client: hello.client.text().into(),
            capabilities: hello.capabilities.text().into(),
        };
        let ttl = UNUSED_TTL.min(self.replica().settings().session_ttl);
        // Nobody else has this key, so a conflict is with a try whose reply was lost.
        let log = self.replica().shared_log(self.key(id.as_bytes()), ttl);
        log.append(0, &opened).await.map_err(unavailable)?;
        Ok(id.try_into().expect("a UUID is a header's value"))
    }

    /// The session with this id, if it belongs to this principal. Finding it renews its time to live.
    pub async fn attach(&self, id: &[u8], principal: Option<&Principal>) -> Result<Option<Arc<Session>>, Rejection> {
        let (key, is_own) = (self.key(id), |session: &Arc<Session>| session.owner.as_ref() == principal);
        // A renewal names the log's length, and so succeeds only if there is nothing new to read.
        if let Some(session) = self.recall(&key).filter(is_own)
            && self.renew(&session).await
        {
            return Ok(Some(session));
        }
        let session = self.read(&key).await.map_err(unavailable)?.filter(is_own);
        if let Some(session) = &session {
            self.renew(session).await;
        }
        Ok(session)
    }

    fn recall(&self, key: &str) -> Option<Arc<Session>> {
        self.0.remembered.lock().get(key).map(|(session, _)| session.clone())
    }

    fn remember(&self, session: &Arc<Session>) {
        let bytes = session.history().bytes;
        self.0.remembered.lock().insert(session.key.clone(), (session.clone(), bytes));
    }

    pub async fn read(&self, key: &str) -> Result<Option<Arc<Session>>, StoreError> {
        if let Some(session) = self.recall(key) {
            let (from, last) = {
                let history = session.history();
                (history.len - 1, history.last.clone())
            };
            let entries = self.log(key).entries(from).await?;
            if entries.first() == Some(&last) {
                session.extend(from, &entries)?;
                self.remember(&session);
                return Ok(Some(session));
            }
            // The log is not the one that was remembered: the session has ended, or the store has lost some of it.
            self.0.remembered.lock().remove(key);
        }
        let session = Session::fold(key, &self.log(key).entries(0).await?)?.map(Arc::new);
        session.iter().filter(|session| session.history().bytes > LONG).for_each(|long| self.remember(long));
        Ok(session)
    }

    async fn renew(&self, session: &Session) -> bool {
        let len = session.history().len;
        self.log(&session.key).renew(len).await
    }

    pub async fn end(&self, key: &str) -> Result<(), Rejection> {
        self.log(key).remove().await.map_err(unavailable)?;
        self.0.remembered.lock().remove(key);
        // Calls are cancelled by this signal, and not by finding their session missing, since the store may merely have
        // lost it.
        self.replica().cancel(key.into()).await;
        self.replica().wake(key.into()).await;
        Ok(())
    }

    /// Appends the event that `decide` returns for the session's history, if any, and returns whether there was one.
    /// After a conflict it reads the session and decides again.
    async fn change(
        &self,
        session: &Arc<Session>,
        decide: impl Fn(&History) -> Result<Option<SessionEvent>, Rejection>,
    ) -> Result<bool, Rejection> {
        // The session is remembered however short its log is, so that concurrent changes share one lock.
        let session = self.recall(&session.key).unwrap_or_else(|| {
            self.remember(session);
            session.clone()
        });
        let (_turn, give_up) = (session.changing.lock().await, deadline());
        let changing = async {
            while Instant::now() < give_up {
                let Some(current) = self.read(&session.key).await? else {
                    return Ok(Err(Rejection::invalid_request("The session has ended.")));
                };
                let (len, event) = {
                    let history = current.history();
                    (history.len, decide(&history))
                };
                match event {
                    Ok(Some(event)) if !self.log(&session.key).append(len, &event).await? => {}
                    decided => return Ok(decided.map(|event| event.is_some())),
                }
            }
            Err(StoreError::uncertain("too many writers at once"))
        };
        changing.await.map_err(unavailable).flatten().map_err(|rejection| rejection.with_status(Status::Ok))
    }

    fn check_room(&self, history: &History) -> Result<(), Rejection> {
        match self.replica().settings().session_bytes {
            limit if history.bytes < limit => Ok(()),
            limit => Err(Rejection::invalid_request(format!(
                "The session's changes have reached the limit of {limit} bytes (Limits::session_bytes). \
                 Send `initialize` to start another."
            ))),
        }
    }

    pub async fn set_log_level(&self, session: &Arc<Session>, level: LogLevel) -> Result<(), Rejection> {
        let decide = |history: &History| match history.log_level == Some(level) {
            true => Ok(None),
            false => self.check_room(history).map(|()| Some(SessionEvent::LogLevel(json!(level).to_string()))),
        };
        self.change(session, decide).await.map(drop)
    }

    pub async fn set_subscription(
        &self,
        session: &Arc<Session>,
        uri: String,
        subscribed: bool,
    ) -> Result<bool, Rejection> {
        let decide = |history: &History| {
            let differs = subscriptions::changes(&history.filter, &uri, subscribed, self.replica())?;
            // Ending a subscription needs no room, since its event is no larger than the one that began it.
            if differs && subscribed {
                self.check_room(history)?;
            }
            Ok(differs.then(|| SessionEvent::Subscription { uri: uri.clone(), subscribed }))
        };
        let has_changed = self.change(session, decide).await?;
        // The change itself goes over the bus, so that it is in force before any later update.
        let connection = session.key.to_string();
        self.replica().set_subscription(connection, uri, subscribed).await;
        Ok(has_changed)
    }
}
