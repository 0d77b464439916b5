//! The clients that one connection is for.

use std::{
    collections::BTreeSet,
    sync::{Arc, OnceLock},
};

use futures::Stream;
use mrtr::{
    Principal, RawJson,
    upstream::{Listeners, Whose},
};
use mrtr_client::Connector;

use super::dialect::{Dialect, Eras, Party};
use crate::{
    policy::HOST,
    settings::{Callers, Upstream},
};

pub struct Audience {
    listeners: Arc<OnceLock<Listeners>>,
    pub eras: Arc<Eras>,
    callers: Callers,
    /// What each line about its upstream in the log starts with.
    pub label: String,
    /// The first of its clients. The others have the same dialect.
    party: Party,
    /// Where each principal has their own, it belongs to nobody until one takes it.
    owner: OnceLock<Principal>,
}

impl Audience {
    pub fn new(listeners: &Arc<OnceLock<Listeners>>, eras: &Arc<Eras>, settings: &Upstream, party: Party) -> Self {
        let (callers, label) = (settings.callers, settings.label());
        let owner = if callers == Callers::Host { Principal::new(HOST).into() } else { OnceLock::new() };
        Self { listeners: listeners.clone(), eras: eras.clone(), callers, label, party, owner }
    }

    pub fn give_to(&self, caller: &Principal) {
        self.owner.get_or_init(|| caller.clone());
    }

    pub fn is_one_callers(&self) -> bool {
        self.callers.are_one()
    }

    pub fn dialect(&self) -> Dialect {
        self.eras.dialect(self.party.version, &self.party.capabilities)
    }

    pub fn connector(&self, settings: &Upstream, dialect: &Dialect) -> Connector {
        self.party.connector(settings, dialect, self.owner.get())
    }

    /// Whether its clients have declared the capability that this method needs.
    pub fn can_be_asked(&self, method: &str) -> bool {
        let declared = self.party.capabilities.parse::<RawJson>().ok();
        declared.zip(method.split_once('/')).is_some_and(|(declared, (kind, _))| declared.get(kind).is_some())
    }

    /// Only the streams of its own dialect, since others hear the same from their own connections.
    fn reach<T>(&self, work: impl FnOnce(&Listeners, Whose<'_>) -> T) -> Option<T> {
        let whose = if self.callers == Callers::Apart { Whose::Caller(self.owner.get()?) } else { Whose::Everyone };
        let (eras, dialect) = (self.eras.clone(), self.dialect());
        Some(work(&self.listeners.get()?.only(move |version, can| eras.dialect(version, can) == dialect), whose))
    }

    pub fn resources(&self) -> BTreeSet<String> {
        self.reach(Listeners::resources).unwrap_or_default()
    }

    pub fn is_listening(&self) -> bool {
        self.reach(Listeners::any).unwrap_or_default()
    }

    pub fn tell(&self, method: &str, params: Option<RawJson>) {
        self.reach(|listeners, whose| listeners.relay(whose, method, params));
    }

    pub fn listeners(&self) -> Option<&Listeners> {
        self.listeners.get()
    }

    /// `None` while it has no owner.
    pub fn changes_of_roots(&self) -> Option<impl Stream<Item = ()> + use<>> {
        Some(self.listeners.get()?.changes_of_roots(self.owner.get()?))
    }
}
