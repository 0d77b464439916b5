//! Hearing of changes, in either era.

use std::fmt;

use futures::StreamExt;
use serde_json::{Value, json};

use crate::{
    Client, Error, Notification,
    link::Exchange,
    message::{Incoming, Messages, Reply},
    router::{Interest, Registration},
};

/// A stream of notifications; see [`Client::listen`]. To drop it ends a modern subscription.
pub struct Listener {
    source: Source,
    /// Keeps the session's stream open.
    _client: Client,
}

enum Source {
    Subscription(Exchange),
    /// A child's output, or the session's stream that the client keeps open.
    Shared(Registration),
    Own(Messages),
}

impl fmt::Debug for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Listener").finish_non_exhaustive()
    }
}

/// # Changes
impl Client {
    /// Listens for the changes that `filter` names, written as for `subscriptions/listen`. On a legacy version it
    /// subscribes to those resources, and hears all that belongs to no request.
    pub async fn listen(&self, filter: Value) -> Result<Listener, Error> {
        let listener = |source| Listener { source, _client: self.clone() };
        if !self.version().is_legacy() {
            let channel = self.channel();
            let mut exchange =
                self.open(&channel, "subscriptions/listen", &json!({"notifications": filter}).into()).await?;
            channel.in_time(acknowledgement(&mut exchange)).await?;
            return Ok(listener(Source::Subscription(exchange)));
        }
        // Subscribe before listening, so that a new stream finds the subscriptions in its session.
        for uri in filter["resourceSubscriptions"].as_array().into_iter().flatten() {
            if let Reply::Error(error) = self.fetch("resources/subscribe", json!({"uri": uri})).await? {
                return Err(Error::Refused(error));
            }
        }
        let channel = self.channel();
        Ok(listener(match channel.http().filter(|_| self.session().stream.is_none()) {
            Some(http) => Source::Own(channel.in_time(http.listen(&channel.destination())).await?),
            None => Source::Shared(channel.router().register(Interest::Changes)?),
        }))
    }
}

async fn acknowledgement(exchange: &mut Exchange) -> Result<(), Error> {
    loop {
        match exchange.receive().await? {
            Incoming::Notification(first) if first.method() == "notifications/subscriptions/acknowledged" => {
                return Ok(());
            }
            Incoming::Response(_, reply) => {
                exchange.finish();
                return Err(match reply {
                    Ok(Reply::Error(error)) => Error::Refused(error),
                    Ok(Reply::Result(_)) => Error::Closed,
                    Err(problem) => Error::Unusable(problem),
                });
            }
            _ => {}
        }
    }
}

impl Listener {
    /// The next notification, or `None` once the subscription, the session or the child has ended. Changes may then
    /// have been missed. Cancel safe.
    pub async fn next(&mut self) -> Option<Notification> {
        loop {
            let incoming = match &mut self.source {
                Source::Subscription(exchange) => exchange.receive().await,
                Source::Shared(registration) => registration.next().await,
                Source::Own(stream) => stream.next().await?,
            };
            match (incoming.ok()?, &mut self.source) {
                (Incoming::Response(..), Source::Subscription(exchange)) => exchange.finish(),
                (Incoming::Notification(last), Source::Subscription(exchange))
                    if last.method() == "notifications/cancelled" =>
                {
                    exchange.finish()
                }
                (Incoming::Notification(notification), _) => return Some(notification),
                _ => {}
            }
        }
    }
}
