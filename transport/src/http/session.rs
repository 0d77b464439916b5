//! Legacy sessions, which live in the store so that any replica can serve them.

use std::{sync::Arc, time::Duration};

use mrtr_engine::{
    __private::{
        Change, Contents, Failure, Filter, Hasher, Hello, Listening, Owner, POLL, Replica, SessionEvent, SharedLog,
        Signal, Update, Watch, key, trouble,
    },
    LogLevel, Principal, ProtocolVersion,
};
use mrtr_store::StoreError;
use serde_json::json;

use crate::subscriptions;

/// How often an open stream renews its session, at the least.
const RENEW_EVERY: Duration = Duration::from_secs(60);

pub struct Session {
    /// The store's key. It stands for the session everywhere, so that its id goes no further.
    pub key: Arc<str>,
    pub principal: Option<Principal>,
    pub version: ProtocolVersion,
    pub hello: Arc<Hello>,
    pub log_level: Option<LogLevel>,
    pub filter: Filter,
    len: u64,
}

impl Session {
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
            principal: owner.as_ref().map(Owner::to_principal),
            version: version.parse().ok()?,
            hello: Arc::new(hello),
            log_level: None,
            filter: subscriptions::every_list(),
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

pub fn unavailable(error: StoreError) -> Failure {
    Failure::new(format!("{} Sessions are kept there. Try again.", trouble(&error)))
}

/// A server's sessions, by their keys.
#[derive(Clone, Copy)]
pub struct Sessions<'a>(pub &'a Replica);

/// Why a change to a session writes nothing.
enum Unchanged {
    AlreadySo,
    Refused(Failure),
}

impl<'a> Sessions<'a> {
    pub fn key(self, id: &str) -> String {
        key("session", &Hasher::new("session").part(&self.0.env.name).part(id).finish())
    }

    fn log(self, key: &str) -> SharedLog<'a, SessionEvent> {
        SharedLog::new(&*self.0.store, key.into(), Some(self.0.env.timing.session_ttl))
    }

    /// The client and its capabilities as they are stored, unless they are too large.
    pub fn describe(self, hello: &Hello) -> Result<(String, String), Failure> {
        let (client, capabilities) = (hello.client.to_string(), hello.capabilities.to_string());
        match self.0.env.limits.excess(client.len() + capabilities.len(), 0) {
            Some(excess) => Err(Failure::new(format!("The client's description of itself {excess}."))),
            None => Ok((client, capabilities)),
        }
    }

    pub async fn open(
        self,
        key: &str,
        principal: Option<&Principal>,
        version: ProtocolVersion,
        (client, capabilities): (String, String),
    ) -> Result<(), Failure> {
        let opened = |_: &_| {
            Ok::<_, ()>(SessionEvent::Opened {
                owner: Owner::of(principal),
                version: version.to_string(),
                client: client.clone(),
                capabilities: capabilities.clone(),
            })
        };
        self.log(key).update(opened).await.map(drop).map_err(unavailable)
    }

    pub async fn read(self, key: &str) -> Result<Option<Session>, Failure> {
        Ok(Session::fold(key, &self.log(key).read().await.map_err(unavailable)?))
    }

    pub async fn renew(self, session: &Session) {
        self.log(&session.key).renew(session.len).await;
    }

    pub async fn end(self, key: &str) -> Result<(), Failure> {
        self.log(key).remove().await.map_err(unavailable)?;
        // A session that is merely missing may have been lost by the store, and cancels nothing.
        self.0.hub.send(Signal::Cancel(key.into())).await;
        self.0.hub.send(Signal::Wake(key.into())).await;
        Ok(())
    }

    /// Appends the event that `change` makes of the session, if it makes one.
    async fn change(
        self,
        key: &str,
        size: usize,
        change: impl Fn(&Session) -> Option<SessionEvent>,
    ) -> Result<(), Failure> {
        let decide = |contents: &Contents<_>| {
            let refused = |why: String| Unchanged::Refused(Failure::new(why));
            let session = Session::fold(key, contents).ok_or_else(|| refused("The session has ended.".into()))?;
            let event = change(&session).ok_or(Unchanged::AlreadySo)?;
            match self.0.env.limits.excess(size, contents.bytes) {
                Some(excess) => Err(refused(format!("This change to the session {excess}."))),
                None => Ok(event),
            }
        };
        match self.log(key).update(decide).await.map_err(unavailable)? {
            Update::Appended | Update::Declined(Unchanged::AlreadySo) => Ok(()),
            Update::Declined(Unchanged::Refused(failure)) => Err(failure),
        }
    }

    pub async fn set_log_level(self, key: &str, level: LogLevel) -> Result<(), Failure> {
        let change = |session: &Session| {
            (session.log_level != Some(level)).then(|| SessionEvent::LogLevel(json!(level).to_string()))
        };
        self.change(key, 0, change).await
    }

    pub async fn set_subscription(self, key: &str, uri: String, subscribed: bool) -> Result<(), Failure> {
        let change = |session: &Session| {
            let differs = session.filter.contains(&Change::Resource(uri.clone())) != subscribed;
            differs.then(|| SessionEvent::Subscription { uri: uri.clone(), subscribed })
        };
        self.change(key, uri.len(), change).await?;
        // The change itself goes over the bus, so that it is in force before any later update.
        self.0.hub.send(Signal::Subscription { connection: key.into(), uri, subscribed }).await;
        Ok(())
    }

    /// Keeps the session of an open stream alive, and that stream's filter current. Returns when
    /// the session is no longer in the store.
    pub async fn follow(self, key: &str, watch: &Watch, listening: Option<&Listening>) {
        let renew_every = RENEW_EVERY.min(self.0.env.timing.session_ttl / 3);
        let mut poll = renew_every;
        loop {
            watch.changed(poll).await;
            poll = match self.read(key).await {
                Ok(None) => return,
                Ok(Some(session)) => {
                    self.renew(&session).await;
                    if let Some(listening) = listening {
                        listening.catch_up(&session.filter);
                    }
                    renew_every
                }
                Err(_) => POLL,
            };
        }
    }
}
