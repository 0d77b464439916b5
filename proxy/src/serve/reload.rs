//! SIGHUP: the file's rules and people are read again. Children, sessions and waiting calls stay.

use std::{collections::BTreeSet, sync::Arc};

use axum::{Router, extract::Request};
use futures::{Stream, StreamExt};
use mrtr::{
    Principal,
    auth::{TokenError, Verifier},
};
use tokio::sync::watch;
use tower::ServiceExt;

use crate::{
    Error, Explanation,
    gateway::Gateway,
    settings::{Flags, Settings},
};

/// The settings that were last read without a mistake. Only their rules and people are in force.
#[derive(Clone)]
pub struct Current(watch::Sender<Arc<Settings>>);

impl Current {
    pub fn new(settings: Arc<Settings>) -> Self {
        Self(watch::Sender::new(settings))
    }

    pub fn get(&self) -> Arc<Settings> {
        self.0.borrow().clone()
    }

    /// Routes that are made for each request, from the settings of that moment.
    pub fn routes(&self, make: impl Fn(&Settings) -> Router + Clone + Send + Sync + 'static) -> Router {
        let current = self.clone();
        Router::new().fallback(async move |request: Request| make(&current.get()).oneshot(request).await)
    }

    pub async fn reload_at(self, hangups: impl Stream<Item = ()>, flags: Flags, gateways: Vec<Gateway>) {
        let (mut hangups, first) = (std::pin::pin!(hangups), self.get());
        while hangups.next().await.is_some() {
            match self.reload(&first, &flags, &gateways).await {
                Ok(()) => tracing::info!("the rules and people are reloaded"),
                Err(error) => tracing::error!("nothing is reloaded, and the old settings still hold: {error}"),
            }
        }
    }

    async fn reload(&self, first: &Settings, flags: &Flags, gateways: &[Gateway]) -> Result<(), Error> {
        flags.config.as_ref().ok_or_else(|| Error::new("there is no --config"))?;
        let new = Arc::new(Settings::load(flags.clone())?);
        obstacle(first, &new).map_or(Ok(()), |what| Err(Error::new(format!("it takes a restart to {what}"))))?;
        let explanation = Explanation::of(&new, gateways).await;
        explanation.check(false)?;
        for gateway in gateways {
            new.policy_of(&gateway.settings().name).into_iter().for_each(|policy| gateway.take_up(policy.clone()));
        }
        self.0.send_replace(new.clone());
        explanation.announce();
        let keys = BTreeSet::from_iter(first.lasting.keys().chain(new.lasting.keys()));
        for key in keys.into_iter().filter(|key| first.lasting.get(*key) != new.lasting.get(*key)) {
            tracing::warn!("`{key}` has changed, and that takes a restart");
        }
        Ok(())
    }
}

/// A change without which the new rules and people would not mean what they say.
fn obstacle(first: &Settings, new: &Settings) -> Option<&'static str> {
    let sign_in = |settings: &Settings| {
        let people = settings.people.as_ref().filter(|_| settings.listen.is_some());
        people.map(|people| (people.issuers(), people.scopes.clone()))
    };
    [
        (first.listen.is_some() != new.listen.is_some(), "move between stdio and HTTP"),
        (sign_in(first) != sign_in(new), "change how callers sign in"),
        (first.upstreams.iter().any(|(upstream, _)| new.policy_of(&upstream.name).is_none()), "remove an upstream"),
        (new.only_observes && first.audit.is_none(), "open the audit's file"),
    ]
    .into_iter()
    .find_map(|(holds, what)| holds.then_some(what))
}

/// Verifies the callers of one upstream, by the people of the moment.
pub struct Agents {
    pub current: Current,
    pub upstream: Option<String>,
}

impl Verifier for Agents {
    async fn verify(&self, token: &str) -> Result<Principal, TokenError> {
        let people = self.current.get().people.clone().expect("no reload removes them");
        people.caller(self.upstream.as_deref(), token).await
    }

    fn issuers(&self) -> Vec<String> {
        self.current.get().people.iter().flat_map(|people| people.issuers()).collect()
    }
}

/// From now on, SIGHUP no longer ends the process.
#[cfg(unix)]
pub fn hangups() -> Result<impl Stream<Item = ()>, Error> {
    use tokio::signal::unix::{SignalKind, signal};

    let mut hangups = signal(SignalKind::hangup()).map_err(Error::new)?;
    Ok(futures::stream::poll_fn(move |context| hangups.poll_recv(context)))
}

#[cfg(not(unix))]
pub fn hangups() -> Result<impl Stream<Item = ()>, Error> {
    Ok(futures::stream::pending())
}
