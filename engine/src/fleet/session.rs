//! Legacy sessions, which live in the store so that any replica can serve them.

use std::{sync::Arc, time::Duration};

use mrtr_store::StoreError;

use super::{
    hub::Watch,
    listener::{Filter, Listening},
};
use crate::{
    error::Failure,
    json::{self, Hasher},
    log::{
        self,
        format::{Change, Owner, SessionEvent, Signal},
        shared::{Contents, SharedLog},
    },
    principal::Principal,
    protocol::{LogLevel, ProtocolVersion},
    request::Hello,
    server::Replica,
};

/// How often an open stream renews its session, at the least.
const RENEW_EVERY: Duration = Duration::from_secs(60);

#[doc(hidden)]
pub struct Session {
    /// The store's key. It stands for the session everywhere, so that its id goes no further.
    pub key: Arc<str>,
    pub principal: Option<Principal>,
    pub version: ProtocolVersion,
    pub hello: Arc<Hello>,
    pub log_level: Option<LogLevel>,
    pub(super) filter: Filter,
    len: u64,
}

impl std::fmt::Debug for Session {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Session").field("version", &self.version).finish_non_exhaustive()
    }
}

impl Session {
    /// Legacy clients hear of every list without asking.
    pub fn default_filter() -> Filter {
        [Change::Tools, Change::Prompts, Change::Resources].into()
    }

    fn fold(key: &str, contents: &Contents<SessionEvent>) -> Option<Self> {
        let (SessionEvent::Opened { owner, version, client, capabilities }, later) = contents.events.split_first()?
        else {
            return None;
        };
        let hello = Hello {
            client: serde_json::from_str(client).ok()?,
            capabilities: serde_json::from_str(capabilities).ok()?,
        };
        let mut session = Self {
            key: key.into(),
            principal: owner.clone().map(|Owner { user, client, tenant }| Principal { user, client, tenant }),
            version: version.parse().ok()?,
            hello: Arc::new(hello),
            log_level: None,
            filter: Self::default_filter(),
            len: contents.len,
        };
        for event in later {
            match event {
                SessionEvent::Subscription { uri, subscribed: true } => {
                    _ = session.filter.insert(Change::Resource(uri.clone()))
                }
                SessionEvent::Subscription { uri, .. } => _ = session.filter.remove(&Change::Resource(uri.clone())),
                SessionEvent::LogLevel(level) => session.log_level = serde_json::from_str(level).ok(),
                SessionEvent::Opened { .. } => return None,
            }
        }
        Some(session)
    }
}

pub(super) fn unavailable(error: StoreError) -> Failure {
    Failure::new(format!("{} Sessions are kept there. Try again.", crate::call::trouble(&error)))
}

impl Replica {
    pub fn session_key(&self, id: &str) -> String {
        log::key("session", &Hasher::new("session").part(&self.name).part(id).finish())
    }

    fn session_log(&self, key: &str) -> SharedLog<'_, SessionEvent> {
        SharedLog::new(&*self.store, key.into(), Some(self.timing.session_ttl))
    }

    pub async fn open_session(
        &self,
        key: &str,
        principal: Option<&Principal>,
        version: ProtocolVersion,
        hello: &Hello,
    ) -> Result<(), Failure> {
        let (client, capabilities) = (json::text(&hello.client), json::text(&hello.capabilities));
        if let Some(excess) = self.limits.excess(client.len() + capabilities.len(), 0) {
            return Err(Failure::new(format!("The client's description of itself {excess}.")));
        }
        let opened = |_: &_| {
            Ok::<_, ()>(SessionEvent::Opened {
                owner: Owner::of(principal),
                version: version.to_string(),
                client: client.clone(),
                capabilities: capabilities.clone(),
            })
        };
        self.session_log(key).update(opened).await.map(drop).map_err(unavailable)
    }

    pub async fn session(&self, key: &str) -> Result<Option<Session>, Failure> {
        Ok(Session::fold(key, &self.session_log(key).read().await.map_err(unavailable)?))
    }

    pub async fn renew_session(&self, session: &Session) {
        self.session_log(&session.key).renew(session.len).await;
    }

    pub async fn end_session(&self, key: &str) -> Result<(), Failure> {
        self.session_log(key).remove().await.map_err(unavailable)?;
        self.hub.send(Signal::Wake(key.into())).await;
        Ok(())
    }

    /// Appends the event that `change` makes of the session, if it makes one.
    async fn change_session(
        &self,
        key: &str,
        size: usize,
        change: impl Fn(&Session) -> Option<SessionEvent>,
    ) -> Result<(), Failure> {
        let decide = |contents: &Contents<_>| {
            let session = Session::fold(key, contents).ok_or(Err(Failure::new("The session has ended.")))?;
            let event = change(&session).ok_or(Ok(()))?;
            let excess = self.limits.excess(size, contents.bytes);
            excess.map_or(Ok(event), |excess| Err(Err(Failure::new(format!("This change to the session {excess}.")))))
        };
        self.session_log(key).update(decide).await.map_err(unavailable)?.or_else(|declined| declined)
    }

    pub async fn set_session_log_level(&self, key: &str, level: LogLevel) -> Result<(), Failure> {
        let change =
            |session: &Session| (session.log_level != Some(level)).then(|| SessionEvent::LogLevel(json::text(&level)));
        self.change_session(key, 0, change).await
    }

    pub async fn set_session_subscription(&self, key: &str, uri: String, subscribed: bool) -> Result<(), Failure> {
        let change = |session: &Session| {
            let differs = session.filter.contains(&Change::Resource(uri.clone())) != subscribed;
            differs.then(|| SessionEvent::Subscription { uri: uri.clone(), subscribed })
        };
        self.change_session(key, uri.len(), change).await?;
        // The change itself goes over the bus, so that it is in force before any later update.
        self.hub.send(Signal::Subscription { connection: key.into(), uri, subscribed }).await;
        Ok(())
    }

    pub fn listen_for(&self, session: &Session) -> Result<Listening, Failure> {
        self.listen(session.principal.as_ref(), Some(session.key.clone()), session.filter.clone())
    }

    pub fn watch_session(&self, key: &str) -> Watch {
        self.hub.watch(key.into())
    }

    /// Keeps the session of an open stream alive, and that stream's filter current. Returns when
    /// the session has ended.
    pub async fn follow_session(&self, key: &str, watch: &Watch, listening: Option<&Listening>) {
        let renew_every = RENEW_EVERY.min(self.timing.session_ttl / 3);
        let mut poll = renew_every;
        loop {
            watch.changed(poll).await;
            poll = match self.session(key).await {
                Ok(None) => return,
                Ok(Some(session)) => {
                    self.renew_session(&session).await;
                    if let Some(listening) = listening {
                        listening.catch_up(&session);
                    }
                    renew_every
                }
                Err(_) => super::POLL,
            };
        }
    }
}
