//! The users and tools that operators have blocked. Each round consults this replica's copy.

use std::{sync::Arc, time::Duration};

use super::followed::{Fold, Followed};
use crate::{
    item::{Item, ItemKind},
    log::format::{BlockEvent, Blocked, StoredBlock},
    principal::Principal,
    storage::deadline,
};

/// A block holds within a second, even if the bus has lost word of it.
const POLL: Duration = Duration::from_millis(900);

pub type Blocks = Arc<Followed<InForce>>;

/// Oldest first.
#[derive(Clone, Default)]
pub struct InForce(pub Vec<Arc<StoredBlock>>);

impl Fold for InForce {
    type Event = BlockEvent;

    fn apply(&mut self, event: &BlockEvent) {
        match event {
            BlockEvent::Set(block) => self.0.push(block.clone().into()),
            BlockEvent::Lifted(id) => self.0.retain(|block| block.id != *id),
        }
    }
}

impl Followed<InForce> {
    /// The newest block that stops this caller's use of this item.
    pub fn against(&self, caller: Option<&Principal>, item: &Item) -> Option<Arc<StoredBlock>> {
        let stops = |block: &&Arc<StoredBlock>| {
            let is_its_target = match &block.target {
                Blocked::User(user) => caller.is_some_and(|caller| caller.is_person(user)),
                Blocked::Tool(tool) => item.kind == ItemKind::Tool && item.name == *tool,
            };
            is_its_target && block.tenant.as_deref().is_none_or(|it| caller.and_then(Principal::tenant) == Some(it))
        };
        self.cached().0.iter().rfind(stops).cloned()
    }

    /// Keeps the copy current for ever. While the store is down, the blocks that were last read hold.
    pub fn follow(self: Arc<Self>) -> impl Future<Output = ()> {
        let watch = self.hub.watch(self.key.clone());
        async move {
            loop {
                watch.changed(POLL).await;
                self.refresh(deadline()).await.ok();
            }
        }
    }
}
