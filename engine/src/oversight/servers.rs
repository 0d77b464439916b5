//! The servers that an inbox or an operator sees. There are several only behind `mrtr proxy`, and they share a store.

use std::sync::Arc;

use mrtr_store::{Hit, StoreError};

use crate::{
    call::waker::Toolbox,
    driver::{Actor, Driver, Environment, Part, Trouble},
    log::Address,
    machine::Labels,
    principal::Principal,
    storage::deadline,
};

#[derive(Clone)]
pub(crate) struct Servers(pub Vec<Arc<dyn Toolbox>>);

impl Servers {
    /// For what is the same in all: the store and the blocks.
    pub fn env(&self) -> &Arc<Environment> {
        self.0[0].env()
    }

    pub fn envs(&self) -> impl Iterator<Item = &Arc<Environment>> {
        self.0.iter().map(|server| server.env())
    }

    pub fn labels<L: IntoIterator<Item = Arc<str>>>(&self, of_one: impl Fn(&Labels) -> L) -> Vec<Arc<str>> {
        self.envs().flat_map(|env| of_one(&env.labels)).collect()
    }

    /// The server of a call that was found or loaded here.
    pub fn of(&self, driver: &Driver) -> &Arc<dyn Toolbox> {
        self.0.iter().find(|server| Arc::ptr_eq(server.env(), &driver.env)).expect("the call is one of theirs")
    }

    /// `None` if it is another server's.
    fn with_its_own(&self, mut driver: Driver) -> Option<Driver> {
        driver.env = self.envs().find(|env| env.labels.is_own(driver.summary()))?.clone();
        Some(driver)
    }

    pub fn of_hit(&self, hit: &Hit, actor: Actor) -> Option<Driver> {
        self.with_its_own(Driver::of_hit(self.env(), hit, actor)?)
    }

    /// Reads a whole call for someone who has no handle.
    pub async fn load(&self, address: Address, visitor: &Principal) -> Result<Option<Driver>, StoreError> {
        match Driver::load(self.env(), address, Part::Whole, Actor::Visitor(visitor.clone()), deadline()).await {
            Ok(driver) => Ok(self.with_its_own(driver)),
            Err(Trouble::Gone) => Ok(None),
            Err(trouble) => Err(trouble.into()),
        }
    }
}
