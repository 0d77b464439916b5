//! Noticing that a server has lost a legacy HTTP session, and beginning another.
//!
//! The specification has a 404 for that. Servers also give 400, 401 or an error of their own, so any refusal counts if
//! a ping meets it too, and a ping in a new session does not.

use std::{sync::Arc, time::Duration};

use serde_json::json;
use tokio::time::timeout;

use crate::{
    Client, Error, RawJson,
    handshake::{self, Session},
    link::{Channel, Heard},
    message::{METHOD_NOT_FOUND, Reply},
};

const PING_WITHIN: Duration = Duration::from_secs(5);

#[derive(PartialEq)]
pub enum Refusal {
    Status(u16),
    /// A JSON-RPC error's code and message.
    Error(Option<i64>, Option<RawJson>),
}

impl Refusal {
    /// `None` if it cannot be about the session.
    pub fn of(heard: &Result<Heard, Error>) -> Option<Self> {
        match heard {
            Err(Error::Http(refusal)) if !matches!(refusal.status, 408 | 413 | 429 | 502..) => {
                Some(Self::Status(refusal.status))
            }
            Ok(Heard::Reply(reply @ Reply::Error(error))) if reply.error_code() != Some(METHOD_NOT_FOUND) => {
                Some(Self::Error(reply.error_code(), error.get("message")))
            }
            _ => None,
        }
    }

    async fn meets_a_ping(&self, channel: &Channel) -> bool {
        let pinging = async { channel.request("ping", json!({}).into(), Default::default()).await?.reply().await };
        timeout(PING_WITHIN, pinging).await.is_ok_and(|reply| Self::of(&reply.map(Heard::Reply)).as_ref() == Some(self))
    }
}

impl Client {
    /// Returns whether the refusal was for a lost session, and another has begun since.
    pub(crate) async fn recover(&self, refused: &Channel, refusal: Refusal) -> bool {
        let is_certain = refusal == Refusal::Status(404);
        if !is_certain && !refusal.meets_a_ping(refused).await {
            return false;
        }
        let _renewing = self.shared.renewing.lock().await;
        if !Arc::ptr_eq(&self.channel().session, &refused.session) {
            return true;
        }
        let Ok(session) = handshake::initialize(refused.afresh(refused.version)).await else { return false };
        if !is_certain && refusal.meets_a_ping(&session.channel).await {
            session.channel.close().await;
            return false;
        }
        self.move_to(session);
        true
    }

    /// Begins a new legacy session, for an [unassisted](crate::Connector::unassisted) client whose own has ended.
    #[doc(hidden)]
    pub async fn renew_session(&self) -> Result<(), Error> {
        let ended = self.channel();
        handshake::initialize(ended.afresh(ended.version)).await.map(|session| self.move_to(session))
    }

    /// The listeners' subscriptions end with the old session.
    fn move_to(&self, session: Session) {
        let ended = std::mem::replace(&mut *self.shared.session.lock(), Arc::new(session));
        ended.channel.router().end_listeners();
    }
}
