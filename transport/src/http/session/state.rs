//! A legacy session as a fold over its log, which can be brought up to date from the log's end.

use std::sync::Arc;

use bytes::Bytes;
use mrtr_engine::{
    __private::{
        serving::Hello,
        sharing::{Contents, Filter, subscribe},
    },
    LogLevel, Principal,
};
use mrtr_store::StoreError;
use parking_lot::{Mutex, MutexGuard};

use crate::{
    http::format::SessionEvent,
    subscriptions,
    terms::{Handshake, Terms},
};

pub struct Session {
    /// The store's key. It stands for the session everywhere, so that the session's id is neither stored nor sent on
    /// the bus.
    pub key: Arc<str>,
    pub owner: Option<Principal>,
    /// Changes on one replica take turns, so that a burst of them does not conflict over and over.
    pub changing: tokio::sync::Mutex<()>,
    handshake: Handshake,
    history: Mutex<History>,
}

/// What has followed the handshake, as far as the log has been read.
pub struct History {
    pub log_level: Option<LogLevel>,
    pub filter: Filter,
    pub len: u64,
    pub bytes: usize,
    /// The last entry that was read. If the store still has it at `len - 1`, the log is the one that was read.
    pub last: Bytes,
}

impl History {
    fn extend(&mut self, entries: &[Bytes], events: impl IntoIterator<Item = SessionEvent>) {
        for event in events {
            match event {
                SessionEvent::Subscription { uri, subscribed } => subscribe(&mut self.filter, uri, subscribed),
                SessionEvent::LogLevel(level) => self.log_level = serde_json::from_str(&level).ok(),
                SessionEvent::Opened { .. } => {}
            }
        }
        self.len += entries.len() as u64;
        self.bytes += entries.iter().map(Bytes::len).sum::<usize>();
        if let Some(last) = entries.last() {
            self.last = Bytes::copy_from_slice(last);
        }
    }
}

impl Session {
    /// `None` for a log that is no session's, such as an empty one.
    pub fn fold(key: &str, entries: &[Bytes]) -> Result<Option<Self>, StoreError> {
        let mut events = Contents::of(entries)?.events.into_iter();
        let Some(SessionEvent::Opened { owner, version, client, capabilities }) = events.next() else {
            return Ok(None);
        };
        let Ok(version) = version.parse() else { return Ok(None) };
        let mut history =
            History { log_level: None, filter: subscriptions::every_list(), len: 0, bytes: 0, last: Bytes::new() };
        history.extend(entries, events);
        Ok(Some(Self {
            key: key.into(),
            owner: owner.map(Into::into),
            changing: Default::default(),
            handshake: Handshake { version, hello: Hello::new(&client, &capabilities).into() },
            history: history.into(),
        }))
    }

    /// Applies the log's entries from index `from` on, skipping any that another request has applied already.
    pub fn extend(&self, from: u64, entries: &[Bytes]) -> Result<(), StoreError> {
        let mut history = self.history();
        let news = entries.get((history.len - from) as usize..).unwrap_or_default();
        history.extend(news, Contents::of(news)?.events);
        Ok(())
    }

    pub fn history(&self) -> MutexGuard<'_, History> {
        self.history.lock()
    }

    pub fn terms(&self) -> Terms {
        Terms { handshake: self.handshake.clone(), log_level: self.history().log_level }
    }
}
